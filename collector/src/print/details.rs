//! One command for a terminal.

use std::cmp::Reverse;

use super::table::{ALWAYS, TextTable, paragraph};
use super::{
    blocks, id_column, label_columns, marked, per_request_columns, short_plan, trend, waits,
};
use crate::model::human::{self, bar, count, cut, duration, percent, plural};
use crate::model::value::{Fingerprint, known};
use crate::model::{Command, CommandId, Figure, Stats, counter, escape, statement};
use crate::query::{Details, ErrorSum, PlanUse, Row};

const HISTOGRAM_ROWS: i32 = 16;
const GROUP_ROWS: usize = 10;
const PLANS: usize = 5;
const EPISODES: usize = 3;
const NAME_WIDTH: usize = 13;
/// The width of the text where there is no limit.
const TEXT_WIDTH: usize = 100;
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
        laid_out(row.command(), width),
        facts(details, row, width),
        histogram(stats, bars, width),
        waits::by_wait(stats, width),
        waits::episodes(
            &details.blocking[..details.blocking.len().min(EPISODES)],
            width,
        ),
        errors(stats, width),
        counters(stats, width),
        parts(&details.callers, stats, "caller", width),
        parts(&details.groups, stats, "group", width),
        statements(&details.statements, width),
        plans(&details.plans, width),
        trend(details, bars, width),
    ])
}

fn laid_out(command: &Command, width: Option<usize>) -> String {
    let (marks, text) = marked(command);
    marks + &statement::lay_out(&escape::for_terminal(text), width.unwrap_or(TEXT_WIDTH)) + "\n"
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
        false => {
            let kind = match (dataset.totals.is_mixed(), row.is_request()) {
                (false, _) => " of all",
                (true, true) => " of all requests'",
                (true, false) => " of all statements'",
            };
            percent(stats.total_ns, details.all_of_its_kind().total_ns) + kind
        }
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
    let [route, controller] = row.slowest_tags();
    let (text, parameters) = run.command_and_parameters();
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
            (stats.rows > 0).then(|| format!("{}, {per_call:.1} a call", count(stats.rows))),
        ),
        (
            "cache hits",
            counter::hits(stats).map(|(hit, all)| percent(hit.into(), all.into())),
        ),
        ("first seen", Some(when(stats.first_seen_ns))),
        ("last seen", Some(when(stats.last_seen_ns))),
        ("slowest run", Some(slowest)),
        (
            "  pid",
            (stats.slowest_pid > 0).then(|| stats.slowest_pid.to_string()),
        ),
        ("  route", tag(route)),
        ("  controller", tag(controller)),
        ("  trace", tag(&run.traceparent)),
        ("  text", tag(text)),
        ("  parameters", tag(parameters)),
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
    let (names, figures) = facts.split_at(3);
    let running = [("calls", Some("none has finished yet".into()))];
    let figures = if stats.calls == 0 {
        &running[..]
    } else {
        figures
    };
    names
        .iter()
        .chain(figures)
        .cloned()
        .filter_map(line)
        .collect()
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
    let rows = (row_of(first.index, shift)..=row_of(last.index, shift)).map(row);
    let rows = Vec::from_iter(rows.filter(|(_, calls, _)| *calls > 0));
    let most = rows.iter().map(|row| row.1).max().unwrap_or(0);
    let mut table = TextTable::new(&rows);
    table.figure("UP TO", ALWAYS, |row| duration(row.0));
    table.figure("CALLS", ALWAYS, |row| count(row.1));
    table.figure("SO FAR", 1, |row| percent(row.2, stats.calls.into()));
    table.text("", ALWAYS, |row| bar(row.1 as f64 / most as f64, bars));
    table.render(width)
}

fn errors(stats: &Stats, width: Option<usize>) -> String {
    let mut codes = Vec::from_iter(&stats.extras().errors_by_code);
    codes.sort_by_key(|(code, calls)| (Reverse(*calls), code));
    let mut table = TextTable::new(&codes);
    table.figure("CALLS", ALWAYS, |(_, calls)| count(*calls));
    table.figure("SHARE", 1, |(_, calls)| {
        percent((*calls).into(), stats.calls.into())
    });
    table.text("ERROR", ALWAYS, |(code, _)| ErrorSum::words(code));
    table.render(width)
}

/// The counters that are not 0, the largest first.
fn largest_counters(stats: &Stats) -> Vec<(&str, u64)> {
    let sums = stats.extras().counters.iter().filter(|(_, sum)| *sum > 0);
    let mut sums = Vec::from_iter(sums.map(|(name, sum)| (&**name, *sum)));
    sums.sort_by_key(|&(name, sum)| (Reverse(sum), name));
    sums
}

fn counters(stats: &Stats, width: Option<usize>) -> String {
    let (sums, per_call) = (largest_counters(stats), |sum: u64| {
        sum as f64 / stats.calls.max(1) as f64
    });
    let mut table = TextTable::new(&sums);
    table.figure("SUM", ALWAYS, |&(_, sum)| count(sum));
    table.figure("PER CALL", 1, |&(_, sum)| format!("{:.1}", per_call(sum)));
    table.figure("THAT IS", 2, |&(name, sum)| match counter::has_unit(name) {
        true => format!(
            "{}, {} per call",
            counter::text(name, sum as f64),
            counter::text(name, per_call(sum))
        ),
        false => String::new(),
    });
    table.text("COUNTER", ALWAYS, |&(name, _)| name.into());
    table.render(width)
}

