//! Groups added up within limits: the statistics, a period of history, or a reader's window.

use std::collections::hash_map::Entry;
use std::sync::Arc;

use ahash::AHashMap;

use super::evict::{Candidates, Credit, EvictionOutcome, Weight};
use super::{CommandId, Dimensions, Group, GroupKey, Groups, Outlines, PositionIndex, Stats};

/// So many groups are fetched from memory at a time, so that the waits for them overlap.
const PREFETCHED: usize = 32;

/// A number of groups, and of bytes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Limits {
    pub groups: usize,
    pub bytes: usize,
}

impl Limits {
    pub(super) fn plus(self, groups: usize, bytes: usize) -> Self {
        let (groups, bytes) = (self.groups + groups, self.bytes + bytes);
        Self { groups, bytes }
    }

    /// The limits for the parts of a table's split groups, which come on top of its own.
    pub fn of_parts(self) -> Self {
        Self {
            groups: self
                .groups
                .saturating_mul(3)
                .max(4 * super::parts::MAX_PARTS),
            bytes: self.bytes / 2,
        }
    }

    pub(super) fn minus(self, groups: usize, bytes: usize) -> Self {
        Self {
            groups: self.groups.saturating_sub(groups),
            bytes: self.bytes.saturating_sub(bytes),
        }
    }
}

/// A group that has left a table.
pub(super) struct Eviction {
    pub key: GroupKey,
    pub earned: Weight,
    /// The labels of the folded group that has its events now; `None` if `other` has.
    pub into: Option<Arc<Dimensions>>,
}

/// When it is full it gives up detail as [`evict`](super::evict) decides. Totals are conserved.
#[derive(Default)]
pub struct Table {
    groups: Groups,
    /// One for each group, in the same order.
    credits: Vec<Credit>,
    /// Likewise: whether the group at this position has changed since `take_changes`.
    changed: Vec<bool>,
    /// By their keys without the details.
    index: PositionIndex,
    /// The number of groups of each command.
    commands: AHashMap<CommandId, u32>,
    bytes: usize,
    /// What the parts of its split groups take.
    parts: Limits,
    /// What they may take beyond their limits, since the last folding could not get within those.
    unfoldable: Limits,
    /// Outlines that no group needs are dropped once all take more than this.
    outline_bytes_allowed: usize,
    recent: Weight,
    limits: Limits,
    /// The events that went to `other` for lack of room here.
    pub evicted_calls: u64,
    /// The parts that were folded within their group.
    pub folded_parts: u64,
}

impl Table {
    pub fn new(limits: Limits) -> Self {
        Self {
            limits,
            ..Self::default()
        }
    }

    pub fn groups(&self) -> &Groups {
        &self.groups
    }

    pub fn into_groups(self) -> Groups {
        self.groups
    }

    pub fn has_command(&self, id: CommandId) -> bool {
        self.commands.contains_key(&id)
    }

    #[inline]
    fn hash(&self, key: GroupKey) -> u32 {
        self.index.hash(key.halves())
    }

    #[inline]
    fn position(&self, key: GroupKey, hash: u32) -> Option<usize> {
        let is_it = |at: u32| self.groups.list[at as usize].labels_key() == key;
        self.index.find(hash, is_it).map(|at| at as usize)
    }

    fn find(&self, key: GroupKey) -> Option<usize> {
        self.position(key, self.hash(key))
    }

    /// For each of these, the group with its command and labels, if parts of that have been folded
    /// within the last two half-lives.
    pub(super) fn crowded_groups_like(
        &self,
        others: &[Group],
    ) -> impl Iterator<Item = Option<&Group>> {
        let found = (others.chunks(PREFETCHED))
            .flat_map(|chunk| self.find_all(chunk).into_iter().take(chunk.len()));
        found.map(|at| {
            at.filter(|&at| self.credits[at].folding > 0.25)
                .map(|at| &self.groups.list[at])
        })
    }

    /// Adds a group. The table may hold a quarter more than its limits, so that it is seldom trimmed.
    pub fn add(&mut self, group: &Group) {
        match self.find(group.labels_key()) {
            Some(position) => self.merge_at(position, group),
            None => self.insert(group.clone(), Weight::default()),
        }
        self.trim_if_overfull();
    }

