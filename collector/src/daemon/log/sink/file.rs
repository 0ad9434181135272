//! A file, a named pipe or standard error.

use std::fs::{self, File, OpenOptions, Permissions};
use std::io::{self, ErrorKind, Write};
use std::os::fd::AsFd;
use std::os::unix::fs::{FileExt, FileTypeExt, MetadataExt, OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};

use super::rotate::Rotation;
use super::{Sink, with_context, write_with_wait};
use crate::daemon::log::Settings;
use crate::daemon::log::block::Block;
use crate::sys::message::say;

/// The most bytes in one write. For a larger one the kernel takes huge pages for its cache, and
/// each byte costs about half as much again.
const MAX_WRITE: usize = 256 << 10;

pub struct FileSink {
    /// None for standard error.
    path: Option<PathBuf>,
    mode: u32,
    header: &'static [u8],
    rotation: Option<Rotation>,
    fsync: bool,
    /// None while it cannot be opened.
    open: Option<OpenFile>,
}

struct OpenFile {
    file: File,
    /// Its device and inode.
    identity: (u64, u64),
    is_regular: bool,
    /// A regular file that nothing else writes to, so that its length means something.
    is_own: bool,
    /// What must be written before the next record.
    preface: &'static [u8],
    /// The bytes that are already written of the next record.
    begun: usize,
    unsynced: bool,
}

impl FileSink {
    pub fn open(path: Option<&PathBuf>, settings: &Settings, mode: u32) -> io::Result<Self> {
        let mut sink = Self {
            path: path.cloned(),
            mode,
            header: settings.format.header(),
            rotation: (settings.rotate_size).map(|size| Rotation::new(size, settings.total_size)),
            fsync: settings.fsync,
            open: None,
        };
        let open = match sink.open_anew() {
            Err(error) if is_mistake(&error) => return Err(error),
            Err(_) => return Ok(sink),
            Ok(open) => open,
        };
        // Rotating `/dev/stdout` would rename the link, and put a file in its place.
        if open.is_own
            && sink.rotation.is_some()
            && path.is_some_and(|metadata| metadata.is_symlink())
        {
            return Err(io::Error::other(
                "it is a link, so --log-rotate-size cannot rename it: name the file itself",
            ));
        }
        sink.open = Some(open);
        Ok(sink)
    }

    fn open_anew(&self) -> io::Result<OpenFile> {
        let file = match &self.path {
            Some(path) => self.append_to(path)?,
            // A descriptor of its own, so that a stalled write does not hold the process's lock.
            None => io::stderr().as_fd().try_clone_to_owned()?.into(),
        };
        let about = file.metadata()?;
        let own = self.path.as_deref().filter(|_| about.is_file());
        // Its name must last too, whether it was made here or by logrotate.
        if let Some(path) = own.filter(|_| self.fsync) {
            let sync = || File::open(fs::canonicalize(path)?.with_file_name(""))?.sync_all();
            sync().map_err(with_context("cannot sync its directory"))?;
        }
        Ok(OpenFile {
            file,
            identity: (about.dev(), about.ino()),
            is_regular: about.is_file(),
            is_own: own.is_some(),
            preface: match own {
                Some(path) if ends_within_a_line(path, about.len()) => b"\n",
                Some(_) => &[],
                None => self.header,
            },
            begun: 0,
            unsynced: false,
        })
    }

    fn append_to(&self, path: &Path) -> io::Result<File> {
        let mut options = OpenOptions::new();
        // Without O_NONBLOCK, opening a named pipe would wait for a reader.
        let flags = libc::O_NONBLOCK | libc::O_NOCTTY;
        options.append(true).mode(self.mode).custom_flags(flags);
        let explain = |error| explain(error, path);
        let file = match options.clone().create_new(true).open(path) {
            Err(error) if error.kind() == ErrorKind::AlreadyExists => {
                return options.create(true).open(path).map_err(explain);
            }
            created => created.map_err(explain)?,
        };
        // The umask may have taken bits away. Some file systems have no modes to set.
        let _ = file.set_permissions(Permissions::from_mode(self.mode));
        Ok(file)
    }

