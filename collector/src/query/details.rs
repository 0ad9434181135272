//! One command in full.

use cmdstat_protocol::Dialect;
use serde::{Serialize, Serializer};

use super::dataset::Bounds;
use super::timeline::{Heading, Steps, Timeline};
use super::{Dataset, Filter, Labels, Period, Row, rows};
use crate::model::value::{Fingerprint, Millis};
use crate::model::{CommandId, Dimension, DimensionSet, Figure, Figures, Stats, Totals};
use crate::normalize::{Normalizer, Options};

pub struct Details<'a> {
    pub dataset: &'a Dataset,
    pub heading: Heading,
    /// `None` if it did not run.
    pub row: Option<Row<'a>>,
    /// The same, apart by its labels.
    pub groups: Vec<Row<'a>>,
    pub timeline: Timeline,
    pub steps: Vec<Stats>,
}

impl<'a> Details<'a> {
    /// Of `filter`, only the values count. The trend has about `steps` steps, or fewer.
    pub fn new(period: &Period<'a>, id: CommandId, filter: &Filter, steps: u64) -> Self {
        let filter = Filter {
            values: filter.values.clone(),
            ..Filter::default()
        };
        let (all, labels) = (
            period.dataset.groups.list.iter(),
            Dimension::LABELS.into_iter().collect(),
        );
        let own: Vec<_> = all.filter(|group| group.key().command() == id).collect();
        let admitted = || {
            own.iter()
                .copied()
                .filter(|group| filter.admits_group(group))
        };
        let mut groups = rows::merge(admitted(), labels);
        rows::sort(&mut groups, Figure::Total, usize::MAX);
        let (timeline, steps) = period.trend(id, &filter, steps);
        Self {
            dataset: period.dataset,
            heading: period.heading(&timeline, filter.unattributed(own.iter().copied(), labels)),
            row: rows::merge(admitted(), DimensionSet::default()).pop(),
            groups,
            timeline,
            steps,
        }
    }

    /// The buckets that hold anything.
    pub fn histogram(&self) -> Vec<Bucket> {
        let buckets = (self.row.iter()).flat_map(|row| row.stats().histogram.buckets());
        let bucket = |bucket: cmdstat_protocol::snapshot::Bucket| Bucket {
            lower_ms: bucket.lower_ns().into(),
            upper_ms: bucket.upper_ns().into(),
            calls: bucket.count,
        };
        buckets.map(bucket).collect()
    }
}

/// The commands that the first of these finds: the whole text, the start of a fingerprint, a part
/// of the text, a statement with its literals. With nothing `wanted`, it is the costliest.
/// Top-level commands come first, unless only `nested` ones are wanted.
pub fn find_command<'a>(
    dataset: &'a Dataset,
    filter: &Filter,
    wanted: Option<&str>,
    nested: bool,
) -> Vec<Row<'a>> {
    let admitted = (dataset.groups.list.iter())
        .filter(|group| (group.key().command().nested || !nested) && filter.admits_group(group));
    let mut rows = rows::merge(admitted, DimensionSet::default());
    rows::sort(&mut rows, Figure::Total, usize::MAX);
    rows.sort_by_key(|row| row.command().id.nested);
    let Some(wanted) = wanted else {
        rows.truncate(1);
        return rows;
    };
    let (lower, mut normalizer) = (wanted.to_lowercase(), Normalizer::new(Options::default()));
    let as_sql = [Dialect::Postgres, Dialect::Mysql, Dialect::Sqlite]
        .map(|dialect| (normalizer.normalize(wanted.as_bytes(), dialect.into())).fingerprint);
    let fingerprint = |row: &Row<'_>| row.command().id.fingerprint;
    let tests: [&dyn Fn(&Row<'_>) -> bool; 4] = [
        &|row| row.command().text.eq_ignore_ascii_case(wanted),
        &|row| {
            Fingerprint(fingerprint(row))
                .to_string()
                .starts_with(&lower)
        },
        &|row| row.command().text.to_lowercase().contains(&lower),
        &|row| as_sql.contains(&fingerprint(row)),
    ];
    let test = tests.into_iter().find(|test| rows.iter().any(test));
    rows.retain(|row| test.is_some_and(|test| test(row)));
    rows
}

#[derive(Serialize)]
struct Document<'a> {
    #[serde(flatten)]
    heading: &'a Heading,
    window: Option<Bounds<'a>>,
    #[serde(flatten)]
    command: Option<&'a Row<'a>>,
    all_commands_ms: Millis,
    histogram: Vec<Bucket>,
    groups: Vec<Part<'a>>,
    trend: Trend<'a>,
}

#[derive(Serialize)]
pub struct Bucket {
    lower_ms: Millis,
    upper_ms: Millis,
    calls: u64,
}

#[derive(Serialize)]
struct Part<'a> {
    #[serde(flatten)]
    labels: Labels<'a>,
    #[serde(flatten)]
    figures: Figures<'a>,
}

#[derive(Serialize)]
struct Trend<'a> {
    #[serde(flatten)]
    timeline: &'a Timeline,
    #[serde(flatten)]
    steps: Steps,
    p50_ms: Vec<Option<Millis>>,
    p95_ms: Vec<Option<Millis>>,
    p99_ms: Vec<Option<Millis>>,
}

impl Serialize for Details<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let each_step = |figure: Figure| {
            let value = |stats: &Stats| (!stats.is_empty()).then(|| figure.value(stats).into());
            self.steps.iter().map(value).collect()
        };
        let groups = self.groups.iter().map(|row| Part {
            labels: row.labels(),
            figures: Figures(row.stats(), Figure::measures()),
        });
        let document = Document {
            heading: &self.heading,
            window: self.dataset.bounds(),
            command: self.row.as_ref(),
            all_commands_ms: self.dataset.totals.total_ns.into(),
            histogram: self.histogram(),
            groups: groups.collect(),
            trend: Trend {
                timeline: &self.timeline,
                // A nested command's own time is what its trend shows.
                steps: self
                    .steps
                    .iter()
                    .map(|stats| Totals::of(stats, false))
                    .collect(),
                p50_ms: each_step(Figure::P50),
                p95_ms: each_step(Figure::P95),
                p99_ms: each_step(Figure::P99),
            },
        };
        document.serialize(serializer)
    }
}
