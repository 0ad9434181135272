//! A small memory of what was found for a text, by the text's hash.

use cmdstat_protocol::datagram::Digest;
use twox_hash::{XxHash3_64, XxHash3_128};

use crate::model::PositionIndex;
use crate::sys::prefetch;

/// So many samples always find room.
const MIN_SAMPLES: usize = 8 << 10;

/// The texts themselves are not kept. With a secret seed, 128 bits do not collide.
pub(super) type Hash = [u64; 2];

/// What the index knows a hash by. No sender can choose it.
#[inline(always)]
fn short(hash: Hash) -> u32 {
    (hash[0] as u32).max(1)
}

/// When it is full it is emptied whole.
pub(super) struct Cache<T> {
    /// In the order in which they came, so the frequent ones share few pages of memory.
    entries: Vec<(Hash, T)>,
    index: PositionIndex,
    limit: usize,
    /// How many of the entries are samples.
    samples: usize,
    /// XXH3's. From a seed, it would be worked out again for each long text.
    secret: Box<[u8; 192]>,
    hasher: ahash::RandomState,
}

impl<T: Copy> Cache<T> {
    /// With room for `texts` that repeat, and for others between them.
    pub fn new(texts: usize) -> Self {
        // A large cache has less to spare, since its memory counts for more than its few misses.
        let limit = (4 * texts).clamp(1 << 15, 1 << 17).max(2 * texts);
        let hasher = ahash::RandomState::new();
        Self {
            entries: Vec::new(),
            samples: 0,
            index: PositionIndex::default(),
            limit: limit.min(1 << 21).next_power_of_two(),
            secret: Box::new(std::array::from_fn(|at| hasher.hash_one(at) as u8)),
            hasher,
        }
    }

    /// Also begins to fetch what finds the entry. `rules` stands for all else that decides the fingerprint.
    #[inline]
    pub fn hash(&self, text: &[u8], rules: u32) -> Hash {
        let hash = self.complete(self.hash_alone(text), rules);
        self.expect(hash);
        hash
    }

    /// The same for a text in two pieces, but it fetches nothing. Each piece has 64 bits of the hash,
    /// as many as the fingerprint that it leads to.
    #[inline(always)]
    pub fn hash_of_pair(&self, [first, second]: [&[u8]; 2], rules: u32) -> Hash {
        if first.is_empty() {
            return self.complete(self.hash_alone(second), rules);
        }
        let first =
            XxHash3_64::oneshot_with_secret(&*self.secret, first).expect("it is long enough");
        self.complete(
            u128::from(first) << 64 | u128::from(self.hasher.hash_one(second)),
            rules,
        )
    }

    #[inline(always)]
    fn hash_alone(&self, text: &[u8]) -> u128 {
        XxHash3_128::oneshot_with_secret(&*self.secret, text).expect("it is long enough")
    }

    /// The hash of a text that is known only by its digest.
    #[inline]
    pub fn hash_of_digest(&self, digest: Digest, rules: u32) -> Hash {
        self.complete(u128::from_le_bytes(digest.0), rules)
    }

    #[inline(always)]
    fn complete(&self, hash: u128, rules: u32) -> Hash {
        let (low, high) = (hash as u64, (hash >> 64) as u64);
        [low ^ self.hasher.hash_one((high, rules)), high]
    }

    /// Begins to fetch what finds the entry.
    #[inline(always)]
    pub fn expect(&self, hash: Hash) {
        self.index.prefetch(short(hash));
    }

    /// Begins to fetch the entry.
    #[inline(always)]
    pub fn prefetch(&self, hash: Hash) {
        let position = self.index.guess(short(hash)).unwrap_or(0);
        prefetch(self.entries.as_ptr().wrapping_add(position as usize));
    }

    #[inline(always)]
    fn position(&self, hash: Hash) -> Option<usize> {
        let is_it = |at: u32| self.entries[at as usize].0 == hash;
        self.index.find(short(hash), is_it).map(|at| at as usize)
    }

    #[inline(always)]
    pub fn get(&self, hash: Hash) -> Option<T> {
        self.position(hash).map(|at| self.entries[at].1)
    }

    pub fn put(&mut self, hash: Hash, value: T) {
        if let Some(at) = self.position(hash) {
            return self.entries[at].1 = value;
        }
        if self.entries.len() == self.limit {
            self.clear();
        }
        self.index.insert(short(hash), self.entries.len() as u32);
        self.entries.push((hash, value));
    }

    /// Puts one that is unlikely to come again. The cache is emptied when most are such, so that a
    /// stream of them does not make it grow.
    pub fn put_sample(&mut self, hash: Hash, value: T) {
        if self.samples >= MIN_SAMPLES.max(self.entries.len() / 2) {
            self.clear();
        }
        self.samples += 1;
        self.put(hash, value);
    }

    fn clear(&mut self) {
        self.entries.clear();
        self.index.clear();
        self.samples = 0;
    }
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use super::Cache;

    #[test]
    fn a_flood_of_texts_stays_within_the_limit_and_each_has_its_own_value() {
        let mut cache = Cache::new(0);
        for number in 0..100_000_u32 {
            let hash = cache.hash(&number.to_le_bytes(), 0);
            assert_eq!(cache.get(hash), None);
            (0..2).for_each(|more| cache.put(hash, number + more));
            assert_eq!(cache.get(hash), Some(number + 1));
            assert!(cache.entries.len() <= cache.limit);
        }
    }

    #[test]
    fn a_stream_of_samples_takes_little_room() {
        let mut cache = Cache::new(100_000);
        for number in 0..100_000_u32 {
            cache.put_sample(cache.hash(&number.to_le_bytes(), 0), ());
            assert!(cache.entries.len() <= super::MIN_SAMPLES);
        }
    }

    #[test]
    fn a_change_of_text_never_cancels_a_change_of_rules() {
        let cache = Cache::<()>::new(0);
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
