//! Records on their way from the receiver to the log thread, not yet formatted.

use std::sync::atomic::{AtomicUsize, Ordering};

use cmdstat_protocol::datagram::{MAX_CODE, MAX_LABEL, Tags, cut};

use crate::model::Event;

/// The most bytes that batches and long texts may take together.
const BUDGET: usize = 128 << 20;
/// Beyond this, the oldest records are written before their time rather than new ones dropped.
const TIGHT: usize = 96 << 20;
const HEADS: usize = 1024;
const BYTES: usize = 192 << 10;
/// A batch that holds fewer bytes is not worth its buffers. One with every head in use holds more.
const SPARSE: usize = HEADS * size_of::<Head>();
/// Longer texts have a buffer of their own.
const MAX_COPIED: usize = 128 << 10;

/// Which of an event's texts are logged.
pub enum Texts {
    Normalized,
    Raw,
    /// The raw text, then the parameters from this offset on.
    Owned(Vec<u8>, usize),
}

impl Texts {
    #[inline]
    fn parts<'a>(&self, event: &Event<'a>) -> [&'a [u8]; 2] {
        match self {
            Self::Normalized => [event.text.as_bytes(), &[]],
            Self::Raw => [event.raw, event.parameters],
            Self::Owned(..) => [&[], &[]],
        }
    }

    /// The bytes that they take in a batch, and apart from it.
    #[inline]
    pub fn sizes(&self, event: &Event<'_>) -> (usize, usize) {
        let ([command, parameters], tags) = (self.parts(event), event.tags.0.len());
        match (self, command.len() + parameters.len()) {
            (Self::Owned(text, _), _) => (tags, text.capacity()),
            (_, len @ ..=MAX_COPIED) => (tags + len, 0),
            (_, len) => (tags, len),
        }
    }
}

pub mod flag {
    pub const NESTED: u16 = 1;
    pub const INCOMPLETE: u16 = 1 << 1;
    pub const CUT: u16 = 1 << 2;
    /// The record arrived after a later record had been written.
    pub const LATE: u16 = 1 << 3;
    /// The record is dated too far ahead to wait for its turn.
    pub const EARLY: u16 = 1 << 4;
    pub const SAMPLED: u16 = 1 << 5;
    pub const FAILED: u16 = 1 << 6;
    pub const QUERY_ID: u16 = 1 << 7;
    /// Its texts are in one of the batch's long buffers.
    pub(super) const APART: u16 = 1 << 8;
}

/// The fixed part of a record. The rest lies from `at` on: labels, tags, error code, command and
/// parameters.
#[derive(Clone, Copy)]
pub struct Head {
    pub end_ns: u64,
    pub duration_ns: u64,
    pub rows: u64,
    pub query_id: u64,
    pub fingerprint: u64,
    pub flags: u16,
    at: u32,
    command_len: u32,
    parameters_len: u32,
    labels_len: u16,
    tags_len: u16,
    long: u16,
    error_len: u8,
}

pub struct Record<'a> {
    pub head: &'a Head,
    pub flags: u16,
    pub labels: PackedLabels<'a>,
    pub tags: Tags<'a>,
    pub error: &'a [u8],
    pub command: &'a [u8],
    pub parameters: &'a [u8],
}

impl<'a> Record<'a> {
    /// Its tags, without the trace context.
    pub fn tags(&self) -> impl Iterator<Item = (&'a [u8], &'a [u8])> + use<'a> {
        self.tags.filter(|(key, _)| *key != b"traceparent")
    }

    /// The 32 hex digits that name its trace, if its trace context has the W3C's form.
    pub fn trace_id(&self) -> Option<&'a [u8]> {
        let (_, context) = { self.tags }.find(|(key, _)| *key == b"traceparent")?;
        let id = context.split(|&byte| byte == b'-').nth(1)?;
        (id.len() == 32 && id.iter().all(u8::is_ascii_hexdigit)).then_some(id)
    }
}

/// A pid, four lengths and four labels in one slice, which is quick to compare.
#[derive(Clone, Copy)]
pub struct PackedLabels<'a>(pub &'a [u8]);

impl<'a> PackedLabels<'a> {
    const MAX: usize = 8 + 4 * MAX_LABEL;

    /// A cheap hash of the pid, the lengths and the last bytes. Labels that agree in those only cost time.
    #[inline]
    pub fn quick_hash(self) -> usize {
        let word = |bytes: Option<&[u8; 8]>| bytes.map_or(0, |word| u64::from_le_bytes(*word));
        let mix = |word: u64| (word ^ word >> 32).wrapping_mul(0x9e37_79b9_7f4a_7c15);
        (mix(mix(word(self.0.first_chunk())) ^ word(self.0.last_chunk())) >> 40) as usize
    }

    /// The pid, then the service, database, user and application.
    pub fn unpack(self) -> (u32, [&'a [u8]; 4]) {
        let (fixed, mut rest) = self.0.split_at(8);
        let pid = u32::from_ne_bytes(std::array::from_fn(|at| fixed[at]));
        let label = |at: usize| rest.split_off(..fixed[4 + at].into()).unwrap_or_default();
        (pid, std::array::from_fn(label))
    }
}

/// Counts the bytes of all batches. Only the receiver adds to it.
#[derive(Default)]
pub struct Budget(AtomicUsize);

impl Budget {
    pub fn is_tight(&self) -> bool {
        self.0.load(Ordering::Relaxed) > TIGHT
    }
}

/// Its buffers never grow. The default batch has none, and so no room.
#[derive(Default)]
pub struct RecordBatch {
    heads: Vec<Head>,
    bytes: Vec<u8>,
    long: Vec<Vec<u8>>,
    /// What it has taken from the budget.
    charged: usize,
    /// Records that found no room since the previous batch.
    pub refused: u64,
}

impl RecordBatch {
    pub const SIZE: usize = HEADS * size_of::<Head>() + BYTES;

