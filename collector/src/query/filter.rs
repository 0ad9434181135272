//! Which groups and backends a query is about.

use cmdstat_protocol::snapshot::Backend;

use crate::model::value::Fingerprint;
use crate::model::{Dimension, DimensionSet, Dimensions, FOLDED, Group, Stats, Totals};

/// The default admits everything.
#[derive(Clone, Debug, Default)]
pub struct Filter {
    /// A dimension that is named here must have one of the values that are given for it.
    pub values: Vec<(Dimension, String)>,
    /// A part of the normalised text, in any case.
    pub text: Option<String>,
    /// Starts of fingerprints, from [`parse_fingerprint`](Self::parse_fingerprint).
    pub fingerprints: Vec<String>,
    /// Only rows with an error.
    pub failed: bool,
    pub min_calls: u64,
    /// No nested commands.
    pub top_level: bool,
}

/// The events that a split or a filter cannot place, because their values were folded.
#[derive(Clone, Copy, Debug, Default)]
pub struct Unattributed {
    pub totals: Totals,
    /// The dimensions whose values are not known.
    pub dimensions: DimensionSet,
}

impl Filter {
    pub fn parse_fingerprint(text: &str) -> Result<String, &'static str> {
        match (1..=16).contains(&text.len()) && text.bytes().all(|byte| byte.is_ascii_hexdigit()) {
            true => Ok(text.to_ascii_lowercase()),
            false => Err("write up to 16 hex digits, as `cmdstat report --wide` prints them"),
        }
    }

    fn admits_value(&self, dimension: Dimension, value: &str) -> bool {
        let mut wanted = self.values.iter().filter(|(one, _)| *one == dimension);
        wanted.clone().next().is_none() || wanted.any(|(_, wanted)| wanted == value)
    }

    pub fn admits_dimensions(&self, dimensions: &Dimensions) -> bool {
        (self.values.iter()).all(|&(one, _)| self.admits_value(one, dimensions.get(one)))
    }

    fn admits_command(&self, text: &str, fingerprint: u64) -> bool {
        let starts = |start: &String| Fingerprint(fingerprint).to_string().starts_with(start);
        let contains = |part: &String| text.to_lowercase().contains(&part.to_lowercase());
        (self.fingerprints.is_empty() || self.fingerprints.iter().any(starts))
            && self.text.as_ref().is_none_or(contains)
    }

    fn admits_command_of(&self, group: &Group) -> bool {
        let id = group.key().command();
        !(self.top_level && id.nested) && self.admits_command(&group.command().text, id.fingerprint)
    }

    pub fn admits_group(&self, group: &Group) -> bool {
        self.admits_dimensions(group.dimensions()) && self.admits_command_of(group)
    }

    pub fn admits_backend(&self, backend: &Backend) -> bool {
        (self.values.iter()).all(|&(one, _)| self.admits_value(one, one.of_backend(backend)))
            && self.admits_command(&backend.command, backend.fingerprint)
    }

    /// Figures are judged after merging, so that a row's figures do not depend on the filter.
    pub fn admits_figures(&self, stats: &Stats) -> bool {
        (!self.failed || stats.errors() > 0) && stats.calls >= self.min_calls
    }

    /// The events of `groups` that this filter might admit, and whose value is not known in a
    /// dimension that it names or that rows are kept apart `by`.
    pub fn unattributed<'a>(
        &self,
        groups: impl IntoIterator<Item = &'a Group>,
        by: DimensionSet,
    ) -> Unattributed {
        let named = self.values.iter().map(|&(dimension, _)| dimension);
        let asked = DimensionSet::from_iter(named.chain(by.iter()));
        let mut found = Unattributed::default();
        for group in groups {
            let value = |dimension| group.dimensions().get(dimension);
            let unknown = asked.iter().filter(|&one| value(one) == FOLDED);
            let may_match = |one| value(one) == FOLDED || self.admits_value(one, value(one));
            if unknown.clone().next().is_some()
                && asked.iter().all(may_match)
                && self.admits_command_of(group)
            {
                found.totals.add(group.totals());
                found.dimensions = found.dimensions.iter().chain(unknown).collect();
            }
        }
        found
    }
}
