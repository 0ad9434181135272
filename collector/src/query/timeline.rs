//! The period that a dataset is of, step by step from its collector's history or its fleet.

use anyhow::anyhow;
use serde::Serialize;

use super::collector::Origin;
use super::filter::Unattributed;
use super::{Dataset, Scope, Warnings};
use crate::model::value::{Millis, Time};
use crate::model::{CommandId, Group, GroupName, Range, Stats, Steps, Totals};
use crate::store::clickhouse::SeriesOf;
use crate::store::history::{Absent, History, Series};
use crate::sys::clock::SECOND;

/// The lengths of a step, in seconds. History rounds one up to what it has.
const STEP_LENGTHS: [u64; 15] = [
    1, 2, 5, 10, 30, 60, 120, 300, 900, 1800, 3600, 7200, 21_600, 43_200, 86_400,
];
/// The most steps in JSON.
pub const STEPS: u64 = 130;

pub struct Period<'a> {
    pub dataset: &'a Dataset,
    range: Range,
    /// Or why there is none. The statistics since they began need no history.
    history: anyhow::Result<History>,
}

/// What every document about a period starts with.
#[derive(Serialize)]
pub struct Heading {
    collector: Origin,
    period: Bounds,
    pub warnings: Warnings,
}

#[derive(Serialize)]
struct Bounds {
    since: Time,
    until: Time,
}

/// Step `i` lasts from `edges[i]` to `edges[i + 1]`.
#[derive(Clone, Default, Serialize)]
pub struct Timeline {
    pub edges: Vec<Time>,
    unavailable: Option<String>,
    /// There is history, and it cannot be read.
    #[serde(skip)]
    failed: bool,
}

/// The totals of each step, as JSON has them.
#[derive(Default, Serialize)]
pub(super) struct StepTotals {
    calls: Vec<u64>,
    errors: Vec<u64>,
    total_ms: Vec<Millis>,
}

impl FromIterator<Totals> for StepTotals {
    fn from_iter<I: IntoIterator<Item = Totals>>(totals: I) -> Self {
        let mut steps = Self::default();
        for step in totals {
            steps.calls.push(step.calls);
            steps.errors.push(step.errors);
            steps.total_ms.push(step.total_ns.into());
        }
        steps
    }
}

/// Some sums over time, each under a name.
#[derive(Default, Serialize)]
pub struct Lines<T> {
    #[serde(flatten)]
    pub timeline: Timeline,
    pub lines: Vec<Line<T>>,
}

#[derive(Serialize)]
pub struct Line<T> {
    pub name: String,
    /// One for each step.
    pub values: Vec<T>,
}

impl<'a> Period<'a> {
    pub fn of(dataset: &'a Dataset) -> Self {
        Self {
            dataset,
            range: match dataset.scope {
                Scope::History { asked, .. } => asked,
                _ => Range::since(dataset.covered.since_ns),
            },
            history: match dataset.live_source() {
                Some(collector) => History::open(&collector.dir, &collector.status),
                None => Err(anyhow!("these figures come without a collector's history")),
            },
        }
    }

    pub(super) fn heading(&self, timeline: &Timeline, unattributed: Unattributed) -> Heading {
        let mut warnings = Warnings::of(self.dataset, unattributed);
        if let Some(error) = timeline.unavailable.as_ref().filter(|_| timeline.failed) {
            warnings.add("history_error", format!("there is no trend: {error}"));
        }
        Heading {
            collector: self.dataset.origin(),
            period: Bounds {
                since: Time(self.dataset.covered.since_ns),
                until: Time(self.dataset.covered.until_ns),
            },
            warnings,
        }
    }

