//! A report as JSON, and as CSV made of the same fields.

use std::collections::BTreeMap;

use cmdstat_protocol::snapshot::Stats;
use serde::Serialize;

use super::Report;
use crate::read::labels::{By, Labels};
use crate::read::print;
use crate::read::print::value::{Fingerprint, Millis, Time, known};
use crate::read::reading::Origin;
use crate::read::rows::{Omitted, Row, Sum};
use crate::read::scope::Bounds;
use crate::read::warnings::Warnings;

#[derive(Serialize)]
struct Document<'a> {
    collector: Origin,
    window: Option<Bounds>,
    totals: Totals,
    other: Part,
    omitted: Omissions,
    commands: Vec<Command<'a>>,
    warnings: &'a Warnings,
}

#[derive(Serialize)]
struct Part {
    calls: u64,
    nested_calls: u64,
    errors: u64,
    rows: u64,
    total_ms: Millis,
}

#[derive(Serialize)]
struct Totals {
    #[serde(flatten)]
    part: Part,
    lost: u64,
}

#[derive(Serialize)]
struct Omissions {
    by_filter: Omission,
    by_limit: Omission,
}

#[derive(Serialize)]
struct Omission {
    commands: u64,
    #[serde(flatten)]
    part: Part,
}

#[derive(Serialize)]
pub struct Command<'a> {
    fingerprint: Fingerprint,
    command: &'a str,
    #[serde(flatten)]
    labels: Labels<'a>,
    #[serde(flatten)]
    figures: Figures,
    nested: bool,
    incomplete: bool,
    cut: bool,
    first_seen: Time,
    last_seen: Time,
    /// Signed, as PostgreSQL shows it, and a string, since many parsers round large numbers.
    query_id: Option<String>,
    errors_by_code: BTreeMap<&'a str, u64>,
    counters: BTreeMap<&'a str, u64>,
    counters_omitted: u64,
    slowest: Slowest<'a>,
}

#[derive(Serialize)]
pub struct Figures {
    calls: u64,
    errors: u64,
    rows: u64,
    total_ms: Millis,
    min_ms: Millis,
    max_ms: Millis,
    mean_ms: Millis,
    stddev_ms: Millis,
    p50_ms: Millis,
    p95_ms: Millis,
    p99_ms: Millis,
}

#[derive(Serialize)]
struct Slowest<'a> {
    time: Time,
    duration_ms: Millis,
    pid: u32,
    route: Option<&'a str>,
    controller: Option<&'a str>,
    traceparent: Option<&'a str>,
    text: Option<&'a str>,
}

impl From<Sum> for Part {
    fn from(sum: Sum) -> Self {
        Self {
            calls: sum.calls,
            nested_calls: sum.nested_calls,
            errors: sum.errors,
            rows: sum.rows,
            total_ms: sum.total_ns.into(),
        }
    }
}

impl From<Omitted> for Omission {
    fn from(omitted: Omitted) -> Self {
        Self {
            commands: omitted.commands,
            part: omitted.sum.into(),
        }
    }
}

impl Figures {
    pub fn of(stats: &Stats) -> Self {
        Self {
            calls: stats.calls,
            errors: stats.errors,
            rows: stats.rows,
            total_ms: stats.total_ns.into(),
            min_ms: stats.min_ns.into(),
            max_ms: stats.max_ns.into(),
            mean_ms: stats.mean_ns().into(),
            stddev_ms: stats.stddev_ns().into(),
            p50_ms: stats.percentile_ns(50.0).round().into(),
            p95_ms: stats.percentile_ns(95.0).round().into(),
            p99_ms: stats.percentile_ns(99.0).round().into(),
        }
    }
}

fn by_name(sums: &[(String, u64)]) -> BTreeMap<&str, u64> {
    sums.iter().map(|(name, sum)| (&**name, *sum)).collect()
}

pub fn command<'a>(row: &'a Row<'_>) -> Command<'a> {
    let stats = &*row.stats;
    Command {
        fingerprint: Fingerprint(row.key.fingerprint),
        command: row.command,
        labels: row.key.labels,
        figures: Figures::of(stats),
        nested: row.key.nested,
        incomplete: row.key.incomplete,
        cut: row.key.cut,
        first_seen: Time(stats.first_seen_ns),
        last_seen: Time(stats.last_seen_ns),
        query_id: row.query_id.map(|id| id.cast_signed().to_string()),
        errors_by_code: by_name(&stats.errors_by_code),
        counters: by_name(&stats.counters),
        counters_omitted: stats.counters_omitted,
        slowest: Slowest {
            time: Time(stats.slowest.ended_ns),
            duration_ms: stats.max_ns.into(),
            pid: stats.slowest.pid,
            route: known(&stats.slowest.route),
            controller: known(&stats.slowest.controller),
            traceparent: known(&stats.slowest.traceparent),
            text: known(&stats.slowest.text),
        },
    }
}

pub(super) fn document(report: &Report<'_>, warnings: &Warnings) -> anyhow::Result<String> {
    print::json(&Document {
        collector: report.reading.origin(),
        window: report.reading.bounds(),
        totals: Totals {
            part: report.totals.into(),
            lost: report.reading.snapshot.ledger.total.lost(),
        },
        other: report.other.into(),
        omitted: Omissions {
            by_filter: report.selection.by_filter.into(),
            by_limit: report.selection.by_limit.into(),
        },
        commands: report.selection.rows.iter().map(command).collect(),
        warnings,
    })
}

const FIGURES: &str = "calls errors rows total_ms min_ms max_ms mean_ms stddev_ms p50_ms p95_ms \
    p99_ms nested incomplete cut first_seen last_seen query_id errors_by_code counters \
    slowest.time slowest.route slowest.controller slowest.traceparent";

pub(super) fn csv(report: &Report<'_>, by: &By) -> anyhow::Result<String> {
    let commands: Vec<_> = report.selection.rows.iter().map(command).collect();
    print::csv(&by.fields(FIGURES), &commands)
}
