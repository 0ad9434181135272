//! `cmdstat demo`: a collector, backends at work on SQLite, and the report, all in a temporary
//! directory. Each of them is a process of this same binary.

pub mod workload;

use std::path::Path;
use std::process::ExitCode;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use anyhow::{Context, ensure};
use signal_hook::consts::{SIGHUP, SIGINT, SIGQUIT, SIGTERM};

use self::workload::{CallCounts, Role};
use super::flags::Output;
use super::process::{OwnCollector, Process, temporary_dir, wait_for};
use super::report;
use crate::model::human::{count, plural};
use crate::query::{Query, Source};
use crate::store::dir::Dir;
use crate::sys::message::say;

const ROLES: [Role; 4] = [Role::Store, Role::Store, Role::Checkout, Role::Reports];

/// Run a collector and real backends for a few seconds, and print the report
#[derive(Debug, clap::Args)]
#[command(after_help = "Example:\n  cmdstat demo")]
pub struct Args {
    #[command(flatten)]
    output: Output,
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    let signal = Arc::new(AtomicUsize::new(0));
    for number in [SIGHUP, SIGINT, SIGQUIT, SIGTERM] {
        signal_hook::flag::register_usize(number, Arc::clone(&signal), number as usize)?;
    }
    let temp = temporary_dir("cmdstat-demo-")?;
    let dir = Dir(temp.path().join("state"));
    let query = Query {
        limit: args.output.limit(None, report::TABLE_ROWS),
        ..Query::new(Source::Collector(dir.clone()))
    };
    let outcome = measure(temp.path(), &dir, &signal, || query.dataset());
    temp.close().context("cannot remove the demo's directory")?;
    if let number @ 1.. = signal.load(Ordering::SeqCst) {
        signal_hook::low_level::emulate_default_handler(number as i32)?;
    }

    let (dataset, ran) = outcome?;
    report::show(&dataset, &query, None, &args.output)?;
    let counted = CallCounts {
        calls: dataset.totals.calls,
        errors: dataset.totals.errors,
    };
    let words = |counts: CallCounts| {
        format!(
            "{}, {} failed",
            plural(counts.calls, "call"),
            count(counts.errors)
        )
    };
    ensure!(
        counted == ran,
        "the backends ran {}, but the report has {}",
        words(ran),
        words(counted)
    );
    say!("the report matches the backends' own count: {}", words(ran));
    Ok(ExitCode::SUCCESS)
}

/// Runs the workload. Returns what `read_figures` gives once all is counted, and what the
/// backends say they ran.
fn measure<T>(
    temp: &Path,
    dir: &Dir,
    signal: &AtomicUsize,
    read_figures: impl FnOnce() -> anyhow::Result<T>,
) -> anyhow::Result<(T, CallCounts)> {
    let mut collector = OwnCollector::start(temp, dir, ["--listen", "127.0.0.1:0"], signal)?;
    let address = collector.address.clone();

    let database = temp.join("shop.db");
    workload::create(&database).context("cannot make the demo's database")?;
    say!(
        "{} backends are running a shop on SQLite, and report to {address}",
        ROLES.len()
    );
    let start = |(seed, role): (usize, &Role)| {
        Process::start("a backend", temp.join(format!("{seed}.out")), |command| {
            command.args(["demo-backend", &address, role.name(), &seed.to_string()]);
            command.arg(&database);
        })
    };
    let backends: anyhow::Result<Vec<_>> = ROLES.iter().enumerate().map(start).collect();
    let mut ran = CallCounts::default();
    for backend in &mut backends? {
        let said = wait_for("a backend to finish", signal, || backend.ended())?;
        let tally: CallCounts = serde_json::from_str(&said).context("a backend gave no tally")?;
        ran.calls += tally.calls;
        ran.errors += tally.errors;
    }

    wait_for("the last events to be counted", signal, || {
        Ok(collector
            .state()?
            .filter(|state| state.status.ledger.total.sent >= ran.calls))
    })?;
    Ok((read_figures()?, ran))
}
