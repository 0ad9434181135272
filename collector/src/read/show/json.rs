//! One command as JSON: its object in a report, and more. As CSV, its histogram.

use cmdstat_protocol::snapshot::Stats;
use serde::{Serialize, Serializer};

use super::Details;
use crate::history::read::Load;
use crate::read::labels::Labels;
use crate::read::period::{Heading, Steps, Timeline};
use crate::read::print;
use crate::read::print::value::Millis;
use crate::read::report::json::{Command, Figures, command};
use crate::read::scope::Bounds;

#[derive(Serialize)]
struct Document<'a> {
    #[serde(flatten)]
    heading: &'a Heading,
    window: Option<Bounds>,
    #[serde(flatten)]
    command: Option<Command<'a>>,
    all_commands_ms: Millis,
    histogram: Vec<Bucket>,
    groups: Vec<Group<'a>>,
    trend: Trend<'a>,
}

#[derive(Serialize)]
struct Bucket {
    lower_ms: Millis,
    upper_ms: Millis,
    calls: u64,
}

#[derive(Serialize)]
struct Group<'a> {
    #[serde(flatten)]
    labels: Labels<'a>,
    #[serde(flatten)]
    figures: Figures,
}

#[derive(Serialize)]
struct Trend<'a> {
    #[serde(flatten)]
    timeline: &'a Timeline,
    #[serde(flatten)]
    steps: Steps,
    p50_ms: Vec<Option<Millis>>,
    p95_ms: Vec<Option<Millis>>,
    p99_ms: Vec<Option<Millis>>,
}

fn histogram(details: &Details<'_>) -> Vec<Bucket> {
    let buckets = (details.row.iter()).flat_map(|row| row.stats.histogram.buckets());
    let buckets = buckets.map(|it| Bucket {
        lower_ms: it.lower_ns().into(),
        upper_ms: it.upper_ns().into(),
        calls: it.count,
    });
    buckets.collect()
}

fn trend<'a>(details: &'a Details<'_>) -> Trend<'a> {
    let percentile = |percent| {
        let of = |it: &Stats| (it.calls > 0).then(|| it.percentile_ns(percent).round().into());
        details.steps.iter().map(of).collect()
    };
    Trend {
        timeline: &details.timeline,
        steps: details.steps.iter().map(Load::of).collect(),
        p50_ms: percentile(50.0),
        p95_ms: percentile(95.0),
        p99_ms: percentile(99.0),
    }
}

impl Serialize for Details<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let groups = self.groups.iter().map(|row| Group {
            labels: row.key.labels,
            figures: Figures::of(&row.stats),
        });
        let document = Document {
            heading: &self.heading,
            window: self.reading.bounds(),
            command: self.row.as_ref().map(command),
            all_commands_ms: self.reading.snapshot.total_ns().into(),
            histogram: histogram(self),
            groups: groups.collect(),
            trend: trend(self),
        };
        document.serialize(serializer)
    }
}

pub fn csv(details: &Details<'_>) -> anyhow::Result<String> {
    print::csv(&["lower_ms", "upper_ms", "calls"], &histogram(details))
}
