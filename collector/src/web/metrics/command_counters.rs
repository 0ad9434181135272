//! The figures of a set of events that can be added and subtracted.

use serde::{Deserialize, Serialize};

use crate::model::Stats;

/// Bounds are powers of two seconds, from 31 µs to 32 s. Each is also a bound of the collector's
/// histogram, so the counts are exact.
const FIRST_POWER: i32 = -15;
const BOUNDS: usize = 21;
const BUCKETS_PER_POWER: i32 = 16;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct CommandCounters {
    /// Not cumulative. The last holds what is over every bound.
    buckets: [u64; BOUNDS + 1],
    pub errors: u64,
    pub rows: u64,
    pub total_ns: u128,
}

impl CommandCounters {
    pub fn of(stats: &Stats) -> Self {
        let mut buckets = [0_u64; BOUNDS + 1];
        for bucket in stats.histogram.buckets() {
            let power = (bucket.index + BUCKETS_PER_POWER - 1).div_euclid(BUCKETS_PER_POWER);
            let count = &mut buckets[(power - FIRST_POWER).clamp(0, BOUNDS as i32) as usize];
            *count = count.saturating_add(bucket.count);
        }
        Self {
            buckets,
            errors: stats.errors(),
            rows: stats.rows,
            total_ns: stats.total_ns,
        }
    }

    pub fn calls(&self) -> u64 {
        self.buckets.into_iter().fold(0, u64::saturating_add)
    }

    /// Each bound in seconds, with the calls that took no longer. The infinite one is left out.
    pub fn cumulative(&self) -> impl Iterator<Item = (f64, u64)> {
        let bounds = (FIRST_POWER..).map(|power| 2_f64.powi(power)).take(BOUNDS);
        bounds.zip(self.buckets.into_iter().scan(0_u64, |sum, count| {
            *sum = sum.saturating_add(count);
            Some(*sum)
        }))
    }

    pub fn add(&mut self, other: &Self) {
        *self = self.with(other, u64::saturating_add, u128::saturating_add);
    }

    /// By how much each figure exceeds that of `earlier`, if it does.
    pub fn over(&self, earlier: &Self) -> Self {
        self.with(earlier, u64::saturating_sub, u128::saturating_sub)
    }

    fn with(&self, other: &Self, count: fn(u64, u64) -> u64, time: fn(u128, u128) -> u128) -> Self {
        Self {
            buckets: std::array::from_fn(|at| count(self.buckets[at], other.buckets[at])),
            errors: count(self.errors, other.errors),
            rows: count(self.rows, other.rows),
            total_ns: time(self.total_ns, other.total_ns),
        }
    }
}
