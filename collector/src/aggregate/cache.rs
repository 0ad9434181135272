//! From a raw text to its fingerprint, so that a repeated text is not normalised again.

use twox_hash::XxHash3_128;

/// What is known of a raw text.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Known {
    pub fingerprint: u64,
    /// Where its group was last found in a delta. Only a hint: the slot's key decides.
    pub slot: u32,
    /// It may hold sqlcommenter tags.
    pub tagged: bool,
}

/// The texts themselves are not kept. With a secret seed, 128 bits do not collide.
pub(super) type Hash = [u64; 2];

/// Two entries in one cache line, the newer first.
#[derive(Clone, Copy, Default)]
#[repr(align(64))]
struct Set([(Hash, Known); 2]);

pub(super) struct Cache {
    sets: Box<[Set]>,
    seed: u64,
}

impl Cache {
    /// Large enough that `texts` of them seldom displace each other.
    pub fn new(texts: usize) -> Self {
        let sets = (2 * texts).clamp(1 << 10, 1 << 20).next_power_of_two();
        Self {
            sets: vec![Set::default(); sets].into(),
            seed: ahash::RandomState::new().hash_one(0),
        }
    }

    /// `rules` stands for all else that decides the fingerprint.
    #[inline]
    pub fn hash(&self, raw: &[u8], rules: u32) -> Hash {
        let hash = XxHash3_128::oneshot_with_seed(self.seed, raw);
        [hash as u64 ^ u64::from(rules), (hash >> 64) as u64]
    }

    #[inline]
    fn set(&mut self, hash: Hash) -> &mut [(Hash, Known); 2] {
        &mut self.sets[hash[0] as usize & (self.sets.len() - 1)].0
    }

    #[inline]
    pub fn get(&mut self, hash: Hash) -> Option<Known> {
        let set = self.set(hash);
        let (key, known) = set[usize::from(set[1].0[1] == hash[1])];
        (key == hash).then_some(known)
    }

    pub fn put(&mut self, hash: Hash, known: Known) {
        let set = self.set(hash);
        if set[0].0 != hash {
            set[1] = set[0];
        }
        set[0] = (hash, known);
    }
}
