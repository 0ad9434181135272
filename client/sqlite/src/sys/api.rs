//! The routines that SQLite hands to an extension, as `sqlite3ext.h` declares them.

use std::ffi::{c_char, c_int, c_uint, c_void};

pub const OK: c_int = 0;
pub const ERROR: c_int = 1;
pub const BUSY: c_int = 5;

/// A `sqlite3 *`, `sqlite3_stmt *` or other handle.
pub type Handle = *mut c_void;
pub type Trace = unsafe extern "C" fn(c_uint, Handle, Handle, Handle) -> c_int;
pub type Function = unsafe extern "C" fn(Handle, c_int, *mut Handle);
pub type Destructor = unsafe extern "C" fn(Handle);
pub type EntryPoint = unsafe extern "C" fn(Handle, *mut *mut c_char, Api) -> c_int;

/// A `sqlite3_api_routines *`: a table that only ever grows at its end, and is never freed.
#[repr(transparent)]
#[derive(Clone, Copy)]
pub struct Api(*const *const c_void);

macro_rules! routines {
    ($($position:literal $name:ident($($argument:ident: $type:ty),*) -> $result:ty;)*) => {
        #[allow(clippy::too_many_arguments)]
        impl Api {$(
            /// # Safety
            /// That of SQLite's routine, and this SQLite is new enough to have it.
            pub unsafe fn $name(self, $($argument: $type),*) -> $result {
                type Routine = unsafe extern "C" fn($($type),*) -> $result;
                // SAFETY: the table has a routine of this type at this position.
                unsafe { self.0.add($position).cast::<Routine>().read()($($argument),*) }
            }
        )*}
    };
}

routines! {
    15 changes(db: Handle) -> c_int;
    16 close(db: Handle) -> c_int;
    22 column_count(statement: Handle) -> c_int;
    57 finalize(statement: Handle) -> c_int;
    60 get_autocommit(db: Handle) -> c_int;
    67 libversion_number() -> c_int;
    68 malloc(size: c_int) -> *mut c_char;
    70 open(path: *const c_char, db: *mut Handle) -> c_int;
    94 step(statement: Handle) -> c_int;
    97 total_changes(db: Handle) -> c_int;
    101 user_data(context: Handle) -> Handle;
    116 prepare_v2(
        db: Handle, sql: *const c_char, len: c_int, statement: *mut Handle, tail: *mut *const c_char
    ) -> c_int;
    152 next_stmt(db: Handle, statement: Handle) -> Handle;
    153 sql(statement: Handle) -> *const c_char;
    162 create_function_v2(
        db: Handle, name: *const c_char, arguments: c_int, flags: c_int, data: Handle,
        function: Function, step: Handle, finish: Handle, destroy: Option<Destructor>
    ) -> c_int;
    170 stmt_status(statement: Handle, counter: c_int, reset: c_int) -> c_int;
    180 db_filename(db: Handle, schema: *const c_char) -> *const c_char;
    184 stmt_busy(statement: Handle) -> c_int;
    185 stmt_readonly(statement: Handle) -> c_int;
    192 auto_extension(entry: EntryPoint) -> c_int;
    214 trace_v2(db: Handle, events: c_uint, callback: Trace, data: Handle) -> c_int;
}

impl Api {
    /// Whether `trace_v2` exists. A build of SQLite without tracing leaves it null.
    pub fn can_trace(self) -> bool {
        // SAFETY: every version has the first routine, and from 3.14 on the table is that long.
        unsafe { self.libversion_number() >= 3_014_000 && !self.0.add(214).read().is_null() }
    }
}
