//! Texts that do not fit in a datagram.
//!
//! The event leaves at once with the start of its text, so it is counted whatever becomes of
//! the rest. The rest follows in chunks.

use std::sync::atomic::{AtomicUsize, Ordering};

use cmdstat_protocol::datagram::{CutReason, MAX_HEAD, MAX_TEXT, Transfer, cut};

use super::sender::{EventText, Sender};
use super::shard::Shard;
use super::{LockedShard, RETRY_AFTER, Senders, trace_comment};
use crate::Event;
use crate::labels::KeyedLabels;
use crate::sync::TryLock;
use crate::sys::clock::{self, SECOND};
use crate::text_key::TextKey;

/// The least of a text that travels with its event, even if labels and counters leave no room and
/// the datagram grows too large.
pub(super) const MIN_HEAD: usize = 128;
/// Up to this length all chunks leave at once: that is no more of a burst than a full batch
/// on loopback.
const MAX_UNPACED: usize = 32 << 10;
/// The most bytes of text that wait to be sent.
const MAX_QUEUED: usize = 64 << 20;

/// A text in the queue of the sender that sent its event.
pub(super) struct LongText {
    transfer: Transfer,
    text: Vec<u8>,
    /// Where the part begins that has yet to leave.
    offset: usize,
}

/// The limits on bytes and pace that all senders' long texts and overdue definitions share.
#[derive(Default)]
pub(super) struct Pacer {
    /// The bytes of all queued texts. A text counts from before it is copied until it is sent.
    bytes: AtomicUsize,
    next: TryLock<NextChunk>,
}

#[derive(Default)]
struct NextChunk {
    due: i64,
    /// The shards take turns, since the collector gives up on a sender whose texts do not move.
    shard: usize,
}

impl Pacer {
    pub fn is_empty(&self) -> bool {
        self.bytes.load(Ordering::Relaxed) == 0
    }

    /// Joins a command and its parameters, unless that would pass a limit or memory runs out.
    fn copy(&self, parts: [&[u8]; 2]) -> Option<Vec<u8>> {
        let len = parts[0].len() + parts[1].len();
        let mut text = Vec::new();
        let queued = self.bytes.fetch_add(len, Ordering::Relaxed) + len;
        if len > MAX_TEXT || queued > MAX_QUEUED || text.try_reserve_exact(len).is_err() {
            self.bytes.fetch_sub(len, Ordering::Relaxed);
            return None;
        }
        parts.iter().for_each(|part| text.extend_from_slice(part));
        Some(text)
    }

    /// Sends up to `limit` bytes of the sender's oldest text, or else about as many of its
    /// definitions that are due. Returns how many.
    pub fn send_part(&self, sender: &mut Sender, limit: usize) -> usize {
        let Some(mut long) = sender.long_texts.pop_front() else {
            let len = sender.resend(limit);
            sender.send_batch();
            return len;
        };
        let len = limit.min(long.text.len() - long.offset);
        sender.chunks(long.transfer, long.offset, &long.text[long.offset..][..len]);
        sender.send_batch();
        long.offset += len;
        if long.offset < long.text.len() {
            sender.long_texts.push_front(long);
        } else {
            self.bytes.fetch_sub(long.text.len(), Ordering::Relaxed);
        }
        len
    }

    /// Gives up the sender's texts, and counts their events as incomplete.
    pub fn abandon(&self, sender: &mut Sender) {
        for long in sender.long_texts.drain(..) {
            self.bytes.fetch_sub(long.text.len(), Ordering::Relaxed);
            sender.stream.count_incomplete(1);
        }
    }
}

impl Sender {
    /// The start of a text that goes in the event's own datagram.
    pub(super) fn head<'a>(
        &self,
        labels: &KeyedLabels,
        event: &Event<'_>,
        text: &'a [u8],
    ) -> &'a [u8] {
        cut(
            text,
            self.text_capacity(labels, event).clamp(MIN_HEAD, MAX_HEAD),
        )
    }

    /// Adds the event with no more than the start of its command.
    fn add_truncated(&mut self, labels: &KeyedLabels, event: &Event<'_>) {
        let head = self.head(labels, event, event.command.text());
        let cut_reason = match event.command.text().len() {
            len if len > MAX_TEXT => Some(CutReason::TooLong),
            _ if event.cut => Some(CutReason::Host),
            len => (len > head.len()).then_some(CutReason::ClientFull),
        };
        let body = EventText {
            bytes: head,
            cut: cut_reason.is_some(),
            cut_reason,
            ..EventText::default()
        };
        self.stream.count_incomplete(body.cut.into());
        self.add(labels, event, body);
    }

    /// Adds the event with the start of `text`. Returns the transfer and where its rest begins.
    fn add_with_transfer(
        &mut self,
        labels: &KeyedLabels,
        event: &Event<'_>,
        text: &[u8],
    ) -> (Transfer, usize) {
        let head = self.head(labels, event, text);
        let transfer = self.begin_transfer(text.len());
        let body = EventText {
            bytes: head,
            key: None,
            cut: true,
            cut_reason: None,
            parameters_at: parameters_at(event),
            transfer: Some(transfer),
        };
        self.add(labels, event, body);
        (transfer, head.len())
    }
}

