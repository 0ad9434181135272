//! The receiver thread: drains the socket, and hands what it has added up to the writer.
//! It waits for nothing but the socket.

mod activity;
mod datagram;
mod dictionary;
mod drain;
mod intake;
mod ledger;
mod long;
mod reassembly;
mod socket;
mod tombstones;
mod unresolved;

use std::os::fd::AsRawFd;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::mpsc::{self, Sender};
use std::time::Duration;
use std::{io, thread};

use mio::unix::SourceFd;
use mio::{Events, Interest, Poll, Token, Waker};
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};
use signal_hook_mio::v1_0::Signals;

pub use drain::Mode as DrainMode;
use drain::{DrainState, ReadResult, Step};
pub use intake::{Intake, Refused};
use ledger::Refusal;
pub use socket::Socket;

use super::handover::{FlushReason, Handover};
use crate::sys::clock::{MILLISECOND, Now, SECOND};
use crate::sys::message::say;
use crate::sys::socket::{BATCH, ReadBuffers};

/// The time between snapshots.
const INTERVAL: u64 = 500 * MILLISECOND;
/// While busy, the receiver looks this often for signals and requests.
const HOUSEKEEPING_EVERY: u64 = 10 * MILLISECOND;
/// The longest that it goes on draining after a signal to stop, since senders may never pause.
const LAST_DRAIN: u64 = 2 * SECOND;
/// About so many bytes are read at a time, so that they are still in the processor's cache when
/// they are counted.
const READ_AT_ONCE: usize = 192 << 10;
const COMPLAIN_EVERY: u64 = 60 * SECOND;

const SOCKET: Token = Token(0);
const SIGNALS: Token = Token(1);
const WAKER: Token = Token(2);

/// The receiver's clocks.
#[derive(Clone, Copy, Debug, Default)]
pub struct Time {
    /// The system's wall and monotonic clocks.
    pub now: Now,
    /// Counts from the start, and skips time in which the collector was stopped: a sender that
    /// could not be heard was not silent.
    pub awake: u64,
}

impl Time {
    fn advance(&mut self) {
        let now = Now::read();
        self.awake += (now.monotonic - self.now.monotonic).min(INTERVAL + HOUSEKEEPING_EVERY);
        self.now = now;
    }
}

/// What ends the receiver's wait, besides datagrams.
pub struct Wakers {
    poll: Poll,
    signals: Signals,
    waker: Arc<Waker>,
}

impl Wakers {
    /// From now on, signals wait for the receiver.
    pub fn new() -> io::Result<Self> {
        let poll = Poll::new()?;
        let mut signals = Signals::new([SIGTERM, SIGINT, SIGHUP])?;
        (poll.registry()).register(&mut signals, SIGNALS, Interest::READABLE)?;
        let waker = Arc::new(Waker::new(poll.registry(), WAKER)?);
        Ok(Self {
            poll,
            signals,
            waker,
        })
    }

    /// A function that wakes the receiver, for threads that have left something for it.
    pub fn wake(&self) -> Arc<dyn Fn() + Send + Sync> {
        let waker = Arc::clone(&self.waker);
        Arc::new(move || drop(waker.wake()))
    }
}

/// The receiver's ends of its channels.
pub struct Channels {
    pub to_writer: Sender<Handover>,
    /// The writer gives a turn for each handover that it has taken in, so only one waits for it.
    pub turns: mpsc::Receiver<()>,
    /// Requests for a reset, each with the way to answer it.
    pub resets: mpsc::Receiver<Sender<Result<(), String>>>,
}

/// A label or an address as it is stored.
fn lossy(bytes: &[u8]) -> Arc<str> {
    match bytes {
        [] => Arc::default(),
        _ => String::from_utf8_lossy(bytes).into(),
    }
}

pub struct Receiver {
    socket: Socket,
    mode: DrainMode,
    intake: Intake,
    wakers: Wakers,
    channels: Channels,
    /// Read again on SIGHUP.
    key_files: Vec<PathBuf>,
    batch: ReadBuffers,
    /// When each message in the buffers was read, and the sum of their charges.
    arrivals: Vec<Time>,
    held_charge: u64,
    /// The bytes of the last message, by which the next are judged.
    last_len: usize,
    events: Events,
    time: Time,
    /// On the monotonic clock.
    next_interval: u64,
    next_complaint: u64,
    next_log_tick: u64,
    /// A reset that the writer has yet to hear of.
    reset: Option<FlushReason>,
}

