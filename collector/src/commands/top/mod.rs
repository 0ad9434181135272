//! `cmdstat top`: the live view.
//!
//! ```text
//! snapshots ─▶ meter ─▶ view ─▶ draw ─▶ screen ─keys─▶ state
//! ```

mod draw;
mod screen;
mod state;

use std::io::{self, IsTerminal};
use std::process::ExitCode;
use std::time::{Duration, Instant};

use anyhow::{Context, bail};

use self::screen::{Input, Screen};
use self::state::{Action, State};
use super::flags::{ByFlag, DirFlag, NameFilters, figure_of};
use crate::model::units::parse_duration;
use crate::model::{Figure, Usage};
use crate::query::meter::{self, Meter};
use crate::query::{Query, Source};

/// Its columns from left to right, each with the width of screen that it needs unless it is the sort.
const COLUMNS: [(Figure, usize); 7] = [
    (Figure::Total, 0),
    (Figure::Calls, 0),
    (Figure::Mean, 76),
    (Figure::P50, 132),
    (Figure::P99, 50),
    (Figure::Errors, 100),
    (Figure::Rows, 144),
];

/// Watch which commands cost the most right now
#[derive(Debug, clap::Args)]
#[command(after_help = "Examples:
  cmdstat top
  cmdstat top --sort p99 --window 1m --service shop
  cmdstat top --by route

Press ? for the keys, and q to leave.")]
pub struct Args {
    #[command(flatten)]
    dir: DirFlag,
    /// The figure to sort by at first, largest first
    #[arg(
        long,
        value_name = "FIGURE",
        default_value = "total",
        ignore_case = true
    )]
    #[arg(value_parser = figure_of(COLUMNS.map(|(figure, _)| figure)))]
    sort: Figure,
    /// How often to refresh, which is also one step of a sparkline
    #[arg(long, value_name = "DURATION", default_value = "1s", value_parser = parse_period)]
    interval: Duration,
    /// The time that rates and percentiles cover, up to 120 intervals
    #[arg(long, value_name = "DURATION", default_value = "10s", value_parser = parse_period)]
    window: Duration,
    #[command(flatten)]
    by: ByFlag,
    #[command(flatten)]
    filters: NameFilters,
}

fn parse_period(text: &str) -> Result<Duration, String> {
    let period = parse_duration(text)?;
    match (Duration::from_millis(500)..=Duration::from_secs(86_400)).contains(&period) {
        true => Ok(period),
        false => Err("write from 500ms, which is how often the snapshot changes, to 1d".into()),
    }
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    let steps = args.window.as_nanos().div_ceil(args.interval.as_nanos()) as usize;
    if steps > meter::STEPS {
        bail!(Usage(
            "--window is more than 120 intervals: shorten it, or raise --interval".into()
        ));
    }
    if !io::stdout().is_terminal() || std::env::var_os("TERM").is_some_and(|term| term == "dumb") {
        bail!("top needs a terminal: in a script, use `cmdstat report --since 1m`");
    }
    let query = Query {
        filter: args.filters.into(),
        by: args.by.into(),
        ..Query::new(Source::Collector(args.dir.for_reader()))
    };
    let mut meter = Meter::new(query.dataset()?, steps, &query);
    let mut state = State::new(meter.view(), args.sort);
    let mut screen = Screen::open().context("cannot set up the terminal")?;
    let mut due = Instant::now() + args.interval;
    loop {
        if Instant::now() >= due {
            let read = query.dataset().map(|dataset| meter.add(dataset));
            state.unreadable = read.err().map(|error| format!("{error:#}"));
            if !state.paused {
                state.show(meter.view());
            }
            due = Instant::now() + args.interval;
        }
        (screen.draw(|frame| draw::all(frame, &mut state))).context("cannot draw")?;
        let action = match screen.wait(due) {
            Input::Key(key) => state.press(key),
            Input::Signal(action) => Some(action),
            Input::Failed(error) => return Err(error).context("cannot read the terminal"),
            Input::Nothing => None,
        };
        match action {
            Some(Action::Quit) => return Ok(ExitCode::SUCCESS),
            Some(Action::Resume) => state.show(meter.view()),
            Some(Action::Suspend) => screen.suspend().context("cannot suspend")?,
            Some(Action::Redraw) => screen.redraw().context("cannot draw")?,
            None => {}
        }
    }
}
