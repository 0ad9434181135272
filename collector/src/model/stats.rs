//! The figures of a set of events. All are integers, so they merge and subtract without error.

use std::hint::select_unpredictable;

use cmdstat_protocol::snapshot::{self, add_named};
use compact_str::CompactString;
use smallstr::SmallString;

use super::{FOLDED, Histogram};
use crate::sys::clock::{MILLISECOND, SECOND};
use crate::sys::{prefetch, prefetch_whole};

/// The most error codes, the most counters and the most waits in one [`Stats`].
const MAX_NAMES: usize = 32;
/// Stands for the wait of a command that waited for nothing.
pub const CPU: &str = "CPU";
const LONG_RUN: u64 = SECOND;
/// If samples have found so much more time than the finished calls took, a long run is under way.
const STILL_RUNNING: u64 = 300 * MILLISECOND;
/// What the allocator takes for a small block beyond its contents.
const BLOCK: usize = 24;

/// The figures of a set of events, as `docs/reference/snapshot.md` defines them.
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

/// Sums by name.
pub type NamedSums = Vec<(CompactString, u64)>;

/// The figures that many groups lack.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Extras {
    pub errors: u64,
    /// Codes that found no room are summed under [`FOLDED`].
    pub errors_by_code: NamedSums,
    pub counters: NamedSums,
    /// How often a value was left out because its counter's name found no room.
    pub counters_omitted: u64,
    pub slowest: RunTexts,
    /// The nanoseconds that samples found the command running, by what it waited for. They count
    /// when they are taken, so there can be some with no call.
    pub waits: NamedSums,
}

/// Where the slowest event came from. A text that is not known is empty.
#[derive(Clone, Debug, PartialEq)]
pub struct RunTexts {
    pub route: Box<str>,
    pub controller: Box<str>,
    /// One of the usual 55 bytes lies in place, since every group may get a new one in each interval.
    pub traceparent: SmallString<[u8; 64]>,
    /// The start of its raw text, if the collector kept literals.
    pub text: Box<str>,
}

// `SmallString` has no default at this length.
impl Default for RunTexts {
    #[inline]
    fn default() -> Self {
        Self {
            route: Box::default(),
            controller: Box::default(),
            traceparent: SmallString::new(),
            text: Box::default(),
        }
    }
}

impl Extras {
    /// Whether all are as by default.
    #[inline]
    fn is_empty(&self) -> bool {
        let Self {
            errors,
            errors_by_code,
            counters,
            counters_omitted,
            slowest,
            waits,
        } = self;
        errors | counters_omitted == 0
            && [errors_by_code, counters, waits]
                .iter()
                .all(|sums| sums.is_empty())
            && slowest.is_empty()
    }
}

impl RunTexts {
    /// In `text`, this stands between the command and its bind parameters, if it has any.
    pub const BEFORE_PARAMETERS: &str = "\n-- cmdstat parameters: ";

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.all().iter().all(|text| text.is_empty())
    }

    /// In the order in which a snapshot has them.
    #[inline(always)]
    pub fn all(&self) -> [&str; 4] {
        [&self.route, &self.controller, &self.traceparent, &self.text]
    }

    /// The command as it ran, and its bind parameters. Each is empty if it is not known.
    pub fn command_and_parameters(&self) -> (&str, &str) {
        (self.text.split_once(Self::BEFORE_PARAMETERS)).unwrap_or((&self.text, ""))
    }
}

impl Stats {
    /// Whether there is neither a call nor a sample.
    #[inline(always)]
    pub fn is_empty(&self) -> bool {
        self.calls == 0 && (self.extras.as_ref()).is_none_or(|extras| extras.waits.is_empty())
    }

    /// The time that samples found the command running.
    #[inline]
    pub fn sampled_ns(&self) -> u64 {
        let waits = self.extras.iter().flat_map(|extras| &extras.waits);
        waits.fold(0, |sum, (_, ns)| sum.saturating_add(*ns))
    }

    /// Whether samples have seen a command of which some runs are too long to be put in the
    /// moment that they ended in.
    pub fn has_long_runs(&self) -> bool {
        self.max_ns >= LONG_RUN && self.sampled_ns() > 0
    }

