//! The senders of one process, and how threads share them.

mod close;
mod lane;
mod long;
mod route;
mod sender;
mod stream;
mod written;

use std::cell::Cell;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize, Ordering};

use lane::{Held, Lane};
pub(crate) use route::{Route, Target};
use sender::{Body, Sender};

use crate::labels::KeyedLabels;
use crate::sync::{Guard, MAX_CONCURRENT, Wakeup};
use crate::sys::clock::MILLISECOND;
use crate::{Event, Stats};

/// How soon a tick comes back for a sender that another thread held.
pub(crate) const RETRY_AFTER: i64 = MILLISECOND;

thread_local! {
    /// The index of the lane that this thread used last.
    static LAST_LANE: Cell<usize> = const { Cell::new(0) };
}

/// A lane and its lock. It may have no sender yet.
type Locked<'a> = (&'a Lane, Guard<'a, Option<Sender>>);

pub(crate) struct Senders {
    /// A lane gets its sender only when those before it were in use.
    lanes: Box<[Lane; MAX_CONCURRENT]>,
    /// No lane from this index on has a sender.
    lanes_used: AtomicUsize,
    /// Events that found every lane in use, and that no sender has counted as dropped yet.
    overflow: AtomicU64,
    route: Arc<Route>,
    long: long::Pacer,
    closed: AtomicBool,
    /// Wakes the ticker.
    pub wakeup: Wakeup,
}

impl Senders {
    pub fn new(route: &Arc<Route>) -> Self {
        // Built on the heap, since a host's thread may have a small stack.
        let lanes: Box<[Lane]> = (0..MAX_CONCURRENT).map(|_| Lane::default()).collect();
        Self {
            lanes: lanes.try_into().ok().expect("it has that length"),
            lanes_used: AtomicUsize::new(0),
            overflow: AtomicU64::new(0),
            route: Arc::clone(route),
            long: long::Pacer::default(),
            closed: AtomicBool::new(false),
            wakeup: Wakeup::default(),
        }
    }

    #[inline(always)]
    pub fn record(&self, labels: &KeyedLabels, event: &Event<'_>) {
        let Some((lane, mut guard)) = self.free_lane() else {
            return self.count_overflow(1);
        };
        lane.count_events(1);
        let body = Body {
            command: event.command,
            ..Body::default()
        };
        if let Some(sender) = &mut *guard
            && event.parameters.is_empty()
            && !event.cut
            && sender.append(labels, event, body, false)
        {
            return;
        }
        self.record_slowly((lane, guard), labels, *event);
    }

    #[inline(always)]
    fn free_lane(&self) -> Option<Locked<'_>> {
        let lane = &self.lanes[LAST_LANE.get() % MAX_CONCURRENT];
        match lane.sender.try_lock() {
            Some(guard) => Some((lane, guard)),
            None => self.other_lane(),
        }
    }

    /// `None` if as many threads as there are lanes were preempted in the middle of a report.
    #[cold]
    fn other_lane(&self) -> Option<Locked<'_>> {
        self.lanes.iter().enumerate().find_map(|(index, lane)| {
            let guard = lane.sender.try_lock()?;
            LAST_LANE.set(index);
            Some((lane, guard))
        })
    }

    /// Gives the lane a sender, if it has none.
    fn open<'a>(&self, (lane, mut guard): Locked<'a>) -> Held<'a> {
        guard.get_or_insert_with(|| {
            let mut sender = Sender::new(Arc::clone(&self.route));
            let index = self.lanes.iter().position(|each| std::ptr::eq(each, lane));
            (self.lanes_used).fetch_max(index.map_or(0, |index| index + 1), Ordering::SeqCst);
            // After the line above: either a close sees this lane, or this sees the close.
            if self.closed.load(Ordering::SeqCst) {
                sender.stream.close();
            }
            sender
        });
        Held::new(lane, guard)
    }

    fn used_lanes(&self) -> &[Lane] {
        &self.lanes[..self.lanes_used.load(Ordering::SeqCst)]
    }

    /// The sender of activity, which the collector ties to one sender; `None` while it is in use.
    /// The next [`tick`](Self::tick) sends what the caller adds.
    pub fn for_activity(&self) -> Option<Held<'_>> {
        let lane = &self.lanes[0];
        let held = self.open((lane, lane.sender.try_lock_briefly()?));
        lane.tick_due.store(true, Ordering::Relaxed);
        Some(held)
    }

    pub fn count_dropped(&self, events: u64) {
        match self.free_lane() {
            Some(locked) => self.open(locked).count_dropped(events),
            None => self.count_overflow(events),
        }
    }

    #[cold]
    fn count_overflow(&self, events: u64) {
        let add = |sum: u64| Some(sum.saturating_add(events));
        let _ = (self.overflow).fetch_update(Ordering::Relaxed, Ordering::Relaxed, add);
    }

    /// Moves the overflow to a sender's count, by which it reaches the collector's ledger.
    fn report_overflow(&self) {
        if self.overflow.load(Ordering::Relaxed) > 0 {
            self.count_dropped(self.overflow.swap(0, Ordering::Relaxed));
        }
    }

    /// Has every sender send its batch or heartbeat at the next [`tick`](Self::tick).
    pub fn request_ticks(&self) {
        self.report_overflow();
        for lane in self.used_lanes() {
            lane.tick_due.store(true, Ordering::Relaxed);
        }
    }

    /// Serves the senders that are due. Returns when to call again, if any was in use.
    pub fn tick(&self, now: i64) -> Option<i64> {
        let mut retry_at = None;
        for lane in self.used_lanes() {
            if lane.tick_due.load(Ordering::Relaxed) {
                match lane.try_with(|sender| sender.tick(now)) {
                    true => lane.tick_due.store(false, Ordering::Relaxed),
                    false => retry_at = Some(now + RETRY_AFTER),
                }
            }
        }
        retry_at
    }

    /// Works on each sender that no other thread keeps. Returns whether that was all of them.
    fn try_each(&self, mut work: impl FnMut(&mut Sender)) -> bool {
        let lanes = self.used_lanes().iter();
        lanes.filter(|lane| !lane.try_with(&mut work)).count() == 0
    }

    /// Sends the batches that no other thread holds.
    pub fn try_flush(&self) {
        self.try_each(Sender::send_batch);
    }

    pub fn stats(&self) -> Stats {
        let closed = self.closed.load(Ordering::SeqCst);
        self.try_each(|sender| {
            if closed {
                // Nothing will leave any more; this counts what waits as dropped.
                sender.send_batch();
            }
            sender.stream.check_for_refusal();
        });
        let mut all = Stats::default();
        (self.used_lanes().iter()).for_each(|lane| lane.add_stats_to(&mut all));
        let overflow = self.overflow.load(Ordering::Relaxed);
        all.events = all.events.saturating_add(overflow);
        all.dropped = all.dropped.saturating_add(overflow);
        all
    }
}
