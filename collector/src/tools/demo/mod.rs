//! `cmdstat demo`: a collector, backends at work on SQLite, and the report, all in a temporary
//! directory. Each of them is a process of this same binary.

mod process;
pub mod workload;

use std::path::Path;
use std::process::ExitCode;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{Duration, Instant};
use std::{env, thread};

use anyhow::{Context, bail, ensure};
use signal_hook::consts::{SIGHUP, SIGINT, SIGQUIT, SIGTERM};

use self::process::Process;
use self::workload::{Role, Tally};
use crate::dir::Dir;
use crate::message::say;
use crate::read::print::Output;
use crate::read::print::human::{count, plural};
use crate::read::reading::{Condition, Reading};
use crate::read::report;

const ROLES: [Role; 4] = [Role::Store, Role::Store, Role::Checkout, Role::Reports];
/// Each step takes about a second; this allows for a very busy machine.
const PATIENCE: Duration = Duration::from_secs(60);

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
    let temp = (tempfile::Builder::new().prefix("cmdstat-demo-").tempdir()).with_context(|| {
        let parent = env::temp_dir();
        format!(
            "cannot make a directory in {}; set TMPDIR",
            parent.display()
        )
    })?;
    let outcome = measure(temp.path(), &signal);
    temp.close().context("cannot remove the demo's directory")?;
    if let number @ 1.. = signal.load(Ordering::SeqCst) {
        signal_hook::low_level::emulate_default_handler(number as i32)?;
    }

    let (reading, ran) = outcome?;
    report::show(&reading, &report::Args::printed(args.output))?;
    let counted = Tally {
        calls: reading.snapshot.calls(),
        errors: (reading.snapshot.groups.iter().map(|it| it.stats.errors)).sum(),
    };
    let words = |it: Tally| format!("{}, {} failed", plural(it.calls, "call"), count(it.errors));
    ensure!(
        counted == ran,
        "the backends ran {}, but the report has {}",
        words(ran),
        words(counted)
    );
    say!("the report matches the backends' own count: {}", words(ran));
    Ok(ExitCode::SUCCESS)
}

/// Runs the workload. Returns the collector's statistics, and what the backends say they ran.
fn measure(temp: &Path, signal: &AtomicUsize) -> anyhow::Result<(Reading, Tally)> {
    let dir = Dir(temp.join("state"));
    let mut collector = Process::start("the collector", temp.join("collector.out"), |command| {
        command.args(["collect", "--listen", "127.0.0.1:0", "--dir"]);
        // Named, so that nothing is written outside the temporary directory.
        command
            .arg(dir.path())
            .arg("--snapshot")
            .arg(dir.snapshot());
    })?;
    let mut read = || {
        ensure!(collector.ended()?.is_none(), "the collector ended early");
        Ok((Reading::take(dir.clone()).ok()).filter(|it| it.condition == Condition::Live))
    };
    let address = wait_for("the collector to listen", signal, &mut read)?
        .snapshot
        .collector
        .listen;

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
    let mut ran = Tally::default();
    for backend in &mut backends? {
        let said = wait_for("a backend to finish", signal, || backend.ended())?;
        let tally: Tally = serde_json::from_str(&said).context("a backend gave no tally")?;
        ran.calls += tally.calls;
        ran.errors += tally.errors;
    }

    let reading = wait_for("the last events to be counted", signal, || {
        Ok(read()?.filter(|it| it.snapshot.ledger.total.sent >= ran.calls))
    })?;
    Ok((reading, ran))
}

fn wait_for<T>(
    what: &str,
    signal: &AtomicUsize,
    mut check: impl FnMut() -> anyhow::Result<Option<T>>,
) -> anyhow::Result<T> {
    let deadline = Instant::now() + PATIENCE;
    while signal.load(Ordering::SeqCst) == 0 && Instant::now() < deadline {
        if let Some(value) = check()? {
            return Ok(value);
        }
        thread::sleep(Duration::from_millis(20));
    }
    bail!("gave up waiting for {what}")
}
