//! Builds datagrams in one reused buffer.

use super::record::{FRAME_LEN, flag, kind};
use super::{Activity, Chunk, Definition, Digest, Event, HEADER_LEN, Header, Labels, Text};
use super::{ActivityDetails, MAX_BLOCKERS, MAX_TAG_KEY, MAX_TAG_VALUE, MAX_TAGS, Sample};
use super::{FIRST_VERSION, MAX_CODE, MAX_COUNTERS, MAX_LABEL, MAX_LEN, VERSION, cut};
use crate::Key;
use crate::key::TAG_LEN;

/// A datagram in the making. The caller checks [`room`](Self::room) before it adds a record.
#[derive(Debug)]
pub struct Encoder {
    buffer: Vec<u8>,
    /// Where the records must end, so that a seal still fits.
    end: usize,
    texts: u16,
    labels: u16,
    tags: u16,
    version: u8,
}

impl Encoder {
    /// The fewest bytes that [`pad`](Self::pad) can add.
    pub const MIN_PADDING: usize = FRAME_LEN;

    /// For datagrams of at most `limit` bytes.
    pub fn new(limit: usize) -> Self {
        let mut encoder = Self {
            buffer: Vec::new(),
            end: 0,
            texts: 0,
            labels: 0,
            tags: 0,
            version: FIRST_VERSION,
        };
        encoder.restart(limit);
        encoder
    }

    /// Forgets the records, and begins a datagram of at most `limit` bytes.
    pub fn restart(&mut self, limit: usize) {
        let limit = limit.clamp(HEADER_LEN + TAG_LEN, MAX_LEN);
        self.buffer.clear();
        self.buffer.reserve_exact(limit + Self::MIN_PADDING);
        self.buffer.resize(HEADER_LEN, 0);
        self.end = limit - TAG_LEN;
        (self.texts, self.labels, self.tags, self.version) = (0, 0, 0, FIRST_VERSION);
    }

    /// The bytes of records that still fit.
    #[inline]
    pub fn room(&self) -> usize {
        self.end.saturating_sub(self.buffer.len())
    }

    /// The bytes of records that an empty datagram takes.
    #[inline]
    pub fn capacity(&self) -> usize {
        self.end - HEADER_LEN
    }

    /// Whether more was added than there was room for.
    pub fn is_overfull(&self) -> bool {
        self.buffer.len() > self.end
    }

