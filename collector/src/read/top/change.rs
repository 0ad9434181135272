//! What happened between two snapshots.

use std::collections::HashMap;

use cmdstat_protocol::snapshot::{Group, Snapshot, Stats};

use crate::read::rows::Sum;
use crate::read::{gain, labels};

/// A row of the view: the groups that a report merges.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Id {
    pub fingerprint: u64,
    pub nested: bool,
    pub incomplete: bool,
}

impl Id {
    pub fn of(group: &Group) -> Self {
        Self {
            fingerprint: group.fingerprint,
            nested: group.nested,
            incomplete: group.incomplete,
        }
    }
}

/// The figures of the whole collector.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Load {
    pub calls: u64,
    pub errors: u64,
    pub lost: u64,
    pub total_ns: u128,
}

impl Load {
    pub fn of(snapshot: &Snapshot) -> Self {
        let sum = Sum::of_all(snapshot);
        Self {
            calls: sum.calls,
            errors: sum.errors,
            lost: snapshot.ledger.total.lost(),
            total_ns: sum.total_ns,
        }
    }

    pub fn plus(self, other: Self) -> Self {
        Self {
            calls: self.calls.saturating_add(other.calls),
            errors: self.errors.saturating_add(other.errors),
            lost: self.lost.saturating_add(other.lost),
            total_ns: self.total_ns.saturating_add(other.total_ns),
        }
    }

    fn minus(self, other: Self) -> Self {
        Self {
            calls: self.calls.saturating_sub(other.calls),
            errors: self.errors.saturating_sub(other.errors),
            lost: self.lost.saturating_sub(other.lost),
            total_ns: self.total_ns.saturating_sub(other.total_ns),
        }
    }
}

pub struct Change<'a> {
    pub load: Load,
    /// The groups that have had calls, with the figures of those calls.
    pub groups: Vec<(&'a Group, Stats)>,
}

/// `None` if `new` does not carry on from `old`, as after a crash that lost the latest figures.
pub fn between<'a>(old: &Snapshot, new: &'a Snapshot) -> Option<Change<'a>> {
    let (before, after) = (&old.collector, &new.collector);
    if after.started_ns != before.started_ns || after.serial < before.serial {
        return None;
    }
    let nothing = Snapshot::default();
    let was_reset = after.resets != before.resets;
    let old = if was_reset { &nothing } else { old };
    let known =
        (old.groups.iter()).map(|group| ((Id::of(group), labels::of_group(group)), &group.stats));
    let known: HashMap<_, _> = known.collect();
    let changed = |group: &'a Group| {
        let known = known.get(&(Id::of(group), labels::of_group(group)));
        if known.is_some_and(|known| **known == group.stats) {
            return None;
        }
        let known = known.filter(|known| gain::carries_on(&group.stats, known));
        let added = known.map(|known| gain::less(&group.stats, known));
        Some((group, added.unwrap_or_else(|| group.stats.clone())))
    };
    Some(Change {
        load: Load::of(new).minus(Load::of(old)),
        groups: new.groups.iter().filter_map(changed).collect(),
    })
}

#[cfg(test)]
mod tests {
    use super::{Group, Snapshot, between};

    /// One group, with runs of these durations that ended at these times.
    fn snapshot(runs: &[(u64, u64)]) -> Snapshot {
        let (mut snapshot, mut group) = (Snapshot::default(), Group::default());
        for &(duration_ns, ended_ns) in runs {
            group.stats.record(duration_ns, 1, ended_ns);
            group.stats.histogram.record(duration_ns);
        }
        snapshot.groups.push(group);
        snapshot
    }

    #[test]
    fn percentiles_are_those_of_the_new_calls_alone() {
        let old = snapshot(&[(9000, 1)]);
        let new = snapshot(&[(9000, 1), (1000, 2), (1000, 3)]);
        let stats = &between(&old, &new).unwrap().groups[0].1;
        assert_eq!((stats.calls, stats.total_ns), (2, 2000));
        assert!((1000.0..1025.0).contains(&stats.percentile_ns(99.0)));
        assert!(between(&new, &new).unwrap().groups.is_empty());
    }

    #[test]
    fn an_eviction_adds_no_calls_and_hides_none() {
        let old = snapshot(&[(1000, 1), (1000, 2)]);
        let mut new = snapshot(&[(1000, 3), (1000, 4), (1000, 5)]);
        new.other = old.groups[0].stats.clone();
        let change = between(&old, &new).unwrap();
        assert_eq!((change.load.calls, change.groups[0].1.calls), (3, 3));
    }

    #[test]
    fn a_reset_counts_from_zero_and_a_restart_is_not_compared() {
        let (old, mut new) = (snapshot(&[(5, 1), (5, 2)]), snapshot(&[(5, 3)]));
        new.collector.resets = 1;
        assert_eq!(between(&old, &new).unwrap().load.calls, 1);
        new.collector.started_ns = 7;
        assert!(between(&old, &new).is_none());
    }
}
