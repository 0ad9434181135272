//! The load over time, by the commands that make the most of it.

use std::collections::BTreeSet;

use serde::Serialize;

use super::timeline::{Heading, Steps, Timeline};
use super::{Period, Query, rows};
use crate::model::value::Fingerprint;
use crate::model::{Dimension, DimensionSet, Totals};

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
    commands: Vec<Line<'a>>,
    /// The rest of what the filters let through, unless that is too many commands.
    other: Option<Steps>,
    services: Vec<&'a str>,
}

#[derive(Serialize)]
struct Line<'a> {
    fingerprint: Fingerprint,
    command: &'a str,
    #[serde(flatten)]
    steps: Steps,
}

impl<'a> Load<'a> {
    pub fn new(period: &Period<'a>, query: &Query) -> Self {
        let (filter, by, groups) = (
            &query.filter,
            DimensionSet::default(),
            &period.dataset.groups.list,
        );
        // Nested time is part of other commands' time.
        let top_level = || groups.iter().filter(|group| !group.key().command().nested);
        let mut rows = rows::merge(top_level().filter(|group| filter.admits_group(group)), by);
        rows.retain(|row| filter.admits_figures(row.stats()));
        let filtered = rows.iter().map(rows::Row::totals).sum::<Totals>().calls
            < top_level()
                .map(|group| group.totals())
                .sum::<Totals>()
                .calls;
        let summed = filtered && rows.len() <= MAX_LINES;
        let lines = if summed { MAX_LINES } else { TOP };
        rows::sort(&mut rows, query.sort, lines);
        rows.truncate(lines);
        let ids: Vec<_> = rows.iter().map(|row| row.command().id).collect();
        let (timeline, series) = period.series(&ids, filter);

        let (top, rest) = series.lines.split_at(series.lines.len().min(TOP));
        let sum = |lines: &[Vec<Totals>], step: usize| lines.iter().map(|line| line[step]).sum();
        let other = (0..series.total.len()).map(|step| match filtered {
            true => sum(rest, step),
            false => series.total[step].minus(sum(top, step)),
        });
        let commands = rows.iter().zip(top).map(|(row, steps)| Line {
            fingerprint: Fingerprint(row.command().id.fingerprint),
            command: &row.command().text,
            steps: steps.iter().copied().collect(),
        });
        let services = groups
            .iter()
            .map(|group| group.dimensions().get(Dimension::Service));
        let services: BTreeSet<_> = services.filter(|name| !name.is_empty()).collect();
        Self {
            heading: period.heading(&timeline, filter.unattributed(groups, by)),
            timeline,
            commands: commands.collect(),
            other: (summed || !filtered).then(|| other.collect()),
            services: services.into_iter().take(MAX_SERVICES).collect(),
        }
    }
}
