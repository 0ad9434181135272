//! Events that name their text by its digest, and the definitions of texts and outlines.

use cmdstat_protocol::datagram::{Definition, Digest};

use super::{EventText, Sender};
use crate::labels::KeyedLabels;
use crate::send::record_index::index_key;
use crate::send::text_table::Guess;
use crate::send::trace_comment;
use crate::sys::clock;
use crate::text_key::TextKey;
use crate::{Event, Plan};

impl Sender {
    /// Adds the event to the batch, if that takes no send and no definition. `key` is that of its
    /// statement, from the dictionary.
    #[inline(always)]
    pub(in crate::send) fn try_add(
        &mut self,
        labels: &KeyedLabels,
        event: &Event<'_>,
        (key, guess): (Option<TextKey>, Guess),
    ) -> bool {
        let Some(kept) = key.and_then(|key| self.dictionary.get_guessed(key, guess)) else {
            return self.try_add_whole(labels, event, key);
        };
        let new_labels = self.labels.find(labels.key).map_or(labels.size, |_| 0);
        let is_new = !kept.is_in(self.batch);
        // Before a batch's first event, the time of the last send may be long past.
        if (Self::size_with_reference(event) + new_labels > self.encoder.room())
            | is_new & (kept.needs_definition(self.base) | (self.events == 0))
        {
            return false;
        }
        // A branch on `is_new` would often be mispredicted, and only after the wait for `kept`.
        let next = self.encoder.reference_if(is_new, &kept.digest);
        kept.place_if(is_new, self.batch, next);
        let position = kept.count_event();
        self.write_event(labels, event, position, None);
        true
    }

    #[inline(always)]
    fn try_add_whole(
        &mut self,
        labels: &KeyedLabels,
        event: &Event<'_>,
        key: Option<TextKey>,
    ) -> bool {
        // Asked only now, since a look at a text's end would hold up those that are kept.
        if event.comment_len == 0 && trace_comment::len_in(event, labels) > 0 {
            return false;
        }
        let is_kept_now = key.is_some_and(|key| match event.comment_len {
            0 => self.sight(key, event.command.text()),
            _ => self.sight_traced(key, event.statement().text()),
        });
        let body = EventText {
            bytes: event.command.text(),
            key: key.filter(|_| event.comment_len == 0),
            ..EventText::default()
        };
        !is_kept_now && event.parameters.is_empty() && self.append(labels, event, body, false)
    }

    /// Counts a use of a text that is not kept, once for each batch. Returns whether it is kept now.
    #[inline(always)]
    pub(super) fn sight(&mut self, key: TextKey, text: &[u8]) -> bool {
        let is_in_batch = self.texts.find(index_key(text, Some(key))).is_some();
        !is_in_batch && self.dictionary.sight(key, text)
    }

    /// The same for a statement that is in no batch without its comment.
    fn sight_traced(&mut self, key: TextKey, statement: &[u8]) -> bool {
        // No text has this key, so the entry is only a mark.
        let mark = index_key(statement, Some(key)) ^ 1;
        let is_in_batch = self.texts.find(mark).is_some();
        self.texts.insert(mark, 0, 0);
        !is_in_batch && self.dictionary.sight(key, statement)
    }

    /// The most bytes that the event takes with a reference in place of its text, without its labels.
    #[inline(always)]
    fn size_with_reference(event: &Event<'_>) -> usize {
        let field = |len: usize| if len == 0 { 0 } else { 3 + len };
        let texts = field(event.parameters.len()) + field(event.comment_len);
        Self::fields_size(event) + Digest::REFERENCE_LEN + texts
    }

    /// Adds the event with a reference, after a definition if one is due. Returns false, and adds
    /// nothing, if its text is not kept or no datagram could hold it with its parameters.
    pub(in crate::send) fn add_with_reference(
        &mut self,
        labels: &KeyedLabels,
        event: &Event<'_>,
        key: TextKey,
    ) -> bool {
        let size = Self::size_with_reference(event) + labels.size;
        if size > self.encoder.capacity() {
            return false;
        }
        let Some(position) = self.reference(key, event.statement().text(), size) else {
            return false;
        };
        self.write_event(labels, event, position, None);
        true
    }

