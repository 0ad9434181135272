//! A sender's identity, its numbering and its socket.

use std::io::{self, ErrorKind};
use std::net::UdpSocket;
use std::sync::Arc;

use cmdstat_protocol::datagram::{Encoder, Header, SenderId};

use super::Endpoint;
use crate::Stats;
use crate::sys::socket::{self, Socket};
use crate::sys::{clock, fork};

/// The most bytes, and the most datagrams, that Linux takes in one segmented send.
const MAX_TRAIN_BYTES: usize = 65_000;
const MAX_TRAIN_DATAGRAMS: usize = 64;

/// What a datagram's header says of its batch. The times are on the wall clock.
#[derive(Clone, Copy)]
pub(super) struct Batch {
    pub events: u64,
    pub base: i64,
    pub sent: i64,
}

/// Why a batch ends.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Ending {
    /// It is full, and may wait to leave with the next ones.
    Full,
    Flush,
    Goodbye,
}

/// Datagrams that leave in one system call, for the kernel or the network device to cut apart.
/// All but the last are padded to the same length.
#[derive(Default)]
struct Train {
    bytes: Vec<u8>,
    events: u64,
}

pub(super) struct Stream {
    pub endpoint: Arc<Endpoint>,
    /// Random, and drawn at the first send. Nothing is sent without it: it is part of each nonce.
    id: Option<SenderId>,
    started: i64,
    sequence: u64,
    socket: Option<Socket>,
    /// The largest datagram. It stays as it is while there is a train.
    max_datagram: usize,
    train: Train,
    /// The kernel has not refused a train to this socket.
    can_segment: bool,
    /// The events of the last send, which the next one may show was refused.
    unconfirmed: u64,
    /// A datagram has found no collector since this was last taken.
    pub was_refused: bool,
    /// Events that never left. Refused ones are not among them: ICMP is only a hint, and the
    /// collector's ledger needs a count that is certain.
    unsent: u64,
    /// The counts so far, without the events of the current batch.
    stats: Stats,
    closed: bool,
}

impl Stream {
    pub fn new(endpoint: Arc<Endpoint>) -> Self {
        Self {
            max_datagram: endpoint.max_datagram(),
            endpoint,
            id: None,
            started: clock::wall(),
            sequence: 0,
            socket: None,
            train: Train::default(),
            can_segment: cfg!(target_os = "linux"),
            unconfirmed: 0,
            was_refused: false,
            unsent: 0,
            stats: Stats::default(),
            closed: false,
        }
    }

    /// The limit for the encoder of the next datagram.
    pub fn next_limit(&mut self) -> usize {
        if self.train.bytes.is_empty() {
            self.max_datagram = self.endpoint.max_datagram();
        }
        self.max_datagram - Encoder::MIN_PADDING
    }

    /// The most bytes in a train, which is one datagram's if there can be none.
    fn train_capacity(&self) -> usize {
        let datagrams = (MAX_TRAIN_BYTES / self.max_datagram).clamp(1, MAX_TRAIN_DATAGRAMS);
        self.max_datagram * if self.can_segment { datagrams } else { 1 }
    }

    /// Finishes the datagram in `encoder`, and sends it or adds it to the train.
    pub fn send(&mut self, encoder: &mut Encoder, batch: Batch, ending: Ending) {
        if encoder.is_overfull() {
            self.send_train();
        }
        self.stats.events += batch.events;
        let Some(header) = self.next_header(batch, ending == Ending::Goodbye) else {
            return self.count_unsent(batch.events);
        };
        let capacity = self.train_capacity();
        let waits = ending == Ending::Full
            && !encoder.is_overfull()
            && self.train.bytes.len() + self.max_datagram < capacity;
        let key = self.endpoint.config.key.as_ref();
        if waits {
            encoder.pad(key.is_some());
        }
        let datagram = encoder.finish(&header, key);
        if !waits && self.train.bytes.is_empty() {
            return self.transmit(datagram, datagram.len(), batch.events);
        }
        (self.train.bytes).reserve_exact(capacity.saturating_sub(self.train.bytes.len()));
        self.train.bytes.extend_from_slice(datagram);
        self.train.events += batch.events;
        if !waits {
            self.send_train();
        }
    }

    /// `None` if the system has no random bytes for the sender's id.
    fn next_header(&mut self, batch: Batch, goodbye: bool) -> Option<Header> {
        if self.id.is_none() {
            let mut id = SenderId::default();
            self.id = getrandom::fill(&mut id).ok().map(|()| id);
        }
        let header = Header {
            sender: self.id?,
            sequence: self.sequence,
            pid: self.endpoint.pid,
            started_ns: self.started as u64,
            sent_ns: batch.sent as u64,
            base_ns: batch.base as u64,
            events: self.stats.events,
            dropped: self.unsent,
            goodbye,
        };
        self.sequence += 1;
        Some(header)
    }

