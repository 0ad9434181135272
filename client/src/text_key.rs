//! How this process tells one text from another without comparing them.

use std::hash::{BuildHasher, RandomState};
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use twox_hash::{XxHash3_64, XxHash3_128};

/// The bytes of a [`Secret`], and those of them that XXH3 is fastest with.
const SECRET_LEN: usize = 352;
const XXH3_SECRET_LEN: usize = 192;

/// A text's 128-bit hash under a secret of this process, so that no user can make two texts collide.
/// It is ten times as fast as the digest that names a text to the collector.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct TextKey(pub [u64; 2]);

/// The secret, which is the same in every copy that a process and its children make.
#[repr(align(64))]
pub(crate) struct Secret([u8; SECRET_LEN]);

impl Secret {
    pub fn new() -> Self {
        // Not a `OnceLock`, for which a second thread would wait.
        static SEED: AtomicU64 = AtomicU64::new(0);
        if SEED.load(Relaxed) == 0 {
            let random = RandomState::new().hash_one(0) | 1;
            let _ = SEED.compare_exchange(0, random, Relaxed, Relaxed);
        }
        let mut secret = [0; SECRET_LEN];
        for (index, word) in (0_u8..).zip(secret.as_chunks_mut().0) {
            *word = XxHash3_64::oneshot_with_seed(SEED.load(Relaxed), &[index]).to_le_bytes();
        }
        Self(secret)
    }

    #[inline]
    pub fn key(&self, text: &[u8]) -> TextKey {
        #[cfg(target_arch = "x86_64")]
        if let Some(hash) = crate::sys::aes::hash(&self.0, text) {
            return TextKey(hash);
        }
        let secret = &self.0[..XXH3_SECRET_LEN];
        let hash = XxHash3_128::oneshot_with_secret(secret, text).expect("it is long enough");
        TextKey([hash as u64, (hash >> 64) as u64])
    }
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use super::Secret;

    #[test]
    fn a_key_depends_on_the_length_and_on_each_byte_and_its_place() {
        let (secret, mut halves) = (Secret::new(), HashSet::new());
        let mut assert_new = |text: &[u8]| {
            let key = secret.key(text);
            assert_eq!(key, Secret::new().key(text));
            assert!(
                key.0.iter().all(|&half| halves.insert(half)),
                "{}",
                text.escape_ascii()
            );
        };
        for len in (0..300).chain(510..515).chain([1023, 1024, 1025, 3200]) {
            let mut text = vec![b'a'; len];
            assert_new(&text);
            for at in 0..len {
                text[at] = b'b';
                assert_new(&text);
                text[at] = b'a';
            }
        }
    }

    #[test]
    fn two_changes_do_not_undo_each_other() {
        let (secret, mut keys) = (Secret::new(), HashSet::new());
        for second in 0..600 {
            for first in 0..second {
                let mut text = [b'a'; 600];
                (text[first], text[second]) = (b'b', b'b');
                assert!(keys.insert(secret.key(&text).0), "{first}, {second}");
            }
        }
    }
}
