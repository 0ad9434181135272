//! A small memory of what was found for a text, by the text's hash.

use cmdstat_protocol::datagram::Digest;
use twox_hash::XxHash3_128;

use crate::sys::prefetch;

/// The texts themselves are not kept. With a secret seed, 128 bits do not collide.
pub(super) type Hash = [u64; 2];

/// Two entries in one cache line, the newer first.
#[derive(Clone, Copy, Default)]
#[repr(align(64))]
struct Set<T>([(Hash, T); 2]);

pub(super) struct Cache<T> {
    sets: Box<[Set<T>]>,
    seed: u64,
}

impl<T: Copy + Default> Cache<T> {
    /// Large enough that `texts` of them seldom displace each other.
    pub fn new(texts: usize) -> Self {
        const { assert!(size_of::<Set<T>>() == 64) };
        // A large cache is kept fuller, since its memory counts for more than its few misses.
        let sets = (2 * texts).clamp(1 << 14, 1 << 16).max(texts);
        let sets = sets.min(1 << 20).next_power_of_two();
        Self {
            sets: vec![Set::default(); sets].into(),
            seed: ahash::RandomState::new().hash_one(0),
        }
    }

    /// Also begins to fetch the entry. `rules` stands for all else that decides the fingerprint.
    #[inline]
    pub fn hash(&self, text: &[u8], rules: u32) -> Hash {
        // In the seed, the rules spread one text over the sets. That alone does not keep them apart:
        // XXH3 combines its seed with a short text by XOR, so a change in one can undo the other.
        let hash = XxHash3_128::oneshot_with_seed(self.seed ^ u64::from(rules), text);
        let hash = [hash as u64 ^ u64::from(rules), (hash >> 64) as u64];
        prefetch(&self.sets[self.place(hash)]);
        hash
    }

    /// The hash of a text that is known only by its digest.
    #[inline]
    pub fn hash_of_digest(&self, digest: Digest, rules: u32) -> Hash {
        let digest = u128::from_le_bytes(digest.0);
        // The dialect is in the high bytes of the rules, and should choose the set.
        let hash = [
            digest as u64 ^ u64::from(rules.swap_bytes()),
            (digest >> 64) as u64,
        ];
        prefetch(&self.sets[self.place(hash)]);
        hash
    }

    #[inline]
    fn place(&self, hash: Hash) -> usize {
        hash[0] as usize & (self.sets.len() - 1)
    }

    #[inline]
    pub fn get(&self, hash: Hash) -> Option<T> {
        let set = &self.sets[self.place(hash)].0;
        let (key, value) = set[usize::from(set[1].0[1] == hash[1])];
        (key == hash).then_some(value)
    }

    #[inline]
    pub fn put(&mut self, hash: Hash, value: T) {
        let set = &mut self.sets[self.place(hash)].0;
        if set[0].0 != hash {
            set[1] = set[0];
        }
        set[0] = (hash, value);
    }
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use super::Cache;

    #[test]
    fn a_change_of_text_never_cancels_a_change_of_rules() {
        let mut cache = Cache::<()>::new(0);
        cache.seed = 1;
        let mut seen = HashSet::new();
        for rules in (0..8).map(|dialect| dialect << 16) {
            for number in 0..1u32 << 12 {
                let mut text = *b"SELECT 1";
                for (place, byte) in [1, 2, 5, 6].into_iter().enumerate() {
                    text[byte] ^= (number >> (3 * place)) as u8 & 7;
                }
                let hash = cache.hash(&text, rules);
                assert!(seen.insert(hash), "{} {rules}", text.escape_ascii());
            }
        }
    }
}
