//! Crashes, resets, clocks and databases that fail.

use std::fs;

use super::{Fixture, HOUR, MINUTE, SECOND, SETTINGS, T0, group};
use crate::store::history::{files, open};

fn calls_lost_unrecorded(fixture: &Fixture) -> (u64, u64, u64) {
    let window = fixture.all();
    let lost = window.gaps.lost;
    (window.groups.totals().calls, lost, window.gaps.unrecorded)
}

#[test]
fn an_open_period_that_was_stored_just_before_a_crash_counts_once() {
    let mut fixture = Fixture::new(SETTINGS);
    fixture.steady([0]);
    let stale = fs::read(open::path(&fixture.dir)).unwrap();
    fixture.record(MINUTE, []);
    fs::write(open::path(&fixture.dir), stale).unwrap();
    assert_eq!(calls_lost_unrecorded(&fixture), (1, 0, 0));
    fixture.start(2 * MINUTE);
    assert_eq!(calls_lost_unrecorded(&fixture), (1, 0, 0));
}

#[test]
fn events_that_a_crash_kept_from_history_are_counted_as_unrecorded_once() {
    let mut fixture = Fixture::new(SETTINGS);
    fixture.steady([0]);
    fixture.count(11 * SECOND, 5);
    for restart in 1..4 {
        assert_eq!(calls_lost_unrecorded(&fixture), (1, 0, 5));
        fixture.start(restart * 20 * SECOND);
    }
}

#[test]
fn an_open_period_that_a_power_cut_tore_is_unrecorded() {
    let mut fixture = Fixture::new(SETTINGS);
    fixture.steady([0, 1]);
    let whole = fs::read(open::path(&fixture.dir)).unwrap();
    for len in (0..whole.len()).step_by(37) {
        fs::write(open::path(&fixture.dir), &whole[..len]).unwrap();
        assert_eq!(calls_lost_unrecorded(&fixture), (1, 0, 1));
    }
    fixture.start(HOUR);
    assert_eq!(calls_lost_unrecorded(&fixture), (1, 0, 1));
}

#[test]
fn what_an_older_checkpoint_lacks_is_not_also_lost() {
    let mut fixture = Fixture::new(SETTINGS);
    fixture.steady([0]);
    let checkpoint = fixture.status.clone();
    fixture.steady([1, 2, 3]);
    fixture.status = checkpoint;
    fixture.start(4 * MINUTE - SECOND);
    fixture.start(4 * MINUTE);
    // The sender's running count shows those three, and two that were sent meanwhile.
    fixture.status.ledger.total.sent += 5;
    fixture.steady([4]);
    assert_eq!(calls_lost_unrecorded(&fixture), (5, 2, 0));
}

#[test]
fn neither_a_late_datagram_nor_a_reset_makes_a_figure_negative() {
    let mut fixture = Fixture::new(SETTINGS);
    fixture.status.ledger.total.sent += 10;
    fixture.record(SECOND, []);
    fixture.status.ledger.total.sent -= 4;
    fixture.steady([0]);
    assert_eq!(calls_lost_unrecorded(&fixture), (1, 6, 0));
    fixture.status.ledger.total.sent -= 1;
    fixture.steady([1]);
    assert_eq!(calls_lost_unrecorded(&fixture), (2, 5, 0));
    assert_eq!(fixture.window(MINUTE, HOUR).gaps.lost, 0);

    fixture.status.ledger = Default::default();
    fixture.status.collector.since_ns = T0 + 2 * MINUTE;
    fixture.status.ledger.total.sent += 2;
    fixture.steady([2]);
    assert_eq!(calls_lost_unrecorded(&fixture), (3, 7, 0));
    fixture.record(50 * HOUR, []);
    assert_eq!(calls_lost_unrecorded(&fixture), (3, 7, 0));
    fixture.record(2000 * HOUR, []);
    let notes = "SELECT count(*) FROM meta WHERE key LIKE 'recovered%'";
    assert_eq!(fixture.sql(notes), 0);
}

