//! `cmdstat run`: a program with a collector of its own, and then its report or a comparison.

use std::ffi::OsString;
use std::io::Write;
use std::os::unix::fs::MetadataExt;
use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode, ExitStatus};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{Duration, Instant};
use std::{env, fs, io, thread};

use anyhow::{Context, bail, ensure};
use cmdstat_protocol::snapshot::SenderState;
use signal_hook::consts::{SIGHUP, SIGINT, SIGQUIT, SIGTERM};

use super::flags::{ByFlag, Filters, Output};
use super::gate::GateFlags;
use super::process::{OwnCollector, temporary_dir, wait_for};
use super::{diff, report};
use crate::model::human::plural;
use crate::model::{Dimension, Usage};
use crate::query::diff::{Diff, Gate, Scale};
use crate::query::{Dataset, Query, Source};
use crate::store::dir::Dir;
use crate::sys::child::send_signal;
use crate::sys::message::say;

/// The exit status if a threshold is crossed.
const REGRESSION: u8 = 3;
/// A sender that outlives the program, such as a database server, has sent all by then.
const QUIET: Duration = Duration::from_millis(1500);
/// A sender that never falls quiet is not waited for any longer.
const LAST_EVENTS: Duration = Duration::from_secs(10);

/// Run a program with a collector of its own; report its commands, or compare them with a baseline
#[derive(Debug, clap::Args)]
#[command(
    after_help = "The program finds the collector in CMDSTAT_ADDRESS. The exit status is the \
program's if that failed, 3 if a threshold is crossed, and 1 if the run cannot be judged: the \
baseline is missing, events were lost, or none came.

Examples:
  cmdstat run -- pytest
  cmdstat run --save main.snapshot -- pytest
  cmdstat run --baseline main.snapshot --max-calls 1.5x -- pytest"
)]
pub struct Args {
    /// Save the statistics of a program that has succeeded, as a later run's baseline
    #[arg(long, value_name = "FILE")]
    save: Option<PathBuf>,
    /// Compare with this saved run, unscaled
    #[arg(long, value_name = "FILE")]
    baseline: Option<PathBuf>,
    /// The collector's address, for a server whose extension reports to a fixed one
    #[arg(long, value_name = "ADDR", default_value = "127.0.0.1:0")]
    listen: String,
    /// Split figures by this tag too, as `cmdstat collect` does; repeatable
    #[arg(long, value_name = "KEY", value_delimiter = ',', value_parser = Dimension::tag_named)]
    tag_key: Vec<Dimension>,
    /// Group names that differ only in a numeric or random suffix, such as test databases'
    #[arg(long)]
    fold_suffixes: bool,
    /// The most rows to print; 0 is all [default: 20 in a table, else all]
    #[arg(long, short = 'n', value_name = "N")]
    limit: Option<usize>,
    #[command(flatten)]
    by: ByFlag,
    #[command(flatten)]
    output: Output,
    /// The program and its arguments
    #[arg(value_name = "COMMAND", required = true, trailing_var_arg = true)]
    command: Vec<OsString>,
    #[command(flatten)]
    gate: GateFlags,
    #[command(flatten)]
    filters: Filters,
}

impl Args {
    fn collector_flags(&self) -> Vec<OsString> {
        let mut flags = vec!["--no-history", "--listen", &self.listen];
        // A test suite may send in bursts, and on a busy machine. The kernel grants what it may.
        flags.extend(["--recv-buffer", "32MiB", "--max-commands", "100000"]);
        flags.extend(self.fold_suffixes.then_some("--fold-suffixes"));
        flags.extend(
            self.tag_key
                .iter()
                .flat_map(|tag| ["--tag-key", tag.name()]),
        );
        let mut flags = Vec::from_iter(flags.into_iter().map(OsString::from));
        // The program's clients will seal their datagrams with it.
        let key_file = env::var_os("CMDSTAT_KEY_FILE").filter(|path| !path.is_empty());
        flags.extend(
            key_file
                .into_iter()
                .flat_map(|path| ["--key-file".into(), path]),
        );
        flags
    }
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    let (flags, gate) = (args.collector_flags(), Gate::from(args.gate));
    if !gate.is_open() && args.baseline.is_none() {
        bail!(Usage(
            "a threshold needs a --baseline, which a run with --save makes".into()
        ));
    }
    // The baseline is read first, so that a bad one fails before a long run.
    let baseline = args.baseline.as_deref().map(read_baseline).transpose()?;
    let saved = args.save.as_deref().map(begin_file).transpose()?;

