//! History, and the readers on it: windows, `diff` and `show`.

mod damage;
mod files;
mod ledger;
mod literals;

use std::fs;
use std::net::UdpSocket;
use std::time::{Duration, SystemTime};

use cmdstat_client::{Event, Labels};
use serde_json::{Value, json};

use crate::support::readers::{QUICK_HISTORY, next_period, row_of};
use crate::support::{Collector, cmdstat, text, wait_for};

const ORDERS: &str = "SELECT * FROM orders WHERE id = ?";
const USERS: &str = "SELECT * FROM users WHERE id = ?";

/// Sends each command with each of its durations, in µs, and waits until they are counted.
fn run(collector: &Collector, load: &[(&str, &[u64])]) {
    let (before, client) = (collector.snapshot().calls(), collector.client());
    let backend = client.backend(Labels::new());
    for (command, durations) in load {
        for &micros in *durations {
            let raw = command.replace('?', "'s3cret'");
            backend.record(Event::new(&raw, Duration::from_micros(micros)));
        }
    }
    client.close();
    collector.wait_for_calls(before + client.stats().events);
}

fn now() -> Duration {
    SystemTime::UNIX_EPOCH.elapsed().unwrap()
}

fn calls(collector: &Collector) -> u64 {
    let report = collector.json(&["report", "--since", "1h"]);
    report["totals"]["calls"].as_u64().unwrap()
}

fn warns(document: &Value, kind: &str) -> bool {
    (document["warnings"].as_array().unwrap().iter()).any(|warning| warning["kind"] == kind)
}

fn spread(scale: u64) -> Vec<u64> {
    (0..400).map(|n| scale * (500 + n * n % 1013)).collect()
}

#[track_caller]
fn assert_figures(row: &Value, micros: &[u64]) {
    let mut ms: Vec<f64> = micros.iter().map(|&us| us as f64 / 1e3).collect();
    ms.sort_by(f64::total_cmp);
    let (count, total) = (ms.len() as f64, ms.iter().sum::<f64>());
    let squares: f64 = ms
        .iter()
        .map(|duration| (duration - total / count).powi(2))
        .sum();
    let rank = |percent: usize| ms[(ms.len() * percent).div_ceil(100) - 1];
    for (name, expected, tolerance) in [
        ("calls", count, 0.0),
        ("total_ms", total, 1e-9),
        ("min_ms", ms[0], 1e-9),
        ("max_ms", rank(100), 1e-9),
        ("stddev_ms", (squares / count).sqrt(), 1e-9),
        ("p50_ms", rank(50), 0.022),
        ("p95_ms", rank(95), 0.022),
        ("p99_ms", rank(99), 0.022),
    ] {
        let error = (row[name].as_f64().unwrap() / expected - 1.0).abs();
        assert!(error <= tolerance, "{name} should be {expected}: {row}");
    }
}

