//! The two clocks, in nanoseconds.

use std::time::SystemTime;

pub const MILLISECOND: u64 = 1_000_000;
pub const SECOND: u64 = 1_000_000_000;

/// One instant. The wall clock names it; ages and deadlines use the monotonic one alone.
#[derive(Clone, Copy, Debug, Default)]
pub struct Now {
    pub wall: u64,
    pub monotonic: u64,
}

impl Now {
    pub fn read() -> Self {
        Self {
            wall: wall_of(SystemTime::now()),
            monotonic: monotonic(),
        }
    }
}

/// Time since 1970.
pub fn wall_of(time: SystemTime) -> u64 {
    let since = time.duration_since(SystemTime::UNIX_EPOCH);
    since.unwrap_or_default().as_nanos() as u64
}

/// Unlike an `Instant`, this can be compared between the processes of one host.
pub fn monotonic() -> u64 {
    // SAFETY: zeroes are a valid timespec, and the call writes to nothing else.
    let time = unsafe {
        let mut time: libc::timespec = std::mem::zeroed();
        libc::clock_gettime(libc::CLOCK_MONOTONIC, &mut time);
        time
    };
    time.tv_sec as u64 * SECOND + time.tv_nsec as u64
}