    /// Adds groups and their `other`.
    pub fn add_all(&mut self, groups: &Groups) {
        let newcomers = self.merge_known(groups);
        self.add_newcomers(groups, &newcomers);
    }

    /// The same for groups that it may take, with no copy of them in memory.
    pub fn absorb(&mut self, mut groups: Groups) {
        groups.list.reverse();
        while let Some(group) = groups.list.pop() {
            self.insert(group, Weight::default());
            self.trim_if_overfull();
            if groups.list.len().is_multiple_of(1 << 12) {
                groups.list.shrink_to_fit();
            }
        }
        self.add_all(&groups);
    }

    /// Adds the groups at these positions, which [`merge_known`](Self::merge_known) has left, and the outlines.
    pub fn add_newcomers(&mut self, groups: &Groups, positions: &[usize]) {
        (positions.iter()).for_each(|&at| self.add(&groups.list[at]));
        self.add_outlines(&groups.outlines);
        self.trim_if_overfull();
    }

    /// Adds the outlines of plans, after the groups that have those plans.
    pub fn add_outlines(&mut self, more: &Outlines) {
        let Groups { list, outlines, .. } = &mut self.groups;
        outlines.add_all(more);
        if outlines.size() > self.outline_bytes_allowed {
            outlines.keep_used(list, self.limits.bytes / 8);
            self.outline_bytes_allowed = outlines.size() / 4 * 5 + (64 << 10);
        }
    }

    pub(super) fn add_to_other(&mut self, group: &Group) {
        self.recent = self.recent.plus(Weight::of(&group.stats));
        self.groups.add_to_other(group);
    }

    pub fn add_other(&mut self, stats: &Stats, nested: bool) {
        self.recent = self.recent.plus(Weight::of(stats));
        self.groups.add_other(stats, nested);
    }

    /// Adds `other` and the groups that the table has, and returns the positions of the rest.
    pub fn merge_known(&mut self, groups: &Groups) -> Vec<usize> {
        self.add_other(&groups.other[0], false);
        self.add_other(&groups.other[1], true);
        let mut newcomers = Vec::new();
        for (start, chunk) in (0..)
            .step_by(PREFETCHED)
            .zip(groups.list.chunks(PREFETCHED))
        {
            let next = groups.list.iter().skip(start + PREFETCHED).take(PREFETCHED);
            next.for_each(Group::prefetch);
            let positions = self.find_all(chunk);
            if self.parts.groups > 0 {
                self.prefetch_parts(chunk, positions);
            }
            for (at, (group, position)) in (start..).zip(chunk.iter().zip(positions)) {
                match position {
                    Some(position) => self.merge_at(position, group),
                    None => newcomers.push(at),
                }
            }
            self.fold_parts();
        }
        newcomers
    }

    /// The positions of up to [`PREFETCHED`] groups. It fetches what those point to: each
    /// loop follows pointers that the one before has fetched.
    #[inline(never)]
    fn find_all(&self, groups: &[Group]) -> [Option<usize>; PREFETCHED] {
        let (list, mut hashes) = (&self.groups.list, [0; PREFETCHED]);
        for (hash, group) in hashes.iter_mut().zip(groups) {
            *hash = self.hash(group.labels_key());
            group.stats.prefetch();
        }
        for (&hash, group) in hashes.iter().zip(groups) {
            (self.index.guess(hash)).inspect(|&at| list[at as usize].prefetch());
            group.stats.prefetch_extras();
        }
        let mut positions = [None; PREFETCHED];
        for ((position, group), hash) in positions.iter_mut().zip(groups).zip(hashes) {
            *position = self.position(group.labels_key(), hash);
            position.inspect(|&at| list[at].prefetch_contents());
        }
        (positions.iter().flatten()).for_each(|&at| list[at].prefetch_ids());
        positions
    }

