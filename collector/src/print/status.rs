//! The status for a terminal: a list of facts, then tables of senders, outages and logs.
//! As CSV, its senders.

use cmdstat_protocol::snapshot::{LogDestination, Outage, Sender, SenderState};

use super::table::{ALWAYS, TextTable, paragraph};
use crate::model::Status;
use crate::model::human::{self, count, percent, plural};
use crate::model::units::size;
use crate::model::value::sender_id;
use crate::query::CollectorState;
use crate::query::status::{StatusReport, loss_counters};

/// The width of the facts' names.
const NAMES: usize = 11;
/// The table shows the latest outages; the JSON has all that the snapshot does.
const OUTAGES: usize = 5;

const FIELDS: &str = "id pid address service state sent counted lost dropped_by_client \
    lost_on_the_way started_at heard_at";

pub fn csv(report: &StatusReport<'_>) -> anyhow::Result<String> {
    super::csv(&Vec::from_iter(FIELDS.split(' ')), &report.sender_rows())
}

pub fn text(report: &StatusReport<'_>, width: Option<usize>) -> String {
    let (state, senders) = (report.state, &report.senders);
    let status = &state.status;
    let fact =
        |(name, text): (&str, String)| paragraph(&format!("{name:NAMES$}{text}"), NAMES, width);
    let mut out: String = facts(state).into_iter().map(fact).collect();

    let mut of_senders = sender_table(state, senders).render(width);
    let more = (status.ledger.senders.len() - senders.len()) as u64;
    if more > 0 {
        let more = plural(more, "more sender");
        of_senders += &paragraph(&format!("{more}; --limit 0 shows all"), 2, width);
    }
    let outages = &status.collector.outages;
    let of_outages = outage_table(&outages[outages.len().saturating_sub(OUTAGES)..]).render(width);
    let of_logs = log_table(&status.collector.logs).render(width);
    for table in [of_senders, of_outages, of_logs] {
        if !table.is_empty() {
            out = out + "\n" + &table;
        }
    }
    out
}

fn facts(state: &CollectorState) -> Vec<(&'static str, String)> {
    let status = &state.status;
    let (collector, health) = (&status.collector, &status.health);
    let mut since = human::time_and_age(collector.since_ns, state.now.wall);
    if collector.resets > 0 {
        since += &format!(", after {}", plural(collector.resets, "reset"));
    }
    if collector.down_ns > 0 {
        since += &format!(", down for {}", human::age(collector.down_ns));
    }
    let groups = format!(
        "{} of at most {}; {} in other",
        count(status.groups),
        count(collector.max_commands),
        plural(status.other_calls, "call"),
    );
    let traffic = format!(
        "{} ({}), {} dropped by the kernel",
        count(health.datagrams),
        size(health.bytes),
        count(health.kernel_drops)
    );
    let mut facts = vec![
        ("collector", process(state)),
        ("address", socket(status)),
        ("directory", state.dir.path().display().to_string()),
        ("since", since),
        ("events", events(status)),
        ("datagrams", traffic),
        ("groups", groups),
        ("senders", senders(status)),
        ("backends", count(status.backends.len() as u64)),
    ];
    let losses = loss_counters(health)
        .into_iter()
        .filter(|counter| counter.2 > 0);
    let mut problems: Vec<_> = losses
        .map(|(_, words, value)| format!("{words}: {}", count(value)))
        .chain((state.write_error.iter()).map(|error| format!("cannot write: {error}")))
        .collect();
    if problems.is_empty() {
        problems.push("nothing dropped, refused or evicted".into());
    }
    let names = std::iter::once("health").chain(std::iter::repeat(""));
    facts.extend(names.zip(problems));
    facts
}