    /// Whether there is no record yet.
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.buffer.len() == HEADER_LEN
    }

    /// The datagram so far. A text lies at its end right after it was added.
    #[inline]
    pub fn bytes(&self) -> &[u8] {
        &self.buffer
    }

    /// Adds labels, and returns their position.
    pub fn labels(&mut self, labels: &Labels<'_>) -> u16 {
        let start = self.begin();
        self.put(&labels.syntax.to_bytes());
        self.put(&labels.pid.to_le_bytes());
        for text in labels.strings() {
            self.string(text, MAX_LABEL);
        }
        self.frame(start, kind::LABELS, 0);
        self.labels += 1;
        self.labels - 1
    }

    /// Adds tags, and returns their position.
    #[inline]
    pub fn tags<T: AsRef<[u8]>>(&mut self, tags: impl IntoIterator<Item = (T, T)>) -> u16 {
        let start = self.begin();
        for (key, value) in tags.into_iter().take(MAX_TAGS) {
            self.string(key.as_ref(), MAX_TAG_KEY);
            self.string(value.as_ref(), MAX_TAG_VALUE);
        }
        self.frame(start, kind::TAGS, 0);
        self.tags += 1;
        self.tags - 1
    }

    /// Adds a text, and returns its position.
    #[inline]
    pub fn text(&mut self, text: Text<'_>) -> u16 {
        let [low, high] = (text.bytes.len() as u16).to_le_bytes();
        self.put(&[kind::TEXT, u8::from(text.cut) * flag::CUT, low, high]);
        self.put(text.bytes);
        self.texts += 1;
        self.texts - 1
    }

    /// Adds the start of a command whose rest will not follow, and returns its position.
    pub fn cut_text(&mut self, bytes: &[u8], reason: super::CutReason) -> u16 {
        let flags_at = self.buffer.len() + 1;
        let position = self.text(Text { bytes, cut: true });
        self.buffer[flags_at] |= reason as u8;
        position
    }

    /// Adds a reference to a text, and returns its position among the texts.
    #[inline(always)]
    pub fn reference(&mut self, digest: &Digest) -> u16 {
        self.reference_if(true, digest)
    }

    /// The same if `is_wanted`, with no branch on that. There must be room for it in any case.
    #[inline(always)]
    pub fn reference_if(&mut self, is_wanted: bool, digest: &Digest) -> u16 {
        let (start, position) = (self.buffer.len(), self.texts);
        let mut record = [0; Digest::REFERENCE_LEN];
        record[..FRAME_LEN].copy_from_slice(&[kind::REFERENCE, 0, 16, 0]);
        record[FRAME_LEN..].copy_from_slice(&digest.0);
        self.put(&record);
        (self.buffer).truncate(start + usize::from(is_wanted) * Digest::REFERENCE_LEN);
        self.version = VERSION;
        self.texts += u16::from(is_wanted);
        position
    }

    /// Adds all or a piece of a text that references name.
    pub fn definition(&mut self, definition: &Definition<'_>) {
        let start = self.begin();
        self.put(&definition.digest.0);
        self.put(&definition.len.to_le_bytes());
        self.put(&definition.offset.to_le_bytes());
        self.put(definition.bytes);
        let flags = u8::from(definition.is_outline) * flag::OUTLINE;
        self.frame(start, kind::DEFINITION, flags);
    }

    /// Adds an event.
    #[inline(always)]
    pub fn event(&mut self, event: &Event<'_>) {
        let mut record = [0; FRAME_LEN + 16];
        record[4..6].copy_from_slice(&event.text.to_le_bytes());
        record[6..8].copy_from_slice(&event.labels.to_le_bytes());
        record[8..12].copy_from_slice(&(event.end_us as u32).to_le_bytes());
        record[12..16].copy_from_slice(&(event.duration_ns as u32).to_le_bytes());
        record[16..].copy_from_slice(&(event.rows as u32).to_le_bytes());

        let wide = (event.duration_ns | event.rows) >> 32 != 0
            || i64::from(event.end_us as i32) != event.end_us;
        let more = (u8::from(!event.parameters.is_empty()) * flag::OWN_PARAMETERS)
            | (u8::from(event.tags.is_some()) * flag::TAGS)
            | (u8::from(event.plan.is_some()) * flag::PLAN)
            | (u8::from(!event.comment.is_empty()) * flag::COMMENT);
        let flags = (u8::from(wide) * flag::WIDE)
            | (u8::from(event.error.is_some()) * flag::ERROR)
            | (u8::from(!event.counters.is_empty()) * flag::COUNTERS)
            | (u8::from(event.query_id.is_some()) * flag::QUERY_ID)
            | (u8::from(event.parameters_at.is_some()) * flag::PARAMETERS)
            | (u8::from(event.transfer.is_some()) * flag::TRANSFER)
            | (u8::from(event.nested) * flag::NESTED)
            | (u8::from(more != 0) * flag::MORE);
        if flags == 0 {
            record[..FRAME_LEN].copy_from_slice(&[kind::EVENT, 0, 16, 0]);
            self.put(&record);
        } else if flags == flag::MORE && more & (flag::OWN_PARAMETERS | flag::COMMENT) == 0 {
            // Only tags or a plan: the length is known, and each copy has a fixed one.
            let len = 17 + 2 * u8::from(event.tags.is_some()) + 8 * u8::from(event.plan.is_some());
            record[..FRAME_LEN].copy_from_slice(&[kind::EVENT, flags, len, 0]);
            self.put(&record);
            match event.tags.map(u16::to_le_bytes) {
                Some([low, high]) => self.put(&[more, low, high]),
                None => self.put(&[more]),
            }
            if let Some(id) = event.plan {
                self.put(&id.to_le_bytes());
            }
        } else {
            let start = self.buffer.len();
            self.put(&record);
            self.optional_fields(event, start, [flags, more]);
        }
    }

    /// Adds a sample of a running command.
    pub fn sample(&mut self, sample: &Sample<'_>) {
        let start = self.buffer.len();
        self.event(&sample.command);
        let (flags, event_len) = (
            self.buffer[start + 1],
            self.buffer.len() - start - FRAME_LEN,
        );
        self.string(sample.wait, MAX_CODE);
        // The wait reason goes first, so that the event's fields can grow at the end.
        self.buffer[start + FRAME_LEN..].rotate_left(event_len);
        self.frame(start, kind::SAMPLE, flags);
    }

    /// Inlined, so that a caller whose event lacks most of these fields need not build them.
    #[inline(always)]
    fn optional_fields(&mut self, event: &Event<'_>, start: usize, [flags, more]: [u8; 2]) {
        if flags & flag::WIDE != 0 {
            for number in [event.end_us as u64, event.duration_ns, event.rows] {
                self.put(&number.to_le_bytes()[4..]);
            }
        }
        if let Some(code) = event.error {
            self.string(code, MAX_CODE);
        }
        if !event.counters.is_empty() {
            let counters = &event.counters[..event.counters.len().min(MAX_COUNTERS)];
            self.put(&[counters.len() as u8]);
            self.put(counters.as_flattened());
        }
        if let Some(id) = event.query_id {
            self.put(&id.to_le_bytes());
        }
        if let Some(at) = event.parameters_at {
            self.put(&at.to_le_bytes());
        }
        if let Some(transfer) = event.transfer {
            self.put(&transfer.id.to_le_bytes());
            self.put(&transfer.len.to_le_bytes());
        }
        if flags & flag::MORE != 0 {
            self.put(&[more]);
        }
        if more & flag::OWN_PARAMETERS != 0 {
            self.long_string(event.parameters);
        }
        if let Some(position) = event.tags {
            self.put(&position.to_le_bytes());
        }
        if let Some(id) = event.plan {
            self.put(&id.to_le_bytes());
        }
        if more & flag::COMMENT != 0 {
            self.long_string(event.comment);
        }
        self.frame(start, kind::EVENT, flags);
    }

    /// Adds a report of one backend.
    pub fn activity(&mut self, activity: &Activity<'_>) {
        let start = self.begin();
        self.put(&activity.text.to_le_bytes());
        self.put(&activity.labels.to_le_bytes());
        self.put(&activity.backend.to_le_bytes());
        self.put(&activity.version.to_le_bytes());
        self.put(&activity.running_ns.to_le_bytes());
        self.put(&activity.transaction_ns.unwrap_or(0).to_le_bytes());
        self.put(&[activity.state as u8]);
        self.string(activity.wait, MAX_CODE);
        let details = &activity.details;
        let has_details = *details != ActivityDetails::default();
        if has_details {
            self.put(&details.waiting_ns.to_le_bytes());
            self.string(details.kind, MAX_CODE);
            self.string(details.client, MAX_CODE);
            let blockers = &details.blocked_by[..details.blocked_by.len().min(MAX_BLOCKERS)];
            self.put(&[blockers.len() as u8]);
            self.put(blockers.as_flattened());
        }
        let flags = (u8::from(activity.closed) * flag::CLOSED)
            | (u8::from(activity.aborted) * flag::ABORTED)
            | (u8::from(has_details) * flag::DETAILS)
            | (u8::from(activity.transaction_ns.is_some()) * flag::TRANSACTION);
        self.frame(start, kind::ACTIVITY, flags);
    }

    /// Adds a piece of a long text.
    pub fn chunk(&mut self, chunk: &Chunk<'_>) {
        let start = self.begin();
        for number in [chunk.transfer.id, chunk.transfer.len, chunk.offset] {
            self.put(&number.to_le_bytes());
        }
        self.put(chunk.bytes);
        self.frame(start, kind::CHUNK, 0);
    }

    /// Fills the datagram up, so that it is [`MIN_PADDING`](Self::MIN_PADDING) bytes longer than
    /// its limit once it is finished. It must not be overfull.
    pub fn pad(&mut self, sealed: bool) {
        let start = self.begin();
        let unused_tag = if sealed { 0 } else { TAG_LEN };
        self.buffer
            .resize(self.end + Self::MIN_PADDING + unused_tag, 0);
        self.frame(start, kind::PADDING, 0);
    }

    /// Completes the datagram. Call [`restart`](Self::restart) before the next record.
    pub fn finish(&mut self, header: &Header, key: Option<&Key>) -> &[u8] {
        header.close(&mut self.buffer, self.version, key);
        &self.buffer
    }

    #[inline]
    fn put(&mut self, bytes: &[u8]) {
        self.buffer.extend_from_slice(bytes);
    }

    #[inline]
    fn string(&mut self, text: &[u8], limit: usize) {
        let text = cut(text, limit);
        self.put(&[text.len() as u8]);
        self.put(text);
    }

    #[inline]
    fn long_string(&mut self, text: &[u8]) {
        self.put(&(text.len() as u16).to_le_bytes());
        self.put(text);
    }

    fn begin(&mut self) -> usize {
        self.put(&[0; FRAME_LEN]);
        self.buffer.len() - FRAME_LEN
    }

    fn frame(&mut self, start: usize, kind: u8, flags: u8) {
        let [low, high] = ((self.buffer.len() - start - FRAME_LEN) as u16).to_le_bytes();
        self.buffer[start..start + FRAME_LEN].copy_from_slice(&[kind, flags, low, high]);
    }
}
