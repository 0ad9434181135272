//! `/metrics`, through all that makes the collector's own figures fall.

use std::collections::BTreeMap;
use std::fs;

use super::{Server, calls, report, shop};

use crate::support::wire::Wire;
use crate::support::{Collector, incident, released};

/// Scrapes, and fails if any counter has fallen.
#[derive(Default)]
struct Scraper(BTreeMap<String, f64>);

impl Scraper {
    fn scrape(&mut self, server: &Server) -> &Self {
        let mut gauge = false;
        for line in server.get("/metrics").body.lines() {
            if line.starts_with('#') {
                gauge = line.ends_with(" gauge");
                continue;
            }
            let (series, value) = line.rsplit_once(' ').unwrap();
            let value: f64 = value.parse().unwrap();
            let before = self.0.insert(series.into(), value).unwrap_or(0.0);
            assert!(gauge || value >= before, "{line}, after {before}");
        }
        self
    }

    /// The sum of a metric's series whose labels hold `part`.
    fn sum(&self, name: &str, part: &str) -> f64 {
        let name = format!("cmdstat_{name}");
        let wanted =
            |series: &str| series.split('{').next() == Some(&name) && series.contains(part);
        let mut found = self.0.iter().filter(|sample| wanted(sample.0)).peekable();
        assert!(found.peek().is_some(), "no {name} with {part}");
        found.map(|sample| sample.1).sum()
    }

    fn calls(&self, command: &str) -> f64 {
        self.sum("command_calls_total", &format!("command=\"{command}\""))
    }
}

#[test]
fn the_costliest_commands_have_exact_series_and_the_rest_are_other() {
    let collector = shop(&[]);
    let server = Server::start(&collector, &["--metrics-commands", "2"]);
    let mut scraper = Scraper::default();
    scraper.scrape(&server);
    assert_eq!(
        ["slow", "failing", "other"].map(|name| scraper.calls(name)),
        [2.0, 4.0, 30.0]
    );
    assert_eq!(scraper.sum("events_total", ""), 36.0);
    assert_eq!(scraper.sum("command_errors_total", "failing"), 1.0);
    assert_eq!(scraper.sum("command_duration_seconds_sum", "slow"), 1.0);
    // A duration that equals a bound belongs to that bound's bucket.
    let up_to = |bound| {
        scraper.sum(
            "command_duration_seconds_bucket",
            &format!("slow\",le=\"{bound}\""),
        )
    };
    assert_eq!(["0.25", "0.5", "+Inf"].map(up_to), [0.0, 2.0, 2.0]);
}

#[test]
fn a_late_datagram_is_counted_as_recovered() {
    let collector = Collector::start(&[]);
    let (server, mut scraper) = (Server::start(&collector, &[]), Scraper::default());
    let mut wire = Wire::to(&collector.address, 1);
    wire.send(&[("first", 1)]);
    let late = wire.datagram(&[("late", 1), ("late", 1)]);
    wire.send(&[("last", 1)]);
    collector.wait_for_calls(2);
    assert_eq!(scraper.scrape(&server).sum("events_lost_total", ""), 2.0);
    wire.socket.send(&late).unwrap();
    collector.wait_for_calls(4);
    scraper.scrape(&server);
    let names = [
        "events_total",
        "events_lost_total",
        "events_recovered_total",
    ];
    assert_eq!(names.map(|name| scraper.sum(name, "")), [4.0, 2.0, 2.0]);
}

