//! The causes that `diff` gives for a change.

use std::fs;
use std::time::Duration;

use cmdstat_client::{Event, Labels};
use serde_json::{Value, json};

use super::{at_80_columns, says};
use crate::support::incident::{self, ALTER, BY_EMAIL, PLANS, QUEUED, TRANSFER};
use crate::support::readers::row_of;
use crate::support::{Collector, text};

#[test]
fn diff_names_the_plan_the_blocks_the_errors_and_the_blocker_among_many_one_offs() {
    let collector = Collector::start(&[]);
    incident::work(&collector, false);
    let before = collector.temp.path().join("before");
    fs::copy(collector.dir.join("snapshot"), &before).unwrap();
    incident::work(&collector, true);
    incident::pile_up(&collector, || ());
    let client = incident::client(&collector);
    let backend = client.backend(Labels::new());
    (0..50).for_each(|number| {
        backend.record(Event::new(
            &format!("VACUUM t{number}"),
            Duration::from_millis(3990),
        ))
    });
    client.close();
    collector.wait_for_calls(652);

    let diff = ["diff", before.to_str().unwrap(), "--scale", "none"];
    let answer = collector.json(&diff);
    let told = |command| {
        let row = row_of(&answer, command);
        let kinds = row["reasons"]
            .as_array()
            .unwrap()
            .iter()
            .map(|reason| reason["kind"].clone());
        json!([row["change"], row["cause"], Value::from_iter(kinds)])
    };
    assert_eq!(
        told(BY_EMAIL),
        json!(["slower", "latency", ["plan", "counter", "counter"]])
    );
    assert_eq!(told(TRANSFER), json!(["failing", "errors", ["errors"]]));
    assert_eq!(told(ALTER), json!(["new", "waits", ["waits"]]));
    assert_eq!(told(QUEUED), json!(["slower", "latency", ["waits"]]));
    assert_eq!(
        row_of(&answer, BY_EMAIL)["reasons"][0]["plans"][1]["outline"],
        PLANS[1]
    );
    assert_eq!(row_of(&answer, QUEUED)["after"]["max_ms"], 4000.0);
    assert_eq!(
        row_of(&answer, BY_EMAIL)["after"]["counters_per_call"]["shared_blks_hit"],
        900.0
    );
    says(
        &collector,
        &diff,
        &[
            "plan changed: Index Scan using by_email on users → Seq Scan on users",
            "shared_blks_hit 24 KiB → 7.0 MiB per call",
            "50 calls failed (50.0%, up from 0%): 40P01 deadlock_detected",
            "waited 4.00 s for Lock:relation, behind pid 11 (psql), idle in transaction for",
            QUEUED,
            "one-off commands; --limit 0",
        ],
    );
}

#[test]
fn diff_names_a_stall_while_it_lasts_though_other_calls_have_finished() {
    let collector = Collector::start(&[]);
    incident::work(&collector, false);
    let before = collector.temp.path().join("before");
    fs::copy(collector.dir.join("snapshot"), &before).unwrap();
    let client = incident::client(&collector);
    let event = Event::new(QUEUED, Duration::from_millis(1));
    client.backend(Labels::new()).record(event);
    client.close();
    collector.wait_for_calls(301);
    incident::pile_up(&collector, || {
        let diff = ["diff", before.to_str().unwrap(), "--scale", "none"];
        let answer = collector.json(&diff);
        let queued = row_of(&answer, QUEUED);
        let told = ["change", "cause", "unfinished_ms", "added_ms"].map(|field| &queued[field]);
        assert_eq!(json!(told), json!(["stalled", "waits", 3999.0, 3900.0]));
        // Two commands have waited for 4 s, and 300 ms of calls are gone.
        assert_eq!(answer["added_ms"], 7700.0);
        let parts = [
            "added: +7.70 s",
            "stalled lock waits",
            "FROM orders WHERE id = ? waited 4.00 s for Lock:relation, behind pid 11 (psql)",
        ];
        says(&collector, &diff, &parts);
        let narrow = at_80_columns(&collector, &diff);
        assert!(
            narrow.contains("CAUSE") && narrow.contains("lock waits"),
            "{narrow}"
        );
        let gate = collector.read(&[&diff[..], &["--threshold", "500ms"]].concat());
        assert!(text(&gate.stderr).contains(QUEUED), "{gate:?}");
    });
}

#[test]
fn diff_names_a_spill_that_cost_no_time_and_no_counter_that_barely_moved() {
    let collector = Collector::start(&[]);
    let send = |lines: [Value; 2], calls| {
        let lines = lines.map(|line| format!("{line}\n")).concat();
        assert!(collector.send(&[], &lines).status.success());
        collector.wait_for_calls(calls);
    };
    let event = |command, ms, counters| json!({"command": command, "duration_ms": ms, "counters": counters});
    send(
        [event(BY_EMAIL, 10, json!({})), event(QUEUED, 10, json!({}))],
        2,
    );
    let before = collector.temp.path().join("before");
    fs::copy(collector.dir.join("snapshot"), &before).unwrap();
    let spill = event(
        BY_EMAIL,
        10,
        json!({"temp_blks_written": 318, "shared_blks_hit": 50}),
    );
    let noise = event(
        QUEUED,
        50,
        json!({"wal_bytes": 5, "shared_blk_read_us": 20}),
    );
    send([spill, noise], 4);

    let diff = ["diff", before.to_str().unwrap(), "--scale", "none"];
    let answer = collector.json(&diff);
    let (spill, noise) = (row_of(&answer, BY_EMAIL), row_of(&answer, QUEUED));
    assert_eq!(
        json!([
            spill["change"],
            spill["reasons"][0]["summary"],
            spill["reasons"][1]
        ]),
        json!(["steady", "spills", null])
    );
    assert_eq!(
        json!([noise["change"], noise["reasons"]]),
        json!(["slower", []])
    );
    says(&collector, &diff, &["spills to disk"]);
}
