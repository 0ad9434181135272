//! How much a collector on this host has yet to read.
//!
//! UDP gives a sender no feedback, and no fixed pace is both quick and safe: on a busy machine
//! the collector may get no CPU for longer than its buffer lasts. But Linux lists every socket's
//! queue, so a local sender can wait for room.

use std::net::SocketAddr;
use std::time::{Duration, Instant};
use std::{fs, thread};

/// Leaves a buffer of 208 KiB room for several senders that all looked at the same moment.
const MAX_BACKLOG: u64 = 48 << 10;
/// A collector that reads nothing for this long is stopped, and is not waited for.
const STALL_TIMEOUT: Duration = Duration::from_secs(1);
const POLL_EVERY: Duration = Duration::from_micros(500);
const TABLES: [&str; 2] = ["/proc/net/udp", "/proc/net/udp6"];

pub struct Backlog {
    address: SocketAddr,
    given_up: bool,
}

impl Backlog {
    /// `None` if the system does not show the queue of a socket at this address.
    pub fn of(address: SocketAddr) -> Option<Self> {
        let given_up = false;
        Some(Self { address, given_up }).filter(|backlog| backlog.bytes().is_some())
    }

    fn bytes(&self) -> Option<u64> {
        // An IPv6 socket may take IPv4 too.
        let mut tables = TABLES[usize::from(self.address.is_ipv6())..].iter();
        tables.find_map(|path| queued(&fs::read_to_string(path).ok()?, self.address.port()))
    }

    pub fn wait_for_room(&mut self) {
        let (mut last, mut moved) = (0, Instant::now());
        while let Some(bytes) = self.bytes().filter(|&bytes| bytes > MAX_BACKLOG) {
            if bytes < last {
                moved = Instant::now();
            }
            last = bytes;
            self.given_up |= moved.elapsed() > STALL_TIMEOUT;
            if self.given_up {
                return;
            }
            thread::sleep(POLL_EVERY);
        }
        self.given_up = false;
    }
}

/// Whether a socket at this address has room now. It is true on a system that lists no sockets.
pub fn has_room(address: SocketAddr) -> bool {
    let given_up = false;
    match (Backlog { address, given_up }).bytes() {
        Some(bytes) => bytes <= MAX_BACKLOG,
        None => fs::File::open(TABLES[0]).is_err(),
    }
}

/// The longest receive queue of the sockets that listen on a port, as proc_net(5) lists them.
fn queued(table: &str, port: u16) -> Option<u64> {
    let after_colon = |field: &str| u64::from_str_radix(field.rsplit_once(':')?.1, 16).ok();
    let queue = |line: &str| {
        let mut fields = line.split_ascii_whitespace();
        let ports = [fields.nth(1)?, fields.next()?].map(after_colon);
        (ports == [Some(port.into()), Some(0)]).then(|| after_colon(fields.nth(1)?))?
    };
    table.lines().filter_map(queue).max()
}

#[cfg(all(test, target_os = "linux"))]
mod tests {
    use std::net::UdpSocket;

    use super::Backlog;

    #[test]
    fn the_backlog_is_what_a_socket_has_not_read() {
        let socket = UdpSocket::bind("127.0.0.1:0").unwrap();
        let address = socket.local_addr().unwrap();
        let backlog = Backlog::of(address).unwrap();
        assert_eq!(backlog.bytes(), Some(0));
        socket.send_to(&[0; 5000], address).unwrap();
        socket.peek(&mut [0]).unwrap();
        assert!(backlog.bytes() >= Some(5000));
        socket.recv(&mut [0]).unwrap();
        assert_eq!(backlog.bytes(), Some(0));
    }
}
