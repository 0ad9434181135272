//! What Linux can tell of a file beyond its metadata. Elsewhere each answer is no.

use std::fs::File;
#[cfg(target_os = "linux")]
use std::os::fd::AsRawFd;

#[cfg(target_os = "linux")]
const TMPFS: u32 = 0x0102_1994;

/// Whether the file is only in memory, and is never written out.
#[cfg(target_os = "linux")]
pub fn is_in_memory(file: &File) -> bool {
    rustix::fs::fstatfs(file).is_ok_and(|system| system.f_type as u32 == TMPFS)
}

/// Takes a lease, which is granted only if the file is open nowhere else. Until it is closed,
/// whoever opens it then waits.
#[cfg(target_os = "linux")]
pub fn take_lease(file: &File) -> bool {
    const F_SETSIG: libc::c_int = 10;
    // The kernel tells of one who waits by a signal. SIGIO would end the process; this is ignored.
    // SAFETY: the descriptor is open, and both commands take a number.
    unsafe {
        libc::fcntl(file.as_raw_fd(), F_SETSIG, libc::SIGURG) == 0
            && libc::fcntl(file.as_raw_fd(), libc::F_SETLEASE, libc::F_WRLCK) == 0
    }
}

/// Whether every reader of the file shows in its lease and its access time. On a file system that is
/// shared with another kernel, such as a virtual machine's host, they do not.
#[cfg(target_os = "linux")]
pub fn shows_all_readers(file: &File) -> bool {
    use rustix::fs::{StatVfsMountFlags, fstatfs, fstatvfs};
    /// tmpfs, ext4, XFS and Btrfs.
    const LOCAL: [u32; 4] = [TMPFS, 0xef53, 0x5846_5342, 0x9123_683e];
    fstatfs(file).is_ok_and(|system| LOCAL.contains(&(system.f_type as u32)))
        && fstatvfs(file).is_ok_and(|mount| !mount.f_flag.contains(StatVfsMountFlags::NOATIME))
}

/// Whether the file's start has a place on a disk, which it gets when it is first written out.
#[cfg(target_os = "linux")]
pub fn has_reached_disk(file: &File) -> bool {
    /// `struct fiemap`, with room for one extent.
    #[repr(C)]
    #[derive(Default)]
    struct Map {
        start: u64,
        len: u64,
        flags: u32,
        found: u32,
        room: u32,
        reserved: u32,
        extent_place: [u64; 5],
        extent_flags: u32,
        extent_reserved: [u32; 3],
    }
    const FS_IOC_FIEMAP: u32 = 0xc020_660b;
    const FIEMAP_EXTENT_DELALLOC: u32 = 4;
    let mut map = Map {
        len: 1,
        room: 1,
        ..Map::default()
    };
    // SAFETY: the descriptor is open, and the kernel writes no more extents than there is room for.
    let status = unsafe { libc::ioctl(file.as_raw_fd(), FS_IOC_FIEMAP as _, &mut map) };
    status == 0 && map.found == 1 && map.extent_flags & FIEMAP_EXTENT_DELALLOC == 0
}

#[cfg(not(target_os = "linux"))]
pub use self::{
    no as has_reached_disk, no as is_in_memory, no as shows_all_readers, no as take_lease,
};

#[cfg(not(target_os = "linux"))]
pub fn no(_file: &File) -> bool {
    false
}
