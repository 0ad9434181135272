//! The dictionary's texts, laid out so that an event reads one cache line of them.

use super::dictionary::KeptText;
use crate::sys::cache::{LINE, prefetch};
use crate::text_key::TextKey;

/// A bucket has a text's number in this many bits, and above them a tag from its key.
const NUMBER_BITS: u32 = 14;
const NUMBER_MASK: u16 = (1 << NUMBER_BITS) - 1;
const EMPTY: u16 = u16::MAX;
/// The last number is left to [`EMPTY`].
pub(super) const CAPACITY: usize = NUMBER_MASK as usize;

pub(super) struct TextTable {
    /// Linear probing, at most half full. Its length is a power of two.
    buckets: Vec<u16>,
    /// For each address, the number of the text that was last found there. It is known before the
    /// text is read, so the processor waits for both at once. It is as long as `buckets`.
    hints: Vec<u16>,
    /// A position in both.
    last_touched: usize,
    /// In the order in which they were kept, so the frequent ones lie together and probe least.
    texts: Vec<KeptText>,
    /// The bytes of each of `texts`, which only the ticker reads.
    bytes: Vec<Box<[u8]>>,
}

/// The number of a text that may be the one, and the hint that gave it.
#[derive(Clone, Copy)]
pub(super) struct Guess {
    hint: usize,
    number: usize,
}

#[inline(always)]
fn tag(key: TextKey) -> u16 {
    (key.0[0] >> 48) as u16 & !NUMBER_MASK
}

impl TextTable {
    pub fn new() -> Self {
        Self {
            buckets: vec![EMPTY; 16],
            hints: vec![0; 16],
            last_touched: 0,
            texts: Vec::new(),
            bytes: Vec::new(),
        }
    }

    pub fn len(&self) -> usize {
        self.texts.len()
    }

    #[inline(always)]
    fn number(&self, key: TextKey) -> Option<usize> {
        let mut at = key.0[0] as usize;
        loop {
            let bucket = self.buckets[at & (self.buckets.len() - 1)];
            let number = usize::from(bucket ^ tag(key));
            // With another tag, or for an empty bucket, the number is out of range.
            if self.texts.get(number).is_some_and(|text| text.key == key) {
                return Some(number);
            }
            if bucket == EMPTY {
                return None;
            }
            at = at.wrapping_add(1);
        }
    }

    #[inline(always)]
    pub fn get(&mut self, key: TextKey) -> Option<&mut KeptText> {
        self.number(key).map(|number| &mut self.texts[number])
    }

    /// Begins to fetch the text that is likely to be at this address.
    #[inline(always)]
    pub fn guess(&mut self, address: usize) -> Guess {
        let hint = (address >> 4 ^ address >> 18) & (self.hints.len() - 1);
        let number = self.hints[hint].into();
        prefetch(self.texts.as_ptr().wrapping_add(number));
        self.keep_indexes_cached();
        Guess { hint, number }
    }

    /// Touches one more cache line of each index. The texts that pass through the processor's cache
    /// would push those out, and a rare text would then wait for memory twice in a row.
    #[inline(always)]
    fn keep_indexes_cached(&mut self) {
        self.last_touched = (self.last_touched + LINE / size_of::<u16>()) & (self.hints.len() - 1);
        for index in [&self.hints, &self.buckets] {
            prefetch(index.as_ptr().wrapping_add(self.last_touched));
        }
    }

    /// Like [`get`](Self::get). The table must not have changed since the guess.
    #[inline(always)]
    pub fn get_guessed(&mut self, key: TextKey, guess: Guess) -> Option<&mut KeptText> {
        let mut number = guess.number;
        if self.texts.get(number).is_none_or(|text| text.key != key) {
            number = self.number(key)?;
            self.hints[guess.hint] = number as u16;
        }
        Some(&mut self.texts[number])
    }

    pub fn bytes(&mut self, key: TextKey) -> Option<&mut Box<[u8]>> {
        self.number(key).map(|number| &mut self.bytes[number])
    }

    pub fn iter_mut(&mut self) -> impl Iterator<Item = &mut KeptText> {
        self.texts.iter_mut()
    }

    /// Adds a text that it does not have, below its [`CAPACITY`]. `None` if memory runs out.
    pub fn insert(&mut self, text: KeptText, bytes: &[u8]) -> Option<()> {
        let mut copy = Vec::new();
        copy.try_reserve_exact(bytes.len()).ok()?;
        copy.extend_from_slice(bytes);
        self.texts.try_reserve(1).ok()?;
        self.bytes.try_reserve(1).ok()?;
        let buckets = self.buckets.len();
        if 2 * self.texts.len() >= buckets {
            self.buckets.try_reserve_exact(buckets).ok()?;
            self.hints.try_reserve_exact(buckets).ok()?;
            self.hints.resize(2 * buckets, 0);
            self.buckets.resize(2 * buckets, EMPTY);
            self.reindex();
        }
        self.texts.push(text);
        self.bytes.push(copy.into());
        self.index(self.texts.len() - 1);
        Some(())
    }

    /// Forgets the texts that `keep` refuses, and returns the sum of their bytes.
    pub fn retain(&mut self, mut keep: impl FnMut(&KeptText) -> bool) -> usize {
        let (mut kept, mut freed) = (0, 0);
        for number in 0..self.texts.len() {
            if !keep(&self.texts[number]) {
                freed += self.bytes[number].len();
                continue;
            }
            if kept < number {
                self.texts.swap(kept, number);
                self.bytes.swap(kept, number);
            }
            kept += 1;
        }
        if kept < self.texts.len() {
            self.texts.truncate(kept);
            self.bytes.truncate(kept);
            self.reindex();
        }
        freed
    }

    fn reindex(&mut self) {
        self.buckets.fill(EMPTY);
        (0..self.texts.len()).for_each(|number| self.index(number));
    }

    fn index(&mut self, number: usize) {
        let (key, mask) = (self.texts[number].key, self.buckets.len() - 1);
        let mut at = key.0[0] as usize & mask;
        while self.buckets[at] != EMPTY {
            at = (at + 1) & mask;
        }
        self.buckets[at] = tag(key) | number as u16;
    }
}