#[test]
fn a_statement_that_turns_slower_is_named_first_and_each_half_is_right() {
    let collector = Collector::start(&QUICK_HISTORY);
    let start = next_period();
    run(
        &collector,
        &[
            (ORDERS, &spread(1)),
            (USERS, &spread(20)),
            ("VACUUM", &[900]),
        ],
    );
    let middle = next_period();
    run(
        &collector,
        &[
            (ORDERS, &spread(5)),
            (USERS, &spread(20)),
            ("ANALYZE", &[900]),
        ],
    );

    let first = collector.json(&["report", "--since", &start, "--until", &middle]);
    let second = collector.json(&["report", "--since", &middle]);
    for (half, scale) in [(&first, 1), (&second, 5)] {
        assert_eq!(half["totals"]["calls"], 801);
        assert_figures(row_of(half, ORDERS), &spread(scale));
        assert_figures(row_of(half, USERS), &spread(20));
    }
    assert_eq!(first["window"]["until"], second["window"]["since"]);

    // The halves are bursts, so their lengths say nothing.
    let diff = [
        "diff",
        "--since",
        &middle,
        "--before-since",
        &start,
        "--scale",
        "none",
    ];
    let document = collector.json(&diff);
    let told = document["commands"].as_array().unwrap().iter();
    let told: Vec<_> = told
        .map(|change| json!([change["command"], change["change"], change["cause"]]))
        .collect();
    let expected = json!([
        [ORDERS, "slower", "latency"],
        ["ANALYZE", "new", "calls"],
        [USERS, "steady", null],
        ["VACUUM", "gone", "calls"],
    ]);
    assert_eq!(json!(told), expected);
    let added = spread(4).iter().sum::<u64>() as f64 / 1e3;
    assert_eq!(document["commands"][0]["added_ms"], added);

    for (flag, value, status) in [
        ("--threshold", "15%", 1),
        ("--threshold", "25%", 0),
        ("--threshold", "1s", 1),
        ("--max-slowdown", "4x", 1),
        ("--max-slowdown", "6x", 0),
        ("--threshold", "much", 2),
    ] {
        let output = collector.read(&[&diff[..], &[flag, value]].concat());
        assert_eq!(output.status.code(), Some(status), "{value}: {output:?}");
        assert_eq!(text(&output.stderr).contains(ORDERS), status == 1);
    }
    let mistyped = ["--threshold", "25%", "--service", "shpo"];
    let output = collector.read(&[&diff[..], &mistyped].concat());
    assert_eq!(output.status.code(), Some(1));
    assert!(text(&output.stderr).contains("cannot be judged"));
    let pasted = collector.json(&["show", "select * from orders where id=7;"]);
    assert_eq!(pasted["command"], ORDERS);
    let empty = ["diff", "--since", &next_period(), "--threshold", "1%"];
    assert_eq!(collector.read(&empty).status.code(), Some(1));
}

#[test]
fn a_window_reaches_the_last_snapshot_and_says_what_it_covers() {
    let collector = Collector::start(&["--history-period", "1h"]);
    for round in 1..=3 {
        run(&collector, &[(ORDERS, &[1000])]);
        assert_eq!(calls(&collector), round);
    }
    let window = collector.json(&["report", "--since", "1h"]);
    assert!(window["window"]["since"].as_str() > window["window"]["asked_since"].as_str());

    let before = collector.read(&["report", "--until", "1h"]);
    assert!(text(&before.stderr).contains("history has nothing of that time: it begins"));
    let backwards = collector.read(&["report", "--since", "1m", "--until", "2m"]);
    assert_eq!(backwards.status.code(), Some(2));
    assert_eq!(
        collector.json(&["report", "--since", "-1h"])["totals"]["calls"],
        3
    );
    assert_eq!(
        collector.read(&["report", "--by", "host"]).status.code(),
        Some(2)
    );
    for (args, status, cause) in [
        ("report 15m", 1, "write --since '15m'"),
        ("diff --since 1h", 1, "nothing to compare with"),
        (
            "diff --before-until 1h",
            1,
            "nothing of that time: it begins",
        ),
        ("diff --since 1h --before-since 0", 2, "must be earlier"),
        ("diff --clickhouse-database fleet", 2, "needs a URL"),
    ] {
        let output = collector.read(&Vec::from_iter(args.split(' ')));
        assert_eq!(output.status.code(), Some(status), "{output:?}");
        assert!(text(&output.stderr).contains(cause), "{output:?}");
    }
}

#[test]
fn restarts_resets_and_evictions_leave_every_event_in_history_once() {
    let mut collector = Collector::start(&[&QUICK_HISTORY[..], &["--max-commands", "3"]].concat());
    let commands: Vec<_> = (0..10).map(|n| format!("SELECT * FROM t{n}")).collect();
    let load: Vec<_> = commands
        .iter()
        .map(|command| (&**command, &[1000][..]))
        .collect();
    for (round, trouble) in (1..).zip(["TERM", "KILL", "reset", "checkpoint", "none"]) {
        run(&collector, &load);
        assert_eq!(calls(&collector), round * 10, "before {trouble}");
        match trouble {
            "reset" => assert!(collector.read(&["reset"]).status.success()),
            "checkpoint" => {
                collector.end_with("KILL");
                fs::remove_file(collector.dir.join("snapshot")).unwrap();
                collector.restart();
            }
            "none" => {}
            signal => {
                collector.end_with(signal);
                assert_eq!(calls(&collector), round * 10, "after {signal}");
                collector.restart();
            }
        }
    }
    let report = collector.json(&["report", "--since", "1h"]);
    assert_eq!(report["totals"]["total_ms"], 50.0);
    assert_eq!(report["totals"]["lost"], 0);
    assert!(warns(&report, "downtime") && !warns(&report, "unrecorded"));
}

