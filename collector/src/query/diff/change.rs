//! What became of each command.

use ahash::AHashMap;

use crate::model::{DimensionSet, Group, Stats};
use crate::query::{Dataset, Filter, Row, rows};
use crate::sys::clock::MILLISECOND;

use super::{Reason, Scale};

/// Calls or a mean that moved by less than this share have not changed.
const NOISE: f64 = 0.1;
/// Nor have those that moved by fewer standard errors than this, unless that cost much time.
const CHANCE: f64 = 3.0;
/// A change of more than this share of all the time before is not put down to chance.
const SIGNIFICANT_SHARE: f64 = 0.01;
/// A cause that makes up less than this share of both is not named.
const MINOR: f64 = 0.25;
/// A command that is new or gone with no more calls than this is a one-off.
const ONE_OFF: u64 = 2;
/// The time that a sample usually stands for.
const SAMPLE: u64 = 100 * MILLISECOND;
/// Less sampled time than this says little.
pub const FEW_SAMPLES: u64 = 3 * SAMPLE;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    New,
    Gone,
    Slower,
    Faster,
    MoreFrequent,
    LessFrequent,
    /// It is steady, but for its errors.
    Failing,
    /// Most of the time that it added is in calls that have not finished.
    Stalled,
    Steady,
}

impl Kind {
    pub fn name(self) -> &'static str {
        match self {
            Self::New => "new",
            Self::Gone => "gone",
            Self::Slower => "slower",
            Self::Faster => "faster",
            Self::MoreFrequent => "more frequent",
            Self::LessFrequent => "less frequent",
            Self::Failing => "failing",
            Self::Stalled => "stalled",
            Self::Steady => "steady",
        }
    }
}

pub struct Change<'a> {
    /// Before and after; at least one is there.
    rows: [Option<Row<'a>>; 2],
    pub kind: Kind,
    /// `calls`, `latency` or `both`, or else `errors` or `waits`; `None` if it is steady.
    pub cause: Option<&'static str>,
    /// The time that the change in calls added, at the mean of before.
    pub by_calls_ns: f64,
    /// The time that the change in the mean added, at the calls of after, and `unfinished_ns`.
    pub by_latency_ns: f64,
    /// The time of the calls that were still running at the end, as samples found it.
    pub unfinished_ns: f64,
    /// What its calls before are multiplied by.
    pub factor: f64,
    /// What lies behind the change, the weightiest first.
    pub reasons: Vec<Reason<'a>>,
    /// It is over a threshold.
    pub breach: bool,
}

/// What the figures before are compared as.
#[derive(Clone, Copy)]
pub struct Baseline {
    /// What their calls are multiplied by.
    pub factor: f64,
    /// The factor for requests, whose number does not follow that of their statements.
    pub request_factor: f64,
    /// The time of all statements, so scaled; that of the requests if there are only those.
    pub total_ns: f64,
}

impl Baseline {
    pub fn of(sides: &[Dataset; 2], scale: Scale) -> Self {
        let ratio = |size: fn(&Dataset) -> u64| {
            let [before, after] = sides.each_ref().map(size);
            (before.min(after) > 0).then(|| after as f64 / before as f64)
        };
        let (factor, request_factor) = match scale {
            Scale::Time => (
                ratio(|side| side.covered.len_ns().saturating_sub(side.down_ns)),
                None,
            ),
            Scale::Calls => (
                ratio(|side| side.totals.calls),
                ratio(|side| side.totals.requests.calls),
            ),
            Scale::None => (None, None),
        };
        let factor = factor.unwrap_or(1.0);
        Self {
            factor,
            request_factor: request_factor.unwrap_or(factor),
            total_ns: sides[0].totals.main().total_ns as f64 * factor,
        }
    }

    pub fn factor_of(self, is_request: bool) -> f64 {
        if is_request {
            self.request_factor
        } else {
            self.factor
        }
    }
}

