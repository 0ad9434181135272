//! What is missing from the figures: how much, and what to change.

use cmdstat_protocol::snapshot::Snapshot;
use serde::Serialize;

use super::print::human::{self, percent, plural};
use super::reading::{Condition, Reading};
use super::scope::Scope;
use crate::message::say;
use crate::units::size;

#[derive(Debug, Serialize)]
pub struct Warning {
    /// A name for scripts.
    pub kind: &'static str,
    pub message: String,
}

#[derive(Debug, Default, Serialize)]
pub struct Warnings(pub Vec<Warning>);

impl Warnings {
    pub fn of(reading: &Reading) -> Self {
        let mut warnings = Self::default();
        warnings.of_age(reading);
        warnings.of_period(reading);
        warnings.of_scope(reading);
        // History does not know where events were lost, or what was refused.
        if matches!(reading.scope, Scope::Window { .. }) {
            return warnings;
        }
        warnings.of_loss(&reading.snapshot);
        warnings.of_refusals(&reading.snapshot);
        warnings.of_limits(&reading.snapshot);
        warnings
    }

    /// Prints them on standard error. That comes last, where a long table leaves them in sight.
    pub fn say(&self) {
        for Warning { kind, message } in &self.0 {
            let level = if matches!(*kind, "reset" | "window") {
                "note"
            } else {
                "warning"
            };
            say!("{level}: {}", super::print::escape::for_terminal(message));
        }
    }

    pub(super) fn add(&mut self, kind: &'static str, message: String) {
        self.0.push(Warning { kind, message });
    }

    /// Adds "`count` `noun`s `rest`", unless the count is 0.
    pub(super) fn count(&mut self, kind: &'static str, count: u64, noun: &str, rest: &str) {
        if count > 0 {
            self.add(kind, format!("{} {rest}", plural(count, noun)));
        }
    }

    fn of_age(&mut self, reading: &Reading) {
        let collector = &reading.snapshot.collector;
        let old = format!("the data is {} old", human::age(reading.age_ns()));
        let message = match reading.condition {
            Condition::Live | Condition::Saved => None,
            Condition::Stalled => Some(format!(
                "the collector (pid {}) is stalled, and {old}: \
                 see whether it is suspended or its disk hangs",
                collector.pid
            )),
            Condition::Stopped => Some(format!(
                "the collector has stopped, and {old}: `cmdstat collect` resumes it"
            )),
            Condition::Dead => Some(format!(
                "the collector is not running and did not exit in order; {old}: \
                 `cmdstat collect` resumes it"
            )),
            Condition::Unknown => Some(format!(
                "cannot tell whether the collector runs, and {old}: make {} readable",
                reading.dir.lock().display()
            )),
        };
        if let Some(message) = message {
            self.add(reading.condition.name(), message);
        }
        if let Some(error) = &reading.write_error {
            let mend = "free some space or mend the directory, and it catches up by itself";
            let message = format!("the collector cannot write ({error}), and {old}: {mend}");
            self.add("write_error", message);
        }
        if let Some(problem) = &reading.fallback {
            let message = format!("{problem}; this is the checkpoint, and {old}");
            self.add("checkpoint", message);
        }
    }

    fn of_period(&mut self, reading: &Reading) {
        let collector = &reading.snapshot.collector;
        if collector.resets > 0 && matches!(reading.scope, Scope::Whole) {
            let when = human::time_and_age(collector.since_ns, reading.now.wall);
            self.add("reset", format!("the statistics were reset at {when}"));
        }
        if collector.down_ns > 0 {
            let message = format!(
                "the collector was down for {} of this period, and senders that came and went \
                 meanwhile are in no count: `cmdstat status` lists the outages",
                human::age(collector.down_ns)
            );
            self.add("downtime", message);
        }
    }

