//! `report`, `activity` and `status`.

use std::fs;
use std::process::{Command, Stdio};
use std::time::Duration;

use cmdstat_client::{Activity, Labels, State};
use cmdstat_protocol::snapshot::{LogDestination, Snapshot};
use serde_json::{Value, json};

use crate::support::readers::unwrapped;
use crate::support::{Collector, cmdstat, signal, text, wait_for};

const READERS: [&str; 3] = ["report", "activity", "status"];

/// A live collector that has counted these events.
fn counting(args: &[&str], events: &[Value]) -> Collector {
    let collector = Collector::start(args);
    let lines: String = events.iter().map(|event| format!("{event}\n")).collect();
    assert!(collector.send(&[], &lines).status.success());
    collector.wait_for_calls(events.len() as u64);
    collector
}

fn shop() -> Collector {
    let slow = "SELECT 2 FROM a /*route='%2Fcart',controller='carts'*/";
    counting(
        &[],
        &[
            json!({"command": "SELECT 1 FROM a", "duration_ms": 1, "rows": 2, "service": "web"}),
            json!({"command": slow, "duration_ms": 3, "rows": 5, "service": "api", "pid": 7,
                   "error": "57014", "counters": {"hits": 4}, "query_id": -9}),
            json!({"command": "SELECT 3 FROM a", "duration_ms": 2, "nested": true}),
            json!({"command": "DELETE FROM b", "duration_ms": 10, "service": "web"}),
        ],
    )
}

fn numbered(commands: u64) -> Vec<Value> {
    let event = |n| json!({"command": format!("TABLE t{n}"), "duration_ms": n, "nested": n == 1});
    (1..=commands).map(event).collect()
}

fn column(rows: &Value, field: &str) -> Value {
    (rows
        .as_array()
        .unwrap()
        .iter()
        .map(|row| row[field].clone()))
    .collect()
}

#[track_caller]
fn assert_has(actual: &Value, expected: Value) {
    for (field, value) in expected.as_object().unwrap() {
        assert_eq!(&actual[field], value, "{field} in {actual}");
    }
}

#[track_caller]
fn assert_says(bytes: &[u8], phrases: &[&str]) {
    let said = unwrapped(bytes);
    for phrase in phrases {
        assert!(said.contains(phrase), "{phrase:?} is not in: {said}");
    }
}

/// Stops the collector, and changes its last snapshot.
fn rewrite(collector: &mut Collector, change: impl FnOnce(&mut Snapshot)) {
    let (mut snapshot, mut bytes) = (collector.stop(), Vec::new());
    change(&mut snapshot);
    snapshot.encode(&mut bytes);
    fs::write(collector.dir.join("snapshot"), bytes).unwrap();
}

#[test]
fn a_report_merges_per_fingerprint_and_keeps_nested_time_out_of_the_total() {
    let collector = shop();
    let report = collector.json(&["report"]);
    assert_has(
        &report["totals"],
        json!({"calls": 4, "lost": 0, "total_ms": 14.0}),
    );
    assert_has(&report["other"], json!({"calls": 0, "total_ms": 0.0}));
    assert_eq!(
        column(&report["commands"], "nested"),
        json!([false, false, true])
    );
    let merged = &report["commands"][1];
    let figures = json!({"command": "SELECT ? FROM a", "calls": 2, "errors": 1, "rows": 7,
        "total_ms": 4.0, "min_ms": 1.0, "max_ms": 3.0, "mean_ms": 2.0, "stddev_ms": 1.0,
        "errors_by_code": {"57014": 1}, "counters": {"hits": 4}, "query_id": "-9"});
    assert_has(merged, figures);
    for (field, exact) in [("p50_ms", 1.0), ("p95_ms", 3.0), ("p99_ms", 3.0)] {
        assert!(
            (merged[field].as_f64().unwrap() / exact - 1.0).abs() < 0.025,
            "{merged}"
        );
    }
    assert_has(
        &merged["slowest"],
        json!({"route": "/cart", "controller": "carts", "pid": 7}),
    );

    let output = collector.read(&["report"]);
    assert_says(
        &output.stdout,
        &["4 calls, 1 failed, 14.0 ms", "[nested] SELECT ? FROM a"],
    );
    assert_eq!(text(&output.stderr), "");
}

