//! An index of the texts or labels in the current batch, so that each is written to it only once.

use crate::text_key::TextKey;

/// Set in the key of a text that was not hashed whole. Such keys can collide, so the bytes are compared.
const NEEDS_COMPARISON: u64 = 1 << 63;
const HASH_MULTIPLIER: u64 = 0x9e37_79b9_7f4a_7c15;

#[derive(Clone, Copy, Default)]
pub(super) struct IndexEntry {
    key: u64,
    /// The entry is valid only while this equals the index's generation, so that starting a new
    /// batch need not clear the table.
    generation: u32,
    /// The record's number among the datagram's texts or labels.
    pub position: u16,
    /// Where a text's bytes start in the datagram.
    offset: u16,
}

/// A direct-mapped table: forgetting an entry only means writing its record again.
pub(super) struct RecordIndex<const N: usize> {
    entries: Box<[IndexEntry; N]>,
    generation: u32,
}

impl<const N: usize> RecordIndex<N> {
    pub fn new() -> Self {
        Self {
            entries: Box::new([IndexEntry::default(); N]),
            generation: 1,
        }
    }

    pub fn clear(&mut self) {
        self.generation = self.generation.checked_add(1).unwrap_or_else(|| {
            self.entries.fill(IndexEntry::default());
            1
        });
    }

    #[inline]
    fn bucket(key: u64) -> usize {
        (key.wrapping_mul(HASH_MULTIPLIER) >> (64 - N.ilog2())) as usize
    }

    #[inline]
    pub fn find(&self, key: u64) -> Option<IndexEntry> {
        let entry = self.entries[Self::bucket(key)];
        (entry.key == key && entry.generation == self.generation).then_some(entry)
    }

    #[inline]
    pub fn insert(&mut self, key: u64, position: u16, offset: usize) {
        self.entries[Self::bucket(key)] = IndexEntry {
            key,
            generation: self.generation,
            position,
            offset: offset as u16,
        };
    }

    /// The position of `text`, whose key is `key`, in `datagram`.
    #[inline]
    pub fn find_text(&self, key: u64, text: &[u8], datagram: &[u8]) -> Option<u16> {
        let entry = self.find(key)?;
        let matches =
            key & NEEDS_COMPARISON == 0 || datagram[entry.offset.into()..].starts_with(text);
        matches.then_some(entry.position)
    }
}

/// The index of labels. As a rule an event has those that were written last.
pub(super) struct LabelsIndex {
    all: RecordIndex<128>,
    last: Option<(u64, u16)>,
}

impl LabelsIndex {
    pub fn new() -> Self {
        let all = RecordIndex::new();
        Self { all, last: None }
    }

    pub fn clear(&mut self) {
        self.all.clear();
        self.last = None;
    }

    #[inline(always)]
    pub fn find(&self, key: u64) -> Option<u16> {
        match self.last {
            Some((last, position)) if last == key => Some(position),
            _ => self.all.find(key).map(|entry| entry.position),
        }
    }

    pub fn insert(&mut self, key: u64, position: u16) {
        self.all.insert(key, position, 0);
        self.last = Some((key, position));
    }
}

/// A text's key in the index: part of its hash, if that is known, or else the text's length and
/// a hash of three samples of it, which costs the same for any length.
#[inline]
pub(super) fn index_key(text: &[u8], key: Option<TextKey>) -> u64 {
    if let Some(TextKey([_, hash])) = key {
        return hash & !NEEDS_COMPARISON;
    }
    let word = |bytes: Option<&[u8; 8]>| bytes.map(|bytes| u64::from_le_bytes(*bytes));
    let sample = match (word(text.first_chunk()), word(text.last_chunk())) {
        (Some(first), Some(last)) => {
            let middle = word(text[text.len() / 2..].first_chunk()).unwrap_or(0);
            (first ^ last.rotate_left(29)).wrapping_mul(HASH_MULTIPLIER)
                ^ middle.rotate_left(17)
                ^ last
        }
        _ => (text.iter()).fold(0, |sum, &byte| sum << 8 | u64::from(byte)),
    };
    // The length is kept whole, so texts with one key are equally long.
    NEEDS_COMPARISON | (sample ^ sample >> 32) << 32 | text.len().min(u32::MAX as usize) as u64
}
