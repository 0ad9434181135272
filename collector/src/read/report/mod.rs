//! `cmdstat report`: which commands cost the most.

pub mod json;
mod table;

use std::path::PathBuf;
use std::process::ExitCode;

pub use table::marked_command;

use super::fleet;
use super::labels::{By, Label};
use super::print::{self, Formats, Output};
use super::reading::Reading;
use super::rows::{Filter, Selection, Sort, Sum};
use super::scope::Source;
use super::serve;
use super::warnings::Warnings;

const TABLE_ROWS: usize = 20;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, clap::ValueEnum)]
enum Format {
    #[default]
    Table,
    Json,
    Csv,
    Html,
}

impl Formats for Format {}

/// Show which commands cost the most
#[derive(Debug, Default, clap::Args)]
#[command(after_help = "Examples:
  cmdstat report
  cmdstat report --sort p99 --by service --match orders
  cmdstat report --since 15m
  cmdstat report --since 'yesterday 14:00' --until 14:30
  cmdstat report web1.snapshot web2.snapshot
  cmdstat report --clickhouse http://localhost:8123 --since 1h --by host
  cmdstat report --failed --format json")]
pub struct Args {
    /// Saved snapshots to add up, instead of the collector's; a directory stands for its snapshot
    #[arg(value_name = "SNAPSHOT", conflicts_with_all = ["since", "until", "clickhouse"])]
    files: Vec<PathBuf>,
    #[command(flatten)]
    pub source: Source,
    /// The figure to sort by, largest first
    #[arg(
        long,
        value_enum,
        default_value_t,
        value_name = "FIGURE",
        ignore_case = true
    )]
    pub sort: Sort,
    /// The most rows to print; 0 is all [default: 20 in a table, 200 in HTML, else all]
    #[arg(long, short = 'n', value_name = "N")]
    pub limit: Option<usize>,
    #[command(flatten)]
    pub by: By,
    #[command(flatten)]
    output: Output<Format>,
    #[command(flatten)]
    pub filter: Filter,
    #[command(flatten)]
    fleet: fleet::Flags,
}

/// All that a report says, in any format.
struct Report<'a> {
    reading: &'a Reading,
    selection: Selection<'a>,
    totals: Sum,
    other: Sum,
}

impl Args {
    /// The plain report, printed in this way.
    pub fn printed(output: Output) -> Self {
        let format = match output.format {
            print::Format::Table => Format::Table,
            print::Format::Json => Format::Json,
            print::Format::Csv => Format::Csv,
        };
        let wide = output.wide;
        Self {
            output: Output { format, wide },
            ..Self::default()
        }
    }
}

impl<'a> Report<'a> {
    fn new(reading: &'a Reading, args: &Args, by: &[Label], limit: usize) -> Self {
        let snapshot = &reading.snapshot;
        Self {
            reading,
            selection: Selection::new(reading, &args.filter, by, args.sort, limit),
            totals: Sum::of_all(snapshot),
            other: Sum::of_other(snapshot),
        }
    }
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    let fleet = args.fleet.open(&args.by)?;
    show(&args.source.read_or(fleet, &args.files)?, &args)?;
    Ok(ExitCode::SUCCESS)
}

/// The report as JSON, by these labels and with this limit, whatever `args` say.
pub fn document(
    reading: &Reading,
    args: &Args,
    by: &[Label],
    limit: usize,
) -> anyhow::Result<String> {
    let report = Report::new(reading, args, by, limit);
    json::document(&report, &Warnings::of(reading))
}

/// Prints the report of a reading, and its warnings.
pub fn show(reading: &Reading, args: &Args) -> anyhow::Result<()> {
    let limit = args.output.limit(args.limit, TABLE_ROWS);
    let report = Report::new(reading, args, &args.by.labels, limit);
    let warnings = Warnings::of(reading);
    print::emit(&match args.output.format {
        Format::Table => table::render(&report, args.sort, args.output.width()),
        Format::Json => json::document(&report, &warnings)?,
        Format::Csv => json::csv(&report, &args.by)?,
        Format::Html => serve::html(reading, args)?,
    })?;
    warnings.say();
    Ok(())
}
