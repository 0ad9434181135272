//! An index of the tags in the current batch, so that each set is written to it only once.

use cmdstat_protocol::datagram::{Encoder, MAX_TAG_KEY, MAX_TAG_VALUE, Text, cut};

const BUCKETS: usize = 128;
const HASH_MULTIPLIER: u64 = 0x9e37_79b9_7f4a_7c15;

#[derive(Clone, Copy, Default)]
struct IndexedTags {
    hash: u16,
    /// The entry is valid only while this equals the index's generation.
    generation: u16,
    position: u16,
    /// Where the record's body starts in the datagram.
    offset: u16,
}

/// A set whose bucket is full is written again with each event.
pub(super) struct TagIndex {
    buckets: Box<[[IndexedTags; 4]; BUCKETS]>,
    generation: u16,
}

impl TagIndex {
    pub fn new() -> Self {
        Self {
            buckets: Box::new([Default::default(); BUCKETS]),
            generation: 1,
        }
    }

    pub fn clear(&mut self) {
        self.generation = self.generation.checked_add(1).unwrap_or_else(|| {
            self.buckets.fill(Default::default());
            1
        });
    }

    /// The position of the tags in the datagram, to which they are added if need be.
    #[inline(never)]
    pub fn position(&mut self, tags: &[(&str, &str)], encoder: &mut Encoder) -> u16 {
        let hash = (tags.iter()).fold(0, |hash, (_, value)| mix(hash, value.as_bytes()));
        let (bucket, hash) = (hash as usize % BUCKETS, (hash >> 32) as u16);
        for entry in &mut self.buckets[bucket] {
            if entry.generation != self.generation {
                *entry = IndexedTags {
                    hash,
                    generation: self.generation,
                    offset: (encoder.bytes().len() + Text::OVERHEAD) as u16,
                    position: write(tags, encoder),
                };
                return entry.position;
            }
            if entry.hash == hash && is_record_of(tags, encoder.bytes(), entry.offset.into()) {
                return entry.position;
            }
        }
        write(tags, encoder)
    }
}

#[inline(never)]
fn write(tags: &[(&str, &str)], encoder: &mut Encoder) -> u16 {
    encoder.tags(tags.iter().copied())
}

/// Adds a value to a hash. Anyone can make two collide, which only costs a comparison.
#[inline(always)]
fn mix(hash: u64, value: &[u8]) -> u64 {
    let fold = |hash: u64, word: u64| {
        let product = u128::from(hash ^ word) * u128::from(HASH_MULTIPLIER);
        product as u64 ^ (product >> 64) as u64
    };
    let value = &value[..value.len().min(MAX_TAG_VALUE)];
    let last = match value.last_chunk() {
        Some(&word) => u64::from_le_bytes(word),
        None => (value.iter()).fold(0, |word, &byte| word << 8 | u64::from(byte)),
    };
    let words = value.as_chunks().0.iter();
    words.fold(fold(hash, last), |hash, &word| {
        fold(hash, u64::from_le_bytes(word))
    })
}

/// Whether the record whose body starts at `offset` holds exactly these tags.
#[inline(always)]
fn is_record_of(tags: &[(&str, &str)], datagram: &[u8], offset: usize) -> bool {
    let len = u16::from_le_bytes([datagram[offset - 2], datagram[offset - 1]]);
    let rest = tags
        .iter()
        .try_fold(&datagram[offset..][..len.into()], |rest, (key, value)| {
            strip_string(strip_string(rest, key, MAX_TAG_KEY)?, value, MAX_TAG_VALUE)
        });
    rest.is_some_and(<[u8]>::is_empty)
}

/// The fields after the first, if that is `text`.
#[inline(always)]
fn strip_string<'a>(fields: &'a [u8], text: &str, limit: usize) -> Option<&'a [u8]> {
    let (&len, rest) = fields.split_first()?;
    let (found, rest) = rest.split_at_checked(len.into())?;
    (found == cut(text.as_bytes(), limit)).then_some(rest)
}
