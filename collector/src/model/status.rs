//! What a snapshot says beside its groups.

use cmdstat_protocol::snapshot::{Backend, Collector, Health, Incidents, Ledger};

/// The collector, its health, its ledger and its backends at one instant.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Status {
    pub collector: Collector,
    pub health: Health,
    pub ledger: Ledger,
    pub backends: Vec<Backend>,
    /// The latest; history has the earlier ones.
    pub incidents: Incidents,
    /// The number of groups, and the calls in `other`. A reader fills them in from the file.
    pub groups: u64,
    pub other_calls: u64,
}

impl Status {
    /// Whether one of the two carries on from the other, with no reset between them.
    pub fn has_same_statistics(&self, other: &Self) -> bool {
        self.collector.since_ns == other.collector.since_ns
    }

    /// Adds the counts of another collector.
    pub fn add(&mut self, more: &Self) {
        self.combine(more, u64::saturating_add);
        let (ours, theirs) = (&mut self.collector, &more.collector);
        ours.since_ns = ours.since_ns.min(theirs.since_ns);
        ours.taken_ns = ours.taken_ns.max(theirs.taken_ns);
        ours.import_notes.extend_from_slice(&theirs.import_notes);
        ours.tag_keys.extend_from_slice(&theirs.tag_keys);
        (self.incidents.episodes).extend_from_slice(&more.incidents.episodes);
    }

    /// Leaves what has been counted since an `earlier` status of the same statistics.
    pub fn subtract(&mut self, earlier: &Self) {
        self.combine(earlier, u64::saturating_sub);
        (self.collector.since_ns, self.collector.resets) = (earlier.collector.taken_ns, 0);
    }

    /// Combines the counts that warnings are made from.
    fn combine(&mut self, other: &Self, with: fn(u64, u64) -> u64) {
        macro_rules! each {
            ($($($field:ident).+),*) => { $(self.$($field).+ = with(self.$($field).+, other.$($field).+);)* };
        }
        each! {
            ledger.total.sent, ledger.total.counted, ledger.total.dropped_by_client,
            ledger.vanished, collector.down_ns, other_calls, health.kernel_drops, health.malformed,
            health.unsupported, health.unauthenticated, health.stale, health.incomplete,
            health.unresolved, health.evicted, health.overflowed, health.senders_evicted,
            health.senders_evicted_closed, health.backends_refused, health.incidents_dropped
        }
        for part in &other.health.causes {
            let cause = self.health.cause(&part.counter, &part.name);
            cause.count = with(cause.count, part.count);
            if cause.last_from.is_empty() {
                cause.last_from.clone_from(&part.last_from);
            }
        }
    }
}

/// Lets time pass for a backend that nothing new was heard of.
pub fn age_backend(backend: &mut Backend, passed_ns: u64) {
    if backend.lasting {
        backend.running_ns = backend.running_ns.saturating_add(passed_ns);
        if backend.waiting_ns > 0 {
            backend.waiting_ns = backend.waiting_ns.saturating_add(passed_ns);
        }
    }
    backend.transaction_ns = (backend.transaction_ns).map(|age| age.saturating_add(passed_ns));
}
