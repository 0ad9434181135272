//! One stream of datagrams, and the batch that it is filling.

mod reference;
mod running;

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;

use cmdstat_protocol::datagram::{self, Chunk, Counter, Encoder, Tags, Text, Transfer};
use cmdstat_protocol::datagram::{MAX_CODE, MAX_COUNTER_NAME, MAX_COUNTERS, cut};

use super::Endpoint;
use super::dictionary::Dictionary;
use super::long::LongText;
use super::record_index::{LabelsIndex, RecordIndex, index_key};
use super::stream::{Batch, Ending, Stream};
use super::tag_index::TagIndex;
use crate::Event;
use crate::event::End;
use crate::labels::KeyedLabels;
use crate::sys::clock::{self, MILLISECOND, SECOND};
use crate::text_key::TextKey;

/// The time between heartbeats. The collector needs one every five seconds, and a tick may be a
/// second late.
const HEARTBEAT: i64 = 7 * SECOND / 2;
/// A ticker that sleeps wakes this long after the last send.
const HEARTBEAT_ASLEEP: i64 = 4250 * MILLISECOND;
/// The bytes of definitions that a tick adds to its batch. Any more are paced like long texts.
const RESEND_UNPACED: usize = 8 << 10;

/// The bytes of an event's record with 64-bit numbers and no other optional field.
const WIDE_EVENT: usize = 20 + 12;
/// The bytes of an event's fields for the offset of its parameters and for its transfer.
const TEXT_FIELDS: usize = 4 + 8;

/// The part of an event's text that goes in the event's own datagram.
#[derive(Clone, Copy, Default)]
pub(super) struct EventText<'a> {
    pub bytes: &'a [u8],
    /// The key of `bytes`, if they were hashed.
    pub key: Option<TextKey>,
    pub cut: bool,
    /// Why the rest of a cut command will not follow.
    pub cut_reason: Option<datagram::CutReason>,
    pub parameters_at: Option<u32>,
    pub transfer: Option<Transfer>,
}

pub(crate) struct Sender {
    encoder: Encoder,
    /// Counts the batches.
    batch: u64,
    /// The bytes of the records in all earlier batches.
    bytes_sent: usize,
    /// The number of events in the batch.
    events: u64,
    /// The time of the last send, on the monotonic and on the wall clock. Events end relative
    /// to it, so none needs a reading of the wall clock.
    base: i64,
    base_wall: i64,
    labels: LabelsIndex,
    texts: RecordIndex<512>,
    tags: TagIndex,
    pub(super) dictionary: Dictionary,
    /// A full batch has left, or events were dropped, since the last idle tick. The kernel drops
    /// the end of a burst, and only a later datagram can show that loss to the collector.
    after_burst: bool,
    said_goodbye: bool,
    last_transfer: u32,
    /// Texts whose chunks have yet to leave, in the order of their transfers.
    pub(super) long_texts: VecDeque<LongText>,
    /// Where a command and its parameters are joined.
    pub(super) scratch: Vec<u8>,
    pub(super) stream: Stream,
}

impl Sender {
    /// `kept_bytes` is the sum of the texts that the process's senders keep.
    pub(super) fn new(endpoint: Arc<Endpoint>, kept_bytes: Arc<AtomicUsize>) -> Self {
        let mut stream = Stream::new(endpoint);
        Self {
            encoder: Encoder::new(stream.next_limit()),
            batch: 0,
            bytes_sent: 0,
            events: 0,
            base: clock::monotonic(),
            base_wall: clock::wall(),
            labels: LabelsIndex::new(),
            texts: RecordIndex::new(),
            tags: TagIndex::new(),
            dictionary: Dictionary::new(kept_bytes),
            after_burst: false,
            said_goodbye: false,
            last_transfer: 0,
            long_texts: VecDeque::new(),
            scratch: Vec::new(),
            stream,
        }
    }

    /// The most bytes that an event takes with its counters' names and its tags, but without the
    /// fields that depend on how its text travels. The tighter this is, the fuller datagrams are.
    #[inline(always)]
    fn fields_size(event: &Event<'_>) -> usize {
        let counter = |(name, _): &(&str, u64)| {
            Text::OVERHEAD + name.len().min(MAX_COUNTER_NAME) + Counter::LEN
        };
        let counters = event.counters.iter().map(counter).sum::<usize>();
        WIDE_EVENT
            + event.error.map_or(0, |code| 1 + code.len().min(MAX_CODE))
            + if event.counters.is_empty() {
                0
            } else {
                1 + counters
            }
            + event.query_id.map_or(0, |_| 8)
            + if event.tags.is_empty() {
                0
            } else {
                3 + Tags::size(event.tags)
            }
            + event.plan.map_or(0, |_| 9)
    }

