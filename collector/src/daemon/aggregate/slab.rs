//! The groups that events are counted in. A group keeps its slot from one interval to the next,
//! and only the figures of the active ones are handed over, so an idle group costs nothing.
//!
//! The slab is a cache: the table has the statistics. When it is full it is emptied whole.

use std::sync::Arc;

use ahash::AHashSet;

use super::comments::CommentFacts;
use super::record::growth;
use super::shortcuts::{EventKey, Shortcuts};
use crate::model::{Command, CommandId, Dimension, Dimensions, FOLDED, Group, GroupKey, Groups};
use crate::model::{Interner, Limits, PositionIndex, Registry, RunTexts, Stats};
use crate::sys::prefetch;
use crate::sys::simd::set_bits;

/// The slot of an event that goes to `other`.
pub(super) const NO_SLOT: u32 = u32::MAX;
/// How far ahead of the handover a slot is fetched from memory.
const PREFETCH_DISTANCE: usize = 8;

#[repr(align(64))]
struct Slot(Group);

/// An event that may need a new group.
pub(super) struct Newcomer<V> {
    pub key: GroupKey,
    /// The values of its dimensions.
    pub values: V,
    pub is_slow: bool,
}

/// When the table's thread is behind, details that no slot has yet are folded first. Then new
/// commands are refused, then new groups of known commands, and slow events last.
/// Each is the eighths of the limits that may then be in use.
#[derive(Clone, Copy)]
enum AdmissionPriority {
    NewDetail = 9,
    NewCommand = 10,
    KnownCommand = 11,
    SlowOrFolded = 12,
}

pub(super) struct Slab {
    slots: Vec<Slot>,
    index: PositionIndex,
    pub shortcuts: Shortcuts,
    /// The hashes of the details that slots have.
    details: AHashSet<u64>,
    interner: Interner,
    registry: Arc<Registry>,
    /// A bit for each slot, which is set if it has had events in this interval.
    active: Vec<u64>,
    /// The top-level and the nested events that found no slot.
    pub other: [Stats; 2],
    /// What this interval's figures hold beyond their slots.
    pub figure_bytes: usize,
    /// This interval's commands that the table lacks, and its sets of dimensions that the slab lacked.
    new_commands: Limits,
    new_dimensions: usize,
    /// Beyond these, the slab asks for the interval to end, and is then emptied.
    limits: Limits,
    /// How often a new group was counted in its command's folded group instead.
    pub folded: u64,
    /// How often one was counted with some of its details folded.
    pub folded_parts: u64,
}

impl Slab {
    pub fn new(table: Limits, registry: Arc<Registry>) -> Self {
        // Commands that the table has no room for stay here too, or each of their events would be
        // normalised.
        let limits = Limits {
            groups: (2 * table.groups).max(1 << 15),
            bytes: table.bytes.max(24 << 20),
        };
        Self {
            slots: Vec::new(),
            shortcuts: Shortcuts::new((limits.groups / 2 * 3).min(limits.bytes / 256)),
            index: PositionIndex::default(),
            details: AHashSet::new(),
            interner: Interner::default(),
            registry,
            active: Vec::new(),
            other: Default::default(),
            figure_bytes: 0,
            new_commands: Limits::default(),
            new_dimensions: 0,
            limits,
            folded: 0,
            folded_parts: 0,
        }
    }

    #[cfg(test)]
    pub fn refuse_everything(&mut self) {
        self.limits = Limits::default();
    }

    /// Begins to fetch a slot, which need not exist.
    #[inline(always)]
    pub fn prefetch(&self, slot: u32) {
        let start = self
            .slots
            .as_ptr()
            .wrapping_add(slot as usize)
            .cast::<[u8; 64]>();
        (0..size_of::<Slot>() / 64).for_each(|line| prefetch(start.wrapping_add(line)));
    }

    #[inline(always)]
    pub fn prefetch_histogram(&self, slot: u32) {
        if let Some(Slot(group)) = self.slots.get(slot as usize) {
            group.stats.histogram.prefetch();
        }
    }

    #[inline]
    fn find(&self, key: GroupKey) -> Option<u32> {
        let is_it = |slot: u32| self.slots[slot as usize].0.key() == key;
        self.index.find(self.index.hash(key.halves()), is_it)
    }

    /// Has events with this key go straight to a slot. A crowded slab adds no shortcut: the slot may
    /// be a folded group's, and each event that is folded must be counted as such.
    pub fn add_shortcut(&mut self, key: EventKey, slot: u32, comments: CommentFacts) {
        if self.is_within(AdmissionPriority::NewDetail as usize) {
            self.shortcuts.add(key, slot, comments);
        }
    }

