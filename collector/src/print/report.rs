//! A report as a table, and as CSV.

use std::collections::BTreeSet;

use super::table::{ALWAYS, TextTable, paragraph};
use super::{
    MARKS, apart, blocks, command_fields, label_columns, marked_command, marks, per_request_columns,
};
use crate::model::human::{self, count, duration, percent, plural, shortened};
use crate::model::value::Fingerprint;
use crate::model::{Figure, Totals, counter};
use crate::query::{ErrorSum, Query, Report, Row, Scope, Sort};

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
    blocks([
        heading(report)
            .iter()
            .map(|line| paragraph(line, 0, width))
            .collect(),
        rows(report, &query.sort, &counters).render(width),
        (notes(report).iter().map(|note| paragraph(note, 2, width))).collect(),
    ])
}

fn heading(report: &Report<'_>) -> Vec<String> {
    let (dataset, totals) = (report.dataset, report.dataset.totals);
    let sums = apart(totals, |part, is_request| {
        let lost = if is_request && totals.is_mixed() {
            0
        } else {
            dataset.gaps.lost
        };
        let counts = [(part.errors, "failed"), (lost, "lost")]
            .into_iter()
            .filter(|(number, _)| *number > 0);
        let time = (part.calls > 0).then(|| format!(", {} in all", duration(part.total_ns as f64)));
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
    [format!("{sums}, {}", dataset.period())]
        .into_iter()
        .chain(route)
        .collect()
}

fn rows<'a>(report: &'a Report<'a>, sort: &Sort, counters: &[&str]) -> TextTable<'a, Row<'a>> {
    let (dataset, mut table) = (report.dataset, TextTable::new(&report.rows));
    for figure in Figure::by_column() {
        if figure == Figure::LastSeen {
            // Once commands have been evicted, a row may cover much less time than the report.
            let rank = if dataset.groups.other_totals().calls > 0 {
                2
            } else {
                8
            };
            table.figure("SINCE", rank, |row| {
                human::age(dataset.now_ns.saturating_sub(row.stats().first_seen_ns)) + " ago"
            });
        }
        let rank = match figure {
            _ if *sort == Sort::Figure(figure) => Some(ALWAYS),
            Figure::Errors if dataset.totals.errors > 0 => Some(2),
            _ => figure.column().1,
        };
        if let Some(rank) = rank {
            table.figure(&figure.heading(), rank, |row| {
                figure.text(row.stats(), dataset.now_ns)
            });
        }
        if figure == Figure::Total {
            table.figure("SHARE", 4, |row| match row.command().id.nested {
                true => "-".into(),
                false => percent(
                    row.stats().total_ns,
                    dataset.totals.of_same_kind(row.is_request()).total_ns,
                ),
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
        let heading = crate::model::escape::for_terminal(name)
            .to_uppercase()
            .replace('_', " ");
        table.figure(&heading, u8::from(at > 0), |row| {
            counter::text(name, row.stats().counter(name) as f64)
        });
    }
    table.figure("FINGERPRINT", 9, |row| {
        Fingerprint(row.command().id.fingerprint).to_string()
    });
    label_columns(&mut table, Row::labels);
    table.text("COMMAND", ALWAYS, |row| marked_command(row.command()));
    table
}

fn notes(report: &Report<'_>) -> Vec<String> {
    let (dataset, omitted) = (report.dataset, report.omitted);
    let (totals, other) = (dataset.totals, dataset.groups.other_totals());
    let size = |sum: Totals| {
        apart(sum, |part, is_request| {
            let all = totals.of_same_kind(is_request);
            let (calls, time) = (
                percent(part.calls.into(), all.calls.into()),
                percent(part.total_ns, all.total_ns),
            );
            format!(" ({calls}), {} ({time})", duration(part.total_ns as f64))
        })
    };
    let mut notes = Vec::new();
    let unfinished = (dataset.groups.list.iter()).filter(|group| group.stats.calls == 0);
    let running_ns: u128 = unfinished.map(|group| group.stats.load_ns(false)).sum();
    match (totals.calls, &dataset.scope, &dataset.collector) {
        (1.., ..) => {}
        _ if running_ns > 0 => notes.push("No command has finished in this period.".into()),
        (0, Scope::Whole, Some(state)) => {
            let listen = &state.status.collector.listen;
            notes.push(format!("No events yet. Backends report to {listen}."));
        }
        _ => notes.push("No events in this period.".into()),
    }
    if running_ns > 0 {
        let time = duration(running_ns as f64);
        notes.push(format!(
            "{time} went to commands that had not finished: `cmdstat waits` shows what for"
        ));
    }
    for found in report.n_plus_ones.iter().take(NAMED) {
        let (route, each, command) = (
            found.route,
            found.calls_per_request,
            shortened(found.command, 120),
        );
        notes.push(format!(
            "likely N+1: {route} runs {} {each:.0} times per request: {command}",
            found.fingerprint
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
        let size = size(omitted.by_limit.totals);
        notes.push(format!("{more}: {size}; --limit 0 shows all"));
    }
    if omitted.by_filter.totals.calls > 0 {
        if report.rows.is_empty() {
            notes.push("No command matches.".into());
        }
        notes.push(format!("filtered out: {}", size(omitted.by_filter.totals)));
    }
    if other.calls > 0 {
        let size = size(other);
        notes.push(format!("other: {size}, of groups that found no room"));
    }
    for (at, (mark, meaning)) in MARKS.iter().enumerate() {
        if report.rows.iter().any(|row| marks(row.command())[at]) {
            notes.push(format!("{mark} {meaning}"));
        }
    }
    notes
}