fn figure_columns<'a>(rows: &'a [Row<'a>]) -> TextTable<'a, Row<'a>> {
    let mut table = TextTable::new(&rows[..rows.len().min(GROUP_ROWS)]);
    for (figure, rank) in [(Figure::Total, ALWAYS)].into_iter().chain(PART_FIGURES) {
        table.figure(&figure.heading(), rank, |row| figure.text(row.stats(), 0));
    }
    table
}

fn more(rows: usize, shown: usize, noun: &str) -> String {
    match rows.saturating_sub(shown) {
        0 => String::new(),
        rest => format!("and {}\n", plural(rest as u64, &format!("more {noun}"))),
    }
}

/// The rows that the command's figures, `whole`, are split into; nothing if they have no labels.
fn parts(rows: &[Row<'_>], whole: &Stats, noun: &str, width: Option<usize>) -> String {
    if rows
        .iter()
        .all(|row| row.labels().iter().all(|(_, value)| value.is_empty()))
    {
        return String::new();
    }
    let mut table = figure_columns(rows);
    if noun == "caller" {
        table.figure("OF CALLS", 4, |row| {
            percent(row.stats().calls.into(), whole.calls.into())
        });
    }
    per_request_columns(&mut table);
    label_columns(&mut table, Row::labels);
    table.render(width) + &more(rows.len(), GROUP_ROWS, noun)
}

fn statements(rows: &[Row<'_>], width: Option<usize>) -> String {
    let mut table = figure_columns(rows);
    per_request_columns(&mut table);
    id_column(&mut table, width, |row| row.command().id.fingerprint);
    table.commands("STATEMENT", |row| marked(row.command()));
    table.render(width) + &more(rows.len(), GROUP_ROWS, "statement")
}

fn plans(plans: &[PlanUse<'_>], width: Option<usize>) -> String {
    let plan = |plan: &PlanUse<'_>| {
        let stats = plan.row.stats();
        let (since_ns, until_ns) = (stats.first_seen_ns, stats.last_seen_ns);
        let mut heading = format!(
            "plan {}: {}",
            short_plan(plan.plan),
            plural(stats.calls, "call")
        );
        if stats.calls > 0 {
            let [mean, p99] = [Figure::Mean, Figure::P99].map(|figure| figure.text(stats, 0));
            heading += &format!(
                ", mean {mean}, p99 {p99}, {}",
                human::range(crate::model::Range { since_ns, until_ns })
            );
        }
        let nodes = plan.outline.unwrap_or("(its outline is not known)").lines();
        let line = |node| {
            cut(
                &format!("  {}", escape::for_terminal(node)),
                width.unwrap_or(usize::MAX),
            ) + "\n"
        };
        paragraph(&heading, 4, width) + &nodes.map(line).collect::<String>()
    };
    plans.iter().take(PLANS).map(plan).collect::<String>() + &more(plans.len(), PLANS, "plan")
}

fn trend(details: &Details<'_>, bars: usize, width: Option<usize>) -> String {
    let (edges, steps) = (&details.timeline.edges, &details.steps);
    let whole = details.row.as_ref().map(Row::stats);
    let numbers = trend::steps(edges, |step| !steps[step].is_empty());
    let load_ns = |step: usize| {
        steps[step].load_ns(whole.is_some_and(|whole| details.dataset.has_long_runs(whole)))
    };
    let most = numbers.iter().map(|&step| load_ns(step)).max().unwrap_or(0);
    let mut table = trend::table(edges, &numbers);
    for (figure, rank) in PART_FIGURES.into_iter().chain([(Figure::Total, ALWAYS)]) {
        table.figure(&figure.heading(), rank, |&step| match figure {
            Figure::Mean | Figure::P99 if steps[step].calls == 0 => "-".into(),
            _ => figure.text(&steps[step], 0),
        });
    }
    let counters = whole.map(largest_counters).unwrap_or_default();
    let blocks = counters
        .iter()
        .filter(|(name, _)| name.contains("_blks_"))
        .take(2);
    for (rank, (name, _)) in (5..).zip(blocks) {
        table.figure(
            &format!(
                "{}/CALL",
                escape::for_terminal(name).to_uppercase().replace('_', " ")
            ),
            rank,
            |&step| {
                counter::text(
                    name,
                    steps[step].counter(name) as f64 / steps[step].calls.max(1) as f64,
                )
            },
        );
    }
    table.figure("MAIN WAIT", 4, |&step| {
        let waits = crate::query::waits::longest_first(&steps[step]);
        waits
            .first()
            .map(|(wait, _)| cut(wait, 28))
            .unwrap_or_default()
    });
    table.figure("PLAN", 4, |&step| {
        let used = details
            .plans
            .iter()
            .filter(|plan| details.plans.len() > 1 && plan.calls[step] > 0);
        (used
            .max_by_key(|plan| plan.calls[step])
            .map(|plan| short_plan(plan.plan).into()))
        .unwrap_or_default()
    });
    table.text("", ALWAYS, |&step| {
        bar(load_ns(step) as f64 / most.max(1) as f64, bars)
    });
    table.render(width)
}
