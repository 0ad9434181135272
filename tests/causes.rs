//! Why a command was slow: waits, blockers, plans, counters and errors, from any client.

mod diff;

use std::fs;
use std::time::Duration;

use cmdstat_client::{Event, Labels, Plan, Prepared};
use serde_json::{Value, json};

use crate::support::incident::{self, ALTER, BY_EMAIL, HOLDER, PLANS, QUEUED, TRANSFER};
use crate::support::readers::{row_of, unwrapped};
use crate::support::{Collector, text, wait_for};

#[track_caller]
fn says(collector: &Collector, args: &[&str], parts: &[&str]) {
    let output = collector.read(args);
    let said = unwrapped(&output.stdout);
    parts.iter().for_each(|part| {
        assert!(
            said.contains(part),
            "{part}: {}{}",
            text(&output.stdout),
            text(&output.stderr)
        )
    });
}

#[track_caller]
fn warns(collector: &Collector, args: &[&str], part: &str) {
    let warnings = collector.json(args)["warnings"].to_string();
    assert!(warnings.contains(part), "{part}: {warnings}");
}

fn at_80_columns(collector: &Collector, args: &[&str]) -> String {
    text(&collector.read_at_width(80, args).stdout)
}

fn sum(values: &Value) -> f64 {
    values
        .as_array()
        .unwrap()
        .iter()
        .map(|value| value.as_f64().unwrap())
        .sum()
}

#[test]
fn a_pile_up_shows_while_it_lasts_and_afterwards_also_from_history_alone() {
    let mut collector = Collector::start(&["--history-period", "1s"]);
    let mut during = String::new();
    incident::pile_up(&collector, || {
        let activity = collector.json(&["activity", "--application", "shop"]);
        assert_eq!(activity["backends"][0]["blocked_by"], json!([13]));
        assert!(activity["backends"][0]["waiting_ms"].as_f64() >= Some(4000.0));
        let tree = &activity["blocking"][0];
        assert_eq!(
            (&tree["root"]["pid"], &tree["waiters"][1]["depth"]),
            (&json!(11), &json!(2))
        );
        says(
            &collector,
            &["activity"],
            &["pid 11 (psql) blocks 2 backends", "└ 14", "10.0.0.7"],
        );
        let narrow = at_80_columns(&collector, &["activity"]);
        for part in ["APPLICATION", "WAITED", "migrate", "ALTER TABLE orders"] {
            assert!(narrow.contains(part), "{part}: {narrow}");
        }
        says(
            &collector,
            &["report", "--application", "shop"],
            &["4.00 s went to commands"],
        );
        says(
            &collector,
            &["report", "--since", "1m"],
            &["No command has finished", "8.00 s went to commands"],
        );
        says(&collector, &["waits"], &["so far: pid 11 (psql)"]);
        // Its fingerprint leads to its group before it has a call.
        let fingerprint = tree["waiters"][0]["fingerprint"].as_str().unwrap();
        says(
            &collector,
            &["show", fingerprint],
            &["none has finished yet", "4.00 s 100% Lock:relation"],
        );
        assert!(collector.snapshot().groups.is_empty());
        during = activity["collector"]["taken_at"].as_str().unwrap().into();
    });
    collector.stop();
    for file in ["snapshot", "checkpoint"] {
        fs::remove_file(collector.dir.join(file)).unwrap();
    }
    collector.restart();

    let waits = collector.json(&["waits", "--since", "1h"]);
    assert_eq!(
        (&waits["waits"][0]["wait"], &waits["waits"][0]["ms"]),
        (&json!("Lock:relation"), &json!(8000.0))
    );
    assert_eq!(
        row_of(&waits, ALTER)["waits"],
        json!({"Lock:relation": 4000.0})
    );
    assert_eq!(sum(&waits["trend"]["lines"][0]["values"]), 8000.0);
    let [episode] = &waits["blocking"].as_array().unwrap()[..] else {
        panic!("{waits}");
    };
    let facts = [
        "pid",
        "application",
        "state",
        "command",
        "blocked",
        "ongoing",
    ]
    .map(|field| episode[field].clone());
    assert_eq!(
        json!(facts),
        json!([11, "psql", "idle in transaction", HOLDER, 2, false])
    );
    assert!(
        episode["blocked_ms"].as_f64() >= Some(8000.0)
            && episode["transaction_ms"].as_f64() >= Some(30_000.0)
    );
    says(
        &collector,
        &["waits", "--since", "1h"],
        &["blocked: pid 13 (migrate)", "queued behind: pid 14 (shop)"],
    );
    assert_eq!(
        collector.json(&["waits", "--since", "1h", "--application", "report"])["blocking"],
        json!([])
    );

    let past = collector.json(&["activity", "--at", &during]);
    let pids = past["backends"]
        .as_array()
        .unwrap()
        .iter()
        .map(|backend| backend["pid"].as_u64().unwrap());
    assert_eq!(
        std::collections::BTreeSet::from_iter(pids),
        [11, 12, 13, 14].into()
    );
    assert_eq!(past["blocking"][0]["blocked"], 2);
    assert_eq!(
        collector.json(&["activity", "--at", "1h"])["backends"],
        json!([])
    );
    for (at, why) in [("3d", "begins at"), ("2199-01-01", "ends at")] {
        says(
            &collector,
            &["activity", "--at", at],
            &["Nothing is known of"],
        );
        warns(&collector, &["activity", "--at", at], why);
    }
    says(&collector, &["activity", "--at", "0s"], &["0 backends"]);
}

