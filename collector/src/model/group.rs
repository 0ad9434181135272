//! Commands, and their groups.

use std::sync::Arc;

use ahash::AHashMap;

use super::{Dimension, DimensionSet, Dimensions, Stats, Totals};

/// Tells commands apart. A text that runs both at the top level and inside others is two commands.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct CommandId {
    /// XXH3-64 of the whole normalised text.
    pub fingerprint: u64,
    pub nested: bool,
}

/// A normalised text. All its groups share it.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Command {
    pub id: CommandId,
    /// The version of the normaliser that made the text.
    pub normalizer: u16,
    /// `text` is the first 64 KiB of a longer one.
    pub cut: bool,
    /// Only the start of these commands reached the collector.
    pub incomplete: bool,
    pub text: Box<str>,
}

impl Command {
    /// The bytes that it takes, with its entry in an index.
    pub fn size(&self) -> usize {
        size_of::<Self>() + 64 + self.text.len()
    }
}

/// Tells groups apart within this process.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct GroupKey {
    fingerprint: u64,
    /// The id of its dimensions, with `nested` in the lowest bit.
    scope: u64,
}

impl GroupKey {
    /// `dimensions` is their [id](Dimensions::id).
    #[inline]
    pub fn new(command: CommandId, dimensions: u64) -> Self {
        Self {
            fingerprint: command.fingerprint,
            scope: dimensions & !1 | u64::from(command.nested),
        }
    }

    #[inline]
    pub fn command(self) -> CommandId {
        CommandId {
            fingerprint: self.fingerprint,
            nested: self.scope & 1 == 1,
        }
    }

    /// Both parts are hashes already.
    pub(super) fn hash_bits(self) -> u64 {
        self.fingerprint ^ self.scope
    }
}

/// The events of one command with one set of dimensions.
#[derive(Clone, Debug, PartialEq)]
// The key and the figures come first, to share the cache lines that every event touches.
#[repr(C)]
pub struct Group {
    key: GroupKey,
    pub stats: Stats,
    /// The host's own id for the command, as last reported.
    pub query_id: Option<u64>,
    command: Arc<Command>,
    dimensions: Arc<Dimensions>,
}

impl Group {
    /// One with no events yet.
    pub fn new(command: Arc<Command>, dimensions: Arc<Dimensions>) -> Self {
        Self {
            key: GroupKey::new(command.id, dimensions.id()),
            stats: Stats::default(),
            query_id: None,
            command,
            dimensions,
        }
    }

    #[inline]
    pub fn key(&self) -> GroupKey {
        self.key
    }

    #[inline]
    pub fn command(&self) -> &Arc<Command> {
        &self.command
    }

    #[inline]
    pub fn dimensions(&self) -> &Arc<Dimensions> {
        &self.dimensions
    }

    /// Is equal for the groups that become one when the dimensions in `set` are folded.
    pub(super) fn key_without(&self, set: DimensionSet) -> GroupKey {
        let id = self.dimensions.id() ^ self.dimensions.id_within(set);
        GroupKey::new(self.key.command(), id)
    }

    /// The same group, with other figures.
    #[inline]
    pub fn with_stats(&self, stats: Stats) -> Self {
        Self {
            stats,
            command: Arc::clone(&self.command),
            dimensions: Arc::clone(&self.dimensions),
            ..*self
        }
    }

    /// The same events, under other dimensions.
    pub fn with_dimensions(self, dimensions: Arc<Dimensions>) -> Self {
        Self {
            key: GroupKey::new(self.key.command(), dimensions.id()),
            dimensions,
            ..self
        }
    }

    /// Adds later events of the same command.
    #[inline]
    pub fn merge(&mut self, later: &Self) {
        self.stats.merge(&later.stats);
        self.query_id = later.query_id.or(self.query_id);
    }

    pub fn totals(&self) -> Totals {
        Totals::of(&self.stats, self.key.command().nested)
    }

    /// The bytes that it is charged with. What it shares with other groups is among them, since a
    /// snapshot repeats that for each.
    pub fn size(&self) -> usize {
        size_of::<Self>() + self.command.size() + self.dimensions.size() + self.stats.heap_size()
    }
}

/// The statistics of a stretch of time.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Groups {
    /// In no order. Two may have one key, and then stand for their sum.
    pub list: Vec<Group>,
    /// The top-level events, then the nested ones, of commands that found no room.
    pub other: [Stats; 2],
}

impl Groups {
    pub fn is_empty(&self) -> bool {
        self.list.is_empty() && self.other.iter().all(Stats::is_empty)
    }

    pub fn other_totals(&self) -> Totals {
        let parts = self.other.iter().zip([false, true]);
        parts.map(|(stats, nested)| Totals::of(stats, nested)).sum()
    }

    /// Of all events, `other` too.
    pub fn totals(&self) -> Totals {
        let of_groups = self.list.iter().map(Group::totals);
        of_groups.chain([self.other_totals()]).sum()
    }

    /// The same without the nested events.
    pub fn top_level_totals(&self) -> Totals {
        let top_level = self.list.iter().filter(|group| !group.key.command().nested);
        (top_level
            .map(Group::totals)
            .chain([Totals::of(&self.other[0], false)]))
        .sum()
    }

    /// Adds figures to `other`.
    pub fn add_other(&mut self, stats: &Stats, nested: bool) {
        self.other[usize::from(nested)].merge(stats);
    }

    /// Adds the events of `more`, without looking for equal keys.
    pub fn append(&mut self, mut more: Self) {
        self.list.append(&mut more.list);
        (self.other.iter_mut().zip(&more.other)).for_each(|(sum, part)| sum.merge(part));
    }

    /// Forgets the raw texts of the slowest events, and returns whether there were any.
    pub fn drop_literals(&mut self) -> bool {
        let of_groups = self.list.iter_mut().map(|group| &mut group.stats);
        (of_groups.chain(&mut self.other)).fold(false, |found, stats| found | stats.drop_literals())
    }
}

/// Makes groups that share their commands and dimensions, for whatever reads them from a store.
#[derive(Default)]
pub struct Interner {
    commands: AHashMap<CommandId, Arc<Command>>,
    dimensions: AHashMap<u64, Arc<Dimensions>>,
    bytes: usize,
}

impl Interner {
    /// Makes room for so many more commands.
    pub fn reserve(&mut self, commands: usize) {
        self.commands.reserve(commands);
    }

    pub fn known_command(&self, id: CommandId) -> Option<&Arc<Command>> {
        self.commands.get(&id)
    }

    /// Calls `make` only if the command is new.
    pub fn command(&mut self, id: CommandId, make: impl FnOnce() -> Arc<Command>) -> Arc<Command> {
        let command = self.commands.entry(id).or_insert_with(|| {
            let command = make();
            self.bytes += command.size();
            command
        });
        Arc::clone(command)
    }

    pub fn dimensions<S: AsRef<str>>(&mut self, value: impl Fn(Dimension) -> S) -> Arc<Dimensions> {
        let place = self.dimensions.entry(Dimensions::id_of(&value));
        Arc::clone(place.or_insert_with(|| {
            let dimensions = Dimensions::new(value);
            self.bytes += dimensions.size();
            Arc::new(dimensions)
        }))
    }

    /// The bytes of all that it holds.
    pub fn size(&self) -> usize {
        self.bytes
    }

    /// Forgets everything, and keeps its tables' memory.
    pub fn clear(&mut self) {
        self.commands.clear();
        self.dimensions.clear();
        self.bytes = 0;
    }
}
