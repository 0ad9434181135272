//! From groups to rows: merge and sort. The groups may come from anywhere.

use std::cmp::{Ordering, Reverse};
use std::collections::BTreeMap;
use std::collections::hash_map::Entry;

use ahash::AHashMap;
use compact_str::CompactString;
use serde::{Serialize, Serializer};

use crate::model::value::{Fingerprint, Millis, Time, known};
use crate::model::{Command, Dimension, DimensionSet, Dimensions, Figure, Figures};
use crate::model::{Group, GroupKey, Groups, Stats, Totals};

/// The groups of one command that agree in the dimensions that rows are kept apart by.
pub struct Row<'a> {
    first: &'a Group,
    /// The figures of all its groups, if there are several.
    sum: Option<Box<Stats>>,
    /// The group seen last, among those that have a query id.
    identified: Option<&'a Group>,
    by: DimensionSet,
}

/// A row's values in the dimensions that it is kept apart by.
#[derive(Clone, Copy)]
pub struct Labels<'a> {
    dimensions: &'a Dimensions,
    by: DimensionSet,
}

impl<'a> Labels<'a> {
    /// `None` if the row's groups are merged over this dimension.
    pub fn get(self, dimension: Dimension) -> Option<&'a str> {
        (self.by.contains(dimension)).then(|| self.dimensions.get(dimension))
    }

    pub fn iter(self) -> impl Iterator<Item = (Dimension, &'a str)> {
        self.by
            .iter()
            .map(move |one| (one, self.dimensions.get(one)))
    }
}

impl Serialize for Labels<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(
            self.iter()
                .map(|(dimension, value)| (dimension.name(), value)),
        )
    }
}

impl<'a> Row<'a> {
    /// Tells it from the other rows of its query.
    pub fn key(&self) -> GroupKey {
        key(self.first, self.by)
    }

    pub fn command(&self) -> &'a std::sync::Arc<Command> {
        self.first.command()
    }

    pub fn labels(&self) -> Labels<'a> {
        let (dimensions, by) = (&**self.first.dimensions(), self.by);
        Labels { dimensions, by }
    }

    pub fn stats(&self) -> &Stats {
        self.sum.as_deref().unwrap_or(&self.first.stats)
    }

    pub fn into_stats(self) -> Stats {
        self.sum
            .map_or_else(|| self.first.stats.clone(), |sum| *sum)
    }

    /// `None` if it has only one group.
    pub(super) fn into_sum(self) -> Option<Box<Stats>> {
        self.sum
    }

    /// Where its first group is among those that it was made from.
    pub(super) fn position_in(&self, groups: &Groups) -> usize {
        (groups.list.element_offset(self.first)).expect("a row borrows from its groups")
    }

    pub fn totals(&self) -> Totals {
        Totals::of(self.stats(), self.first.key().command().nested)
    }

    /// Signed, as PostgreSQL shows it.
    pub fn query_id(&self) -> Option<i64> {
        self.identified?.query_id.map(u64::cast_signed)
    }

    /// An order of rows that does not depend on their figures.
    pub(super) fn cmp_names(&self, other: &Self) -> Ordering {
        let name = |row: &Self| (&*row.command().text, row.command().id);
        (name(self).cmp(&name(other))).then_with(|| self.labels().iter().cmp(other.labels().iter()))
    }
}

fn key(group: &Group, by: DimensionSet) -> GroupKey {
    GroupKey::new(group.key().command(), group.dimensions().id_within(by))
}

/// Merges groups by command, and by each dimension in `by`.
pub fn merge<'a>(groups: impl IntoIterator<Item = &'a Group>, by: DimensionSet) -> Vec<Row<'a>> {
    let groups = groups.into_iter();
    let mut positions = AHashMap::<GroupKey, u32>::with_capacity(groups.size_hint().1.unwrap_or(0));
    let mut rows: Vec<Row<'a>> = Vec::new();
    for group in groups {
        let identified = group.query_id.map(|_| group);
        match positions.entry(key(group, by)) {
            Entry::Vacant(place) => {
                place.insert(rows.len() as u32);
                let (first, sum) = (group, None);
                rows.push(Row {
                    first,
                    sum,
                    identified,
                    by,
                });
            }
            Entry::Occupied(place) => {
                let row = &mut rows[*place.get() as usize];
                let sum = row
                    .sum
                    .get_or_insert_with(|| Box::new(row.first.stats.clone()));
                sum.merge(&group.stats);
                let candidates = row.identified.into_iter().chain(identified);
                row.identified = candidates.max_by_key(|group| group.stats.last_seen_ns);
            }
        }
    }
    rows
}

/// Puts the `limit` largest rows first, in order. Ties go by total time and then by text, so that
/// every run gives one order.
pub fn sort(rows: &mut Vec<Row<'_>>, by: Figure, limit: usize) {
    // The bits of a float that is not negative are in the order of its value.
    let size = |row: &Row<'_>| Reverse((by.value(row.stats()).to_bits(), row.stats().total_ns));
    let mut sized: Vec<_> = rows.drain(..).map(|row| (size(&row), row)).collect();
    let order =
        |a: &(_, Row<'_>), b: &(_, Row<'_>)| Ord::cmp(&a.0, &b.0).then_with(|| a.1.cmp_names(&b.1));
    let limit = limit.min(sized.len());
    if limit < sized.len() {
        sized.select_nth_unstable_by(limit, order);
    }
    sized[..limit].sort_unstable_by(order);
    rows.extend(sized.into_iter().map(|(_, row)| row));
}

#[derive(Serialize)]
struct Document<'a> {
    fingerprint: Fingerprint,
    command: &'a str,
    #[serde(flatten)]
    labels: Labels<'a>,
    #[serde(flatten)]
    figures: Figures<'a>,
    nested: bool,
    incomplete: bool,
    cut: bool,
    first_seen: Time,
    last_seen: Time,
    /// A string, since many parsers round large numbers.
    query_id: Option<String>,
    errors_by_code: BTreeMap<&'a str, u64>,
    counters: BTreeMap<&'a str, u64>,
    counters_omitted: u64,
    slowest: Slowest<'a>,
}

#[derive(Serialize)]
struct Slowest<'a> {
    time: Time,
    duration_ms: Millis,
    pid: u32,
    route: Option<&'a str>,
    controller: Option<&'a str>,
    traceparent: Option<&'a str>,
    text: Option<&'a str>,
}

fn by_name(sums: &[(CompactString, u64)]) -> BTreeMap<&str, u64> {
    sums.iter().map(|(name, sum)| (&**name, *sum)).collect()
}

impl Serialize for Row<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let (command, stats, extras) = (self.command(), self.stats(), self.stats().extras());
        let document = Document {
            fingerprint: Fingerprint(command.id.fingerprint),
            command: &command.text,
            labels: self.labels(),
            figures: Figures(stats, Figure::measures()),
            nested: command.id.nested,
            incomplete: command.incomplete,
            cut: command.cut,
            first_seen: Time(stats.first_seen_ns),
            last_seen: Time(stats.last_seen_ns),
            query_id: self.query_id().map(|id| id.to_string()),
            errors_by_code: by_name(&extras.errors_by_code),
            counters: by_name(&extras.counters),
            counters_omitted: extras.counters_omitted,
            slowest: Slowest {
                time: Time(stats.slowest_ended_ns),
                duration_ms: stats.max_ns.into(),
                pid: stats.slowest_pid,
                route: known(&extras.slowest.route),
                controller: known(&extras.slowest.controller),
                traceparent: known(&extras.slowest.traceparent),
                text: known(&extras.slowest.text),
            },
        };
        document.serialize(serializer)
    }
}
