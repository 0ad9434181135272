//! One command in full.

use std::collections::BTreeMap;

use serde::{Serialize, Serializer};

use super::dataset::Bounds;
use super::routes::Routes;
use super::timeline::{Heading, StepTotals, Timeline};
use super::{Blocking, Dataset, Filter, Labels, PerRequest, Period, Row, Search, Sort, rows};
use crate::model::value::{Fingerprint, Millis, Time};
use crate::model::{
    CommandId, Dimension, DimensionSet, Figure, Figures, NamedSums, Stats, Totals, error_name,
    statement,
};

/// The most callers, statements and episodes that are listed.
const LISTED: usize = 200;
const LAID_OUT_WIDTH: usize = 100;

pub struct Details<'a> {
    pub dataset: &'a Dataset,
    pub heading: Heading,
    /// `None` if it did not run. It has no calls if it has only been seen running.
    pub row: Option<Row<'a>>,
    /// The command's figures, split by its labels.
    pub groups: Vec<Row<'a>>,
    /// Its figures, split by its application and tags; empty if it has none.
    pub callers: Vec<Row<'a>>,
    /// Its figures, split by its plans, the one that ran last first.
    pub plans: Vec<PlanUse<'a>>,
    /// If it is a request: the statements that ran under its route.
    pub statements: Vec<Row<'a>>,
    /// The episodes in which it was blocked, the longest wait first.
    pub blocking: Vec<Blocking>,
    pub timeline: Timeline,
    pub steps: Vec<Stats>,
}

/// A command's calls with one plan.
pub struct PlanUse<'a> {
    pub plan: &'a str,
    /// `None` if it did not reach the collector.
    pub outline: Option<&'a str>,
    pub row: Row<'a>,
    /// Its calls in each step of the trend.
    pub calls: Vec<u64>,
}

impl<'a> PlanUse<'a> {
    /// Those of a row, the costliest first.
    pub fn of(row: &Row<'a>, dataset: &'a Dataset) -> Vec<Self> {
        let plan_use = |row: Row<'a>| {
            let dimensions = row.groups()[0].dimensions();
            let outline = dimensions
                .plan()
                .and_then(|plan| dataset.groups.outlines.get(plan));
            Self {
                plan: dimensions.get(Dimension::Plan),
                outline: outline.map(|outline| &**outline),
                row,
                calls: Vec::new(),
            }
        };
        let uses = row.split([Dimension::Plan]).into_iter().map(plan_use);
        uses.filter(|plan_use| !plan_use.plan.is_empty()).collect()
    }
}

impl<'a> Details<'a> {
    /// Of `filter`, only the values count. The trend has about `steps` steps, or fewer.
    pub fn new(period: &Period<'a>, id: CommandId, filter: &Filter, steps: u64) -> Self {
        let (dataset, filter) = (period.dataset, filter.only_values());
        let own = Vec::from_iter(
            (dataset.groups.list.iter()).filter(|group| group.key().command() == id),
        );
        let admitted = (own.iter().copied()).filter(|group| filter.admits_group(group));
        let mut row = rows::merge_with_running(admitted, &DimensionSet::default()).pop();
        let known = own.iter().flat_map(|group| group.dimensions().details());
        let who = known
            .map(|(one, _)| one)
            .filter(|dimension| dimension.is_tag() || *dimension == Dimension::Application);
        let who = DimensionSet::from_iter(who);

        let (routes, split) = (Routes::of(dataset), |by: &[Dimension]| {
            row.as_ref()
                .map_or_else(Vec::new, |row| row.split(by.iter().copied()))
        });
        let groups = split(&Dimension::LABELS);
        let mut callers = if who.is_empty() {
            Vec::new()
        } else {
            split(who.iter().as_slice())
        };
        callers.truncate(LISTED);
        routes.relate(&mut callers, &filter);
        routes.relate(row.as_mut_slice(), &filter);
        let request = row.as_ref().filter(|row| row.is_request());
        let mut statements =
            request.map_or_else(Vec::new, |row| routes.statements_of(row, dataset, &filter));
        statements.truncate(LISTED);

        let mut plans = row
            .as_ref()
            .map_or_else(Vec::new, |row| PlanUse::of(row, dataset));
        plans.sort_by_key(|plan_use| std::cmp::Reverse(plan_use.row.stats().last_seen_ns));
        let (timeline, steps) =
            period.parts(steps, id, |(stats, calls): &mut (Stats, Vec<u64>), part| {
                if filter.admits_dimensions(part.dimensions()) {
                    stats.merge(&part.stats);
                    calls.resize(plans.len(), 0);
                    let plan = plans.iter().position(|plan_use| {
                        plan_use.plan == part.dimensions().get(Dimension::Plan)
                    });
                    plan.inspect(|&at| calls[at] = calls[at].saturating_add(part.stats.calls));
                }
            });
        for (at, plan) in plans.iter_mut().enumerate() {
            plan.calls = Vec::from_iter(
                steps
                    .iter()
                    .map(|(_, calls)| calls.get(at).copied().unwrap_or(0)),
            );
        }

        let shown = Dimension::LABELS
            .into_iter()
            .chain(who.iter().copied())
            .collect();
        let mut heading =
            period.heading(&timeline, filter.unattributed(own.iter().copied(), &shown));
        // A command that was blocked has been sampled, so most need no look at the episodes.
        let has_waited = row.as_ref().is_some_and(|row| row.stats().sampled_ns() > 0);
        let mut blocking = match has_waited
            .then(|| Blocking::of(dataset, &filter))
            .transpose()
        {
            Ok(found) => found.unwrap_or_default(),
            Err(error) => {
                heading.warnings.add(
                    "history_error",
                    format!("its blockers are not known: {error:#}"),
                );
                Vec::new()
            }
        };
        blocking.retain(|blocking| blocking.blocked_ns_of(id.fingerprint) > 0);
        blocking.sort_by_key(|blocking| std::cmp::Reverse(blocking.blocked_ns_of(id.fingerprint)));
        blocking.truncate(LISTED);
        Self {
            dataset,
            heading,
            row,
            groups,
            callers,
            plans,
            statements,
            blocking,
            timeline,
            steps: steps.into_iter().map(|(stats, _)| stats).collect(),
        }
    }

