//! `cmdstat activity`: what each backend is doing now.

use std::cmp::Reverse;
use std::process::ExitCode;
use std::time::Duration;

use cmdstat_protocol::State;
use cmdstat_protocol::snapshot::Backend;
use serde::Serialize;

use super::print::human::{self, count, duration, plural};
use super::print::table::{ALWAYS, Table, paragraph};
use super::print::value::{Fingerprint, Millis, known, sender_id};
use super::print::{self, Format, Output};
use super::reading::{Origin, Reading};
use super::rows::Subject;
use super::warnings::Warnings;
use crate::dir::DirFlag;
use crate::units::parse_duration;

const TABLE_ROWS: usize = 50;
/// Idle backends fill a table up to this many rows, and no further.
const IDLE_ROWS: usize = 10;
const FIELDS: &str = "pid state running_ms transaction_ms wait service database user application \
    fingerprint command sender id";

/// Show what each backend is doing now, the longest-running first
#[derive(Debug, Default, clap::Args)]
#[command(after_help = "Examples:
  cmdstat activity
  cmdstat activity --state active --min-duration 5s --format json")]
pub struct Args {
    #[command(flatten)]
    dir: DirFlag,
    /// The most rows to print; 0 is all [default: in a table 50, with few idle ones; else all]
    #[arg(long, short = 'n', value_name = "N")]
    limit: Option<usize>,
    #[command(flatten)]
    output: Output,
    #[command(flatten)]
    subject: Subject,
    /// Only backends in these states
    #[arg(long, value_enum, value_delimiter = ',', ignore_case = true)]
    state: Vec<Wanted>,
    /// Only backends whose command or transaction has lasted this long, as in 5s
    #[arg(long, value_name = "DURATION", value_parser = parse_duration)]
    min_duration: Option<Duration>,
}

/// The states, in the order of the rows.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, clap::ValueEnum)]
enum Wanted {
    Active,
    #[value(alias = "idle in transaction")]
    IdleInTransaction,
    Idle,
}

/// A backend, with its ages brought up to the present.
pub struct Row<'a> {
    pub backend: &'a Backend,
    pub running_ns: u64,
    pub transaction_ns: Option<u64>,
}

impl Row<'_> {
    fn state(&self) -> Wanted {
        match self.backend.state {
            State::Active => Wanted::Active,
            State::IdleInTransaction => Wanted::IdleInTransaction,
            _ => Wanted::Idle,
        }
    }
}

/// All backends: the active ones by running time, then open transactions by age, then the idle.
pub fn rows(reading: &Reading) -> Vec<Row<'_>> {
    let elapsed = reading.elapsed_ns();
    let row = |backend| Row {
        backend,
        running_ns: match backend.lasting {
            true => backend.running_ns.saturating_add(elapsed),
            false => backend.running_ns,
        },
        transaction_ns: backend.transaction_ns.map(|ns| ns.saturating_add(elapsed)),
    };
    let mut rows: Vec<_> = reading.snapshot.backends.iter().map(row).collect();
    rows.sort_by_key(|row| {
        let ages = Reverse((row.running_ns, row.transaction_ns));
        let backend = row.backend;
        (row.state(), ages, backend.pid, backend.sender, backend.id)
    });
    rows
}

impl Args {
    /// Up to `limit` backends of a subject.
    pub fn of(subject: &Subject, limit: usize) -> Self {
        Self {
            subject: subject.clone(),
            limit: Some(limit),
            ..Self::default()
        }
    }

    fn admits(&self, row: &Row<'_>) -> bool {
        let backend = row.backend;
        let labels = [&*backend.service, &backend.database, &backend.user];
        let age = Duration::from_nanos(row.running_ns.max(row.transaction_ns.unwrap_or(0)));
        (self.state.is_empty() || self.state.contains(&row.state()))
            && age >= self.min_duration.unwrap_or_default()
            && (self.subject).admits(labels, &backend.command, backend.fingerprint)
    }
}

#[derive(Serialize)]
struct Totals {
    backends: u64,
    active: u64,
    idle_in_transaction: u64,
    idle: u64,
}

#[derive(Serialize)]
struct Omitted {
    by_filter: u64,
    by_limit: u64,
}

#[derive(Serialize)]
struct Document<'a> {
    collector: Origin,
    totals: Totals,
    omitted: Omitted,
    backends: Vec<Entry<'a>>,
    warnings: Warnings,
}

#[derive(Serialize)]
struct Entry<'a> {
    pid: u32,
    state: &'static str,
    command: &'a str,
    running_ms: Millis,
    transaction_ms: Option<Millis>,
    wait: Option<&'a str>,
    fingerprint: Option<Fingerprint>,
    service: &'a str,
    database: &'a str,
    user: &'a str,
    application: &'a str,
    sender: String,
    id: u64,
}

