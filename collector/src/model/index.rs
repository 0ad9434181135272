//! Finds a position in a list by the key of what stands there. Unlike a general map, it can be fetched from memory ahead.

use crate::sys::prefetch;

const FIRST_BUCKETS: usize = 1 << 6;

/// Half of a key's hash, and its position. A hash of 0 marks a free bucket.
#[derive(Clone, Copy, Default, PartialEq)]
struct Bucket {
    hash: u32,
    position: u32,
}

/// Open addressing with linear probing. The keys themselves stay in the list.
pub struct PositionIndex {
    buckets: Box<[Bucket]>,
    len: usize,
    /// Secret, so that no sender can make keys collide.
    hasher: ahash::RandomState,
}

impl Default for PositionIndex {
    fn default() -> Self {
        Self {
            buckets: vec![Bucket::default(); FIRST_BUCKETS].into(),
            len: 0,
            hasher: ahash::RandomState::new(),
        }
    }
}

impl PositionIndex {
    /// Takes a key's two halves, which are hashes already. Also begins to fetch its bucket.
    #[inline(always)]
    pub fn hash(&self, [low, high]: [u64; 2]) -> u32 {
        let hash = (self.hasher.hash_one(low ^ high) as u32).max(1);
        self.prefetch(hash);
        hash
    }

    /// Begins to fetch the bucket of a hash, which may be any number but 0.
    #[inline(always)]
    pub fn prefetch(&self, hash: u32) {
        prefetch(&self.buckets[self.home(hash)]);
    }

    #[inline(always)]
    fn home(&self, hash: u32) -> usize {
        hash as usize & (self.buckets.len() - 1)
    }

    /// The first position with this hash for which `is_it` holds.
    #[inline(always)]
    pub fn find(&self, hash: u32, is_it: impl Fn(u32) -> bool) -> Option<u32> {
        let mut at = self.home(hash);
        loop {
            match self.buckets[at] {
                bucket if bucket.hash == hash && is_it(bucket.position) => {
                    return Some(bucket.position);
                }
                Bucket { hash: 0, .. } => return None,
                _ => at = (at + 1) & (self.buckets.len() - 1),
            }
        }
    }

    /// The position that most likely has the key with this hash. It reads nothing of the list.
    #[inline(always)]
    pub fn guess(&self, hash: u32) -> Option<u32> {
        self.find(hash, |_| true)
    }

    /// Makes room for so many more keys.
    #[inline]
    pub fn reserve(&mut self, keys: usize) {
        // Half full at most, so that nearly every key is in the cache line of its first bucket.
        let needed = 2 * (self.len + keys);
        if needed > self.buckets.len() {
            let larger = vec![Bucket::default(); needed.next_power_of_two()].into();
            let old = std::mem::replace(&mut self.buckets, larger);
            (old.iter().filter(|bucket| bucket.hash != 0)).for_each(|&bucket| self.place(bucket));
        }
    }

    pub fn insert(&mut self, hash: u32, position: u32) {
        self.reserve(1);
        self.len += 1;
        self.place(Bucket { hash, position });
    }

    fn place(&mut self, bucket: Bucket) {
        let mut at = self.home(bucket.hash);
        while self.buckets[at].hash != 0 {
            at = (at + 1) & (self.buckets.len() - 1);
        }
        self.buckets[at] = bucket;
    }

    /// The bucket of a position that was inserted with this hash.
    fn bucket_of(&self, hash: u32, position: u32) -> usize {
        let mut probed = (self.home(hash)..self.buckets.len()).chain(0..self.buckets.len());
        let found = probed.find(|&at| self.buckets[at] == Bucket { hash, position });
        found.expect("it has been inserted")
    }

    /// Notes that the key with this hash has moved in the list.
    pub fn change(&mut self, hash: u32, from: u32, to: u32) {
        self.buckets[self.bucket_of(hash, from)].position = to;
    }

    pub fn remove(&mut self, hash: u32, position: u32) {
        let (mut free, mask) = (self.bucket_of(hash, position), self.buckets.len() - 1);
        // A search ends at a free bucket, so each later key that has passed this one moves back.
        let mut at = (free + 1) & mask;
        while self.buckets[at].hash != 0 {
            let passed = at.wrapping_sub(self.home(self.buckets[at].hash)) & mask;
            if passed >= at.wrapping_sub(free) & mask {
                (self.buckets[free], free) = (self.buckets[at], at);
            }
            at = (at + 1) & mask;
        }
        self.buckets[free] = Bucket::default();
        self.len -= 1;
    }

    pub fn clear(&mut self) {
        self.buckets.fill(Bucket::default());
        self.len = 0;
    }
}

#[cfg(test)]
mod tests {
    use super::PositionIndex;

    #[test]
    fn keys_that_share_buckets_are_all_found_as_others_move_and_leave() {
        // They crowd around the end of the buckets, where probing wraps.
        let hash_of = |key: u32| (key % 7).wrapping_sub(4) | 1 << 20;
        let (mut index, mut list) = (PositionIndex::default(), Vec::new());
        for key in 0..300 {
            index.insert(hash_of(key), list.len() as u32);
            list.push(key);
            if key % 3 > 0 {
                let at = key as usize * 5 % list.len();
                index.remove(hash_of(list.swap_remove(at)), at as u32);
                if let Some(&moved) = list.get(at) {
                    index.change(hash_of(moved), list.len() as u32, at as u32);
                }
            }
            for key in 0..=key {
                let found = index.find(hash_of(key), |at| list[at as usize] == key);
                let expected = list.iter().position(|&known| known == key);
                assert_eq!(found.map(|at| at as usize), expected);
            }
        }
    }
}
