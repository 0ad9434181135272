//! Why a command changed: its callers, its plan, its waits, what it read or wrote, or its errors.

use serde::Serialize;

use super::change::{Baseline, Change, FEW_SAMPLES, Kind};
use crate::model::human::{count, duration, percent, plural};
use crate::model::{CPU, Dimension, FOLDED, Stats, counter, statement};
use crate::query::routes::Routes;
use crate::query::{Blocking, Dataset, ErrorSum, Filter, PlanUse, Row};

/// Errors are news if their share of the calls has risen by this much, and doubled.
const MORE_ERRORS: f64 = 0.01;
/// Fewer new errors than this may be chance.
const FEW_ERRORS: f64 = 3.0;
/// A wait is a reason if it makes up this share of the time that the command's latency added.
const MAIN_WAIT: f64 = 0.3;
/// A counter is a reason if it has risen by this factor for each call.
const MORE_WORK: f64 = 2.0;
const MAX_COUNTERS: usize = 2;
/// What the extension and an imported log call the work that did not fit in memory.
const SPILLS: [&str; 2] = ["temp_blks_written", "temp_bytes"];

#[derive(Serialize)]
pub struct Reason<'a> {
    /// `calls`, `plan`, `waits`, `counter` or `errors`.
    pub kind: &'static str,
    /// In a word or two.
    pub summary: &'static str,
    pub text: String,
    /// The plan before and the plan after.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub plans: Option<[PlanUse<'a>; 2]>,
}

impl Reason<'_> {
    fn new(kind: &'static str, summary: &'static str, text: String) -> Self {
        let plans = None;
        Self {
            kind,
            summary,
            text,
            plans,
        }
    }
}

/// What reasons are found in, beside a command's own figures.
pub struct Evidence<'a, 'b> {
    pub sides: &'a [Dataset; 2],
    pub baseline: Baseline,
    /// The requests and the episodes after.
    pub routes: Routes<'a>,
    pub blocking: Vec<Blocking>,
    pub filter: &'b Filter,
}

fn per_call(stats: Option<&Stats>, sum: impl Fn(&Stats) -> u64) -> f64 {
    stats.map_or(0.0, |stats| sum(stats) as f64 / stats.calls.max(1) as f64)
}

