//! Answers as tables and as CSV. Texts come from backends, so each format escapes them in its own way.

pub mod activity;
pub mod details;
pub mod diff;
pub mod report;
pub mod status;
pub mod table;

use std::io::{self, ErrorKind, Write};

use anyhow::Context;
use serde::Serialize;
use serde_json::Value;

use self::table::{ALWAYS, TextTable};
use crate::model::{Command, Dimension, DimensionSet, escape};
use crate::query::{Labels, Warning, Warnings};
use crate::sys::message::say;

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

fn marked_command(command: &Command) -> String {
    let set = MARKS.iter().zip(marks(command)).filter(|(_, set)| *set);
    let mut words: Vec<&str> = set.map(|((mark, _), _)| *mark).collect();
    words.push(match &*command.text {
        "" => "(empty)",
        text => text,
    });
    words.join(" ")
}

/// Adds a column for each dimension that the rows are kept apart by.
fn label_columns<'a, R>(table: &mut TextTable<'_, R>, labels: impl Fn(&R) -> Labels<'a>) {
    for dimension in Dimension::ALL {
        table.text(
            &dimension.name().to_uppercase(),
            ALWAYS,
            |row| match labels(row).get(dimension) {
                Some("") => "-".into(),
                value => value.unwrap_or_default().into(),
            },
        );
    }
}

/// The blocks of a text that are not empty, with a blank line between them.
fn blocks(blocks: impl IntoIterator<Item = String>) -> String {
    Vec::from_iter(blocks.into_iter().filter(|block| !block.is_empty())).join("\n")
}

/// The fields that name a row of commands in CSV, and then `rest`.
fn command_fields(by: DimensionSet, rest: impl Iterator<Item = &'static str>) -> Vec<&'static str> {
    let names = ["fingerprint", "command"].into_iter();
    (names.chain(by.iter().map(Dimension::name)).chain(rest)).collect()
}

/// The named fields of each row's JSON. `a.b` is a field of a nested object, headed `a_b`.
pub fn csv(fields: &[&str], rows: &[impl Serialize]) -> anyhow::Result<String> {
    let mut writer = csv::Writer::from_writer(Vec::new());
    writer.write_record(fields.iter().map(|field| field.replace('.', "_")))?;
    for row in rows {
        let row = serde_json::to_value(row)?;
        let cell = |field: &&str| match field.split('.').fold(&row, |object, name| &object[name]) {
            Value::Null => String::new(),
            Value::String(text) => escape::for_csv(text),
            other => escape::in_json(&other.to_string()).into(),
        };
        writer.write_record(fields.iter().map(cell))?;
    }
    Ok(String::from_utf8(writer.into_inner()?)?)
}
