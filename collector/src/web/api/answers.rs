//! The readers' answers, each with what only the page shows of it.

use std::collections::BTreeMap;

use cmdstat_protocol::State;
use cmdstat_protocol::snapshot::Backend;
use serde::Serialize;

use crate::model::Totals;
use crate::model::value::Millis;
use crate::query::activity::{Activity, Selection};
use crate::query::diff::{Diff, Gate, Scale};
use crate::query::waits::Waits;
use crate::query::{CollectorState, Dataset, Period, Query, STEPS, Transaction};

/// An answer about a period, with the values that its events can be filtered by.
#[derive(Serialize)]
pub struct WithValues<'a, Answer> {
    #[serde(flatten)]
    answer: Answer,
    values: BTreeMap<String, Vec<&'a str>>,
}

impl<'a, Answer> WithValues<'a, Answer> {
    pub fn new(period: &Period<'a>, answer: Answer) -> Self {
        let values = period.values();
        Self { answer, values }
    }
}

#[derive(Serialize)]
pub struct WaitsAnswer<'a> {
    #[serde(flatten)]
    waits: Waits<'a>,
    transactions: Vec<Transaction>,
    omitted_transactions: usize,
}

impl<'a> WaitsAnswer<'a> {
    pub fn new(period: &Period<'a>, query: &Query) -> anyhow::Result<Self> {
        let mut transactions = Transaction::of(period.dataset, &query.filter)?;
        let kept = query.limit.min(transactions.len());
        Ok(Self {
            waits: Waits::new(period, query, STEPS)?,
            omitted_transactions: transactions.drain(kept..).count(),
            transactions,
        })
    }
}

#[derive(Serialize)]
pub struct DiffAnswer<'a> {
    #[serde(flatten)]
    diff: Diff<'a>,
    /// The totals before and after of the commands that pass the filter, whatever the limit.
    selected: [Totals; 2],
}

impl<'a> DiffAnswer<'a> {
    /// With `only_changed`, steady commands are left out.
    pub fn new(
        (sides, scale): &'a ([Dataset; 2], Scale),
        query: &Query,
        has_bounds: bool,
        only_changed: bool,
    ) -> anyhow::Result<Self> {
        let mut diff = Diff::new(sides, query, (*scale, Gate::default()), has_bounds)?;
        let selected = [0, 1].map(|side| {
            let rows = diff.changes.iter().filter_map(|change| change.rows()[side]);
            rows.map(|row| row.totals()).sum()
        });
        if only_changed {
            diff.drop_steady();
        }
        diff.keep_largest(query.limit);
        Ok(Self { diff, selected })
    }
}

#[derive(Serialize)]
pub struct ActivityAnswer {
    #[serde(flatten)]
    activity: Activity,
    /// Of the backends that pass the filter, whatever the limit.
    summary: BTreeMap<&'static str, BackendCount>,
}

#[derive(Serialize)]
struct BackendCount {
    backends: usize,
    longest_ms: Millis,
}

impl ActivityAnswer {
    pub fn new(
        collector: &CollectorState,
        selection: &Selection,
        limit: usize,
    ) -> anyhow::Result<Self> {
        let activity = Activity::new(collector, selection)?;
        // `age_ns` gives the age of a backend that counts.
        let count = |age_ns: fn(&Backend) -> Option<u64>| {
            let ages = activity.backends.iter().filter_map(|row| age_ns(&row.0));
            BackendCount {
                backends: ages.clone().count(),
                longest_ms: ages.max().unwrap_or(0).into(),
            }
        };
        let active =
            count(|backend| (backend.state == State::Active).then_some(backend.running_ns));
        let waiting = count(|backend| {
            (backend.state == State::Active && !backend.wait.is_empty())
                .then_some(backend.waiting_ns)
        });
        let blocked =
            count(|backend| (!backend.blocked_by.is_empty()).then_some(backend.waiting_ns));
        let in_transaction = count(|backend| {
            (backend.state == State::IdleInTransaction)
                .then_some(backend.transaction_ns.unwrap_or(0))
        });
        let summary = BTreeMap::from([
            ("active", active),
            ("waiting", waiting),
            ("blocked", blocked),
            ("idle_in_transaction", in_transaction),
            (
                "idle",
                count(|backend| (backend.state == State::Idle).then_some(0)),
            ),
        ]);
        let activity = activity.limited(limit);
        Ok(Self { activity, summary })
    }
}
