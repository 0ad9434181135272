//! Commands, and their groups.

use std::sync::Arc;

use ahash::AHashMap;

use super::parts::Parts;
use super::{Dimension, DimensionSet, Dimensions, FOLDED, Limits, PositionIndex};
use super::{RunTexts, Stats, Totals};
use crate::sys::{prefetch, prefetch_whole};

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

    /// Both halves are hashes already, but a sender can choose the fingerprint.
    #[inline]
    pub fn halves(self) -> [u64; 2] {
        [self.fingerprint, self.scope]
    }
}

/// The events of one command with one set of dimensions.
///
/// In a [`Table`](super::Table), all events with the same labels are one group. If their details
/// differ, it is *split*: it has only the labels, and a part for each set of details. Each part is
/// a group that is not split, as are those of an interval and of a reader's dataset.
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
    parts: Option<Box<Parts>>,
}

impl Group {
    /// A group with no events yet.
    pub fn new(command: Arc<Command>, dimensions: Arc<Dimensions>) -> Self {
        Self {
            key: GroupKey::new(command.id, dimensions.id()),
            stats: Stats::default(),
            query_id: None,
            command,
            dimensions,
            parts: None,
        }
    }

    /// Splits it into parts that add up to its figures.
    pub fn with_parts(mut self, parts: impl IntoIterator<Item = Self>) -> Self {
        let mut all = Parts::default();
        parts.into_iter().for_each(|part| all.push(part));
        self.parts = Some(Box::new(all));
        self
    }

    #[inline]
    pub fn key(&self) -> GroupKey {
        self.key
    }

    /// Its key without the details, which is what tells a table's groups apart.
    #[inline]
    pub fn labels_key(&self) -> GroupKey {
        GroupKey::new(self.key.command(), self.dimensions.labels_id())
    }

    #[inline]
    pub fn command(&self) -> &Arc<Command> {
        &self.command
    }

    #[inline]
    pub fn dimensions(&self) -> &Arc<Dimensions> {
        &self.dimensions
    }

    #[inline]
    pub fn is_split(&self) -> bool {
        self.parts.is_some()
    }

    /// Its parts, or else itself.
    #[inline]
    pub fn parts(&self) -> &[Self] {
        (self.parts.as_ref()).map_or(std::slice::from_ref(self), |parts| parts.list())
    }

    /// Begins to fetch it into the processor's cache, but not what it points to.
    #[inline]
    pub fn prefetch(&self) {
        prefetch_whole(self);
    }

    /// Begins to fetch what its figures point to, and what finds its parts.
    #[inline(always)]
    pub fn prefetch_contents(&self) {
        self.stats.prefetch();
        self.parts.as_deref().inspect(|parts| prefetch(*parts));
    }

    /// Begins to fetch what those point to in turn.
    #[inline(always)]
    pub(super) fn prefetch_ids(&self) {
        self.stats.prefetch_extras();
        self.parts.as_deref().inspect(|parts| parts.prefetch_ids());
    }

    /// Its part that has the details of `later`, if it is split.
    #[inline(always)]
    pub(super) fn part_like(&self, later: &Self) -> Option<&Self> {
        self.parts.as_ref()?.find(later)
    }

    /// See [`Parts::likely_target`].
    #[inline]
    pub(super) fn likely_target(&self, later: &Self) -> Option<&Self> {
        self.parts.as_ref()?.likely_target(later)
    }

    /// Takes the parts out of a split group, which is of no use afterwards.
    pub(super) fn take_parts(&mut self) -> Vec<Self> {
        let mut parts = self
            .parts
            .take()
            .map_or_else(Vec::new, |all| all.into_list());
        for part in &mut parts {
            part.query_id = self.query_id;
            part.inherit_slowest(&self.stats);
        }
        parts
    }

    /// Only a whole group keeps the raw text of its slowest run. This gives it to the part that
    /// the run is of.
    pub fn inherit_slowest(&mut self, whole: &Stats) {
        let run = |stats: &Stats| (stats.max_ns, stats.slowest_ended_ns, stats.slowest_pid);
        if self.stats.calls > 0 && run(&self.stats) == run(whole) {
            (self.stats).set_slowest_texts(whole.extras().slowest.clone());
        }
    }

    /// Is equal for the groups that become one when the dimensions in `set` are folded.
    pub(super) fn key_without(&self, set: &DimensionSet) -> GroupKey {
        let id = self.dimensions.id() ^ self.dimensions.id_within(set);
        GroupKey::new(self.key.command(), id)
    }

    /// Like [`key_without`](Self::key_without), for a table's groups and a set of labels.
    pub(super) fn labels_key_without(&self, set: &DimensionSet) -> GroupKey {
        let id = self.dimensions.labels_id() ^ self.dimensions.id_within(set);
        GroupKey::new(self.key.command(), id)
    }

    /// A group of the same name, with other figures and no parts.
    #[inline]
    pub fn with_stats(&self, stats: Stats) -> Self {
        Self {
            stats,
            command: Arc::clone(&self.command),
            dimensions: Arc::clone(&self.dimensions),
            parts: None,
            ..*self
        }
    }

    /// The same events, under other dimensions. It must not be split.
    pub fn with_dimensions(self, dimensions: Arc<Dimensions>) -> Self {
        Self {
            key: GroupKey::new(self.key.command(), dimensions.id()),
            dimensions,
            ..self
        }
    }

