//! From two states of a table to what was added between them.

use std::sync::Arc;

use ahash::AHashMap;

use super::{CommandId, Group, Groups, Stats};

impl Groups {
    /// What these statistics have added to an `earlier` state of theirs.
    ///
    /// Neither may have split groups. A group that has left the table since took its events to a folded group of its command,
    /// or to `other`. They are subtracted there, so each command's figures and the totals are exact.
    pub fn since(&self, earlier: &Self) -> Self {
        let mut added = Self {
            outlines: self.outlines.clone(),
            ..Self::default()
        };
        // Most groups stay in their place in a table, and need no look-up.
        let (mut old_groups, mut new_groups) = (AHashMap::new(), Vec::new());
        let mut folded = AHashMap::<CommandId, Vec<&Group>>::new();
        let mut subtract = |new: &Group, old: Option<&Group>| match old {
            Some(old)
                if (new.stats.calls, new.stats.sampled_ns())
                    == (old.stats.calls, old.stats.sampled_ns()) => {}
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
        let mut old_other = Self {
            other: earlier.other.clone(),
            ..Self::default()
        };
        let mut gone = AHashMap::<_, Vec<_>>::new();
        for old in old_groups.into_values() {
            let command = old.key().command();
            match folded.contains_key(&command) {
                true => gone.entry(command).or_default().push(old),
                false => old_other.add_to_other(old),
            }
        }
        for (command, new) in folded {
            let old = gone.remove(&command).unwrap_or_default();
            added.list.extend(folded_since(&new, &old, &mut old_other));
        }
        added.other = [0, 1].map(|at| self.other[at].since(&old_other.other[at]));
        added
    }
}

/// What a command's folded groups have added to the `old` groups that are now part of them. An old
/// group that none of them can hold was evicted, and is added to `old_other`.
fn folded_since(new: &[&Group], old: &[&Group], old_other: &mut Groups) -> Vec<Group> {
    let (mut sets, mut index) = (Vec::new(), AHashMap::new());
    for (at, group) in new.iter().enumerate() {
        let set = group.dimensions().folded_set();
        let key = group.key_without(&set);
        let number = sets
            .iter()
            .position(|known| *known == set)
            .unwrap_or_else(|| {
                sets.push(set);
                sets.len() - 1
            });
        index.insert((number, key), at);
    }
    let (mut before, mut pools) = (vec![Stats::default(); new.len()], Pools::new(new.len()));
    for old in old {
        let covering = (sets.iter().enumerate())
            .filter_map(|(number, set)| index.get(&(number, old.key_without(set))));
        let holders = covering
            .copied()
            .filter(|&at| new[at].stats.continues(&old.stats));
        let has_stayed = |&at: &usize| {
            new[at].key() == old.key()
                && (old.stats.calls == 0 || new[at].stats.first_seen_ns == old.stats.first_seen_ns)
        };
        if let Some(at) = holders.clone().find(has_stayed) {
            before[at].merge(&old.stats);
        } else if let Some(at) = holders.clone().next() {
            before[at].merge(&old.stats);
            // It cannot be told which of them took the group, so only their sum is known.
            holders.for_each(|rival| pools.join(at, rival));
        } else {
            old_other.add_to_other(old);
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
                let (own, its) = (sum.dimensions(), group.dimensions());
                let known = own.iter().chain(its.iter()).map(|(dimension, _)| dimension);
                let common = own.folded(
                    &known
                        .filter(|&dimension| own.get(dimension) != its.get(dimension))
                        .collect(),
                );
                *sum = sum.clone().with_dimensions(Arc::new(common));
                sum.stats.merge(&group.stats);
                sum_before.merge(before);
            };
            let place = sums.entry(self.root(at)).and_modify(add);
            place.or_insert_with(|| (group.clone(), before.clone()));
        }
        sums.into_values().collect()
    }
}
