//! Which commands cost the most: a query's rows, and an account of the rest.

use ahash::AHashSet;
use serde::{Serialize, Serializer};

use super::collector::Origin;
use super::dataset::Bounds;
use super::routes::Routes;
use super::{Dataset, ErrorSum, NPlusOne, Query, Row, Sort, Warnings, rows};
use crate::model::value::serialize_millis;
use crate::model::{Dimension, Group, Requests, Totals};

/// The most likely N+1s that are listed.
const N_PLUS_ONES: usize = 20;

/// The size of some rows, such as those that a filter or a limit left out.
#[derive(Clone, Copy, Debug, Default, Serialize)]
pub struct RowSum {
    /// Whole rows. A filter can also leave out a part of a row.
    pub commands: u64,
    #[serde(flatten)]
    pub totals: Totals,
    /// The time of the nested ones, which `totals` leaves out.
    #[serde(rename = "nested_ms", serialize_with = "serialize_millis")]
    pub nested_ns: u128,
}

impl RowSum {
    fn add(&mut self, row: &Row<'_>, whole: bool) {
        self.commands += u64::from(whole);
        self.totals.add(row.totals());
        if row.command().id.nested {
            self.nested_ns = self.nested_ns.saturating_add(row.stats().total_ns);
        }
    }
}

#[derive(Clone, Copy, Debug, Default, Serialize)]
pub struct Omitted {
    pub by_filter: RowSum,
    pub by_limit: RowSum,
}

pub struct Report<'a> {
    pub dataset: &'a Dataset,
    pub rows: Vec<Row<'a>>,
    /// The filter in words, if there is one.
    pub filter: Option<String>,
    /// The rows that pass the filter, before the limit. With no filter, `other` is in it too.
    pub selected: RowSum,
    pub omitted: Omitted,
    /// Of the rows that pass the filter, before the limit.
    pub errors: Vec<ErrorSum>,
    pub n_plus_ones: Vec<NPlusOne<'a>>,
    /// The route that the filter asks for, with its requests, if they are reported.
    pub route: Option<(String, Requests)>,
    /// The sampled time of the commands that pass the filter and have no finished call.
    pub unfinished_ns: u128,
    unattributed: Totals,
    pub warnings: Warnings,
}

impl<'a> Report<'a> {
    pub fn new(dataset: &'a Dataset, query: &Query) -> Self {
        let (filter, mut omitted) = (&query.filter, Omitted::default());
        let (admitted, refused): (Vec<&Group>, Vec<_>) =
            (dataset.groups.list.iter()).partition(|group| filter.admits_group(group));
        let routes = Routes::of(dataset);
        let mut n_plus_ones = routes.n_plus_ones(&admitted, filter);
        n_plus_ones.truncate(N_PLUS_ONES);
        let mut rows = rows::merge_with_running(admitted, &query.by);
        let unfinished_ns = drop_unfinished(&mut rows, query);
        if !refused.is_empty() {
            let shown: AHashSet<_> = rows.iter().map(Row::key).collect();
            for row in rows::merge(refused, &query.by) {
                omitted.by_filter.add(&row, !shown.contains(&row.key()));
            }
        }
        for row in rows.extract_if(.., |row| !filter.admits_figures(row.stats())) {
            omitted.by_filter.add(&row, true);
        }
        let (mut selected, words) = (RowSum::default(), filter.words());
        rows.iter().for_each(|row| selected.add(row, true));
        if words.is_none() {
            selected.totals = match filter.no_requests {
                true => dataset.totals.statements(),
                false => dataset.totals,
            };
        }
        let errors = ErrorSum::of(&rows, filter);
        rows::sort(&mut rows, &query.sort, query.limit);
        for row in rows.drain(query.limit.min(rows.len())..) {
            omitted.by_limit.add(&row, true);
        }
        routes.relate(&mut rows, filter);
        let with_requests = |route: &str| {
            (
                route.into(),
                routes.requests(route, |dimension| filter.sole_value(dimension)),
            )
        };
        let route = filter.sole_value(Dimension::Route).map(with_requests);
        let unattributed = filter.unattributed(&dataset.groups.list, &query.by);
        let warnings = Warnings::of(dataset, unattributed.clone());
        let mut report = Self {
            dataset,
            rows,
            filter: words,
            selected,
            omitted,
            errors,
            n_plus_ones,
            route: route.filter(|(_, requests)| !requests.is_empty()),
            unfinished_ns,
            unattributed: unattributed.totals,
            warnings,
        };
        report.warnings.of_error_names(filter, dataset);
        if let Sort::Counter(name) = &query.sort {
            report.warnings.of_counter_name(name, dataset);
        }
        report
    }

    /// The time that a row's is a share of: that of the selected requests, or statements. A nested
    /// row's callers may have been filtered out, and then it is a share of the nested time.
    pub fn time_beside(&self, row: &Row<'_>) -> u128 {
        let top_level_ns = self.selected.totals.of_same_kind(row.is_request()).total_ns;
        match row.command().id.nested {
            true => top_level_ns.max(self.selected.nested_ns),
            false => top_level_ns,
        }
    }
}

/// Takes out the rows with no call, and returns the sampled time of the commands that have none.
///
/// A command has no plan while it waits for a table's lock. So if rows are kept apart by plan, a
/// finished command's row with no call stays, for its waits.
fn drop_unfinished(rows: &mut Vec<Row<'_>>, query: &Query) -> u128 {
    let has_calls = |row: &Row<'_>| row.stats().calls > 0;
    if rows.iter().all(has_calls) {
        return 0;
    }
    let finished = rows.iter().filter(|row| has_calls(row));
    let finished = AHashSet::from_iter(finished.map(|row| row.command().id));
    let mut unfinished_ns = 0;
    rows.retain(|row| {
        let is_finished = finished.contains(&row.command().id);
        if !is_finished && query.filter.admits_figures(row.stats()) {
            unfinished_ns += u128::from(row.stats().sampled_ns());
        }
        has_calls(row) || (is_finished && query.by.contains(Dimension::Plan))
    });
    unfinished_ns
}

#[derive(Serialize)]
struct Document<'a> {
    collector: Origin,
    window: Option<Bounds<'a>>,
    totals: WithLoss,
    filter: Option<&'a str>,
    selected: RowSum,
    other: Totals,
    unattributed: Totals,
    omitted: Omitted,
    commands: &'a [Row<'a>],
    errors: &'a [ErrorSum],
    n_plus_ones: &'a [NPlusOne<'a>],
    warnings: &'a Warnings,
}

#[derive(Serialize)]
struct WithLoss {
    #[serde(flatten)]
    totals: Totals,
    lost: u64,
}

impl Serialize for Report<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let (totals, lost) = (self.dataset.totals, self.dataset.gaps.lost);
        let document = Document {
            collector: self.dataset.origin(),
            window: self.dataset.bounds(),
            totals: WithLoss { totals, lost },
            filter: self.filter.as_deref(),
            selected: self.selected,
            other: self.dataset.groups.other_totals(),
            unattributed: self.unattributed,
            omitted: self.omitted,
            commands: &self.rows,
            errors: &self.errors,
            n_plus_ones: &self.n_plus_ones,
            warnings: &self.warnings,
        };
        document.serialize(serializer)
    }
}
