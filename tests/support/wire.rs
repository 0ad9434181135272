//! Datagrams made by hand, and a relay that mistreats real ones.

use std::net::UdpSocket;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread::{self, JoinHandle};
use std::time::{Duration, SystemTime};

use cmdstat_protocol::Key;
use cmdstat_protocol::datagram::{Encoder, Event, Header, Labels, MAX_LEN, Text};

/// A sender that is driven datagram by datagram.
pub struct Wire {
    pub socket: UdpSocket,
    pub header: Header,
    pub key: Option<Key>,
}

impl Wire {
    pub fn to(address: &str, id: u8) -> Self {
        let socket = UdpSocket::bind("127.0.0.1:0").unwrap();
        socket.connect(address).unwrap();
        let now = SystemTime::UNIX_EPOCH.elapsed().unwrap().as_nanos() as u64;
        let header = Header {
            sender: [id; 16],
            started_ns: now,
            sent_ns: now,
            base_ns: now,
            ..Header::default()
        };
        Self {
            socket,
            header,
            key: None,
        }
    }

    /// Becomes a new sender, whose clock is `ahead_s` seconds ahead, and which closes at once.
    pub fn become_short_lived(&mut self, id: u64, ahead_s: i64) {
        let now = SystemTime::UNIX_EPOCH.elapsed().unwrap().as_nanos() as u64;
        let now = now.strict_add_signed(ahead_s * 1_000_000_000);
        self.header = Header {
            sender: u128::from(id).to_le_bytes(),
            started_ns: now,
            sent_ns: now,
            base_ns: now,
            goodbye: true,
            ..Header::default()
        };
    }

    /// The next datagram, with an event for each command and its nanoseconds.
    pub fn datagram(&mut self, events: &[(&str, u64)]) -> Vec<u8> {
        let mut encoder = Encoder::new(MAX_LEN);
        let labels = encoder.labels(&Labels::default());
        for &(command, duration_ns) in events {
            let text = encoder.text(Text {
                bytes: command.as_bytes(),
                cut: false,
            });
            encoder.event(&Event {
                text,
                labels,
                duration_ns,
                ..Event::default()
            });
        }
        self.header.events += events.len() as u64;
        let datagram = encoder.finish(&self.header, self.key.as_ref()).to_vec();
        self.header.sequence += 1;
        datagram
    }

    pub fn send(&mut self, events: &[(&str, u64)]) -> Vec<u8> {
        let datagram = self.datagram(events);
        self.socket.send(&datagram).unwrap();
        datagram
    }
}

/// Passes datagrams on to a collector, as `meddle` sees fit.
pub struct Relay {
    pub address: String,
    done: Arc<AtomicBool>,
    thread: Option<JoinHandle<()>>,
}

impl Relay {
    pub fn start(
        to: &str,
        mut meddle: impl FnMut(Vec<u8>) -> Vec<Vec<u8>> + Send + 'static,
    ) -> Self {
        let socket = UdpSocket::bind("127.0.0.1:0").unwrap();
        socket2::SockRef::from(&socket)
            .set_recv_buffer_size(4 << 20)
            .unwrap();
        socket
            .set_read_timeout(Some(Duration::from_millis(20)))
            .unwrap();
        let address = socket.local_addr().unwrap().to_string();
        let (to, done) = (to.to_owned(), Arc::new(AtomicBool::new(false)));
        let ended = Arc::clone(&done);
        let thread = thread::spawn(move || {
            let mut buffer = vec![0; MAX_LEN];
            while !ended.load(Ordering::Relaxed) {
                if let Ok(len) = socket.recv(&mut buffer) {
                    for datagram in meddle(buffer[..len].to_vec()) {
                        socket.send_to(&datagram, &to).unwrap();
                    }
                }
            }
        });
        Self {
            address,
            done,
            thread: Some(thread),
        }
    }
}

impl Drop for Relay {
    fn drop(&mut self) {
        self.done.store(true, Ordering::Relaxed);
        let _ = self.thread.take().map(JoinHandle::join);
    }
}

/// The same numbers in every run.
pub struct SeededRng(pub u64);

impl SeededRng {
    pub fn below(&mut self, bound: u64) -> u64 {
        self.0 = self
            .0
            .wrapping_mul(6_364_136_223_846_793_005)
            .wrapping_add(1);
        (self.0 >> 24) % bound
    }
}
