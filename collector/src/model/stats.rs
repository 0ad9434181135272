//! The figures of a set of events. All are integers, so they merge and subtract without error.

use cmdstat_protocol::snapshot::{self, add_named};
use compact_str::CompactString;

use super::{FOLDED, Histogram};

/// The most error codes, and the most counter names, in one [`Stats`].
const MAX_NAMES: usize = 32;
/// What the allocator takes for a small block beyond its contents.
const BLOCK: usize = 24;

/// The figures of a set of events, as `docs/snapshot.md` defines them.
#[derive(Clone, Debug, Default, PartialEq)]
// What every event touches comes first, to share cache lines.
#[repr(C)]
pub struct Stats {
    pub total_ns: u128,
    /// The sum of the squared durations, modulo 2^128.
    pub squares: u128,
    pub calls: u64,
    pub rows: u64,
    pub min_ns: u64,
    pub max_ns: u64,
    pub first_seen_ns: u64,
    pub last_seen_ns: u64,
    pub histogram: Histogram,
    /// When the event that took `max_ns` ended, and in which process.
    pub slowest_ended_ns: u64,
    pub slowest_pid: u32,
    /// `None` stands for the default.
    extras: Option<Box<Extras>>,
}

/// The figures that many groups lack.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Extras {
    pub errors: u64,
    /// Codes that found no room are summed under [`FOLDED`].
    pub errors_by_code: Vec<(CompactString, u64)>,
    pub counters: Vec<(CompactString, u64)>,
    /// How often a value was left out because its counter's name found no room.
    pub counters_omitted: u64,
    pub slowest: RunTexts,
}

/// Where the slowest event came from. A text that is not known is empty.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct RunTexts {
    pub route: Box<str>,
    pub controller: Box<str>,
    pub traceparent: Box<str>,
    /// The start of its raw text, if the collector kept literals.
    pub text: Box<str>,
}

impl Stats {
    pub fn is_empty(&self) -> bool {
        self.calls == 0
    }

    pub fn extras(&self) -> &Extras {
        static NONE: std::sync::LazyLock<Extras> = std::sync::LazyLock::new(Extras::default);
        self.extras.as_deref().unwrap_or_else(|| &NONE)
    }

    pub fn set_extras(&mut self, extras: Extras) {
        self.extras = (extras != Extras::default()).then(|| Box::new(extras));
    }

    pub fn errors(&self) -> u64 {
        self.extras.as_ref().map_or(0, |extras| extras.errors)
    }

    /// 0 if there are no events.
    pub fn mean_ns(&self) -> f64 {
        self.total_ns as f64 / self.calls.max(1) as f64
    }

    /// The population standard deviation of the durations.
    pub fn stddev_ns(&self) -> f64 {
        snapshot::stddev_ns(self.calls, self.total_ns, self.squares)
    }

    /// The nearest-rank percentile, for `percent` from 0 to 100, within 2.2%.
    pub fn percentile_ns(&self, percent: f64) -> f64 {
        (self.histogram.expand()).percentile_ns(percent, self.min_ns, self.max_ns)
    }

    /// Counts one event, but for its histogram, error and counters. Returns whether it is the
    /// slowest so far, which the caller then describes with [`set_slowest`](Self::set_slowest).
    #[inline(always)]
    pub fn record(&mut self, duration_ns: u64, rows: u64, ended_ns: u64) -> bool {
        let slowest = self.widen([duration_ns; 2], [ended_ns; 2]);
        self.calls += 1;
        self.rows = self.rows.saturating_add(rows);
        self.total_ns += u128::from(duration_ns);
        self.squares = self.squares.wrapping_add(u128::from(duration_ns).pow(2));
        slowest
    }

    /// Takes in the least and greatest duration and time. Returns whether `max_ns` rose.
    #[inline(always)]
    fn widen(&mut self, [min_ns, max_ns]: [u64; 2], [first_ns, last_ns]: [u64; 2]) -> bool {
        let is_first = self.calls == 0;
        if is_first {
            (self.min_ns, self.max_ns, self.first_seen_ns) = (min_ns, max_ns, first_ns);
        }
        let slowest = is_first || max_ns > self.max_ns;
        (self.min_ns, self.max_ns) = (self.min_ns.min(min_ns), self.max_ns.max(max_ns));
        self.first_seen_ns = self.first_seen_ns.min(first_ns);
        self.last_seen_ns = self.last_seen_ns.max(last_ns);
        slowest
    }

    /// Says which event took `max_ns`.
    #[inline]
    pub fn set_slowest(&mut self, ended_ns: u64, pid: u32, texts: Option<RunTexts>) {
        (self.slowest_ended_ns, self.slowest_pid) = (ended_ns, pid);
        if texts.is_some() || self.extras.is_some() {
            self.set_slowest_texts(texts.unwrap_or_default());
        }
    }

    fn set_slowest_texts(&mut self, texts: RunTexts) {
        self.extras.get_or_insert_default().slowest = texts;
        (self.extras).take_if(|extras| **extras == Extras::default());
    }

