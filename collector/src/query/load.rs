//! The load over time, stacked by whatever makes the most of it.

use std::collections::BTreeSet;

use ahash::{AHashMap, AHashSet};
use serde::Serialize;

use super::timeline::{Heading, StepTotals, Timeline};
use super::{CommandFields, Dataset, Filter, Period, Query, STEPS, rows};
use crate::model::value::Millis;
use crate::model::{
    CPU, CommandId, Dimension, DimensionSet, Group, GroupName, Stats, Totals, error_name,
};

/// The most lines in a chart, which is how many colours the page has.
const TOP: usize = 8;
const MAX_SERVICES: usize = 200;

/// What the lines of a chart are.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Stack {
    #[default]
    Command,
    Wait,
    Error,
    Dimension(Dimension),
}

impl Stack {
    pub fn named(name: &str) -> Result<Self, String> {
        match name {
            "command" => Ok(Self::Command),
            "wait" => Ok(Self::Wait),
            "error" => Ok(Self::Error),
            _ => Dimension::named(name).map(Self::Dimension),
        }
    }
}

#[derive(Serialize)]
pub struct Load<'a> {
    #[serde(flatten)]
    heading: Heading,
    #[serde(flatten)]
    timeline: Timeline,
    /// The lines, if they are commands.
    commands: Vec<CommandLine<'a>>,
    /// The lines, if they are anything else.
    lines: Vec<NamedLine>,
    /// The rest of what the filters let through, requests too.
    other: LineSums,
    /// `other` without the requests, if there are statements too. Charts draw this if it is there.
    #[serde(skip_serializing_if = "Option::is_none")]
    other_statements: Option<LineSums>,
    services: Vec<&'a str>,
}

#[derive(Serialize)]
struct CommandLine<'a> {
    #[serde(flatten)]
    command: CommandFields<'a>,
    #[serde(flatten)]
    sums: LineSums,
}

#[derive(Serialize)]
struct NamedLine {
    name: String,
    /// What an error code is called.
    #[serde(skip_serializing_if = "Option::is_none")]
    meaning: Option<&'static str>,
    #[serde(flatten)]
    sums: LineSums,
}

#[derive(Serialize)]
struct LineSums {
    #[serde(flatten)]
    totals: StepTotals,
    /// The time that commands ran within each step, whenever they ended.
    load_ms: Vec<Millis>,
}

/// What one line has in one step.
#[derive(Clone, Copy, Default)]
struct Cell {
    totals: Totals,
    load_ns: u128,
}

/// The figures of all lines in one step.
#[derive(Clone, Default)]
struct StepCells {
    /// The lines, the rest, and the requests that are left out of the chart.
    cells: [Cell; TOP + 2],
    /// For each command that has samples, and each line: its finished time and its sampled time.
    times: AHashMap<(CommandId, usize), [u128; 2]>,
}

impl StepCells {
    /// Adds the load of the commands that have samples. Samples may lack the tags or the plan of
    /// their calls, so the choice between the two times is made for a whole command.
    fn settle(&mut self, has_long_runs: impl Fn(CommandId) -> bool) {
        let mut commands = AHashMap::<CommandId, Stats>::new();
        for (&(id, _), &[total_ns, sampled_ns]) in &self.times {
            let whole = commands.entry(id).or_default();
            whole.total_ns = whole.total_ns.saturating_add(total_ns);
            whole.add_wait(CPU.as_bytes(), sampled_ns.try_into().unwrap_or(u64::MAX));
        }
        for ((id, line), [total_ns, sampled_ns]) in std::mem::take(&mut self.times) {
            let whole = &commands[&id];
            let is_finished_time = whole.load_ns(has_long_runs(id)) == whole.total_ns;
            self.cells[line].load_ns += if is_finished_time {
                total_ns
            } else {
                sampled_ns
            };
        }
    }
}

const REST: usize = TOP;
const LEFT_OUT: usize = TOP + 1;

/// Whether a view of the load leaves requests out. Their time holds that of their statements.
pub(super) fn leaves_out_requests(dataset: &Dataset, filter: &Filter) -> bool {
    let is_statement =
        |group: &Group| !group.dimensions().is_request() && filter.admits_group(group);
    dataset.groups.list.iter().any(is_statement)
}

impl Filter {
    /// Leaves out the requests, unless they are all that it admits.
    pub fn prefer_statements(&mut self, dataset: &Dataset) {
        self.no_requests =
            !dataset.totals.requests.is_empty() && leaves_out_requests(dataset, self);
    }
}

/// The names with the largest sums.
fn largest<'a>(sums: impl Iterator<Item = (&'a str, u128)>) -> Vec<&'a str> {
    let mut by_name = AHashMap::<&str, u128>::new();
    sums.for_each(|(name, sum)| *by_name.entry(name).or_default() += sum);
    let mut names = Vec::from_iter(by_name);
    names.sort_unstable_by_key(|&(name, sum)| (std::cmp::Reverse(sum), name));
    names.into_iter().take(TOP).map(|(name, _)| name).collect()
}