    #[inline(always)]
    pub fn command_id(&self, slot: u32) -> Option<CommandId> {
        Some(self.slots.get(slot as usize)?.0.key().command())
    }

    pub fn command(&self, slot: u32) -> Option<&Command> {
        Some(self.slots.get(slot as usize)?.0.command())
    }

    /// The group in a slot, for an event to be added to; `None` if there is no room for that.
    #[inline(always)]
    pub fn activate(&mut self, slot: u32) -> Option<&mut Group> {
        self.activate_if(slot, |_| true)
    }

    /// The same, if the group is one that is wanted.
    #[inline(always)]
    pub fn activate_if(
        &mut self,
        slot: u32,
        is_wanted: impl FnOnce(&Group) -> bool,
    ) -> Option<&mut Group> {
        let Slot(group) = self.slots.get_mut(slot as usize)?;
        if self.figure_bytes >= self.limits.bytes || !is_wanted(group) {
            return None;
        }
        self.active[slot as usize / 64] |= 1 << (slot % 64);
        Some(group)
    }

    /// Replaces what is said of the slowest event in a slot, or in `other`.
    #[inline]
    pub fn describe_slowest(&mut self, slot: u32, nested: bool, texts: RunTexts) {
        let stats = match self.slots.get_mut(slot as usize) {
            Some(Slot(group)) => &mut group.stats,
            None => &mut self.other[usize::from(nested)],
        };
        if !texts.is_empty() || !stats.extras().slowest.is_empty() {
            self.figure_bytes += growth(stats, |stats| stats.set_slowest_texts(texts));
        }
    }

    /// Whether the slots and their names take less than so many eighths of the limits.
    #[inline]
    fn is_within(&self, eighths: usize) -> bool {
        let bytes = self.slots.len() * (size_of::<Slot>() + 64) + self.interner.size();
        self.slots.len() < self.limits.groups / 8 * eighths
            && bytes < self.limits.bytes / 8 * eighths
    }

    #[inline]
    pub fn is_full(&self) -> bool {
        !self.is_within(8)
            || self.figure_bytes >= self.limits.bytes / 2
            || self.new_commands.groups + self.new_dimensions >= self.limits.groups / 4
            || self.new_commands.bytes >= self.limits.bytes / 8
    }

    /// A group's slot, which may be [`NO_SLOT`]. It is `None` if the command is new and
    /// `make_command` cannot give it.
    #[inline]
    pub fn find_or_open<V: Iterator<Item = (Dimension, S)> + Clone, S: AsRef<str>>(
        &mut self,
        newcomer: Newcomer<V>,
        make_command: impl FnOnce() -> Option<Arc<Command>>,
    ) -> Option<u32> {
        let id = newcomer.key.command();
        // Both lookups wait for memory, and so do that together.
        self.interner.expect(id.fingerprint);
        if let Some(slot) = self.find(newcomer.key) {
            return Some(slot);
        }
        let known = (self.interner.known_command(id).cloned()).or_else(|| self.registry.get(id));
        let priority = match (newcomer.is_slow, &known) {
            (true, _) => AdmissionPriority::SlowOrFolded,
            (false, Some(_)) => AdmissionPriority::KnownCommand,
            (false, None) => AdmissionPriority::NewCommand,
        };
        let values = newcomer.values;
        if !self.is_within(AdmissionPriority::NewDetail as usize)
            && let Some(command) = &known
            && let Some(slot) = self.find_or_open_coarser(command, values.clone(), priority)
        {
            return Some(slot);
        }
        if !self.is_within(priority as usize) {
            return Some(NO_SLOT);
        }
        let command = known.or_else(|| {
            let command = make_command()?;
            self.new_commands.groups += 1;
            self.new_commands.bytes += command.size();
            Some(command)
        })?;
        Some(self.open(command, values))
    }

    /// The slot of a group whose command, and whose dimensions with this id, other slots have. It is
    /// `None` if they do not, or if the slab is crowded.
    pub fn find_or_pair(&mut self, command: CommandId, dimensions: u64) -> Option<u32> {
        // Both lookups wait for memory, and so do that together.
        self.interner.expect(command.fingerprint);
        self.find(GroupKey::new(command, dimensions)).or_else(|| {
            let dimensions = Arc::clone(self.interner.known_dimensions(dimensions)?);
            let command = Arc::clone(self.interner.known_command(command)?);
            (self.is_within(AdmissionPriority::NewDetail as usize))
                .then(|| self.push(Group::new(command, dimensions)))
        })
    }