    /// Fetches the parts that these groups will be merged into.
    #[inline(never)]
    fn prefetch_parts(&self, groups: &[Group], positions: [Option<usize>; PREFETCHED]) {
        let mut parts = [None; PREFETCHED];
        for ((part, group), position) in parts.iter_mut().zip(groups).zip(positions) {
            *part = position.and_then(|at| self.groups.list[at].part_like(group));
            part.inspect(|part| part.prefetch());
        }
        (parts.iter().flatten()).for_each(|part| part.stats.prefetch());
    }

    fn merge_at(&mut self, position: usize, group: &Group) {
        let weight = Weight::of(&group.stats);
        self.change(position, |known| known.merge(group));
        self.credits[position].recent = self.credits[position].recent.plus(weight);
        self.recent = self.recent.plus(weight);
    }

    /// Makes a change to a group that returns how many of its parts were folded.
    #[inline]
    fn change(&mut self, position: usize, change: impl FnOnce(&mut Group) -> usize) {
        let group = &mut self.groups.list[position];
        let own_bytes = |group: &Group| group.stats.heap_size() + group.dimensions().size();
        let (bytes, parts) = (own_bytes(group), group.parts_size());
        if let folded @ 1.. = change(group) {
            self.folded_parts += folded as u64;
            self.credits[position].folding = 1.0;
        }
        self.bytes = self.bytes + own_bytes(group) - bytes;
        let Limits { groups, bytes } = group.parts_size();
        self.parts = (self.parts.plus(groups, bytes)).minus(parts.groups, parts.bytes);
        self.changed[position] = true;
    }

    /// Adds a group whatever the limits, with what it had earned before an eviction.
    pub(super) fn insert(&mut self, mut group: Group, inherited: Weight) {
        let hash = self.hash(group.labels_key());
        if let Some(position) = self.position(group.labels_key(), hash) {
            return self.merge_at(position, &group);
        }
        self.index.insert(hash, self.groups.list.len() as u32);
        *self.commands.entry(group.key().command()).or_default() += 1;
        let recent = Weight::of(&group.stats);
        self.recent = self.recent.plus(recent);
        group.name_slowest(&Arc::clone(group.dimensions()));
        self.bytes += group.size();
        self.parts = (self.parts).plus(group.parts_size().groups, group.parts_size().bytes);
        self.groups.list.push(group);
        self.credits.push(Credit {
            inherited,
            recent,
            folding: 0.0,
        });
        self.changed.push(true);
    }

    fn remove(&mut self, position: usize) -> (Group, Credit) {
        let group = self.groups.list.swap_remove(position);
        self.changed.pop();
        (self.index).remove(self.hash(group.labels_key()), position as u32);
        if let Some(moved) = self.groups.list.get(position) {
            let (hash, last) = (self.hash(moved.labels_key()), self.changed.len());
            self.index.change(hash, last as u32, position as u32);
            self.changed[position] = true;
        }
        self.bytes -= group.size();
        self.parts = (self.parts).minus(group.parts_size().groups, group.parts_size().bytes);
        if let Entry::Occupied(mut command) = self.commands.entry(group.key().command()) {
            *command.get_mut() -= 1;
            if *command.get() == 0 {
                command.remove();
            }
        }
        (group, self.credits.swap_remove(position))
    }

    /// By how much the table is over `limits`.
    fn excess(&self, limits: Limits) -> Limits {
        let (groups, bytes) = (self.groups.list.len(), self.bytes);
        Limits { groups, bytes }.minus(limits.groups, limits.bytes)
    }

    fn trim_if_overfull(&mut self) {
        let limits = self.limits;
        if self.excess(limits.plus(limits.groups / 4, limits.bytes / 4)) != Limits::default() {
            self.trim();
        }
        self.fold_parts();
    }

