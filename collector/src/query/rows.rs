//! From groups to rows: merge and sort. The groups may come from anywhere.

use std::borrow::Cow;
use std::cmp::{Ordering, Reverse};
use std::collections::BTreeMap;

use compact_str::CompactString;
use serde::ser::SerializeMap;
use serde::{Serialize, Serializer};

use super::{PerRequest, Sort};
use crate::model::value::{Fingerprint, Millis, Time, known};
use crate::model::{
    Command, Dimension, DimensionSet, Dimensions, FOLDED, Figure, Figures, statement,
};
use crate::model::{Group, GroupKey, Groups, PositionIndex, Stats, Totals, counter};

/// So many groups ahead of a merge, memory is fetched.
const LOOK_AHEAD: usize = 8;

/// The groups of one command that agree in the dimensions that rows are kept apart by.
pub struct Row<'a> {
    first: &'a Group,
    /// `None` if it has only that group.
    merged: Option<Box<Merged<'a>>>,
    by: DimensionSet,
    /// Known for a statement under one route, if that route's requests are reported too.
    pub per_request: Option<Box<PerRequest>>,
}

struct Merged<'a> {
    stats: Stats,
    groups: Vec<&'a Group>,
}

/// A row's values in the dimensions that it is kept apart by.
#[derive(Clone, Copy)]
pub struct Labels<'a> {
    dimensions: &'a Dimensions,
    by: &'a DimensionSet,
}

impl<'a> Labels<'a> {
    pub(super) fn new(dimensions: &'a Dimensions, by: &'a DimensionSet) -> Self {
        Self { dimensions, by }
    }

    /// `None` if the row's groups are merged over this dimension.
    pub fn get(self, dimension: Dimension) -> Option<&'a str> {
        (self.by.contains(dimension)).then(|| self.dimensions.get(dimension))
    }

    pub fn iter(self) -> impl Iterator<Item = (&'a Dimension, &'a str)> + Clone {
        (self.by.iter()).map(move |dimension| (dimension, self.dimensions.get(*dimension)))
    }

    /// Those that are known in words, as in `route /cart, application shop`.
    pub fn words(self) -> String {
        let known = self.iter().filter(|(_, value)| !value.is_empty());
        Vec::from_iter(known.map(|(one, value)| format!("{} {value}", one.name()))).join(", ")
    }
}

/// Tags are in an object of their own, which lacks those that the events lacked.
impl Serialize for Labels<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut object = serializer.serialize_map(None)?;
        for (dimension, value) in self.iter().filter(|(one, _)| !one.is_tag()) {
            object.serialize_entry(dimension.name(), value)?;
        }
        if self.by.iter().any(Dimension::is_tag) {
            let tags = self
                .iter()
                .filter(|(one, value)| one.is_tag() && !value.is_empty());
            object.serialize_entry(
                "tags",
                &BTreeMap::from_iter(tags.map(|(tag, value)| (tag.name(), value))),
            )?;
        }
        object.end()
    }
}

impl<'a> Row<'a> {
    /// Tells it from the other rows of its query.
    pub fn key(&self) -> GroupKey {
        key(self.first, &self.by)
    }

    pub fn command(&self) -> &'a std::sync::Arc<Command> {
        self.first.command()
    }

    pub fn labels(&self) -> Labels<'_> {
        Labels::new(self.first.dimensions(), &self.by)
    }

    pub fn groups(&self) -> &[&'a Group] {
        (self.merged.as_ref()).map_or(std::slice::from_ref(&self.first), |merged| &merged.groups)
    }

    pub fn is_request(&self) -> bool {
        self.first.dimensions().is_request()
    }

    pub fn stats(&self) -> &Stats {
        (self.merged.as_ref()).map_or(&self.first.stats, |merged| &merged.stats)
    }

    pub fn into_stats(self) -> Stats {
        (self.merged).map_or_else(|| self.first.stats.clone(), |merged| merged.stats)
    }

    /// `None` if it has only one group.
    pub(super) fn into_sum(self) -> Option<Box<Stats>> {
        self.merged.map(|merged| Box::new(merged.stats))
    }

    /// The same events in rows that are kept apart by other dimensions, the costliest first.
    pub fn split(&self, by: impl IntoIterator<Item = Dimension>) -> Vec<Row<'a>> {
        let mut rows = merge_with_running(self.groups().iter().copied(), &by.into_iter().collect());
        sort(&mut rows, &Sort::default(), usize::MAX);
        rows
    }

    /// The route and the controller of its slowest run; each is empty if it is not known.
    pub fn slowest_tags(&self) -> [&str; 2] {
        let (stats, run) = (self.stats(), &self.stats().extras().slowest);
        let is_its = |group: &&&Group| {
            (group.stats.max_ns, group.stats.slowest_ended_ns)
                == (stats.max_ns, stats.slowest_ended_ns)
        };
        let tag = |tag| {
            self.groups()
                .iter()
                .find(is_its)
                .map(|group| group.dimensions().get(tag))
        };
        [
            (&run.route, Dimension::Route),
            (&run.controller, Dimension::Controller),
        ]
        .map(|(noted, dimension)| {
            (known(noted).or_else(|| tag(dimension).filter(|value| *value != FOLDED))).unwrap_or("")
        })
    }

    /// Where its first group is among those that it was made from.
    pub(super) fn position_in(&self, groups: &Groups) -> usize {
        (groups.list.element_offset(self.first)).expect("a row borrows from its groups")
    }

    pub fn totals(&self) -> Totals {
        self.groups().iter().map(|group| group.totals()).sum()
    }

    /// Signed, as PostgreSQL shows it.
    pub fn query_id(&self) -> Option<i64> {
        let identified = self
            .groups()
            .iter()
            .filter(|group| group.query_id.is_some());
        let last = identified.max_by_key(|group| group.stats.last_seen_ns)?;
        last.query_id.map(u64::cast_signed)
    }

    /// An order of rows that does not depend on their figures.
    pub(super) fn cmp_names(&self, other: &Self) -> Ordering {
        let name = |row: &Self| (&*row.command().text, row.command().id);
        (name(self).cmp(&name(other))).then_with(|| self.labels().iter().cmp(other.labels().iter()))
    }
}