/// The sampled time that a command's finished calls do not account for, if it is more than chance.
fn unfinished_ns(before: Option<&Stats>, after: &Stats) -> f64 {
    let sampled_ns = after.sampled_ns() as f64;
    if after.calls == 0 {
        return sampled_ns;
    }
    // Samples may always see more of a call than its duration covers, such as its commit.
    let usual_excess_ns = before.map_or(0.0, |stats| {
        (stats.sampled_ns() as f64 - stats.total_ns as f64).max(0.0) / stats.calls.max(1) as f64
    });
    let expected_ns = after.total_ns as f64 + usual_excess_ns * after.calls as f64;
    let by_chance_ns = (CHANCE * (expected_ns * SAMPLE as f64).sqrt()).max(NOISE * expected_ns);
    match sampled_ns - expected_ns {
        excess_ns if excess_ns > by_chance_ns + FEW_SAMPLES as f64 => excess_ns,
        _ => 0.0,
    }
}

/// What became of a command that ran on both sides, and the time that calls and latency added.
fn compare(before: &Stats, after: &Stats, baseline: Baseline) -> (Kind, f64, f64) {
    let (expected, calls) = (before.calls as f64 * baseline.factor, after.calls as f64);
    let (mean_before, mean) = (before.mean_ns(), after.mean_ns());
    let by_calls = (calls - expected) * mean_before;
    let by_latency = (mean - mean_before) * calls;

    let moved = |from: f64, to: f64, variance: f64, added_ns: f64| {
        let step = (to - from).abs();
        step > NOISE * from
            && (step > CHANCE * variance.sqrt()
                || added_ns.abs() > SIGNIFICANT_SHARE * baseline.total_ns)
    };
    // Calls are taken to arrive at random, so that a count's variance is the count.
    let of_calls = calls + expected * baseline.factor;
    let of_mean = |stats: &Stats| stats.stddev_ns().powi(2) / stats.calls as f64;
    let calls_moved = moved(expected, calls, of_calls, by_calls);
    let mean_moved = moved(
        mean_before,
        mean,
        of_mean(before) + of_mean(after),
        by_latency,
    );
    let is_latency = mean_moved && (!calls_moved || by_latency.abs() >= by_calls.abs());
    let kind = match (is_latency, calls_moved) {
        (true, _) if mean > mean_before => Kind::Slower,
        (true, _) => Kind::Faster,
        (false, true) if calls > expected => Kind::MoreFrequent,
        (false, true) => Kind::LessFrequent,
        (false, false) => Kind::Steady,
    };
    (kind, by_calls, by_latency)
}

impl<'a> Change<'a> {
    fn new(rows: [Option<Row<'a>>; 2], baseline: Baseline) -> Self {
        let time = |row: &Row<'_>| row.stats().total_ns as f64;
        let factor = baseline.factor_of(rows.iter().flatten().any(Row::is_request));
        let baseline = Baseline { factor, ..baseline };
        let [before, after] = rows.each_ref().map(|row| row.as_ref().map(Row::stats));
        let unfinished_ns = after.map_or(0.0, |after| unfinished_ns(before, after));
        let (mut kind, by_calls_ns, mut by_latency_ns) = match &rows {
            [_, Some(after)] if after.stats().calls == 0 => (Kind::Stalled, 0.0, 0.0),
            [Some(before), Some(after)] => compare(before.stats(), after.stats(), baseline),
            [Some(before), None] => (Kind::Gone, -time(before) * baseline.factor, 0.0),
            [None, after] => (Kind::New, after.as_ref().map_or(0.0, time), 0.0),
        };
        if unfinished_ns > (by_calls_ns + by_latency_ns).max(0.0) {
            kind = Kind::Stalled;
        }
        by_latency_ns += unfinished_ns;
        let [of_calls, of_latency] = [by_calls_ns.abs(), by_latency_ns.abs()];
        let together = (by_calls_ns > 0.0) == (by_latency_ns > 0.0);
        let cause = match kind {
            Kind::Steady => None,
            Kind::Stalled => Some("waits"),
            Kind::New => Some("calls"),
            _ if together && of_calls.min(of_latency) > MINOR * (of_calls + of_latency) => {
                Some("both")
            }
            Kind::Slower | Kind::Faster => Some("latency"),
            _ => Some("calls"),
        };
        Self {
            rows,
            kind,
            cause,
            by_calls_ns,
            by_latency_ns,
            unfinished_ns,
            factor,
            reasons: Vec::new(),
            breach: false,
        }
    }

    /// For its key and its text.
    pub fn row(&self) -> &Row<'a> {
        (self.rows.iter().flatten().next()).expect("a change has a row on one side")
    }

