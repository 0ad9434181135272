//! The JSON API. Its parameters are named as the readers' flags, and its documents are theirs.

mod parameters;

use std::collections::BTreeMap;

use hyper::{StatusCode, header};
use serde::Serialize;

use self::parameters::{FILTERS, Parameters, WINDOW};
use super::page;
use super::reply::{self, Reply};
use crate::model::value::Fingerprint;
use crate::model::{CommandId, Dimension, DimensionSet, escape};
use crate::query::activity::{Activity, Selection};
use crate::query::diff::{self, Before, Diff, Gate};
use crate::query::status::StatusReport;
use crate::query::waits::Waits;
use crate::query::{
    self, CollectorState, Dataset, Details, Errors, Filter, Load, Period, Query, Report, STEPS,
    Source, Stack,
};
use crate::store::dir::Dir;
use crate::store::snapshot::Part;

/// The commands in a report file, unless its limit says otherwise.
pub const SAVED_COMMANDS: usize = 200;
/// Its backends, and its senders.
const SAVED_ROWS: usize = 500;

#[derive(Clone, Copy)]
enum Route {
    Report,
    Load,
    Waits,
    Errors,
    Diff,
    Command(CommandId),
    File,
    Activity,
    Status,
}

pub struct Request(Route, Parameters);

impl Request {
    pub fn parse(path: &str, query: &str) -> Result<Self, Reply> {
        let command = |hex: &str, nested| {
            let message = "a fingerprint is 16 hex digits, in lower case";
            let id = Fingerprint::parse(hex).map(|Fingerprint(fingerprint)| CommandId {
                fingerprint,
                nested,
            });
            (id.map(Route::Command)).ok_or(Reply::error(StatusCode::BAD_REQUEST, message))
        };
        let values = &Vec::from_iter(
            Dimension::FILTERS
                .iter()
                .map(Dimension::name)
                .chain(["tag"]),
        )[..];
        let (route, allowed): (_, &[&[&str]]) = match Vec::from_iter(path.split('/').skip(1))[..] {
            ["report.html"] => (Route::File, &[&["sort", "limit"], WINDOW, values, FILTERS]),
            ["api", "v1", "report"] => (
                Route::Report,
                &[&["sort", "limit", "by"], WINDOW, values, FILTERS],
            ),
            ["api", "v1", "load"] => (Route::Load, &[&["sort", "stack"], WINDOW, values, FILTERS]),
            ["api", "v1", "waits"] => (Route::Waits, &[&["limit", "by"], WINDOW, values, FILTERS]),
            ["api", "v1", "errors"] => (Route::Errors, &[&["limit"], WINDOW, values, FILTERS]),
            ["api", "v1", "diff"] => (
                Route::Diff,
                &[
                    &["limit", "by", "before_since", "before_until"],
                    WINDOW,
                    values,
                    FILTERS,
                ],
            ),
            ["api", "v1", "commands", hex] => (command(hex, false)?, &[WINDOW, values]),
            ["api", "v1", "commands", hex, "nested"] => (command(hex, true)?, &[WINDOW, values]),
            ["api", "v1", "activity"] => (
                Route::Activity,
                &[
                    &[
                        "limit",
                        "state",
                        "min_duration",
                        "at",
                        "match",
                        "search",
                        "exclude",
                        "fingerprint",
                    ],
                    &["service", "database", "user", "application"],
                ],
            ),
            ["api", "v1", "status"] => (Route::Status, &[&["limit"]]),
            _ => {
                let message = "there is no such path: try /, /metrics or /api/v1/report";
                return Err(Reply::error(StatusCode::NOT_FOUND, message));
            }
        };
        Ok(Self(route, Parameters::parse(query, allowed)?))
    }

    pub fn answer(self, dir: Dir) -> anyhow::Result<Reply> {
        let Self(route, parameters) = self;
        let limit = match route {
            Route::File => SAVED_COMMANDS,
            _ => usize::MAX,
        };
        let query = parameters.query(Source::Collector(dir.clone()), limit)?;
        let collector = || CollectorState::read(&dir, Part::Status).map(|(state, _)| state);
        let json = match route {
            Route::Report => query::json(&Report::new(&query.dataset()?, &query)),
            Route::Load => query::json(&Load::new(
                &Period::of(&query.dataset()?),
                &query,
                parameters.stack()?,
            )),
            Route::Waits => {
                query::json(&Waits::new(&Period::of(&query.dataset()?), &query, STEPS)?)
            }
            Route::Errors => {
                query::json(&Errors::new(&Period::of(&query.dataset()?), &query, STEPS))
            }
            Route::Diff => {
                let before = parameters.window(["before_since", "before_until"])?;
                let has_bounds = before.is_given() || query.window.is_given();
                let (sides, scale) = diff::read_sides(&query, &Before::Window(before))?;
                let mut diff = Diff::new(&sides, &query, (scale, Gate::default()), has_bounds)?;
                diff.keep_largest(query.limit);
                query::json(&diff)
            }
            Route::Command(id) => query::json(&Details::new(
                &Period::of(&query.dataset()?),
                id,
                &query.filter,
                STEPS,
            )),
            Route::Activity => {
                let selection = parameters.backends()?;
                query::json(&Activity::new(&collector()?, &selection)?.limited(query.limit))
            }
            Route::Status => query::json(&StatusReport::new(&collector()?, query.limit)),
            Route::File => {
                let file = Reply::ok(reply::HTML, page::file(&query.dataset()?, query)?);
                return Ok(file.with(
                    header::CONTENT_DISPOSITION,
                    "attachment; filename=cmdstat.html",
                ));
            }
        };
        Ok(Reply::ok(reply::JSON, json?))
    }
}

/// The answers that the page would ask for.
#[derive(Serialize)]
struct Saved<'a> {
    report: Report<'a>,
    load: Load<'a>,
    activity: Activity,
    status: StatusReport<'a>,
    /// The commands' details, by their paths under `commands/`.
    details: BTreeMap<String, Details<'a>>,
}

/// All that a report file shows, as JSON.
pub fn saved(dataset: &Dataset, mut query: Query) -> anyhow::Result<String> {
    // The page has no columns for labels.
    query.by = DimensionSet::default();
    let (period, report) = (Period::of(dataset), Report::new(dataset, &query));
    let details = report.rows.iter().map(|row| row.command().id).map(|id| {
        let ending = if id.nested { "/nested" } else { "" };
        let path = format!("{}{ending}", Fingerprint(id.fingerprint));
        (path, Details::new(&period, id, &query.filter, STEPS))
    });
    let collector = dataset.collector_or_summary();
    let backends = Selection {
        filter: Filter::clone(&query.filter),
        ..Selection::default()
    };
    let saved = Saved {
        details: details.collect(),
        load: Load::new(&period, &query, Stack::Command),
        activity: Activity::new(&collector, &backends)?.limited(SAVED_ROWS),
        status: StatusReport::new(&collector, SAVED_ROWS),
        report,
    };
    Ok(escape::in_json(&serde_json::to_string(&saved)?).into())
}
