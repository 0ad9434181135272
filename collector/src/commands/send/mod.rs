//! `cmdstat send`: reports events from JSON lines, through the client library.

mod backlog;
pub(super) mod link;
mod pace;
mod reporter;

use std::path::PathBuf;
use std::process::ExitCode;

use cmdstat_client::DEFAULT_ADDRESS;

pub(super) use self::reporter::Reporter;

use self::link::Link;
use super::flags::SyntaxFlags;
use super::lines::Lines;
use crate::logs::event_line::Record;
use crate::sys::message::say;

/// Report events from JSON lines to a collector
#[derive(Debug, clap::Args)]
#[command(
    after_help = r#"A line needs "command" and "duration_ms". It may have "rows", "error", "service", "database", "user", "application", "pid", "dialect", "nested", "counters", "query_id", "tags" and "plan".

Examples:
  echo '{"command": "SELECT 1", "duration_ms": 1.25, "rows": 1}' | cmdstat send
  cmdstat send --to 127.0.0.1:5477 --dialect mysql events.jsonl"#
)]
pub struct Args {
    /// One JSON object a line [default: standard input]
    file: Option<PathBuf>,
    /// The collector, as HOST:PORT
    #[arg(long, env = "CMDSTAT_ADDRESS", value_name = "ADDR", default_value = DEFAULT_ADDRESS)]
    to: String,
    /// Encrypt and authenticate with the first key in this file [default: $CMDSTAT_KEY_FILE]
    #[arg(long, value_name = "PATH")]
    key_file: Option<PathBuf>,
    /// Events a second; 0 is unpaced [default: what the collector keeps up with]
    #[arg(long, value_name = "N")]
    rate: Option<u64>,
    #[command(flatten)]
    syntax: SyntaxFlags,
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    let mut reporter = Reporter::new(Link::open(&args.to, args.key_file.as_deref(), args.rate)?);
    let mut lines = Lines::open(args.file.as_deref())?;
    let (defaults, mut buffer, mut has_seen_time) = (args.syntax.into(), Vec::new(), false);
    while let Some(line) = lines.next(&mut buffer, || Ok(()))? {
        let sent = Record::parse(line).and_then(|record| {
            if record.time().is_some() && !std::mem::replace(&mut has_seen_time, true) {
                say!("warning: `time` is ignored, and each event is dated when it is sent: `cmdstat import` goes by it");
            }
            record.with_entry(&defaults, |entry| reporter.send(&entry))
        });
        if let Err(reason) = sent {
            lines.reject(&reason);
        }
    }
    let closed = reporter.close(&args.to);
    let status = lines.finish();
    closed.map(|()| status)
}