    /// Before and after.
    pub fn rows(&self) -> [Option<&Row<'a>>; 2] {
        self.rows.each_ref().map(Option::as_ref)
    }

    /// Those of each side that has a call.
    pub fn stats(&self) -> [Option<&Stats>; 2] {
        self.rows()
            .map(|row| row.map(Row::stats).filter(|stats| stats.calls > 0))
    }

    pub fn is_one_off(&self) -> bool {
        let calls = self.stats().into_iter().flatten().map(|stats| stats.calls);
        matches!(self.kind, Kind::New | Kind::Gone) && calls.sum::<u64>() <= ONE_OFF && !self.breach
    }

    pub fn added_ns(&self) -> f64 {
        self.by_calls_ns + self.by_latency_ns
    }

    /// The mean after, over the mean before.
    pub fn slowdown(&self) -> Option<f64> {
        let [before, after] = self.stats().map(|stats| stats.map(Stats::mean_ns));
        Some(after?.max(1.0) / before?.max(1.0))
    }
}

/// Every command of either side, the one that added the most time first.
/// A filter on figures admits a command that meets it on one side, so that it is not taken for new.
pub fn between<'a>(
    sides: [&'a [Group]; 2],
    baseline: Baseline,
    filter: &Filter,
    by: &DimensionSet,
) -> Vec<Change<'a>> {
    let mut pairs = AHashMap::<_, [Option<Row<'a>>; 2]>::new();
    for (side, groups) in sides.into_iter().enumerate() {
        let admitted = groups.iter().filter(|group| filter.admits_group(group));
        // A short command can be sampled just before a period's end, and be counted just after it.
        let counts =
            |row: &Row<'_>| row.stats().calls > 0 || (side == 1 && row.stats().load_ns(false) > 0);
        for row in rows::merge_with_running(admitted, by)
            .into_iter()
            .filter(counts)
        {
            let pair = pairs.entry(row.key()).or_default();
            pair[side] = Some(row);
        }
    }
    let admitted = |pair: &[Option<Row<'_>>; 2]| {
        (pair.iter().flatten()).any(|row| filter.admits_figures(row.stats()))
    };
    let pairs = pairs.into_values().filter(admitted);
    let mut changes: Vec<_> = pairs.map(|pair| Change::new(pair, baseline)).collect();
    changes.sort_by(|a, b| {
        (b.added_ns().total_cmp(&a.added_ns())).then_with(|| a.row().cmp_names(b.row()))
    });
    changes
}

/// If there are more changes than `limit`, leaves out the least of the one-off commands until they
/// are a quarter of it, and returns how many those were.
pub fn thin_one_offs(changes: &mut Vec<Change<'_>>, limit: usize) -> usize {
    let one_offs = changes.iter().filter(|change| change.is_one_off());
    let mut sizes = Vec::from_iter(one_offs.map(|change| change.added_ns().abs()));
    sizes.sort_unstable_by(f64::total_cmp);
    let excess = changes.len().saturating_sub(limit);
    let mut going = excess.min(sizes.len().saturating_sub(limit.div_ceil(4)));
    let Some(&bar) = sizes[..going].last() else {
        return 0;
    };
    let goes = |change: &mut Change<'_>| {
        let goes = going > 0 && change.is_one_off() && change.added_ns().abs() <= bar;
        going -= usize::from(goes);
        goes
    };
    changes.extract_if(.., goes).count()
}

/// Keeps the changes that added or saved the most, and returns how many others there were.
/// At least half of those kept added time, if there are so many.
pub fn keep_largest(changes: &mut Vec<Change<'_>>, limit: usize) -> usize {
    let excess = changes.len().saturating_sub(limit);
    let size = |at: usize| changes[at].added_ns();
    let mut top = limit.min(changes.len());
    while excess > 0
        && top > 0
        && -size(top - 1 + excess) > size(top - 1)
        && (top > limit.div_ceil(2) || size(top - 1) <= 0.0)
    {
        top -= 1;
    }
    changes.drain(top..top + excess).count()
}