    pub fn records(&self) -> usize {
        self.heads.len()
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.heads.is_empty() && self.refused == 0
    }

    pub fn has_buffers(&self) -> bool {
        self.heads.capacity() >= HEADS
    }

    #[inline]
    pub fn has_room(&self, texts: usize) -> bool {
        self.heads.len() < self.heads.capacity()
            && self.bytes.len() + PackedLabels::MAX + MAX_CODE + texts <= self.bytes.capacity()
    }

    /// Takes bytes from the budget, if it has them.
    pub fn charge(&mut self, budget: &Budget, bytes: usize) -> bool {
        let fits = budget.0.load(Ordering::Relaxed) + bytes <= BUDGET;
        if fits {
            budget.0.fetch_add(bytes, Ordering::Relaxed);
            self.charged += bytes;
        }
        fits
    }

    pub fn take_buffers(&mut self, spare: Option<Self>) {
        (self.heads, self.bytes, self.long) = match spare {
            Some(spare) => (spare.heads, spare.bytes, spare.long),
            None => (Vec::with_capacity(HEADS), Vec::with_capacity(BYTES), vec![]),
        };
    }

    /// Moves the records of a mostly empty batch into buffers of their own size, with their share
    /// of its charge. Held as they came, a trickle's batches would fill the budget in seconds.
    pub fn compact(&mut self) -> Option<Self> {
        let used = self.heads.len() * size_of::<Head>() + self.bytes.len();
        if used >= SPARSE {
            return None;
        }
        let charged = self.charged - (Self::SIZE - used);
        self.charged -= charged;
        Some(Self {
            heads: self.heads.clone(),
            bytes: self.bytes.clone(),
            long: std::mem::take(&mut self.long),
            charged,
            refused: 0,
        })
    }

    /// Empties it, and gives back what it took from the budget.
    pub fn clear(&mut self, budget: &Budget) {
        self.heads.clear();
        self.bytes.clear();
        self.long.clear();
        (budget.0).fetch_sub(std::mem::take(&mut self.charged), Ordering::Relaxed);
    }

    #[inline]
    pub fn push(&mut self, event: &Event<'_>, texts: Texts, sampled: bool) {
        let at = self.bytes.len();
        let who = &event.labels;
        let labels = [who.service, who.database, who.user, who.application];
        let labels = labels.map(|label| cut(label, MAX_LABEL));
        self.bytes.extend_from_slice(&who.pid.to_ne_bytes());
        (self.bytes).extend_from_slice(&labels.map(|label| label.len() as u8));
        for label in labels.into_iter().filter(|label| !label.is_empty()) {
            self.bytes.extend_from_slice(label);
        }
        let labels_len = self.bytes.len() - at;
        if !event.tags.0.is_empty() {
            self.bytes.extend_from_slice(event.tags.0);
        }
        let error = event.error.map(|code| cut(code, MAX_CODE));
        if let Some(code) = error {
            self.bytes.extend_from_slice(code);
        }

        let is_cut = event.cut && matches!(texts, Texts::Normalized);
        let long = self.long.len();
        let [command, parameters] = texts.parts(event);
        let mut lengths = (command.len(), parameters.len());
        match texts {
            Texts::Owned(text, split) => {
                lengths = (split.min(text.len()), text.len().saturating_sub(split));
                self.long.push(text);
            }
            _ if lengths.0 + lengths.1 > MAX_COPIED => {
                self.long.push([command, parameters].concat());
            }
            _ => {
                self.bytes.extend_from_slice(command);
                if !parameters.is_empty() {
                    self.bytes.extend_from_slice(parameters);
                }
            }
        }

        let bit = |is_set: bool, flag: u16| u16::from(is_set) * flag;
        self.heads.push(Head {
            end_ns: event.end_ns,
            duration_ns: event.duration_ns,
            rows: event.rows,
            query_id: event.query_id.unwrap_or(0),
            fingerprint: event.fingerprint,
            flags: bit(event.nested, flag::NESTED)
                | bit(event.incomplete, flag::INCOMPLETE)
                | bit(is_cut, flag::CUT)
                | bit(sampled, flag::SAMPLED)
                | bit(error.is_some(), flag::FAILED)
                | bit(event.query_id.is_some(), flag::QUERY_ID)
                | bit(self.long.len() > long, flag::APART),
            at: at as u32,
            command_len: lengths.0 as u32,
            parameters_len: lengths.1 as u32,
            labels_len: labels_len as u16,
            tags_len: event.tags.0.len() as u16,
            long: long as u16,
            error_len: error.map_or(0, <[u8]>::len) as u8,
        });
    }

    pub fn times(&self) -> impl Iterator<Item = u64> {
        self.heads.iter().map(|head| head.end_ns)
    }

    #[inline(always)]
    pub fn record(&self, index: usize) -> Record<'_> {
        let head = &self.heads[index];
        let (labels, rest) = self.bytes[head.at as usize..].split_at(head.labels_len.into());
        let (tags, rest) = rest.split_at(head.tags_len.into());
        let (error, rest) = rest.split_at(head.error_len.into());
        let texts = match head.flags & flag::APART {
            0 => rest,
            _ => &self.long[usize::from(head.long)],
        };
        let (command, rest) = texts.split_at(head.command_len as usize);
        Record {
            head,
            flags: head.flags,
            labels: PackedLabels(labels),
            tags: Tags(tags),
            error,
            command,
            parameters: &rest[..head.parameters_len as usize],
        }
    }
}
