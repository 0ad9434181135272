//! A shard: one sender behind a lock, and what other threads may know of it without that lock.

use std::ops::{Deref, DerefMut};
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicU64};

use super::sender::Sender;
use crate::Stats;
use crate::sync::{Guard, TryLock};

/// On cache lines of its own, so that threads do not slow each other.
#[repr(align(128))]
#[derive(Default)]
pub(super) struct Shard {
    /// `None` until a thread first reports through this shard.
    pub sender: TryLock<Option<Box<Sender>>>,
    /// A scan has begun, and the ticker has not had the sender since.
    pub tick_due: AtomicBool,
    /// The fields from here on are written only under the lock.
    pub has_backlog: AtomicBool,
    events: AtomicU64,
    sent: AtomicU64,
    dropped: AtomicU64,
    incomplete: AtomicU64,
    datagrams: AtomicU64,
}

impl Shard {
    /// The caller holds the lock, so a load and a store will do, which cost less than an add.
    #[inline(always)]
    pub fn count_events(&self, events: u64) {
        self.events
            .store(self.events.load(Relaxed) + events, Release);
    }

    /// Works on the sender, if there is one. Returns false if another thread keeps the shard.
    pub fn try_with(&self, work: impl FnOnce(&mut Sender)) -> bool {
        let Some(guard) = self.sender.try_lock_briefly() else {
            return false;
        };
        if guard.is_some() {
            work(&mut SenderGuard::new(self, guard));
        }
        true
    }

    pub fn add_stats_to(&self, all: &mut Stats) {
        all.sent += self.sent.load(Acquire);
        all.dropped = all.dropped.saturating_add(self.dropped.load(Acquire));
        all.incomplete += self.incomplete.load(Acquire);
        all.datagrams += self.datagrams.load(Acquire);
        // Read last, so that it covers all that was sent or dropped.
        all.events = all.events.saturating_add(self.events.load(Acquire));
    }
}

/// A locked shard that has its sender. When dropped, it copies the sender's counts to the shard.
pub(crate) struct SenderGuard<'a> {
    shard: &'a Shard,
    guard: Guard<'a, Option<Box<Sender>>>,
}

impl<'a> SenderGuard<'a> {
    pub(super) fn new(shard: &'a Shard, guard: Guard<'a, Option<Box<Sender>>>) -> Self {
        Self { shard, guard }
    }

    pub(super) fn count_dropped(&mut self, events: u64) {
        let counted = Sender::count_dropped(self, events);
        self.shard.count_events(counted);
    }
}

impl Drop for SenderGuard<'_> {
    fn drop(&mut self) {
        let (shard, stats) = (self.shard, self.stream.stats());
        shard.sent.store(stats.sent, Release);
        shard.dropped.store(stats.dropped, Release);
        shard.incomplete.store(stats.incomplete, Release);
        shard.datagrams.store(stats.datagrams, Release);
        shard.has_backlog.store(self.has_backlog(), Release);
    }
}

impl Deref for SenderGuard<'_> {
    type Target = Sender;

    fn deref(&self) -> &Sender {
        self.guard.as_ref().expect("opened before it was held")
    }
}

impl DerefMut for SenderGuard<'_> {
    fn deref_mut(&mut self) -> &mut Sender {
        self.guard.as_mut().expect("opened before it was held")
    }
}
