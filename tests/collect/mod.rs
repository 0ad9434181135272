//! `cmdstat collect`, with real clients.

mod activity;
mod exact;
mod files;
mod keys;
mod labels;
mod ledger;
mod long;
mod references;
mod service;
mod table;

use std::process::{Command, Output};
use std::time::Duration;

use cmdstat_client::{Event, Labels};
use cmdstat_protocol::snapshot::{Group, Snapshot};

use crate::support::{Collector, text};

/// Reports `count` events from a client of its own, and closes it.
fn report(collector: &Collector, command: &str, count: u64) {
    let client = collector.client();
    let backend = client.backend(Labels::new());
    (0..count).for_each(|_| backend.record(Event::new(command, Duration::from_millis(1))));
    client.close();
}

#[track_caller]
fn group<'a>(snapshot: &'a Snapshot, command: &str) -> &'a Group {
    let found = snapshot
        .groups
        .iter()
        .find(|group| &*group.command == command);
    found.unwrap_or_else(|| panic!("no group {command:?} among {}", snapshot.groups.len()))
}

/// Runs a collector that must fail, and returns its one line.
#[track_caller]
fn refusal(command: &mut Command) -> String {
    let Output { status, stderr, .. } = command.output().unwrap();
    let said = text(&stderr);
    assert_eq!(
        (status.code(), said.lines().count()),
        (Some(1), 1),
        "{said}"
    );
    said
}

/// `command`, run by another program such as `unshare`.
fn under(wrapper: &[&str], command: &Command) -> Command {
    let mut wrapped = Command::new(wrapper[0]);
    wrapped
        .args(&wrapper[1..])
        .arg(command.get_program())
        .args(command.get_args());
    for (name, _) in command.get_envs() {
        wrapped.env_remove(name);
    }
    wrapped
}
