//! A report as a table, and as CSV.

use std::collections::BTreeSet;

use super::table::{ALWAYS, TextTable, paragraph};
use super::{
    MARKS, apart, blocks, command_columns, command_fields, marks, per_request_columns, short_id,
};
use crate::model::human::{self, count, duration, percent, plural};
use crate::model::{Figure, Totals, counter, escape, statement};
use crate::query::{ErrorSum, Query, Report, Row, RowSum, Scope, Sort};

/// The columns of CSV that follow the figures.
const FIELDS: &str = "nested incomplete cut first_seen last_seen query_id errors_by_code counters \
    slowest.time slowest.route slowest.controller slowest.traceparent";
/// The most error codes, and the most likely N+1s, that the notes name.
const NAMED: usize = 3;

/// The counters that get a column: the one that is the sort, then those that are `asked` for.
/// An empty list asks for all.
fn counter_names<'a>(
    report: &'a Report<'_>,
    sort: &'a Sort,
    asked: Option<&'a [String]>,
) -> Vec<&'a str> {
    let sums = report
        .rows
        .iter()
        .flat_map(|row| &row.stats().extras().counters);
    let mut names = match asked {
        Some([]) => Vec::from_iter(BTreeSet::from_iter(
            sums.filter(|(_, sum)| *sum > 0).map(|(name, _)| &**name),
        )),
        asked => asked
            .unwrap_or_default()
            .iter()
            .map(|name| &**name)
            .collect(),
    };
    if let Sort::Counter(sorted) = sort {
        names.retain(|name| name != sorted);
        names.insert(0, sorted);
    }
    names
}

pub fn csv(
    report: &Report<'_>,
    query: &Query,
    counters: Option<&[String]>,
) -> anyhow::Result<String> {
    let figures = Figure::measures().iter().map(|figure| figure.field());
    let mut fields = command_fields(&query.by, figures.chain(FIELDS.split(' ')));
    if query.by.contains(crate::model::Dimension::Route) {
        fields.extend(["calls_per_request", "share_of_request_time"].map(String::from));
    }
    let counters = counter_names(report, &query.sort, counters);
    fields.extend(counters.iter().map(|name| format!("counters.{name}")));
    super::csv(&fields, &report.rows)
}

pub fn table(
    report: &Report<'_>,
    query: &Query,
    counters: Option<&[String]>,
    width: Option<usize>,
) -> String {
    let counters = counter_names(report, &query.sort, counters);
    let (mut table, mut notes) = (rows(report, &query.sort, &counters, width), notes(report));
    width.into_iter().for_each(|width| table.fit(width));
    let cut = (counters.iter()).filter(|name| !table.has_column(&counter_heading(name)));
    let cut = Vec::from_iter(cut.copied());
    if !cut.is_empty() && !report.rows.is_empty() {
        let (more, names) = (plural(cut.len() as u64, "more counter"), cut.join(", "));
        notes.insert(0, format!("no room for {more}: {names}; --wide shows all"));
    }
    blocks([
        heading(report)
            .iter()
            .map(|line| paragraph(line, 0, width))
            .collect(),
        table.render(width),
        (notes.iter().map(|note| paragraph(note, 2, width))).collect(),
    ])
}

fn counter_heading(name: &str) -> String {
    escape::for_terminal(name).to_uppercase().replace('_', " ")
}

/// The time of nested rows is in no total, and is said apart.
fn nested_time(sum: RowSum) -> String {
    match sum.nested_ns {
        0 => String::new(),
        ns => format!(", {} nested", duration(ns as f64)),
    }
}

fn heading(report: &Report<'_>) -> Vec<String> {
    let (dataset, totals) = (report.dataset, report.selected.totals);
    let sums = apart(totals, |part, is_request| {
        let lost = if (is_request && totals.is_mixed()) || report.filter.is_some() {
            0
        } else {
            dataset.gaps.lost
        };
        let counts = [(part.errors, "failed"), (lost, "lost")]
            .into_iter()
            .filter(|(number, _)| *number > 0);
        let has_time = part.calls > part.nested_calls;
        let time = has_time.then(|| format!(", {} in all", duration(part.total_ns as f64)));
        counts
            .map(|(number, what)| format!(", {} {what}", count(number)))
            .chain(time)
            .collect()
    });
    let route = report.route.iter().map(|(route, requests)| {
        let [total, mean] =
            [1, requests.calls].map(|calls| duration(requests.total_ns as f64 / calls as f64));
        format!(
            "route {route}: {}, {total} in all, {mean} each",
            plural(requests.calls, "request")
        )
    });
    let filter = report.filter.iter().map(|words| format!("only {words}"));
    [format!(
        "{sums}{}, {}",
        nested_time(report.selected),
        dataset.period()
    )]
    .into_iter()
    .chain(filter)
    .chain(route)
    .collect()
}

