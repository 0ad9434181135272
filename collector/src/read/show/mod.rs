//! `cmdstat show`: one command in full.

mod json;
mod text;

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::bail;
use cmdstat_protocol::snapshot::Group;

use super::print::value::Fingerprint;
use super::print::{self, Format, Output};
use super::reading::Reading;
use super::rows::{self, Label, Row, Sort, Subject};
use super::scope::{Scope, Source};
use super::warnings::Warnings;
use crate::history::read::{Absent, History, Line, Range, Series};
use crate::message::say;
use crate::sys::clock::SECOND;

/// The most candidates that are listed when several commands match.
const LISTED: usize = 10;
/// The most steps of a trend, and the lengths that they take, in seconds.
const STEPS: u64 = 16;
const STEP_LENGTHS: [u64; 13] = [1, 2, 5, 10, 30, 60, 120, 300, 900, 1800, 3600, 7200, 21_600];

/// Show one command in full: text, histogram, errors, counters, slowest run and trend
#[derive(Debug, clap::Args)]
#[command(after_help = "Examples:
  cmdstat show 3fa9c1
  cmdstat show 'from orders' --since 1h --service shop")]
pub struct Args {
    /// Its fingerprint or the start of that, or a part of its normalised text
    /// [default: the command that took the most time]
    command: Option<String>,
    #[command(flatten)]
    source: Source,
    /// Read this saved snapshot instead; repeat it to add several up
    #[arg(long, value_name = "PATH", conflicts_with_all = ["since", "until"])]
    file: Vec<PathBuf>,
    /// Its runs inside other commands, if it has top-level ones too
    #[arg(long)]
    nested: bool,
    #[command(flatten)]
    output: Output,
    #[command(flatten)]
    subject: Subject,
}

/// All that is said of the command, in any format.
struct Details<'a> {
    reading: &'a Reading,
    row: Row<'a>,
    /// The same, apart by service, database and user.
    groups: Vec<Row<'a>>,
    /// With the one line. `None` without history.
    trend: Option<Series>,
    /// It has nested runs as well.
    also_nested: bool,
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    let reading = match args.file.is_empty() {
        true => args.source.read()?,
        false => Reading::of_files(&args.file)?,
    };
    let mut warnings = Warnings::of(&reading);
    let mut details = args.find(&reading).inspect_err(|_| warnings.say())?;
    match args.trend(&reading, &details.row) {
        Ok(trend) => details.trend = trend,
        Err(error) if error.is::<Absent>() => {}
        Err(error) => warnings.add("history_error", format!("there is no trend: {error:#}")),
    }
    print::emit(&match args.output.format {
        Format::Table => text::render(&details, args.output.width()),
        Format::Json => json::document(&details, &warnings)?,
        Format::Csv => json::csv(&details)?,
    })?;
    warnings.say();
    Ok(ExitCode::SUCCESS)
}

impl Args {
    fn find<'a>(&self, reading: &'a Reading) -> anyhow::Result<Details<'a>> {
        let admitted = |it: &&Group| {
            let labels = [&*it.service, &it.database, &it.user];
            (it.nested || !self.nested) && self.subject.admits(labels, &it.command, it.fingerprint)
        };
        let groups = reading.snapshot.groups.iter().filter(admitted);
        let mut all = rows::merge(groups.clone(), &[]);
        rows::sort(&mut all, Sort::Total);
        all.sort_by_key(|row| row.key.nested);

        let found = match &self.command {
            Some(wanted) => matching(&all, wanted),
            None => all.iter().take(1).collect(),
        };
        let Some(&row) = found.first() else {
            bail!(
                "no command matches {}; `cmdstat report` lists them",
                reading.period()
            );
        };
        let fingerprint = row.key.fingerprint;
        if found.iter().any(|it| it.key.fingerprint != fingerprint) {
            for it in found.iter().take(LISTED) {
                let start = &it.command[..it.command.floor_char_boundary(100)];
                say!(
                    "{}  {}",
                    Fingerprint(it.key.fingerprint),
                    print::escape::for_terminal(start)
                );
            }
            bail!(
                "{} commands match: name one by its fingerprint",
                found.len()
            );
        }
        let its = |it: &&Group| (it.fingerprint, it.nested) == (fingerprint, row.key.nested);
        let mut groups = rows::merge(groups.filter(its), &Label::ALL);
        rows::sort(&mut groups, Sort::Total);
        let twin = |it: &Row<'_>| it.key.fingerprint == fingerprint && it.key.nested;
        Ok(Details {
            reading,
            row: row.clone(),
            groups,
            trend: None,
            also_nested: !row.key.nested && all.iter().any(twin),
        })
    }

    fn trend(&self, reading: &Reading, row: &Row<'_>) -> anyhow::Result<Option<Series>> {
        let range = match reading.scope {
            Scope::Whole => Range::since(reading.snapshot.collector.since_ns),
            Scope::Window { asked, .. } => asked,
            _ => return Ok(None),
        };
        let history = History::open(&reading.dir, &reading.snapshot)?;
        let known = history.extent()?;
        let length =
            (range.until_ns.min(known.until_ns)).saturating_sub(range.since_ns.max(known.since_ns));
        let least = length.div_ceil(STEPS * SECOND);
        let step = STEP_LENGTHS.into_iter().find(|&step| step >= least);
        let line = Line {
            fingerprint: row.key.fingerprint,
            nested: row.key.nested,
        };
        let admits = |labels: [&str; 3]| self.subject.admits(labels, row.command, line.fingerprint);
        let step_ns = step.unwrap_or(least.next_multiple_of(86_400)) * SECOND;
        Ok(Some(history.series_where(
            range,
            step_ns,
            &[line],
            admits,
        )?))
    }
}

/// The rows that the first of these finds: the whole text, a fingerprint, a part of the text.
fn matching<'r, 'a>(rows: &'r [Row<'a>], wanted: &str) -> Vec<&'r Row<'a>> {
    let lower = wanted.to_lowercase();
    let tests: [&dyn Fn(&Row<'_>) -> bool; 3] = [
        &|row| row.command.eq_ignore_ascii_case(wanted),
        &|row| {
            Fingerprint(row.key.fingerprint)
                .to_string()
                .starts_with(&lower)
        },
        &|row| row.command.to_lowercase().contains(&lower),
    ];
    let mut found =
        (tests.iter()).map(|test| rows.iter().filter(|row| test(row)).collect::<Vec<_>>());
    found.find(|rows| !rows.is_empty()).unwrap_or_default()
}
