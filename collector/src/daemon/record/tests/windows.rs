//! What readers get.

use std::path::Path;
use std::{env, fs};

use proptest::prelude::{ProptestConfig, any, proptest};
use proptest::test_runner::RngSeed;

use super::{Fixture, HOUR, MINUTE, SECOND, SETTINGS, Settings, T0, group, range};
use crate::model::tests::full_group;
use crate::model::{self, Group, Groups, Range, Status};
use crate::store::dir::Dir;
use crate::store::history::History;
use crate::store::history::{files, open};

#[test]
fn every_field_survives_the_open_period_the_minute_and_the_hour() {
    let mut fixture = Fixture::new(SETTINGS);
    fixture.record(SECOND, [full_group(T0)]);
    for (at, minutes, hours) in [(2 * SECOND, 0, 0), (MINUTE, 1, 0), (50 * HOUR, 0, 1)] {
        fixture.record(at, []);
        assert_eq!(
            fixture.sql("SELECT count(*) FROM periods WHERE NOT hourly"),
            minutes
        );
        assert_eq!(
            fixture.sql("SELECT count(*) FROM periods WHERE hourly"),
            hours
        );
        assert_eq!(fixture.all().groups.list, [full_group(T0)]);
    }
}

/// A split group, one that is not, one that has only been seen running, and a plan's outline.
fn detailed() -> Groups {
    let mut list = vec![
        model::tests::group(
            1,
            "s///route=a/plan=00000000000000ff",
            &[5, 900_000, u64::MAX],
        ),
        model::tests::group(1, "s///application=it's/tenant=\"7\"", &[1000; 300]),
        model::tests::group(1, "s///job=j", &[]),
        model::tests::group(2, "///dialect=http", &[70]),
        model::tests::group(3, "///action=x", &[]),
    ];
    for (number, group) in (1..).zip(&mut list) {
        group.stats.add_wait(b"Lock:tuple", number);
        if group.stats.calls > 0 {
            (group.stats.first_seen_ns, group.stats.last_seen_ns) = (T0 + number, T0 + 9 * number);
            group.stats.add_errors(b"40P01", 1);
            group
                .stats
                .add_counter(0, format!("counter {number}").as_bytes(), number);
            let traceparent = format!("trace {number}").into();
            group.stats.set_slowest(
                T0 + 7,
                3,
                Some(model::RunTexts {
                    traceparent,
                    ..Default::default()
                }),
            );
        }
    }
    let mut groups = Groups {
        list,
        ..Groups::default()
    };
    groups.outlines.add(0xff, &"Seq Scan on t".into());
    groups
}

/// Each part with its figures, in one order.
pub fn flat(mut groups: Groups) -> (Vec<String>, model::Outlines) {
    groups.flatten();
    let describe = |group: &Group| {
        let mut stats = group.stats.clone();
        // Where a slowest run's route is not noted, readers take it from its part.
        stats.set_slowest_texts(model::RunTexts {
            route: "".into(),
            ..stats.extras().slowest.clone()
        });
        let (values, buckets) = (
            Vec::from_iter(
                group
                    .dimensions()
                    .iter()
                    .map(|(one, value)| format!("{}={value}", one.name())),
            ),
            std::mem::take(&mut stats.histogram).buckets(),
        );
        format!("{} {values:?} {stats:?} {buckets:?}", group.command().text)
    };
    let mut parts = Vec::from_iter(groups.list.iter().map(describe));
    parts.sort();
    (parts, groups.outlines)
}

#[test]
fn parts_waits_and_outlines_survive_the_open_period_the_minute_and_the_hour_and_then_go() {
    let mut fixture = Fixture::new(SETTINGS);
    fixture.record(SECOND, [group(9, &[1])]);
    fixture.record_groups(2 * SECOND, detailed());
    let mut expected = detailed();
    expected.list.push(group(9, &[1]));
    for at in [3 * SECOND, MINUTE, 50 * HOUR] {
        fixture.record(at, []);
        assert_eq!(flat(fixture.all().groups), flat(expected.clone()), "{at}");
    }
    // The released view has a row for each group that had a call, and nothing else.
    assert_eq!(
        (
            fixture.sql("SELECT count(*) FROM history"),
            fixture.sql("SELECT min(calls) FROM history")
        ),
        (3, 1)
    );
    assert_eq!(
        fixture.sql("SELECT calls FROM history_parts WHERE tags ->> 'tenant' = '\"7\"'"),
        300
    );
    fixture.record(2000 * HOUR, []);
    for table in ["groups", "commands", "parts", "scopes", "plans"] {
        assert_eq!(
            fixture.sql(&format!("SELECT count(*) FROM {table}")),
            0,
            "{table}"
        );
    }
}

fn copy_of_golden(name: &str) -> (tempfile::TempDir, Dir) {
    let copy = tempfile::tempdir().unwrap();
    let dir = Dir(copy.path().into());
    fs::copy(golden(name), &files(&dir)[0]).unwrap();
    (copy, dir)
}

pub fn golden(name: &str) -> std::path::PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR"))
        .join("tests/data")
        .join(name)
}

fn schema(path: &Path) -> Vec<String> {
    let db = rusqlite::Connection::open(path).unwrap();
    let mut select = db
        .prepare("SELECT sql FROM sqlite_schema WHERE sql NOTNULL ORDER BY name")
        .unwrap();
    (select.query_map([], |row| row.get(0)).unwrap())
        .map(Result::unwrap)
        .collect()
}

