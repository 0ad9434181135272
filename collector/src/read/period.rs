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

    pub fn heading(&self) -> Heading {
        let (covered, mut warnings) = (self.reading.covered(), Warnings::of(self.reading));
        if let Err(error) = &self.history
            && self.reading.condition != Condition::Saved
            && !error.is::<Absent>()
        {
            warnings.add("history_error", format!("there is no trend: {error:#}"));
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

    pub fn series(&self, lines: &[Line], subject: &Subject) -> anyhow::Result<(Timeline, Series)> {
        let admits = |labels: [&str; 3]| subject.admits_labels(labels);
        let series = match &self.history {
            Ok(it) => it.series(self.range, self.step_ns(it, STEPS)?, lines, admits)?,
            Err(_) => Series::default(),
        };
        Ok((self.timeline(&series), series))
    }

    /// One command's figures, in about `most` steps or fewer.
    pub fn trend(
        &self,
        line: Line,
        subject: &Subject,
        most: u64,
    ) -> anyhow::Result<(Timeline, Vec<Stats>)> {
        let admits = |labels: [&str; 3]| subject.admits_labels(labels);
        let (series, steps) = match &self.history {
            Ok(it) => it.trend(self.range, self.step_ns(it, most)?, line, admits)?,
            Err(_) => Default::default(),
        };
        Ok((self.timeline(&series), steps))
    }

    fn step_ns(&self, history: &History, most: u64) -> anyhow::Result<u64> {
        // The statistics may be far older than their history.
        let least = self.range.within(history.extent()?).len_ns() / most;
        let mut lengths = STEP_LENGTHS.into_iter().map(|seconds| seconds * SECOND);
        let days = least.next_multiple_of(86_400 * SECOND);
        Ok(lengths.find(|step| *step >= least).unwrap_or(days))
    }

    fn timeline(&self, series: &Series) -> Timeline {
        let Range { since_ns, until_ns } = series.covered;
        let edge = |step: u64| (series.start_ns + step * series.step_ns).clamp(since_ns, until_ns);
        let edges = (0..=series.total.len() as u64).map(edge).map(Time);
        Timeline {
            edges: edges.filter(|_| self.history.is_ok()).collect(),
            unavailable: self.history.as_ref().err().map(|it| format!("{it:#}")),
        }
    }
}
