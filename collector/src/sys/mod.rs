//! System calls that no dependency wraps, and all of the binary's `unsafe`.
#![allow(unsafe_code)]

pub mod child;
pub mod clock;
pub mod lock;
pub mod outlet;
pub mod socket;

/// Whether this process runs as root.
pub fn is_root() -> bool {
    // SAFETY: it takes nothing and cannot fail.
    unsafe { libc::geteuid() == 0 }
}
