//! One stream of datagrams, and the batch that it is filling.

use std::collections::VecDeque;
use std::sync::Arc;

use cmdstat_protocol::datagram::{self, Chunk, Counter, Encoder, Text, Transfer};
use cmdstat_protocol::datagram::{MAX_CODE, MAX_COUNTER_NAME, MAX_COUNTERS, cut};

use super::Endpoint;
use super::long::LongText;
use super::record_index::{RecordIndex, text_key};
use super::stream::Stream;
use crate::event::End;
use crate::labels::KeyedLabels;
use crate::sys::clock::{self, SECOND};
use crate::{Command, Event};

/// The time between heartbeats. The collector needs one every five seconds, and a tick may be a
/// second late.
const HEARTBEAT: i64 = 7 * SECOND / 2;

/// The part of an event's text that goes in the event's own datagram.
#[derive(Clone, Copy, Default)]
pub(super) struct EventText<'a> {
    pub command: Command<'a>,
    pub cut: bool,
    /// Why the rest of a cut command will not follow.
    pub cut_reason: Option<datagram::CutReason>,
    pub parameters_at: Option<u32>,
    pub transfer: Option<Transfer>,
}

pub(crate) struct Sender {
    encoder: Encoder,
    /// The number of events in the batch.
    events: u64,
    /// The time of the last send, on the monotonic and on the wall clock. Events end relative
    /// to it, so none needs a reading of the wall clock.
    base: i64,
    base_wall: i64,
    labels: RecordIndex<128>,
    texts: RecordIndex<512>,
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
    pub(super) fn new(endpoint: Arc<Endpoint>) -> Self {
        Self {
            encoder: Encoder::new(endpoint.max_datagram()),
            events: 0,
            base: clock::monotonic(),
            base_wall: clock::wall(),
            labels: RecordIndex::new(),
            texts: RecordIndex::new(),
            after_burst: false,
            said_goodbye: false,
            last_transfer: 0,
            long_texts: VecDeque::new(),
            scratch: Vec::new(),
            stream: Stream::new(endpoint),
        }
    }

    /// The most bytes that an event takes beside its text and labels.
    #[inline(always)]
    fn overhead(event: &Event<'_>) -> usize {
        let counter = |(name, _): &(&str, u64)| {
            Text::OVERHEAD + name.len().min(MAX_COUNTER_NAME) + Counter::LEN
        };
        datagram::Event::MAX_FIXED
            + Text::OVERHEAD
            + event.error.map_or(0, |code| code.len().min(MAX_CODE))
            + event.counters.iter().map(counter).sum::<usize>()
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
        let (bytes, key) = (body.command.text, text_key(body.command));
        let known_labels = self.labels.find(labels.key);
        let known_text = match body.cut {
            false => self.texts.find_text(key, bytes, self.encoder.bytes()),
            true => None,
        };
        let size = Self::overhead(event)
            + known_labels.map_or(labels.size, |_| 0)
            + known_text.map_or(bytes.len(), |_| 0);
        if size > self.encoder.room() && !force {
            return false;
        }

        let end_ns = match event.end {
            End::Now => clock::coarse() - self.base,
            End::Monotonic(end) => end - self.base,
            End::Wall(end) => end.saturating_sub(self.base_wall),
        };
        let cut = body.cut;
        let record = datagram::Event {
            labels: known_labels.map_or_else(|| self.write_labels(labels), |entry| entry.position),
            text: known_text.unwrap_or_else(|| match body.cut_reason {
                Some(reason) => self.encoder.cut_text(bytes, reason),
                None => self.write_text(key, Text { bytes, cut }),
            }),
            end_us: end_ns / 1000,
            duration_ns: event.duration_ns,
            rows: event.rows,
            nested: event.nested,
            error: event.error.map(str::as_bytes),
            counters: &[],
            query_id: event.query_id,
            parameters_at: body.parameters_at,
            transfer: body.transfer,
        };
        if event.counters.is_empty() {
            self.encoder.event(&record);
        } else {
            self.write_with_counters(record, event.counters);
        }
        self.events += 1;
        true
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
        self.labels.insert(labels.key, position, 0);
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
        let key = text_key(text.bytes.into());
        let known = self.texts.find_text(key, text.bytes, self.encoder.bytes());
        (known.filter(|_| !text.cut)).unwrap_or_else(|| self.write_text(key, text))
    }

    /// Adds a report of a backend, and returns the bytes that it took.
    pub fn activity(
        &mut self,
        labels: &KeyedLabels,
        mut record: datagram::Activity<'_>,
        text: Text<'_>,
    ) -> usize {
        let fixed = datagram::Activity::FIXED + record.wait.len() + Text::OVERHEAD + labels.size;
        let bytes = cut(text.bytes, self.encoder.capacity().saturating_sub(fixed));
        let cut = text.cut || bytes.len() < text.bytes.len();
        if fixed + bytes.len() > self.encoder.room() {
            self.send_full();
        }
        let before = self.encoder.bytes().len();
        let known = self.labels.find(labels.key);
        record.labels = known.map_or_else(|| self.write_labels(labels), |entry| entry.position);
        record.text = self.text(Text { bytes, cut });
        self.encoder.activity(&record);
        self.encoder.bytes().len() - before
    }

    pub(super) fn begin_transfer(&mut self, len: usize) -> Transfer {
        self.last_transfer = self.last_transfer.wrapping_add(1);
        Transfer {
            id: self.last_transfer,
            len: len as u32,
        }
    }

    /// Adds a part of a long text, over as many datagrams as it takes.
    pub(super) fn chunks(&mut self, transfer: Transfer, mut offset: usize, mut rest: &[u8]) {
        while !rest.is_empty() {
            let room = self.encoder.room().saturating_sub(Chunk::OVERHEAD);
            if room == 0 {
                self.send_full();
                continue;
            }
            let bytes;
            (bytes, rest) = rest.split_at(room.min(rest.len()));
            self.encoder.chunk(&Chunk {
                transfer,
                offset: offset as u32,
                bytes,
            });
            offset += bytes.len();
        }
    }

    fn send(&mut self, goodbye: bool) {
        let events = std::mem::take(&mut self.events);
        (self.stream).send(&mut self.encoder, events, self.base_wall, goodbye);
        self.encoder.restart(self.stream.endpoint.max_datagram());
        self.labels.clear();
        self.texts.clear();
        (self.base, self.base_wall) = (clock::monotonic(), clock::wall());
    }

    fn send_full(&mut self) {
        self.after_burst = true;
        self.send_batch();
    }

    /// Sends the batch, if it holds anything.
    pub fn send_batch(&mut self) {
        if !self.encoder.is_empty() {
            self.send(false);
        }
    }

    /// Sends the batch, or else a heartbeat if one is due.
    pub(super) fn tick(&mut self, now: i64) {
        if !self.encoder.is_empty()
            || std::mem::take(&mut self.after_burst)
            || now - self.base >= HEARTBEAT
        {
            self.send(false);
        }
    }

    /// Returns how many were counted, which is fewer only near the limit of a count.
    pub(super) fn count_dropped(&mut self, events: u64) -> u64 {
        self.after_burst |= events > 0;
        self.stream.count_dropped(events)
    }

    /// Sends the batch as a goodbye, unless it has done so. Returns whether that follows a burst.
    pub(super) fn first_goodbye(&mut self) -> bool {
        if !std::mem::replace(&mut self.said_goodbye, true) {
            self.send(true);
        }
        self.after_burst
    }

    pub(super) fn last_goodbye(&mut self) {
        self.send(true);
        self.stream.close();
    }
}
