//! The datagram format, as docs/reference/datagram.md specifies it: a header, then records.

mod cursor;
mod decode;
mod digest;
mod encode;
mod header;
mod record;
mod tags;

pub use decode::{Decoder, Records};
pub use digest::{Definition, Digest};
pub use encode::Encoder;
pub use header::{HEADER_LEN, Header, SenderId, open};
pub use record::{Activity, ActivityDetails, Chunk, Counter, CutReason, Event, Labels};
pub use record::{Sample, Text, Transfer};
pub use tags::Tags;

/// The latest format version. Only a datagram with a reference has it: a reader of version 1
/// would skip that record, and give its place to the next text.
pub const VERSION: u8 = 2;
/// The version of every other datagram.
const FIRST_VERSION: u8 = 1;
/// The largest UDP payload over IPv4.
pub const MAX_LEN: usize = 65_507;
/// The longest text that travels whole.
pub const MAX_TEXT: usize = 16 << 20;
/// The longest text that can be named by its digest.
pub const MAX_DEFINED: usize = u16::MAX as usize;
/// The most of a long text that travels with its event.
pub const MAX_HEAD: usize = 1024;
/// The most counters on one event.
pub const MAX_COUNTERS: usize = 16;
/// A counter's name is cut to this many bytes.
pub const MAX_COUNTER_NAME: usize = 48;
/// A label is cut to this many bytes.
pub const MAX_LABEL: usize = 128;
/// The most tags on one event.
pub const MAX_TAGS: usize = 8;
/// A tag's key is cut to this many bytes.
pub const MAX_TAG_KEY: usize = 32;
/// A tag's value is cut to this many bytes.
pub const MAX_TAG_VALUE: usize = 200;
/// The most blockers in one report of a backend.
pub const MAX_BLOCKERS: usize = 32;
/// An error code or a wait reason is cut to this many bytes.
pub const MAX_CODE: usize = 64;
/// A command reported at this age is taken to go on until a report says otherwise. A younger
/// one was caught in passing, and its sender reports it anew if it lasts.
pub const LASTING_NS: u64 = 100_000_000;

/// Why a datagram was refused. Nothing in such a datagram counts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    #[error("it is not a cmdstat datagram")]
    Foreign,
    #[error("it has format version {0}, and this collector reads versions up to {VERSION}")]
    Version(u8),
    #[error("it is shorter or longer than it says")]
    Length,
    #[error("it refers to a text or to labels that it does not hold")]
    Reference,
    #[error("a number in it is out of range")]
    Range,
    #[error("it is not sealed, and this collector has a key")]
    Unsealed,
    #[error("it is sealed with a key that this collector does not have")]
    UnknownKey,
    #[error("its seal is broken")]
    Forged,
}

/// The longest start of `bytes` within `limit` that splits no UTF-8 character.
#[inline]
pub fn cut(bytes: &[u8], limit: usize) -> &[u8] {
    if bytes.len() <= limit {
        return bytes;
    }
    let starts_character = |&at: &usize| bytes[at] & 0xc0 != 0x80;
    let end = (limit.saturating_sub(3)..=limit).rfind(starts_character);
    &bytes[..end.unwrap_or(limit)]
}
