//! A plain UDP socket in the collector's place.
//!
//! Loopback delivers during the send. So a test that reads between its steps loses nothing,
//! however small the buffer and however busy the machine.
#![allow(dead_code)]

use std::collections::{HashMap, HashSet};
use std::net::{SocketAddr, UdpSocket};
use std::thread;
use std::time::{Duration, Instant};

use cmdstat_client::{Builder, Client, Event, Key, State, Syntax};
use cmdstat_protocol::datagram::{self, Counter, Decoder, Digest, Header, Records, SenderId, Text};

pub const MS: Duration = Duration::from_millis(1);

pub fn event(text: &(impl AsRef<[u8]> + ?Sized)) -> Event<'_> {
    Event::new(text, MS)
}

pub fn owned(tags: &[(&str, &str)]) -> Vec<(String, String)> {
    (tags.iter().map(|&(key, value)| (key.into(), value.into()))).collect()
}

fn string(bytes: &[u8]) -> String {
    String::from_utf8(bytes.into()).unwrap()
}

#[derive(Debug)]
pub struct SeenEvent {
    pub header: Header,
    pub text: Vec<u8>,
    pub cut: bool,
    /// Its text came as a reference.
    pub referenced: bool,
    /// Its bind parameters, if they are not in its text.
    pub parameters: Vec<u8>,
    /// Without its error, counters and parameters.
    pub record: datagram::Event<'static>,
    pub error: Option<String>,
    pub counters: Vec<(String, u64)>,
    pub tags: Vec<(String, String)>,
    /// Service, database, user and application.
    pub labels: [String; 4],
    pub pid: u32,
    pub syntax: Syntax,
}

#[derive(Debug)]
pub struct SeenActivity {
    pub text: String,
    pub cut: bool,
    pub wait: String,
    pub kind: String,
    pub client: String,
    pub blocked_by: Vec<u32>,
    /// Without the fields above.
    pub record: datagram::Activity<'static>,
}

pub struct Spy {
    socket: UdpSocket,
    pub keys: Vec<Key>,
    pub headers: Vec<Header>,
    pub events: Vec<SeenEvent>,
    /// Each with its wait reason.
    pub samples: Vec<(String, SeenEvent)>,
    pub activity: Vec<SeenActivity>,
    /// How many records of tags there were.
    pub tag_records: usize,
    /// The datagrams as they were on the wire.
    pub wire: Vec<Vec<u8>>,
    /// Each definition, with the header of the datagram that completed it.
    pub definitions: Vec<(Header, Vec<u8>)>,
    /// Those of the definitions that are outlines.
    pub outlines: Vec<(Header, Vec<u8>)>,
    /// The start of the definition that each sender is in the middle of.
    partial: HashMap<SenderId, Vec<u8>>,
    defined: HashMap<Digest, Vec<u8>>,
    chunks: HashMap<(SenderId, u32), Vec<Piece>>,
}

/// Its offset and its bytes.
type Piece = (u32, Vec<u8>);

impl Spy {
    pub fn new() -> Self {
        Self::on(UdpSocket::bind("127.0.0.1:0").unwrap())
    }

    pub fn on(socket: UdpSocket) -> Self {
        socket.set_nonblocking(true).unwrap();
        // Any system grants this much.
        (socket2::SockRef::from(&socket).set_recv_buffer_size(208 << 10)).unwrap();
        Self {
            socket,
            keys: Vec::new(),
            headers: Vec::new(),
            events: Vec::new(),
            samples: Vec::new(),
            activity: Vec::new(),
            tag_records: 0,
            outlines: Vec::new(),
            wire: Vec::new(),
            definitions: Vec::new(),
            partial: HashMap::new(),
            defined: HashMap::new(),
            chunks: HashMap::new(),
        }
    }

    pub fn address(&self) -> SocketAddr {
        self.socket.local_addr().unwrap()
    }

    pub fn builder(&self) -> Builder {
        Client::builder().address(self.address())
    }

    pub fn client(&self) -> Client {
        self.builder().build().unwrap()
    }

    pub fn threadless(&self) -> Client {
        self.builder().threadless().build().unwrap()
    }

