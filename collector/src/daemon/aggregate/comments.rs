//! The tags in the comments of a batch's texts, each read at most once.

use std::ops::Range;

use cmdstat_protocol::datagram::Tags;

use super::recognizer::{Interpretation, Rules};
use super::{Lexer, Raw, TagKeys};
use crate::normalize::TagPlaces;

pub(super) struct CommentTags {
    pub keys: TagKeys,
    /// For each text that has been read: how, and where its tags are in `bytes`.
    of_texts: Vec<(Interpretation, Range<u32>)>,
    bytes: Vec<u8>,
}

impl CommentTags {
    pub fn new(keys: TagKeys) -> Self {
        Self {
            keys,
            of_texts: Vec::new(),
            bytes: Vec::new(),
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
