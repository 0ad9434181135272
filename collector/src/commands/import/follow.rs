//! `import --follow`: tails a log into a live collector.
//!
//! Whenever the live log is another file than before, all its rotated files that have changed since
//! the last look are read through first. Their marks leave out what has been sent, so that holds for
//! a rotation by renaming, by copying or by a new name, also while this was not running.

use std::fs::{self, File};
use std::io::{ErrorKind, Read, Write};
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::{Context, ensure};
use cmdstat_protocol::snapshot::Episode;
use serde::{Deserialize, Serialize};
use signal_hook::consts::{SIGINT, SIGTERM};

use super::reading::{CHUNK, Reading, files_in};
use super::{FollowFlags, WithService};
use crate::commands::send::Reporter;
use crate::commands::send::link::Link;
use crate::logs::marks::Marks;
use crate::logs::{Entry, Options, Sink, Summary};
use crate::model::escape;
use crate::store::dir::state_folder;
use crate::sys::clock::{self, Now, SECOND};
use crate::sys::message::say;

const POLL: Duration = Duration::from_millis(100);
/// A log that never rests is marked so often all the same.
const MARK_EVERY: Duration = Duration::from_secs(2);
/// So many bytes at a file's start show that it has been emptied and written again.
const START: usize = 4096;
/// The marks of so many files are kept.
const MAX_MARKS: usize = 64;

#[derive(Default, Serialize, Deserialize)]
struct State {
    marks: Marks,
    /// Files that were last written before this have been read to their end.
    read_until_ns: u64,
}

struct Sender {
    reporter: Reporter,
    is_muted: bool,
}

impl Sink for Sender {
    fn entry(&mut self, entry: &Entry<'_>) {
        if !self.is_muted {
            self.reporter.send(entry);
        }
    }

    /// A collector makes its own episodes, and only of what it sees going on.
    fn episode(&mut self, _episode: Episode) {}
}

struct Follower<'a> {
    path: &'a Path,
    options: &'a Options,
    sink: WithService<'a, Sender>,
    state: State,
    state_path: PathBuf,
    stop: Arc<AtomicBool>,
    /// The warnings that have been given.
    said: Vec<String>,
}

pub(super) fn run(
    path: &Path,
    options: &Options,
    service: &str,
    flags: &FollowFlags,
) -> anyhow::Result<ExitCode> {
    let absolute = std::path::absolute(path)?;
    let name = format!(
        "position-{:016x}.json",
        twox_hash::XxHash3_64::oneshot(absolute.as_os_str().as_encoded_bytes())
    );
    let state_path = (flags
        .state
        .clone()
        .or_else(|| Some(state_folder("cmdstat-import")?.join(name))))
    .context("there is no home folder to remember the position in: give --state")?;
    let state = match fs::read(&state_path) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        read => (read.and_then(|json| Ok(serde_json::from_slice(&json)?))).map(Some),
    };
    let state: Option<State> =
        state.with_context(|| format!("cannot read {}", state_path.display()))?;
    ensure!(
        state.is_some() || path.exists(),
        "cannot open {}: there is no such file",
        path.display()
    );
    let stop = Arc::new(AtomicBool::new(false));
    for signal in [SIGINT, SIGTERM] {
        signal_hook::flag::register(signal, Arc::clone(&stop))?;
    }
    let sender = Sender {
        reporter: Reporter::new(Link::open_without_signals(
            &flags.to,
            flags.key_file.as_deref(),
            None,
        )?),
        is_muted: flags.from_end && state.is_none(),
    };
    let mut follower = Follower {
        path,
        options,
        sink: WithService(service, sender),
        state: state.unwrap_or(State {
            marks: Marks::default(),
            read_until_ns: Now::read().wall,
        }),
        state_path,
        stop,
        said: Vec::new(),
    };
    follower.save()?;
    say!(
        "following {}, and reporting to {}",
        path.display(),
        flags.to
    );
    while !follower.is_stopped() {
        match follower.live_file() {
            Some(live) => follower
                .follow(&live)
                .with_context(|| format!("cannot follow {}", live.display()))?,
            None => sleep(POLL),
        }
    }
    follower.sink.1.reporter.close(&flags.to)?;
    Ok(ExitCode::SUCCESS)
}