#[test]
fn episodes_follow_the_filters_that_a_backend_does_not_report() {
    let collector = Collector::start(&[]);
    incident::work(&collector, true);
    incident::pile_up(&collector, || ());
    let episodes = |flag, value| {
        let waits = collector.json(&["waits", flag, value]);
        waits["blocking"].as_array().unwrap().len()
    };
    let send = |command, route, error, calls| {
        let line =
            json!({"command": command, "duration_ms": 1, "error": error, "tags": {"route": route}});
        assert!(collector.send(&[], &format!("{line}\n")).status.success());
        collector.wait_for_calls(calls);
    };
    // This route runs a command that was blocked, but was not the one that waited.
    send(QUEUED, "/orders", "", 303);
    assert_eq!(episodes("--tag", "route=/orders"), 0);
    assert_eq!(episodes("--tag", "route="), 1);
    assert_eq!(episodes("--dialect", "mysql"), 0);
    assert_eq!(episodes("--error", "40P01"), 0);
    send(HOLDER, "/pay", "", 304);
    assert_eq!(episodes("--tag", "route=/pay"), 1);
    send(ALTER, "", "55P03", 305);
    assert_eq!(episodes("--error", "55P03"), 1);
}

#[test]
fn plans_counters_and_errors_can_be_split_sorted_filtered_and_followed_over_time() {
    let collector = Collector::start(&["--history-period", "1s"]);
    incident::work(&collector, false);
    incident::work(&collector, true);
    for window in [&[][..], &["--since", "1h"]] {
        let read = |args: &[&str]| collector.json(&[args, window].concat());
        let shown = read(&["show", "-7"]);
        let plans = shown["plans"].as_array().unwrap().iter();
        let plans = plans.map(|plan| {
            json!([
                plan["outline"],
                plan["calls"],
                plan["mean_ms"],
                sum(&plan["trend_calls"])
            ])
        });
        assert_eq!(
            Value::from_iter(plans),
            json!([[PLANS[1], 100, 300.0, 100.0], [PLANS[0], 100, 1.0, 100.0]])
        );
        assert_eq!(
            sum(&shown["trend"]["counters"]["shared_blks_read"]),
            30_100.0
        );
        let plan = shown["plans"][1]["plan"].as_str().unwrap();
        let rows = &read(&["report", "--by", "plan", "--plan", &plan[..8]])["commands"];
        assert_eq!(
            (&rows[0]["plan"], &rows[0]["hit_ratio"], &rows[1]),
            (&json!(plan), &json!(0.75), &Value::Null)
        );

        let failed = read(&["report", "--error", "40p01"]);
        assert_eq!(
            failed["errors"],
            json!([{"code": "40P01", "name": "deadlock_detected", "calls": 50}])
        );
        assert_eq!(
            (&failed["commands"][0]["command"], &failed["commands"][1]),
            (&json!(TRANSFER), &Value::Null)
        );
        let errors = read(&["errors"]);
        assert_eq!(
            (
                &errors["commands"][0]["calls"],
                sum(&errors["trend"]["lines"][0]["values"])
            ),
            (&json!(200), 50.0)
        );
        assert_eq!(read(&["errors", "--error", "23505"])["commands"], json!([]));
    }
    says(
        &collector,
        &[
            "report",
            "--sort",
            "shared_blks_read",
            "-n",
            "1",
            "--counters",
        ],
        &["235.2 MiB", "90.3 ms", "75.0%", BY_EMAIL],
    );
    says(
        &collector,
        &["errors"],
        &["50 100% 40P01 deadlock_detected", "25.0%"],
    );
    says(&collector, &["show", "users"], &["Limit Seq Scan on users"]);
    says(
        &collector,
        &["errors", "--error", "Deadlock_Detected"],
        &["50 calls failed"],
    );
    says(
        &collector,
        &["report", "--error", "deadlock_detected"],
        &[TRANSFER],
    );
    for reader in ["errors", "report"] {
        warns(
            &collector,
            &[reader, "--error", "deadlock"],
            "has 40P01 deadlock_detected",
        );
        assert_eq!(
            collector.json(&[reader, "--error", "23505"])["warnings"],
            json!([])
        );
    }
    for flag in ["--sort", "--counters"] {
        let wrong = ["report", flag, "shared_blks_hti"];
        warns(&collector, &wrong, "shared_blks_hit, shared_blks_read");
        assert_eq!(
            collector.json(&["report", flag, "shared_blks_hit"])["warnings"],
            json!([])
        );
    }
    let narrow = at_80_columns(&collector, &["report", "--counters"]);
    assert!(
        narrow.contains("no room for 2 more counters: shared_blks_hit,"),
        "{narrow}"
    );
    assert!(!at_80_columns(&collector, &["report", "--wide", "--counters"]).contains("no room"));
    // PostgreSQL leaves out counters that are 0, so this is no mistake, and the next is.
    assert!(
        collector
            .read(&["report", "--sort", "temp_blks_written"])
            .status
            .success()
    );
    assert_eq!(
        collector
            .read(&["report", "--sort", "blocks"])
            .status
            .code(),
        Some(2)
    );
}

