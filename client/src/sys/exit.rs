//! Makes `exit` wait for the threads that are closing a dropped client.
//!
//! A drop must not wait, and yet a program that drops its client and returns from `main` must
//! lose nothing. So the wait moves to an exit handler.

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::thread;
use std::time::Duration;

use super::clock::{self, SECOND};

/// A little longer than a close can take.
const LONGEST_WAIT: i64 = 11 * SECOND;
const POLL: Duration = Duration::from_millis(1);

/// The calls of [`hold`] that have had no [`release`] yet.
static HOLDS: AtomicUsize = AtomicUsize::new(0);

/// Delays the process's exit until [`release`] is called, for a bounded time.
pub fn hold() {
    // Not a `Once`, for which a second thread would wait. Registering twice does no harm.
    static REGISTERED: AtomicBool = AtomicBool::new(false);
    HOLDS.fetch_add(1, Ordering::AcqRel);
    if !REGISTERED.load(Ordering::Acquire) {
        // SAFETY: the handler only reads an atomic and the clock, and sleeps.
        let status = unsafe { libc::atexit(wait_for_release) };
        REGISTERED.store(status == 0, Ordering::Release);
    }
}

pub fn release() {
    let _ = HOLDS.fetch_update(Ordering::AcqRel, Ordering::Acquire, |holds| {
        holds.checked_sub(1)
    });
}

/// For a forked child, which lacks the threads that would release its parent's holds.
pub(super) fn forget_holds() {
    HOLDS.store(0, Ordering::Release);
}

extern "C" fn wait_for_release() {
    let deadline = clock::monotonic() + LONGEST_WAIT;
    while HOLDS.load(Ordering::Acquire) > 0 && clock::monotonic() < deadline {
        thread::sleep(POLL);
    }
}