    fn send_train(&mut self) {
        let Train { mut bytes, events } = std::mem::take(&mut self.train);
        if !bytes.is_empty() {
            self.transmit(&bytes, self.max_datagram, events);
        }
        bytes.clear();
        self.train.bytes = bytes;
    }

    /// Sends `bytes`, which hold this many events, as datagrams of up to `segment` bytes.
    fn transmit(&mut self, bytes: &[u8], segment: usize, events: u64) {
        // A child made without `fork()`, by a bare system call, ran no fork handler.
        if !self.closed && std::process::id() != self.endpoint.pid {
            self.closed = true;
            fork::on_fork();
        }
        let sent = match bytes.len() > segment {
            true => self.write_train(bytes, segment),
            false => self.write(|socket| socket.send(bytes)).map(|()| 1),
        };
        match sent {
            Ok(datagrams) => {
                self.unconfirmed = events;
                self.stats.sent += events;
                self.stats.datagrams += datagrams as u64;
            }
            Err(_) => self.count_unsent(events),
        }
    }

    /// Returns how many datagrams left, which is at least one.
    fn write_train(&mut self, bytes: &[u8], segment: usize) -> io::Result<usize> {
        let refusal = match self.write(|socket| socket::send_segments(socket, bytes, segment)) {
            Ok(()) => return Ok(bytes.len().div_ceil(segment)),
            Err(error) if is_transient(&error) => return Err(error),
            Err(error) => error,
        };
        // Kernels and devices refuse segments with several errors, which other faults give too.
        // It was segmenting that they refused if it is one of those and single datagrams pass. Any
        // that fail now count as lost on the way: the others' headers have reported them as sent.
        let singles = bytes.chunks(segment);
        let left = singles.filter(|datagram| self.write(|socket| socket.send(datagram)).is_ok());
        match left.count() {
            0 => Err(refusal),
            datagrams => {
                self.can_segment &= !socket::may_refuse_segments(&refusal);
                Ok(datagrams)
            }
        }
    }

    fn write(&mut self, send: impl Fn(&UdpSocket) -> io::Result<usize>) -> io::Result<()> {
        match self.write_once(&send) {
            // ECONNREFUSED reports an ICMP error for the previous send. This one did not leave,
            // so retry.
            Err(error) if error.kind() == ErrorKind::ConnectionRefused => {
                self.note_refusal();
                self.write_once(&send)
            }
            result => result,
        }
    }

    fn write_once(&mut self, send: impl Fn(&UdpSocket) -> io::Result<usize>) -> io::Result<()> {
        let address = self.endpoint.address().filter(|_| !self.closed);
        let address = address.ok_or(ErrorKind::NotConnected)?;
        let current = (self.socket.as_ref()).filter(|socket| socket.peer() == address);
        let sent = match current.and_then(Socket::get) {
            Some(socket) => send(socket),
            None => {
                let socket = self.socket.insert(Socket::connect(address)?);
                // The route may be another one now.
                self.can_segment = cfg!(target_os = "linux");
                send(socket.get().ok_or(ErrorKind::NotConnected)?)
            }
        };
        // A socket keeps the source address that it was connected from, which the host may lose.
        // So after any error that is not transient, the next send opens a new socket.
        if sent.as_ref().is_err_and(|error| !is_transient(error)) {
            self.socket = None;
        }
        sent.map(drop)
    }

    fn count_unsent(&mut self, events: u64) {
        self.unsent += events;
        self.stats.dropped += events;
        self.endpoint.note_failure();
    }

    fn note_refusal(&mut self) {
        let refused = std::mem::take(&mut self.unconfirmed);
        self.was_refused = true;
        self.stats.sent -= refused;
        self.stats.dropped += refused;
        self.endpoint.note_failure();
    }

    pub fn count_dropped(&mut self, events: u64) -> u64 {
        // Capped, so that no argument can make a count wrap.
        let events = events.min((u64::MAX / 2).saturating_sub(self.stats.events));
        self.stats.events += events;
        self.stats.dropped += events;
        self.unsent += events;
        events
    }

    pub fn count_incomplete(&mut self, events: u64) {
        self.stats.incomplete += events;
    }

    pub fn stats(&self) -> Stats {
        self.stats
    }

    /// Asks the socket whether the last datagram was refused.
    pub fn check_for_refusal(&mut self) {
        let socket = self.socket.as_ref().and_then(Socket::get);
        let pending = socket.and_then(|socket| socket.take_error().ok().flatten());
        if pending.is_some_and(|error| error.kind() == ErrorKind::ConnectionRefused) {
            self.note_refusal();
        }
    }

    /// Closes the socket. Later batches are counted as dropped.
    pub fn close(&mut self) {
        self.check_for_refusal();
        self.socket = None;
        self.closed = true;
    }
}

fn is_transient(error: &io::Error) -> bool {
    matches!(
        error.kind(),
        ErrorKind::WouldBlock | ErrorKind::ConnectionRefused
    )
}
