//! Texts that do not fit in a datagram.
//!
//! The event leaves at once with the start of its text, so it is counted whatever becomes of
//! the rest. The rest follows in chunks.

use std::collections::VecDeque;
use std::sync::atomic::{AtomicUsize, Ordering};

use cmdstat_protocol::datagram::{CutReason, MAX_HEAD, MAX_TEXT, Transfer, cut};

use super::Senders;
use super::sender::{Body, Sender};
use crate::labels::KeyedLabels;
use crate::sys::clock::{self, SECOND};
use crate::{Event, Guard, Lock};

/// The least of a text that travels with its event, even if labels and counters leave no room and
/// the datagram grows too large.
const LEAST_HEAD: usize = 128;
/// Up to this length all chunks leave at once: that is no more of a burst than a full batch
/// on loopback.
const UNPACED: usize = 32 << 10;
/// The most bytes of text that wait to be sent.
const MAX_QUEUED: usize = 64 << 20;

struct Waiting {
    transfer: Transfer,
    text: Vec<u8>,
    offset: usize,
}

#[derive(Default)]
pub(super) struct Queue {
    waiting: Lock<VecDeque<Waiting>>,
    /// Counts a text from before it is copied until it is sent.
    bytes: AtomicUsize,
    /// The text that is being sent, and when its next chunk may leave.
    sending: Lock<(Option<Waiting>, i64)>,
}

impl Queue {
    /// Copies the parts, if the queue and the allocator have room.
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

    /// Gives up what is left, and returns how many texts that is.
    pub fn abandon(&self) -> u64 {
        let current = self.sending.lock().0.take();
        let waiting = std::mem::take(&mut *self.waiting.lock());
        (current.iter().len() + waiting.len()) as u64
    }
}

impl Sender {
    fn head<'a>(&self, labels: &KeyedLabels, event: &Event<'_>, text: &'a [u8]) -> &'a [u8] {
        cut(
            text,
            self.text_room(labels, event).clamp(LEAST_HEAD, MAX_HEAD),
        )
    }

    /// Adds the event with no more than the start of its command.
    fn add_start(&mut self, labels: &KeyedLabels, event: &Event<'_>) {
        let head = self.head(labels, event, event.command.text);
        let cut_reason = match event.command.text.len() {
            len if len > MAX_TEXT => Some(CutReason::TooLong),
            _ if event.cut => Some(CutReason::Host),
            len => (len > head.len()).then_some(CutReason::ClientFull),
        };
        let body = Body {
            command: head.into(),
            cut: cut_reason.is_some(),
            cut_reason,
            ..Body::default()
        };
        self.stream.count_incomplete(body.cut.into());
        self.add(labels, event, body);
    }

    /// Adds the event with the start of `text`. Returns the transfer and where its rest begins.
    fn announce(
        &mut self,
        labels: &KeyedLabels,
        event: &Event<'_>,
        text: &[u8],
    ) -> (Transfer, usize) {
        let head = self.head(labels, event, text);
        let transfer = self.begin_transfer(text.len());
        let body = Body {
            command: head.into(),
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
    (!event.parameters.is_empty()).then_some(event.command.text.len() as u32)
}

impl Senders {
    /// Records an event that did not simply fit in the batch.
    #[cold]
    #[inline(never)]
    pub(super) fn record_slowly(
        &self,
        mut lane: Guard<'_, Option<Sender>>,
        labels: &KeyedLabels,
        event: Event<'_>,
    ) {
        let sender = self.open(&mut lane);
        if event.cut {
            return sender.add_start(labels, &event);
        }
        let command = event.command.text;
        let parameters = cut(event.parameters, MAX_TEXT.saturating_sub(command.len()));
        let event = &Event {
            parameters,
            ..event
        };
        let len = command.len() + parameters.len();
        let room = sender.text_room(labels, event).max(LEAST_HEAD);
        if len > room.max(UNPACED) {
            drop(lane);
            return self.queue(labels, event);
        }

        let mut joined = std::mem::take(&mut sender.scratch);
        let mut body = Body {
            command: event.command,
            parameters_at: parameters_at(event),
            ..Body::default()
        };
        if !parameters.is_empty() {
            command.clone_into(&mut joined);
            joined.extend_from_slice(parameters);
            body.command = (&joined).into();
        }
        if len <= room {
            sender.add(labels, event, body);
        } else {
            let (transfer, offset) = sender.announce(labels, event, body.command.text);
            sender.chunks(transfer, offset, &body.command.text[offset..]);
        }
        sender.scratch = joined;
    }

    fn queue(&self, labels: &KeyedLabels, event: &Event<'_>) {
        let command = event.command.text;
        // Once closed, nothing would ever empty the queue.
        let open = !self.closed.load(Ordering::Relaxed);
        let copied = open.then(|| self.long.copy([command, event.parameters]));
        let Some(text) = copied.flatten() else {
            return self.any().add_start(labels, event);
        };
        let mut sender = self.first();
        let (transfer, offset) = sender.announce(labels, event, &text);
        // While the sender is held, so that the queue is in the order of the transfers.
        self.long.waiting.lock().push_back(Waiting {
            transfer,
            text,
            offset,
        });
        drop(sender);
        self.alarm.ring();
    }

    /// Sends a millisecond's worth of chunks, if they are due. Returns when to call again, if
    /// any are left.
    pub fn send_chunks(&self) -> Option<i64> {
        let (current, due) = &mut *self.long.sending.lock();
        if current.is_none() {
            *current = self.long.waiting.lock().pop_front();
        }
        let long = current.as_mut()?;
        let now = clock::monotonic();
        if now < *due {
            return Some(*due);
        }
        let rate = self.route.config.chunk_rate;
        let rest = &long.text[long.offset..];
        let bytes = &rest[..rest.len().min(rate as usize / 1000)];
        let mut sender = self.first();
        sender.chunks(long.transfer, long.offset, bytes);
        sender.send_batch();
        drop(sender);

        // From now, not from when it was due: catching up would be a burst.
        *due = now + bytes.len() as i64 * SECOND / rate as i64;
        long.offset += bytes.len();
        if long.offset == long.text.len() {
            self.long.bytes.fetch_sub(long.offset, Ordering::Relaxed);
            *current = None;
        }
        Some(*due)
    }
}