fn parameters_at(event: &Event<'_>) -> Option<u32> {
    (!event.parameters.is_empty()).then_some(event.command.text().len() as u32)
}

impl Senders {
    /// Records an event that has parameters, a trace context or a cut text, that needs a definition,
    /// that does not fit in the batch, or that is the first of its shard. `key` is that of its command.
    #[cold]
    #[inline(never)]
    pub(super) fn record_slow_path(
        &self,
        locked: LockedShard<'_>,
        labels: &KeyedLabels,
        mut event: Event<'_>,
        key: Option<TextKey>,
    ) {
        let is_first = locked.1.is_none();
        let sender = &mut *self.open(locked);
        let mut key = if is_first {
            sender.use_plan(event.plan);
            sender.dictionary.key(event.command)
        } else {
            key
        };
        if event.cut {
            return sender.add_truncated(labels, &event);
        }
        event.comment_len = trace_comment::len_in(&event, labels);
        if event.comment_len > 0 {
            let guess = sender.dictionary.guess(event.command);
            key = key.map(|_| sender.dictionary.exact_key(event.statement()));
            if sender.try_add(labels, &event, (key, guess)) {
                return;
            }
        }
        if key.is_some_and(|key| sender.add_with_reference(labels, &event, key)) {
            return;
        }
        let command = event.command.text();
        let parameters = cut(event.parameters, MAX_TEXT.saturating_sub(command.len()));
        let event = &Event {
            parameters,
            ..event
        };
        let len = command.len() + parameters.len();
        let capacity = sender.text_capacity(labels, event).max(MIN_HEAD);
        if let Some(key) = key.filter(|_| command.len() > capacity) {
            if is_first && event.comment_len == 0 {
                sender.dictionary.sight(key, command);
            }
            if sender.dictionary.keep_early(key, event.statement().text())
                && sender.add_with_reference(labels, event, key)
            {
                return;
            }
        }
        if len > capacity.max(MAX_UNPACED) {
            return self.queue(sender, labels, event);
        }

        let mut joined = std::mem::take(&mut sender.scratch);
        let mut body = EventText {
            bytes: command,
            key: key.filter(|_| event.comment_len == 0),
            parameters_at: parameters_at(event),
            ..EventText::default()
        };
        if !parameters.is_empty() {
            command.clone_into(&mut joined);
            joined.extend_from_slice(parameters);
            (body.bytes, body.key) = (&joined, None);
        }
        if len <= capacity {
            sender.add(labels, event, body);
        } else {
            let (transfer, offset) = sender.add_with_transfer(labels, event, body.bytes);
            sender.chunks(transfer, offset, &body.bytes[offset..]);
        }
        sender.scratch = joined;
    }

    /// Adds the event, and queues the rest of its text for the ticker to pace.
    fn queue(&self, sender: &mut Sender, labels: &KeyedLabels, event: &Event<'_>) {
        let command = event.command.text();
        // Once closed, nothing would ever empty the queue.
        let open = !self.closed.load(Ordering::Relaxed);
        let copied = open.then(|| self.long.copy([command, event.parameters]));
        let Some(text) = copied.flatten() else {
            return sender.add_truncated(labels, event);
        };
        let (transfer, offset) = sender.add_with_transfer(labels, event, &text);
        sender.long_texts.push_back(LongText {
            transfer,
            text,
            offset,
        });
        self.wakeup.request();
    }

    /// Sends a millisecond's worth of chunks or definitions, if it is time. Returns when to call
    /// again, if any are left.
    pub fn send_backlog(&self) -> Option<i64> {
        let has_backlog = |shard: &Shard| shard.has_backlog.load(Ordering::Acquire);
        if self.long.is_empty() && !self.used_shards().iter().any(has_backlog) {
            return None;
        }
        let now = clock::monotonic();
        let Some(mut next) = self.long.next.try_lock() else {
            return Some(now + RETRY_AFTER);
        };
        if now < next.due {
            return Some(next.due);
        }
        let (shards, rate) = (self.used_shards(), self.endpoint.config.chunk_rate);
        for _ in shards {
            next.shard = (next.shard + 1) % shards.len();
            let (shard, mut sent) = (&shards[next.shard], 0);
            if has_backlog(shard) {
                shard.try_with(|sender| sent = self.long.send_part(sender, rate as usize / 1000));
            }
            if sent > 0 {
                // From now, not from when it was due: catching up would be a burst.
                next.due = now + sent as i64 * SECOND / rate as i64;
                return Some(next.due);
            }
        }
        Some(now + RETRY_AFTER)
    }
}
