//! A connection and its statements, as they can be used within one of its callbacks.

use std::ffi::{CStr, c_char};
use std::{iter, ptr};

use super::api::{Api, Handle};
use super::outcome::{Outcome, ResultCodeOffset};

/// The counters of `sqlite3_stmt_status`, which are numbered from 1.
const COUNTERS: [&str; 4] = ["fullscan_steps", "sorts", "autoindex_rows", "vm_steps"];

pub struct Database {
    api: Api,
    handle: Handle,
    result_code: ResultCodeOffset,
}

#[derive(Clone, Copy)]
pub struct Statement<'a> {
    database: &'a Database,
    handle: Handle,
}

/// Names a statement that may since have been finalised.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct StatementId(Handle);

pub(super) unsafe fn bytes<'a>(text: *const c_char) -> &'a [u8] {
    match text.is_null() {
        true => &[],
        // SAFETY: the caller has it from SQLite, whose texts end with a NUL.
        false => unsafe { CStr::from_ptr(text) }.to_bytes(),
    }
}

impl Database {
    /// # Safety
    /// The result is used only within calls from this connection.
    pub(super) unsafe fn new(api: Api, handle: Handle) -> Self {
        let result_code = ResultCodeOffset::find(api);
        Self {
            api,
            handle,
            result_code,
        }
    }

    /// # Safety
    /// It is a statement of this connection, and outlives the borrow.
    pub(super) unsafe fn statement(&self, handle: Handle) -> Statement<'_> {
        Statement {
            database: self,
            handle,
        }
    }

    /// The main database's file; empty for a database in memory.
    pub fn path(&self) -> &[u8] {
        // SAFETY: the connection is open, and keeps the name until it closes.
        unsafe { bytes(self.api.db_filename(self.handle, c"main".as_ptr())) }
    }

    pub fn in_transaction(&self) -> bool {
        // SAFETY: the connection is open.
        unsafe { self.api.get_autocommit(self.handle) == 0 }
    }

    /// The rows that the last INSERT, UPDATE or DELETE changed itself.
    pub fn changes(&self) -> u32 {
        // SAFETY: the connection is open.
        unsafe { self.api.changes(self.handle) as u32 }
    }

    /// The rows that the connection has changed since it opened. The count wraps around.
    pub fn total_changes(&self) -> u32 {
        // SAFETY: the connection is open.
        unsafe { self.api.total_changes(self.handle) as u32 }
    }

    /// The statement, if it still exists and is in the middle of a run.
    pub fn running(&self, id: StatementId) -> Option<Statement<'_>> {
        // SAFETY: each handle is one that SQLite has just listed, or null for the first.
        unsafe {
            let after = |&handle: &Handle| {
                Some(self.api.next_stmt(self.handle, handle)).filter(|next| !next.is_null())
            };
            let found =
                iter::successors(after(&ptr::null_mut()), after).find(|&handle| handle == id.0)?;
            (self.api.stmt_busy(found) != 0).then(|| self.statement(found))
        }
    }
}

impl<'a> Statement<'a> {
    pub fn id(self) -> StatementId {
        StatementId(self.handle)
    }

    pub fn sql(self) -> &'a [u8] {
        // SAFETY: the statement exists, and keeps its text.
        unsafe { bytes(self.database.api.sql(self.handle)) }
    }

    /// Whether the statement writes, and returns no columns.
    pub fn only_writes(self) -> bool {
        let api = self.database.api;
        // SAFETY: the statement exists.
        unsafe { api.column_count(self.handle) == 0 && api.stmt_readonly(self.handle) == 0 }
    }

    /// The statement's counters, summed over all its runs; they wrap around. They are not reset,
    /// since the host may read them too.
    pub fn counters(self) -> [(&'static str, u32); COUNTERS.len()] {
        std::array::from_fn(|at| {
            // SAFETY: the statement exists.
            let sum = unsafe { self.database.api.stmt_status(self.handle, at as i32 + 1, 0) };
            (COUNTERS[at], sum as u32)
        })
    }

    /// How its run has ended.
    pub fn outcome(self) -> Outcome {
        // SAFETY: the statement exists.
        unsafe { self.database.result_code.read(self.handle) }
    }
}
