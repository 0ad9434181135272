//! The model against plain counting, and the order in which a full table gives up detail.

use std::collections::BTreeMap;
use std::sync::Arc;

use cmdstat_protocol::snapshot;
use proptest::prelude::{ProptestConfig, any};
use proptest::test_runner::RngSeed;
use proptest::{collection, proptest};

use super::{Command, CommandId, Dimension, Dimensions, FOLDED, Group, Groups, Histogram};
use super::{Interval, Limits, LiveTable, Stats, Table};

/// Events of command number `id` that ended at time 1. `labels` is `service/database/user`,
/// and then any details, as in `///route=cart`.
pub fn group(id: u64, labels: &str, durations_ns: &[u64]) -> Group {
    let mut command = Command::default();
    (command.id.fingerprint, command.text) = (id, format!("command {id}").into());
    let mut values = labels.split('/');
    let dimensions = Dimension::LABELS.map(|label| (label, values.next().unwrap_or("")));
    let details = values.filter_map(|detail| detail.split_once('='));
    let details = details.map(|(name, value)| (Dimension::named(name).unwrap(), value));
    let dimensions = Dimensions::new(dimensions.into_iter().chain(details));
    let mut group = Group::new(Arc::new(command), Arc::new(dimensions));
    for &duration_ns in durations_ns {
        group.stats.record(duration_ns, 1, 1, 0);
        group.stats.histogram.record(duration_ns);
    }
    group.stats.set_slowest(0, 0, None);
    group
}

/// It has every field set, and sums beyond 64 bits.
pub fn full_group(ended_ns: u64) -> Group {
    let (fingerprint, nested) = (u64::MAX - 1, true);
    let command = Command {
        id: CommandId {
            fingerprint,
            nested,
        },
        normalizer: 7,
        cut: true,
        incomplete: true,
        text: format!("command {fingerprint}").into(),
    };
    let like = group(0, "s'\0\n/d/ü", &[0, 1_500_000, u64::MAX, u64::MAX]);
    let mut full = Group::new(Arc::new(command), Arc::clone(like.dimensions()));
    (full.stats, full.query_id) = (like.stats, Some(u64::MAX));
    (full.stats.first_seen_ns, full.stats.last_seen_ns) = (ended_ns, ended_ns);
    full.stats.add_errors(b"42P01", 2);
    full.stats.add_counter(0, b"blocks\"", u64::MAX);
    full.stats.omit_counters(3);
    let [route, controller, traceparent, text] = ["/r", "c", "00-1", "raw"].map(Box::from);
    let texts = super::RunTexts {
        route,
        controller,
        traceparent: traceparent.into(),
        text,
    };
    full.stats.set_slowest(ended_ns, 9, Some(texts));
    full
}

fn live(groups: usize) -> LiveTable {
    LiveTable::resume(
        Groups::default(),
        Limits {
            groups,
            bytes: 1 << 30,
        },
        Arc::default(),
    )
}

fn add(table: &mut LiveTable, list: impl IntoIterator<Item = Group>) -> Groups {
    let mut interval = Interval::default();
    interval.groups.list.extend(list);
    table.add(interval)
}

/// The calls by something of each group.
fn calls_by<K: Ord>(groups: &Groups, key: impl Fn(&Group) -> K) -> BTreeMap<K, u64> {
    let mut sums = BTreeMap::new();
    (groups.list.iter())
        .for_each(|group| *sums.entry(key(group)).or_default() += group.stats.calls);
    sums
}

fn fingerprint(group: &Group) -> u64 {
    group.command().id.fingerprint
}