#[test]
fn a_report_sorts_splits_and_filters_and_accounts_for_what_it_leaves_out() {
    let collector = shop();
    let merged = collector.json(&["report", "--sort", "calls"]);
    let fingerprint = merged["commands"][0]["fingerprint"].as_str().unwrap();
    for (args, times, filtered, limited) in [
        (&["--sort", "min"][..], json!([10.0, 2.0, 4.0]), 0, 0),
        (
            &["--by", "service,user"],
            json!([10.0, 3.0, 2.0, 1.0]),
            0,
            0,
        ),
        (&["--limit", "1"], json!([10.0]), 0, 3),
        (&["--service", "web"], json!([10.0, 1.0]), 2, 0),
        (&["--match", "delete"], json!([10.0]), 3, 0),
        (&["--failed"], json!([4.0]), 2, 0),
        (&["--min-calls", "2"], json!([4.0]), 2, 0),
        (
            &["--fingerprint", &fingerprint[..8], "--top-level"],
            json!([4.0]),
            2,
            0,
        ),
        (&["--user", "nobody"], json!([]), 4, 0),
    ] {
        let report = collector.json(&[&["report"], args].concat());
        assert_eq!(column(&report["commands"], "total_ms"), times, "{args:?}");
        assert_eq!(
            report["omitted"]["by_filter"]["calls"], filtered,
            "{args:?}"
        );
        assert_eq!(report["omitted"]["by_limit"]["calls"], limited, "{args:?}");
        assert_eq!(report["totals"]["calls"], 4);
    }
    let split = collector.json(&["report", "--by", "service"]);
    assert_eq!(
        column(&split["commands"], "service"),
        json!(["web", "api", "", "web"])
    );
}

#[test]
fn evicted_groups_are_in_other_and_only_a_table_is_limited() {
    let collector = counting(&["--max-commands", "50"], &numbered(200));
    let report = collector.json(&["report"]);
    let kept = report["commands"].as_array().unwrap().len();
    assert!((21..=50).contains(&kept), "{kept}");
    assert_has(
        &report["totals"],
        json!({"calls": 200, "total_ms": 20_099.0}),
    );
    assert_eq!(report["other"]["calls"], 200 - kept);
    let output = collector.read(&["report"]);
    let (more, other) = (
        format!("{} more commands", kept - 20),
        format!("other: {}", 200 - kept),
    );
    assert_says(&output.stdout, &[&more, &other, "SINCE"]);
    assert_says(&output.stderr, &["--max-commands"]);
    let csv = collector.read(&["report", "--format", "csv"]);
    assert_eq!(text(&csv.stdout).lines().count(), kept + 1);
}

#[test]
fn a_backends_text_stays_text_in_every_format_and_tables_fit() {
    let command = format!("=cmd()\u{1b}[2J\n\u{202e}\u{9b}\"{}", "表".repeat(30_000));
    let event = json!({"command": command, "dialect": "raw", "duration_ms": 1,
        "service": "@a\u{1b}]0;b\u{7}".repeat(9)});
    let collector = counting(&[], &[event]);
    for args in [&["report", "--by", "service"][..], &["status"]] {
        for format in ["table", "json", "csv"] {
            let output = collector.read(&[args, &["--format", format]].concat());
            let printed = text(&output.stdout);
            assert!(printed.contains("@a\\u"), "{printed}");
            assert!(!printed.contains(['\u{1b}', '\u{7}', '\u{9b}', '\u{202e}']));
            assert!(!printed.contains(",@") && !printed.contains(",\"="));
        }
        let table = text(&collector.read_at_width(80, args).stdout);
        let width = |line: &str| line.chars().count() + line.matches('表').count();
        assert!(table.lines().all(|line| width(line) <= 80), "{table}");
    }
    assert_says(&collector.read(&["report"]).stdout, &["[cut] =cmd()"]);
    let report = collector.json(&["report"]);
    assert!(command.starts_with(report["commands"][0]["command"].as_str().unwrap()));
}

#[test]
fn a_closed_pipe_is_no_error() {
    let collector = shop();
    for (reader, format) in READERS
        .iter()
        .flat_map(|reader| ["table", "json", "csv"].map(|f| (reader, f)))
    {
        let (_, closed) = std::io::pipe().unwrap();
        let mut command = cmdstat();
        command
            .args([reader, "--format", format, "--dir"])
            .arg(&collector.dir);
        let output = command.stdout(Stdio::from(closed)).output().unwrap();
        assert!(
            output.status.success() && output.stderr.is_empty(),
            "{output:?}"
        );
    }
}

