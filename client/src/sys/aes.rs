//! A secret hash of long texts, for processors that do AES rounds on whole vectors.
//!
//! A text is dealt out to 16 lanes of 16 bytes. A lane goes through four rounds after each of its
//! blocks, and the hash is the XOR of all lanes. After four rounds under secret keys, nobody can
//! tell what a difference has become, and so nobody can choose a second one that undoes it.
//!
//! Hashing is half of what an event with a text costs, and this is faster than XXH3.
//! The crates that hash with AES choose their instructions when they are compiled.

use std::arch::x86_64::{__m256i, _mm256_aesenc_epi128, _mm256_xor_si256};

/// The bytes of a vector, which has two lanes.
const VECTOR: usize = 32;
/// So many vectors keep the processor busy while each waits for its last round.
const VECTORS: usize = 8;
const STRIPE: usize = VECTORS * VECTOR;
const HALF_STRIPE: usize = STRIPE / 2;
/// The lanes' first values, and three round keys. A lane's next block is its fourth.
pub const SECRET_LEN: usize = STRIPE + 3 * VECTOR;

/// `None` if the text is shorter than 128 bytes, or the processor lacks the instructions.
#[inline(always)]
pub fn hash(secret: &[u8; SECRET_LEN], text: &[u8]) -> Option<[u64; 2]> {
    let first = text.first_chunk()?;
    // SAFETY: the processor has the features that the function is compiled for.
    (is_x86_feature_detected!("vaes") && is_x86_feature_detected!("avx2"))
        .then(|| unsafe { hash_lanes(secret, text, first) })
}

#[inline(always)]
fn vector(bytes: &[u8], number: usize) -> __m256i {
    // SAFETY: any 32 bytes are a vector.
    unsafe { std::mem::transmute(bytes.as_chunks::<VECTOR>().0[number]) }
}

/// `first` is the start of `text`.
#[target_feature(enable = "vaes,avx2")]
fn hash_lanes(secret: &[u8; SECRET_LEN], text: &[u8], first: &[u8; HALF_STRIPE]) -> [u64; 2] {
    let keys = [0, 1, 2].map(|round| vector(secret, VECTORS + round));
    let mix_in = |lanes, block| {
        let mixed = (keys.iter()).fold(lanes, |lanes, &key| _mm256_aesenc_epi128(lanes, key));
        _mm256_aesenc_epi128(mixed, block)
    };
    // In a short text the two halves of the first stripe overlap, and in a long one the last two stripes.
    let second = &text[text.len().min(STRIPE) - HALF_STRIPE..][..HALF_STRIPE];
    let mut lanes: [_; VECTORS] = std::array::from_fn(|at| {
        let half = if at < VECTORS / 2 { first } else { second };
        _mm256_xor_si256(vector(secret, at), vector(half, at % (VECTORS / 2)))
    });
    let mut end = STRIPE;
    while end < text.len() {
        end = text.len().min(end + STRIPE);
        let stripe = &text[end - STRIPE..end];
        lanes = std::array::from_fn(|at| mix_in(lanes[at], vector(stripe, at)));
    }
    let sum = (lanes.iter()).fold(keys[0], |sum, &lanes| {
        _mm256_xor_si256(sum, mix_in(lanes, keys[0]))
    });
    // SAFETY: any 32 bytes are four numbers.
    let [a, b, c, d]: [u64; 4] = unsafe { std::mem::transmute(sum) };
    // Texts of different lengths can have the same stripes.
    let len = (text.len() as u64).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    [a ^ c ^ len, b ^ d ^ len]
}
