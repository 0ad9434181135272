//! `cmdstat ship`: copies each finished period to ClickHouse. It writes no file.

use std::process::ExitCode;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::thread;
use std::time::{Duration, Instant};

use anyhow::Context;
use clap::builder::NonEmptyStringValueParser;
use signal_hook::consts::{SIGINT, SIGTERM};
use twox_hash::XxHash3_64;

use super::access::{Access, parse_name};
use super::batch::{Batch, Origin, Texts};
use super::server::{Refused, Server};
use super::{progress, schema};
use crate::dir::{Dir, DirFlag};
use crate::history::read::{Cursor, Gap, History, Next};
use crate::message::say;
use crate::read::print::{self, human::plural};
use crate::sys;

const POLL: Duration = Duration::from_secs(1);
/// A fleet's inserts are spread over half a period, but over no more than this.
const LONGEST_SPREAD: Duration = Duration::from_secs(15);
const LONGEST_WAIT: Duration = Duration::from_secs(30);
const AUDIT_EVERY: Duration = Duration::from_secs(1800);
const COMPLAIN_EVERY: Duration = Duration::from_secs(600);

/// Send the history to ClickHouse, where a whole fleet's comes together
#[derive(Debug, clap::Args)]
#[command(after_help = "Examples:
  cmdstat ship --clickhouse http://localhost:8123
  cmdstat ship --clickhouse https://db.example:8443 --clickhouse-credentials /etc/cmdstat/login
  cmdstat report --clickhouse http://localhost:8123 --since 1h")]
pub struct Args {
    #[command(flatten)]
    dir: DirFlag,
    /// This host's name in the fleet [default: its hostname]
    #[arg(long, value_name = "NAME", value_parser = NonEmptyStringValueParser::new())]
    host: Option<String>,
    /// Send the periods that have ended, and exit; fail rather than wait for ClickHouse
    #[arg(long)]
    once: bool,
    /// Print the statements that create the tables, and send nothing
    #[arg(long)]
    print_schema: bool,
    /// With --print-schema: replicated and sharded tables, for this cluster
    #[arg(long, value_name = "NAME", requires = "print_schema", value_parser = parse_name)]
    cluster: Option<String>,
    #[command(flatten)]
    access: Access,
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    if args.print_schema {
        let statements = schema::statements(args.access.database(), args.cluster.as_deref());
        print::emit(&(statements.join(";\n\n") + ";\n"))?;
        return Ok(ExitCode::SUCCESS);
    }
    let mut shipper = Shipper {
        server: Server::new(&args.access)?,
        dir: args.dir.for_reader(),
        host: match args.host {
            Some(host) => host,
            None => sys::outlet::host_name().context("cannot tell the hostname: give --host")?,
        },
        cursor: Cursor::default(),
        audited: None,
        texts: Texts::new(),
        periods: 0,
        calls: 0,
    };
    shipper.server.warn_of_plain_text();
    if args.once {
        shipper.catch_up()?;
        say!("{}", shipper.account());
        return Ok(ExitCode::SUCCESS);
    }
    // There is nothing to finish: any instant is as safe as a crash.
    for signal in [SIGINT, SIGTERM] {
        let always = Arc::new(AtomicBool::new(true));
        signal_hook::flag::register_conditional_shutdown(signal, 0, always)?;
    }
    follow(&mut shipper, &args.access)
}

/// Runs for ever, unless the very first login is refused.
fn follow(shipper: &mut Shipper, access: &Access) -> anyhow::Result<ExitCode> {
    let mut complaint: Option<(String, Instant)> = None;
    let (mut wait, mut first) = (POLL, true);
    loop {
        match shipper.catch_up() {
            Ok(()) => {
                if complaint.take().is_some() || first {
                    say!("up to date: {}", shipper.account());
                }
                wait = POLL;
                shipper.wait_for_turn();
            }
            Err(error) if first && error.is::<Refused>() => return Err(error),
            Err(error) => {
                let message = format!("{error:#}");
                let is_said = |(said, when): &(String, Instant)| {
                    *said == message && when.elapsed() < COMPLAIN_EVERY
                };
                if !complaint.as_ref().is_some_and(is_said) {
                    say!("{message}; trying again");
                    complaint = Some((message, Instant::now()));
                }
                // At random, so that a fleet does not return all at once.
                let share = f64::from(getrandom::u32().unwrap_or(0)) / f64::from(u32::MAX);
                thread::sleep(wait.mul_f64(0.5 + share / 2.0));
                wait = (wait * 2).min(LONGEST_WAIT);
                shipper.audited = None;
                // The password or the certificate may have been renewed.
                if let Ok(server) = Server::new(access) {
                    shipper.server = server;
                }
            }
        }
        first = false;
    }
}

