//! `cmdstat status`: the collector's health and its ledger.

use std::process::ExitCode;

use super::flags::{DirFlag, Format, Output};
use crate::print;
use crate::query::status::StatusReport;
use crate::query::{self, CollectorState, Condition};
use crate::store::snapshot::Part;

const TABLE_ROWS: usize = 10;

/// Show the collector's health and ledger; exit 0 only if it is live
#[derive(Debug, clap::Args)]
#[command(after_help = "Examples:
  cmdstat status
  cmdstat status --format json | jq .ledger.lost")]
pub struct Args {
    #[command(flatten)]
    dir: DirFlag,
    /// The most senders to print; 0 is all [default: 10 in a table, else all]
    #[arg(long, short = 'n', value_name = "N")]
    limit: Option<usize>,
    #[command(flatten)]
    output: Output,
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    let (collector, _) = CollectorState::read(&args.dir.for_reader(), Part::Status)?;
    let report = StatusReport::new(&collector, args.output.limit(args.limit, TABLE_ROWS));
    print::emit(&match args.output.format {
        Format::Table => print::status::text(&report, args.output.width()),
        Format::Json => query::json(&report)?,
        Format::Csv => print::status::csv(&report)?,
    })?;
    print::warnings(&report.warnings);
    Ok(ExitCode::from(u8::from(
        collector.condition != Condition::Live,
    )))
}
