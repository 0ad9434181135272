//! Turns a connection's trace into events and activity.

use std::env;
use std::os::unix::ffi::OsStrExt;
use std::time::{Duration, Instant};

use cmdstat_client::{Activity, Backend, Client, Dialect, Event, Labels, State};

use crate::sys::{Database, Outcome, Statement, StatementId};

/// A statement between its first step and its end.
struct Run {
    id: StatementId,
    began: Instant,
    /// A function or a virtual table runs it, within a step of another statement.
    nested: bool,
    /// SQLite is preparing it again. If that fails, no callback says so.
    retrying: bool,
    rows: u64,
    /// The connection's count of changes, and the statement's counters, when the run began.
    total_changes: u32,
    counters: [(&'static str, u32); 4],
}

pub struct Connection {
    backend: Backend,
    /// Oldest first. There are several when the host runs statements while it reads another's rows.
    runs: Vec<Run>,
    transaction_began: Option<Instant>,
}

impl Connection {
    pub fn new(client: &Client, database: &Database) -> Self {
        let file = database.path().rsplit(|&byte| byte == b'/').next();
        let program = env::current_exe().unwrap_or_default();
        let labels = Labels::new()
            .dialect(Dialect::Sqlite)
            .service(
                env::var_os("CMDSTAT_SERVICE")
                    .unwrap_or_default()
                    .as_bytes(),
            )
            .database(file.filter(|name| !name.is_empty()).unwrap_or(b":memory:"))
            .application(program.file_name().unwrap_or_default().as_bytes());
        Self {
            backend: client.backend(labels),
            runs: Vec::new(),
            transaction_began: None,
        }
    }

    /// Forgets what was running, for a tracer that was removed and so has missed its end.
    pub fn forget_runs(&mut self, database: &Database) {
        self.runs.clear();
        self.transaction_began = database.in_transaction().then(Instant::now);
        self.update_activity(database, b"");
    }

    fn position(&self, statement: Statement<'_>) -> Option<usize> {
        self.runs.iter().rposition(|run| run.id == statement.id())
    }

    /// SQLite says that a statement, or a trigger or foreign-key action of one, begins. `trace`
    /// is the statement's text, the same after `-- ` if it is nested, or a comment on the trigger.
    pub fn begin(&mut self, database: &Database, statement: Statement<'_>, trace: &[u8]) {
        let sql = statement.sql();
        let nested = trace != sql;
        if nested && trace.strip_prefix(b"-- ") != Some(sql) {
            return;
        }
        match self.position(statement) {
            Some(at) if self.runs[at].retrying => drop(self.runs.remove(at)),
            Some(_) => return,
            None => {}
        }
        if !nested {
            // SQLite omits the end of some runs. Drop those, or the list would grow.
            (self.runs).retain(|run| database.running(run.id).is_some());
            self.set_activity(State::Active, sql, Duration::ZERO);
        }
        self.runs.push(Run {
            id: statement.id(),
            nested,
            retrying: false,
            rows: 0,
            total_changes: database.total_changes(),
            counters: statement.counters(),
            began: Instant::now(),
        });
    }

    pub fn row(&mut self, statement: Statement<'_>) {
        if let Some(at) = self.position(statement) {
            self.runs[at].rows += 1;
            self.runs[at].retrying = false;
        }
    }

    /// `sqlite_time` is SQLite's own time for the statement, in whole milliseconds.
    pub fn end(&mut self, database: &Database, statement: Statement<'_>, sqlite_time: Duration) {
        let ended = Instant::now();
        let (position, outcome) = (self.position(statement), statement.outcome());
        if outcome == Outcome::Retry {
            position.inspect(|&at| self.runs[at].retrying = true);
            return;
        }
        // SQLite traces no beginning for EXPLAIN, or for the statement that loads the extension.
        let run = position.map(|at| self.runs.remove(at));
        let (sql, mut counters) = (statement.sql(), [("", 0); 4]);
        let mut event = match &run {
            Some(run) => Event::new(sql, ended - run.began)
                .rows(run.rows(database, statement))
                .counters(run.counter_deltas(statement, &mut counters))
                .nested(run.nested),
            None => Event::new(sql, sqlite_time),
        };
        if let Outcome::Failed(code) = outcome {
            event = event.error(code);
        }

        if !run.as_ref().is_some_and(|run| run.nested) {
            let began = (self.transaction_began).unwrap_or(run.map_or(ended, |run| run.began));
            self.transaction_began = database.in_transaction().then_some(began);
            self.update_activity(database, sql);
        }
        // Last, so that a quiet process, which sends an event at once, does not send it as running.
        self.backend.record(event);
    }

    /// Shows the newest statement that is still open, or else that the connection is idle.
    fn update_activity(&self, database: &Database, last: &[u8]) {
        let mut open = self.runs.iter().rev().filter(|run| !run.nested);
        match open.find_map(|run| Some((database.running(run.id)?, run.began))) {
            Some((statement, began)) => {
                self.set_activity(State::Active, statement.sql(), began.elapsed())
            }
            None if self.transaction_began.is_some() => {
                self.set_activity(State::IdleInTransaction, last, Duration::ZERO);
            }
            None => self.set_activity(State::Idle, b"", Duration::ZERO),
        }
    }

    fn set_activity(&self, state: State, sql: &[u8], running: Duration) {
        let mut activity = Activity::new(state).command(sql).running_for(running);
        if let Some(began) = self.transaction_began {
            activity = activity.in_transaction_for(began.elapsed());
        }
        self.backend.set_activity(activity);
    }
}

impl Run {
    fn rows(&self, database: &Database, statement: Statement<'_>) -> u64 {
        // Any statement but an INSERT, UPDATE or DELETE leaves `changes` as it found it.
        let changed = database.total_changes() != self.total_changes && statement.only_writes();
        // CREATE VIRTUAL TABLE may insert into its shadow tables, which are not its rows.
        match changed && !is_create(statement.sql()) {
            true => database.changes().into(),
            false => self.rows,
        }
    }

    /// What this run added to each counter that it changed.
    fn counter_deltas<'a>(
        &self,
        statement: Statement<'_>,
        buffer: &'a mut [(&'static str, u64); 4],
    ) -> &'a [(&'a str, u64)] {
        let mut len = 0;
        for ((name, after), (_, before)) in statement.counters().into_iter().zip(self.counters) {
            if after != before {
                // A sum that has fallen was reset by the host, or has wrapped.
                buffer[len] = (name, after.checked_sub(before).unwrap_or(after).into());
                len += 1;
            }
        }
        &buffer[..len]
    }
}

/// Whether the statement's first word, after any comments, is CREATE.
fn is_create(mut sql: &[u8]) -> bool {
    loop {
        let (rest, end): (_, &[u8]) = match sql.trim_ascii_start() {
            [b'-', b'-', rest @ ..] => (rest, b"\n"),
            [b'/', b'*', rest @ ..] => (rest, b"*/"),
            rest => {
                return (rest.get(..6)).is_some_and(|word| word.eq_ignore_ascii_case(b"create"));
            }
        };
        let found = rest.windows(end.len()).position(|window| window == end);
        sql = found.map_or(&[], |at| &rest[at + end.len()..]);
    }
}
