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

/// A range cut into steps. The first and the last may be only partly in it.
#[derive(Clone, Copy, Debug, Default)]
pub struct Steps {
    pub covered: Range,
    /// Each step begins at a multiple of this.
    pub step_ns: u64,
}

impl Steps {
    /// Steps of at least `step_ns` that are whole `unit_ns`, and no more than about 10,000.
    pub fn new(covered: Range, step_ns: u64, unit_ns: u64) -> Self {
        let least = (covered.len_ns() / 10_000).max(1);
        let step_ns = step_ns
            .clamp(least, u64::MAX / 4)
            .next_multiple_of(unit_ns.max(1));
        Self { covered, step_ns }
    }

    fn start_ns(&self) -> u64 {
        self.covered.since_ns / self.step_ns * self.step_ns
    }

    pub fn len(&self) -> usize {
        (self.covered.until_ns - self.start_ns())
            .div_ceil(self.step_ns)
            .max(1) as usize
    }

    /// The step that an instant is in, or the nearest.
    pub fn at(&self, ns: u64) -> usize {
        ((ns.saturating_sub(self.start_ns()) / self.step_ns) as usize).min(self.len() - 1)
    }

    /// Where each step begins, and where the last one ends.
    pub fn edges(&self) -> impl Iterator<Item = u64> {
        let Range { since_ns, until_ns } = self.covered;
        (0..=self.len() as u64)
            .map(move |step| (self.start_ns() + step * self.step_ns).clamp(since_ns, until_ns))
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
