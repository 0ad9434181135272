//! The database's version, and its small tables.

use std::path::PathBuf;

use rusqlite::types::{FromSql, ToSql};
use rusqlite::{Connection, ErrorCode, OptionalExtension, Params};

use super::sample::Wide;
use super::{Span, Watermark};
use crate::model::{Dimension, Gaps};
use crate::store::dir::Dir;

const VERSION: i64 = 1;
/// Marks the file as a history database: `cmds` in ASCII.
const APPLICATION_ID: i64 = 0x636d_6473;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("it has schema version {0}, and this cmdstat knows up to {VERSION}: upgrade cmdstat")]
    Newer(i64),
    #[error("it is not a cmdstat history")]
    Foreign,
    #[error("it is empty: it was cut short, or its write-ahead log was lost")]
    Emptied,
    #[error("it is damaged ({0})")]
    Unsound(String),
    #[error("a reader has held a transaction open for too long")]
    Held,
    #[error("{0}")]
    Sqlite(rusqlite::Error),
    #[error(transparent)]
    Io(#[from] std::io::Error),
}

// Not as a source, whose own source would only repeat it.
impl From<rusqlite::Error> for Error {
    fn from(error: rusqlite::Error) -> Self {
        Self::Sqlite(error)
    }
}

pub type Result<T> = std::result::Result<T, Error>;

impl Error {
    /// Whether trying again is of no use.
    pub fn is_damage(&self) -> bool {
        use rusqlite::Error::{FromSqlConversionFailure, IntegralValueOutOfRange};
        use rusqlite::Error::{InvalidColumnType, QueryReturnedNoRows};
        match self {
            Self::Foreign | Self::Emptied | Self::Unsound(_) => true,
            Self::Sqlite(FromSqlConversionFailure(..) | InvalidColumnType(..)) => true,
            Self::Sqlite(IntegralValueOutOfRange(..) | QueryReturnedNoRows) => true,
            Self::Sqlite(error) => matches!(
                error.sqlite_error_code(),
                Some(ErrorCode::DatabaseCorrupt | ErrorCode::NotADatabase)
            ),
            _ => false,
        }
    }
}

/// The database, its write-ahead log and that log's index.
pub fn files(dir: &Dir) -> [PathBuf; 3] {
    ["", "-wal", "-shm"].map(|suffix| dir.path().join(format!("history.db{suffix}")))
}

/// Whether the database was cut to nothing. Ask before opening it: SQLite would take it for a
/// new one, and remove its log.
pub fn is_emptied(dir: &Dir) -> bool {
    let [database, log, _] = files(dir);
    let was_used = log.exists() || dir.history_position().exists();
    was_used && database.metadata().is_ok_and(|file| file.len() == 0)
}

/// Reads every page, and fails if one is damaged.
pub fn check_pages(db: &Connection) -> Result<()> {
    let verdict: String = db.query_row("PRAGMA quick_check(1)", [], |row| row.get(0))?;
    match verdict.lines().last() {
        Some("ok") | None => Ok(()),
        Some(finding) => Err(Error::Unsound(finding.into())),
    }
}

/// Whether the tables are there; an empty database has none yet.
pub fn check(db: &Connection) -> Result<bool> {
    let number = |sql: &str| db.query_row(sql, [], |row| row.get::<_, i64>(0));
    let application = number("PRAGMA application_id")?;
    match (application, number("PRAGMA user_version")?) {
        (APPLICATION_ID, VERSION) => Ok(true),
        (APPLICATION_ID, newer) if newer > VERSION => Err(Error::Newer(newer)),
        (0, 0) if number("SELECT count(*) FROM sqlite_schema")? == 0 => Ok(false),
        _ => Err(Error::Foreign),
    }
}

pub fn create(db: &Connection, id: u128, now_ns: u64) -> Result<()> {
    db.execute_batch(include_str!("schema.sql"))?;
    db.pragma_update(None, "application_id", APPLICATION_ID)?;
    db.pragma_update(None, "user_version", VERSION)?;
    set(db, "id", format!("{id:032x}"))?;
    set(db, "begins_ns", Wide(now_ns))?;
    set(db, "last_number", 0)
}

fn has_parts(db: &Connection) -> Result<bool> {
    Ok(db.table_exists(None::<&str>, "parts")?)
}

/// Adds the tables that the first release lacks. The version stays, since that release's
/// programs can still read and write the database.
pub fn add_parts(db: &Connection) -> Result<()> {
    if !has_parts(db)? {
        db.execute_batch(concat!(
            include_str!("parts.sql"),
            include_str!("parts_view.sql")
        ))?;
    }
    Ok(())
}

