//! Opening and closing backends.

use std::cell::UnsafeCell;
use std::mem::offset_of;

use ::cmdstat_client::{Backend, Client, Labels, Syntax};

use crate::boundary::{
    SizePrefixed, catch_panic, cmdstat_text, from_handle, into_handle, with_handle,
};
use crate::client::cmdstat_client;
use crate::timer::RunningCommand;

/// A connection or worker that runs one command at a time.
pub struct cmdstat_backend {
    pub(crate) running: UnsafeCell<RunningCommand>,
    pub(crate) backend: Backend,
    pub(crate) client: Client,
}

/// PostgreSQL's SQL.
pub const CMDSTAT_DIALECT_POSTGRES: u32 = 0;
/// The SQL of MySQL and MariaDB.
pub const CMDSTAT_DIALECT_MYSQL: u32 = 1;
/// SQLite's SQL.
pub const CMDSTAT_DIALECT_SQLITE: u32 = 2;
/// Redis: grouped by command and subcommand.
pub const CMDSTAT_DIALECT_REDIS: u32 = 3;
/// `METHOD /path`: grouped without identifiers or query string.
pub const CMDSTAT_DIALECT_HTTP: u32 = 4;
/// The text as it is. Nothing in it is hidden.
pub const CMDSTAT_DIALECT_RAW: u32 = 5;

/// In `cmdstat_labels.flags`: keep the backend out of the activity view, as suits one that
/// relays others' events.
pub const CMDSTAT_UNLISTED: u32 = 1;
/// A backslash escapes in ordinary strings, as with `standard_conforming_strings = off`.
pub const CMDSTAT_BACKSLASH_ESCAPES: u32 = 2;
/// It does not, as with MySQL's `NO_BACKSLASH_ESCAPES`.
pub const CMDSTAT_NO_BACKSLASH_ESCAPES: u32 = 4;
/// "text" is a string, as in some SQLite programs.
pub const CMDSTAT_DOUBLE_QUOTED_STRINGS: u32 = 8;
/// "text" is a name, as with MySQL's `ANSI_QUOTES`.
pub const CMDSTAT_DOUBLE_QUOTED_NAMES: u32 = 16;

/// Describes a backend. Each text is cut at 128 bytes. Service, database and user divide the
/// statistics; application and pid show in the activity view and the statement log.
#[repr(C)]
pub struct cmdstat_labels {
    /// `sizeof(cmdstat_labels)`.
    pub size: usize,
    /// The service that the backend is part of.
    pub service: cmdstat_text,
    /// The database that it works on.
    pub database: cmdstat_text,
    /// The user that it works for.
    pub user: cmdstat_text,
    /// The program at the other end of its connection.
    pub application: cmdstat_text,
    /// Its process. 0 is the one that reports it.
    pub pid: u32,
    /// A CMDSTAT_DIALECT_ constant.
    pub dialect: u32,
    /// CMDSTAT_UNLISTED and departures from the dialect, joined by `|`.
    pub flags: u64,
}

// SAFETY: it starts with its size, and holds only numbers and raw pointers.
unsafe impl SizePrefixed for cmdstat_labels {
    const FIRST_SIZE: usize = offset_of!(Self, flags) + size_of::<u64>();
}

impl cmdstat_labels {
    fn has(&self, flag: u32) -> bool {
        self.flags & u64::from(flag) != 0
    }

    fn syntax(&self) -> Syntax {
        // A dialect that this version lacks is passed on: the collector may be newer.
        let mut syntax = Syntax::from_bytes([self.dialect.try_into().unwrap_or(u8::MAX), 0]);
        if self.has(CMDSTAT_BACKSLASH_ESCAPES | CMDSTAT_NO_BACKSLASH_ESCAPES) {
            syntax = syntax.with_backslash_escapes(self.has(CMDSTAT_BACKSLASH_ESCAPES));
        }
        if self.has(CMDSTAT_DOUBLE_QUOTED_STRINGS | CMDSTAT_DOUBLE_QUOTED_NAMES) {
            syntax = syntax.with_double_quoted_strings(self.has(CMDSTAT_DOUBLE_QUOTED_STRINGS));
        }
        syntax
    }

    unsafe fn labels(&self) -> Labels {
        let labels = Labels::new().pid(self.pid).dialect(self.syntax());
        // SAFETY: by the contract.
        let labels = unsafe {
            labels
                .service(self.service.bytes())
                .database(self.database.bytes())
                .user(self.user.bytes())
                .application(self.application.bytes())
        };
        match self.has(CMDSTAT_UNLISTED) {
            true => labels.unlisted(),
            false => labels,
        }
    }
}

/// Opens a backend, which is in the activity view until it is closed. It sends nothing.
/// It returns NULL if `client` is NULL.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cmdstat_backend_open(
    client: *mut cmdstat_client,
    labels: *const cmdstat_labels,
) -> *mut cmdstat_backend {
    // SAFETY: by the contract.
    unsafe {
        with_handle(client, |cmdstat_client(client)| {
            into_handle(cmdstat_backend {
                running: UnsafeCell::default(),
                backend: client.backend(cmdstat_labels::read(labels).labels()),
                client: client.clone(),
            })
        })
    }
}

/// Frees a backend, before or after its client. Its events so far are still sent. A command
/// that was started and not finished counts as failed, with the code `abandoned`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cmdstat_backend_close(backend: *mut cmdstat_backend) {
    // SAFETY: by the contract. The timer ends first, while its borrow of the handle is valid.
    unsafe {
        with_handle(backend, |backend| (*backend.running.get()).abandon());
        catch_panic(|| drop(from_handle(backend)));
    }
}
