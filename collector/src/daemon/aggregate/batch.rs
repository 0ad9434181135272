//! What aggregation takes from a source of events.

use cmdstat_protocol::datagram::{Digest, Event, Labels, Tags, Text};

use crate::model;

/// Events that share texts and labels, and name them by position. A datagram is one.
pub trait Batch {
    /// The time that the events' ends count from, in nanoseconds since 1970.
    fn base_ns(&self) -> u64;
    fn labels_len(&self) -> usize;
    /// The labels at a position, with the sender's pid where they have none of their own.
    fn labels(&self, position: u16) -> Labels<'_>;
    fn texts_len(&self) -> usize;
    /// It is empty if the source [lacks](Self::has_text) it.
    fn text(&self, position: u16) -> Text<'_>;
    fn tags_len(&self) -> usize;
    fn tags(&self, position: u16) -> Tags<'_>;
    fn events_len(&self) -> usize;
    fn event(&self, position: usize) -> Event<'_>;

    /// The event at a position, if it has no optional field but tags. The code that counts it is
    /// compiled apart, with the other fields as constants. A source need not say so of any.
    #[inline(always)]
    fn plain_event(&self, _position: usize) -> Option<Event<'_>> {
        None
    }

    /// The digest of the text at a position, if its sender named it so.
    #[inline(always)]
    fn digest(&self, _position: u16) -> Option<Digest> {
        None
    }

    /// How many texts are named so.
    fn references_len(&self) -> usize {
        0
    }

    /// Whether a text is known. One that is named by its digest may not be.
    #[inline(always)]
    fn has_text(&self, _position: u16) -> bool {
        true
    }

    /// The tags that the event itself has.
    #[inline(always)]
    fn tags_of(&self, event: &Event<'_>) -> Tags<'_> {
        (event.tags).map_or(Tags::default(), |position| self.tags(position))
    }

    #[inline(always)]
    fn raw<'a>(&'a self, event: &Event<'a>) -> Raw<'a> {
        Raw::new(self.text(event.text), event)
    }

    #[inline(always)]
    fn ended_ns(&self, event: &Event<'_>) -> u64 {
        (self.base_ns()).saturating_add_signed(event.end_us.saturating_mul(1000))
    }

    /// All that a sink is told of an event, but for its normalised text and its tags.
    #[inline]
    fn describe<'a>(&'a self, event: &Event<'a>, raw: Raw<'a>) -> model::Event<'a> {
        model::Event {
            end_ns: self.ended_ns(event),
            duration_ns: event.duration_ns,
            rows: event.rows,
            error: event.error,
            nested: event.nested,
            incomplete: !raw.whole,
            query_id: event.query_id,
            labels: self.labels(event.labels),
            raw: raw.command,
            parameters: raw.parameters,
            ..model::Event::default()
        }
    }
}

/// An event's text, as it ran.
#[derive(Clone, Copy)]
pub struct Raw<'a> {
    pub command: &'a [u8],
    /// The comment that ends the command, if that came apart from it. Only its tags count.
    pub comment: &'a [u8],
    /// Its bind parameters.
    pub parameters: &'a [u8],
    /// `command` is all of it.
    pub whole: bool,
}

impl<'a> Raw<'a> {
    /// A whole command with no parameters.
    #[inline]
    pub fn whole(command: &'a [u8]) -> Self {
        Self {
            command,
            comment: &[],
            parameters: &[],
            whole: true,
        }
    }

    /// The command with its comment. `scratch` is only memory to work in.
    #[inline]
    pub fn joined(self, scratch: &'a mut Vec<u8>) -> &'a [u8] {
        if self.comment.is_empty() {
            return self.command;
        }
        self.command.clone_into(scratch);
        scratch.extend_from_slice(self.comment);
        scratch
    }

    /// Splits a text where its event says.
    #[inline]
    pub fn new(text: Text<'a>, event: &Event<'a>) -> Self {
        let split = (event.parameters_at).and_then(|at| text.bytes.split_at_checked(at as usize));
        let (command, parameters) = split.unwrap_or((text.bytes, event.parameters));
        Self {
            command,
            comment: event.comment,
            parameters,
            whole: !text.cut || split.is_some(),
        }
    }
}
