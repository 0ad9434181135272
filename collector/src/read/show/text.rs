//! One command for a terminal.

use std::cmp::Reverse;

use cmdstat_protocol::snapshot::Stats;

use super::Details;
use crate::read::labels::Labels;
use crate::read::print::human::{self, bar, count, duration, percent, plural};
use crate::read::print::table::{ALWAYS, Table, paragraph};
use crate::read::print::value::{Fingerprint, known};
use crate::read::report::marked_command;
use crate::read::rows::Row;
use crate::sys::clock::SECOND;

const HISTOGRAM_ROWS: i32 = 16;
const GROUP_ROWS: usize = 10;
const NAME_WIDTH: usize = 13;

pub fn render(details: &Details<'_>, width: Option<usize>) -> String {
    let Some(row) = &details.row else {
        return String::new();
    };
    let stats = &*row.stats;
    let bars = width.map_or(30, |width| width.saturating_sub(58).clamp(8, 40));
    let blocks = [
        paragraph(&marked_command(row), 2, width),
        facts(details, row, width),
        histogram(stats, bars, width),
        named("ERROR", "CALLS", &stats.errors_by_code, stats, width),
        named("COUNTER", "SUM", &stats.counters, stats, width),
        groups(details, width),
        trend(details, bars, width),
    ];
    let blocks: Vec<_> = blocks.into_iter().filter(|it| !it.is_empty()).collect();
    blocks.join("\n")
}

