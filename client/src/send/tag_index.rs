//! An index of the tags in the current batch, so that each set is written to it only once.

use cmdstat_protocol::datagram::{Encoder, MAX_TAG_KEY, MAX_TAG_VALUE, Text, cut};

const BUCKETS: usize = 128;
const HASH_SEED: u64 = 0xa076_1d64_78bd_642f;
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
        let hash = (tags.iter()).fold(HASH_SEED, |hash, (_, value)| mix(hash, value.as_bytes()));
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

/// Up to 16 bytes as two numbers. Texts of one length are equal if these are.
#[inline(always)]
fn words(text: &[u8]) -> [u64; 2] {
    if let (Some(&first), Some(&last)) = (text.first_chunk(), text.last_chunk()) {
        [first, last].map(u64::from_le_bytes)
    } else if let (Some(&first), Some(&last)) = (text.first_chunk(), text.last_chunk()) {
        [first, last].map(|word| u32::from_le_bytes(word).into())
    } else if let (Some(&first), Some(&last)) = (text.first(), text.last()) {
        [
            u16::from_le_bytes([first, text[text.len() / 2]]).into(),
            last.into(),
        ]
    } else {
        [0, 0]
    }
}

/// Adds a value to a hash. Anyone can make two collide, which only costs a comparison.
#[inline(always)]
fn mix(mut hash: u64, value: &[u8]) -> u64 {
    let fold = |hash: u64, piece: &[u8]| {
        let [first, last] = words(piece);
        let product = u128::from(hash ^ first) * u128::from(last ^ HASH_MULTIPLIER);
        product as u64 ^ (product >> 64) as u64
    };
    let value = &value[..value.len().min(MAX_TAG_VALUE)];
    let Some(last) = value.last_chunk::<16>() else {
        return fold(hash.wrapping_add(value.len() as u64), value);
    };
    let mut rest = value;
    while let Some((piece, after @ [_, ..])) = rest.split_first_chunk::<16>() {
        (hash, rest) = (fold(hash, piece), after);
    }
    fold(hash, last)
}

/// Whether two texts of one length are equal. Most tags are short enough to need no call.
#[inline(always)]
fn is_same(one: &[u8], other: &[u8]) -> bool {
    match one.len() {
        ..=16 => words(one) == words(other),
        17..=32 => {
            one.first_chunk::<16>() == other.first_chunk()
                && one.last_chunk::<16>() == other.last_chunk()
        }
        _ => one == other,
    }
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
    let is_text = match found.len() == text.len() {
        true => is_same(found, text.as_bytes()),
        false => is_cut_from(found, text, limit),
    };
    is_text.then_some(rest)
}

#[cold]
fn is_cut_from(found: &[u8], text: &str, limit: usize) -> bool {
    found == cut(text.as_bytes(), limit)
}
