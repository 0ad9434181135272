//! How the ticker sleeps, and is woken early.
//!
//! Waking a thread costs about as much as a send, so a quiet process avoids it. Its ticker sleeps
//! until the next heartbeat. A backend that then has news moves the ticker's alarm forward; one
//! that has an event does the tick itself, and moves the alarm back.

use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicU8, fence};
use std::sync::{Condvar, Mutex, PoisonError};

use crate::process::TICK;
use crate::sys::alarm::Alarm;
use crate::sys::clock;

/// The ticker comes within a tick.
const TICKING: u8 = 0;
/// The ticker comes only for the next heartbeat.
const ASLEEP: u8 = 1;
/// The ticker comes within a tick, but the process has had no event since it fell asleep.
const TICK_SCHEDULED: u8 = 2;

pub(crate) struct Wakeup {
    state: AtomicU8,
    requested: AtomicBool,
    /// Without it, the ticker waits on `condition`, and never for longer than a tick.
    alarm: Option<Alarm>,
    /// Only the ticker takes it, because a condition variable needs one.
    mutex: Mutex<()>,
    condition: Condvar,
}

impl Wakeup {
    pub fn new(has_ticker: bool) -> Self {
        Self {
            state: AtomicU8::new(TICKING),
            requested: AtomicBool::new(false),
            alarm: has_ticker.then(Alarm::new).flatten(),
            mutex: Mutex::new(()),
            condition: Condvar::new(),
        }
    }

    /// Returns false if there is no alarm.
    fn set_alarm(&self, at: i64) -> bool {
        // The second call restores a request that the first may have overwritten.
        (self.alarm.as_ref())
            .is_some_and(|alarm| alarm.set(at) && (!self.requested.load(SeqCst) || alarm.set(0)))
    }

    fn set_alarm_to_next_tick(&self) {
        self.set_alarm(clock::monotonic() + clock::nanos(TICK));
    }

    /// Wakes the ticker now. Without an alarm, a request that comes just as the ticker lies down
    /// takes effect only at its timeout: ruling that out would mean waiting for its mutex.
    pub fn request(&self) {
        self.requested.store(true, SeqCst);
        if !self.alarm.as_ref().is_some_and(|alarm| alarm.set(0)) {
            self.condition.notify_one();
        }
    }

    /// Whether the process has had no event since the ticker fell asleep.
    #[inline(always)]
    pub fn is_quiet(&self) -> bool {
        self.state.load(SeqCst) != TICKING
    }

    /// Makes sure of a tick for a change that the caller has made by a sequentially consistent
    /// write or under a lock. Returns whether that took a system call.
    #[inline(always)]
    pub fn schedule_tick(&self) -> bool {
        self.state.load(SeqCst) == ASLEEP && self.schedule_tick_if_asleep()
    }

    /// Like [`schedule_tick`](Self::schedule_tick), for a change made with any memory ordering.
    #[inline]
    pub fn schedule_tick_after_fence(&self) {
        if self.alarm.is_some() {
            fence(SeqCst);
            self.schedule_tick();
        }
    }

    #[cold]
    fn schedule_tick_if_asleep(&self) -> bool {
        let was_asleep = (self
            .state
            .compare_exchange(ASLEEP, TICK_SCHEDULED, SeqCst, SeqCst))
        .is_ok();
        if was_asleep {
            self.set_alarm_to_next_tick();
        }
        was_asleep
    }

    /// Makes sure of a tick, and leaves further events to it.
    pub fn end_quiet(&self) {
        if self.state.swap(TICKING, SeqCst) == ASLEEP {
            self.set_alarm_to_next_tick();
        }
    }

    /// Sets when the ticker comes: at the time that `quiet_until` gives, or else at `next_tick`.
    /// One thread at a time may call it.
    pub fn try_sleep(&self, next_tick: i64, quiet_until: impl FnOnce() -> Option<i64>) {
        if self.alarm.is_none() {
            return;
        }
        // Either `quiet_until` sees a backend's change, or that backend sees this state.
        self.state.store(ASLEEP, SeqCst);
        fence(SeqCst);
        let sleeps = quiet_until().is_some_and(|until| self.set_alarm(until.max(next_tick)));
        if !sleeps {
            self.state.store(TICKING, SeqCst);
        }
        // A backend may have set the alarm just before this thread did.
        if self.state.load(SeqCst) != ASLEEP {
            self.set_alarm(next_tick);
        }
    }

    /// Has the ticker come at `next_tick`, and leaves events to it.
    pub fn tick_at(&self, next_tick: i64) {
        self.state.store(TICKING, SeqCst);
        self.set_alarm(next_tick);
    }

    /// Returns at the alarm, or else at `next_tick`, or once there has been a request since the
    /// last return.
    pub fn sleep(&self, next_tick: i64) {
        if self.alarm.as_ref().is_some_and(Alarm::wait) {
            return self.requested.store(false, SeqCst);
        }
        let guard = self.mutex.lock().unwrap_or_else(PoisonError::into_inner);
        let timeout = clock::between(clock::monotonic(), next_tick);
        let not_requested = |(): &mut ()| !self.requested.swap(false, SeqCst);
        drop((self.condition).wait_timeout_while(guard, timeout, not_requested));
    }

    /// Called when the ticker ends.
    pub fn close(&self) {
        self.state.store(TICKING, SeqCst);
        self.alarm.iter().for_each(Alarm::close);
    }
}