#[test]
fn the_dimension_with_the_most_values_is_folded_and_the_others_stay_exact() {
    let (mut table, mut period) = (
        live(500),
        Table::new(Limits {
            groups: 300,
            bytes: 1 << 30,
        }),
    );
    for _ in 0..3 {
        let tenant = |n: u64| {
            group(
                n % 30,
                &format!("s{}/db{}/app", n / 30 % 2, n / 30),
                &[1000],
            )
        };
        let rare = (100..200).map(|id| group(id, "", &[1]));
        period.add_all(&add(&mut table, (0..30_000).map(tenant).chain(rare)));
    }
    assert_eq!((table.groups().list.len(), table.evicted), (500, 0));
    for groups in [table.groups(), period.groups()] {
        let value = |group: &Group, dimension| group.dimensions().get(dimension).to_owned();
        let key = |group: &Group| {
            (
                fingerprint(group),
                value(group, Dimension::Service),
                value(group, Dimension::User),
            )
        };
        let rows = calls_by(groups, key);
        assert_eq!(rows.len(), 160);
        assert!(
            rows.iter()
                .all(|((id, ..), &calls)| calls == if *id < 30 { 1500 } else { 3 })
        );
        assert!(calls_by(groups, |group| value(group, Dimension::Database))[FOLDED] > 80_000);
    }
}

#[test]
fn a_flood_of_one_off_commands_leaves_a_busy_command_its_labels() {
    let mut table = live(100);
    for round in 0..20 {
        let busy = ["s/a", "s/b", "s/c"].map(|labels| group(1, labels, &[1000; 50]));
        add(
            &mut table,
            busy.into_iter()
                .chain((10..500).map(|n| group(round * 1000 + n, "", &[1000]))),
        );
    }
    let own = table
        .groups()
        .list
        .iter()
        .filter(|group| fingerprint(group) == 1);
    assert_eq!(
        Vec::from_iter(own.map(|group| group.stats.calls)),
        [1000; 3]
    );
    assert_eq!(table.groups().totals().calls, 20 * 640);
}

#[test]
fn no_command_is_evicted_while_all_of_them_would_fit() {
    let mut table = live(1000);
    add(&mut table, (1..=950).map(|id| group(id, "", &[1])));
    let busy = (0..120).map(|n| group(0, &format!("s/db{n}"), &[1000; 20]));
    add(&mut table, busy);
    assert_eq!(calls_by(table.groups(), fingerprint).len(), 951);
    assert_eq!((table.evicted, table.groups().list.len()), (0, 1000));
}

#[test]
fn a_difference_keeps_every_label_that_both_states_know() {
    let groups = |list: &[(&str, usize)]| Groups {
        list: Vec::from_iter(
            list.iter()
                .map(|&(labels, calls)| group(1, &labels.replace('*', FOLDED), &vec![1000; calls])),
        ),
        ..Groups::default()
    };
    let earlier = [
        ("a/d/u", 1),
        ("a/*/u", 2),
        ("a/*/*", 3),
        ("b/*/u", 4),
        ("b/*/*", 5),
    ];
    let later = [("a/*/u", 13), ("a/*/*", 23), ("b/*/u", 34), ("b/*/*", 45)];
    let added = groups(&later).since(&groups(&earlier));
    let labels = |group: &Group| {
        Dimension::LABELS
            .map(|dimension| group.dimensions().get(dimension))
            .join("/")
    };
    // Either of the first two may have taken `a/d/u`.
    let expected = groups(&[("a/*/*", 30), ("b/*/u", 30), ("b/*/*", 40)]);
    assert_eq!(calls_by(&added, labels), calls_by(&expected, labels));
}

