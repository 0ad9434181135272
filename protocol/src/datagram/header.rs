//! The header, and the seal that covers it.

use super::cursor::Cursor;
use super::{Error, FIRST_VERSION, MAX_LEN, VERSION};
use crate::Key;
use crate::key::{NONCE_LEN, TAG_LEN};

pub const HEADER_LEN: usize = 80;
const MAGIC: [u8; 4] = *b"CMDS";
const SEALED: u8 = 1;
const GOODBYE: u8 = 2;

/// Random, and never used again: with the sequence number it is the seal's nonce.
pub type SenderId = [u8; 16];

/// What a datagram says of its sender. Times are nanoseconds since 1970.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Header {
    pub sender: SenderId,
    /// Counts the sender's datagrams from 0.
    pub sequence: u64,
    pub pid: u32,
    pub started_ns: u64,
    pub sent_ns: u64,
    /// What the end times of this datagram's events are relative to.
    pub base_ns: u64,
    /// Every event that the sender has taken so far: these, earlier ones and dropped ones.
    pub events: u64,
    /// Those of `events` that the sender knows never left it.
    pub dropped: u64,
    /// The sender has closed.
    pub goodbye: bool,
}

impl Header {
    fn nonce(&self) -> [u8; NONCE_LEN] {
        let mut nonce = [0; NONCE_LEN];
        nonce[..16].copy_from_slice(&self.sender);
        nonce[16..].copy_from_slice(&self.sequence.to_le_bytes());
        nonce
    }

    /// Fills in the room at the start of `datagram`, and seals the records if there is a key.
    pub(super) fn close(&self, datagram: &mut Vec<u8>, version: u8, key: Option<&Key>) {
        let (head, records) = datagram.split_at_mut(HEADER_LEN);
        let flags = (u8::from(key.is_some()) * SEALED) | (u8::from(self.goodbye) * GOODBYE);
        head[..4].copy_from_slice(&MAGIC);
        head[4..6].copy_from_slice(&[version, flags]);
        head[6..8].copy_from_slice(&(records.len() as u16).to_le_bytes());
        head[8..12].copy_from_slice(&key.map_or(0, Key::id).to_le_bytes());
        head[12..16].copy_from_slice(&self.pid.to_le_bytes());
        head[16..40].copy_from_slice(&self.nonce());
        let numbers = [
            self.started_ns,
            self.sent_ns,
            self.base_ns,
            self.events,
            self.dropped,
        ];
        for (field, number) in head[40..].as_chunks_mut().0.iter_mut().zip(numbers) {
            *field = number.to_le_bytes();
        }
        if let Some(key) = key {
            let tag = key.encrypt(self.nonce(), head, records);
            datagram.extend_from_slice(&tag);
        }
    }
}

/// Checks a datagram's header and seal, and returns the header with the plain records.
/// With any `keys`, only a datagram sealed by one of them passes; it is decrypted in place.
pub fn open<'a>(datagram: &'a mut [u8], keys: &[Key]) -> Result<(Header, &'a [u8]), Error> {
    let mut fields = Cursor(datagram);
    if fields.array() != Ok(MAGIC) {
        return Err(Error::Foreign);
    }
    match fields.u8()? {
        FIRST_VERSION..=VERSION => {}
        other => return Err(Error::Version(other)),
    }
    let flags = fields.u8()?;
    let records_len = usize::from(fields.u16()?);
    let key_id = fields.u32()?;
    let header = Header {
        pid: fields.u32()?,
        sender: fields.array()?,
        sequence: fields.u64()?,
        started_ns: fields.u64()?,
        sent_ns: fields.u64()?,
        base_ns: fields.u64()?,
        events: fields.u64()?,
        dropped: fields.u64()?,
        goodbye: flags & GOODBYE != 0,
    };
    if header.dropped > header.events || header.sequence == u64::MAX {
        return Err(Error::Range);
    }
    if datagram.len() > MAX_LEN {
        return Err(Error::Length);
    }

    let (head, rest) = datagram.split_at_mut(HEADER_LEN);
    let (records, tail) = rest
        .split_at_mut_checked(records_len)
        .ok_or(Error::Length)?;
    if flags & SEALED == 0 {
        return match (tail.is_empty(), keys.is_empty()) {
            (false, _) => Err(Error::Length),
            (true, false) => Err(Error::Unsealed),
            (true, true) => Ok((header, records)),
        };
    }
    let tag = <[u8; TAG_LEN]>::try_from(&*tail).or(Err(Error::Length))?;
    let mut refusal = Error::UnknownKey;
    for key in keys.iter().filter(|key| key.id() == key_id) {
        if key.decrypt(header.nonce(), head, records, tag) {
            return Ok((header, records));
        }
        refusal = Error::Forged;
    }
    Err(refusal)
}
