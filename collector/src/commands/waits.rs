//! `cmdstat waits` and `cmdstat errors`: sums by wait and by error code, over one period.

use std::path::PathBuf;
use std::process::ExitCode;

use super::flags::{ByFlag, DirFlag, Filters, FleetFlags, Format, Output, WindowFlags};
use super::show::TABLE_STEPS;
use crate::print;
use crate::query::waits::Waits;
use crate::query::{self, Errors, Period, Query};

const TABLE_ROWS: usize = 10;

#[derive(Debug, clap::Args)]
struct PeriodFlags {
    /// Saved snapshots to add up, instead of the collector's; a directory stands for its snapshot
    #[arg(value_name = "SNAPSHOT", conflicts_with_all = ["since", "until", "clickhouse"])]
    files: Vec<PathBuf>,
    #[command(flatten)]
    dir: DirFlag,
    #[command(flatten)]
    window: WindowFlags,
    /// The most rows to print; 0 is all [default: 10 in a table, else all]
    #[arg(long, short = 'n', value_name = "N")]
    limit: Option<usize>,
    #[command(flatten)]
    output: Output,
    #[command(flatten)]
    filters: Filters,
    #[command(flatten)]
    fleet: FleetFlags,
}

impl PeriodFlags {
    /// The query, the steps of its trend, and how to print.
    fn resolve(self) -> anyhow::Result<(Query, u64, Output)> {
        let query = Query {
            window: self.window.into(),
            filter: self.filters.into(),
            limit: self.output.limit(self.limit, TABLE_ROWS),
            ..Query::new(self.fleet.source(self.files, &self.dir)?)
        };
        let steps = if self.output.format == Format::Table {
            TABLE_STEPS
        } else {
            query::STEPS
        };
        Ok((query, steps, self.output))
    }
}

/// Show where the time went: what running commands waited for, and who blocked them
#[derive(Debug, clap::Args)]
#[command(after_help = "Examples:
  cmdstat waits --since 15m
  cmdstat waits --since 14:00 --until 14:30 --by application")]
pub struct WaitsArgs {
    #[command(flatten)]
    by: ByFlag,
    #[command(flatten)]
    period: PeriodFlags,
}

pub fn waits(args: WaitsArgs) -> anyhow::Result<ExitCode> {
    let (mut query, steps, output) = args.period.resolve()?;
    query.by = args.by.into();
    let dataset = query.dataset()?;
    let waits = Waits::new(&Period::of(&dataset), &query, steps)?;
    print::emit(&match output.format {
        Format::Table => print::waits::table(&waits, output.width()),
        Format::Json => query::json(&waits)?,
        Format::Csv => print::waits::csv(&waits)?,
    })?;
    print::warnings(&waits.heading.warnings);
    Ok(ExitCode::SUCCESS)
}

/// Show failures by their code: how many, of which commands, and when
#[derive(Debug, clap::Args)]
#[command(after_help = "Examples:
  cmdstat errors --since 1h
  cmdstat errors --error 40P01 --since 1d")]
pub struct ErrorsArgs {
    #[command(flatten)]
    period: PeriodFlags,
}

pub fn errors(args: ErrorsArgs) -> anyhow::Result<ExitCode> {
    let (query, steps, output) = args.period.resolve()?;
    let dataset = query.dataset()?;
    let errors = Errors::new(&Period::of(&dataset), &query, steps);
    print::emit(&match output.format {
        Format::Table => print::errors::table(&errors, output.width()),
        Format::Json => query::json(&errors)?,
        Format::Csv => print::errors::csv(&errors)?,
    })?;
    print::warnings(&errors.heading.warnings);
    Ok(ExitCode::SUCCESS)
}
