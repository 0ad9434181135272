//! A real Prometheus, and its `promtool`.

use std::fs;
use std::process::Command;

use serde_json::json;

use super::{Process, Server, TOKEN, calls, http, report, shop};
use crate::support::libraries::workspace;
use crate::support::{incident, run_with_input, text, wait_for};

const ODD: &str = "a \"quote\", a \\, a\nline and \u{1b}[2J";

#[test]
#[ignore = "needs prometheus"]
fn promtool_finds_nothing_in_the_metrics_and_the_alert_rules() {
    let collector = shop(&["--log", "stderr", "--log-min-duration", "1h"]);
    report(&collector, &calls(1, &ODD.repeat(20), 1.0, ""));
    incident::work(&collector, true);
    let metrics = Server::start(&collector, &[]).get("/metrics").body;
    let mut lint = Command::new("promtool");
    let lint = run_with_input(lint.args(["check", "metrics"]), metrics.as_bytes());
    assert!(lint.status.success() && lint.stderr.is_empty(), "{lint:?}");

    let rules = workspace().join("docs/alerts.yml");
    let tests = workspace().join("tests/serve/alerts-test.yml");
    for (verb, file) in [("check", &rules), ("test", &tests)] {
        let done = Command::new("promtool")
            .args([verb, "rules"])
            .arg(file)
            .output()
            .unwrap();
        assert!(
            done.status.success(),
            "{}{}",
            text(&done.stdout),
            text(&done.stderr)
        );
    }
    let rules = fs::read_to_string(rules).unwrap();
    let words =
        rules.split(|character: char| !character.is_ascii_alphanumeric() && character != '_');
    for name in words.filter(|word| word.starts_with("cmdstat_")) {
        let is_it = |line: &str| line.split([' ', '{']).next() == Some(name);
        assert!(metrics.lines().any(is_it), "the rules use {name}");
    }
}

#[test]
#[ignore = "needs prometheus"]
fn prometheus_scrapes_with_the_token_and_returns_the_calls() {
    let collector = shop(&[]);
    report(&collector, &calls(7, ODD, 1.0, ""));
    let mut command = Server::command(&collector);
    let server = Server::start_as(&collector, command.env("CMDSTAT_TOKEN", TOKEN));
    let temp = collector.temp.path();
    let config = json!({"scrape_configs": [{
        "job_name": "cmdstat", "scrape_interval": "1s",
        "authorization": {"credentials": TOKEN},
        "static_configs": [{"targets": [server.address]}],
    }]});
    fs::write(temp.join("prometheus.yml"), config.to_string()).unwrap();
    let mut command = Command::new("prometheus");
    command.current_dir(temp).args([
        "--config.file=prometheus.yml",
        "--storage.tsdb.path=series",
        "--web.listen-address=127.0.0.1:0",
    ]);
    let (_prometheus, address) = Process::start(
        &mut command,
        &temp.join("log"),
        "msg=\"Listening on\" address=",
    );

    let value = |query: &str| {
        let query: String = form_urlencoded::byte_serialize(query.as_bytes()).collect();
        let response = http::request(
            &address,
            &format!("GET /api/v1/query?query={query}"),
            &[],
            "",
        );
        let answer = (response.status == 200).then(|| response.json())?;
        answer["data"]["result"][0]["value"][1]
            .as_str()?
            .parse::<f64>()
            .ok()
    };
    assert_eq!(wait_for("a scrape", || value("cmdstat_events_total")), 43.0);
    let frequent = "cmdstat_command_calls_total{command='frequent'}";
    assert_eq!(value(frequent), Some(30.0));
    assert_eq!(
        value("cmdstat_command_calls_total{command=~'a .quote.*2J'}"),
        Some(7.0)
    );
    assert_eq!(
        value("sum(cmdstat_command_duration_seconds_count)"),
        Some(43.0)
    );
    assert_eq!(value("cmdstat_events_lost_total"), Some(0.0));
    let median =
        "histogram_quantile(0.5, cmdstat_command_duration_seconds_bucket{command='failing'})";
    assert!((0.0625..=0.125).contains(&value(median).unwrap()));

    report(&collector, &calls(12, "frequent", 1.0, "web"));
    wait_for("the new calls", || {
        value(frequent).filter(|calls| *calls == 42.0)
    });
}
