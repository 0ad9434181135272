//! The statistics since they began: a table that takes in one interval after another.

use std::sync::Arc;

use ahash::AHashMap;
use dashmap::DashMap;

use super::evict::{Credit, EvictionScore, Weight};
use super::{Command, CommandId, Group, GroupKey, Groups, Interval, Limits, Table};
use crate::sys::clock::SECOND;
use crate::sys::prefetch;

/// What a group has earned recently halves in this time.
const HALF_LIFE: u64 = 5 * SECOND;
/// So many new parts are admitted in a second although they are likely to be folded again, since
/// some may go on to grow.
const RARE_PARTS_EACH_SECOND: f32 = 4096.0;
/// At least so many are in each interval, however short.
const MIN_RARE_PARTS: usize = 256;

/// The commands that a [`LiveTable`] has. Aggregation reads it from its own thread, to open a
/// group without normalising its command again, and to tell known commands from new ones.
#[derive(Default)]
pub struct Registry(DashMap<CommandId, Arc<Command>, ahash::RandomState>);

impl Registry {
    /// Never waits: while the table's thread holds the shard, the command counts as unknown.
    pub fn get(&self, id: CommandId) -> Option<Arc<Command>> {
        Some(Arc::clone(&*self.0.try_get(&id).try_unwrap()?))
    }
}

/// Remembers what evicted groups had earned, as long as their place here is not needed. Without
/// it, a command that comes once in each interval would never rise above those that come only once.
struct EvictionHistory(Box<[(u32, f32, f32)]>);

impl EvictionHistory {
    fn new(groups: usize) -> Self {
        Self(vec![(0, 0.0, 0.0); (16 * groups).clamp(1 << 16, 1 << 21)].into())
    }

    /// A key's tag, and its position.
    fn place(&self, key: GroupKey) -> (u32, usize) {
        let [fingerprint, scope] = key.halves();
        let hash = fingerprint ^ scope;
        (
            (hash >> 32) as u32,
            ((u64::from(hash as u32) * self.0.len() as u64) >> 32) as usize,
        )
    }

    fn remember(&mut self, key: GroupKey, Weight(calls, ns): Weight) {
        let (tag, at) = self.place(key);
        self.0[at] = (tag, calls, ns);
    }

    fn recall_all(&self, keys: &[GroupKey]) -> Vec<Weight> {
        const AHEAD: usize = 16;
        let recall = |(number, &key): (usize, &GroupKey)| {
            (keys.get(number + AHEAD)).inspect(|&&later| prefetch(&self.0[self.place(later).1]));
            let (tag, at) = self.place(key);
            match self.0[at] {
                (known, calls, ns) if known == tag => Weight(calls, ns),
                _ => Weight::default(),
            }
        };
        keys.iter().enumerate().map(recall).collect()
    }
}

/// Unlike a plain [`Table`], it is within its limits after every interval, and favours recent events.
pub struct LiveTable {
    table: Table,
    limits: Limits,
    eviction_history: EvictionHistory,
    registry: Arc<Registry>,
    /// The time that has passed since the last interval with events.
    idle_ns: u64,
    /// Some group has had parts folded.
    has_folded_parts: bool,
    /// The groups that went to `other`, and those that were folded within their command.
    pub evicted: u64,
    pub folded: u64,
}

impl LiveTable {
    /// Carries on from `stored`, under limits that may have changed.
    pub fn resume(stored: Groups, limits: Limits, registry: Arc<Registry>) -> Self {
        registry.0.clear();
        let mut live = Self {
            table: Table::new(limits),
            limits,
            eviction_history: EvictionHistory::new(limits.groups),
            registry,
            idle_ns: 0,
            has_folded_parts: false,
            evicted: 0,
            folded: 0,
        };
        live.table.add_other(&stored.other[0], false);
        live.table.add_other(&stored.other[1], true);
        for group in stored.list {
            live.register(&group);
            live.table.insert(group, Weight::default());
        }
        live.table.add_outlines(&stored.outlines);
        live.table.fade(0.0);
        live.trim();
        live
    }

    /// Forgets every event.
    pub fn clear(&mut self) {
        *self = Self::resume(Groups::default(), self.limits, Arc::clone(&self.registry));
    }

    pub fn groups(&self) -> &Groups {
        self.table.groups()
    }

    /// The parts that were folded within their group since the last call.
    pub fn take_folded_parts(&mut self) -> u64 {
        std::mem::take(&mut self.table.folded_parts)
    }

    /// For each of the groups, whether what stands at its position has changed since the last call.
    pub fn take_changes(&mut self) -> Vec<bool> {
        self.table.take_changes()
    }