    /// Has `take` add the sums of every part to its step, of which there are about `most` or fewer.
    /// Of those sums, only the calls, time, errors and waits are known. `classify` says what `take`
    /// is told of a part, or leaves it out. A fleet can give only the parts that `of` asks for.
    pub(super) fn sums<Class: Copy, Step: Clone + Default>(
        &self,
        (most, of): (u64, Option<SeriesOf>),
        mut classify: impl FnMut(GroupName<'_>) -> Option<Class>,
        mut take: impl FnMut(&mut Step, Class, &Stats),
    ) -> (Timeline, Vec<Step>) {
        self.or_unavailable(match of.zip(self.fleet_steps(most)) {
            Some((of, steps)) => self.of_fleet(steps, of, |step, is_other, group| {
                let command = group.name().command.filter(|_| !is_other);
                let class = classify(GroupName {
                    command,
                    ..group.name()
                });
                class
                    .into_iter()
                    .for_each(|class| take(step, class, &group.stats));
            }),
            None => self.of_history(most, |history, series, steps| {
                history.each_sum(series, classify, |at, class, stats| {
                    take(&mut steps[at], class, stats)
                })
            }),
        })
    }

    /// Has `take` add each part of one command to its step, with all its figures.
    pub(super) fn parts<Step: Clone + Default>(
        &self,
        most: u64,
        id: CommandId,
        mut take: impl FnMut(&mut Step, &Group),
    ) -> (Timeline, Vec<Step>) {
        self.or_unavailable(match self.fleet_steps(most) {
            Some(steps) => self.of_fleet(steps, SeriesOf::Command(id), |step, _, group| {
                take(step, group)
            }),
            None => self.of_history(most, |history, series, steps| {
                history.each_part(series, id, |at, part| take(&mut steps[at], part))
            }),
        })
    }

    fn fleet_steps(&self, most: u64) -> Option<Steps> {
        let Scope::Fleet { hosts, .. } = &self.dataset.scope else {
            return None;
        };
        // A fleet's rows know only the second in which their period starts.
        let unit_ns = hosts.periods.as_ref()?.longest_ns.next_multiple_of(SECOND);
        let covered = self.dataset.covered;
        Some(Steps::new(
            covered,
            step_of_at_least(covered.len_ns() / most),
            unit_ns,
        ))
    }

    fn of_fleet<Step: Clone + Default>(
        &self,
        steps: Steps,
        of: SeriesOf,
        mut take: impl FnMut(&mut Step, bool, &Group),
    ) -> Result<(Steps, Vec<Step>), Timeline> {
        let mut sums = vec![Step::default(); steps.len()];
        if let Scope::Fleet { fleet, hosts, .. } = &self.dataset.scope
            && let Some(periods) = &hosts.periods
        {
            let groups = fleet
                .series(periods, steps, of)
                .map_err(|error| Timeline::without(&error, true))?;
            (groups.iter())
                .for_each(|(at, is_other, group)| take(&mut sums[*at], *is_other, group));
        }
        Ok((steps, sums))
    }

    fn of_history<Step: Clone + Default>(
        &self,
        most: u64,
        read: impl FnOnce(&History, &Series, &mut [Step]) -> anyhow::Result<()>,
    ) -> Result<(Steps, Vec<Step>), Timeline> {
        let is_live = self.dataset.live_source().is_some();
        let without =
            |error: &anyhow::Error| Timeline::without(error, is_live && !error.is::<Absent>());
        let history = self.history.as_ref().map_err(without)?;
        let read = || {
            // The statistics may be far older than their history.
            let len_ns = self.range.within(history.extent()?).len_ns();
            let series = history.series(self.range, step_of_at_least(len_ns / most))?;
            let mut sums = vec![Step::default(); series.steps.len()];
            read(history, &series, &mut sums).map(|()| (series.steps, sums))
        };
        read().map_err(|error| without(&error))
    }

    /// If the steps cannot be had, the dataset's figures still stand.
    fn or_unavailable<Step>(
        &self,
        read: Result<(Steps, Vec<Step>), Timeline>,
    ) -> (Timeline, Vec<Step>) {
        let timeline = |steps: Steps| Timeline {
            edges: steps.edges().map(Time).collect(),
            ..Timeline::default()
        };
        read.map_or_else(
            |without| (without, Vec::new()),
            |(steps, sums)| (timeline(steps), sums),
        )
    }
}

fn step_of_at_least(ns: u64) -> u64 {
    let mut lengths = STEP_LENGTHS.into_iter().map(|seconds| seconds * SECOND);
    let days = ns.next_multiple_of(86_400 * SECOND);
    lengths.find(|step| *step >= ns).unwrap_or(days)
}

impl Timeline {
    fn without(error: &anyhow::Error, failed: bool) -> Self {
        Self {
            edges: Vec::new(),
            unavailable: Some(format!("{error:#}")),
            failed,
        }
    }
}

impl<T> Lines<T> {
    /// A line for each of `names`, with its `value` in each step.
    pub(super) fn new<'a>(
        (timeline, steps): (Timeline, Vec<Stats>),
        names: impl Iterator<Item = &'a str>,
        value: impl Fn(&Stats, &str) -> T,
    ) -> Self {
        let line = |name: &str| Line {
            name: name.into(),
            values: steps.iter().map(|step| value(step, name)).collect(),
        };
        let lines = names.map(line).collect();
        Self { timeline, lines }
    }

    /// These lines in another unit.
    pub(super) fn map<U>(&self, convert: fn(T) -> U) -> Lines<U>
    where
        T: Copy,
    {
        let line = |line: &Line<T>| Line {
            name: line.name.clone(),
            values: line.values.iter().copied().map(convert).collect(),
        };
        Lines {
            timeline: self.timeline.clone(),
            lines: self.lines.iter().map(line).collect(),
        }
    }
}
