//! The PostgreSQL extension, in a real server.

mod activity;
mod blockers;
mod faults;
mod incidents;
mod neighbours;
mod orms;
mod parameters;
mod pgbench;
mod plans;
mod prepared;
mod readers;
mod resolver;
mod resources;
mod roles;
mod running;
mod secrets;
mod settings;
mod standby;
mod statements;
mod tags;
mod timing;
mod waits;

use std::fs;
use std::path::Path;

use cmdstat_protocol::snapshot::{Group, Snapshot};

use crate::support::postgres::Cluster;
use crate::support::{Collector, text};

const MILLISECOND: u64 = 1_000_000;

fn start(settings: &[&str]) -> (Collector, Cluster) {
    let collector = Collector::start(&[]);
    let cluster = Cluster::start(&collector, settings);
    (collector, cluster)
}

/// Shuts the server down, and returns all that it reported.
fn finish(collector: &mut Collector, cluster: &mut Cluster) -> Snapshot {
    cluster.stop();
    collector.stop()
}

fn find<'a>(snapshot: &'a Snapshot, command: &str) -> Option<&'a Group> {
    snapshot
        .groups
        .iter()
        .find(|group| &*group.command == command)
}

#[track_caller]
fn group<'a>(snapshot: &'a Snapshot, command: &str) -> &'a Group {
    let Some(group) = find(snapshot, command) else {
        panic!("no {command:?} in {:#?}", summary(snapshot));
    };
    group
}

fn counter(group: &Group, name: &str) -> u64 {
    let found = group
        .stats
        .counters
        .iter()
        .find(|counter| counter.0 == name);
    found.map_or(0, |counter| counter.1)
}

/// A sorted line for each group: `command | calls rows [nested] [SQLSTATE]`.
fn summary(snapshot: &Snapshot) -> Vec<String> {
    let line = |group: &Group| {
        let stats = &group.stats;
        let mut words = vec![format!(
            "{} | {} {}",
            group.command, stats.calls, stats.rows
        )];
        words.extend(group.nested.then(|| "nested".into()));
        words.extend(stats.errors_by_code.iter().map(|error| error.0.clone()));
        words.join(" ")
    };
    let mut lines: Vec<_> = snapshot.groups.iter().map(line).collect();
    lines.sort();
    lines
}

/// The snapshot has these groups and no other, and nothing is lost.
#[track_caller]
fn assert_groups(snapshot: &Snapshot, expected: &[&str]) {
    let found = summary(snapshot);
    let is_found = |line: &&&str| found.iter().any(|other| other == **line);
    let missing: Vec<_> = expected.iter().filter(|line| !is_found(line)).collect();
    let extra = found
        .iter()
        .filter(|line| !expected.contains(&line.as_str()));
    let extra: Vec<_> = extra.collect();
    assert!(
        missing.is_empty() && found.len() == expected.len(),
        "missing: {missing:#?}\nunexpected: {extra:#?}"
    );
    assert_eq!(snapshot.ledger.total.lost(), 0);
}

/// All the files under a folder, joined.
fn contents(folder: &Path) -> String {
    let read = |path: &Path| match path.is_dir() {
        true => contents(path),
        false => text(&fs::read(path).unwrap_or_default()),
    };
    let entries = fs::read_dir(folder).unwrap();
    entries.map(|entry| read(&entry.unwrap().path())).collect()
}
