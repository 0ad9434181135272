//! From groups to a report's rows: filter, merge, sort. The groups may come from anywhere.

use std::borrow::Cow;
use std::collections::hash_map::Entry;
use std::collections::{HashMap, HashSet};

use cmdstat_protocol::snapshot::{Group, Snapshot, Stats};

use super::labels::{self, Label, Labels, Member};
use super::print::value::Fingerprint;
use super::reading::Reading;
use crate::history::read::Line;

/// The filters that apply to groups and to backends alike.
#[derive(Clone, Debug, Default, clap::Args)]
#[command(next_help_heading = "Filters")]
pub struct Subject {
    /// Only this service (repeatable)
    #[arg(long, value_name = "NAME")]
    service: Vec<String>,
    /// Only this database (repeatable)
    #[arg(long, value_name = "NAME")]
    database: Vec<String>,
    /// Only this user (repeatable)
    #[arg(long, value_name = "NAME")]
    user: Vec<String>,
    /// Only commands whose normalised text contains this, in any case
    #[arg(long = "match", value_name = "TEXT")]
    text: Option<String>,
    /// Only this fingerprint, or those that start so (repeatable)
    #[arg(long, value_name = "HEX", value_parser = parse_fingerprint)]
    fingerprint: Vec<String>,
}

fn parse_fingerprint(text: &str) -> Result<String, &'static str> {
    match (1..=16).contains(&text.len()) && text.bytes().all(|it| it.is_ascii_hexdigit()) {
        true => Ok(text.to_ascii_lowercase()),
        false => Err("write up to 16 hex digits, as `cmdstat report --wide` prints them"),
    }
}

impl Subject {
    /// `labels` are service, database and user.
    pub fn admits_labels(&self, labels: [&str; 3]) -> bool {
        let wanted = [&self.service, &self.database, &self.user];
        let has_label = |(names, label): (&Vec<String>, &str)| {
            names.is_empty() || names.iter().any(|name| name == label)
        };
        wanted.into_iter().zip(labels).all(has_label)
    }

    pub fn admits(&self, labels: [&str; 3], command: &str, fingerprint: u64) -> bool {
        let starts = |start: &String| Fingerprint(fingerprint).to_string().starts_with(start);
        let contains = |text: &String| command.to_lowercase().contains(&text.to_lowercase());
        self.admits_labels(labels)
            && (self.fingerprint.is_empty() || self.fingerprint.iter().any(starts))
            && self.text.as_ref().is_none_or(contains)
    }

    pub fn admits_group(&self, group: &Group) -> bool {
        self.admits(labels::of_group(group), &group.command, group.fingerprint)
    }
}

/// Which groups to show.
#[derive(Clone, Debug, Default, clap::Args)]
#[command(next_help_heading = "Filters")]
pub struct Filter {
    #[command(flatten)]
    subject: Subject,
    /// Only commands that have failed at least once
    #[arg(long)]
    failed: bool,
    /// Only commands with at least this many calls
    #[arg(long, value_name = "N")]
    min_calls: Option<u64>,
    /// Leave out commands that ran inside others
    #[arg(long)]
    top_level: bool,
}

impl Filter {
    pub fn subject(&self) -> &Subject {
        &self.subject
    }

    pub fn admits_group(&self, group: &Group) -> bool {
        !(self.top_level && group.nested) && self.subject.admits_group(group)
    }

    /// Figures are judged after merging, so that a row's figures do not depend on the filter.
    pub fn admits_figures(&self, stats: &Stats) -> bool {
        (!self.failed || stats.errors > 0) && stats.calls >= self.min_calls.unwrap_or(0)
    }
}

/// What rows are sorted by, largest first. The names of the JSON fields work too.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, clap::ValueEnum)]
pub enum Sort {
    #[default]
    #[value(aliases = ["total_ms", "time"])]
    Total,
    Calls,
    #[value(alias = "mean_ms")]
    Mean,
    #[value(alias = "min_ms")]
    Min,
    #[value(alias = "max_ms")]
    Max,
    #[value(alias = "stddev_ms")]
    Stddev,
    #[value(alias = "p50_ms")]
    P50,
    #[value(alias = "p95_ms")]
    P95,
    #[value(alias = "p99_ms")]
    P99,
    Errors,
    Rows,
    #[value(alias = "last_seen")]
    LastSeen,
}

impl Sort {
    /// A count, or nanoseconds.
    pub fn value(self, stats: &Stats) -> f64 {
        match self {
            Self::Total => stats.total_ns as f64,
            Self::Calls => stats.calls as f64,
            Self::Mean => stats.mean_ns(),
            Self::Min => stats.min_ns as f64,
            Self::Max => stats.max_ns as f64,
            Self::Stddev => stats.stddev_ns(),
            Self::P50 => stats.percentile_ns(50.0),
            Self::P95 => stats.percentile_ns(95.0),
            Self::P99 => stats.percentile_ns(99.0),
            Self::Errors => stats.errors as f64,
            Self::Rows => stats.rows as f64,
            Self::LastSeen => stats.last_seen_ns as f64,
        }
    }
}

