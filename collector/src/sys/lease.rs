//! Linux's file leases, which tell whether any other program has a file open.

use std::fs::File;

/// Returns true if `file` is open nowhere else. Until it is closed, whoever opens it then waits.
#[cfg(target_os = "linux")]
pub fn take(file: &File) -> bool {
    use std::os::fd::AsRawFd;

    const F_SETSIG: libc::c_int = 10;
    // The kernel tells of one who waits by a signal. SIGIO would end the process; this is ignored.
    // SAFETY: the descriptor is open, and both commands take a number.
    unsafe {
        libc::fcntl(file.as_raw_fd(), F_SETSIG, libc::SIGURG) == 0
            && libc::fcntl(file.as_raw_fd(), libc::F_SETLEASE, libc::F_WRLCK) == 0
    }
}

#[cfg(not(target_os = "linux"))]
pub fn take(_file: &File) -> bool {
    false
}