#[test]
fn a_count_outgrows_each_form_of_the_histogram() {
    let (mut histogram, mut counts) = (Histogram::default(), Vec::new());
    (0..70_000).for_each(|_| _ = histogram.record(1000));
    histogram.merge(&histogram.clone());
    let first = histogram.to_counts(&mut counts);
    assert_eq!(counts, [140_000]);
    let mut small = Histogram::from_counts(first, &[65_000_u64]).unwrap();
    small.merge(&small.clone());
    histogram.since(&small).to_counts(&mut counts);
    assert_eq!(counts, [10_000]);
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 64,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn figures_merge_and_subtract_as_the_public_ones_count(
        parts in collection::vec(collection::vec((any::<u32>(), 0..32_u32), 1..30), 1..6),
    ) {
        let (mut sum, mut expected) = (Stats::default(), snapshot::Stats::default());
        for part in parts {
            let durations = Vec::from_iter(part.iter().map(|&(ns, shift)| u64::from(ns >> shift)));
            for &duration_ns in &durations {
                expected.record(duration_ns, 1, 1);
                expected.histogram.record(duration_ns);
            }
            let (before, part) = (sum.clone(), group(0, "", &durations).stats);
            sum.merge(&part);
            let added = sum.since(&before);
            assert_eq!((added.calls, added.squares, added.histogram), (part.calls, part.squares, part.histogram));
        }
        assert_eq!(sum.histogram.buckets(), Vec::from_iter(expected.histogram.buckets()));
        assert_eq!(
            (sum.min_ns, sum.stddev_ns(), sum.percentile_ns(95.0)),
            (expected.min_ns, expected.stddev_ns(), expected.percentile_ns(95.0))
        );
    }

    #[test]
    fn a_table_conserves_totals_and_the_difference_of_its_states_is_exact(
        room in 1..40_usize,
        commands in 1..30_u64,
        intervals in collection::vec(collection::vec((0..30_u64, 0..2_u8, 0..9_u8, 1..9_usize), 0..40), 1..12),
    ) {
        let mut table = live(room);
        for (time_ns, events) in (1..).zip(intervals) {
            let list = events.iter().map(|&(id, service, database, calls)| {
                let mut group = group(id % commands, &format!("{service}/{database}"), &vec![1000 * id; calls]);
                (group.stats.first_seen_ns, group.stats.last_seen_ns) = (time_ns, time_ns);
                group
            });
            let (before, sent) = (table.groups().clone(), Groups { list: list.collect(), ..Groups::default() });
            let admitted = add(&mut table, sent.list.clone());
            let added = table.groups().since(&before);
            assert!(table.groups().list.len() <= room);
            assert_eq!((admitted.totals(), added.totals()), (sent.totals(), sent.totals()));
            // A command that is in the table has all of its new calls, whatever became of its groups.
            let mut expected = calls_by(&sent, fingerprint);
            expected.retain(|id, _| table.groups().list.iter().any(|group| fingerprint(group) == *id));
            assert_eq!(calls_by(&added, fingerprint), expected);
            assert!(commands as usize > room - room / 8 || table.evicted == 0);
        }
    }
}

fn calls_with(groups: &Groups, id: u64, detail: Dimension) -> BTreeMap<String, u64> {
    let mut flat = groups.clone();
    flat.flatten();
    flat.list.retain(|group| fingerprint(group) == id);
    calls_by(&flat, |group| group.dimensions().get(detail).to_owned())
}

#[test]
fn a_detail_with_endless_values_folds_and_harms_no_other_detail_command_or_label() {
    let (mut table, request) = (live(3), Dimension::named("request").unwrap());
    for round in 0..40 {
        let flood = (0..500).map(|number| {
            let details = format!(
                "s///application=a{}/route=r{}/request={round}.{number}",
                number % 2,
                number % 50
            );
            group(1, &details, &[1000])
        });
        let quiet = [
            group(2, &format!("s///route=once{round}"), &[5]),
            group(1, "t///request=kept", &[5]),
        ];
        add(&mut table, flood.chain(quiet));
    }
    let groups = table.groups();
    assert_eq!(
        (
            groups.list.len(),
            groups.other_totals().calls,
            groups.totals().calls
        ),
        (3, 0, 20_080)
    );
    assert!(
        groups
            .list
            .iter()
            .all(|group| group.parts().len() <= super::parts::MAX_PARTS)
    );
    let applications =
        [("", 40), ("a0", 10_000), ("a1", 10_000)].map(|(name, calls)| (name.into(), calls));
    assert_eq!(
        calls_with(groups, 1, Dimension::Application),
        applications.into()
    );
    assert!(
        (0..50).all(|route| calls_with(groups, 1, Dimension::Route)[&format!("r{route}")] == 400)
    );
    assert_eq!(calls_with(groups, 1, request)["kept"], 40);
    assert!(calls_with(groups, 1, request)[FOLDED] > 19_000);
    assert_eq!(
        calls_with(groups, 2, Dimension::Route)
            .into_values()
            .collect::<Vec<_>>(),
        [1; 40]
    );
}