#[test]
fn counters_go_on_through_evictions_a_crash_a_reset_and_restarts() {
    let mut collector = shop(&["--max-commands", "10"]);
    let start = |collector: &Collector| Server::start(collector, &["--metrics-commands", "3"]);
    let (mut server, mut scraper) = (start(&collector), Scraper::default());
    scraper.scrape(&server);
    let older = fs::read(collector.dir.join("snapshot")).unwrap();

    let flood = (0..40).flat_map(|n| calls(50, &format!("flood {n}"), 900.0, ""));
    report(&collector, &Vec::from_iter(flood));
    assert!(scraper.scrape(&server).sum("groups_evicted_total", "") > 0.0);
    assert_eq!(
        (scraper.calls("slow"), scraper.calls("other")),
        (2.0, 2000.0)
    );

    collector.end_with("KILL");
    assert_eq!(scraper.scrape(&server).sum("up", ""), 0.0);
    for name in ["snapshot", "checkpoint"] {
        fs::write(collector.dir.join(name), &older).unwrap();
    }
    collector.restart();
    assert_eq!(collector.snapshot().calls(), 36);
    scraper.scrape(&server);
    drop(server);
    report(&collector, &calls(3, "slow", 1.0, "web"));
    server = start(&collector);
    assert_eq!(scraper.scrape(&server).calls("slow"), 5.0);

    assert!(collector.read(&["reset"]).status.success());
    collector.wait_until("the reset", |snapshot| snapshot.calls() == 0);
    drop(server);
    report(&collector, &calls(1, "slow", 1.0, "web"));
    server = start(&collector);
    assert_eq!(scraper.scrape(&server).calls("slow"), 6.0);
    assert_eq!(scraper.sum("events_total", ""), 2040.0);
    assert_eq!(scraper.sum("command_calls_total", ""), 2040.0);
    assert_eq!(scraper.sum("database_calls_total", ""), 2040.0);
    assert_eq!(scraper.sum("database_calls_total", "service=\"web\""), 26.0);
    assert_eq!(scraper.sum("errors_total", "57014"), 1.0);
}

#[test]
fn a_state_file_that_is_something_else_is_reported_and_kept() {
    let collector = shop(&[]);
    let file = collector.temp.path().join("notes");
    fs::write(&file, "my notes").unwrap();
    let server = Server::start(&collector, &["--metrics-state", file.to_str().unwrap()]);
    let mut scraper = Scraper::default();
    assert_eq!(scraper.scrape(&server).sum("metrics_saved", ""), 0.0);
    assert_eq!(scraper.calls("frequent"), 30.0);
    assert!(server.process.said().contains("cannot resume /metrics"));
    assert_eq!(fs::read_to_string(&file).unwrap(), "my notes");
}

#[test]
fn the_golden_state_resumes_counters_that_a_reset_has_left_behind() {
    let mut collector = released::golden_directory();
    collector.restart();
    report(&collector, &calls(3, "COMMIT", 1.0, ""));
    let file = collector.dir.join("metrics.json");
    let server = Server::start(&collector, &["--metrics-state", file.to_str().unwrap()]);
    let mut scraper = Scraper::default();
    assert_eq!(scraper.scrape(&server).sum("events_total", ""), 19.0);
    assert_eq!(scraper.calls("SELECT * FROM orders WHERE id = ?"), 14.0);
    assert_eq!(scraper.calls("COMMIT"), 5.0);
    // That file has no sums by database, so they start at the collector's figures.
    let calls = collector.snapshot().calls() as f64;
    assert_eq!(scraper.sum("database_calls_total", ""), calls);
}

#[test]
fn an_incident_shows_in_the_waits_the_blocked_backends_the_errors_and_the_counters() {
    let collector = Collector::start(&[]);
    let (server, mut scraper) = (Server::start(&collector, &[]), Scraper::default());
    incident::work(&collector, true);
    incident::pile_up(&collector, || {
        scraper.scrape(&server);
        assert_eq!(scraper.sum("blocked_backends", ""), 2.0);
        assert!(scraper.sum("longest_blocked_seconds", "") >= 4.0);
        assert!(scraper.sum("longest_idle_transaction_seconds", "") >= 90.0);
        assert_eq!(
            scraper.sum("wait_seconds_total", "wait=\"Lock:relation\""),
            8.0
        );
    });
    assert_eq!(scraper.scrape(&server).sum("blocked_backends", ""), 0.0);
    let deadlocks = r#"code="40P01",name="deadlock_detected""#;
    assert_eq!(scraper.sum("errors_total", deadlocks), 50.0);
    assert_eq!(scraper.sum("database_errors_total", ""), 50.0);
    assert_eq!(scraper.sum("resources_total", "shared_blks_hit"), 90_000.0);
}

#[test]
fn requests_and_their_statements_are_in_different_series() {
    let collector = Collector::start(&[]);
    collector.wait_for_calls(crate::support::shop::serve(&collector.client(), "web", 9));
    let mut scraper = Scraper::default();
    scraper.scrape(&Server::start(&collector, &[]));
    let of_kind = |kind| scraper.sum("database_duration_seconds_total", kind);
    assert_eq!(["statement", "request"].map(of_kind), [0.12, 2.0]);
}