impl Receiver {
    pub fn new(
        socket: Socket,
        mode: DrainMode,
        intake: Intake,
        wakers: Wakers,
        channels: Channels,
        key_files: Vec<PathBuf>,
    ) -> Self {
        let now = Now::read();
        Self {
            socket,
            mode,
            intake,
            wakers,
            channels,
            key_files,
            batch: ReadBuffers::new(),
            arrivals: Vec::with_capacity(BATCH),
            held_charge: 0,
            last_len: 0,
            events: Events::with_capacity(4),
            time: Time { now, awake: 0 },
            next_interval: now.monotonic + INTERVAL,
            next_complaint: 0,
            next_log_tick: u64::MAX,
            reset: None,
        }
    }

    /// Runs until a signal says to stop. Whatever ends it, the writer gets all that was counted.
    pub fn run(mut self) -> io::Result<()> {
        let result = self.until_signal().and_then(|()| self.last_drain());
        self.take_in_held();
        self.intake.finish();
        if let Some(reset) = self.reset.take() {
            self.hand_over(Some(reset));
        }
        self.hand_over(Some(FlushReason::Last));
        result
    }

    fn until_signal(&mut self) -> io::Result<()> {
        let (mut state, mut step, mut next_housekeeping) = (DrainState::default(), Step::Read, 0);
        loop {
            match step {
                Step::Read | Step::BlockingRead => {}
                Step::Nap(time) => thread::sleep(Duration::from_nanos(time)),
                Step::Wait if self.wait()? => next_housekeeping = 0,
                Step::Wait => {}
            }
            let found = self.read(step == Step::BlockingRead)?;
            (state, step) = drain::next(self.mode, self.socket.capacity(), state, found);
            if !self.may_hold(step) {
                self.take_in_held();
            }
            if found.at >= next_housekeeping.min(self.next_interval) {
                next_housekeeping = found.at + HOUSEKEEPING_EVERY;
                if self.housekeeping()? {
                    return Ok(());
                }
            }
            let log = self.intake.log();
            self.next_log_tick = log.and_then(|log| log.tick(found.at)).unwrap_or(u64::MAX);
        }
    }

    /// Waits for a datagram, the next interval or the log's turn. Returns whether there may be housekeeping to do.
    fn wait(&mut self) -> io::Result<bool> {
        let until = self.next_interval.min(self.next_log_tick);
        let left = until.saturating_sub(self.time.now.monotonic);
        let timeout = Duration::from_nanos(left.max(MILLISECOND));
        // The socket is watched only now: a watched socket costs every send, even during a nap.
        let fd = self.socket.udp.as_raw_fd();
        let poll = &mut self.wakers.poll;
        (poll.registry()).register(&mut SourceFd(&fd), SOCKET, Interest::READABLE)?;
        let waited = poll.poll(&mut self.events, Some(timeout));
        poll.registry().deregister(&mut SourceFd(&fd))?;
        match waited {
            Ok(()) => Ok(self.events.iter().any(|event| event.token() != SOCKET)),
            Err(error) if error.kind() == io::ErrorKind::Interrupted => Ok(true),
            Err(error) => Err(error),
        }
    }

    fn read(&mut self, wait: bool) -> io::Result<ReadResult> {
        let most = (READ_AT_ONCE / self.last_len.max(1)).min(BATCH - self.arrivals.len());
        let messages = self.batch.read(&self.socket.udp, most, wait)?;
        self.time.advance();
        self.arrivals.resize(messages.end, self.time);
        let charge_of = |message| self.batch.len_of(message) as u64 + drain::DATAGRAM_OVERHEAD;
        let charge = messages.clone().map(charge_of).sum();
        let more = messages.len() == most;
        self.last_len = (messages.last()).map_or(self.last_len, |last| self.batch.len_of(last));
        self.held_charge += charge;
        Ok(ReadResult {
            charge,
            more,
            at: self.time.now.monotonic,
        })
    }

    /// The statement log puts events in order by when they come, so with a log none is held.
    fn may_hold(&mut self, step: Step) -> bool {
        let first = self.arrivals.first().unwrap_or(&self.time);
        let age = self.time.now.monotonic - first.now.monotonic;
        self.intake.log().is_none()
            && drain::may_hold(self.socket.capacity(), step, self.held_charge, age)
    }

