//! Finds and erases raw texts in history's files.

use std::path::{self, Path};
use std::time::{Duration, Instant};
use std::{io, thread};

use rusqlite::config::DbConfig;
use rusqlite::{Connection, OpenFlags};

use super::open::{self, Open};
use super::schema::{self, Error, Result};
use crate::model::Limits;
use crate::store::Store;

/// How long readers and the collector are waited for.
const BUSY_TIMEOUT: Duration = Duration::from_secs(30);
/// A row of `samples` that has a raw text, or is so damaged that it may.
const HAS_TEXT: &str = "CASE WHEN details IS NULL THEN false
    WHEN json_valid(details) THEN json_type(details, '$.text') NOTNULL ELSE true END";

pub enum Erased {
    Done,
    /// The file cannot be cleaned, for this reason.
    Damaged(String),
}

pub(super) fn are_in(db: &Connection) -> Result<bool> {
    let sql = format!("SELECT EXISTS (SELECT 1 FROM samples WHERE {HAS_TEXT})");
    Ok(db.query_row(&sql, [], |row| row.get(0))?)
}

pub fn erase_open_period(store: &Store, path: &Path) -> io::Result<Erased> {
    let (groups, bytes) = (u32::MAX as usize / 2, usize::MAX / 2);
    let open = match Open::read(path, Limits { groups, bytes }, false) {
        Err(error) if open::is_damage(&error) => return Ok(Erased::Damaged(error.to_string())),
        open => open?,
    };
    if let Some(mut open) = open.filter(|open| open.dropped_literals) {
        store.replace(path, |file| open.write(file).and_then(|()| file.sync_all()))?;
    }
    Ok(Erased::Done)
}

/// The collector may have the database open meanwhile.
pub fn erase_database(path: &Path) -> Result<Erased> {
    match rewrite(path) {
        Err(error) if error.is_damage() => Ok(Erased::Damaged(error.to_string())),
        outcome => outcome.map(|()| Erased::Done),
    }
}

fn rewrite(path: &Path) -> Result<()> {
    if path.metadata()?.len() == 0 {
        return Err(Error::Emptied);
    }
    let db = Connection::open_with_flags(path::absolute(path)?, OpenFlags::SQLITE_OPEN_READ_WRITE)?;
    db.busy_timeout(BUSY_TIMEOUT)?;
    // The log and its index stay, since a reader that may not write cannot make them.
    db.set_db_config(DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, true)?;
    if !schema::check(&db)? {
        return Err(Error::Emptied);
    }
    schema::check_pages(&db)?;
    // VACUUM writes every page anew, which clears free pages and the unused parts of the others.
    db.execute_batch(&format!(
        "UPDATE samples
         SET details = iif(json_valid(details), nullif(json_remove(details, '$.text'), '{{}}'), NULL)
         WHERE {HAS_TEXT};
         VACUUM"
    ))?;
    // The old pages are in the file and in the log until a checkpoint gets past every reader.
    // SQLite does not wait for a checkpoint of the collector's, so it may have to be tried again.
    let deadline = Instant::now() + BUSY_TIMEOUT;
    while db.query_row("PRAGMA wal_checkpoint(TRUNCATE)", [], |row| row.get(0))? {
        if Instant::now() >= deadline {
            return Err(Error::Held);
        }
        thread::sleep(Duration::from_millis(100));
    }
    Ok(())
}
