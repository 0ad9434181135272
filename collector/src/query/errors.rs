//! Failures by their code, and over time.

use std::cmp::Reverse;

use ahash::AHashMap;
use serde::Serialize;

use super::dataset::Bounds;
use super::timeline::Heading;
use super::{CommandFields, Dataset, Filter, Lines, Period, Query, Row, rows};
use crate::model::{GroupName, Stats, error_name};
use crate::store::clickhouse::SeriesOf;

/// The most codes that have a line.
const LINES: usize = 8;

/// The calls that failed with one code.
#[derive(Debug, Serialize)]
pub struct ErrorSum {
    pub code: String,
    pub name: Option<&'static str>,
    pub calls: u64,
}

impl ErrorSum {
    /// The most frequent first. A failure inside another command is also that command's, and counts once.
    pub fn of(rows: &[Row<'_>], filter: &Filter) -> Vec<Self> {
        let mut by_code = AHashMap::<&str, u64>::new();
        let top_level = rows.iter().filter(|row| !row.command().id.nested);
        for (code, calls) in top_level.flat_map(|row| &row.stats().extras().errors_by_code) {
            let sum = by_code.entry(code).or_default();
            *sum = sum.saturating_add(*calls);
        }
        let mut sums = Vec::from_iter(
            by_code
                .into_iter()
                .filter(|(code, _)| filter.admits_error(code)),
        );
        sums.sort_unstable_by_key(|&(code, calls)| (Reverse(calls), code));
        let sum = |(code, calls): (&str, u64)| Self {
            code: code.into(),
            name: error_name(code),
            calls,
        };
        sums.into_iter().map(sum).collect()
    }

    /// As in `40P01 deadlock_detected`.
    pub fn words(code: &str) -> String {
        match (code, error_name(code)) {
            ("", _) => "(no code)".into(),
            (_, Some(name)) => format!("{code} {name}"),
            (_, None) => code.into(),
        }
    }
}

/// One command's calls that failed with one code.
#[derive(Serialize)]
pub struct Failure<'a> {
    #[serde(flatten)]
    pub command: CommandFields<'a>,
    pub code: String,
    pub name: Option<&'static str>,
    pub errors: u64,
    /// All the command's calls.
    pub calls: u64,
}

#[derive(Serialize)]
pub struct Errors<'a> {
    #[serde(skip)]
    pub dataset: &'a Dataset,
    #[serde(flatten)]
    pub heading: Heading,
    window: Option<Bounds<'a>>,
    pub errors: Vec<ErrorSum>,
    pub commands: Vec<Failure<'a>>,
    /// Entries of `commands` that the limit left out.
    pub omitted: usize,
    /// The failed calls of each step, for the most frequent codes.
    pub trend: Lines<u64>,
}

impl<'a> Errors<'a> {
    /// The trend has about `steps` steps, or fewer.
    pub fn new(period: &Period<'a>, query: &Query, steps: u64) -> Self {
        let (dataset, filter, by) = (period.dataset, &query.filter, Default::default());
        let admitted = (dataset.groups.list.iter())
            .filter(|group| !group.command().id.nested && filter.admits_group(group));
        let mut rows = rows::merge(admitted, &by);
        rows.retain(|row| filter.admits_figures(row.stats()));
        let mut commands = Vec::new();
        for row in &rows {
            let codes = row.stats().extras().errors_by_code.iter();
            commands.extend(codes.filter(|(code, _)| filter.admits_error(code)).map(
                |(code, errors)| Failure {
                    command: CommandFields::of(row.command()),
                    code: code.to_string(),
                    name: error_name(code),
                    errors: *errors,
                    calls: row.stats().calls,
                },
            ));
        }
        commands.sort_by(|a, b| {
            (b.errors, a.command.text, &a.code).cmp(&(a.errors, b.command.text, &b.code))
        });
        let omitted = commands.drain(query.limit.min(commands.len())..).count();

        let errors = ErrorSum::of(&rows, filter);
        let passing = ahash::AHashSet::from_iter(rows.iter().map(|row| row.command().id));
        let classify = |name: GroupName<'_>| {
            (passing.contains(&name.command?.id) && filter.admits_name(name)).then_some(())
        };
        let sums = period.sums(
            (steps, Some(SeriesOf::Errors)),
            classify,
            |step: &mut Stats, (), stats| {
                (stats.extras().errors_by_code.iter())
                    .for_each(|(code, calls)| step.add_errors(code.as_bytes(), *calls));
            },
        );
        let trend = Lines::new(
            sums,
            errors.iter().take(LINES).map(|sum| &*sum.code),
            Stats::errors_with,
        );
        let unattributed = filter.unattributed(&dataset.groups.list, &by);
        let mut heading = period.heading(&trend.timeline, unattributed);
        heading.warnings.of_error_names(filter, dataset);
        Self {
            dataset,
            heading,
            window: dataset.bounds(),
            errors,
            commands,
            omitted,
            trend,
        }
    }
}
