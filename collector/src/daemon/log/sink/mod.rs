//! What records are written to. A sink may wait: it has a thread to itself.

mod file;
mod frame;
mod link;
mod rotate;
mod syslog;

use std::io;
use std::os::fd::AsFd;
use std::time::Duration;

use self::file::FileSink;
use self::syslog::Syslog;
use super::Settings;
use super::block::Block;
use super::target::{Place, Target};
use crate::sys::outlet;

/// A sink that is stalled returns this often, so that its thread hears of a reopen or the end.
const WRITE_TIMEOUT: Duration = Duration::from_millis(200);

pub trait Sink: Send {
    /// Opens the file or the connection, unless it is open.
    fn connect(&mut self) -> io::Result<()>;

    /// Writes some of a block, from record `from` on, and returns how many records that
    /// completed. It is called again with the rest, so it may stop within a record.
    /// `WouldBlock` means that nothing could be written for now. `behind` asks for haste.
    fn write(&mut self, block: &Block, from: usize, behind: bool) -> io::Result<usize>;

    /// Opens a file again by its name. Returns whether there was one.
    fn reopen(&mut self) -> io::Result<bool> {
        Ok(false)
    }

    /// Makes what was written durable, if the operator asked for that.
    fn sync(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// Fails only for a mistake in the destination, which no wait would mend. It leaves the network
/// to [`Sink::connect`], so that a slow resolver or server cannot delay the collector's start.
pub fn open(target: &Target, settings: &Settings, file_mode: u32) -> io::Result<Box<dyn Sink>> {
    Ok(match &target.place {
        Place::File(path) => Box::new(FileSink::open(Some(path), settings, file_mode)?),
        Place::Stderr => Box::new(FileSink::open(None, settings, file_mode)?),
        Place::Syslog(daemon) => Box::new(Syslog::open(daemon, settings)?),
    })
}

/// Tries a write, and if it would block, tries again once there is room.
fn write_with_wait<T>(to: &impl AsFd, mut write: impl FnMut() -> io::Result<T>) -> io::Result<T> {
    match write() {
        Err(error) if error.kind() == io::ErrorKind::WouldBlock => {
            outlet::wait_for_room(to.as_fd(), WRITE_TIMEOUT);
            write()
        }
        result => result,
    }
}

/// Says what was being done when an error came.
fn with_context(what: impl std::fmt::Display) -> impl FnOnce(io::Error) -> io::Error {
    move |error| io::Error::other(format!("{what}: {error}"))
}
