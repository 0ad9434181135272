//! The counters, under snapshots and a clock that the test makes.

use std::collections::BTreeMap;

use proptest::prelude::{any, proptest};
use proptest::test_runner::{Config, RngSeed};

use super::ranking::PERIOD;
use super::state::State;
use super::text::Exposition;
use crate::model::{Dimension, Group, tests::group};
use crate::store::snapshot::Snapshot;

const CAP: usize = 3;

/// A collector, and the state of a server that follows it.
#[derive(Default)]
struct Fixture {
    snapshot: Snapshot,
    state: State,
    now: u64,
}

impl Fixture {
    fn run(&mut self, command: u64, user: u64, duration_ns: u64) {
        self.snapshot.status.collector.taken_ns += 1;
        self.snapshot.status.ledger.total.counted += 1;
        let (groups, new) = (
            &mut self.snapshot.groups.list,
            group(command, &format!("//{user}"), &[]),
        );
        let at = (groups.iter().position(|known| known.key() == new.key())).unwrap_or_else(|| {
            groups.push(new);
            groups.len() - 1
        });
        let stats = &mut groups[at].stats;
        stats.record(duration_ns, 1, self.snapshot.status.collector.taken_ns, 0);
        stats.histogram.record(duration_ns);
        stats.add_wait(format!("wait {command}").as_bytes(), 1_000_000_000);
        stats.add_errors(format!("code {command}").as_bytes(), 1);
        stats.add_counter(0, b"reads", 1);
    }

    /// Takes out the groups of the command at this position.
    fn take(&mut self, at: usize) -> Vec<Group> {
        let groups = &mut self.snapshot.groups.list;
        let id = groups.get(at).map(|group| group.command().id);
        groups
            .extract_if(.., |group| Some(group.command().id) == id)
            .collect()
    }

    fn evict(&mut self, at: usize) {
        for group in self.take(at) {
            self.snapshot.groups.add_other(&group.stats, false);
        }
    }

    fn fold(&mut self, at: usize) {
        let sum = self.take(at).into_iter().reduce(|mut sum, group| {
            sum.merge(&group);
            sum
        });
        self.snapshot.groups.list.extend(sum.map(|sum| {
            let dimensions = sum
                .dimensions()
                .folded(&[Dimension::User].into_iter().collect());
            sum.with_dimensions(dimensions.into())
        }));
    }

    /// Goes back to `older`, as a new process.
    fn crash(&mut self, older: &Snapshot) {
        let now = self.snapshot.status.collector.taken_ns + 1;
        self.snapshot = older.clone();
        let collector = &mut self.snapshot.status.collector;
        (collector.started_ns, collector.taken_ns) = (now, now);
    }

    fn reset(&mut self) {
        let mut collector = std::mem::take(&mut self.snapshot).status.collector;
        collector.taken_ns += 1;
        (collector.since_ns, collector.resets) = (collector.taken_ns, collector.resets + 1);
        self.snapshot.status.collector = collector;
    }

    fn restart_server(&mut self) {
        self.state = serde_json::from_slice(&serde_json::to_vec(&self.state).unwrap()).unwrap();
    }

    fn scrape(&mut self) -> BTreeMap<String, f64> {
        self.now += PERIOD;
        self.state
            .advance(&self.snapshot.status, &self.snapshot.groups, CAP, self.now);
        let mut out = Exposition::default();
        self.state.write(&mut out);
        let sample = |line: &str| {
            let (series, value) = line.rsplit_once(' ').unwrap();
            (series.to_owned(), value.parse().unwrap())
        };
        let text = out.finish();
        let samples = text.lines().filter(|line| !line.starts_with('#'));
        samples.map(sample).collect()
    }

    /// The calls of each command that has a series.
    fn members(&mut self) -> BTreeMap<u64, f64> {
        let member = |(series, calls): (String, f64)| {
            let rest = series.strip_prefix("cmdstat_command_calls_total{fingerprint=\"")?;
            Some((u64::from_str_radix(&rest[..16], 16).ok()?, calls))
        };
        self.scrape().into_iter().filter_map(member).collect()
    }
}

fn crowded() -> Fixture {
    let mut fixture = Fixture::default();
    (1..=4).for_each(|command| fixture.run(command, 0, 1000 / command));
    assert_eq!(fixture.members(), [(1, 1.0), (2, 1.0), (3, 1.0)].into());
    fixture
}

#[test]
fn a_command_that_stays_costly_takes_the_idlest_place_and_starts_from_zero() {
    let mut fixture = crowded();
    let mut period = || {
        [1, 3, 4]
            .into_iter()
            .for_each(|command| fixture.run(command, 0, 500));
        fixture.members()
    };
    assert_eq!(period(), [(1, 2.0), (2, 1.0), (3, 2.0)].into());
    assert_eq!(period(), [(1, 3.0), (3, 3.0), (4, 0.0)].into());
    assert_eq!(period(), [(1, 4.0), (3, 4.0), (4, 1.0)].into());
}

