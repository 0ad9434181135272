//! Byte comparisons on 64 bytes at once, with AVX2 where the processor has it.
//!
//! A release must run on any x86-64, so the compiler may assume only 16-byte vectors. [`run`]
//! compiles a loop a second time for AVX2, and chooses between the two at run time.

use wide::{bytemuck, i8x16};

/// The number of bytes that are compared at once: one for each bit of a `u64`.
pub const LANES: usize = 64;

/// An instruction set. Each method returns a bit for each byte, the first byte lowest.
pub trait Simd: Copy {
    /// Selects the bytes that equal `byte`.
    fn equal(self, bytes: &[u8; LANES], byte: u8) -> u64;

    /// Selects the bytes from `low` to `high`. The range must not cover all 256 values.
    fn between(self, bytes: &[u8; LANES], low: u8, high: u8) -> u64;
}

/// A loop that works with any instruction set.
pub trait Kernel {
    /// What the loop returns.
    type Output;

    /// Must be `#[inline(always)]`, like all that it passes `simd` to, or it is not compiled
    /// for AVX2 and each comparison becomes a call.
    fn run(self, simd: impl Simd) -> Self::Output;
}

/// Runs `kernel` with the best instruction set of this processor.
#[inline]
pub fn run<K: Kernel>(kernel: K) -> K::Output {
    #[cfg(target_arch = "x86_64")]
    if is_x86_feature_detected!("avx2") && is_x86_feature_detected!("bmi1") {
        // SAFETY: the processor has the features that the function is compiled for.
        return unsafe { avx2::run(kernel) };
    }
    run_portable(kernel)
}

/// Runs `kernel` with 16-byte vectors, which every target has or emulates.
#[inline(never)]
pub fn run_portable<K: Kernel>(kernel: K) -> K::Output {
    kernel.run(Portable)
}

/// Given a bit for each quote, sets the bits from each opening quote up to, but not including,
/// its closing quote.
#[inline(always)]
pub fn within_quotes(quotes: u64) -> u64 {
    let shifts = [1, 2, 4, 8, 16, 32].into_iter();
    shifts.fold(quotes, |bits, shift| bits ^ bits << shift)
}

/// The positions of the bits that are set, lowest first.
#[inline(always)]
pub fn set_bits(mut bits: u64) -> impl Iterator<Item = usize> + Clone {
    std::iter::from_fn(move || {
        let position = (bits != 0).then(|| bits.trailing_zeros() as usize)?;
        bits &= bits - 1;
        Some(position)
    })
}

/// The position of the first of `bytes` that is `wanted`. Where that is near, `memchr` takes longer
/// to choose its instructions than this takes in all.
#[inline(always)]
pub fn find_near<const N: usize>(bytes: &[u8], wanted: [u8; N]) -> Option<usize> {
    let Some(last) = bytes.last_chunk::<16>() else {
        return bytes
            .iter()
            .position(|byte| wanted.iter().any(|one| one == byte));
    };
    let find_in = |block: &[u8; 16], start: usize| {
        let block: i8x16 = bytemuck::cast(*block);
        let is = |byte: u8| block.simd_eq(i8x16::splat(byte.cast_signed()));
        let found = wanted
            .into_iter()
            .fold(i8x16::ZERO, |any, byte| any | is(byte));
        let found = found.to_bitmask();
        (found != 0).then(|| start + found.trailing_zeros() as usize)
    };
    for (number, block) in bytes.as_chunks().0.iter().enumerate() {
        if let Some(at) = find_in(block, 16 * number) {
            return Some(at);
        }
    }
    find_in(last, bytes.len() - 16)
}

/// What to add to a byte, and the signed limit that the sum is then below exactly if the byte
/// is in the range. Vector units compare only signed bytes, and this tests both ends at once.
#[inline(always)]
fn shift_and_limit(low: u8, high: u8) -> (i8, i8) {
    let [shift, limit] = [0x80_u8.wrapping_sub(low), (high - low).wrapping_add(0x81)];
    (shift.cast_signed(), limit.cast_signed())
}

#[derive(Clone, Copy)]
struct Portable;

impl Portable {
    #[inline(always)]
    fn select(bytes: &[u8; LANES], test: impl Fn(i8x16) -> i8x16) -> u64 {
        let blocks: [i8x16; 4] = bytemuck::cast(*bytes);
        let bits = |index: usize| u64::from(test(blocks[index]).to_bitmask()) << (16 * index);
        bits(0) | bits(1) | bits(2) | bits(3)
    }
}

