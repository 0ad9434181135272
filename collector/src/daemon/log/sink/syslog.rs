//! A syslog daemon, local or remote.

use std::io::{self, ErrorKind};
use std::os::unix::fs::FileTypeExt;

use socket2::SockAddr;

use super::Sink;
use super::frame::{Framer, Framing, Messages};
use super::link::Link;
use crate::daemon::log::Settings;
use crate::daemon::log::block::Block;
use crate::daemon::log::target::Daemon;
use crate::sys::outlet::MAX_DATAGRAMS;

/// The bytes framed for one write to a stream.
const STREAM_BATCH: usize = 128 << 10;

pub struct Syslog {
    daemon: Daemon,
    /// None at first, and after a failure.
    link: Option<Link>,
    attempts: usize,
    framer: Framer,
    messages: Messages,
    /// The bytes of `messages` that are sent.
    sent: usize,
}

impl Syslog {
    pub fn open(daemon: &Daemon, settings: &Settings) -> io::Result<Self> {
        if let Daemon::Unix(path) = daemon {
            SockAddr::unix(path)?;
            if (path.metadata()).is_ok_and(|found| !found.file_type().is_socket()) {
                return Err(io::Error::other("it is not a socket"));
            }
        }
        Ok(Self {
            daemon: daemon.clone(),
            link: None,
            attempts: 0,
            framer: Framer::new(settings, matches!(daemon, Daemon::Unix(_))),
            messages: Messages::default(),
            sent: 0,
        })
    }

    /// The open connection, or else a new one.
    fn take_link(&mut self) -> io::Result<Link> {
        if let Some(link) = self.link.take() {
            return Ok(link);
        }
        // What the daemon had of a record may be gone with it, so all of it goes again.
        self.sent = self.messages.bytes.len();
        self.framer.rewind();
        self.attempts += 1;
        Link::connect(&self.daemon, self.attempts - 1)
    }

    fn frame(&mut self, block: &Block, mut index: usize, framing: Framing) {
        let is_full = |messages: &Messages| match framing {
            Framing::Datagram => messages.ends.len() == MAX_DATAGRAMS,
            Framing::Counted | Framing::Line => messages.bytes.len() >= STREAM_BATCH,
        };
        self.messages.clear();
        self.sent = 0;
        while index < block.lines.len() && !is_full(&self.messages) {
            index += usize::from(self.framer.next(block, index, framing, &mut self.messages));
        }
    }
}

impl Sink for Syslog {
    fn connect(&mut self) -> io::Result<()> {
        self.link = Some(self.take_link()?);
        Ok(())
    }

    fn write(&mut self, block: &Block, from: usize, behind: bool) -> io::Result<usize> {
        let mut link = self.take_link()?;
        if self.sent == self.messages.bytes.len() {
            self.frame(block, from, link.framing);
        }
        let result = link.send(&self.messages, self.sent, behind);
        let kind = result.as_ref().err().map(io::Error::kind);
        if matches!(
            kind,
            None | Some(ErrorKind::WouldBlock | ErrorKind::Interrupted)
        ) {
            self.link = Some(link);
        }
        let before = std::mem::replace(&mut self.sent, result?);
        let complete = |sent| (self.messages.record_ends).partition_point(|&end| end <= sent);
        Ok(complete(self.sent) - complete(before))
    }
}
