//! The open period's file, whose groups are numbered until they are too many.

use std::{env, fs};

use proptest::prelude::ProptestConfig;
use proptest::sample::select;
use proptest::test_runner::RngSeed;
use proptest::{collection, option, prop_assert_eq, proptest};

use super::windows::{flat, golden};
use super::{Fixture, SECOND, SETTINGS, Settings, T0};
use crate::model::{self, Group, Groups, Limits, Table};
use crate::store::history::open::{self, Open};

/// Calls of a command under a route, which all ended `at`. With none, it was only seen running.
fn calls(id: u64, route: u8, at: u64, durations_ns: &[u64]) -> Group {
    let mut group = model::tests::group(id, &format!("s///route={route}"), &[]);
    for (&duration_ns, pid) in durations_ns.iter().zip(1..) {
        group.stats.record(duration_ns, 2, T0 + at + 7, pid);
        group.stats.histogram.record(duration_ns);
    }
    group.stats.add_wait(b"CPU", durations_ns.is_empty().into());
    group
}

fn read(fixture: &Fixture) -> Open {
    let path = open::path(&fixture.dir);
    Open::read(&path, SETTINGS.limits, true).unwrap().unwrap()
}

#[test]
fn a_known_group_with_a_call_adds_under_sixty_bytes() {
    let mut fixture = Fixture::new(SETTINGS);
    let [before, after] = [SECOND, 2 * SECOND].map(|at| {
        let pair = |number: u64| calls(number / 2, number as u8 % 2, at, &[1500]);
        fixture.record(at, (0..1500).map(pair));
        fs::metadata(open::path(&fixture.dir)).unwrap().len()
    });
    assert!((1500..60 * 1500).contains(&(after - before)));
    assert_eq!(fixture.all().groups.totals().calls, 3000);
}

#[test]
fn a_head_that_has_lost_its_mark_is_damage_and_gives_no_row_to_another_group() {
    let mut fixture = Fixture::new(SETTINGS);
    fixture.record(SECOND, [calls(1, 0, SECOND, &[5])]);
    fixture.record(2 * SECOND, [1, 2].map(|id| calls(id, 0, SECOND, &[5])));
    let path = open::path(&fixture.dir);
    let mut bytes = fs::read(&path).unwrap();
    let mark = memchr::memmem::find(&bytes, b"numbered").unwrap();
    bytes[mark] ^= 1;
    fs::write(&path, bytes).unwrap();
    assert!(Open::read(&path, SETTINGS.limits, true).is_err_and(|error| open::is_damage(&error)));
}

#[test]
fn a_raw_text_in_a_row_is_noticed_although_a_slower_run_has_none() {
    let mut fixture = Fixture::new(SETTINGS);
    for (step, text) in [(1, ""), (2, "secret"), (3, "")] {
        let mut group = calls(1, 0, step * SECOND, &[step]);
        let texts = model::RunTexts {
            text: text.into(),
            ..Default::default()
        };
        group.stats.set_slowest_texts(texts);
        fixture.record(step * SECOND, [group]);
    }
    let period = Open::read(&open::path(&fixture.dir), SETTINGS.limits, false);
    assert!(period.unwrap().unwrap().dropped_literals);
}

/// `UPDATE_GOLDEN=1` writes the file, which is for a new format's only.
#[test]
fn an_open_period_with_rows_stays_readable() {
    let (mut fixture, mut expected) = (Fixture::new(SETTINGS), Table::new(SETTINGS.limits));
    for step in 1..4 {
        let at = step * SECOND;
        let list = [
            calls(1, 0, at, &[5, 900_000 * step]),
            calls(1, 1, at, &[1000; 300]),
            calls(2, 0, at, &[]),
            calls(3, step as u8 / 2, at, &[70]),
        ];
        list.iter().for_each(|group| expected.add(group));
        fixture.record(at, list);
    }
    if env::var_os("UPDATE_GOLDEN").is_some() {
        fs::copy(open::path(&fixture.dir), golden("period-with-rows")).unwrap();
    }
    let period = Open::read(&golden("period-with-rows"), SETTINGS.limits, true);
    let period = period.unwrap().unwrap();
    assert!(period.head.numbered);
    assert_eq!(
        flat(period.table.into_groups()),
        flat(expected.into_groups())
    );
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 40,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    /// Up to 12 pairs are numbered, and there are 18.
    #[test]
    fn the_file_has_every_figure_before_and_after_its_groups_outgrow_their_numbers(
        batches in collection::vec(
            collection::vec(
                (0..6_u64, 0..3_u8, 0..14_usize, select(&[9, 31, 33, 63][..]), option::weighted(0.2, 0..3_u64)),
                1..6,
            ),
            1..12,
        ),
    ) {
        let limits = Limits { groups: 6, ..SETTINGS.limits };
        let (mut fixture, mut expected) = (Fixture::new(Settings { limits, ..SETTINGS }), Table::new(limits));
        for (at, batch) in (1..).map(|step| step * SECOND).zip(batches) {
            let list = Vec::from_iter((0..).zip(batch).map(|(number, (id, route, len, bits, query_id))| {
                // No two are equally slow, and the last ones ended long ago.
                let durations = Vec::from_iter((0..len as u64).map(|call| (1 << bits) + at / SECOND * 100 + 14 * number + call));
                let mut group = calls(id, route, if number < 4 { at } else { 0 }, &durations);
                group.query_id = query_id.map(|_| id);
                group
            }));
            list.iter().for_each(|group| expected.add(group));
            fixture.record(at, list);
            let [found, expected] = [read(&fixture).table.groups(), expected.groups()].map(Groups::clone);
            let ids = |groups: &Groups| groups.list.iter().filter_map(|group| group.query_id).sum::<u64>();
            prop_assert_eq!(ids(&found), ids(&expected));
            prop_assert_eq!(flat(found), flat(expected));
        }
    }
}
