//! Helpers for the tests of `report`, `show`, `diff` and the other readers.

use std::time::SystemTime;

use serde_json::Value;

use super::{text, wait_for};

/// The flags of a collector whose history has a period for each second.
pub const QUICK_HISTORY: [&str; 2] = ["--history-period", "1s"];

/// Waits for the next period of a second to begin, and returns that time as a flag takes it.
pub fn next_period() -> String {
    let now = || SystemTime::UNIX_EPOCH.elapsed().unwrap().as_secs();
    let second = now() + 1;
    wait_for("the next second", || (now() >= second).then_some(()));
    format!("@{second}")
}

/// The first row of a JSON document that has exactly this command.
#[track_caller]
pub fn row_of<'a>(document: &'a Value, command: &str) -> &'a Value {
    let mut rows = document["commands"].as_array().unwrap().iter();
    (rows.find(|row| row["command"] == command)).unwrap_or_else(|| panic!("{command}: {document}"))
}

/// Printed text with one space for each run of white space, so that wrapping does not matter.
pub fn unwrapped(bytes: &[u8]) -> String {
    text(bytes).split_whitespace().collect::<Vec<_>>().join(" ")
}
