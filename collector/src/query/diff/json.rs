//! A diff as JSON.

use std::collections::BTreeMap;

use serde::{Serialize, Serializer};

use super::{Change, Diff, Reason, Scale};
use crate::model::Figure::{self, Calls, Errors, Max, Mean, P50, P95, P99, Rows, Total};
use crate::model::value::{Millis, Time};
use crate::model::{Figures, Requests, Stats};
use crate::query::collector::Origin;
use crate::query::{CommandFields, Dataset, Labels, Warnings};

/// The figures that hold when one snapshot is subtracted from another.
const FIGURES: &[Figure] = &[Calls, Errors, Rows, Total, Mean, P50, P95, P99, Max];

#[derive(Serialize)]
struct Document<'a> {
    collector: Origin,
    before: SideTotals,
    after: SideTotals,
    scale: Scale,
    factor: f64,
    request_factor: f64,
    added_ms: Millis,
    over_threshold: usize,
    omitted: usize,
    commands: &'a [Change<'a>],
    warnings: &'a Warnings,
}

#[derive(Serialize)]
struct SideTotals {
    since: Time,
    until: Time,
    calls: u64,
    errors: u64,
    lost: u64,
    total_ms: Millis,
    other_calls: u64,
    other_total_ms: Millis,
    #[serde(skip_serializing_if = "Requests::is_empty")]
    requests: Requests,
}

impl SideTotals {
    fn of(dataset: &Dataset) -> Self {
        let (totals, other) = (dataset.totals, dataset.groups.other_totals());
        Self {
            since: Time(dataset.covered.since_ns),
            until: Time(dataset.covered.until_ns),
            calls: totals.calls,
            errors: totals.errors,
            lost: dataset.gaps.lost,
            total_ms: totals.total_ns.into(),
            other_calls: other.calls,
            other_total_ms: other.total_ns.into(),
            requests: totals.requests,
        }
    }
}

impl Serialize for Diff<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let [(_, to_statements), (_, to_requests)] = self.before_and_added_ns();
        let document = Document {
            collector: self.sides[1].origin(),
            before: SideTotals::of(&self.sides[0]),
            after: SideTotals::of(&self.sides[1]),
            scale: self.scale,
            factor: self.baseline.factor,
            request_factor: self.baseline.request_factor,
            added_ms: (to_statements + to_requests).round().into(),
            over_threshold: self.breaches.len(),
            omitted: self.beyond_limit,
            commands: &self.changes,
            warnings: &self.warnings,
        };
        document.serialize(serializer)
    }
}

#[derive(Serialize)]
struct ChangeDocument<'a> {
    #[serde(flatten)]
    command: CommandFields<'a>,
    #[serde(flatten)]
    labels: Labels<'a>,
    change: &'static str,
    cause: Option<&'static str>,
    added_ms: Millis,
    by_calls_ms: Millis,
    by_latency_ms: Millis,
    unfinished_ms: Millis,
    over_threshold: bool,
    nested: bool,
    incomplete: bool,
    reasons: &'a [Reason<'a>],
    before: Option<ChangeSide<'a>>,
    after: Option<ChangeSide<'a>>,
}

#[derive(Serialize)]
struct ChangeSide<'a> {
    #[serde(flatten)]
    figures: Figures<'a>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    counters_per_call: BTreeMap<&'a str, f64>,
}

impl<'a> ChangeSide<'a> {
    fn of(stats: &'a Stats) -> Self {
        let counters = stats.extras().counters.iter();
        Self {
            figures: Figures(stats, FIGURES),
            counters_per_call: (counters
                .map(|(name, sum)| (&**name, *sum as f64 / stats.calls as f64)))
            .collect(),
        }
    }
}

impl Serialize for Change<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let [before, after] = (self.stats()).map(|side| side.map(ChangeSide::of));
        let command = self.row().command();
        let document = ChangeDocument {
            command: CommandFields::of(command),
            labels: self.row().labels(),
            change: self.kind.name(),
            cause: self.cause,
            added_ms: self.added_ns().round().into(),
            by_calls_ms: self.by_calls_ns.round().into(),
            by_latency_ms: self.by_latency_ns.round().into(),
            unfinished_ms: self.unfinished_ns.round().into(),
            over_threshold: self.breach,
            nested: command.id.nested,
            incomplete: command.incomplete,
            reasons: &self.reasons,
            before,
            after,
        };
        document.serialize(serializer)
    }
}
