//! Snapshot files, as `docs/reference/snapshot.md` specifies them, read into the model and written
//! from it.
//!
//! `cmdstat_protocol::snapshot` reads the same files for other programs. This reader streams, so a
//! file is never in memory beside its groups, and it can leave the groups out.

mod decode;
mod encode;
mod fields;
mod publish;
#[cfg(test)]
mod tests;

pub use cmdstat_protocol::snapshot::Error;
pub use decode::{Part, read, take_stats};
pub use encode::put_snapshot;
pub use fields::{Scratch, put_stats};
pub use publish::Publisher;

use std::fs::File;
use std::io::Read;
use std::path::Path;

use crate::model::{Groups, Interner, Status};

/// Everything that a collector knew at one instant.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Snapshot {
    pub status: Status,
    pub groups: Groups,
}

impl Snapshot {
    /// Reads a snapshot, a checkpoint, or a copy of one.
    pub fn open(path: &Path, part: Part) -> Result<Self, Error> {
        let mut file = File::open(path)?;
        let snapshot = read(&mut file, part, &mut Interner::default())?;
        match file.read(&mut [0])? {
            0 => Ok(snapshot),
            _ => Err(Error::Damaged("not as long as it says")),
        }
    }
}
