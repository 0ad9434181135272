//! Groups added up, within limits.

use std::collections::hash_map::Entry;
use std::hash::Hash;

use ahash::AHashMap;
use cmdstat_protocol::snapshot::{Group, Snapshot, Stats};

use crate::aggregate::{GroupKey, size_without_text};

/// How much [`Sums`] may hold.
#[derive(Clone, Copy, Debug)]
pub struct Room {
    /// So many are always kept. A quarter more may be, so that trimming is rare.
    pub groups: usize,
    pub bytes: usize,
}

/// When room runs out, the groups with the least share of calls and of time go to `other`.
pub struct Sums<K = GroupKey> {
    pub(super) groups: Vec<Group>,
    /// One for each group.
    pub(super) keys: Vec<K>,
    /// Top-level and nested events.
    pub(super) other: [Stats; 2],
    /// The events that went to `other` for lack of room here.
    pub(super) folded: u64,
    index: AHashMap<K, u32>,
    bytes: usize,
    room: Room,
}

fn size(group: &Group) -> usize {
    size_without_text(group) + group.command.len()
}

impl<K: Copy + Eq + Hash> Sums<K> {
    pub fn new(room: Room) -> Self {
        Self {
            groups: Vec::new(),
            keys: Vec::new(),
            other: Default::default(),
            folded: 0,
            index: AHashMap::new(),
            bytes: 0,
            room,
        }
    }

    /// In the order of the groups.
    pub fn keys(&self) -> &[K] {
        &self.keys
    }

    pub fn is_empty(&self) -> bool {
        self.groups.is_empty() && self.other.iter().all(|it| it.calls == 0)
    }

    pub fn add(&mut self, key: K, group: Group) {
        match self.index.entry(key) {
            Entry::Occupied(place) => {
                let known = &mut self.groups[*place.get() as usize];
                self.bytes -= size(known);
                known.stats.merge(&group.stats);
                known.query_id = group.query_id.or(known.query_id);
                self.bytes += size(known);
            }
            Entry::Vacant(place) => {
                place.insert(self.groups.len() as u32);
                self.bytes += size(&group);
                self.keys.push(key);
                self.groups.push(group);
            }
        }
        let most = self.room.groups + self.room.groups / 4;
        if self.groups.len() > most || self.bytes > self.room.bytes {
            self.trim();
        }
    }

    pub fn add_other(&mut self, stats: &Stats, nested: bool) {
        self.other[usize::from(nested)].merge(stats);
    }

    /// Moves everything out of `from`, which keeps its tables for the next time.
    pub(super) fn absorb(&mut self, from: &mut Self) {
        for (key, group) in from.keys.drain(..).zip(from.groups.drain(..)) {
            self.add(key, group);
        }
        let [other, nested] = std::mem::take(&mut from.other);
        self.add_other(&other, false);
        self.add_other(&nested, true);
        self.folded = self.folded.saturating_add(std::mem::take(&mut from.folded));
        from.index.clear();
        from.bytes = 0;
    }

    pub(super) fn into_snapshot(self) -> Snapshot {
        let mut snapshot = Snapshot::default();
        snapshot.groups = self.groups;
        [snapshot.other, snapshot.other_nested] = self.other;
        snapshot
    }

    fn trim(&mut self) {
        let load = |it: &Group| (it.stats.calls as f64, it.stats.total_ns as f64);
        let all = (self.groups.iter().map(load)).fold((1.0, 1.0), |a, b| (a.0 + b.0, a.1 + b.1));
        let by_size = self.bytes > self.room.bytes;
        let rank = |(position, group): (usize, &Group)| {
            let (calls, time) = load(group);
            let cost = if by_size { size(group) as f64 } else { 1.0 };
            // Floats that are not negative are in the order of their bits.
            (
                ((calls / all.0).max(time / all.1) / cost).to_bits(),
                position,
            )
        };
        let mut ranked: Vec<_> = self.groups.iter().enumerate().map(rank).collect();
        ranked.sort_unstable();

        let most_bytes = self.room.bytes - self.room.bytes / 8;
        let mut victims = Vec::new();
        for (_, position) in ranked {
            if self.groups.len() - victims.len() <= self.room.groups && self.bytes <= most_bytes {
                break;
            }
            self.bytes -= size(&self.groups[position]);
            victims.push(position);
        }
        victims.sort_unstable();
        for position in victims.into_iter().rev() {
            let group = self.groups.swap_remove(position);
            self.index.remove(&self.keys.swap_remove(position));
            if let Some(&moved) = self.keys.get(position) {
                self.index.insert(moved, position as u32);
            }
            self.folded = self.folded.saturating_add(group.stats.calls);
            self.add_other(&group.stats, group.nested);
        }
    }
}

impl Sums {
    pub fn add_group(&mut self, group: Group) {
        self.add(GroupKey::of(&group), group);
    }

    /// Adds the groups and the `other` of a snapshot.
    pub fn add_snapshot(&mut self, snapshot: Snapshot) {
        self.add_other(&snapshot.other, false);
        self.add_other(&snapshot.other_nested, true);
        (snapshot.groups.into_iter()).for_each(|group| self.add_group(group));
    }
}
