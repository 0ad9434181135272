//! Finds the end of a word and folds its case, sixteen bytes at a time and without branches.

use wide::i8x16;

use crate::group::text::BLOCK;

/// A short word in lower case, padded with zeros.
pub type Folded = [u8; BLOCK];

/// Whether `byte` can be in an unquoted name.
#[inline]
pub fn is_name_byte(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || byte == b'_' || byte == b'$' || byte >= 0x80
}

/// The length of the ASCII word at `at`, up to a block, and the word itself if it is shorter.
#[inline(always)]
pub fn scan(input: &[u8], at: usize) -> (usize, Folded) {
    let bytes = vector(load(input, at));
    let case_bit = splat(0x20);
    let letters = between(bytes | case_bit, b'a', b'z');
    let others = between(bytes, b'0', b'9') | bytes.simd_eq(splat(b'_'));
    let in_word = letters | others | bytes.simd_eq(splat(b'$'));
    let len = (in_word.to_bitmask() as u16).trailing_ones() as usize;
    let folded = (bytes | (letters & case_bit)) & vector(PREFIXES[len]);
    (len, folded.to_array().map(i8::cast_unsigned))
}

#[inline(always)]
pub fn upper(word: Folded) -> Folded {
    let bytes = vector(word);
    let upper = bytes ^ (between(bytes, b'a', b'z') & splat(0x20));
    upper.to_array().map(i8::cast_unsigned)
}

/// The number of digits at `at`, up to a block.
#[inline(always)]
pub fn digits(input: &[u8], at: usize) -> usize {
    let digits = between(vector(load(input, at)), b'0', b'9');
    (digits.to_bitmask() as u16).trailing_ones() as usize
}

/// The place of the first `one` or `other` from `at` on. Most strings end within a block,
/// and for those this is quicker than a call.
#[inline(always)]
pub fn find(input: &[u8], at: usize, one: u8, other: u8) -> Option<usize> {
    let bytes = vector(load(input, at));
    match (bytes.simd_eq(splat(one)) | bytes.simd_eq(splat(other))).to_bitmask() {
        0 => Some(at + BLOCK + memchr::memchr2(one, other, input.get(at + BLOCK..)?)?),
        found => Some(at + found.trailing_zeros() as usize),
    }
}

/// For each length, a mask of so many bytes.
static PREFIXES: [[u8; BLOCK]; BLOCK + 1] = {
    let mut masks = [[0xFF; BLOCK]; BLOCK + 1];
    let mut len = 0;
    while len < BLOCK {
        masks[len] = ((1u128 << (8 * len)) - 1).to_le_bytes();
        len += 1;
    }
    masks
};

/// The block at `at`, with zeros past the input's end.
#[inline(always)]
fn load(input: &[u8], at: usize) -> [u8; BLOCK] {
    let rest = input.get(at..).unwrap_or_default();
    match rest.first_chunk() {
        Some(block) => *block,
        None => load_end(input, rest),
    }
}

#[inline(always)]
fn load_end(input: &[u8], rest: &[u8]) -> [u8; BLOCK] {
    let block = match input.last_chunk() {
        Some(last) if !rest.is_empty() => u128::from_le_bytes(*last) >> (8 * (BLOCK - rest.len())),
        _ => load_short(rest),
    };
    block.to_le_bytes()
}

#[inline(never)]
fn load_short(bytes: &[u8]) -> u128 {
    let bytes = bytes.iter().rev();
    bytes.fold(0, |block, &byte| block << 8 | u128::from(byte))
}

#[inline(always)]
fn vector(bytes: [u8; BLOCK]) -> i8x16 {
    i8x16::from_array(bytes.map(u8::cast_signed))
}

#[inline(always)]
fn splat(byte: u8) -> i8x16 {
    i8x16::splat(byte.cast_signed())
}

/// Moves the range to the bottom of the signed bytes, so that one comparison tests both ends.
#[inline(always)]
fn between(bytes: i8x16, low: u8, high: u8) -> i8x16 {
    (bytes + splat(0x80 - low)).simd_lt(splat(0x80 + (high - low) + 1))
}
