//! Looks at every backend once a tick, and reports those that changed.
//!
//! A command that starts and ends between two looks costs no activity traffic.

mod slot;

use std::sync::Arc;

pub(crate) use slot::Slot;
use slot::{Look, Summary};

use crate::Lock;
use crate::labels::KeyedLabels;
use crate::send::Senders;
use crate::sys::clock::{MILLISECOND, SECOND};

/// An unchanged backend is reported again after this long, since the collector may have missed
/// the report or have restarted.
const REPEAT: i64 = 4 * SECOND;
const REPEAT_ACTIVE: i64 = SECOND;
/// Thousands of reports leave in bursts of this many bytes, so that they fit a stock buffer.
const BURST: usize = 60_000;
const BURST_GAP: i64 = 3 * MILLISECOND;

struct Watched {
    slot: Arc<Lock<Slot>>,
    labels: Arc<KeyedLabels>,
    id: u64,
    /// 0 until the first report.
    version: u64,
    reported: Option<Summary>,
    repeat_at: i64,
}

#[derive(Default)]
struct Round {
    backends: Vec<Watched>,
    last_id: u64,
    /// The backends before this position have yet to be looked at.
    left: usize,
    resume_at: i64,
    look: Look,
}

#[derive(Default)]
pub(crate) struct Watch {
    /// Apart from the rest, so that opening a backend never waits for a round.
    newcomers: Lock<Vec<Watched>>,
    round: Lock<Round>,
}

impl Watch {
    pub fn add(&self, slot: &Arc<Lock<Slot>>, labels: &Arc<KeyedLabels>) {
        let mut newcomers = self.newcomers.lock();
        // Bounds the list even if backends come and go faster than ticks, or nobody ticks.
        if newcomers.len() == newcomers.capacity() {
            newcomers.retain(|backend| !backend.is_closed());
            let open = newcomers.len();
            newcomers.reserve(open);
        }
        newcomers.push(Watched {
            slot: Arc::clone(slot),
            labels: Arc::clone(labels),
            id: 0,
            version: 0,
            reported: None,
            repeat_at: 0,
        });
    }

    pub fn begin_round(&self) {
        let newcomers = std::mem::take(&mut *self.newcomers.lock());
        let round = &mut *self.round.lock();
        for backend in newcomers {
            round.last_id += 1;
            let id = round.last_id;
            round.backends.push(Watched { id, ..backend });
        }
        // A round that is still under way is finished first, or its last backends would starve.
        if round.left == 0 {
            round.left = round.backends.len();
        }
    }

    /// Goes on with the round. Returns when to call again, if it is not over.
    pub fn report(&self, senders: &Senders, now: i64) -> Option<i64> {
        let round = &mut *self.round.lock();
        let mut bytes = 0;
        while round.left > 0 && now >= round.resume_at {
            round.left -= 1;
            let backend = &mut round.backends[round.left];
            let closed = backend.is_closed();
            bytes += backend.report(closed, &mut round.look, senders, now);
            if closed {
                round.backends.swap_remove(round.left);
            }
            if bytes >= BURST {
                round.resume_at = now + BURST_GAP;
            }
        }
        if bytes > 0 {
            senders.first().send_batch();
        }
        (round.left > 0).then_some(round.resume_at)
    }
}

impl Watched {
    /// Only the watch still holds the slot.
    fn is_closed(&self) -> bool {
        Arc::strong_count(&self.slot) == 1
    }

    /// Returns the bytes that it took.
    fn report(&mut self, closed: bool, look: &mut Look, senders: &Senders, now: i64) -> usize {
        if closed && self.reported.is_none() {
            return 0;
        }
        let slot = self.slot.lock();
        let summary = slot.summary(now);
        let changed = closed || self.reported != Some(summary);
        if !changed && now < self.repeat_at {
            return 0;
        }
        look.copy(&slot);
        drop(slot);

        self.version += u64::from(changed);
        self.reported = Some(summary);
        // On a common grid, so that repeats share datagrams.
        let repeat = [REPEAT, REPEAT_ACTIVE][usize::from(summary.is_active())];
        self.repeat_at = (now / repeat + 1) * repeat;
        let (mut record, text) = look.record(now);
        (record.backend, record.version, record.closed) = (self.id, self.version, closed);
        senders.first().activity(&self.labels, record, text)
    }
}
