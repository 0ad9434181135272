//! The history of imported logs. An import is one transaction, which also holds how far each log
//! has been read, so that one which fails or is killed leaves nothing to be counted twice.
//!
//! Periods are numbered in the order in which they were read, and may overlap in time. Nothing is
//! ever removed, however old.

use anyhow::Context;
use cmdstat_protocol::snapshot::{Episode, Incidents};
use rusqlite::OptionalExtension;

use super::Database;
use crate::model::{Gaps, Range, Table};
use crate::store::Store;
use crate::store::history::sample::Wide;
use crate::store::history::schema::{self, Result, Stored};
use crate::store::history::{Settings, Span, Watermark, incidents, sums};

/// The row of `meta` with what the importer wants to know next time.
const STATE: &str = "import";

pub struct Archive {
    db: Database,
    settings: Settings,
    failure: String,
    last_number: u64,
    /// They are stored with the next period.
    incidents: Incidents,
}

impl Archive {
    /// Begins an import. Returns it with the state that the last one left; `None` if there was none.
    pub fn open(store: &Store, mut settings: Settings) -> anyhow::Result<(Self, Option<String>)> {
        let [path, ..] = schema::files(&store.dir);
        let failure = format!("cannot write {}", path.display());
        let mut open = || -> Result<_> {
            let db = Database::open(store, &settings, i64::MAX as u64, false)?;
            db.execute_batch("BEGIN IMMEDIATE")?;
            let select = "SELECT value FROM meta WHERE key = ?";
            let state = db.query_row(select, [STATE], |row| row.get(0)).optional()?;
            // The steps of a chart must hold whole periods, also those of an earlier import.
            let first = schema::next(&db, false, 0)?;
            settings.period_ns = first.map_or(settings.period_ns, |first| {
                first.span.end_ns - first.span.start_ns
            });
            Ok((schema::number(&db, "last_number")?, db, state))
        };
        let (last_number, db, state) = open().context(failure.clone())?;
        let incidents = Incidents::default();
        Ok((
            Self {
                db,
                settings,
                failure,
                last_number,
                incidents,
            },
            state,
        ))
    }

    /// Whether any period has been stored.
    pub fn has_periods(&self) -> bool {
        self.last_number > 0
    }

    pub fn period_ns(&self) -> u64 {
        self.settings.period_ns
    }

    fn explain<T>(&self, result: Result<T>) -> anyhow::Result<T> {
        result.with_context(|| self.failure.clone())
    }

    pub fn add(&mut self, span: Span, table: &Table) -> anyhow::Result<()> {
        self.last_number += 1;
        let period = Stored {
            first_number: self.last_number,
            last_number: self.last_number,
            span,
            gaps: Gaps {
                folded: table.evicted_calls,
                ..Gaps::default()
            },
            ..Stored::default()
        };
        let stored =
            (self.db.insert(&period, None, table.groups())).and_then(|()| self.store_incidents());
        self.explain(stored)
    }

    pub fn add_episode(&mut self, episode: Episode) {
        self.incidents.episodes.push(episode);
    }

    fn store_incidents(&mut self) -> Result<()> {
        if self.incidents.episodes.is_empty() {
            return Ok(());
        }
        // History's true beginning is known only at the end, and no episode is before it.
        schema::set(&self.db, "begins_ns", 0)?;
        incidents::store(
            &self.db,
            &std::mem::take(&mut self.incidents),
            self.last_number,
        )
    }

    /// Rolls the new periods up. Returns the sum of all that it holds, and the time that this is of.
    pub fn sum_up(&mut self) -> anyhow::Result<(Table, Range)> {
        let mut sum_up = || {
            self.store_incidents()?;
            let db = &self.db;
            let rolled = || {
                Ok::<_, schema::Error>(schema::newest(db, true)?.map_or(0, |hour| hour.last_number))
            };
            while let Some(first) = schema::next(db, false, rolled()?)? {
                db.add_hour(&first, &self.settings, u64::MAX)?;
            }
            let hours = schema::periods(db, "hourly", [])?;
            let range = Range {
                since_ns: hours
                    .iter()
                    .map(|hour| hour.span.first_ns)
                    .min()
                    .unwrap_or(0),
                until_ns: hours
                    .iter()
                    .map(|hour| hour.span.last_ns + 1)
                    .max()
                    .unwrap_or(0),
            };
            let table = sums::add_up(db, hours.iter().map(|hour| hour.id), self.settings.limits)?;
            Ok((table, range))
        };
        let summed = sum_up();
        self.explain(summed)
    }

    /// `mark` is of the snapshot that has the sum.
    pub fn commit(self, mark: &Watermark, state: &str) -> anyhow::Result<()> {
        let commit = || {
            schema::set(&self.db, "begins_ns", Wide(mark.since_ns))?;
            schema::set(&self.db, "period_ns", Wide(self.settings.period_ns))?;
            schema::set(&self.db, "last_number", Wide(self.last_number))?;
            schema::set(&self.db, STATE, state)?;
            schema::set_mark(&self.db, mark)?;
            Ok(self.db.execute_batch("COMMIT")?)
        };
        self.explain(commit())
    }
}
