//! One command for a terminal.

use std::cmp::Reverse;

use compact_str::CompactString;

use super::table::{ALWAYS, TextTable, paragraph};
use super::{blocks, label_columns, marked_command};
use crate::model::human::{self, bar, count, duration, percent, plural};
use crate::model::value::{Fingerprint, known};
use crate::model::{CommandId, Figure, Stats};
use crate::query::{Details, Row};
use crate::sys::clock::SECOND;

const HISTOGRAM_ROWS: i32 = 16;
const GROUP_ROWS: usize = 10;
const NAME_WIDTH: usize = 13;
/// The columns of a group or a step beside its total, each with its rank.
const PART_FIGURES: [(Figure, u8); 4] = [
    (Figure::Calls, ALWAYS),
    (Figure::Errors, 3),
    (Figure::Mean, 1),
    (Figure::P99, 2),
];

pub fn text(details: &Details<'_>, width: Option<usize>) -> String {
    let Some(row) = &details.row else {
        return String::new();
    };
    let stats = row.stats();
    let bars = width.map_or(30, |width| width.saturating_sub(58).clamp(8, 40));
    blocks([
        paragraph(&marked_command(row.command()), 2, width),
        facts(details, row, width),
        histogram(stats, bars, width),
        named(
            "ERROR",
            "CALLS",
            &stats.extras().errors_by_code,
            stats,
            width,
        ),
        named("COUNTER", "SUM", &stats.extras().counters, stats, width),
        groups(details, width),
        trend(details, bars, width),
    ])
}

fn facts(details: &Details<'_>, row: &Row<'_>, width: Option<usize>) -> String {
    let (dataset, stats, id) = (details.dataset, row.stats(), row.command().id);
    let mut commands = dataset
        .groups
        .list
        .iter()
        .map(|group| group.key().command());
    let also_nested = !id.nested && commands.any(|other| other == CommandId { nested: true, ..id });
    let (run, omitted_values) = (&stats.extras().slowest, stats.extras().counters_omitted);
    let when = |ns| human::time_and_age(ns, dataset.now_ns);
    let mut calls = count(stats.calls);
    if stats.errors() > 0 {
        let share = percent(stats.errors().into(), stats.calls.into());
        calls += &format!(", of which {} failed ({share})", count(stats.errors()));
    }
    let share = match id.nested {
        true => "part of other commands' time".into(),
        false => percent(stats.total_ns, dataset.totals.total_ns) + " of all",
    };
    let list = |figures: &[(&str, f64)]| {
        let each = figures
            .iter()
            .map(|(name, ns)| format!("{name} {}", duration(*ns)));
        each.collect::<Vec<_>>().join(", ")
    };
    let latency = [
        ("min", stats.min_ns as f64),
        ("mean", stats.mean_ns()),
        ("max", stats.max_ns as f64),
        ("stddev", stats.stddev_ns()),
    ];
    let percentiles = [("p50", 50.0), ("p95", 95.0), ("p99", 99.0), ("p99.9", 99.9)];
    let per_call = stats.rows as f64 / stats.calls.max(1) as f64;
    let slowest = format!(
        "{} at {}",
        duration(stats.max_ns as f64),
        when(stats.slowest_ended_ns)
    );
    let tag = |text: &str| known(text).map(String::from);
    let omitted = plural(omitted_values, "value") + " of counters that found no room";
    let facts = [
        ("fingerprint", Some(Fingerprint(id.fingerprint).to_string())),
        ("query id", row.query_id().map(|id| id.to_string())),
        ("period", Some(dataset.period())),
        ("calls", Some(calls)),
        (
            "time",
            Some(format!("{}, {share}", duration(stats.total_ns as f64))),
        ),
        ("latency", Some(list(&latency))),
        (
            "percentiles",
            Some(list(
                &percentiles.map(|(name, percent)| (name, stats.percentile_ns(percent))),
            )),
        ),
        (
            "rows",
            Some(format!("{}, {per_call:.1} a call", count(stats.rows))),
        ),
        ("first seen", Some(when(stats.first_seen_ns))),
        ("last seen", Some(when(stats.last_seen_ns))),
        ("slowest run", Some(slowest)),
        (
            "  pid",
            (stats.slowest_pid > 0).then(|| stats.slowest_pid.to_string()),
        ),
        ("  route", tag(&run.route)),
        ("  controller", tag(&run.controller)),
        ("  trace", tag(&run.traceparent)),
        ("  text", tag(&run.text)),
        ("omitted", (omitted_values > 0).then_some(omitted)),
        (
            "nested",
            also_nested.then(|| "it also ran inside others: see --nested".into()),
        ),
    ];
    let line = |(name, value): (&str, Option<String>)| {
        Some(paragraph(
            &format!("{name:NAME_WIDTH$}{}", value?),
            NAME_WIDTH,
            width,
        ))
    };
    facts.into_iter().filter_map(line).collect()
}

