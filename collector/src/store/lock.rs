//! The lock file: it keeps a second collector out, and shows readers that this one is at work.

use std::fs::{File, Permissions, TryLockError};
use std::io;
use std::os::unix::fs::{FileExt, OpenOptionsExt, PermissionsExt};
use std::time::SystemTime;

use anyhow::{Context, bail};
use cmdstat_protocol::datagram::cut;

use super::Stamp;
use super::files::create_dir;
use crate::store::dir::{self, Dir};
use crate::sys::{self, clock};

pub struct Lock {
    file: File,
    /// The directory, locked too, which keeps others out while the lock file is missing.
    folder: File,
    /// Until when the last snapshot of the collector before this one is known to have been
    /// current: 0 if it could not write, and `None` if there was no such collector.
    pub current_until_ns: Option<u64>,
}

impl Lock {
    /// Makes the directory if need be, and takes it.
    pub fn take(dir: &Dir, mode: u32) -> anyhow::Result<Self> {
        let path = dir.path().display();
        let unwritable = || format!("cannot write to the directory {path} (--dir)");
        create_dir(dir.path(), mode).with_context(unwritable)?;
        let Some(mut lock) = Self::try_take(dir, mode, None).with_context(unwritable)? else {
            let holder =
                File::open(dir.lock()).and_then(|file| sys::lock::holder(&file, dir::OWNED));
            let holder = holder.ok().flatten();
            let pid = (holder.filter(|&pid| pid != 0))
                .map_or(String::new(), |pid| format!(" (pid {pid})"));
            bail!(
                "another collector{pid} is using the directory {path}; stop it, or choose another with --dir"
            );
        };
        let file = &lock.file;
        // Whoever can read this file can lock it, and so keep a collector from starting.
        (file.set_permissions(Permissions::from_mode(mode))).with_context(unwritable)?;
        // The old note and its time stay until this collector listens, in case it never does.
        let mut note = [0; dir::NOTE_LEN];
        let lock_state = file
            .read_exact_at(&mut note, 0)
            .and_then(|()| file.metadata()?.modified());
        let could_write = note.trim_ascii().is_empty();
        lock.current_until_ns =
            (lock_state.ok()).map(|time| if could_write { clock::wall_of(time) } else { 0 });
        if lock.current_until_ns.is_none() {
            lock.note("").with_context(unwritable)?;
        }
        Ok(lock)
    }

    /// Takes a directory that exists, and changes no file that is there. `None` if another
    /// process has it. `held` is our own lock, whose file has been removed or replaced.
    pub fn try_take(dir: &Dir, mode: u32, held: Option<&Self>) -> io::Result<Option<Self>> {
        let mut folder = File::open(dir.path())?;
        if let Some(held) = held
            && Stamp::from(held.folder.metadata()?).id == Stamp::from(folder.metadata()?).id
        {
            folder = held.folder.try_clone()?;
        }
        // More users may be able to lock the directory than the file, so the file decides if it is there.
        if matches!(folder.try_lock(), Err(TryLockError::WouldBlock)) && !dir.lock().exists() {
            return Ok(None);
        }
        let mut options = File::options();
        options.read(true).write(true).create(true).mode(mode);
        let file = options.open(dir.lock())?;
        Ok(sys::lock::take(&file, dir::OWNED)?.then_some(Self {
            file,
            folder,
            current_until_ns: None,
        }))
    }

    /// Takes the directory again for a collector that listens. False if another process has it.
    pub fn take_again(&mut self, dir: &Dir, mode: u32) -> io::Result<bool> {
        create_dir(dir.path(), mode)?;
        let Some(lock) = Self::try_take(dir, mode, Some(self))? else {
            return Ok(false);
        };
        *self = lock;
        self.mark_listening()?;
        (self.file).set_permissions(Permissions::from_mode(mode))?;
        Ok(true)
    }

    /// The [`Stamp::id`] of the file that is locked.
    pub fn id(&self) -> Option<(u64, u64)> {
        self.file.metadata().ok().map(|file| Stamp::from(file).id)
    }

    /// From now on, readers take the collector for live.
    pub fn mark_listening(&self) -> io::Result<()> {
        sys::lock::take(&self.file, dir::LISTENING).map(drop)
    }

    /// Says that the snapshot is current, without rewriting it.
    pub fn heartbeat(&self) {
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