impl<'a> Evidence<'a, '_> {
    /// Gives a change its reasons, and puts right a kind or a cause that they show to be wrong.
    pub fn explain(&self, change: &mut Change<'a>) {
        let ([_, Some(after)], [before, _]) = (change.rows(), change.stats()) else {
            return;
        };
        let has_slowed = change.by_latency_ns > 0.0 && change.kind != Kind::Steady;
        let is_more_frequent = change.kind == Kind::MoreFrequent
            || (change.kind == Kind::Slower && change.cause == Some("both"));
        let errors = errors(before, after.stats());
        let waits = (has_slowed || change.kind == Kind::New)
            .then(|| self.waits(change, before, after))
            .flatten();
        let calls = (is_more_frequent || (change.kind == Kind::New && !change.is_one_off()))
            .then(|| self.calls(change));
        let (plan, counters) = (
            self.plan(change),
            before.map(|before| counters(before, after.stats(), has_slowed)),
        );
        if change.kind == Kind::Steady && errors.is_some() {
            (change.kind, change.cause) = (Kind::Failing, Some("errors"));
        } else if change.kind == Kind::New && waits.is_some() {
            change.cause = Some("waits");
        }
        let (first, last) = if change.kind == Kind::MoreFrequent {
            (calls, None)
        } else {
            (None, calls)
        };
        let counters = counters.into_iter().flatten();
        change.reasons = [first, errors, plan, waits]
            .into_iter()
            .flatten()
            .chain(counters)
            .chain(last)
            .collect();
    }

    fn calls(&self, change: &Change<'a>) -> Reason<'a> {
        let [before, after] = change
            .stats()
            .map(|stats| stats.map_or(0, |stats| stats.calls));
        let mut text = format!("calls {} → {}", count(before), count(after));
        let expected = (before as f64 * self.baseline.factor).round() as u64;
        if expected.abs_diff(before) > before / 20 {
            text += &format!(", where the scale expects {}", count(expected));
        }
        let source = self
            .source_of_calls(change)
            .map(|source| format!(", {source}"));
        Reason::new("calls", "calls", text + &source.unwrap_or_default())
    }

    /// The route, job, controller or application that added the most calls, in words.
    pub fn source_of_calls(&self, change: &Change<'a>) -> Option<String> {
        use Dimension::{Application, Controller, Job, Route};
        let [before, after] = change.rows();
        let gains = [Route, Job, Controller, Application]
            .into_iter()
            .filter_map(|dimension| {
                let earlier = before.map_or_else(Vec::new, |row| row.split([dimension]));
                let gain = |row: &Row<'_>| {
                    let same = earlier.iter().find(|old| old.key() == row.key());
                    row.stats().calls as f64
                        - same.map_or(0.0, |old| old.stats().calls as f64 * self.baseline.factor)
                };
                let mut rows = after?.split([dimension]);
                rows.retain(|row| !matches!(row.labels().get(dimension), Some("" | FOLDED)));
                let row = rows
                    .into_iter()
                    .max_by(|a, b| gain(a).total_cmp(&gain(b)))?;
                Some((gain(&row), row))
            });
        let calls = |row: Option<&Row<'_>>| row.map_or(0.0, |row| row.stats().calls as f64);
        let added = calls(after) - calls(before) * self.baseline.factor;
        // The first dimension that accounts for a good part of them is the most telling.
        let (gain, mut row) = { gains }.find(|(gain, _)| *gain >= (added / 4.0).max(1.0))?;
        self.routes
            .relate(std::slice::from_mut(&mut row), self.filter);
        let mut words = format!(
            "{} more from {}",
            count(gain.round() as u64),
            row.labels().words()
        );
        if let Some(per) = &row.per_request {
            let verdict = if per.n_plus_one { ", a likely N+1" } else { "" };
            words += &format!(" ({:.1} per request{verdict})", per.calls_per_request);
        }
        Some(words)
    }

    /// The plan has changed if the one that now takes the most time was rare or unknown before.
    fn plan(&self, change: &Change<'a>) -> Option<Reason<'a>> {
        let [Some(before), Some(after)] = change.rows() else {
            return None;
        };
        let has_plan = |row: &Row<'_>| {
            row.groups()
                .iter()
                .any(|group| group.dimensions().plan().is_some())
        };
        (has_plan(before) && has_plan(after)).then_some(())?;
        let (old, new) = (
            PlanUse::of(before, &self.sides[0]),
            PlanUse::of(after, &self.sides[1]),
        );
        let new = new.into_iter().find(|plan_use| plan_use.plan != FOLDED)?;
        let share = |plan_use: &PlanUse<'_>, all: &Row<'_>| {
            plan_use.row.stats().calls as f64 / all.stats().calls.max(1) as f64
        };
        let share_before = old
            .iter()
            .find(|plan_use| plan_use.plan == new.plan)
            .map_or(0.0, |plan_use| share(plan_use, before));
        (share_before < share(&new, after) / 2.0).then_some(())?;
        let others = old
            .into_iter()
            .filter(|plan_use| plan_use.plan != new.plan && plan_use.plan != FOLDED);
        let old = others.max_by_key(|plan_use| plan_use.row.stats().calls)?;
        let text = format!(
            "plan changed: {} → {}",
            what_differs(&old, &new),
            what_differs(&new, &old)
        );
        Some(Reason {
            plans: Some([old, new]),
            ..Reason::new("plan", "plan changed", text)
        })
    }

    fn waits(
        &self,
        change: &Change<'a>,
        before: Option<&Stats>,
        after: &Row<'a>,
    ) -> Option<Reason<'a>> {
        let stats = after.stats();
        let added = |wait: &str, ns: u64| {
            ns as f64 - per_call(before, |old| old.waited_ns(wait)) * stats.calls as f64
        };
        let waits = stats.extras().waits.iter().filter(|(wait, _)| wait != CPU);
        let (wait, ns) = waits.max_by(|a, b| added(&a.0, a.1).total_cmp(&added(&b.0, b.1)))?;
        let slower_ns = if before.is_some() {
            change.by_latency_ns
        } else {
            change.added_ns()
        };
        (added(wait, *ns) >= (MAIN_WAIT * slower_ns).max(FEW_SAMPLES as f64)).then_some(())?;

        let mut text = format!("waited {} for {wait}", duration(*ns as f64));
        let fingerprint = after.command().id.fingerprint;
        let episodes = self
            .blocking
            .iter()
            .filter(|blocking| blocking.blocked_ns_of(fingerprint) > 0);
        let worst = episodes.max_by_key(|blocking| blocking.blocked_ns_of(fingerprint));
        if let Some(blocking) = worst {
            text += &format!(", behind {}", blocking.who());
            let command = &blocking.episode.blocker.command;
            text.extend(
                (!command.is_empty()).then(|| format!(": {}", statement::abridge(command, 80))),
            );
        }
        let is_lock = worst.is_some() || wait.starts_with("Lock");
        Some(Reason::new(
            "waits",
            if is_lock { "lock waits" } else { "waits" },
            text,
        ))
    }
}