/// Neighbouring buckets are joined, by powers of two, until the rows fit.
fn histogram(stats: &Stats, bars: usize, width: Option<usize>) -> String {
    let buckets = stats.histogram.buckets();
    let (Some(first), Some(last)) = (buckets.first(), buckets.last()) else {
        return String::new();
    };
    let row_of = |index: i32, shift: u32| (index - 1) >> shift;
    let fits =
        |&shift: &u32| row_of(last.index, shift) - row_of(first.index, shift) < HISTOGRAM_ROWS;
    let shift = (0..10).find(fits).unwrap_or(10);
    let mut so_far = 0;
    let row = |row: i32| {
        let inside = buckets
            .iter()
            .filter(|bucket| row_of(bucket.index, shift) == row);
        let calls = inside.fold(0_u64, |sum, bucket| sum.saturating_add(bucket.count));
        so_far += u128::from(calls);
        (
            1e9 * (f64::from((row + 1) << shift) / 16.0).exp2(),
            calls,
            so_far,
        )
    };
    let rows: Vec<_> = (row_of(first.index, shift)..=row_of(last.index, shift))
        .map(row)
        .collect();
    let most = rows.iter().map(|row| row.1).max().unwrap_or(0);
    let mut table = TextTable::new(&rows);
    table.figure("UP TO", ALWAYS, |row| duration(row.0));
    table.figure("CALLS", ALWAYS, |row| count(row.1));
    table.figure("SO FAR", 1, |row| percent(row.2, stats.calls.into()));
    table.text("", ALWAYS, |row| bar(row.1 as f64 / most as f64, bars));
    table.render(width)
}

fn named(
    what: &str,
    sum: &str,
    sums: &[(CompactString, u64)],
    stats: &Stats,
    width: Option<usize>,
) -> String {
    let mut sums: Vec<_> = sums.iter().collect();
    sums.sort_by_key(|(name, sum)| (Reverse(*sum), name));
    let mut table = TextTable::new(&sums);
    table.figure(sum, ALWAYS, |sum| count(sum.1));
    match what {
        "ERROR" => table.figure("SHARE", 1, |sum| percent(sum.1.into(), stats.calls.into())),
        _ => table.figure("PER CALL", 1, |sum| {
            format!("{:.1}", sum.1 as f64 / stats.calls as f64)
        }),
    }
    table.text(what, ALWAYS, |sum| {
        known(&sum.0).unwrap_or("(no code)").into()
    });
    table.render(width)
}

fn groups(details: &Details<'_>, width: Option<usize>) -> String {
    let (shown, rest) = details
        .groups
        .split_at(details.groups.len().min(GROUP_ROWS));
    if rest.is_empty()
        && shown
            .iter()
            .all(|row| row.labels().iter().all(|(_, value)| value.is_empty()))
    {
        return String::new();
    }
    let mut table = TextTable::new(shown);
    for (figure, rank) in [(Figure::Total, ALWAYS)].into_iter().chain(PART_FIGURES) {
        table.figure(&figure.heading(), rank, |row| figure.text(row.stats(), 0));
    }
    label_columns(&mut table, Row::labels);
    let more =
        (!rest.is_empty()).then(|| format!("and {}\n", plural(rest.len() as u64, "more group")));
    table.render(width) + &more.unwrap_or_default()
}

fn trend(details: &Details<'_>, bars: usize, width: Option<usize>) -> String {
    let edges = &details.timeline.edges;
    let steps: Vec<_> = edges.iter().zip(&details.steps).collect();
    let most = steps.iter().map(|step| step.1.total_ns).max().unwrap_or(0);
    let len_ns = edges.last().map_or(0, |last| last.0 - edges[0].0);
    // Where the month or the hour begins in a time.
    let from = if len_ns > 12 * 3600 * SECOND { 5 } else { 11 };
    let mut table = TextTable::new(&steps);
    table.figure("FROM", ALWAYS, |(start, _)| {
        human::time(start.0)[from..19].into()
    });
    for (figure, rank) in PART_FIGURES.into_iter().chain([(Figure::Total, ALWAYS)]) {
        table.figure(&figure.heading(), rank, |(_, stats)| match figure {
            Figure::Mean | Figure::P99 if stats.is_empty() => "-".into(),
            _ => figure.text(stats, 0),
        });
    }
    table.text("", ALWAYS, |step| {
        bar(step.1.total_ns as f64 / most.max(1) as f64, bars)
    });
    table.render(width)
}
