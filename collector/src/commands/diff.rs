//! `cmdstat diff`: what changed between two periods, and which commands added the most time.

use std::path::PathBuf;
use std::process::ExitCode;

use super::flags::{ByFlag, DirFlag, Filters, FleetFlags, Format, Output, WindowFlags, one_of};
use crate::model::{escape, units};
use crate::print;
use crate::query::diff::{self, Amount, Before, Diff, Gate, Scale};
use crate::query::{self, Query, When, Window};
use crate::sys::message::say;

const TABLE_ROWS: usize = 20;

/// Compare two periods, or two saved snapshots: which commands added the most time, and why
#[derive(Debug, clap::Args)]
#[command(
    after_help = "Without files, it compares the window of --since and --until (default: \
the last 15 minutes, or the later half of a shorter history) with as long a time just before it.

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
    /// [default: time; calls for snapshots of two collectors]
    #[arg(long, value_name = "BY", value_parser = one_of(&SCALES))]
    scale: Option<Scale>,
    /// Exit 1 if a command added more time than this: 500ms, or 10% of all the time before
    #[arg(long, value_name = "AMOUNT", value_parser = amount)]
    threshold: Option<Amount>,
    /// Exit 1 if a command's mean grew to more than this multiple, as in 2x; see --min-calls
    #[arg(long, value_name = "FACTOR", value_parser = factor)]
    max_slowdown: Option<f64>,
    /// The most rows to print; 0 is all [default: 20 in a table, else all]
    #[arg(long, short = 'n', value_name = "N")]
    limit: Option<usize>,
    #[command(flatten)]
    by: ByFlag,
    #[command(flatten)]
    output: Output,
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

fn number(text: &str, least: f64) -> Option<f64> {
    (text.trim().parse().ok()).filter(|number: &f64| number.is_finite() && *number >= least)
}

fn amount(text: &str) -> Result<Amount, &'static str> {
    let amount = match text.strip_suffix('%') {
        Some(percent) => number(percent, 0.0).map(Amount::Percent),
        None => (units::parse_duration(text).ok())
            .map(|time| Amount::Nanoseconds(time.as_nanos() as f64)),
    };
    amount.ok_or("write a duration or a share, as in 500ms or 10%")
}

fn factor(text: &str) -> Result<f64, &'static str> {
    number(text.trim_end_matches(['x', '×']), 1.0).ok_or("write a factor from 1 up, as in 1.5x")
}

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
    let mut diff = Diff::new(
        &sides,
        &query,
        args.scale.unwrap_or(usual_scale),
        has_bounds,
    );
    let (threshold, max_slowdown) = (args.threshold, args.max_slowdown);
    Gate {
        threshold,
        max_slowdown,
    }
    .judge(&mut diff, &query.filter)?;

    if args.output.format == Format::Table && args.limit != Some(0) {
        diff.drop_steady();
    }
    diff.keep_largest(query.limit);
    print::emit(&match args.output.format {
        Format::Table => print::diff::table(&diff, args.output.width()),
        Format::Json => query::json(&diff)?,
        Format::Csv => print::diff::csv(&diff, query.by)?,
    })?;
    print::warnings(&diff.warnings);
    for breach in diff.breaches.iter().take(TABLE_ROWS) {
        say!("{}", escape::for_terminal(breach));
    }
    Ok(ExitCode::from(u8::from(!diff.breaches.is_empty())))
}