#[test]
fn killed_at_any_moment_history_accounts_for_what_the_snapshot_has() {
    let mut collector = Collector::start(&QUICK_HISTORY);
    let client = collector.client();
    let backend = client.backend(Labels::new());
    for _ in 0..4 {
        let serial = collector.snapshot().collector.serial;
        // History takes a snapshot in just after it appears.
        wait_for("two snapshots", || {
            for n in 0..100 {
                backend.record(Event::new(
                    &format!("SELECT c{n}"),
                    Duration::from_millis(1),
                ));
            }
            (collector.snapshot().collector.serial >= serial + 2).then_some(())
        });
        collector.end_with("KILL");
        collector.restart();
    }
    client.close();
    let last = collector.stop();
    let report = collector.json(&["report", "--since", "1h"]);
    let unrecorded = report["window"]["unrecorded"].as_u64().unwrap();
    assert_eq!(calls(&collector) + unrecorded, last.calls());
    assert!(calls(&collector) > 0);
}

#[test]
fn saved_snapshots_are_added_up_and_compared() {
    let collectors = [(); 2].map(|()| Collector::start(&["--no-history"]));
    let save = |which: usize, name: &str| {
        let (collector, path) = (&collectors[which], collectors[0].temp.path().join(name));
        fs::copy(collector.dir.join("snapshot"), &path).unwrap();
        path.to_str().unwrap().to_owned()
    };
    run(&collectors[0], &[(ORDERS, &spread(1))]);
    let early = save(0, "early");
    run(&collectors[0], &[(ORDERS, &spread(5))]);
    run(&collectors[1], &[(ORDERS, &spread(3))]);
    let (late, other) = (save(0, "late"), save(1, "other"));

    let merged = collectors[0].json(&["report", &early, &other, &late]);
    assert_figures(row_of(&merged, ORDERS), &[1, 3, 5].map(spread).concat());
    assert!(warns(&merged, "same_statistics"));

    for (diff, scale) in [
        (&["diff", &early, &late][..], 5),
        (&["diff", &early], 5),
        (&["diff", &early, &other], 3),
    ] {
        let document = collectors[0].json(diff);
        let after = &row_of(&document, ORDERS)["after"];
        let mut micros = spread(scale);
        micros.sort_unstable();
        assert_eq!(after["calls"], 400);
        assert_eq!(after["total_ms"], micros.iter().sum::<u64>() as f64 / 1e3);
        let p50 = after["p50_ms"].as_f64().unwrap() * 1e3;
        assert!((p50 / micros[199] as f64 - 1.0).abs() <= 0.022, "{after}");
    }
    let backwards = cmdstat().args(["diff", &late, &early]).output().unwrap();
    assert!(text(&backwards.stderr).contains("name it last"));
    let same = cmdstat().args(["diff", &late, &late]).output().unwrap();
    assert!(text(&same.stderr).contains("compared with itself"));
    let without = collectors[0].read(&["report", "--since", "1h"]);
    assert_eq!(without.status.code(), Some(1));
    assert!(text(&without.stderr).contains("no history in"));
    assert_eq!(collectors[0].json(&["show"])["trend"]["edges"], json!([]));
}

