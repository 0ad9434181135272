//! Stretches of time, and what they added to the statistics.

use std::sync::Arc;

use ahash::AHashMap;
use serde::{Deserialize, Serialize};

use super::{CommandId, Dimension, Group, Groups};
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

impl Groups {
    /// What these statistics have added to an `earlier` state of theirs.
    ///
    /// A group that has left the table since took its events to a folded group of its command,
    /// or to `other`. They are subtracted there, so each command's figures and the totals are exact.
    pub fn since(&self, earlier: &Self) -> Self {
        let mut added = Self::default();
        // Most groups stay in their place in a table, and need no look-up.
        let (mut old_groups, mut new_groups) = (AHashMap::new(), Vec::new());
        let mut folded = AHashMap::<CommandId, Vec<&Group>>::new();
        let mut subtract = |new: &Group, old: Option<&Group>| match old {
            Some(old) if new.stats.calls == old.stats.calls => {}
            Some(old) => added.list.push(new.with_stats(new.stats.since(&old.stats))),
            None => added.list.push(new.clone()),
        };
        let continues =
            |new: &Group, old: &Group| new.key() == old.key() && new.stats.continues(&old.stats);
        for at in 0..self.list.len().max(earlier.list.len()) {
            match (self.list.get(at), earlier.list.get(at)) {
                (Some(new), Some(old)) if continues(new, old) && !new.dimensions().is_folded() => {
                    subtract(new, Some(old));
                }
                (new, old) => {
                    new_groups.extend(new);
                    old_groups.extend(old.map(|old| (old.key(), old)));
                }
            }
        }
        for new in new_groups {
            if new.dimensions().is_folded() {
                folded.entry(new.key().command()).or_default().push(new);
                continue;
            }
            let is_known = (old_groups.get(&new.key())).is_some_and(|old| continues(new, old));
            subtract(
                new,
                is_known.then(|| old_groups.remove(&new.key())).flatten(),
            );
        }

        // What is left of the old groups is now part of folded groups, or of `other`.
        let (mut old_other, mut absorbed) = (earlier.other.clone(), AHashMap::<_, Vec<_>>::new());
        for old in old_groups.into_values() {
            let command = old.key().command();
            let mut siblings = folded.get(&command).into_iter().flatten();
            match siblings.any(|new| may_hold(new, old)) {
                true => absorbed.entry(command).or_default().push(old),
                false => old_other[usize::from(command.nested)].merge(&old.stats),
            }
        }
        for (command, new) in folded {
            let old = absorbed.remove(&command).unwrap_or_default();
            added.list.extend(folded_since(&new, &old));
        }
        added.other = [0, 1].map(|at| self.other[at].since(&old_other[at]));
        added
    }
}

/// Whether the folded group `new` can hold the events of `old`.
fn may_hold(new: &Group, old: &Group) -> bool {
    new.dimensions().covers(old.dimensions()) && new.stats.continues(&old.stats)
}

/// What a command's folded groups have added to the `old` groups that are now part of them.
fn folded_since(new: &[&Group], old: &[&Group]) -> Vec<Group> {
    let holders = |old: &Group| new.iter().filter(|new| may_hold(new, old)).count();
    let mut sums: Vec<Group> = new.iter().map(|&group| group.clone()).collect();
    // If it cannot be told which of them took a group, only their sum is known.
    let is_ambiguous = old.iter().any(|old| holders(old) > 1);
    if is_ambiguous {
        let first = new[0].dimensions();
        let differs = |&dimension: &Dimension| {
            (new.iter()).any(|group| group.dimensions().get(dimension) != first.get(dimension))
        };
        let common = first.folded(Dimension::ALL.into_iter().filter(differs).collect());
        sums = vec![new[0].clone().with_dimensions(Arc::new(common))];
        new[1..].iter().for_each(|group| sums[0].merge(group));
    }
    for sum in &mut sums {
        let mut before = super::Stats::default();
        (old.iter().filter(|old| may_hold(sum, old))).for_each(|old| before.merge(&old.stats));
        sum.stats = sum.stats.since(&before);
    }
    sums.retain(|sum| !sum.stats.is_empty());
    sums
}
