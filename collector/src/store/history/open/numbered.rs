//! The groups of an open period in one flat list, while they are few enough to need no folding.
//!
//! Most periods stay so. The list costs far less than a [`Table`](crate::model::Table) does: adding to a group
//! takes one lookup, and the period's file can name the group by its position.

use ahash::AHashSet;

use super::rows::RowWriter;
use crate::model::{Group, GroupKey, Groups, Limits, PositionIndex};

/// Each step of a lookup is taken so many groups before the next, while memory is fetched.
const AHEAD: usize = 8;

pub struct Numbered {
    /// None of them is split.
    groups: Groups,
    index: PositionIndex,
    /// Their keys without the details.
    labels_keys: AHashSet<GroupKey>,
    bytes: usize,
    limits: Limits,
}

impl Numbered {
    /// `limits` are the period's. Parts count as groups here, so it takes more of those.
    pub fn new(limits: Limits) -> Self {
        Self {
            groups: Groups::default(),
            index: PositionIndex::default(),
            labels_keys: AHashSet::new(),
            bytes: 0,
            limits: Limits {
                groups: limits.groups.saturating_mul(2),
                ..limits
            },
        }
    }

    pub fn groups(&self) -> &Groups {
        &self.groups
    }

    pub fn into_groups(self) -> Groups {
        self.groups
    }

    /// Adds `other`, the outlines, and the groups that it has, each with a row if those are wanted.
    /// Returns the positions of the groups that it lacks.
    pub fn merge_known(&mut self, more: &Groups, mut rows: Option<RowWriter<'_>>) -> Vec<usize> {
        self.groups.add_other(&more.other[0], false);
        self.groups.add_other(&more.other[1], true);
        self.groups.outlines.add_all(&more.outlines);
        let mut newcomers = Vec::new();
        let mut found = [0; 4 * AHEAD];
        for at in 0..more.list.len() + 3 * AHEAD {
            let list = &self.groups.list;
            let behind = |steps: usize| {
                let at = at.checked_sub(steps * AHEAD)?;
                Some((at, more.list.get(at)?))
            };
            more.list.get(at + AHEAD).inspect(|group| group.prefetch());
            if let Some((at, group)) = behind(0) {
                found[at % found.len()] = self.index.hash(group.key().halves());
            }
            if let Some((at, group)) = behind(1) {
                let likely = self.index.guess(found[at % found.len()]);
                found[at % found.len()] = likely.unwrap_or(u32::MAX);
                likely.inspect(|&number| list[number as usize].prefetch());
                group.stats.prefetch();
            }
            if let Some((at, group)) = behind(2)
                && let Some(sum) = list.get(found[at % found.len()] as usize)
            {
                sum.stats.prefetch();
                group.stats.prefetch_extras();
            }
            let Some((at, group)) = behind(3) else {
                continue;
            };
            let is_it = |number: u32| {
                (list.get(number as usize)).is_some_and(|sum| sum.key() == group.key())
            };
            let number = Some(found[at % found.len()]).filter(|&number| is_it(number));
            let number =
                number.or_else(|| (self.index).find(self.index.hash(group.key().halves()), is_it));
            let Some(number) = number.filter(|_| !group.is_split()) else {
                newcomers.push(at);
                continue;
            };
            let query_id = self.merge_at(number, group);
            if let Some(rows) = &mut rows {
                rows.put(number, query_id, &group.stats);
            }
        }
        newcomers
    }

    /// Adds a group that [`merge_known`](Self::merge_known) has left, unless it is split or there is no
    /// room. If it gets a number, `are_first` gets whether it is the first with its command and labels.
    pub fn add_new(&mut self, group: &Group, are_first: &mut Vec<bool>) -> bool {
        let list = &mut self.groups.list;
        if group.is_split() || list.len() >= self.limits.groups || self.bytes >= self.limits.bytes {
            return false;
        }
        let hash = self.index.hash(group.key().halves());
        // Intervals that have waited together may each have it.
        if let Some(number) = self
            .index
            .find(hash, |at| list[at as usize].key() == group.key())
        {
            self.merge_at(number, group);
            return true;
        }
        let is_first = self.labels_keys.insert(group.labels_key());
        self.bytes += group.size() - if is_first { 0 } else { group.command().size() };
        self.index.insert(hash, list.len() as u32);
        list.push(group.clone());
        are_first.push(is_first);
        true
    }

    /// Returns the group's query id, if that is a new one.
    #[inline(always)]
    fn merge_at(&mut self, number: u32, group: &Group) -> Option<u64> {
        let sum = &mut self.groups.list[number as usize];
        self.bytes -= sum.stats.heap_size();
        sum.stats.merge(&group.stats);
        self.bytes += sum.stats.heap_size();
        let query_id = group.query_id.filter(|&id| sum.query_id != Some(id));
        query_id.inspect(|&id| sum.query_id = Some(id))
    }

    /// Whether its figures have outgrown it.
    pub fn is_overfull(&self) -> bool {
        self.bytes > self.limits.bytes || self.groups.outlines.size() > self.limits.bytes / 8
    }
}
