//! What each backend is doing now, or did at an earlier time, and who blocks whom.

use std::borrow::Cow;
use std::cmp::Reverse;

use cmdstat_protocol::State;
use cmdstat_protocol::snapshot::Backend;
use serde::{Serialize, Serializer};

use super::collector::Origin;
use super::{CollectorState, Condition, Filter, Warnings};
use crate::model::value::{Fingerprint, Millis, Time, known, sender_id};
use crate::model::{Range, age_backend, blocking, human, statement};
use crate::store::history::{Absent, History};
use crate::sys::clock::MILLISECOND;

/// The collector looks at the backends twice a second, so a state may have lasted this much longer.
const UNSEEN: u64 = 500 * MILLISECOND;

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

/// As a person would say it.
pub fn describe_state(backend: &Backend) -> &'static str {
    match (backend.state, backend.aborted) {
        (State::IdleInTransaction, true) => "idle in transaction (aborted)",
        (state, _) => state.name(),
    }
}

/// As in `pid 7 (psql)`, or `pid 9 (autovacuum worker)`.
pub fn name_of(backend: &Backend) -> String {
    match (
        backend.pid,
        known(&backend.application).or(known(&backend.kind)),
    ) {
        (0, Some(what)) => format!("a {what}"),
        (pid, Some(what)) => format!("pid {pid} ({what})"),
        (pid, None) => format!("pid {pid}"),
    }
}

/// Which backends to list.
#[derive(Default)]
pub struct Selection {
    pub filter: Filter,
    /// Any, if there is none.
    pub states: Vec<State>,
    /// For how long the command or the transaction must have lasted.
    pub min_duration_ns: u64,
    /// Look back to this time. Only the backends that were blocked, blocking or long at work are known then.
    pub at_ns: Option<u64>,
}

/// All backends, with their ages brought up to the present: the active ones by running time, then
/// open transactions by age, then the idle.
pub fn backends(collector: &CollectorState) -> Vec<Backend> {
    let (mut backends, elapsed_ns) = (collector.status.backends.clone(), collector.elapsed_ns());
    (backends.iter_mut()).for_each(|backend| age_backend(backend, elapsed_ns));
    in_order(backends)
}

/// The backends that a spell has for that time, with their ages then.
fn backends_at(collector: &CollectorState, at_ns: u64) -> anyhow::Result<Vec<Backend>> {
    let (since_ns, until_ns) = (at_ns.saturating_sub(UNSEEN), at_ns.saturating_add(1));
    let present_ns = (collector.status.collector.taken_ns).saturating_add(collector.elapsed_ns());
    let mut latest = std::collections::BTreeMap::new();
    for spell in collector.incidents(Range { since_ns, until_ns })?.spells {
        let mut backend = spell.backend;
        if since_ns > spell.until_ns.max(present_ns) {
            continue;
        }
        age_backend(&mut backend, at_ns.saturating_sub(spell.until_ns));
        let earlier = |ns: u64| ns.saturating_sub(spell.until_ns.saturating_sub(at_ns));
        (backend.running_ns, backend.waiting_ns) =
            (earlier(backend.running_ns), earlier(backend.waiting_ns));
        backend.transaction_ns = backend.transaction_ns.map(earlier);
        latest.insert((backend.sender, backend.id), backend);
    }
    Ok(in_order(latest.into_values().collect()))
}

/// Why nothing is known of that time; `None` if a collector saw it, and its record is kept.
fn why_unknown(collector: &CollectorState, at_ns: u64) -> anyhow::Result<Option<String>> {
    let known = &collector.status.collector;
    let history =
        (collector.condition != Condition::Saved).then(|| History::finished(&collector.dir));
    let begins_ns = match history {
        None => known.since_ns,
        Some(Err(error)) if error.is::<Absent>() => known.since_ns,
        Some(history) => history?.extent()?.since_ns,
    };
    let ends_ns = known.taken_ns.saturating_add(collector.elapsed_ns());
    let mut outages = known.outages.iter();
    Ok(if at_ns < begins_ns {
        Some(format!("the record begins at {}", human::time(begins_ns)))
    } else if at_ns > ends_ns.saturating_add(UNSEEN) {
        Some(format!("the record ends at {}", human::time(ends_ns)))
    } else {
        (outages.any(|outage| (outage.from_ns..outage.until_ns).contains(&at_ns)))
            .then(|| "no collector ran then".into())
    })
}

fn in_order(mut backends: Vec<Backend>) -> Vec<Backend> {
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
    /// Those that wait for another backend.
    #[serde(skip_serializing_if = "is_zero")]
    pub blocked: u64,
}

fn is_zero(count: &u64) -> bool {
    *count == 0
}

