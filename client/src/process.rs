//! All that a client has in one process, and its tick.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use crate::builder::Config;
use crate::labels::KeyedLabels;
use crate::send::{Route, Senders};
use crate::sys::{clock, thread};
use crate::watch::{Slot, Watch};
use crate::{Error, Lock};

/// The longest that an event or a change of state waits to be sent.
pub(crate) const TICK: Duration = Duration::from_millis(250);

pub(crate) struct Process {
    pub route: Arc<Route>,
    pub senders: Senders,
    watch: Watch,
    /// When the next round of batches and activity is due. Held for the length of a tick.
    next_round: Lock<i64>,
    closed: AtomicBool,
}

/// Closes the process's part of the client when dropped; the ticker's reference does not count.
pub(crate) struct Owner(pub Arc<Process>);

impl Owner {
    pub fn start(config: Config) -> Result<Self, Error> {
        let owner = Self::new(Route::start(config));
        owner.start_ticker().map_err(Error::Thread)?;
        Ok(owner)
    }

    pub fn in_child(&self, closed: bool) -> Self {
        let owner = Self::new(self.0.route.in_child());
        if closed {
            owner.0.close();
        } else {
            // There is no caller to tell. Batches still leave when full, on flush and on close.
            let _ = owner.start_ticker();
        }
        owner
    }

    fn new(route: Arc<Route>) -> Self {
        Self(Arc::new(Process {
            senders: Senders::new(&route),
            route,
            watch: Watch::default(),
            next_round: Lock::new(clock::monotonic() + clock::nanos(TICK)),
            closed: AtomicBool::new(false),
        }))
    }

    fn start_ticker(&self) -> std::io::Result<()> {
        if self.0.route.config.threadless {
            return Ok(());
        }
        let process = Arc::clone(&self.0);
        thread::spawn(c"cmdstat", move || {
            while !process.closed.load(Ordering::Acquire) {
                process.route.refresh();
                process.senders.alarm.sleep(process.tick());
            }
        })
    }
}

impl Drop for Owner {
    fn drop(&mut self) {
        self.0.close();
    }
}

impl Process {
    /// Puts a backend in the activity view, until the slot is dropped.
    pub fn watch(&self, labels: &Arc<KeyedLabels>) -> Arc<Lock<Slot>> {
        let slot = Arc::new(Lock::new(Slot::new()));
        if !self.closed.load(Ordering::Relaxed) {
            self.watch.add(&slot, labels);
        }
        slot
    }

    pub fn tick(&self) -> Duration {
        let Some(mut next_round) = self.next_round.try_lock() else {
            return TICK;
        };
        let now = clock::monotonic();
        // A host's timer may fire a little early, and must not be sent round again for that.
        let round = now + clock::MILLISECOND >= *next_round;
        if round {
            *next_round = now + clock::nanos(TICK);
            self.watch.begin_round();
        }
        let more_activity = self.watch.report(&self.senders, now);
        if round {
            self.senders.tick(now);
        }
        let more_chunks = self.senders.send_chunks();
        let next = [more_activity, more_chunks].into_iter().flatten();
        clock::between(clock::monotonic(), next.fold(*next_round, i64::min))
    }

    pub fn close(&self) {
        if !self.closed.swap(true, Ordering::AcqRel) {
            self.senders.alarm.ring();
            self.senders.close();
        }
    }
}
