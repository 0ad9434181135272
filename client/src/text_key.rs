//! How this process tells one text from another without comparing them.

use std::hash::{BuildHasher, RandomState};
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use twox_hash::{XxHash3_64, XxHash3_128};

/// A text's XXH3-128 under a secret of this process, so that no user can make two texts collide.
/// It is ten times as fast as the digest that names a text to the collector.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct TextKey(pub [u64; 2]);

/// The secret, which is the same in every copy that a process and its children make.
#[repr(align(64))]
pub(crate) struct Secret([u8; 192]);

impl Secret {
    pub fn new() -> Self {
        // Not a `OnceLock`, for which a second thread would wait.
        static SEED: AtomicU64 = AtomicU64::new(0);
        if SEED.load(Relaxed) == 0 {
            let random = RandomState::new().hash_one(0) | 1;
            let _ = SEED.compare_exchange(0, random, Relaxed, Relaxed);
        }
        let mut secret = [0; 192];
        for (index, word) in (0_u8..).zip(secret.as_chunks_mut().0) {
            *word = XxHash3_64::oneshot_with_seed(SEED.load(Relaxed), &[index]).to_le_bytes();
        }
        Self(secret)
    }

    #[inline]
    pub fn key(&self, text: &[u8]) -> TextKey {
        let hash = XxHash3_128::oneshot_with_secret(&self.0, text).expect("it is long enough");
        TextKey([hash as u64, (hash >> 64) as u64])
    }
}
