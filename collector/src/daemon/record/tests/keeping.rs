//! Roll-up, retention, and what a copier makes of them.

use std::fs;

use super::{Fixture, HOUR, Limits, MINUTE, SECOND, SETTINGS, Settings, group, range};
use crate::store::history::files;
use crate::store::history::{Cursor, Gap};

const SHORT: Settings = Settings {
    detail_ns: HOUR,
    max_age_ns: 4 * HOUR,
    ..SETTINGS
};

/// The numbers, calls and gap of each period after the cursor.
fn copy(fixture: &Fixture, cursor: &mut Cursor) -> Vec<(u64, u64, u64, Option<Gap>)> {
    let (history, mut copied) = (fixture.history(), Vec::new());
    while let Some(next) = history.next(cursor).unwrap() {
        let period = next.period;
        copied.push((
            period.first_number,
            period.last_number,
            period.groups.totals().calls,
            next.gap,
        ));
        *cursor = next.cursor;
    }
    copied
}

#[test]
fn minutes_give_way_to_hours_and_hours_go_with_their_commands() {
    let mut fixture = Fixture::new(SHORT);
    fixture.record(SECOND, [group(2, &[1])]);
    fixture.steady((0..180).step_by(20));
    assert_eq!(fixture.all().groups.totals().calls, 10);
    assert_eq!(
        fixture.window(15 * MINUTE, 25 * MINUTE).covered,
        range(0, HOUR)
    );
    assert_eq!(
        fixture
            .window(75 * MINUTE, 85 * MINUTE)
            .groups
            .totals()
            .calls,
        1
    );

    fixture.record(5 * HOUR, []);
    assert_eq!(fixture.all().groups.totals().calls, 6);
    assert_eq!(fixture.all().covered.since_ns, range(HOUR, 0).since_ns);
    assert_eq!(fixture.sql("SELECT count(*) FROM commands"), 1);
    fixture.record(9 * HOUR, []);
    for table in ["periods", "samples", "groups", "commands"] {
        assert_eq!(fixture.sql(&format!("SELECT count(*) FROM {table}")), 0);
    }
}

#[test]
fn a_flood_is_folded_and_the_database_stays_within_its_size() {
    let limits = Limits {
        groups: 300,
        bytes: 1 << 20,
    };
    let mut fixture = Fixture::new(Settings { limits, ..SETTINGS });
    let mut once = 100..;
    for minute in 0..70 {
        if minute == 50 {
            assert!(fixture.sql("PRAGMA page_count") * 4096 > 2 << 20);
            fixture.settings.max_bytes = 1 << 20;
            fixture.start(minute * MINUTE);
        }
        let flood = once.by_ref().take(500).map(|id| group(id, &[1000]));
        let worthy = [group(1, &[1000; 20]), group(2, &[SECOND])];
        fixture.record(minute * MINUTE + SECOND, worthy.into_iter().chain(flood));
    }
    fixture.stop();
    assert!(fs::metadata(&files(&fixture.dir)[0]).unwrap().len() <= 11 << 17);
    let window = fixture.all();
    assert_eq!(window.groups.totals().calls, 70 * 521);
    assert_eq!(window.groups.other[0].calls, window.gaps.folded);
    for (id, calls) in [(1, 1400), (2, 70)] {
        let found = (window.groups.list.iter()).find(|group| group.command().id.fingerprint == id);
        assert_eq!(found.unwrap().stats.calls, calls);
    }
}

#[test]
fn a_copier_gets_each_period_once_over_restarts_and_roll_ups() {
    let (mut fixture, mut cursor) = (Fixture::new(SHORT), Cursor::default());
    fixture.steady([0, 1]);
    assert_eq!(copy(&fixture, &mut cursor), [(1, 1, 1, None)]);
    fixture.start(5 * MINUTE);
    fixture.steady([61, 62]);
    assert_eq!(
        copy(&fixture, &mut cursor),
        [(2, 2, 1, None), (3, 3, 1, None)]
    );
    assert_eq!(copy(&fixture, &mut cursor), []);
}

#[test]
fn a_copier_that_was_away_gets_hours_and_is_told_what_it_missed() {
    let (mut fixture, mut cursor) = (Fixture::new(SHORT), Cursor::default());
    fixture.steady([0, 1]);
    copy(&fixture, &mut cursor);
    fixture.steady([2, 60, 61, 200, 201]);
    let expected = [(4, 5, 2, Some(Gap::Expired(2))), (6, 6, 1, None)];
    assert_eq!(copy(&fixture, &mut cursor), expected);

    let ahead = Cursor {
        number: 99,
        ..cursor.clone()
    };
    assert!(fixture.history().next(&ahead).is_err());
    fixture.stop();
    fs::remove_file(&files(&fixture.dir)[0]).unwrap();
    fixture.start(201 * MINUTE + 30 * SECOND);
    fixture.steady([202, 203]);
    assert_eq!(
        copy(&fixture, &mut cursor),
        [(1, 1, 1, Some(Gap::Replaced))]
    );
}
