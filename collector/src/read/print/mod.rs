//! The three formats. Texts come from backends, so each format escapes them in its own way.

pub mod escape;
pub mod human;
pub mod table;
pub mod value;

use std::io::{self, ErrorKind, Write};

use anyhow::Context;
use serde::Serialize;
use serde_json::Value;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, clap::ValueEnum)]
pub enum Format {
    #[default]
    Table,
    Json,
    Csv,
}

/// The formats of one reader, of which the default is a table.
pub trait Formats: clap::ValueEnum + Default + PartialEq + Send + Sync + 'static {}

impl Formats for Format {}

/// The flags that say how to print.
#[derive(Clone, Debug, Default, clap::Args)]
pub struct Output<F: Formats = Format> {
    /// How to print
    #[arg(long, value_enum, default_value_t, ignore_case = true)]
    pub format: F,
    /// Show every column and whole commands, even if the terminal is too narrow
    #[arg(long)]
    pub wide: bool,
}

impl<F: Formats> Output<F> {
    /// The columns that a table may take. A pipe has no limit, unless `COLUMNS` sets one.
    pub fn width(&self) -> Option<usize> {
        let asked = std::env::var("COLUMNS").ok().and_then(|it| it.parse().ok());
        let terminal = || Some(terminal_size::terminal_size_of(io::stdout())?.0.0.into());
        (asked.filter(|&width| width > 0).or_else(terminal)).filter(|_| !self.wide)
    }

    /// How many rows to print: what `--limit` says, or else all but in a table.
    pub fn limit(&self, asked: Option<usize>, in_table: usize) -> usize {
        match (asked, self.format == F::default()) {
            (None, true) => in_table,
            (None | Some(0), _) => usize::MAX,
            (Some(limit), _) => limit,
        }
    }
}

/// Writes a result. A closed pipe is no error, and leaves the exit status as it would have been.
pub fn emit(text: &str) -> anyhow::Result<()> {
    let mut out = io::stdout().lock();
    match out.write_all(text.as_bytes()).and_then(|()| out.flush()) {
        Err(error) if error.kind() == ErrorKind::BrokenPipe => Ok(()),
        result => result.context("cannot write to standard output"),
    }
}

pub fn json(document: &impl Serialize) -> anyhow::Result<String> {
    let text = serde_json::to_string_pretty(document)?;
    Ok(escape::in_json(&text).into_owned() + "\n")
}

/// The named fields of each row's JSON. `a.b` is a field of a nested object, headed `a_b`.
pub fn csv(fields: &[&str], rows: &[impl Serialize]) -> anyhow::Result<String> {
    let mut writer = csv::Writer::from_writer(Vec::new());
    writer.write_record(fields.iter().map(|field| field.replace('.', "_")))?;
    for row in rows {
        let row = serde_json::to_value(row)?;
        let cell = |field: &&str| match field.split('.').fold(&row, |it, name| &it[name]) {
            Value::Null => String::new(),
            Value::String(text) => escape::for_csv(text),
            other => escape::in_json(&other.to_string()).into(),
        };
        writer.write_record(fields.iter().map(cell))?;
    }
    Ok(String::from_utf8(writer.into_inner()?)?)
}
