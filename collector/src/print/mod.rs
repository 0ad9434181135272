//! Answers as tables and as CSV. Texts come from backends, so each format escapes them in its own way.

pub mod activity;
pub mod details;
pub mod diff;
pub mod errors;
pub mod report;
pub mod status;
pub mod table;
mod trend;
pub mod waits;

use std::io::{self, ErrorKind, Write};

use anyhow::Context;
use serde::Serialize;
use serde_json::Value;

use self::table::{ALWAYS, TextTable};
use crate::model::human::{cut, plural, width_of};
use crate::model::value::{Fingerprint, known};
use crate::model::{Command, Dimension, DimensionSet, Totals, escape, statement};
use crate::query::{Labels, Row, Warning, Warnings};
use crate::sys::message::say;

/// The marks before a command, and what they mean.
const MARKS: [(&str, &str); 3] = [
    (
        "[nested]",
        "ran inside other commands, so its time is a part of theirs",
    ),
    (
        "[incomplete]",
        "only the start of the text reached the collector",
    ),
    ("[cut]", "the text is longer than the 64 KiB that are kept"),
];

/// Writes a result. A closed pipe is no error, and leaves the exit status as it would have been.
pub fn emit(text: &str) -> anyhow::Result<()> {
    let mut out = io::stdout().lock();
    match out.write_all(text.as_bytes()).and_then(|()| out.flush()) {
        Err(error) if error.kind() == ErrorKind::BrokenPipe => Ok(()),
        result => result.context("cannot write to standard output"),
    }
}

/// Prints on standard error. That comes last, where a long table leaves it in sight.
pub fn warnings(warnings: &Warnings) {
    for Warning { kind, message } in &warnings.0 {
        let level = match *kind {
            "reset" | "window" => "note",
            _ => "warning",
        };
        say!("{level}: {}", escape::for_terminal(message));
    }
}

/// Which of [`MARKS`] a command has.
fn marks(command: &Command) -> [bool; 3] {
    [command.id.nested, command.incomplete, command.cut]
}

/// A command's marks, each with a space after it, and its text.
fn marked(command: &Command) -> (String, &str) {
    let set = MARKS.iter().zip(marks(command)).filter(|(_, set)| *set);
    let marks = set.flat_map(|((mark, _), _)| [mark, " "]).collect();
    (marks, known(&command.text).unwrap_or("(empty)"))
}

/// A line of at most `width` columns: `start`, and as much of a command as there is room for.
fn command_line(start: &str, command: &str, width: Option<usize>) -> String {
    let (start, command) = (escape::for_terminal(start), escape::for_terminal(command));
    let Some(width) = width else {
        return format!("{start}{}\n", statement::short(&command));
    };
    let room = width.saturating_sub(width_of(&start));
    cut(
        &format!("{start}{}", statement::abridge(&command, room.max(1))),
        width,
    ) + "\n"
}

/// Enough of a fingerprint for `show`.
fn short_id(fingerprint: u64) -> String {
    Fingerprint(fingerprint).to_string()[..7].into()
}

/// Adds the rows' fingerprints: their starts, unless the table may be of any width.
fn id_column<R>(table: &mut TextTable<'_, R>, width: Option<usize>, id: impl Fn(&R) -> u64) {
    match width {
        Some(_) => table.figure("ID", ALWAYS, |row| short_id(id(row))),
        None => table.figure("FINGERPRINT", ALWAYS, |row| {
            Fingerprint(id(row)).to_string()
        }),
    }
}

/// Adds the columns that end a table of commands: fingerprint, labels and text.
fn command_columns<'a>(table: &mut TextTable<'_, Row<'a>>, width: Option<usize>) {
    id_column(table, width, |row| row.command().id.fingerprint);
    label_columns(table, Row::labels);
    table.commands("COMMAND", |row| marked(row.command()));
}

