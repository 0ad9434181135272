//! Reads stored periods back into groups, each sample with its parts.

use rusqlite::types::FromSqlError;
use rusqlite::{Connection, Statement};

use super::names::{self, NO_SCOPE, NameReader};
use super::sample::{self, OTHER};
use super::schema::Result;
use super::{packed, part};
use crate::model::{Group, Limits, Stats, Table};

/// A row of `parts`.
struct PartRow {
    ids: [i64; 2],
    stats: Stats,
    figures: Option<Vec<u8>>,
}

/// Whose figures a [`SampleReader`] has read.
pub enum Sample<'a> {
    /// A group that is not split, or one part of a group that is.
    Part(&'a Group),
    Other {
        stats: &'a Stats,
        nested: bool,
    },
}

pub struct SampleReader<'a> {
    samples: Statement<'a>,
    parts: Statement<'a>,
    names: NameReader<'a>,
}

impl<'a> SampleReader<'a> {
    pub fn new(db: &'a Connection, limits: Limits) -> Result<Self> {
        let chosen = "WHERE period_id = ? AND group_id BETWEEN ? AND ? ORDER BY group_id";
        let sums = part::SUMS;
        Ok(Self {
            samples: db.prepare(&format!("SELECT * FROM samples {chosen}"))?,
            parts: db.prepare(&format!(
                "SELECT group_id, scope_id, {sums}, figures FROM parts {chosen}"
            ))?,
            names: NameReader::new(db, limits)?,
        })
    }

    /// Shows `take` what a period has: of one group, or of all.
    pub fn read(
        &mut self,
        period: i64,
        group: Option<i64>,
        mut take: impl FnMut(Sample<'_>),
    ) -> Result<()> {
        let chosen = (period, group.unwrap_or(i64::MIN), group.unwrap_or(i64::MAX));
        let parts = self.parts.query_map(chosen, |row| {
            Ok(PartRow {
                ids: [row.get(0)?, row.get(1)?],
                stats: part::take(row)?,
                figures: row.get(6)?,
            })
        })?;
        let (mut parts, mut own) = (parts.peekable(), Vec::new());
        let mut samples = self.samples.query(chosen)?;
        loop {
            let sample = match samples.next()? {
                Some(row) => Some((row.get::<_, i64>(1)?, sample::take(row)?)),
                None => None,
            };
            let id = sample.as_ref().map_or(i64::MAX, |(id, _)| *id);
            while let Some(row) =
                parts.next_if(|row| !row.as_ref().is_ok_and(|row| row.ids[0] > id))
            {
                match row? {
                    row if row.ids[0] == id => own.push(row),
                    // Its group has no sample, since it had no call.
                    row => show(&mut self.names, row.ids, row.stats, None, &mut take)?,
                }
            }
            let Some((_, mut whole)) = sample else {
                return Ok(());
            };
            if own.iter().all(|row| row.figures.is_none()) {
                let ids = own.first().map_or([id, NO_SCOPE], |row| row.ids);
                for row in own.drain(..) {
                    let waits = row.stats.extras().waits.iter();
                    waits.for_each(|(wait, ns)| whole.add_wait(wait.as_bytes(), *ns));
                }
                show(&mut self.names, ids, whole, None, &mut take)?;
                continue;
            }
            for mut row in own.drain(..) {
                if let Some(bytes) = &row.figures {
                    let damaged = || rusqlite::Error::from(FromSqlError::InvalidType);
                    packed::take(bytes, &mut row.stats, &whole).ok_or_else(damaged)?;
                }
                show(&mut self.names, row.ids, row.stats, Some(&whole), &mut take)?;
            }
        }
    }
}

fn show(
    names: &mut NameReader<'_>,
    ids: [i64; 2],
    stats: Stats,
    whole: Option<&Stats>,
    take: &mut impl FnMut(Sample<'_>),
) -> Result<()> {
    if OTHER.contains(&ids[0]) {
        let (stats, nested) = (&stats, ids[0] == OTHER[1]);
        take(Sample::Other { stats, nested });
        return Ok(());
    }
    let group = names.get(ids)?;
    group.stats = stats;
    whole.inspect(|whole| group.inherit_slowest(whole));
    take(Sample::Part(group));
    group.stats = Stats::default();
    Ok(())
}

/// The samples of some periods, added up.
pub fn add_up(
    db: &Connection,
    periods: impl IntoIterator<Item = i64>,
    limits: Limits,
) -> Result<Table> {
    let (mut table, mut reader) = (Table::new(limits), SampleReader::new(db, limits)?);
    for period in periods {
        reader.read(period, None, |sample| match sample {
            Sample::Part(group) => table.add(group),
            Sample::Other { stats, nested } => table.add_other(stats, nested),
        })?;
    }
    table.add_outlines(&names::outlines_of(db, &table.groups().list)?);
    Ok(table)
}
