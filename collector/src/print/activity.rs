//! The backends as a table, and as CSV.

use cmdstat_protocol::State;

use super::table::{ALWAYS, TextTable, paragraph};
use crate::model::Dimension;
use crate::model::human::{self, count, duration, plural};
use crate::query::CollectorState;
use crate::query::activity::{Activity, Row};

const FIELDS: &str = "pid state running_ms transaction_ms wait service database user application \
    fingerprint command sender id";

pub fn csv(activity: &Activity) -> anyhow::Result<String> {
    super::csv(&Vec::from_iter(FIELDS.split(' ')), &activity.backends)
}

pub fn table(all: &Activity, collector: &CollectorState, width: Option<usize>) -> String {
    let mut heading = format!(
        "{}: {} active, {} idle in transaction, {} idle",
        plural(all.totals.backends, "backend"),
        count(all.totals.active),
        count(all.totals.idle_in_transaction),
        count(all.totals.idle),
    );
    if !collector.is_current() {
        heading += ", as of ";
        heading += &human::time(collector.status.collector.taken_ns);
    }
    let mut out = paragraph(&heading, 0, width);
    if !all.backends.is_empty() {
        out = out + "\n" + &rows(&all.backends).render(width);
    }
    if all.omitted.by_limit > 0 {
        let more = plural(all.omitted.by_limit, "more backend");
        out = out + "\n" + &paragraph(&format!("{more}; --limit 0 shows all"), 2, width);
    }
    if all.omitted.by_filter > 0 {
        let filtered = plural(all.omitted.by_filter, "backend");
        out = out + "\n" + &paragraph(&format!("filtered out: {filtered}"), 2, width);
    }
    out
}

fn rows(rows: &[Row]) -> TextTable<'_, Row> {
    let mut table = TextTable::new(rows);
    let age = |ns: Option<u64>| ns.map(|ns| duration(ns as f64)).unwrap_or_default();
    table.figure("PID", ALWAYS, |row| row.0.pid.to_string());
    table.text("STATE", ALWAYS, |row| match row.0.state {
        State::IdleInTransaction => "idle in tx".into(),
        _ => row.0.state.name().into(),
    });
    table.figure("RUNNING", ALWAYS, |row| {
        age((row.0.state == State::Active).then_some(row.0.running_ns))
    });
    table.figure("IN TX", ALWAYS, |row| age(row.0.transaction_ns));
    table.text("WAIT", ALWAYS, |row| row.0.wait.to_string());
    for (rank, label) in (3..).zip(Dimension::LABELS) {
        table.text(&label.name().to_uppercase(), rank, |row| {
            label.of_backend(&row.0).into()
        });
    }
    table.text("APPLICATION", 6, |row| row.0.application.to_string());
    table.text("COMMAND", ALWAYS, |row| row.0.command.to_string());
    table
}
