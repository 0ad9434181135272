//! `cmdstat send`: reports events from JSON lines, through the client library.

mod backlog;
pub(super) mod link;
mod pace;

use std::collections::HashMap;
use std::path::PathBuf;
use std::process::ExitCode;

use cmdstat_client::{Backend, DEFAULT_ADDRESS, Event, Labels, Plan};

use self::link::Link;
use super::lines::Lines;
use super::record::{Record, SyntaxFlags};
use crate::model::human::{count, plural};
use crate::normalize::hide_literals;
use crate::sys::message::say;

/// The most sets of labels that are kept ready. Beyond that they are all made anew.
const MAX_BACKENDS: usize = 4096;
/// The most bytes of outlines whose plans are kept ready. Beyond that they are all made anew.
const MAX_OUTLINE_BYTES: usize = 4 << 20;
/// About what a datagram needs for an event, beside its texts.
const EVENT_BYTES: usize = 48;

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
    let mut link = Link::open(&args.to, args.key_file.as_deref(), args.rate)?;
    let mut lines = Lines::open(args.file.as_deref())?;
    let mut backends = HashMap::default();
    let (mut plans, mut buffer) = (Plans::default(), Vec::new());
    while let Some(line) = lines.next(&mut buffer, || Ok(()))? {
        if let Err(reason) = report(line, &args.syntax, &mut backends, &mut plans, &mut link) {
            lines.reject(&reason);
        }
    }

    let stats = link.close();
    let status = lines.finish();
    if stats.incomplete > 0 {
        let commands = plural(stats.incomplete, "command");
        say!("warning: {commands} over 16 MiB went in part, to be counted as incomplete");
    }
    anyhow::ensure!(
        stats.dropped == 0,
        "could not send {} of {} to {}: is `cmdstat collect` listening there?",
        count(stats.dropped),
        plural(stats.events, "event"),
        args.to,
    );
    Ok(status)
}

/// The plans that lines have named, by their outlines as they were written.
/// Literals are hidden before an outline is hashed, or each value would make a plan of its own.
#[derive(Default)]
struct Plans {
    by_outline: HashMap<String, Plan, ahash::RandomState>,
    bytes: usize,
}

impl Plans {
    fn get(&mut self, outline: &str) -> &Plan {
        if !self.by_outline.contains_key(outline) {
            if self.bytes > MAX_OUTLINE_BYTES {
                *self = Self::default();
            }
            self.bytes += outline.len() + size_of::<(String, Plan)>();
            (self.by_outline).insert(outline.into(), Plan::new(hide_literals(outline)));
        }
        &self.by_outline[outline]
    }
}

/// Sends the event of one line, or says what is wrong with the line.
fn report(
    line: &[u8],
    flags: &SyntaxFlags,
    backends: &mut HashMap<Labels, Backend, ahash::RandomState>,
    plans: &mut Plans,
    link: &mut Link,
) -> Result<(), String> {
    let record = Record::parse(line)?;
    let (command, error, counters) = (record.command()?, record.error()?, record.counters()?);
    let counters: Vec<_> = counters
        .iter()
        .map(|(name, value)| (&**name, *value))
        .collect();
    let (tags, outline) = (record.tags()?, record.plan()?);
    let tags: Vec<_> = (tags.iter().map(|(key, value)| (&**key, &**value))).collect();
    let mut event = Event::new(command, record.duration()?)
        .rows(record.rows()?)
        .nested(record.nested()?)
        .counters(&counters)
        .tags(&tags);
    if !outline.is_empty() {
        event = event.plan(plans.get(&outline));
    }
    if let Some(code) = &error {
        event = event.error(code);
    }
    if let Some(id) = record.query_id()? {
        event = event.query_id(id);
    }

    let names = record.labels()?;
    let [service, database, user, application] = names.each_ref().map(|name| name.as_bytes());
    let labels = (Labels::new().unlisted())
        .service(service)
        .database(database)
        .user(user)
        .application(application)
        .pid(record.pid()?)
        .dialect(record.syntax(flags)?);
    if backends.len() >= MAX_BACKENDS {
        backends.clear();
    }
    let backend =
        (backends.entry(labels)).or_insert_with_key(|labels| link.backend(labels.clone()));

    let extras = (names
        .iter()
        .chain(&error)
        .chain([&outline])
        .map(|text| text.len()))
    .chain(tags.iter().map(|(key, value)| key.len() + value.len() + 2))
    .chain(counters.iter().map(|(name, _)| name.len() + 16));
    link.send(
        backend,
        event,
        EVENT_BYTES + command.len() + extras.sum::<usize>(),
    );
    Ok(())
}
