//! Reading datagrams in batches: `recvmmsg` on Linux, one at a time elsewhere.

use std::io;
use std::net::{SocketAddr, UdpSocket};
use std::ops::Range;
use std::os::fd::AsRawFd;

use socket2::{SockAddr, SockAddrStorage};

/// The most messages that the buffers hold. A message is a datagram, or a train of them from one sender.
pub const BATCH: usize = 32;
/// Room for any UDP payload. Not a power of two, which would put all in the same cache sets.
const ROOM: usize = 65_536 + 320;

/// The buffers that reads fill, one after another. The kernel maps their pages only then.
pub struct ReadBuffers {
    bytes: Vec<u8>,
    /// The number of messages in them.
    filled: usize,
    lens: [usize; BATCH],
    /// The length of each message's datagrams, but for the last; 0 if it is a single one.
    segments: [usize; BATCH],
    sources: Vec<libc::sockaddr_storage>,
}

/// Where a datagram came from, left undecoded since it is seldom wanted.
#[derive(Clone, Copy)]
pub struct Source<'a>(&'a libc::sockaddr_storage);

impl Source<'_> {
    pub fn address(self) -> Option<SocketAddr> {
        let mut storage = SockAddrStorage::zeroed();
        let len = storage.size_of();
        // SAFETY: `SockAddrStorage` wraps a `sockaddr_storage`, and the kernel filled this one
        // in to match its family, or left it zeroed.
        let address = unsafe {
            *storage.view_as::<libc::sockaddr_storage>() = *self.0;
            SockAddr::new(storage, len)
        };
        address.as_socket()
    }
}

impl ReadBuffers {
    pub fn new() -> Self {
        Self {
            bytes: vec![0; BATCH * ROOM],
            filled: 0,
            lens: [0; BATCH],
            segments: [0; BATCH],
            // SAFETY: zeroes are a valid sockaddr_storage.
            sources: vec![unsafe { std::mem::zeroed() }; BATCH],
        }
    }

    /// Reads up to `most` messages, for which there must be room, and returns their numbers. With
    /// `wait`, it first waits for one, until the socket's timeout or a signal.
    pub fn read(
        &mut self,
        socket: &UdpSocket,
        most: usize,
        wait: bool,
    ) -> io::Result<Range<usize>> {
        assert!(self.filled + most <= BATCH);
        #[cfg(target_os = "linux")]
        let result = self.read_together(socket, most, wait);
        #[cfg(not(target_os = "linux"))]
        let result = self.read_singly(socket, most, wait);
        let count = result.or_else(|error| match error.kind() {
            io::ErrorKind::WouldBlock | io::ErrorKind::Interrupted => Ok(0),
            _ => Err(error),
        })?;
        self.filled += count;
        Ok(self.filled - count..self.filled)
    }

    /// Leaves the buffers to later reads.
    pub fn clear(&mut self) {
        self.filled = 0;
    }

    /// The bytes of a message.
    pub fn len_of(&self, message: usize) -> usize {
        self.lens[message]
    }

    /// How many datagrams a message holds.
    pub fn datagrams(&self, message: usize) -> usize {
        match self.segments[message] {
            0 => 1,
            segment => self.lens[message].div_ceil(segment),
        }
    }

    /// One of those datagrams.
    pub fn get(&mut self, message: usize, datagram: usize) -> (&mut [u8], Source<'_>) {
        let (len, segment) = (self.lens[message], self.segments[message]);
        let end = if segment == 0 {
            len
        } else {
            len.min((datagram + 1) * segment)
        };
        let bytes = &mut self.bytes[message * ROOM..][datagram * segment..end];
        (bytes, Source(&self.sources[message]))
    }

    #[cfg(target_os = "linux")]
    fn read_together(&mut self, socket: &UdpSocket, most: usize, wait: bool) -> io::Result<usize> {
        /// The control message of `UDP_GRO`, as `CMSG_DATA` lays it out. No other is turned on.
        #[repr(C)]
        struct SegmentSize(libc::cmsghdr, libc::c_int);

        // SAFETY: zeroes are valid for these C types.
        let mut controls: [SegmentSize; BATCH] = unsafe { std::mem::zeroed() };
        // SAFETY: zeroes are valid for both C types.
        let (mut vectors, mut headers): ([libc::iovec; BATCH], [libc::mmsghdr; BATCH]) =
            unsafe { std::mem::zeroed() };
        let buffers = self.bytes.chunks_exact_mut(ROOM).zip(&mut self.sources);
        for ((buffer, source), (vector, header)) in buffers
            .skip(self.filled)
            .zip(vectors.iter_mut().zip(&mut headers))
        {
            (vector.iov_base, vector.iov_len) = (buffer.as_mut_ptr().cast(), ROOM);
            header.msg_hdr.msg_namelen = size_of_val(source) as libc::socklen_t;
            header.msg_hdr.msg_name = std::ptr::from_mut(source).cast();
            (header.msg_hdr.msg_iov, header.msg_hdr.msg_iovlen) = (vector, 1);
        }
        for (control, header) in controls.iter_mut().zip(&mut headers) {
            header.msg_hdr.msg_controllen = size_of::<SegmentSize>() as _;
            header.msg_hdr.msg_control = std::ptr::from_mut(control).cast();
        }
        let flags = if wait {
            libc::MSG_WAITFORONE
        } else {
            libc::MSG_DONTWAIT
        };
        let (fd, no_timeout) = (socket.as_raw_fd(), std::ptr::null_mut());
        // SAFETY: each of the first `most` headers points at a buffer, an address and a control message of its
        // own, with their true lengths, and all of them live through the call.
        let count =
            unsafe { libc::recvmmsg(fd, headers.as_mut_ptr(), most as _, flags as _, no_timeout) };
        let count = usize::try_from(count).map_err(|_| io::Error::last_os_error())?;
        for (len, header) in self.lens[self.filled..].iter_mut().zip(&headers[..count]) {
            *len = header.msg_len as usize;
        }
        for (segment, SegmentSize(control, size)) in self.segments[self.filled..]
            .iter_mut()
            .zip(&controls[..count])
        {
            let is_train =
                (control.cmsg_level, control.cmsg_type) == (libc::SOL_UDP, libc::UDP_GRO);
            *segment = if is_train { *size as usize } else { 0 };
        }
        Ok(count)
    }

