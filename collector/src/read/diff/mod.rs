//! `cmdstat diff`: what changed between two periods, and which commands added the most time.

mod change;
mod gate;
mod json;
mod sides;
mod table;

use std::process::ExitCode;

use change::{Baseline, Change};

use super::fleet;
use super::labels::By;
use super::print::{self, Format, Output};
use super::reading::Reading;
use super::rows::{Filter, Sum};
use super::warnings::Warnings;
use crate::message::say;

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
    #[command(flatten)]
    sides: sides::Flags,
    /// How the figures before are scaled to compare with those after
    /// [default: time; calls for snapshots of two collectors]
    #[arg(long, value_enum, value_name = "BY")]
    scale: Option<Scale>,
    #[command(flatten)]
    gate: gate::Flags,
    /// The most rows to print; 0 is all [default: 20 in a table, else all]
    #[arg(long, short = 'n', value_name = "N")]
    limit: Option<usize>,
    #[command(flatten)]
    by: By,
    #[command(flatten)]
    output: Output,
    #[command(flatten)]
    filter: Filter,
    #[command(flatten)]
    fleet: fleet::Flags,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum, serde::Serialize)]
#[serde(rename_all = "lowercase")]
enum Scale {
    /// To the same length of time
    Time,
    /// To the same number of calls in all
    Calls,
    /// Not at all
    None,
}

/// All that a diff says, in any format.
struct Diff<'a> {
    /// Before and after.
    sides: &'a [Reading; 2],
    totals: [Sum; 2],
    other: [Sum; 2],
    scale: Scale,
    baseline: Baseline,
    /// Most time added first.
    changes: Vec<Change<'a>>,
    /// Changes that the limit left out, and commands that a table leaves out as steady.
    beyond_limit: usize,
    steady: usize,
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    let (sides, usual_scale) = args.sides.read(args.fleet.open(&args.by)?)?;
    let mut diff = Diff::new(&sides, args.scale.unwrap_or(usual_scale), &args);
    let breaches = args.gate.judge(&mut diff, &args.filter)?;

    if args.output.format == Format::Table && args.limit != Some(0) {
        let steady = |it: &mut Change<'_>| it.kind == change::Kind::Steady && !it.breach;
        diff.steady = diff.changes.extract_if(.., steady).count();
    }
    let limit = args.output.limit(args.limit, TABLE_ROWS);
    diff.beyond_limit = change::keep_largest(&mut diff.changes, limit);
    let warnings = diff.warnings(args.sides.has_bounds());
    print::emit(&match args.output.format {
        Format::Table => table::render(&diff, args.output.width()),
        Format::Json => json::document(&diff, breaches.len(), &warnings)?,
        Format::Csv => json::csv(&diff, &args.by)?,
    })?;
    warnings.say();
    for breach in breaches.iter().take(TABLE_ROWS) {
        say!("{}", print::escape::for_terminal(breach));
    }
    Ok(ExitCode::from(u8::from(!breaches.is_empty())))
}

impl<'a> Diff<'a> {
    fn new(sides: &'a [Reading; 2], scale: Scale, args: &Args) -> Self {
        let other = sides.each_ref().map(|it| Sum::of_other(&it.snapshot));
        let totals = sides.each_ref().map(|it| Sum::of_all(&it.snapshot));
        let [before, after] = match scale {
            Scale::Time => (sides.each_ref())
                .map(|it| (it.covered().len_ns()).saturating_sub(it.snapshot.collector.down_ns)),
            Scale::Calls => totals.map(|it| it.calls),
            Scale::None => [1, 1],
        };
        let factor = match before.min(after) {
            0 => 1.0,
            _ => after as f64 / before as f64,
        };
        let total_ns = totals[0].total_ns as f64 * factor;
        let baseline = Baseline { factor, total_ns };
        let members = sides.each_ref().map(Reading::members);
        Self {
            sides,
            totals,
            other,
            scale,
            baseline,
            changes: change::between(members, baseline, &args.filter, &args.by.labels),
            beyond_limit: 0,
            steady: 0,
        }
    }

    fn added_ns(&self) -> f64 {
        self.totals[1].total_ns as f64 - self.baseline.total_ns
    }

    /// Those of both sides; one that is not common to them says whose it is.
    fn warnings(&self, has_bounds: bool) -> Warnings {
        let [before, after] = self.sides.each_ref().map(Warnings::of);
        let mut all = Warnings::default();
        let is_news = |kind| kind != "normalizers" && (has_bounds || kind != "window");
        for (side, own, other) in [("before", &before, &after), ("after", &after, &before)] {
            for it in own.0.iter().filter(|it| is_news(it.kind)) {
                match other.0.iter().any(|twin| twin.message == it.message) {
                    true if side == "after" => {}
                    true => all.add(it.kind, it.message.clone()),
                    false => all.add(it.kind, format!("{side}: {}", it.message)),
                }
            }
        }
        all.of_normalizers(self.sides.iter().map(|it| &it.snapshot));
        all
    }
}