    /// Takes in what has arrived.
    pub fn read(&mut self) -> &mut Self {
        let (mut buffer, mut decoder) = (vec![0; 1 << 16], Decoder::default());
        while let Ok(len) = self.socket.recv(&mut buffer) {
            self.wire.push(buffer[..len].into());
            let (header, records) = datagram::open(&mut buffer[..len], &self.keys).unwrap();
            self.keep(header, decoder.decode(records).unwrap());
        }
        self
    }

    fn keep(&mut self, header: Header, records: Records<'_>) {
        self.headers.push(header);
        for piece in records.definitions() {
            let text = self.partial.entry(header.sender).or_default();
            text.truncate(piece.offset.into());
            text.extend_from_slice(piece.bytes);
            if text.len() == piece.len.into() {
                assert_eq!(Digest::of(text), piece.digest);
                self.defined.insert(piece.digest, text.clone());
                self.definitions.push((header, text.clone()));
                if piece.is_outline {
                    self.outlines.push((header, text.clone()));
                }
            }
        }
        self.tag_records += records.tags_len();
        let text_at = |position| match records.reference(position) {
            Some(digest) => Text {
                bytes: &self.defined[&digest],
                cut: false,
            },
            None => records.text(position),
        };
        let seen = |event: datagram::Event<'_>| {
            let (text, labels) = (text_at(event.text), records.labels(event.labels));
            let tags = event
                .tags
                .into_iter()
                .flat_map(|position| records.tags(position));
            let counters = event.counters.iter().map(Counter::unpack);
            let named = counters.map(|(name, value)| (string(records.text(name).bytes), value));
            SeenEvent {
                header,
                text: [text.bytes, event.comment].concat(),
                referenced: records.reference(event.text).is_some(),
                tags: tags
                    .map(|(key, value)| (string(key), string(value)))
                    .collect(),
                parameters: event.parameters.into(),
                cut: text.cut,
                error: event.error.map(string),
                counters: named.collect(),
                labels: [
                    labels.service,
                    labels.database,
                    labels.user,
                    labels.application,
                ]
                .map(string),
                pid: labels.pid,
                syntax: labels.syntax,
                record: datagram::Event {
                    error: None,
                    counters: &[],
                    parameters: &[],
                    comment: &[],
                    ..event
                },
            }
        };
        self.events.extend(records.events().map(seen));
        let samples = records.samples();
        (self.samples).extend(samples.map(|sample| (string(sample.wait), seen(sample.command))));
        for activity in records.activity() {
            let (text, details) = (text_at(activity.text), activity.details);
            self.activity.push(SeenActivity {
                text: string(text.bytes),
                cut: text.cut,
                wait: string(activity.wait),
                kind: string(details.kind),
                client: string(details.client),
                blocked_by: details
                    .blocked_by
                    .iter()
                    .copied()
                    .map(u32::from_le_bytes)
                    .collect(),
                record: datagram::Activity {
                    wait: &[],
                    details: datagram::ActivityDetails {
                        waiting_ns: details.waiting_ns,
                        ..Default::default()
                    },
                    ..activity
                },
            });
        }
        for chunk in records.chunks() {
            let pieces = self.chunks.entry((header.sender, chunk.transfer.id));
            pieces.or_default().push((chunk.offset, chunk.bytes.into()));
        }
    }

    /// Reads until `done`, and fails after a deadline.
    #[track_caller]
    pub fn wait_until(&mut self, done: impl Fn(&Self) -> bool) {
        self.tick_until(&Client::disabled(), done);
    }

    /// The same, while it drives a threadless client.
    #[track_caller]
    pub fn tick_until(&mut self, client: &Client, done: impl Fn(&Self) -> bool) {
        let deadline = Instant::now() + Duration::from_secs(30);
        while !done(self.read()) {
            assert!(Instant::now() < deadline, "gave up waiting");
            thread::sleep(client.tick().min(2 * MS));
        }
    }

    /// The event's text with its chunks, if all of it has arrived.
    pub fn whole(&self, event: &SeenEvent) -> Option<Vec<u8>> {
        let Some(transfer) = event.record.transfer else {
            return (!event.cut).then(|| event.text.clone());
        };
        let pieces = self.chunks.get(&(event.header.sender, transfer.id))?;
        let (offset, last) = pieces.last()?;
        if *offset + last.len() as u32 != transfer.len {
            return None;
        }
        let mut text = event.text.clone();
        for (offset, bytes) in pieces {
            assert_eq!(*offset as usize, text.len(), "a gap or an overlap");
            text.extend_from_slice(bytes);
        }
        Some(text)
    }

    pub fn texts(&self) -> Vec<String> {
        self.events
            .iter()
            .map(|event| string(&event.text))
            .collect()
    }

    pub fn senders(&self) -> HashSet<SenderId> {
        self.headers.iter().map(|header| header.sender).collect()
    }

    pub fn largest(&self) -> usize {
        self.wire.iter().map(Vec::len).max().unwrap()
    }

    /// The last report, if it has this state.
    pub fn shows(&self, state: State) -> bool {
        (self.activity.last()).is_some_and(|report| report.record.state == state)
    }

    /// Each sender numbered its datagrams without a gap, and its count matches what arrived.
    #[track_caller]
    pub fn assert_ledger_balances(&self) {
        for sender in self.senders() {
            let own: Vec<_> = self
                .headers
                .iter()
                .filter(|header| header.sender == sender)
                .collect();
            assert!(
                own.iter()
                    .map(|header| header.sequence)
                    .eq(0..own.len() as u64)
            );
            let arrived = self
                .events
                .iter()
                .filter(|event| event.header.sender == sender);
            let last = own.last().unwrap();
            assert_eq!(last.events, arrived.count() as u64 + last.dropped);
        }
    }
}

