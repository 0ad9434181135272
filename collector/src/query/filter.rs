//! Which groups and backends a query is about.

use cmdstat_protocol::Dialect;
use cmdstat_protocol::snapshot::Backend;

use super::Search;
use crate::model::human::{plural, shortened};
use crate::model::value::{Fingerprint, known};
use crate::model::{
    Dimension, DimensionSet, Dimensions, FOLDED, Group, GroupName, Stats, Totals, error_name,
};

/// The default admits everything.
#[derive(Clone, Debug, Default)]
pub struct Filter {
    /// A dimension that is named here must have one of the values that are given for it.
    pub values: Vec<(Dimension, String)>,
    /// A part of the normalised text, in any case.
    pub text: Option<String>,
    pub search: Option<Search>,
    /// Parts of the normalised text that leave a command out, in any case.
    pub excluded: Vec<String>,
    /// Starts of fingerprints, from [`parse_fingerprint`](Self::parse_fingerprint).
    pub fingerprints: Vec<String>,
    /// Only rows with an error.
    pub failed: bool,
    /// Only rows that have failed with one of these codes, each of which may be given by its name.
    pub errors: Vec<String>,
    pub min_calls: u64,
    /// No nested commands.
    pub top_level: bool,
    /// Only statements.
    pub no_requests: bool,
}