fn entry<'a>(row: &Row<'a>) -> Entry<'a> {
    let backend = row.backend;
    Entry {
        pid: backend.pid,
        state: backend.state.name(),
        command: &backend.command,
        running_ms: row.running_ns.into(),
        transaction_ms: row.transaction_ns.map(Millis::from),
        wait: known(&backend.wait),
        fingerprint: (backend.fingerprint != 0).then_some(Fingerprint(backend.fingerprint)),
        service: &backend.service,
        database: &backend.database,
        user: &backend.user,
        application: &backend.application,
        sender: sender_id(backend.sender),
        id: backend.id,
    }
}

fn gather<'a>(reading: &'a Reading, args: &Args, output: &Output) -> (Vec<Row<'a>>, Document<'a>) {
    let mut rows = rows(reading);
    let in_state = |state| rows.iter().filter(|row| row.state() == state).count() as u64;
    let totals = Totals {
        backends: rows.len() as u64,
        active: in_state(Wanted::Active),
        idle_in_transaction: in_state(Wanted::IdleInTransaction),
        idle: in_state(Wanted::Idle),
    };
    rows.retain(|row| args.admits(row));
    let admitted = rows.len() as u64;
    let in_table = match args.state.is_empty() {
        true => rows.partition_point(|row| row.state() != Wanted::Idle),
        false => TABLE_ROWS,
    };
    rows.truncate(output.limit(args.limit, in_table.clamp(IDLE_ROWS, TABLE_ROWS)));

    let document = Document {
        collector: reading.origin(),
        omitted: Omitted {
            by_filter: totals.backends - admitted,
            by_limit: admitted - rows.len() as u64,
        },
        totals,
        backends: rows.iter().map(entry).collect(),
        warnings: Warnings::of(reading),
    };
    (rows, document)
}

/// The activity as JSON, whatever format `args` name.
pub fn document(reading: &Reading, args: &Args) -> anyhow::Result<String> {
    let output = Output {
        format: Format::Json,
        wide: false,
    };
    print::json(&gather(reading, args, &output).1)
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    let reading = Reading::take(args.dir.for_reader())?;
    let (rows, document) = gather(&reading, &args, &args.output);
    print::emit(&match args.output.format {
        Format::Table => render(&reading, &document, &rows, args.output.width()),
        Format::Json => print::json(&document)?,
        Format::Csv => print::csv(&Vec::from_iter(FIELDS.split(' ')), &document.backends)?,
    })?;
    document.warnings.say();
    Ok(ExitCode::SUCCESS)
}

fn render(reading: &Reading, all: &Document<'_>, rows: &[Row<'_>], width: Option<usize>) -> String {
    let mut heading = format!(
        "{}: {} active, {} idle in transaction, {} idle",
        plural(all.totals.backends, "backend"),
        count(all.totals.active),
        count(all.totals.idle_in_transaction),
        count(all.totals.idle),
    );
    if !reading.is_current() {
        heading += ", as of ";
        heading += &human::time(reading.snapshot.collector.taken_ns);
    }
    let mut out = paragraph(&heading, 0, width);
    if !rows.is_empty() {
        out = out + "\n" + &table(rows).render(width);
    }
    if all.omitted.by_limit > 0 {
        let more = plural(all.omitted.by_limit, "more backend");
        out = out + "\n" + &paragraph(&format!("{more}; --limit 0 shows all"), 2, width);
    }
    if all.omitted.by_filter > 0 {
        let filtered = plural(all.omitted.by_filter, "backend");
        out = out + "\n" + &paragraph(&format!("filtered out: {filtered}"), 2, width);
    }
    out
}

fn table<'a>(rows: &'a [Row<'a>]) -> Table<'a, Row<'a>> {
    let mut table = Table::new(rows);
    let age = |ns: Option<u64>| ns.map(|ns| duration(ns as f64)).unwrap_or_default();
    table.figure("PID", ALWAYS, |row| row.backend.pid.to_string());
    table.text("STATE", ALWAYS, |row| match row.state() {
        Wanted::IdleInTransaction => "idle in tx".into(),
        _ => row.backend.state.name().into(),
    });
    table.figure("RUNNING", ALWAYS, |row| {
        age((row.state() == Wanted::Active).then_some(row.running_ns))
    });
    table.figure("IN TX", ALWAYS, |row| age(row.transaction_ns));
    table.text("WAIT", ALWAYS, |row| row.backend.wait.to_string());
    table.text("SERVICE", 3, |row| row.backend.service.to_string());
    table.text("DATABASE", 4, |row| row.backend.database.to_string());
    table.text("USER", 5, |row| row.backend.user.to_string());
    table.text("APPLICATION", 6, |row| row.backend.application.to_string());
    table.text("COMMAND", ALWAYS, |row| row.backend.command.to_string());
    table
}