impl Simd for Portable {
    #[inline(always)]
    fn equal(self, bytes: &[u8; LANES], byte: u8) -> u64 {
        let byte = i8x16::splat(byte.cast_signed());
        Self::select(bytes, |block| block.simd_eq(byte))
    }

    #[inline(always)]
    fn between(self, bytes: &[u8; LANES], low: u8, high: u8) -> u64 {
        let (shift, limit) = shift_and_limit(low, high);
        let (shift, limit) = (i8x16::splat(shift), i8x16::splat(limit));
        Self::select(bytes, |block| (block + shift).simd_lt(limit))
    }
}

#[cfg(target_arch = "x86_64")]
mod avx2 {
    use std::arch::x86_64::{
        __m256i, _mm256_add_epi8, _mm256_cmpeq_epi8, _mm256_cmpgt_epi8, _mm256_movemask_epi8,
        _mm256_set1_epi8,
    };

    use wide::bytemuck;

    use super::{Kernel, LANES, Simd, shift_and_limit};

    /// Only [`run`] makes one, so a value proves that the processor has AVX2.
    #[derive(Clone, Copy)]
    struct Avx2;

    #[target_feature(enable = "avx2,bmi1")]
    pub fn run<K: Kernel>(kernel: K) -> K::Output {
        kernel.run(Avx2)
    }

    impl Avx2 {
        #[inline(always)]
        fn bits(self, first: __m256i, second: __m256i) -> u64 {
            // SAFETY: `self` proves that the processor has AVX2.
            let halves = unsafe { [_mm256_movemask_epi8(first), _mm256_movemask_epi8(second)] };
            u64::from(halves[0].cast_unsigned()) | u64::from(halves[1].cast_unsigned()) << 32
        }
    }

    impl Simd for Avx2 {
        #[inline(always)]
        fn equal(self, bytes: &[u8; LANES], byte: u8) -> u64 {
            let [first, second]: [__m256i; 2] = bytemuck::cast(*bytes);
            // SAFETY: `self` proves that the processor has AVX2.
            unsafe {
                let byte = _mm256_set1_epi8(byte.cast_signed());
                self.bits(
                    _mm256_cmpeq_epi8(first, byte),
                    _mm256_cmpeq_epi8(second, byte),
                )
            }
        }

        #[inline(always)]
        fn between(self, bytes: &[u8; LANES], low: u8, high: u8) -> u64 {
            let [first, second]: [__m256i; 2] = bytemuck::cast(*bytes);
            let (shift, limit) = shift_and_limit(low, high);
            // SAFETY: `self` proves that the processor has AVX2.
            unsafe {
                let (shift, limit) = (_mm256_set1_epi8(shift), _mm256_set1_epi8(limit));
                self.bits(
                    _mm256_cmpgt_epi8(limit, _mm256_add_epi8(first, shift)),
                    _mm256_cmpgt_epi8(limit, _mm256_add_epi8(second, shift)),
                )
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::{Kernel, LANES, Simd, find_near, run, run_portable};

    #[derive(Clone, Copy)]
    struct Compare([u8; LANES], u8, u8);

    impl Kernel for Compare {
        type Output = [u64; 2];

        #[inline(always)]
        fn run(self, simd: impl Simd) -> [u64; 2] {
            let Self(bytes, low, high) = self;
            [simd.equal(&bytes, low), simd.between(&bytes, low, high)]
        }
    }

    #[test]
    fn the_first_wanted_byte_is_found_at_any_place_in_any_length() {
        for len in 0..70 {
            for at in 0..=len {
                let bytes =
                    Vec::from_iter((0..len).map(|n| if n < at { b'a' } else { b"=:"[n % 2] }));
                assert_eq!(find_near(&bytes, *b":="), (at < len).then_some(at));
            }
        }
    }

    #[test]
    fn every_instruction_set_selects_what_a_plain_loop_would() {
        for first in 0..=u8::MAX {
            let bytes = std::array::from_fn(|index| first.wrapping_add(3 * index as u8));
            let select = |low, high| {
                let bit = |byte| u64::from((low..=high).contains(byte));
                bytes.iter().rfold(0, |bits, byte| bits << 1 | bit(byte))
            };
            for (low, high) in [(0, 0x20), (b'0', b'9'), (b'_', 0xFF), (0x80, 0xFF), (7, 7)] {
                let expected = [select(low, low), select(low, high)];
                assert_eq!(run(Compare(bytes, low, high)), expected);
                assert_eq!(run_portable(Compare(bytes, low, high)), expected);
            }
        }
    }
}
