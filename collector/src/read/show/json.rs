//! One command as JSON: its object in a report, and more. As CSV, its histogram.

use serde::Serialize;

use super::Details;
use crate::read::print;
use crate::read::print::value::{Millis, Time};
use crate::read::reading::Origin;
use crate::read::report::json::{Command, command};
use crate::read::scope::Bounds;
use crate::read::warnings::Warnings;

#[derive(Serialize)]
struct Document<'a> {
    collector: Origin,
    window: Option<Bounds>,
    #[serde(flatten)]
    command: Command<'a>,
    histogram: Vec<Bucket>,
    groups: Vec<Group<'a>>,
    trend: Option<Trend>,
    warnings: &'a Warnings,
}

#[derive(Serialize)]
struct Bucket {
    over_ms: Millis,
    up_to_ms: Millis,
    calls: u64,
}

#[derive(Serialize)]
struct Group<'a> {
    service: Option<&'a str>,
    database: Option<&'a str>,
    user: Option<&'a str>,
    calls: u64,
    errors: u64,
    total_ms: Millis,
    p99_ms: Millis,
}

#[derive(Serialize)]
struct Trend {
    step_ms: Millis,
    steps: Vec<Step>,
}

#[derive(Serialize)]
struct Step {
    start: Time,
    covered_ms: Millis,
    calls: u64,
    errors: u64,
    total_ms: Millis,
}

fn histogram(details: &Details<'_>) -> Vec<Bucket> {
    let buckets = details.row.stats.histogram.buckets().map(|it| Bucket {
        over_ms: it.lower_ns().into(),
        up_to_ms: it.upper_ns().into(),
        calls: it.count,
    });
    buckets.collect()
}

pub fn document(details: &Details<'_>, warnings: &Warnings) -> anyhow::Result<String> {
    let groups = details.groups.iter().map(|row| {
        let [service, database, user] = row.key.labels;
        Group {
            service,
            database,
            user,
            calls: row.stats.calls,
            errors: row.stats.errors,
            total_ms: row.stats.total_ns.into(),
            p99_ms: row.stats.percentile_ns(99.0).round().into(),
        }
    });
    let trend = details.trend.as_ref().map(|series| {
        let steps = series.lines[0].iter().enumerate().map(|(at, load)| Step {
            start: Time(series.start_ns + at as u64 * series.step_ns),
            covered_ms: series.covered_ns(at).into(),
            calls: load.calls,
            errors: load.errors,
            total_ms: load.total_ns.into(),
        });
        Trend {
            step_ms: series.step_ns.into(),
            steps: steps.collect(),
        }
    });
    print::json(&Document {
        collector: details.reading.origin(),
        window: details.reading.bounds(),
        command: command(&details.row),
        histogram: histogram(details),
        groups: groups.collect(),
        trend,
        warnings,
    })
}

pub fn csv(details: &Details<'_>) -> anyhow::Result<String> {
    print::csv(&["over_ms", "up_to_ms", "calls"], &histogram(details))
}