#[cfg(test)]
mod tests {
    use super::{Baseline, Change, Filter, Group, between, keep_largest};

    /// Calls and their mean, for commands numbered from 0.
    fn groups(figures: &[(u64, u64)]) -> Vec<Group> {
        let group = |(&(calls, mean), fingerprint)| {
            crate::model::tests::group(fingerprint, "", &vec![mean; calls as usize])
        };
        let all = figures.iter().zip(0..).map(group);
        all.filter(|group| group.stats.calls > 0).collect()
    }

    fn changes(sides: [&[Group]; 2], factor: f64, total_ns: f64) -> Vec<Change<'_>> {
        between(
            sides,
            Baseline {
                factor,
                request_factor: factor,
                total_ns,
            },
            &Filter::default(),
            &Default::default(),
        )
    }

    #[test]
    fn what_chance_explains_is_steady_unless_it_cost_much() {
        let before = groups(&[(20, 10), (100, 10), (1000, 10)]);
        let mut after = groups(&[(30, 10), (99, 10), (2000, 7)]);
        after[1].stats.record(5000, 0, 1, 0);
        let told = |total_ns| {
            let mut all = changes([&before, &after], 1.0, total_ns);
            all.sort_by_key(|change| change.row().command().id);
            Vec::from_iter(all.iter().map(|change| (change.kind.name(), change.cause)))
        };
        // The third ran faster, which is no cause of the time that it added.
        let (steady, frequent) = (("steady", None), ("more frequent", Some("calls")));
        assert_eq!(told(1e6), [steady, steady, frequent]);
        assert_eq!(told(1e5), [steady, ("slower", Some("latency")), frequent]);
    }

    #[test]
    fn samples_beyond_the_finished_calls_are_a_stall_unless_chance_or_habit_explains_them() {
        // 1,000 calls on each side, with their whole time and their sampled time.
        let told = |total_ms: u64, sampled_ms: [u64; 2]| {
            let [before, after] = sampled_ms.map(|sampled_ms| {
                let mut side = groups(&[(1000, total_ms * 1000)]);
                let mut extras = side[0].stats.extras().clone();
                extras
                    .waits
                    .push(("IO:WALSync".into(), sampled_ms * 1_000_000));
                side[0].stats.set_extras(extras);
                side
            });
            let change = changes([&before, &after], 1.0, 1e9).remove(0);
            (change.kind.name(), change.added_ns() / 1e6)
        };
        assert_eq!(told(100, [100, 6100]), ("stalled", 6000.0));
        assert_eq!(told(10_000, [10_000, 12_000]), ("steady", 0.0));
        assert_eq!(told(100, [6000, 6500]), ("steady", 0.0));
    }

    #[test]
    fn added_time_is_split_by_cause_after_scaling() {
        let before = groups(&[
            (50, 10),
            (50, 10),
            (50, 10),
            (500, 100),
            (0, 0),
            (50, 9),
            (50, 10),
        ]);
        let after = groups(&[
            (100, 50),
            (300, 10),
            (300, 15),
            (1001, 100),
            (7, 100),
            (0, 0),
            (100, 5),
        ]);
        let mut changes = changes([&before, &after], 2.0, 1e5);
        let told: Vec<_> = (changes.iter())
            .map(|change| {
                (
                    change.kind.name(),
                    change.cause,
                    change.by_calls_ns,
                    change.by_latency_ns,
                )
            })
            .collect();
        let expected = [
            ("slower", Some("latency"), 0.0, 4000.0),
            ("more frequent", Some("both"), 2000.0, 1500.0),
            ("more frequent", Some("calls"), 2000.0, 0.0),
            ("new", Some("calls"), 700.0, 0.0),
            ("steady", None, 100.0, 0.0),
            ("faster", Some("latency"), 0.0, -500.0),
            ("gone", Some("calls"), -900.0, 0.0),
        ];
        assert_eq!(told, expected);

        assert_eq!(keep_largest(&mut changes, 4), 3);
        let kept: Vec<_> = changes.iter().map(|change| change.added_ns()).collect();
        assert_eq!(kept, [4000.0, 3500.0, 2000.0, -900.0]);
    }
}
