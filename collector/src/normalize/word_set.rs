//! Sets of short words, hashed at compile time, so that a look-up costs the same in any set.

use super::text::BLOCK;

/// A set with `SLOTS` slots, of which at most half are in use.
pub struct WordSet<const SLOTS: usize>([u128; SLOTS]);

impl<const SLOTS: usize> WordSet<SLOTS> {
    /// `words` are in lower case, with spaces between them.
    pub const fn new(words: &str) -> Self {
        let (mut slots, mut count, mut rest) = ([0; SLOTS], 0, words.as_bytes());
        while !rest.is_empty() {
            let word;
            (word, rest) = split_word(rest);
            count += 1;
            assert!(count * 2 <= SLOTS, "the set needs more slots");
            let mut slot = Self::first_slot(word);
            while slots[slot] != 0 {
                slot = (slot + 1) % SLOTS;
            }
            slots[slot] = word;
        }
        Self(slots)
    }

    /// Whether `word`, in any case, is in the set.
    pub fn contains(&self, word: &[u8]) -> bool {
        if word.len() >= BLOCK || word.last() == Some(&0) {
            return false;
        }
        let word = word.iter().rfold(0, |number, byte| {
            number << 8 | u128::from(byte.to_ascii_lowercase())
        });
        let mut slot = Self::first_slot(word);
        while self.0[slot] != 0 {
            if self.0[slot] == word {
                return true;
            }
            slot = (slot + 1) % SLOTS;
        }
        false
    }

    const fn first_slot(word: u128) -> usize {
        ((word as u64).wrapping_mul(0x9E37_79B9_7F4A_7C15) >> 48) as usize % SLOTS
    }
}

/// Returns the first word as a little-endian number, and the words after it.
pub const fn split_word(words: &[u8]) -> (u128, &[u8]) {
    let mut word = [0; BLOCK];
    let mut len = 0;
    while len < words.len() && words[len] != b' ' {
        word[len] = words[len];
        len += 1;
    }
    assert!(len < BLOCK, "a word must be shorter than a block");
    let rest = words.split_at(len).1;
    (u128::from_le_bytes(word), rest.trim_ascii_start())
}
