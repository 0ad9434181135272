//! Guesses how far a long command runs before its first literal.
//!
//! Most of an ORM's statement is a list of columns. That is its own shape, so it need only be
//! hashed, which takes half as long as scanning it too.

use super::scan::letters;
use crate::sys::prefetch;
use crate::sys::simd::{self, Kernel, LANES, Simd};

const GUESSES: usize = 1 << 15;
/// A shorter start is scanned sooner than it is hashed apart.
const MIN_START: usize = 2 * LANES;
/// Commands share a guess if they begin with so many equal bytes, and are about as long.
const TELLING: usize = 32;
const UNKNOWN: u16 = u16::MAX;
const HASH_MULTIPLIER: u64 = 0x9e37_79b9_7f4a_7c15;

pub struct PlainStarts {
    /// The shortest start of the commands that share each. So a guess settles, and is then right for all.
    guesses: Box<[u16; GUESSES]>,
    /// How often one has been lowered. Commands that never come again would in time spoil them all.
    changes: usize,
}

impl Default for PlainStarts {
    fn default() -> Self {
        Self {
            guesses: Box::new([UNKNOWN; GUESSES]),
            changes: 0,
        }
    }
}

impl PlainStarts {
    /// Where the guess for a command is, which it begins to fetch. A collision only costs time.
    #[inline(always)]
    pub fn locate(&self, raw: &[u8]) -> u16 {
        let Some(first) = raw.get(..MIN_START) else {
            return 0;
        };
        let words = first[..TELLING].as_chunks().0.iter();
        let mix = |hash: u64, &word| {
            (hash.rotate_left(29) ^ u64::from_le_bytes(word)).wrapping_mul(HASH_MULTIPLIER)
        };
        let at = (words.fold((raw.len() / LANES) as u64, mix) >> (64 - GUESSES.ilog2())) as u16;
        prefetch(&self.guesses[usize::from(at)]);
        at
    }

    /// By the guess at that place, so many bytes of a command's code likely have no literal.
    #[inline(always)]
    pub fn guess(&self, at: u16, code: &[u8]) -> usize {
        let guess = self.guesses[usize::from(at)].into();
        match (MIN_START..=code.len()).contains(&guess) {
            true => guess,
            false => 0,
        }
    }

    /// Makes that guess right. Returns false if the code is too short for one.
    pub fn learn(&mut self, at: u16, code: &[u8]) -> bool {
        if code.len() < MIN_START {
            return false;
        }
        let at = usize::from(at);
        let len = simd::run(FirstLiteral(code)) as u16;
        if len < self.guesses[at] {
            self.changes += 1;
            if self.changes.is_multiple_of(GUESSES) {
                self.guesses.fill(UNKNOWN);
            }
            self.guesses[at] = len;
        }
        true
    }
}

/// The offset of the first quote or number, or else the length. The code must fill a window.
struct FirstLiteral<'a>(&'a [u8]);

impl Kernel for FirstLiteral<'_> {
    type Output = usize;

    #[inline(always)]
    fn run(self, simd: impl Simd) -> usize {
        let code = self.0;
        // Windows overlap by a byte, so that each byte is seen with the one before it.
        for base in (0..code.len()).step_by(LANES - 1) {
            let base = base.min(code.len() - LANES);
            let bytes = code[base..].first_chunk().unwrap_or(&[0; LANES]);
            let digits = simd.between(bytes, b'0', b'9');
            let in_name = (digits | letters(simd, bytes)) << 1 | u64::from(base > 0);
            let literals = digits & !in_name | simd.equal(bytes, b'\'');
            if literals != 0 {
                return base + literals.trailing_zeros() as usize;
            }
        }
        code.len()
    }
}
