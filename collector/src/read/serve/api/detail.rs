//! One command in full: its figures, its groups, its histogram and its trend.

use cmdstat_protocol::snapshot::Stats;
use serde::Serialize;
use serde_json::value::{RawValue, to_raw_value};

use super::period::{Heading, Period, Steps, Timeline};
use crate::history::read::{Line, Load};
use crate::read::print::value::Millis;
use crate::read::report;
use crate::read::rows::{self, Label, Row, Sort};

const MAX_GROUPS: usize = 100;

#[derive(Serialize)]
pub struct Detail {
    #[serde(flatten)]
    heading: Heading,
    /// Of all commands.
    total_ms: Millis,
    command: Option<Box<RawValue>>,
    groups: Vec<Box<RawValue>>,
    groups_omitted: usize,
    histogram: Vec<Bucket>,
    trend: Trend,
}

#[derive(Serialize)]
struct Bucket {
    lower_ms: Millis,
    upper_ms: Millis,
    calls: u64,
}

#[derive(Serialize)]
struct Trend {
    #[serde(flatten)]
    timeline: Timeline,
    #[serde(flatten)]
    steps: Steps,
    p50_ms: Vec<Option<Millis>>,
    p95_ms: Vec<Option<Millis>>,
    p99_ms: Vec<Option<Millis>>,
}

impl Detail {
    pub fn new(period: &Period, line: Line, args: &report::Args) -> anyhow::Result<Self> {
        let (snapshot, subject) = (&period.reading.snapshot, args.filter.subject());
        let own = snapshot.groups.iter().filter(|it| Line::of(it) == line);
        let own = own.filter(|it| subject.admits_labels([&it.service, &it.database, &it.user]));
        // Runs of which only the start arrived can share a fingerprint with whole ones.
        let whole = rows::merge(own.clone(), &[]).into_iter().reduce(|a, b| {
            let (mut first, second) = if a.key < b.key { (a, b) } else { (b, a) };
            first.stats.to_mut().merge(&second.stats);
            first
        });
        let mut groups = rows::merge(own, &Label::ALL);
        rows::sort(&mut groups, Sort::Total);
        let omitted = groups.split_off(groups.len().min(MAX_GROUPS));
        // The text may be 64 KiB long, and stands in `command`.
        groups.iter_mut().for_each(|row| row.command = "");

        let buckets = whole.iter().flat_map(|row| row.stats.histogram.buckets());
        let buckets = buckets.map(|bucket| Bucket {
            lower_ms: bucket.lower_ns().into(),
            upper_ms: bucket.upper_ns().into(),
            calls: bucket.count,
        });
        let json = |row: &Row<'_>| to_raw_value(&report::json::command(row));
        let (timeline, steps) = period.trend(line, args)?;
        Ok(Self {
            heading: period.heading(),
            total_ms: snapshot.total_ns().into(),
            command: whole.as_ref().map(json).transpose()?,
            groups: groups.iter().map(json).collect::<Result<_, _>>()?,
            groups_omitted: omitted.len(),
            histogram: buckets.collect(),
            trend: Trend::new(timeline, &steps),
        })
    }
}

impl Trend {
    fn new(timeline: Timeline, steps: &[Stats]) -> Self {
        let percentile = |percent| {
            let of = |it: &Stats| (it.calls > 0).then(|| it.percentile_ns(percent).round().into());
            steps.iter().map(of).collect()
        };
        let load = |it: &Stats| Load {
            calls: it.calls,
            errors: it.errors,
            total_ns: it.total_ns,
        };
        Self {
            timeline,
            steps: steps.iter().map(load).collect(),
            p50_ms: percentile(50.0),
            p95_ms: percentile(95.0),
            p99_ms: percentile(99.0),
        }
    }
}