fn rows<'a>(
    report: &'a Report<'a>,
    sort: &Sort,
    counters: &[&str],
    width: Option<usize>,
) -> TextTable<'a, Row<'a>> {
    let (dataset, mut table) = (report.dataset, TextTable::new(&report.rows));
    for figure in Figure::by_column() {
        if figure == Figure::LastSeen {
            // Once commands have been evicted, a row may cover much less time than the report.
            let rank = if dataset.groups.other_totals().calls > 0 {
                2
            } else {
                8
            };
            table.figure("SINCE", rank, |row| match row.stats().calls {
                0 => "-".into(),
                _ => human::age(dataset.now_ns.saturating_sub(row.stats().first_seen_ns)) + " ago",
            });
        }
        let rank = match figure {
            _ if *sort == Sort::Figure(figure) => Some(ALWAYS),
            Figure::Errors if report.selected.totals.errors > 0 => Some(2),
            _ => figure.column().1,
        };
        if let Some(rank) = rank {
            table.figure(&figure.heading(), rank, |row| match row.stats().calls {
                0 if figure != Figure::Calls => "-".into(),
                _ => figure.text(row.stats(), dataset.now_ns),
            });
        }
        if figure == Figure::Total {
            table.figure("SHARE", 4, |row| {
                let share = percent(row.stats().total_ns, report.time_beside(row));
                match row.command().id.nested {
                    true => format!("({share})"),
                    false => share,
                }
            });
        }
        if figure == Figure::Calls {
            per_request_columns(&mut table);
        }
    }
    table.figure("HIT", if counters.is_empty() { 8 } else { 1 }, |row| {
        (counter::hits(row.stats()).map(|(hit, all)| percent(hit.into(), all.into())))
            .unwrap_or_default()
    });
    for (at, name) in counters.iter().enumerate() {
        table.figure(&counter_heading(name), u8::from(at > 0), |row| {
            counter::text(name, row.stats().counter(name) as f64)
        });
    }
    command_columns(&mut table, width);
    table
}

fn notes(report: &Report<'_>) -> Vec<String> {
    let (dataset, omitted) = (report.dataset, report.omitted);
    let (totals, other) = (dataset.totals, dataset.groups.other_totals());
    let size = |sum: Totals, whole: Totals| {
        apart(sum, |part, is_request| {
            let all = whole.of_same_kind(is_request);
            let calls = percent(part.calls.into(), all.calls.into());
            let time = percent(part.total_ns, all.total_ns);
            match part.calls > part.nested_calls {
                true => format!(" ({calls}), {} ({time})", duration(part.total_ns as f64)),
                false => format!(" ({calls})"),
            }
        })
    };
    let mut notes = Vec::new();
    let running_ns = report.unfinished_ns;
    match (totals.calls, &dataset.scope, &dataset.collector) {
        (1.., ..) => {}
        _ if running_ns > 0 => notes.push("No command has finished in this period.".into()),
        (0, Scope::Whole, Some(state)) => {
            let listen = &state.status.collector.listen;
            notes.push(format!("No events yet. Backends report to {listen}."));
        }
        _ if dataset.covered.len_ns() == 0 => notes.push("Nothing is known of that time.".into()),
        _ => notes.push("No events in this period.".into()),
    }
    if running_ns > 0 {
        let time = duration(running_ns as f64);
        notes.push(format!(
            "{time} went to commands that had not finished: `cmdstat waits` shows what for"
        ));
    }
    if report.rows.iter().any(|row| row.stats().calls == 0) {
        let what = "`cmdstat waits --by plan` shows them";
        notes.push(format!(
            "A row with no calls has only waits, as before planning: {what}"
        ));
    }
    for found in report.n_plus_ones.iter().take(NAMED) {
        let (route, each, command) = (
            found.route,
            found.calls_per_request,
            statement::abridge(found.command.text, 80),
        );
        notes.push(format!(
            "likely N+1: {route} runs {} {each:.0} times per request: {command}",
            short_id(found.command.fingerprint.0)
        ));
    }
    if report.n_plus_ones.len() > NAMED {
        notes.push("There are more likely N+1s: --by route marks them.".into());
    }
    if !report.errors.is_empty() {
        let each = report
            .errors
            .iter()
            .take(NAMED)
            .map(|sum| format!("{} × {}", count(sum.calls), ErrorSum::words(&sum.code)));
        let more = if report.errors.len() > NAMED {
            "; `cmdstat errors` has all"
        } else {
            ""
        };
        notes.push(format!("errors: {}{more}", Vec::from_iter(each).join(", ")));
    }
    if omitted.by_limit.commands > 0 {
        let more = plural(omitted.by_limit.commands, "more command");
        let size =
            size(omitted.by_limit.totals, report.selected.totals) + &nested_time(omitted.by_limit);
        notes.push(format!("{more}: {size}; --limit 0 shows all"));
    }
    if omitted.by_filter.totals.calls > 0 {
        if report.rows.is_empty() {
            notes.push("No command matches.".into());
        }
        notes.push(format!(
            "filtered out: {}{}",
            size(omitted.by_filter.totals, totals),
            nested_time(omitted.by_filter)
        ));
    }
    if other.calls > 0 {
        let size = size(other, totals);
        notes.push(format!("other: {size}, of groups that found no room"));
    }
    for (at, (mark, meaning)) in MARKS.iter().enumerate() {
        if report.rows.iter().any(|row| marks(row.command())[at]) {
            notes.push(format!("{mark} {meaning}"));
        }
    }
    notes
}