    /// If there are too many parts, takes a quarter of them from the groups that have the most.
    #[inline]
    fn fold_parts(&mut self) {
        let Limits { groups, bytes } = self.limits.of_parts();
        let over = self.parts.minus(groups, bytes);
        if over == Limits::default() {
            self.unfoldable = over;
        }
        if over.minus(self.unfoldable.groups, self.unfoldable.bytes) == Limits::default() {
            return;
        }
        let mut last_cap = usize::MAX;
        while self.parts.minus(groups, bytes) != Limits::default() && last_cap > 1 {
            let lens = || {
                self.groups
                    .list
                    .iter()
                    .map(|group| group.parts_size().groups)
            };
            let lens = Vec::from_iter(lens().filter(|&len| len > 0));
            let left_by = |cap: usize| lens.iter().map(|&len| len.min(cap)).sum::<usize>();
            let caps = Vec::from_iter(1..super::parts::MAX_PARTS.min(last_cap));
            let cap = caps
                .partition_point(|&cap| left_by(cap) <= self.parts.groups / 4 * 3)
                .max(1);
            for position in 0..self.groups.list.len() {
                if self.groups.list[position].parts_size().groups > cap {
                    self.change(position, |group| group.fold_parts(cap));
                }
            }
            last_cap = cap;
        }
        self.unfoldable = match self.parts.minus(groups, bytes) {
            within if within == Limits::default() => within,
            over => over.plus(groups / 4, bytes / 4),
        };
    }

    /// Evicts no more than it takes to be within the limits.
    pub(super) fn trim(&mut self) -> Vec<Eviction> {
        let mut evictions = Vec::new();
        let mut targets = AHashMap::<u64, Arc<Dimensions>>::new();
        while self.excess(self.limits) != Limits::default() {
            let (outcomes, mut folded) =
                (self.candidates().plan(self.excess(self.limits)), Vec::new());
            // From the end, since a removal moves the last group.
            for (position, outcome) in outcomes.into_iter().enumerate().rev() {
                let set = match outcome {
                    EvictionOutcome::Stays => continue,
                    EvictionOutcome::Folded(set) => Some(set),
                    EvictionOutcome::Other => None,
                };
                let (group, credit) = self.remove(position);
                let into = set.map(|set| {
                    let dimensions = group.dimensions().folded(&set);
                    let place = targets.entry(dimensions.id());
                    Arc::clone(place.or_insert_with(|| Arc::new(dimensions)))
                });
                let (key, earned) = (
                    group.labels_key(),
                    Weight::of(&group.stats).plus(credit.inherited),
                );
                match &into {
                    Some(into) => folded.push((group.with_labels(into), credit)),
                    None => {
                        self.evicted_calls = self.evicted_calls.saturating_add(group.stats.calls);
                        self.groups.add_to_other(&group);
                    }
                }
                evictions.push(Eviction { key, earned, into });
            }
            folded
                .into_iter()
                .for_each(|(group, credit)| self.refold(group, credit));
        }
        self.fold_parts();
        evictions
    }

    /// Puts back a group that was taken out and folded. Its events are no more recent for that.
    fn refold(&mut self, group: Group, credit: Credit) {
        let (key, recent) = (group.labels_key(), self.recent);
        let before = self.find(key).map(|at| self.credits[at].recent);
        self.insert(group, Weight::default());
        let position = self.find(key).expect("it has just been inserted");
        self.credits[position].recent = before.unwrap_or_default().plus(credit.recent);
        self.recent = recent;
    }

    pub(super) fn candidates(&self) -> Candidates<'_> {
        Candidates {
            groups: &self.groups.list,
            credits: &self.credits,
            commands: self.commands.len(),
            recent: self.recent,
            limits: self.limits,
            has_overflowed: self.groups.other.iter().any(|stats| !stats.is_empty()),
        }
    }

    /// Multiplies what every group has earned recently.
    pub(super) fn fade(&mut self, factor: f32) {
        for credit in &mut self.credits {
            credit.recent = credit.recent.times(factor);
            // Not down to denormal numbers, which are slow.
            credit.folding = if credit.folding > 0.01 {
                credit.folding * factor
            } else {
                0.0
            };
        }
        self.recent = self.recent.times(factor);
    }

    /// For each position, whether its group has changed since the last call.
    pub(super) fn take_changes(&mut self) -> Vec<bool> {
        let unchanged = vec![false; self.changed.len()];
        std::mem::replace(&mut self.changed, unchanged)
    }
}
