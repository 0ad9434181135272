//! Takes a batch's events to their slots.
//!
//! All events go through each step before the next. A step begins to fetch what the next one reads,
//! so the processor waits for those cache lines together. Each step is a function of its own, whose
//! few values stay in registers.

use cmdstat_protocol::datagram::{Digest, Event};

use super::comments::TagSummary;
use super::recognizer::{Identity, Interpretation};
use super::record::Placement;
use super::shortcuts::{EventKey, Shortcut, Target};
use super::{Aggregator, Batch, EventSink};
use crate::model::{CommandId, Dimensions, Group};

/// A histogram is fetched so many events before it is needed, and its slot twice as many.
const AHEAD: usize = 12;

impl Aggregator {
    /// Counts the events of a batch, but for those whose texts come in chunks or are lacking.
    pub fn count(&mut self, batch: &impl Batch, sink: &mut impl EventSink) {
        self.begin(batch);
        if batch.references_len() < batch.texts_len() {
            self.recognize_texts(batch);
        }
        self.find_keys(batch);
        self.find_targets();
        let (needs_texts, mut position) = (self.keep_literals || sink.is_on(), 0);
        while position < batch.events_len() {
            if !needs_texts && batch.plain_event(position).is_some() {
                position = self.count_plain_events(batch, position);
            }
            if position < batch.events_len() {
                self.count_event(batch, position, needs_texts, sink);
                position += 1;
            }
        }
    }

    /// Looks up the texts that came whole.
    #[inline(never)]
    fn recognize_texts(&mut self, batch: &impl Batch) {
        for position in 0..batch.events_len() {
            match batch.plain_event(position) {
                Some(event) => self.expect(&event),
                None => self.expect(&batch.event(position)),
            }
        }
        (self.recognizer).look_up(batch, &mut self.comments, &mut self.lexer);
    }

    #[inline(always)]
    fn expect(&mut self, event: &Event<'_>) {
        if event.transfer.is_none() {
            let rules = self.origins[usize::from(event.labels)].rules;
            (self.recognizer).expect(event.text, Interpretation::of(event, rules));
        }
    }

    #[inline(never)]
    fn find_keys(&mut self, batch: &impl Batch) {
        let mut lookups = std::mem::take(&mut self.lookups);
        lookups.clear();
        lookups.extend((0..batch.events_len()).map(|position| {
            let key = match batch.plain_event(position) {
                Some(event) => self.key(batch, &event, TagSummary::default()),
                None => self.key_of_any(batch, position),
            };
            self.slab.shortcuts.prefetch(key);
            Shortcut::to_nowhere(key)
        }));
        self.lookups = lookups;
    }

    #[inline(never)]
    fn key_of_any(&mut self, batch: &impl Batch, position: usize) -> EventKey {
        let event = batch.event(position);
        let comment = self.own_comment(&event);
        self.key(batch, &event, comment)
    }

    /// The tags in an event's own comment.
    #[inline(always)]
    pub(super) fn own_comment(&mut self, event: &Event<'_>) -> TagSummary {
        match event.comment {
            [] => TagSummary::default(),
            comment => self.comments.recognize_own(comment).0,
        }
    }

    /// Returns the default key for an event whose text has yet to be normalised.
    #[inline(always)]
    fn key(&self, batch: &impl Batch, event: &Event<'_>, comment: TagSummary) -> EventKey {
        let text = batch.digest(event.text).map(Digest::halves).or_else(|| {
            let rules = self.origins[usize::from(event.labels)].rules;
            (self.recognizer).identity(event.text, Interpretation::of(event, rules))
        });
        match text {
            Some(text) => self.key_with(text, event, comment),
            None => EventKey::default(),
        }
    }

    #[inline(always)]
    fn key_with(&self, [low, high]: Identity, event: &Event<'_>, comment: TagSummary) -> EventKey {
        let origin = &self.origins[usize::from(event.labels)];
        let [of_labels, of_rules] = origin.context;
        let of_rules = of_rules.rotate_left(event.nested.into());
        let text = [low, high ^ comment.0];
        EventKey::new(text, [of_labels ^ self.own_details_id(event), of_rules])
    }

    /// What an event's own tags and its plan add to the id of its dimensions.
    #[inline(always)]
    pub(super) fn own_details_id(&self, event: &Event<'_>) -> u64 {
        let tags_id = event.tags.map_or(0, |tags| self.tag_ids[usize::from(tags)]);
        tags_id ^ event.plan.map_or(0, Dimensions::hash_of_plan)
    }