impl Totals {
    pub fn of(backends: &[Backend]) -> Self {
        let [active, idle_in_transaction, idle] = STATES.map(|(_, state)| {
            backends
                .iter()
                .filter(|backend| backend.state == state)
                .count() as u64
        });
        Self {
            backends: backends.len() as u64,
            active,
            idle_in_transaction,
            idle,
            blocked: backends
                .iter()
                .filter(|backend| !backend.blocked_by.is_empty())
                .count() as u64,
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
    /// The time that is looked back to.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub at: Option<Time>,
    /// Nothing is known of that time, and a warning says why.
    #[serde(skip)]
    pub is_unknown: bool,
    pub totals: Totals,
    pub omitted: Omitted,
    pub backends: Vec<Row>,
    /// The largest first. A filter keeps or leaves out a whole tree.
    pub blocking: Vec<BlockingTree>,
    pub warnings: Warnings,
}

/// A root blocker, and all who wait for it.
#[derive(Serialize)]
pub struct BlockingTree {
    pub root: Row,
    /// The number of its waiters, of which a limit may leave some out.
    pub blocked: usize,
    /// Each after the one that it waits for.
    pub waiters: Vec<Waiter>,
}

#[derive(Serialize)]
pub struct Waiter {
    /// 1 if it waits for the root itself.
    pub depth: usize,
    #[serde(flatten)]
    pub row: Row,
}

impl BlockingTree {
    /// Those among `backends` that have a member for which `is_wanted` holds.
    pub fn all(backends: &[Backend], is_wanted: impl Fn(&Backend) -> bool) -> Vec<Self> {
        let mut trees = blocking::trees(backends, |_| true);
        trees.retain(|tree| {
            is_wanted(&tree.root) || tree.blocked.iter().any(|(one, _)| is_wanted(one))
        });
        let waiter = |(backend, depth): (&Backend, usize)| Waiter {
            depth,
            row: Row(backend.clone()),
        };
        let tree = |tree: blocking::Tree<'_>| Self {
            root: Row(tree.root.into_owned()),
            blocked: tree.blocked.len(),
            waiters: tree.blocked.into_iter().map(waiter).collect(),
        };
        trees.into_iter().map(tree).collect()
    }
}

impl Activity {
    pub fn new(collector: &CollectorState, selection: &Selection) -> anyhow::Result<Self> {
        let mut all = match selection.at_ns {
            Some(at_ns) => backends_at(collector, at_ns)?,
            None => backends(collector),
        };
        let (totals, mut warnings) = (Totals::of(&all), Warnings::of_collector(collector));
        let unknown = match selection.at_ns {
            Some(at_ns) if all.is_empty() => why_unknown(collector, at_ns)?,
            _ => None,
        };
        if let Some(why) = &unknown {
            warnings.add("window", format!("nothing is known of that time: {why}"));
        }
        let is_wanted = |backend: &Backend| {
            let age_ns = backend.running_ns.max(backend.transaction_ns.unwrap_or(0));
            (selection.states.is_empty() || selection.states.contains(&backend.state))
                && age_ns >= selection.min_duration_ns
                && selection.filter.admits_backend(backend)
        };
        let blocking = BlockingTree::all(&all, is_wanted);
        all.retain(is_wanted);
        Ok(Self {
            collector: collector.origin(),
            at: selection.at_ns.map(Time),
            is_unknown: unknown.is_some(),
            blocking,
            omitted: Omitted {
                by_filter: totals.backends - all.len() as u64,
                by_limit: 0,
            },
            totals,
            backends: all.into_iter().map(Row).collect(),
            warnings,
        })
    }

    /// Keeps the first `limit` backends, and as many trees and waiters in each.
    pub fn limited(mut self, limit: usize) -> Self {
        self.omitted.by_limit += self.backends.len().saturating_sub(limit) as u64;
        self.backends.truncate(limit);
        self.blocking.truncate(limit);
        (self.blocking.iter_mut()).for_each(|tree| tree.waiters.truncate(limit));
        self
    }
}

pub struct Row(pub Backend);

#[derive(Serialize)]
struct Document<'a> {
    pid: u32,
    state: &'static str,
    command: &'a str,
    short: Cow<'a, str>,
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
    blocked_by: &'a [u32],
    waiting_ms: Option<Millis>,
    aborted: bool,
    kind: Option<&'a str>,
    client: Option<&'a str>,
    cut: bool,
}

impl Serialize for Row {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let Self(backend) = self;
        let document = Document {
            pid: backend.pid,
            state: backend.state.name(),
            command: &backend.command,
            short: statement::short(&backend.command),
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
            blocked_by: &backend.blocked_by,
            waiting_ms: (backend.waiting_ns > 0).then(|| backend.waiting_ns.into()),
            aborted: backend.aborted,
            kind: known(&backend.kind),
            client: known(&backend.client),
            cut: backend.cut,
        };
        document.serialize(serializer)
    }
}