    /// The time that a command ran within the stretch that these figures are of. That of its
    /// finished calls is exact, but comes late for a long run, so then samples stand in.
    /// `has_long_runs` is of all its figures.
    pub fn load_ns(&self, has_long_runs: bool) -> u128 {
        let sampled_ns = u128::from(self.sampled_ns());
        match has_long_runs || sampled_ns > self.total_ns.saturating_add(STILL_RUNNING.into()) {
            true => sampled_ns,
            false => self.total_ns,
        }
    }

    /// A counter's sum; 0 if there is no such counter.
    pub fn counter(&self, name: &str) -> u64 {
        sum_named(&self.extras().counters, name)
    }

    /// The calls that failed with this code.
    pub fn errors_with(&self, code: &str) -> u64 {
        let codes = self.extras().errors_by_code.iter();
        let same = codes.filter(|(known, _)| known.eq_ignore_ascii_case(code));
        same.fold(0, |sum, (_, calls)| sum.saturating_add(*calls))
    }

    /// The sampled time of one wait.
    pub fn waited_ns(&self, wait: &str) -> u64 {
        sum_named(&self.extras().waits, wait)
    }

    pub fn extras(&self) -> &Extras {
        static NONE: std::sync::LazyLock<Extras> = std::sync::LazyLock::new(Extras::default);
        self.extras.as_deref().unwrap_or_else(|| &NONE)
    }

    /// `None` if all are as by default.
    #[inline]
    pub fn any_extras(&self) -> Option<&Extras> {
        self.extras.as_deref()
    }

