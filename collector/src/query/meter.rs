//! Rates for a live view. It remembers the latest steps, each of which is what one snapshot added
//! to the one before.

use std::collections::VecDeque;
use std::rc::Rc;
use std::sync::Arc;

use ahash::AHashMap;

use super::{CollectorState, Dataset, Filter, Row, Warnings, rows};
use crate::model::{Command, CommandId, DimensionSet, Group, Groups, Stats, Totals};
use crate::sys::clock::SECOND;

/// How far back a sparkline or a window can reach.
pub const STEPS: usize = 120;

/// The figures of the whole collector over a length of time.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Flow {
    pub totals: Totals,
    pub lost: u64,
    pub len_ns: u64,
}

/// Each command's time for each unit of time, sorted by command.
type Busy = Rc<[(CommandId, f32)]>;

struct Step {
    flow: Flow,
    /// Emptied once the step has left the window.
    stats: Vec<(CommandId, Stats)>,
    busy: Busy,
}

pub struct Meter {
    latest: Rc<Dataset>,
    /// Up to when the steps reach, on the monotonic clock.
    until_ns: u64,
    /// The newest first.
    steps: VecDeque<Step>,
    /// The number of steps that recent figures are of.
    window: usize,
    filter: Filter,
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
    pub fn new(first: Dataset, window: usize, filter: Filter) -> Self {
        Self {
            until_ns: instant(&first),
            latest: Rc::new(first),
            steps: VecDeque::new(),
            window,
            filter,
        }
    }

    fn rows<'a>(&self, groups: &'a Groups) -> Vec<Row<'a>> {
        let admitted = (groups.list.iter()).filter(|group| self.filter.admits_group(group));
        rows::merge(admitted, &DimensionSet::default())
    }

    pub fn add(&mut self, new: Dataset) {
        let old = std::mem::replace(&mut self.latest, Rc::new(new));
        let (new, now_ns) = (&self.latest, instant(&self.latest));
        let [before, after] = [&old, new].map(|one| &collector(one).status.collector);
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
        let flow = Flow {
            totals: added.totals(),
            lost,
            len_ns: len_ns.max(SECOND / 10),
        };
        let rows = self.rows(added).into_iter();
        let mut stats: Vec<_> = rows
            .map(|row| (row.key().command(), row.into_stats()))
            .collect();
        stats.sort_unstable_by_key(|(id, _)| *id);
        let busy = |(id, stats): &(_, Stats)| (*id, stats.total_ns as f32 / flow.len_ns as f32);
        let busy = stats.iter().map(busy).collect();
        self.steps.truncate(STEPS - 1);
        self.steps.push_front(Step { flow, stats, busy });
        if let Some(left) = self.steps.get_mut(self.window) {
            left.stats = Vec::new();
        }
        self.until_ns = now_ns;
    }

    pub fn view(&self) -> View {
        let (mut recent, mut by_command) = (Flow::default(), AHashMap::<_, Box<Stats>>::new());
        for Step { flow, stats, .. } in self.steps.iter().take(self.window) {
            recent.totals.add(flow.totals);
            recent.lost = recent.lost.saturating_add(flow.lost);
            recent.len_ns += flow.len_ns;
            (stats.iter()).for_each(|(id, stats)| by_command.entry(*id).or_default().merge(stats));
        }
        let (dataset, state) = (&self.latest, collector(&self.latest));
        let rows = self
            .rows(&dataset.groups)
            .into_iter()
            .map(|row| CommandRates {
                recent: by_command.remove(&row.key().command()),
                dataset: Rc::clone(dataset),
                position: row.position_in(&dataset.groups),
                sum: row.into_sum(),
            });
        let until_ns = (state.status.collector.taken_ns).saturating_add(state.elapsed_ns());
        let load = |Step { flow, .. }: &Step| flow.totals.total_ns as f32 / flow.len_ns as f32;
        let unattributed =
            (self.filter).unattributed(&dataset.groups.list, &DimensionSet::default());
        View {
            commands: rows.collect(),
            recent,
            lifetime: Flow {
                totals: dataset.totals,
                lost: dataset.gaps.lost,
                len_ns: until_ns.saturating_sub(dataset.covered.since_ns),
            },
            trend: self.steps.iter().map(load).collect(),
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

/// One command's figures within the window, and since the statistics began.
pub struct CommandRates {
    recent: Option<Box<Stats>>,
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

    pub fn id(&self) -> CommandId {
        self.first_group().key().command()
    }

    pub fn command(&self) -> &Arc<Command> {
        self.first_group().command()
    }

    pub fn stats(&self, lifetime: bool) -> &Stats {
        static NONE: std::sync::LazyLock<Stats> = std::sync::LazyLock::new(Stats::default);
        match lifetime {
            true => self.sum.as_deref().unwrap_or(&self.first_group().stats),
            false => self.recent.as_deref().unwrap_or_else(|| &NONE),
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
    /// The time of all commands for each unit of time, step by step, the newest first.
    pub trend: Vec<f32>,
    busy: Vec<Busy>,
    pub warnings: Warnings,
    pub filter: Filter,
}

impl View {
    pub fn collector(&self) -> &CollectorState {
        collector(&self.dataset)
    }

    pub fn flow(&self, lifetime: bool) -> Flow {
        if lifetime { self.lifetime } else { self.recent }
    }

    /// As `trend`, for one command.
    pub fn trend_of(&self, id: CommandId) -> Vec<f32> {
        let within = |step: &Busy| Some(step[step.binary_search_by_key(&id, |one| one.0).ok()?].1);
        self.busy
            .iter()
            .map(|step| within(step).unwrap_or(0.0))
            .collect()
    }
}
