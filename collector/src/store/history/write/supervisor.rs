//! Keeps a sound database open, whatever other programs do to its files.
//!
//! The files are watched by their stamps alone, so a quiet collector reads and writes nothing.
//! After a change that was not its own, it opens the database again and checks every page.

use std::fs;
use std::io::{self, ErrorKind, Write};
use std::os::unix::ffi::OsStrExt;
use std::path::{self, PathBuf};

use cmdstat_protocol::snapshot::{Collector, Outage};
use rusqlite::{ErrorCode, ffi};

use super::database::Database;
use crate::store::files::temporary_prefix;
use crate::store::history::open::{Head, Open};
use crate::store::history::position::Position;
use crate::store::history::sample::Wide;
use crate::store::history::schema::{self, Error, Result};
use crate::store::history::{self, Settings};
use crate::store::{Store, literals, notices};
use crate::sys::message::say;

/// A larger database is checked by the history thread, so that it does not delay the start.
const CHECKED_AT_ONCE: u64 = 16 << 20;

pub struct Supervisor {
    store: Store,
    settings: Settings,
    path: PathBuf,
    database: Option<Database>,
    /// The open database's pages have yet to be checked.
    unchecked: bool,
    /// Another program changed the files, and nothing has been said of it yet.
    changed: bool,
    position: Option<Position>,
    /// The outage before this start, until the database has it.
    outage: Option<Outage>,
    keep_literals: bool,
}

impl Supervisor {
    pub fn new(store: Store, settings: Settings, collector: &Collector) -> Self {
        let [path, ..] = schema::files(&store.dir);
        store.sweep_for(&path);
        store.sweep_for(&store.dir.history_position());
        Self {
            position: Position::read(&store.dir),
            store,
            settings,
            path,
            database: None,
            unchecked: false,
            changed: false,
            outage: collector.outages.last().cloned(),
            keep_literals: collector.keep_literals,
        }
    }

    /// Whether [`inspect`](Self::inspect) has anything to do.
    pub fn is_due(&self) -> bool {
        self.unchecked || self.database.as_ref().is_none_or(Database::was_changed)
    }

    /// As [`run`](Self::run), but it first checks a database of any size.
    pub fn inspect(
        &mut self,
        now_ns: u64,
        work: impl Fn(&mut Database) -> Result<()>,
    ) -> Result<()> {
        self.run_checking(u64::MAX, now_ns, work)
    }

    /// Works on the database. If that is damaged, it works on a new one that begins at `now_ns`.
    pub fn run<T>(&mut self, now_ns: u64, work: impl Fn(&mut Database) -> Result<T>) -> Result<T> {
        self.run_checking(CHECKED_AT_ONCE, now_ns, work)
    }

    fn run_checking<T>(
        &mut self,
        max_checked: u64,
        now_ns: u64,
        work: impl Fn(&mut Database) -> Result<T>,
    ) -> Result<T> {
        self.store.fence()?;
        match self.try_run(max_checked, now_ns, &work) {
            Err(error) if error.is_damage() => {
                self.database = None;
                self.store.fence()?;
                let aside = Database::set_aside(&self.store.dir)?;
                let aside = aside.display();
                self.begin_anew(&format!("cannot be used: {error}; it is kept as {aside}"));
                self.try_run(max_checked, now_ns, &work)
            }
            outcome => outcome,
        }
    }

    fn try_run<T>(
        &mut self,
        max_checked: u64,
        now_ns: u64,
        work: impl Fn(&mut Database) -> Result<T>,
    ) -> Result<T> {
        self.close_if_changed()?;
        let mut database = match self.database.take() {
            Some(database) => database,
            None => self.open(now_ns)?,
        };
        if self.unchecked && database.bytes("page_count")? <= max_checked {
            self.check(&database)?;
        }
        let outcome = work(&mut database);
        database.restamp();
        self.save_position(&database);
        // A log that was cut during our own write shows only in this way.
        let is_cut = matches!(&outcome, Err(Error::Sqlite(error))
            if error.sqlite_error().is_some_and(|cause| cause.extended_code.get() == ffi::SQLITE_IOERR_SHORT_READ));
        self.database = (!is_cut).then_some(database);
        outcome
    }