/// How long after a period's end a host ships it. Periods end at the same instant on every host,
/// and ClickHouse makes a part of each insert, so each host has its own delay, by its name.
fn delay(host: &str, period: Duration) -> Duration {
    let share = XxHash3_64::oneshot(host.as_bytes()) as f64 / u64::MAX as f64;
    (period / 2).min(LONGEST_SPREAD).mul_f64(share)
}

struct Shipper {
    server: Server,
    dir: Dir,
    host: String,
    /// Only spares ClickHouse a query when nothing is new.
    cursor: Cursor,
    audited: Option<Instant>,
    texts: Texts,
    periods: u64,
    calls: u64,
}

impl Shipper {
    fn account(&self) -> String {
        let (periods, calls) = (plural(self.periods, "period"), plural(self.calls, "call"));
        format!("shipped {periods} with {calls}, as the host {}", self.host)
    }

    /// Sleeps until it is time to look again, and for this host's delay if a period has ended.
    fn wait_for_turn(&self) {
        thread::sleep(POLL);
        // An error is left for `catch_up` to meet and report.
        let next = History::finished(&self.dir).and_then(|history| history.next(&self.cursor));
        if let Some(span) = next.ok().flatten().map(|next| next.period.span) {
            let period = Duration::from_nanos(span.end_ns.saturating_sub(span.start_ns));
            thread::sleep(delay(&self.host, period));
        }
    }

    fn catch_up(&mut self) -> anyhow::Result<()> {
        // Each read is brief, since history's log cannot shrink while one lasts.
        let newest = History::finished(&self.dir).and_then(|history| {
            let (database, number) = (history.id()?, history.last_number()?);
            Ok(Cursor { database, number })
        })?;
        let audit = (self.audited).is_none_or(|when| when.elapsed() > AUDIT_EVERY);
        if !audit && newest == self.cursor {
            return Ok(());
        }
        if audit {
            schema::ensure(&self.server)?;
        }
        let held = Cursor {
            number: progress::last_number(&self.server, &newest.database)?,
            database: newest.database,
        };
        if audit || held != self.cursor {
            self.texts.clear();
            self.repair(&held)?;
            self.audited = Some(Instant::now());
        }
        self.cursor = held;
        loop {
            let mut batch = Batch::default();
            while !batch.is_full()
                && let Some(next) = History::finished(&self.dir)?.next(&self.cursor)?
            {
                self.add(&mut batch, &next);
                self.cursor = next.cursor;
            }
            self.send(&batch)?;
            if !batch.is_full() {
                return Ok(());
            }
        }
    }

    /// Sends again what ClickHouse took and then lost.
    fn repair(&mut self, held: &Cursor) -> anyhow::Result<()> {
        for (first, last) in progress::damaged(&self.server, &held.database, held.number)? {
            let before = Cursor {
                number: first.saturating_sub(1),
                ..held.clone()
            };
            let next = History::finished(&self.dir)?.next(&before)?;
            // An hour in place of one of its periods would count the others twice.
            let is_it = |it: &Next| it.gap.is_none() && it.period.last_number == last;
            if let Some(next) = next.filter(is_it) {
                let mut batch = Batch::default();
                self.add(&mut batch, &next);
                self.send(&batch)?;
                say!("ClickHouse lacked rows of period {first}, which has been sent again");
            }
        }
        Ok(())
    }

    fn add(&mut self, batch: &mut Batch, next: &Next) {
        let expired = match next.gap {
            // Before the first period, nothing was promised.
            Some(Gap::Expired(periods)) if self.cursor.number > 0 => periods,
            _ => 0,
        };
        if expired > 0 {
            let periods = plural(expired, "period");
            say!("warning: {periods} left the history unshipped: raise --history-detail");
        }
        let from = Origin {
            host: &self.host,
            source: &next.cursor.database,
        };
        batch.add(from, &next.period, expired, &mut self.texts);
    }

    fn send(&mut self, batch: &Batch) -> anyhow::Result<()> {
        batch.send(&self.server)?;
        self.periods += batch.len;
        self.calls = self.calls.saturating_add(batch.calls);
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::delay;

    #[test]
    fn hosts_with_like_names_are_spread_evenly() {
        let mut each_second = [0; 15];
        for number in 0..1500 {
            let delay = delay(&format!("web{number}"), Duration::from_secs(60));
            each_second[delay.as_secs() as usize] += 1;
        }
        assert!(
            each_second.iter().all(|hosts| (70..130).contains(hosts)),
            "{each_second:?}"
        );
    }
}
