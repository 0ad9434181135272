//! `cmdstat show`: one command in full.

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::bail;

use super::flags::{DirFlag, FleetFlags, Format, NameFilters, Output, WindowFlags};
use crate::model::value::Fingerprint;
use crate::model::{CommandId, escape, statement};
use crate::print;
use crate::query::{self, Dataset, Details, Period, Query, Report, Row, find_command};
use crate::sys::message::say;

/// The most candidates that are listed when several commands match.
const LISTED: usize = 10;
/// The most steps of a trend in a table.
pub const TABLE_STEPS: u64 = 16;

/// Show one command in full: text, latency, waits, errors, counters, callers, plans and trend
#[derive(Debug, clap::Args)]
#[command(after_help = "Examples:
  cmdstat show 3fa9c1
  cmdstat show 'from orders' --since 1h --service shop")]
pub struct Args {
    /// Its fingerprint or the start of that, its query id, words of its text, or SQL as
    /// it ran [default: the command that took the most time]
    #[arg(allow_negative_numbers = true)]
    command: Option<String>,
    #[command(flatten)]
    dir: DirFlag,
    #[command(flatten)]
    window: WindowFlags,
    /// Read this saved snapshot instead; repeat it to add several up
    #[arg(long, value_name = "PATH", conflicts_with_all = ["since", "until", "clickhouse"])]
    file: Vec<PathBuf>,
    /// Its runs inside other commands, if it has top-level ones too
    #[arg(long)]
    nested: bool,
    #[command(flatten)]
    output: Output,
    #[command(flatten)]
    filters: NameFilters,
    #[command(flatten)]
    fleet: FleetFlags,
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    let query = Query {
        window: args.window.into(),
        filter: args.filters.into(),
        ..Query::new(args.fleet.source(args.file, &args.dir)?)
    };
    let dataset = query.dataset()?;
    let found = find_command(
        &dataset,
        &query.filter,
        args.command.as_deref(),
        args.nested,
    );
    // A warning may explain why the command is not there.
    let warn = |_: &_| print::warnings(&Report::new(&dataset, &query).warnings);
    let id = only(&found, &dataset).inspect_err(warn)?;
    let steps = match args.output.format {
        Format::Table => TABLE_STEPS,
        _ => query::STEPS,
    };
    let details = Details::new(&Period::of(&dataset), id, &query.filter, steps);
    print::emit(&match args.output.format {
        Format::Table => print::details::text(&details, args.output.width()),
        Format::Json => query::json(&details)?,
        Format::Csv => print::csv(&["lower_ms", "upper_ms", "calls"], &details.histogram())?,
    })?;
    print::warnings(&details.heading.warnings);
    Ok(ExitCode::SUCCESS)
}

/// The first of the commands that were found, unless they have different texts.
fn only(found: &[Row<'_>], dataset: &Dataset) -> anyhow::Result<CommandId> {
    let Some(id) = found.first().map(|row| row.command().id) else {
        bail!(
            "no command matches {}; `cmdstat report` lists them",
            dataset.period()
        );
    };
    if found
        .iter()
        .all(|row| row.command().id.fingerprint == id.fingerprint)
    {
        return Ok(id);
    }
    for command in found.iter().take(LISTED).map(Row::command) {
        let text = escape::for_terminal(&command.text);
        say!(
            "{}  {}",
            Fingerprint(command.id.fingerprint),
            statement::short(&text)
        );
    }
    bail!(
        "{} commands match: name one by its fingerprint",
        found.len()
    )
}
