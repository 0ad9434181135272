//! One total of the collector, split into a capped set of series that only rise.
//!
//! Between two snapshots, a series rises by what its part gained, and the rest of what the total
//! gained goes to the series `(other)`. Folding and eviction move events between parts and leave
//! the total as it is, so they can neither make a series fall nor count an event twice.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::Continuity;

#[derive(Default, Serialize, Deserialize)]
pub struct Breakdown {
    /// By their labels.
    series: BTreeMap<String, Series>,
    rest: u128,
    /// The total of the last snapshot.
    seen: u128,
    /// Some parts of the last snapshot had no series of their own.
    crowded: bool,
}

#[derive(Serialize, Deserialize)]
struct Series {
    shown: u128,
    /// Its part in the last snapshot.
    seen: u128,
}

impl Breakdown {
    /// `parts` are labels with their sums, in the order in which they get a series. `total` also
    /// has what no labels name; without it, the parts are of different things and have no rest.
    pub fn advance(
        &mut self,
        parts: &[(&str, u128)],
        total: Option<u128>,
        continuity: Continuity,
        cap: usize,
    ) {
        if continuity == Continuity::Anew {
            (self.seen, self.crowded) = (0, false);
            self.series.values_mut().for_each(|series| series.seen = 0);
        }
        let sums = BTreeMap::from_iter(parts.iter().copied());
        self.admit(parts, &sums, cap);
        let mut gained = match (continuity, total) {
            (Continuity::Restored, _) => 0,
            (_, Some(total)) => total.saturating_sub(self.seen),
            (_, None) => u128::MAX,
        };
        for (labels, series) in &mut self.series {
            let sum = sums.get(&**labels).copied().unwrap_or(0);
            let gain = sum.saturating_sub(series.seen).min(gained);
            (series.shown, series.seen) = (series.shown.saturating_add(gain), sum);
            gained -= gain;
        }
        if let Some(total) = total {
            (self.rest, self.seen) = (self.rest.saturating_add(gained), total);
        }
    }

    /// Gives the free places to new parts. If those are too few, series whose parts are gone end.
    fn admit(&mut self, parts: &[(&str, u128)], sums: &BTreeMap<&str, u128>, cap: usize) {
        let is_new = |(labels, _): &&(&str, u128)| !self.series.contains_key(*labels);
        let new = Vec::from_iter(parts.iter().filter(is_new));
        if self.series.len() + new.len() > cap {
            (self.series).retain(|labels, _| sums.contains_key(&**labels));
        }
        let free = cap.saturating_sub(self.series.len());
        for &&(labels, sum) in new.iter().take(free) {
            // If it had to wait, the rest has counted it so far.
            let seen = if self.crowded { sum } else { 0 };
            (self.series).insert(labels.into(), Series { shown: 0, seen });
        }
        self.crowded = new.len() > free;
    }

    /// The labels and the value of each series.
    pub fn series(&self) -> impl Iterator<Item = (&str, u128)> {
        (self.series.iter()).map(|(labels, series)| (&**labels, series.shown))
    }

    pub fn rest(&self) -> u128 {
        self.rest
    }
}