    /// The most bytes that an event takes beside its text and labels.
    #[inline(always)]
    fn overhead(event: &Event<'_>) -> usize {
        Self::fields_size(event) + Text::OVERHEAD + TEXT_FIELDS
    }

    /// The longest text that fits in one datagram with this event.
    pub(super) fn text_capacity(&self, labels: &KeyedLabels, event: &Event<'_>) -> usize {
        let taken = labels.size + Self::overhead(event);
        self.encoder.capacity().saturating_sub(taken)
    }

    /// Adds the event to the batch, unless it does not fit and `force` is false.
    #[inline(always)]
    pub(super) fn append(
        &mut self,
        labels: &KeyedLabels,
        event: &Event<'_>,
        body: EventText<'_>,
        force: bool,
    ) -> bool {
        let (bytes, cut) = (body.bytes, body.cut);
        let key = index_key(bytes, body.key);
        let known_text = match cut {
            false => self.texts.find_text(key, bytes, self.encoder.bytes()),
            true => None,
        };
        let size = Self::overhead(event) + labels.size + known_text.map_or(bytes.len(), |_| 0);
        if size > self.encoder.room() && !force {
            return false;
        }
        let position = known_text.unwrap_or_else(|| match body.cut_reason {
            Some(reason) => self.encoder.cut_text(bytes, reason),
            None => self.write_text(key, Text { bytes, cut }),
        });
        self.write_event(labels, event, position, Some(&body));
        true
    }

    /// Writes an event whose text is at `position`. That is `body`, or else a reference, which
    /// leaves the parameters and the comment to the event.
    #[inline(always)]
    fn write_event(
        &mut self,
        labels: &KeyedLabels,
        event: &Event<'_>,
        position: u16,
        body: Option<&EventText<'_>>,
    ) {
        let mut record = datagram::Event {
            rows: event.rows,
            error: event.error.map(str::as_bytes),
            ..self.shared_fields(labels, event, position)
        };
        match body {
            Some(body) => {
                (record.parameters_at, record.transfer) = (body.parameters_at, body.transfer)
            }
            None => (record.parameters, record.comment) = (event.parameters, event.comment()),
        }
        if event.counters.is_empty() {
            self.encoder.event(&record);
        } else {
            self.write_with_counters(record, event.counters);
        }
        self.events += 1;
    }

