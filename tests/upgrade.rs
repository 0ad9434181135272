//! Today's programs and those of the first release, on each other's files.

use std::process::Command;

use serde_json::{Value, json};

use crate::support::{Collector, cmdstat, released, tenants, wait_for};

const FLAGS: [&str; 3] = ["--history-period", "1s", "--keep-literals"];
const REPORT: [&str; 3] = ["report", "--by", "service,database,user"];

/// Reports 303 events with all that a group can hold, and waits until they are counted.
fn work(collector: &Collector, seed: u64) {
    let mut events = Vec::from_iter((0..300).map(|n| {
        json!({
            "command": format!("SELECT * FROM t{} WHERE id = {n}", n % 7),
            "duration_ms": ((n * 7919 + seed) % 5000) as f64 / 10.0,
            "service": "shop",
            "database": format!("db{}", n % 3),
            "user": "app",
            "rows": n,
            "counters": { "blocks": n },
        })
    }));
    events.push(json!({ "command": "COMMIT", "duration_ms": 3, "error": "40001" }));
    events.push(json!({ "command": "COMMIT", "duration_ms": 4, "nested": true }));
    events.push(json!({ "command": "GET /é", "duration_ms": 20_000, "dialect": "raw" }));
    let before = collector.snapshot().calls();
    let lines: String = events.iter().map(|event| format!("{event}\n")).collect();
    let output = collector.send(&[], &lines);
    assert!(output.status.success(), "{output:?}");
    collector.wait_for_calls(before + 303);
}

#[track_caller]
fn read(mut program: Command, collector: &Collector, args: &[&str]) -> Value {
    program.args(args).args(["--format", "json", "--dir"]);
    let output = program.arg(&collector.dir).output().unwrap();
    serde_json::from_slice(&output.stdout).unwrap_or_else(|_| panic!("{output:?}"))
}

/// Every field of the released reader's answer is in today's, with the same value.
#[track_caller]
fn assert_keeps(today: &Value, released: &Value, path: &str) {
    match released {
        Value::Object(fields) => {
            for (name, value) in fields {
                let path = format!("{path}.{name}");
                assert_keeps(today.get(name).expect(&path), value, &path);
            }
        }
        Value::Array(items) => {
            assert_eq!(today.as_array().unwrap().len(), items.len(), "{path}");
            for (at, item) in items.iter().enumerate() {
                assert_keeps(&today[at], item, &format!("{path}[{at}]"));
            }
        }
        _ => assert_eq!(today, released, "{path}"),
    }
}

/// Both readers find the same in the statistics and in history, with so many calls.
#[track_caller]
fn assert_readers_agree(collector: &Collector, calls: u64) {
    for window in [&[][..], &["--since", "1h"]] {
        let args = [&REPORT[..], window].concat();
        let [today, released] =
            [cmdstat(), released::cmdstat()].map(|program| read(program, collector, &args));
        assert_eq!(today["totals"]["calls"], calls);
        for part in ["totals", "other", "commands"] {
            assert_keeps(&today[part], &released[part], part);
        }
    }
}

#[test]
fn a_directory_of_the_release_opens_whole_and_resumes() {
    // After a kill, the last events are only in the snapshot and the open period.
    for signal in ["TERM", "KILL"] {
        let mut collector = Collector::stopped(&FLAGS);
        collector.restart_as(collector.command_of(released::cmdstat()));
        work(&collector, 1);
        work(&collector, 2);
        wait_for("history to have every call", || {
            let window = read(
                released::cmdstat(),
                &collector,
                &["report", "--since", "1h"],
            );
            (window["totals"]["calls"] == 606).then_some(())
        });
        collector.end_with(signal);
        assert_readers_agree(&collector, 606);
        let before = collector.snapshot();

        collector.restart();
        let resumed = collector.wait_until("a snapshot of its own", |snapshot| {
            snapshot.collector.serial > before.collector.serial
        });
        assert!(!collector.stderr().contains("warning"), "{signal}");
        assert_eq!(resumed.groups, before.groups);
        assert_eq!(resumed.collector.since_ns, before.collector.since_ns);
        assert_eq!(resumed.ledger.total.sent, 606);

        work(&collector, 3);
        assert_eq!(collector.stop().groups.len(), before.groups.len());
        assert_readers_agree(&collector, 909);
    }
}

#[test]
fn the_release_reads_and_resumes_what_is_written_today() {
    let mut collector = Collector::start(&["--history-period", "1h"]);
    work(&collector, 1);
    tenants::report(&collector);
    let calls = 303 + tenants::CALLS;
    collector.stop();
    assert_readers_agree(&collector, calls);
    for reader in ["status", "activity"] {
        let [today, released] =
            [cmdstat(), released::cmdstat()].map(|program| read(program, &collector, &[reader]));
        for (name, value) in released.as_object().unwrap() {
            assert_eq!(
                today[name].is_object(),
                value.is_object(),
                "{reader} {name}"
            );
        }
        assert_keeps(&today["health"], &released["health"], reader);
    }

    collector.restart_as(collector.command_of(released::cmdstat()));
    work(&collector, 2);
    assert_eq!(collector.stop().calls(), calls + 303);
}

#[test]
fn the_golden_open_period_is_read_and_then_stored() {
    let mut collector = released::golden_directory();
    let calls = |collector: &Collector| {
        collector.json(&["report", "--since", "@1798232000"])["totals"]["calls"].clone()
    };
    assert_eq!(calls(&collector), 16);
    collector.restart();
    assert_eq!(collector.stop().calls(), 5);
    let _ = std::fs::remove_file(collector.dir.join("snapshot.period"));
    assert_eq!(calls(&collector), 16);
}

#[test]
fn only_a_command_whose_grouping_has_changed_is_warned_of() {
    let send = |collector: &Collector, commands: &[&str]| {
        let line = |command| format!("{}\n", json!({ "command": command, "duration_ms": 1 }));
        let lines: String = commands.iter().map(line).collect();
        assert!(collector.send(&[], &lines).status.success());
    };
    let with_cast = "UPDATE t SET a = '1'::int";
    let mut collector = Collector::stopped(&FLAGS);
    collector.restart_as(collector.command_of(released::cmdstat()));
    send(&collector, &["SELECT 1", "SELECT * FROM idle", with_cast]);
    collector.stop();
    for (commands, rows, warns) in [
        (["SELECT 2", "COMMIT"], 4, false),
        ([with_cast; 2], 5, true),
    ] {
        collector.restart();
        send(&collector, &commands);
        collector.stop();
        for window in [&[][..], &["--since", "1h"]] {
            let report = collector.json(&[&["report"], window].concat());
            assert_eq!(report["commands"].as_array().unwrap().len(), rows);
            let mut warnings = report["warnings"].as_array().unwrap().iter();
            assert_eq!(
                warnings.any(|warning| warning["kind"] == "normalizers"),
                warns
            );
        }
    }
}
