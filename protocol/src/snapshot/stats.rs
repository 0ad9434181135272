//! The figures kept for a group. All are integers, so they merge without error.

use super::Histogram;

/// The most error codes in one [`Stats`]; further ones are counted under [`OTHER_CODES`].
const MAX_CODES: usize = 32;
const OTHER_CODES: &str = "(other)";
/// The most counter names in one [`Stats`].
const MAX_COUNTERS: usize = 32;

/// The figures of a set of events.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Stats {
    /// The sum of the durations.
    pub total_ns: u128,
    /// The sum of their squares, modulo 2^128.
    #[doc(hidden)]
    pub squares: u128,
    /// Events, the failed ones too.
    pub calls: u64,
    /// Rows returned or changed.
    pub rows: u64,
    /// The shortest duration.
    pub min_ns: u64,
    /// The longest duration.
    pub max_ns: u64,
    /// When the first event ended.
    pub first_seen_ns: u64,
    /// When the last event ended.
    pub last_seen_ns: u64,
    /// The durations.
    pub histogram: Histogram,
    /// Events that failed.
    pub errors: u64,
    /// Failures by code, for up to 32 codes; the rest are under `(other)`.
    pub errors_by_code: Vec<(String, u64)>,
    /// The sums of up to 32 named counters.
    pub counters: Vec<(String, u64)>,
    /// How often a value was left out because its counter's name found no room.
    pub counters_omitted: u64,
    /// The event that took `max_ns`.
    pub slowest: Run,
}

/// Where one event came from. A text that is not known is empty.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Run {
    /// When it ended.
    pub ended_ns: u64,
    /// Its backend's process.
    pub pid: u32,
    /// Its sqlcommenter tag `route`.
    pub route: Box<str>,
    /// Its sqlcommenter tag `controller`.
    pub controller: Box<str>,
    /// Its sqlcommenter tag `traceparent`.
    pub traceparent: Box<str>,
    /// The start of its raw text, if the collector ran with `--keep-literals`.
    pub text: Box<str>,
}

impl Stats {
    /// The mean duration; 0 if there are no events.
    pub fn mean_ns(&self) -> f64 {
        self.total_ns as f64 / self.calls.max(1) as f64
    }

    /// The population standard deviation of the durations.
    pub fn stddev_ns(&self) -> f64 {
        stddev_ns(self.calls, self.total_ns, self.squares)
    }

    /// The nearest-rank percentile, for `percent` from 0 to 100, within 2.2%.
    pub fn percentile_ns(&self, percent: f64) -> f64 {
        (self.histogram).percentile_ns(percent, self.min_ns, self.max_ns)
    }

    /// Adds the events of `other`, as if they had been counted here.
    pub fn merge(&mut self, other: &Self) {
        if other.calls == 0 {
            return;
        }
        if self.widen(other.min_ns, other.max_ns, other.first_seen_ns) {
            self.slowest.clone_from(&other.slowest);
        }
        self.last_seen_ns = self.last_seen_ns.max(other.last_seen_ns);
        self.calls = self.calls.saturating_add(other.calls);
        self.rows = self.rows.saturating_add(other.rows);
        self.total_ns = self.total_ns.saturating_add(other.total_ns);
        self.squares = self.squares.wrapping_add(other.squares);
        self.histogram.merge(&other.histogram);
        for (code, count) in &other.errors_by_code {
            self.add_errors(code.as_bytes(), *count);
        }
        for (hint, (name, value)) in other.counters.iter().enumerate() {
            self.add_counter(hint, name.as_bytes(), *value);
        }
        self.counters_omitted = self.counters_omitted.saturating_add(other.counters_omitted);
    }

    /// Counts one event, all but its place in the histogram, its error and its counters.
    /// Returns whether it is the slowest so far; the caller then fills in `slowest`.
    #[doc(hidden)]
    #[inline]
    pub fn record(&mut self, duration_ns: u64, rows: u64, ended_ns: u64) -> bool {
        let slowest = self.widen(duration_ns, duration_ns, ended_ns);
        self.last_seen_ns = self.last_seen_ns.max(ended_ns);
        self.calls += 1;
        self.rows = self.rows.saturating_add(rows);
        self.total_ns += u128::from(duration_ns);
        self.squares = self.squares.wrapping_add(u128::from(duration_ns).pow(2));
        slowest
    }

    #[inline]
    fn widen(&mut self, min_ns: u64, max_ns: u64, first_seen_ns: u64) -> bool {
        if self.calls == 0 {
            (self.min_ns, self.max_ns, self.first_seen_ns) = (min_ns, max_ns, first_seen_ns);
            return true;
        }
        let slowest = max_ns > self.max_ns;
        self.min_ns = self.min_ns.min(min_ns);
        self.max_ns = self.max_ns.max(max_ns);
        self.first_seen_ns = self.first_seen_ns.min(first_seen_ns);
        slowest
    }

    /// Counts failures.
    #[doc(hidden)]
    pub fn add_errors(&mut self, code: &[u8], count: u64) {
        self.errors = self.errors.saturating_add(count);
        if !add_named(&mut self.errors_by_code, 0, code, count, MAX_CODES) {
            let rest = OTHER_CODES.as_bytes();
            add_named(&mut self.errors_by_code, 0, rest, count, usize::MAX);
        }
    }

    /// Adds to a counter that is likely at `hint`.
    #[doc(hidden)]
    pub fn add_counter(&mut self, hint: usize, name: &[u8], value: u64) {
        if !add_named(&mut self.counters, hint, name, value, MAX_COUNTERS) {
            self.counters_omitted = self.counters_omitted.saturating_add(1);
        }
    }
}

/// The population standard deviation of so many durations, from their sum and that of their squares.
#[doc(hidden)]
pub fn stddev_ns(calls: u64, total_ns: u128, squares: u128) -> f64 {
    let calls = u128::from(calls.max(1));
    let (mean, rest) = (total_ns / calls, total_ns % calls);
    // The squares about the whole part of the mean. The subtraction is what ruins this
    // formula in floating point; in integers it is exact, even if `squares` has wrapped.
    let shift = mean.wrapping_mul(total_ns.wrapping_add(rest));
    let spread = squares.wrapping_sub(shift);
    let fraction = rest as f64 / calls as f64;
    (spread as f64 / calls as f64 - fraction * fraction)
        .max(0.0)
        .sqrt()
}

/// Adds to the sum of this name, which is looked for first at `hint`. Returns false if the name
/// is new and there are `limit` names already.
#[doc(hidden)]
#[inline]
pub fn add_named<Name: AsRef<str> + for<'a> From<&'a str>>(
    sums: &mut Vec<(Name, u64)>,
    hint: usize,
    name: &[u8],
    value: u64,
    limit: usize,
) -> bool {
    let at = match sums.get(hint) {
        Some((known, _)) if known.as_ref().as_bytes() == name => hint,
        _ => {
            let name = String::from_utf8_lossy(name);
            match sums.iter().position(|(known, _)| known.as_ref() == name) {
                Some(at) => at,
                None if sums.len() >= limit => return false,
                None => {
                    sums.push((Name::from(&name), 0));
                    sums.len() - 1
                }
            }
        }
    };
    sums[at].1 = sums[at].1.saturating_add(value);
    true
}