fn facts(details: &Details<'_>, row: &Row<'_>, width: Option<usize>) -> String {
    let (reading, stats) = (details.reading, &*row.stats);
    let mut twins =
        (reading.snapshot.groups.iter()).filter(|it| it.fingerprint == row.key.fingerprint);
    let also_nested = !row.key.nested && twins.any(|it| it.nested);
    let run = &stats.slowest;
    let when = |ns| human::time_and_age(ns, reading.now.wall);
    let mut calls = count(stats.calls);
    if stats.errors > 0 {
        let share = percent(stats.errors.into(), stats.calls.into());
        calls += &format!(", of which {} failed ({share})", count(stats.errors));
    }
    let share = match row.key.nested {
        true => "part of other commands' time".into(),
        false => percent(stats.total_ns, reading.snapshot.total_ns()) + " of all",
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
        when(run.ended_ns)
    );
    let tag = |text: &str| known(text).map(String::from);
    let omitted = plural(stats.counters_omitted, "value") + " of counters that found no room";
    let facts = [
        (
            "fingerprint",
            Some(Fingerprint(row.key.fingerprint).to_string()),
        ),
        (
            "query id",
            row.query_id.map(|id| id.cast_signed().to_string()),
        ),
        ("period", Some(reading.period())),
        ("calls", Some(calls)),
        (
            "time",
            Some(format!("{}, {share}", duration(stats.total_ns as f64))),
        ),
        ("latency", Some(list(&latency))),
        (
            "percentiles",
            Some(list(
                &percentiles.map(|(name, it)| (name, stats.percentile_ns(it))),
            )),
        ),
        (
            "rows",
            Some(format!("{}, {per_call:.1} a call", count(stats.rows))),
        ),
        ("first seen", Some(when(stats.first_seen_ns))),
        ("last seen", Some(when(stats.last_seen_ns))),
        ("slowest run", Some(slowest)),
        ("  pid", (run.pid > 0).then(|| run.pid.to_string())),
        ("  route", tag(&run.route)),
        ("  controller", tag(&run.controller)),
        ("  trace", tag(&run.traceparent)),
        ("  text", tag(&run.text)),
        ("omitted", (stats.counters_omitted > 0).then_some(omitted)),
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
    let buckets: Vec<_> = stats.histogram.buckets().collect();
    let (Some(first), Some(last)) = (buckets.first(), buckets.last()) else {
        return String::new();
    };
    let row_of = |index: i32, shift: u32| (index - 1) >> shift;
    let fits =
        |&shift: &u32| row_of(last.index, shift) - row_of(first.index, shift) < HISTOGRAM_ROWS;
    let shift = (0..10).find(fits).unwrap_or(10);
    let mut so_far = 0;
    let row = |row: i32| {
        let inside = buckets.iter().filter(|it| row_of(it.index, shift) == row);
        let calls = inside.fold(0_u64, |sum, it| sum.saturating_add(it.count));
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
    let most = rows.iter().map(|it| it.1).max().unwrap_or(0);
    let mut table = Table::new(&rows);
    table.figure("UP TO", ALWAYS, |it| duration(it.0));
    table.figure("CALLS", ALWAYS, |it| count(it.1));
    table.figure("SO FAR", 1, |it| percent(it.2, stats.calls.into()));
    table.text("", ALWAYS, |it| bar(it.1 as f64 / most as f64, bars));
    table.render(width)
}

fn named(
    what: &str,
    sum: &str,
    sums: &[(String, u64)],
    stats: &Stats,
    width: Option<usize>,
) -> String {
    let mut sums: Vec<_> = sums.iter().collect();
    sums.sort_by_key(|(name, sum)| (Reverse(*sum), name));
    let mut table = Table::new(&sums);
    table.figure(sum, ALWAYS, |it| count(it.1));
    match what {
        "ERROR" => table.figure("SHARE", 1, |it| percent(it.1.into(), stats.calls.into())),
        _ => table.figure("PER CALL", 1, |it| {
            format!("{:.1}", it.1 as f64 / stats.calls as f64)
        }),
    }
    table.text(what, ALWAYS, |it| {
        known(&it.0).unwrap_or("(no code)").into()
    });
    table.render(width)
}

fn groups(details: &Details<'_>, width: Option<usize>) -> String {
    let (shown, rest) = details
        .groups
        .split_at(details.groups.len().min(GROUP_ROWS));
    if rest.is_empty() && shown.iter().all(|it| it.key.labels.are_blank()) {
        return String::new();
    }
    let mut table = Table::new(shown);
    table.figure("TOTAL", ALWAYS, |it| duration(it.stats.total_ns as f64));
    table.figure("CALLS", ALWAYS, |it| count(it.stats.calls));
    table.figure("ERRORS", 3, |it| count(it.stats.errors));
    table.figure("MEAN", 1, |it| duration(it.stats.mean_ns()));
    table.figure("P99", 2, |it| duration(it.stats.percentile_ns(99.0)));
    Labels::add_columns(&mut table, |it| it.key.labels);
    let more =
        (!rest.is_empty()).then(|| format!("and {}\n", plural(rest.len() as u64, "more group")));
    table.render(width) + &more.unwrap_or_default()
}

fn trend(details: &Details<'_>, bars: usize, width: Option<usize>) -> String {
    let edges = &details.timeline.edges;
    let steps: Vec<_> = edges.iter().zip(&details.steps).collect();
    let most = steps.iter().map(|it| it.1.total_ns).max().unwrap_or(0);
    let len_ns = edges.last().map_or(0, |last| last.0 - edges[0].0);
    // Where the month or the hour begins in a time.
    let from = if len_ns > 12 * 3600 * SECOND { 5 } else { 11 };
    let of_calls = |stats: &Stats, ns: f64| match stats.calls {
        0 => "-".into(),
        _ => duration(ns),
    };
    let mut table = Table::new(&steps);
    table.figure("FROM", ALWAYS, |it| human::time(it.0.0)[from..19].into());
    table.figure("CALLS", ALWAYS, |it| count(it.1.calls));
    table.figure("ERRORS", 3, |it| count(it.1.errors));
    table.figure("MEAN", 1, |it| of_calls(it.1, it.1.mean_ns()));
    table.figure("P99", 2, |it| of_calls(it.1, it.1.percentile_ns(99.0)));
    table.figure("TOTAL", ALWAYS, |it| duration(it.1.total_ns as f64));
    table.text("", ALWAYS, |it| {
        bar(it.1.total_ns as f64 / most.max(1) as f64, bars)
    });
    table.render(width)
}