    /// What its share of the time is a share of: all requests, or all statements.
    pub fn all_of_its_kind(&self) -> Totals {
        (self.dataset.totals).of_same_kind(self.row.as_ref().is_some_and(Row::is_request))
    }

    /// The buckets that hold anything.
    pub fn histogram(&self) -> Vec<Bucket> {
        let buckets = (self.row.iter()).flat_map(|row| row.stats().histogram.buckets());
        let bucket = |bucket: cmdstat_protocol::snapshot::Bucket| Bucket {
            lower_ms: bucket.lower_ns().into(),
            upper_ms: bucket.upper_ns().into(),
            calls: bucket.count,
        };
        buckets.map(bucket).collect()
    }
}

/// The commands that the first of these finds: the whole text, a query id, the start of a fingerprint, a part
/// of the text, a statement with its literals, words of the text. With nothing `wanted`, it is the costliest.
/// Top-level commands come first, unless only `nested` ones are wanted.
pub fn find_command<'a>(
    dataset: &'a Dataset,
    filter: &Filter,
    wanted: Option<&str>,
    nested: bool,
) -> Vec<Row<'a>> {
    let admitted = (dataset.groups.list.iter())
        .filter(|group| (group.key().command().nested || !nested) && filter.admits_group(group));
    let mut rows = rows::merge_with_running(admitted, &DimensionSet::default());
    rows::sort(&mut rows, &Sort::default(), usize::MAX);
    rows.sort_by_key(|row| row.command().id.nested);
    let Some(wanted) = wanted else {
        rows.truncate(1);
        return rows;
    };
    let (lower, search) = (wanted.to_lowercase(), Search::new(wanted));
    let query_id = (wanted
        .parse()
        .or_else(|_| wanted.parse().map(i64::cast_unsigned)))
    .ok();
    let fingerprint = |row: &Row<'_>| row.command().id.fingerprint;
    let tests: [&dyn Fn(&Row<'_>) -> bool; 6] = [
        &|row| row.command().text.eq_ignore_ascii_case(wanted),
        &|row| query_id.is_some() && row.groups().iter().any(|group| group.query_id == query_id),
        &|row| {
            Fingerprint(fingerprint(row))
                .to_string()
                .starts_with(&lower)
        },
        &|row| row.command().text.to_lowercase().contains(&lower),
        &|row| (search.as_ref()).is_some_and(|search| search.is_run_of(fingerprint(row))),
        &|row| {
            (search.as_ref())
                .is_some_and(|search| search.finds(&row.command().text, fingerprint(row)))
        },
    ];
    let test = tests.into_iter().find(|test| rows.iter().any(test));
    rows.retain(|row| test.is_some_and(|test| test(row)));
    rows
}

#[derive(Serialize)]
struct Document<'a> {
    #[serde(flatten)]
    heading: &'a Heading,
    window: Option<Bounds<'a>>,
    #[serde(flatten)]
    command: Option<&'a Row<'a>>,
    /// The whole text over indented lines.
    laid_out: Option<String>,
    all_commands_ms: Millis,
    histogram: Vec<Bucket>,
    /// The time of all requests, if it is one, or else of all statements.
    same_kind_ms: Millis,
    error_names: BTreeMap<&'a str, &'static str>,
    groups: Vec<Part<'a>>,
    callers: Vec<Part<'a>>,
    plans: &'a [PlanUse<'a>],
    statements: &'a [Row<'a>],
    blocking: &'a [Blocking],
    trend: Trend<'a>,
}

