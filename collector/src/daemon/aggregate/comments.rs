//! The tags in the comments of a batch's texts, each read at most once, and in those that come with events.

use std::ops::Range;

use cmdstat_protocol::Syntax;
use cmdstat_protocol::datagram::Tags;

use super::cache::{Cache, Hash};
use super::recognizer::Rules;
use super::tags::TagValues;
use super::{Lexer, Raw, TagKeys};
use crate::model::Dimensions;
use crate::normalize::{EndComments, TagPlaces, TracedComment};

/// Where a text's comments have tags, and whether a trace context is among them.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct CommentFacts(u8);

impl CommentFacts {
    /// They fit the spare bits of an id.
    pub const BITS: u32 = Dimensions::SPARE_BITS.count_ones();
    const HAS_TRACE: u8 = 1 << (Self::BITS - 1);

    /// From the lowest bits of a number.
    #[inline(always)]
    pub fn from_bits(bits: u64) -> Self {
        Self((bits & Dimensions::SPARE_BITS) as u8)
    }

    #[inline(always)]
    pub fn bits(self) -> u64 {
        self.0.into()
    }

    #[inline(always)]
    pub fn places(self) -> TagPlaces {
        TagPlaces(self.0 & !Self::HAS_TRACE)
    }

    #[inline(always)]
    pub fn has_trace(self) -> bool {
        self.0 & Self::HAS_TRACE != 0
    }
}

/// The id of the tags in a text's comments, with its [`CommentFacts`] in the spare bits.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct TagSummary(pub u64);

/// A comment's tags, and where its trace context is, if that was found without reading them.
pub(super) type Recognized = (TagSummary, Option<Range<u16>>);

/// The rules by which a text was read, the length of its command, and the places that were looked at.
type Reading = (Rules, usize, TagPlaces);

pub(super) struct CommentTags {
    pub keys: TagKeys,
    /// For each text that has been read: how, and where its tags are in `bytes`.
    of_texts: Vec<(Reading, Range<u32>)>,
    bytes: Vec<u8>,
    /// The tags of the last event's own comment.
    of_event: Vec<u8>,
    /// The tags of comments that differ only in their trace context.
    known: Cache<TagSummary>,
}

impl CommentTags {
    pub fn new(keys: TagKeys) -> Self {
        Self {
            keys,
            of_texts: Vec::new(),
            bytes: Vec::new(),
            of_event: Vec::new(),
            known: Cache::new(0),
        }
    }

    /// Gets ready for another batch.
    pub fn begin(&mut self) {
        self.of_texts.clear();
        self.bytes.clear();
    }

    /// Reads the tags of the text at `position`, for [`with_own`](Self::with_own). It is `None` if they
    /// take lexing, and the lexer's budget is spent.
    #[inline]
    pub fn read(
        &mut self,
        position: u16,
        (raw, rules, places): (Raw<'_>, Rules, TagPlaces),
        lexer: &mut Lexer,
    ) -> Option<Range<u32>> {
        if places.is_empty() {
            return Some(0..0);
        }
        let (position, reading) = (usize::from(position), (rules, raw.command.len(), places));
        if self.of_texts.len() <= position {
            self.of_texts.resize(position + 1, Default::default());
        }
        if self.of_texts[position].0 != reading {
            if places.needs_lexing() {
                lexer.spend(raw.command)?;
            }
            let start = self.bytes.len() as u32;
            (self.keys).write_comments(raw.command, rules.syntax(), places, &mut self.bytes);
            self.of_texts[position] = (reading, start..self.bytes.len() as u32);
        }
        Some(self.of_texts[position].1.clone())
    }

    /// The [`summary`](Self::summary) of what [`read`](Self::read) gives, which as a rule takes no
    /// reading.
    #[inline(never)]
    pub fn recognize(
        &mut self,
        position: u16,
        text @ (raw, rules, places): (Raw<'_>, Rules, TagPlaces),
        ends: EndComments<'_>,
        lexer: &mut Lexer,
    ) -> Option<Recognized> {
        let traced = TracedComment::of(ends, places).map(|comment| self.hashed(comment, places));
        if let Some(known) = traced.and_then(|traced| self.recall(traced, raw.command)) {
            return Some(known);
        }
        let range = self.read(position, text, lexer)?;
        let summary = self.summary(range, places);
        if let Some((comment, hash)) = traced
            && comment.is_sound(raw.command, rules.syntax(), places)
        {
            self.known.put(hash, summary);
        }
        Some((summary, None))
    }

    /// The same for a comment that came with its event.
    #[inline(never)]
    pub fn recognize_own(&mut self, comment: &[u8]) -> Recognized {
        // No comment of a text is known under these places.
        let (traced, hash) = self.hashed(TracedComment::new(comment), TagPlaces::default());
        self.recall((traced, hash), comment).unwrap_or_else(|| {
            let places = TagPlaces::of_ends(EndComments::of(comment));
            let summary = TagSummary(self.with_own(0..0, comment, Tags::default()).id());
            if traced.is_sound(comment, Syntax::default(), places) {
                self.known.put(hash, summary);
            }
            (summary, None)
        })
    }

    #[inline(always)]
    fn hashed<'a>(
        &self,
        comment: TracedComment<'a>,
        places: TagPlaces,
    ) -> (TracedComment<'a>, Hash) {
        let pieces = [comment.before, comment.after];
        (comment, self.known.hash_of_pair(pieces, places.0.into()))
    }

    /// What is known of a comment that lies in `raw`.
    #[inline(always)]
    fn recall(&self, (comment, hash): (TracedComment<'_>, Hash), raw: &[u8]) -> Option<Recognized> {
        let start = (comment.trace.first()).and_then(|first| raw.element_offset(first));
        let trace = start.map(|start| start as u16..(start + comment.trace.len()) as u16);
        Some((self.known.get(hash)?, trace))
    }

    /// All tags of an event: those that [`read`](Self::read) has given for its text, then those of its
    /// own comment, and then its own.
    #[inline]
    pub fn with_own<'a>(
        &'a mut self,
        of_text: Range<u32>,
        comment: &[u8],
        own: Tags<'a>,
    ) -> TagValues<'a> {
        self.of_event.clear();
        self.keys.write_own_comment(comment, &mut self.of_event);
        self.keys
            .read([self.get(of_text), Tags(&self.of_event), own])
    }

    #[inline]
    fn get(&self, range: Range<u32>) -> Tags<'_> {
        Tags(&self.bytes[range.start as usize..range.end as usize])
    }

    /// Of what [`read`](Self::read) has given for a text with tags in these places.
    #[inline]
    pub fn summary(&self, range: Range<u32>, places: TagPlaces) -> TagSummary {
        if range.is_empty() {
            return TagSummary(places.0.into());
        }
        let tags = self.keys.read([self.get(range)]);
        let facts = places.0 | (u8::from(tags.has_trace()) * CommentFacts::HAS_TRACE);
        TagSummary(tags.id() | u64::from(facts))
    }
}
