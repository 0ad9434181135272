//! A socket that detects when the host has closed its descriptor, and segmented sends.

use std::io;
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr, UdpSocket};
use std::os::fd::{AsRawFd, IntoRawFd};

/// A connected UDP socket that never blocks.
///
/// A daemon closes all its descriptors, and then opens files that get the same numbers. Writing
/// to such a number, or closing it, would harm the host, so each use first checks the inode.
pub struct Socket {
    socket: Option<UdpSocket>,
    identity: Identity,
    peer: SocketAddr,
}

type Identity = (libc::dev_t, libc::ino_t);

fn identity(socket: &UdpSocket) -> io::Result<Identity> {
    // SAFETY: zeroes are a valid stat, and the call writes to nothing else. It is harmless on
    // a descriptor that is closed or another's.
    let (status, stat) = unsafe {
        let mut stat: libc::stat = std::mem::zeroed();
        (libc::fstat(socket.as_raw_fd(), &mut stat), stat)
    };
    match status {
        0 if stat.st_mode & libc::S_IFMT == libc::S_IFSOCK => Ok((stat.st_dev, stat.st_ino)),
        _ => Err(io::ErrorKind::NotConnected.into()),
    }
}

impl Socket {
    pub fn connect(peer: SocketAddr) -> io::Result<Self> {
        let socket = match peer {
            SocketAddr::V4(_) => UdpSocket::bind((Ipv4Addr::UNSPECIFIED, 0)),
            SocketAddr::V6(_) => UdpSocket::bind((Ipv6Addr::UNSPECIFIED, 0)),
        }?;
        // A host that closed its standard streams may still write to them, or replace them,
        // so the socket moves off descriptors 0 to 2.
        let socket = match socket.as_raw_fd() {
            0..=2 => socket.try_clone().inspect(|_| drop(socket))?,
            _ => socket,
        };
        // While the collector is down, the kernel may hand out the collector's own port,
        // which would keep it from starting. Try again while this socket still holds that port.
        if socket.local_addr()?.port() == peer.port() {
            return Self::connect(peer);
        }
        socket.set_nonblocking(true)?;
        socket.connect(peer)?;
        Ok(Self {
            identity: identity(&socket)?,
            socket: Some(socket),
            peer,
        })
    }

    pub fn peer(&self) -> SocketAddr {
        self.peer
    }

    /// The socket, if the descriptor is still ours.
    pub fn get(&self) -> Option<&UdpSocket> {
        let ours = |socket: &&UdpSocket| identity(socket).is_ok_and(|now| now == self.identity);
        self.socket.as_ref().filter(ours)
    }
}

impl Drop for Socket {
    fn drop(&mut self) {
        if self.get().is_none() {
            let _not_ours_to_close = self.socket.take().map(UdpSocket::into_raw_fd);
        }
    }
}

/// Whether a kernel or a device that cannot segment gives this error. Others, like ENOBUFS, pass.
pub fn may_refuse_segments(error: &io::Error) -> bool {
    use libc::{EINVAL, EIO, EMSGSIZE, ENOPROTOOPT, EOPNOTSUPP};
    matches!(
        error.raw_os_error(),
        Some(EINVAL | EIO | EMSGSIZE | ENOPROTOOPT | EOPNOTSUPP)
    )
}

/// Sends `bytes` in one call as datagrams of `segment` bytes, of which the last may be shorter.
#[cfg(target_os = "linux")]
pub fn send_segments(socket: &UdpSocket, bytes: &[u8], segment: usize) -> io::Result<usize> {
    /// A control message with its payload, as `CMSG_DATA` lays it out.
    #[repr(C)]
    struct SegmentSize(libc::cmsghdr, u16);

    let (fd, level, name) = (socket.as_raw_fd(), libc::SOL_UDP, libc::UDP_SEGMENT);
    // SAFETY: zeroes are valid for these C types. Each pointer is to a value that lives through
    // its call, with its true length, and `sendmsg` writes through none of them.
    let sent = unsafe {
        // Before Linux 4.18 the control message is ignored, and one huge datagram would leave.
        let (mut value, mut len): (libc::c_int, libc::socklen_t) = (0, 4);
        if libc::getsockopt(fd, level, name, (&raw mut value).cast(), &mut len) != 0 {
            return Err(io::Error::last_os_error());
        }
        let mut control = SegmentSize(std::mem::zeroed(), segment as u16);
        control.0.cmsg_len = libc::CMSG_LEN(size_of::<u16>() as u32) as _;
        (control.0.cmsg_level, control.0.cmsg_type) = (level, name);
        let mut vector = libc::iovec {
            iov_base: bytes.as_ptr().cast_mut().cast(),
            iov_len: bytes.len(),
        };
        let mut message: libc::msghdr = std::mem::zeroed();
        (message.msg_iov, message.msg_iovlen) = (&raw mut vector, 1);
        message.msg_control = (&raw mut control).cast();
        message.msg_controllen = size_of::<SegmentSize>() as _;
        libc::sendmsg(fd, &message, 0)
    };
    usize::try_from(sent).map_err(|_| io::Error::last_os_error())
}

/// Only Linux has segmentation offload for UDP.
#[cfg(not(target_os = "linux"))]
pub fn send_segments(_: &UdpSocket, _: &[u8], _: usize) -> io::Result<usize> {
    Err(io::ErrorKind::Unsupported.into())
}
