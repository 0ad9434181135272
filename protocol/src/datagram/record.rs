//! The records of a datagram, and the numbers that name them.

use super::{MAX_BLOCKERS, MAX_CODE};
use crate::{State, Syntax};

/// Kind, flags and the length of what follows.
pub(super) const FRAME_LEN: usize = 4;

pub(super) mod kind {
    pub const PADDING: u8 = 0;
    pub const LABELS: u8 = 1;
    pub const TEXT: u8 = 2;
    pub const EVENT: u8 = 3;
    pub const ACTIVITY: u8 = 4;
    pub const CHUNK: u8 = 5;
    pub const REFERENCE: u8 = 6;
    pub const DEFINITION: u8 = 7;
    pub const TAGS: u8 = 8;
    pub const SAMPLE: u8 = 9;
}

pub(super) mod flag {
    // Of a text.
    pub const CUT: u8 = 1;
    pub const CUT_REASON: u8 = 2 | 4;
    // Of an event. The optional fields follow in this order.
    pub const WIDE: u8 = 1;
    pub const ERROR: u8 = 2;
    pub const COUNTERS: u8 = 4;
    pub const QUERY_ID: u8 = 8;
    pub const PARAMETERS: u8 = 16;
    pub const TRANSFER: u8 = 32;
    pub const NESTED: u8 = 64;
    /// A second byte of flags follows, and then its fields.
    pub const MORE: u8 = 128;
    // In that second byte.
    pub const OWN_PARAMETERS: u8 = 1;
    pub const TAGS: u8 = 2;
    pub const PLAN: u8 = 4;
    pub const COMMENT: u8 = 8;
    // Of a definition.
    pub const OUTLINE: u8 = 1;
    // Of activity.
    pub const CLOSED: u8 = 1;
    pub const TRANSACTION: u8 = 2;
    pub const ABORTED: u8 = 4;
    pub const DETAILS: u8 = 8;
}

/// Who ran a command. Records refer to labels by their position among a datagram's labels.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Labels<'a> {
    pub syntax: Syntax,
    /// 0 stands for the pid in the header.
    pub pid: u32,
    pub service: &'a [u8],
    pub database: &'a [u8],
    pub user: &'a [u8],
    pub application: &'a [u8],
}

impl<'a> Labels<'a> {
    pub(super) fn strings(&self) -> [&'a [u8]; 4] {
        [self.service, self.database, self.user, self.application]
    }

    /// An upper bound on the bytes that the record takes.
    pub fn size(&self) -> usize {
        FRAME_LEN + 10 + self.strings().iter().map(|text| text.len()).sum::<usize>()
    }
}

/// A command or a counter's name. Records refer to it by its position among a datagram's texts.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Text<'a> {
    pub bytes: &'a [u8],
    /// These bytes are only the start of the command.
    pub cut: bool,
}

impl Text<'_> {
    /// The bytes that the record takes beyond the text.
    pub const OVERHEAD: usize = FRAME_LEN;
}

/// Why a sender has only the start of a command to send. The numbers are flags of the text.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum CutReason {
    /// The host gave the client no more.
    Host = 2,
    /// The command is longer than [`MAX_TEXT`](super::MAX_TEXT).
    TooLong = 4,
    /// The client had no room for another long text.
    ClientFull = 6,
}

/// A counter as it lies in an event: the position of its name, then its value.
pub struct Counter;

impl Counter {
    pub const LEN: usize = 10;

    #[inline]
    pub fn pack(name: u16, value: u64) -> [u8; Self::LEN] {
        let mut bytes = [0; Self::LEN];
        bytes[..2].copy_from_slice(&name.to_le_bytes());
        bytes[2..].copy_from_slice(&value.to_le_bytes());
        bytes
    }

    #[inline]
    pub fn unpack(&[low, high, value @ ..]: &[u8; Self::LEN]) -> (u16, u64) {
        (u16::from_le_bytes([low, high]), u64::from_le_bytes(value))
    }
}

