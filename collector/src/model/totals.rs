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
    /// The part of all this that is requests. Their time holds that of their statements, so a
    /// view for people shows [`statements`](Self::statements) and requests apart.
    #[serde(skip_serializing_if = "Requests::is_empty")]
    pub requests: Requests,
}

/// The totals of HTTP requests.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Requests {
    pub calls: u64,
    pub errors: u64,
    #[serde(rename = "total_ms", serialize_with = "serialize_millis")]
    pub total_ns: u128,
}

impl Requests {
    pub fn is_empty(&self) -> bool {
        self.calls == 0
    }
}

impl From<Requests> for Totals {
    fn from(requests: Requests) -> Self {
        Self {
            calls: requests.calls,
            errors: requests.errors,
            total_ns: requests.total_ns,
            requests,
            ..Self::default()
        }
    }
}

impl Totals {
    pub fn of(stats: &Stats, nested: bool) -> Self {
        Self {
            calls: stats.calls,
            nested_calls: if nested { stats.calls } else { 0 },
            errors: stats.errors(),
            rows: stats.rows,
            total_ns: if nested { 0 } else { stats.total_ns },
            requests: Requests::default(),
        }
    }

    /// The totals of `stats`, whose events are all requests if `are_requests`.
    pub fn of_kind(stats: &Stats, nested: bool, are_requests: bool) -> Self {
        let mut totals = Self::of(stats, nested);
        if are_requests && !nested {
            totals.requests = Requests {
                calls: totals.calls,
                errors: totals.errors,
                total_ns: totals.total_ns,
            };
        }
        totals
    }

    /// All but the requests.
    pub fn statements(self) -> Self {
        self.minus(self.requests.into())
    }

    /// What a request's share, or a statement's, is a share of.
    pub fn of_same_kind(self, is_request: bool) -> Self {
        match is_request {
            true => self.requests.into(),
            false => self.statements(),
        }
    }

    /// Whether there are both requests and statements.
    pub fn is_mixed(self) -> bool {
        (1..self.calls).contains(&self.requests.calls)
    }

    /// For a view that has room for one total: the statements, unless all are requests.
    pub fn main(self) -> Self {
        if self.is_mixed() {
            self.statements()
        } else {
            self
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
            requests: Requests {
                calls: count(self.requests.calls, other.requests.calls),
                errors: count(self.requests.errors, other.requests.errors),
                total_ns: ns(self.requests.total_ns, other.requests.total_ns),
            },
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
