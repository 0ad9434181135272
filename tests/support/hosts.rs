//! Programs that report to a test's collector, and what they have reported.

use std::ffi::OsStr;
use std::process::{Child, Command, Stdio};

use cmdstat_protocol::snapshot::{Group, Snapshot};

pub use super::process::succeed;
use super::{Collector, wait_for_exit};

/// A program that runs in the collector's temporary folder, and reports to it.
pub fn host(program: impl AsRef<OsStr>, collector: &Collector) -> Command {
    let mut command = Command::new(program);
    command.current_dir(collector.temp.path());
    command.env("CMDSTAT_ADDRESS", &collector.address);
    command
        .env_remove("CMDSTAT_KEY_FILE")
        .env_remove("CMDSTAT_SERVICE");
    command
}

/// Runs `watch` while a program waits for its standard input to end. The program must succeed.
pub fn while_running(command: &mut Command, watch: impl FnOnce(&mut Child)) {
    let mut child = command.stdin(Stdio::piped()).spawn().unwrap();
    watch(&mut child);
    drop(child.stdin.take());
    assert!(wait_for_exit(&mut child).success());
}

/// The one group whose command starts so, in whatever case.
#[track_caller]
pub fn group<'a>(snapshot: &'a Snapshot, start: &str) -> &'a Group {
    let starts = |group: &&Group| {
        group
            .command
            .to_lowercase()
            .starts_with(&start.to_lowercase())
    };
    let found: Vec<_> = snapshot.groups.iter().filter(starts).collect();
    let all: Vec<_> = snapshot.groups.iter().map(|group| &group.command).collect();
    assert_eq!(found.len(), 1, "{start:?} in {all:#?}");
    found[0]
}

/// That group's calls, rows and errors.
#[track_caller]
pub fn counts(snapshot: &Snapshot, start: &str) -> (u64, u64, u64) {
    let stats = &group(snapshot, start).stats;
    (stats.calls, stats.rows, stats.errors)
}
