//! The collector's connection: it opens the database, and adds periods to it.

use std::fs::{self, File, Permissions};
use std::io;
use std::ops::Deref;
use std::os::unix::fs::{OpenOptionsExt, PermissionsExt};
use std::path::{self, PathBuf};
use std::time::Duration;

use cmdstat_protocol::snapshot::{Incidents, Outage};
use rusqlite::config::DbConfig;
use rusqlite::{Connection, Transaction, TransactionBehavior, params};

use crate::model::Groups;
use crate::store::dir::Dir;
use crate::store::history::names::NameWriter;
use crate::store::history::open::Open;
use crate::store::history::sample::{self, OTHER, Wide};
use crate::store::history::schema::{self, Error, Result, Stored};
use crate::store::history::{Settings, incidents, part};
use crate::store::{self, Stamp, Store};
use crate::sys::clock::Now;

/// The log is cut back to this size once it has been copied to the database.
const LOG_KEPT: u64 = 4 << 20;

pub struct Database {
    db: Connection,
    files: [PathBuf; 3],
    /// The files as this connection left them.
    stamps: [Option<Stamp>; 3],
    max_log: u64,
}

fn stamps(files: &[PathBuf; 3]) -> [Option<Stamp>; 3] {
    let mut stamps = files.each_ref().map(|path| Stamp::of(path));
    if let Some(index) = &mut stamps[2] {
        // Readers write to the log's index.
        index.modified = (0, 0);
    }
    stamps
}

impl Deref for Database {
    type Target = Connection;

    fn deref(&self) -> &Connection {
        &self.db
    }
}

impl Database {
    /// Makes the tables if there are none. That is damage if the database `had_tables`.
    pub fn open(store: &Store, settings: &Settings, now_ns: u64, had_tables: bool) -> Result<Self> {
        if schema::is_emptied(&store.dir) {
            return Err(Error::Emptied);
        }
        let files = schema::files(&store.dir);
        if !files[0].exists() {
            // A write-ahead log left by an earlier database would be applied to the new one.
            files[1..]
                .iter()
                .for_each(|file| drop(fs::remove_file(file)));
            let mut options = File::options();
            (options.write(true).create_new(true).mode(store.mode)).open(&files[0])?;
        }
        // SQLite gives the files that it makes the mode of the database.
        for file in files.iter().filter(|file| file.exists()) {
            fs::set_permissions(file, Permissions::from_mode(store.mode))?;
        }
        // A relative path could be taken for a URI.
        let db = Connection::open(path::absolute(&files[0])?)?;
        db.busy_timeout(Duration::from_millis(200))?;
        // The log and its index stay, since a reader that may not write cannot make them.
        db.set_db_config(DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, true)?;
        let ready = schema::check(&db)?;
        if !ready && had_tables {
            return Err(Error::Emptied);
        } else if !ready {
            db.pragma_update(None, "auto_vacuum", "INCREMENTAL")?;
        }
        // With a log, readers and the writer never wait for each other. FULL, because a period
        // that has been shipped must not be undone by a power cut, and its number used again.
        db.execute_batch(&format!(
            "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL;
             PRAGMA journal_size_limit = {LOG_KEPT}; PRAGMA temp_store = MEMORY"
        ))?;
        let mut database = Self {
            db,
            stamps: stamps(&files),
            files,
            max_log: (settings.max_bytes / 8).max(4 * LOG_KEPT),
        };
        let change = database.begin()?;
        if !ready {
            let mut id = [0; 16];
            getrandom::fill(&mut id).map_err(|error| io::Error::other(error.to_string()))?;
            schema::create(&change, u128::from_le_bytes(id), now_ns)?;
        }
        schema::add_parts(&change)?;
        schema::set(&change, "period_ns", Wide(settings.period_ns))?;
        change.commit()?;
        database.stamps = stamps(&database.files);
        Ok(database)
    }

    /// Whether another program has changed, replaced or removed any of the files.
    pub fn was_changed(&self) -> bool {
        stamps(&self.files) != self.stamps
    }

    /// Whether this connection still reads what it wrote, which a removal does not change.
    pub fn is_intact(&self) -> bool {
        let mut pairs = stamps(&self.files).into_iter().zip(self.stamps);
        pairs.all(|(now, before)| now.is_none() || now == before)
    }

    /// Takes the changes to the files for this connection's own, unless they cannot be.
    pub fn restamp(&mut self) {
        let (now, before) = (stamps(&self.files), self.stamps);
        let ids = |all: [Option<Stamp>; 3]| all.map(|file| file.map(|stamp| stamp.id));
        let len = |all: [Option<Stamp>; 3]| all[0].map(|stamp| stamp.len);
        if ids(now) == ids(before)
            && (len(now) >= len(before) || len(now) == self.bytes("page_count").ok())
        {
            self.stamps = now;
        }
    }

    /// Renames a database that no connection has open, with its log.
    pub fn set_aside(dir: &Dir) -> io::Result<PathBuf> {
        let [database, log, _] = schema::files(dir);
        let aside = store::set_aside(&database, Now::read().wall)?;
        let mut log_aside = aside.clone().into_os_string();
        log_aside.push("-wal");
        let _ = fs::rename(log, log_aside);
        Ok(aside)
    }

