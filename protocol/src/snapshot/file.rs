//! The snapshot's envelope: magic, version, length and checksum.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use twox_hash::XxHash3_64;

use super::Snapshot;
use super::codec::Field;

/// The newest format version that this crate reads, and the one that it writes.
pub const VERSION: u32 = 1;
const MAGIC: &[u8; 8] = b"CMDSTAT\0";

/// Why a snapshot could not be read.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The file could not be read.
    #[error(transparent)]
    Io(#[from] io::Error),
    /// The file is something else.
    #[error("it is not a cmdstat snapshot")]
    NotASnapshot,
    /// A later cmdstat wrote it, in this format version.
    #[error("it has format version {0}, and this cmdstat reads up to {VERSION}: upgrade cmdstat")]
    NewerVersion(u32),
    /// It was cut or changed after it was written.
    #[error("it is damaged: {0}")]
    Damaged(&'static str),
}

/// What stands before a snapshot's body.
#[doc(hidden)]
pub struct Envelope {
    pub body_len: u32,
    pub checksum: u64,
}

#[doc(hidden)]
impl Envelope {
    pub const LEN: usize = 24;

    pub fn of(body: &[u8]) -> Self {
        Self {
            body_len: body.len() as u32,
            checksum: XxHash3_64::oneshot(body),
        }
    }

    pub fn to_bytes(&self) -> Vec<u8> {
        let (version, len) = (VERSION.to_le_bytes(), self.body_len.to_le_bytes());
        [MAGIC, &version[..], &len, &self.checksum.to_le_bytes()].concat()
    }

    pub fn parse(bytes: &[u8]) -> Result<Self, Error> {
        if !bytes.starts_with(MAGIC) && !MAGIC.starts_with(bytes) {
            return Err(Error::NotASnapshot);
        }
        let header: &[u8; Self::LEN] = bytes.first_chunk().ok_or(Error::Damaged("cut short"))?;
        let word = |at: usize| u32::from_le_bytes(header.as_chunks().0[at / 4]);
        match word(8) {
            0 => Err(Error::Damaged("no format version")),
            VERSION => Ok(Self {
                body_len: word(12),
                checksum: u64::from_le_bytes(header.as_chunks().0[2]),
            }),
            newer => Err(Error::NewerVersion(newer)),
        }
    }
}

impl Snapshot {
    /// Reads a collector's directory, or a snapshot file: `DIR/snapshot`, a checkpoint, or a copy
    /// of one. Of a directory it reads the snapshot, or the older checkpoint if the snapshot is
    /// missing or damaged, as it may be after a power cut.
    ///
    /// The collector replaces the file in one step, so this gives a whole snapshot at any time,
    /// and never slows the collector.
    pub fn open(path: impl AsRef<Path>) -> Result<Self, Error> {
        let path = path.as_ref();
        if !path.is_dir() {
            return Self::open_file(path);
        }
        let error = match Self::open_file(&path.join("snapshot")) {
            // An older checkpoint would hide that this reader is too old for the collector.
            result @ (Ok(_) | Err(Error::NewerVersion(_))) => return result,
            Err(error) => error,
        };
        Self::open_file(&path.join("checkpoint")).map_err(|second| match &error {
            Error::Io(cause) if cause.kind() == io::ErrorKind::NotFound => second,
            _ => error,
        })
    }

    fn open_file(path: &Path) -> Result<Self, Error> {
        let mut file = File::open(path)?;
        let mut bytes = Vec::new();
        (&mut file)
            .take(Envelope::LEN as u64)
            .read_to_end(&mut bytes)?;
        // One byte more shows a file that is too long, and no more than that is read of it.
        let rest = u64::from(Envelope::parse(&bytes)?.body_len) + 1;
        bytes.reserve(rest.min(file.metadata()?.len()) as usize);
        file.take(rest).read_to_end(&mut bytes)?;
        Self::from_bytes(&bytes)
    }

    /// Reads the contents of a snapshot file.
    pub fn from_bytes(bytes: &[u8]) -> Result<Self, Error> {
        let envelope = Envelope::parse(bytes)?;
        let mut body = &bytes[Envelope::LEN..];
        if body.len() != envelope.body_len as usize {
            return Err(Error::Damaged("not as long as it says"));
        }
        if XxHash3_64::oneshot(body) != envelope.checksum {
            return Err(Error::Damaged("wrong checksum"));
        }
        Field::take(&mut body).ok_or(Error::Damaged("its contents break the format"))
    }

    /// Replaces the contents of `out` with those of a snapshot file.
    #[doc(hidden)]
    pub fn encode(&self, out: &mut Vec<u8>) {
        out.clear();
        out.resize(Envelope::LEN, 0);
        self.put(out);
        let (header, body) = out.split_at_mut(Envelope::LEN);
        header.copy_from_slice(&Envelope::of(body).to_bytes());
    }
}
