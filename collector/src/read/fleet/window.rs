//! A stretch of a fleet's time, read as a collector's own history would be.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use anyhow::bail;
use cmdstat_protocol::snapshot::Snapshot;
use serde::Deserialize;

use super::access::Access;
use super::hosts::{Host, Hosts};
use super::server::{Number, Server, literal};
use super::{schema, sums};
use crate::aggregate::GroupKey;
use crate::history::read::{ROOM, Range};
use crate::history::{Sums, Tally};
use crate::read::labels::By;
use crate::read::print::value::{Fingerprint, Time};
use crate::read::reading::Reading;
use crate::read::scope::Scope;
use crate::sys::clock::SECOND;

/// So many fingerprints keep a query well within the server's usual limit of 256 KiB.
const TEXTS_AT_ONCE: usize = 5000;

/// The flags that make a reader read the fleet.
#[derive(Debug, Default, clap::Args)]
#[group(id = "fleet")]
#[command(next_help_heading = "ClickHouse")]
pub struct Flags {
    #[command(flatten)]
    access: Access,
    /// Only this host of the fleet (repeatable) [default: all]
    #[arg(long, value_name = "NAME", requires = "clickhouse")]
    host: Vec<String>,
}

pub struct Fleet {
    server: Server,
    /// The condition on `host`.
    chosen: String,
    named: Vec<String>,
    by_host: bool,
    /// What each chosen host has shipped.
    extents: BTreeMap<String, Range>,
}