#[test]
fn commands_that_come_once_start_no_series() {
    let mut fixture = crowded();
    for command in 10..30 {
        fixture.run(command, 0, 1_000_000_000);
        assert_eq!(Vec::from_iter(fixture.members().into_keys()), [1, 2, 3]);
    }
}

#[test]
fn a_group_that_a_crash_brings_back_is_not_counted_again() {
    let mut fixture = crowded();
    let older = fixture.snapshot.clone();
    fixture.evict(0);
    fixture.run(2, 0, 5);
    fixture.scrape();
    fixture.crash(&older);
    assert_eq!(fixture.members(), [(1, 1.0), (2, 2.0), (3, 1.0)].into());
}

#[test]
fn waits_beyond_the_cap_are_other_and_take_the_places_of_those_that_are_gone() {
    let mut fixture = Fixture::default();
    let waits = |fixture: &mut Fixture| {
        let mut samples = fixture.scrape();
        samples
            .retain(|series, _| series.starts_with("cmdstat_wait_seconds_total{kind=\"statement"));
        samples
    };
    let of =
        |wait: &str| format!("cmdstat_wait_seconds_total{{kind=\"statement\",wait=\"{wait}\"}}");
    (0..150).for_each(|command| fixture.run(command, 0, 1));
    let first = waits(&mut fixture);
    assert_eq!((first.len(), first[&of("(other)")]), (101, 50.0));

    fixture.reset();
    fixture.run(999, 0, 1);
    let after = [(of("(other)"), 50.0), (of("wait 999"), 1.0)];
    assert_eq!(waits(&mut fixture), after.into());
}

#[test]
fn folding_one_database_takes_no_calls_from_another() {
    let mut fixture = Fixture::default();
    let mut scrape = |databases: [(&str, u64); 2]| {
        let groups = databases.map(|(database, calls)| {
            let mut group = group(1, &format!("shop/{database}/"), &[]);
            group.stats.calls = calls;
            group
        });
        fixture.snapshot.groups.list = groups.into();
        fixture.scrape()
    };
    scrape([("main", 10), ("rare", 5)]);
    let samples = scrape([("main", 13), ("(other)", 5)]);
    let main = r#"cmdstat_database_calls_total{kind="statement",service="shop",database="main"}"#;
    assert_eq!(samples[main], 13.0);
}

fn seeded() -> Config {
    Config {
        cases: 60,
        rng_seed: RngSeed::Fixed(7),
        failure_persistence: None,
        ..Config::default()
    }
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn no_series_falls_and_each_event_is_in_one(
        steps in proptest::collection::vec((0..40_u8, 0..7_u64, 0..2_u64), 200),
        crashes in any::<bool>(),
    ) {
        let mut fixture = Fixture::default();
        let (mut older, mut ran) = (fixture.snapshot.clone(), [0.0; 7]);
        let mut last = BTreeMap::<String, f64>::new();
        for (kind, command, user) in steps.into_iter().chain([(0, 0, 0)]) {
            // What no scrape saw before a reset cannot be counted.
            if kind < 6 {
                let samples = fixture.scrape();
                assert!(samples.keys().filter(|series| series.contains("command_calls_")).count() <= CAP + 2);
                for (series, value) in samples {
                    let before = last.insert(series.clone(), value).unwrap_or(0.0);
                    assert!(value >= before, "{series} fell");
                }
            }
            match kind {
                0..5 => {}
                5 => {
                    fixture.reset();
                    older = fixture.snapshot.clone();
                }
                6..10 => fixture.evict(command as usize),
                13..16 => fixture.fold(command as usize),
                10 => fixture.restart_server(),
                11 => older = fixture.snapshot.clone(),
                12 if crashes => fixture.crash(&older),
                _ => {
                    fixture.run(command, user, 40_000 << (2 * command));
                    ran[command as usize] += 1.0;
                }
            }
        }
        let calls = |fingerprint: String| -> f64 {
            let start = format!("cmdstat_command_calls_total{{fingerprint=\"{fingerprint}");
            last.iter().filter(|sample| sample.0.starts_with(&start)).map(|sample| sample.1).sum()
        };
        for (command, ran) in ran.iter().enumerate() {
            assert!(calls(format!("{command:016x}")) <= *ran);
        }
        let sum = |name: &str| -> f64 {
            let start = format!("cmdstat_{name}_total{{");
            last.iter().filter(|sample| sample.0.starts_with(&start)).map(|sample| sample.1).sum()
        };
        let sums = ["database_calls", "database_errors", "wait_seconds", "errors", "resources"].map(sum);
        for counted in [calls(String::new()), last["cmdstat_events_total"]].into_iter().chain(sums) {
            let ran: f64 = ran.iter().sum();
            assert!(counted == ran || (crashes && counted < ran), "{counted} of {ran}");
        }
    }
}
