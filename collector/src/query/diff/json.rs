//! A diff as JSON.

use serde::{Serialize, Serializer};

use super::{Change, Diff, Scale};
use crate::model::Figure::{self, Calls, Errors, Mean, P50, P95, P99, Rows, Total};
use crate::model::Figures;
use crate::model::value::{Fingerprint, Millis, Time};
use crate::query::collector::Origin;
use crate::query::{Dataset, Labels, Warnings};

/// The figures that stay exact when one snapshot is subtracted from another.
const FIGURES: &[Figure] = &[Calls, Errors, Rows, Total, Mean, P50, P95, P99];

#[derive(Serialize)]
struct Document<'a> {
    collector: Origin,
    before: Side,
    after: Side,
    scale: Scale,
    factor: f64,
    added_ms: Millis,
    over_threshold: usize,
    omitted: usize,
    commands: &'a [Change<'a>],
    warnings: &'a Warnings,
}

#[derive(Serialize)]
struct Side {
    since: Time,
    until: Time,
    calls: u64,
    errors: u64,
    lost: u64,
    total_ms: Millis,
    other_calls: u64,
    other_total_ms: Millis,
}

impl Side {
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
        }
    }
}

impl Serialize for Diff<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let document = Document {
            collector: self.sides[1].origin(),
            before: Side::of(&self.sides[0]),
            after: Side::of(&self.sides[1]),
            scale: self.scale,
            factor: self.baseline.factor,
            added_ms: self.added_ns().round().into(),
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
    fingerprint: Fingerprint,
    command: &'a str,
    #[serde(flatten)]
    labels: Labels<'a>,
    change: &'static str,
    cause: Option<&'static str>,
    added_ms: Millis,
    by_calls_ms: Millis,
    by_latency_ms: Millis,
    over_threshold: bool,
    nested: bool,
    incomplete: bool,
    before: Option<Figures<'a>>,
    after: Option<Figures<'a>>,
}

impl Serialize for Change<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let [before, after] = (self.stats()).map(|side| side.map(|stats| Figures(stats, FIGURES)));
        let command = self.row().command();
        let document = ChangeDocument {
            fingerprint: Fingerprint(command.id.fingerprint),
            command: &command.text,
            labels: self.row().labels(),
            change: self.kind.name(),
            cause: self.cause,
            added_ms: self.added_ns().round().into(),
            by_calls_ms: self.by_calls_ns.round().into(),
            by_latency_ms: self.by_latency_ns.round().into(),
            over_threshold: self.breach,
            nested: command.id.nested,
            incomplete: command.incomplete,
            before,
            after,
        };
        document.serialize(serializer)
    }
}
