//! Remembers what the datagram in the making holds already, so that it is written once.

use crate::Command;

/// Marks the key of a text that is not prepared, which must be compared to be sure.
const UNSURE: u64 = 1 << 63;
const MIX: u64 = 0x9e37_79b9_7f4a_7c15;

#[derive(Clone, Copy, Default)]
pub(super) struct Entry {
    key: u64,
    /// The entry holds for this datagram only, which saves clearing the table.
    stamp: u32,
    /// Among the datagram's texts or labels.
    pub position: u16,
    /// Where a text's bytes start in the datagram.
    offset: u16,
}

/// A direct-mapped table: forgetting an entry only means writing its record again.
pub(super) struct Written<const N: usize> {
    entries: Box<[Entry; N]>,
    stamp: u32,
}

impl<const N: usize> Written<N> {
    pub fn new() -> Self {
        Self {
            entries: Box::new([Entry::default(); N]),
            stamp: 1,
        }
    }

    pub fn clear(&mut self) {
        self.stamp = self.stamp.checked_add(1).unwrap_or_else(|| {
            self.entries.fill(Entry::default());
            1
        });
    }

    #[inline]
    fn place(key: u64) -> usize {
        (key.wrapping_mul(MIX) >> (64 - N.ilog2())) as usize
    }

    #[inline]
    pub fn find(&self, key: u64) -> Option<Entry> {
        let entry = self.entries[Self::place(key)];
        (entry.key == key && entry.stamp == self.stamp).then_some(entry)
    }

    #[inline]
    pub fn insert(&mut self, key: u64, position: u16, offset: usize) {
        self.entries[Self::place(key)] = Entry {
            key,
            stamp: self.stamp,
            position,
            offset: offset as u16,
        };
    }

    /// The position of `text`, whose key is `key`, in `datagram`.
    #[inline]
    pub fn find_text(&self, key: u64, text: &[u8], datagram: &[u8]) -> Option<u16> {
        let entry = self.find(key)?;
        let sure = key & UNSURE == 0 || datagram[entry.offset.into()..].starts_with(text);
        sure.then_some(entry.position)
    }
}

/// Costs the same for any length: of a plain text it takes the length and three samples.
#[inline]
pub(super) fn text_key(command: Command<'_>) -> u64 {
    if command.id != 0 {
        return command.id;
    }
    let text = command.text;
    let word = |bytes: Option<&[u8; 8]>| bytes.map(|bytes| u64::from_le_bytes(*bytes));
    let sample = match (word(text.first_chunk()), word(text.last_chunk())) {
        (Some(first), Some(last)) => {
            let middle = word(text[text.len() / 2..].first_chunk()).unwrap_or(0);
            (first ^ last.rotate_left(29)).wrapping_mul(MIX) ^ middle.rotate_left(17) ^ last
        }
        _ => (text.iter()).fold(0, |sum, &byte| sum << 8 | u64::from(byte)),
    };
    // The length is kept whole, so texts with one key are equally long.
    UNSURE | (sample ^ sample >> 32) << 32 | text.len().min(u32::MAX as usize) as u64
}
