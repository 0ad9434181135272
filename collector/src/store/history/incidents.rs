//! Episodes and spells in the database. Each is kept as a snapshot has it, beside columns for SQL.

use cmdstat_protocol::snapshot::codec::Field;
use cmdstat_protocol::snapshot::{Episode, Incidents};
use rusqlite::types::FromSqlError;
use rusqlite::{Connection, Params, params};

use super::sample::Wide;
use super::schema::{self, Result};
use crate::model::Range;

/// How many of its newest rows each table keeps. No row outlasts the periods of its time.
const MAX_ROWS: [(&str, u32); 2] = [("episodes", 10_000), ("spells", 50_000)];

pub fn to_bytes(record: &impl Field) -> Vec<u8> {
    let mut bytes = Vec::new();
    record.put(&mut bytes);
    bytes
}

/// Stores those that are new or have gone on, with the period `number`.
pub fn store(db: &Connection, incidents: &Incidents, number: u64) -> Result<()> {
    let begins_ns = schema::number(db, "begins_ns")?;
    let upsert = |table: &str, places: &str| {
        db.prepare(&format!(
            "REPLACE INTO {table} SELECT {places}
             WHERE NOT EXISTS (SELECT 1 FROM {table} WHERE id = ?1 AND until_ns = ?2)"
        ))
    };
    let mut insert = upsert("episodes", "?1, ?5, ?3, ?2, ?6, ?7, ?8, ?9, ?10, ?11, ?4")?;
    for episode in (incidents.episodes.iter()).filter(|episode| episode.until_ns >= begins_ns) {
        let blocker = &episode.blocker;
        insert.execute(params![
            episode.id.cast_signed(),
            episode.until_ns.cast_signed(),
            episode.since_ns.cast_signed(),
            to_bytes(episode),
            Wide(number),
            blocker.pid,
            &*blocker.application,
            blocker.state.name(),
            &*blocker.command,
            Wide(episode.blocked),
            Wide(episode.blocked_ns),
        ])?;
    }
    let mut insert = upsert("spells", "?1, ?3, ?2, ?4")?;
    for spell in (incidents.spells.iter()).filter(|spell| spell.until_ns >= begins_ns) {
        let [id, until_ns, since_ns] =
            [spell.id, spell.until_ns, spell.since_ns].map(u64::cast_signed);
        insert.execute((id, until_ns, since_ns, to_bytes(spell)))?;
    }
    for (table, most) in MAX_ROWS
        .into_iter()
        .filter(|_| *incidents != Incidents::default())
    {
        let oldest = format!("SELECT id FROM {table} ORDER BY id DESC LIMIT 1 OFFSET {most}");
        db.execute(&format!("DELETE FROM {table} WHERE id <= ({oldest})"), [])?;
    }
    Ok(())
}

/// Removes those that ended before history begins.
pub fn forget_before(db: &Connection, begins_ns: u64) -> Result<()> {
    for (table, _) in MAX_ROWS {
        // An id is the time at which its incident was first seen.
        let sql = format!("DELETE FROM {table} WHERE id < ?1 AND until_ns < ?1");
        db.execute(&sql, [Wide(begins_ns)])?;
    }
    Ok(())
}

fn records<T: Field>(db: &Connection, rest: &str, params: impl Params) -> Result<Vec<T>> {
    let mut select = db.prepare(&format!("SELECT record FROM {rest} ORDER BY id"))?;
    let rows = select.query_map(params, |row| {
        Ok(T::take(&mut row.get_ref(0)?.as_blob()?).ok_or(FromSqlError::InvalidType)?)
    })?;
    Ok(rows.collect::<rusqlite::Result<_>>()?)
}

/// Those that reach into a range. One that still goes on is in the snapshot too.
pub fn within(db: &Connection, range: Range) -> Result<Incidents> {
    let bounds = [range.since_ns, range.until_ns].map(|ns| ns.try_into().unwrap_or(i64::MAX));
    let mut incidents = Incidents::default();
    incidents.episodes = records(db, "episodes WHERE until_ns >= ? AND since_ns < ?", bounds)?;
    incidents.spells = records(db, "spells WHERE until_ns >= ? AND since_ns < ?", bounds)?;
    (incidents.episodes.iter_mut()).for_each(|episode| episode.ongoing = false);
    (incidents.spells.iter_mut()).for_each(|spell| spell.ongoing = false);
    Ok(incidents)
}

/// The episodes that were last stored with one of these periods.
pub fn episodes_of_periods(db: &Connection, numbers: [u64; 2]) -> Result<Vec<Episode>> {
    records(
        db,
        "episodes WHERE number BETWEEN ? AND ?",
        numbers.map(Wide),
    )
}
