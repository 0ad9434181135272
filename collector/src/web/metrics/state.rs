//! All that the counters depend on, and the file that keeps it over a restart.

use std::fs;
use std::io::{self, ErrorKind, Write};
use std::net::SocketAddr;
use std::os::unix::ffi::OsStrExt;
use std::path::{self, Path, PathBuf};

use serde::{Deserialize, Serialize};
use twox_hash::XxHash3_64;

use super::Continuity;
use super::commands::Commands;
use super::counters::Counters;
use super::sums::Sums;
use super::text::Exposition;
use crate::model::{Groups, Status};
use crate::store::dir::{Dir, state_folder};
use crate::sys::message::say;

#[derive(Default, Serialize, Deserialize)]
pub struct State {
    seen: Option<SnapshotId>,
    counters: Counters,
    commands: Commands,
    /// The first release's file lacks them, so they start at the collector's figures.
    #[serde(default)]
    sums: Sums,
}

/// What tells the snapshot that was counted last from others.
#[derive(Clone, Copy, Serialize, Deserialize)]
struct SnapshotId {
    since_ns: u64,
    resets: u64,
    started_ns: u64,
    serial: u64,
}

impl State {
    /// False for a new collector's directory at the path of an old one.
    pub fn belongs_to(&self, status: &Status) -> bool {
        let now = &status.collector;
        (self.seen).is_none_or(|seen| seen.since_ns == now.since_ns || seen.resets != now.resets)
    }

    pub fn is_before(&self, status: &Status) -> bool {
        (self.seen).is_none_or(|seen| seen.serial < status.collector.serial)
    }

    /// `now` is monotonic.
    pub fn advance(&mut self, status: &Status, groups: &Groups, max_commands: usize, now: u64) {
        let collector = &status.collector;
        let restarted = (self.seen).is_none_or(|seen| seen.started_ns != collector.started_ns);
        let continuity = match self.seen {
            Some(seen) if seen.since_ns == collector.since_ns && restarted => Continuity::Restarted,
            Some(seen) if seen.since_ns == collector.since_ns => Continuity::Next,
            Some(seen) if collector.since_ns < seen.since_ns && collector.resets <= seen.resets => {
                Continuity::Restored
            }
            _ => Continuity::Anew,
        };
        self.counters.advance(status, continuity, restarted);
        self.commands
            .advance(groups, collector.taken_ns, continuity, max_commands, now);
        self.sums.advance(groups, continuity);
        self.seen = Some(SnapshotId {
            since_ns: collector.since_ns,
            resets: collector.resets,
            started_ns: collector.started_ns,
            serial: collector.serial,
        });
    }

    pub fn write(&self, out: &mut Exposition) {
        self.counters.write(out);
        self.commands.write(out);
        self.sums.write(out);
    }
}

/// One file for each directory and address. None is in the collector's directory, which readers
/// only read.
pub fn default_path(dir: &Dir, listen: SocketAddr) -> Option<PathBuf> {
    let folder = state_folder("cmdstat-serve")?;
    let dir: PathBuf = path::absolute(dir.path()).ok()?.components().collect();
    let subject = [dir.as_os_str().as_bytes(), listen.to_string().as_bytes()].join(&0);
    Some(folder.join(format!(
        "metrics-{:016x}.json",
        XxHash3_64::oneshot(&subject)
    )))
}

pub struct StateFile {
    path: Option<PathBuf>,
    written: Vec<u8>,
    failing: bool,
}

impl StateFile {
    pub fn new(path: Option<PathBuf>) -> Self {
        Self {
            path,
            written: Vec::new(),
            failing: false,
        }
    }

    pub fn load(&mut self) -> State {
        let Some(path) = &self.path else {
            return State::default();
        };
        let error = match fs::read(path).and_then(|bytes| Ok(serde_json::from_slice(&bytes)?)) {
            Ok(state) => return state,
            Err(error) if error.kind() == ErrorKind::NotFound => return State::default(),
            Err(error) => error,
        };
        say!(
            "warning: cannot resume /metrics from {}: {error}; remove that file, or name another",
            path.display()
        );
        // The path may name some other file, named by mistake.
        self.path = None;
        State::default()
    }

    /// Returns whether the file now holds the state.
    pub fn save(&mut self, state: &State) -> bool {
        let result = self.replace(state);
        if let (Err(error), false) = (&result, self.failing) {
            say!(
                "warning: cannot save the counters of /metrics ({error}), so they may fall when \
                 serve restarts: name a writable file with --metrics-state"
            );
        }
        self.failing = result.is_err();
        result.is_ok()
    }

    fn replace(&mut self, state: &State) -> io::Result<()> {
        let path = (self.path.as_ref()).ok_or(io::Error::other("there is no file for them"))?;
        let bytes = serde_json::to_vec(state)?;
        if bytes != self.written {
            let folder = path.parent().unwrap_or(Path::new("."));
            fs::create_dir_all(folder)?;
            let mut file = tempfile::NamedTempFile::with_prefix_in(".metrics-", folder)?;
            file.write_all(&bytes)?;
            file.as_file().sync_data()?;
            file.persist(path)?;
            self.written = bytes;
        }
        Ok(())
    }
}