fn written_ns(path: &Path) -> u64 {
    (path.metadata().and_then(|file| file.modified())).map_or(0, clock::wall_of)
}

impl Follower<'_> {
    fn is_stopped(&self) -> bool {
        self.stop.load(Ordering::Relaxed)
    }

    fn wait_for_collector(&mut self) {
        let since = Instant::now();
        while !self.sink.1.reporter.link.has_room() && !self.is_stopped() {
            if since.elapsed() >= MARK_EVERY {
                self.warn(["the collector takes no events, so reading waits until it does".into()]);
            }
            sleep(POLL / 5);
        }
    }

    /// The log and its rotated files, the one that was written last at the end.
    fn family(&self) -> Vec<PathBuf> {
        let has = |path: &Path, part: &str| {
            path.file_name()
                .is_some_and(|name| name.to_string_lossy().contains(part))
        };
        let mut files;
        if self.path.is_dir() {
            files = files_in(self.path).unwrap_or_default();
            // A server that writes several formats has the same statements in each.
            let format = [".json", ".csv"]
                .into_iter()
                .find(|format| files.iter().any(|path| has(path, format)));
            files.retain(|path| format.is_none_or(|format| has(path, format)));
        } else {
            let folder = self
                .path
                .parent()
                .filter(|folder| !folder.as_os_str().is_empty());
            let own = self.path.file_name().unwrap_or_default().to_string_lossy();
            // As in `slow.log.1`, `slow.log-20300102.gz` and `slow.log.old`.
            let is_rotated = |name: &str| {
                let end = name
                    .strip_prefix(&*own)
                    .and_then(|end| end.strip_prefix(['.', '-', '_']));
                end.is_some_and(|end| {
                    end.starts_with(|first: char| first.is_ascii_digit()) || end.starts_with("old")
                })
            };
            files = files_in(folder.unwrap_or(".".as_ref())).unwrap_or_default();
            files.retain(|path| {
                path.file_name()
                    .is_some_and(|name| is_rotated(&name.to_string_lossy()))
            });
        }
        files.retain(|path| *path != self.state_path);
        files.sort_by_cached_key(|path| written_ns(path));
        files
    }

    fn live_file(&self) -> Option<PathBuf> {
        let is_packed = |path: &PathBuf| {
            path.extension()
                .is_some_and(|end| end == "gz" || end == "bz2" || end == "zst")
        };
        match self.path.is_dir() {
            true => self.family().into_iter().rfind(|path| !is_packed(path)),
            false => self.path.exists().then(|| self.path.into()),
        }
    }

    fn reading(&self, path: &Path) -> Reading {
        Reading::new(
            &escape::for_terminal(&path.display().to_string()),
            self.options.clone(),
        )
    }

    /// Reads the rotated files that have changed.
    fn catch_up(&mut self, live: &Path) -> anyhow::Result<()> {
        let began_ns = Now::read().wall;
        // A file's time is coarser than the clock.
        let since_ns = self.state.read_until_ns.saturating_sub(SECOND / 50);
        for path in self.family() {
            if path != live && written_ns(&path) >= since_ns {
                let mut reading = self.reading(&path);
                match reading.read_file(&path, &self.state.marks, &mut self.sink, |_, _| Ok(())) {
                    Ok(damage) => self.warn(damage),
                    // It may be in the middle of being packed, and will be found under its new name.
                    Err(error) => self.warn([format!("cannot read {}: {error:#}", path.display())]),
                }
                reading.finish(&mut self.state.marks, &mut self.sink)?;
            }
        }
        self.state.read_until_ns = began_ns;
        let marks = &mut self.state.marks.0;
        marks.drain(..marks.len().saturating_sub(MAX_MARKS));
        self.save()
    }

    /// Follows one file until it is rotated, or a signal comes.
    fn follow(&mut self, live: &Path) -> anyhow::Result<()> {
        let mut file = match File::open(live) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(()),
            opened => opened?,
        };
        self.wait_for_collector();
        if self.is_stopped() {
            return Ok(());
        }
        self.catch_up(live)?;
        let (mut reading, mut buffer, mut start) = (self.reading(live), vec![0; CHUNK], Vec::new());
        let (mut marked, mut is_marked, mut rested, mut offset) = (Instant::now(), true, false, 0);
        loop {
            if !has_start(&file, &start, offset)? {
                break;
            }
            // While the collector is away, the log keeps what it would miss.
            self.wait_for_collector();
            let len = if self.is_stopped() {
                0
            } else {
                file.read(&mut buffer)?
            };
            if len > 0 {
                start.extend(buffer[..len].iter().take(START - start.len()));
                reading.take(&buffer[..len], &self.state.marks, &mut self.sink)?;
                (is_marked, rested, offset) = (false, false, offset + len as u64);
            }
            // The rest of a message may be just behind, so the log must have rested.
            let is_due =
                rested || self.is_stopped() || (len == 0 && marked.elapsed() >= MARK_EVERY);
            if !is_marked && is_due && reading.pause(&mut self.state.marks, &mut self.sink) {
                self.save()?;
                self.warn_of(&reading.parser.summary);
                (marked, is_marked) = (Instant::now(), true);
            }
            if self.is_stopped() {
                if is_marked {
                    return Ok(());
                }
                // It stands in the middle of a record, which `finish` leaves for the next start.
                break;
            }
            if len == 0 {
                self.sink.1.is_muted &= !(is_marked || rested);
                if std::mem::replace(&mut rested, true) && self.is_replaced(&file)? {
                    break;
                }
                sleep(POLL);
            }
        }
        reading.finish(&mut self.state.marks, &mut self.sink)?;
        self.save()
    }

    /// A server may go on in the old file for a while, so the new one must have something in it.
    fn is_replaced(&self, file: &File) -> anyhow::Result<bool> {
        let own = file.metadata()?;
        let new = self.live_file().and_then(|path| path.metadata().ok());
        Ok(
            new.is_some_and(|new| {
                (new.dev(), new.ino()) != (own.dev(), own.ino()) && new.len() > 0
            }),
        )
    }

    fn warn(&mut self, warnings: impl IntoIterator<Item = String>) {
        for warning in warnings {
            if !self.said.contains(&warning) && self.said.len() < 100 {
                say!(
                    "warning: {}: {}",
                    self.path.display(),
                    escape::for_terminal(&warning)
                );
                self.said.push(warning);
            }
        }
    }

    /// A log's first lines may say nothing of statements, although later ones will.
    fn warn_of(&mut self, summary: &Summary) {
        if summary.lines >= 100 || summary.calls > 0 {
            self.warn(summary.warnings());
        }
    }

    fn save(&mut self) -> anyhow::Result<()> {
        self.sink.1.reporter.link.flush();
        let save = || -> std::io::Result<()> {
            let folder = self
                .state_path
                .parent()
                .filter(|folder| !folder.as_os_str().is_empty());
            let folder = folder.unwrap_or(".".as_ref());
            fs::create_dir_all(folder)?;
            let mut file = tempfile::Builder::new()
                .prefix(".cmdstat-")
                .tempfile_in(folder)?;
            file.write_all(&serde_json::to_vec(&self.state)?)?;
            Ok(file.persist(&self.state_path).map(drop)?)
        };
        save().with_context(|| {
            format!(
                "cannot write {} (--state names another)",
                self.state_path.display()
            )
        })
    }
}

/// Whether a file still begins with `start`, and has the `len` bytes that were read.
fn has_start(file: &File, start: &[u8], len: u64) -> std::io::Result<bool> {
    let mut found = [0; START];
    let found = &mut found[..start.len()];
    Ok(file.metadata()?.len() >= len && file.read_exact_at(found, 0).is_ok() && found == start)
}
