//! All that a client has in one process: its senders, its backends and its ticker.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU8, Ordering};
use std::time::Duration;

use crate::Error;
use crate::builder::Config;
use crate::labels::KeyedLabels;
use crate::scan::{ActivityScan, NewBackends, Slot};
use crate::send::{Endpoint, Senders};
use crate::sync::TryLock;
use crate::sys::{clock, exit, thread};

/// The longest that an event or a change of state waits to be sent.
pub(crate) const TICK: Duration = Duration::from_millis(250);

/// The values of [`Process::ticker_order`].
const KEEP_TICKING: u8 = 0;
const STOP: u8 = 1;
const CLOSE_AND_STOP: u8 = 2;

pub(crate) struct Process {
    pub endpoint: Arc<Endpoint>,
    pub senders: Senders,
    new_backends: NewBackends,
    /// Held for the length of a tick.
    schedule: TryLock<Schedule>,
    /// Closing has begun.
    closed: AtomicBool,
    /// What the ticker is to do when it next wakes.
    ticker_order: AtomicU8,
}

struct Schedule {
    /// When the backends are next scanned, and the batches sent.
    next_scan: i64,
    scan: ActivityScan,
}

/// Closes the process's part of the client when dropped; the ticker's reference does not count.
pub(crate) struct ProcessOwner {
    pub process: Arc<Process>,
    has_ticker: bool,
}

impl ProcessOwner {
    pub fn start(config: Config) -> Result<Self, Error> {
        let mut owner = Self::new(Endpoint::start(config));
        owner.start_ticker().map_err(Error::Thread)?;
        Ok(owner)
    }

    pub fn in_child(&self, closed: bool) -> Self {
        let mut owner = Self::new(self.process.endpoint.in_child());
        if closed {
            owner.process.close();
        } else {
            // There is no caller to report a failure to. Without a ticker, batches still leave when
            // full, on flush and on close.
            let _ = owner.start_ticker();
        }
        owner
    }

    fn new(endpoint: Arc<Endpoint>) -> Self {
        let process = Process {
            senders: Senders::new(&endpoint),
            endpoint,
            new_backends: NewBackends::new(),
            schedule: TryLock::new(Schedule {
                next_scan: clock::monotonic() + clock::nanos(TICK),
                scan: ActivityScan::default(),
            }),
            closed: AtomicBool::new(false),
            ticker_order: AtomicU8::new(KEEP_TICKING),
        };
        Self {
            process: Arc::new(process),
            has_ticker: false,
        }
    }

    fn start_ticker(&mut self) -> std::io::Result<()> {
        if !self.process.endpoint.config.threadless {
            let process = Arc::clone(&self.process);
            thread::spawn(c"cmdstat", move || process.run_ticker())?;
            self.has_ticker = true;
        }
        Ok(())
    }
}

impl Drop for ProcessOwner {
    /// This may run on an async executor, so it leaves any waiting to the ticker.
    fn drop(&mut self) {
        let process = &*self.process;
        if process.closed.swap(true, Ordering::AcqRel) {
            return;
        }
        if !self.has_ticker {
            process.senders.close_now();
        } else if process.senders.try_close() {
            process.order_ticker(STOP);
        } else {
            exit::hold();
            process.order_ticker(CLOSE_AND_STOP);
        }
    }
}

impl Process {
    /// Puts a backend in the activity view, until the slot is dropped.
    pub fn list_backend(&self, labels: &Arc<KeyedLabels>) -> Arc<Slot> {
        let slot = Arc::new(Slot::new());
        if !self.closed.load(Ordering::Relaxed) {
            self.new_backends.add(&slot, labels);
        }
        slot
    }

    fn run_ticker(&self) {
        while self.ticker_order.load(Ordering::Acquire) == KEEP_TICKING {
            self.endpoint.refresh();
            self.senders.wakeup.sleep(self.tick());
        }
        if self.ticker_order.load(Ordering::Acquire) == CLOSE_AND_STOP {
            self.senders.close();
            exit::release();
        }
    }

    fn order_ticker(&self, order: u8) {
        self.ticker_order.store(order, Ordering::Release);
        self.senders.wakeup.request();
    }

    /// Does what is due, and returns how soon to call again. What another thread holds at this
    /// instant is left for that next call.
    pub fn tick(&self) -> Duration {
        let Some(mut schedule) = self.schedule.try_lock() else {
            return TICK;
        };
        let Schedule { next_scan, scan } = &mut *schedule;
        let now = clock::monotonic();
        // A host's timer may fire a little early, which must not cost it another wake-up.
        if now + clock::MILLISECOND >= *next_scan {
            *next_scan = now + clock::nanos(TICK);
            scan.begin(&self.new_backends);
            self.senders.request_ticks();
        }
        let more = [
            scan.report(&self.senders, now),
            self.senders.tick(now),
            self.senders.send_chunks(),
        ];
        let next = more.into_iter().flatten().fold(*next_scan, i64::min);
        clock::between(clock::monotonic(), next)
    }

    pub fn close(&self) {
        if !self.closed.swap(true, Ordering::AcqRel) {
            self.order_ticker(STOP);
            self.senders.close();
        }
    }
}
