//! The lock file: it keeps a second collector out, and shows readers that this one is at work.

use std::fs::{File, Permissions};
use std::io;
use std::os::unix::fs::{FileExt, OpenOptionsExt, PermissionsExt};
use std::time::SystemTime;

use anyhow::{Context, bail};
use cmdstat_protocol::datagram::cut;

use super::store::create_dir;
use crate::dir::{self, Dir};
use crate::sys::{self, clock};

pub struct Lock {
    file: File,
    /// When the collector before this one last gave a sign of life; 0 if there was none.
    pub last_pulse_ns: u64,
}

impl Lock {
    /// Makes the directory if need be, and takes it.
    pub fn take(dir: &Dir, mode: u32) -> anyhow::Result<Self> {
        let path = dir.path().display();
        let unwritable = || format!("cannot write to the directory {path} (--dir)");
        create_dir(dir.path(), mode).with_context(unwritable)?;
        let last_pulse = dir.lock().metadata().and_then(|it| it.modified());
        let mut options = File::options();
        options.write(true).create(true).mode(mode);
        let file = options.open(dir.lock()).with_context(unwritable)?;
        if !sys::lock::take(&file, dir::OWNED).with_context(unwritable)? {
            let holder = sys::lock::holder(&file, dir::OWNED).ok().flatten();
            let pid = (holder.filter(|&pid| pid != 0))
                .map_or(String::new(), |pid| format!(" (pid {pid})"));
            bail!(
                "another collector{pid} is using the directory {path}; stop it, or choose another with --dir"
            );
        }
        // Whoever can read this file can lock it, and so keep a collector from starting.
        (file.set_permissions(Permissions::from_mode(mode))).with_context(unwritable)?;
        let lock = Self {
            file,
            last_pulse_ns: last_pulse.map_or(0, clock::wall_of),
        };
        lock.note("").with_context(unwritable)?;
        Ok(lock)
    }

    /// From now on, readers take the collector for live.
    pub fn mark_listening(&self) -> io::Result<()> {
        self.pulse();
        sys::lock::take(&self.file, dir::LISTENING).map(drop)
    }

    /// Says that the snapshot is current, without rewriting it.
    pub fn pulse(&self) {
        // If this fails, readers say that the collector has stalled, which is near the truth.
        let _ = self.file.set_modified(SystemTime::now());
    }

    /// Tells readers why the collector cannot write, or with `""` that it can.
    pub fn note(&self, error: &str) -> io::Result<()> {
        let mut note = cut(error.as_bytes(), dir::NOTE_LEN).to_vec();
        note.resize(dir::NOTE_LEN, b' ');
        self.file.write_all_at(&note, 0)
    }
}
