//! Events that name their text by its digest, and the definitions of those texts.

use cmdstat_protocol::datagram::{Definition, Digest};

use super::{EventText, Sender};
use crate::Event;
use crate::labels::KeyedLabels;
use crate::send::record_index::index_key;
use crate::sys::clock;
use crate::text_key::TextKey;

impl Sender {
    /// Adds the event to the batch, if that takes no send and no definition. `key` is that of its
    /// command, from the dictionary.
    #[inline(always)]
    pub(in crate::send) fn try_add(
        &mut self,
        labels: &KeyedLabels,
        event: &Event<'_>,
        key: Option<TextKey>,
    ) -> bool {
        let Some(kept) = key.and_then(|key| self.dictionary.get(key)) else {
            return self.try_add_whole(labels, event, key);
        };
        if Self::size_with_reference(labels, event) > self.encoder.room() {
            return false;
        }
        if !kept.is_in(self.batch) {
            // Before a batch's first event, the time of the last send may be long past.
            if kept.needs_definition(self.base) || self.events == 0 {
                return false;
            }
            kept.place(self.batch, self.encoder.reference(&kept.digest), false);
        }
        let position = kept.count_event();
        self.write_event(
            labels,
            event,
            position,
            &EventText::default(),
            event.parameters,
        );
        true
    }

    #[inline(always)]
    fn try_add_whole(
        &mut self,
        labels: &KeyedLabels,
        event: &Event<'_>,
        key: Option<TextKey>,
    ) -> bool {
        let bytes = event.command.text;
        let is_kept_now = key.is_some_and(|key| {
            let is_in_batch = self.texts.find(index_key(bytes, Some(key))).is_some();
            !is_in_batch && self.dictionary.sight(key, bytes)
        });
        let body = EventText {
            bytes,
            key,
            ..EventText::default()
        };
        !is_kept_now && event.parameters.is_empty() && self.append(labels, event, body, false)
    }

    /// The most bytes that the event takes with a reference in place of its text.
    #[inline(always)]
    fn size_with_reference(labels: &KeyedLabels, event: &Event<'_>) -> usize {
        Self::overhead(event) + labels.size + Digest::REFERENCE_LEN + event.parameters.len()
    }

    /// Adds the event with a reference, after a definition if one is due. Returns false, and adds
    /// nothing, if its text is not kept or no datagram could hold it with its parameters.
    pub(in crate::send) fn add_with_reference(
        &mut self,
        labels: &KeyedLabels,
        event: &Event<'_>,
        key: TextKey,
    ) -> bool {
        let (size, capacity) = (
            Self::size_with_reference(labels, event),
            self.encoder.capacity(),
        );
        let Some(kept) = self.dictionary.get(key).filter(|_| size <= capacity) else {
            return false;
        };
        let (now, digest, text) = (clock::coarse(), kept.digest, event.command.text);
        let stays_in_batch = kept.is_in(self.batch) && size <= self.encoder.room();
        let define = !stays_in_batch && kept.needs_definition(now);
        let size_with_definition = size + Definition::OVERHEAD + text.len();
        let together = define && size_with_definition <= capacity;
        if define {
            kept.refreshed(now);
            if together && size_with_definition > self.encoder.room() {
                self.send_full();
            }
            self.define(digest, text);
        }
        if size > self.encoder.room() {
            self.send_full();
        }
        let kept = self.dictionary.get(key).expect("a send forgets no text");
        if !kept.is_in(self.batch) {
            kept.place(self.batch, self.encoder.reference(&digest), together);
        }
        let position = kept.count_event();
        self.write_event(
            labels,
            event,
            position,
            &EventText::default(),
            event.parameters,
        );
        true
    }

    /// Adds a definition, over as many datagrams as it takes.
    fn define(&mut self, digest: Digest, text: &[u8]) {
        self.add_in_pieces(text, Definition::OVERHEAD, |encoder, offset, bytes| {
            encoder.definition(&Definition {
                digest,
                len: text.len() as u16,
                offset: offset as u16,
                is_outline: false,
                bytes,
            });
        });
    }

    /// Adds definitions that are due, until they pass `limit` bytes. Returns their bytes.
    pub(in crate::send) fn resend(&mut self, limit: usize) -> usize {
        let mut added = 0;
        while added < limit
            && let Some(key) = self.dictionary.due.pop()
        {
            let now = clock::monotonic();
            let Some(kept) = self.dictionary.get(key).filter(|kept| kept.is_due(now)) else {
                continue;
            };
            kept.resent(now);
            let (digest, text) = (kept.digest, std::mem::take(&mut kept.bytes));
            // A text that is split is lost with either datagram.
            let size = Definition::OVERHEAD + text.len();
            if size > self.encoder.room() && size <= self.encoder.capacity() {
                self.send_full();
            }
            self.define(digest, &text);
            added += size;
            self.dictionary
                .get(key)
                .expect("a send forgets no text")
                .bytes = text;
        }
        added
    }
}
