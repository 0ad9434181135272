//! Where the time went: what running commands waited for, and who blocked them.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use serde::{Serialize, Serializer};

use super::dataset::Bounds;
use super::load::leaves_out_requests;
use super::timeline::Heading;
use super::{Blocking, CommandFields, Dataset, Labels, Lines, Period, Query, Row, rows};
use crate::model::value::Millis;
use crate::model::{Group, GroupName, Stats};
use crate::store::clickhouse::SeriesOf;

/// The most waits that have a line.
const LINES: usize = 8;

pub struct Waits<'a> {
    pub dataset: &'a Dataset,
    pub heading: Heading,
    /// It has only waits: those of all that the filter admits.
    pub all: Stats,
    /// The most sampled time first.
    pub commands: Vec<Row<'a>>,
    pub blocking: Vec<Blocking>,
    /// The commands, and the episodes, that the limit left out.
    pub omitted: [usize; 2],
    /// The sampled nanoseconds of each step, for the main waits.
    pub trend: Lines<u64>,
}

/// A command's waits, the longest first.
pub fn longest_first(stats: &Stats) -> Vec<(&str, u64)> {
    let mut waits = Vec::from_iter(stats.extras().waits.iter().map(|(wait, ns)| (&**wait, *ns)));
    waits.sort_unstable_by_key(|&(wait, ns)| (Reverse(ns), wait));
    waits
}

fn add_waits(sum: &mut Stats, more: &Stats) {
    (more.extras().waits.iter()).for_each(|(wait, ns)| sum.add_wait(wait.as_bytes(), *ns));
}

impl<'a> Waits<'a> {
    /// The trend has about `steps` steps, or fewer.
    pub fn new(period: &Period<'a>, query: &Query, steps: u64) -> anyhow::Result<Self> {
        let (dataset, filter) = (period.dataset, &query.filter);
        let without_requests = leaves_out_requests(dataset, filter);
        let counts = |name: GroupName<'_>| {
            !(name.nested || without_requests && name.dimensions.is_request())
                && filter.admits_name(name)
        };
        let admitted = dataset
            .groups
            .list
            .iter()
            .filter(|group: &&Group| counts(group.name()));
        let mut commands = rows::merge_with_running(admitted, &query.by);
        let refused = commands.extract_if(.., |row| !filter.admits_figures(row.stats()));
        let refused = ahash::AHashSet::from_iter(refused.map(|row| row.command().id));
        commands.retain(|row| row.stats().sampled_ns() > 0);
        commands.sort_by(|a, b| {
            (b.stats().sampled_ns().cmp(&a.stats().sampled_ns())).then_with(|| a.cmp_names(b))
        });

        // The largest first, so that it is rare waits that find no room.
        let mut all = Stats::default();
        commands
            .iter()
            .for_each(|row| add_waits(&mut all, row.stats()));
        dataset.groups.each_of_other(|name, stats| {
            if counts(name) {
                add_waits(&mut all, stats);
            }
        });
        let is_refused = |name: GroupName<'_>| {
            name.command
                .is_some_and(|command| refused.contains(&command.id))
        };
        let classify = |name: GroupName<'_>| (counts(name) && !is_refused(name)).then_some(());
        let sums = period.sums(
            (steps, Some(SeriesOf::Waits)),
            classify,
            |step, (), stats| add_waits(step, stats),
        );
        let main = longest_first(&all)
            .into_iter()
            .take(LINES)
            .map(|(wait, _)| wait);
        let trend = Lines::new(sums, main, Stats::waited_ns);

        let mut heading = period.heading(
            &trend.timeline,
            filter.unattributed(&dataset.groups.list, &query.by),
        );
        let dropped = dataset
            .collector
            .as_ref()
            .map_or(0, |state| state.status.health.incidents_dropped);
        let rest = "of blocking, or long commands or transactions, found no room since the statistics began: \
                    the shortest are not kept";
        heading
            .warnings
            .count("incidents_dropped", dropped, "episode", rest);
        if dataset.is_imported() {
            let message = "a log has only the waits for locks that outlast deadlock_timeout, and only with log_lock_waits = on";
            heading.warnings.add("partial_log", message.into());
        }
        let mut blocking = Blocking::of(dataset, filter)?;
        Ok(Self {
            dataset,
            heading,
            all,
            omitted: [
                commands.drain(query.limit.min(commands.len())..).count(),
                blocking.drain(query.limit.min(blocking.len())..).count(),
            ],
            commands,
            blocking,
            trend,
        })
    }

    /// The mean number of backends that were found running, given their sampled time.
    pub fn load(&self, sampled_ns: u64) -> f64 {
        let len_ns = self
            .dataset
            .covered
            .len_ns()
            .saturating_sub(self.dataset.down_ns);
        sampled_ns as f64 / len_ns.max(1) as f64
    }

    pub fn sums(&self) -> Vec<WaitSum<'_>> {
        let sum = |(wait, ns): (_, u64)| WaitSum {
            wait,
            ms: ns.into(),
            share: ns as f64 / self.all.sampled_ns() as f64,
            load: self.load(ns),
        };
        longest_first(&self.all).into_iter().map(sum).collect()
    }
}

#[derive(Serialize)]
pub struct WaitSum<'a> {
    wait: &'a str,
    ms: Millis,
    share: f64,
    load: f64,
}

#[derive(Serialize)]
struct Document<'a> {
    #[serde(flatten)]
    heading: &'a Heading,
    window: Option<Bounds<'a>>,
    sampled_ms: Millis,
    load: f64,
    waits: Vec<WaitSum<'a>>,
    commands: Vec<CommandWaits<'a>>,
    blocking: &'a [Blocking],
    omitted: BTreeMap<&'static str, usize>,
    trend: Lines<Millis>,
}

#[derive(Serialize)]
struct CommandWaits<'a> {
    #[serde(flatten)]
    command: CommandFields<'a>,
    #[serde(flatten)]
    labels: Labels<'a>,
    calls: u64,
    sampled_ms: Millis,
    waits: BTreeMap<&'a str, Millis>,
}

impl Serialize for Waits<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let commands = self.commands.iter().map(|row| CommandWaits {
            command: CommandFields::of(row.command()),
            labels: row.labels(),
            calls: row.stats().calls,
            sampled_ms: row.stats().sampled_ns().into(),
            waits: rows::waits_ms(row.stats()),
        });
        let document = Document {
            heading: &self.heading,
            window: self.dataset.bounds(),
            sampled_ms: self.all.sampled_ns().into(),
            load: self.load(self.all.sampled_ns()),
            waits: self.sums(),
            commands: commands.collect(),
            blocking: &self.blocking,
            omitted: ["commands", "blocking"]
                .into_iter()
                .zip(self.omitted)
                .collect(),
            trend: self.trend.map(Millis::from),
        };
        document.serialize(serializer)
    }
}
