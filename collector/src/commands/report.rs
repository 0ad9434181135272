//! `cmdstat report`: which commands cost the most.

use std::path::PathBuf;
use std::process::ExitCode;

use super::flags::{self, ByFlag, DirFlag, Filters, FleetFlags, Formats, Output, WindowFlags};
use crate::print;
use crate::query::{self, Dataset, Filter, Query, Report, Sort, Source, Window};
use crate::web;

pub const TABLE_ROWS: usize = 20;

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
#[derive(Debug, clap::Args)]
#[command(after_help = "Examples:
  cmdstat report
  cmdstat report --sort p99 --by service --match orders
  cmdstat report --since 15m --by route
  cmdstat report --sort temp_blks_written --counters
  cmdstat report --since 'yesterday 14:00' --until 14:30
  cmdstat report web1.snapshot web2.snapshot
  cmdstat report --clickhouse http://localhost:8123 --since 1h --by host
  cmdstat report --failed --format json")]
pub struct Args {
    /// Saved snapshots to add up, instead of the collector's; a directory stands for its snapshot
    #[arg(value_name = "SNAPSHOT", conflicts_with_all = ["since", "until", "clickhouse"])]
    files: Vec<PathBuf>,
    #[command(flatten)]
    dir: DirFlag,
    #[command(flatten)]
    view: ViewFlags,
    #[command(flatten)]
    fleet: FleetFlags,
}

// The flags that say what a report shows.
#[derive(Debug, clap::Args)]
pub struct ViewFlags {
    #[command(flatten)]
    window: WindowFlags,
    /// What to sort by, largest first: total, calls, errors, min, mean, stddev, p50, p95, p99, max,
    /// rows, last-seen, or a counter, as in shared_blks_read
    #[arg(long, value_name = "FIGURE", default_value = "total")]
    sort: String,
    /// Show these counters as columns, or all of them
    #[arg(long, value_name = "NAMES", value_delimiter = ',', num_args = 0..=1)]
    counters: Option<Vec<String>>,
    /// The most rows to print; 0 is all [default: 20 in a table, 200 in HTML, else all]
    #[arg(long, short = 'n', value_name = "N")]
    limit: Option<usize>,
    #[command(flatten)]
    by: ByFlag,
    #[command(flatten)]
    output: Output<Format>,
    #[command(flatten)]
    filters: Filters,
}

impl ViewFlags {
    pub fn has_filter(&self) -> bool {
        Filter::from(self.filters.clone()).words().is_some()
    }

    pub fn needs_history(&self) -> bool {
        self.output.format == Format::Html || Window::from(self.window.clone()).is_given()
    }
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    print(args.fleet.source(args.files, &args.dir)?, args.view)
}

/// Prints the report on a source, in any format.
pub fn print(source: Source, args: ViewFlags) -> anyhow::Result<ExitCode> {
    let Output { format, wide } = args.output;
    let mut query = Query {
        source,
        window: args.window.into(),
        filter: args.filters.into(),
        by: args.by.into(),
        sort: Sort::named(&args.sort),
        limit: args.output.limit(args.limit, TABLE_ROWS),
    };
    let dataset = query.dataset()?;
    let format = match format {
        Format::Table => flags::Format::Table,
        Format::Json => flags::Format::Json,
        Format::Csv => flags::Format::Csv,
        Format::Html => {
            query.limit = args.limit.map_or(web::SAVED_COMMANDS, |_| query.limit);
            let warnings = Report::new(&dataset, &query).warnings;
            print::emit(&web::page_file(&dataset, query)?)?;
            print::warnings(&warnings);
            return Ok(ExitCode::SUCCESS);
        }
    };
    show(
        &dataset,
        &query,
        args.counters.as_deref(),
        &Output { format, wide },
    )?;
    // Freeing a large dataset takes a good part of the time that reading it did.
    std::mem::forget(dataset);
    Ok(ExitCode::SUCCESS)
}

/// Prints a report, and its warnings. An empty list of `counters` stands for all.
pub fn show(
    dataset: &Dataset,
    query: &Query,
    counters: Option<&[String]>,
    output: &Output,
) -> anyhow::Result<()> {
    let mut report = Report::new(dataset, query);
    for name in counters.unwrap_or_default() {
        if query.sort != Sort::Counter(name.clone()) {
            report.warnings.of_counter_name(name, dataset);
        }
    }
    print::emit(&match output.format {
        flags::Format::Table => print::report::table(&report, query, counters, output.width()),
        flags::Format::Json => query::json(&report)?,
        flags::Format::Csv => print::report::csv(&report, query, counters)?,
    })?;
    print::warnings(&report.warnings);
    Ok(())
}
