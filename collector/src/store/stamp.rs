//! Tells, without opening a file, whether another program has changed it.

use std::fs::Metadata;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Stamp {
    /// The device and the inode. No other file gets them while this one is held open.
    pub id: (u64, u64),
    pub len: u64,
    pub modified: (i64, i64),
}

impl Stamp {
    /// `None` if the file is missing.
    pub fn of(path: &Path) -> Option<Self> {
        path.metadata().ok().map(Self::from)
    }

    pub fn id_of(path: &Path) -> Option<(u64, u64)> {
        Self::of(path).map(|stamp| stamp.id)
    }
}

impl From<Metadata> for Stamp {
    fn from(file: Metadata) -> Self {
        Self {
            id: (file.dev(), file.ino()),
            len: file.len(),
            modified: (file.mtime(), file.mtime_nsec()),
        }
    }
}
