//! The JSON API.

use std::time::Duration;

use cmdstat_client::{Event, Labels, Plan};
use serde_json::{Value, json};

use super::{Server, calls, report, shop};
use crate::support::{Collector, incident, wait_for};

fn sum(steps: &Value) -> f64 {
    steps
        .as_array()
        .unwrap()
        .iter()
        .map(|number| number.as_f64().unwrap())
        .sum()
}

#[test]
fn the_api_gives_what_the_readers_print() {
    let collector = shop(&[]);
    let server = Server::start(&collector, &[]);
    let served = server.json("/api/v1/report?sort=calls&limit=2&by=service&match=F");
    let flags = [
        "report",
        "--sort=calls",
        "--limit=2",
        "--by=service",
        "--match=F",
    ];
    let printed = collector.json(&flags);
    assert_eq!(served["commands"][0]["calls"], 20);
    for part in ["commands", "totals", "omitted"] {
        assert_eq!(served[part], printed[part]);
    }
    assert_eq!(
        server.json("/api/v1/report?failed=true")["commands"][0]["command"],
        "failing"
    );
    assert_eq!(server.json("/api/v1/status")["ledger"]["counted"], 36);
    assert_eq!(
        server.json("/api/v1/activity?state=active")["backends"],
        json!([])
    );
}

#[test]
fn a_wrong_parameter_is_named_and_none_reaches_other_flags() {
    let collector = Collector::start(&[]);
    let server = Server::start(&collector, &[]);
    for (path, cause) in [
        ("report?sort=speed", "wrong sort: write one of total"),
        ("report?limit=-1", "wrong limit"),
        ("report?since=whenever", "wrong since"),
        ("load?since=1h&until=2h", "the window must end"),
        ("report?dir=elsewhere", "is no parameter"),
        ("report?by=host", "only a fleet"),
        ("report?help", "is no parameter"),
        ("commands/12", "16 hex digits"),
    ] {
        let response = server.get(&format!("/api/v1/{path}"));
        assert_eq!(response.status, 400, "{path}");
        assert!(response.body.contains(cause), "{}", response.body);
    }
}

#[test]
fn the_load_adds_up_to_the_report_with_and_without_a_filter() {
    let collector = shop(&[]);
    let small = (0..10).flat_map(|n| calls(1, &format!("small {n}"), 1.0, "api"));
    report(&collector, &Vec::from_iter(small));
    let server = Server::start(&collector, &[]);
    for (query, first, all) in [("", "slow", 46.0), ("service=api", "failing", 24.0)] {
        let load = server.json(&format!("/api/v1/load?{query}"));
        let top = load["commands"].as_array().unwrap();
        assert_eq!((top.len(), top[0]["command"].as_str()), (8, Some(first)));
        let lines = top.iter().chain([&load["other"]]);
        assert_eq!(lines.map(|line| sum(&line["calls"])).sum::<f64>(), all);
    }
}

#[test]
fn a_command_has_its_groups_its_histogram_and_true_percentiles_for_each_period() {
    let collector = shop(&["--history-period", "1s"]);
    let server = Server::start(&collector, &[]);
    let row = &server.json("/api/v1/report?match=frequent")["commands"][0];
    let path = format!("/api/v1/commands/{}", row["fingerprint"].as_str().unwrap());
    let seen = server.json(&path)["trend"]["edges"]
        .as_array()
        .unwrap()
        .len();
    let edge = wait_for("the next period", || {
        let edges = server.json(&path)["trend"]["edges"].take();
        edges
            .get(seen + 1)
            .map(|_| edges[seen].as_str().unwrap().to_owned())
    });
    report(&collector, &calls(5, "frequent", 64.0, "web"));

    let detail = server.json(&path);
    assert_eq!(
        (&detail["calls"], &detail["groups"][0]["calls"]),
        (&json!(35), &json!(25))
    );
    let shown = collector.json(&["show", "frequent"]);
    for part in ["command", "p99_ms", "groups", "histogram"] {
        assert_eq!(detail[part], shown[part]);
    }
    let buckets = detail["histogram"].as_array().unwrap();
    assert_eq!(
        Vec::from_iter(buckets.iter().map(|bucket| &bucket["calls"])),
        [30, 5]
    );
    let p99 = detail["trend"]["p99_ms"].as_array().unwrap();
    let mut p99 = Vec::from_iter(p99.iter().filter_map(Value::as_f64));
    p99.dedup();
    assert_eq!(p99, [1.0, 64.0]);
    for (query, count) in [(format!("since={edge}"), 5), (format!("until={edge}"), 30)] {
        let detail = server.json(&format!("{path}?{query}"));
        assert_eq!(detail["calls"], count);
        assert_eq!(sum(&detail["trend"]["calls"]), f64::from(count));
    }
    assert_eq!(
        server.json(&format!("{path}/nested"))["command"],
        Value::Null
    );
}

#[test]
fn it_serves_before_a_collector_starts_and_without_history() {
    let mut collector = Collector::stopped(&["--no-history"]);
    let server = Server::start(&collector, &[]);
    let early = server.get("/api/v1/report");
    assert_eq!(early.status, 503);
    assert!(early.body.contains("cmdstat collect"));
    assert!(server.get("/metrics").body.contains("\ncmdstat_up 0\n"));

    collector.restart();
    report(&collector, &calls(3, "one", 1.0, ""));
    assert_eq!(server.json("/api/v1/report")["totals"]["calls"], 3);
    let load = server.json("/api/v1/load");
    assert!(
        load["unavailable"]
            .as_str()
            .unwrap()
            .contains("--no-history")
    );
}

#[test]
fn history_serves_raw_texts_only_while_the_collector_keeps_literals() {
    let mut collector = Collector::start(&["--keep-literals"]);
    let event = json!({"command": "SELECT 's3cret'", "duration_ms": 1});
    report(&collector, &[event]);
    let server = Server::start(&collector, &[]);
    let shows = || {
        server
            .json("/api/v1/report?since=1h")
            .to_string()
            .contains("s3cret")
    };
    assert!(shows());
    collector.stop();
    collector.args.clear();
    collector.restart();
    assert!(!shows());
}

#[test]
fn samples_that_lack_their_calls_plan_add_nothing_to_the_load() {
    let collector = Collector::start(&[]);
    let (client, plan) = (incident::client(&collector), Plan::new("Result"));
    let (backend, event) = (
        client.backend(Labels::new()),
        Event::new("SELECT 1", Duration::from_millis(10)),
    );
    for _ in 0..100 {
        backend.record_sample(event, "CPU");
        backend.record(event.plan(&plan));
    }
    collector.wait_for_calls(100);
    let load = Server::start(&collector, &[]).json("/api/v1/load");
    assert_eq!(sum(&load["commands"][0]["load_ms"]), 1000.0);
}
