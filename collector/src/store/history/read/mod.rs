//! Reads history: a [window](History::window) as groups, a [series](History::series) over
//! time, and [the next finished period](History::next) after a cursor.
//!
//! A [`History`] shows one instant, and holds a read transaction for it. That delays nobody, but
//! the database's log grows meanwhile: open one for each request, and drop it before anything
//! that can block, such as printing or sending. Nothing here writes to any file.
//!
//! Times are nanoseconds since 1970, on the collector's clock.

mod cursor;
mod series;
mod window;

use std::fs::File;
use std::io::{BufReader, ErrorKind};
use std::path::{self, Path, PathBuf};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, anyhow, bail};
use cmdstat_protocol::snapshot::Incidents;
use rusqlite::{Connection, OpenFlags};

pub use cursor::{Cursor, Finished, Gap, NextPeriod};
pub use series::Series;
pub use window::Window;

use super::open::{self, Head, Open};
use super::position::Position;
use super::schema::{self, Result};
use super::{Change, Watermark, incidents};
use crate::model::{Limits, Range, Status};
use crate::store::dir::{Dir, Liveness};
use crate::sys::clock::Now;

/// What a reader holds of one window. The rest is in `other`, and counted as folded.
pub const READER_LIMITS: Limits = Limits {
    groups: 200_000,
    bytes: 512 << 20,
};
/// How long a reader waits for history to take in the snapshot that it has seen. A large period
/// takes up to three seconds to store, and what waited for that is taken with the next snapshot.
const CATCH_UP: Duration = Duration::from_millis(3500);

/// There is no history in the directory. Find it with `anyhow::Error::is`, to do without.
#[derive(Debug, thiserror::Error)]
#[error("no history in {0}: a collector records it unless it runs with --no-history")]
pub struct Absent(PathBuf);

/// Why the collector on `dir` cannot store periods, without opening its database.
pub fn write_error(dir: &Dir) -> Option<String> {
    let mut file = BufReader::new(File::open(open::path(dir)).ok()?);
    Head::read(&mut file).ok()?.error
}

/// A collector's history at one instant.
pub struct History {
    db: Connection,
    path: PathBuf,
    /// The period that is not in the database yet.
    open: Option<Open>,
    /// When the snapshot was taken that history was opened for.
    taken_ns: u64,
    /// The present if the collector is live, else just after its last snapshot.
    ends_ns: u64,
    /// What the snapshot has and history lacks.
    behind: Change,
    /// Damage that leaves the rest readable.
    damage: Vec<String>,
}

impl History {
    /// History up to `latest` at least, which is the snapshot just read from `dir`. The collector
    /// records a snapshot just after it has published it, so this may wait a moment.
    pub fn open(dir: &Dir, latest: &Status) -> anyhow::Result<Self> {
        let live = dir
            .lock_state()
            .is_ok_and(|lock_state| lock_state.liveness == Liveness::Live);
        let (wanted, deadline) = (Watermark::of(latest), Instant::now() + CATCH_UP);
        loop {
            // In this order, a period that ends in between is seen twice rather than not at all.
            let path = open::path(dir);
            let mut damage = None;
            let open = match Open::read(&path, READER_LIMITS, true) {
                // A power cut can leave it in pieces; what it held then counts as unrecorded.
                Err(error) if open::is_damage(&error) => {
                    damage = Some(format!("{} is damaged: {error}", path.display()));
                    None
                }
                other => other.with_context(|| format!("cannot read {}", path.display()))?,
            };
            let mut history = Self::finished(dir)?;
            history.damage.extend(damage);
            let mark = history.adopt_open_period(open);
            let mark = history.explain(mark)?.unwrap_or_default();
            let same_process = mark.started_ns == wanted.started_ns;
            let caught_up = (same_process && mark.taken_ns >= wanted.taken_ns)
                || mark.within(&wanted) == (wanted.calls, wanted.lost);
            if caught_up || !live || !same_process || Instant::now() >= deadline {
                if !caught_up {
                    history.behind = mark.change_to(&wanted);
                }
                history.taken_ns = wanted.taken_ns;
                let present = if live { Now::read().wall } else { 0 };
                history.ends_ns = present.max(wanted.taken_ns.max(mark.taken_ns) + 1);
                return Ok(history);
            }
            drop(history);
            thread::sleep(Duration::from_millis(25));
        }
    }