    /// Takes in all that has been read, each message at the time when it was.
    fn take_in_held(&mut self) {
        let present = self.time;
        for message in 0..self.arrivals.len() {
            self.time = self.arrivals[message];
            (0..self.batch.datagrams(message)).for_each(|datagram| self.take_in(message, datagram));
        }
        (self.time, self.held_charge) = (present, 0);
        self.arrivals.clear();
        self.batch.clear();
    }

    fn take_in(&mut self, message: usize, datagram: usize) {
        let (bytes, source) = self.batch.get(message, datagram);
        let outcome = self.intake.datagram(bytes, || source.address(), self.time);
        if let Err(why) = outcome
            && !matches!(why, Refused::Ledger(Refusal::Duplicate | Refusal::Stale))
            && self.time.now.monotonic >= self.next_complaint
            && let Some(source) = source.address()
        {
            self.next_complaint = self.time.now.monotonic + COMPLAIN_EVERY;
            say!("ignored a datagram from {source}: {why}; `cmdstat status` counts further ones");
        }
        self.flush_if_full();
    }

    /// Hands over early if the aggregator is full and the writer is ready.
    fn flush_if_full(&mut self) {
        if self.intake.is_full() && self.channels.turns.try_recv().is_ok() {
            match self.reset.is_some() || self.time.now.monotonic >= self.next_interval {
                true => self.flush(),
                false => self.hand_over(None),
            }
        }
    }

    /// Returns whether it is time to stop.
    fn housekeeping(&mut self) -> io::Result<bool> {
        let mut stop = false;
        for signal in Vec::from_iter(self.wakers.signals.pending()) {
            match signal {
                SIGHUP => self.reload(),
                _ => stop = true,
            }
        }
        self.intake.collect_long(false);
        if self.reset.is_none()
            && let Ok(answer) = self.channels.resets.try_recv()
        {
            self.take_in_held();
            self.socket.new_drops();
            self.intake.reset(self.time);
            self.reset = Some(FlushReason::Reset(self.time.now.wall, answer));
            self.next_interval = self.time.now.monotonic;
        }
        if self.time.now.monotonic >= self.next_interval {
            self.take_in_held();
        }
        // That may have ended the interval.
        if self.time.now.monotonic >= self.next_interval {
            match self.channels.turns.try_recv() {
                Ok(()) => self.flush(),
                // The writer is behind. The interval goes on, within its limits.
                Err(mpsc::TryRecvError::Empty) => {
                    self.next_interval = self.time.now.monotonic + HOUSEKEEPING_EVERY
                }
                Err(mpsc::TryRecvError::Disconnected) => {
                    return Err(io::Error::other("the writer thread has failed"));
                }
            }
        }
        Ok(stop)
    }

    /// Reopens the log's files, and reads the keys again.
    fn reload(&mut self) {
        self.take_in_held();
        self.intake.log().into_iter().for_each(|log| log.reopen());
        match super::read_keys(&self.key_files) {
            Ok(keys) if keys.is_empty() => {}
            Ok(keys) => {
                say!("keys in use: {}", keys.len());
                self.intake.keys = keys;
            }
            Err(error) => say!("{error}; the keys stay as they were"),
        }
    }

    /// Ends the interval, for a snapshot.
    fn flush(&mut self) {
        // Keep to the beat, unless a whole interval was missed.
        let now = self.time.now.monotonic;
        let on_beat = self.next_interval + INTERVAL;
        self.next_interval = if on_beat > now {
            on_beat.min(now + INTERVAL)
        } else {
            now + INTERVAL
        };
        self.intake.sweep(self.time);
        let reason = self.reset.take().unwrap_or(FlushReason::Regular);
        self.hand_over(Some(reason));
    }

    fn hand_over(&mut self, reason: Option<FlushReason>) {
        let interval = self.intake.end_interval(self.time);
        let flush = reason.map(|reason| {
            self.intake.health.kernel_drops += self.socket.new_drops();
            (self.intake.status(self.time), reason)
        });
        let _ = self.channels.to_writer.send(Handover { interval, flush });
    }

    fn last_drain(&mut self) -> io::Result<()> {
        let deadline = self.time.now.monotonic + LAST_DRAIN;
        while self.read(false)?.charge > 0 && self.time.now.monotonic < deadline {
            self.take_in_held();
        }
        Ok(())
    }
}
