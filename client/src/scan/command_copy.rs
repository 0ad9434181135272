//! A copy of a command and its tags, for a slot or an owned timer.

use cmdstat_protocol::datagram::{
    MAX_DEFINED, MAX_TAG_KEY, MAX_TAG_VALUE, MAX_TAGS, MAX_TEXT, Tags, cut,
};

use crate::Command;
use crate::text_key::TextKey;

/// Of a command that is too long to be reported whole, this much is copied.
const MAX_CUT_TEXT: usize = 8192;
/// The buffer's capacity starts at this and grows by it, so ordinary commands never allocate.
const CAPACITY_STEP: usize = 1024;
/// An idle backend keeps a buffer of up to this size.
const MAX_IDLE_CAPACITY: usize = MAX_CUT_TEXT + CAPACITY_STEP;

#[derive(Default)]
pub(crate) struct CommandCopy {
    /// The text, and then the tags as the body of their record.
    bytes: Vec<u8>,
    text_len: usize,
    /// The key of the text, if it is the whole of a prepared one.
    prepared: Option<TextKey>,
    pub cut: bool,
    /// The host gave it as the last command of an idle backend.
    pub shows_when_idle: bool,
}

impl CommandCopy {
    pub fn with_buffer() -> Self {
        Self {
            bytes: Vec::with_capacity(CAPACITY_STEP),
            ..Self::default()
        }
    }

    /// A copy that gives the same event as the original, in one allocation.
    pub fn whole(command: Command<'_>, tags: &[(&str, &str)]) -> Self {
        // One byte more than can be sent, so that the sender still sees that a text is too long.
        let text = &command.text()[..command.text().len().min(MAX_TEXT + 1)];
        let mut copy = Self {
            bytes: Vec::with_capacity(text.len() + Tags::size(tags)),
            text_len: text.len(),
            prepared: command.key().copied(),
            ..Self::default()
        };
        copy.bytes.extend_from_slice(text);
        copy.push_tags(tags);
        copy
    }

    #[inline]
    pub fn set(&mut self, command: Command<'_>, tags: &[(&str, &str)]) {
        (self.cut, self.shows_when_idle) = (command.text().len() > MAX_DEFINED, false);
        if command.key().is_none() || command.key() != self.prepared.as_ref() {
            let text = match self.cut {
                true => cut(command.text(), MAX_CUT_TEXT),
                false => command.text(),
            };
            self.bytes.clear();
            self.reserve(text.len());
            self.bytes.extend_from_slice(text);
            self.text_len = text.len();
            self.prepared = command.key().filter(|_| !self.cut).copied();
        }
        self.bytes.truncate(self.text_len);
        if !tags.is_empty() {
            self.add_tags(tags);
        }
    }

    #[inline]
    fn reserve(&mut self, more: usize) {
        let len = self.bytes.len();
        (self.bytes).reserve_exact((len + more).next_multiple_of(CAPACITY_STEP) - len);
    }

    fn add_tags(&mut self, tags: &[(&str, &str)]) {
        self.reserve(Tags::size(tags));
        self.push_tags(tags);
    }

    #[inline]
    fn push_tags(&mut self, tags: &[(&str, &str)]) {
        for (key, value) in tags.iter().take(MAX_TAGS) {
            for (text, limit) in [(key, MAX_TAG_KEY), (value, MAX_TAG_VALUE)] {
                let text = cut(text.as_bytes(), limit);
                self.bytes.push(text.len() as u8);
                self.bytes.extend_from_slice(text);
            }
        }
    }

    pub fn command(&self) -> Command<'_> {
        Command::with_key(&self.bytes[..self.text_len], self.prepared.as_ref())
    }

    /// The tags, and how many there are.
    pub fn tags(&self) -> ([(&str, &str); MAX_TAGS], usize) {
        let string = |bytes| str::from_utf8(bytes).unwrap_or_default();
        let (mut tags, mut len) = ([("", ""); MAX_TAGS], 0);
        for (tag, (key, value)) in tags.iter_mut().zip(Tags(&self.bytes[self.text_len..])) {
            *tag = (string(key), string(value));
            len += 1;
        }
        (tags, len)
    }

    /// Forgets a long command that an idle backend does not show.
    pub fn shrink(&mut self) {
        if self.bytes.capacity() > MAX_IDLE_CAPACITY && !self.shows_when_idle {
            *self = Self::with_buffer();
        }
    }
}
