//! What is missing from the figures: how much, and what to change.

use cmdstat_protocol::snapshot::{Cause, Snapshot};
use serde::Serialize;

use super::causes::explain;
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

/// Whether datagrams were refused that may have been a sender's. They leave a gap, as loss does.
fn has_refused_senders(snapshot: &Snapshot) -> bool {
    let of_a_sender = |cause: &Cause| cause.counter != "incomplete" && cause.name != "foreign";
    (snapshot.health.causes.iter()).any(|cause| cause.count > 0 && of_a_sender(cause))
}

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
        warnings.of_limits(reading);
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
        let buffer_limit = match collector.recv_buffer < collector.recv_buffer_asked {
            true => format!(
                "sysctl net.core.rmem_max to {}",
                collector.recv_buffer_asked
            ),
            false => "--recv-buffer".into(),
        };
        if total.lost_on_the_way() > 0 {
            let enlarge = format!("raise {buffer_limit}, or slow the senders");
            let mends = [
                (kernel_drops > 0, &*enlarge),
                (collector.down_ns > 0, "keep the collector running"),
                (
                    has_refused_senders(snapshot),
                    "see why datagrams were refused",
                ),
            ];
            let mends = mends
                .iter()
                .filter_map(|&(applies, mend)| applies.then_some(mend));
            let mut mend = Vec::from_iter(mends).join("; ");
            if mend.is_empty() {
                mend += "check the network, and start the collector before the senders";
            }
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
        let rest =
            format!("dropped by the kernel at a receive buffer of {buffer}: raise {buffer_limit}");
        self.count("kernel_drops", kernel_drops, "datagram", &rest);
        let mut rest = "vanished without a goodbye, so any events after the last datagram are in \
            no count: killed, cut off, or ended without closing the client"
            .to_owned();
        for (applies, fate) in [
            (collector.down_ns > 0, "came while the collector was down"),
            (kernel_drops > 0, "was dropped by the kernel"),
            (has_refused_senders(snapshot), "was refused"),
        ] {
            if applies {
                rest += &format!("; or the goodbye {fate}");
            }
        }
        self.count("vanished", snapshot.ledger.vanished, "sender", &rest);
    }

    /// Adds a warning for each cause of the counter `kind`, and one for what has no known cause.
    fn by_cause(
        &mut self,
        snapshot: &Snapshot,
        kind: &'static str,
        total: u64,
        noun: &str,
        what: &str,
    ) {
        let mut unexplained = total;
        for cause in (snapshot.health.causes.iter()).filter(|cause| cause.counter == kind) {
            let from = match &*cause.last_from {
                "" => String::new(),
                from => format!(" (last from {from})"),
            };
            let rest = format!("{what}{from}: {}", explain(cause, snapshot));
            self.count(kind, cause.count, noun, &rest);
            unexplained = unexplained.saturating_sub(cause.count);
        }
        let rest = format!("{what}, under an older collector that did not record why");
        self.count(kind, unexplained, noun, &rest);
    }

    fn of_refusals(&mut self, snapshot: &Snapshot) {
        let health = &snapshot.health;
        for (kind, count, what) in [
            (
                "unauthenticated",
                health.unauthenticated,
                "refused as unauthenticated",
            ),
            (
                "unsupported",
                health.unsupported,
                "refused for an unknown format version",
            ),
            ("malformed", health.malformed, "refused as malformed"),
            ("stale", health.stale, "refused as stale"),
        ] {
            self.by_cause(snapshot, kind, count, "datagram", what);
        }
    }

    fn of_limits(&mut self, reading: &Reading) {
        let snapshot = &reading.snapshot;
        let (collector, health) = (&snapshot.collector, &snapshot.health);
        let what = "arrived with an incomplete text";
        self.by_cause(snapshot, "incomplete", health.incomplete, "event", what);
        self.count(
            "overflow",
            health.overflowed,
            "event",
            "went straight to `other` while the collector's writer was behind: \
             raise --max-memory, or put --snapshot on a faster disk",
        );
        // The table shows which limit it has met, unless a restart may have changed the limits.
        let one_run = matches!(reading.scope, Scope::Whole) && collector.outages.is_empty();
        let by_number = format!("--max-commands ({})", human::count(collector.max_commands));
        let limit = match (
            one_run,
            snapshot.groups.len() as u64 >= collector.max_commands,
        ) {
            (true, true) => by_number,
            (true, false) => "--max-memory".into(),
            (false, _) => by_number + " or --max-memory",
        };
        let calls = (snapshot.other.calls).saturating_add(snapshot.other_nested.calls);
        let rest = format!(
            "evicted, and `other` holds {} of the calls: raise {limit}, or try --fold-suffixes",
            percent(calls.into(), snapshot.calls().into()),
        );
        self.count("evicted", health.evicted, "group", &rest);
        self.count(
            "senders_evicted",
            (health.senders_evicted).saturating_sub(health.senders_evicted_closed),
            "sender",
            "left the full ledger before saying goodbye, so later losses may not show: \
             raise --max-memory, or share one client in each process",
        );
        self.count(
            "backends_refused",
            health.backends_refused,
            "report",
            "of backends found no room in the activity view: raise --max-memory",
        );
    }

    /// Adds what concerns the statement log, which only `status` speaks of.
    pub fn of_logs(&mut self, snapshot: &Snapshot) {
        for log in &snapshot.collector.logs {
            let mend = match log.error.is_empty() {
                true => "it was failing, or too slow; if this goes on, raise --log-min-duration",
                false => "mend the destination",
            };
            let rest = format!("dropped from the log {}: {mend}", log.name);
            self.count("log_dropped", log.dropped, "record", &rest);
            if !log.error.is_empty() {
                let message = format!("the log {} is failing: {}", log.name, log.error);
                self.add("log_error", message);
            }
        }
    }
}
