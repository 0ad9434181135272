//! `cmdstat show`: one command in full.

mod details;
mod json;
mod text;

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::bail;
use cmdstat_protocol::Dialect;

pub use details::Details;

use super::fleet;
use super::labels::By;
use super::period::{self, Period};
use super::print::value::Fingerprint;
use super::print::{self, Format, Output};
use super::reading::Reading;
use super::rows::{self, Row, Sort, Subject};
use super::scope::Source;
use super::warnings::Warnings;
use crate::history::read::Line;
use crate::message::say;
use crate::normalize::{Normalizer, Options};

/// The most candidates that are listed when several commands match.
const LISTED: usize = 10;
/// The most steps of a trend in a table.
const TABLE_STEPS: u64 = 16;

/// Show one command in full: text, histogram, errors, counters, slowest run and trend
#[derive(Debug, clap::Args)]
#[command(after_help = "Examples:
  cmdstat show 3fa9c1
  cmdstat show 'from orders' --since 1h --service shop")]
pub struct Args {
    /// Its fingerprint or the start of that, a part of its normalised text, or SQL as it ran
    /// [default: the command that took the most time]
    command: Option<String>,
    #[command(flatten)]
    source: Source,
    /// Read this saved snapshot instead; repeat it to add several up
    #[arg(long, value_name = "PATH", conflicts_with_all = ["since", "until", "clickhouse"])]
    file: Vec<PathBuf>,
    /// Its runs inside other commands, if it has top-level ones too
    #[arg(long)]
    nested: bool,
    #[command(flatten)]
    output: Output,
    #[command(flatten)]
    subject: Subject,
    #[command(flatten)]
    fleet: fleet::Flags,
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    let fleet = args.fleet.open(&By::default())?;
    let reading = args.source.read_or(fleet, &args.file)?;
    let line = (args.find(&reading)).inspect_err(|_| Warnings::of(&reading).say())?;
    let steps = match args.output.format {
        Format::Table => TABLE_STEPS,
        _ => period::STEPS,
    };
    let details = Details::new(&Period::of(&reading)?, line, &args.subject, steps);
    print::emit(&match args.output.format {
        Format::Table => text::render(&details, args.output.width()),
        Format::Json => print::json(&details)?,
        Format::Csv => json::csv(&details)?,
    })?;
    details.heading.warnings.say();
    Ok(ExitCode::SUCCESS)
}

impl Args {
    fn find(&self, reading: &Reading) -> anyhow::Result<Line> {
        let admitted = (reading.members())
            .filter(|it| (it.group.nested || !self.nested) && self.subject.admits_group(it.group));
        let mut all = rows::merge(admitted, &[]);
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
        Ok(row.line())
    }
}

/// The rows that the first of these finds: the whole text, a fingerprint, a part of the text,
/// a statement with its literals.
fn matching<'r, 'a>(rows: &'r [Row<'a>], wanted: &str) -> Vec<&'r Row<'a>> {
    let lower = wanted.to_lowercase();
    let mut normalizer = Normalizer::new(Options::default());
    let as_sql = [Dialect::Postgres, Dialect::Mysql, Dialect::Sqlite]
        .map(|it| (normalizer.normalize(wanted.as_bytes(), it.into())).fingerprint);
    let tests: [&dyn Fn(&Row<'_>) -> bool; 4] = [
        &|row| row.command.eq_ignore_ascii_case(wanted),
        &|row| {
            Fingerprint(row.key.fingerprint)
                .to_string()
                .starts_with(&lower)
        },
        &|row| row.command.to_lowercase().contains(&lower),
        &|row| as_sql.contains(&row.key.fingerprint),
    ];
    let mut found =
        (tests.iter()).map(|test| rows.iter().filter(|row| test(row)).collect::<Vec<_>>());
    found.find(|rows| !rows.is_empty()).unwrap_or_default()
}
