//! What is known of a period beside its groups.

use serde::{Deserialize, Serialize};

use crate::model::Status;

/// When a period was, in nanoseconds since 1970 on the collector's clock.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Span {
    pub start_ns: u64,
    /// The end, which is exclusive.
    pub end_ns: u64,
    /// The first and the last snapshot that added to it.
    pub first_ns: u64,
    pub last_ns: u64,
}

/// The totals of a snapshot. History keeps those of the last one that it took in, which shows
/// whether it is behind or ahead of another.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Watermark {
    /// Names the collector's process.
    pub started_ns: u64,
    /// Names the statistics: it changes with a reset.
    pub since_ns: u64,
    pub taken_ns: u64,
    pub calls: u64,
    pub lost: u64,
    /// Events that history has and the checkpoint that was resumed from lacks. The ledger is
    /// about to find them missing, but in history they are not lost.
    #[serde(default)]
    pub ahead: u64,
}

/// How the ledger has moved from one mark to another.
#[derive(Clone, Copy, Debug, Default)]
pub struct Change {
    pub calls: u64,
    /// Events that were found lost.
    pub lost: u64,
    /// Events that had been found lost, and came late.
    pub recovered: u64,
    /// What [`Watermark::ahead`] is afterwards.
    pub ahead: u64,
}

impl Watermark {
    pub fn of(status: &Status) -> Self {
        Self {
            started_ns: status.collector.started_ns,
            since_ns: status.collector.since_ns,
            taken_ns: status.collector.taken_ns,
            calls: status.ledger.total.counted,
            lost: status.ledger.total.lost(),
            ahead: 0,
        }
    }

    /// Its calls and loss as far as they are part of `later`'s: a reset leaves none.
    pub fn within(&self, later: &Self) -> (u64, u64) {
        match self.since_ns == later.since_ns {
            true => (self.calls, self.lost),
            false => (0, 0),
        }
    }

    /// What `later` has and this lacks.
    pub fn change_to(&self, later: &Self) -> Change {
        if later.since_ns < self.since_ns && later.taken_ns <= self.taken_ns {
            // `later` is a checkpoint from before a reset.
            return Change::default();
        }
        let (calls, lost) = self.within(later);
        let ahead = self.ahead * u64::from(self.since_ns == later.since_ns);
        if calls > later.calls {
            // `later` is an older checkpoint.
            let sent = calls.saturating_add(lost).saturating_add(ahead);
            return Change {
                ahead: sent.saturating_sub(later.calls.saturating_add(later.lost)),
                ..Change::default()
            };
        }
        let missing = later.lost.saturating_sub(lost);
        Change {
            calls: later.calls - calls,
            lost: missing.saturating_sub(ahead),
            recovered: lost.saturating_sub(later.lost),
            ahead: ahead.saturating_sub(missing),
        }
    }
}