    /// Only the periods that have ended, which is all that [`next`](Self::next) needs.
    pub fn finished(dir: &Dir) -> anyhow::Result<Self> {
        let [path, log, index] = schema::files(dir);
        let unreadable = || format!("cannot read {}", path.display());
        // Read first, so that it is not ahead of the database that is seen.
        let known = Position::read(dir);
        // SQLite would not say why it cannot open the file.
        if let Err(error) = path.metadata() {
            match error.kind() {
                ErrorKind::NotFound if known.is_some() => {
                    bail!(
                        "{} has been removed; a collector begins it anew",
                        path.display()
                    )
                }
                ErrorKind::NotFound => bail!(Absent(dir.path().into())),
                _ => return Err(error).with_context(unreadable),
            }
        }
        let connect = || -> Result<_> {
            if schema::is_emptied(dir) {
                return Err(schema::Error::Emptied);
            }
            // Without these two, no collector has it open, and SQLite would want to make them.
            let how = match log.exists() && index.exists() {
                true => "readonly_shm=1",
                false => "immutable=1",
            };
            let bytes = path::absolute(&path)?.into_os_string().into_encoded_bytes();
            let escaped: String = bytes.iter().map(|byte| format!("%{byte:02x}")).collect();
            let flags = OpenFlags::SQLITE_OPEN_READ_ONLY
                | OpenFlags::SQLITE_OPEN_URI
                | OpenFlags::SQLITE_OPEN_NO_MUTEX;
            let opened = Connection::open_with_flags(format!("file:{escaped}?{how}"), flags);
            let db = opened.map_err(|error| match File::open(&path) {
                Ok(_) => schema::Error::from(error),
                Err(cause) => cause.into(),
            })?;
            db.execute_batch("PRAGMA temp_store = MEMORY; BEGIN")?;
            let ready = schema::check(&db)?;
            let loss = match &known {
                Some(_) if !ready => return Err(schema::Error::Emptied),
                Some(known) => known.loss(&Position::of(&db)?),
                None => None,
            };
            schema::add_temporary_parts(&db)?;
            Ok(ready.then_some((db, loss)))
        };
        let connected = connect().map_err(|error| explain(&path, error))?;
        let (db, loss) = connected.ok_or_else(|| Absent(dir.path().into()))?;
        Ok(Self {
            db,
            damage: Vec::from_iter(loss.map(|loss| format!("{} {loss}", path.display()))),
            path,
            open: None,
            taken_ns: 0,
            ends_ns: Now::read().wall,
            behind: Change::default(),
        })
    }

    /// Keeps the open period unless the database has it, and returns how far history has got.
    fn adopt_open_period(&mut self, open: Option<Open>) -> Result<Option<Watermark>> {
        match open {
            Some(open) if !schema::holds(&self.db, open.head.token)? => {
                Ok(Some(self.open.insert(open).head.mark))
            }
            _ => schema::mark(&self.db),
        }
    }

    /// The times between which history can know anything.
    pub fn extent(&self) -> anyhow::Result<Range> {
        self.explain(self.bounds())
    }

    fn bounds(&self) -> Result<Range> {
        let begins_ns = schema::number(&self.db, "begins_ns")?;
        let open_ns = self.open.as_ref().map(|open| open.head.span.first_ns);
        Ok(Range {
            since_ns: begins_ns.min(open_ns.unwrap_or(u64::MAX)).min(self.ends_ns),
            until_ns: self.ends_ns,
        })
    }

    /// Those that reach into a range, as far as they have been stored.
    pub fn incidents(&self, range: Range) -> anyhow::Result<Incidents> {
        self.explain(incidents::within(&self.db, range))
    }

    /// Why the collector cannot store periods now. The open one then grows longer.
    pub fn write_error(&self) -> Option<&str> {
        self.open.as_ref()?.head.error.as_deref()
    }

    /// What is wrong with the files, where the rest of history can still be read.
    pub fn damage(&self) -> &[String] {
        &self.damage
    }

    fn explain<T>(&self, result: Result<T>) -> anyhow::Result<T> {
        result.map_err(|error| explain(&self.path, error))
    }
}

fn explain(path: &Path, error: schema::Error) -> anyhow::Error {
    let path = path.display();
    match error.is_damage() {
        true => anyhow!(
            "cannot read {path}: {error}; a collector sets a damaged file aside, and begins anew"
        ),
        false => anyhow!(error).context(format!("cannot read {path}")),
    }
}
