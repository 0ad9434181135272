//! Looks into what the readers print.

use serde_json::Value;

use crate::support::{Collector, wait_for};

#[track_caller]
pub fn list(value: &Value) -> &[Value] {
    (value.as_array()).unwrap_or_else(|| panic!("not a list: {value}"))
}

/// A number that is left out is 0.
pub fn number(value: &Value) -> f64 {
    value.as_f64().unwrap_or(0.0)
}

/// The rows whose command begins so.
pub fn rows<'a>(document: &'a Value, start: &str) -> Vec<&'a Value> {
    let begins = |row: &&Value| row["command"].as_str().unwrap().starts_with(start);
    list(&document["commands"]).iter().filter(begins).collect()
}

/// The only row whose command begins so.
#[track_caller]
pub fn row<'a>(document: &'a Value, start: &str) -> &'a Value {
    match rows(document, start)[..] {
        [only] => only,
        _ => panic!("not one row for {start:?} in {document:#}"),
    }
}

/// Waits until the commands that begin so have this many calls.
#[track_caller]
pub fn wait_for_calls_of(collector: &Collector, start: &str, calls: u64) {
    collector.wait_until(&format!("{calls} calls of {start}"), |snapshot| {
        let groups = snapshot.groups.iter();
        let matching = groups.filter(|group| group.command.starts_with(start));
        matching.map(|group| group.stats.calls).sum::<u64>() >= calls
    });
}

/// The first backend of `cmdstat activity` for which `check` holds.
#[track_caller]
pub fn wait_for_activity(collector: &Collector, check: impl Fn(&Value) -> bool) -> Value {
    wait_for("a backend's activity", || {
        let activity = collector.json(&["activity"]);
        let mut backends = list(&activity["backends"]).iter();
        backends.find(|backend| check(backend)).cloned()
    })
}
