//! `cmdstat activity`: what each backend is doing now.

use std::process::ExitCode;
use std::time::Duration;

use clap::builder::{PossibleValue, PossibleValuesParser, TypedValueParser};
use cmdstat_protocol::State;

use super::flags::{BackendFilters, DirFlag, Format, Output};
use crate::model::units::parse_duration;
use crate::print;
use crate::query::activity::{Activity, STATES, Selection, state_named};
use crate::query::{self, CollectorState, When};
use crate::store::snapshot::Part;

const TABLE_ROWS: usize = 50;
/// Idle backends fill a table up to this many rows, and no further.
const IDLE_ROWS: usize = 10;

/// Show what each backend is doing now, and who blocks whom
#[derive(Debug, clap::Args)]
#[command(after_help = "Examples:
  cmdstat activity
  cmdstat activity --at 14:05:30
  cmdstat activity --state active --min-duration 5s --format json")]
pub struct Args {
    #[command(flatten)]
    dir: DirFlag,
    /// Look back to this time, as in 14:05:30 or 10m
    #[arg(long, value_name = "TIME", value_parser = When::parse, allow_hyphen_values = true)]
    at: Option<When>,
    /// The most rows to print; 0 is all [default: in a table 50, with few idle ones; else all]
    #[arg(long, short = 'n', value_name = "N")]
    limit: Option<usize>,
    #[command(flatten)]
    output: Output,
    #[command(flatten)]
    filters: BackendFilters,
    /// Only backends in these states
    #[arg(long, value_delimiter = ',', ignore_case = true, value_parser = states())]
    state: Vec<State>,
    /// Only backends whose command or transaction has lasted this long, as in 5s
    #[arg(long, value_name = "DURATION", value_parser = parse_duration)]
    min_duration: Option<Duration>,
}

fn states() -> impl TypedValueParser<Value = State> {
    let names = STATES.map(|(name, state)| PossibleValue::new(name).alias(state.name()));
    PossibleValuesParser::new(names).try_map(|typed| state_named(&typed).ok_or(typed))
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    let (collector, _) = CollectorState::read(&args.dir.for_reader(), Part::Status)?;
    let selection = Selection {
        filter: args.filters.into(),
        states: args.state,
        min_duration_ns: args.min_duration.unwrap_or_default().as_nanos() as u64,
        at_ns: args.at.map(|at| at.instant(collector.now.wall)),
    };
    let activity = Activity::new(&collector, &selection)?;
    let in_table = match selection.states.is_empty() {
        true => (activity.backends).partition_point(|row| row.0.state != State::Idle),
        false => TABLE_ROWS,
    };
    let activity = activity.limited(
        args.output
            .limit(args.limit, in_table.clamp(IDLE_ROWS, TABLE_ROWS)),
    );
    print::emit(&match args.output.format {
        Format::Table => print::activity::table(&activity, &collector, args.output.width()),
        Format::Json => query::json(&activity)?,
        Format::Csv => print::activity::csv(&activity)?,
    })?;
    print::warnings(&activity.warnings);
    Ok(ExitCode::SUCCESS)
}