    /// The same events and details, under the labels of `other`.
    pub(super) fn with_labels(mut self, other: &Arc<Dimensions>) -> Self {
        let parts = self.parts.take().map(|parts| parts.into_list());
        let dimensions = match self.dimensions.details_id() == other.details_id() {
            true => Arc::clone(other),
            false => Arc::new(Dimensions::new(
                other.labels().chain(self.dimensions.details()),
            )),
        };
        let moved = self.with_dimensions(dimensions);
        match parts {
            Some(parts) => moved.with_parts(parts.into_iter().map(|part| part.with_labels(other))),
            None => moved,
        }
    }

    /// Adds later events of the same command and labels. Returns how many parts that folded.
    #[inline]
    pub fn merge(&mut self, later: &Self) -> usize {
        let is_alike = self.key == later.key && !self.is_split() && !later.is_split();
        let folded = if is_alike { 0 } else { self.merge_parts(later) };
        let is_slowest = self.stats.calls == 0 || later.stats.max_ns > self.stats.max_ns;
        self.stats.merge(&later.stats);
        if is_slowest {
            self.name_slowest(&later.dimensions);
        }
        self.query_id = later.query_id.or(self.query_id);
        folded
    }

    fn merge_parts(&mut self, later: &Self) -> usize {
        if !self.is_split() {
            let labels = Arc::new(Dimensions::new(self.dimensions.labels()));
            let whole = self.clone().with_dimensions(labels);
            let first = std::mem::replace(self, whole);
            self.parts.insert(Box::default()).push(first);
        }
        let parts = self.parts.as_mut().expect("it has just been split");
        later.parts().iter().map(|part| parts.add(part)).sum()
    }

    /// Notes the route and controller of the slowest run, which had these dimensions. Aggregation
    /// leaves that to the table, where the slowest run seldom changes.
    pub(super) fn name_slowest(&mut self, dimensions: &Dimensions) {
        let known = |tag| Some(dimensions.get(tag)).filter(|value| *value != FOLDED);
        let tags = [Dimension::Route, Dimension::Controller].map(|tag| known(tag).unwrap_or(""));
        if tags != ["", ""] && self.stats.calls > 0 {
            let [route, controller] = tags.map(Box::from);
            let rest = self.stats.extras().slowest.clone();
            self.stats.set_slowest_texts(RunTexts {
                route,
                controller,
                ..rest
            });
        }
    }

    /// Folds the rarest details until about `goal` parts are left. Returns how many fewer there are.
    pub(super) fn fold_parts(&mut self, goal: usize) -> usize {
        let folded = self.parts.as_mut().map_or(0, |parts| parts.fold(goal));
        if let [only] = self.parts()
            && self.is_split()
        {
            (self.key, self.dimensions) = (only.key, Arc::clone(&only.dimensions));
            self.parts = None;
        }
        folded
    }

    pub fn totals(&self) -> Totals {
        let nested = self.key.command().nested;
        let of_part =
            |part: &Self| Totals::of_kind(&part.stats, nested, part.dimensions.is_request());
        self.parts().iter().map(of_part).sum()
    }

    /// The bytes that it is charged with, without its parts. What it shares with other groups is
    /// among them, since a snapshot repeats that for each.
    pub fn size(&self) -> usize {
        size_of::<Self>() + self.command.size() + self.dimensions.size() + self.stats.heap_size()
    }

    /// The number of its parts and their bytes; nothing if it is not split.
    #[inline]
    pub(super) fn parts_size(&self) -> Limits {
        (self.parts.as_ref()).map_or_else(Limits::default, |parts| parts.size())
    }
}

/// Makes groups that share their commands and dimensions, for whatever reads them from a store.
#[derive(Default)]
pub struct Interner {
    commands: Vec<(CommandId, Arc<Command>)>,
    index: PositionIndex,
    dimensions: AHashMap<u64, Arc<Dimensions>>,
    bytes: usize,
}

impl Interner {
    /// Makes room for so many more commands.
    pub fn reserve(&mut self, commands: usize) {
        self.commands.reserve(commands);
        self.index.reserve(commands);
    }

    /// Also begins to fetch what finds the commands with this fingerprint.
    #[inline]
    pub fn expect(&self, fingerprint: u64) -> u32 {
        self.index.hash([fingerprint, 0])
    }

    #[inline]
    pub fn known_command(&self, id: CommandId) -> Option<&Arc<Command>> {
        let is_it = |at: u32| self.commands[at as usize].0 == id;
        let at = self.index.find(self.expect(id.fingerprint), is_it)?;
        Some(&self.commands[at as usize].1)
    }

    #[inline]
    pub fn known_dimensions(&self, id: u64) -> Option<&Arc<Dimensions>> {
        self.dimensions.get(&id)
    }

    /// Calls `make` only if the command is new.
    pub fn command(&mut self, id: CommandId, make: impl FnOnce() -> Arc<Command>) -> Arc<Command> {
        self.known_command(id).cloned().unwrap_or_else(|| {
            let command = make();
            self.bytes += command.size();
            (self.index).insert(self.expect(id.fingerprint), self.commands.len() as u32);
            self.commands.push((id, Arc::clone(&command)));
            command
        })
    }

    pub fn dimensions<S: AsRef<str>>(
        &mut self,
        values: impl IntoIterator<Item = (Dimension, S)> + Clone,
    ) -> Arc<Dimensions> {
        let place = self.dimensions.entry(Dimensions::id_of(values.clone()));
        Arc::clone(place.or_insert_with(|| {
            let dimensions = Dimensions::new(values);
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
        self.index.clear();
        self.dimensions.clear();
        self.bytes = 0;
    }
}
