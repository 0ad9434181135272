//! The status as JSON, and its senders as CSV.

use std::borrow::Cow;
use std::collections::BTreeMap;

use cmdstat_protocol::snapshot::{Counts, Sender};
use serde::Serialize;

use crate::read::print;
use crate::read::print::value::{Millis, Time, known, sender_id};
use crate::read::reading::{Condition, Origin, Reading};
use crate::read::warnings::Warnings;

const FIELDS: &str = "id pid address service state sent counted lost dropped_by_client \
    lost_on_the_way started_at heard_at";

#[derive(Serialize)]
struct Document<'a> {
    live: bool,
    collector: Collector<'a>,
    ledger: Ledger,
    health: BTreeMap<&'static str, u64>,
    causes: Vec<Cause<'a>>,
    down_ms: Millis,
    outages: Vec<Outage>,
    logs: Vec<Log<'a>>,
    senders: Vec<Entry<'a>>,
    warnings: &'a Warnings,
}

#[derive(Serialize)]
struct Collector<'a> {
    #[serde(flatten)]
    origin: Origin,
    dir: Cow<'a, str>,
    version: &'a str,
    pid: u32,
    listen: &'a str,
    started_at: Time,
    drain: &'a str,
    keyed: bool,
    keep_literals: bool,
    recv_buffer: u64,
    recv_buffer_asked: u64,
    groups: usize,
    max_commands: u64,
    max_group_bytes: u64,
    backends: usize,
    write_error: Option<&'a str>,
}

#[derive(Serialize)]
struct Account {
    sent: u64,
    counted: u64,
    lost: u64,
    dropped_by_client: u64,
    lost_on_the_way: u64,
}

#[derive(Serialize)]
struct Ledger {
    #[serde(flatten)]
    account: Account,
    senders: usize,
    vanished: u64,
}

#[derive(Serialize)]
struct Cause<'a> {
    counter: &'a str,
    cause: &'a str,
    count: u64,
    last_from: Option<&'a str>,
}

#[derive(Serialize)]
struct Outage {
    from: Time,
    until: Time,
    crashed: bool,
}

#[derive(Serialize)]
struct Log<'a> {
    destination: &'a str,
    due: u64,
    written: u64,
    dropped: u64,
    error: Option<&'a str>,
}

#[derive(Serialize)]
struct Entry<'a> {
    id: String,
    pid: u32,
    address: &'a str,
    service: &'a str,
    state: &'static str,
    #[serde(flatten)]
    account: Account,
    started_at: Time,
    heard_at: Time,
}

fn account(counts: Counts) -> Account {
    Account {
        sent: counts.sent,
        counted: counts.counted,
        lost: counts.lost(),
        dropped_by_client: counts.dropped_by_client,
        lost_on_the_way: counts.lost_on_the_way(),
    }
}

fn entry<'a>(sender: &&'a Sender) -> Entry<'a> {
    Entry {
        id: sender_id(sender.id),
        pid: sender.pid,
        address: &sender.address,
        service: &sender.service,
        state: sender.state.name(),
        account: account(sender.counts),
        started_at: Time(sender.started_ns),
        heard_at: Time(sender.heard_ns),
    }
}

fn collector(reading: &Reading) -> Collector<'_> {
    let (snapshot, it) = (&reading.snapshot, &reading.snapshot.collector);
    Collector {
        origin: reading.origin(),
        dir: reading.dir.path().to_string_lossy(),
        version: &it.version,
        pid: it.pid,
        listen: &it.listen,
        started_at: Time(it.started_ns),
        drain: &it.drain,
        keyed: it.keyed,
        keep_literals: it.keep_literals,
        recv_buffer: it.recv_buffer,
        recv_buffer_asked: it.recv_buffer_asked,
        groups: snapshot.groups.len(),
        max_commands: it.max_commands,
        max_group_bytes: it.max_bytes,
        backends: snapshot.backends.len(),
        write_error: reading.write_error.as_deref(),
    }
}

pub fn document(
    reading: &Reading,
    senders: &[&Sender],
    warnings: &Warnings,
) -> anyhow::Result<String> {
    let snapshot = &reading.snapshot;
    let (ledger, health) = (&snapshot.ledger, &snapshot.health);
    let mishaps = super::mishaps(health).map(|(field, _, value)| (field, value));
    let harmless = [
        ("datagrams", health.datagrams),
        ("bytes", health.bytes),
        ("senders_evicted_closed", health.senders_evicted_closed),
    ];
    let outages = snapshot.collector.outages.iter().map(|outage| Outage {
        from: Time(outage.from_ns),
        until: Time(outage.until_ns),
        crashed: outage.crashed,
    });
    let logs = snapshot.collector.logs.iter().map(|log| Log {
        destination: &log.name,
        due: log.due,
        written: log.written,
        dropped: log.dropped,
        error: known(&log.error),
    });
    let causes = health.causes.iter().map(|cause| Cause {
        counter: &cause.counter,
        cause: &cause.name,
        count: cause.count,
        last_from: known(&cause.last_from),
    });
    print::json(&Document {
        live: reading.condition == Condition::Live,
        collector: collector(reading),
        ledger: Ledger {
            account: account(ledger.total),
            senders: ledger.senders.len(),
            vanished: ledger.vanished,
        },
        health: harmless.into_iter().chain(mishaps).collect(),
        causes: causes.collect(),
        down_ms: snapshot.collector.down_ns.into(),
        outages: outages.collect(),
        logs: logs.collect(),
        senders: senders.iter().map(entry).collect(),
        warnings,
    })
}

pub fn csv(senders: &[&Sender]) -> anyhow::Result<String> {
    let entries: Vec<_> = senders.iter().map(entry).collect();
    print::csv(&Vec::from_iter(FIELDS.split(' ')), &entries)
}
