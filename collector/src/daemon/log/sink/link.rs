//! A connection to a syslog daemon.

use std::io::{self, ErrorKind, Read, Write};
use std::net::{SocketAddr, ToSocketAddrs};
use std::os::fd::AsFd;
use std::path::Path;
use std::thread;
use std::time::Duration;

use socket2::{Domain, SockAddr, Socket, Type};

use super::frame::{Framing, Messages};
use super::{with_context, write_with_wait};
use crate::daemon::log::target::Daemon;
use crate::sys::outlet;

const CONNECT_WITHIN: Duration = Duration::from_secs(5);
/// How long a host gets to refuse the first datagram, before more are risked.
const REFUSE_WITHIN: Duration = Duration::from_millis(50);
/// UDP has no flow control, so a burst is sent in parts with this pause between them.
const PAUSE: Duration = Duration::from_millis(1);

/// What is known of whether anything listens. Only UDP leaves that in doubt.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Listener {
    Unknown,
    Doubtful,
    Present,
}

pub struct Link {
    socket: Socket,
    pub framing: Framing,
    udp: Option<Listener>,
}

impl Link {
    /// Looks the host up anew. `attempt` chooses which of its addresses is tried first.
    pub fn connect(daemon: &Daemon, attempt: usize) -> io::Result<Self> {
        let (socket, framing) = match daemon {
            Daemon::Unix(path) => local(path).map_err(with_context(format_args!(
                "no syslog daemon answers at {}",
                path.display()
            )))?,
            Daemon::Udp(host, port) => {
                let socket = remote(host, *port, Type::DGRAM, attempt)?;
                (socket, Framing::Datagram)
            }
            Daemon::Tcp(host, port) => {
                let socket = remote(host, *port, Type::STREAM, attempt)?;
                socket.set_tcp_nodelay(true)?;
                socket.set_keepalive(true)?;
                (socket, Framing::Counted)
            }
        };
        socket.set_nonblocking(true)?;
        Ok(Self {
            socket,
            framing,
            udp: matches!(daemon, Daemon::Udp(..)).then_some(Listener::Unknown),
        })
    }

    /// Sends some of the bytes from `sent` on, and returns how far it got.
    pub fn send(&mut self, messages: &Messages, sent: usize, behind: bool) -> io::Result<usize> {
        let socket = &self.socket;
        if self.framing != Framing::Datagram {
            self.check_open()?;
            return Ok(
                sent + write_with_wait(socket, || (&*socket).write(&messages.bytes[sent..]))?
            );
        }

        let mut ends = &messages.ends[messages.ends.partition_point(|&end| end <= sent)..];
        if self
            .udp
            .is_some_and(|listener| listener != Listener::Present)
        {
            ends = &ends[..1];
        }
        let count = write_with_wait(socket, || {
            outlet::send_datagrams(socket.as_fd(), &messages.bytes, sent, ends)
        })?;
        if let Some(listener) = &mut self.udp {
            if *listener == Listener::Unknown {
                outlet::wait_for_error(socket.as_fd(), REFUSE_WITHIN);
            }
            if let Some(refusal) = socket.take_error()?.filter(|_| count == 1) {
                return Err(refusal);
            }
            // The kernel forgets an error that comes in the middle of a batch, so after a batch
            // that was cut short, one datagram goes alone.
            *listener = match count == ends.len() {
                true => Listener::Present,
                false => Listener::Doubtful,
            };
            if count == outlet::MAX_DATAGRAMS && !behind {
                thread::sleep(PAUSE);
            }
        }
        Ok(ends[count - 1])
    }

    /// A write to a connection that the daemon has closed would succeed, and be lost.
    fn check_open(&self) -> io::Result<()> {
        match (&self.socket).read(&mut [0; 256]) {
            Ok(0) => Err(io::Error::other("the daemon closed the connection")),
            Err(error) if error.kind() != ErrorKind::WouldBlock => Err(error),
            _ => Ok(()),
        }
    }
}

/// Most daemons take datagrams; syslog-ng may be set up for a stream.
fn local(path: &Path) -> io::Result<(Socket, Framing)> {
    let address = SockAddr::unix(path)?;
    let connect = |kind, framing| {
        let socket = Socket::new(Domain::UNIX, kind, None)?;
        socket.set_write_timeout(Some(CONNECT_WITHIN))?;
        socket.connect(&address).map(|()| (socket, framing))
    };
    match connect(Type::DGRAM, Framing::Datagram) {
        Err(error) if error.raw_os_error() == Some(libc::EPROTOTYPE) => {
            connect(Type::STREAM, Framing::Line)
        }
        result => result,
    }
}

fn remote(host: &str, port: u16, kind: Type, attempt: usize) -> io::Result<Socket> {
    let found = (host, port).to_socket_addrs();
    let mut addresses: Vec<_> =
        (found.map_err(with_context(format_args!("cannot find {host}")))?).collect();
    let first = attempt % addresses.len().max(1);
    addresses.rotate_left(first);
    let connect = |address: SocketAddr| {
        let socket = Socket::new(Domain::for_address(address), kind, None)?;
        (socket.connect_timeout(&address.into(), CONNECT_WITHIN)).map(|()| socket)
    };
    let mut result = Err(io::Error::other(format!("{host} has no address")));
    for address in addresses {
        result = result.or_else(|_| {
            connect(address).map_err(with_context(format_args!("cannot connect to {address}")))
        });
    }
    result
}
