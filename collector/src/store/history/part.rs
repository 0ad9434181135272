//! The figures of one part of a group in one period, as a row of `parts`.
//!
//! Every group has its rows here, and `other` too, so a chart reads only this narrow table. The
//! row of a group that is not split lacks `figures`, since its sample has them.

use std::collections::BTreeMap;

use compact_str::CompactString;
use rusqlite::types::{FromSql, FromSqlError, FromSqlResult, ValueRef};
use rusqlite::{Row, Statement, params};
use serde::{Deserialize, Serialize};

use super::packed;
use super::sample::{Wide, is_default};
use super::schema::Result;
use crate::model::{Extras, Stats};

/// The JSON of the column `details`, which is NULL in most rows.
#[derive(Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
struct PartDetails {
    #[serde(skip_serializing_if = "is_default")]
    errors: BTreeMap<CompactString, u64>,
    #[serde(skip_serializing_if = "is_default")]
    waits_ns: BTreeMap<CompactString, u64>,
}

impl FromSql for PartDetails {
    fn column_result(value: ValueRef<'_>) -> FromSqlResult<Self> {
        serde_json::from_slice(value.as_bytes()?).map_err(FromSqlError::other)
    }
}

pub const INSERT: &str = "INSERT OR IGNORE INTO parts VALUES (?,?,?,?,?,?,?,?)";
/// The columns that [`take`] reads, after `group_id` and `scope_id`.
pub const SUMS: &str = "calls, errors, total_ns, details";

/// `whole` is the figures of its group, if that is split.
pub fn put(
    insert: &mut Statement<'_>,
    [period, group, scope]: [i64; 3],
    stats: &Stats,
    whole: Option<&Stats>,
) -> Result<()> {
    let details = PartDetails {
        errors: stats.extras().errors_by_code.iter().cloned().collect(),
        waits_ns: stats.extras().waits.iter().cloned().collect(),
    };
    let details = (!is_default(&details)).then(|| serde_json::to_string(&details));
    insert.execute(params![
        period,
        group,
        scope,
        Wide(stats.calls),
        Wide(stats.errors()),
        Wide(stats.total_ns),
        details.transpose().map_err(std::io::Error::from)?,
        whole
            .filter(|_| stats.calls > 0)
            .map(|whole| packed::put(stats, whole)),
    ])?;
    Ok(())
}

/// Only the calls, time, errors and waits. It reads a row of `samples` as well.
pub fn take(row: &Row<'_>) -> rusqlite::Result<Stats> {
    let mut stats = Stats::default();
    (stats.calls, stats.total_ns) = (Wide::at(row, 2)?, Wide::at(row, 4)?);
    if let Some(details) = row.get::<_, Option<PartDetails>>(5)? {
        stats.set_extras(Extras {
            errors: Wide::at(row, 3)?,
            errors_by_code: details.errors.into_iter().collect(),
            waits: details.waits_ns.into_iter().collect(),
            ..Extras::default()
        });
    }
    Ok(stats)
}