    /// Closes a database whose files were changed. One that was only removed is copied back first.
    fn close_if_changed(&mut self) -> Result<()> {
        let Some(database) = self
            .database
            .as_ref()
            .filter(|database| database.was_changed())
        else {
            return Ok(());
        };
        if self.path.exists() || !database.is_intact() {
            (self.database, self.changed) = (None, true);
            return Ok(());
        }
        let copy = tempfile::Builder::new()
            .prefix(&temporary_prefix(&self.path))
            .tempfile_in(path::absolute(self.store.dir.path())?)
            // Keep only the kind: the message names the temporary file, and so differs every time.
            .map_err(|error| io::Error::from(error.kind()))?
            .into_temp_path();
        let copied = database.execute("VACUUM INTO CAST(? AS TEXT)", [copy.as_os_str().as_bytes()]);
        match copied.map_err(Error::from) {
            Ok(_) => {}
            // Only closing the removed file frees its room.
            Err(error) if error.is_damage() || is_full(&error) => {
                self.database = None;
                return Ok(());
            }
            Err(error) => return Err(error),
        }
        self.store.fence()?;
        for stale in &schema::files(&self.store.dir)[1..] {
            let _ = fs::remove_file(stale);
        }
        copy.persist(&self.path).map_err(io::Error::from)?;
        self.database = None;
        self.post("was removed, and has been put back whole");
        Ok(())
    }

    fn open(&mut self, now_ns: u64) -> Result<Database> {
        let is_missing =
            (self.path.metadata()).is_err_and(|error| error.kind() == ErrorKind::NotFound);
        if is_missing && self.position.is_some() {
            self.begin_anew("was removed");
        }
        let mut database =
            Database::open(&self.store, &self.settings, now_ns, self.position.is_some())?;
        self.unchecked = true;
        if let Some(outage) = &self.outage {
            database.add_outage(outage)?;
        }
        self.outage = None;
        if let Some(known) = self.position.clone() {
            let found = Position::of(&database)?;
            if let Some(loss) = known.loss(&found) {
                schema::check_pages(&database)?;
                self.skip_to(&database, &found, &known)?;
                self.post(&format!("{loss}; their events count as unrecorded"));
            } else if found.id != known.id {
                self.post("was replaced by another history, which goes on");
            }
        }
        database.restamp();
        self.save_position(&database);
        Ok(database)
    }

    /// Stands in for lost periods with an empty one that has the last of their numbers, so that
    /// no number that may have been shipped is used again.
    fn skip_to(&self, database: &Database, found: &Position, known: &Position) -> Result<()> {
        let Some(span) = known.span else {
            return schema::set(database, "last_number", Wide(known.last_number));
        };
        schema::set(database, "last_number", Wide(known.last_number - 1))?;
        let mut head = Head {
            token: getrandom::u64().unwrap_or(span.end_ns) as i64,
            span,
            mark: known.mark,
            ..Head::default()
        };
        let change = found.mark.change_to(&known.mark);
        head.gaps.unrecorded = change.calls;
        head.add_loss(change);
        database.store(&Open::new(head, self.settings.limits), &Default::default())
    }

    fn check(&mut self, database: &Database) -> Result<()> {
        schema::check_pages(database)?;
        // The database may be older than the marker, or have come from elsewhere.
        if !self.store.dir.literals().exists() && history::literals::are_in(database)? {
            literals::at_start(&self.store, true, self.keep_literals);
        }
        self.unchecked = false;
        if std::mem::take(&mut self.changed) {
            let path = self.path.display();
            say!("another program changed the files of {path}; it has been checked, and is sound");
        }
        Ok(())
    }

    fn save_position(&mut self, database: &Database) {
        let (path, Ok(now)) = (self.store.dir.history_position(), Position::of(database)) else {
            return;
        };
        if self.position.as_ref() != Some(&now) || !path.exists() {
            // One that is out of date is behind the database, which raises no alarm.
            let _ = (self.store).replace(&path, |file| file.write_all(&serde_json::to_vec(&now)?));
        }
        self.position = Some(now);
    }

    fn begin_anew(&mut self, why: &str) {
        self.position = None;
        let _ = fs::remove_file(self.store.dir.history_position());
        self.post(&format!("{why}, and history begins anew"));
    }

    fn post(&mut self, what: &str) {
        self.changed = false;
        notices::post(&self.store, &format!("{} {what}", self.path.display()));
    }
}

fn is_full(error: &Error) -> bool {
    matches!(error, Error::Sqlite(error) if error.sqlite_error_code() == Some(ErrorCode::DiskFull))
}
