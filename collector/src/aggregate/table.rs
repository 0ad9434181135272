//! All groups since the statistics began, within limits of number and bytes.

use std::sync::Arc;

use ahash::AHashMap;
use cmdstat_protocol::snapshot::{Group, Snapshot, Stats};

use super::delta::Slot;
use super::evict::{self, Ghosts, Load, Standing};
use super::{Delta, GroupKey, Settings, Texts, size_without_text};
use crate::sys::prefetch;

/// So many groups are fetched from memory at a time.
const WARMED: usize = 16;

struct Entry {
    key: GroupKey,
    standing: Standing,
    /// A newcomer enters the index and the registry only if it survives its first eviction.
    admitted: bool,
}

/// Is shown each event that enters the table, once.
pub trait Witness {
    /// What a delta added to a group.
    fn group(&mut self, key: GroupKey, group: Group);
    /// What it added to `other`.
    fn other(&mut self, stats: &Stats, nested: bool);
}

/// The writer's side of aggregation.
pub struct Table {
    /// The groups lie in the snapshot itself, so that it is encoded without a copy.
    /// Only the table may change `groups`, `other` and `other_nested`.
    pub snapshot: Snapshot,
    /// One for each group, in the same order.
    entries: Vec<Entry>,
    index: AHashMap<GroupKey, usize>,
    bytes: usize,
    recent: Load,
    merged_at: u64,
    ghosts: Ghosts,
    texts: Arc<Texts>,
    settings: Settings,
}

fn load(stats: &Stats) -> Load {
    Load(stats.calls as f64, stats.total_ns as f64)
}

impl Table {
    /// Carries on from `stored`, under limits that may have changed.
    pub fn resume(mut stored: Snapshot, settings: Settings, texts: Arc<Texts>) -> Self {
        let mut groups = std::mem::take(&mut stored.groups);
        if !settings.keep_literals {
            // The collector before may have kept them.
            let all = groups.iter_mut().map(|group| &mut group.stats);
            for stats in all.chain([&mut stored.other, &mut stored.other_nested]) {
                stats.slowest.text = Box::default();
            }
        }
        let mut table = Self {
            snapshot: stored,
            entries: Vec::new(),
            index: AHashMap::new(),
            bytes: 0,
            recent: Load::default(),
            merged_at: 0,
            ghosts: Ghosts::new(settings.max_commands),
            texts,
            settings,
        };
        for group in groups {
            table.add(GroupKey::of(&group), group);
            table.admit(table.entries.len() - 1);
        }
        table.fade(u64::MAX);
        table.evict(|_| {});
        table
    }

    /// Moves a delta's events into the table, and leaves it empty. `now` is monotonic.
    /// The witness gets the delta's own groups, so only those that are new are copied for it.
    pub fn merge(&mut self, delta: &mut Delta, now: u64, mut witness: Option<&mut dyn Witness>) {
        if delta.is_empty() {
            return;
        }
        let passed = now.saturating_sub(std::mem::replace(&mut self.merged_at, now));
        self.fade(passed);
        let mut slots = delta.slots.drain(..);
        while slots.len() > 0 {
            self.warm(&slots.as_slice()[..slots.len().min(WARMED)]);
            for (key, group) in slots.by_ref().take(WARMED).map(Slot::into_group) {
                // A slot is empty if the delta filled up between its opening and its first event.
                if group.stats.calls > 0
                    && let Some(spent) = self.add(key, group)
                    && let Some(witness) = &mut witness
                {
                    witness.group(key, spent);
                }
            }
        }
        drop(slots);
        self.snapshot.other.merge(&delta.other[0]);
        self.snapshot.other_nested.merge(&delta.other[1]);
        delta.other.iter().for_each(|it| self.recent.add(load(it)));
        self.evict(|newcomer| {
            if let Some(witness) = &mut witness {
                witness.other(&newcomer.stats, newcomer.nested);
            }
        });
        if let Some(witness) = witness {
            witness.other(&delta.other[0], false);
            witness.other(&delta.other[1], true);
            let all = self.entries.iter().zip(&self.snapshot.groups);
            for (entry, group) in all.filter(|(entry, _)| !entry.admitted) {
                witness.group(entry.key, group.clone());
            }
        }
        delta.clear();
        (0..self.entries.len()).for_each(|position| self.admit(position));
    }

