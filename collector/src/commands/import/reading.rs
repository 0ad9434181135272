//! Reads one file through its parser, and leaves out what has been counted before.

use std::cell::Cell;
use std::fs::{self, File};
use std::io::{self, ErrorKind, IsTerminal, Read};
use std::path::{Path, PathBuf};

use anyhow::{Context, bail, ensure};

use crate::logs::marks::{Marks, Tracker};
use crate::logs::{Options, Parser, Sink, Summary, input};
use crate::model::Usage;
use crate::model::units::size;
use crate::sys::clock::{self, Now};

/// So much is read at a time: it stays in the processor's cache while it is parsed.
pub const CHUNK: usize = 128 << 10;

pub fn name_of(path: &Path) -> String {
    match path == "-" {
        true => "standard input".into(),
        false => path.display().to_string(),
    }
}

/// The files of a folder, by name.
pub fn files_in(folder: &Path) -> io::Result<Vec<PathBuf>> {
    let paths = fs::read_dir(folder)?.map(|entry| Ok(entry?.path()));
    let mut files = paths.collect::<io::Result<Vec<_>>>()?;
    files.retain(|path| {
        path.is_file()
            && !path
                .file_name()
                .is_some_and(|name| name.as_encoded_bytes().starts_with(b"."))
    });
    files.sort();
    Ok(files)
}

/// The files that were named, with those in folders. One that is missing fails before any is read.
pub fn inputs(mut named: Vec<PathBuf>) -> anyhow::Result<Vec<PathBuf>> {
    if named.is_empty() {
        if io::stdin().is_terminal() {
            bail!(Usage(
                "name a log, as in `cmdstat import postgresql.log`".into()
            ));
        }
        named.push("-".into());
    }
    let mut inputs = Vec::new();
    for path in named {
        let unreadable = || format!("cannot open {}", path.display());
        if path != Path::new("-") && path.metadata().with_context(unreadable)?.is_dir() {
            let files = files_in(&path).with_context(unreadable)?;
            ensure!(!files.is_empty(), "{} has no file in it", path.display());
            inputs.extend(files);
        } else {
            inputs.push(path);
        }
    }
    Ok(inputs)
}

/// Counts the bytes of a file as it is stored, and tells its errors from those of an archive in it.
struct Counted<'a, R>(R, &'a Cell<(u64, bool)>);

impl<R: Read> Read for Counted<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let read = self.0.read(buffer);
        let len = read.as_ref().map_or(0, |&len| len as u64);
        self.1.set((self.1.get().0 + len, read.is_err()));
        read
    }
}

pub struct Reading {
    name: String,
    options: Options,
    pub parser: Parser,
    tracker: Tracker,
}

impl Reading {
    pub fn new(name: &str, mut options: Options) -> Self {
        options.calendar.written_ns = Now::read().wall;
        Self {
            name: name.into(),
            parser: Parser::new(options.clone()),
            options,
            tracker: Tracker::default(),
        }
    }

    /// Takes the next bytes of the log.
    pub fn take(
        &mut self,
        bytes: &[u8],
        marks: &Marks,
        sink: &mut impl Sink,
    ) -> anyhow::Result<()> {
        self.parser.counted_until = self.tracker.take(bytes, marks)?;
        self.parser.read(bytes, sink)
    }

    /// Reads a whole file. `between` is told how many of its bytes have been read. Returns what is
    /// wrong with an archive of which only a part could be read.
    pub fn read_file<S: Sink>(
        &mut self,
        path: &Path,
        marks: &Marks,
        sink: &mut S,
        mut between: impl FnMut(&mut S, u64) -> anyhow::Result<()>,
    ) -> anyhow::Result<Option<String>> {
        let counted = Cell::new((0, false));
        let stored: Box<dyn Read> = if path == "-" {
            Box::new(Counted(io::stdin(), &counted))
        } else {
            let file = File::open(path)?;
            self.options.calendar.written_ns = clock::wall_of(file.metadata()?.modified()?);
            self.parser = Parser::new(self.options.clone());
            Box::new(Counted(file, &counted))
        };
        let damage = |error: &io::Error, read: u64| match error.kind() {
            ErrorKind::UnexpectedEof => format!(
                "the archive is cut short ({error}), so only its first {} are read",
                size(read)
            ),
            // A checksum tells of damage only after the damaged bytes have been read.
            _ => format!(
                "the archive is damaged ({error}): only its first {} are read, and some of those may be wrong",
                size(read)
            ),
        };
        let text = input::unpacked(stored).and_then(input::without_hole);
        let mut input = match text.and_then(input::decoded) {
            Ok(input) => input,
            Err(error) if counted.get().1 => return Err(error),
            Err(error) => {
                let of_archive = error.downcast_ref().map(|error| damage(error, 0));
                return Ok(Some(of_archive.unwrap_or_else(|| error.to_string())));
            }
        };
        let (mut buffer, mut read) = (vec![0; CHUNK], 0);
        while !self.parser.is_hopeless() {
            let len = match input.read(&mut buffer) {
                Ok(0) => break,
                Ok(len) => len,
                Err(error) if error.kind() == ErrorKind::Interrupted => continue,
                Err(error) if counted.get().1 => return Err(error.into()),
                Err(error) => return Ok(Some(damage(&error, read))),
            };
            read += len as u64;
            self.take(&buffer[..len], marks, sink)?;
            between(sink, counted.get().0)?;
        }
        Ok(None)
    }

    fn mark(&mut self, marks: &mut Marks, counted_until: u64) {
        let times_ns = self
            .parser
            .summary
            .range
            .map(|range| [range.since_ns, range.until_ns]);
        self.tracker
            .mark(marks, &self.name, counted_until, times_ns);
    }

    /// Counts all that has been read of a log that may go on. Returns false in the middle of a record.
    pub fn pause(&mut self, marks: &mut Marks, sink: &mut impl Sink) -> bool {
        let counted_until = self.parser.pause(sink);
        counted_until
            .map(|offset| self.mark(marks, offset))
            .is_some()
    }

    /// Ends the log. Returns its summary, and a warning if it may be another form of a known one.
    pub fn finish(
        mut self,
        marks: &mut Marks,
        sink: &mut impl Sink,
    ) -> anyhow::Result<(Summary, Option<String>)> {
        let counted_until = self.parser.finish(sink)?;
        let range = self.parser.summary.range;
        let other = range.and_then(|range| {
            self.tracker
                .overlap(marks, [range.since_ns, range.until_ns])
        });
        let overlap = other.map(|other| {
            format!("it is of the same time as {}: if both are logs of one server, its statements count twice", other.name)
        });
        // A log that gave nothing may give more with another flag.
        if range.is_some() {
            self.mark(marks, counted_until);
        }
        Ok((self.parser.summary, overlap))
    }
}
