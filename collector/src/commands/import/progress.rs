//! How far an import has got, on a terminal.

use std::io::{self, IsTerminal, Write};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use crate::model::human::percent;
use crate::model::units::size;

const EVERY: Duration = Duration::from_millis(200);

pub struct Progress {
    /// `None` if there is no terminal.
    due: Option<Instant>,
    is_shown: bool,
    /// The bytes of the files that are finished, and of all; a pipe has none.
    done: u64,
    all: u64,
}

fn len(path: &Path) -> u64 {
    path.metadata().map_or(0, |file| file.len())
}

impl Progress {
    pub fn new(inputs: &[PathBuf]) -> Self {
        Self {
            due: io::stderr().is_terminal().then(|| Instant::now() + EVERY),
            is_shown: false,
            done: 0,
            all: inputs.iter().map(|path| len(path)).sum(),
        }
    }

    /// `bytes` of the file at hand have been read.
    pub fn show(&mut self, bytes: u64) {
        if self.due.is_some_and(|due| Instant::now() >= due) {
            let (read, all) = (self.done + bytes, self.all);
            let share = (read <= all)
                .then(|| format!(" of {} ({})", size(all), percent(read.into(), all.into())));
            let _ = write!(
                io::stderr(),
                "\rread {}{}\x1b[K",
                size(read),
                share.unwrap_or_default()
            );
            (self.due, self.is_shown) = (Some(Instant::now() + EVERY), true);
        }
    }

    /// Clears the line for messages.
    pub fn next_file(&mut self, finished: &Path) {
        self.done += len(finished);
        if std::mem::take(&mut self.is_shown) {
            let _ = write!(io::stderr(), "\r\x1b[K");
        }
    }
}
