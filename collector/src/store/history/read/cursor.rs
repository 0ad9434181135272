//! Finished periods one after another, for a reader that copies them elsewhere.
//!
//! A database has a random id for life, and numbers the periods that it stores 1, 2, 3… without
//! holes, unless damage took some. A period is on disk before anyone sees it, and never changes.
//! Quiet time has no period.
//!
//! An hour holds the same events as the periods `first_number..=last_number`. It is handed out
//! only when retention has taken those and the cursor is just before them, so each event comes
//! once. A copier that was away for longer than `--history-detail` thus gets hours, and a [`Gap`]
//! for the rest of the hour that it stopped in, and for whatever has gone altogether.

use anyhow::bail;
use cmdstat_protocol::snapshot::Episode;

use super::{History, READER_LIMITS};
use crate::model::{Gaps, Groups};
use crate::store::history::schema::{self, Result};
use crate::store::history::{Span, incidents, sums};

/// How far a copier has got. The default is the start of any database.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Cursor {
    /// The [`History::id`] that `number` counts in.
    pub database: String,
    /// The `last_number` of the last period that was copied.
    pub number: u64,
}

/// A period that has ended.
///
/// A row's identity is the database's id, `first_number`, and its group's fingerprint, labels,
/// `nested` and `incomplete`. If a copy was cut short, the period with that `first_number` may
/// next come as an hour, with a later `last_number` and an earlier start: it replaces the first.
#[derive(Clone, Debug)]
pub struct Finished {
    pub first_number: u64,
    /// Equal to `first_number`, unless this is an hour.
    pub last_number: u64,
    pub span: Span,
    pub groups: Groups,
    pub gaps: Gaps,
    /// Those that began or went on in it.
    pub episodes: Vec<Episode>,
}

/// What lies between a cursor and the next period, and can no longer be had.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Gap {
    /// Retention has taken this many periods.
    Expired(u64),
    /// The cursor is of another database, since removed or set aside as damaged. This one is
    /// read from its start.
    Replaced,
}

#[derive(Clone, Debug)]
pub struct NextPeriod {
    /// What was missed before `period`.
    pub gap: Option<Gap>,
    pub period: Finished,
    /// Where to go on from, once `period` is safe.
    pub cursor: Cursor,
}

impl History {
    /// 32 hex digits that name this database. They survive restarts and resets.
    pub fn id(&self) -> anyhow::Result<String> {
        self.explain(schema::get(&self.db, "id"))
    }

    /// The number of the newest finished period; 0 if there has been none.
    pub fn last_number(&self) -> anyhow::Result<u64> {
        self.explain(schema::number(&self.db, "last_number"))
    }

    /// The first finished period after a cursor; `None` if there is none yet.
    pub fn next(&self, cursor: &Cursor) -> anyhow::Result<Option<NextPeriod>> {
        let database = self.id()?;
        let ours = cursor.database == database;
        let after = if ours { cursor.number } else { 0 };
        if after > self.last_number()? {
            bail!(
                "{} ends before period {after}, which has been read from it: \
                 it must have been restored from an older copy",
                self.path.display()
            );
        }
        let Some(period) = self.explain(self.period_after(after))? else {
            return Ok(None);
        };
        let gap = match period.first_number - after - 1 {
            _ if !ours && !cursor.database.is_empty() => Some(Gap::Replaced),
            0 => None,
            missing => Some(Gap::Expired(missing)),
        };
        let number = period.last_number;
        Ok(Some(NextPeriod {
            gap,
            period,
            cursor: Cursor { database, number },
        }))
    }

    fn period_after(&self, after: u64) -> Result<Option<Finished>> {
        let minute = schema::next(&self.db, false, after)?;
        let hour = schema::next(&self.db, true, after)?;
        let earliest = minute.into_iter().chain(hour);
        let Some(stored) = earliest.min_by_key(|period| (period.first_number, period.hourly))
        else {
            return Ok(None);
        };
        let table = sums::add_up(&self.db, [stored.id], READER_LIMITS)?;
        let folded = stored.gaps.folded.saturating_add(table.evicted_calls);
        Ok(Some(Finished {
            first_number: stored.first_number,
            last_number: stored.last_number,
            span: stored.span,
            groups: table.into_groups(),
            episodes: incidents::episodes_of_periods(
                &self.db,
                [stored.first_number, stored.last_number],
            )?,
            gaps: Gaps {
                folded,
                ..stored.gaps
            },
        }))
    }
}
