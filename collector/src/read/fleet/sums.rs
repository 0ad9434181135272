//! Samples added up by the server, and turned back into groups with no loss of precision.

use anyhow::Context;
use cmdstat_protocol::snapshot::{Group, Histogram, Stats};
use serde::Deserialize;

use super::server::Number;

const KEY: &str = "other, fingerprint, normalizer, service, database, user, nested, incomplete";

/// The columns that the samples of one [`Sum`] have in common.
pub fn key(by_host: bool) -> String {
    format!("{KEY}{}", if by_host { ", host" } else { "" })
}

/// ClickHouse's sums wrap at 64 bits, so the halves of a column are added apart.
fn wide(column: &str, high: &str) -> String {
    format!("[sum(bitAnd({column}, 4294967295)), sum(bitShiftRight({column}, 32)), sum({high})]")
}

/// Old servers' `sumMap` takes no strings for keys, so the names go beside their hashes.
fn named(names: &str, values: &str) -> String {
    let hashes = |names: &str| format!("arrayMap(x -> cityHash64(x), {names})");
    let distinct = format!("groupUniqArrayArray({names})");
    let sums = format!("sumMap({}, {values})", hashes(names));
    format!("tuple({distinct}, {}, {sums})", hashes(&distinct))
}

/// The other columns of a [`Sum`]. No alias is a column's name, which it would hide.
/// Of runs that are equally slow, the earliest is kept, as in a collector.
pub fn columns() -> String {
    format!(
        "sum(calls) AS events, {} AS all_rows, {} AS total, {} AS all_squares, \
         [min(min_ns), max(max_ns), min(first_seen_ns), max(last_seen_ns)] AS bounds, \
         sumMap(buckets, bucket_calls) AS histogram, {} AS failures, {} AS counters, \
         sum(counters_omitted) AS omitted, \
         argMaxIf(query_id, last_seen_ns, query_id != 0) AS last_query_id, \
         argMax(tuple(slowest_ended_ns, slowest_pid, slowest_route, slowest_controller, \
         slowest_traceparent), tuple(max_ns, bitNot(slowest_ended_ns))) AS slowest",
        wide("rows", "0"),
        wide("total_ns", "total_ns_high"),
        wide("squares", "squares_high"),
        named("error_codes", "error_calls"),
        named("counter_names", "counter_sums"),
    )
}

#[derive(Deserialize)]
struct Wide([Number; 3]);

impl Wide {
    fn value(&self) -> u128 {
        let [low, middle, high] = self.0.map(|it| u128::from(it.0));
        (low + (middle << 32)).wrapping_add(high << 64)
    }
}

/// Names, their hashes, and the sums by hash.
#[derive(Deserialize)]
struct Named(Vec<String>, Vec<Number>, (Vec<Number>, Vec<Number>));

impl Named {
    fn sums(&self) -> Vec<(&str, u64)> {
        let Self(names, hashes, (keys, sums)) = self;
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
}

#[derive(Deserialize)]
pub struct Sum {
    pub other: u8,
    #[serde(default)]
    pub host: String,
    fingerprint: String,
    normalizer: u16,
    service: String,
    database: String,
    user: String,
    nested: u8,
    incomplete: u8,
    events: Number,
    all_rows: Wide,
    total: Wide,
    all_squares: Wide,
    bounds: [Number; 4],
    histogram: (Vec<i16>, Vec<Number>),
    failures: Named,
    counters: Named,
    omitted: Number,
    last_query_id: Number,
    slowest: (Number, u32, Box<str>, Box<str>, Box<str>),
}

impl Sum {
    /// The group, still without its text.
    pub fn into_group(self) -> anyhow::Result<Group> {
        let mut group = Group::default();
        if self.other == 0 {
            group.fingerprint = u64::from_str_radix(&self.fingerprint, 16)
                .context("ClickHouse holds a fingerprint that is not 16 hex digits")?;
        }
        group.stats = self.stats()?;
        let run = &mut group.stats.slowest;
        let ended_ns;
        (
            ended_ns,
            run.pid,
            run.route,
            run.controller,
            run.traceparent,
        ) = self.slowest;
        run.ended_ns = ended_ns.0;
        group.normalizer = self.normalizer;
        (group.nested, group.incomplete) = (self.nested != 0, self.incomplete != 0);
        group.service = self.service.into();
        group.database = self.database.into();
        group.user = self.user.into();
        group.query_id = Some(self.last_query_id.0).filter(|&id| id != 0);
        Ok(group)
    }

    fn stats(&self) -> anyhow::Result<Stats> {
        let mut stats = Stats::default();
        stats.calls = self.events.0;
        stats.rows = self.all_rows.value().try_into().unwrap_or(u64::MAX);
        (stats.total_ns, stats.squares) = (self.total.value(), self.all_squares.value());
        let [min_ns, max_ns, first_seen_ns, last_seen_ns] = self.bounds.map(|it| it.0);
        (stats.min_ns, stats.max_ns) = (min_ns, max_ns);
        (stats.first_seen_ns, stats.last_seen_ns) = (first_seen_ns, last_seen_ns);
        for (index, calls) in self.histogram.0.iter().zip(&self.histogram.1) {
            let bucket = Histogram::from_counts((*index).into(), vec![calls.0]);
            (stats.histogram).merge(&bucket.context("ClickHouse holds an unknown bucket")?);
        }
        for (code, calls) in self.failures.sums() {
            stats.add_errors(code.as_bytes(), calls);
        }
        stats.counters_omitted = self.omitted.0;
        for (name, sum) in self.counters.sums() {
            stats.add_counter(0, name.as_bytes(), sum);
        }
        Ok(stats)
    }
}
