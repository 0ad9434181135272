//! Rates for a live view. It remembers the latest steps, each of which is what one snapshot added
//! to the one before.

use std::collections::VecDeque;
use std::rc::Rc;
use std::sync::Arc;

use ahash::AHashSet;

use super::{CollectorState, Dataset, Filter, Labels, Query, Row, Warnings, rows};
use crate::model::{Command, DimensionSet, Group, GroupKey, Groups, PositionIndex, Stats, Totals};
use crate::sys::clock::SECOND;
use crate::sys::prefetch;

/// How far back a sparkline or a window can reach.
pub const STEPS: usize = 120;
/// So many rows are fetched from memory at a time.
const FETCHED: usize = 32;

/// The figures of the whole collector over a length of time.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Flow {
    pub totals: Totals,
    pub lost: u64,
    pub len_ns: u64,
    /// The time that statements ran, and that requests did, whether or not they have finished.
    load_ns: [u128; 2],
}

impl Flow {
    /// What a request's load, or a statement's, is a share of.
    pub fn load_ns(&self, of_requests: bool) -> u128 {
        self.load_ns[usize::from(of_requests)]
    }

    /// How many commands ran at once, on average.
    pub fn load(&self, of_requests: bool) -> f64 {
        self.load_ns(of_requests) as f64 / self.len_ns.max(1) as f64
    }

    fn of_totals(totals: Totals, lost: u64, len_ns: u64) -> Self {
        Self {
            totals,
            lost,
            len_ns,
            load_ns: [false, true].map(|is_request| totals.of_same_kind(is_request).total_ns),
        }
    }
}

/// Each row's time for each unit of time, sorted by its key's halves.
type Busy = Rc<[(GroupKey, f32)]>;

/// What a row did in some steps.
#[derive(Default)]
struct Recent {
    stats: Stats,
    load_ns: u128,
}

struct MeterStep {
    flow: Flow,
    /// Emptied once the step has left the window.
    rows: Vec<(GroupKey, Recent)>,
    busy: Busy,
}

pub struct Meter {
    latest: Rc<Dataset>,
    /// Up to when the steps reach, on the monotonic clock.
    until_ns: u64,
    /// The newest first.
    steps: VecDeque<MeterStep>,
    /// The number of steps that recent figures are of.
    window: usize,
    filter: Filter,
    by: DimensionSet,
}

fn collector(dataset: &Dataset) -> &CollectorState {
    (dataset.collector.as_ref()).expect("a meter follows a collector's snapshots")
}

/// The instant that a snapshot shows. A quiet collector writes nothing, and yet time passes.
fn instant(dataset: &Dataset) -> u64 {
    let (state, now) = (collector(dataset), collector(dataset).now.monotonic);
    (state.status.collector.taken_monotonic_ns).clamp(now.saturating_sub(SECOND), now)
}

impl Meter {
    pub fn new(first: Dataset, window: usize, query: &Query) -> Self {
        Self {
            until_ns: instant(&first),
            latest: Rc::new(first),
            steps: VecDeque::new(),
            window,
            filter: query.filter.clone(),
            by: query.by.clone(),
        }
    }

