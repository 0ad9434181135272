//! The statement log.

mod blocked;
mod choice;
mod files;
mod flags;
mod formats;
mod inetutils;
mod order;
mod pgbadger;
mod rsyslog;
mod syslog;
mod unreachable;

use std::fs;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use cmdstat_client::{Event, Labels};
use cmdstat_protocol::snapshot::{LogDestination, Snapshot};
use serde_json::Value;

use crate::support::{Collector, wait_for};

const MS: Duration = Duration::from_millis(1);
/// Logs every command, and at once.
const ALL_AT_ONCE: [&str; 4] = ["--log-min-duration", "0", "--log-window", "0"];

/// A collector that is not started yet, and the file that it is to log to.
fn planned(args: &[&str]) -> (Collector, PathBuf) {
    let mut collector = Collector::stopped(args);
    let path = collector.temp.path().join("log");
    collector
        .args
        .push(format!("--log=file:{}", path.display()));
    (collector, path)
}

fn logging(args: &[&str]) -> (Collector, PathBuf) {
    let (mut collector, path) = planned(args);
    collector.restart();
    (collector, path)
}

/// Logs every command at once, with further flags.
fn logging_all(args: &[&str]) -> (Collector, PathBuf) {
    logging(&[&ALL_AT_ONCE, args].concat())
}

fn report<'a>(collector: &Collector, labels: Labels, events: impl IntoIterator<Item = Event<'a>>) {
    let client = collector.client();
    let backend = client.backend(labels);
    events.into_iter().for_each(|event| backend.record(event));
    client.close();
}

/// Reports events whose rows are these numbers, no faster than the collector counts them.
/// The numbers must go on from those of the last call.
fn report_numbered(collector: &Collector, command: &str, numbers: Range<u64>) {
    // Texts that repeat travel once in a datagram, so this many fit a stock receive buffer.
    const STEP: u64 = 5000;
    for first in numbers.clone().step_by(STEP as usize) {
        let end = numbers.end.min(first + STEP);
        // Not the client's coarse clock, by which the next client's first event may come earlier.
        let event = |number| {
            Event::new(command, MS)
                .rows(number)
                .ended_at(SystemTime::now())
        };
        let events = (first..end).map(event);
        report(collector, Labels::new(), events);
        if end < numbers.end {
            collector.wait_for_calls(end);
        }
    }
}

fn parse(text: &str) -> Vec<Value> {
    let parse = |line| serde_json::from_str(line).unwrap_or_else(|_| panic!("{line:.500}"));
    text.lines().map(parse).collect()
}

fn records(path: &Path) -> Vec<Value> {
    parse(&fs::read_to_string(path).unwrap())
}

fn numbers(records: &[Value], field: &str) -> Vec<u64> {
    records
        .iter()
        .filter_map(|record| record[field].as_u64())
        .collect()
}

#[track_caller]
fn wait_for_lines(path: &Path, count: usize) -> String {
    wait_for(&format!("{count} lines in {}", path.display()), || {
        let text = fs::read_to_string(path).ok()?;
        (text.ends_with('\n') && text.lines().count() >= count).then_some(text)
    })
}

/// The destination whose name holds these letters.
fn destination(snapshot: &Snapshot, name: &str) -> LogDestination {
    let mut logs = snapshot.collector.logs.iter();
    logs.find(|log| log.name.contains(name)).unwrap().clone()
}

#[track_caller]
fn wait_for_log(
    collector: &Collector,
    name: &str,
    check: impl Fn(&LogDestination) -> bool,
) -> LogDestination {
    let reached = |snapshot: &Snapshot| check(&destination(snapshot, name));
    destination(&collector.wait_until(name, reached), name)
}

/// A statement of many lines, with all that a log or a daemon might garble.
fn long_statement(bytes: usize) -> String {
    let mut text = String::from("INSERT INTO t VALUES\n");
    for number in 0.. {
        if text.len() >= bytes {
            break;
        }
        text += &format!("\t({number}, 'é語🦀 \"q\" \\ \\x{{0a}} #012 | [1 2/3]')   ,\r\n");
    }
    text + "(0, '')"
}