#[derive(Serialize)]
pub struct Bucket {
    lower_ms: Millis,
    upper_ms: Millis,
    calls: u64,
}

#[derive(Serialize)]
struct Part<'a> {
    #[serde(flatten)]
    labels: Labels<'a>,
    #[serde(flatten)]
    figures: Figures<'a>,
    #[serde(flatten)]
    per_request: Option<&'a PerRequest>,
}

impl<'a> Part<'a> {
    fn of(row: &'a Row<'a>) -> Self {
        Self {
            labels: row.labels(),
            figures: Figures(row.stats(), Figure::measures()),
            per_request: row.per_request.as_deref(),
        }
    }
}

#[derive(Serialize)]
struct PlanDocument<'a> {
    plan: &'a str,
    outline: Option<&'a str>,
    #[serde(flatten)]
    figures: Figures<'a>,
    first_seen: Time,
    last_seen: Time,
    #[serde(skip_serializing_if = "<[_]>::is_empty")]
    trend_calls: &'a [u64],
}

impl Serialize for PlanUse<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let stats = self.row.stats();
        let document = PlanDocument {
            plan: self.plan,
            outline: self.outline,
            figures: Figures(stats, Figure::measures()),
            first_seen: Time(stats.first_seen_ns),
            last_seen: Time(stats.last_seen_ns),
            trend_calls: &self.calls,
        };
        document.serialize(serializer)
    }
}

/// The value of each name in each step.
fn by_step<T>(
    steps: &[Stats],
    sums: fn(&Stats) -> &NamedSums,
    convert: fn(u64) -> T,
) -> BTreeMap<&str, Vec<T>> {
    let names = BTreeMap::from_iter(steps.iter().flat_map(sums).map(|(name, _)| (&**name, ())));
    let value = |step: &Stats, name: &str| {
        sums(step)
            .iter()
            .find(|(known, _)| known == name)
            .map_or(0, |(_, sum)| *sum)
    };
    (names.into_keys().map(|name| {
        (
            name,
            steps
                .iter()
                .map(|step| convert(value(step, name)))
                .collect(),
        )
    }))
    .collect()
}

#[derive(Serialize)]
struct Trend<'a> {
    #[serde(flatten)]
    timeline: &'a Timeline,
    #[serde(flatten)]
    steps: StepTotals,
    p50_ms: Vec<Option<Millis>>,
    p95_ms: Vec<Option<Millis>>,
    p99_ms: Vec<Option<Millis>>,
    waits: BTreeMap<&'a str, Vec<Millis>>,
    counters: BTreeMap<&'a str, Vec<u64>>,
    errors_by_code: BTreeMap<&'a str, Vec<u64>>,
}

impl Serialize for Details<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let each_step = |figure: Figure| {
            let value = |stats: &Stats| (stats.calls > 0).then(|| figure.value(stats).into());
            self.steps.iter().map(value).collect()
        };
        let codes = self
            .row
            .iter()
            .flat_map(|row| &row.stats().extras().errors_by_code);
        let document = Document {
            heading: &self.heading,
            window: self.dataset.bounds(),
            command: self.row.as_ref(),
            laid_out: (self.row.as_ref())
                .map(|row| statement::lay_out(&row.command().text, LAID_OUT_WIDTH)),
            all_commands_ms: self.dataset.totals.total_ns.into(),
            histogram: self.histogram(),
            same_kind_ms: self.all_of_its_kind().total_ns.into(),
            error_names: codes
                .filter_map(|(code, _)| Some((&**code, error_name(code)?)))
                .collect(),
            groups: self.groups.iter().map(Part::of).collect(),
            callers: self.callers.iter().map(Part::of).collect(),
            plans: &self.plans,
            statements: &self.statements,
            blocking: &self.blocking,
            trend: Trend {
                timeline: &self.timeline,
                // A nested command's own time is what its trend shows.
                steps: self
                    .steps
                    .iter()
                    .map(|stats| Totals::of(stats, false))
                    .collect(),
                p50_ms: each_step(Figure::P50),
                p95_ms: each_step(Figure::P95),
                p99_ms: each_step(Figure::P99),
                waits: by_step(&self.steps, |stats| &stats.extras().waits, Millis::from),
                counters: by_step(&self.steps, |stats| &stats.extras().counters, u64::from),
                errors_by_code: by_step(
                    &self.steps,
                    |stats| &stats.extras().errors_by_code,
                    u64::from,
                ),
            },
        };
        document.serialize(serializer)
    }
}
