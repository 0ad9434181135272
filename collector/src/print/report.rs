//! A report as a table, and as CSV.

use super::table::{ALWAYS, TextTable, paragraph};
use super::{MARKS, blocks, command_fields, label_columns, marked_command, marks};
use crate::model::human::{self, count, duration, percent, plural};
use crate::model::value::Fingerprint;
use crate::model::{DimensionSet, Figure, Totals};
use crate::query::{Report, Row, Scope};

/// The columns of CSV that follow the figures.
const FIELDS: &str = "nested incomplete cut first_seen last_seen query_id errors_by_code counters \
    slowest.time slowest.route slowest.controller slowest.traceparent";

pub fn csv(report: &Report<'_>, by: DimensionSet) -> anyhow::Result<String> {
    let figures = Figure::measures().iter().map(|figure| figure.field());
    super::csv(
        &command_fields(by, figures.chain(FIELDS.split(' '))),
        &report.rows,
    )
}

pub fn table(report: &Report<'_>, sort: Figure, width: Option<usize>) -> String {
    blocks([
        paragraph(&heading(report), 0, width),
        rows(report, sort).render(width),
        (notes(report).iter().map(|note| paragraph(note, 2, width))).collect(),
    ])
}

fn heading(report: &Report<'_>) -> String {
    let (dataset, totals) = (report.dataset, report.dataset.totals);
    let mut parts = vec![plural(totals.calls, "call")];
    let lost = dataset.gaps.lost;
    for (number, what) in [(totals.errors, "failed"), (lost, "lost")] {
        parts.extend((number > 0).then(|| format!("{} {what}", count(number))));
    }
    if totals.calls > 0 {
        parts.push(format!("{} in all", duration(totals.total_ns as f64)));
    }
    format!("{}, {}", parts.join(", "), dataset.period())
}

fn rows<'a>(report: &'a Report<'a>, sort: Figure) -> TextTable<'a, Row<'a>> {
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
            _ if figure == sort => Some(ALWAYS),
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
                false => percent(row.stats().total_ns, dataset.totals.total_ns),
            });
        }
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
        format!(
            "{} ({}), {} ({})",
            plural(sum.calls, "call"),
            percent(sum.calls.into(), totals.calls.into()),
            duration(sum.total_ns as f64),
            percent(sum.total_ns, totals.total_ns),
        )
    };
    let mut notes = Vec::new();
    match (totals.calls, &dataset.scope, &dataset.collector) {
        (1.., ..) => {}
        (0, Scope::Whole, Some(state)) => {
            let listen = &state.status.collector.listen;
            notes.push(format!("No events yet. Backends report to {listen}."));
        }
        _ => notes.push("No events in this period.".into()),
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
