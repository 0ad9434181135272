//! A report as a table.

use super::Report;
use crate::read::labels::Labels;
use crate::read::print::human::{self, count, duration, percent, plural};
use crate::read::print::table::{ALWAYS, Table, paragraph};
use crate::read::print::value::Fingerprint;
use crate::read::rows::{Row, Sort, Sum};
use crate::read::scope::Scope;

/// The marks before a command, and what they mean.
const MARKS: [(&str, &str); 3] = [
    (
        "[nested]",
        "ran inside other commands, so its time is in no total",
    ),
    (
        "[incomplete]",
        "only the start of the text reached the collector",
    ),
    ("[cut]", "the text is longer than the 64 KiB that are kept"),
];

fn marks(row: &Row<'_>) -> [bool; 3] {
    [row.key.nested, row.key.incomplete, row.key.cut]
}

pub fn marked_command(row: &Row<'_>) -> String {
    let set = MARKS.iter().zip(marks(row)).filter(|(_, set)| *set);
    let mut words: Vec<&str> = set.map(|((mark, _), _)| *mark).collect();
    words.push(match row.command {
        "" => "(empty)",
        text => text,
    });
    words.join(" ")
}

pub fn render(report: &Report<'_>, sort: Sort, width: Option<usize>) -> String {
    let blocks = [
        paragraph(&heading(report), 0, width),
        rows(report, sort).render(width),
        (notes(report).iter().map(|it| paragraph(it, 2, width))).collect(),
    ];
    let blocks: Vec<_> = blocks.into_iter().filter(|it| !it.is_empty()).collect();
    blocks.join("\n")
}

fn heading(report: &Report<'_>) -> String {
    let (reading, totals) = (report.reading, report.totals);
    let mut parts = vec![plural(totals.calls, "call")];
    let lost = reading.snapshot.ledger.total.lost();
    for (number, what) in [(totals.errors, "failed"), (lost, "lost")] {
        parts.extend((number > 0).then(|| format!("{} {what}", count(number))));
    }
    if totals.calls > 0 {
        parts.push(format!("{} in all", duration(totals.total_ns as f64)));
    }
    format!("{}, {}", parts.join(", "), reading.period())
}

fn rows<'a>(report: &'a Report<'a>, sort: Sort) -> Table<'a, Row<'a>> {
    let reading = report.reading;
    let mut table = Table::new(&report.selection.rows);
    // The figure that the rows are sorted by always shows; one without a rank shows only then.
    let figure = |table: &mut Table<'_, Row<'_>>, heading, which: Sort, rank: Option<u8>| {
        let Some(rank) = (which == sort).then_some(ALWAYS).or(rank) else {
            return;
        };
        table.figure(heading, rank, |Row { stats, .. }| match which {
            Sort::Calls => count(stats.calls),
            Sort::Errors => count(stats.errors),
            Sort::Rows => count(stats.rows),
            Sort::LastSeen => human::age(reading.ago(stats.last_seen_ns)) + " ago",
            _ => duration(which.value(stats)),
        });
    };
    figure(&mut table, "TOTAL", Sort::Total, Some(ALWAYS));
    table.figure("SHARE", 4, |row| match row.key.nested {
        true => "-".into(),
        false => percent(row.stats.total_ns, report.totals.total_ns),
    });
    figure(&mut table, "CALLS", Sort::Calls, Some(ALWAYS));
    let errors = if report.totals.errors > 0 { 2 } else { 7 };
    figure(&mut table, "ERRORS", Sort::Errors, Some(errors));
    figure(&mut table, "MIN", Sort::Min, None);
    figure(&mut table, "MEAN", Sort::Mean, Some(1));
    figure(&mut table, "STDDEV", Sort::Stddev, None);
    figure(&mut table, "P50", Sort::P50, None);
    figure(&mut table, "P95", Sort::P95, None);
    figure(&mut table, "P99", Sort::P99, Some(3));
    figure(&mut table, "MAX", Sort::Max, Some(5));
    figure(&mut table, "ROWS", Sort::Rows, Some(6));
    // Once groups have been evicted, a row may cover much less time than the report.
    let since = if report.other.calls > 0 { 2 } else { 8 };
    table.figure("SINCE", since, |row| {
        human::age(reading.ago(row.stats.first_seen_ns)) + " ago"
    });
    figure(&mut table, "LAST SEEN", Sort::LastSeen, None);
    table.figure("FINGERPRINT", 9, |row| {
        Fingerprint(row.key.fingerprint).to_string()
    });
    Labels::add_columns(&mut table, |row| row.key.labels);
    table.text("COMMAND", ALWAYS, marked_command);
    table
}

fn notes(report: &Report<'_>) -> Vec<String> {
    let (selection, totals) = (&report.selection, report.totals);
    let size = |sum: Sum| {
        format!(
            "{} ({}), {} ({})",
            plural(sum.calls, "call"),
            percent(sum.calls.into(), totals.calls.into()),
            duration(sum.total_ns as f64),
            percent(sum.total_ns, totals.total_ns),
        )
    };
    let mut notes = Vec::new();
    if totals.calls == 0 && !matches!(report.reading.scope, Scope::Whole) {
        notes.push("No events in this period.".into());
    } else if totals.calls == 0 {
        let listen = &report.reading.snapshot.collector.listen;
        notes.push(format!("No events yet. Backends report to {listen}."));
    }
    if selection.by_limit.commands > 0 {
        let more = plural(selection.by_limit.commands, "more command");
        let size = size(selection.by_limit.sum);
        notes.push(format!("{more}: {size}; --limit 0 shows all"));
    }
    if selection.by_filter.sum.calls > 0 {
        if selection.rows.is_empty() {
            notes.push("No command matches.".into());
        }
        notes.push(format!("filtered out: {}", size(selection.by_filter.sum)));
    }
    if report.other.calls > 0 {
        let size = size(report.other);
        notes.push(format!("other: {size}, of groups that found no room"));
    }
    for (at, (mark, meaning)) in MARKS.iter().enumerate() {
        if selection.rows.iter().any(|row| marks(row)[at]) {
            notes.push(format!("{mark} {meaning}"));
        }
    }
    notes
}