/// What the groups of one row have in common.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Key<'a> {
    pub fingerprint: u64,
    pub nested: bool,
    pub incomplete: bool,
    pub cut: bool,
    pub labels: Labels<'a>,
}

/// One or more groups, merged.
#[derive(Clone, Debug)]
pub struct Row<'a> {
    pub key: Key<'a>,
    pub command: &'a str,
    pub stats: Cow<'a, Stats>,
    /// That of the group seen last, among those that have one.
    pub query_id: Option<u64>,
    query_id_seen_ns: u64,
}

impl Row<'_> {
    /// What history knows it by.
    pub fn line(&self) -> Line {
        Line {
            fingerprint: self.key.fingerprint,
            nested: self.key.nested,
        }
    }
}

/// Merges groups per fingerprint and per each label in `by`.
pub fn merge<'a>(members: impl IntoIterator<Item = Member<'a>>, by: &[Label]) -> Vec<Row<'a>> {
    let mut rows: HashMap<Key<'a>, Row<'a>> = HashMap::new();
    for member in members {
        let group = member.group;
        let key = Key {
            fingerprint: group.fingerprint,
            nested: group.nested,
            incomplete: group.incomplete,
            cut: group.cut,
            labels: Labels::new(member, by),
        };
        let row = match rows.entry(key) {
            Entry::Occupied(row) => {
                let row = row.into_mut();
                row.stats.to_mut().merge(&group.stats);
                row
            }
            Entry::Vacant(place) => place.insert(Row {
                key,
                command: &group.command,
                stats: Cow::Borrowed(&group.stats),
                query_id: None,
                query_id_seen_ns: 0,
            }),
        };
        if group.query_id.is_some() && group.stats.last_seen_ns >= row.query_id_seen_ns {
            (row.query_id, row.query_id_seen_ns) = (group.query_id, group.stats.last_seen_ns);
        }
    }
    rows.into_values().collect()
}

/// Largest first. Ties go by total time and then by text, so that every run gives one order.
pub fn sort(rows: &mut [Row<'_>], by: Sort) {
    rows.sort_by_cached_key(|row| {
        // The bits of a float that is not negative are in the order of its value.
        let size = (by.value(&row.stats).to_bits(), row.stats.total_ns);
        (std::cmp::Reverse(size), row.command, row.key)
    });
}

/// The size of a part of the statistics.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Sum {
    pub calls: u64,
    pub nested_calls: u64,
    pub errors: u64,
    pub rows: u64,
    /// Leaves out nested time, which is part of other commands' time.
    pub total_ns: u128,
}

impl Sum {
    /// Of the events that no group holds.
    pub fn of_other(snapshot: &Snapshot) -> Self {
        let mut sum = Self::default();
        sum.add(&snapshot.other, false);
        sum.add(&snapshot.other_nested, true);
        sum
    }

    pub fn of_all(snapshot: &Snapshot) -> Self {
        let mut sum = Self::of_other(snapshot);
        for group in &snapshot.groups {
            sum.add(&group.stats, group.nested);
        }
        sum
    }

    pub fn add(&mut self, stats: &Stats, nested: bool) {
        self.calls = self.calls.saturating_add(stats.calls);
        self.errors = self.errors.saturating_add(stats.errors);
        self.rows = self.rows.saturating_add(stats.rows);
        match nested {
            true => self.nested_calls = self.nested_calls.saturating_add(stats.calls),
            false => self.total_ns = self.total_ns.saturating_add(stats.total_ns),
        }
    }
}

/// What a filter or a limit left out.
#[derive(Clone, Copy, Debug, Default)]
pub struct Omitted {
    /// Rows that do not show at all. A filter can also leave out a part of a row.
    pub commands: u64,
    pub sum: Sum,
}

/// The rows to show, and an account of the rest.
pub struct Selection<'a> {
    pub rows: Vec<Row<'a>>,
    pub by_filter: Omitted,
    pub by_limit: Omitted,
}

impl<'a> Selection<'a> {
    pub fn new(
        reading: &'a Reading,
        filter: &Filter,
        by: &[Label],
        order: Sort,
        limit: usize,
    ) -> Self {
        let (admitted, refused): (Vec<_>, Vec<_>) =
            (reading.members()).partition(|it| filter.admits_group(it.group));
        let mut rows = merge(admitted, by);
        let (mut by_filter, mut by_limit) = (Omitted::default(), Omitted::default());

        let shown: HashSet<Key<'_>> = rows.iter().map(|row| row.key).collect();
        let failing = rows.extract_if(.., |row| !filter.admits_figures(&row.stats));
        for row in failing {
            by_filter.add(&row, true);
        }
        for row in merge(refused, by) {
            by_filter.add(&row, !shown.contains(&row.key));
        }

        sort(&mut rows, order);
        for row in rows.drain(limit.min(rows.len())..) {
            by_limit.add(&row, true);
        }
        Self {
            rows,
            by_filter,
            by_limit,
        }
    }
}

impl Omitted {
    fn add(&mut self, row: &Row<'_>, whole: bool) {
        self.commands += u64::from(whole);
        self.sum.add(&row.stats, row.key.nested);
    }
}