/// Like [`add_parts`] for a reader, which must not write: it gets empty temporary tables.
pub fn add_temporary_parts(db: &Connection) -> Result<()> {
    if !has_parts(db)? {
        db.execute_batch(&include_str!("parts.sql").replace("CREATE TABLE", "CREATE TEMP TABLE"))?;
    }
    Ok(())
}

pub fn set(db: &Connection, key: &str, value: impl ToSql) -> Result<()> {
    db.execute("REPLACE INTO meta VALUES (?, ?)", (key, value))?;
    Ok(())
}

pub fn get<T: FromSql>(db: &Connection, key: &str) -> Result<T> {
    Ok(
        db.query_row("SELECT value FROM meta WHERE key = ?", [key], |row| {
            row.get(0)
        })?,
    )
}

pub fn number(db: &Connection, key: &str) -> Result<u64> {
    Ok(get::<Wide<u64>>(db, key)?.0)
}

pub fn mark(db: &Connection) -> Result<Option<Watermark>> {
    let sql = "SELECT value FROM meta WHERE key = 'mark'";
    let text: Option<String> = db.query_row(sql, [], |row| row.get(0)).optional()?;
    Ok(text.and_then(|text| serde_json::from_str(&text).ok()))
}

pub fn set_mark(db: &Connection, mark: &Watermark) -> Result<()> {
    let text = serde_json::to_string(mark).map_err(std::io::Error::from)?;
    set(db, "mark", text)
}

/// Notes that the period `number` took back loss of earlier ones, which never change.
pub fn set_recovered(db: &Connection, number: u64, events: u64) -> Result<()> {
    match events {
        0 => Ok(()),
        _ => set(db, &recovered_key(number), Wide(events)),
    }
}

/// The loss of earlier periods that this period, or those of this hour, took back.
pub fn recovered(db: &Connection, period: &Stored) -> Result<u64> {
    let sql = "SELECT CAST(total(value) AS INTEGER) FROM meta WHERE key BETWEEN ? AND ?";
    let keys = [period.first_number, period.last_number].map(recovered_key);
    Ok(db.query_row(sql, keys, |row| Wide::at(row, 0))?)
}

/// Removes those notes for the periods up to `number`.
pub fn forget_recovered(db: &Connection, number: u64) -> Result<()> {
    let keys = [0, number].map(recovered_key);
    db.execute("DELETE FROM meta WHERE key BETWEEN ? AND ?", keys)?;
    Ok(())
}

fn recovered_key(number: u64) -> String {
    format!("recovered {number:020}")
}

/// Whether the open period with this token has been stored.
pub fn holds(db: &Connection, token: i64) -> Result<bool> {
    let sql = "SELECT EXISTS (SELECT 1 FROM periods WHERE token = ?)";
    Ok(db.query_row(sql, [token], |row| row.get(0))?)
}

/// The columns of `groups` that hold labels, in the order of [`Dimension::LABELS`].
pub(super) fn label_columns() -> String {
    Dimension::LABELS.each_ref().map(Dimension::name).join(", ")
}

/// A row of `periods`.
#[derive(Clone, Copy, Debug, Default)]
pub struct Stored {
    pub id: i64,
    pub hourly: bool,
    pub first_number: u64,
    pub last_number: u64,
    pub span: Span,
    pub gaps: Gaps,
}

/// `rest` follows `WHERE`.
pub fn periods(db: &Connection, rest: &str, params: impl Params) -> Result<Vec<Stored>> {
    let mut select = db.prepare(&format!(
        "SELECT id, hourly, first_number, last_number, start_ns, end_ns, first_ns, last_ns,
                lost, unrecorded, folded
         FROM periods WHERE {rest}"
    ))?;
    let rows = select.query_map(params, |row| {
        let at = |column| Wide::<u64>::at(row, column);
        Ok(Stored {
            id: row.get(0)?,
            hourly: row.get(1)?,
            first_number: at(2)?,
            last_number: at(3)?,
            span: Span {
                start_ns: at(4)?,
                end_ns: at(5)?,
                first_ns: at(6)?,
                last_ns: at(7)?,
            },
            gaps: Gaps {
                lost: at(8)?,
                unrecorded: at(9)?,
                folded: at(10)?,
            },
        })
    })?;
    Ok(rows.collect::<rusqlite::Result<_>>()?)
}

/// The first hour, or minute, that starts after the minute with this number.
pub fn next(db: &Connection, hourly: bool, after: u64) -> Result<Option<Stored>> {
    let rest = "hourly = ? AND first_number > ? ORDER BY first_number LIMIT 1";
    Ok(periods(db, rest, (hourly, Wide(after)))?.pop())
}

pub fn newest(db: &Connection, hourly: bool) -> Result<Option<Stored>> {
    let rest = "hourly = ? ORDER BY first_number DESC LIMIT 1";
    Ok(periods(db, rest, [hourly])?.pop())
}
