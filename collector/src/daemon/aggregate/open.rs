//! Finds or opens the slot of an event whose text is new, or was not seen with these dimensions.

use std::sync::Arc;

use cmdstat_protocol::datagram::{Event, Labels};

use super::recognizer::KnownText;
use super::record::Placement;
use super::slab::{NO_SLOT, Newcomer};
use super::tags::TagValues;
use super::{Aggregator, Batch, Raw, lexer};
use crate::model::{CommandId, Dimensions, GroupKey};
use crate::sys::clock::MILLISECOND;

/// An event this slow gets a slot in a slab that is too full for other new groups.
const SLOW: u64 = 100 * MILLISECOND;

/// What decides an event's group, beside its command.
pub(super) struct Scope<'a> {
    pub labels: Labels<'a>,
    /// The id of the dimensions that the labels give.
    pub labels_id: u64,
    pub tags: TagValues<'a>,
    pub plan: Option<u64>,
    pub duration_ns: u64,
}

impl Scope<'_> {
    pub fn newcomer(
        &self,
        command: CommandId,
    ) -> Newcomer<impl Iterator<Item = (crate::model::Dimension, impl AsRef<str>)> + Clone> {
        let id = self.labels_id ^ self.tags.id() ^ self.plan.map_or(0, Dimensions::hash_of_plan);
        Newcomer {
            key: GroupKey::new(command, id),
            values: self.tags.dimensions(self.labels, self.plan),
            is_slow: self.duration_ns >= SLOW,
        }
    }
}

impl Aggregator {
    #[inline(never)]
    pub(super) fn open(
        &mut self,
        batch: &impl Batch,
        event: &Event<'_>,
        raw: Raw<'_>,
    ) -> Placement {
        let rules = self.origins[usize::from(event.labels)].rules;
        let recalled = (self.recognizer).recall(
            batch,
            event,
            (raw, rules),
            &mut self.comments,
            &mut self.lexer,
        );
        let found = recalled
            .and_then(|known| Some((known, self.find_or_open(batch, event, raw, known)?)))
            .or_else(|| self.normalize_and_open(batch, event, raw));
        self.over_budget += u64::from(found.is_none() && !self.is_sampling);
        let (known, slot) = found.unwrap_or((KnownText::default(), NO_SLOT));
        Placement {
            slot,
            fingerprint: known.fingerprint,
            comments: known.comments(),
        }
    }

    /// It is `None` if the command's normalised text is not at hand.
    fn find_or_open(
        &mut self,
        batch: &impl Batch,
        event: &Event<'_>,
        raw: Raw<'_>,
        known: KnownText,
    ) -> Option<u32> {
        let origin = self.origins[usize::from(event.labels)];
        let text = (raw, origin.rules, known.comments().places());
        let comments = self.comments.read(event.text, text, &mut self.lexer)?;
        let scope = Scope {
            labels: batch.labels(event.labels),
            labels_id: origin.dimensions,
            tags: (self.comments).with_own(comments, event.comment, batch.tags_of(event)),
            plan: event.plan,
            duration_ns: event.duration_ns,
        };
        let (fingerprint, nested) = (known.fingerprint, event.nested);
        let id = CommandId {
            fingerprint,
            nested,
        };
        self.slab.find_or_open(scope.newcomer(id), || {
            let found = self
                .lexer
                .last()
                .filter(|found| found.fingerprint == fingerprint)?;
            Some(Arc::new(lexer::command(found, nested, raw.whole)))
        })
    }

    /// It is `None` if the batch's budget for normalising is spent.
    fn normalize_and_open(
        &mut self,
        batch: &impl Batch,
        event: &Event<'_>,
        raw: Raw<'_>,
    ) -> Option<(KnownText, u32)> {
        let rules = self.origins[usize::from(event.labels)].rules;
        let found = self
            .lexer
            .normalize(raw.command, rules.syntax(), raw.whole)?;
        let (fingerprint, places) = (found.fingerprint, found.tagged);
        let comments = (self.comments).read(event.text, (raw, rules, places), &mut self.lexer)?;
        let tags = self.comments.summary(comments, places);
        let known = KnownText { fingerprint, tags };
        let slot = self.find_or_open(batch, event, raw, known)?;
        (self.recognizer).learn(batch, (event.text, raw.command), known, &mut self.lexer);
        Some((known, slot))
    }
}
