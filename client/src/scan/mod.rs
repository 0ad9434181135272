//! Scans every backend once a tick, and reports those that changed.
//!
//! A command that starts and ends between two scans costs no activity traffic.

mod slot;

use std::sync::Arc;

pub(crate) use slot::Slot;
use slot::{SlotCopy, Summary};

use crate::labels::KeyedLabels;
use crate::send::{RETRY_AFTER, Senders};
use crate::sync::{MAX_CONCURRENT, TryLock};
use crate::sys::clock::{MILLISECOND, SECOND};

/// An unchanged backend is reported again after this long, since the collector may have missed
/// the report or have restarted.
const REPEAT: i64 = 4 * SECOND;
const REPEAT_ACTIVE: i64 = SECOND;
/// Thousands of reports leave in bursts of this many bytes, so that they fit a default buffer.
const BURST: usize = 60_000;
const BURST_GAP: i64 = 3 * MILLISECOND;

struct ListedBackend {
    slot: Arc<Slot>,
    labels: Arc<KeyedLabels>,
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
}

impl NewBackends {
    pub fn new() -> Self {
        let opened = (0..MAX_CONCURRENT).map(|_| TryLock::default()).collect();
        Self { opened }
    }

    /// If every list is in use, the backend stays out of the activity view; its events count.
    pub fn add(&self, slot: &Arc<Slot>, labels: &Arc<KeyedLabels>) {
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
            id: 0,
            version: 0,
            reported: None,
            repeat_at: 0,
        });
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
        let take =
            |list: &TryLock<_>| Some(std::mem::take::<Vec<_>>(&mut *list.try_lock_briefly()?));
        for backend in new_backends.opened.iter().filter_map(take).flatten() {
            self.last_id += 1;
            let id = self.last_id;
            self.backends.push(ListedBackend { id, ..backend });
        }
        // A scan that is still under way is finished first, or its last backends would starve.
        if self.left == 0 {
            self.left = self.backends.len();
        }
    }

    /// Goes on with the scan. Returns when to call again, if it is not over.
    pub fn report(&mut self, senders: &Senders, now: i64) -> Option<i64> {
        let mut bytes = 0;
        while self.left > 0 && now >= self.resume_at {
            let backend = &mut self.backends[self.left - 1];
            let closed = backend.is_closed();
            let Some(added) = backend.report(closed, &mut self.copy, senders, now) else {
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

    /// Reports the backend if that is due. Returns the bytes that this added to the batch,
    /// or `None` if the sender of activity is in use.
    fn report(
        &mut self,
        closed: bool,
        copy: &mut SlotCopy,
        senders: &Senders,
        now: i64,
    ) -> Option<usize> {
        let is_due = |summary| closed || self.reported != Some(summary) || now >= self.repeat_at;
        let status = self.slot.status();
        if (closed && self.reported.is_none())
            || status.is_some_and(|status| !is_due(status.summary(now)))
        {
            return Some(0);
        }
        // A backend that is caught in the middle of a change is left for the next scan.
        let Some(summary) = copy.fill(&self.slot).map(|status| status.summary(now)) else {
            return Some(0);
        };
        let mut sender = senders.for_activity()?;

        self.version += u64::from(closed || self.reported != Some(summary));
        self.reported = Some(summary);
        // Repeats fall on multiples of their interval, so that they share datagrams.
        let repeat = [REPEAT, REPEAT_ACTIVE][usize::from(summary.is_active())];
        self.repeat_at = (now / repeat + 1) * repeat;
        let (mut record, text) = copy.record(now);
        (record.backend, record.version, record.closed) = (self.id, self.version, closed);
        Some(sender.activity(&self.labels, record, text))
    }
}
