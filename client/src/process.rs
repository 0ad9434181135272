//! All that a client has in one process: its senders, its backends and its ticker.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU8, Ordering};
use std::time::Duration;

use crate::builder::Config;
use crate::labels::KeyedLabels;
use crate::scan::{ActivityScan, Listing, NewBackends, Slot};
use crate::send::{Endpoint, Senders};
use crate::sync::{Guard, TryLock};
use crate::sys::{clock, exit, thread};
use crate::{Error, Event};

/// The longest that an event or a change of state waits to be sent.
pub(crate) const TICK: Duration = Duration::from_millis(250);

/// A backend does a quiet process's tick only if that has no more backends than this to scan.
const MAX_BACKENDS_SCANNED_INLINE: usize = 64;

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
    pub fn list_backend(&self, labels: &Arc<KeyedLabels>, listing: Listing) -> Arc<Slot> {
        let slot = Arc::new(Slot::new(self.endpoint.config.sample_grid));
        if !self.closed.load(Ordering::Relaxed) {
            self.new_backends.add(&slot, labels, listing);
            self.senders.wakeup.schedule_tick();
        }
        slot
    }

    #[inline(always)]
    pub fn record<'a>(&self, labels: &KeyedLabels, make_event: impl Fn() -> Event<'a>) {
        self.senders.record(labels, make_event);
        if self.senders.wakeup.is_quiet() {
            self.send_lone_event();
        }
    }

    pub fn record_sample(&self, labels: &KeyedLabels, sample: &Event<'_>, wait: &[u8]) {
        self.senders.record_sample(labels, sample, wait);
        self.senders.wakeup.schedule_tick();
    }

    /// Sends an event of a quiet process at once, so that the ticker need not wake for it. One that
    /// follows within a tick is left to the ticker, and is batched as usual.
    #[cold]
    #[inline(never)]
    fn send_lone_event(&self) {
        let may_tick = |schedule: &Guard<'_, Schedule>| {
            clock::monotonic() >= schedule.next_scan
                && schedule.scan.len() <= MAX_BACKENDS_SCANNED_INLINE
                && self.new_backends.is_empty()
        };
        match self.schedule.try_lock().filter(may_tick) {
            Some(mut schedule) => drop(self.tick_and_set_alarm(&mut schedule)),
            None => self.senders.wakeup.end_quiet(),
        }
    }

    /// Returns when the next tick is due, unless the process is quiet.
    fn tick_and_set_alarm(&self, schedule: &mut Schedule) -> i64 {
        let next_tick = self.do_due_work(schedule);
        if next_tick < schedule.next_scan {
            self.senders.wakeup.tick_at(next_tick);
            return next_tick;
        }
        self.senders.wakeup.try_sleep(next_tick, || {
            let senders = self.senders.quiet_until()?;
            let backends = schedule.scan.quiet_until(&self.new_backends)?;
            Some(senders.min(backends).min(self.endpoint.next_lookup()))
        });
        next_tick
    }

    fn run_ticker(&self) {
        let wakeup = &self.senders.wakeup;
        while self.ticker_order.load(Ordering::Acquire) == KEEP_TICKING {
            self.endpoint.refresh();
            let next_tick = match self.schedule.try_lock() {
                Some(mut schedule) => self.tick_and_set_alarm(&mut schedule),
                None => {
                    // Another thread is in the middle of a tick, and may have set the alarm already.
                    let next_tick = clock::monotonic() + clock::nanos(TICK);
                    wakeup.tick_at(next_tick);
                    next_tick
                }
            };
            wakeup.sleep(next_tick);
        }
        wakeup.close();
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
        let next_tick = self.do_due_work(&mut schedule);
        clock::between(clock::monotonic(), next_tick)
    }

    /// Returns the time at which more work is due.
    fn do_due_work(&self, Schedule { next_scan, scan }: &mut Schedule) -> i64 {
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
            self.senders.send_backlog(),
        ];
        more.into_iter().flatten().fold(*next_scan, i64::min)
    }

    pub fn close(&self) {
        if !self.closed.swap(true, Ordering::AcqRel) {
            self.order_ticker(STOP);
            self.senders.close();
        }
    }
}
