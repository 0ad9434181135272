//! The status for a terminal: a list of facts, then tables of senders, outages and logs.

use cmdstat_protocol::snapshot::{LogDestination, Outage, Sender, SenderState, Snapshot};

use crate::read::print::human::{self, count, percent, plural};
use crate::read::print::table::{ALWAYS, Table, paragraph};
use crate::read::print::value::sender_id;
use crate::read::reading::Reading;
use crate::units::size;

/// The width of the facts' names.
const NAMES: usize = 11;
/// The table shows the latest outages; the JSON has all that the snapshot does.
const OUTAGES: usize = 5;

pub fn render(reading: &Reading, senders: &[&Sender], width: Option<usize>) -> String {
    let snapshot = &reading.snapshot;
    let fact =
        |(name, text): (&str, String)| paragraph(&format!("{name:NAMES$}{text}"), NAMES, width);
    let mut out: String = facts(reading).into_iter().map(fact).collect();

    let mut of_senders = sender_table(reading, senders).render(width);
    let more = (snapshot.ledger.senders.len() - senders.len()) as u64;
    if more > 0 {
        let more = plural(more, "more sender");
        of_senders += &paragraph(&format!("{more}; --limit 0 shows all"), 2, width);
    }
    let outages = &snapshot.collector.outages;
    let of_outages = outage_table(&outages[outages.len().saturating_sub(OUTAGES)..]).render(width);
    let of_logs = log_table(&snapshot.collector.logs).render(width);
    for table in [of_senders, of_outages, of_logs] {
        if !table.is_empty() {
            out = out + "\n" + &table;
        }
    }
    out
}

fn facts(reading: &Reading) -> Vec<(&'static str, String)> {
    let snapshot = &reading.snapshot;
    let (collector, health) = (&snapshot.collector, &snapshot.health);
    let mut since = human::time_and_age(collector.since_ns, reading.now.wall);
    if collector.resets > 0 {
        since += &format!(", after {}", plural(collector.resets, "reset"));
    }
    if collector.down_ns > 0 {
        since += &format!(", down for {}", human::age(collector.down_ns));
    }
    let groups = format!(
        "{} of at most {}; {} in other",
        count(snapshot.groups.len() as u64),
        count(collector.max_commands),
        plural(
            snapshot
                .other
                .calls
                .saturating_add(snapshot.other_nested.calls),
            "call"
        ),
    );
    let traffic = format!(
        "{} ({}), {} dropped by the kernel",
        count(health.datagrams),
        size(health.bytes),
        count(health.kernel_drops)
    );
    let mut facts = vec![
        ("collector", process(reading)),
        ("address", socket(snapshot)),
        ("directory", reading.dir.path().display().to_string()),
        ("since", since),
        ("events", events(snapshot)),
        ("datagrams", traffic),
        ("groups", groups),
        ("senders", senders(snapshot)),
        ("backends", count(snapshot.backends.len() as u64)),
    ];
    let mishaps = super::mishaps(health).into_iter().filter(|it| it.2 > 0);
    let mut problems: Vec<_> = mishaps
        .map(|(_, words, value)| format!("{words}: {}", count(value)))
        .chain((reading.write_error.iter()).map(|error| format!("cannot write: {error}")))
        .collect();
    if problems.is_empty() {
        problems.push("nothing dropped, refused or evicted".into());
    }
    let names = std::iter::once("health").chain(std::iter::repeat(""));
    facts.extend(names.zip(problems));
    facts
}

fn process(reading: &Reading) -> String {
    let collector = &reading.snapshot.collector;
    let (state, pid, version) = (reading.condition.name(), collector.pid, &collector.version);
    let age = match reading.is_current() {
        true => format!("up {}", human::age(reading.ago(collector.started_ns))),
        false => format!("data {} old", human::age(reading.age_ns())),
    };
    format!("{state}, {age}, pid {pid}, version {version}")
}

fn socket(snapshot: &Snapshot) -> String {
    let it = &snapshot.collector;
    let key = if it.keyed { "keyed" } else { "no key" };
    let buffer = size(it.recv_buffer);
    let mut text = format!("{}, {key}, {} drain, {buffer} buffer", it.listen, it.drain);
    if it.recv_buffer < it.recv_buffer_asked {
        text += &format!(" ({} asked)", size(it.recv_buffer_asked));
    }
    if it.keep_literals {
        text += ", keeps literals";
    }
    text
}

fn events(snapshot: &Snapshot) -> String {
    let total = snapshot.ledger.total;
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

fn senders(snapshot: &Snapshot) -> String {
    let ledger = &snapshot.ledger;
    let in_state = |state| ledger.senders.iter().filter(|it| it.state == state).count() as u64;
    format!(
        "{} live, {} recently closed, {} vanished",
        count(in_state(SenderState::Live)),
        count(in_state(SenderState::Closed)),
        count(ledger.vanished),
    )
}

fn sender_table<'a>(reading: &Reading, senders: &'a [&'a Sender]) -> Table<'a, &'a Sender> {
    let mut table = Table::new(senders);
    table.text("SENDER", 6, |it| sender_id(it.id)[..8].into());
    table.figure("PID", ALWAYS, |it| it.pid.to_string());
    table.text("SERVICE", 1, |it| it.service.to_string());
    table.text("STATE", ALWAYS, |it| it.state.name().into());
    table.figure("ADDRESS", 5, |it| it.address.to_string());
    table.figure("HEARD", 4, |it| {
        human::age(reading.ago(it.heard_ns)) + " ago"
    });
    table.figure("SENT", ALWAYS, |it| count(it.counts.sent));
    table.figure("COUNTED", 3, |it| count(it.counts.counted));
    table.figure("LOST", ALWAYS, |it| count(it.counts.lost()));
    if senders.iter().any(|it| it.counts.dropped_by_client > 0) {
        table.figure("IN CLIENT", 2, |it| count(it.counts.dropped_by_client));
    }
    table
}

fn outage_table(outages: &[Outage]) -> Table<'_, Outage> {
    let mut table = Table::new(outages);
    table.text("OUTAGE FROM", ALWAYS, |it| human::time(it.from_ns));
    table.figure("LASTED", ALWAYS, |it| {
        human::age(it.until_ns.saturating_sub(it.from_ns))
    });
    table.text("CAUSE", 1, |it| {
        if it.crashed { "crash" } else { "stop" }.into()
    });
    table
}

fn log_table(logs: &[LogDestination]) -> Table<'_, LogDestination> {
    let mut table = Table::new(logs);
    table.figure("DUE", ALWAYS, |it| count(it.due));
    table.figure("WRITTEN", ALWAYS, |it| count(it.written));
    table.figure("DROPPED", ALWAYS, |it| count(it.dropped));
    table.text("LOG", ALWAYS, |it| match &*it.error {
        "" => it.name.clone(),
        error => format!("{} (failing: {error})", it.name),
    });
    table
}