/// The events that a split or a filter cannot place, because their values were folded.
#[derive(Clone, Debug, Default)]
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

    /// Takes `KEY=VALUE`. With no value, it admits the events that lack the tag.
    pub fn parse_tag(text: &str) -> Result<(Dimension, String), String> {
        let (key, value) = (text.split_once('=')).ok_or("write KEY=VALUE, as in route=/cart")?;
        Ok((Dimension::tag_named(key.trim())?, value.trim().into()))
    }

    /// Takes a value of one of [`Dimension::FILTERS`].
    pub fn parse_value(dimension: Dimension, text: &str) -> Result<String, String> {
        match dimension {
            Dimension::Dialect => (text.parse::<Dialect>())
                .map(|dialect| dialect.name().into())
                .map_err(|error| error.to_string()),
            Dimension::Plan => Ok(Self::parse_fingerprint(text).or(Err(
                "write up to 16 hex digits, as `cmdstat show` prints them",
            ))?),
            _ => Ok(text.into()),
        }
    }

    /// What it admits, as in `database shop; commands that have failed`. `None` if that is everything.
    pub fn words(&self) -> Option<String> {
        let quoted = |text: &str| format!("\"{}\"", shortened(text, 80));
        let named = DimensionSet::from_iter(self.values.iter().map(|&(dimension, _)| dimension));
        let of_dimension = |&dimension: &Dimension| {
            let values = self.values.iter().filter(|(one, _)| *one == dimension);
            let values = Vec::from_iter(values.map(|(_, value)| known(value).unwrap_or("(none)")));
            format!("{} {}", dimension.name(), values.join(" or "))
        };
        let any_of = |start: &str, values: &[String]| {
            (!values.is_empty()).then(|| format!("{start} {}", values.join(" or ")))
        };
        let excluded = Vec::from_iter(self.excluded.iter().map(|text| quoted(text)));
        let conditions = [
            self.text
                .as_ref()
                .map(|text| format!("with {}", quoted(text))),
            (self.search.as_ref()).map(|search| format!("found by {}", quoted(&search.typed))),
            any_of("without", &excluded),
            any_of("with the fingerprint", &self.fingerprints),
            self.failed.then(|| "that have failed".into()),
            any_of("that have failed with", &self.errors),
            (self.min_calls > 0)
                .then(|| format!("with at least {}", plural(self.min_calls, "call"))),
            self.top_level.then(|| "at the top level".into()),
        ];
        let commands = Vec::from_iter(conditions.into_iter().flatten()).join(", ");
        let commands = known(&commands).map(|conditions| format!("commands {conditions}"));
        let parts = Vec::from_iter(named.iter().map(of_dimension).chain(commands));
        (!parts.is_empty()).then(|| parts.join("; "))
    }

    /// This filter with only its conditions on dimensions.
    pub fn only_values(&self) -> Self {
        Self {
            values: self.values.clone(),
            ..Self::default()
        }
    }

    /// The value that all admitted events have in a dimension, if there is only one.
    pub fn sole_value(&self, dimension: Dimension) -> Option<&str> {
        let mut wanted = self.values.iter().filter(|(one, _)| *one == dimension);
        let (_, value) = wanted.next()?;
        wanted.all(|(_, other)| other == value).then_some(value)
    }

    fn admits_value(&self, dimension: Dimension, value: &str) -> bool {
        let is_it = |(_, wanted): &(_, String)| match dimension {
            Dimension::Plan => value.starts_with(wanted),
            _ => wanted == value,
        };
        let mut wanted = self.values.iter().filter(|(one, _)| *one == dimension);
        wanted.clone().next().is_none() || wanted.any(is_it)
    }

    pub fn admits_dimensions(&self, dimensions: &Dimensions) -> bool {
        (self.values.iter()).all(|&(one, _)| self.admits_value(one, dimensions.get(one)))
            && !(self.no_requests && dimensions.is_request())
    }

    fn admits_command(&self, text: &str, fingerprint: u64) -> bool {
        let starts = |start: &String| Fingerprint(fingerprint).to_string().starts_with(start);
        let contains = |part: &String| text.to_lowercase().contains(&part.to_lowercase());
        (self.fingerprints.is_empty() || self.fingerprints.iter().any(starts))
            && self.text.as_ref().is_none_or(contains)
            && (self.search.as_ref()).is_none_or(|search| search.finds(text, fingerprint))
            && !self.excluded.iter().any(contains)
    }

    fn admits_command_of(&self, group: &Group) -> bool {
        let id = group.key().command();
        !(self.top_level && id.nested) && self.admits_command(&group.command().text, id.fingerprint)
    }

    pub fn admits_group(&self, group: &Group) -> bool {
        self.admits_dimensions(group.dimensions()) && self.admits_command_of(group)
    }

    /// `other` has no labels and no text, so it passes only a filter that asks for none.
    pub fn admits_name(&self, name: GroupName<'_>) -> bool {
        let is_admitted = match name.command {
            Some(command) => self.admits_command(&command.text, command.id.fingerprint),
            None => self.text.is_none() && self.search.is_none() && self.fingerprints.is_empty(),
        };
        is_admitted && !(self.top_level && name.nested) && self.admits_dimensions(name.dimensions)
    }

    /// Conditions on tags, which a backend does not report, let it pass.
    pub fn admits_backend(&self, backend: &Backend) -> bool {
        let admits = |dimension: Dimension| {
            (dimension.of_backend(backend)).is_none_or(|value| self.admits_value(dimension, value))
        };
        self.values.iter().all(|&(one, _)| admits(one))
            && self.admits_command(&backend.command, backend.fingerprint)
    }

    /// Figures are judged after merging, so that a row's figures do not depend on the filter.
    pub fn admits_figures(&self, stats: &Stats) -> bool {
        (!self.failed || stats.errors() > 0)
            && stats.calls >= self.min_calls
            && (self.errors.is_empty()
                || (stats.extras().errors_by_code.iter())
                    .any(|(code, calls)| *calls > 0 && self.admits_error(code)))
    }

    pub fn admits_error(&self, code: &str) -> bool {
        let is_it = |wanted: &String| {
            wanted.eq_ignore_ascii_case(code)
                || error_name(code).is_some_and(|name| wanted.eq_ignore_ascii_case(name))
        };
        self.errors.is_empty() || self.errors.iter().any(is_it)
    }

    /// The events of `groups` that this filter might admit, and whose value is not known in a
    /// dimension that it names or that rows are kept apart `by`.
    pub fn unattributed<'a>(
        &self,
        groups: impl IntoIterator<Item = &'a Group>,
        by: &DimensionSet,
    ) -> Unattributed {
        let named = self.values.iter().map(|&(dimension, _)| dimension);
        let asked = DimensionSet::from_iter(named.chain(by.iter().copied()));
        let mut found = Unattributed::default();
        for group in groups {
            let value = |dimension| group.dimensions().get(dimension);
            let unknown = asked
                .iter()
                .copied()
                .filter(|&dimension| value(dimension) == FOLDED);
            let may_match = |dimension| {
                value(dimension) == FOLDED || self.admits_value(dimension, value(dimension))
            };
            if unknown.clone().next().is_some()
                && asked.iter().copied().all(may_match)
                && self.admits_command_of(group)
            {
                found.totals.add(group.totals());
                found.dimensions = found.dimensions.iter().copied().chain(unknown).collect();
            }
        }
        found
    }
}
