//! The period that a reading is of, step by step from its history.

use anyhow::anyhow;
use cmdstat_protocol::snapshot::Stats;
use serde::Serialize;

use super::print::value::{Millis, Time};
use super::reading::{Condition, Origin, Reading};
use super::rows::Subject;
use super::scope::Scope;
use super::warnings::Warnings;
use crate::history::read::{Absent, History, Line, Load, Range, Series};
use crate::sys::clock::SECOND;

/// The lengths of a step, in seconds. History rounds one up to what it has.
const STEP_LENGTHS: [u64; 15] = [
    1, 2, 5, 10, 30, 60, 120, 300, 900, 1800, 3600, 7200, 21_600, 43_200, 86_400,
];
/// The most steps in JSON.
pub const STEPS: u64 = 130;

pub struct Period<'a> {
    pub reading: &'a Reading,
    /// Set if `reading` is of a window.
    latest: Option<Reading>,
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
#[derive(Serialize)]
pub struct Timeline {
    pub edges: Vec<Time>,
    unavailable: Option<String>,
    /// There is history, and it cannot be read.
    #[serde(skip)]
    failed: bool,
}

#[derive(Default, Serialize)]
pub struct Steps {
    calls: Vec<u64>,
    errors: Vec<u64>,
    total_ms: Vec<Millis>,
}

impl FromIterator<Load> for Steps {
    fn from_iter<I: IntoIterator<Item = Load>>(loads: I) -> Self {
        let mut steps = Self::default();
        for load in loads {
            steps.calls.push(load.calls);
            steps.errors.push(load.errors);
            steps.total_ms.push(load.total_ns.into());
        }
        steps
    }
}

impl<'a> Period<'a> {
    pub fn of(reading: &'a Reading) -> anyhow::Result<Self> {
        let here = reading.condition != Condition::Saved;
        let (range, latest) = match reading.scope {
            Scope::Window { asked, .. } if here => {
                (asked, Some(Reading::take(reading.dir.clone())?))
            }
            _ => (Range::since(reading.snapshot.collector.since_ns), None),
        };
        let history = match here {
            true => History::open(&reading.dir, &latest.as_ref().unwrap_or(reading).snapshot),
            false => Err(anyhow!("these figures come without a collector's history")),
        };
        Ok(Self {
            reading,
            latest,
            range,
            history,
        })
    }

    /// The snapshot itself, with its backends and senders.
    pub fn latest(&self) -> &Reading {
        self.latest.as_ref().unwrap_or(self.reading)
    }

    pub fn heading(&self, timeline: &Timeline) -> Heading {
        let (covered, mut warnings) = (self.reading.covered(), Warnings::of(self.reading));
        if let Some(error) = timeline.unavailable.as_ref().filter(|_| timeline.failed) {
            warnings.add("history_error", format!("there is no trend: {error}"));
        }
        Heading {
            collector: self.reading.origin(),
            period: Bounds {
                since: Time(covered.since_ns),
                until: Time(covered.until_ns),
            },
            warnings,
        }
    }

    pub fn series(&self, lines: &[Line], subject: &Subject) -> (Timeline, Series) {
        self.in_steps(STEPS, |history, step_ns| {
            let series =
                history.series(self.range, step_ns, lines, |it| subject.admits_labels(it))?;
            Ok((Timeline::of(&series), series))
        })
    }

    /// One command's figures, in about `most` steps or fewer.
    pub fn trend(&self, line: Line, subject: &Subject, most: u64) -> (Timeline, Vec<Stats>) {
        self.in_steps(most, |history, step_ns| {
            let (series, steps) =
                history.trend(self.range, step_ns, line, |it| subject.admits_labels(it))?;
            Ok((Timeline::of(&series), steps))
        })
    }

    /// `read` gets the length of a step. If history fails, the reading's figures still stand.
    fn in_steps<T: Default>(
        &self,
        most: u64,
        read: impl FnOnce(&History, u64) -> anyhow::Result<(Timeline, T)>,
    ) -> (Timeline, T) {
        let without = |error: &anyhow::Error| {
            let timeline = Timeline {
                edges: Vec::new(),
                unavailable: Some(format!("{error:#}")),
                failed: self.reading.condition != Condition::Saved && !error.is::<Absent>(),
            };
            (timeline, T::default())
        };
        let history = match &self.history {
            Ok(history) => history,
            Err(error) => return without(error),
        };
        // The statistics may be far older than their history.
        let step_ns = |known| step_of_at_least(self.range.within(known).len_ns() / most);
        let steps = history.extent().and_then(|it| read(history, step_ns(it)));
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
            unavailable: None,
            failed: false,
        }
    }
}