    /// The fields that an event and a sample share. It writes their labels and tags if need be.
    #[inline(always)]
    fn shared_fields(
        &mut self,
        labels: &KeyedLabels,
        event: &Event<'_>,
        position: u16,
    ) -> datagram::Event<'static> {
        let end_ns = match event.end {
            End::Now => clock::coarse() - self.base,
            End::Monotonic(end) => end - self.base,
            End::Wall(end) => end.saturating_sub(self.base_wall),
        };
        let has_tags = !event.tags.is_empty();
        datagram::Event {
            labels: self.labels_position(labels),
            text: position,
            end_us: end_ns / 1000,
            duration_ns: event.duration_ns,
            nested: event.nested,
            query_id: event.query_id,
            tags: has_tags.then(|| self.tags.position(event.tags, &mut self.encoder)),
            plan: event.plan.map(|plan| plan.digest.plan_id()),
            ..datagram::Event::default()
        }
    }

    /// The position of the labels, which are written if need be.
    #[inline(always)]
    fn labels_position(&mut self, labels: &KeyedLabels) -> u16 {
        (self.labels.find(labels.key)).unwrap_or_else(|| self.write_labels(labels))
    }

    /// Adds the event to this batch if it fits, and otherwise to the next.
    pub(super) fn add(&mut self, labels: &KeyedLabels, event: &Event<'_>, body: EventText<'_>) {
        for force in [false, true] {
            if self.append(labels, event, body, force) {
                return;
            }
            self.send_full();
        }
    }

    #[inline(never)]
    fn write_with_counters(&mut self, record: datagram::Event<'_>, counters: &[(&str, u64)]) {
        let mut packed = [[0; Counter::LEN]; MAX_COUNTERS];
        for (slot, &(name, value)) in packed.iter_mut().zip(counters) {
            let bytes = cut(name.as_bytes(), MAX_COUNTER_NAME);
            *slot = Counter::pack(self.text(Text { bytes, cut: false }), value);
        }
        let counters = &packed[..counters.len()];
        self.encoder.event(&datagram::Event { counters, ..record });
    }

    #[inline(never)]
    fn write_labels(&mut self, labels: &KeyedLabels) -> u16 {
        let position = self.encoder.labels(&labels.labels.record());
        self.labels.insert(labels.key, position);
        position
    }

    #[inline(always)]
    fn write_text(&mut self, key: u64, text: Text<'_>) -> u16 {
        let offset = self.encoder.bytes().len() + Text::OVERHEAD;
        let position = self.encoder.text(text);
        if !text.cut {
            self.texts.insert(key, position, offset);
        }
        position
    }

    /// The position of a text, which is written if need be.
    fn text(&mut self, text: Text<'_>) -> u16 {
        let key = index_key(text.bytes, None);
        let known = self.texts.find_text(key, text.bytes, self.encoder.bytes());
        (known.filter(|_| !text.cut)).unwrap_or_else(|| self.write_text(key, text))
    }

    /// The bytes of all records so far. It wraps.
    fn bytes_written(&self) -> usize {
        (self.bytes_sent).wrapping_add(self.encoder.bytes().len() - datagram::HEADER_LEN)
    }

    pub(super) fn begin_transfer(&mut self, len: usize) -> Transfer {
        self.last_transfer = self.last_transfer.wrapping_add(1);
        Transfer {
            id: self.last_transfer,
            len: len as u32,
        }
    }

    /// Adds a part of a long text, over as many datagrams as it takes.
    pub(super) fn chunks(&mut self, transfer: Transfer, start: usize, part: &[u8]) {
        self.add_in_pieces(part, Chunk::OVERHEAD, |encoder, offset, bytes| {
            encoder.chunk(&Chunk {
                transfer,
                offset: (start + offset) as u32,
                bytes,
            });
        });
    }

    /// Fills datagrams with the pieces of `text`. `write` gets each with its offset, and adds a
    /// record that is `overhead` bytes longer.
    fn add_in_pieces(
        &mut self,
        text: &[u8],
        overhead: usize,
        write: impl Fn(&mut Encoder, usize, &[u8]),
    ) {
        let mut offset = 0;
        while offset < text.len() {
            match self.encoder.room().saturating_sub(overhead) {
                0 => self.send_full(),
                room => {
                    let end = text.len().min(offset + room);
                    write(&mut self.encoder, offset, &text[offset..end]);
                    offset = end;
                }
            }
        }
    }

    fn send(&mut self, ending: Ending) {
        let (now, wall) = (clock::monotonic(), clock::wall());
        let batch = Batch {
            events: std::mem::take(&mut self.events),
            base: self.base_wall,
            sent: wall,
        };
        self.bytes_sent = self.bytes_written();
        self.stream.send(&mut self.encoder, batch, ending);
        self.encoder.restart(self.stream.next_limit());
        self.labels.clear();
        self.texts.clear();
        self.tags.clear();
        self.batch += 1;
        (self.base, self.base_wall) = (now, wall);
    }

    /// Ends a batch that lacks room. The caller adds to the next one, with which it may leave.
    fn send_full(&mut self) {
        self.after_burst = true;
        if !self.encoder.is_empty() {
            self.send(Ending::Full);
        }
    }

    /// Sends the batch, if it holds anything.
    pub fn send_batch(&mut self) {
        if !self.encoder.is_empty() {
            self.send(Ending::Flush);
        }
    }

    /// Sends the batch with the first definitions that are due, or else a heartbeat if one is.
    pub(super) fn tick(&mut self, now: i64) {
        if std::mem::take(&mut self.stream.was_refused) {
            // The next collector will start without texts.
            self.dictionary.define_at_next_use(now);
        }
        self.dictionary.sweep(now);
        self.resend(RESEND_UNPACED);
        if !self.encoder.is_empty()
            || std::mem::take(&mut self.after_burst)
            || now - self.base >= HEARTBEAT
        {
            self.send(Ending::Flush);
        }
    }

    /// Whether chunks or definitions wait to be paced out.
    pub(super) fn has_backlog(&self) -> bool {
        !self.long_texts.is_empty() || !self.dictionary.due.is_empty()
    }

    /// When it next needs a tick, if that is not the very next one.
    pub(super) fn quiet_until(&self) -> Option<i64> {
        let is_quiet = self.encoder.is_empty() && !self.after_burst && !self.has_backlog();
        is_quiet.then(|| (self.base + HEARTBEAT_ASLEEP).min(self.dictionary.next_due))
    }

    /// Returns how many were counted, which is fewer only near the limit of a count.
    pub(super) fn count_dropped(&mut self, events: u64) -> u64 {
        self.after_burst |= events > 0;
        self.stream.count_dropped(events)
    }

    /// Sends the batch as a goodbye, unless it has done so. Returns whether that follows a burst.
    pub(super) fn first_goodbye(&mut self) -> bool {
        if !std::mem::replace(&mut self.said_goodbye, true) {
            self.send(Ending::Goodbye);
        }
        self.after_burst
    }

    pub(super) fn last_goodbye(&mut self) {
        self.send(Ending::Goodbye);
        self.stream.close();
    }
}
