//! The counters of the ledger, the collector's health and its logs.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::Continuity;
use super::text::{Exposition, label};
use crate::model::Status;

/// Its name, its help, the label of this sample, and the collector's figure.
type Source = (&'static str, &'static str, &'static str, fn(&Status) -> u64);

const LOST: &str = "events_lost_total";
const DOWN: &str = "down_seconds_total";
const REFUSED: &str = "datagrams_refused_total";
const REFUSED_HELP: &str = "Datagrams that were read and not counted.";
const FULL: &str = "overflows_total";
const FULL_HELP: &str = "Things that found no room.";
const LOGS: [(&str, &str); 2] = [
    ("log_written_total", "Records written to the statement log."),
    (
        "log_dropped_total",
        "Records that the statement log gave up.",
    ),
];

#[rustfmt::skip]
const SOURCES: &[Source] = &[
    ("events_total", "Events counted, nested ones too.", "", |status| status.ledger.total.counted),
    (LOST, "Events found missing. Subtract those recovered.", "", |status| status.ledger.total.lost()),
    ("events_dropped_by_client_total", "Lost events that a client could not hold or send.", "",
        |status| status.ledger.total.dropped_by_client),
    ("events_incomplete_total", "Events whose text arrived only in part.", "",
        |status| status.health.incomplete),
    ("events_unresolved_total", "Events counted in other, since the text that they named did not come.", "",
        |status| status.health.unresolved),
    ("senders_vanished_total", "Senders that fell silent without a goodbye.", "",
        |status| status.ledger.vanished),
    ("datagrams_total", "Datagrams read from the socket.", "", |status| status.health.datagrams),
    ("received_bytes_total", "Bytes read from the socket.", "", |status| status.health.bytes),
    ("kernel_drops_total", "Datagrams that the kernel dropped.", "", |status| status.health.kernel_drops),
    (REFUSED, REFUSED_HELP, r#"reason="malformed""#, |status| status.health.malformed),
    (REFUSED, REFUSED_HELP, r#"reason="unsupported""#, |status| status.health.unsupported),
    (REFUSED, REFUSED_HELP, r#"reason="unauthenticated""#, |status| status.health.unauthenticated),
    (REFUSED, REFUSED_HELP, r#"reason="duplicate""#, |status| status.health.duplicates),
    (REFUSED, REFUSED_HELP, r#"reason="stale""#, |status| status.health.stale),
    (FULL, FULL_HELP, r#"of="events""#, |status| status.health.overflowed),
    (FULL, FULL_HELP, r#"of="chunks""#, |status| status.health.chunks_refused),
    (FULL, FULL_HELP, r#"of="senders""#, |status| status.health.senders_evicted),
    (FULL, FULL_HELP, r#"of="backends""#, |status| status.health.backends_refused),
    ("groups_folded_total", "Groups folded within their command, for lack of room.", "",
        |status| status.health.folded),
    ("groups_evicted_total", "Groups evicted into other.", "", |status| status.health.evicted),
    ("write_failures_total", "Snapshots and checkpoints that could not be written.", "",
        |status| status.health.write_failures),
    (DOWN, "Time in which no collector ran, known once one runs again.", "",
        |status| status.collector.down_ns),
];

/// The counters by metric family, then by labels.
#[derive(Default, Serialize, Deserialize)]
pub struct Counters(BTreeMap<String, BTreeMap<String, MonotonicCounter>>);

/// The sums of a figure's rises and of its falls.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
struct MonotonicCounter {
    seen: u64,
    risen: u64,
    fallen: u64,
}

impl Counters {
    /// `restarted` says that another process wrote the snapshot, whatever the step.
    pub fn advance(&mut self, status: &Status, continuity: Continuity, restarted: bool) {
        for (name, _, labels, figure) in SOURCES {
            self.follow(name, labels, figure(status), continuity);
        }
        // The logs' figures begin with the process, and outlast a reset.
        let continuity = if restarted {
            Continuity::Anew
        } else {
            Continuity::Next
        };
        let mut logs = BTreeMap::<_, [u64; 2]>::new();
        for log in &status.collector.logs {
            let sums = logs.entry(label("destination", &log.name)).or_default();
            *sums = [sums[0] + log.written, sums[1] + log.dropped];
        }
        for (at, (name, _)) in LOGS.into_iter().enumerate() {
            let family = self.0.entry(name.into()).or_default();
            family.retain(|labels, _| logs.contains_key(labels));
            for (labels, figures) in &logs {
                self.follow(name, labels, figures[at], continuity);
            }
        }
    }

    fn follow(&mut self, name: &str, labels: &str, figure: u64, continuity: Continuity) {
        let family = self.0.entry(name.into()).or_default();
        let counter = family.entry(labels.into()).or_default();
        let before = match continuity {
            Continuity::Next | Continuity::Restarted => counter.seen,
            Continuity::Anew => 0,
            Continuity::Restored => figure,
        };
        counter.risen = counter.risen.saturating_add(figure.saturating_sub(before));
        counter.fallen = counter.fallen.saturating_add(before.saturating_sub(figure));
        counter.seen = figure;
    }

    fn get(&self, name: &str, labels: &str) -> MonotonicCounter {
        let found = self.0.get(name).and_then(|family| family.get(labels));
        found.copied().unwrap_or_default()
    }

    pub fn write(&self, out: &mut Exposition) {
        for family in SOURCES.chunk_by(|a, b| a.0 == b.0) {
            out.family(family[0].0, "counter", family[0].1);
            for (name, _, labels, _) in family {
                match (*name, self.get(name, labels).risen) {
                    (DOWN, ns) => out.sample(labels, ns as f64 / 1e9),
                    (_, count) => out.sample(labels, count),
                }
            }
        }
        let help = "Events that were counted as lost, and then arrived late.";
        let recovered = self.get(LOST, "").fallen;
        (out.family("events_recovered_total", "counter", help)).sample("", recovered);
        for (name, help) in LOGS {
            out.family(name, "counter", help);
            for (labels, counter) in self.0.get(name).into_iter().flatten() {
                out.sample(labels, counter.risen);
            }
        }
    }
}