#[test]
fn activity_puts_the_longest_running_first_and_keeps_idle_backends_from_swamping_it() {
    let mut collector = Collector::start(&[]);
    let client = collector.client();
    let open = |pid| client.backend(Labels::new().pid(pid));
    let backends: Vec<_> = (1..=2000).map(open).collect();
    let running = |seconds| {
        Activity::new(State::Active)
            .command("SELECT 'secret'")
            .running_for(Duration::from_secs(seconds))
    };
    backends[10].set_activity(running(100));
    backends[20].set_activity(running(7200).waiting_for("Lock: transactionid"));
    backends[30].set_in_transaction(true);
    collector.wait_until("all backends", |snapshot| {
        let busy = snapshot
            .backends
            .iter()
            .filter(|backend| backend.state != State::Idle);
        snapshot.backends.len() == 2000 && busy.count() == 3
    });

    let first = collector.json(&["activity"]);
    assert_eq!(first["backends"].as_array().unwrap().len(), 2000);
    assert_has(
        &first["backends"][0],
        json!({"pid": 21, "state": "active", "command": "SELECT ?"}),
    );
    assert_eq!(first["backends"][1]["pid"], 11);
    assert_has(
        &first["backends"][2],
        json!({"pid": 31, "state": "idle in transaction"}),
    );
    assert_has(
        &first["backends"][3],
        json!({"state": "idle", "running_ms": 0.0}),
    );
    let ages = |document: &Value| {
        [(0, "running_ms"), (2, "transaction_ms")]
            .map(|(row, age)| document["backends"][row][age].as_f64())
    };
    let later = ages(&collector.json(&["activity"]));
    assert!(later[0] > ages(&first)[0] && later[1] > ages(&first)[1]);

    let table = collector.read(&["activity"]).stdout;
    assert_says(
        &table,
        &["2,000 backends: 2 active", "2h 00m", "1,990 more backends"],
    );
    let narrow = collector.read_at_width(80, &["activity"]).stdout;
    assert_says(&narrow, &["IN TX", "Lock: trans"]);
    let long = collector.json(&["activity", "--state", "active", "--min-duration", "1h"]);
    assert_eq!(column(&long["backends"], "pid"), json!([21]));

    collector.stop();
    let stopped = [(); 2].map(|()| ages(&collector.json(&["activity"])));
    assert_eq!(stopped[0], stopped[1]);
}

#[test]
fn status_succeeds_only_while_the_collector_is_live_and_readers_go_on_after_it() {
    let mut collector = shop();
    let check = |collector: &Collector, state: &str, phrase: &str| {
        let status = collector.json(&["status"]);
        assert_eq!(status["collector"]["state"], state);
        assert_has(
            &status["ledger"],
            json!({"sent": 4, "counted": 4, "lost": 0}),
        );
        for reader in READERS {
            let output = collector.read(&[reader]);
            let fails = reader == "status" && state != "live";
            assert_eq!(output.status.code(), Some(fails.into()), "{output:?}");
            assert_says(&output.stderr, &[phrase]);
        }
        status
    };
    assert_eq!(check(&collector, "live", "")["warnings"], json!([]));
    collector.stop();
    check(&collector, "stopped", "has stopped, and the data is");
    collector.restart();
    let status = check(&collector, "live", "the collector was down for");
    assert_eq!(column(&status["outages"], "crashed"), json!([false]));
    signal(collector.pid(), "STOP");
    wait_for("the stall to show", || {
        (!collector.read(&["status"]).status.success()).then_some(())
    });
    check(&collector, "stalled", "is stalled, and the data is");
    collector.end_with("KILL");
    check(&collector, "dead", "did not exit in order");
}

#[test]
fn the_checkpoint_stands_in_for_a_damaged_or_missing_snapshot_but_not_for_a_newer_one() {
    let mut collector = shop();
    collector.stop();
    let path = collector.dir.join("snapshot");
    let mut bytes = fs::read(&path).unwrap();
    fs::remove_file(&path).unwrap();
    assert_says(
        &collector.read(&["report"]).stderr,
        &["is missing; this is the checkpoint"],
    );
    fs::write(&path, &bytes[..100]).unwrap();
    assert_says(
        &collector.read(&["report"]).stderr,
        &["damaged", "this is the checkpoint"],
    );
    assert_eq!(collector.json(&["report"])["totals"]["calls"], 4);

    bytes[8] = 99;
    fs::write(&path, bytes).unwrap();
    let output = collector.read(&["report"]);
    assert_eq!(output.status.code(), Some(1));
    assert_says(&output.stderr, &["format version 99"]);
}