    fn rows<'a>(&self, groups: &'a Groups) -> Vec<Row<'a>> {
        let admitted = (groups.list.iter()).filter(|group| self.filter.admits_group(group));
        rows::merge_with_running(admitted, &self.by)
    }

    pub fn add(&mut self, new: Dataset) {
        let old = std::mem::replace(&mut self.latest, Rc::new(new));
        let (new, now_ns) = (&self.latest, instant(&self.latest));
        let [before, after] = [&old, new].map(|dataset| &collector(dataset).status.collector);
        let len_ns = now_ns.saturating_sub(self.until_ns);
        // After a crash, the latest figures may be gone again.
        if after.started_ns != before.started_ns || after.serial < before.serial {
            self.until_ns = now_ns;
            return self.steps.clear();
        }
        // Silence from a collector that is not at work does not mean that nothing ran.
        if after.serial == before.serial && (len_ns == 0 || !collector(new).is_current()) {
            return;
        }
        let (added, lost) = match after.resets == before.resets {
            true => (
                &new.groups.since(&old.groups),
                new.gaps.lost.saturating_sub(old.gaps.lost),
            ),
            false => (&new.groups, new.gaps.lost),
        };
        let long = (new.groups.list.iter()).filter(|group| group.stats.has_long_runs());
        let long = AHashSet::from_iter(long.map(|group| group.key().command()));
        // A command's samples may lack the plan or the tags of its calls, so it is judged as a whole.
        let wholes = rows::merge_with_running(&added.list, &DimensionSet::default());
        let is_sampled = |row: &&Row<'_>| {
            row.stats().load_ns(long.contains(&row.command().id)) != row.stats().total_ns
        };
        let sampled =
            AHashSet::from_iter(wholes.iter().filter(is_sampled).map(|row| row.command().id));
        let load_ns = |group: &Group| match sampled.contains(&group.key().command()) {
            true => group.stats.sampled_ns().into(),
            false => group.stats.total_ns,
        };
        let len_ns = len_ns.max(SECOND / 10);
        let mut flow = Flow::of_totals(added.other_totals(), lost, len_ns);
        flow.totals = added.totals();
        for group in (added.list.iter()).filter(|group| !group.key().command().nested) {
            flow.load_ns[usize::from(group.dimensions().is_request())] += load_ns(group);
        }
        let recent = |row: Row<'_>| {
            let (key, load_ns) = (row.key(), row.groups().iter().copied().map(load_ns).sum());
            let stats = row.into_stats();
            (key, Recent { stats, load_ns })
        };
        let rows = Vec::from_iter(self.rows(added).into_iter().map(recent));
        let busy = |(key, row): &(_, Recent)| (*key, row.load_ns as f32 / len_ns as f32);
        let mut busy = Vec::from_iter(rows.iter().map(busy));
        busy.sort_unstable_by_key(|(key, _)| key.halves());
        let busy = busy.into();
        self.steps.truncate(STEPS - 1);
        self.steps.push_front(MeterStep { flow, rows, busy });
        if let Some(left) = self.steps.get_mut(self.window) {
            left.rows = Vec::new();
        }
        self.until_ns = now_ns;
    }

    /// Each of the latest rows, with what it did within the window.
    fn commands(&self) -> Vec<CommandRates> {
        let (dataset, mut index) = (&self.latest, PositionIndex::default());
        let rates = |row: Row<'_>| CommandRates {
            key: row.key(),
            recent: Recent::default(),
            dataset: Rc::clone(dataset),
            position: row.position_in(&dataset.groups),
            sum: row.into_sum(),
        };
        let mut commands = Vec::from_iter(self.rows(&dataset.groups).into_iter().map(rates));
        index.reserve(commands.len());
        for (at, rates) in (0..).zip(&commands) {
            index.insert(index.hash(rates.key.halves()), at);
        }
        for rows in (self.steps.iter().take(self.window)).flat_map(|step| step.rows.chunks(FETCHED))
        {
            // Each pass begins to fetch what the next one reads.
            let hashes = Vec::from_iter(rows.iter().map(|(key, _)| index.hash(key.halves())));
            let likely = hashes.iter().filter_map(|&hash| index.guess(hash));
            likely.for_each(|at| prefetch(&commands[at as usize].key));
            for ((key, row), hash) in rows.iter().zip(hashes) {
                if let Some(at) = index.find(hash, |at| commands[at as usize].key == *key) {
                    let sum = &mut commands[at as usize].recent;
                    sum.stats.merge(&row.stats);
                    sum.load_ns += row.load_ns;
                }
            }
        }
        commands
    }

    pub fn view(&self) -> View {
        let mut recent = Flow::default();
        for MeterStep { flow, .. } in self.steps.iter().take(self.window) {
            recent.totals.add(flow.totals);
            recent.lost = recent.lost.saturating_add(flow.lost);
            recent.len_ns += flow.len_ns;
            recent.load_ns = [0, 1].map(|kind| recent.load_ns[kind] + flow.load_ns[kind]);
        }
        let (dataset, state) = (&self.latest, collector(&self.latest));
        let until_ns = (state.status.collector.taken_ns).saturating_add(state.elapsed_ns());
        let of_requests = dataset.totals.calls > 0 && dataset.totals.statements().calls == 0;
        let load = |MeterStep { flow, .. }: &MeterStep| flow.load(of_requests) as f32;
        let unattributed = self.filter.unattributed(&dataset.groups.list, &self.by);
        let len_ns = until_ns.saturating_sub(dataset.covered.since_ns);
        View {
            commands: self.commands(),
            recent,
            lifetime: Flow::of_totals(dataset.totals, dataset.gaps.lost, len_ns),
            of_requests,
            trend: self.steps.iter().map(load).collect(),
            by: self.by.clone(),
            busy: self
                .steps
                .iter()
                .map(|step| Rc::clone(&step.busy))
                .collect(),
            warnings: Warnings::of(dataset, unattributed),
            filter: self.filter.clone(),
            dataset: Rc::clone(dataset),
        }
    }
}

