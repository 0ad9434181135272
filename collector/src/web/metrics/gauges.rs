//! What holds at the instant of a scrape.

use cmdstat_protocol::State;
use cmdstat_protocol::snapshot::{Backend, SenderState};

use super::text::{Exposition, label};
use crate::query::{CollectorState, activity};

fn gauge(out: &mut Exposition, name: &'static str, help: &str, value: f64) {
    out.family(name, "gauge", help).sample("", value);
}

pub fn write(out: &mut Exposition, source: Option<&CollectorState>, saved: bool) {
    let up = source.is_some_and(CollectorState::is_current);
    let help = "1 if a collector is live and its snapshot is current.";
    gauge(out, "up", help, up.into());
    let help = "1 if the counters are saved, and so outlast a restart of cmdstat serve.";
    gauge(out, "metrics_saved", help, saved.into());
    if let Some(source) = source {
        of_collector(out, source);
        // What ran when a collector ended says nothing of the present.
        if up {
            of_activity(out, source);
        }
    }
}

fn of_collector(out: &mut Exposition, source: &CollectorState) {
    let (status, collector) = (&source.status, &source.status.collector);
    out.family("collector_info", "gauge", "The collector's version.");
    out.sample(&label("version", &collector.version), 1);
    #[rustfmt::skip]
    let gauges = [
        ("data_age_seconds", "How far the data may be behind.", source.age_ns() as f64 / 1e9),
        ("start_time_seconds", "When the collector started.", collector.started_ns as f64 / 1e9),
        ("since_time_seconds", "When the statistics began or were last reset.",
            collector.since_ns as f64 / 1e9),
        ("groups", "Groups that the collector holds.", status.groups as f64),
        ("max_groups", "The most groups that it keeps.", collector.max_commands as f64),
        ("receive_buffer_bytes", "Its socket's receive buffer.", collector.recv_buffer as f64),
    ];
    for (name, help, value) in gauges {
        gauge(out, name, help, value);
    }
    out.family("senders", "gauge", "Senders in the ledger.");
    for state in [
        SenderState::Live,
        SenderState::Closed,
        SenderState::Vanished,
    ] {
        let senders = status.ledger.senders.iter();
        let count = senders.filter(|sender| sender.state == state).count();
        out.sample(&label("state", state.name()), count);
    }
}

fn of_activity(out: &mut Exposition, source: &CollectorState) {
    let backends = activity::backends(source);
    out.family("backends", "gauge", "Backends in the activity view.");
    for state in [State::Active, State::IdleInTransaction, State::Idle] {
        let count = backends
            .iter()
            .filter(|backend| backend.state == state)
            .count();
        out.sample(&label("state", state.name()), count);
    }
    let longest =
        |age: fn(&Backend) -> u64| backends.iter().map(age).max().unwrap_or(0) as f64 / 1e9;
    let running = longest(|backend| backend.running_ns);
    let help = "For how long the oldest running command has run.";
    gauge(out, "longest_command_seconds", help, running);
    let open = longest(|backend| backend.transaction_ns.unwrap_or(0));
    let help = "For how long the oldest transaction has been open.";
    gauge(out, "longest_transaction_seconds", help, open);
    let is_blocked = |backend: &&Backend| !backend.blocked_by.is_empty();
    let blocked = backends.iter().filter(is_blocked);
    let help = "Backends that wait for another backend.";
    gauge(
        out,
        "blocked_backends",
        help,
        blocked.clone().count() as f64,
    );
    let waited_ns = blocked.map(|backend| backend.waiting_ns).max().unwrap_or(0);
    let help = "For how long the backend that was blocked first has waited.";
    gauge(out, "longest_blocked_seconds", help, waited_ns as f64 / 1e9);
    let idle = longest(|backend| match backend.state {
        State::IdleInTransaction => backend.transaction_ns.unwrap_or(0),
        _ => 0,
    });
    let help = "The age of the oldest transaction whose backend is idle.";
    gauge(out, "longest_idle_transaction_seconds", help, idle);
}
