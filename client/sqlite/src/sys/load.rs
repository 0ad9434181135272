//! The entry points, and the callbacks that they install.

use std::cell::Cell;
use std::ffi::{CStr, c_char, c_int, c_uint};
use std::panic::{self, AssertUnwindSafe};
use std::ptr;
use std::time::Duration;

use cmdstat_client::Client;

use super::api::{Api, BUSY, Destructor, ERROR, Function, Handle, OK};
use super::handles::{Database, bytes};
use super::{client, outcome};
use crate::connection::Connection;

const TRACE_STATEMENT: c_uint = 1;
const TRACE_PROFILE: c_uint = 2;
const TRACE_ROW: c_uint = 4;
const UTF8: c_int = 1;
/// Forbids a function in triggers and views, so that an untrusted database file cannot call it.
const DIRECT_ONLY: c_int = 0x80000;

/// What the tracer keeps for one connection.
struct TraceState {
    database: Database,
    connection: Connection,
}

/// A search for the state that an earlier load left on a connection.
#[derive(Clone, Copy)]
struct Search {
    api: Api,
    /// The earlier load's `TraceState`, once its function has been called.
    found: Handle,
    /// The earlier load's tracer is still installed.
    still_traced: bool,
}

thread_local! {
    static SEARCH: Cell<Option<Search>> = const { Cell::new(None) };
}

/// Stops a panic before it reaches SQLite.
pub(super) fn catch_panic<T>(work: impl FnOnce() -> T) -> Option<T> {
    panic::catch_unwind(AssertUnwindSafe(work)).ok()
}

/// Reports this connection's statements. SQLite derives this function's name from the library's.
#[unsafe(no_mangle)]
unsafe extern "C" fn sqlite3_cmdstatsqlite_init(
    db: Handle,
    error: *mut *mut c_char,
    api: Api,
) -> c_int {
    if outcome::probing() {
        return OK;
    }
    // SAFETY: SQLite passes an open connection.
    let result = catch_panic(|| unsafe { attach(db, api) });
    let Err(reason) = result.unwrap_or_else(|| Err("a bug in the extension".into())) else {
        return OK;
    };
    let message = format!("cmdstat: {reason}\0");
    // SAFETY: the copy fills what was allocated, and SQLite frees it.
    unsafe {
        if let Some(error) = error.as_mut() {
            *error = api.malloc(message.len() as c_int);
            if !error.is_null() {
                ptr::copy_nonoverlapping(message.as_ptr().cast(), *error, message.len());
            }
        }
    }
    ERROR
}

/// Reports the statements of this connection, and of every one that the process opens from now on.
#[unsafe(no_mangle)]
unsafe extern "C" fn sqlite3_cmdstat_all_init(
    db: Handle,
    error: *mut *mut c_char,
    api: Api,
) -> c_int {
    // SAFETY: the arguments are SQLite's, and the library stays loaded.
    unsafe {
        match sqlite3_cmdstatsqlite_init(db, error, api) {
            OK => api.auto_extension(sqlite3_cmdstatsqlite_init),
            failure => failure,
        }
    }
}

unsafe fn attach(db: Handle, api: Api) -> Result<(), String> {
    if !api.can_trace() {
        return Err("it needs SQLite 3.14 or later, built with tracing".into());
    }
    let client = client::open().map_err(|error| error.to_string())?;
    // SAFETY: from here on only this connection's callbacks use `state`, one at a time.
    unsafe {
        let database = Database::new(api, db);
        let connection = Connection::new(client, &database);
        let state = Box::into_raw(Box::new(TraceState {
            database,
            connection,
        }))
        .cast();
        let define = |name: &CStr, function: Function, data, destroy: Option<Destructor>| {
            let (flags, none) = (UTF8 | DIRECT_ONLY, ptr::null_mut());
            api.create_function_v2(
                db,
                name.as_ptr(),
                0,
                flags,
                data,
                function,
                none,
                none,
                destroy,
            )
        };
        // A function owns the state, since only a function's data is freed when a connection has
        // really closed, after its last statement. A second load replaces it, and then the tracer.
        let state = match define(c"cmdstat (internal)", return_state, state, Some(release)) {
            OK => state,
            // It is there already, and a running statement keeps it from being replaced.
            BUSY => earlier_state(db, api)?,
            code => return Err(format!("SQLite refused a function, with code {code}")),
        };
        api.trace_v2(
            db,
            TRACE_STATEMENT | TRACE_PROFILE | TRACE_ROW,
            trace,
            state,
        );
        define(c"cmdstat_flush", flush, ptr::null_mut(), None);
    }
    Ok(())
}

