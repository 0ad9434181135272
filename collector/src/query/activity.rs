//! What each backend is doing now.

use std::cmp::Reverse;

use cmdstat_protocol::State;
use cmdstat_protocol::snapshot::Backend;
use serde::{Serialize, Serializer};

use super::collector::Origin;
use super::{CollectorState, Filter, Warnings};
use crate::model::age_backend;
use crate::model::value::{Fingerprint, Millis, known, sender_id};

/// The states in the order of the rows, by their names in flags and parameters.
pub const STATES: [(&str, State); 3] = [
    ("active", State::Active),
    ("idle-in-transaction", State::IdleInTransaction),
    ("idle", State::Idle),
];

/// By its name in flags or in JSON, in any case.
pub fn state_named(name: &str) -> Option<State> {
    let name = name.replace(' ', "-");
    let found = STATES
        .iter()
        .find(|(known, _)| known.eq_ignore_ascii_case(&name));
    found.map(|&(_, state)| state)
}

/// Which backends to list.
#[derive(Default)]
pub struct Selection {
    pub filter: Filter,
    /// Any, if there is none.
    pub states: Vec<State>,
    /// For how long the command or the transaction must have lasted.
    pub min_duration_ns: u64,
}

/// All backends, with their ages brought up to the present: the active ones by running time, then
/// open transactions by age, then the idle.
pub fn backends(collector: &CollectorState) -> Vec<Backend> {
    let (mut backends, elapsed_ns) = (collector.status.backends.clone(), collector.elapsed_ns());
    (backends.iter_mut()).for_each(|backend| age_backend(backend, elapsed_ns));
    backends.sort_by_key(|backend| {
        let state = STATES.iter().position(|(_, state)| *state == backend.state);
        let ages = Reverse((backend.running_ns, backend.transaction_ns));
        (state, ages, backend.pid, backend.sender, backend.id)
    });
    backends
}

#[derive(Serialize)]
pub struct Totals {
    pub backends: u64,
    pub active: u64,
    pub idle_in_transaction: u64,
    pub idle: u64,
}

impl Totals {
    pub fn of(backends: &[Backend]) -> Self {
        let [active, idle_in_transaction, idle] = STATES
            .map(|(_, state)| backends.iter().filter(|one| one.state == state).count() as u64);
        Self {
            backends: backends.len() as u64,
            active,
            idle_in_transaction,
            idle,
        }
    }
}

#[derive(Serialize)]
pub struct Omitted {
    pub by_filter: u64,
    pub by_limit: u64,
}

#[derive(Serialize)]
pub struct Activity {
    collector: Origin,
    pub totals: Totals,
    pub omitted: Omitted,
    pub backends: Vec<Row>,
    pub warnings: Warnings,
}

impl Activity {
    pub fn new(collector: &CollectorState, selection: &Selection) -> Self {
        let mut all = backends(collector);
        let totals = Totals::of(&all);
        all.retain(|backend| {
            let age_ns = backend.running_ns.max(backend.transaction_ns.unwrap_or(0));
            (selection.states.is_empty() || selection.states.contains(&backend.state))
                && age_ns >= selection.min_duration_ns
                && selection.filter.admits_backend(backend)
        });
        Self {
            collector: collector.origin(),
            omitted: Omitted {
                by_filter: totals.backends - all.len() as u64,
                by_limit: 0,
            },
            totals,
            backends: all.into_iter().map(Row).collect(),
            warnings: Warnings::of_collector(collector),
        }
    }

    /// Keeps the first `limit` backends.
    pub fn limited(mut self, limit: usize) -> Self {
        self.omitted.by_limit += self.backends.len().saturating_sub(limit) as u64;
        self.backends.truncate(limit);
        self
    }
}

pub struct Row(pub Backend);

#[derive(Serialize)]
struct Document<'a> {
    pid: u32,
    state: &'static str,
    command: &'a str,
    running_ms: Millis,
    transaction_ms: Option<Millis>,
    wait: Option<&'a str>,
    fingerprint: Option<Fingerprint>,
    service: &'a str,
    database: &'a str,
    user: &'a str,
    application: &'a str,
    sender: String,
    id: u64,
}

impl Serialize for Row {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let Self(backend) = self;
        let document = Document {
            pid: backend.pid,
            state: backend.state.name(),
            command: &backend.command,
            running_ms: backend.running_ns.into(),
            transaction_ms: backend.transaction_ns.map(Millis::from),
            wait: known(&backend.wait),
            fingerprint: (backend.fingerprint != 0).then_some(Fingerprint(backend.fingerprint)),
            service: &backend.service,
            database: &backend.database,
            user: &backend.user,
            application: &backend.application,
            sender: sender_id(backend.sender),
            id: backend.id,
        };
        document.serialize(serializer)
    }
}