    #[cfg(any(test, not(target_os = "linux")))]
    fn read_singly(&mut self, socket: &UdpSocket, most: usize, wait: bool) -> io::Result<usize> {
        let buffers = self.bytes.chunks_exact_mut(ROOM).zip(&mut self.sources);
        for (count, (buffer, source)) in buffers.skip(self.filled).take(most).enumerate() {
            let flags = if wait && count == 0 {
                0
            } else {
                libc::MSG_DONTWAIT
            };
            let mut source_len = size_of_val(source) as libc::socklen_t;
            let (buffer, source) = (
                buffer.as_mut_ptr().cast(),
                std::ptr::from_mut(source).cast(),
            );
            // SAFETY: the buffer and the address are ours, and come with their true lengths.
            let len = unsafe {
                libc::recvfrom(
                    socket.as_raw_fd(),
                    buffer,
                    ROOM,
                    flags,
                    source,
                    &mut source_len,
                )
            };
            match usize::try_from(len) {
                Ok(len) => self.lens[self.filled + count] = len,
                Err(_) if count > 0 => return Ok(count),
                Err(_) => return Err(io::Error::last_os_error()),
            }
        }
        Ok(most)
    }
}

/// Asks the kernel to keep a sender's train of datagrams together, which saves most of the work
/// for each. A kernel that refuses delivers them one by one.
pub fn receive_trains(socket: &UdpSocket) {
    #[cfg(target_os = "linux")]
    {
        let (fd, on): (_, libc::c_int) = (socket.as_raw_fd(), 1);
        let (value, len) = ((&raw const on).cast(), size_of_val(&on) as libc::socklen_t);
        // SAFETY: the kernel reads `len` bytes of `on`.
        unsafe { libc::setsockopt(fd, libc::SOL_UDP, libc::UDP_GRO, value, len) };
    }
    #[cfg(not(target_os = "linux"))]
    let _ = socket;
}

/// How many datagrams the kernel has dropped for this socket, modulo 2^32. Unlike `SO_RXQ_OVFL`,
/// this does not need a later datagram to bring the news.
#[cfg(target_os = "linux")]
pub fn kernel_drops(socket: &UdpSocket) -> Option<u32> {
    let mut info = [0_u32; libc::SK_MEMINFO_DROPS as usize + 1];
    let mut len = size_of_val(&info) as libc::socklen_t;
    let (fd, place) = (socket.as_raw_fd(), info.as_mut_ptr().cast());
    // SAFETY: the kernel writes at most `len` bytes to `info`.
    let status =
        unsafe { libc::getsockopt(fd, libc::SOL_SOCKET, libc::SO_MEMINFO, place, &mut len) };
    info.last().copied().filter(|_| status == 0)
}

/// Other systems keep no such count for one socket.
#[cfg(not(target_os = "linux"))]
pub fn kernel_drops(_: &UdpSocket) -> Option<u32> {
    None
}

#[cfg(test)]
mod tests {
    use super::{BATCH, ReadBuffers, UdpSocket};

    #[test]
    fn the_portable_read_gives_the_same_datagrams_as_the_tuned_one() {
        for is_portable in [false, true] {
            let socket = UdpSocket::bind("127.0.0.1:0").unwrap();
            let sender = UdpSocket::bind("127.0.0.1:0").unwrap();
            let sent: Vec<_> = (0..BATCH + 3).map(|n| vec![n as u8; n * 7]).collect();
            for bytes in &sent {
                sender.send_to(bytes, socket.local_addr().unwrap()).unwrap();
            }
            let (mut batch, mut heard) = (ReadBuffers::new(), Vec::new());
            while heard.len() < sent.len() {
                // The second read leaves the messages of the first as they are.
                for most in [1, BATCH - 1] {
                    match is_portable {
                        true => {
                            batch.filled += batch.read_singly(&socket, most, most == 1).unwrap_or(0)
                        }
                        false => _ = batch.read(&socket, most, most == 1).unwrap(),
                    }
                }
                for position in 0..batch.filled {
                    let (bytes, source) = batch.get(position, 0);
                    assert_eq!(source.address(), sender.local_addr().ok());
                    heard.push(bytes.to_vec());
                }
                batch.clear();
            }
            assert_eq!(heard, sent);
            assert!(batch.read(&socket, BATCH, false).unwrap().is_empty());
        }
    }
}
