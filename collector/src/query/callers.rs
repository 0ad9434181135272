//! Who makes the load: the totals of each application, route or other value of one dimension.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use ahash::AHashMap;
use serde::Serialize;

use super::dataset::Bounds;
use super::routes::Routes;
use super::timeline::{Heading, Timeline};
use super::{Period, Query, rows};
use crate::model::{Dimension, DimensionSet, Totals};

/// The most values that are listed for each dimension.
const MAX_VALUES: usize = 200;

#[derive(Serialize)]
pub struct Callers<'a> {
    #[serde(flatten)]
    heading: Heading,
    window: Option<Bounds<'a>>,
    by: String,
    /// Of all callers, whatever the limit.
    statements: Totals,
    /// The most time in statements first.
    pub callers: Vec<Caller<'a>>,
    omitted: usize,
}

#[derive(Default, Serialize)]
pub struct Caller<'a> {
    /// Empty for the events that have none.
    pub value: &'a str,
    /// Top-level ones only.
    statements: Totals,
    /// The number of different statements, and of those that are likely N+1s.
    commands: u64,
    n_plus_ones: u64,
    requests: Totals,
}

impl<'a> Callers<'a> {
    pub fn new(period: &Period<'a>, query: &Query, dimension: Dimension) -> Self {
        let (dataset, filter) = (period.dataset, &query.filter);
        let (by, routes) = (DimensionSet::from_iter([dimension]), Routes::of(dataset));
        let admitted = (dataset.groups.list.iter())
            .filter(|group| !group.command().id.nested && filter.admits_group(group));
        let mut rows = rows::merge(admitted, &by);
        rows.retain(|row| filter.admits_figures(row.stats()));
        routes.relate(&mut rows, filter);

        let is_by_route = dimension == Dimension::Route;
        let mut by_value = AHashMap::<&str, Caller<'a>>::new();
        for row in &rows {
            let value = row.groups()[0].dimensions().get(dimension);
            // A request with no tag is found by its path, under the route that names it.
            if is_by_route && row.is_request() && value.is_empty() {
                continue;
            }
            let caller = by_value.entry(value).or_default();
            caller.value = value;
            if row.is_request() {
                caller.requests.add(row.totals());
            } else {
                caller.statements.add(row.totals());
                caller.commands += 1;
                let is_loop = row.per_request.as_ref().is_some_and(|per| per.n_plus_one);
                caller.n_plus_ones += u64::from(is_loop);
            }
        }
        let mut callers = Vec::from_iter(by_value.into_values());
        let statements = callers.iter().map(|caller| caller.statements).sum();
        callers.sort_unstable_by_key(|caller| {
            let times = (caller.statements.total_ns, caller.requests.total_ns);
            (Reverse(times), caller.value)
        });
        let omitted = callers.drain(query.limit.min(callers.len())..).count();
        for caller in (callers.iter_mut()).filter(|caller| is_by_route && !caller.value.is_empty())
        {
            let requests = routes.requests(caller.value, |dimension| filter.sole_value(dimension));
            caller.requests = requests.into();
        }
        let unattributed = filter.unattributed(&dataset.groups.list, &by);
        Self {
            heading: period.heading(&Timeline::default(), unattributed),
            window: dataset.bounds(),
            by: dimension.name().into(),
            statements,
            callers,
            omitted,
        }
    }
}

impl<'a> Period<'a> {
    /// What there is to filter by: the values of each dimension that has any, the costliest first.
    pub fn values(&self) -> BTreeMap<String, Vec<&'a str>> {
        let mut times = BTreeMap::<Dimension, AHashMap<&str, u128>>::new();
        for group in &self.dataset.groups.list {
            let known = group.dimensions().iter();
            for (dimension, value) in known.filter(|(_, value)| !value.is_empty()) {
                let time = times
                    .entry(dimension)
                    .or_default()
                    .entry(value)
                    .or_default();
                *time = time.saturating_add(group.stats.total_ns);
            }
        }
        times.remove(&Dimension::Plan);
        let costliest = |(dimension, times): (Dimension, AHashMap<&'a str, u128>)| {
            let mut values = Vec::from_iter(times);
            values.sort_unstable_by_key(|&(value, ns)| (Reverse(ns), value));
            let values = values.into_iter().take(MAX_VALUES).map(|(value, _)| value);
            (dimension.name().into(), values.collect())
        };
        times.into_iter().map(costliest).collect()
    }
}
