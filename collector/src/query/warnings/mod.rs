//! What is missing from the figures: how much, and what to change.

mod causes;
mod names;
mod scope;

use cmdstat_protocol::snapshot::Cause;
use serde::Serialize;

pub(super) use self::scope::outside;

use self::causes::explain;
use super::filter::Unattributed;
use super::{CollectorState, Condition, Dataset, Scope};
use crate::model::Status;
use crate::model::human::{self, percent, plural};
use crate::model::units::size;

#[derive(Debug, Serialize)]
pub struct Warning {
    /// A name for scripts.
    pub kind: &'static str,
    pub message: String,
}

#[derive(Debug, Default, Serialize)]
pub struct Warnings(pub Vec<Warning>);

/// Whether datagrams were refused that may have been a sender's. They leave a gap, as loss does.
fn has_refused_senders(status: &Status) -> bool {
    let of_a_sender = |cause: &Cause| {
        !matches!(
            &*cause.counter,
            "incomplete" | "unresolved" | "overflowed" | "log_without_text"
        ) && cause.name != "foreign"
    };
    (status.health.causes.iter()).any(|cause| cause.count > 0 && of_a_sender(cause))
}

impl Warnings {
    /// Of a dataset, for a view that could not attribute these events.
    pub(super) fn of(dataset: &Dataset, unattributed: Unattributed) -> Self {
        let (mut warnings, collector) = (Self::default(), dataset.collector.as_ref());
        collector
            .into_iter()
            .for_each(|state| warnings.of_age(state));
        if let (Scope::Whole, Some(state)) = (&dataset.scope, collector) {
            warnings.of_reset(state);
        }
        warnings.of_downtime(dataset.down_ns);
        warnings.of_scope(dataset);
        warnings.of_normalizers(dataset.groups.list.iter());
        // History does not know where events were lost, or what was refused.
        if let (Scope::Whole | Scope::Files { .. }, Some(state)) = (&dataset.scope, collector) {
            warnings.of_status(state);
        }
        warnings.of_attribution(unattributed, dataset);
        warnings
    }

    /// Of a collector's whole statistics, without reading its groups.
    pub(super) fn of_collector(state: &CollectorState) -> Self {
        let mut warnings = Self::default();
        warnings.of_age(state);
        warnings.of_reset(state);
        warnings.of_downtime(state.status.collector.down_ns);
        warnings.of_status(state);
        warnings
    }

    fn of_status(&mut self, state: &CollectorState) {
        self.of_loss(&state.status);
        self.of_refusals(&state.status);
        self.of_limits(state);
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

    fn of_age(&mut self, state: &CollectorState) {
        let collector = &state.status.collector;
        let old = format!("the data is {} old", human::age(state.age_ns()));
        let message = match state.condition {
            Condition::Live | Condition::Saved | Condition::Imported => None,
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
                state.dir.lock().display()
            )),
        };
        if let Some(message) = message {
            self.add(state.condition.name(), message);
        }
        (collector.import_notes.iter()).for_each(|note| self.add("partial_log", note.clone()));
        if let Some(error) = &state.write_error {
            let mend = "free some space or mend the directory, and it catches up by itself";
            let message = format!("the collector cannot write ({error}), and {old}: {mend}");
            self.add("write_error", message);
        }
        if let Some(problem) = &state.fallback {
            let message = format!("{problem}; this is the checkpoint, and {old}");
            self.add("checkpoint", message);
        }
    }

    fn of_reset(&mut self, state: &CollectorState) {
        let collector = &state.status.collector;
        if collector.resets > 0 {
            let when = human::time_and_age(collector.since_ns, state.now.wall);
            self.add("reset", format!("the statistics were reset at {when}"));
        }
    }

    fn of_downtime(&mut self, down_ns: u64) {
        if down_ns > 0 {
            let message = format!(
                "the collector was down for {} of this period, and senders that came and went \
                 meanwhile are in no count: `cmdstat status` lists the outages",
                human::age(down_ns)
            );
            self.add("downtime", message);
        }
    }

    fn of_loss(&mut self, status: &Status) {
        let (collector, total) = (&status.collector, status.ledger.total);
        let kernel_drops = status.health.kernel_drops;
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
                    has_refused_senders(status),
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
            (has_refused_senders(status), "was refused"),
        ] {
            if applies {
                rest += &format!("; or the goodbye {fate}");
            }
        }
        self.count("vanished", status.ledger.vanished, "sender", &rest);
    }

    /// Adds a warning for each cause of the counter `kind`, and one for what has no known cause.
    fn by_cause(
        &mut self,
        status: &Status,
        kind: &'static str,
        total: u64,
        noun: &str,
        what: &str,
    ) {
        let mut unexplained = total;
        for cause in (status.health.causes.iter()).filter(|cause| cause.counter == kind) {
            let from = match &*cause.last_from {
                "" => String::new(),
                from => format!(" (last from {from})"),
            };
            let rest = format!("{what}{from}: {}", explain(cause, status));
            self.count(kind, cause.count, noun, &rest);
            unexplained = unexplained.saturating_sub(cause.count);
        }
        let rest = format!("{what}, under an older collector that did not record why");
        self.count(kind, unexplained, noun, &rest);
    }

    fn of_refusals(&mut self, status: &Status) {
        let health = &status.health;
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
            self.by_cause(status, kind, count, "datagram", what);
        }
    }

    fn of_limits(&mut self, state: &CollectorState) {
        let status = &state.status;
        let (collector, health) = (&status.collector, &status.health);
        let what = "arrived with an incomplete text";
        self.by_cause(status, "incomplete", health.incomplete, "event", what);
        let what = "went to `other` without a text";
        self.by_cause(status, "unresolved", health.unresolved, "event", what);
        let causes = (health.causes.iter()).filter(|cause| cause.counter == "overflowed");
        let over_budget = causes.map(|cause| cause.count).sum();
        let rest = "went straight to `other`, since one datagram asked for over 1 MiB to be \
                    normalised: a fault of its sender";
        self.count("overflow", over_budget, "event", rest);
        self.count(
            "overflow",
            health.overflowed.saturating_sub(over_budget),
            "event",
            "went straight to `other` while the collector's writer was behind: \
             raise --max-memory, or put --snapshot on a faster disk",
        );
        // The table shows which limit it has met, unless a restart may have changed the limits.
        let one_run = state.condition != Condition::Saved && collector.outages.is_empty();
        let by_number = format!("--max-commands ({})", human::count(collector.max_commands));
        let limit = match (one_run, status.groups >= collector.max_commands) {
            (true, true) => by_number,
            (true, false) => "--max-memory".into(),
            (false, _) => by_number + " or --max-memory",
        };
        let rest = format!(
            "evicted, and `other` holds {} of the calls: raise {limit}, or try --fold-suffixes",
            percent(
                status.other_calls.into(),
                status.ledger.total.counted.into()
            ),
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
    pub(super) fn of_logs(&mut self, status: &Status) {
        let causes = status.health.causes.iter();
        for cause in causes.filter(|cause| cause.counter == "log_without_text") {
            let rest = "went to the log as `(text not received)`, since too many were waiting for \
                        their texts: raise --max-memory or --log-min-duration";
            self.count("log_without_text", cause.count, "record", rest);
        }
        for log in &status.collector.logs {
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
