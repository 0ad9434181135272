//! Finds a group's slot by its key. Unlike a general map, it can be fetched from memory ahead.

use crate::model::GroupKey;
use crate::sys::prefetch;

const FIRST_BUCKETS: usize = 1 << 10;

/// Half of a key's hash, and its slot. A hash of 0 marks a free bucket.
#[derive(Clone, Copy, Default)]
struct Bucket {
    hash: u32,
    slot: u32,
}

/// Open addressing with linear probing. Nothing is ever removed from it but everything.
pub(super) struct SlotIndex {
    buckets: Box<[Bucket]>,
    len: usize,
    /// Secret, so that no sender can make keys collide.
    hasher: ahash::RandomState,
}

impl SlotIndex {
    pub fn new() -> Self {
        Self {
            buckets: vec![Bucket::default(); FIRST_BUCKETS].into(),
            len: 0,
            hasher: ahash::RandomState::new(),
        }
    }

    /// Also begins to fetch the key's bucket.
    #[inline(always)]
    pub fn hash(&self, key: GroupKey) -> u32 {
        let [fingerprint, scope] = key.halves();
        let hash = (self.hasher.hash_one(fingerprint ^ scope) as u32).max(1);
        prefetch(&self.buckets[self.home(hash)]);
        hash
    }

    #[inline(always)]
    fn home(&self, hash: u32) -> usize {
        hash as usize & (self.buckets.len() - 1)
    }

    /// The first slot with this hash for which `is_it` holds.
    #[inline(always)]
    pub fn find(&self, hash: u32, is_it: impl Fn(u32) -> bool) -> Option<u32> {
        let mut at = self.home(hash);
        loop {
            match self.buckets[at] {
                bucket if bucket.hash == hash && is_it(bucket.slot) => return Some(bucket.slot),
                Bucket { hash: 0, .. } => return None,
                _ => at = (at + 1) & (self.buckets.len() - 1),
            }
        }
    }

    pub fn insert(&mut self, hash: u32, slot: u32) {
        self.len += 1;
        // A third full at most, so that nearly every key is in its first bucket.
        if 3 * self.len > self.buckets.len() {
            let larger = vec![Bucket::default(); 2 * self.buckets.len()].into();
            let old = std::mem::replace(&mut self.buckets, larger);
            (old.iter().filter(|bucket| bucket.hash != 0)).for_each(|&bucket| self.place(bucket));
        }
        self.place(Bucket { hash, slot });
    }

    fn place(&mut self, bucket: Bucket) {
        let mut at = self.home(bucket.hash);
        while self.buckets[at].hash != 0 {
            at = (at + 1) & (self.buckets.len() - 1);
        }
        self.buckets[at] = bucket;
    }

    pub fn clear(&mut self) {
        self.buckets.fill(Bucket::default());
        self.len = 0;
    }
}