fn key(group: &Group, by: &DimensionSet) -> GroupKey {
    GroupKey::new(group.key().command(), group.dimensions().id_within(by))
}

/// Merges groups by command, and by each dimension in `by`.
pub fn merge<'a>(groups: impl IntoIterator<Item = &'a Group>, by: &DimensionSet) -> Vec<Row<'a>> {
    let mut rows = merge_with_running(groups, by);
    rows.retain(|row| row.stats().calls > 0);
    rows
}

/// Like [`merge`], but keeps the rows that have samples and no call yet.
pub fn merge_with_running<'a>(
    groups: impl IntoIterator<Item = &'a Group>,
    by: &DimensionSet,
) -> Vec<Row<'a>> {
    let (groups, mut index) = (Vec::from_iter(groups), PositionIndex::default());
    index.reserve(groups.len());
    let mut rows = Vec::<Row<'a>>::with_capacity(groups.len());
    for (at, &group) in groups.iter().enumerate() {
        // This begins to fetch what a later group will look for.
        if let Some(later) = groups.get(at + LOOK_AHEAD) {
            index.hash(key(later, by).halves());
        }
        let own = key(group, by);
        let hash = index.hash(own.halves());
        match index.find(hash, |row| rows[row as usize].key() == own) {
            None => {
                index.insert(hash, rows.len() as u32);
                rows.push(Row {
                    first: group,
                    merged: None,
                    by: by.clone(),
                    per_request: None,
                });
            }
            Some(position) => {
                let row = &mut rows[position as usize];
                let merged = row.merged.get_or_insert_with(|| {
                    let (stats, groups) = (row.first.stats.clone(), vec![row.first]);
                    Box::new(Merged { stats, groups })
                });
                merged.stats.merge(&group.stats);
                merged.groups.push(group);
            }
        }
    }
    rows
}

/// Puts the `limit` largest rows first, in order. Ties go by total time and then by text, so that
/// every run gives one order.
pub fn sort(rows: &mut Vec<Row<'_>>, by: &Sort, limit: usize) {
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

/// The fields that name a command in every JSON document that lists commands.
#[derive(Serialize)]
pub struct CommandFields<'a> {
    pub fingerprint: Fingerprint,
    #[serde(rename = "command")]
    pub text: &'a str,
    short: Cow<'a, str>,
}

impl<'a> CommandFields<'a> {
    pub fn of(command: &'a Command) -> Self {
        Self {
            fingerprint: Fingerprint(command.id.fingerprint),
            text: &command.text,
            short: statement::short(&command.text),
        }
    }
}

#[derive(Serialize)]
struct Document<'a> {
    #[serde(flatten)]
    command: CommandFields<'a>,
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
    #[serde(skip_serializing_if = "Option::is_none")]
    hit_ratio: Option<f64>,
    /// The milliseconds that samples found it running, by wait.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    waits: BTreeMap<&'a str, Millis>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    request: bool,
    #[serde(flatten)]
    per_request: Option<&'a PerRequest>,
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
    #[serde(skip_serializing_if = "Option::is_none")]
    parameters: Option<&'a str>,
}

fn by_name(sums: &[(CompactString, u64)]) -> BTreeMap<&str, u64> {
    sums.iter().map(|(name, sum)| (&**name, *sum)).collect()
}

pub fn waits_ms(stats: &Stats) -> BTreeMap<&str, Millis> {
    (stats
        .extras()
        .waits
        .iter()
        .map(|(wait, ns)| (&**wait, Millis::from(*ns))))
    .collect()
}

impl Serialize for Row<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let (command, stats, extras) = (self.command(), self.stats(), self.stats().extras());
        let [route, controller] = self.slowest_tags().map(known);
        let (text, parameters) = extras.slowest.command_and_parameters();
        let document = Document {
            command: CommandFields::of(command),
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
                route,
                controller,
                traceparent: known(&extras.slowest.traceparent),
                text: known(text),
                parameters: known(parameters),
            },
            hit_ratio: counter::hits(stats).map(|(hit, all)| hit as f64 / all as f64),
            waits: waits_ms(stats),
            request: self.is_request(),
            per_request: self.per_request.as_deref(),
        };
        document.serialize(serializer)
    }
}