#[test]
fn an_empty_directory_gets_a_hint_and_is_not_created() {
    let collector = Collector::stopped(&[]);
    for reader in READERS {
        let output = collector.read(&[reader]);
        assert_eq!((output.status.code(), output.stdout.len()), (Some(1), 0));
        assert_says(&output.stderr, &["cmdstat collect", "--dir"]);
    }
    assert!(!collector.dir.exists());
}

#[test]
fn every_reader_says_how_much_is_missing_and_what_to_change() {
    let mut collector = shop();
    rewrite(&mut collector, |snapshot| {
        (
            snapshot.ledger.total.sent,
            snapshot.ledger.total.dropped_by_client,
        ) = (100, 6);
        (snapshot.ledger.vanished, snapshot.collector.resets) = (2, 1);
        (snapshot.health.kernel_drops, snapshot.health.overflowed) = (3, 1234);
        snapshot.collector.recv_buffer_asked = snapshot.collector.recv_buffer;
        let mut log = LogDestination::default();
        (log.due, log.written, log.dropped) = (9, 5, 4);
        (log.name, log.error) = ("file:slow.log".into(), "disk full".into());
        snapshot.collector.logs.push(log);
    });
    for reader in READERS {
        let phrases = [
            "90 of 100 events (90.0%) lost on the way: raise --recv-buffer",
            "6 of 100 events (6.0%) lost in clients",
            "3 datagrams dropped by the kernel",
            "2 senders vanished",
            "1,234 events went straight to `other`",
            "were reset at",
        ];
        assert_says(
            &collector.read(&[reader, "--format", "csv"]).stderr,
            &phrases,
        );
    }
    assert_eq!(collector.json(&["report"])["totals"]["lost"], 96);
    let log = json!({"destination": "file:slow.log", "due": 9, "written": 5, "dropped": 4,
        "error": "disk full"});
    assert_eq!(collector.json(&["status"])["logs"], json!([log]));
    let phrases = [
        "100 sent = 4 counted + 96 lost",
        "9 5 4 file:slow.log (failing: disk full)",
    ];
    assert_says(&collector.read(&["status"]).stdout, &phrases);
}

#[test]
fn readers_show_that_a_reset_happened() {
    let collector = shop();
    assert!(collector.read(&["reset"]).status.success());
    collector.wait_until("the reset", |snapshot| snapshot.collector.resets == 1);
    let output = collector.read(&["report"]);
    assert_says(
        &output.stdout,
        &["0 calls, since the reset at", "No events yet"],
    );
    assert_says(&output.stderr, &["were reset at"]);
}

#[test]
fn readers_say_when_the_collector_cannot_write() {
    let mut collector = Collector::stopped(&[]);
    let (plain, mut limited) = (collector.command(), Command::new("sh"));
    limited.args(["-c", r#"trap "" XFSZ; ulimit -f 16; exec "$0" "$@""#]);
    limited.arg(plain.get_program()).args(plain.get_args());
    collector.restart_as(limited);
    let lines: String = numbered(1000)
        .iter()
        .map(|event| format!("{event}\n"))
        .collect();
    collector.send(&[], &lines);
    let output = wait_for("the warning", || {
        Some(collector.read(&["report"])).filter(|output| !output.stderr.is_empty())
    });
    assert_says(
        &output.stderr,
        &["the collector cannot write", "the data is"],
    );
}

#[test]
fn advice_names_only_the_limit_that_was_met() {
    let mut collector = counting(&["--max-commands", "100"], &numbered(300));
    let advice = "raise --max-commands (100), or try";
    assert_says(&collector.read(&["report"]).stderr, &[advice]);
    rewrite(&mut collector, |snapshot| {
        (snapshot.collector.max_commands, snapshot.ledger.total.sent) = (1000, 400);
        (
            snapshot.collector.recv_buffer,
            snapshot.collector.recv_buffer_asked,
        ) = (1000, 2000);
        (snapshot.health.kernel_drops, snapshot.health.incomplete) = (1, 2);
    });
    let phrases = [
        "raise --max-memory, or try",
        "lost on the way: raise sysctl net.core.rmem_max to 2000",
        "2 events arrived with an incomplete text, under an older collector",
    ];
    assert_says(&collector.read(&["report"]).stderr, &phrases);
}
