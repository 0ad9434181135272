//! The Python package, in real applications on a real PostgreSQL. The applications are in `apps/`.

mod api;
mod django;
mod drivers;
mod package;
mod shop;
mod web;

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;
use std::process::Command;

use cmdstat_protocol::snapshot::{SenderState, Snapshot};
use serde_json::Value;

use crate::support::libraries::workspace;
use crate::support::python::python_in;
use crate::support::{Collector, run_with_input, text};

/// An interpreter that reports to the collector. It finds the package, the applications, and
/// modules in the collector's temporary folder, where it runs.
pub fn python(collector: &Collector) -> Command {
    let mut python = python_in("tests/python");
    let apps = workspace().join("tests/python/apps");
    let path = [package::installed(), &apps, collector.temp.path()];
    python.env("PYTHONPATH", std::env::join_paths(path).unwrap());
    // Compiling the frameworks anew would take most of each test's time.
    let bytecode = Path::new(env!("CARGO_TARGET_TMPDIR")).join("python-bytecode");
    python.env_remove("PYTHONDONTWRITEBYTECODE");
    python.env("PYTHONPYCACHEPREFIX", bytecode);
    python.env("CMDSTAT_ADDRESS", &collector.address);
    python.env_remove("CMDSTAT_KEY_FILE");
    python.env_remove("CMDSTAT_SERVICE");
    python.current_dir(collector.temp.path());
    python
}

/// Runs a program that must succeed and warn of nothing.
#[track_caller]
fn run_cleanly(python: &mut Command, input: &str) {
    let output = run_with_input(python, input.as_bytes());
    let warnings = text(&output.stderr);
    assert!(output.status.success() && warnings.is_empty(), "{warnings}");
}

/// The block of code on the package's page that has this file's name in its first line.
fn example(name: &str) -> String {
    let page = fs::read_to_string(workspace().join("docs/reference/python.md")).unwrap();
    let (_, rest) = page.split_once(&format!("```python\n# {name}\n")).unwrap();
    rest.split_once("```").unwrap().0.into()
}

/// Waits until senders have come and all have said goodbye. None may have lost an event.
#[track_caller]
fn wait_for_goodbyes(collector: &Collector, at_least: usize) -> Snapshot {
    let snapshot = collector.wait_until("every goodbye", |snapshot| {
        let senders = &snapshot.ledger.senders;
        let mut states = senders.iter().map(|sender| sender.state);
        senders.len() >= at_least && states.all(|state| state == SenderState::Closed)
    });
    assert_eq!(snapshot.ledger.total.lost(), 0);
    snapshot
}

fn rows_of(collector: &Collector, flags: &[&str]) -> Vec<Value> {
    let report = collector.json(&[&["report", "--limit", "0"], flags].concat());
    report["commands"].as_array().unwrap().clone()
}

/// The one row whose command holds this text.
#[track_caller]
fn row_of(collector: &Collector, text: &str, flags: &[&str]) -> Value {
    let mut rows = rows_of(collector, &[&["--match", text], flags].concat());
    assert_eq!(rows.len(), 1, "{text}: {rows:#?}");
    rows.remove(0)
}

fn calls_of(collector: &Collector, flags: &[&str]) -> BTreeMap<String, u64> {
    let entry = |row: &Value| Some((row["command"].as_str()?.into(), row["calls"].as_u64()?));
    rows_of(collector, flags).iter().flat_map(entry).collect()
}

/// A line for each row, such as `3 GET /a/? @ /a/{id} 500×1`, sorted by the command.
fn lines_by(collector: &Collector, tag: &str, flags: &[&str]) -> Vec<String> {
    let line = |row: &Value| {
        let value = row["tags"][tag].as_str().unwrap_or("-");
        let mut line = format!("{} @ {value}", row["command"].as_str().unwrap());
        for (code, count) in row["errors_by_code"].as_object().into_iter().flatten() {
            line += &format!(" {code}×{count}");
        }
        (line, row["calls"].as_u64().unwrap())
    };
    let rows = rows_of(collector, &[&["--by", tag], flags].concat());
    let sorted = BTreeMap::from_iter(rows.iter().map(line));
    Vec::from_iter(sorted.iter().map(|(line, calls)| format!("{calls} {line}")))
}
