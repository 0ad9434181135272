//! From two states of a table to what was added between them.

use std::sync::Arc;

use ahash::AHashMap;

use super::{CommandId, Dimension, Group, Groups, Stats};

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
        let (mut old_other, mut gone) = (earlier.other.clone(), AHashMap::<_, Vec<_>>::new());
        for old in old_groups.into_values() {
            let command = old.key().command();
            match folded.contains_key(&command) {
                true => gone.entry(command).or_default().push(old),
                false => old_other[usize::from(command.nested)].merge(&old.stats),
            }
        }
        for (command, new) in folded {
            let old = gone.remove(&command).unwrap_or_default();
            let other = &mut old_other[usize::from(command.nested)];
            added.list.extend(folded_since(&new, &old, other));
        }
        added.other = [0, 1].map(|at| self.other[at].since(&old_other[at]));
        added
    }
}

/// What a command's folded groups have added to the `old` groups that are now part of them. An old
/// group that none of them can hold was evicted, and is added to `old_other`.
fn folded_since(new: &[&Group], old: &[&Group], old_other: &mut Stats) -> Vec<Group> {
    let (mut sets, mut index) = (Vec::new(), AHashMap::new());
    for (at, group) in new.iter().enumerate() {
        let set = group.dimensions().folded_set();
        if !sets.contains(&set) {
            sets.push(set);
        }
        index.insert((set, group.key_without(set)), at);
    }
    let (mut before, mut pools) = (vec![Stats::default(); new.len()], Pools::new(new.len()));
    for old in old {
        let covering = (sets.iter()).filter_map(|&set| index.get(&(set, old.key_without(set))));
        let holders = covering
            .copied()
            .filter(|&at| new[at].stats.continues(&old.stats));
        let has_stayed = |&at: &usize| {
            new[at].key() == old.key() && new[at].stats.first_seen_ns == old.stats.first_seen_ns
        };
        if let Some(at) = holders.clone().find(has_stayed) {
            before[at].merge(&old.stats);
        } else if let Some(at) = holders.clone().next() {
            before[at].merge(&old.stats);
            // It cannot be told which of them took the group, so only their sum is known.
            holders.for_each(|rival| pools.join(at, rival));
        } else {
            old_other.merge(&old.stats);
        }
    }
    let mut sums = pools.add_up(new, &before);
    // A group that seemed to have stayed was in truth folded further, and then made anew.
    if sums
        .iter()
        .any(|(sum, before)| !sum.stats.continues(before))
    {
        (1..new.len()).for_each(|at| pools.join(0, at));
        sums = pools.add_up(new, &before);
    }
    let added = (sums.iter()).map(|(sum, before)| sum.with_stats(sum.stats.since(before)));
    added.filter(|group| !group.stats.is_empty()).collect()
}

/// Disjoint sets of positions: each names another of its set, or itself if it is the set's root.
struct Pools(Vec<usize>);

impl Pools {
    fn new(len: usize) -> Self {
        Self((0..len).collect())
    }

    fn root(&mut self, mut at: usize) -> usize {
        while self.0[at] != at {
            self.0[at] = self.0[self.0[at]];
            at = self.0[at];
        }
        at
    }

    fn join(&mut self, one: usize, other: usize) {
        let (one, other) = (self.root(one), self.root(other));
        self.0[other] = one;
    }

    /// For each set, one group with the values that its groups share, and the sum of their `before`.
    fn add_up(&mut self, groups: &[&Group], before: &[Stats]) -> Vec<(Group, Stats)> {
        let mut sums = AHashMap::<usize, (Group, Stats)>::new();
        for (at, (&group, before)) in groups.iter().zip(before).enumerate() {
            let add = |(sum, sum_before): &mut (Group, Stats)| {
                let own = sum.dimensions();
                let differs = |&one: &Dimension| own.get(one) != group.dimensions().get(one);
                let common = own.folded(Dimension::ALL.into_iter().filter(differs).collect());
                *sum = sum.clone().with_dimensions(Arc::new(common));
                sum.merge(group);
                sum_before.merge(before);
            };
            let place = sums.entry(self.root(at)).and_modify(add);
            place.or_insert_with(|| (group.clone(), before.clone()));
        }
        sums.into_values().collect()
    }
}