    #[inline(never)]
    fn find_targets(&mut self) {
        for lookup in &mut self.lookups {
            lookup.target = self.slab.shortcuts.get(lookup.key);
        }
        let first = self.lookups.iter().map(|lookup| lookup.target.slot());
        (first.clone().take(2 * AHEAD)).for_each(|slot| self.slab.prefetch(slot));
        (first.take(AHEAD)).for_each(|slot| self.slab.prefetch_histogram(slot));
    }

    /// Begins to fetch what the events after this one will need.
    #[inline(always)]
    fn prefetch_after(&self, position: usize) {
        if let Some(lookup) = self.lookups.get(position + 2 * AHEAD) {
            self.slab.prefetch(lookup.target.slot());
        }
        if let Some(lookup) = self.lookups.get(position + AHEAD) {
            self.slab.prefetch_histogram(lookup.target.slot());
        }
    }

    /// Counts the events from `start` on, up to the first that takes more than adding its numbers to
    /// a known slot. Returns the position of that one.
    #[inline(never)]
    fn count_plain_events(&mut self, batch: &impl Batch, start: usize) -> usize {
        for position in start..self.lookups.len() {
            let Some(event) = batch.plain_event(position) else {
                return position;
            };
            self.prefetch_after(position);
            let target = self.lookups[position].target;
            let pid = self.origins[usize::from(event.labels)].pid;
            let may_have_trace = target.comments().has_trace() | self.has_traces;
            // The slowest event's trace context is kept, and that of an earlier one must go.
            let needs_no_text = |group: &Group| {
                let has_texts = may_have_trace | group.stats.any_extras().is_some();
                !(has_texts && group.stats.is_slowest(event.duration_ns))
            };
            let Some(Group { stats, .. }) = self.slab.activate_if(target.slot(), needs_no_text)
            else {
                return position;
            };
            stats.record(event.duration_ns, event.rows, batch.ended_ns(&event), pid);
            if let grown @ 1.. = stats.histogram.record(event.duration_ns) {
                self.slab.figure_bytes += grown;
            }
        }
        self.lookups.len()
    }

    /// Counts any event.
    #[inline(always)]
    fn count_event(
        &mut self,
        batch: &impl Batch,
        position: usize,
        needs_texts: bool,
        sink: &mut impl EventSink,
    ) {
        self.prefetch_after(position);
        let (event, Shortcut { key, mut target }) = (batch.event(position), self.lookups[position]);
        if event.transfer.is_some() {
            return;
        }
        if target == Target::NONE {
            // An earlier event of the batch may have opened the way.
            target = self.slab.shortcuts.get(key);
        }
        let known = match self.slab.command_id(target.slot()) {
            Some(command) => Some(Placement {
                slot: target.slot(),
                fingerprint: command.fingerprint,
                comments: target.comments(),
            }),
            None => self.open_by_ids(batch, event, key),
        };
        if (needs_texts || known.is_none()) && !batch.has_text(event.text) {
            return self.lacking_text.push(position);
        }
        let placement = known.unwrap_or_else(|| self.open_with_shortcut(batch, event, key));
        self.count_in_slot(batch, &event, || batch.raw(&event), placement, sink);
    }

    /// Finds or opens the slot of a command and a set of dimensions that the slab has both, as it does
    /// for a known statement under a known route. That takes no look at a text or a tag.
    #[inline(never)]
    fn open_by_ids(
        &mut self,
        batch: &impl Batch,
        event: Event<'_>,
        key: EventKey,
    ) -> Option<Placement> {
        let origin = &self.origins[usize::from(event.labels)];
        let known = (self.recognizer).recall_digest(batch.digest(event.text)?, origin.rules);
        // The tags in a comment would have to be weighed against the event's own.
        let known = known
            .filter(|known| known.comments().places().is_empty() && event.comment.is_empty())?;
        let (fingerprint, nested) = (known.fingerprint, event.nested);
        let command = CommandId {
            fingerprint,
            nested,
        };
        let slot =
            (self.slab).find_or_pair(command, origin.dimensions ^ self.own_details_id(&event))?;
        self.slab.add_shortcut(key, slot, known.comments());
        Some(Placement {
            slot,
            fingerprint,
            comments: known.comments(),
        })
    }

    /// Only a key that was known before its text was read gets a shortcut, and so none of a text that
    /// comes once.
    #[inline(never)]
    fn open_with_shortcut(
        &mut self,
        batch: &impl Batch,
        event: Event<'_>,
        key: EventKey,
    ) -> Placement {
        let placement = self.open(batch, &event, batch.raw(&event));
        let text = batch.digest(event.text).map(Digest::halves);
        let text = text.or_else(|| self.recognizer.sound_identity(event.text));
        let comment = self.own_comment(&event);
        if text.is_some_and(|text| self.key_with(text, &event, comment) == key) {
            (self.slab).add_shortcut(key, placement.slot, placement.comments);
        }
        placement
    }
}
