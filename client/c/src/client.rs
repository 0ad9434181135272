//! Opening, driving and closing a client.

use std::ffi::{OsStr, c_char};
use std::mem::offset_of;
use std::os::unix::ffi::OsStrExt;
use std::ptr;
use std::time::Duration;

use ::cmdstat_client::{Client, Error, Key};

use crate::boundary::{SizePrefixed, c_string, catch_panic, from_handle, into_handle, with_handle};

/// A client of one collector. Open one per program.
pub struct cmdstat_client(pub(crate) Client);

/// In `cmdstat_options.flags`: start no thread. The host calls `cmdstat_tick` instead, and, if
/// the address is a host name, `cmdstat_resolve` now and then.
pub const CMDSTAT_THREADLESS: u32 = 1;
/// In `cmdstat_options.flags`: take no samples, as suits a host that calls `cmdstat_record_sample`.
pub const CMDSTAT_NO_SAMPLING: u32 = 2;

/// A client's settings.
#[repr(C)]
pub struct cmdstat_options {
    /// `sizeof(cmdstat_options)`.
    pub size: usize,
    /// The collector, as `HOST:PORT`. NULL or "" is $CMDSTAT_ADDRESS, or else 127.0.0.1:5477.
    pub address: *const c_char,
    /// The file whose first key seals every datagram. NULL or "" is $CMDSTAT_KEY_FILE, or else
    /// no key.
    pub key_file: *const c_char,
    /// CMDSTAT_THREADLESS and CMDSTAT_NO_SAMPLING, joined by `|`.
    pub flags: u32,
    /// The largest UDP payload, from 512 to 65,507 bytes. 0 is 65,000 to a loopback address on
    /// Linux, and elsewhere 1,400.
    pub max_datagram: u32,
    /// The pace of long commands, in bytes a second. 0 is 24 MiB.
    pub chunk_rate: u64,
    /// How often each active backend is sampled for its command and its wait: from 1 ms to a
    /// minute. 0 is 100 ms.
    pub sample_period_ns: u64,
}

// SAFETY: it starts with its size, and holds only numbers and raw pointers.
unsafe impl SizePrefixed for cmdstat_options {
    const FIRST_SIZE: usize = offset_of!(Self, chunk_rate) + size_of::<u64>();
}

/// What has become of a client's events in this process. Those that are neither sent nor
/// dropped are in a batch that has yet to leave.
#[repr(C)]
pub struct cmdstat_stats {
    /// `sizeof(cmdstat_stats)`, set by the caller.
    pub size: usize,
    /// Events reported.
    pub events: u64,
    /// Events that left, and are not known to have been refused.
    pub sent: u64,
    /// Events that could not be sent, or that were refused because no collector listened.
    pub dropped: u64,
    /// Events of which only the start of the text was sent.
    pub incomplete: u64,
    /// Datagrams that left.
    pub datagrams: u64,
}

// SAFETY: it starts with its size, and holds only numbers.
unsafe impl SizePrefixed for cmdstat_stats {
    const FIRST_SIZE: usize = offset_of!(Self, datagrams) + size_of::<u64>();
}

unsafe fn open(options: &cmdstat_options) -> Result<Client, Error> {
    // SAFETY: by the contract.
    let (address, key_file) = unsafe { (c_string(options.address), c_string(options.key_file)) };
    let mut builder = Client::builder();
    if let Some(address) = address {
        builder = builder.address(String::from_utf8_lossy(address));
    }
    if let Some(path) = key_file {
        builder = builder.key(Key::from_file(OsStr::from_bytes(path))?);
    }
    if options.flags & CMDSTAT_THREADLESS != 0 {
        builder = builder.threadless();
    }
    if options.max_datagram != 0 {
        builder = builder.max_datagram(options.max_datagram as usize);
    }
    if options.chunk_rate != 0 {
        builder = builder.chunk_rate(options.chunk_rate);
    }
    if options.flags & CMDSTAT_NO_SAMPLING != 0 {
        builder = builder.sample_period(Duration::ZERO);
    } else if options.sample_period_ns != 0 {
        builder = builder.sample_period(Duration::from_nanos(options.sample_period_ns));
    }
    builder.build()
}

