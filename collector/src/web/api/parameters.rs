//! A request's query string. Only the names that its path allows are let through, so no request
//! can name a file or a server.

use std::fmt::Display;

use anyhow::bail;

use crate::model::units::parse_duration;
use crate::model::{Dimension, Usage};
use crate::query::activity::{STATES, Selection, state_named};
use crate::query::{Filter, Query, Search, Sort, Source, Stack, When, Window};
use crate::sys::clock::Now;

pub const WINDOW: &[&str] = &["since", "until"];
pub const FILTERS: &[&str] = &[
    "match",
    "search",
    "exclude",
    "fingerprint",
    "failed",
    "error",
    "min_calls",
    "top_level",
    "prefer_statements",
];

pub struct Parameters(Vec<(String, String)>);

fn bad_parameter(name: &str, why: impl Display) -> anyhow::Error {
    Usage(format!("wrong {name}: {why}")).into()
}

fn one_of(names: impl IntoIterator<Item = &'static str>) -> String {
    format!("write one of {}", Vec::from_iter(names).join(", "))
}

impl Parameters {
    pub fn parse(query: &str, allowed: &[&[&str]]) -> anyhow::Result<Self> {
        let pairs: Vec<_> = form_urlencoded::parse(query.as_bytes())
            .into_owned()
            .collect();
        let allowed = allowed.concat();
        if let Some((name, _)) = pairs.iter().find(|(name, _)| !allowed.contains(&&**name)) {
            let known = allowed.join(", ");
            bail!(Usage(format!(
                "{name:?} is no parameter here; these are: {known}"
            )));
        }
        Ok(Self(pairs))
    }

    fn values<'a>(&'a self, name: &'a str) -> impl Iterator<Item = &'a str> {
        (self.0.iter().filter(move |pair| pair.0 == name)).map(|pair| &*pair.1)
    }

    /// The value of a parameter that may stand once.
    fn one<T, E: Display>(
        &self,
        name: &str,
        parse: impl Fn(&str) -> Result<T, E>,
    ) -> anyhow::Result<Option<T>> {
        if self.values(name).count() > 1 {
            bail!(bad_parameter(name, "it cannot be used multiple times"));
        }
        (self.values(name).next().map(parse).transpose()).map_err(|why| bad_parameter(name, why))
    }

    /// The values of a parameter that may be repeated, and be a list with commas.
    fn list<T>(
        &self,
        name: &str,
        parse: impl Fn(&str) -> Result<T, String>,
    ) -> anyhow::Result<Vec<T>> {
        let items = self.values(name).flat_map(|list| list.split(','));
        (items.map(parse).collect::<Result<_, _>>()).map_err(|why| bad_parameter(name, why))
    }

    pub fn switch(&self, name: &str) -> anyhow::Result<bool> {
        if self
            .values(name)
            .any(|value| !matches!(value, "" | "true" | "false"))
        {
            bail!(Usage(format!("{name} is true or false")));
        }
        Ok(self.values(name).any(|value| value != "false"))
    }

    /// The most rows: `default` if it is not given, and all for 0.
    pub fn limit(&self, default: usize) -> anyhow::Result<usize> {
        let limit = self.one("limit", str::parse::<usize>)?;
        Ok(limit.map_or(default, |rows| if rows == 0 { usize::MAX } else { rows }))
    }

    fn filter(&self) -> anyhow::Result<Filter> {
        let mut values = Vec::new();
        for dimension in Dimension::FILTERS {
            for text in self.values(dimension.name()) {
                let value = Filter::parse_value(dimension, text)
                    .map_err(|why| bad_parameter(dimension.name(), why))?;
                values.push((dimension, value));
            }
        }
        for text in self.values("tag") {
            values.push(Filter::parse_tag(text).map_err(|why| bad_parameter("tag", why))?);
        }
        let fingerprints = self.values("fingerprint").map(Filter::parse_fingerprint);
        Ok(Filter {
            values,
            excluded: self
                .values("exclude")
                .filter(|text| !text.is_empty())
                .map(String::from)
                .collect(),
            errors: self.values("error").map(String::from).collect(),
            text: self.one("match", str::parse)?,
            search: (self.one("search", str::parse::<String>)?.as_deref()).and_then(Search::new),
            fingerprints: (fingerprints.collect::<Result<_, _>>())
                .map_err(|why| bad_parameter("fingerprint", why))?,
            failed: self.switch("failed")?,
            min_calls: self.one("min_calls", str::parse)?.unwrap_or(0),
            top_level: self.switch("top_level")?,
            no_requests: false,
        })
    }

    pub fn query(&self, source: Source, default_limit: usize) -> anyhow::Result<Query> {
        let by = self.list("by", Dimension::named)?;
        let sort = self.one("sort", str::parse::<String>)?;
        Ok(Query {
            source,
            window: self.window(["since", "until"])?,
            filter: self.filter()?,
            by: by.into_iter().collect(),
            sort: sort.as_deref().map(Sort::named).unwrap_or_default(),
            limit: self.limit(default_limit)?,
        })
    }

    pub fn window(&self, [since, until]: [&str; 2]) -> anyhow::Result<Window> {
        let (since, until) = (self.one(since, When::parse)?, self.one(until, When::parse)?);
        Ok(Window { since, until })
    }

    /// The one dimension that callers are told apart by.
    pub fn dimension(&self) -> anyhow::Result<Dimension> {
        Ok(self
            .one("by", Dimension::named)?
            .unwrap_or(Dimension::Application))
    }

    pub fn stack(&self) -> anyhow::Result<Stack> {
        Ok(self.one("stack", Stack::named)?.unwrap_or_default())
    }

    pub fn backends(&self) -> anyhow::Result<Selection> {
        let states = || one_of(STATES.map(|(name, _)| name));
        let min_duration = self.one("min_duration", parse_duration)?;
        Ok(Selection {
            filter: self.filter()?,
            states: self.list("state", |name| state_named(name).ok_or_else(states))?,
            min_duration_ns: min_duration.unwrap_or_default().as_nanos() as u64,
            at_ns: self
                .one("at", When::parse)?
                .map(|at| at.instant(Now::read().wall)),
        })
    }
}
