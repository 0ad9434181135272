//! What a reader finds in a collector's directory, and how far it can be trusted to be current.

use std::io::ErrorKind;
use std::path::Path;

use anyhow::{anyhow, bail};
use serde::Serialize;

use crate::model::value::{Millis, Time};
use crate::model::{Groups, Status};
use crate::store::dir::{Dir, Liveness};
use crate::store::snapshot::{Error, Part, Snapshot};
use crate::sys::clock::Now;

/// What has become of the collector that wrote the snapshot.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Condition {
    Live,
    /// Its process is there, and does not keep the snapshot current.
    Stalled,
    /// It exited in order.
    Stopped,
    /// It is gone, and wrote no last snapshot.
    Dead,
    /// The lock file cannot be read.
    Unknown,
    /// The figures were saved, and there is no collector to ask.
    Saved,
    /// The figures were read from logs.
    Imported,
}

impl Condition {
    pub fn name(self) -> &'static str {
        match self {
            Self::Live => "live",
            Self::Stalled => "stalled",
            Self::Stopped => "stopped",
            Self::Dead => "dead",
            Self::Unknown => "unknown",
            Self::Saved => "saved",
            Self::Imported => "imported",
        }
    }
}

#[derive(Clone)]
pub struct CollectorState {
    pub dir: Dir,
    pub status: Status,
    pub condition: Condition,
    /// Why the collector cannot write now.
    pub write_error: Option<String>,
    /// What is wrong with the snapshot, if the checkpoint stands in for it.
    pub fallback: Option<String>,
    /// When it was read.
    pub now: Now,
    /// For how long a stalled collector has shown no sign of life.
    silent_ns: u64,
}

/// The `collector` object in every reader's JSON.
#[derive(Serialize)]
pub struct Origin {
    state: &'static str,
    pub(super) source: &'static str,
    taken_at: Time,
    age_ms: Millis,
    pub(super) since: Time,
    resets: u64,
}

impl CollectorState {
    /// Also returns the groups, if `part` asks for them.
    pub fn read(dir: &Dir, part: Part) -> anyhow::Result<(Self, Groups)> {
        // In this order, a collector that exits in between is not taken for one that crashed.
        let lock_state = dir.lock_state().ok();
        let write_error = lock_state
            .as_ref()
            .and_then(|lock_state| lock_state.write_error.clone());
        let (Snapshot { status, groups }, fallback) =
            open(dir, part).map_err(|error| match &write_error {
                Some(cause) => {
                    anyhow!("the collector runs, but cannot write its snapshot: {cause}")
                }
                None => error,
            })?;
        let (condition, silent_ns) = match lock_state.map(|lock_state| lock_state.liveness) {
            Some(Liveness::Live) => (Condition::Live, 0),
            Some(Liveness::Stalled(silent)) => (Condition::Stalled, silent.as_nanos() as u64),
            _ if status.collector.imported => (Condition::Imported, 0),
            _ if status.collector.stopped => (Condition::Stopped, 0),
            Some(Liveness::Down) => (Condition::Dead, 0),
            None => (Condition::Unknown, 0),
        };
        let state = Self {
            dir: dir.clone(),
            condition,
            write_error,
            fallback,
            silent_ns,
            ..Self::saved(status)
        };
        Ok((state, groups))
    }

    /// Of a snapshot that is in no collector's directory.
    pub(super) fn saved(status: Status) -> Self {
        Self {
            dir: Dir(Default::default()),
            status,
            condition: Condition::Saved,
            write_error: None,
            fallback: None,
            now: Now::read(),
            silent_ns: 0,
        }
    }

    fn is_latest(&self) -> bool {
        self.write_error.is_none() && self.fallback.is_none()
    }

    /// Whether the snapshot shows the present. A quiet collector's does, however old the file.
    pub fn is_current(&self) -> bool {
        self.condition == Condition::Live && self.is_latest()
    }

    /// How far the data may be behind.
    pub fn age_ns(&self) -> u64 {
        match self.condition {
            Condition::Live | Condition::Stalled if self.is_latest() => self.silent_ns,
            _ => self.ago(self.status.collector.taken_ns),
        }
    }

    /// The time since an instant on the wall clock.
    pub fn ago(&self, wall_ns: u64) -> u64 {
        self.now.wall.saturating_sub(wall_ns)
    }

    /// By how much whatever was running in the snapshot has aged, as far as that is known.
    pub fn elapsed_ns(&self) -> u64 {
        let collector = &self.status.collector;
        match self.is_current() && !collector.stopped {
            true => (self.now.monotonic).saturating_sub(collector.taken_monotonic_ns),
            false => 0,
        }
    }

    pub(super) fn origin(&self) -> Origin {
        let collector = &self.status.collector;
        Origin {
            state: self.condition.name(),
            source: self.fallback.as_ref().map_or("snapshot", |_| "checkpoint"),
            taken_at: Time(collector.taken_ns),
            age_ms: self.age_ns().into(),
            since: Time(collector.since_ns),
            resets: collector.resets,
        }
    }
}

fn io_kind(error: &Error) -> Option<ErrorKind> {
    match error {
        Error::Io(error) => Some(error.kind()),
        _ => None,
    }
}

fn is_missing(error: &Error) -> bool {
    io_kind(error) == Some(ErrorKind::NotFound)
}

/// The snapshot, or else the checkpoint and what is wrong with the snapshot.
fn open(dir: &Dir, part: Part) -> anyhow::Result<(Snapshot, Option<String>)> {
    let (path, checkpoint) = (dir.snapshot(), dir.checkpoint());
    let error = match Snapshot::open(&path, part) {
        Ok(snapshot) => return Ok((snapshot, None)),
        // An older checkpoint would hide that this reader is too old for the collector.
        Err(error @ Error::NewerVersion(_)) => bail!(unreadable(&path, &error)),
        Err(error) => error,
    };
    match Snapshot::open(&checkpoint, part) {
        Ok(snapshot) => Ok((snapshot, Some(unreadable(&path, &error)))),
        Err(_) if !is_missing(&error) => Err(anyhow!(unreadable(&path, &error))),
        Err(second) if !is_missing(&second) => Err(anyhow!(unreadable(&checkpoint, &second))),
        Err(_) => bail!(
            "no statistics in {}: start a collector with `cmdstat collect`, \
             or name its directory with --dir",
            dir.path().display()
        ),
    }
}

fn unreadable(file: &Path, error: &Error) -> String {
    let path = file.display();
    match io_kind(error) {
        Some(ErrorKind::NotFound) => format!("{path} is missing"),
        Some(ErrorKind::PermissionDenied) => {
            format!("no permission to read {path}: run as the collector's user, or join its group")
        }
        Some(ErrorKind::NotADirectory) => {
            format!("cannot read {path}: --dir takes the collector's directory, not a file")
        }
        _ => format!("cannot read {path}: {error}"),
    }
}
