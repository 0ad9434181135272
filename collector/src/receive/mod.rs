//! The receiver thread: drains the socket, and hands what it has added up to the writer.
//! It waits for nothing but the socket.

mod activity;
mod drain;
mod intake;
mod ledger;
mod long;
mod reassembly;
mod socket;
mod tombstones;

use std::os::fd::AsRawFd;
use std::sync::Arc;
use std::sync::mpsc::{self, Sender};
use std::time::Duration;
use std::{io, thread};

use mio::unix::SourceFd;
use mio::{Events, Interest, Poll, Token, Waker};
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};
use signal_hook_mio::v1_0::Signals;

pub use drain::Mode;
use drain::{Found, Pace, Step};
pub use intake::{Intake, Refused};
use ledger::Refusal;
pub use socket::Socket;

use crate::aggregate::{Delta, Handover, Occasion};
use crate::log::Log;
use crate::message::say;
use crate::sys::clock::{MILLISECOND, Now, SECOND};
use crate::sys::socket::{BATCH, Batch};

/// The time between snapshots.
const INTERVAL: u64 = 500 * MILLISECOND;
/// While busy, the receiver looks this often for signals and requests.
const CHORES_EVERY: u64 = 10 * MILLISECOND;
/// The longest that it goes on draining after a signal to stop, since senders may never pause.
const LAST_DRAIN: u64 = 2 * SECOND;
const COMPLAIN_EVERY: u64 = 60 * SECOND;

const SOCKET: Token = Token(0);
const SIGNALS: Token = Token(1);
const WAKER: Token = Token(2);

/// The receiver's clocks.
#[derive(Clone, Copy, Debug, Default)]
pub struct Time {
    /// The system's.
    pub now: Now,
    /// Counts from the start, and skips time in which the collector was stopped: a sender that
    /// could not be heard was not silent.
    pub awake: u64,
}

impl Time {
    fn advance(&mut self) {
        let now = Now::read();
        self.awake += (now.monotonic - self.now.monotonic).min(INTERVAL + CHORES_EVERY);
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

    /// For other threads that have left something for the receiver.
    pub fn wake(&self) -> Arc<dyn Fn() + Send + Sync> {
        let waker = Arc::clone(&self.waker);
        Arc::new(move || drop(waker.wake()))
    }
}

/// The receiver's ends of its channels.
pub struct Channels {
    pub to_writer: Sender<Handover>,
    /// Emptied deltas. Only two exist, which bounds what waits for the writer.
    pub spares: mpsc::Receiver<Delta>,
    /// Requests for a reset, each with the way to answer it.
    pub resets: mpsc::Receiver<Sender<Result<(), String>>>,
}

pub struct Receiver {
    pub socket: Socket,
    pub mode: Mode,
    pub intake: Intake,
    pub wakers: Wakers,
    pub channels: Channels,
    /// Called on SIGHUP.
    pub reload: Box<dyn FnMut(&mut Intake)>,
}

struct Running {
    it: Receiver,
    batch: Batch,
    events: Events,
    time: Time,
    /// On the monotonic clock.
    next_interval: u64,
    next_complaint: u64,
    next_log_tick: u64,
    /// A reset that the writer has yet to hear of.
    reset: Option<Occasion>,
}

impl Receiver {
    /// Runs until a signal says to stop. Whatever ends it, the writer gets all that was counted.
    pub fn run(self) -> io::Result<()> {
        let now = Now::read();
        let mut running = Running {
            it: self,
            batch: Batch::new(),
            events: Events::with_capacity(4),
            time: Time { now, awake: 0 },
            next_interval: now.monotonic + INTERVAL,
            next_complaint: 0,
            next_log_tick: u64::MAX,
            reset: None,
        };
        let result = running.until_signal().and_then(|()| running.last_drain());
        running.it.intake.finish();
        if let Some(reset) = running.reset.take() {
            running.publish(Delta::default(), reset);
        }
        running.publish(Delta::default(), Occasion::Last);
        result
    }
}

impl Running {
    fn until_signal(&mut self) -> io::Result<()> {
        let (mut pace, mut step, mut next_chores) = (Pace::default(), Step::Read, 0);
        loop {
            match step {
                Step::Read | Step::BlockingRead => {}
                Step::Nap(time) => thread::sleep(Duration::from_nanos(time)),
                Step::Wait if self.wait()? => next_chores = 0,
                Step::Wait => {}
            }
            let found = self.read(step == Step::BlockingRead)?;
            (pace, step) = drain::next(self.it.mode, self.it.socket.capacity(), pace, found);
            if found.at >= next_chores.min(self.next_interval) {
                next_chores = found.at + CHORES_EVERY;
                if self.chores()? {
                    return Ok(());
                }
            }
            let log = self.it.intake.log().as_mut();
            self.next_log_tick = log.and_then(|log| log.tick(found.at)).unwrap_or(u64::MAX);
        }
    }

