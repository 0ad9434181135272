//! A stretch of a fleet's time, read as a collector's own history would be.

use std::collections::BTreeMap;

use anyhow::bail;
use serde::{Deserialize, Serialize};

use super::access::Access;
use super::schema::{self, Tables};
use super::server::{Number, Server, literal};
use crate::model::value::Time;
use crate::model::{Gaps, HOUR, Range};
use crate::store::history::Window;
use crate::sys::clock::SECOND;

#[derive(Clone, Debug, Serialize)]
pub struct Host {
    pub host: String,
    /// Within the window.
    pub calls: u64,
    pub lost: u64,
    /// The end of the last period that it has ever shipped.
    pub shipped_until: Time,
}

/// Whose events a window holds, and whose it lacks.
#[derive(Clone, Debug, Default)]
pub struct Hosts {
    /// The hosts that were asked for, or that shipped in the window or just before it, by name.
    pub list: Vec<Host>,
    /// Periods that retention took from a host before they were shipped.
    pub expired: u64,
    /// Events of the periods whose samples ClickHouse lacks.
    pub missing: u64,
    /// `None` if the window has no period.
    pub periods: Option<ChosenPeriods>,
}

/// The periods of a window, as conditions in SQL.
#[derive(Clone, Debug)]
pub struct ChosenPeriods {
    /// On `start`, which every table of figures is ordered by.
    pub(super) within: String,
    /// On a row of `periods`.
    pub(super) condition: String,
    /// The length of the longest.
    pub longest_ns: u64,
}

pub struct Fleet {
    pub(super) server: Server,
    pub(super) tables: Tables,
    /// The condition on `host`.
    pub(super) chosen: String,
    named: Vec<String>,
    /// What each chosen host has shipped.
    extents: BTreeMap<String, Range>,
}

impl Fleet {
    /// The figures of these hosts, or of all if none is named.
    pub fn open(access: &Access, hosts: &[String]) -> anyhow::Result<Self> {
        #[derive(Deserialize)]
        struct Extent {
            host: String,
            times: [Number; 2],
        }
        let server = Server::new(access)?;
        server.warn_of_plain_text();
        let mut found: Vec<Extent> = Vec::new();
        let tables = schema::find(&server)?;
        if tables != Tables::Missing {
            found = server.all(&format!(
                "SELECT host, [min(start_ns), max(end_ns)] AS times FROM {} \
                 GROUP BY host ORDER BY host",
                server.table("periods")
            ))?;
        }
        if found.is_empty() {
            let name = &server.database;
            bail!("nothing has been shipped to the database {name}: run `cmdstat ship` on a host");
        }
        let is_known = |name: &&String| found.iter().any(|periods| periods.host == **name);
        if let Some(name) = hosts.iter().find(|name| !is_known(name)) {
            let some: Vec<_> = found
                .iter()
                .take(10)
                .map(|periods| &*periods.host)
                .collect();
            bail!("no host has shipped as {name}; try {}", some.join(", "));
        }
        found.retain(|periods| hosts.is_empty() || hosts.contains(&periods.host));
        let names: Vec<_> = hosts.iter().map(|name| literal(name)).collect();
        let extent = |Extent { host, times }| {
            let [since_ns, until_ns] = times.map(|time| time.0);
            (host, Range { since_ns, until_ns })
        };
        Ok(Self {
            server,
            tables,
            chosen: match names.is_empty() {
                true => "1".into(),
                false => format!("host IN ({})", names.join(", ")),
            },
            named: hosts.into(),
            extents: found.into_iter().map(extent).collect(),
        })
    }
}

/// The periods of one host that meet a condition.
#[derive(Deserialize)]
struct Periods {
    host: String,
    /// Calls, lost, unrecorded, folded and expired.
    counts: [Number; 5],
    /// The first start, the last end, the first snapshot and the last.
    times: [Number; 4],
    longest_ns: Number,
}

impl Fleet {
    /// The times between which the chosen hosts have shipped.
    pub fn extent(&self) -> Range {
        let all = self.extents.values();
        Range {
            since_ns: all.clone().map(|host| host.since_ns).min().unwrap_or(0),
            until_ns: all.map(|host| host.until_ns).max().unwrap_or(0),
        }
    }

