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
use super::flags::{Format, Output};
use super::process::{OwnCollector, Process, temporary_dir, wait_for};
use super::report;
use crate::model::Dimension;
use crate::model::human::{count, plural};
use crate::print;
use crate::query::waits::Waits;
use crate::query::{Period, Query, Source};
use crate::store::dir::Dir;
use crate::sys::message::say;

const ROLES: [Role; 5] = [
    Role::Store,
    Role::Store,
    Role::Checkout,
    Role::Reports,
    Role::Stock,
];
/// The milliseconds between a backend's requests: in a hurry for the report, and at ease for the page.
const PAUSE_MS: [u64; 2] = [1, 20];

/// Run a collector and real backends for a few seconds, and print the report
#[derive(Debug, clap::Args)]
#[command(after_help = "Examples:\n  cmdstat demo\n  cmdstat demo --serve")]
pub struct Args {
    #[command(flatten)]
    output: Output,
    /// Then keep running until Ctrl-C, and serve the web page on this port of 127.0.0.1
    /// [default: a free one]
    #[arg(long, value_name = "PORT", num_args = 0..=1, default_missing_value = "0")]
    serve: Option<u16>,
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    let signal = Arc::new(AtomicUsize::new(0));
    for number in [SIGHUP, SIGINT, SIGQUIT, SIGTERM] {
        signal_hook::flag::register_usize(number, Arc::clone(&signal), number as usize)?;
    }
    let temp = temporary_dir("cmdstat-demo-")?;
    let outcome = Demo::start(temp.path(), &signal).and_then(|mut demo| {
        demo.report(&args.output)?;
        args.serve.map_or(Ok(()), |port| demo.serve(port))
    });
    temp.close().context("cannot remove the demo's directory")?;
    if let number @ 1.. = signal.load(Ordering::SeqCst) {
        signal_hook::low_level::emulate_default_handler(number as i32)?;
    }
    outcome.map(|()| ExitCode::SUCCESS)
}

struct Demo<'a> {
    temp: &'a Path,
    dir: Dir,
    collector: OwnCollector,
    /// The signal that has come, or 0.
    signal: &'a AtomicUsize,
}

impl<'a> Demo<'a> {
    fn start(temp: &'a Path, signal: &'a AtomicUsize) -> anyhow::Result<Self> {
        let dir = Dir(temp.join("state"));
        let collector = OwnCollector::start(temp, &dir, ["--listen", "127.0.0.1:0"], signal)?;
        let (backends, address) = (ROLES.len(), &collector.address);
        say!("{backends} backends are running a shop on SQLite, and report to {address}");
        Ok(Self {
            temp,
            dir,
            collector,
            signal,
        })
    }

    /// Runs the backends once, on a new database, and returns what they say they ran.
    fn run_backends(&self, pause_ms: u64) -> anyhow::Result<CallCounts> {
        let folder = tempfile::tempdir_in(self.temp)?;
        let database = folder.path().join("shop.db");
        workload::create(&database).context("cannot make the demo's database")?;
        let start = |(seed, role): (usize, &Role)| {
            Process::start(
                "a backend",
                folder.path().join(format!("{seed}.out")),
                |command| {
                    command.args([
                        "demo-backend",
                        &self.collector.address,
                        role.name(),
                        &seed.to_string(),
                    ]);
                    command.arg(&database).arg(pause_ms.to_string());
                },
            )
        };
        let backends: anyhow::Result<Vec<_>> = ROLES.iter().enumerate().map(start).collect();
        let mut ran = CallCounts::default();
        for backend in &mut backends? {
            let said = wait_for("a backend to finish", self.signal, || backend.ended())?;
            let tally: CallCounts =
                serde_json::from_str(&said).context("a backend gave no tally")?;
            ran.calls += tally.calls;
            ran.errors += tally.errors;
        }
        Ok(ran)
    }

    fn report(&mut self, output: &Output) -> anyhow::Result<()> {
        let ran = self.run_backends(PAUSE_MS[0])?;
        wait_for("the last events to be counted", self.signal, || {
            let state = self.collector.state()?;
            Ok(state.filter(|state| state.status.ledger.total.sent >= ran.calls))
        })?;
        let mut query = Query {
            limit: output.limit(None, report::TABLE_ROWS),
            ..Query::new(Source::Collector(self.dir.clone()))
        };
        let dataset = query.dataset()?;
        if output.format == Format::Table {
            print::emit("$ cmdstat report\n")?;
            report::show(&dataset, &query, None, output)?;
            (query.by, query.limit) = ([Dimension::Route].into_iter().collect(), 5);
            query
                .filter
                .values
                .push((Dimension::Dialect, "sqlite".into()));
            print::emit("\n$ cmdstat report --by route --dialect sqlite --limit 5\n")?;
            report::show(&dataset, &query, None, output)?;
            query = Query::new(query.source);
            let waits = Waits::new(&Period::of(&dataset), &query, 1)?;
            print::emit(&format!(
                "\n$ cmdstat waits\n{}",
                print::waits::table(&waits, output.width())
            ))?;
        } else {
            report::show(&dataset, &query, None, output)?;
        }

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
        Ok(())
    }

    /// Returns only with an error, which a signal causes too.
    fn serve(&mut self, port: u16) -> anyhow::Result<()> {
        let mut server =
            Process::start("the web server", self.temp.join("serve.out"), |command| {
                command.args(["serve", "--listen", &format!("127.0.0.1:{port}")]);
                command.arg("--dir").arg(self.dir.path());
                command
                    .arg("--metrics-state")
                    .arg(self.temp.join("metrics"));
            })?;
        let url = wait_for("the web server to listen", self.signal, || {
            server.ended()?;
            let said = server.said()?;
            let url = said
                .split_once("serving on ")
                .and_then(|(_, rest)| rest.split_once(','));
            Ok(url.map(|(url, _)| url.to_owned()))
        })?;
        let dir = self.dir.path().display();
        say!("open {url} in a browser, or run `cmdstat top --dir {dir}`; Ctrl-C ends the demo");
        loop {
            self.run_backends(PAUSE_MS[1])?;
            self.collector.state()?;
            ensure!(server.ended()?.is_none(), "the web server ended");
        }
    }
}
