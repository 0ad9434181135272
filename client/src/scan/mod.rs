//! Scans every backend once a tick, samples those that are active, and reports those that changed.
//!
//! A command that starts and ends between two scans costs no activity traffic.

mod command_copy;
mod grid;
mod slot;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use cmdstat_protocol::State;
pub(crate) use command_copy::CommandCopy;
pub(crate) use grid::SampleGrid;
pub(crate) use slot::Slot;
use slot::{SlotCopy, Summary};

use crate::labels::KeyedLabels;
use crate::send::{RETRY_AFTER, Senders};
use crate::sync::{MAX_CONCURRENT, TryLock};
use crate::sys::clock::{self, MILLISECOND, SECOND};

/// An unchanged backend is reported again after this long, since the collector may have missed
/// the report or have restarted.
const REPEAT: i64 = 4 * SECOND;
const REPEAT_ACTIVE: i64 = SECOND;
/// A sleeping ticker leaves a repeat this long for an event to take along. It is due within 5 s.
const REPEAT_SLACK: i64 = 900 * MILLISECOND;
/// Thousands of reports leave in bursts of this many bytes, so that they fit a default buffer.
const BURST: usize = 60_000;
const BURST_GAP: i64 = 3 * MILLISECOND;

/// When a backend is in the activity view.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Listing {
    Never,
    /// For the members of a pool, which stand for no connection when they are idle.
    WhileActive,
    Always,
}

struct ListedBackend {
    slot: Arc<Slot>,
    labels: Arc<KeyedLabels>,
    listing: Listing,
    /// The last report that was sent put it in the collector's view.
    is_shown: bool,
    id: u64,
    /// 0 until the first report.
    version: u64,
    reported: Option<Summary>,
    repeat_at: i64,
}

/// The backends that were opened since the last scan began.
pub(crate) struct NewBackends {
    /// A thread adds to the first list that is free.
    opened: Box<[TryLock<Vec<ListedBackend>>]>,
    /// Set when a list in `opened` may hold a backend.
    any: AtomicBool,
}

impl NewBackends {
    pub fn new() -> Self {
        let opened = (0..MAX_CONCURRENT).map(|_| TryLock::default()).collect();
        let any = AtomicBool::new(false);
        Self { opened, any }
    }

    pub fn is_empty(&self) -> bool {
        !self.any.load(SeqCst)
    }

    /// Empties the lists that no other thread holds.
    fn take(&self) -> impl Iterator<Item = ListedBackend> {
        let any = !self.is_empty() && self.any.swap(false, SeqCst);
        let lists = if any { &self.opened[..] } else { &[] };
        lists.iter().flat_map(|list| match list.try_lock_briefly() {
            Some(mut list) => std::mem::take(&mut *list),
            None => {
                self.any.store(true, SeqCst);
                Vec::new()
            }
        })
    }

    /// If every list is in use, the backend stays out of the activity view; its events count.
    pub fn add(&self, slot: &Arc<Slot>, labels: &Arc<KeyedLabels>, listing: Listing) {
        let Some(mut opened) = self.opened.iter().find_map(TryLock::try_lock) else {
            return;
        };
        // Bounds the list even if backends come and go faster than ticks, or nobody ticks.
        if opened.len() == opened.capacity() {
            opened.retain(|backend| !backend.is_closed());
            let open = opened.len();
            opened.reserve(open);
        }
        opened.push(ListedBackend {
            slot: Arc::clone(slot),
            labels: Arc::clone(labels),
            listing,
            is_shown: false,
            id: 0,
            version: 0,
            reported: None,
            repeat_at: 0,
        });
        self.any.store(true, SeqCst);
    }
}

/// The ticker's list of backends, and how far it has got through it.
#[derive(Default)]
pub(crate) struct ActivityScan {
    backends: Vec<ListedBackend>,
    last_id: u64,
    /// The backends before this position have yet to be scanned.
    left: usize,
    resume_at: i64,
    copy: SlotCopy,
}

impl ActivityScan {
    pub fn begin(&mut self, new_backends: &NewBackends) {
        for backend in new_backends.take() {
            self.last_id += 1;
            let id = self.last_id;
            self.backends.push(ListedBackend { id, ..backend });
        }
        // A scan that is still under way is finished first, or its last backends would starve.
        if self.left == 0 {
            self.left = self.backends.len();
        }
    }

