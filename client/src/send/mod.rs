//! The senders of one process, and how threads share them.

mod close;
mod dictionary;
mod endpoint;
mod long;
mod record_index;
mod sender;
mod shard;
mod stream;
mod tag_index;
mod text_table;
mod trace_comment;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize, Ordering};

pub(crate) use endpoint::{Endpoint, Target};
use sender::Sender;
use shard::{LockedShard, SenderGuard, Shard};

use crate::event::End;
use crate::labels::KeyedLabels;
use crate::sync::MAX_CONCURRENT;
use crate::sys::clock::{self, MILLISECOND};
use crate::wakeup::Wakeup;
use crate::{Event, Stats};

/// How soon a tick comes back for a sender that another thread held.
pub(crate) const RETRY_AFTER: i64 = MILLISECOND;

pub(crate) struct Senders {
    /// A shard gets its sender only when those before it were in use.
    shards: Box<[Shard; MAX_CONCURRENT]>,
    /// No shard from this index on has a sender.
    shards_used: AtomicUsize,
    /// Events that found every shard in use, and that no sender has counted as dropped yet.
    overflow: AtomicU64,
    endpoint: Arc<Endpoint>,
    long: long::Pacer,
    /// The bytes of the texts in all senders' dictionaries.
    kept_bytes: Arc<AtomicUsize>,
    closed: AtomicBool,
    /// Wakes the ticker.
    pub wakeup: Wakeup,
}

impl Senders {
    pub fn new(endpoint: &Arc<Endpoint>) -> Self {
        // Built on the heap, since a host's thread may have a small stack.
        let shards: Box<[Shard]> = (0..MAX_CONCURRENT).map(|_| Shard::default()).collect();
        Self {
            shards: shards.try_into().ok().expect("it has that length"),
            shards_used: AtomicUsize::new(0),
            overflow: AtomicU64::new(0),
            endpoint: Arc::clone(endpoint),
            long: long::Pacer::default(),
            kept_bytes: Arc::default(),
            closed: AtomicBool::new(false),
            wakeup: Wakeup::new(!endpoint.config.threadless),
        }
    }

    #[inline(always)]
    pub fn record<'a>(&self, labels: &KeyedLabels, make_event: impl Fn() -> Event<'a>) {
        make_event().command.prefetch();
        let Some((shard, mut guard)) = self.free_shard() else {
            return self.count_overflow(1);
        };
        shard.count_events(1);
        let mut key = None;
        if let Some(sender) = &mut *guard {
            let mut event = make_event();
            sender.use_plan(event.plan);
            if !event.cut {
                let guess = sender.dictionary.guess(event.command);
                // Read here, the clock overlaps the waits for the text and the dictionary.
                if let End::Now = event.end {
                    event.end = End::Monotonic(clock::coarse());
                }
                key = sender.dictionary.key(event.command);
                if sender.try_add(labels, &event, (key, guess)) {
                    return;
                }
            }
        }
        self.record_slow_path((shard, guard), labels, make_event(), key);
    }

    /// If every shard is in use, the sample is only missing from the load.
    pub fn record_sample(&self, labels: &KeyedLabels, sample: &Event<'_>, wait: &[u8]) {
        if let Some(locked) = self.free_shard() {
            self.open(locked).sample(labels, sample, wait);
        }
    }

    #[inline(always)]
    fn free_shard(&self) -> Option<LockedShard<'_>> {
        shard::free_shard(&self.shards)
    }

    /// Gives the shard a sender, if it has none.
    fn open<'a>(&self, (shard, mut guard): LockedShard<'a>) -> SenderGuard<'a> {
        guard.get_or_insert_with(|| {
            let mut sender = Box::new(Sender::new(
                Arc::clone(&self.endpoint),
                Arc::clone(&self.kept_bytes),
            ));
            let index = self
                .shards
                .iter()
                .position(|each| std::ptr::eq(each, shard));
            (self.shards_used).fetch_max(index.map_or(0, |index| index + 1), Ordering::SeqCst);
            // After the line above: either a close sees this shard, or this sees the close.
            if self.closed.load(Ordering::SeqCst) {
                sender.stream.close();
            }
            sender
        });
        SenderGuard::new(shard, guard)
    }

    fn used_shards(&self) -> &[Shard] {
        &self.shards[..self.shards_used.load(Ordering::SeqCst)]
    }

    /// The sender of activity, which the collector ties to one sender; `None` while it is in use.
    /// The next [`tick`](Self::tick) sends what the caller adds.
    pub fn for_activity(&self) -> Option<SenderGuard<'_>> {
        let shard = &self.shards[0];
        let visit = shard.visit();
        let held = self.open((shard, shard.sender.try_lock_briefly()?));
        shard.tick_due.store(true, Ordering::Relaxed);
        Some(held.during(visit))
    }

    pub fn count_dropped(&self, events: u64) {
        match self.free_shard() {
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
        for shard in self.used_shards() {
            shard.tick_due.store(true, Ordering::Relaxed);
        }
    }

    /// Serves the senders that are due. Returns when to call again, if any was in use.
    pub fn tick(&self, now: i64) -> Option<i64> {
        let mut retry_at = None;
        for shard in self.used_shards() {
            if shard.tick_due.load(Ordering::Relaxed) {
                match shard.try_with(|sender| sender.tick(now)) {
                    true => shard.tick_due.store(false, Ordering::Relaxed),
                    false => retry_at = Some(now + RETRY_AFTER),
                }
            }
        }
        retry_at
    }

    /// When a sender next needs a tick, if none needs the very next one.
    pub fn quiet_until(&self) -> Option<i64> {
        let mut until = Some(i64::MAX);
        let all_seen = self.try_each(|sender| until = until.min(sender.quiet_until()));
        until.filter(|_| all_seen && self.overflow.load(Ordering::Relaxed) == 0)
    }

    /// Works on each sender that no other thread keeps. Returns whether that was all of them.
    fn try_each(&self, mut work: impl FnMut(&mut Sender)) -> bool {
        let shards = self.used_shards().iter();
        shards.filter(|shard| !shard.try_with(&mut work)).count() == 0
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
        (self.used_shards().iter()).for_each(|shard| shard.add_stats_to(&mut all));
        let overflow = self.overflow.load(Ordering::Relaxed);
        all.events = all.events.saturating_add(overflow);
        all.dropped = all.dropped.saturating_add(overflow);
        all
    }
}
