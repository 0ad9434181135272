//! Many databases that run the same few statements: more groups than a default table holds.

use std::time::Duration;

use cmdstat_client::{Event, Labels};
use serde_json::Value;

use super::Collector;

pub const DATABASES: u64 = 1000;
pub const STATEMENTS: u64 = 30;
/// The runs of each statement in the busiest database. It has one run in each of the others.
pub const BUSIEST_RUNS: u64 = 200;
/// The calls of one [`report`].
pub const CALLS: u64 = STATEMENTS * (DATABASES - 1 + BUSIEST_RUNS);

fn runs(database: u64) -> u64 {
    if database == 0 { BUSIEST_RUNS } else { 1 }
}

fn micros(database: u64, statement: u64) -> u64 {
    100 + statement * 50 + database % 97
}

/// Runs every statement in every database, and waits until all are counted.
pub fn report(collector: &Collector) {
    let (before, client) = (collector.snapshot().calls(), collector.client());
    for database in 0..DATABASES {
        let backend = client.backend(Labels::new().database(format!("tenant_{database}")));
        for statement in 0..STATEMENTS {
            let text = format!("SELECT * FROM table_{statement}");
            let took = Duration::from_micros(micros(database, statement));
            (0..runs(database)).for_each(|_| backend.record(Event::new(&text, took).rows(2)));
        }
        // Else the client's buffer would fill before its thread has a turn.
        client.flush();
    }
    client.close();
    collector.wait_for_calls(before + CALLS);
}

/// A report's JSON has the exact figures of so many `reports`, and nothing in `other`.
#[track_caller]
pub fn assert_exact(document: &Value, reports: u64) {
    let rows = document["commands"].as_array().unwrap();
    assert_eq!(rows.len() as u64, STATEMENTS);
    assert_eq!(document["totals"]["calls"], CALLS * reports);
    assert_eq!(document["unattributed"]["calls"], 0);
    for row in rows {
        let name = row["command"].as_str().unwrap();
        let statement = name.rsplit_once('_').unwrap().1.parse().unwrap();
        let each = |database| runs(database) * micros(database, statement);
        let total_us = reports * (0..DATABASES).map(each).sum::<u64>();
        let in_micros = |name: &str| (row[name].as_f64().unwrap() * 1e3).round() as u64;
        assert_eq!(row["calls"], reports * CALLS / STATEMENTS, "{name}");
        assert_eq!(row["rows"], 2 * reports * CALLS / STATEMENTS, "{name}");
        assert_eq!(in_micros("total_ms"), total_us, "{name}");
        assert_eq!(in_micros("min_ms"), micros(0, statement), "{name}");
        assert_eq!(in_micros("max_ms"), micros(96, statement), "{name}");
    }
}

/// Checks a report's JSON that is split by database, and returns the calls that it could not place.
#[track_caller]
pub fn assert_split_adds_up(document: &Value, reports: u64) -> u64 {
    let (mut named, mut folded) = (0, 0);
    for row in document["commands"].as_array().unwrap() {
        let calls = row["calls"].as_u64().unwrap();
        match row["database"].as_str().unwrap() {
            "(other)" => folded += calls,
            "tenant_0" => assert_eq!(calls, reports * BUSIEST_RUNS, "{row}"),
            _ => named += calls,
        }
    }
    let busiest = STATEMENTS * BUSIEST_RUNS;
    assert_eq!(named + folded, reports * (CALLS - busiest));
    assert!(named > 0 && folded > 0, "{named} named, {folded} folded");
    assert_eq!(document["unattributed"]["calls"], folded);
    let mut warnings = document["warnings"].as_array().unwrap().iter();
    let warning = warnings.find(|warning| warning["kind"] == "unattributed");
    let message = warning.unwrap()["message"]
        .as_str()
        .unwrap()
        .replace(',', "");
    assert!(message.starts_with(&format!("{folded} calls")), "{message}");
    folded
}
