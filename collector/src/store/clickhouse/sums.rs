//! Samples added up by the server, and turned back into groups with no loss of precision.

use std::collections::BTreeMap;
use std::sync::Arc;

use anyhow::Context;
use serde::Deserialize;

use super::server::Number;
use crate::model::{Command, CommandId, Dimension, Group, Histogram, Interner, RunTexts, Stats};

/// The dimensions that have a column in `parts`. `samples` has those up to the user.
const COLUMNS: [Dimension; 7] = [
    Dimension::Host,
    Dimension::Service,
    Dimension::Database,
    Dimension::User,
    Dimension::Dialect,
    Dimension::Application,
    Dimension::Plan,
];

/// The columns that the rows of one [`Sum`] have in common, and the same as it is selected.
/// `of_parts` says which table they are from.
pub fn key(by_host: bool, of_parts: bool) -> [String; 2] {
    let is_apart = |dimension: &Dimension| {
        (by_host || *dimension != Dimension::Host) && (of_parts || !dimension.is_detail())
    };
    let values = COLUMNS.each_ref().map(|dimension| {
        if is_apart(dimension) {
            dimension.name()
        } else {
            "''"
        }
    });
    let columns = Vec::from_iter(
        COLUMNS
            .iter()
            .filter(|dimension| is_apart(dimension))
            .map(Dimension::name),
    );
    let tags = if of_parts { ", tags" } else { "" };
    let command = format!("other, fingerprint, normalizer, nested, incomplete{tags}");
    [
        format!("{command}, {}", columns.join(", ")),
        format!("{command}, [{}] AS dimensions", values.join(", ")),
    ]
}

/// ClickHouse's sums wrap at 64 bits, so the halves of a column are added apart.
fn wide(column: &str, high: &str) -> String {
    format!("[sum(bitAnd({column}, 4294967295)), sum(bitShiftRight({column}, 32)), sum({high})]")
}

/// The keys and the sums of a `sumMap`, as two columns. The server computes it once.
fn sum_map(keys: &str, values: &str, alias: &str) -> String {
    let map = format!("sumMap({keys}, {values})");
    format!("tupleElement({map}, 1) AS {alias}_keys, tupleElement({map}, 2) AS {alias}_totals")
}

/// Old servers' `sumMap` takes no strings for keys, so the names go beside their hashes.
fn named(names: &str, values: &str, alias: &str) -> String {
    let hashes = |names: &str| format!("arrayMap(x -> cityHash64(x), {names})");
    let distinct = format!("groupUniqArrayArray({names})");
    format!(
        "{distinct} AS {alias}_labels, {} AS {alias}_hashes, {}",
        hashes(&distinct),
        sum_map(&hashes(names), values, alias)
    )
}

/// The slowest run. Of runs that are equally slow, the earliest is kept, as in a collector.
fn slowest() -> String {
    let run = "argMax(tuple(slowest_ended_ns, slowest_pid, slowest_route, slowest_controller, \
               slowest_traceparent), tuple(max_ns, bitNot(slowest_ended_ns)))";
    let [ended, pid, route, controller, traceparent] =
        [1, 2, 3, 4, 5].map(|place| format!("tupleElement({run}, {place})"));
    format!(
        "{ended} AS run_ended_ns, {pid} AS run_pid, \
         [{route}, {controller}, {traceparent}] AS run_tags"
    )
}

/// The other columns of a [`Sum`]. No alias is a column's name, which it would hide.
///
/// No column is a tuple: in JSON that is an array or an object, by the server's version and
/// settings, and a read-only user may not change those.
pub fn columns(of_parts: bool) -> String {
    let waits = match of_parts {
        true => format!(", {}", named("wait_names", "wait_ns", "wait")),
        false => String::new(),
    };
    format!(
        "sum(calls) AS events, {} AS all_rows, {} AS total, {} AS all_squares, \
         [minIf(min_ns, calls > 0), max(max_ns), minIf(first_seen_ns, calls > 0), \
         max(last_seen_ns)] AS bounds, \
         {}, {}, {}, sum(counters_omitted) AS omitted, \
         argMaxIf(query_id, last_seen_ns, query_id != 0) AS last_query_id, {}{waits}",
        wide("rows", "0"),
        wide("total_ns", "total_ns_high"),
        wide("squares", "squares_high"),
        sum_map("buckets", "bucket_calls", "bucket"),
        named("error_codes", "error_calls", "error"),
        named("counter_names", "counter_sums", "counter"),
        slowest(),
    )
}

#[derive(Deserialize)]
struct Wide([Number; 3]);

impl Wide {
    fn value(&self) -> u128 {
        let [low, middle, high] = self.0.map(|part| u128::from(part.0));
        (low + (middle << 32)).wrapping_add(high << 64)
    }
}

