//! The collector's directory: where it is, what is in it, and whether a collector is live on it.

use std::env;
use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::time::Duration;

use crate::sys;

/// The directory of a collector that runs as root or as a service.
const SYSTEM: &str = "/var/lib/cmdstat";
/// The bytes of the lock file that a collector locks: when it starts, and once it listens.
pub const OWNED: u8 = 0;
pub const LISTENING: u8 = 1;
/// The lock file holds the latest write error, padded with spaces to this length. It is
/// rewritten in place, which works on a full disk.
pub const NOTE_LEN: usize = 512;
/// A collector touches the lock file twice a second.
const STALLED_AFTER: Duration = Duration::from_secs(4);

#[derive(Clone, Debug)]
pub struct Dir(pub PathBuf);

/// Whether a collector is at work on a directory.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Liveness {
    /// The collector listens, and the snapshot is current however old it is.
    Live,
    /// Its process is there, but has not kept the snapshot current for this long.
    Stalled(Duration),
    Down,
}

/// What the lock file says.
#[derive(Clone, Debug)]
pub struct LockState {
    pub liveness: Liveness,
    /// Why the collector cannot write now. The snapshot is then out of date.
    pub write_error: Option<String>,
}

fn absolute_path_in(variable: &str) -> Option<PathBuf> {
    Some(PathBuf::from(env::var_os(variable)?)).filter(|path| path.is_absolute())
}

/// A folder of this name among the user's own state.
fn personal_folder(name: &str) -> Option<PathBuf> {
    let home = || Some(absolute_path_in("HOME")?.join(".local/state"));
    Some(absolute_path_in("XDG_STATE_HOME").or_else(home)?.join(name))
}

/// Where a command other than the collector keeps its state: systemd's folder for it, or the user's.
pub fn state_folder(name: &str) -> Option<PathBuf> {
    absolute_path_in("STATE_DIRECTORY").or_else(|| personal_folder(name))
}

impl Dir {
    /// Where a collector writes: in the directory that was `named`, or else in the default one.
    pub fn for_collector(named: Option<&Path>) -> Self {
        let personal = || personal_folder("cmdstat").filter(|_| !sys::is_root());
        Self((named.map(PathBuf::from).or_else(personal)).unwrap_or(SYSTEM.into()))
    }

    /// Where a reader looks: the same, unless only the system's collector is there to be read.
    pub fn for_reader(named: Option<&Path>) -> Self {
        let (own, system) = (Self::for_collector(named), Self(SYSTEM.into()));
        let is_up = |dir: &Self| {
            dir.lock_state()
                .is_ok_and(|lock_state| lock_state.liveness != Liveness::Down)
        };
        let use_system = named.is_none()
            && !is_up(&own)
            && (is_up(&system) || (!own.0.exists() && system.0.exists()));
        if use_system { system } else { own }
    }

    pub fn path(&self) -> &Path {
        &self.0
    }

    /// The latest snapshot, or a link to it.
    pub fn snapshot(&self) -> PathBuf {
        self.0.join("snapshot")
    }

    /// A snapshot that was synced to disk. It serves if the other is missing or damaged.
    pub fn checkpoint(&self) -> PathBuf {
        self.0.join("checkpoint")
    }

    pub fn lock(&self) -> PathBuf {
        self.0.join("lock")
    }

    /// The socket that `cmdstat reset` talks to.
    pub fn control(&self) -> PathBuf {
        self.0.join("control")
    }

    /// What the collector has done about damaged or missing files.
    pub fn notices(&self) -> PathBuf {
        self.0.join("notices")
    }

    /// An empty file that is there while other files may hold raw texts.
    pub fn literals(&self) -> PathBuf {
        self.0.join("literals")
    }

    /// How far history's database had got when the collector last wrote to it.
    pub fn history_position(&self) -> PathBuf {
        self.0.join("history.position")
    }

    /// The collector itself must not call this: closing the file would release its locks.
    pub fn lock_state(&self) -> io::Result<LockState> {
        let down = LockState {
            liveness: Liveness::Down,
            write_error: None,
        };
        let file = match File::open(self.lock()) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(down),
            other => other?,
        };
        if sys::lock::holder(&file, LISTENING)?.is_none() {
            return Ok(down);
        }
        let silent = file.metadata()?.modified()?.elapsed().unwrap_or_default();
        let mut note = Vec::new();
        file.take(NOTE_LEN as u64).read_to_end(&mut note)?;
        let note = String::from_utf8_lossy(note.trim_ascii());
        Ok(LockState {
            liveness: match silent < STALLED_AFTER {
                true => Liveness::Live,
                false => Liveness::Stalled(silent),
            },
            write_error: (!note.is_empty()).then(|| note.into()),
        })
    }
}