    /// In a crowded slab, the slot of the group whose new details are folded. If there is no room
    /// for that, it is the one with all dimensions folded, which keeps the command exact. `None` if
    /// there is nothing to fold, or no room at all.
    #[cold]
    fn find_or_open_coarser<S: AsRef<str>>(
        &mut self,
        command: &Arc<Command>,
        values: impl Iterator<Item = (Dimension, S)>,
        priority: AdmissionPriority,
    ) -> Option<u32> {
        let values = Vec::from_iter(values);
        let values = values.iter().map(|(one, value)| (*one, value.as_ref()));
        let is_new = |(one, value): (Dimension, &str)| {
            let hash = Dimensions::hash(&one, value);
            one.is_detail()
                && one != Dimension::Dialect
                && hash != 0
                && !self.details.contains(&hash)
        };
        let coarser = values
            .clone()
            .map(|pair| (pair.0, if is_new(pair) { FOLDED } else { pair.1 }));
        let (coarser, has_new) = (Vec::from_iter(coarser), values.clone().any(is_new));
        let key = GroupKey::new(command.id, Dimensions::id_of(coarser.iter().copied()));
        let found = self.find(key);
        if found.is_some() || self.is_within(priority as usize) {
            self.folded_parts += u64::from(has_new);
            let open = || has_new.then(|| self.open(Arc::clone(command), coarser.into_iter()));
            return found.or_else(open);
        }
        let coarsest = values.map(|(one, value)| match one {
            Dimension::Dialect => (one, value),
            _ if one.is_detail() && value.is_empty() => (one, value),
            _ => (one, FOLDED),
        });
        let found = self.find(GroupKey::new(
            command.id,
            Dimensions::id_of(coarsest.clone()),
        ));
        if found.is_some() || !self.is_within(AdmissionPriority::SlowOrFolded as usize) {
            return found;
        }
        self.folded += 1;
        Some(self.open(Arc::clone(command), coarsest))
    }

    fn open<S: AsRef<str>>(
        &mut self,
        command: Arc<Command>,
        values: impl Iterator<Item = (Dimension, S)> + Clone,
    ) -> u32 {
        let dimensions = self.interner.dimensions(values);
        // Only the interner and this function hold dimensions that are new.
        if Arc::strong_count(&dimensions) == 2 {
            self.new_dimensions += 1;
            let details = dimensions.details();
            (self.details).extend(details.map(|(one, value)| Dimensions::hash(&one, value)));
        }
        let command = self.interner.command(command.id, || command);
        self.push(Group::new(command, dimensions))
    }

    fn push(&mut self, group: Group) -> u32 {
        let slot = self.slots.len() as u32;
        (self.index).insert(self.index.hash(group.key().halves()), slot);
        self.slots.push(Slot(group));
        self.active.resize(self.slots.len().div_ceil(64), 0);
        slot
    }

    /// Takes this interval's events out.
    pub fn take_active(&mut self) -> Groups {
        // In the order in which they were opened, which is also their order in a table.
        let mut active = Vec::new();
        for (first, bits) in (0..).step_by(64).zip(&mut self.active) {
            active.extend(set_bits(std::mem::take(bits)).map(|bit| first + bit as u32));
        }
        let mut list = Vec::with_capacity(active.len());
        for (at, &slot) in active.iter().enumerate() {
            if let Some(&ahead) = active.get(at + PREFETCH_DISTANCE) {
                prefetch(
                    Arc::as_ptr(self.slots[ahead as usize].0.command())
                        .cast::<u8>()
                        .wrapping_sub(16),
                );
            }
            if let Some(&further) = active.get(at + 2 * PREFETCH_DISTANCE) {
                self.prefetch(further);
                prefetch(self.slots[further as usize].0.command());
            }
            let Slot(group) = &mut self.slots[slot as usize];
            let stats = std::mem::take(&mut group.stats);
            list.push(group.with_stats(stats));
            group.query_id = None;
        }
        // In a flood of tag values most slots will never be used again, and would only take memory.
        let is_flooded = self.new_dimensions >= self.limits.groups / 8;
        (self.figure_bytes, self.new_commands, self.new_dimensions) = Default::default();
        if is_flooded || !self.is_within(8) {
            self.slots.clear();
            self.index.clear();
            self.shortcuts.clear();
            self.details.clear();
            self.interner.clear();
        }
        let other = std::mem::take(&mut self.other);
        Groups {
            list,
            other,
            ..Groups::default()
        }
    }
}
