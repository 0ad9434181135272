//! The backends as a table, and as CSV.

use cmdstat_protocol::State;

use cmdstat_protocol::snapshot::Backend;

use super::table::{ALWAYS, TextTable, paragraph};
use crate::model::Dimension;
use crate::model::human::{self, count, duration, plural};
use crate::model::value::known;
use crate::query::CollectorState;
use crate::query::activity::{Activity, BlockingTree, name_of};

const FIELDS: &str = "pid state running_ms transaction_ms wait service database user application \
    fingerprint command sender id";
/// Below this width, a blocking tree may go without the wait's name.
const NARROW: usize = 100;

pub fn csv(activity: &Activity) -> anyhow::Result<String> {
    super::csv(&Vec::from_iter(FIELDS.split(' ')), &activity.backends)
}

pub fn table(all: &Activity, collector: &CollectorState, width: Option<usize>) -> String {
    if let Some(at) = all.at.filter(|_| all.is_unknown) {
        return paragraph(
            &format!("Nothing is known of {}.", human::time(at.0)),
            0,
            width,
        );
    }
    let mut heading = format!(
        "{}: {} active, {} idle in transaction, {} idle",
        plural(all.totals.backends, "backend"),
        count(all.totals.active),
        count(all.totals.idle_in_transaction),
        count(all.totals.idle),
    );
    if all.totals.blocked > 0 {
        heading += &format!("; {} blocked", count(all.totals.blocked));
    }
    if let Some(at) = all.at {
        heading += &format!(
            ", at {}; only backends that were blocked, blocking, or a second into a command or a transaction are kept",
            human::time(at.0)
        );
    } else if !collector.is_current() {
        heading += ", as of ";
        heading += &human::time(collector.status.collector.taken_ns);
    }
    let mut out = paragraph(&heading, 0, width);
    for tree in &all.blocking {
        out = out + "\n" + &blocking(tree, width);
    }
    // Those of the trees have been shown, or counted there.
    let in_trees = all
        .blocking
        .iter()
        .map(|tree| (tree.root.0.sender, tree.root.0.id));
    let roots = Vec::from_iter(in_trees);
    let rest = all.backends.iter().map(|row| (&row.0, 0));
    let rest =
        Vec::from_iter(rest.filter(|(one, _)| {
            one.blocked_by.is_empty() && !roots.contains(&(one.sender, one.id))
        }));
    if !rest.is_empty() {
        out = out + "\n" + &rows(&rest, width).render(width);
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

fn blocking(tree: &BlockingTree, width: Option<usize>) -> String {
    let waiters = tree
        .waiters
        .iter()
        .map(|waiter| (&waiter.row.0, waiter.depth));
    let members = Vec::from_iter([(&tree.root.0, 0)].into_iter().chain(waiters));
    let heading = format!(
        "{} blocks {}",
        name_of(&tree.root.0),
        plural(tree.blocked as u64, "backend")
    );
    let more = match tree.blocked - tree.waiters.len() {
        0 => String::new(),
        more => format!("and {}\n", plural(more as u64, "more waiter")),
    };
    paragraph(&heading, 2, width) + &rows(&members, width).render(width) + &more
}

/// Backends, each with its depth in a tree.
fn rows<'a>(
    rows: &'a [(&'a Backend, usize)],
    width: Option<usize>,
) -> TextTable<'a, (&'a Backend, usize)> {
    let mut table = TextTable::new(rows);
    let age = |ns: Option<u64>| ns.map(|ns| duration(ns as f64)).unwrap_or_default();
    let pids = Vec::from_iter(
        rows.iter()
            .map(|(backend, depth)| indented_pid(backend, *depth).chars().count()),
    );
    // A tree must say who blocks whom, and for how long. Other columns make room for that.
    let is_tree = rows.iter().any(|(_, depth)| *depth > 0);
    let [running, wait, waited, application] = match is_tree {
        true if width.is_some_and(|width| width < NARROW) => [2, 1, ALWAYS, ALWAYS],
        true => [2, ALWAYS, ALWAYS, ALWAYS],
        false => [ALWAYS, ALWAYS, 1, 2],
    };
    // Padded on the right, since the figures of a tree must line up on the left.
    let widest = pids.into_iter().max().filter(|_| is_tree);
    table.figure("PID", ALWAYS, |(backend, depth)| {
        format!("{:1$}", indented_pid(backend, *depth), widest.unwrap_or(0))
    });
    table.text("STATE", ALWAYS, |(backend, _)| short_state(backend).into());
    table.figure("RUNNING", running, |(backend, _)| {
        age((backend.state == State::Active).then_some(backend.running_ns))
    });
    table.figure("IN TX", ALWAYS, |(backend, _)| age(backend.transaction_ns));
    table.text("WAIT", wait, |(backend, _)| backend.wait.to_string());
    table.figure("WAITED", waited, |(backend, _)| {
        age(Some(backend.waiting_ns).filter(|&ns| ns > 0))
    });
    for (rank, label) in (3..).zip(Dimension::LABELS) {
        table.text(&label.name().to_uppercase(), rank, |(backend, _)| {
            label.of_backend(backend).unwrap_or_default().into()
        });
    }
    table.text("APPLICATION", application, |(backend, _)| {
        known(&backend.application).unwrap_or(&backend.kind).into()
    });
    table.text("CLIENT", 6, |(backend, _)| backend.client.to_string());
    table.commands("COMMAND", |&(backend, _)| {
        (
            if backend.cut { "[cut] " } else { "" }.into(),
            &backend.command,
        )
    });
    table
}

/// A backend's state in ten columns.
pub fn short_state(backend: &Backend) -> &'static str {
    match backend.state {
        State::IdleInTransaction if backend.aborted => "aborted tx",
        State::IdleInTransaction => "idle in tx",
        state => state.name(),
    }
}

/// A backend's pid, set in by its depth in a blocking tree.
pub fn indented_pid(backend: &Backend, depth: usize) -> String {
    match depth {
        0 => backend.pid.to_string(),
        _ => format!("{}└ {}", " ".repeat(depth.min(6) - 1), backend.pid),
    }
}
