//! A diff as JSON, and as CSV made of the same fields.

use cmdstat_protocol::snapshot::Stats;
use serde::Serialize;

use super::change::Change;
use super::{Diff, Scale};
use crate::read::labels::{By, Labels};
use crate::read::print;
use crate::read::print::value::{Fingerprint, Millis, Time};
use crate::read::reading::Origin;
use crate::read::warnings::Warnings;

#[derive(Serialize)]
struct Document<'a> {
    collector: Origin,
    before: Side,
    after: Side,
    scale: Scale,
    factor: f64,
    added_ms: Millis,
    over_threshold: usize,
    omitted: usize,
    commands: Vec<Command<'a>>,
    warnings: &'a Warnings,
}

#[derive(Serialize)]
struct Side {
    since: Time,
    until: Time,
    calls: u64,
    errors: u64,
    lost: u64,
    total_ms: Millis,
    other_calls: u64,
    other_total_ms: Millis,
}

#[derive(Serialize)]
struct Command<'a> {
    fingerprint: Fingerprint,
    command: &'a str,
    #[serde(flatten)]
    labels: Labels<'a>,
    change: &'static str,
    cause: Option<&'static str>,
    added_ms: Millis,
    by_calls_ms: Millis,
    by_latency_ms: Millis,
    over_threshold: bool,
    nested: bool,
    incomplete: bool,
    before: Option<Figures>,
    after: Option<Figures>,
}

#[derive(Serialize)]
struct Figures {
    calls: u64,
    errors: u64,
    rows: u64,
    total_ms: Millis,
    mean_ms: Millis,
    p50_ms: Millis,
    p95_ms: Millis,
    p99_ms: Millis,
}

fn figures(stats: &Stats) -> Figures {
    let [p50_ms, p95_ms, p99_ms] =
        [50.0, 95.0, 99.0].map(|it| stats.percentile_ns(it).round().into());
    Figures {
        calls: stats.calls,
        errors: stats.errors,
        rows: stats.rows,
        total_ms: stats.total_ns.into(),
        mean_ms: stats.mean_ns().into(),
        p50_ms,
        p95_ms,
        p99_ms,
    }
}

fn command<'a>(change: &'a Change<'_>) -> Command<'a> {
    let (row, [before, after]) = (change.row(), change.stats().map(|it| it.map(figures)));
    Command {
        fingerprint: Fingerprint(row.key.fingerprint),
        command: row.command,
        labels: row.key.labels,
        change: change.kind.name(),
        cause: change.cause,
        added_ms: change.added_ns().round().into(),
        by_calls_ms: change.by_calls_ns.round().into(),
        by_latency_ms: change.by_latency_ns.round().into(),
        over_threshold: change.breach,
        nested: row.key.nested,
        incomplete: row.key.incomplete,
        before,
        after,
    }
}

pub fn document(diff: &Diff<'_>, breaches: usize, warnings: &Warnings) -> anyhow::Result<String> {
    let side = |at: usize| {
        let (reading, totals, other) = (&diff.sides[at], diff.totals[at], diff.other[at]);
        Side {
            since: Time(reading.covered().since_ns),
            until: Time(reading.covered().until_ns),
            calls: totals.calls,
            errors: totals.errors,
            lost: reading.snapshot.ledger.total.lost(),
            total_ms: totals.total_ns.into(),
            other_calls: other.calls,
            other_total_ms: other.total_ns.into(),
        }
    };
    print::json(&Document {
        collector: diff.sides[1].origin(),
        before: side(0),
        after: side(1),
        scale: diff.scale,
        factor: diff.baseline.factor,
        added_ms: diff.added_ns().round().into(),
        over_threshold: breaches,
        omitted: diff.beyond_limit,
        commands: diff.changes.iter().map(command).collect(),
        warnings,
    })
}

const FIGURES: &str = "change cause added_ms by_calls_ms by_latency_ms over_threshold nested \
    incomplete before.calls after.calls before.errors after.errors before.total_ms after.total_ms \
    before.mean_ms after.mean_ms before.p99_ms after.p99_ms";

pub fn csv(diff: &Diff<'_>, by: &By) -> anyhow::Result<String> {
    let commands: Vec<_> = diff.changes.iter().map(command).collect();
    print::csv(&by.fields(FIGURES), &commands)
}
