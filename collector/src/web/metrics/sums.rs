//! The sums over all top-level commands: by service and database, by wait, by error code, and of
//! each counter. Requests hold their statements' time, so the label `kind` keeps the two apart.

use std::cmp::Reverse;

use ahash::AHashMap;
use serde::{Deserialize, Serialize};

use super::Continuity;
use super::breakdown::Breakdown;
use super::text::{Exposition, label};
use crate::model::{
    Dimension, FOLDED, Groups, NamedSums, Stats, Totals, error_name, is_own_counter,
};

/// The most series of one metric and one kind, beside `(other)`.
const MAX_SERIES: usize = 100;

/// The value of `kind`, and whether it stands for requests.
const KINDS: [(&str, bool); 2] = [("statement", false), ("request", true)];

/// In the order of [`KINDS`].
#[derive(Default, Serialize, Deserialize)]
pub struct Sums([SumsOfKind; 2]);

#[derive(Default, Serialize, Deserialize)]
struct SumsOfKind {
    calls: Breakdown,
    errors: Breakdown,
    total_ns: Breakdown,
    waits: Breakdown,
    error_codes: Breakdown,
    counters: Breakdown,
}

fn database_labels(service: &str, database: &str) -> String {
    [label("service", service), label("database", database)].join(",")
}

fn wait_labels(wait: &str) -> String {
    label("wait", wait)
}

fn code_labels(code: &str) -> String {
    let name = error_name(code).unwrap_or("");
    [label("code", code), label("name", name)].join(",")
}

/// The labels of each name with its sum, the largest first. [`FOLDED`] is no name.
fn by_name(all: &[&Stats], sums: fn(&Stats) -> &NamedSums, labels: fn(&str) -> String) -> Parts {
    let mut named = AHashMap::<&str, u128>::new();
    for (name, sum) in all.iter().flat_map(|stats| sums(stats)) {
        *named.entry(name).or_default() += u128::from(*sum);
    }
    // Names that differ only in how a control character is written have the same labels.
    let mut labelled = AHashMap::<String, u128>::new();
    for (name, sum) in named {
        if name != FOLDED && !is_own_counter(name) {
            *labelled.entry(labels(name)).or_default() += sum;
        }
    }
    let mut parts = Vec::from_iter(labelled);
    parts.sort_unstable_by(|a, b| (Reverse(a.1), &a.0).cmp(&(Reverse(b.1), &b.0)));
    parts
}

type Parts = Vec<(String, u128)>;

fn borrowed(parts: &Parts) -> Vec<(&str, u128)> {
    Vec::from_iter(parts.iter().map(|(labels, sum)| (&**labels, *sum)))
}

impl SumsOfKind {
    fn advance(&mut self, groups: &Groups, of_requests: bool, continuity: Continuity) {
        let own = groups.list.iter().filter(|group| {
            !group.command().id.nested && group.dimensions().is_request() == of_requests
        });
        let mut named = AHashMap::<[&str; 2], Totals>::new();
        for group in own.clone() {
            let names = [Dimension::Service, Dimension::Database];
            let names = names.map(|dimension| group.dimensions().get(dimension));
            named.entry(names).or_default().add(group.totals());
        }
        let mut all = (groups.other[0].totals_of_other(false)).of_same_kind(of_requests);
        let mut labelled = AHashMap::<String, Totals>::new();
        for (names, totals) in named {
            all.add(totals);
            // Folding brings old events to such a name, which would look like a rise.
            if !names.contains(&FOLDED) {
                let labels = database_labels(names[0], names[1]);
                labelled.entry(labels).or_default().add(totals);
            }
        }
        // One order for all three, so that the same databases have series in each.
        let mut databases = Vec::from_iter(labelled);
        databases.sort_by_cached_key(|(labels, totals)| (Reverse(totals.total_ns), labels.clone()));
        let by_database = |breakdown: &mut Breakdown, figure: fn(&Totals) -> u128| {
            let parts = (databases.iter()).map(|(labels, totals)| (&**labels, figure(totals)));
            breakdown.advance(
                &Vec::from_iter(parts),
                Some(figure(&all)),
                continuity,
                MAX_SERIES,
            );
        };
        by_database(&mut self.calls, |totals| totals.calls.into());
        by_database(&mut self.errors, |totals| totals.errors.into());
        by_database(&mut self.total_ns, |totals| totals.total_ns);

        // `other` cannot tell the waits, codes and counters of its requests from the rest.
        let other = (!of_requests).then_some(&groups.other[0]);
        let stats = Vec::from_iter(own.map(|group| &group.stats).chain(other));
        let waits = by_name(&stats, |stats| &stats.extras().waits, wait_labels);
        let sampled_ns = stats
            .iter()
            .map(|stats| u128::from(stats.sampled_ns()))
            .sum();
        (self.waits).advance(&borrowed(&waits), Some(sampled_ns), continuity, MAX_SERIES);
        let codes = by_name(&stats, |stats| &stats.extras().errors_by_code, code_labels);
        (self.error_codes).advance(
            &borrowed(&codes),
            Some(all.errors.into()),
            continuity,
            MAX_SERIES,
        );
        let counter_labels = |name: &str| label("counter", name);
        let counters = by_name(&stats, |stats| &stats.extras().counters, counter_labels);
        (self.counters).advance(&borrowed(&counters), None, continuity, MAX_SERIES);
    }
}

impl Sums {
    pub fn advance(&mut self, groups: &Groups, continuity: Continuity) {
        for (sums, (_, of_requests)) in self.0.iter_mut().zip(KINDS) {
            sums.advance(groups, of_requests, continuity);
        }
    }

    pub fn write(&self, out: &mut Exposition) {
        let mut family = |name: &'static str,
                          help: &str,
                          rest: Option<&str>,
                          breakdown: fn(&SumsOfKind) -> &Breakdown| {
            out.family(name, "counter", help);
            let unit = if name.contains("_seconds") { 1e9 } else { 1.0 };
            for (sums, (kind, _)) in self.0.iter().zip(KINDS) {
                let rest = rest.map(|labels| (labels, breakdown(sums).rest()));
                for (labels, value) in breakdown(sums).series().chain(rest) {
                    out.sample(&format!("kind=\"{kind}\",{labels}"), value as f64 / unit);
                }
            }
        };
        let rest = database_labels(FOLDED, FOLDED);
        let help = "Finished top-level commands, by service and database.";
        family("database_calls_total", help, Some(&rest), |sums| {
            &sums.calls
        });
        let help = "Failed top-level commands, by service and database.";
        family("database_errors_total", help, Some(&rest), |sums| {
            &sums.errors
        });
        let help = "The time of finished top-level commands, by service and database.";
        family(
            "database_duration_seconds_total",
            help,
            Some(&rest),
            |sums| &sums.total_ns,
        );
        let help = "The sampled time of running commands, by what they waited for.";
        family(
            "wait_seconds_total",
            help,
            Some(&wait_labels(FOLDED)),
            |sums| &sums.waits,
        );
        let help = "Failed top-level commands, by their error code.";
        family("errors_total", help, Some(&code_labels(FOLDED)), |sums| {
            &sums.error_codes
        });
        let help = "The counters that backends report, each in its own unit.";
        family("resources_total", help, None, |sums| &sums.counters);
    }
}
