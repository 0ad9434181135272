//! Puts one snapshot after another in place.
//!
//! Most of the cost of a large snapshot is the kernel's, for the pages of a new file. So the file
//! that was replaced is kept as a *spare*, and takes the next snapshot but one, of which only what
//! differs is written. A spare is given up if any reader may still see its pages.

use std::fs::{File, FileTimes};
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::time::{Duration, Instant, SystemTime};

use rustix::fs::{StatVfsMountFlags, fstatvfs};
use tempfile::TempPath;

use super::encode::{Encoder, Layout};
use crate::model::{Groups, Status};
use crate::store::{Stamp, Store};
use crate::sys::lease;

/// A smaller file costs too little to be worth keeping.
const MIN_REUSED: u64 = 512 << 10;
/// Linux writes a file to disk once it has been dirty for 30 s, so none is used for that long.
const MAX_AGE: Duration = Duration::from_secs(20);

/// A file as it was left.
struct Written {
    stamp: Stamp,
    accessed: SystemTime,
    made: Instant,
    layout: Layout,
}

impl Written {
    /// `None` if the file is not to be used again.
    fn of(file: &File, stamp: Stamp, made: Instant, layout: Layout) -> Option<Self> {
        let notes_reads = |flags: StatVfsMountFlags| !flags.contains(NO_ACCESS_TIMES);
        (stamp.len >= MIN_REUSED && notes_reads(fstatvfs(file).ok()?.f_flag)).then_some(())?;
        // A read moves an access time on only if that is before the last change.
        let before = SystemTime::now() - Duration::from_secs(10);
        file.set_times(FileTimes::new().set_accessed(before)).ok()?;
        Some(Self {
            stamp,
            accessed: file.metadata().ok()?.accessed().ok()?,
            made,
            layout,
        })
    }

    /// Opens it for writing, if it has no other name, is open nowhere, and has not been read:
    /// after `splice` or `sendfile`, a pipe or a socket may hold the pages of a file that is closed.
    fn reopen(&self, path: &Path) -> Option<File> {
        let file = File::options().read(true).write(true).open(path).ok()?;
        let found = lease::take(&file).then(|| file.metadata().ok())??;
        let is_untouched = found.nlink() == 1 && found.accessed().ok()? == self.accessed;
        (is_untouched && Stamp::from(found) == self.stamp).then_some(file)
    }
}

/// Linux's `ST_NOATIME`. No other system has leases, so there it does not matter.
const NO_ACCESS_TIMES: StatVfsMountFlags = StatVfsMountFlags::from_bits_retain(1024);

#[derive(Default)]
pub struct Publisher {
    encoder: Encoder,
    live: Option<Written>,
    spare: Option<(TempPath, Written)>,
}

impl Publisher {
    /// Replaces the store's snapshot, and returns the new one's stamp. `changed` says of each
    /// group whether it is not the one that stood at its position at the last call.
    pub fn publish(
        &mut self,
        store: &Store,
        (status, groups): (&Status, &Groups),
        changed: &[bool],
    ) -> io::Result<Stamp> {
        self.encoder.update(&groups.list, changed);
        self.expire_spare();
        let reused = self
            .spare
            .take()
            .and_then(|(path, spare)| Some((spare.reopen(&path)?, path, spare.made, spare.layout)));
        store.write_snapshot(|place| {
            let (file, path, made, old) = match reused {
                Some(reused) => reused,
                None => {
                    let (file, path) = store.temporary(place)?.into_parts();
                    (file, path, Instant::now(), Layout::default())
                }
            };
            let layout = self.encoder.write(&file, &old, status, groups)?;
            let stamp = file.metadata()?.into();
            let written = Written::of(&file, stamp, made, layout);
            // This ends the lease, for which readers would wait.
            drop(file);
            let replaced = store.put_in_place(path, place)?;
            self.spare = replaced.zip(std::mem::replace(&mut self.live, written));
            Ok(stamp)
        })
    }

    /// Removes a spare that is too old to be used.
    pub fn expire_spare(&mut self) {
        (self.spare).take_if(|(_, spare)| spare.made.elapsed() >= MAX_AGE);
    }

    /// Leaves no older snapshot behind.
    pub fn remove_spare(&mut self) {
        self.spare = None;
    }
}
