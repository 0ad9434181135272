//! System calls that no dependency wraps, standard error, and all of the binary's `unsafe`.
#![allow(unsafe_code)]

pub mod child;
pub mod clock;
pub mod file;
pub mod lock;
pub mod memory;
pub mod message;
pub mod outlet;
pub mod simd;
pub mod socket;

pub use cmdstat_client::cache::prefetch;

use cmdstat_client::cache::LINE;

/// Whether this process runs as root.
pub fn is_root() -> bool {
    // SAFETY: it takes nothing and cannot fail.
    unsafe { libc::geteuid() == 0 }
}

/// Makes a process of root that user's for good, with that group alone. For root it does nothing.
pub fn become_user(user: u32, group: u32) -> std::io::Result<()> {
    // SAFETY: the list of groups is empty, so its pointer is not read; the rest take numbers.
    let done = user == 0
        || unsafe {
            libc::setgroups(0, std::ptr::null()) == 0
                && libc::setgid(group) == 0
                && libc::setuid(user) == 0
        };
    done.then_some(()).ok_or_else(std::io::Error::last_os_error)
}

/// Asks the processor to fetch every cache line of a value, and does not wait for them.
#[inline(always)]
pub fn prefetch_whole<T: ?Sized>(value: &T) {
    let (start, len) = (std::ptr::from_ref(value).cast::<u8>(), size_of_val(value));
    (0..len.div_ceil(LINE)).for_each(|line| prefetch(start.wrapping_add(line * LINE)));
    prefetch(start.wrapping_add(len.wrapping_sub(1)));
}