/// Runs `work`, catches any panic, and leaves its error, or "", in the caller's buffer.
unsafe fn with_error_buffer<T>(
    buffer: *mut c_char,
    size: usize,
    work: impl FnOnce() -> Result<T, Error>,
) -> Option<T> {
    let result = catch_panic(|| Some(work().map_err(|error| error.to_string())));
    let result = result.unwrap_or_else(|| Err("a bug in the cmdstat library".into()));
    if !buffer.is_null() && size > 0 {
        let message = result.as_ref().err().map_or("", String::as_str);
        let len = message.floor_char_boundary(size - 1);
        // SAFETY: by the contract the buffer has `size` bytes, and `len` is less.
        unsafe {
            ptr::copy_nonoverlapping(message.as_ptr().cast(), buffer, len);
            buffer.add(len).write(0);
        }
    }
    result.ok()
}

/// Opens a client. No collector needs to be running. If it cannot, it returns NULL and leaves
/// the reason in `error`, which has room for `error_size` bytes.
///
/// A host name is looked up now, for up to two seconds (as long as the resolver takes, if
/// threadless). If that fails the client still opens, and counts its events as dropped until a
/// later look-up succeeds.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cmdstat_open(
    options: *const cmdstat_options,
    error: *mut c_char,
    error_size: usize,
) -> *mut cmdstat_client {
    // SAFETY: by the contract.
    let client =
        unsafe { with_error_buffer(error, error_size, || open(&SizePrefixed::read(options))) };
    client.map_or(ptr::null_mut(), |client| {
        into_handle(cmdstat_client(client))
    })
}

/// Flushes, tells the collector that the client has ended, and frees it. Each process that used
/// the client calls this before it exits. Backends that are still open drop their later events.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cmdstat_close(client: *mut cmdstat_client) {
    // SAFETY: by the contract.
    if let Some(client) = unsafe { from_handle(client) } {
        catch_panic(move || client.0.close());
    }
}

/// Sends what is due, and returns in how many milliseconds to call again: at most 250. It does
/// not block. Only a threadless client needs it.
///
/// A host that has recorded and changed nothing since a call that returned 100 or more may
/// sleep for up to a second instead.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cmdstat_tick(client: *mut cmdstat_client) -> i32 {
    // SAFETY: by the contract.
    let wait = unsafe { with_handle(client, |client| Some(client.0.tick())) };
    wait.map_or(250, |wait| wait.as_micros().div_ceil(1000) as i32)
}

/// Sends every event so far. It waits while long commands are paced out or another thread holds a
/// batch, and for ten seconds at most.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cmdstat_flush(client: *mut cmdstat_client) {
    // SAFETY: by the contract.
    unsafe { with_handle(client, |client| client.0.flush()) }
}

/// Looks up the collector's host name, and waits for the answer. If that fails, it returns false
/// and leaves the reason in `error`, and the last good address stays in use. A client with a
/// thread does this by itself.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cmdstat_resolve(
    client: *mut cmdstat_client,
    error: *mut c_char,
    error_size: usize,
) -> bool {
    // SAFETY: by the contract.
    unsafe {
        let resolve = || client.as_ref().map_or(Ok(()), |client| client.0.resolve());
        with_error_buffer(error, error_size, resolve).is_some()
    }
}

/// Enters events in the ledger that the host had to drop before they reached the client.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cmdstat_count_dropped(client: *mut cmdstat_client, events: u64) {
    // SAFETY: by the contract.
    unsafe { with_handle(client, |client| client.0.count_dropped(events)) }
}

/// Fills in `stats`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cmdstat_get_stats(client: *mut cmdstat_client, stats: *mut cmdstat_stats) {
    // SAFETY: by the contract.
    let now = unsafe { with_handle(client, |client| client.0.stats()) };
    let ours = cmdstat_stats {
        size: 0,
        events: now.events,
        sent: now.sent,
        dropped: now.dropped,
        incomplete: now.incomplete,
        datagrams: now.datagrams,
    };
    // SAFETY: by the contract.
    unsafe { ours.write(stats) }
}

/// The version of the library that the program runs with, such as "0.1.0". The string is static.
#[unsafe(no_mangle)]
pub extern "C" fn cmdstat_version() -> *const c_char {
    concat!(env!("CARGO_PKG_VERSION"), "\0").as_ptr().cast()
}
