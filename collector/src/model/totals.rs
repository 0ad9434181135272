//! The size of any part of the statistics.

use serde::Serialize;

use super::Stats;
use super::value::serialize_millis;

/// The sums that headings, footers and charts need, without a histogram.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Totals {
    pub calls: u64,
    /// The part of `calls` that ran inside other commands.
    pub nested_calls: u64,
    pub errors: u64,
    pub rows: u64,
    /// Leaves out nested time, which is part of other commands' time.
    #[serde(rename = "total_ms", serialize_with = "serialize_millis")]
    pub total_ns: u128,
}

impl Totals {
    pub fn of(stats: &Stats, nested: bool) -> Self {
        Self {
            calls: stats.calls,
            nested_calls: if nested { stats.calls } else { 0 },
            errors: stats.errors(),
            rows: stats.rows,
            total_ns: if nested { 0 } else { stats.total_ns },
        }
    }

    pub fn add(&mut self, other: Self) {
        *self = self.combine(other, u64::saturating_add, u128::saturating_add);
    }

    /// What is left without `part`.
    pub fn minus(self, part: Self) -> Self {
        self.combine(part, u64::saturating_sub, u128::saturating_sub)
    }

    #[inline]
    fn combine(self, other: Self, count: fn(u64, u64) -> u64, ns: fn(u128, u128) -> u128) -> Self {
        Self {
            calls: count(self.calls, other.calls),
            nested_calls: count(self.nested_calls, other.nested_calls),
            errors: count(self.errors, other.errors),
            rows: count(self.rows, other.rows),
            total_ns: ns(self.total_ns, other.total_ns),
        }
    }
}

impl std::iter::Sum for Totals {
    fn sum<I: Iterator<Item = Self>>(parts: I) -> Self {
        let mut sum = Self::default();
        parts.for_each(|part| sum.add(part));
        sum
    }
}