    /// Adds an interval, and returns its events as they were admitted: a new group that found no
    /// room is folded, or in `other`, there too.
    pub fn add(&mut self, interval: Interval) -> Groups {
        let Interval { range, mut groups } = interval;
        self.idle_ns = self.idle_ns.saturating_add(range.len_ns());
        if groups.is_empty() {
            return groups;
        }
        let half_lives = std::mem::take(&mut self.idle_ns) as f32 / HALF_LIFE as f32;
        self.table.fade((-half_lives).exp2());
        self.fold_rare_parts(&mut groups.list, range.len_ns());
        let newcomers = self.table.merge_known(&groups);
        let keys = Vec::from_iter(newcomers.iter().map(|&at| groups.list[at].labels_key()));
        let inherited = self.eviction_history.recall_all(&keys);
        let refused = self.refusals(&groups.list, &newcomers, &inherited);
        for (number, (&at, &is_refused)) in newcomers.iter().zip(&refused).enumerate() {
            let (group, key, inherited) = (&groups.list[at], keys[number], inherited[number]);
            if is_refused {
                (self.eviction_history).remember(key, inherited.plus(Weight::of(&group.stats)));
                self.table.add_to_other(group);
                self.evicted += 1;
            } else {
                self.table.insert(group.clone(), inherited);
            }
        }

        let (moves, mut folded) = (self.trim(), AHashMap::<GroupKey, Group>::new());
        self.table.add_outlines(&groups.outlines);
        // From the end, since a removal moves the last group.
        for (&at, &is_refused) in newcomers.iter().zip(&refused).rev() {
            let key = groups.list[at].labels_key();
            if is_refused || !self.table.has_command(key.command()) {
                let group = groups.list.swap_remove(at);
                groups.add_to_other(&group);
                continue;
            }
            self.register(&groups.list[at]);
            if let Some(into) = moves.get(&key) {
                let group = groups.list.swap_remove(at).with_labels(into);
                (folded
                    .entry(group.key())
                    .and_modify(|sum| _ = sum.merge(&group)))
                .or_insert(group);
            }
        }
        groups.list.extend(folded.into_values());
        self.has_folded_parts |= self.table.folded_parts > 0;
        groups
    }

    /// In a flood of details, folds at once most of those that would be folded soon. That spares
    /// the table and history a part for each. Only groups that have just had to fold are touched.
    fn fold_rare_parts(&mut self, list: &mut Vec<Group>, len_ns: u64) {
        let seconds = len_ns as f32 / SECOND as f32;
        let mut chances = ((seconds * RARE_PARTS_EACH_SECOND) as usize).max(MIN_RARE_PARTS);
        if !self.has_folded_parts || list.len() <= chances {
            return;
        }
        let (mut sums, before) = (AHashMap::<GroupKey, Group>::new(), list.len());
        let mut stays = Vec::with_capacity(before);
        for (later, whole) in list.iter().zip(self.table.crowded_groups_like(list)) {
            // A command's slowest run is shown with its route.
            let whole = whole.filter(|whole| later.stats.max_ns <= whole.stats.max_ns);
            let target = whole.and_then(|whole| whole.likely_target(later));
            stays.push(target.is_none() || chances > 0);
            match target {
                None => {}
                Some(_) if chances > 0 => chances -= 1,
                Some(target) => {
                    let sum = sums.entry(target.key());
                    let sum = sum.or_insert_with(|| target.with_stats(Default::default()));
                    sum.stats.merge(&later.stats);
                    sum.query_id = later.query_id.or(sum.query_id);
                }
            }
        }
        let mut stays = stays.into_iter();
        list.retain(|_| stays.next() == Some(true));
        self.table.folded_parts += (before - list.len()) as u64;
        list.extend(sums.into_values());
        list.shrink_to_fit();
    }

    /// For each newcomer, whether its command is new and would be the first to be evicted again.
    /// In a flood of one-off commands that is nearly all, and spares the table their insertion.
    fn refusals(&self, groups: &[Group], newcomers: &[usize], inherited: &[Weight]) -> Vec<bool> {
        if newcomers.is_empty() || self.groups().list.len() < self.limits.groups {
            return vec![false; newcomers.len()];
        }
        let candidates = self.table.candidates();
        let (mut all, mut scores) = (candidates.all(), AHashMap::with_capacity(newcomers.len()));
        for (group, &inherited) in newcomers.iter().map(|&at| &groups[at]).zip(inherited) {
            let recent = Weight::of(&group.stats);
            let score = EvictionScore::of(
                &group.stats,
                Credit {
                    inherited,
                    recent,
                    folding: 0.0,
                },
            );
            let sum: &mut EvictionScore = scores.entry(group.key().command()).or_default();
            (*sum, all) = (sum.plus(score), all.plus(score));
        }
        let bar = candidates.admission_threshold(all);
        let commands = newcomers.iter().map(|&at| groups[at].key().command());
        (commands.map(|id| scores[&id].merit(all) <= bar && !self.table.has_command(id))).collect()
    }

    fn register(&self, group: &Group) {
        let place = self.registry.0.entry(group.key().command());
        place.or_insert_with(|| Arc::clone(group.command()));
    }

    /// Returns the labels that each folded group has ended up under.
    fn trim(&mut self) -> AHashMap<GroupKey, Arc<super::Dimensions>> {
        let mut moves = AHashMap::new();
        // A folded group may have been folded again, so the last moves are looked at first.
        for eviction in self.table.trim().into_iter().rev() {
            let (key, command) = (eviction.key, eviction.key.command());
            self.eviction_history.remember(key, eviction.earned);
            let Some(into) = eviction.into else {
                self.evicted += 1;
                self.registry.0.remove(&command);
                continue;
            };
            self.folded += 1;
            let last = moves
                .get(&GroupKey::new(command, into.labels_id()))
                .cloned();
            moves.insert(key, last.unwrap_or(into));
        }
        moves
    }
}