    let (temp, signal) = (
        temporary_dir("cmdstat-run-")?,
        Arc::new(AtomicUsize::new(0)),
    );
    for number in [SIGHUP, SIGINT, SIGQUIT, SIGTERM] {
        signal_hook::flag::register_usize(number, Arc::clone(&signal), number as usize)?;
    }
    let dir = Dir(temp.path().join("state"));
    let mut collector = OwnCollector::start(temp.path(), &dir, flags, &signal)?;
    let status = match run_program(&args.command, &collector.address, &signal) {
        Ok(status) => status,
        Err(error) => {
            say!("cannot run {}: {error}", args.command[0].display());
            // A shell's exit statuses for a program that is missing or cannot run.
            return Ok(ExitCode::from(if error.kind() == io::ErrorKind::NotFound {
                127
            } else {
                126
            }));
        }
    };
    let code = status
        .code()
        .or(status.signal().map(|number| 128 + number))
        .unwrap_or(1) as u8;
    let query = Query {
        filter: args.filters.into(),
        by: args.by.into(),
        limit: args.output.limit(args.limit, report::TABLE_ROWS),
        ..Query::new(Source::Files(vec![dir.snapshot()]))
    };
    if let number @ 1.. = signal.load(Ordering::SeqCst) {
        return Ok(ExitCode::from(if code == 0 {
            128 + number as u8
        } else {
            code
        }));
    }
    let judge = || {
        wait_for_last_events(&mut collector, &signal)?;
        collector.stop()?;
        let dataset = query.dataset()?;
        warn_of_open_senders(&dataset);
        let is_whole = check_whole(&dataset);
        let mut saved = (saved.zip(args.save.as_deref())).filter(|_| code == 0 && is_whole.is_ok());
        // Only a run that passes may replace its own baseline, or a second try would pass.
        let next_baseline = saved.take_if(|(_, path)| {
            (args.baseline.as_deref()).is_some_and(|baseline| is_same_file(baseline, path))
        });
        if let Some((file, path)) = saved {
            save(&dir, file, path)?;
        }
        // What is missing from the figures must not pass for a change.
        let Some(baseline) = baseline.filter(|_| code == 0 && is_whole.is_ok()) else {
            report::show(&dataset, &query, None, &args.output)?;
            return is_whole.map(|()| 0);
        };
        let sides = [baseline, dataset];
        let has_breach = diff::show(
            Diff::new(&sides, &query, (Scale::None, gate), false)?,
            &query,
            &args.output,
        )?;
        match next_baseline {
            Some((_, path)) if has_breach => {
                say!(
                    "a threshold is crossed, so the baseline {} stays as it was",
                    path.display()
                );
            }
            Some((file, path)) => save(&dir, file, path)?,
            None => {}
        }
        anyhow::Ok(if has_breach { REGRESSION } else { 0 })
    };
    match (code, judge()) {
        (0, verdict) => verdict.map(ExitCode::from),
        (_, verdict) => {
            verdict.err().inspect(|error| say!("{error:#}"));
            say!("the program failed ({status}), so nothing was saved or compared");
            Ok(ExitCode::from(code))
        }
    }
}

fn read_baseline(path: &Path) -> anyhow::Result<Dataset> {
    ensure!(
        path.exists(),
        "there is no baseline {0}: make it with `cmdstat run --save {0}`",
        path.display()
    );
    Query::new(Source::Files(vec![path.into()])).dataset()
}