#[test]
fn a_clock_that_is_set_back_loses_and_doubles_nothing() {
    let mut fixture = Fixture::new(SETTINGS);
    fixture.steady([0, 300, 301, 2, 3, 61, 302, 400]);
    assert_eq!(calls_lost_unrecorded(&fixture), (8, 0, 0));
    assert_eq!(fixture.window(0, HOUR).groups.totals().calls, 3);
}

#[test]
fn a_period_that_cannot_be_stored_grows_until_it_can() {
    let mut fixture = Fixture::new(SETTINGS);
    let blocker = rusqlite::Connection::open(&files(&fixture.dir)[0]).unwrap();
    blocker.execute_batch("BEGIN IMMEDIATE").unwrap();
    fixture.steady([0, 1, 2]);
    assert!(fixture.history().write_error().unwrap().contains("locked"));
    assert_eq!(calls_lost_unrecorded(&fixture), (3, 0, 0));
    drop(blocker);
    fixture.steady([3]);
    assert_eq!(fixture.history().write_error(), None);
    assert_eq!(
        fixture.sql("SELECT calls FROM history WHERE seconds = 180"),
        3
    );
    assert_eq!(calls_lost_unrecorded(&fixture), (4, 0, 0));
}

#[test]
fn a_reader_keeps_its_instant_and_delays_no_period() {
    let mut fixture = Fixture::new(SETTINGS);
    fixture.steady([0, 1]);
    let reader = fixture.history();
    fixture.record(2 * MINUTE, [group(1, &[1])]);
    assert_eq!(fixture.history().last_number().unwrap(), 2);
    let seen = reader.window(super::Range::since(0)).unwrap();
    assert_eq!(seen.groups.totals().calls, 2);
}

#[test]
fn the_open_period_is_appended_to_and_a_torn_end_costs_only_its_last_snapshot() {
    let mut fixture = Fixture::new(SETTINGS);
    fixture.record(SECOND, (1..900).map(|id| group(id, &[1000])));
    let (path, mut sizes) = (open::path(&fixture.dir), Vec::new());
    let first = fs::read(&path).unwrap();
    for step in 2..6 {
        fixture.record(step * SECOND, [group(1, &[1000]), group(1000, &[1000])]);
        sizes.push(fs::metadata(&path).unwrap().len() as usize);
    }
    let whole = fs::read(&path).unwrap();
    assert!(whole.starts_with(&first) && whole.len() < first.len() + 4000);
    let groups = fixture.all().groups.list;
    assert_eq!(groups.last(), Some(&group(1000, &[1000; 4])));
    for len in (sizes[2]..sizes[3]).step_by(29) {
        fs::write(&path, &whole[..len]).unwrap();
        assert_eq!(calls_lost_unrecorded(&fixture), (905, 0, 2));
    }
    fixture.start(HOUR);
    assert_eq!(calls_lost_unrecorded(&fixture), (905, 0, 2));
}

#[test]
fn the_open_period_is_made_anew_before_it_has_grown_large() {
    let mut fixture = Fixture::new(SETTINGS);
    for step in 1..50 {
        fixture.record(step * SECOND, (1..900).map(|id| group(id, &[1000])));
        assert!(fs::metadata(open::path(&fixture.dir)).unwrap().len() < 700_000);
    }
    assert_eq!(calls_lost_unrecorded(&fixture), (49 * 899, 0, 0));
}

#[test]
fn damage_before_the_last_segment_of_the_open_period_is_not_taken_for_a_cut() {
    let mut fixture = Fixture::new(SETTINGS);
    let mut ends = Vec::new();
    for second in 1..5 {
        fixture.record(second * SECOND, [super::group(1, &[1000])]);
        ends.push(fs::metadata(open::path(&fixture.dir)).unwrap().len() as usize);
    }
    let mut bytes = fs::read(open::path(&fixture.dir)).unwrap();
    bytes[ends[1] - 20] ^= 1;
    fs::write(open::path(&fixture.dir), bytes).unwrap();
    let read = open::Open::read(&open::path(&fixture.dir), SETTINGS.limits, true);
    assert!(read.is_err_and(|error| open::is_damage(&error)));
}
