//! A syslog daemon, local or remote.

use std::io::{self, ErrorKind};

use super::Sink;
use super::frame::{Framer, Framing, Messages};
use super::link::Link;
use crate::log::Args;
use crate::log::block::Block;
use crate::log::target::Daemon;
use crate::sys::outlet::MAX_DATAGRAMS;

/// The bytes framed for one write to a stream.
const STREAM_BATCH: usize = 128 << 10;

pub struct Syslog {
    daemon: Daemon,
    /// None after a failure.
    link: Option<Link>,
    attempts: usize,
    framer: Framer,
    messages: Messages,
    /// The bytes of `messages` that are sent.
    sent: usize,
}

impl Syslog {
    pub fn open(daemon: &Daemon, args: &Args) -> io::Result<Self> {
        Ok(Self {
            daemon: daemon.clone(),
            link: Some(Link::connect(daemon, 0)?),
            attempts: 0,
            framer: Framer::new(args, matches!(daemon, Daemon::Unix(_))),
            messages: Messages::default(),
            sent: 0,
        })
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
    fn write(&mut self, block: &Block, from: usize, behind: bool) -> io::Result<usize> {
        let mut link = match self.link.take() {
            Some(link) => link,
            None => {
                // What the daemon had of a record may be gone with it, so all of it goes again.
                self.sent = self.messages.bytes.len();
                self.framer.rewind();
                self.attempts += 1;
                Link::connect(&self.daemon, self.attempts)?
            }
        };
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