/// A file beside `path` that will replace it, so that an old baseline stays whole until then.
fn begin_file(path: &Path) -> anyhow::Result<tempfile::NamedTempFile> {
    ensure!(
        !path.is_dir(),
        "cannot write {}: it is a directory",
        path.display()
    );
    let parent = path
        .parent()
        .filter(|parent| !parent.as_os_str().is_empty());
    let mut builder = tempfile::Builder::new();
    builder.permissions(std::os::unix::fs::PermissionsExt::from_mode(0o666));
    (builder
        .prefix(".cmdstat-")
        .tempfile_in(parent.unwrap_or(".".as_ref())))
    .with_context(|| format!("cannot write {}", path.display()))
}

fn save(dir: &Dir, mut file: tempfile::NamedTempFile, path: &Path) -> anyhow::Result<()> {
    fs::read(dir.snapshot())
        .and_then(|snapshot| file.write_all(&snapshot))
        .and_then(|()| file.persist(path).map(drop).map_err(|error| error.error))
        .with_context(|| format!("cannot write {}", path.display()))
}

fn is_same_file(one: &Path, other: &Path) -> bool {
    let identity = |path: &Path| path.metadata().ok().map(|file| (file.dev(), file.ino()));
    identity(one).is_some_and(|one| Some(one) == identity(other))
}

/// A signal that the terminal has not given to both is passed on to the program.
fn run_program(
    command: &[OsString],
    address: &str,
    signal: &AtomicUsize,
) -> io::Result<ExitStatus> {
    let mut child = Command::new(&command[0])
        .args(&command[1..])
        .env("CMDSTAT_ADDRESS", address)
        .spawn()?;
    let mut is_passed_on = false;
    loop {
        if let Some(status) = child.try_wait()? {
            return Ok(status);
        }
        if let number @ (SIGHUP | SIGTERM) = signal.load(Ordering::SeqCst) as i32
            && !std::mem::replace(&mut is_passed_on, true)
        {
            send_signal(&child, number);
        }
        thread::sleep(Duration::from_millis(20));
    }
}

/// Waits until every sender has said goodbye, or has been quiet for a while.
fn wait_for_last_events(collector: &mut OwnCollector, signal: &AtomicUsize) -> anyhow::Result<()> {
    let (ended, ended_ns) = (Instant::now(), crate::sys::clock::Now::read().wall);
    let mut last_news = (0, ended);
    wait_for("the last events", signal, || {
        let Some(state) = collector.state()? else {
            return Ok(None);
        };
        let ledger = &state.status.ledger;
        if ledger.total.sent != last_news.0 {
            last_news = (ledger.total.sent, Instant::now());
        }
        let all_closed = !ledger.senders.is_empty()
            && ledger
                .senders
                .iter()
                .all(|sender| sender.state == SenderState::Closed);
        // A sender that began just before the end may not be in an earlier snapshot.
        let is_recent = state.status.collector.taken_ns >= ended_ns || ended.elapsed() >= QUIET / 2;
        Ok(((all_closed && is_recent)
            || last_news.1.elapsed() >= QUIET
            || ended.elapsed() >= LAST_EVENTS)
            .then_some(()))
    })
}

/// What a sender held when it was killed is in no count, not even in that of lost events.
fn warn_of_open_senders(dataset: &Dataset) {
    let senders = (dataset.collector.iter()).flat_map(|state| &state.status.ledger.senders);
    let open = senders.filter(|sender| sender.state != SenderState::Closed);
    if let count @ 1.. = open.count() as u64 {
        say!(
            "warning: {} never closed, so the last events may be missing: killed, still running, \
             or ended without closing the client",
            plural(count, "sender")
        );
    }
}

/// It is an error unless events came, and each is counted under its own command.
fn check_whole(dataset: &Dataset) -> anyhow::Result<()> {
    let (lost, unplaced) = (dataset.gaps.lost, dataset.groups.other_totals().calls);
    ensure!(
        lost == 0,
        "{} lost, so this run cannot be judged or saved",
        plural(lost, "event")
    );
    ensure!(
        unplaced == 0,
        "{} went to `other`, so this run cannot be judged or saved",
        plural(unplaced, "event")
    );
    ensure!(
        dataset.totals.calls > 0,
        "no events came, so this run cannot be judged or saved: \
         the program must report to the address in CMDSTAT_ADDRESS"
    );
    Ok(())
}