    /// Adds a reference to a text, after a definition if one is due, in a batch that has room for
    /// `size` bytes with it. Returns its position, or `None` if the text is not kept.
    pub(super) fn reference(&mut self, key: TextKey, text: &[u8], size: usize) -> Option<u16> {
        let kept = self.dictionary.get(key)?;
        let (now, digest) = (clock::coarse(), kept.digest);
        let stays_in_batch = kept.is_in(self.batch) && size <= self.encoder.room();
        let define = !stays_in_batch && kept.needs_definition(now);
        let size_with_definition = size + Definition::OVERHEAD + text.len();
        let together = define && size_with_definition <= self.encoder.capacity();
        if define {
            kept.refreshed(now);
            if together && size_with_definition > self.encoder.room() {
                self.send_full();
            }
            self.define(digest, text, false);
        }
        if size > self.encoder.room() {
            self.send_full();
        }
        let kept = self.dictionary.get(key).expect("a send forgets no text");
        if !kept.is_in(self.batch) {
            kept.place(self.batch, self.encoder.reference(&digest), together);
        }
        Some(kept.count_event())
    }

    /// Notes that the next record names this plan, and defines its outline if that is due.
    #[inline(always)]
    pub(in crate::send) fn use_plan(&mut self, plan: Option<&Plan>) {
        if let Some(plan) = plan {
            self.use_outline(plan);
        }
    }

    /// An outline outlives the event that brought it, so it is owed further definitions even if
    /// they share a datagram.
    #[inline(never)]
    fn use_outline(&mut self, plan: &Plan) {
        // Before a batch's first event, the time of the last send may be long past.
        let now = if self.events == 0 {
            clock::coarse()
        } else {
            self.base
        };
        match self.dictionary.outline(plan.key) {
            Some(kept) if kept.is_in(self.batch) || !kept.needs_definition(now) => {
                kept.count_event();
            }
            _ => self.define_outline(plan),
        }
    }

    #[cold]
    fn define_outline(&mut self, plan: &Plan) {
        if self.dictionary.outline(plan.key).is_none() && !self.dictionary.keep_outline(plan) {
            // With no room to keep it, it goes with every batch that names it.
            let key = index_key(&plan.outline, Some(plan.key));
            if self.texts.find(key).is_none() {
                self.define_unsplit(plan.digest, &plan.outline, true);
                self.texts.insert(key, 0, 0);
            }
            return;
        }
        self.define_unsplit(plan.digest, &plan.outline, true);
        let kept = self.dictionary.outline(plan.key).expect("it is kept");
        kept.refreshed(clock::coarse());
        kept.place(self.batch, 0, false);
        kept.count_event();
    }

    /// Adds a definition, over as many datagrams as it takes.
    fn define(&mut self, digest: Digest, text: &[u8], is_outline: bool) {
        self.add_in_pieces(text, Definition::OVERHEAD, |encoder, offset, bytes| {
            encoder.definition(&Definition {
                digest,
                len: text.len() as u16,
                offset: offset as u16,
                is_outline,
                bytes,
            });
        });
    }

    /// Adds a definition in one datagram if it fits in one, since a split text is lost if any of
    /// its datagrams is.
    fn define_unsplit(&mut self, digest: Digest, text: &[u8], is_outline: bool) {
        let size = Definition::OVERHEAD + text.len();
        if size > self.encoder.room() && size <= self.encoder.capacity() {
            self.send_full();
        }
        self.define(digest, text, is_outline);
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
            let (digest, is_outline) = (kept.digest, kept.is_outline);
            let text = std::mem::take(self.dictionary.bytes(key).expect("it is kept"));
            self.define_unsplit(digest, &text, is_outline);
            added += Definition::OVERHEAD + text.len();
            *self.dictionary.bytes(key).expect("a send forgets no text") = text;
        }
        added
    }
}