    /// Begins a change, unless the log is too long: it cannot be emptied under a reader.
    pub(super) fn begin(&self) -> Result<Transaction<'_>> {
        let too_long =
            || fs::metadata(&self.files[1]).is_ok_and(|metadata| metadata.len() > self.max_log);
        if too_long() && self.empty_log().is_ok() && too_long() {
            return Err(Error::Held);
        }
        let behavior = TransactionBehavior::Immediate;
        Ok(Transaction::new_unchecked(&self.db, behavior)?)
    }

    fn empty_log(&self) -> rusqlite::Result<()> {
        self.execute_batch("PRAGMA wal_checkpoint(TRUNCATE)")
    }

    pub fn add_outage(&self, outage: &Outage) -> Result<()> {
        let row = (Wide(outage.from_ns), Wide(outage.until_ns), outage.crashed);
        self.execute("REPLACE INTO outages VALUES (?, ?, ?)", row)?;
        Ok(())
    }

    /// Adds a period that has ended, unless it is there already, and the incidents so far.
    pub fn store(&self, open: &Open, incidents: &Incidents) -> Result<()> {
        let stored = self.try_store(open, incidents);
        if stored.is_err() {
            // On a full disk, the log's own room may be enough for the next try.
            let _ = self.empty_log();
        }
        stored
    }

    fn try_store(&self, open: &Open, incidents: &Incidents) -> Result<()> {
        let change = self.begin()?;
        if schema::holds(self, open.head.token)? {
            return Ok(());
        }
        let number = schema::number(self, "last_number")? + 1;
        let period = Stored {
            first_number: number,
            last_number: number,
            span: open.head.span,
            gaps: open.gaps(),
            ..Stored::default()
        };
        self.insert(&period, Some(open.head.token), open.table.groups())?;
        let begins_ns = schema::number(self, "begins_ns")?.min(period.span.first_ns);
        schema::set(self, "begins_ns", Wide(begins_ns))?;
        schema::set(self, "last_number", Wide(number))?;
        schema::set_mark(self, &open.head.mark)?;
        schema::set_recovered(self, number, open.head.recovered)?;
        incidents::store(self, incidents, number)?;
        Ok(change.commit()?)
    }

    /// Adds a period and its samples.
    pub(super) fn insert(
        &self,
        period: &Stored,
        token: Option<i64>,
        groups: &Groups,
    ) -> Result<()> {
        let mut names = NameWriter::new(self, &groups.outlines)?;
        let ids = groups
            .list
            .iter()
            .map(|group| Ok((names.group(group)?, group)));
        let mut by_id = ids.collect::<Result<Vec<_>>>()?;
        // In the order of the key, rows are appended and pages end up full.
        by_id.sort_unstable_by_key(|(id, _)| *id);
        let of_other = OTHER.into_iter().zip(&groups.other).rev();
        let samples = of_other.chain(by_id.iter().map(|(id, group)| (*id, &group.stats)));
        let samples = Vec::from_iter(samples.filter(|(_, stats)| stats.calls > 0));
        let totals = groups.top_level_totals();
        let Stored { span, gaps, .. } = period;
        self.execute(
            "INSERT INTO periods VALUES (NULL,?,?,?,?,?,?,?,?,?,?,?,?,?,?,?)",
            params![
                period.hourly,
                Wide(period.first_number),
                Wide(period.last_number),
                Wide(span.start_ns),
                Wide(span.end_ns),
                Wide(span.first_ns),
                Wide(span.last_ns),
                Wide(gaps.lost),
                Wide(gaps.unrecorded),
                Wide(gaps.folded),
                Wide(totals.calls),
                Wide(totals.errors),
                Wide(totals.total_ns),
                samples.len() as i64,
                token,
            ],
        )?;
        let (period_id, mut insert) = (self.last_insert_rowid(), self.prepare(sample::INSERT)?);
        (samples.into_iter())
            .try_for_each(|(id, stats)| sample::put(&mut insert, period_id, id, stats))?;

        let (mut insert, mut of_other) = (self.prepare(part::INSERT)?, Vec::new());
        groups.each_of_other(|name, stats| {
            of_other.push((name.nested, name.dimensions.clone(), stats.clone()))
        });
        for (nested, dimensions, stats) in of_other {
            let ids = [
                period_id,
                OTHER[usize::from(nested)],
                names.scope(&dimensions)?,
            ];
            part::put(&mut insert, ids, &stats, None)?;
        }
        for (id, group) in by_id {
            let scopes = group
                .parts()
                .iter()
                .map(|part| Ok((names.scope(part.dimensions())?, part)));
            let mut parts = scopes.collect::<Result<Vec<_>>>()?;
            parts.sort_unstable_by_key(|(scope, _)| *scope);
            let whole = group.is_split().then_some(&group.stats);
            for (scope, part) in parts {
                part::put(&mut insert, [period_id, id, scope], &part.stats, whole)?;
            }
        }
        Ok(())
    }
}

impl Drop for Database {
    /// Leaves everything in the one file, which can then be copied alone.
    fn drop(&mut self) {
        // SQLite would copy a damaged log into the database unchecked.
        if self.is_intact() {
            let _ = self.empty_log();
        }
    }
}