impl Flags {
    /// `None` without `--clickhouse`.
    pub fn open(&self, by: &By) -> anyhow::Result<Option<Fleet>> {
        #[derive(Deserialize)]
        struct Extent {
            host: String,
            times: [Number; 2],
        }
        if !self.access.is_given() {
            return by.refuse_host().map(|()| None);
        }
        let server = Server::new(&self.access)?;
        server.warn_of_plain_text();
        let mut found: Vec<Extent> = Vec::new();
        if schema::exists(&server)? {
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
        let is_known = |name: &&String| found.iter().any(|it| it.host == **name);
        if let Some(name) = self.host.iter().find(|name| !is_known(name)) {
            let some: Vec<_> = found.iter().take(10).map(|it| &*it.host).collect();
            bail!("no host has shipped as {name}; try {}", some.join(", "));
        }
        found.retain(|it| self.host.is_empty() || self.host.contains(&it.host));
        let names: Vec<_> = self.host.iter().map(|name| literal(name)).collect();
        let extent = |Extent { host, times }| {
            let [since_ns, until_ns] = times.map(|it| it.0);
            (host, Range { since_ns, until_ns })
        };
        Ok(Some(Fleet {
            server,
            chosen: match names.is_empty() {
                true => "1".into(),
                false => format!("host IN ({})", names.join(", ")),
            },
            named: self.host.clone(),
            by_host: by.has_host(),
            extents: found.into_iter().map(extent).collect(),
        }))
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
}

impl Fleet {
    /// The times between which the chosen hosts have shipped.
    pub fn extent(&self) -> Range {
        let all = self.extents.values();
        Range {
            since_ns: all.clone().map(|it| it.since_ns).min().unwrap_or(0),
            until_ns: all.map(|it| it.until_ns).max().unwrap_or(0),
        }
    }

    fn periods(&self, condition: &str) -> anyhow::Result<Vec<Periods>> {
        self.server.all(&format!(
            "SELECT host, \
             [sum(calls), sum(lost), sum(unrecorded), sum(folded), sum(expired)] AS counts, \
             [min(start_ns), max(end_ns), min(first_ns), max(last_ns)] AS times \
             FROM {} FINAL WHERE {} AND {condition} GROUP BY host",
            self.server.table("periods"),
            self.chosen
        ))
    }

    /// Periods are chosen by the rule of [`History::window`](crate::history::read::History).
    pub fn window(&self, asked: Range) -> anyhow::Result<Reading> {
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

        let (mut tally, mut hosts, mut calls) = (Tally::default(), Hosts::default(), 0u64);
        for (name, extent) in &self.extents {
            let found = periods.iter().find(|it| it.host == *name);
            let [own, lost, unrecorded, folded, expired] =
                found.map_or([0; 5], |it| it.counts.map(|it| it.0));
            tally.add(Tally {
                lost,
                unrecorded,
                folded,
            });
            calls = calls.saturating_add(own);
            hosts.expired = hosts.expired.saturating_add(expired);
            // One that fell silent just before the window is as much news as one within it.
            let was_near = extent
                .until_ns
                .saturating_add(asked.len_ns().min(3600 * SECOND))
                > since_ns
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
        let mut snapshot;
        (snapshot, hosts.of_groups) = self.groups(&condition, &periods, &mut tally)?;
        hosts.missing = calls.saturating_sub(snapshot.calls());
        let collector = &mut snapshot.collector;
        (collector.since_ns, collector.taken_ns) = (covered.since_ns, covered.until_ns);
        let scope = Scope::Window {
            asked,
            covered,
            tally,
            error: None,
            hosts: Some(hosts),
        };
        Ok(Reading::saved(snapshot, scope))
    }

    /// A bound that falls within a period moves to its edge.
    fn covered(&self, asked: Range, chosen: &[Periods], beside: &[Periods]) -> Range {
        let times = |it: &Periods| it.times.map(|it| it.0);
        let cuts_start = |it: &Periods| times(it)[2] < asked.since_ns;
        let cuts_end = |it: &Periods| times(it)[3] >= asked.until_ns;
        let mut covered = asked;
        if chosen.iter().chain(beside).any(cuts_start) {
            let first = chosen.iter().map(|it| times(it)[0]).min();
            covered.since_ns = first.unwrap_or(asked.since_ns);
        }
        if chosen.iter().chain(beside).any(cuts_end) {
            let last = chosen.iter().map(|it| times(it)[1]).max();
            covered.until_ns = last.unwrap_or(asked.until_ns);
        }
        covered.within(self.extent())
    }

    /// The groups of these periods, and the host of each.
    fn groups(
        &self,
        condition: &str,
        periods: &[Periods],
        tally: &mut Tally,
    ) -> anyhow::Result<(Snapshot, Vec<Arc<str>>)> {
        let seconds = |at: usize| periods.iter().map(move |it| it.times[at].0 / SECOND);
        // A group's key has its host's place in `hosts`.
        let (mut all, mut hosts) = (Sums::new(ROOM), Vec::<Arc<str>>::new());
        let mut places = HashMap::new();
        if let (Some(first), Some(last)) = (seconds(0).min(), seconds(1).max()) {
            let within = format!("start >= toDateTime({first}) AND start <= toDateTime({last})");
            let (period, key) = ("source, first_number, last_number", sums::key(self.by_host));
            let sql = format!(
                "SELECT {key}, {} FROM {} FINAL WHERE {within} AND ({period}) GLOBAL IN \
                 (SELECT {period} FROM {} FINAL WHERE {within} AND {} AND {condition}) \
                 GROUP BY {key}",
                sums::columns(),
                self.server.table("samples"),
                self.server.table("periods"),
                self.chosen,
            );
            self.server.each(&sql, |sum: sums::Sum| {
                let host = *places.entry(sum.host.clone()).or_insert_with(|| {
                    hosts.push(sum.host.as_str().into());
                    hosts.len() - 1
                });
                match (sum.other != 0, sum.into_group()?) {
                    (true, group) => all.add_other(&group.stats, group.nested),
                    (false, group) => all.add((host, GroupKey::of(&group)), group),
                }
                Ok(())
            })?;
        }
        let hosts = all.keys().iter().map(|it| hosts[it.0].clone()).collect();
        let mut snapshot = crate::history::read::snapshot_of(all, tally);
        self.add_texts(&mut snapshot)?;
        Ok((snapshot, hosts))
    }

    fn add_texts(&self, snapshot: &mut Snapshot) -> anyhow::Result<()> {
        #[derive(Deserialize)]
        struct Text {
            fingerprint: String,
            cut: u8,
            command: String,
        }
        let mut wanted: Vec<_> = snapshot.groups.iter().map(|it| it.fingerprint).collect();
        wanted.sort_unstable();
        wanted.dedup();
        let mut texts: HashMap<String, (Arc<str>, bool)> = HashMap::new();
        for some in wanted.chunks(TEXTS_AT_ONCE) {
            let quoted = |it: &u64| format!("'{}'", Fingerprint(*it));
            let sql = format!(
                "SELECT fingerprint, cut, command FROM {} FINAL WHERE fingerprint IN ({})",
                self.server.table("commands"),
                some.iter().map(quoted).collect::<Vec<_>>().join(", ")
            );
            self.server.each(&sql, |it: Text| {
                texts.insert(it.fingerprint, (it.command.into(), it.cut != 0));
                Ok(())
            })?;
        }
        let unknown = (Arc::from("(text not found in ClickHouse)"), false);
        for group in &mut snapshot.groups {
            let text = texts.get(&Fingerprint(group.fingerprint).to_string());
            (group.command, group.cut) = text.unwrap_or(&unknown).clone();
        }
        Ok(())
    }
}
