//! The JSON API. Its parameters are named as the readers' flags, and its documents are theirs.

mod answers;
mod parameters;
mod saved;

use hyper::{StatusCode, header};

pub use self::saved::{SAVED_COMMANDS, saved};

use self::answers::{ActivityAnswer, DiffAnswer, WaitsAnswer, WithValues};
use self::parameters::{FILTERS, Parameters, WINDOW};
use super::page;
use super::reply::{self, Reply};
use crate::model::value::Fingerprint;
use crate::model::{CommandId, Dimension};
use crate::query::diff::{self, Before};
use crate::query::status::StatusReport;
use crate::query::{
    self, Callers, CollectorState, Dataset, Details, Errors, Load, Period, Query, Report, STEPS,
    Source,
};
use crate::store::dir::Dir;
use crate::store::snapshot::Part;

#[derive(Clone, Copy)]
enum Route {
    Report,
    Load,
    Callers,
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
            ["api", "v1", "callers"] => {
                (Route::Callers, &[&["limit", "by"], WINDOW, values, FILTERS])
            }
            ["api", "v1", "waits"] => (Route::Waits, &[&["limit", "by"], WINDOW, values, FILTERS]),
            ["api", "v1", "errors"] => (Route::Errors, &[&["limit"], WINDOW, values, FILTERS]),
            ["api", "v1", "diff"] => (
                Route::Diff,
                &[
                    &["limit", "by", "before_since", "before_until", "changed"],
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
        let mut query = parameters.query(Source::Collector(dir.clone()), limit)?;
        let collector = || CollectorState::read(&dir, Part::Status).map(|(state, _)| state);
        let prefers_statements = parameters.switch("prefer_statements")?;
        let read = |query: &mut Query| -> anyhow::Result<Dataset> {
            let dataset = query.dataset()?;
            if prefers_statements {
                query.filter.prefer_statements(&dataset);
            }
            Ok(dataset)
        };
        let json = match route {
            Route::Report => query::json(&Report::new(&read(&mut query)?, &query)),
            Route::Load => {
                let dataset = read(&mut query)?;
                let period = Period::of(&dataset);
                let load = Load::new(&period, &query, parameters.stack()?);
                query::json(&WithValues::new(&period, load))
            }
            Route::Callers => {
                let dataset = read(&mut query)?;
                let period = Period::of(&dataset);
                let callers = Callers::new(&period, &query, parameters.dimension()?);
                query::json(&WithValues::new(&period, callers))
            }
            Route::Waits => {
                let dataset = read(&mut query)?;
                let period = Period::of(&dataset);
                query::json(&WithValues::new(
                    &period,
                    WaitsAnswer::new(&period, &query)?,
                ))
            }
            Route::Errors => {
                let dataset = read(&mut query)?;
                let period = Period::of(&dataset);
                query::json(&WithValues::new(
                    &period,
                    Errors::new(&period, &query, STEPS),
                ))
            }
            Route::Diff => {
                let before = parameters.window(["before_since", "before_until"])?;
                let has_bounds = before.is_given() || query.window.is_given();
                let sides = diff::read_sides(&query, &Before::Window(before))?;
                if prefers_statements {
                    query.filter.prefer_statements(&sides.0[1]);
                }
                let only_changed = parameters.switch("changed")?;
                query::json(&DiffAnswer::new(&sides, &query, has_bounds, only_changed)?)
            }
            Route::Command(id) => {
                let dataset = query.dataset()?;
                query::json(&Details::new(
                    &Period::of(&dataset),
                    id,
                    &query.filter,
                    STEPS,
                ))
            }
            Route::Activity => {
                let selection = parameters.backends()?;
                query::json(&ActivityAnswer::new(
                    &collector()?,
                    &selection,
                    query.limit,
                )?)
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