    /// Readies the file for the record that starts a write, and returns how many bytes the
    /// write should keep within.
    fn make_room(&mut self, record: usize) -> io::Result<(&mut OpenFile, usize)> {
        let mut len = 0;
        if let Some(open) = self
            .open
            .as_ref()
            .filter(|open| open.is_own && open.begun == 0)
        {
            // Asked each time, since logrotate's `copytruncate` empties the file behind our back.
            let about = open.file.metadata()?;
            len = about.len();
            if let Some(path) = self.path.as_ref().filter(|_| about.nlink() == 0) {
                say!("the log {} was removed, and begins anew", path.display());
                self.open = None;
            } else if let (Some(rotation), Some(path)) = (self.rotation, self.path.clone())
                && len + record as u64 > rotation.size
                && len > self.header.len() as u64
            {
                self.sync()?;
                (rotation.rotate(&path, record as u64))
                    .map_err(with_context("cannot rotate it"))?;
                self.open = None;
            }
        }
        let Some(open) = self.open.take() else {
            self.connect()?;
            return self.make_room(record);
        };
        let open = self.open.insert(open);
        if open.is_own && open.begun == 0 && len == 0 {
            open.preface = self.header;
        }
        let room = match self.rotation {
            Some(_) if open.is_own && open.begun > 0 => 0,
            Some(rotation) if open.is_own => {
                (rotation.size).saturating_sub(len + open.preface.len() as u64)
            }
            _ if open.is_regular => u64::MAX,
            // A pipe takes this much whole or not at all: no message lands inside a record,
            // and the count is exact when it stalls.
            _ => libc::PIPE_BUF as u64,
        };
        Ok((open, room.min(u32::MAX.into()) as usize))
    }
}

impl OpenFile {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.unsynced = true;
        match write_with_wait(&self.file, || (&self.file).write(bytes))? {
            0 => Err(ErrorKind::WriteZero.into()),
            written => Ok(written),
        }
    }

    /// Removes the start of a record whose rest could not follow, as on a full disk.
    fn take_back(&mut self) {
        let shorten = || {
            let len = self.file.metadata()?.len();
            self.file.set_len(len.saturating_sub(self.begun as u64))
        };
        if self.is_own && self.begun > 0 && shorten().is_ok() {
            self.begun = 0;
        }
    }
}

impl Sink for FileSink {
    fn connect(&mut self) -> io::Result<()> {
        if self.open.is_none() {
            self.open = Some(self.open_anew().map_err(with_context("cannot open it"))?);
        }
        Ok(())
    }

    fn write(&mut self, block: &Block, from: usize, _: bool) -> io::Result<usize> {
        let start = block.start(from);
        let (open, room) = self.make_room(block.start(from + 1) - start)?;
        while !open.preface.is_empty() {
            open.preface = &open.preface[open.write(open.preface)?..];
        }
        let until = block.records_before(start.saturating_add(room));
        let bytes = &block.bytes[start + open.begun..block.start(until.max(from + 1))];
        let bytes = &bytes[..bytes.len().min(MAX_WRITE)];
        let written = open.write(bytes).inspect_err(|_| open.take_back())?;
        let reached = start + open.begun + written;
        let complete = block.records_before(reached);
        open.begun = reached - block.start(complete);
        Ok(complete - from)
    }

    fn reopen(&mut self) -> io::Result<bool> {
        if self.path.is_none() {
            return Ok(false);
        }
        let synced = self.sync();
        // The old one is closed last, or the reader of a named pipe would see its end.
        let mut old = self.open.take();
        old.iter_mut().for_each(OpenFile::take_back);
        let new = self.open_anew().map_err(with_context("cannot open it"))?;
        self.open = old.filter(|old| old.identity == new.identity).or(Some(new));
        synced.map(|()| true)
    }

    fn sync(&mut self) -> io::Result<()> {
        match &mut self.open {
            Some(open) if self.fsync && open.is_regular && open.unsynced => {
                open.unsynced = false;
                open.file
                    .sync_data()
                    .map_err(with_context("cannot sync it"))
            }
            _ => Ok(()),
        }
    }
}

/// Whether a crash left the last record unfinished.
fn ends_within_a_line(path: &Path, len: u64) -> bool {
    let mut last = [b'\n'];
    if let (Ok(file), Some(at)) = (File::open(path), len.checked_sub(1)) {
        let _ = file.read_at(&mut last, at);
    }
    last != [b'\n']
}

/// Whether the path is wrong, as opposed to a disk that is full or a reader that is not there yet.
fn is_mistake(error: &io::Error) -> bool {
    matches!(
        error.kind(),
        ErrorKind::NotFound
            | ErrorKind::NotADirectory
            | ErrorKind::IsADirectory
            | ErrorKind::PermissionDenied
            | ErrorKind::InvalidFilename
            | ErrorKind::InvalidInput
    )
}

fn explain(error: io::Error, path: &Path) -> io::Error {
    let is_socket = || (path.metadata()).is_ok_and(|found| found.file_type().is_socket());
    match error.raw_os_error() {
        Some(libc::ENOENT) => io::Error::new(ErrorKind::NotFound, "its directory does not exist"),
        Some(libc::ENXIO) if is_socket() => io::Error::new(
            ErrorKind::InvalidInput,
            "it is a socket: use syslog+unix:PATH",
        ),
        Some(libc::ENXIO) => io::Error::other("it is a pipe that nothing reads"),
        _ => error,
    }
}
