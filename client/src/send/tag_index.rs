//! An index of the tags in the current batch, so that each set is written to it only once.

use cmdstat_protocol::datagram::{Encoder, MAX_TAG_KEY, MAX_TAG_VALUE};

use crate::text_key::Secret;

const BUCKETS: usize = 128;

#[derive(Clone, Copy, Default)]
struct IndexedTags {
    hash: u64,
    /// The entry is valid only while this equals the index's generation.
    generation: u32,
    position: u16,
}

/// A set whose bucket is full is written again with each event.
pub(super) struct TagIndex {
    buckets: Box<[[IndexedTags; 4]; BUCKETS]>,
    generation: u32,
    /// Sets are told apart by their hash alone, as labels are. With these, nobody can make two collide.
    secrets: [u64; 2],
}

impl TagIndex {
    pub fn new() -> Self {
        Self {
            buckets: Box::new([Default::default(); BUCKETS]),
            generation: 1,
            secrets: Secret::new().key(b"tags").0,
        }
    }

    pub fn clear(&mut self) {
        self.generation = self.generation.checked_add(1).unwrap_or_else(|| {
            self.buckets.fill(Default::default());
            1
        });
    }

    /// The position of the tags in the datagram, to which they are added if need be.
    #[inline(always)]
    pub fn position(&mut self, tags: &[(&str, &str)], encoder: &mut Encoder) -> u16 {
        let [mut hash, secret] = self.secrets;
        for (key, value) in tags {
            hash = mix(
                mix(hash, key, MAX_TAG_KEY, secret),
                value,
                MAX_TAG_VALUE,
                secret,
            );
        }
        for entry in &mut self.buckets[hash as usize % BUCKETS] {
            if entry.generation != self.generation {
                (entry.hash, entry.generation) = (hash, self.generation);
                entry.position = write(tags, encoder);
            }
            if entry.hash == hash {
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

/// Adds to a hash all that decides what is left of a text when it is cut to `limit` bytes.
#[inline(always)]
fn mix(hash: u64, text: &str, limit: usize, secret: u64) -> u64 {
    let fold = |hash: u64, piece: &[u8]| {
        let [first, last] = words(piece);
        let product = u128::from(hash ^ first) * u128::from(last ^ secret);
        product as u64 ^ (product >> 64) as u64
    };
    let text = &text.as_bytes()[..text.len().min(limit + 1)];
    // Times the secret, so that no choice of bytes makes up for another length.
    let mut hash = hash.wrapping_add(secret.wrapping_mul(text.len() as u64));
    let Some(last) = text.last_chunk::<16>() else {
        return fold(hash, text);
    };
    let mut rest = text;
    while let Some((piece, after @ [_, ..])) = rest.split_first_chunk::<16>() {
        (hash, rest) = (fold(hash, piece), after);
    }
    fold(hash, last)
}