/// Pairs names with their sums, given each name's hash and the sums by hash.
fn by_name<'a>(
    names: &'a [String],
    hashes: &[Number],
    keys: &[Number],
    sums: &[Number],
) -> Vec<(&'a str, u64)> {
    // `sumMap` sorts its keys, and leaves out sums of 0.
    let sum_of = |hash: &Number| {
        let at = keys.binary_search_by_key(&hash.0, |key| key.0).ok();
        at.and_then(|at| sums.get(at)).map_or(0, |sum| sum.0)
    };
    let names = names.iter().map(String::as_str);
    let mut all: Vec<_> = names.zip(hashes.iter().map(sum_of)).collect();
    // The largest first, since a group has room for only so many.
    all.sort_by_key(|&(name, sum)| (std::cmp::Reverse(sum), name));
    all
}

#[derive(Deserialize)]
pub struct Sum {
    other: u8,
    fingerprint: String,
    normalizer: u16,
    dimensions: [String; COLUMNS.len()],
    #[serde(default)]
    tags: String,
    /// The start of its step, if it is of one.
    #[serde(default)]
    pub step_ns: Number,
    nested: u8,
    incomplete: u8,
    events: Number,
    all_rows: Wide,
    total: Wide,
    all_squares: Wide,
    bounds: [Number; 4],
    bucket_keys: Vec<i16>,
    bucket_totals: Vec<Number>,
    error_labels: Vec<String>,
    error_hashes: Vec<Number>,
    error_keys: Vec<Number>,
    error_totals: Vec<Number>,
    counter_labels: Vec<String>,
    counter_hashes: Vec<Number>,
    counter_keys: Vec<Number>,
    counter_totals: Vec<Number>,
    #[serde(default)]
    wait_labels: Vec<String>,
    #[serde(default)]
    wait_hashes: Vec<Number>,
    #[serde(default)]
    wait_keys: Vec<Number>,
    #[serde(default)]
    wait_totals: Vec<Number>,
    omitted: Number,
    last_query_id: Number,
    run_ended_ns: Number,
    run_pid: u32,
    run_tags: [Box<str>; 3],
}

impl Sum {
    pub fn is_other(&self) -> bool {
        self.other != 0
    }

    /// Its command is still without its text.
    pub fn into_group(self, interner: &mut Interner) -> anyhow::Result<Group> {
        let (mut stats, nested) = (self.stats()?, self.nested != 0);
        let [route, controller, traceparent] = self.run_tags;
        let texts = RunTexts {
            route,
            controller,
            traceparent: traceparent.into(),
            ..RunTexts::default()
        };
        stats.set_slowest(self.run_ended_ns.0, self.run_pid, Some(texts));
        let fingerprint = u64::from_str_radix(
            if self.other != 0 {
                "0"
            } else {
                &self.fingerprint
            },
            16,
        )
        .context("ClickHouse holds a fingerprint that is not 16 hex digits")?;
        let command = Command {
            id: CommandId {
                fingerprint,
                nested,
            },
            normalizer: self.normalizer,
            incomplete: self.incomplete != 0,
            ..Command::default()
        };
        let tags: BTreeMap<String, String> = match &*self.tags {
            "" => BTreeMap::new(),
            json => serde_json::from_str(json)
                .context("ClickHouse holds tags that are no JSON object")?,
        };
        let values = Vec::from_iter(
            COLUMNS
                .into_iter()
                .zip(self.dimensions)
                .chain(Dimension::of_tags(tags)),
        );
        let dimensions = interner.dimensions(values.iter().map(|(one, value)| (*one, value)));
        let mut group = Group::new(Arc::new(command), dimensions);
        (group.stats, group.query_id) = (stats, Some(self.last_query_id.0).filter(|&id| id != 0));
        Ok(group)
    }

    fn stats(&self) -> anyhow::Result<Stats> {
        let mut stats = Stats::default();
        stats.calls = self.events.0;
        stats.rows = self.all_rows.value().try_into().unwrap_or(u64::MAX);
        (stats.total_ns, stats.squares) = (self.total.value(), self.all_squares.value());
        let [min_ns, max_ns, first_seen_ns, last_seen_ns] = self.bounds.map(|bound| bound.0);
        (stats.min_ns, stats.max_ns) = (min_ns, max_ns);
        (stats.first_seen_ns, stats.last_seen_ns) = (first_seen_ns, last_seen_ns);
        for (index, calls) in self.bucket_keys.iter().zip(&self.bucket_totals) {
            let bucket = Histogram::from_counts((*index).into(), &[calls.0]);
            (stats.histogram).merge(&bucket.context("ClickHouse holds an unknown bucket")?);
        }
        for (code, calls) in by_name(
            &self.error_labels,
            &self.error_hashes,
            &self.error_keys,
            &self.error_totals,
        ) {
            stats.add_errors(code.as_bytes(), calls);
        }
        stats.omit_counters(self.omitted.0);
        for (name, sum) in by_name(
            &self.counter_labels,
            &self.counter_hashes,
            &self.counter_keys,
            &self.counter_totals,
        ) {
            stats.add_counter(0, name.as_bytes(), sum);
        }
        for (wait, ns) in by_name(
            &self.wait_labels,
            &self.wait_hashes,
            &self.wait_keys,
            &self.wait_totals,
        ) {
            stats.add_wait(wait.as_bytes(), ns);
        }
        Ok(stats)
    }
}