#[test]
fn a_later_snapshot_keeps_none_of_the_earlier_one_s_errors_or_warnings() {
    let collector = Collector::start(&[]);
    let send = |error: &str, calls: u64| {
        let line = |service| json!({"command": ORDERS, "duration_ms": 1, "service": service, "error": error});
        let lines = format!("{}\n{}\n", line("one"), line("two"));
        assert!(collector.send(&[], &lines).status.success());
        collector.wait_for_calls(calls);
    };
    let socket = UdpSocket::bind("127.0.0.1:0").unwrap();
    socket.send_to(b"no datagram", &collector.address).unwrap();
    send("40001", 2);
    let early = collector.temp.path().join("early");
    fs::copy(collector.dir.join("snapshot"), &early).unwrap();
    send("", 4);

    let diff = collector.json(&["diff", early.to_str().unwrap()]);
    let row = row_of(&diff, ORDERS);
    assert_eq!([&row["before"]["errors"], &row["after"]["errors"]], [2, 0]);
    let warning = diff["warnings"][0]["message"].as_str().unwrap();
    assert!(warning.starts_with("before: 1 datagram"), "{warning}");
}

#[test]
fn without_a_window_a_short_history_is_compared_by_its_halves() {
    let mut collector = Collector::start(&QUICK_HISTORY);
    run(&collector, &[(ORDERS, &spread(1))]);
    let begun = collector.snapshot().collector.started_ns;
    let first_half = now() - Duration::from_nanos(begun) + Duration::from_secs(1);
    let middle = now() + first_half;
    wait_for("the second half", || (now() >= middle).then_some(()));
    run(&collector, &[(ORDERS, &spread(5))]);
    collector.stop();
    let diff = collector.json(&["diff"]);
    let row = row_of(&diff, ORDERS);
    assert_eq!([&row["before"]["calls"], &row["after"]["calls"]], [400; 2]);
    assert!(!warns(&diff, "window"));
}

#[test]
fn show_gives_one_command_in_full_and_keeps_its_text_harmless() {
    let collector = Collector::start(&QUICK_HISTORY);
    let hostile = "=run \u{1b}[2J orders";
    let lines = [
        json!({"command": hostile, "duration_ms": 1, "service": "shop"}),
        json!({"command": hostile, "duration_ms": 90, "service": "\u{1b}b", "error": "\u{1b}E"}),
        json!({"command": "list orders", "duration_ms": 1}),
    ];
    let lines = lines.map(|line| format!("{line}\n")).concat();
    let start = next_period();
    let middle = next_period();
    assert!(
        collector
            .send(&["--dialect", "raw"], &lines)
            .status
            .success()
    );
    collector.wait_for_calls(3);

    let shown = collector.json(&["show", "RUN"]);
    assert_figures(&shown, &[1000, 90_000]);
    assert_eq!(shown["errors_by_code"], json!({"\u{1b}E": 1}));
    let sum = |list: &Value| -> u64 {
        (list
            .as_array()
            .unwrap()
            .iter()
            .map(|row| row["calls"].as_u64().unwrap()))
        .sum()
    };
    let trend = |shown: &Value| -> u64 {
        let steps = shown["trend"]["calls"].as_array().unwrap();
        steps.iter().filter_map(Value::as_u64).sum()
    };
    assert_eq!(
        [
            sum(&shown["histogram"]),
            sum(&shown["groups"]),
            trend(&shown)
        ],
        [2; 3]
    );
    let prefix = &shown["fingerprint"].as_str().unwrap()[..8];
    let one = collector.json(&["show", prefix, "--service", "shop", "--since", "1h"]);
    assert_eq!((&one["calls"], trend(&one)), (&json!(1), 1));

    let diff = ["diff", "--since", &middle, "--before-since", &start];
    for (args, status, wanted) in [
        (&["show"][..], 0, "90.0 ms at"),
        (&["show", "orders"], 1, "2 commands match"),
        (&["show", "nothing"], 1, "no command matches"),
        (&diff, 0, "new"),
        (&[&diff[..], &["--format", "csv"]].concat(), 0, ",'=run"),
    ] {
        let output = collector.read(args);
        let said = text(&output.stdout) + &text(&output.stderr);
        assert_eq!(output.status.code(), Some(status), "{said}");
        assert!(said.contains(wanted) && !said.contains('\u{1b}'), "{said}");
    }
}
