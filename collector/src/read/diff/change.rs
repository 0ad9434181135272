//! What became of each command.

use std::collections::BTreeMap;

use cmdstat_protocol::snapshot::Stats;

use crate::read::labels::{Label, Member};
use crate::read::rows::{self, Filter, Row};

/// Calls or a mean that moved by less than this share have not changed.
const NOISE: f64 = 0.1;
/// A cause that makes up less than this share of both is not named.
const MINOR: f64 = 0.25;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    New,
    Gone,
    Slower,
    Faster,
    MoreFrequent,
    LessFrequent,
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
            Self::Steady => "steady",
        }
    }
}

pub struct Change<'a> {
    /// Before and after; at least one is there.
    rows: [Option<Row<'a>>; 2],
    pub kind: Kind,
    /// `calls`, `latency` or `both`; `None` if it is steady.
    pub cause: Option<&'static str>,
    /// The time that the change in calls added, at the mean of before.
    pub by_calls_ns: f64,
    /// The time that the change in the mean added, at the calls of after.
    pub by_latency_ns: f64,
    /// It is over a threshold.
    pub breach: bool,
}

impl<'a> Change<'a> {
    fn new(rows: [Option<Row<'a>>; 2], factor: f64) -> Self {
        let figures = |row: &Option<Row<'_>>| {
            (row.as_ref()).map(|it| (it.stats.calls as f64, it.stats.mean_ns()))
        };
        let (kind, by_calls_ns, by_latency_ns) = match rows.each_ref().map(figures) {
            [Some((calls_before, mean_before)), Some((calls, mean))] => {
                let expected = calls_before * factor;
                let (by_calls, by_latency) = (
                    (calls - expected) * mean_before,
                    (mean - mean_before) * calls,
                );
                let moved = |from: f64, to: f64| (to - from).abs() > NOISE * from;
                let kind = match (moved(expected, calls), moved(mean_before, mean)) {
                    (false, false) => Kind::Steady,
                    (calls_moved, true) if !calls_moved || by_latency.abs() >= by_calls.abs() => {
                        if mean > mean_before {
                            Kind::Slower
                        } else {
                            Kind::Faster
                        }
                    }
                    _ if calls > expected => Kind::MoreFrequent,
                    _ => Kind::LessFrequent,
                };
                (kind, by_calls, by_latency)
            }
            [Some((calls, mean)), None] => (Kind::Gone, -calls * factor * mean, 0.0),
            [None, after] => (Kind::New, after.map_or(0.0, |it| it.0 * it.1), 0.0),
        };
        let [of_calls, of_latency] = [by_calls_ns.abs(), by_latency_ns.abs()];
        let cause = match kind {
            Kind::Steady => None,
            _ if of_calls.min(of_latency) > MINOR * (of_calls + of_latency) => Some("both"),
            Kind::Slower | Kind::Faster => Some("latency"),
            _ => Some("calls"),
        };
        Self {
            rows,
            kind,
            cause,
            by_calls_ns,
            by_latency_ns,
            breach: false,
        }
    }

    /// For its key and its text.
    pub fn row(&self) -> &Row<'a> {
        (self.rows.iter().flatten().next()).expect("a change has a row on one side")
    }

    /// Before and after.
    pub fn stats(&self) -> [Option<&Stats>; 2] {
        (self.rows.each_ref()).map(|row| row.as_ref().map(|it| &*it.stats))
    }

    pub fn added_ns(&self) -> f64 {
        self.by_calls_ns + self.by_latency_ns
    }

    /// The mean after, over the mean before.
    pub fn slowdown(&self) -> Option<f64> {
        let [before, after] = self.stats().map(|it| it.map(Stats::mean_ns));
        Some(after?.max(1.0) / before?.max(1.0))
    }
}

/// Every command of either side, the one that added the most time first.
/// A filter on figures admits a command that meets it on one side, so that it is not taken for new.
pub fn between<'a>(
    sides: [impl Iterator<Item = Member<'a>>; 2],
    factor: f64,
    filter: &Filter,
    by: &[Label],
) -> Vec<Change<'a>> {
    let mut pairs = BTreeMap::<_, [Option<Row<'a>>; 2]>::new();
    for (side, members) in sides.into_iter().enumerate() {
        for row in rows::merge(members.filter(|it| filter.admits_group(it.group)), by) {
            let pair = pairs.entry(row.key).or_default();
            pair[side] = Some(row);
        }
    }
    let admitted = |pair: &[Option<Row<'_>>; 2]| {
        (pair.iter().flatten()).any(|row| filter.admits_figures(&row.stats))
    };
    let pairs = pairs.into_values().filter(admitted);
    let mut changes: Vec<_> = pairs.map(|pair| Change::new(pair, factor)).collect();
    changes.sort_by(|a, b| b.added_ns().total_cmp(&a.added_ns()));
    changes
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
    use cmdstat_protocol::snapshot::Group;

    use super::{Filter, Member, between, keep_largest};

    /// Calls and their mean, for commands numbered from 0.
    fn groups(figures: &[(u64, u64)]) -> Vec<Group> {
        let group = |(&(calls, mean), fingerprint)| {
            let mut it = Group::default();
            (it.fingerprint, it.stats.calls) = (fingerprint, calls);
            it.stats.total_ns = u128::from(calls) * u128::from(mean);
            it
        };
        let all = figures.iter().zip(0..).map(group);
        all.filter(|it| it.stats.calls > 0).collect()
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
        let member = |group| Member { group, host: "" };
        let sides = [&before, &after].map(|it| it.iter().map(member));
        let mut changes = between(sides, 2.0, &Filter::default(), &[]);
        let told: Vec<_> = (changes.iter())
            .map(|it| (it.kind.name(), it.cause, it.by_calls_ns, it.by_latency_ns))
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
        let kept: Vec<_> = changes.iter().map(|it| it.added_ns()).collect();
        assert_eq!(kept, [4000.0, 3500.0, 2000.0, -900.0]);
    }
}