impl<'a> Load<'a> {
    pub fn new(period: &Period<'a>, query: &Query, stack: Stack) -> Self {
        let (filter, groups) = (&query.filter, &period.dataset.groups.list);
        // Nested time is part of other commands' time.
        let admitted = (groups.iter())
            .filter(|group| !group.command().id.nested && filter.admits_group(group));
        let mut rows = rows::merge_with_running(admitted, &DimensionSet::default());
        let all_pass = rows
            .extract_if(.., |row| !filter.admits_figures(row.stats()))
            .count()
            == 0;
        let passing = AHashMap::from_iter(
            rows.iter()
                .map(|row| (row.command().id, period.dataset.has_long_runs(row.stats()))),
        );
        let sampled = rows.iter().filter(|row| row.stats().sampled_ns() > 0);
        let sampled = AHashSet::from_iter(sampled.map(|row| row.command().id));
        let without_requests = leaves_out_requests(period.dataset, filter);
        let left_out = rows
            .extract_if(.., |row| without_requests && row.is_request())
            .count();

        let charted = || rows.iter().flat_map(|row| row.groups());
        let load_ns = |group: &Group| group.stats.load_ns(passing[&group.command().id]);
        let named = |sums: fn(&Stats) -> &crate::model::NamedSums| {
            let all = charted().flat_map(move |group| sums(&group.stats));
            all.map(|(name, sum)| (&**name, u128::from(*sum)))
        };
        let names = match stack {
            Stack::Command => Vec::new(),
            Stack::Wait => largest(named(|stats| &stats.extras().waits)),
            Stack::Error => largest(
                named(|stats| &stats.extras().errors_by_code)
                    .filter(|(code, _)| filter.admits_error(code)),
            ),
            Stack::Dimension(one) => {
                largest(charted().map(|group| (group.dimensions().get(one), load_ns(group))))
            }
        };
        match query.sort == Default::default() {
            // A command that is stalled has no finished time yet, and must be seen.
            true => rows.sort_by_cached_key(|row| {
                let stats = row.stats();
                (std::cmp::Reverse(stats.load_ns(false)), row.command().id)
            }),
            false => rows::sort(&mut rows, &query.sort, TOP),
        }
        rows.truncate(if stack == Stack::Command { TOP } else { 0 });

        let classify = |name: GroupName<'_>| {
            let known = name.command.and_then(|command| passing.get(&command.id));
            let is_admitted =
                !name.nested && filter.admits_name(name) && (all_pass || known.is_some());
            let line = match stack {
                _ if without_requests && name.dimensions.is_request() => Some(LEFT_OUT),
                _ if name.command.is_none() => None,
                Stack::Dimension(one) => names
                    .iter()
                    .position(|known| *known == name.dimensions.get(one)),
                _ => rows.iter().position(|row| {
                    Some(row.command().id) == name.command.map(|command| command.id)
                }),
            };
            let id = name.command.map(|command| command.id);
            is_admitted.then(|| (line.unwrap_or(REST), id.filter(|id| sampled.contains(id))))
        };
        let line_of = |name: &str| {
            names
                .iter()
                .position(|known| *known == name)
                .unwrap_or(REST)
        };
        let (timeline, mut steps) = period.sums(
            (STEPS, None),
            classify,
            |step: &mut StepCells, (line, sampled_id), stats| match stack {
                Stack::Wait if line != LEFT_OUT => {
                    (stats.extras().waits.iter()).for_each(|(wait, ns)| {
                        step.cells[line_of(wait)].load_ns += u128::from(*ns)
                    });
                }
                Stack::Error if line != LEFT_OUT => {
                    for (code, calls) in (stats.extras().errors_by_code.iter())
                        .filter(|(code, _)| filter.admits_error(code))
                    {
                        step.cells[line_of(code)].totals.add(Totals {
                            calls: *calls,
                            errors: *calls,
                            ..Totals::default()
                        });
                    }
                }
                _ => {
                    step.cells[line].totals.add(Totals::of(stats, false));
                    match sampled_id {
                        None => step.cells[line].load_ns += stats.total_ns,
                        Some(id) => {
                            let [total_ns, sampled_ns] = step.times.entry((id, line)).or_default();
                            *total_ns += stats.total_ns;
                            *sampled_ns += u128::from(stats.sampled_ns());
                        }
                    }
                }
            },
        );
        (steps.iter_mut()).for_each(|step| step.settle(|id| passing[&id]));

        let sums = |lines: &[usize]| {
            let cells = || {
                steps
                    .iter()
                    .map(|step| lines.iter().map(|&line| step.cells[line]))
            };
            LineSums {
                totals: cells()
                    .map(|cells| cells.map(|cell| cell.totals).sum())
                    .collect(),
                load_ms: cells()
                    .map(|cells| cells.map(|cell| cell.load_ns).sum::<u128>().into())
                    .collect(),
            }
        };
        let commands = rows.iter().enumerate().map(|(line, row)| CommandLine {
            command: CommandFields::of(row.command()),
            sums: sums(&[line]),
        });
        let lines = names.iter().enumerate().map(|(line, &name)| NamedLine {
            name: name.into(),
            meaning: error_name(name).filter(|_| stack == Stack::Error),
            sums: sums(&[line]),
        });
        let services = groups
            .iter()
            .map(|group| group.dimensions().get(Dimension::Service));
        let services: BTreeSet<_> = services.filter(|name| !name.is_empty()).collect();
        let by = match stack {
            Stack::Dimension(dimension) => DimensionSet::from_iter([dimension]),
            _ => DimensionSet::default(),
        };
        Self {
            heading: period.heading(&timeline, filter.unattributed(groups, &by)),
            timeline,
            commands: commands.collect(),
            lines: lines.collect(),
            other: sums(&[REST, LEFT_OUT]),
            other_statements: (left_out > 0).then(|| sums(&[REST])),
            services: services.into_iter().take(MAX_SERVICES).collect(),
        }
    }
}
