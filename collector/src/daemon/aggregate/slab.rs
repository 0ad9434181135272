//! The groups that events are counted in. A group keeps its slot from one interval to the next,
//! and only the figures of the active ones are handed over, so an idle group costs nothing.
//!
//! The slab is a cache: the table has the statistics. When it is full it is emptied whole.

use std::mem::offset_of;
use std::sync::Arc;

use ahash::AHashMap;

use crate::model::{Command, Dimension, DimensionSet, Dimensions, Group, GroupKey, Groups};
use crate::model::{Interner, Limits, Registry, Stats};
use crate::sys::prefetch;

/// The slot of an event that goes to `other`.
pub(super) const NO_SLOT: u32 = u32::MAX;
/// How far ahead of the handover a slot is fetched from memory.
const AHEAD: usize = 8;

#[repr(align(64))]
struct Slot(Group);

/// An event that may need a new group.
pub(super) struct Newcomer<V> {
    pub key: GroupKey,
    /// Gives the values of its dimensions.
    pub values: V,
    pub is_slow: bool,
}

/// When the table's thread is behind, new commands are refused first, then new groups of known
/// commands, and slow events last. Each is the eighths of the limits that may then be in use.
#[derive(Clone, Copy)]
enum AdmissionPriority {
    NewCommand = 10,
    KnownCommand = 11,
    SlowOrFolded = 12,
}

pub(super) struct Slab {
    slots: Vec<Slot>,
    index: AHashMap<GroupKey, u32>,
    interner: Interner,
    registry: Arc<Registry>,
    /// The slots that have had events in this interval.
    active: Vec<u32>,
    /// The top-level and the nested events that found no slot.
    pub other: [Stats; 2],
    /// What this interval's figures hold beyond their slots.
    pub figure_bytes: usize,
    /// This interval's commands that the table lacks.
    new_commands: Limits,
    /// Beyond these, the slab asks for the interval to end, and is then emptied.
    limits: Limits,
    /// How often a new group was counted in its command's folded group instead.
    pub folded: u64,
}

impl Slab {
    pub fn new(table: Limits, registry: Arc<Registry>) -> Self {
        Self {
            slots: Vec::new(),
            index: AHashMap::new(),
            interner: Interner::default(),
            registry,
            active: Vec::new(),
            other: Default::default(),
            figure_bytes: 0,
            new_commands: Limits::default(),
            // Commands that the table has no room for stay here too, or each of their events
            // would be normalised.
            limits: Limits {
                groups: (2 * table.groups).max(1 << 15),
                bytes: table.bytes.max(24 << 20),
            },
            folded: 0,
        }
    }

    #[cfg(test)]
    pub fn refuse_everything(&mut self) {
        self.limits = Limits::default();
    }

    /// Begins to fetch a slot, which is three cache lines.
    #[inline(always)]
    pub fn prefetch(&self, slot: u32) {
        const { assert!(offset_of!(Group, stats.histogram) / 64 == 1) };
        if let Some(Slot(group)) = self.slots.get(slot as usize) {
            prefetch(group);
            prefetch(&group.stats.histogram);
            prefetch(&group.query_id);
        }
    }

    #[inline(always)]
    pub fn prefetch_histogram(&self, slot: u32) {
        if let Some(Slot(group)) = self.slots.get(slot as usize) {
            group.stats.histogram.prefetch();
        }
    }

    #[inline(always)]
    pub fn holds(&self, slot: u32, key: GroupKey) -> bool {
        (self.slots.get(slot as usize)).is_some_and(|slot| slot.0.key() == key)
    }

    pub fn command(&self, slot: u32) -> Option<&Command> {
        Some(self.slots.get(slot as usize)?.0.command())
    }

    /// The group in a slot, for an event to be added to; `None` if there is no room for that.
    #[inline(always)]
    pub fn activate(&mut self, slot: u32) -> Option<&mut Group> {
        let Slot(group) = self.slots.get_mut(slot as usize)?;
        if self.figure_bytes >= self.limits.bytes {
            return None;
        }
        if group.stats.is_empty() {
            self.active.push(slot);
        }
        Some(group)
    }