#[test]
fn a_client_that_only_sets_its_wait_is_sampled_and_an_outline_loses_its_literals() {
    let mut collector = Collector::start(&[]);
    let client = collector.client();
    let backend = client.backend(Labels::new().application("worker"));
    let timer = backend.start_tagged("SELECT pg_sleep(9)", &[("job", "nightly")]);
    backend.set_wait("Network:read");
    let waits = wait_for("some samples", || {
        let waits = collector.json(&["waits", "--by", "application,job"]);
        (waits["commands"][0]["waits"]["Network:read"].as_f64() >= Some(300.0)).then_some(waits)
    });
    let command = &waits["commands"][0];
    assert_eq!(
        json!([command["application"], command["tags"], command["calls"]]),
        json!(["worker", {"job": "nightly"}, 0])
    );
    backend.record(
        timer
            .stop()
            .plan(&Plan::new("Scan on t (key = 'hunter2' AND pin = 73914)")),
    );
    client.close();
    collector.wait_for_calls(1);
    assert_eq!(
        collector.json(&["show"])["plans"][0]["outline"],
        "Scan on t (key = ? AND pin = ?)"
    );
    collector.stop();
    for file in fs::read_dir(&collector.dir).unwrap() {
        assert!(!text(&fs::read(file.unwrap().path()).unwrap_or_default()).contains("hunter2"));
    }
}