    #[inline]
    pub fn set_extras(&mut self, extras: Extras) {
        self.extras = (!extras.is_empty()).then(|| Box::new(extras));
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

    /// Whether an event of this duration would be the slowest so far.
    #[inline(always)]
    pub fn is_slowest(&self, duration_ns: u64) -> bool {
        (self.calls == 0) | (duration_ns > self.max_ns)
    }

    /// Counts one event, but for its histogram, error and counters. Returns whether it is the
    /// slowest so far, whose [texts](Self::set_slowest_texts) the caller must then replace.
    #[inline(always)]
    pub fn record(&mut self, duration_ns: u64, rows: u64, ended_ns: u64, pid: u32) -> bool {
        let is_slowest = self.widen([duration_ns; 2], [ended_ns; 2], (ended_ns, pid));
        self.calls += 1;
        self.rows = self.rows.saturating_add(rows);
        self.total_ns += u128::from(duration_ns);
        self.squares = self.squares.wrapping_add(u128::from(duration_ns).pow(2));
        is_slowest
    }

    /// Takes in the least and greatest duration and time, and the end and pid of the slowest event.
    /// Returns whether that is now the slowest here. It takes no branch, since none could be guessed.
    #[inline(always)]
    fn widen(
        &mut self,
        [min_ns, max_ns]: [u64; 2],
        [first_ns, last_ns]: [u64; 2],
        (ended_ns, pid): (u64, u32),
    ) -> bool {
        let (is_first, is_slowest) = (self.calls == 0, self.is_slowest(max_ns));
        let least = |known: u64, new: u64| select_unpredictable(is_first, new, known.min(new));
        self.min_ns = least(self.min_ns, min_ns);
        self.first_seen_ns = least(self.first_seen_ns, first_ns);
        self.last_seen_ns = self.last_seen_ns.max(last_ns);
        self.max_ns = select_unpredictable(is_slowest, max_ns, self.max_ns);
        self.slowest_ended_ns = select_unpredictable(is_slowest, ended_ns, self.slowest_ended_ns);
        self.slowest_pid = select_unpredictable(is_slowest, pid, self.slowest_pid);
        is_slowest
    }

    /// Says which event took `max_ns`.
    #[inline]
    pub fn set_slowest(&mut self, ended_ns: u64, pid: u32, texts: Option<RunTexts>) {
        (self.slowest_ended_ns, self.slowest_pid) = (ended_ns, pid);
        self.set_slowest_texts(texts.unwrap_or_default());
    }

    pub fn set_slowest_texts(&mut self, texts: RunTexts) {
        if self.extras.is_some() || !texts.is_empty() {
            self.extras.get_or_insert_default().slowest = texts;
            (self.extras).take_if(|extras| extras.is_empty());
        }
    }

    /// Forgets the slowest event's raw text, and returns whether there was one.
    #[inline]
    pub fn drop_literals(&mut self) -> bool {
        let found = (self.any_extras()).is_some_and(|extras| !extras.slowest.text.is_empty());
        if found {
            let (text, rest) = (Box::default(), self.extras().slowest.clone());
            self.set_slowest_texts(RunTexts { text, ..rest });
        }
        found
    }

    pub fn add_errors(&mut self, code: &[u8], count: u64) {
        let extras = self.extras.get_or_insert_default();
        extras.errors = extras.errors.saturating_add(count);
        add_or_fold(&mut extras.errors_by_code, code, count);
    }

    pub fn add_wait(&mut self, wait: &[u8], ns: u64) {
        if ns > 0 {
            add_or_fold(&mut self.extras.get_or_insert_default().waits, wait, ns);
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

    /// Adds to a counter of the collector's own, for which there is always room.
    pub(super) fn add_own_counter(&mut self, name: &str, value: u64) {
        let counters = &mut self.extras.get_or_insert_default().counters;
        add_named(counters, 0, name.as_bytes(), value, usize::MAX);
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
        let seen = [other.first_seen_ns, other.last_seen_ns];
        let slowest = (other.slowest_ended_ns, other.slowest_pid);
        let has_extras = self.extras.is_some() | other.extras.is_some();
        if other.calls > 0 && self.widen([other.min_ns, other.max_ns], seen, slowest) & has_extras {
            self.set_slowest_texts(other.extras().slowest.clone());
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
            (extras.waits.iter()).for_each(|(wait, ns)| self.add_wait(wait.as_bytes(), *ns));
        }
    }

    /// Whether these figures hold all events of `earlier`. They do not if their group was evicted
    /// in between and began again. A late event moves `first_seen_ns` back, never on.
    pub fn continues(&self, earlier: &Self) -> bool {
        let began_no_later = earlier.calls == 0 || self.first_seen_ns <= earlier.first_seen_ns;
        began_no_later && self.calls >= earlier.calls && self.sampled_ns() >= earlier.sampled_ns()
    }

    /// The events that an `earlier` state of these figures lacks. Extremes cannot be subtracted,
    /// so the least duration and the first time only bound those of the result, and the greatest
    /// duration may be up to a bucket's width too high.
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
        if self.max_ns == earlier.max_ns
            && let Some(longest) = added.histogram.buckets().last()
        {
            added.max_ns = added.max_ns.min(longest.upper_ns().ceil() as u64);
        }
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
        rises(&new.waits, &old.waits).for_each(|(wait, ns)| added.add_wait(wait, ns));
        added
    }

    /// Begins to fetch what the figures point to.
    #[inline(always)]
    pub fn prefetch(&self) {
        self.histogram.prefetch();
        if let Some(extras) = &self.extras {
            prefetch_whole(&**extras);
        }
    }

    /// Begins to fetch what that points to in turn.
    #[inline(always)]
    pub fn prefetch_extras(&self) {
        if let Some(extras) = &self.extras {
            prefetch_whole(&*extras.counters);
            prefetch(extras.slowest.route.as_ptr());
        }
    }

    /// The memory that the figures hold beyond their own size.
    #[inline]
    pub fn heap_size(&self) -> usize {
        let of_extras = |extras: &Extras| {
            let run = &extras.slowest;
            let names = extras.errors_by_code.capacity()
                + extras.counters.capacity()
                + extras.waits.capacity();
            // A name is as a rule within its entry, and never takes more than this beside it.
            (size_of::<Extras>() + 4 * BLOCK)
                + names * (size_of::<(CompactString, u64)>() + 2 * BLOCK)
                + (run.route.len() + run.controller.len() + run.text.len())
                + usize::from(run.traceparent.spilled()) * run.traceparent.len()
        };
        self.histogram.heap_size() + self.extras.as_deref().map_or(0, of_extras)
    }
}

fn sum_named(sums: &NamedSums, name: &str) -> u64 {
    let found = sums.iter().find(|(known, _)| known == name);
    found.map_or(0, |(_, sum)| *sum)
}

/// A name that finds no room is summed under [`FOLDED`].
fn add_or_fold(sums: &mut NamedSums, name: &[u8], value: u64) {
    if !add_named(sums, 0, name, value, MAX_NAMES) {
        add_named(sums, 0, FOLDED.as_bytes(), value, usize::MAX);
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