/// One row's figures within the window, and since the statistics began.
pub struct CommandRates {
    pub key: GroupKey,
    recent: Recent,
    dataset: Rc<Dataset>,
    /// Where its first group is in the dataset.
    position: usize,
    /// The figures of all its groups, if there are several.
    sum: Option<Box<Stats>>,
}

impl CommandRates {
    fn first_group(&self) -> &Group {
        &self.dataset.groups.list[self.position]
    }

    pub fn is_request(&self) -> bool {
        self.first_group().dimensions().is_request()
    }

    /// Its time. Within the window, that includes runs that have not finished.
    pub fn load_ns(&self, lifetime: bool) -> u128 {
        match lifetime {
            true => self.stats(true).total_ns,
            false => self.recent.load_ns,
        }
    }

    pub fn command(&self) -> &Arc<Command> {
        self.first_group().command()
    }

    pub fn stats(&self, lifetime: bool) -> &Stats {
        match lifetime {
            true => self.sum.as_deref().unwrap_or(&self.first_group().stats),
            false => &self.recent.stats,
        }
    }
}

/// The figures of one refresh. A pause keeps them, while the meter goes on.
pub struct View {
    pub dataset: Rc<Dataset>,
    pub commands: Vec<CommandRates>,
    /// Its length is 0 until two snapshots have been compared.
    pub recent: Flow,
    pub lifetime: Flow,
    /// Whether the heading is of requests, since there is no statement.
    pub of_requests: bool,
    /// The heading's load, step by step, the newest first.
    pub trend: Vec<f32>,
    busy: Vec<Busy>,
    pub warnings: Warnings,
    pub filter: Filter,
    pub by: DimensionSet,
}

impl View {
    pub fn collector(&self) -> &CollectorState {
        collector(&self.dataset)
    }

    pub fn flow(&self, lifetime: bool) -> Flow {
        if lifetime { self.lifetime } else { self.recent }
    }

    pub fn labels<'a>(&'a self, rates: &'a CommandRates) -> Labels<'a> {
        Labels::new(rates.first_group().dimensions(), &self.by)
    }

    /// All that a row has counted since the statistics began.
    pub fn row_of(&self, rates: &CommandRates) -> Option<Row<'_>> {
        let own = (self.dataset.groups.list.iter())
            .filter(|group| group.key().command() == rates.key.command())
            .filter(|group| self.filter.admits_group(group));
        let mut rows = rows::merge_with_running(own, &self.by).into_iter();
        rows.find(|row| row.key() == rates.key)
    }

    /// As `trend`, for one row.
    pub fn trend_of(&self, key: GroupKey) -> Vec<f32> {
        let within = |step: &Busy| {
            let at = step.binary_search_by_key(&key.halves(), |(key, _)| key.halves());
            Some(step[at.ok()?].1)
        };
        self.busy
            .iter()
            .map(|step| within(step).unwrap_or(0.0))
            .collect()
    }
}