/// The state of an earlier load, ready for the tracer to be installed again. SQLite hands a
/// function's data only to the function itself, so this runs a statement that calls it.
unsafe fn earlier_state(db: Handle, api: Api) -> Result<Handle, String> {
    SEARCH.set(Some(Search {
        api,
        found: ptr::null_mut(),
        still_traced: false,
    }));
    let (sql, mut statement) = (cr#"SELECT "cmdstat (internal)"()"#, ptr::null_mut());
    // SAFETY: the connection is open, and the statement is made, used and freed here.
    unsafe {
        if api.prepare_v2(db, sql.as_ptr(), -1, &mut statement, ptr::null_mut()) == OK {
            api.step(statement);
            api.finalize(statement);
        }
    }
    let search = SEARCH.take().filter(|search| !search.found.is_null());
    let search =
        search.ok_or("it cannot be loaded again while a statement runs: close any cursors")?;
    if !search.still_traced {
        // SAFETY: it is from `attach`, and no callback is using it.
        let state = unsafe { &mut *search.found.cast::<TraceState>() };
        state.connection.forget_runs(&state.database);
    }
    Ok(search.found)
}

/// The function that owns a connection's state. It tells a search under way where that is.
unsafe extern "C" fn return_state(context: Handle, _: c_int, _: *mut Handle) {
    SEARCH.set(SEARCH.get().map(|search| Search {
        // SAFETY: SQLite passes the context of this call.
        found: unsafe { search.api.user_data(context) },
        ..search
    }));
}

unsafe extern "C" fn trace(
    event: c_uint,
    state: Handle,
    statement: Handle,
    detail: Handle,
) -> c_int {
    // The search's own statement is not reported. Rows, the most frequent event, need no check:
    // those of a statement that has not begun are ignored.
    if event != TRACE_ROW
        && let Some(search) = SEARCH.get()
    {
        SEARCH.set(Some(Search {
            still_traced: true,
            ..search
        }));
        return OK;
    }
    // SAFETY: `state` is from `attach`, and nothing here makes SQLite call back. The statement
    // and the detail are as `sqlite3_trace_v2` documents them for each event.
    catch_panic(|| unsafe {
        let TraceState {
            database,
            connection,
        } = &mut *state.cast();
        let statement = database.statement(statement);
        match event {
            TRACE_ROW => connection.row(statement),
            TRACE_STATEMENT => connection.begin(database, statement, bytes(detail.cast())),
            TRACE_PROFILE => {
                let sqlite_time = detail.cast::<i64>().read().max(0) as u64;
                connection.end(database, statement, Duration::from_nanos(sqlite_time));
            }
            _ => {}
        }
    });
    OK
}

unsafe extern "C" fn flush(_: Handle, _: c_int, _: *mut Handle) {
    catch_panic(|| client::get().map(Client::flush));
}

unsafe extern "C" fn release(state: Handle) {
    // SAFETY: it is from `attach`, and SQLite calls this once.
    catch_panic(|| drop(unsafe { Box::from_raw(state.cast::<TraceState>()) }));
    // The process may leave by `_exit`, as a forked worker does. Long texts are left to the
    // client's thread and the exit handler, since `sqlite3_close` must not wait for their pacing.
    catch_panic(|| client::get().map(Client::try_flush));
}
