//! The socket that backends send to.

use std::io::ErrorKind;
use std::net::{SocketAddr, UdpSocket};
use std::time::Duration;

use anyhow::{Context, anyhow};
use socket2::{Domain, Type};

use crate::model::units;
use crate::sys;

/// How long a blocking read waits before the receiver sees to its other work.
const READ_TIMEOUT: Duration = Duration::from_millis(20);
/// Linux doubles the size that it is asked for, to cover its bookkeeping.
const KERNEL_FACTOR: u64 = if cfg!(target_os = "linux") { 2 } else { 1 };
const SYSCTL: &str = match cfg!(target_os = "linux") {
    true => "net.core.rmem_max",
    false => "kern.ipc.maxsockbuf",
};

pub struct Socket {
    pub udp: UdpSocket,
    pub address: SocketAddr,
    /// The receive buffer that was asked for, and that was granted.
    pub asked: u64,
    pub granted: u64,
    drops_seen: u32,
}

impl Socket {
    pub fn bind(address: SocketAddr, asked: u64) -> anyhow::Result<Self> {
        let open = || {
            let socket = socket2::Socket::new(Domain::for_address(address), Type::DGRAM, None)?;
            // Linux grants what it can; the BSDs refuse a size that is too large.
            let mut size = asked.min(i32::MAX as u64 / 2) as usize;
            while socket.set_recv_buffer_size(size).is_err() && size > 0 {
                size /= 2;
            }
            socket.set_read_timeout(Some(READ_TIMEOUT))?;
            socket.bind(&address.into())?;
            std::io::Result::Ok((socket.recv_buffer_size()?, UdpSocket::from(socket)))
        };
        let (size, udp) = open().map_err(|error| match error.kind() {
            ErrorKind::AddrInUse => anyhow!(
                "cannot listen on {address}: the port is in use; stop what holds it, or choose another with --listen"
            ),
            _ => anyhow!("cannot listen on {address} (--listen): {error}"),
        })?;
        sys::socket::receive_trains(&udp);
        Ok(Self {
            address: udp
                .local_addr()
                .context("cannot tell the socket's address")?,
            udp,
            asked,
            granted: size as u64 / KERNEL_FACTOR,
            drops_seen: 0,
        })
    }

    /// The buffer's size as the kernel charges datagrams against it.
    pub fn capacity(&self) -> u64 {
        self.granted * KERNEL_FACTOR
    }

    /// What to tell the operator, if the buffer is smaller than was asked.
    pub fn shortfall(&self) -> Option<String> {
        (self.granted < self.asked).then(|| {
            format!(
                "the kernel granted a receive buffer of {}, not the {} asked for, so bursts may be lost; raise the limit with `sysctl -w {SYSCTL}={}`",
                units::size(self.granted),
                units::size(self.asked),
                self.asked,
            )
        })
    }

    /// Datagrams that the kernel has dropped since the last call.
    pub fn new_drops(&mut self) -> u64 {
        let seen = sys::socket::kernel_drops(&self.udp).unwrap_or(self.drops_seen);
        seen.wrapping_sub(std::mem::replace(&mut self.drops_seen, seen))
            .into()
    }
}