#[test]
fn when_all_parts_are_too_many_those_of_the_most_split_groups_go_and_differences_stay_exact() {
    let (mut table, mut before) = (live(100), Groups::default());
    for round in 0..6 {
        let flood = (0..100 * 40)
            .map(|number| group(1 + number % 99, &format!("///route={round}.{number}"), &[9]));
        let steady = (0..100).map(|id| group(id, "///route=hot", &[9; 30]));
        add(
            &mut table,
            steady.chain(flood).chain([group(0, "///route=rare", &[1])]),
        );
        let mut now = table.groups().clone();
        now.flatten();
        assert!(now.list.len() <= 1024, "{}", now.list.len());
        let added = now.since(&before);
        assert_eq!(added.totals().calls, 7001);
        assert!((0..100).all(|id| calls_with(&added, id, Dimension::Route)["hot"] == 30));
        before = now;
    }
    assert_eq!(calls_with(table.groups(), 0, Dimension::Route)["rare"], 6);
}

#[test]
fn requests_stay_apart_from_statements_when_their_groups_are_evicted() {
    let mut table = live(2);
    let requests = (0..5).map(|id| group(id, "///dialect=http", &[100]));
    add(
        &mut table,
        requests.chain((5..9).map(|id| group(id, "///dialect=postgres", &[7]))),
    );
    let totals = table.groups().totals();
    assert!(table.groups().other_totals().is_mixed());
    assert_eq!(
        (
            totals.requests.calls,
            totals.requests.total_ns,
            totals.statements().total_ns
        ),
        (5, 500, 28)
    );
}

#[test]
fn a_flood_of_routes_reaches_history_folded_and_a_busy_or_slow_new_route_stays_exact() {
    let (groups, bytes) = (100, 1 << 20);
    let mut table = LiveTable::resume(Groups::default(), Limits { groups, bytes }, Arc::default());
    let of_route =
        |route: &str, durations: &[u64]| group(1, &format!("///route={route}"), durations);
    for round in 0..5 {
        let mut interval = Interval::default();
        let list = &mut interval.groups.list;
        list.extend((0..5000).map(|number| of_route(&format!("{round}-{number}"), &[1000])));
        if round > 1 {
            list.extend([of_route("busy", &[1000; 3]), of_route("slow", &[90_000])]);
        }
        let (totals, admitted) = (interval.groups.totals(), table.add(interval));
        assert_eq!(admitted.totals(), totals);
        assert_eq!(admitted.list.len() < 300, round > 0);
    }
    let parts = table.groups().list[0].parts();
    let calls = |route| {
        let found = parts
            .iter()
            .find(|part| part.dimensions().get(Dimension::Route) == route);
        found.map(|part| part.stats.calls)
    };
    assert_eq!([calls("busy"), calls("slow")], [Some(9), Some(3)]);
    assert_eq!(
        parts.iter().map(|part| part.stats.calls).sum::<u64>(),
        25_012
    );
}

#[test]
fn a_flood_in_one_command_folds_no_route_of_another_whose_own_flood_is_over() {
    let mut table = live(100);
    let flood =
        |id, round| (0..5000).map(move |n| group(id, &format!("///route={round}-{n}"), &[1000]));
    add(&mut table, flood(2, 0).take(257));
    let mut pause = Interval::default();
    pause.range.until_ns = 60 * crate::sys::clock::SECOND;
    table.add(pause);
    add(&mut table, flood(1, 0));
    let new = group(2, "///route=new", &[1000]);
    let admitted = add(&mut table, flood(1, 1).chain([new.clone()]));
    assert!(admitted.list.len() < 300 && admitted.list.contains(&new));
}
