//! The answers that a report file holds: those that the page would ask for.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;
use serde_json::value::{RawValue, to_raw_value};

use super::answers::{ActivityAnswer, DiffAnswer, WaitsAnswer};
use crate::model::value::Fingerprint;
use crate::model::{CommandId, Dimension, DimensionSet, escape};
use crate::query::activity::Selection;
use crate::query::diff::{self, Before};
use crate::query::status::StatusReport;
use crate::query::{
    Callers, Dataset, Details, Errors, Filter, Load, Period, Query, Report, STEPS, Sort, Source,
    Stack, Window,
};

/// The commands in a report file, unless its limit says otherwise.
pub const SAVED_COMMANDS: usize = 200;
/// Its backends, and its senders.
const SAVED_ROWS: usize = 500;
/// The callers of each dimension that have a view of their own, and the commands in each such view.
const CALLERS: usize = 20;
const COMMANDS_OF_CALLER: usize = 20;

#[derive(Default, Serialize)]
struct Saved {
    /// The query's filters, by the names that the API has for them.
    filters: Vec<(String, String)>,
    sort: String,
    /// By the path under `api/v1/`, and then by the parameter that the page adds, if any.
    answers: BTreeMap<String, BTreeMap<String, Box<RawValue>>>,
    /// The commands that the reports list.
    #[serde(skip)]
    listed: BTreeSet<CommandId>,
}

/// All that a report file shows, as JSON.
pub fn saved(dataset: &Dataset, mut query: Query) -> anyhow::Result<String> {
    query.by = DimensionSet::default();
    let (period, filter) = (Period::of(dataset), query.filter.clone());
    let mut saved = Saved {
        filters: parameters_of(&filter),
        sort: match &query.sort {
            Sort::Figure(figure) => figure.name().into(),
            Sort::Counter(name) => name.clone(),
        },
        ..Saved::default()
    };
    query.filter.prefer_statements(dataset);
    saved.add_commands(&period, &query, "")?;
    saved.add_causes(&period, &query)?;
    if query.filter.no_requests && dataset.totals.is_mixed() {
        query.filter = narrowed(&filter, Dimension::Dialect, "http");
        saved.add_commands(&period, &query, "dialect=http")?;
        saved.add(
            "errors",
            "dialect=http",
            &Errors::new(&period, &query, STEPS),
        )?;
    }
    saved.add_callers(&period, &mut query, &filter)?;
    for id in std::mem::take(&mut saved.listed) {
        let ending = if id.nested { "/nested" } else { "" };
        let path = format!("commands/{}{ending}", Fingerprint(id.fingerprint));
        saved.add(&path, "", &Details::new(&period, id, &filter, STEPS))?;
    }
    let collector = dataset.collector_or_summary();
    let backends = Selection {
        filter,
        ..Selection::default()
    };
    let activity = ActivityAnswer::new(&collector, &backends, SAVED_ROWS)?;
    saved.add("activity", "", &activity)?;
    saved.add("status", "", &StatusReport::new(&collector, SAVED_ROWS))?;
    Ok(escape::in_json(&serde_json::to_string(&saved)?).into())
}

impl Saved {
    fn add(&mut self, path: &str, parameter: &str, answer: &impl Serialize) -> anyhow::Result<()> {
        let variants = self.answers.entry(path.into()).or_default();
        variants.insert(parameter.into(), to_raw_value(answer)?);
        Ok(())
    }

    fn add_report(&mut self, report: &Report<'_>, parameter: &str) -> anyhow::Result<()> {
        (self.listed).extend(report.rows.iter().map(|row| row.command().id));
        self.add("report", parameter, report)
    }

    fn add_commands(
        &mut self,
        period: &Period<'_>,
        query: &Query,
        parameter: &str,
    ) -> anyhow::Result<()> {
        self.add_report(&Report::new(period.dataset, query), parameter)?;
        self.add("load", parameter, &Load::new(period, query, Stack::Command))
    }

    /// The waits, the errors, and the changes since the period before.
    fn add_causes(&mut self, period: &Period<'_>, query: &Query) -> anyhow::Result<()> {
        // Damaged history costs the file its blockers, and not the figures.
        if let Ok(waits) = WaitsAnswer::new(period, query) {
            self.add("waits", "", &waits)?;
        }
        self.add("errors", "", &Errors::new(period, query, STEPS))?;
        self.add("load", "stack=wait", &Load::new(period, query, Stack::Wait))?;
        // The file goes without a comparison where history has no period before.
        if query.window.is_given()
            && !matches!(query.source, Source::Files(_))
            && let Ok(sides) = diff::read_sides(query, &Before::Window(Window::default()))
        {
            self.add("diff", "", &DiffAnswer::new(&sides, query, true, true)?)?;
        }
        Ok(())
    }

    fn add_callers(
        &mut self,
        period: &Period<'_>,
        query: &mut Query,
        filter: &Filter,
    ) -> anyhow::Result<()> {
        let limit = query.limit;
        for name in period.values().into_keys() {
            let dimension = Dimension::named(&name).map_err(anyhow::Error::msg)?;
            if !dimension.is_tag() && dimension != Dimension::Application {
                continue;
            }
            (query.filter, query.limit) = (filter.clone(), limit);
            let callers = Callers::new(period, query, dimension);
            self.add("callers", &format!("by={name}"), &callers)?;
            let load = Load::new(period, query, Stack::Dimension(dimension));
            self.add("load", &format!("stack={name}"), &load)?;
            let named = callers
                .callers
                .iter()
                .filter(|caller| !caller.value.is_empty());
            for caller in named.take(CALLERS) {
                query.filter = narrowed(filter, dimension, caller.value);
                query.filter.prefer_statements(period.dataset);
                query.limit = limit.min(COMMANDS_OF_CALLER);
                let (name, value) = parameter_of(dimension, caller.value);
                let report = Report::new(period.dataset, query);
                self.add_report(&report, &format!("{name}={value}"))?;
            }
        }
        Ok(())
    }
}

/// The same filter with only one value of a dimension.
fn narrowed(filter: &Filter, dimension: Dimension, value: &str) -> Filter {
    let mut filter = filter.clone();
    filter.values.retain(|(one, _)| *one != dimension);
    filter.values.push((dimension, value.into()));
    filter
}

fn parameter_of(dimension: Dimension, value: &str) -> (String, String) {
    match dimension.is_tag() {
        true => ("tag".into(), format!("{}={value}", dimension.name())),
        false => (dimension.name().into(), value.into()),
    }
}

fn parameters_of(filter: &Filter) -> Vec<(String, String)> {
    let values = (filter.values.iter()).map(|(dimension, value)| parameter_of(*dimension, value));
    let mut all = Vec::from_iter(values);
    let mut add = |name: &str, value: &dyn ToString| all.push((name.into(), value.to_string()));
    filter.text.iter().for_each(|text| add("match", text));
    filter
        .search
        .iter()
        .for_each(|search| add("search", &search.typed));
    filter.excluded.iter().for_each(|text| add("exclude", text));
    (filter.fingerprints.iter()).for_each(|start| add("fingerprint", start));
    filter.errors.iter().for_each(|code| add("error", code));
    for (name, is_set) in [("failed", filter.failed), ("top_level", filter.top_level)] {
        if is_set {
            add(name, &true);
        }
    }
    if filter.min_calls > 0 {
        add("min_calls", &filter.min_calls);
    }
    all
}