    /// The number of backends.
    pub fn len(&self) -> usize {
        self.backends.len()
    }

    /// When a report must next be repeated, unless a backend needs the very next scan: it has
    /// changed, or runs a command.
    pub fn quiet_until(&self, new_backends: &NewBackends) -> Option<i64> {
        let now = clock::monotonic();
        let until =
            (self.left == 0 && new_backends.is_empty()).then_some(now + REPEAT + REPEAT_SLACK)?;
        self.backends.iter().try_fold(until, |until, backend| {
            let summary = backend.slot.status()?.summary(now);
            (backend.reported == Some(summary) && !summary.is_active() && !backend.is_closed())
                .then(|| until.min(backend.repeat_at + REPEAT_SLACK))
        })
    }

    /// Goes on with the scan. Returns when to call again, if it is not over.
    pub fn report(&mut self, senders: &Senders, now: i64) -> Option<i64> {
        let mut bytes = 0;
        while self.left > 0 && now >= self.resume_at {
            let backend = &mut self.backends[self.left - 1];
            let closed = backend.is_closed();
            let added = backend.sample(senders, now).and_then(|sampled| {
                Some(sampled + backend.report(closed, &mut self.copy, senders, now)?)
            });
            let Some(added) = added else {
                return Some(now + RETRY_AFTER);
            };
            self.left -= 1;
            if closed {
                self.backends.swap_remove(self.left);
            }
            bytes += added;
            if bytes >= BURST {
                self.resume_at = now + BURST_GAP;
            }
        }
        (self.left > 0).then_some(self.resume_at)
    }
}

impl ListedBackend {
    /// The backend has been dropped, so this is the last reference to its slot.
    fn is_closed(&self) -> bool {
        Arc::strong_count(&self.slot) == 1
    }

    /// Samples the backend if that is due. Returns the bytes that this added to the batch,
    /// or `None` if the sender of activity is in use.
    fn sample(&self, senders: &Senders, now: i64) -> Option<usize> {
        let is_active =
            || (self.slot.status()).is_some_and(|status| status.state() == State::Active);
        let mut added = 0;
        if self.slot.is_sample_due(now) && is_active() {
            let mut sender = senders.for_activity()?;
            self.slot.sample(now, |sample, wait| {
                added = sender.sample(&self.labels, sample, wait);
            });
        }
        Some(added)
    }

    /// Reports the backend if that is due, and returns the same as [`sample`](Self::sample).
    fn report(
        &mut self,
        closed: bool,
        copy: &mut SlotCopy,
        senders: &Senders,
        now: i64,
    ) -> Option<usize> {
        let is_due = |summary| closed || self.reported != Some(summary) || now >= self.repeat_at;
        let status = self.slot.status();
        if (closed && !self.is_shown) || status.is_some_and(|status| !is_due(status.summary(now))) {
            return Some(0);
        }
        // A backend that is caught in the middle of a change is left for the next scan.
        let Some(summary) = copy.fill(&self.slot).map(|status| status.summary(now)) else {
            return Some(0);
        };
        if !summary.is_active() {
            self.slot.shrink();
        }
        // Repeats fall on multiples of their interval, so that they share datagrams.
        let repeat = [REPEAT, REPEAT_ACTIVE][usize::from(summary.is_active())];
        let repeat_at = (now / repeat + 1) * repeat;
        let is_gone = closed || (self.listing == Listing::WhileActive && !summary.is_active());
        if is_gone && !self.is_shown {
            (self.reported, self.repeat_at) = (Some(summary), repeat_at);
            return Some(0);
        }
        let mut sender = senders.for_activity()?;

        self.version += u64::from(closed || self.reported != Some(summary));
        (self.reported, self.repeat_at, self.is_shown) = (Some(summary), repeat_at, !is_gone);
        let mut record = copy.record(now);
        (record.backend, record.version, record.closed) = (self.id, self.version, is_gone);
        Some(sender.activity(
            &self.labels,
            record,
            copy.command.command(),
            copy.command.cut,
        ))
    }
}
