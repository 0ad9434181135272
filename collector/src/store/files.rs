//! The files that the collector writes, each replaced in one step.

use std::env;
use std::ffi::OsString;
use std::fs::{self, DirBuilder, File, Permissions};
use std::io::{self, ErrorKind};
use std::os::unix::fs::{DirBuilderExt, PermissionsExt, symlink};
use std::path::{self, Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};

use anyhow::{Context, bail};
use tempfile::{NamedTempFile, TempPath};

use super::dir::Dir;
use super::{Stamp, history};
use crate::sys::{self, clock::SECOND};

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
    let parent = path
        .parent()
        .filter(|parent| !parent.as_os_str().is_empty());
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

/// Renames a file, or the one that it links to, to a name that nothing has yet.
pub fn set_aside(path: &Path, now_ns: u64) -> io::Result<PathBuf> {
    let path = fs::canonicalize(path)?;
    if !path.is_file() {
        return Err(io::Error::other("it is not a regular file"));
    }
    let mut names =
        (now_ns / SECOND..).map(|time| path.with_added_extension(format!("damaged-{time}")));
    let aside = names.find(|name| name.symlink_metadata().is_err());
    let aside = aside.ok_or(ErrorKind::AlreadyExists)?;
    fs::rename(&path, &aside)?;
    Ok(aside)
}

/// A folder of our own on a tmpfs, if there is one.
fn runtime_folder(file_mode: u32) -> Option<PathBuf> {
    let base = match sys::is_root() {
        true => PathBuf::from("/run"),
        false => env::var_os("XDG_RUNTIME_DIR")?.into(),
    };
    let folder = base.join("cmdstat");
    (base.is_absolute() && base.is_dir() && create_dir(&folder, file_mode).is_ok())
        .then_some(folder)
}

impl Store {
    /// A collector's, once its directory exists. `named` is the directory that the operator named,
    /// if any, and `snapshot` the place that they chose for the snapshot.
    pub fn for_collector(
        named: Option<&Path>,
        snapshot: Option<&Path>,
        mode: u32,
    ) -> anyhow::Result<Self> {
        let dir = Dir::for_collector(named);
        let elsewhere = match (snapshot, named) {
            (Some(path), _) => Some(path::absolute(path).context("cannot use --snapshot")?),
            // A directory that was named holds everything, so it can be moved or shared whole.
            (None, Some(_)) => None,
            (None, None) => runtime_folder(mode).map(|folder| folder.join("snapshot")),
        };
        let is_in_dir = |path: &&PathBuf| {
            let folder = path.parent().and_then(|folder| folder.canonicalize().ok());
            folder.is_some() && folder == dir.path().canonicalize().ok()
        };
        let own_name = (elsewhere.as_ref().filter(is_in_dir)).and_then(|path| path.file_name());
        let has_own_name = |file: PathBuf| own_name == file.file_name();
        let needed = [
            Dir::checkpoint,
            Dir::lock,
            Dir::control,
            Dir::notices,
            Dir::literals,
            Dir::history_position,
        ];
        if (needed
            .iter()
            .map(|file| file(&dir))
            .chain(history::files(&dir)))
        .any(has_own_name)
        {
            bail!("--snapshot names a file that the collector needs for something else");
        }
        let is_default = has_own_name(dir.snapshot());
        Ok(Self {
            elsewhere: elsewhere.filter(|_| !is_default),
            named_by_operator: snapshot.is_some(),
            ..Self::in_dir(dir, mode)
        })
    }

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

    /// Removes the temporary files that were left for one file.
    pub fn sweep_for(&self, path: &Path) {
        let prefix = temporary_prefix(path);
        for entry in fs::read_dir(parent(path)).into_iter().flatten().flatten() {
            if (entry.file_name().as_encoded_bytes()).starts_with(prefix.as_encoded_bytes()) {
                let _ = fs::remove_file(entry.path());
            }
        }
    }

    /// An empty file that is to take the place of `path`.
    pub(super) fn temporary(&self, path: &Path) -> io::Result<NamedTempFile> {
        let prefix = temporary_prefix(path);
        let file = (tempfile::Builder::new().prefix(&prefix))
            .tempfile_in(parent(path))
            // Keep only the kind: the message names the temporary file, and so differs every time.
            .map_err(|error| io::Error::from(error.kind()))?;
        (file.as_file()).set_permissions(Permissions::from_mode(self.mode))?;
        Ok(file)
    }

    /// Puts a new file in the place of another, in one step. It may return the old one, which is
    /// removed when that is dropped.
    ///
    /// ext4 writes a file out at once if it is renamed over another, but not if the two are exchanged.
    /// A file that is soon replaced again then never reaches the disk.
    pub(super) fn put_in_place(&self, new: TempPath, path: &Path) -> io::Result<Option<TempPath>> {
        self.fence()?;
        #[cfg(target_os = "linux")]
        {
            use rustix::fs::{CWD, RenameFlags, renameat_with};
            if path.symlink_metadata().is_ok_and(|old| old.is_file())
                && renameat_with(CWD, &*new, CWD, path, RenameFlags::EXCHANGE).is_ok()
            {
                return Ok(Some(new));
            }
        }
        Ok(new.persist(path).map(|()| None)?)
    }

    /// If `fill` fails, the file stays as it was and the temporary one is removed.
    pub fn replace(
        &self,
        path: &Path,
        fill: impl FnOnce(&mut File) -> io::Result<()>,
    ) -> io::Result<()> {
        let (mut file, new) = self.temporary(path)?.into_parts();
        fill(&mut file)?;
        self.put_in_place(new, path).map(drop)
    }

    /// Has `replace` replace the snapshot where it lives, and links to it from the directory.
    /// It is not synced: after a power cut the checkpoint serves.
    pub(super) fn write_snapshot(
        &self,
        replace: impl FnOnce(&Path) -> io::Result<Stamp>,
    ) -> io::Result<Stamp> {
        let Some(path) = &self.elsewhere else {
            return replace(&self.dir.snapshot());
        };
        // A runtime folder goes when its user logs out.
        create_dir(parent(path), self.mode)?;
        let stamp = replace(path)?;
        let link = self.dir.snapshot();
        if fs::read_link(&link).is_ok_and(|target| target == *path) {
            return Ok(stamp);
        }
        let prefix = temporary_prefix(&link);
        let mut builder = tempfile::Builder::new();
        let new = builder
            .prefix(&prefix)
            .make_in(self.dir.path(), |at| symlink(path, at))?;
        Ok(new.persist(link).map(|_| stamp)?)
    }

    /// Replaces a file with these bytes, which are on disk first.
    pub fn replace_synced(&self, path: &Path, bytes: &[u8]) -> io::Result<()> {
        self.replace(path, |file| {
            io::Write::write_all(file, bytes).and_then(|()| file.sync_all())
        })
    }

    /// Copies an open snapshot to the checkpoint, unless it is no longer as it was `written`, and
    /// waits until that is on disk. Returns the checkpoint's stamp.
    pub fn write_checkpoint(&self, mut snapshot: File, written: Stamp) -> io::Result<Stamp> {
        let mut stamp = written;
        self.replace(&self.dir.checkpoint(), |file| {
            io::copy(&mut snapshot, file)?;
            if Stamp::from(snapshot.metadata()?) != written {
                return Err(io::Error::other("another program has changed the snapshot"));
            }
            stamp = file.metadata()?.into();
            file.sync_all()
        })?;
        File::open(self.dir.path())?.sync_all().map(|()| stamp)
    }
}
