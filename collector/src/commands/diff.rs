//! `cmdstat diff`: what changed between two periods, and which commands added the most time.

use std::path::PathBuf;
use std::process::ExitCode;

use super::flags::{ByFlag, DirFlag, Filters, FleetFlags, Format, Output, WindowFlags, one_of};
use super::gate::GateFlags;
use crate::model::escape;
use crate::print;
use crate::query::diff::{self, Before, Diff, Gate, Scale};
use crate::query::{self, Query, When, Window};
use crate::sys::message::say;

const TABLE_ROWS: usize = 20;

/// Compare two periods, or two saved snapshots: which commands added the most time, and why
#[derive(Debug, clap::Args)]
#[command(
    after_help = "Without files, it compares the window of --since and --until (default: \
the last 15 minutes, or the later half of a shorter history) with as long a time just before it. \
It exits with 1 if a threshold is crossed.

Examples:
  cmdstat diff --since 14:05
  cmdstat diff --since 1h --before-since 25h --before-until 24h
  cmdstat diff old.snapshot new.snapshot --threshold 10%"
)]
pub struct Args {
    /// A saved snapshot, such as a copy of DIR/snapshot
    #[arg(conflicts_with_all = ["since", "until", "before_since", "before_until", "clickhouse"])]
    before: Option<PathBuf>,
    /// A later one [default: the collector's]
    after: Option<PathBuf>,
    #[command(flatten)]
    dir: DirFlag,
    #[command(flatten)]
    window: WindowFlags,
    /// The start of the period to compare with
    #[arg(long, value_name = "TIME", value_parser = When::parse, allow_hyphen_values = true)]
    before_since: Option<When>,
    /// Its end [default: the start of the later period]
    #[arg(long, value_name = "TIME", value_parser = When::parse, allow_hyphen_values = true)]
    before_until: Option<When>,
    /// How the figures before are scaled to compare with those after
    /// [default: time; for snapshots of two collectors calls, or none with --max-calls]
    #[arg(long, value_name = "BY", value_parser = one_of(&SCALES))]
    scale: Option<Scale>,
    /// The most rows to print; 0 is all [default: 20 in a table, else all]
    #[arg(long, short = 'n', value_name = "N")]
    limit: Option<usize>,
    #[command(flatten)]
    by: ByFlag,
    #[command(flatten)]
    output: Output,
    #[command(flatten)]
    gate: GateFlags,
    #[command(flatten)]
    filters: Filters,
    #[command(flatten)]
    fleet: FleetFlags,
}

const SCALES: [(Scale, &str, &str); 3] = [
    (Scale::Time, "time", "To the same length of time"),
    (Scale::Calls, "calls", "To the same number of calls in all"),
    (Scale::None, "none", "Not at all"),
];

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    let query = Query {
        window: args.window.into(),
        filter: args.filters.into(),
        by: args.by.into(),
        limit: args.output.limit(args.limit, TABLE_ROWS),
        ..Query::new(
            args.fleet
                .source(args.after.into_iter().collect(), &args.dir)?,
        )
    };
    let (since, until) = (args.before_since, args.before_until);
    let earlier = Window { since, until };
    let has_bounds = query.window.is_given() || earlier.is_given();
    let before = args.before.map_or(Before::Window(earlier), Before::File);
    let (sides, usual_scale) = diff::read_sides(&query, &before)?;
    let gate = Gate::from(args.gate);
    // Scaled to the same number of calls, a command that has begun to run in a loop hides itself.
    let usual_scale = match (usual_scale, gate.max_calls) {
        (Scale::Calls, Some(_)) => Scale::None,
        (scale, _) => scale,
    };
    let diff = Diff::new(
        &sides,
        &query,
        (args.scale.unwrap_or(usual_scale), gate),
        has_bounds,
    )?;
    let has_breach = show(diff, &query, &args.output)?;
    Ok(ExitCode::from(u8::from(has_breach)))
}

/// Prints a diff, its warnings, and what is over a threshold. Returns whether anything is.
pub fn show(mut diff: Diff<'_>, query: &Query, output: &Output) -> anyhow::Result<bool> {
    if output.format == Format::Table && query.limit != usize::MAX {
        diff.drop_steady();
    }
    diff.keep_largest(query.limit);
    print::emit(&match output.format {
        Format::Table => print::diff::table(&diff, output.width()),
        Format::Json => query::json(&diff)?,
        Format::Csv => print::diff::csv(&diff, &query.by)?,
    })?;
    print::warnings(&diff.warnings);
    for breach in diff.breaches.iter().take(TABLE_ROWS) {
        say!("{}", escape::for_terminal(breach));
    }
    Ok(!diff.breaches.is_empty())
}
