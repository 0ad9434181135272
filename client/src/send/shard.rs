//! A shard: one sender behind a lock, and what other threads may know of it without that lock.

use std::cell::Cell;
use std::ops::{Deref, DerefMut};
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicU64};

use super::sender::Sender;
use crate::Stats;
use crate::sync::{Guard, MAX_CONCURRENT, TryLock};

thread_local! {
    /// The index of the shard that this thread reports through, whose sender knows its texts.
    static HOME_SHARD: Cell<usize> = const { Cell::new(0) };
}

/// A shard and its lock. It may have no sender yet.
pub(super) type LockedShard<'a> = (&'a Shard, Guard<'a, Option<Box<Sender>>>);

/// A shard for this thread to report through.
#[inline(always)]
pub(super) fn free_shard(shards: &[Shard; MAX_CONCURRENT]) -> Option<LockedShard<'_>> {
    let home = &shards[HOME_SHARD.get() % MAX_CONCURRENT];
    match home.sender.try_lock() {
        Some(guard) => Some((home, guard)),
        None => other_shard(shards, home),
    }
}

/// `None` if as many threads as there are shards were preempted in the middle of a report.
///
/// The thread moves there only to avoid another that reports. A visitor will soon be gone.
#[cold]
fn other_shard<'a>(shards: &'a [Shard], home: &Shard) -> Option<LockedShard<'a>> {
    // Asked twice, since a visit may end or begin during the search.
    let has_visitor = || home.visitors.load(SeqCst) > 0;
    let had_visitor = has_visitor();
    shards.iter().enumerate().find_map(|(index, shard)| {
        let guard = shard.sender.try_lock()?;
        if !had_visitor && !has_visitor() {
            HOME_SHARD.set(index);
        }
        Some((shard, guard))
    })
}

/// On cache lines of its own, so that threads do not slow each other.
#[repr(align(128))]
#[derive(Default)]
pub(super) struct Shard {
    /// `None` until a thread first reports through this shard.
    pub sender: TryLock<Option<Box<Sender>>>,
    /// A scan has begun, and the ticker has not had the sender since.
    pub tick_due: AtomicBool,
    /// The [`Visit`]s that are under way.
    visitors: AtomicU32,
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

    /// Begins a visit, which must outlast the lock that it takes.
    pub fn visit(&self) -> Visit<'_> {
        self.visitors.fetch_add(1, SeqCst);
        Visit(self)
    }

    /// Works on the sender, if there is one. Returns false if another thread keeps the shard.
    pub fn try_with(&self, work: impl FnOnce(&mut Sender)) -> bool {
        let _visit = self.visit();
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

/// A use of a shard that is no report, such as the ticker's or a flush.
pub(super) struct Visit<'a>(&'a Shard);

impl Drop for Visit<'_> {
    fn drop(&mut self) {
        self.0.visitors.fetch_sub(1, SeqCst);
    }
}

/// A locked shard that has its sender. When dropped, it copies the sender's counts to the shard.
pub(crate) struct SenderGuard<'a> {
    shard: &'a Shard,
    guard: Guard<'a, Option<Box<Sender>>>,
    /// After the guard, so that it ends later.
    visit: Option<Visit<'a>>,
}

impl<'a> SenderGuard<'a> {
    pub(super) fn new(shard: &'a Shard, guard: Guard<'a, Option<Box<Sender>>>) -> Self {
        Self {
            shard,
            guard,
            visit: None,
        }
    }

    /// Makes the visit last as long as the lock.
    pub(super) fn during(mut self, visit: Visit<'a>) -> Self {
        self.visit = Some(visit);
        self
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

#[cfg(test)]
mod tests {
    use super::{MAX_CONCURRENT, Shard, free_shard};

    #[test]
    fn a_thread_returns_after_a_visitor_and_moves_away_from_another_reporter() {
        let shards: [Shard; MAX_CONCURRENT] = std::array::from_fn(|_| Shard::default());
        let reports_through =
            |index: usize| std::ptr::eq(free_shard(&shards).unwrap().0, &shards[index]);
        for (visit, afterwards) in [(Some(shards[0].visit()), 0), (None, 1)] {
            let held = shards[0].sender.try_lock();
            assert!(reports_through(1));
            drop((held, visit));
            assert!(reports_through(afterwards));
        }
    }
}
