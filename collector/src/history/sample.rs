//! The figures of one group in one period, as a row of `samples`.

use std::collections::BTreeMap;
use std::fmt::Write;

use cmdstat_protocol::snapshot::{Group, Histogram, Stats};
use rusqlite::types::{Assign, FromSql, FromSqlError, FromSqlResult, ToSql, ValueRef};
use rusqlite::{Connection, Row, Statement, params};
use serde::{Deserialize, Serialize};

use super::Sums;
use super::schema::Result;

/// The `group_id` of top-level and of nested events that no group holds.
pub const OTHER: [i64; 2] = [-1, -2];

/// An integer if SQLite can hold it, which all but absurd sums are; else 16 bytes, big-endian.
pub struct Wide<T>(pub T);

impl<T: Copy + Into<u128>> ToSql for Wide<T> {
    fn to_sql(&self, place: Assign<'_>) -> rusqlite::Result<()> {
        let value: u128 = self.0.into();
        match i64::try_from(value) {
            Ok(small) => small.to_sql(place),
            Err(_) => value.to_be_bytes().to_sql(place),
        }
    }
}

impl<T: TryFrom<u128>> FromSql for Wide<T> {
    fn column_result(value: ValueRef<'_>) -> FromSqlResult<Self> {
        let wide = match value {
            ValueRef::Integer(small) => u128::try_from(small).ok(),
            ValueRef::Blob(bytes) => bytes.try_into().ok().map(u128::from_be_bytes),
            _ => None,
        };
        (wide.and_then(|it| it.try_into().ok()).map(Self)).ok_or(FromSqlError::InvalidType)
    }
}

impl<T: TryFrom<u128>> Wide<T> {
    pub fn at(row: &Row<'_>, column: usize) -> rusqlite::Result<T> {
        Ok(row.get::<_, Self>(column)?.0)
    }
}

/// What most samples lack.
#[derive(Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
struct Details {
    #[serde(skip_serializing_if = "is_default")]
    errors: BTreeMap<String, u64>,
    #[serde(skip_serializing_if = "is_default")]
    counters: BTreeMap<String, u64>,
    #[serde(skip_serializing_if = "is_default")]
    counters_omitted: u64,
    #[serde(skip_serializing_if = "is_default")]
    route: Box<str>,
    #[serde(skip_serializing_if = "is_default")]
    controller: Box<str>,
    #[serde(skip_serializing_if = "is_default")]
    traceparent: Box<str>,
    #[serde(skip_serializing_if = "is_default")]
    text: Box<str>,
}

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

impl FromSql for Details {
    fn column_result(value: ValueRef<'_>) -> FromSqlResult<Self> {
        serde_json::from_slice(value.as_bytes()?).map_err(FromSqlError::other)
    }
}

struct Counts(Vec<u64>);

impl FromSql for Counts {
    // A report over a day parses ten million of these numbers, and serde_json is slower at it.
    fn column_result(value: ValueRef<'_>) -> FromSqlResult<Self> {
        let text = value.as_bytes()?.strip_prefix(b"[");
        let text = text.ok_or(FromSqlError::InvalidType)?;
        let (mut counts, mut count) = (Vec::with_capacity(text.len() / 2), 0_u64);
        for byte in text {
            match byte {
                b'0'..=b'9' => count = count.wrapping_mul(10).wrapping_add((byte - b'0').into()),
                b',' | b']' => counts.push(std::mem::take(&mut count)),
                _ => return Err(FromSqlError::InvalidType),
            }
        }
        Ok(Self(counts))
    }
}

pub const INSERT: &str = "INSERT INTO samples VALUES (?,?,?,?,?,?,?,?,?,?,?,?,?,?,?,?)";

pub fn put(insert: &mut Statement<'_>, period: i64, group: i64, stats: &Stats) -> Result<()> {
    let (first_bucket, counts) = stats.histogram.to_counts();
    let mut buckets = String::from("[");
    for (position, count) in counts.iter().enumerate() {
        let _ = write!(buckets, "{}{count}", if position == 0 { "" } else { "," });
    }
    buckets.push(']');
    let run = &stats.slowest;
    let details = Details {
        errors: stats.errors_by_code.iter().cloned().collect(),
        counters: stats.counters.iter().cloned().collect(),
        counters_omitted: stats.counters_omitted,
        route: run.route.clone(),
        controller: run.controller.clone(),
        traceparent: run.traceparent.clone(),
        text: run.text.clone(),
    };
    let details = (!is_default(&details)).then(|| serde_json::to_string(&details));
    insert.execute(params![
        period,
        group,
        Wide(stats.calls),
        Wide(stats.errors),
        Wide(stats.total_ns),
        Wide(stats.rows),
        Wide(stats.squares),
        Wide(stats.min_ns),
        Wide(stats.max_ns),
        Wide(stats.first_seen_ns),
        Wide(stats.last_seen_ns),
        Wide(run.ended_ns),
        run.pid,
        first_bucket,
        buckets,
        details.transpose().map_err(std::io::Error::from)?,
    ])?;
    Ok(())
}

pub fn take(row: &Row<'_>) -> rusqlite::Result<Stats> {
    let mut stats = Stats::default();
    stats.calls = Wide::at(row, 2)?;
    stats.errors = Wide::at(row, 3)?;
    stats.total_ns = Wide::at(row, 4)?;
    stats.rows = Wide::at(row, 5)?;
    stats.squares = Wide::at(row, 6)?;
    stats.min_ns = Wide::at(row, 7)?;
    stats.max_ns = Wide::at(row, 8)?;
    stats.first_seen_ns = Wide::at(row, 9)?;
    stats.last_seen_ns = Wide::at(row, 10)?;
    stats.slowest.ended_ns = Wide::at(row, 11)?;
    stats.slowest.pid = row.get(12)?;
    let first_bucket = row.get(13)?;
    stats.histogram = Histogram::from_counts(first_bucket, row.get::<_, Counts>(14)?.0).ok_or(
        rusqlite::Error::IntegralValueOutOfRange(13, first_bucket.into()),
    )?;
    if let Some(details) = row.get::<_, Option<Details>>(15)? {
        stats.errors_by_code = details.errors.into_iter().collect();
        stats.counters = details.counters.into_iter().collect();
        stats.counters_omitted = details.counters_omitted;
        let run = &mut stats.slowest;
        (run.route, run.controller) = (details.route, details.controller);
        (run.traceparent, run.text) = (details.traceparent, details.text);
    }
    Ok(stats)
}

/// Adds the samples of some periods to `sums`, by `group_id`. The groups get no texts.
pub fn add_up(
    db: &Connection,
    periods: impl IntoIterator<Item = i64>,
    sums: &mut Sums<i64>,
) -> Result<()> {
    let nested: ahash::AHashSet<i64> = (db.prepare("SELECT id FROM groups WHERE nested")?)
        .query_map([], |row| row.get(0))?
        .collect::<rusqlite::Result<_>>()?;
    let mut select = db.prepare("SELECT * FROM samples WHERE period_id = ?")?;
    for period in periods {
        let mut rows = select.query([period])?;
        while let Some(row) = rows.next()? {
            let (id, stats) = (row.get(1)?, take(row)?);
            if OTHER.contains(&id) {
                sums.add_other(&stats, id == OTHER[1]);
            } else {
                let mut group = Group::default();
                (group.stats, group.nested) = (stats, nested.contains(&id));
                sums.add(id, group);
            }
        }
    }
    Ok(())
}
