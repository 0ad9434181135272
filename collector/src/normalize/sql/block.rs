//! Classifies bytes and folds their case, sixteen at a time and without branches.

use wide::{bytemuck, i8x16};

use crate::normalize::text::BLOCK;

/// Whether `byte` can be in an unquoted name.
#[inline]
pub fn is_name_byte(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || byte == b'_' || byte == b'$' || byte >= 0x80
}

/// Whether the ASCII word before `byte` may be only the start of a name, or a string's prefix.
#[inline(always)]
pub fn may_continue(byte: u8) -> bool {
    byte.cast_signed() < 0 || byte | 1 == b'\''
}

/// Bytes in a vector register.
#[derive(Clone, Copy, Default)]
pub struct Block(i8x16);

impl Block {
    #[inline(always)]
    pub fn new(bytes: &[u8; BLOCK]) -> Self {
        Self(bytemuck::cast(*bytes))
    }

    #[inline(always)]
    pub fn bytes(self) -> [u8; BLOCK] {
        bytemuck::cast(self.0)
    }

    /// The bytes as one number, the first lowest.
    #[inline(always)]
    pub fn number(self) -> u128 {
        let [low, high]: [u64; 2] = bytemuck::cast(self.0);
        u128::from(u64::from_le(low)) | u128::from(u64::from_le(high)) << 64
    }

    /// The first `len` bytes, and zeros after them.
    #[inline(always)]
    pub fn first(self, len: usize) -> Self {
        Self(self.0 & Self::new(&PREFIXES[len]).0)
    }

    #[inline(always)]
    pub fn lower(self) -> Self {
        Self(self.0 | (self.between(b'A', b'Z') & splat(0x20)))
    }

    #[inline(always)]
    pub fn upper(self) -> Self {
        Self(self.0 ^ (self.between(b'a', b'z') & splat(0x20)))
    }

    /// Whether the first `len` bytes have no capital.
    #[inline(always)]
    pub fn is_lower(self, len: usize) -> bool {
        self.between(b'A', b'Z').to_bitmask().trailing_zeros() as usize >= len
    }

    #[inline(always)]
    pub fn leading_digits(self) -> usize {
        (self.digits() as u16).trailing_ones() as usize
    }

    /// The offset of the first `one` or `other`.
    #[inline(always)]
    pub fn find(self, one: u8, other: u8) -> Option<usize> {
        let found = self.either(one, other);
        (found != 0).then(|| found.trailing_zeros() as usize)
    }

    /// A bit for each `one` or `other`.
    #[inline(always)]
    fn either(self, one: u8, other: u8) -> u32 {
        (self.0.simd_eq(splat(one)) | self.0.simd_eq(splat(other))).to_bitmask()
    }

    /// A bit for each digit.
    #[inline(always)]
    fn digits(self) -> u32 {
        self.between(b'0', b'9').to_bitmask()
    }

    /// A bit for each byte that can be in an ASCII word.
    #[inline(always)]
    fn in_word(self) -> u32 {
        let letters = Self(self.0 | splat(0x20)).between(b'a', b'z');
        let others = self.0.simd_eq(splat(b'_')) | self.0.simd_eq(splat(b'$'));
        (letters | self.between(b'0', b'9') | others).to_bitmask()
    }

    /// Selects the bytes from `low` to `high`. The range is shifted to the lowest signed values,
    /// so one comparison tests both ends.
    #[inline(always)]
    fn between(self, low: u8, high: u8) -> i8x16 {
        (self.0 + splat(0x80 - low)).simd_lt(splat(0x80 + (high - low) + 1))
    }
}

#[inline(always)]
fn splat(byte: u8) -> i8x16 {
    i8x16::splat(byte.cast_signed())
}

/// For each length, a mask that selects that many leading bytes.
static PREFIXES: [[u8; BLOCK]; BLOCK + 1] = {
    let mut masks = [[0xFF; BLOCK]; BLOCK + 1];
    let mut len = 0;
    while len < BLOCK {
        masks[len] = ((1u128 << (8 * len)) - 1).to_le_bytes();
        len += 1;
    }
    masks
};

/// A bit for each of the first 64 bytes: whether it can be in an ASCII word, and whether it is
/// neither a space nor a control character.
#[inline(always)]
pub fn masks<const N: usize>(bytes: &[u8; N]) -> (u64, u64) {
    let (mut words, mut blanks) = (0, 0);
    for (index, block) in bytes[..64].as_chunks().0.iter().enumerate() {
        let block = Block::new(block);
        words |= u64::from(block.in_word()) << (index * BLOCK);
        blanks |= u64::from(block.between(0, b' ').to_bitmask()) << (index * BLOCK);
    }
    (words, !blanks)
}

/// The length of the ASCII word at `at`, up to a block, and those bytes in lower case.
#[inline]
pub fn scan(input: &[u8], at: usize) -> (usize, Block) {
    let block = load(input, at);
    let len = (block.in_word() as u16).trailing_ones() as usize;
    (len, block.lower().first(len))
}

/// The offset of the first `one` or `other` from `at` on. Most strings end within a block,
/// and for those this is quicker than a call.
#[inline(always)]
pub fn find(input: &[u8], at: usize, one: u8, other: u8) -> Option<usize> {
    match load(input, at).find(one, other) {
        Some(found) => Some(at + found),
        None => Some(at + BLOCK + memchr::memchr2(one, other, input.get(at + BLOCK..)?)?),
    }
}

/// The block at `at`, with zeros past the input's end.
#[inline(always)]
pub fn load(input: &[u8], at: usize) -> Block {
    let rest = input.get(at..).unwrap_or_default();
    match rest.first_chunk() {
        Some(block) => Block::new(block),
        None => load_end(input, rest),
    }
}

#[inline(never)]
fn load_end(input: &[u8], rest: &[u8]) -> Block {
    let block = match input.last_chunk() {
        Some(last) if !rest.is_empty() => u128::from_le_bytes(*last) >> (8 * (BLOCK - rest.len())),
        _ => rest
            .iter()
            .rfold(0, |block, &byte| block << 8 | u128::from(byte)),
    };
    Block::new(&block.to_le_bytes())
}