#[test]
fn a_database_of_the_first_release_stays_readable_and_a_collector_only_adds_tables_to_it() {
    let (copy, dir) = copy_of_golden("history-v1.db");
    let read = || {
        let history = History::open(&dir, &Status::default()).unwrap();
        let mut groups = history.window(Range::since(0)).unwrap().groups.list;
        groups.sort_by_key(|group| group.command().id);
        groups
    };
    assert_eq!(read(), [group(1, &[1000; 3]), full_group(T0)]);
    assert_eq!(fs::read_dir(copy.path()).unwrap().count(), 1);

    let (released, mut status) = (schema(&files(&dir)[0]), Status::default());
    status.collector.started_ns = T0 + 2 * HOUR;
    super::Recorder::in_folder(SETTINGS, dir.path(), &status)
        .unwrap()
        .finish();
    assert_eq!(read()[0], group(1, &[1000; 3]));
    let mut fresh = Fixture::new(SETTINGS);
    fresh.stop();
    let migrated = schema(&files(&dir)[0]);
    assert!(
        released
            .iter()
            .all(|statement| migrated.contains(statement))
    );
    assert_eq!(migrated, schema(&files(&fresh.dir)[0]));
}

/// `UPDATE_GOLDEN=1` writes the files, which is for a new format's only.
#[test]
fn a_database_and_an_open_period_with_parts_stay_readable_and_their_schema_is_ours() {
    let mut fixture = Fixture::new(SETTINGS);
    fixture.record_groups(SECOND, detailed());
    fixture.record_groups(2 * SECOND, detailed());
    let is_update = env::var_os("UPDATE_GOLDEN").is_some();
    if is_update {
        fs::copy(open::path(&fixture.dir), golden("period-with-parts")).unwrap();
    }
    let expected = flat(fixture.all().groups);
    fixture.stop();
    if is_update {
        fs::copy(&files(&fixture.dir)[0], golden("history-with-parts.db")).unwrap();
    }
    let (_copy, dir) = copy_of_golden("history-with-parts.db");
    let history = History::open(&dir, &Status::default()).unwrap();
    assert_eq!(
        flat(history.window(Range::since(0)).unwrap().groups),
        expected
    );
    assert_eq!(schema(&files(&dir)[0]), schema(&files(&fixture.dir)[0]));
    let period = open::Open::read(&golden("period-with-parts"), SETTINGS.limits, true);
    assert_eq!(flat(period.unwrap().unwrap().table.into_groups()), expected);
}

#[test]
fn a_bound_inside_a_period_moves_to_its_edge_and_says_so() {
    let mut fixture = Fixture::new(SETTINGS);
    for step in 0..30 {
        fixture.record(step * 10 * SECOND + SECOND, [group(1, &[1000])]);
    }
    for (asked, covered, calls) in [
        ((60, 180), (60, 180), 12),
        ((70, 170), (60, 180), 12),
        ((100, 190), (120, 180), 6),
        ((65, 70), (60, 120), 6),
    ] {
        let window = fixture.window(asked.0 * SECOND, asked.1 * SECOND);
        assert_eq!(
            window.covered,
            range(covered.0 * SECOND, covered.1 * SECOND)
        );
        assert_eq!(window.groups.totals().calls, calls, "{asked:?}");
    }
    assert_eq!(fixture.all().covered, range(0, 291 * SECOND + 1));
    assert_eq!(fixture.window(HOUR, 2 * HOUR).covered.len_ns(), 0);
}

#[test]
fn a_series_has_quiet_steps_and_coarsens_where_only_hours_are_left() {
    let mut fixture = Fixture::new(Settings {
        detail_ns: HOUR,
        ..SETTINGS
    });
    fixture.steady([0, 1, 120, 123]);
    fixture.record(124 * MINUTE, [group(1, &[5]), group(2, &[7])]);
    let calls = |since| {
        let history = fixture.history();
        let series = history.series(Range::since(T0 + since), 1).unwrap();
        let (mut total, mut line) = (vec![0; series.steps.len()], vec![0; series.steps.len()]);
        (history.each_sum(
            &series,
            |_| Some(()),
            |step, (), stats| total[step] += stats.calls,
        ))
        .unwrap();
        let second = group(2, &[]).command().id;
        (history.each_part(&series, second, |step, part| line[step] += part.stats.calls)).unwrap();
        (series.steps.step_ns, total, line)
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
        let mut fixture = Fixture::new(Settings { detail_ns: HOUR, ..SETTINGS });
        let (mut at, mut events) = (0, Vec::new());
        for (wait, id, fate) in steps {
            at += if fate % 2 == 0 { wait * SECOND } else { (wait % 30 + 1) * SECOND };
            match fate {
                0 | 1 => fixture.start(at - SECOND / 2),
                2 | 3 => { fixture.stop(); fixture.start(at - SECOND / 2) }
                _ => {}
            }
            fixture.record(at, [group(id, &[wait])]);
            events.push((T0 + at, u128::from(wait)));
        }
        let history = fixture.history();
        let random = bounds.iter().map(|&(a, b)| {
            let [since, until] = [a.min(b), a.max(b)].map(|part| at / 60_000 * u64::from(part));
            range(since, until)
        });
        for asked in random.chain([Range::since(0)]) {
            let window = history.window(asked).unwrap();
            let covered = window.covered.since_ns..window.covered.until_ns;
            let expected: u128 = events.iter().filter(|event| covered.contains(&event.0)).map(|event| event.1).sum();
            assert_eq!(window.groups.totals().total_ns, expected, "{asked:?} {covered:?}");
            let (series, mut total_ns) = (history.series(asked, 0).unwrap(), 0);
            history.each_sum(&series, |_| Some(()), |_, (), stats| total_ns += stats.total_ns).unwrap();
            assert_eq!(total_ns, expected);
        }
        assert_eq!(fixture.all().groups.totals().calls, events.len() as u64);
        drop(history);
        fixture.stop();
        assert_eq!(fixture.sql("SELECT sum(calls) FROM history"), events.len() as i64);
    }
}