    fn periods(&self, condition: &str) -> anyhow::Result<Vec<Periods>> {
        self.server.all(&format!(
            "SELECT host, \
             [sum(calls), sum(lost), sum(unrecorded), sum(folded), sum(expired)] AS counts, \
             [min(start_ns), max(end_ns), min(first_ns), max(last_ns)] AS times, \
             max(toUInt64(end_ns - start_ns)) AS longest_ns FROM {} FINAL WHERE {} AND {condition} GROUP BY host",
            self.server.table("periods"),
            self.chosen
        ))
    }

    /// Periods are chosen by the rule of [`History::window`](crate::store::history::History).
    pub fn window(&self, asked: Range, by_host: bool) -> anyhow::Result<(Window, Hosts)> {
        let Range { since_ns, until_ns } = asked;
        let touches = format!("last_ns >= {since_ns} AND first_ns < {until_ns}");
        let middle = "intDiv(first_ns + last_ns, 2)";
        let mut condition = format!("{middle} >= {since_ns} AND {middle} < {until_ns}");
        let mut periods = self.periods(&condition)?;
        let mut beside = self.periods(&format!("{touches} AND NOT ({condition})"))?;
        if periods.is_empty() && asked.len_ns() > 0 {
            (periods, condition) = (std::mem::take(&mut beside), touches);
        }
        let covered = self.covered(asked, &periods, &beside);

        let (mut gaps, mut hosts, mut calls) = (Gaps::default(), Hosts::default(), 0u64);
        for (name, extent) in &self.extents {
            let found = periods.iter().find(|periods| periods.host == *name);
            let [own, lost, unrecorded, folded, expired] =
                found.map_or([0; 5], |periods| periods.counts.map(|count| count.0));
            gaps.add(Gaps {
                lost,
                unrecorded,
                folded,
            });
            calls = calls.saturating_add(own);
            hosts.expired = hosts.expired.saturating_add(expired);
            // One that fell silent just before the window is as much news as one within it.
            let was_near = extent.until_ns.saturating_add(asked.len_ns().min(HOUR)) > since_ns
                && extent.since_ns < until_ns;
            if found.is_some() || was_near || self.named.contains(name) {
                hosts.list.push(Host {
                    host: name.clone(),
                    calls: own,
                    lost,
                    shipped_until: Time(extent.until_ns),
                });
            }
        }
        // Read after the periods, so that a shipment in between can only add to the samples.
        let seconds = |at: usize| periods.iter().map(move |host| host.times[at].0 / SECOND);
        hosts.periods =
            (seconds(0).min().zip(seconds(1).max())).map(|(first, last)| ChosenPeriods {
                within: format!("start >= toDateTime({first}) AND start <= toDateTime({last})"),
                condition,
                longest_ns: periods
                    .iter()
                    .map(|host| host.longest_ns.0)
                    .max()
                    .unwrap_or(0),
            });
        let table = self.add_up(hosts.periods.as_ref(), by_host)?;
        gaps.folded = gaps.folded.saturating_add(table.evicted_calls);
        let mut groups = table.into_groups();
        groups.flatten();
        self.add_texts(&mut groups.list)?;
        groups.outlines = self.outlines(&groups.list)?;
        hosts.missing = calls.saturating_sub(groups.totals().calls);
        let down_ns = 0;
        Ok((
            Window {
                groups,
                covered,
                down_ns,
                gaps,
            },
            hosts,
        ))
    }

    /// A bound that falls within a period moves to its edge.
    fn covered(&self, asked: Range, chosen: &[Periods], beside: &[Periods]) -> Range {
        let times = |periods: &Periods| periods.times.map(|time| time.0);
        let cuts_start = |periods: &Periods| times(periods)[2] < asked.since_ns;
        let cuts_end = |periods: &Periods| times(periods)[3] >= asked.until_ns;
        let mut covered = asked;
        if chosen.iter().chain(beside).any(cuts_start) {
            let first = chosen.iter().map(|periods| times(periods)[0]).min();
            covered.since_ns = first.unwrap_or(asked.since_ns);
        }
        if chosen.iter().chain(beside).any(cuts_end) {
            let last = chosen.iter().map(|periods| times(periods)[1]).max();
            covered.until_ns = last.unwrap_or(asked.until_ns);
        }
        covered.within(self.extent())
    }
}
