//! The load over time, by the commands that make the most of it.

use std::collections::BTreeSet;

use serde::Serialize;

use crate::history::read;
use crate::read::period::{Heading, Period, Steps, Timeline};
use crate::read::print::value::Fingerprint;
use crate::read::report;
use crate::read::rows::{self, Selection};

/// The page has as many colours.
const TOP: usize = 8;
/// History has the total of each step, but a part of it takes a look-up for each command.
const MAX_LINES: usize = 200;
const MAX_SERVICES: usize = 200;

#[derive(Serialize)]
pub struct Load<'a> {
    #[serde(flatten)]
    heading: Heading,
    #[serde(flatten)]
    timeline: Timeline,
    commands: Vec<Command<'a>>,
    /// The rest of what the filters let through, unless that is too many commands.
    other: Option<Steps>,
    services: Vec<&'a str>,
}

#[derive(Serialize)]
struct Command<'a> {
    fingerprint: Fingerprint,
    command: &'a str,
    #[serde(flatten)]
    steps: Steps,
}

impl<'a> Load<'a> {
    pub fn new(period: &'a Period, args: &report::Args) -> Self {
        let Selection {
            mut rows,
            by_filter,
            ..
        } = Selection::new(period.reading, &args.filter, &[], args.sort, usize::MAX);
        // Nested time is part of other commands' time, and a line takes in incomplete texts.
        let mut seen = BTreeSet::new();
        rows.retain(|row| !row.key.nested && seen.insert(row.key.fingerprint));
        let filtered = by_filter.sum.calls > by_filter.sum.nested_calls;
        let summed = filtered && rows.len() <= MAX_LINES;
        rows.truncate(if summed { MAX_LINES } else { TOP });
        let lines: Vec<_> = rows.iter().map(rows::Row::line).collect();
        let (timeline, series) = period.series(&lines, args.filter.subject());

        let (top, rest) = series.lines.split_at(series.lines.len().min(TOP));
        let other = (0..series.total.len()).map(|step| match filtered {
            true => sum(rest, step),
            false => less(series.total[step], sum(top, step)),
        });
        let command = |(row, steps): (&rows::Row<'a>, &Vec<read::Load>)| Command {
            fingerprint: Fingerprint(row.key.fingerprint),
            command: row.command,
            steps: steps.iter().copied().collect(),
        };
        let services = period.reading.snapshot.groups.iter().map(|it| &*it.service);
        let services: BTreeSet<_> = services.filter(|it| !it.is_empty()).collect();
        Self {
            heading: period.heading(&timeline),
            timeline,
            commands: rows.iter().zip(top).map(command).collect(),
            other: (summed || !filtered).then(|| other.collect()),
            services: services.into_iter().take(MAX_SERVICES).collect(),
        }
    }
}

fn sum(lines: &[Vec<read::Load>], step: usize) -> read::Load {
    let mut sum = read::Load::default();
    lines.iter().for_each(|line| sum.add(line[step]));
    sum
}

fn less(whole: read::Load, part: read::Load) -> read::Load {
    read::Load {
        calls: whole.calls.saturating_sub(part.calls),
        errors: whole.errors.saturating_sub(part.errors),
        total_ns: whole.total_ns.saturating_sub(part.total_ns),
    }
}
