//! The collector's health and its ledger.

use std::borrow::Cow;
use std::cmp::Reverse;
use std::collections::BTreeMap;

use cmdstat_protocol::snapshot::{Counts, Health, Sender, SenderState};
use serde::{Serialize, Serializer};

use super::collector::Origin;
use super::{CollectorState, Condition, Warnings};
use crate::model::value::{Millis, Time, known, sender_id};

pub struct StatusReport<'a> {
    pub state: &'a CollectorState,
    /// Those that need looking at come first.
    pub senders: Vec<&'a Sender>,
    pub warnings: Warnings,
}

impl<'a> StatusReport<'a> {
    /// With up to `limit` senders.
    pub fn new(state: &'a CollectorState, limit: usize) -> Self {
        let mut senders: Vec<&Sender> = state.status.ledger.senders.iter().collect();
        senders.sort_by_key(|sender| {
            let state =
                [SenderState::Vanished, SenderState::Live].map(|state| sender.state == state);
            (
                Reverse((sender.counts.lost(), state, sender.counts.sent)),
                sender.id,
            )
        });
        senders.truncate(limit);
        let mut warnings = Warnings::of_collector(state);
        warnings.of_logs(&state.status);
        warnings.of_files(state);
        Self {
            state,
            senders,
            warnings,
        }
    }

    /// The senders as JSON has them.
    pub fn sender_rows(&self) -> Vec<SenderRow<'a>> {
        self.senders.iter().map(sender_row).collect()
    }
}

/// The counters of what was dropped, refused or evicted: the JSON field, the words, and the value.
#[rustfmt::skip]
pub fn loss_counters(health: &Health) -> [(&'static str, &'static str, u64); 17] {
    [
        ("kernel_drops", "datagrams dropped by the kernel", health.kernel_drops),
        ("malformed", "malformed datagrams", health.malformed),
        ("unsupported", "datagrams of a newer format", health.unsupported),
        ("unauthenticated", "unauthenticated datagrams", health.unauthenticated),
        ("duplicates", "duplicate datagrams", health.duplicates),
        ("stale", "stale datagrams", health.stale),
        ("incomplete", "incomplete texts", health.incomplete),
        ("unresolved", "events whose text did not come", health.unresolved),
        ("chunks_refused", "chunks refused", health.chunks_refused),
        ("folded", "groups folded within their command", health.folded),
        ("parts_folded", "rare applications, tags or plans folded", health.parts_folded),
        ("incidents_dropped", "episodes and long commands not kept", health.incidents_dropped),
        ("evicted", "groups evicted", health.evicted),
        ("overflowed", "events overflowed into other", health.overflowed),
        ("senders_evicted", "senders evicted", health.senders_evicted),
        ("backends_refused", "backend reports refused", health.backends_refused),
        ("write_failures", "failed writes", health.write_failures),
    ]
}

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
    senders: Vec<SenderRow<'a>>,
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
    groups: u64,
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
pub struct SenderRow<'a> {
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

fn sender_row<'a>(sender: &&'a Sender) -> SenderRow<'a> {
    SenderRow {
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

fn collector(state: &CollectorState) -> Collector<'_> {
    let (status, collector) = (&state.status, &state.status.collector);
    Collector {
        origin: state.origin(),
        dir: state.dir.path().to_string_lossy(),
        version: &collector.version,
        pid: collector.pid,
        listen: &collector.listen,
        started_at: Time(collector.started_ns),
        drain: &collector.drain,
        keyed: collector.keyed,
        keep_literals: collector.keep_literals,
        recv_buffer: collector.recv_buffer,
        recv_buffer_asked: collector.recv_buffer_asked,
        groups: status.groups,
        max_commands: collector.max_commands,
        max_group_bytes: collector.max_bytes,
        backends: status.backends.len(),
        write_error: state.write_error.as_deref(),
    }
}

impl Serialize for StatusReport<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let (state, status) = (self.state, &self.state.status);
        let (ledger, health) = (&status.ledger, &status.health);
        let losses = loss_counters(health).map(|(field, _, value)| (field, value));
        let harmless = [
            ("datagrams", health.datagrams),
            ("bytes", health.bytes),
            ("senders_evicted_closed", health.senders_evicted_closed),
        ];
        let outages = status.collector.outages.iter().map(|outage| Outage {
            from: Time(outage.from_ns),
            until: Time(outage.until_ns),
            crashed: outage.crashed,
        });
        let logs = status.collector.logs.iter().map(|log| Log {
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
        let document = Document {
            live: state.condition == Condition::Live,
            collector: collector(state),
            ledger: Ledger {
                account: account(ledger.total),
                senders: ledger.senders.len(),
                vanished: ledger.vanished,
            },
            health: harmless.into_iter().chain(losses).collect(),
            causes: causes.collect(),
            down_ms: status.collector.down_ns.into(),
            outages: outages.collect(),
            logs: logs.collect(),
            senders: self.sender_rows(),
            warnings: &self.warnings,
        };
        document.serialize(serializer)
    }
}
