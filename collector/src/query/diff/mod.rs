//! What changed between two periods, and which commands added the most time.

mod change;
mod gate;
mod json;
mod sides;

pub use change::{Change, Kind};
pub use gate::{Amount, Gate};
pub use sides::{Before, read_sides};

use self::change::Baseline;
use super::{Dataset, Query, Warnings};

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
    /// A message for each change that is over a threshold.
    pub breaches: Vec<String>,
    /// Changes that the limit left out, and commands that were left out as steady.
    pub beyond_limit: usize,
    pub steady: usize,
    pub warnings: Warnings,
}

impl<'a> Diff<'a> {
    /// It has every change, whatever the query's limit. `has_bounds` says that a time was typed.
    pub fn new(sides: &'a [Dataset; 2], query: &Query, scale: Scale, has_bounds: bool) -> Self {
        let [before, after] = sides.each_ref().map(|side| match scale {
            Scale::Time => side.covered.len_ns().saturating_sub(side.down_ns),
            Scale::Calls => side.totals.calls,
            Scale::None => 1,
        });
        let factor = match before.min(after) {
            0 => 1.0,
            _ => after as f64 / before as f64,
        };
        let total_ns = sides[0].totals.total_ns as f64 * factor;
        let baseline = Baseline { factor, total_ns };
        let groups = sides.each_ref().map(|side| &side.groups.list[..]);
        Self {
            sides,
            scale,
            baseline,
            changes: change::between(groups, baseline, &query.filter, query.by),
            breaches: Vec::new(),
            beyond_limit: 0,
            steady: 0,
            warnings: warnings(sides, query, has_bounds),
        }
    }

    pub fn added_ns(&self) -> f64 {
        self.sides[1].totals.total_ns as f64 - self.baseline.total_ns
    }

    /// Leaves out the steady commands, unless they are over a threshold.
    pub fn drop_steady(&mut self) {
        let is_steady = |change: &mut Change<'_>| change.kind == Kind::Steady && !change.breach;
        self.steady += self.changes.extract_if(.., is_steady).count();
    }

    /// Keeps the `limit` changes that added or saved the most.
    pub fn keep_largest(&mut self, limit: usize) {
        self.beyond_limit += change::keep_largest(&mut self.changes, limit);
    }
}

/// Those of both sides; one that is not common to them says whose it is.
fn warnings(sides: &[Dataset; 2], query: &Query, has_bounds: bool) -> Warnings {
    let [before, after] = (sides.each_ref())
        .map(|side| Warnings::of(side, query.filter.unattributed(&side.groups.list, query.by)));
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
