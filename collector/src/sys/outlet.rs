//! What the log's destinations need: waiting for room, datagrams in batches, the host's name.

use std::ffi::CStr;
use std::io;
use std::os::fd::{AsRawFd, BorrowedFd};
use std::time::Duration;

/// The most datagrams sent at once. A stock receive buffer holds about 90 of a kilobyte.
pub const MAX_DATAGRAMS: usize = 64;

fn wait(fd: BorrowedFd<'_>, events: libc::c_short, time: Duration) {
    let mut watched = libc::pollfd {
        fd: fd.as_raw_fd(),
        events,
        revents: 0,
    };
    // SAFETY: the pointer is to one pollfd, and the count is one.
    unsafe { libc::poll(&mut watched, 1, time.as_millis() as libc::c_int) };
}

/// Waits until a write would not block, or the time is up.
pub fn wait_for_room(fd: BorrowedFd<'_>, time: Duration) {
    wait(fd, libc::POLLOUT, time);
}

/// Waits until a socket has an error to report, or the time is up.
pub fn wait_for_error(fd: BorrowedFd<'_>, time: Duration) {
    wait(fd, 0, time);
}

/// Sends datagrams that lie end to end in `bytes`, from `start` on, to a socket's peer.
/// `ends` must not be empty. Returns how many were sent, which is at least one.
#[cfg(target_os = "linux")]
pub fn send_datagrams(
    fd: BorrowedFd<'_>,
    bytes: &[u8],
    mut start: usize,
    ends: &[usize],
) -> io::Result<usize> {
    // SAFETY: zeroes are a valid iovec, and a valid mmsghdr with no address and no control data.
    let (mut parts, mut headers): ([libc::iovec; MAX_DATAGRAMS], [libc::mmsghdr; MAX_DATAGRAMS]) =
        unsafe { std::mem::zeroed() };
    for ((part, header), &end) in parts.iter_mut().zip(&mut headers).zip(ends) {
        let datagram = &bytes[std::mem::replace(&mut start, end)..end];
        (part.iov_base, part.iov_len) = (datagram.as_ptr().cast_mut().cast(), datagram.len());
        (header.msg_hdr.msg_iov, header.msg_hdr.msg_iovlen) = (part, 1);
    }
    let count = ends.len().min(MAX_DATAGRAMS) as libc::c_uint;
    // SAFETY: the first `count` headers each point to one iovec, and that to a part of `bytes`.
    // All outlive the call, which writes only to the headers.
    let sent = unsafe { libc::sendmmsg(fd.as_raw_fd(), headers.as_mut_ptr(), count, 0) };
    usize::try_from(sent).map_err(|_| io::Error::last_os_error())
}

#[cfg(not(target_os = "linux"))]
pub fn send_datagrams(
    fd: BorrowedFd<'_>,
    bytes: &[u8],
    start: usize,
    ends: &[usize],
) -> io::Result<usize> {
    let socket = socket2::SockRef::from(&fd);
    socket.send(&bytes[start..ends[0]]).map(|_| 1)
}

pub fn host_name() -> Option<String> {
    let mut name = [0u8; 256];
    // SAFETY: the call writes at most the given length to the buffer.
    let failed = unsafe { libc::gethostname(name.as_mut_ptr().cast(), name.len()) } != 0;
    let name = CStr::from_bytes_until_nul(&name).ok()?.to_str().ok()?;
    (!failed && !name.is_empty()).then(|| name.into())
}
