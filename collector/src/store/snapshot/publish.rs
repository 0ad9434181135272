//! Puts one snapshot after another in place.
//!
//! Most of the cost of a large snapshot is the kernel's, for the pages of a new file. So the file
//! that was replaced is kept as a *spare*, and takes the next snapshot but one, of which only what
//! differs is written. A spare is given up if any reader may still see its pages.

use std::fs::{File, FileTimes, Metadata};
use std::io;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::Path;
use std::time::{Duration, Instant, SystemTime};

use tempfile::TempPath;

use super::encode::{Encoder, Layout, MIN_REUSED};
use crate::model::{Groups, Status};
use crate::store::{Stamp, Store};
use crate::sys::file::{has_reached_disk, is_in_memory, shows_all_readers, take_lease};

/// Linux writes out what has been dirty for 30 s, so a file is given up before that.
const MAX_AGE: Duration = Duration::from_secs(20);
/// A snapshot is only a patch if no more than this part of it was written.
const PATCH_DIVISOR: u64 = 16;

/// What a file has been through since an instant.
#[derive(Clone, Copy)]
struct Age {
    since: Instant,
    has_only_patches: bool,
}

impl Age {
    fn begin() -> Self {
        Self {
            since: Instant::now(),
            has_only_patches: true,
        }
    }

    fn is_over(self) -> bool {
        self.since.elapsed() >= MAX_AGE
    }
}

/// When a file was last read, and its mode, owner and group.
type Access = (SystemTime, [u32; 3]);

fn access(file: &Metadata) -> Option<Access> {
    Some((file.accessed().ok()?, [file.mode(), file.uid(), file.gid()]))
}

/// A file as it was left.
struct Written {
    stamp: Stamp,
    access: Access,
    age: Age,
    layout: Layout,
}

impl Written {
    /// `None` if the file is not to be used again.
    fn of(file: &File, stamp: Stamp, age: Age, layout: Layout) -> Option<Self> {
        (stamp.len >= MIN_REUSED as u64 && shows_all_readers(file)).then_some(())?;
        // A read moves an access time on only if that is before the last change.
        let before = SystemTime::now() - Duration::from_secs(10);
        file.set_times(FileTimes::new().set_accessed(before)).ok()?;
        Some(Self {
            stamp,
            access: access(&file.metadata().ok()?)?,
            age,
            layout,
        })
    }

    /// Opens it for writing, if it has no other name, is open nowhere, and has not been read:
    /// after `splice` or `sendfile`, a pipe or a socket may hold the pages of a file that is closed.
    fn reopen(&mut self, path: &Path) -> Option<File> {
        // Without the first flag, this would wait for a reader that has a lease of its own.
        let flags = libc::O_NONBLOCK | libc::O_NOFOLLOW;
        let file = File::options()
            .read(true)
            .write(true)
            .custom_flags(flags)
            .open(path)
            .ok()?;
        let found = take_lease(&file).then(|| file.metadata().ok())??;
        let is_untouched = found.nlink() == 1 && access(&found)? == self.access;
        // Once a `sync` has written it out, its patches cost the disk less than a new file would.
        if self.age.is_over()
            && (is_in_memory(&file) || self.age.has_only_patches && has_reached_disk(&file))
        {
            self.age = Age::begin();
        }
        (is_untouched && Stamp::from(found) == self.stamp && !self.age.is_over()).then_some(file)
    }
}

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
        let spare = self.spare.take();
        let reused = spare.and_then(|(path, mut old)| Some((old.reopen(&path)?, path, Some(old))));
        store.write_snapshot(|place| {
            let (file, path, old) = match reused {
                Some(reused) => reused,
                None => {
                    let (file, path) = store.temporary(place)?.into_parts();
                    (file, path, None)
                }
            };
            let old_layout = old.as_ref().map(|old| &old.layout);
            let layout = self.encoder.write(&file, old_layout, status, groups)?;
            let stamp = Stamp::from(file.metadata()?);
            let is_patch = stamp.len.saturating_sub(layout.skipped) <= stamp.len / PATCH_DIVISOR;
            let age = old.map_or_else(Age::begin, |old| Age {
                has_only_patches: old.age.has_only_patches && is_patch,
                ..old.age
            });
            let written = Written::of(&file, stamp, age, layout);
            // This ends the lease, for which readers would wait.
            drop(file);
            let replaced = store.put_in_place(path, place)?;
            self.spare = replaced.zip(std::mem::replace(&mut self.live, written));
            Ok(stamp)
        })
    }

    /// Removes a spare that has grown old while there was nothing to publish.
    pub fn expire_spare(&mut self) {
        (self.spare).take_if(|(_, spare)| spare.age.is_over());
    }

    /// Leaves no older snapshot behind.
    pub fn remove_spare(&mut self) {
        self.spare = None;
    }
}

#[cfg(all(test, target_os = "linux"))]
mod tests;