/// Holds a loopback port that refuses datagrams, as if no collector ran.
pub fn refusing_port() -> UdpSocket {
    let socket = UdpSocket::bind("127.0.0.1:0").unwrap();
    socket.connect(socket.local_addr().unwrap()).unwrap();
    socket
}

/// Runs `work` in a forked child, which ends as soon as that returns, and gives its wait status:
/// 0 unless it panicked, hung or was killed.
#[allow(unsafe_code)]
pub fn in_child(work: impl FnOnce()) -> i32 {
    // SAFETY: the child never returns to the test harness, whose threads it lacks.
    unsafe {
        let pid = libc::fork();
        assert!(pid >= 0);
        if pid == 0 {
            libc::alarm(30);
            let result = std::panic::catch_unwind(std::panic::AssertUnwindSafe(work));
            libc::_exit(result.is_err().into());
        }
        let mut status = 0;
        assert_eq!(libc::waitpid(pid, &mut status, 0), pid);
        status
    }
}

/// From now on, this thread's `listed` system calls meet one action of seccomp, and the rest another.
#[cfg(target_os = "linux")]
#[allow(unsafe_code)]
pub fn filter_system_calls(listed: &[libc::c_long], if_listed: u32, otherwise: u32) {
    use libc::{BPF_ABS, BPF_JEQ, BPF_JMP, BPF_K, BPF_LD, BPF_RET, BPF_W};
    let step = |code: u32, k: u32, jt: usize| libc::sock_filter {
        code: code as u16,
        jt: jt as u8,
        jf: 0,
        k,
    };
    // Leaked, since freeing it could take a system call that is forbidden by then.
    let steps = Box::leak(Box::new(vec![step(BPF_LD | BPF_W | BPF_ABS, 0, 0)]));
    for (index, &call) in listed.iter().enumerate() {
        steps.push(step(
            BPF_JMP | BPF_JEQ | BPF_K,
            call as u32,
            listed.len() - index,
        ));
    }
    steps.extend([otherwise, if_listed].map(|action| step(BPF_RET | BPF_K, action, 0)));
    let program = libc::sock_fprog {
        len: steps.len() as u16,
        filter: steps.as_mut_ptr(),
    };
    // SAFETY: the program lives through the call, which copies it.
    unsafe {
        assert_eq!(libc::prctl(libc::PR_SET_DUMPABLE, 0, 0, 0, 0), 0);
        assert_eq!(libc::prctl(libc::PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0), 0);
        assert_eq!(
            libc::prctl(libc::PR_SET_SECCOMP, libc::SECCOMP_MODE_FILTER, &program),
            0
        );
    }
}