fn process(state: &CollectorState) -> String {
    let collector = &state.status.collector;
    let (condition, pid, version) = (state.condition.name(), collector.pid, &collector.version);
    let age = match state.is_current() {
        true => format!("up {}", human::age(state.ago(collector.started_ns))),
        false => format!("data {} old", human::age(state.age_ns())),
    };
    format!("{condition}, {age}, pid {pid}, version {version}")
}

fn socket(status: &Status) -> String {
    let collector = &status.collector;
    let key = if collector.keyed { "keyed" } else { "no key" };
    let buffer = size(collector.recv_buffer);
    let mut text = format!(
        "{}, {key}, {} drain, {buffer} buffer",
        collector.listen, collector.drain
    );
    if collector.recv_buffer < collector.recv_buffer_asked {
        text += &format!(" ({} asked)", size(collector.recv_buffer_asked));
    }
    if collector.keep_literals {
        text += ", keeps literals";
    }
    text
}

fn events(status: &Status) -> String {
    let total = status.ledger.total;
    let [sent, counted, lost] = [total.sent, total.counted, total.lost()].map(count);
    let mut text = format!("{sent} sent = {counted} counted + {lost} lost");
    if total.lost() > 0 {
        text += &format!(
            " ({}: {} in clients, {} on the way)",
            percent(total.lost().into(), total.sent.into()),
            count(total.dropped_by_client),
            count(total.lost_on_the_way()),
        );
    }
    text
}

fn senders(status: &Status) -> String {
    let ledger = &status.ledger;
    let in_state = |state| {
        ledger
            .senders
            .iter()
            .filter(|sender| sender.state == state)
            .count() as u64
    };
    format!(
        "{} live, {} recently closed, {} vanished",
        count(in_state(SenderState::Live)),
        count(in_state(SenderState::Closed)),
        count(ledger.vanished),
    )
}

fn sender_table<'a>(
    state: &CollectorState,
    senders: &'a [&'a Sender],
) -> TextTable<'a, &'a Sender> {
    let mut table = TextTable::new(senders);
    table.text("SENDER", 6, |sender| sender_id(sender.id)[..8].into());
    table.figure("PID", ALWAYS, |sender| sender.pid.to_string());
    table.text("SERVICE", 1, |sender| sender.service.to_string());
    table.text("STATE", ALWAYS, |sender| sender.state.name().into());
    table.figure("ADDRESS", 5, |sender| sender.address.to_string());
    table.figure("HEARD", 4, |sender| {
        human::age(state.ago(sender.heard_ns)) + " ago"
    });
    table.figure("SENT", ALWAYS, |sender| count(sender.counts.sent));
    table.figure("COUNTED", 3, |sender| count(sender.counts.counted));
    table.figure("LOST", ALWAYS, |sender| count(sender.counts.lost()));
    if senders
        .iter()
        .any(|sender| sender.counts.dropped_by_client > 0)
    {
        table.figure("IN CLIENT", 2, |sender| {
            count(sender.counts.dropped_by_client)
        });
    }
    table
}

fn outage_table(outages: &[Outage]) -> TextTable<'_, Outage> {
    let mut table = TextTable::new(outages);
    table.text("OUTAGE FROM", ALWAYS, |outage| human::time(outage.from_ns));
    table.figure("LASTED", ALWAYS, |outage| {
        human::age(outage.until_ns.saturating_sub(outage.from_ns))
    });
    table.text("CAUSE", 1, |outage| {
        if outage.crashed { "crash" } else { "stop" }.into()
    });
    table
}

fn log_table(logs: &[LogDestination]) -> TextTable<'_, LogDestination> {
    let mut table = TextTable::new(logs);
    table.figure("DUE", ALWAYS, |log| count(log.due));
    table.figure("WRITTEN", ALWAYS, |log| count(log.written));
    table.figure("DROPPED", ALWAYS, |log| count(log.dropped));
    table.text("LOG", ALWAYS, |log| match &*log.error {
        "" => log.name.clone(),
        error => format!("{} (failing: {error})", log.name),
    });
    table
}