#[test]
fn a_wait_before_planning_belongs_to_a_finished_command_and_has_a_row_by_plan() {
    let collector = Collector::start(&[]);
    let (client, second) = (incident::client(&collector), Duration::from_secs(1));
    let backend = client.backend(Labels::new());
    (0..30).for_each(|_| backend.record_sample(Event::new(QUEUED, second / 10), "Lock:relation"));
    backend.record(Event::new(QUEUED, 3 * second).plan(&Plan::new(PLANS[0])));
    client.close();
    collector.wait_for_calls(1);
    for args in [&["report"][..], &["report", "--by", "plan"]] {
        let table = text(&collector.read(args).stdout);
        assert!(
            table.contains(QUEUED) && !table.contains("not finished"),
            "{table}"
        );
    }
    let report = collector.json(&["report", "--by", "plan"]);
    let rows = report["commands"].as_array().unwrap().iter();
    assert_eq!(
        Value::from_iter(rows.map(|row| json!([row["calls"], row["waits"]]))),
        json!([[1, null], [0, {"Lock:relation": 3000.0}]])
    );
}

#[test]
fn the_slowest_run_has_its_parameters_only_if_literals_are_kept() {
    let short = "SELECT $1, $2 FROM short".to_owned();
    let long = format!("SELECT $1, $2 FROM long /* {} */", "x".repeat(100_000));
    let kept = format!("SELECT $1, $2, {}id FROM prepared", "a_column, ".repeat(30));
    let (prepared, parameters) = (Prepared::new(&kept), "$1 = 'hunter2', $2 = '7'");
    for flags in [&["--keep-literals"][..], &[]] {
        let mut collector = Collector::start(flags);
        let client = collector.client();
        let backend = client.backend(Labels::new());
        for (ms, values) in [(1, "$1 = 'a'"), (9, parameters), (2, "$1 = 'b'")] {
            let took = Duration::from_millis(ms);
            backend.record(Event::new(&short, took).parameters(values));
            backend.record(Event::new(&long, took).parameters(values));
            backend.record(Event::new(&prepared, took).parameters(values));
            client.flush();
        }
        client.close();
        collector.wait_for_calls(9);
        let expected = json!((!flags.is_empty()).then_some(parameters));
        for words in ["FROM short", "FROM long", "FROM prepared"] {
            let slowest = &collector.json(&["report", "--match", words])["commands"][0]["slowest"];
            assert_eq!(
                (&slowest["duration_ms"], &slowest["parameters"]),
                (&json!(9.0), &expected),
                "{words}"
            );
        }
        if !flags.is_empty() {
            let both = format!("text {short} parameters {parameters}");
            says(&collector, &["show", "FROM short"], &[&both]);
            collector.stop();
            collector.args.clear();
            collector.restart();
        }
        collector.stop();
        let snapshot = fs::read(collector.dir.join("snapshot")).unwrap();
        assert!(!text(&snapshot).contains("hunter2"));
    }
}

#[test]
fn send_hides_the_strings_of_a_plan_as_its_dialect_writes_them() {
    let collector = Collector::start(&[]);
    let plan = r#"Filter: (a = $$secret$$ AND b = "Word")"#;
    let cases = [("postgres", r#""Word""#), ("mysql", "?")];
    let lines = cases.map(|(dialect, _)| {
        let command = format!("TABLE in_{dialect}");
        format!(
            "{}\n",
            json!({"command": command, "duration_ms": 1, "dialect": dialect, "plan": plan})
        )
    });
    assert!(collector.send(&[], &lines.concat()).status.success());
    collector.wait_for_calls(2);
    for (dialect, word) in cases {
        assert_eq!(
            collector.json(&["show", &format!("in_{dialect}")])["plans"][0]["outline"],
            format!("Filter: (a = ? AND b = {word})")
        );
    }
}
