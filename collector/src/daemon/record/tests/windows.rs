//! What readers get.

use std::path::Path;
use std::{env, fs};

use proptest::prelude::{ProptestConfig, any, proptest};
use proptest::test_runner::RngSeed;

use super::{HOUR, MINUTE, Rig, SECOND, SETTINGS, Settings, T0, group, range};
use crate::model::tests::full_group;
use crate::model::{Range, Status};
use crate::store::dir::Dir;
use crate::store::history::History;
use crate::store::history::files;

#[test]
fn every_field_survives_the_open_period_the_minute_and_the_hour() {
    let mut rig = Rig::new(SETTINGS);
    rig.record(SECOND, [full_group(T0)]);
    for (at, minutes, hours) in [(2 * SECOND, 0, 0), (MINUTE, 1, 0), (50 * HOUR, 0, 1)] {
        rig.record(at, []);
        assert_eq!(
            rig.sql("SELECT count(*) FROM periods WHERE NOT hourly"),
            minutes
        );
        assert_eq!(rig.sql("SELECT count(*) FROM periods WHERE hourly"), hours);
        assert_eq!(rig.all().groups.list, [full_group(T0)]);
    }
}

/// `UPDATE_GOLDEN=1` writes the file, which is for a new version's only.
#[test]
fn a_database_of_version_1_stays_readable_and_its_schema_is_ours() {
    let golden = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/data/history-v1.db");
    let mut rig = Rig::new(SETTINGS);
    rig.record(SECOND, [full_group(T0)]);
    rig.steady([1, 2, 61]);
    rig.stop();
    let [ours, ..] = files(&rig.dir);
    if env::var_os("UPDATE_GOLDEN").is_some() {
        fs::copy(&ours, &golden).unwrap();
    }
    let copy = tempfile::tempdir().unwrap();
    let dir = Dir(copy.path().into());
    fs::copy(golden, &files(&dir)[0]).unwrap();

    let history = History::open(&dir, &Status::default()).unwrap();
    let mut groups = history.window(Range::since(0)).unwrap().groups.list;
    groups.sort_by_key(|group| group.command().id);
    assert_eq!(groups, [group(1, &[1000; 3]), full_group(T0)]);
    assert_eq!(fs::read_dir(copy.path()).unwrap().count(), 1);
    let schema = |path: &Path| -> String {
        let sql = "SELECT group_concat(sql, ';' ORDER BY name) FROM sqlite_schema";
        let db = rusqlite::Connection::open(path).unwrap();
        db.query_row(sql, [], |row| row.get(0)).unwrap()
    };
    assert_eq!(schema(&files(&dir)[0]), schema(&ours));
}

#[test]
fn a_bound_inside_a_period_moves_to_its_edge_and_says_so() {
    let mut rig = Rig::new(SETTINGS);
    for step in 0..30 {
        rig.record(step * 10 * SECOND + SECOND, [group(1, &[1000])]);
    }
    for (asked, covered, calls) in [
        ((60, 180), (60, 180), 12),
        ((70, 170), (60, 180), 12),
        ((100, 190), (120, 180), 6),
        ((65, 70), (60, 120), 6),
    ] {
        let window = rig.window(asked.0 * SECOND, asked.1 * SECOND);
        assert_eq!(
            window.covered,
            range(covered.0 * SECOND, covered.1 * SECOND)
        );
        assert_eq!(window.groups.totals().calls, calls, "{asked:?}");
    }
    assert_eq!(rig.all().covered, range(0, 291 * SECOND + 1));
    assert_eq!(rig.window(HOUR, 2 * HOUR).covered.len_ns(), 0);
}

#[test]
fn a_series_has_quiet_steps_and_coarsens_where_only_hours_are_left() {
    let mut rig = Rig::new(Settings {
        detail_ns: HOUR,
        ..SETTINGS
    });
    rig.steady([0, 1, 120, 123]);
    rig.record(124 * MINUTE, [group(1, &[5]), group(2, &[7])]);
    let lines = [group(2, &[]).command().id];
    let calls = |since| {
        let series = (rig
            .history()
            .series(Range::since(T0 + since), 1, &lines, &|_| true))
        .unwrap();
        let [total, line] = [&series.total, &series.lines[0]]
            .map(|steps| steps.iter().map(|step| step.calls).collect::<Vec<_>>());
        (series.step_ns, total, line)
    };
    let by_minute = (MINUTE, vec![1, 0, 0, 1, 2], vec![0, 0, 0, 0, 1]);
    assert_eq!(calls(2 * HOUR), by_minute);
    assert_eq!(calls(0), (HOUR, vec![2, 0, 4], vec![0, 0, 1]));
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 24, rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

    #[test]
    fn a_window_holds_exactly_the_events_of_the_time_that_it_says_it_covers(
        steps in proptest::collection::vec((1..900_u64, 0..4_u64, 0..12_u8), 1..40),
        bounds in proptest::collection::vec(any::<(u16, u16)>(), 12),
    ) {
        let mut rig = Rig::new(Settings { detail_ns: HOUR, ..SETTINGS });
        let (mut at, mut events) = (0, Vec::new());
        for (wait, id, fate) in steps {
            at += if fate % 2 == 0 { wait * SECOND } else { (wait % 30 + 1) * SECOND };
            match fate {
                0 | 1 => rig.start(at - SECOND / 2),
                2 | 3 => { rig.stop(); rig.start(at - SECOND / 2) }
                _ => {}
            }
            rig.record(at, [group(id, &[wait])]);
            events.push((T0 + at, u128::from(wait)));
        }
        let history = rig.history();
        let random = bounds.iter().map(|&(a, b)| {
            let [since, until] = [a.min(b), a.max(b)].map(|part| at / 60_000 * u64::from(part));
            range(since, until)
        });
        for asked in random.chain([Range::since(0)]) {
            let window = history.window(asked).unwrap();
            let covered = window.covered.since_ns..window.covered.until_ns;
            let expected: u128 = events.iter().filter(|event| covered.contains(&event.0)).map(|event| event.1).sum();
            assert_eq!(window.groups.totals().total_ns, expected, "{asked:?} {covered:?}");
            let series = history.series(asked, 0, &[], &|_| true).unwrap();
            assert_eq!(series.total.iter().map(|step| step.total_ns).sum::<u128>(), expected);
        }
        assert_eq!(rig.all().groups.totals().calls, events.len() as u64);
        drop(history);
        rig.stop();
        assert_eq!(rig.sql("SELECT sum(calls) FROM history"), events.len() as i64);
    }
}
