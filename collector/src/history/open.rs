//! The period that has not ended, and the file beside the snapshot that holds it. Readers add it
//! to what the database has, and a collector that starts after a crash takes it up.
//!
//! The file is a line of JSON, then the groups in snapshots of their own, each after its length.

use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, ErrorKind, Read, Write};
use std::path::{Path, PathBuf};

use cmdstat_protocol::snapshot::Snapshot;
use serde::{Deserialize, Serialize};

use super::{Change, Mark, Room, Span, Sums, Tally};
use crate::dir::Dir;

/// Groups are encoded so many at a time, so that they are never all in memory twice.
const CHUNK: usize = 64;
const MAX_HEAD: u64 = 64 << 10;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Head {
    /// Random. Once a period in the database has it, the file is out of date.
    pub token: i64,
    pub span: Span,
    pub tally: Tally,
    /// Loss of earlier periods that late datagrams have taken back in this one.
    #[serde(default)]
    pub recovered: u64,
    pub mark: Mark,
    /// Why the database cannot be written.
    pub error: Option<String>,
}

pub struct Open {
    pub head: Head,
    pub sums: Sums,
}

pub fn beside(snapshot: &Path) -> PathBuf {
    snapshot.with_added_extension("period")
}

/// Where the file is, going by the directory's snapshot or its link.
pub fn path(dir: &Dir) -> PathBuf {
    let target = fs::read_link(dir.snapshot());
    beside(&target.map_or(dir.snapshot(), |it| dir.path().join(it)))
}

/// Whether reading the file failed for what is in it.
pub fn is_damage(error: &io::Error) -> bool {
    matches!(
        error.kind(),
        ErrorKind::InvalidData | ErrorKind::UnexpectedEof
    )
}

impl Head {
    /// Enters the loss that was found, and the loss that was taken back.
    pub(super) fn add_loss(&mut self, change: Change) {
        let lost = self.tally.lost.saturating_add(change.lost);
        self.tally.lost = lost.saturating_sub(change.recovered);
        self.recovered = (self.recovered).saturating_add(change.recovered.saturating_sub(lost));
    }

    pub fn read(file: &mut impl BufRead) -> io::Result<Self> {
        let mut line = Vec::new();
        file.take(MAX_HEAD).read_until(b'\n', &mut line)?;
        Ok(serde_json::from_slice(&line)?)
    }
}

impl Open {
    pub fn write(&mut self, file: &mut impl Write) -> io::Result<()> {
        (self.head.tally, self.sums.folded) = (self.tally(), 0);
        let mut out = io::BufWriter::with_capacity(64 << 10, file);
        serde_json::to_writer(&mut out, &self.head)?;
        out.write_all(b"\n")?;
        let (mut part, mut bytes) = (Snapshot::default(), Vec::new());
        let mut put = |part: &Snapshot| {
            part.encode(&mut bytes);
            out.write_all(&(bytes.len() as u64).to_le_bytes())?;
            out.write_all(&bytes)
        };
        for chunk in self.sums.groups.chunks_mut(CHUNK) {
            part.groups.resize_with(chunk.len(), Default::default);
            part.groups.swap_with_slice(chunk);
            let written = put(&part);
            part.groups.swap_with_slice(chunk);
            written?;
        }
        // The last part, and no other, is without groups.
        part.groups.clear();
        [part.other, part.other_nested] = self.sums.other.clone();
        put(&part)?;
        out.flush()
    }

    /// `None` if there is no such file.
    pub fn read(path: &Path, room: Room) -> io::Result<Option<Self>> {
        Self::read_file(path, room).map_err(|error| match error.kind() {
            ErrorKind::UnexpectedEof => io::Error::new(error.kind(), "it is cut short"),
            _ => error,
        })
    }

    fn read_file(path: &Path, room: Room) -> io::Result<Option<Self>> {
        let mut file = match File::open(path) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
            other => BufReader::new(other?),
        };
        let (head, mut bytes) = (Head::read(&mut file)?, Vec::new());
        let mut sums = Sums::new(room);
        loop {
            let mut len = [0; 8];
            file.read_exact(&mut len)?;
            bytes.clear();
            ((&mut file).take(u64::from_le_bytes(len))).read_to_end(&mut bytes)?;
            let part = Snapshot::from_bytes(&bytes)
                .map_err(|error| io::Error::new(ErrorKind::InvalidData, error))?;
            let last = part.groups.is_empty();
            sums.add_snapshot(part);
            if last {
                return Ok(Some(Self { head, sums }));
            }
        }
    }

    pub fn tally(&self) -> Tally {
        let mut tally = self.head.tally;
        tally.folded = tally.folded.saturating_add(self.sums.folded);
        tally
    }
}
