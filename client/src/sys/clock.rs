//! Clocks, in nanoseconds. On Linux none of them makes a system call.

use std::time::{Duration, SystemTime};

pub const MILLISECOND: i64 = 1_000_000;
pub const SECOND: i64 = 1_000_000_000;

#[inline]
fn read(clock: libc::clockid_t) -> i64 {
    // SAFETY: zeroes are a valid timespec, and the call writes to nothing else.
    let time = unsafe {
        let mut time: libc::timespec = std::mem::zeroed();
        libc::clock_gettime(clock, &mut time);
        time
    };
    #[allow(clippy::unnecessary_cast, reason = "narrower on 32-bit targets")]
    return time.tv_sec as i64 * SECOND + time.tv_nsec as i64;
}

/// Time that never steps: all durations come from it.
#[inline]
pub fn monotonic() -> i64 {
    read(libc::CLOCK_MONOTONIC)
}

/// [`monotonic`] time at a fraction of the cost, and up to one kernel tick (1 to 10 ms) behind.
#[inline]
pub fn coarse() -> i64 {
    #[cfg(target_os = "linux")]
    return read(libc::CLOCK_MONOTONIC_COARSE);
    #[cfg(not(target_os = "linux"))]
    return monotonic();
}

/// Time since 1970.
pub fn wall() -> i64 {
    read(libc::CLOCK_REALTIME)
}

/// `time` on the scale of [`wall`].
#[inline]
pub fn wall_of(time: SystemTime) -> i64 {
    let since = time.duration_since(SystemTime::UNIX_EPOCH);
    nanos(since.unwrap_or_default())
}

/// The duration in nanoseconds. It saturates at 292 years.
#[inline]
pub fn nanos(duration: Duration) -> i64 {
    duration.as_nanos().try_into().unwrap_or(i64::MAX)
}

/// The time from `start` to `end`, or none if `end` comes first.
#[inline]
pub fn between(start: i64, end: i64) -> Duration {
    Duration::from_nanos(end.saturating_sub(start).max(0) as u64)
}
