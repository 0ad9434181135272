//! The JSON API. Its parameters are the readers' flags, and its documents are theirs.

mod load;
mod query;

use std::collections::BTreeMap;

use hyper::{StatusCode, header};
use serde::Serialize;
use serde_json::value::RawValue;

use self::load::Load;
use super::page;
use super::reply::{self, Reply};
use crate::dir::DirFlag;
use crate::history::read::Line;
use crate::read::period::{Period, STEPS};
use crate::read::print::value::Fingerprint;
use crate::read::reading::Reading;
use crate::read::rows::Selection;
use crate::read::scope::Source;
use crate::read::show::Details;
use crate::read::{activity, print, report, status};

/// The commands in a report file, unless `--limit` says otherwise.
const SAVED_COMMANDS: usize = 200;
/// Its backends, and its senders.
const SAVED_ROWS: usize = 500;

pub enum Request {
    Report(report::Args),
    Load(report::Args),
    Command(Line, report::Args),
    File(report::Args),
    Activity(activity::Args),
    Status(status::Args),
}

impl Request {
    pub fn parse(path: &str, query: &str) -> Result<Self, Reply> {
        let report = |own: &[&str]| {
            query::parse(query, &[own, query::PERIOD, query::LABELS, query::FILTERS])
        };
        let line = |hex: &str, nested| {
            let fingerprint = u64::from_str_radix(hex, 16).ok();
            let fingerprint = fingerprint.filter(|it| Fingerprint(*it).to_string() == hex);
            let message = "a fingerprint is 16 hex digits, in lower case";
            let fingerprint = fingerprint.ok_or(Reply::error(StatusCode::BAD_REQUEST, message))?;
            let args = query::parse(query, &[query::PERIOD, query::LABELS])?;
            Ok(Self::Command(
                Line {
                    fingerprint,
                    nested,
                },
                args,
            ))
        };
        match Vec::from_iter(path.split('/').skip(1))[..] {
            ["report.html"] => report(&["sort", "limit"]).map(Self::File),
            ["api", "v1", "report"] => report(&["sort", "limit", "by"]).map(Self::Report),
            ["api", "v1", "load"] => report(&["sort"]).map(Self::Load),
            ["api", "v1", "commands", hex] => line(hex, false),
            ["api", "v1", "commands", hex, "nested"] => line(hex, true),
            ["api", "v1", "activity"] => {
                let own = ["limit", "state", "min_duration", "match", "fingerprint"];
                query::parse(query, &[&own, query::LABELS]).map(Self::Activity)
            }
            ["api", "v1", "status"] => query::parse(query, &[&["limit"]]).map(Self::Status),
            _ => Err(Reply::error(
                StatusCode::NOT_FOUND,
                "there is no such path: try /, /metrics or /api/v1/report",
            )),
        }
    }

    pub fn answer(self, dir: &DirFlag) -> anyhow::Result<Reply> {
        let latest = || Reading::take(dir.for_reader());
        let read = |args: &report::Args| {
            let (dir, window) = (dir.clone(), args.source.window.clone());
            Source { dir, window }.read()
        };
        let json = match self {
            Self::Report(args) => {
                args.by.refuse_host()?;
                let limit = limit(args.limit, usize::MAX);
                report::document(&read(&args)?, &args, &args.by.labels, limit)?
            }
            Self::Load(args) => print::json(&Load::new(&Period::of(&read(&args)?)?, &args))?,
            Self::Command(line, args) => {
                let (reading, subject) = (read(&args)?, args.filter.subject());
                print::json(&Details::new(&Period::of(&reading)?, line, subject, STEPS))?
            }
            Self::File(args) => {
                let file = page::file(&read(&args)?, &args)?;
                let name = "attachment; filename=cmdstat.html";
                return Ok(Reply::ok(reply::HTML, file).with(header::CONTENT_DISPOSITION, name));
            }
            Self::Activity(args) => activity::document(&latest()?, &args)?,
            Self::Status(args) => status::document(&latest()?, limit(args.limit, usize::MAX))?,
        };
        Ok(Reply::ok(reply::JSON, json))
    }
}

fn limit(asked: Option<usize>, default: usize) -> usize {
    asked.map_or(default, |it| if it == 0 { usize::MAX } else { it })
}

/// The answers that the page would ask for.
#[derive(Serialize)]
struct Saved<'a> {
    report: Box<RawValue>,
    load: Load<'a>,
    activity: Box<RawValue>,
    status: Box<RawValue>,
    /// By their paths under `commands/`.
    details: BTreeMap<String, Details<'a>>,
}

/// All that a report file shows, as JSON.
pub fn saved(reading: &Reading, args: &report::Args) -> anyhow::Result<String> {
    let period = &Period::of(reading)?;
    let limit = limit(args.limit, SAVED_COMMANDS);
    let mut details = BTreeMap::new();
    for row in Selection::new(reading, &args.filter, &[], args.sort, limit).rows {
        let ending = if row.key.nested { "/nested" } else { "" };
        details.insert(
            format!("{}{ending}", Fingerprint(row.key.fingerprint)),
            Details::new(period, row.line(), args.filter.subject(), STEPS),
        );
    }
    let backends = activity::Args::of(args.filter.subject(), SAVED_ROWS);
    let saved = Saved {
        report: RawValue::from_string(report::document(reading, args, &[], limit)?)?,
        load: Load::new(period, args),
        activity: RawValue::from_string(activity::document(period.latest(), &backends)?)?,
        status: RawValue::from_string(status::document(period.latest(), SAVED_ROWS)?)?,
        details,
    };
    Ok(print::escape::in_json(&serde_json::to_string(&saved)?).into())
}
