//! What changed between two periods, and which commands added the most time.

mod change;
mod gate;
mod json;
mod reasons;
mod sides;

pub use change::{Change, Kind};
pub use gate::{Amount, Gate};
pub use reasons::Reason;
pub use sides::{Before, read_sides};

use self::change::Baseline;
use self::reasons::Evidence;
use super::routes::Routes;
use super::{Blocking, Dataset, Query, Warnings};

/// What the figures before are scaled to, to compare with those after.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Scale {
    /// The same length of time.
    Time,
    /// The same number of calls in all.
    Calls,
    None,
}

pub struct Diff<'a> {
    /// Before and after.
    pub sides: &'a [Dataset; 2],
    pub scale: Scale,
    pub baseline: Baseline,
    /// Most time added first.
    pub changes: Vec<Change<'a>>,
    /// The time of the calls after that have not finished: of statements, and of requests.
    pub unfinished_ns: [f64; 2],
    /// A message for each change that is over a threshold.
    pub breaches: Vec<String>,
    /// Changes that the limit left out, and commands that were left out as steady.
    pub beyond_limit: usize,
    pub steady: usize,
    /// Those of `beyond_limit` that are one-off commands, and made way for others.
    pub one_offs: usize,
    pub warnings: Warnings,
}

impl<'a> Diff<'a> {
    /// It has every change, whatever the query's limit. `has_bounds` says that a time was typed.
    pub fn new(
        sides: &'a [Dataset; 2],
        query: &Query,
        (scale, gate): (Scale, Gate),
        has_bounds: bool,
    ) -> anyhow::Result<Self> {
        let baseline = Baseline::of(sides, scale);
        let groups = sides.each_ref().map(|side| &side.groups.list[..]);
        let has_samples = groups[1].iter().any(|group| group.stats.sampled_ns() > 0);
        let changes = change::between(groups, baseline, &query.filter, &query.by);
        // Like the totals that it is added to, this is of all commands, whatever the filter.
        let unfiltered = (has_samples && query.filter.words().is_some())
            .then(|| change::between(groups, baseline, &Default::default(), &query.by));
        let mut unfinished_ns = [0.0; 2];
        for change in unfiltered.as_ref().unwrap_or(&changes) {
            if !change.row().command().id.nested {
                unfinished_ns[usize::from(change.row().is_request())] += change.unfinished_ns;
            }
        }
        let mut diff = Self {
            sides,
            scale,
            baseline,
            changes,
            unfinished_ns,
            breaches: Vec::new(),
            beyond_limit: 0,
            steady: 0,
            one_offs: 0,
            warnings: warnings(sides, query, has_bounds),
        };
        let blocking = has_samples.then(|| Blocking::of(&sides[1], &Default::default()));
        let evidence = Evidence {
            sides,
            baseline,
            routes: Routes::of(&sides[1]),
            blocking: blocking.transpose()?.unwrap_or_default(),
            filter: &query.filter,
        };
        (diff.changes.iter_mut()).for_each(|change| evidence.explain(change));
        gate.judge(&mut diff, query, &evidence)?;
        Ok(diff)
    }

    /// The scaled time before, and the time that was added to it: of statements, and of requests.
    pub fn before_and_added_ns(&self) -> [(f64, f64); 2] {
        [false, true].map(|are_requests| {
            let [before, after] = (self.sides.each_ref())
                .map(|side| side.totals.of_same_kind(are_requests).total_ns as f64);
            let before = before * self.baseline.factor_of(are_requests);
            (
                before,
                after + self.unfinished_ns[usize::from(are_requests)] - before,
            )
        })
    }

    /// Leaves out the steady commands, unless they are over a threshold or their plan has changed.
    pub fn drop_steady(&mut self) {
        let is_steady = |change: &mut Change<'_>| {
            change.kind == Kind::Steady && !change.breach && change.reasons.is_empty()
        };
        self.steady += self.changes.extract_if(.., is_steady).count();
    }

    /// Keeps the `limit` changes that added or saved the most.
    pub fn keep_largest(&mut self, limit: usize) {
        self.one_offs += change::thin_one_offs(&mut self.changes, limit);
        // A command that has begun to fail adds no time, and would be the first to go.
        let mut failing = Vec::from_iter(
            self.changes
                .extract_if(.., |change| change.kind == Kind::Failing),
        );
        self.beyond_limit += self.one_offs
            + failing
                .drain(failing.len().min(limit.div_ceil(2))..)
                .count();
        self.beyond_limit += change::keep_largest(&mut self.changes, limit - failing.len());
        self.changes.append(&mut failing);
        (self.changes).sort_by(|a, b| b.added_ns().total_cmp(&a.added_ns()));
    }
}

/// Those of both sides; one that is not common to them says whose it is.
fn warnings(sides: &[Dataset; 2], query: &Query, has_bounds: bool) -> Warnings {
    let [before, after] = (sides.each_ref()).map(|side| {
        Warnings::of(
            side,
            query.filter.unattributed(&side.groups.list, &query.by),
        )
    });
    let mut all = Warnings::default();
    let is_news = |kind| kind != "normalizers" && (has_bounds || kind != "window");
    for (side, own, other) in [("before", &before, &after), ("after", &after, &before)] {
        for warning in own.0.iter().filter(|warning| is_news(warning.kind)) {
            match other.0.iter().any(|twin| twin.message == warning.message) {
                true if side == "after" => {}
                true => all.add(warning.kind, warning.message.clone()),
                false => all.add(warning.kind, format!("{side}: {}", warning.message)),
            }
        }
    }
    all.of_normalizers(sides.iter().flat_map(|side| &side.groups.list));
    all
}
