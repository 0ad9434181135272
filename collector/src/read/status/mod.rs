//! `cmdstat status`: the collector's health and its ledger.

mod json;
mod table;

use std::cmp::Reverse;
use std::process::ExitCode;

use cmdstat_protocol::snapshot::{Health, Sender, SenderState};

use super::print::{self, Format, Output};
use super::reading::{Condition, Reading};
use super::warnings::Warnings;
use crate::dir::DirFlag;

const TABLE_ROWS: usize = 10;

/// Show the collector's health and ledger; exit 0 only if it is live
#[derive(Debug, clap::Args)]
#[command(after_help = "Examples:
  cmdstat status
  cmdstat status --format json | jq .ledger.lost")]
pub struct Args {
    #[command(flatten)]
    dir: DirFlag,
    /// The most senders to print; 0 is all [default: 10 in a table, else all]
    #[arg(long, short = 'n', value_name = "N")]
    pub limit: Option<usize>,
    #[command(flatten)]
    output: Output,
}

/// The senders to show, and the warnings.
fn gather(reading: &Reading, limit: usize) -> (Vec<&Sender>, Warnings) {
    let mut senders: Vec<&Sender> = reading.snapshot.ledger.senders.iter().collect();
    // Those that need looking at come first.
    senders.sort_by_key(|sender| {
        let state = [SenderState::Vanished, SenderState::Live].map(|it| sender.state == it);
        let counts = sender.counts;
        (Reverse((counts.lost(), state, counts.sent)), sender.id)
    });
    senders.truncate(limit);
    let mut warnings = Warnings::of(reading);
    warnings.of_logs(&reading.snapshot);
    warnings.of_history(reading);
    (senders, warnings)
}

/// The status as JSON.
pub fn document(reading: &Reading, limit: usize) -> anyhow::Result<String> {
    let (senders, warnings) = gather(reading, limit);
    json::document(reading, &senders, &warnings)
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    let reading = Reading::take(args.dir.for_reader())?;
    let (senders, warnings) = gather(&reading, args.output.limit(args.limit, TABLE_ROWS));
    print::emit(&match args.output.format {
        Format::Table => table::render(&reading, &senders, args.output.width()),
        Format::Json => json::document(&reading, &senders, &warnings)?,
        Format::Csv => json::csv(&senders)?,
    })?;
    warnings.say();
    Ok(match reading.condition {
        Condition::Live => ExitCode::SUCCESS,
        _ => ExitCode::FAILURE,
    })
}

/// The counters of what went amiss: the JSON field, the words in a table, and the value.
fn mishaps(health: &Health) -> [(&'static str, &'static str, u64); 13] {
    let it = health;
    [
        (
            "kernel_drops",
            "datagrams dropped by the kernel",
            it.kernel_drops,
        ),
        ("malformed", "malformed datagrams", it.malformed),
        ("unsupported", "datagrams of a newer format", it.unsupported),
        (
            "unauthenticated",
            "unauthenticated datagrams",
            it.unauthenticated,
        ),
        ("duplicates", "duplicate datagrams", it.duplicates),
        ("stale", "stale datagrams", it.stale),
        ("incomplete", "incomplete texts", it.incomplete),
        ("chunks_refused", "chunks refused", it.chunks_refused),
        ("evicted", "groups evicted", it.evicted),
        ("overflowed", "events overflowed into other", it.overflowed),
        ("senders_evicted", "senders evicted", it.senders_evicted),
        (
            "backends_refused",
            "backend reports refused",
            it.backends_refused,
        ),
        ("write_failures", "failed writes", it.write_failures),
    ]
}
