//! The figures of a group, against plain computations.

mod seeded;

use cmdstat_protocol::snapshot::Stats;
use proptest::collection::vec;
use proptest::prelude::Strategy;
use proptest::proptest;

fn stats_of(durations: &[u64]) -> Stats {
    let mut stats = Stats::default();
    for &duration in durations {
        stats.record(duration, 2, duration);
        stats.histogram.record(duration);
    }
    stats
}

/// From a microsecond to ten hours, evenly on a logarithmic scale.
fn durations() -> impl Strategy<Value = Vec<u64>> {
    vec(
        (3.0..13.56_f64).prop_map(|power| 10_f64.powf(power) as u64),
        1..300,
    )
}

#[test]
fn the_deviation_of_long_and_nearly_equal_durations_is_exact() {
    for base in [3_600_000_000_000, u64::MAX - 9] {
        let stats = stats_of(&[2, 4, 4, 4, 5, 5, 7, 9].map(|n| base + n).repeat(1000));
        assert_eq!(stats.stddev_ns(), 2.0);
        assert_eq!(stats.total_ns, 8000 * (u128::from(base) + 5));
    }
}

#[test]
fn buckets_are_those_of_prometheus() {
    let index = |ns: u64| stats_of(&[ns]).histogram.buckets().next().unwrap().index;
    assert_eq!(
        [1_000_000_000, 1_000_000_001, 2_000_000_000, 500_000_000].map(index),
        [0, 1, 16, -16]
    );
    assert_eq!([0, 1, u64::MAX].map(index), [-478, -478, 546]);
    // Both sides of every bound that a float can place to the nanosecond.
    for bucket in -400..200 {
        let bound = (1e9 * (f64::from(bucket) / 16.0).exp2()) as u64;
        assert_eq!((index(bound), index(bound + 1)), (bucket, bucket + 1));
    }
}

#[test]
fn no_events_give_zeroes() {
    let none = Stats::default();
    assert_eq!(
        [none.mean_ns(), none.stddev_ns(), none.percentile_ns(50.0)],
        [0.0; 3]
    );
}

#[test]
fn error_codes_and_counters_are_bounded_and_their_overflow_is_counted() {
    let mut stats = stats_of(&[1]);
    for n in 0..100 {
        stats.add_errors(format!("E{n}").as_bytes(), 1);
        stats.add_counter(0, format!("c{n}").as_bytes(), 5);
    }
    assert_eq!((stats.errors, stats.errors_by_code.len()), (100, 33));
    assert_eq!(stats.errors_by_code[32], ("(other)".into(), 68));
    assert_eq!((stats.counters.len(), stats.counters_omitted), (32, 68));
}

proptest! {
    #![proptest_config(seeded::config())]

    #[test]
    fn figures_agree_with_a_plain_computation(mut durations in durations()) {
        let stats = stats_of(&durations);
        durations.sort_unstable();
        let count = durations.len();
        assert_eq!((stats.min_ns, stats.max_ns), (durations[0], durations[count - 1]));
        assert_eq!(stats.total_ns, durations.iter().map(|&ns| u128::from(ns)).sum::<u128>());
        let squares = durations.iter().map(|&ns| (ns as f64 - stats.mean_ns()).powi(2));
        let deviation = (squares.sum::<f64>() / count as f64).sqrt();
        assert!((stats.stddev_ns() - deviation).abs() <= deviation * 1e-9);
        for percent in [1, 50, 95, 99, 100] {
            let exact = durations[(percent * count).div_ceil(100) - 1] as f64;
            assert!((stats.percentile_ns(percent as f64) / exact - 1.0).abs() < 0.022);
        }
    }

    #[test]
    fn merging_equals_counting_together(first in durations(), second in durations()) {
        let mut merged = Stats::default();
        merged.merge(&stats_of(&first));
        merged.merge(&Stats::default());
        merged.merge(&stats_of(&second));
        assert_eq!(merged, stats_of(&[first, second].concat()));
    }
}