    /// Fetches what merging these slots will touch, so that the waits for memory overlap.
    fn warm(&self, slots: &[Slot]) {
        let mut known = [None; WARMED];
        for (known, slot) in known.iter_mut().zip(slots) {
            *known = self.index.get(&slot.key).map(|&position| {
                prefetch(&self.entries[position]);
                let group = &self.snapshot.groups[position];
                let start = std::ptr::from_ref(group).cast::<u8>();
                (0..=size_of::<Group>())
                    .step_by(64)
                    .for_each(|at| prefetch(start.wrapping_add(at)));
                group
            });
        }
        let groups = slots.iter().map(|slot| &slot.group);
        (groups.chain(known.into_iter().flatten())).for_each(|it| it.stats.histogram.warm());
    }

    /// Forgets every event.
    pub fn clear(&mut self) {
        for entry in self.entries.drain(..) {
            self.texts.release(entry.key.fingerprint);
        }
        self.index.clear();
        self.snapshot.groups.clear();
        (self.snapshot.other, self.snapshot.other_nested) = Default::default();
        (self.bytes, self.recent) = (0, Load::default());
        self.ghosts = Ghosts::new(self.settings.max_commands);
    }

    fn fade(&mut self, passed_ns: u64) {
        let recent = self.entries.iter_mut().map(|it| &mut it.standing.recent);
        recent
            .chain([&mut self.recent])
            .for_each(Load::fade(passed_ns));
    }

    /// Gives the group back if it was merged into one that was there.
    fn add(&mut self, key: GroupKey, group: Group) -> Option<Group> {
        let (added, groups) = (load(&group.stats), &mut self.snapshot.groups);
        let (position, spent) = if let Some(&position) = self.index.get(&key) {
            let known = &mut groups[position];
            known.stats.merge(&group.stats);
            known.query_id = group.query_id.or(known.query_id);
            (position, Some(group))
        } else {
            let standing = Standing {
                earned: self.ghosts.recall(key),
                ..Standing::default()
            };
            self.entries.push(Entry {
                key,
                standing,
                admitted: false,
            });
            groups.push(group);
            (groups.len() - 1, None)
        };
        let (group, standing) = (&groups[position], &mut self.entries[position].standing);
        standing.earned.add(added);
        standing.recent.add(added);
        self.recent.add(added);
        self.bytes -= standing.bytes;
        standing.bytes = size_without_text(group) + group.command.len();
        self.bytes += standing.bytes;
        spent
    }

    fn admit(&mut self, position: usize) {
        let entry = &mut self.entries[position];
        if !std::mem::replace(&mut entry.admitted, true) {
            let group = &self.snapshot.groups[position];
            self.index.insert(entry.key, position);
            self.texts
                .hold(group.fingerprint, &group.command, group.cut);
        }
    }

    /// Folds no more groups into `other` than it takes to be within the limits.
    fn evict(&mut self, mut turned_away: impl FnMut(&Group)) {
        let excess = (
            self.entries
                .len()
                .saturating_sub(self.settings.max_commands),
            self.bytes.saturating_sub(self.settings.max_bytes),
        );
        if excess == (0, 0) {
            return;
        }
        let standings = self.entries.iter().map(|it| it.standing);
        for position in evict::victims(standings, self.recent, excess) {
            let (entry, snapshot) = (self.entries.swap_remove(position), &mut self.snapshot);
            let group = snapshot.groups.swap_remove(position);
            if let Some(moved) = self.entries.get(position).filter(|it| it.admitted) {
                self.index.insert(moved.key, position);
            }
            if entry.admitted {
                self.index.remove(&entry.key);
                self.texts.release(group.fingerprint);
            } else {
                turned_away(&group);
            }
            self.bytes -= entry.standing.bytes;
            self.ghosts.remember(entry.key, entry.standing.earned);
            snapshot.health.evicted += 1;
            match group.nested {
                true => snapshot.other_nested.merge(&group.stats),
                false => snapshot.other.merge(&group.stats),
            }
        }
    }
}
