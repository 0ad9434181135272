//! Which commands are logged.

use std::time::Duration;

use cmdstat_client::{Event, Labels};

use super::{MS, logging, numbers, records, report, report_numbered, wait_for_lines};

fn logged(args: &[&str]) -> Vec<u64> {
    let (mut collector, path) = logging(args);
    let events = [
        Event::new("SELECT 1", Duration::ZERO).rows(0),
        Event::new("SELECT 1", MS).rows(1).error("42P01"),
        Event::new("SELECT 1", 100 * MS - Duration::from_nanos(1)).rows(2),
        Event::new("SELECT 1", 100 * MS).rows(3),
        Event::new("SELECT 1", 2000 * MS).rows(4).error("57014"),
    ];
    report(&collector, Labels::new(), events);
    assert_eq!(collector.stop().calls(), 5);
    numbers(&records(&path), "rows")
}

#[test]
fn the_threshold_chooses_and_failures_can_pass_it() {
    assert_eq!(logged(&[]), [3, 4]);
    assert_eq!(logged(&["--log-min-duration=0"]), [0, 1, 2, 3, 4]);
    assert_eq!(logged(&["--log-min-duration=1h"]), [0; 0]);
    assert_eq!(logged(&["--log-min-duration=1h", "--log-failures"]), [1, 4]);
}

#[test]
fn a_sample_thins_only_the_fast_commands_and_names_its_rate() {
    let (mut collector, path) = logging(&["--log-sample-rate=0.25"]);
    report_numbered(&collector, "SELECT fast", 0..4000);
    report(
        &collector,
        Labels::new(),
        [Event::new("slow", 100 * MS); 50],
    );
    collector.stop();
    let (slow, fast): (Vec<_>, Vec<_>) =
        (records(&path).into_iter()).partition(|record| record["duration_ms"] == 100.0);
    assert!(slow.len() == 50 && slow.iter().all(|record| record["sample_rate"].is_null()));
    assert!(fast.iter().all(|record| record["sample_rate"] == 0.25));
    // Seven standard deviations either way.
    assert!((800..1200).contains(&fast.len()), "{}", fast.len());
    for place in 0..4 {
        assert!(numbers(&fast, "rows").iter().any(|rows| rows % 4 == place));
    }
}

#[test]
fn a_lone_slow_command_is_written_though_nothing_follows_it() {
    let (collector, path) = logging(&[]);
    let client = collector.client();
    let backend = client.backend(Labels::new());
    backend.record(Event::new("SELECT 1", 200 * MS));
    assert!(wait_for_lines(&path, 1).contains(r#""duration_ms":200.000,"#));
}
