//! A sender's identity, its numbering and its socket.

use std::io::{self, ErrorKind};
use std::sync::Arc;

use cmdstat_protocol::datagram::{Encoder, Header, SenderId};

use super::Endpoint;
use crate::Stats;
use crate::sys::socket::Socket;
use crate::sys::{clock, fork};

pub(super) struct Stream {
    pub endpoint: Arc<Endpoint>,
    /// Random, and drawn at the first send. Nothing is sent without it: it is part of each nonce.
    id: Option<SenderId>,
    started: i64,
    sequence: u64,
    socket: Option<Socket>,
    /// The events of the datagram that left last, which the next send may show was refused.
    unconfirmed: u64,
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
            endpoint,
            id: None,
            started: clock::wall(),
            sequence: 0,
            socket: None,
            unconfirmed: 0,
            unsent: 0,
            stats: Stats::default(),
            closed: false,
        }
    }

    /// Sends the datagram in `encoder`, which holds this many events.
    pub fn send(&mut self, encoder: &mut Encoder, events: u64, base: i64, goodbye: bool) {
        self.stats.events += events;
        if self.try_send(encoder, base, goodbye).is_ok() {
            self.unconfirmed = events;
            self.stats.sent += events;
            self.stats.datagrams += 1;
        } else {
            self.unsent += events;
            self.stats.dropped += events;
            self.endpoint.note_failure();
        }
    }

    fn try_send(&mut self, encoder: &mut Encoder, base: i64, goodbye: bool) -> io::Result<()> {
        if self.closed {
            return Err(ErrorKind::NotConnected.into());
        }
        // A child made without `fork()`, by a bare system call, ran no fork handler.
        if std::process::id() != self.endpoint.pid {
            self.closed = true;
            fork::on_fork();
            return Err(ErrorKind::NotConnected.into());
        }
        let header = Header {
            sender: self.identity()?,
            sequence: self.sequence,
            pid: self.endpoint.pid,
            started_ns: self.started as u64,
            sent_ns: clock::wall() as u64,
            base_ns: base as u64,
            events: self.stats.events,
            dropped: self.unsent,
            goodbye,
        };
        self.sequence += 1;
        let datagram = encoder.finish(&header, self.endpoint.config.key.as_ref());
        match self.write(datagram) {
            // ECONNREFUSED reports an ICMP error for the previous datagram. This one was not
            // sent, so retry.
            Err(error) if error.kind() == ErrorKind::ConnectionRefused => {
                self.note_refusal();
                self.write(datagram)
            }
            result => result,
        }
    }

    fn identity(&mut self) -> io::Result<SenderId> {
        if let Some(id) = self.id {
            return Ok(id);
        }
        let mut id = SenderId::default();
        getrandom::fill(&mut id).or(Err(ErrorKind::Other))?;
        Ok(*self.id.insert(id))
    }

    fn write(&mut self, datagram: &[u8]) -> io::Result<()> {
        let address = self.endpoint.address().ok_or(ErrorKind::NotConnected)?;
        let current = self
            .socket
            .as_ref()
            .filter(|socket| socket.peer() == address);
        let sent = match current.and_then(Socket::get) {
            Some(socket) => socket.send(datagram),
            None => {
                let socket = self.socket.insert(Socket::connect(address)?);
                socket.get().ok_or(ErrorKind::NotConnected)?.send(datagram)
            }
        };
        // A socket keeps the source address that it was connected from, which the host may lose.
        // So after any error that is not transient, the next send opens a new socket.
        let transient = [ErrorKind::WouldBlock, ErrorKind::ConnectionRefused];
        if (sent.as_ref()).is_err_and(|error| !transient.contains(&error.kind())) {
            self.socket = None;
        }
        sent.map(drop)
    }

    fn note_refusal(&mut self) {
        let refused = std::mem::take(&mut self.unconfirmed);
        self.stats.sent -= refused;
        self.stats.dropped += refused;
        self.endpoint.note_failure();
    }

    pub fn count_dropped(&mut self, events: u64) -> u64 {
        // So that no argument can make a count wrap.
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
