//! Stretches of time, and what they added to the statistics.

use serde::{Deserialize, Serialize};

use super::Groups;
use crate::sys::clock::SECOND;

pub const HOUR: u64 = 3600 * SECOND;

/// From `since_ns`, up to but not including `until_ns`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Range {
    pub since_ns: u64,
    pub until_ns: u64,
}

impl Range {
    /// With no end.
    pub fn since(since_ns: u64) -> Self {
        let until_ns = u64::MAX;
        Self { since_ns, until_ns }
    }

    pub fn len_ns(&self) -> u64 {
        self.until_ns.saturating_sub(self.since_ns)
    }

    /// The part of it in `bounds`; if there is none, an empty range at the nearer end of those.
    pub fn within(self, bounds: Self) -> Self {
        let since_ns = self.since_ns.max(bounds.since_ns).min(bounds.until_ns);
        let until_ns = self.until_ns.min(bounds.until_ns).max(since_ns);
        Self { since_ns, until_ns }
    }

    pub fn contains(&self, ns: u64) -> bool {
        (self.since_ns..self.until_ns).contains(&ns)
    }
}

/// What a stretch of time added to the statistics.
#[derive(Debug, Default)]
pub struct Interval {
    /// On the clock of whatever drives aggregation.
    pub range: Range,
    /// Only those that had events.
    pub groups: Groups,
}

/// Events that a period's groups do not show.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Gaps {
    /// Lost before they reached the collector.
    pub lost: u64,
    /// Counted by the collector, and missing from history: it crashed, or history was off.
    pub unrecorded: u64,
    /// Put in `other` because history had no room for their commands.
    pub folded: u64,
}

impl Gaps {
    pub fn add(&mut self, other: Self) {
        self.lost = self.lost.saturating_add(other.lost);
        self.unrecorded = self.unrecorded.saturating_add(other.unrecorded);
        self.folded = self.folded.saturating_add(other.folded);
    }
}
