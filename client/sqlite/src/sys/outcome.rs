//! Whether a statement failed.
//!
//! SQLite calls the tracer before it makes a statement's result code public, and the host's next
//! call erases it. `sqlite3_reset` would return it, but would call the tracer again, and the error
//! log is the host's. So the code is read from the statement's private struct. Its offset there is
//! never assumed: statements with known results must show it, or else no failure is reported.

use std::cell::Cell;
use std::ffi::{CStr, c_int};
use std::ptr;
use std::sync::atomic::{AtomicUsize, Ordering};

use super::api::{Api, Handle, OK};

/// How a run ended.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Outcome {
    Done,
    /// The schema has changed, so SQLite prepares the statement again and starts over.
    Retry,
    Failed(&'static str),
}

/// The primary result codes, from 1.
const NAMES: [&str; 26] = [
    "SQLITE_ERROR",
    "SQLITE_INTERNAL",
    "SQLITE_PERM",
    "SQLITE_ABORT",
    "SQLITE_BUSY",
    "SQLITE_LOCKED",
    "SQLITE_NOMEM",
    "SQLITE_READONLY",
    "SQLITE_INTERRUPT",
    "SQLITE_IOERR",
    "SQLITE_CORRUPT",
    "SQLITE_NOTFOUND",
    "SQLITE_FULL",
    "SQLITE_CANTOPEN",
    "SQLITE_PROTOCOL",
    "SQLITE_EMPTY",
    "SQLITE_SCHEMA",
    "SQLITE_TOOBIG",
    "SQLITE_CONSTRAINT",
    "SQLITE_MISMATCH",
    "SQLITE_MISUSE",
    "SQLITE_NOLFS",
    "SQLITE_AUTH",
    "SQLITE_FORMAT",
    "SQLITE_RANGE",
    "SQLITE_NOTADB",
];
const SCHEMA: usize = 17;

/// Statements that change nothing, and their result codes.
const PROBES: [(&CStr, c_int); 3] = [
    (c"SELECT 1 WHERE 0", OK),
    (c"SELECT zeroblob(9223372036854775807)", 18),
    (c"SELECT 1 LIMIT 'x'", 20),
];
/// The code is sought among the integers that follow the struct's first four pointers.
const FIRST_CANDIDATE: usize = 4 * size_of::<Handle>();
const CANDIDATES: usize = 8;
const UNKNOWN: usize = usize::MAX;

thread_local! {
    static PROBING: Cell<bool> = const { Cell::new(false) };
}

/// Whether the connection that this thread is opening is the probe's own.
pub(super) fn probing() -> bool {
    PROBING.get()
}

/// The offset of the result code in a statement's struct, or 0 if it was not found.
#[derive(Clone, Copy)]
pub(super) struct ResultCodeOffset(usize);

impl ResultCodeOffset {
    pub fn find(api: Api) -> Self {
        // A process can hold several builds of SQLite, so the answer is kept with its version.
        static FOUND: AtomicUsize = AtomicUsize::new(UNKNOWN);
        // SAFETY: every version has the routine.
        let version = unsafe { api.libversion_number() } as usize;
        let found = FOUND.load(Ordering::Relaxed);
        if found >> 8 == version {
            return Self(found & 0xff);
        }
        PROBING.set(true);
        let offset = probe(api).unwrap_or(0);
        PROBING.set(false);
        FOUND.store(version << 8 | offset, Ordering::Relaxed);
        Self(offset)
    }

    /// # Safety
    /// The statement exists.
    pub unsafe fn read(self, statement: Handle) -> Outcome {
        let code = match self.0 {
            0 => OK,
            // SAFETY: the probe found an integer there.
            offset => unsafe { integer(statement, offset) },
        };
        match code as usize & 0xff {
            SCHEMA => Outcome::Retry,
            code @ 1..=26 => Outcome::Failed(NAMES[code - 1]),
            _ => Outcome::Done,
        }
    }
}

unsafe fn integer(statement: Handle, offset: usize) -> c_int {
    // SAFETY: the struct is hundreds of bytes long, and the offsets are under 64.
    unsafe { statement.byte_add(offset).cast::<c_int>().read_volatile() }
}

/// The offset at which every probe left its result code, if there is exactly one.
fn probe(api: Api) -> Option<usize> {
    let mut offsets: Vec<_> = (0..CANDIDATES)
        .map(|at| FIRST_CANDIDATE + at * size_of::<c_int>())
        .collect();
    let (mut db, mut statement) = (ptr::null_mut(), ptr::null_mut());
    // SAFETY: the connection and its statements are made, used and freed here. SQLite refuses
    // a connection that did not open, and ignores a null statement.
    unsafe {
        api.open(c":memory:".as_ptr(), &mut db);
        for (sql, code) in PROBES {
            if api.prepare_v2(db, sql.as_ptr(), -1, &mut statement, ptr::null_mut()) != OK {
                offsets.clear();
                break;
            }
            api.step(statement);
            offsets.retain(|&offset| integer(statement, offset) == code);
            api.finalize(statement);
        }
        api.close(db);
    }
    offsets.pop().filter(|_| offsets.is_empty())
}
