//! The cheapest way to use StatsD: lines in a buffer, and a send when it is full.

use std::io::Write;
use std::net::{SocketAddr, UdpSocket};
use std::time::Duration;

/// The largest datagram of a StatsD sender.
pub(crate) const MAX_BATCH: usize = 1400;
/// The most bytes of a line beyond its name, for a duration under a second.
pub(crate) const LINE_OVERHEAD: usize = ":999.999|ms\n".len();

/// Appends a timer's line.
#[inline]
pub(crate) fn write_line(batch: &mut Vec<u8>, name: &str, took: Duration) {
    let micros = took.subsec_micros();
    batch.extend_from_slice(name.as_bytes());
    writeln!(batch, ":{}.{:03}|ms", micros / 1000, micros % 1000).unwrap();
}

/// A StatsD sender for one thread, with no lock and no allocation.
pub struct StatsdSender {
    socket: UdpSocket,
    batch: Vec<u8>,
}

impl StatsdSender {
    /// One that sends to `address`.
    pub fn new(address: SocketAddr) -> Self {
        let socket = UdpSocket::bind("127.0.0.1:0").unwrap();
        socket.connect(address).unwrap();
        let batch = Vec::with_capacity(MAX_BATCH);
        Self { socket, batch }
    }

    /// Reports a duration.
    #[inline]
    pub fn time(&mut self, name: &str, took: Duration) {
        if self.batch.len() + name.len() + LINE_OVERHEAD > MAX_BATCH {
            self.socket.send(&self.batch).unwrap();
            self.batch.clear();
        }
        write_line(&mut self.batch, name, took);
    }
}
