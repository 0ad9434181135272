//! Locks on single bytes of a file. Unlike `flock`, they can be tested without being taken, so
//! a reader never gets in a starting collector's way. They end with their process, or when it
//! closes any descriptor of the file.

use std::fs::File;
use std::io;
use std::os::fd::AsRawFd;

fn request(file: &File, command: libc::c_int, byte: u8) -> io::Result<libc::flock> {
    // SAFETY: zeroes are a valid flock.
    let mut lock: libc::flock = unsafe { std::mem::zeroed() };
    lock.l_type = libc::F_WRLCK as _;
    lock.l_whence = libc::SEEK_SET as _;
    (lock.l_start, lock.l_len) = (byte.into(), 1);
    // SAFETY: the descriptor is open, and both commands take a pointer to a flock.
    match unsafe { libc::fcntl(file.as_raw_fd(), command, &mut lock) } {
        -1 => Err(io::Error::last_os_error()),
        _ => Ok(lock),
    }
}

/// Takes the lock, or returns false if another process has it.
pub fn take(file: &File, byte: u8) -> io::Result<bool> {
    match request(file, libc::F_SETLK, byte) {
        Ok(_) => Ok(true),
        Err(error) if matches!(error.raw_os_error(), Some(libc::EAGAIN | libc::EACCES)) => {
            Ok(false)
        }
        Err(error) => Err(error),
    }
}

/// The other process that has the lock, if any. It is 0 if it is in another pid namespace.
pub fn holder(file: &File, byte: u8) -> io::Result<Option<u32>> {
    let lock = request(file, libc::F_GETLK, byte)?;
    Ok((i64::from(lock.l_type) != i64::from(libc::F_UNLCK)).then_some(lock.l_pid as u32))
}