/// The nodes of one plan that the other lacks, or else its id.
fn what_differs(plan: &PlanUse<'_>, other: &PlanUse<'_>) -> String {
    let nodes = |plan_use: &PlanUse<'_>| {
        Vec::from_iter(
            plan_use
                .outline
                .unwrap_or("")
                .lines()
                .map(|line| line.trim().to_owned()),
        )
    };
    let (mut own, others) = (nodes(plan), nodes(other));
    own.retain(|node| !others.contains(node));
    // Scans are the leaves, and tell the most.
    own.sort_by_key(|node| !node.contains("Scan"));
    match &own[..] {
        [] => format!("plan {}", &plan.plan[..plan.plan.floor_char_boundary(8)]),
        [only] => only.clone(),
        [first, second] => format!("{first}, {second}"),
        [first, second, ..] => format!("{first}, {second}, …"),
    }
}

fn errors<'a>(before: Option<&Stats>, after: &Stats) -> Option<Reason<'a>> {
    let [old, new] = [before, Some(after)].map(|stats| per_call(stats, Stats::errors));
    let added = (new - old) * after.calls as f64;
    let is_certain = added >= FEW_ERRORS || (added >= 1.0 && new - old >= 0.5);
    // So many errors are news even among very many calls.
    let is_much = new - old >= MORE_ERRORS || (old == 0.0 && added >= FEW_ERRORS);
    (is_certain && is_much && (new >= 2.0 * old || new - old >= 0.2)).then_some(())?;
    let rise = |(code, calls): &&(_, u64)| {
        let code: &compact_str::CompactString = code;
        (*calls as f64 - per_call(before, |stats| stats.errors_with(code)) * after.calls as f64)
            as i64
    };
    let (code, _) = after.extras().errors_by_code.iter().max_by_key(rise)?;
    let share = |stats: &Stats| percent(stats.errors().into(), stats.calls.into());
    let earlier = before.map_or_else(String::new, |stats| format!(", up from {}", share(stats)));
    let text = format!(
        "{} failed ({}{earlier}): {}",
        plural(after.errors(), "call"),
        share(after),
        ErrorSum::words(code)
    );
    Some(Reason::new("errors", "errors", text))
}

/// The counters that rose the most for each call. A spill to disk comes first, and is news even
/// if the command has not slowed.
fn counters<'a>(before: &Stats, after: &Stats, has_slowed: bool) -> Vec<Reason<'a>> {
    let slower_ns = after.mean_ns() - before.mean_ns();
    let rises = after.extras().counters.iter().filter_map(|(name, _)| {
        let [old, new] =
            [before, after].map(|stats| per_call(Some(stats), |stats| stats.counter(name)));
        let has_risen = new >= MORE_WORK * old && new - old >= counter::least_rise(name, slower_ns);
        (has_risen && (has_slowed || SPILLS.contains(&&**name))).then_some((&**name, old, new))
    });
    let mut rises = Vec::from_iter(rises);
    let weight = |&(name, old, new): &(&str, f64, f64)| {
        (
            SPILLS.contains(&name),
            name.contains("_blks_"),
            (new - old).to_bits(),
        )
    };
    rises.sort_by_key(|rise| std::cmp::Reverse(weight(rise)));
    let reason = |(name, old, new): (&str, f64, f64)| {
        let (summary, start) = match name {
            _ if SPILLS.contains(&name) => ("spills", "spills to disk: "),
            _ if name.contains("_blks_") => ("more blocks", ""),
            _ => ("more work", ""),
        };
        let [old, new] = [old, new].map(|value| counter::text(name, value));
        Reason::new(
            "counter",
            summary,
            format!("{start}{name} {old} → {new} per call"),
        )
    };
    rises.into_iter().take(MAX_COUNTERS).map(reason).collect()
}