    /// Waits for a datagram, the next interval or the log's turn. Returns whether there may be chores.
    fn wait(&mut self) -> io::Result<bool> {
        let until = self.next_interval.min(self.next_log_tick);
        let left = until.saturating_sub(self.time.now.monotonic);
        let timeout = Duration::from_nanos(left.max(MILLISECOND));
        // The socket is watched only now: a watched socket costs every send, even during a nap.
        let fd = self.it.socket.udp.as_raw_fd();
        let poll = &mut self.it.wakers.poll;
        (poll.registry()).register(&mut SourceFd(&fd), SOCKET, Interest::READABLE)?;
        let waited = poll.poll(&mut self.events, Some(timeout));
        poll.registry().deregister(&mut SourceFd(&fd))?;
        match waited {
            Ok(()) => Ok(self.events.iter().any(|event| event.token() != SOCKET)),
            Err(error) if error.kind() == io::ErrorKind::Interrupted => Ok(true),
            Err(error) => Err(error),
        }
    }

    fn read(&mut self, wait: bool) -> io::Result<Found> {
        let count = self.batch.read(&self.it.socket.udp, wait)?;
        self.time.advance();
        let mut charge = 0;
        for position in 0..count {
            let (bytes, source) = self.batch.get(position);
            charge += bytes.len() as u64 + drain::DATAGRAM_OVERHEAD;
            let outcome = self
                .it
                .intake
                .datagram(bytes, || source.address(), self.time);
            if let Err(why) = outcome
                && !matches!(why, Refused::Ledger(Refusal::Duplicate | Refusal::Stale))
                && self.time.now.monotonic >= self.next_complaint
                && let Some(source) = source.address()
            {
                self.next_complaint = self.time.now.monotonic + COMPLAIN_EVERY;
                say!(
                    "ignored a datagram from {source}: {why}; `cmdstat status` counts further ones"
                );
            }
            self.relieve();
        }
        Ok(Found {
            charge,
            more: count == BATCH,
            at: self.time.now.monotonic,
        })
    }

    /// Hands over early if the delta is full, or a snapshot is overdue, and the writer is ready.
    fn relieve(&mut self) {
        if self.it.intake.is_full()
            && let Ok(spare) = self.it.channels.spares.try_recv()
        {
            if self.reset.is_some() || self.time.now.monotonic >= self.next_interval {
                return self.end_interval(spare);
            }
            let delta = self.it.intake.swap(spare);
            let _ = self.it.channels.to_writer.send(Handover {
                delta,
                publish: None,
            });
        }
    }

    /// Returns whether it is time to stop.
    fn chores(&mut self) -> io::Result<bool> {
        let mut stop = false;
        for signal in self.it.wakers.signals.pending() {
            match signal {
                SIGHUP => {
                    self.it.intake.log().iter().for_each(Log::reopen);
                    (self.it.reload)(&mut self.it.intake);
                }
                _ => stop = true,
            }
        }
        self.it.intake.collect_long(false);
        if self.reset.is_none()
            && let Ok(answer) = self.it.channels.resets.try_recv()
        {
            self.it.socket.new_drops();
            self.it.intake.reset(self.time);
            self.reset = Some(Occasion::Reset(self.time.now.wall, answer));
            self.next_interval = self.time.now.monotonic;
        }
        if self.time.now.monotonic >= self.next_interval {
            match self.it.channels.spares.try_recv() {
                Ok(spare) => self.end_interval(spare),
                // The writer is behind. The delta goes on filling, within its limits.
                Err(mpsc::TryRecvError::Empty) => {
                    self.next_interval = self.time.now.monotonic + CHORES_EVERY
                }
                Err(mpsc::TryRecvError::Disconnected) => {
                    return Err(io::Error::other("the writer thread has failed"));
                }
            }
        }
        Ok(stop)
    }

    fn end_interval(&mut self, spare: Delta) {
        // Keep to the beat, unless a whole interval was missed.
        let now = self.time.now.monotonic;
        let on_beat = self.next_interval + INTERVAL;
        self.next_interval = if on_beat > now {
            on_beat.min(now + INTERVAL)
        } else {
            now + INTERVAL
        };
        self.it.intake.sweep(self.time);
        let occasion = self.reset.take().unwrap_or(Occasion::Regular);
        self.publish(spare, occasion);
    }

    fn publish(&mut self, spare: Delta, occasion: Occasion) {
        self.it.intake.health.kernel_drops += self.it.socket.new_drops();
        let (delta, interval) = self.it.intake.interval(spare, self.time);
        let publish = Some((interval, occasion));
        let _ = self.it.channels.to_writer.send(Handover { delta, publish });
    }

    fn last_drain(&mut self) -> io::Result<()> {
        let deadline = self.time.now.monotonic + LAST_DRAIN;
        while self.read(false)?.charge > 0 && self.time.now.monotonic < deadline {}
        Ok(())
    }
}