/// Adds a column for each dimension that the rows are kept apart by.
fn label_columns<R>(table: &mut TextTable<'_, R>, labels: impl Fn(&R) -> Labels<'_>) {
    let first = table.rows().first().map(&labels);
    for (&dimension, _) in first.into_iter().flat_map(Labels::iter) {
        table.text(
            &dimension.name().to_uppercase(),
            ALWAYS,
            |row| match labels(row).get(dimension).unwrap_or_default() {
                "" => "-".into(),
                plan if dimension == Dimension::Plan => short_plan(plan).into(),
                value => value.into(),
            },
        );
    }
}

/// Enough of a plan's id for `--plan`.
fn short_plan(plan: &str) -> &str {
    &plan[..plan.floor_char_boundary(8)]
}

/// Adds the columns of statements under a route: their calls per request, and their share of its time.
fn per_request_columns(table: &mut TextTable<'_, Row<'_>>) {
    table.figure("PER REQUEST", ALWAYS, |row| {
        let text = |per: &crate::query::PerRequest| {
            format!(
                "{}{:.1}",
                if per.n_plus_one { "N+1? " } else { "" },
                per.calls_per_request
            )
        };
        row.per_request.as_deref().map(text).unwrap_or_default()
    });
    table.figure("OF ROUTE", 1, |row| {
        let share = |per: &crate::query::PerRequest| {
            crate::model::human::percent(row.stats().total_ns, per.requests.total_ns)
        };
        row.per_request.as_deref().map(share).unwrap_or_default()
    });
}

/// The calls and time of statements and of requests, which are never added up: `1,200 calls,
/// 5.50 s`, or `1,200 statements, 5.50 s; 100 requests, 12.1 s`. `describe` gives what follows a count.
fn apart(totals: Totals, describe: impl Fn(Totals, bool) -> String) -> String {
    let kinds = match (totals.is_mixed(), totals.requests.is_empty()) {
        (true, _) => &[("statement", false), ("request", true)][..],
        (false, true) => &[("call", false)],
        (false, false) => &[("request", true)],
    };
    let part = |&(noun, is_request): &(&str, bool)| {
        let part = totals.of_same_kind(is_request);
        plural(part.calls, noun) + &describe(part, is_request)
    };
    Vec::from_iter(kinds.iter().map(part)).join("; ")
}

/// The blocks of a text that are not empty, with a blank line between them.
fn blocks(blocks: impl IntoIterator<Item = String>) -> String {
    Vec::from_iter(blocks.into_iter().filter(|block| !block.is_empty())).join("\n")
}

/// The fields that name a row of commands in CSV, and then `rest`.
fn command_fields<'a>(by: &DimensionSet, rest: impl Iterator<Item = &'a str>) -> Vec<String> {
    let field = |dimension: &Dimension| {
        format!(
            "{}{}",
            if dimension.is_tag() { "tags." } else { "" },
            dimension.name()
        )
    };
    let names = ["fingerprint", "command"].map(String::from).into_iter();
    (names
        .chain(by.iter().map(field))
        .chain(rest.map(String::from)))
    .collect()
}

/// The named fields of each row's JSON. `a.b` is a field of a nested object, headed `a_b`;
/// a tag or a counter is headed by its own name.
pub fn csv(fields: &[impl AsRef<str>], rows: &[impl Serialize]) -> anyhow::Result<String> {
    let mut writer = csv::Writer::from_writer(Vec::new());
    let fields = Vec::from_iter(fields.iter().map(AsRef::as_ref));
    writer.write_record(fields.iter().map(|field| match field.split_once('.') {
        Some(("tags" | "counters", name)) => escape::for_csv(name),
        _ => field.replace('.', "_"),
    }))?;
    for row in rows {
        let row = serde_json::to_value(row)?;
        let cell = |field: &&str| match field
            .splitn(2, '.')
            .fold(&row, |object, name| &object[name])
        {
            Value::Null => String::new(),
            Value::String(text) => escape::for_csv(text),
            other => escape::in_json(&other.to_string()).into(),
        };
        writer.write_record(fields.iter().map(cell))?;
    }
    Ok(String::from_utf8(writer.into_inner()?)?)
}
