//! Copies each finished period to ClickHouse. It writes no file.

use std::thread;
use std::time::{Duration, Instant};

use twox_hash::XxHash3_64;

use super::access::Access;
use super::batch::{InsertBatch, PeriodSource, Texts};
use super::schema::Tables;
use super::server::{Refused, Server};
use super::{progress, schema};
use crate::model::human::plural;
use crate::store::dir::Dir;
use crate::store::history::{Cursor, Gap, History, NextPeriod};
use crate::sys::message::say;

const POLL: Duration = Duration::from_secs(1);
/// A fleet's inserts are spread over half a period, but over no more than this.
const LONGEST_SPREAD: Duration = Duration::from_secs(15);
const LONGEST_WAIT: Duration = Duration::from_secs(30);
const AUDIT_EVERY: Duration = Duration::from_secs(1800);
const COMPLAIN_EVERY: Duration = Duration::from_secs(600);

/// How long after a period's end a host ships it. Periods end at the same instant on every host,
/// and ClickHouse makes a part of each insert, so each host has its own delay, by its name.
fn delay(host: &str, period: Duration) -> Duration {
    let share = XxHash3_64::oneshot(host.as_bytes()) as f64 / u64::MAX as f64;
    (period / 2).min(LONGEST_SPREAD).mul_f64(share)
}

pub struct Shipper {
    server: Server,
    dir: Dir,
    host: String,
    /// Only spares ClickHouse a query when nothing is new.
    cursor: Cursor,
    audited: Option<Instant>,
    /// As of the last audit.
    tables: Tables,
    texts: Texts,
    periods: u64,
    calls: u64,
}

impl Shipper {
    pub fn new(access: &Access, dir: Dir, host: String) -> anyhow::Result<Self> {
        let server = Server::new(access)?;
        server.warn_of_plain_text();
        Ok(Self {
            server,
            dir,
            host,
            cursor: Cursor::default(),
            audited: None,
            tables: Tables::Missing,
            texts: Texts::new(),
            periods: 0,
            calls: 0,
        })
    }

    /// Ships for ever, unless the very first login is refused.
    pub fn follow(&mut self, access: &Access) -> anyhow::Result<()> {
        let mut complaint: Option<(String, Instant)> = None;
        let (mut wait, mut first) = (POLL, true);
        loop {
            match self.catch_up() {
                Ok(()) => {
                    if complaint.take().is_some() || first {
                        say!("up to date: {}", self.account());
                    }
                    wait = POLL;
                    self.wait_for_turn();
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
                    self.audited = None;
                    // The password or the certificate may have been renewed.
                    if let Ok(server) = Server::new(access) {
                        self.server = server;
                    }
                }
            }
            first = false;
        }
    }

    /// What it has shipped, in words.
    pub fn account(&self) -> String {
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

    /// Ships the periods that have ended.
    pub fn catch_up(&mut self) -> anyhow::Result<()> {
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
            self.tables = schema::ensure(&self.server)?;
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
            let mut batch = InsertBatch::default();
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
            let is_it = |next: &NextPeriod| next.gap.is_none() && next.period.last_number == last;
            if let Some(next) = next.filter(is_it) {
                let mut batch = InsertBatch::default();
                self.add(&mut batch, &next);
                self.send(&batch)?;
                say!("ClickHouse lacked rows of period {first}, which has been sent again");
            }
        }
        Ok(())
    }

    fn add(&mut self, batch: &mut InsertBatch, next: &NextPeriod) {
        let expired = match next.gap {
            // Before the first period, nothing was promised.
            Some(Gap::Expired(periods)) if self.cursor.number > 0 => periods,
            _ => 0,
        };
        if expired > 0 {
            let periods = plural(expired, "period");
            say!("warning: {periods} left the history unshipped: raise --history-detail");
        }
        let from = PeriodSource {
            host: &self.host,
            source: &next.cursor.database,
        };
        batch.add(from, &next.period, expired, &mut self.texts);
    }

    fn send(&mut self, batch: &InsertBatch) -> anyhow::Result<()> {
        batch.send(&self.server, self.tables)?;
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
