//! Statements beside the requests of their route: calls per request, and likely N+1s.

use std::borrow::Cow;
use std::cell::RefCell;

use ahash::AHashMap;
use cmdstat_protocol::Dialect;
use serde::Serialize;

use super::{CommandFields, Dataset, Filter, Row, rows};
use crate::model::value::serialize_millis;
use crate::model::{Dimension, DimensionSet, FOLDED, Group, Requests, Totals};
use crate::normalize::{Normalizer, Options};

/// A statement that runs so often in each request is likely to be in a loop.
const LIKELY_LOOP: f64 = 5.0;

/// A statement's figures under a route, over those of the route's requests.
#[derive(Clone, Copy, Debug, Serialize)]
pub struct PerRequest {
    pub calls_per_request: f64,
    /// From 0 to 1, or more if statements ran side by side.
    pub share_of_request_time: f64,
    pub n_plus_one: bool,
    #[serde(skip)]
    pub requests: Requests,
}

/// A statement that a route seems to run in a loop.
#[derive(Serialize)]
pub struct NPlusOne<'a> {
    #[serde(flatten)]
    pub command: CommandFields<'a>,
    pub route: &'a str,
    pub calls: u64,
    pub calls_per_request: f64,
    #[serde(rename = "total_ms", serialize_with = "serialize_millis")]
    pub total_ns: u128,
}

/// A dataset's requests, by their route.
pub struct Routes<'a> {
    tagged: AHashMap<&'a str, Vec<&'a Group>>,
    /// Those with no tag, by their normalised path.
    by_path: AHashMap<&'a str, Vec<&'a Group>>,
    normalizer: RefCell<Normalizer>,
}

/// The path in a request's normalised text.
fn path_of(text: &str) -> &str {
    text.split_once(' ').map_or(text, |(_, path)| path)
}

impl<'a> Routes<'a> {
    pub fn of(dataset: &'a Dataset) -> Self {
        let (mut tagged, mut by_path) =
            (AHashMap::<_, Vec<_>>::new(), AHashMap::<_, Vec<_>>::new());
        let groups = (dataset.groups.list.iter()).filter(|_| !dataset.totals.requests.is_empty());
        for request in groups.filter(|group| !group.totals().requests.is_empty()) {
            match request.dimensions().get(Dimension::Route) {
                "" | FOLDED => by_path
                    .entry(path_of(&request.command().text))
                    .or_default()
                    .push(request),
                route => tagged.entry(route).or_default().push(request),
            }
        }
        let normalizer = RefCell::new(Normalizer::new(Options::default()));
        Self {
            tagged,
            by_path,
            normalizer,
        }
    }

    fn is_empty(&self) -> bool {
        self.tagged.is_empty() && self.by_path.is_empty()
    }

    /// The requests that have this route as their tag, and those with no tag whose path it names.
    fn requests_of(&self, route: &str) -> impl Iterator<Item = &'a Group> {
        let mut untagged = None;
        if !self.by_path.is_empty() {
            // Django's routes have no slash at their start.
            let target = match route.starts_with('/') || route.contains(' ') {
                true => Cow::Borrowed(route),
                false => format!("/{route}").into(),
            };
            let mut normalizer = self.normalizer.borrow_mut();
            untagged = self.by_path.get(path_of(
                normalizer
                    .normalize(target.as_bytes(), Dialect::Http.into())
                    .text(),
            ));
        }
        self.tagged
            .get(route)
            .into_iter()
            .chain(untagged)
            .flatten()
            .copied()
    }

    /// The totals of a route's requests. A statement's service and host, which `value_of` gives,
    /// narrow them if any request has the same: a database's service is seldom its application's.
    pub fn requests<'b>(
        &self,
        route: &str,
        value_of: impl Fn(Dimension) -> Option<&'b str>,
    ) -> Requests {
        let mut requests = Vec::from_iter(self.requests_of(route));
        for dimension in [Dimension::Host, Dimension::Service] {
            let has_it =
                |request: &&Group| Some(request.dimensions().get(dimension)) == value_of(dimension);
            if requests.iter().any(has_it) {
                requests.retain(has_it);
            }
        }
        requests
            .into_iter()
            .map(Group::totals)
            .sum::<Totals>()
            .requests
    }

    /// Gives each row of a statement under one route its [`PerRequest`].
    pub fn relate(&self, rows: &mut [Row<'_>], filter: &Filter) {
        for row in rows
            .iter_mut()
            .filter(|row| !self.is_empty() && !row.is_request())
        {
            let value_of = |dimension| row.labels().get(dimension).or(filter.sole_value(dimension));
            let route = value_of(Dimension::Route).filter(|route| !matches!(*route, "" | FOLDED));
            let requests = route.map(|route| self.requests(route, value_of));
            row.per_request = (requests.filter(|requests| !requests.is_empty())).map(|requests| {
                let calls_per_request = row.stats().calls as f64 / requests.calls as f64;
                Box::new(PerRequest {
                    calls_per_request,
                    share_of_request_time: row.stats().total_ns as f64
                        / requests.total_ns.max(1) as f64,
                    n_plus_one: calls_per_request >= LIKELY_LOOP && !row.command().id.nested,
                    requests,
                })
            });
        }
    }

    /// The statements among `groups` that have a route, apart by it.
    fn statements(&self, groups: impl Iterator<Item = &'a Group>, filter: &Filter) -> Vec<Row<'a>> {
        let has_route = |group: &&Group| !group.dimensions().get(Dimension::Route).is_empty();
        let statements = groups
            .filter(has_route)
            .filter(|group| !group.dimensions().is_request());
        let mut rows = rows::merge(statements, &DimensionSet::from_iter([Dimension::Route]));
        self.relate(&mut rows, filter);
        rows
    }

    /// The likely N+1s among these groups, the costliest first.
    pub fn n_plus_ones(&self, groups: &[&'a Group], filter: &Filter) -> Vec<NPlusOne<'a>> {
        if self.is_empty() {
            return Vec::new();
        }
        let mut rows = self.statements(groups.iter().copied(), filter);
        rows.retain(|row| row.per_request.as_ref().is_some_and(|per| per.n_plus_one));
        rows::sort(&mut rows, &Default::default(), usize::MAX);
        let found = |row: &Row<'a>| NPlusOne {
            command: CommandFields::of(row.command()),
            route: row.groups()[0].dimensions().get(Dimension::Route),
            calls: row.stats().calls,
            calls_per_request: row
                .per_request
                .as_ref()
                .map_or(0.0, |per| per.calls_per_request),
            total_ns: row.stats().total_ns,
        };
        rows.iter().map(found).collect()
    }

    /// The statements that ran under the routes of a request, the costliest first.
    pub fn statements_of(
        &self,
        request: &Row<'a>,
        dataset: &'a Dataset,
        filter: &Filter,
    ) -> Vec<Row<'a>> {
        let (id, mut is_its) = (request.command().id, AHashMap::new());
        let own = dataset.groups.list.iter().filter(|group| {
            let route = group.dimensions().get(Dimension::Route);
            let serves = || {
                self.requests_of(route)
                    .any(|other| other.command().id == id)
            };
            !route.is_empty() && *is_its.entry(route).or_insert_with(serves)
        });
        let mut rows = self.statements(own.filter(|group| !group.command().id.nested), filter);
        rows::sort(&mut rows, &Default::default(), usize::MAX);
        rows
    }
}