    fn of_loss(&mut self, snapshot: &Snapshot) {
        let (collector, total) = (&snapshot.collector, snapshot.ledger.total);
        let kernel_drops = snapshot.health.kernel_drops;
        let share = |lost: u64| {
            let part = percent(lost.into(), total.sent.into());
            let sent = plural(total.sent, "event");
            format!("{} of {sent} ({part})", human::count(lost))
        };
        if total.lost_on_the_way() > 0 {
            let mend = match (kernel_drops > 0, collector.down_ns > 0) {
                (true, _) => "raise --recv-buffer, or slow the senders",
                (false, true) => "keep the collector running, and check the network",
                (false, false) => "check the network, and start the collector before the senders",
            };
            let share = share(total.lost_on_the_way());
            self.add(
                "lost_on_the_way",
                format!("{share} lost on the way: {mend}"),
            );
        }
        if total.dropped_by_client > 0 {
            let message = format!(
                "{} lost in clients that could not hold or send them: check the address and \
                 the queue of the senders that `cmdstat status` shows dropping",
                share(total.dropped_by_client)
            );
            self.add("dropped_by_client", message);
        }
        let buffer = size(collector.recv_buffer);
        let mend = match collector.recv_buffer < collector.recv_buffer_asked {
            true => format!(
                "sysctl net.core.rmem_max to {}",
                collector.recv_buffer_asked
            ),
            false => "--recv-buffer".into(),
        };
        let rest = format!("dropped by the kernel at a receive buffer of {buffer}: raise {mend}");
        self.count("kernel_drops", kernel_drops, "datagram", &rest);
        self.count(
            "vanished",
            snapshot.ledger.vanished,
            "sender",
            "vanished without a goodbye, so any events after the last datagram are in no count: \
             close the client before its process exits",
        );
    }

    fn of_refusals(&mut self, snapshot: &Snapshot) {
        let health = &snapshot.health;
        let unauthenticated = match snapshot.collector.keyed {
            true => "refused as unauthenticated: give every sender a key from --key-file",
            false => "refused as sealed with a key: give the collector that key with --key-file",
        };
        let unsupported = "refused for a newer format: upgrade the collector";
        let malformed = "refused as malformed: see what else sends to the collector's port";
        let stale = "refused as too old or too far ahead: check the senders' clocks";
        for (kind, count, rest) in [
            ("unauthenticated", health.unauthenticated, unauthenticated),
            ("unsupported", health.unsupported, unsupported),
            ("malformed", health.malformed, malformed),
            ("stale", health.stale, stale),
        ] {
            self.count(kind, count, "datagram", rest);
        }
    }

    fn of_limits(&mut self, snapshot: &Snapshot) {
        let health = &snapshot.health;
        self.count(
            "incomplete",
            health.incomplete,
            "event",
            "arrived with an incomplete text, which the report shows apart: \
             keep commands within 16 MiB, or raise --recv-buffer",
        );
        self.count(
            "overflow",
            health.overflowed,
            "event",
            "went straight to `other` while the collector's writer was behind: \
             raise --max-memory, or put --snapshot on a faster disk",
        );
        let calls = (snapshot.other.calls).saturating_add(snapshot.other_nested.calls);
        let rest = format!(
            "evicted, and `other` holds {} of the calls: \
             raise --max-commands ({}) or --max-memory, or try --fold-suffixes",
            percent(calls.into(), snapshot.calls().into()),
            human::count(snapshot.collector.max_commands),
        );
        self.count("evicted", health.evicted, "group", &rest);
        self.count(
            "senders_evicted",
            health.senders_evicted,
            "sender",
            "left the full ledger early, so later losses may not show: \
             share one client in each process",
        );
        self.count(
            "backends_refused",
            health.backends_refused,
            "report",
            "of backends found no room in the activity view: open fewer backends",
        );
    }

    /// Adds what concerns the statement log, which only `status` speaks of.
    pub fn of_logs(&mut self, snapshot: &Snapshot) {
        for log in &snapshot.collector.logs {
            let rest = format!(
                "dropped from the log {}: raise --log-min-duration, or mend the destination",
                log.name
            );
            self.count("log_dropped", log.dropped, "record", &rest);
            if !log.error.is_empty() {
                let message = format!("the log {} is failing: {}", log.name, log.error);
                self.add("log_error", message);
            }
        }
    }
}
