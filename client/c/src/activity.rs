//! What the activity view shows of a backend.

use std::mem::offset_of;
use std::time::Duration;

use cmdstat_client::{Activity, State};

use crate::backend::cmdstat_backend;
use crate::boundary::{SizePrefixed, array, cmdstat_text, with_handle};
use crate::event::CMDSTAT_CUT;

/// Waiting for a command.
pub const CMDSTAT_STATE_IDLE: u32 = 0;
/// Running a command.
pub const CMDSTAT_STATE_ACTIVE: u32 = 1;
/// Waiting for a command, with a transaction open.
pub const CMDSTAT_STATE_IDLE_IN_TRANSACTION: u32 = 2;

/// In `cmdstat_activity.flags`: its transaction has failed, and awaits a rollback.
pub const CMDSTAT_ABORTED: u32 = 4;

/// What a backend is doing.
#[repr(C)]
pub struct cmdstat_activity {
    /// `sizeof(cmdstat_activity)`.
    pub size: usize,
    /// A CMDSTAT_STATE_ constant.
    pub state: u32,
    /// CMDSTAT_CUT and CMDSTAT_ABORTED, joined by `|`.
    pub flags: u32,
    /// The command that it runs, or ran last. Give one for an idle backend only if that is worth
    /// showing, as when it blocks others.
    pub command: cmdstat_text,
    /// What it waits for, in up to 64 bytes.
    pub wait: cmdstat_text,
    /// How long the command has run so far.
    pub running_ns: u64,
    /// How long its transaction has been open so far. For an active backend, 0 is no transaction.
    pub transaction_ns: u64,
    /// How long it has waited so far. With 0, a wait counts from when it was first reported.
    pub waiting_ns: u64,
    /// What it is, unless it serves a client, as in `autovacuum worker`; up to 64 bytes.
    pub kind: cmdstat_text,
    /// The address of its client, in up to 64 bytes.
    pub client: cmdstat_text,
    /// An array of `blocked_by_len` pids: the backends of this client that it waits for.
    pub blocked_by: *const u32,
    /// The first 32 count.
    pub blocked_by_len: usize,
}

// SAFETY: it starts with its size, and holds only numbers and raw pointers.
unsafe impl SizePrefixed for cmdstat_activity {
    const FIRST_SIZE: usize = offset_of!(Self, transaction_ns) + size_of::<u64>();
}

/// Says that a transaction has begun or ended. Between the commands of a transaction the backend
/// is idle in transaction.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cmdstat_set_in_transaction(backend: *mut cmdstat_backend, open: bool) {
    // SAFETY: by the contract.
    unsafe { with_handle(backend, |handle| handle.backend.set_in_transaction(open)) }
}

/// Says what the backend waits for, in up to 64 bytes; an empty text is nothing. The end of a
/// started command clears it.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cmdstat_set_wait(backend: *mut cmdstat_backend, reason: cmdstat_text) {
    // SAFETY: by the contract.
    unsafe { with_handle(backend, |handle| handle.backend.set_wait(&reason.string())) }
}

/// Replaces all that the activity view shows of the backend. It is for hosts that do not use
/// `cmdstat_start`. Call it when something changes: the ages grow by themselves.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cmdstat_set_activity(
    backend: *mut cmdstat_backend,
    activity: *const cmdstat_activity,
) {
    // SAFETY: by the contract.
    unsafe {
        with_handle(backend, |handle| {
            let given = cmdstat_activity::read(activity);
            let state = match given.state {
                CMDSTAT_STATE_ACTIVE => State::Active,
                CMDSTAT_STATE_IDLE_IN_TRANSACTION => State::IdleInTransaction,
                _ => State::Idle,
            };
            let [wait, kind, client] =
                [given.wait, given.kind, given.client].map(|text| text.string());
            let mut activity = Activity::new(state)
                .command(given.command.bytes())
                .cut(given.flags & CMDSTAT_CUT != 0)
                .running_for(Duration::from_nanos(given.running_ns))
                .waiting_for(&wait)
                .aborted(given.flags & CMDSTAT_ABORTED != 0)
                .kind(&kind)
                .client(&client)
                .blocked_by(array(given.blocked_by, given.blocked_by_len));
            if given.waiting_ns != 0 {
                activity = activity.waiting(Duration::from_nanos(given.waiting_ns));
            }
            if given.transaction_ns != 0 {
                activity = activity.in_transaction_for(Duration::from_nanos(given.transaction_ns));
            }
            handle.backend.set_activity(activity);
        })
    }
}
