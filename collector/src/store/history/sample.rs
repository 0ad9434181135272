//! The figures of one group in one period, as a row of `samples`. Its waits are in `parts`.

use std::collections::BTreeMap;

use compact_str::CompactString;
use rusqlite::types::{Assign, FromSql, FromSqlError, FromSqlResult, ToSql, ValueRef};
use rusqlite::{Row, Statement, params};
use serde::{Deserialize, Serialize};

use super::schema::Result;
use crate::model::{Extras, Histogram, RunTexts, Stats};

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
        (wide.and_then(|wide| wide.try_into().ok()).map(Self)).ok_or(FromSqlError::InvalidType)
    }
}

impl<T: TryFrom<u128>> Wide<T> {
    pub fn at(row: &Row<'_>, column: usize) -> rusqlite::Result<T> {
        Ok(row.get::<_, Self>(column)?.0)
    }
}

/// The JSON of the column `details`, which is NULL in most rows.
#[derive(Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
struct SampleDetails {
    #[serde(skip_serializing_if = "is_default")]
    errors: BTreeMap<CompactString, u64>,
    #[serde(skip_serializing_if = "is_default")]
    counters: BTreeMap<CompactString, u64>,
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

pub(super) fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

impl FromSql for SampleDetails {
    fn column_result(value: ValueRef<'_>) -> FromSqlResult<Self> {
        serde_json::from_slice(value.as_bytes()?).map_err(FromSqlError::other)
    }
}

struct BucketCounts(Vec<u64>);

impl FromSql for BucketCounts {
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
    let (mut counts, extras, run) = (Vec::new(), stats.extras(), &stats.extras().slowest);
    let first_bucket = stats.histogram.to_counts(&mut counts);
    let details = SampleDetails {
        errors: extras.errors_by_code.iter().cloned().collect(),
        counters: extras.counters.iter().cloned().collect(),
        counters_omitted: extras.counters_omitted,
        route: run.route.clone(),
        controller: run.controller.clone(),
        traceparent: run.traceparent.as_str().into(),
        text: run.text.clone(),
    };
    let details = (!is_default(&details)).then(|| serde_json::to_string(&details));
    insert.execute(params![
        period,
        group,
        Wide(stats.calls),
        Wide(extras.errors),
        Wide(stats.total_ns),
        Wide(stats.rows),
        Wide(stats.squares),
        Wide(stats.min_ns),
        Wide(stats.max_ns),
        Wide(stats.first_seen_ns),
        Wide(stats.last_seen_ns),
        Wide(stats.slowest_ended_ns),
        stats.slowest_pid,
        first_bucket,
        serde_json::to_string(&counts).map_err(std::io::Error::from)?,
        details.transpose().map_err(std::io::Error::from)?,
    ])?;
    Ok(())
}

pub fn take(row: &Row<'_>) -> rusqlite::Result<Stats> {
    let mut stats = Stats::default();
    stats.calls = Wide::at(row, 2)?;
    stats.total_ns = Wide::at(row, 4)?;
    stats.rows = Wide::at(row, 5)?;
    stats.squares = Wide::at(row, 6)?;
    stats.min_ns = Wide::at(row, 7)?;
    stats.max_ns = Wide::at(row, 8)?;
    stats.first_seen_ns = Wide::at(row, 9)?;
    stats.last_seen_ns = Wide::at(row, 10)?;
    stats.slowest_ended_ns = Wide::at(row, 11)?;
    stats.slowest_pid = row.get(12)?;
    let first_bucket = row.get(13)?;
    stats.histogram =
        Histogram::from_counts(first_bucket, &row.get::<_, BucketCounts>(14)?.0).ok_or(
            rusqlite::Error::IntegralValueOutOfRange(13, first_bucket.into()),
        )?;
    let details = row.get::<_, Option<SampleDetails>>(15)?.unwrap_or_default();
    stats.set_extras(Extras {
        errors: Wide::at(row, 3)?,
        errors_by_code: details.errors.into_iter().collect(),
        counters: details.counters.into_iter().collect(),
        counters_omitted: details.counters_omitted,
        slowest: RunTexts {
            route: details.route,
            controller: details.controller,
            traceparent: details.traceparent.into(),
            text: details.text,
        },
        waits: Vec::new(),
    });
    Ok(stats)
}