    /// Whether the slots and their names take less than so many eighths of the limits.
    #[inline]
    fn is_within(&self, eighths: usize) -> bool {
        let bytes = self.slots.len() * (size_of::<Slot>() + 32) + self.interner.size();
        self.slots.len() < self.limits.groups / 8 * eighths
            && bytes < self.limits.bytes / 8 * eighths
    }

    #[inline]
    pub fn is_full(&self) -> bool {
        !self.is_within(8)
            || self.figure_bytes >= self.limits.bytes / 2
            || self.new_commands.groups >= self.limits.groups / 4
            || self.new_commands.bytes >= self.limits.bytes / 8
    }

    /// A group's slot, which may be [`NO_SLOT`]. It is `None` if the command is new and
    /// `make_command` cannot give it.
    #[inline]
    pub fn find_or_open<V: Fn(Dimension) -> S, S: AsRef<str>>(
        &mut self,
        newcomer: Newcomer<impl FnOnce() -> V>,
        make_command: impl FnOnce() -> Option<Arc<Command>>,
    ) -> Option<u32> {
        if let Some(&slot) = self.index.get(&newcomer.key) {
            return Some(slot);
        }
        let id = newcomer.key.command();
        let known = (self.interner.known_command(id).cloned()).or_else(|| self.registry.get(id));
        let priority = match (newcomer.is_slow, &known) {
            (true, _) => AdmissionPriority::SlowOrFolded,
            (false, Some(_)) => AdmissionPriority::KnownCommand,
            (false, None) => AdmissionPriority::NewCommand,
        };
        if !self.is_within(priority as usize) {
            return Some(known.map_or(NO_SLOT, |command| self.find_or_open_folded(command)));
        }
        let command = known.or_else(|| {
            let command = make_command()?;
            self.new_commands.groups += 1;
            self.new_commands.bytes += command.size();
            Some(command)
        })?;
        let dimensions = self.interner.dimensions((newcomer.values)());
        Some(self.open(command, dimensions))
    }

    /// The slot of the group that has none of a command's labels, which keeps the command exact.
    #[cold]
    fn find_or_open_folded(&mut self, command: Arc<Command>) -> u32 {
        let dimensions = Dimensions::default().folded(DimensionSet::from_iter(Dimension::LABELS));
        match self.index.get(&GroupKey::new(command.id, dimensions.id())) {
            Some(&slot) => slot,
            None if !self.is_within(AdmissionPriority::SlowOrFolded as usize) => NO_SLOT,
            None => {
                let dimensions = self.interner.dimensions(|one| dimensions.get(one));
                self.folded += 1;
                self.open(command, dimensions)
            }
        }
    }

    fn open(&mut self, command: Arc<Command>, dimensions: Arc<Dimensions>) -> u32 {
        let group = Group::new(self.interner.command(command.id, || command), dimensions);
        let slot = self.slots.len() as u32;
        self.index.insert(group.key(), slot);
        self.slots.push(Slot(group));
        slot
    }

    /// Takes this interval's events out.
    pub fn take_active(&mut self) -> Groups {
        // In the order in which they were opened, which is also their order in a table.
        self.active.sort_unstable();
        let mut list = Vec::with_capacity(self.active.len());
        for (at, &slot) in self.active.iter().enumerate() {
            if let Some(&ahead) = self.active.get(at + AHEAD) {
                prefetch(
                    Arc::as_ptr(self.slots[ahead as usize].0.command())
                        .cast::<u8>()
                        .wrapping_sub(16),
                );
            }
            if let Some(&further) = self.active.get(at + 2 * AHEAD) {
                self.prefetch(further);
                prefetch(self.slots[further as usize].0.command());
            }
            let Slot(group) = &mut self.slots[slot as usize];
            let stats = std::mem::take(&mut group.stats);
            list.push(group.with_stats(stats));
            group.query_id = None;
        }
        self.active.clear();
        (self.figure_bytes, self.new_commands) = Default::default();
        if !self.is_within(8) {
            self.slots.clear();
            self.index.clear();
            self.interner.clear();
        }
        let other = std::mem::take(&mut self.other);
        Groups { list, other }
    }
}
