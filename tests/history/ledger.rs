//! A window over everything agrees with the ledger.

use std::fs;

use super::files::wait_until_stored;
use super::{ORDERS, QUICK_HISTORY};
use crate::support::Collector;
use crate::support::wire::Wire;

#[track_caller]
fn assert_agrees(collector: &Collector, counted: u64, lost: u64) {
    let ledger = collector.snapshot().ledger.total;
    assert_eq!((ledger.counted, ledger.lost()), (counted, lost));
    let report = collector.json(&["report", "--since", "1h"]);
    let figure = |part: &str, name: &str| report[part][name].as_u64().unwrap();
    let in_window = figure("totals", "calls") + figure("window", "unrecorded");
    assert_eq!((in_window, figure("totals", "lost")), (counted, lost));
}

#[test]
fn loss_that_only_the_last_snapshot_before_a_crash_has_is_in_the_window() {
    let mut collector = Collector::start(&["--history-period", "1h"]);
    let mut wire = Wire::to(&collector.address, 1);
    let open = collector.dir.join("snapshot.period");
    for round in 1..=3 {
        wire.datagram(&[(ORDERS, 1); 10]);
        wire.send(&[(ORDERS, 1)]);
        collector.wait_for_calls(round);
        collector.end_with("KILL");
        // As if it died between the snapshot and the open period, which it may have.
        let _ = fs::remove_file(&open);
        assert_agrees(&collector, round, round * 10);
        collector.restart();
        assert_agrees(&collector, round, round * 10);
    }
}

#[test]
fn a_late_datagram_takes_back_the_loss_of_a_period_that_has_ended() {
    let mut collector = Collector::start(&QUICK_HISTORY);
    let mut wire = Wire::to(&collector.address, 1);
    wire.send(&[(ORDERS, 1)]);
    let late = wire.datagram(&[(ORDERS, 1); 4]);
    wire.datagram(&[(ORDERS, 1); 3]);
    wire.send(&[(ORDERS, 1)]);
    collector.wait_for_calls(2);
    wait_until_stored(&collector);
    wire.socket.send(&late).unwrap();
    collector.wait_for_calls(6);
    assert_agrees(&collector, 6, 3);
    collector.stop();
    assert_agrees(&collector, 6, 3);
}