    /// Forgets the slowest event's raw text, and returns whether there was one.
    pub fn drop_literals(&mut self) -> bool {
        let found = !self.extras().slowest.text.is_empty();
        if found {
            let (text, rest) = (Box::default(), self.extras().slowest.clone());
            self.set_slowest_texts(RunTexts { text, ..rest });
        }
        found
    }

    pub fn add_errors(&mut self, code: &[u8], count: u64) {
        let extras = self.extras.get_or_insert_default();
        extras.errors = extras.errors.saturating_add(count);
        if !add_named(&mut extras.errors_by_code, 0, code, count, MAX_NAMES) {
            let rest = FOLDED.as_bytes();
            add_named(&mut extras.errors_by_code, 0, rest, count, usize::MAX);
        }
    }

    /// Adds to a counter, which is looked for first at `hint`.
    #[inline]
    pub fn add_counter(&mut self, hint: usize, name: &[u8], value: u64) {
        let extras = self.extras.get_or_insert_default();
        if !add_named(&mut extras.counters, hint, name, value, MAX_NAMES) {
            self.omit_counters(1);
        }
    }

    /// Notes values of counters that were left out.
    pub fn omit_counters(&mut self, values: u64) {
        if values > 0 {
            let omitted = &mut self.extras.get_or_insert_default().counters_omitted;
            *omitted = omitted.saturating_add(values);
        }
    }

    /// Adds the events of `other`, as if they had been counted here.
    pub fn merge(&mut self, other: &Self) {
        if other.is_empty() {
            return;
        }
        let seen = [other.first_seen_ns, other.last_seen_ns];
        if self.widen([other.min_ns, other.max_ns], seen) {
            let texts = other.extras.as_ref().map(|extras| extras.slowest.clone());
            self.set_slowest(other.slowest_ended_ns, other.slowest_pid, texts);
        }
        self.calls = self.calls.saturating_add(other.calls);
        self.rows = self.rows.saturating_add(other.rows);
        self.total_ns = self.total_ns.saturating_add(other.total_ns);
        self.squares = self.squares.wrapping_add(other.squares);
        self.histogram.merge(&other.histogram);
        if let Some(extras) = &other.extras {
            for (code, count) in &extras.errors_by_code {
                self.add_errors(code.as_bytes(), *count);
            }
            for (hint, (name, value)) in extras.counters.iter().enumerate() {
                self.add_counter(hint, name.as_bytes(), *value);
            }
            self.omit_counters(extras.counters_omitted);
        }
    }

    /// Whether these figures hold all events of `earlier`. They do not if their group was evicted
    /// in between and began again. A late event moves `first_seen_ns` back, never on.
    pub fn continues(&self, earlier: &Self) -> bool {
        self.first_seen_ns <= earlier.first_seen_ns && self.calls >= earlier.calls
    }

    /// The events that an `earlier` state of these figures lacks. Extremes cannot be subtracted,
    /// so the least and greatest duration and the first time only bound those of the result.
    pub fn since(&self, earlier: &Self) -> Self {
        let mut added = Self {
            total_ns: self.total_ns.saturating_sub(earlier.total_ns),
            squares: self.squares.wrapping_sub(earlier.squares),
            calls: self.calls.saturating_sub(earlier.calls),
            rows: self.rows.saturating_sub(earlier.rows),
            histogram: self.histogram.since(&earlier.histogram),
            extras: None,
            ..*self
        };
        let (new, old) = (self.extras(), earlier.extras());
        let mut errors = new.errors.saturating_sub(old.errors);
        // Codes may have moved to `FOLDED` in between, so their rises can add up to too many.
        for (code, count) in rises(&new.errors_by_code, &old.errors_by_code) {
            added.add_errors(code, count.min(errors));
            errors = errors.saturating_sub(count);
        }
        for (name, value) in rises(&new.counters, &old.counters) {
            added.add_counter(0, name, value);
        }
        added.omit_counters(new.counters_omitted.saturating_sub(old.counters_omitted));
        added
    }

    /// The memory that the figures hold beyond their own size.
    #[inline]
    pub fn heap_size(&self) -> usize {
        let of_extras = |extras: &Extras| {
            let run = &extras.slowest;
            let names = extras.errors_by_code.capacity() + extras.counters.capacity();
            let texts = [&run.route, &run.controller, &run.traceparent, &run.text];
            // A name is as a rule within its entry, and never takes more than this beside it.
            (size_of::<Extras>() + 4 * BLOCK)
                + names * (size_of::<(CompactString, u64)>() + 2 * BLOCK)
                + texts.iter().map(|text| text.len()).sum::<usize>()
        };
        self.histogram.heap_size() + self.extras.as_deref().map_or(0, of_extras)
    }
}

/// The named sums that have risen, and by how much.
fn rises<'a>(
    new: &'a [(CompactString, u64)],
    old: &'a [(CompactString, u64)],
) -> impl Iterator<Item = (&'a [u8], u64)> {
    new.iter().filter_map(|(name, sum)| {
        let before = old.iter().find(|(known, _)| known == name);
        let rise = sum.saturating_sub(before.map_or(0, |(_, sum)| *sum));
        (rise > 0).then_some((name.as_bytes(), rise))
    })
}
