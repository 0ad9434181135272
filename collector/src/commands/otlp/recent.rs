//! A map that forgets its older half.

use std::hash::Hash;
use std::mem;
use std::time::{Duration, Instant};

use ahash::AHashMap;

/// Keeps an entry for at least `lifetime`, unless half of `max_bytes` has been added since.
pub struct Recent<K, V> {
    newer: AHashMap<K, V>,
    older: AHashMap<K, V>,
    newer_bytes: usize,
    newer_since: Instant,
    lifetime: Duration,
    max_bytes: usize,
}

impl<K: Hash + Eq, V> Recent<K, V> {
    pub fn new(lifetime: Duration, max_bytes: usize, now: Instant) -> Self {
        Self {
            newer: AHashMap::new(),
            older: AHashMap::new(),
            newer_bytes: 0,
            newer_since: now,
            lifetime,
            max_bytes,
        }
    }

    pub fn get(&self, key: &K) -> Option<&V> {
        self.newer.get(key).or_else(|| self.older.get(key))
    }

    /// `heap_bytes` is what the entry owns outside the map.
    pub fn insert(&mut self, key: K, value: V, heap_bytes: usize, now: Instant) {
        if self.newer_bytes > self.max_bytes / 2 {
            self.forget_older(now);
        }
        // A hash table can be half empty.
        self.newer_bytes += 2 * size_of::<(K, V)>() + heap_bytes;
        self.newer.insert(key, value);
    }

    pub fn expire(&mut self, now: Instant) {
        if now.duration_since(self.newer_since) > self.lifetime {
            self.forget_older(now);
        }
    }

    fn forget_older(&mut self, now: Instant) {
        self.older = mem::take(&mut self.newer);
        (self.newer_bytes, self.newer_since) = (0, now);
    }
}
