//! The bounded table.

use std::fmt::Write;

use super::group;
use crate::support::Collector;
use crate::support::wire::{SeededRng, Wire};

#[derive(Default)]
struct Workload {
    lines: String,
    calls: u64,
    total_ms: u64,
}

impl Workload {
    fn add(&mut self, command: &str, ms: u64) {
        writeln!(
            self.lines,
            r#"{{"command":"{command}","duration_ms":{ms}}}"#
        )
        .unwrap();
        (self.calls, self.total_ms) = (self.calls + 1, self.total_ms + ms);
    }

    /// Sends it, and returns what a collector with these flags made of it.
    fn run(&self, flags: &[&str]) -> cmdstat_protocol::snapshot::Snapshot {
        let mut collector = Collector::start(flags);
        assert!(collector.send(&[], &self.lines).status.success());
        let snapshot = collector.stop();
        assert_eq!(snapshot.calls(), self.calls);
        assert_eq!(snapshot.total_ns(), u128::from(self.total_ms) * 1_000_000);
        snapshot
    }
}

#[test]
fn hot_and_rare_slow_commands_outlive_a_flood_of_distinct_ones() {
    for (distinct, room) in [(1_000_000, 10_000), (100_000, 100)] {
        let (mut workload, mut rng) = (Workload::default(), SeededRng(2));
        for n in 0..distinct {
            workload.add(&format!("SELECT * FROM once_{n}"), 1 + rng.below(5));
            if n % 20 == 0 {
                workload.add(&format!("SELECT * FROM hot_{}", n / 20 % 50), 1);
            }
            if n % (distinct / 5) == 0 {
                workload.add(
                    &format!("SELECT * FROM slow_{}", n / (distinct / 5)),
                    30_000,
                );
            }
        }
        let snapshot = workload.run(&["--max-commands", &room.to_string()]);
        assert_eq!(snapshot.groups.len(), room);
        for n in 0..50 {
            assert_eq!(
                group(&snapshot, &format!("SELECT * FROM hot_{n}"))
                    .stats
                    .calls,
                distinct / 1000
            );
        }
        (0..5).for_each(|n| {
            assert_eq!(
                group(&snapshot, &format!("SELECT * FROM slow_{n}"))
                    .stats
                    .calls,
                1
            )
        });
    }
}

#[test]
fn the_limit_in_bytes_holds_and_spares_small_groups() {
    let mut workload = Workload::default();
    for n in 0..200 {
        workload.add(
            &format!("SELECT {}b FROM wide_{n}", "a, ".repeat(10_000)),
            1,
        );
        workload.add(&format!("SELECT * FROM narrow_{n}"), 1);
    }
    let snapshot = workload.run(&["--max-memory", "1MiB"]);
    assert!(
        snapshot
            .groups
            .iter()
            .map(|group| group.command.len())
            .sum::<usize>()
            < 1 << 20
    );
    assert_eq!(
        snapshot
            .groups
            .iter()
            .filter(|group| group.command.contains("narrow"))
            .count(),
        200
    );
    assert_eq!(
        snapshot.health.evicted + snapshot.health.overflowed,
        snapshot.other.calls
    );
}

#[test]
fn a_newly_hot_command_gets_past_groups_with_far_more_time_and_calls() {
    let mut collector = Collector::start(&["--max-commands", "50"]);
    let mut wire = Wire::to(&collector.address, 1);
    for n in 0..50 {
        wire.send(&[(format!("SELECT * FROM old_{n}").as_str(), 1_000_000_000); 100]);
    }
    // After a restart nothing is recent, as after any pause.
    collector.stop();
    collector.restart();
    wire.send(&[("SELECT * FROM fresh", 1000); 20]);
    let snapshot = collector.stop();
    assert_eq!(group(&snapshot, "SELECT * FROM fresh").stats.calls, 20);
    assert_eq!((snapshot.groups.len(), snapshot.other.calls), (50, 100));

    collector.args = vec!["--max-commands=10".into()];
    collector.restart();
    let smaller = collector.stop();
    assert_eq!((smaller.groups.len(), smaller.calls()), (10, 5020));
}