/// Names a long text that travels in chunks.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Transfer {
    /// Counts up within a sender.
    pub id: u32,
    /// The length of the whole text.
    pub len: u32,
}

/// One finished command.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Event<'a> {
    pub text: u16,
    pub labels: u16,
    /// When it ended, in microseconds after the header's base time.
    pub end_us: i64,
    pub duration_ns: u64,
    pub rows: u64,
    pub nested: bool,
    pub error: Option<&'a [u8]>,
    pub counters: &'a [[u8; Counter::LEN]],
    pub query_id: Option<u64>,
    /// The command ends here in the text; what follows is its bind parameters.
    pub parameters_at: Option<u32>,
    /// The whole text comes in chunks; `text` is its start.
    pub transfer: Option<Transfer>,
    /// Its bind parameters, if they are not in its text.
    pub parameters: &'a [u8],
    /// Its position among the datagram's tags.
    pub tags: Option<u16>,
    /// The [id](super::Digest::plan_id) of its plan, which is not 0.
    pub plan: Option<u64>,
    /// The comment that ends its command, if that is left out of the text that a reference names.
    pub comment: &'a [u8],
}

impl Event<'_> {
    /// An upper bound on the record's size, without its error code, counters, parameters and comment.
    pub const MAX_FIXED: usize = FRAME_LEN + 16 + 12 + 1 + 1 + 8 + 4 + 8 + 3 + 2 + 8 + 2;
}

/// A command that was found running. It is no call, and the header does not count it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Sample<'a> {
    /// What it waited for; empty if it was on the CPU.
    pub wait: &'a [u8],
    /// Its text, labels, tags and plan. The duration is the time that the sample stands for.
    pub command: Event<'a>,
}

impl Sample<'_> {
    /// An upper bound on the record's size, without its wait reason.
    pub const MAX_FIXED: usize = Event::MAX_FIXED + 1;
}

/// What one backend is doing.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Activity<'a> {
    /// Unique within a sender.
    pub backend: u64,
    /// Rises when anything but the ages changes; a repeat of a version only says "still so".
    pub version: u64,
    pub labels: u16,
    pub text: u16,
    pub state: State,
    /// The backend is gone.
    pub closed: bool,
    /// How long the command had run when the datagram was sent.
    pub running_ns: u64,
    /// How long the transaction had been open then.
    pub transaction_ns: Option<u64>,
    pub wait: &'a [u8],
    /// Its transaction has failed, and awaits a rollback.
    pub aborted: bool,
    pub details: ActivityDetails<'a>,
}

/// What only some hosts know of a backend.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct ActivityDetails<'a> {
    /// How long it had waited when the datagram was sent; 0 if that is not known.
    pub waiting_ns: u64,
    /// What it is, unless it serves a client, as in `autovacuum worker`.
    pub kind: &'a [u8],
    /// The address of its client.
    pub client: &'a [u8],
    /// The pids of the backends that it waits for, little-endian.
    pub blocked_by: &'a [[u8; 4]],
}

impl Activity<'_> {
    /// An upper bound on the bytes that the record takes.
    pub fn size(&self) -> usize {
        let ActivityDetails {
            kind,
            client,
            blocked_by,
            ..
        } = self.details;
        let strings = [self.wait, kind, client].map(|text| text.len().min(MAX_CODE));
        FRAME_LEN + 38 + 11 + strings.iter().sum::<usize>() + 4 * blocked_by.len().min(MAX_BLOCKERS)
    }
}

/// A piece of a long text.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Chunk<'a> {
    pub transfer: Transfer,
    pub offset: u32,
    pub bytes: &'a [u8],
}

impl Chunk<'_> {
    /// The bytes that the record takes beyond the piece.
    pub const OVERHEAD: usize = FRAME_LEN + 12;
}
