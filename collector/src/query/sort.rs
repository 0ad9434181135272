//! What rows are sorted by.

use std::collections::BTreeSet;

use crate::model::{Figure, Group, Stats, Usage, counter};

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Sort {
    Figure(Figure),
    /// A counter's sum, by its name.
    Counter(String),
}

impl Default for Sort {
    fn default() -> Self {
        Self::Figure(Figure::Total)
    }
}

impl Sort {
    /// A name that is no figure's is taken for a counter's.
    pub fn named(name: &str) -> Self {
        Figure::named(name).map_or_else(|| Self::Counter(name.into()), Self::Figure)
    }

    pub fn value(&self, stats: &Stats) -> f64 {
        match self {
            Self::Figure(figure) => figure.value(stats),
            Self::Counter(name) => stats.counter(name) as f64,
        }
    }

    /// It is an error if it names a counter that these groups cannot have.
    pub(super) fn check<'a>(&self, groups: impl Iterator<Item = &'a Group>) -> Result<(), Usage> {
        let Self::Counter(name) = self else {
            return Ok(());
        };
        let counters = groups.flat_map(|group| &group.stats.extras().counters);
        let known = BTreeSet::from_iter(counters.map(|(known, _)| &**known));
        if known.contains(&**name) || counter::has_unit(name) {
            return Ok(());
        }
        let figures = Figure::by_column()
            .into_iter()
            .map(|figure| -> &str { figure.name() });
        let names = Vec::from_iter(figures.chain(known.into_iter().take(40))).join(", ");
        let message = format!("wrong sort: write one of {names}; no command has a counter {name}");
        Err(Usage(crate::model::escape::for_terminal(&message).into()))
    }
}
