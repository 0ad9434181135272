//! The period that a dataset is of, step by step from its collector's history.

use anyhow::anyhow;
use serde::Serialize;

use super::collector::Origin;
use super::filter::Unattributed;
use super::{Dataset, Filter, Scope, Warnings};
use crate::model::value::{Millis, Time};
use crate::model::{CommandId, Range, Stats, Totals};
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
#[derive(Default, Serialize)]
pub struct Timeline {
    pub edges: Vec<Time>,
    unavailable: Option<String>,
    /// There is history, and it cannot be read.
    #[serde(skip)]
    failed: bool,
}

/// The totals of each step, as JSON has them.
#[derive(Default, Serialize)]
pub(super) struct Steps {
    calls: Vec<u64>,
    errors: Vec<u64>,
    total_ms: Vec<Millis>,
}

impl FromIterator<Totals> for Steps {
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

    /// The totals of each step, in all and for some commands. Of `filter`, only the values count.
    pub(super) fn series(&self, commands: &[CommandId], filter: &Filter) -> (Timeline, Series) {
        self.in_steps(STEPS, |history, step_ns| {
            let admits = |dimensions: &_| filter.admits_dimensions(dimensions);
            let series = history.series(self.range, step_ns, commands, &admits)?;
            Ok((Timeline::of(&series), series))
        })
    }

    /// One command's figures, in about `most` steps or fewer.
    pub(super) fn trend(
        &self,
        id: CommandId,
        filter: &Filter,
        most: u64,
    ) -> (Timeline, Vec<Stats>) {
        self.in_steps(most, |history, step_ns| {
            let admits = |dimensions: &_| filter.admits_dimensions(dimensions);
            let (series, steps) = history.trend(self.range, step_ns, id, &admits)?;
            Ok((Timeline::of(&series), steps))
        })
    }

    /// `read` gets the length of a step. If history fails, the dataset's figures still stand.
    fn in_steps<T: Default>(
        &self,
        most: u64,
        read: impl FnOnce(&History, u64) -> anyhow::Result<(Timeline, T)>,
    ) -> (Timeline, T) {
        let without = |error: &anyhow::Error| {
            let timeline = Timeline {
                edges: Vec::new(),
                unavailable: Some(format!("{error:#}")),
                failed: self.dataset.live_source().is_some() && !error.is::<Absent>(),
            };
            (timeline, T::default())
        };
        let history = match &self.history {
            Ok(history) => history,
            Err(error) => return without(error),
        };
        // The statistics may be far older than their history.
        let step_ns = |known| step_of_at_least(self.range.within(known).len_ns() / most);
        let steps = (history.extent()).and_then(|known| read(history, step_ns(known)));
        steps.unwrap_or_else(|error| without(&error))
    }
}

fn step_of_at_least(ns: u64) -> u64 {
    let mut lengths = STEP_LENGTHS.into_iter().map(|seconds| seconds * SECOND);
    let days = ns.next_multiple_of(86_400 * SECOND);
    lengths.find(|step| *step >= ns).unwrap_or(days)
}

impl Timeline {
    fn of(series: &Series) -> Self {
        let Range { since_ns, until_ns } = series.covered;
        let edge = |step: u64| (series.start_ns + step * series.step_ns).clamp(since_ns, until_ns);
        Self {
            edges: (0..=series.total.len() as u64)
                .map(edge)
                .map(Time)
                .collect(),
            ..Self::default()
        }
    }
}
