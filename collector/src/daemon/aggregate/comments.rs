//! The tags in the comments of a batch's texts, each read at most once.

use std::ops::Range;

use cmdstat_protocol::datagram::Tags;

use super::cache::{Cache, Hash};
use super::recognizer::{Interpretation, Rules};
use super::{Lexer, Raw, TagKeys};
use crate::normalize::{TagPlaces, TracedComment};

pub(super) struct CommentTags {
    pub keys: TagKeys,
    /// For each text that has been read: how, and where its tags are in `bytes`.
    of_texts: Vec<(Interpretation, Range<u32>)>,
    bytes: Vec<u8>,
    /// The ids of the tags in comments that differ only in their trace context.
    known: Cache<u64>,
}

impl CommentTags {
    pub fn new(keys: TagKeys) -> Self {
        Self {
            keys,
            of_texts: Vec::new(),
            bytes: Vec::new(),
            known: Cache::new(0),
        }
    }

    /// Gets ready for another batch.
    pub fn begin(&mut self) {
        self.of_texts.clear();
        self.bytes.clear();
    }

    /// Reads the tags of the text at `position`, for [`get`](Self::get). It is `None` if they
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
        let (position, interpretation) = (usize::from(position), Interpretation::of(raw, rules));
        if self.of_texts.len() <= position {
            self.of_texts.resize(position + 1, Default::default());
        }
        if self.of_texts[position].0 != interpretation {
            if places.needs_lexing() {
                lexer.spend(raw.command)?;
            }
            let start = self.bytes.len() as u32;
            (self.keys).write_comments(raw.command, rules.syntax, places, &mut self.bytes);
            self.of_texts[position] = (interpretation, start..self.bytes.len() as u32);
        }
        Some(self.of_texts[position].1.clone())
    }

    #[inline]
    fn traced<'a>(&self, raw: Raw<'a>, places: TagPlaces) -> Option<(TracedComment<'a>, Hash)> {
        let comment = TracedComment::of(raw.command, places)?;
        Some((
            comment,
            self.known.hash_of_pair(comment.before, comment.after),
        ))
    }

    /// The [`id`](Self::id) of what [`read`](Self::read) gives. As a rule it takes no reading.
    #[inline(never)]
    pub fn find_id(
        &mut self,
        position: u16,
        text @ (raw, rules, places): (Raw<'_>, Rules, TagPlaces),
        lexer: &mut Lexer,
    ) -> Option<u64> {
        let traced = self.traced(raw, places);
        if let Some(id) = traced.and_then(|(_, hash)| self.known.get(hash)) {
            return Some(id);
        }
        let range = self.read(position, text, lexer)?;
        let id = self.id(range);
        if let Some((comment, hash)) = traced
            && comment.is_sound(raw.command, rules.syntax, places)
        {
            self.known.put(hash, id);
        }
        Some(id)
    }

    /// The trace context in a text's comments, if that takes no reading. It may be empty.
    #[inline]
    pub fn known_trace<'a>(&self, raw: Raw<'a>, places: TagPlaces) -> Option<&'a str> {
        let (comment, hash) = self.traced(raw, places)?;
        str::from_utf8(self.known.get(hash).map(|_| comment.trace)?).ok()
    }

    #[inline]
    pub fn get(&self, range: Range<u32>) -> Tags<'_> {
        Tags(&self.bytes[range.start as usize..range.end as usize])
    }

    /// What those tags add to the id of an event's dimensions.
    #[inline]
    pub fn id(&self, range: Range<u32>) -> u64 {
        match range.is_empty() {
            true => 0,
            false => self.keys.read([self.get(range)]).id(),
        }
    }
}
