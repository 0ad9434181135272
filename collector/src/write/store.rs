//! The files that the collector writes, each replaced in one step.

use std::ffi::OsString;
use std::fs::{self, DirBuilder, File, Permissions};
use std::io::{self, Write};
use std::os::unix::fs::{DirBuilderExt, PermissionsExt, symlink};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};

use super::Stamp;
use crate::dir::Dir;

#[derive(Clone, Debug)]
pub struct Store {
    pub dir: Dir,
    /// Where the snapshot lives, if not in `dir`. It is absolute.
    pub elsewhere: Option<PathBuf>,
    /// `elsewhere` came from `--snapshot`, so what is there may be the operator's.
    pub named_by_operator: bool,
    pub mode: u32,
    /// The [`Stamp::id`] of the lock file that this process holds, for [`Store::fence`].
    pub lock_id: Arc<Mutex<Option<(u64, u64)>>>,
}

fn parent(path: &Path) -> &Path {
    let parent = path.parent().filter(|it| !it.as_os_str().is_empty());
    parent.unwrap_or(Path::new("."))
}

/// Has the file's name in it, since other collectors may write to the same folder.
pub fn temporary_prefix(path: &Path) -> OsString {
    let mut prefix = OsString::from(".");
    prefix.push(path.file_name().unwrap_or_default());
    prefix.push(".tmp-");
    prefix
}

/// Makes a folder that those may enter who may read files of this mode.
pub fn create_dir(path: &Path, file_mode: u32) -> io::Result<()> {
    if path.is_dir() {
        return Ok(());
    }
    let mode = 0o700 | (file_mode & 0o044) | (file_mode & 0o044) >> 2;
    DirBuilder::new().recursive(true).mode(mode).create(path)?;
    fs::set_permissions(path, Permissions::from_mode(mode))
}

impl Store {
    /// One that keeps every file in `dir`.
    pub fn in_dir(dir: Dir, mode: u32) -> Self {
        Self {
            dir,
            elsewhere: None,
            named_by_operator: false,
            mode,
            lock_id: Arc::default(),
        }
    }

    /// Fails if the directory has a lock file other than ours, as when it was removed and
    /// another collector made it anew. Call it just before changing any file.
    pub fn fence(&self) -> io::Result<()> {
        let ours = self.lock_id.lock().unwrap_or_else(PoisonError::into_inner);
        match (*ours, Stamp::id_of(&self.dir.lock())) {
            (Some(ours), Some(found)) if ours != found => Err(io::Error::other(
                "the directory's lock is not this collector's",
            )),
            _ => Ok(()),
        }
    }

    /// The snapshot itself, and not a link to it.
    pub fn snapshot(&self) -> PathBuf {
        self.elsewhere.clone().unwrap_or(self.dir.snapshot())
    }

    /// Removes the temporary files that a crash left behind.
    pub fn sweep(&self) {
        for path in [
            self.snapshot(),
            self.dir.snapshot(),
            self.dir.checkpoint(),
            self.dir.notices(),
        ] {
            self.sweep_for(&path);
        }
    }

    /// The same for those of one file.
    pub fn sweep_for(&self, path: &Path) {
        let prefix = temporary_prefix(path);
        for entry in fs::read_dir(parent(path)).into_iter().flatten().flatten() {
            if (entry.file_name().as_encoded_bytes()).starts_with(prefix.as_encoded_bytes()) {
                let _ = fs::remove_file(entry.path());
            }
        }
    }

    /// If `fill` fails, the file stays as it was and the temporary one is removed.
    pub fn replace(
        &self,
        path: &Path,
        fill: impl FnOnce(&mut File) -> io::Result<()>,
    ) -> io::Result<()> {
        let prefix = temporary_prefix(path);
        let mut file = (tempfile::Builder::new().prefix(&prefix))
            .tempfile_in(parent(path))
            // Its own message names the temporary file, and so differs every time.
            .map_err(|error| io::Error::from(error.kind()))?;
        (file.as_file()).set_permissions(Permissions::from_mode(self.mode))?;
        fill(file.as_file_mut())?;
        self.fence()?;
        file.persist(path)?;
        Ok(())
    }

    /// Not synced: after a power cut the checkpoint serves.
    pub fn write_snapshot(&self, bytes: &[u8]) -> io::Result<()> {
        let Some(path) = &self.elsewhere else {
            return self.replace(&self.dir.snapshot(), |file| file.write_all(bytes));
        };
        // A runtime folder goes when its user logs out.
        create_dir(parent(path), self.mode)?;
        self.replace(path, |file| file.write_all(bytes))?;
        let link = self.dir.snapshot();
        if fs::read_link(&link).is_ok_and(|target| target == *path) {
            return Ok(());
        }
        let prefix = temporary_prefix(&link);
        let mut builder = tempfile::Builder::new();
        let new = builder
            .prefix(&prefix)
            .make_in(self.dir.path(), |at| symlink(path, at))?;
        Ok(new.persist(link)?)
    }

    /// Copies an open snapshot to the checkpoint, and waits until that is on disk.
    pub fn write_checkpoint(&self, mut snapshot: File) -> io::Result<()> {
        self.replace(&self.dir.checkpoint(), |file| {
            io::copy(&mut snapshot, file)?;
            file.sync_all()
        })?;
        File::open(self.dir.path())?.sync_all()
    }
}
