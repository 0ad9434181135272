//! Finds where tokens start in a window of the input, with vector instructions.

use super::block::{self, Block};
use crate::normalize::text::BLOCK;

/// Only tokens that start within this many bytes of a window are taken from it. The masks cover
/// one block more, so they include the end of any short token.
pub const STRIDE: usize = 64 - BLOCK;
/// The size of a window, with padding so that tokens are read without a bounds check.
pub const WINDOW: usize = 64 + 2 * BLOCK;

/// The bytes that cannot change the meaning of the token before them.
static SEPARATES: [bool; 256] = {
    let mut separates = [false; 256];
    let mut byte = 0;
    while byte < 256 {
        separates[byte] = matches!(byte as u8, 0..=b' ' | b',' | b'(' | b')' | b';');
        byte += 1;
    }
    separates
};

/// The tokens of a window that are still to be written.
pub struct TokenStarts<'a> {
    window: &'a [u8; WINDOW],
    /// A bit for each byte that starts a token.
    starts: u64,
    /// A bit for each byte that cannot be in an ASCII word.
    breaks: u64,
    /// A bit for each byte within the stride that is not blank.
    visible: u64,
}

/// The bytes from a token's start on.
#[derive(Clone, Copy)]
pub struct TokenStart<'a> {
    pub bytes: &'a [u8; 2 * BLOCK],
    breaks: u64,
}

impl<'a> TokenStarts<'a> {
    #[inline(always)]
    pub fn new(window: &'a [u8; WINDOW]) -> Self {
        let (words, visible) = block::masks(window);
        let visible = visible & ((1 << STRIDE) - 1);
        Self {
            window,
            starts: visible & !(words & words << 1),
            breaks: !words,
            visible,
        }
    }

    /// Continues at `offset`, within the stride, even if that is the middle of a word.
    #[inline(always)]
    pub fn skip_to(&mut self, offset: usize) {
        self.starts = (self.starts & (u64::MAX << offset)) | (self.visible & (1 << offset));
    }

    /// The end of the stride, or of a word that extends past it.
    #[inline(always)]
    pub fn end(&self) -> usize {
        let excess = (self.breaks >> (STRIDE - 1) | 1 << (BLOCK + 1)).trailing_zeros();
        STRIDE.max(STRIDE - 1 + excess as usize)
    }

    #[inline(always)]
    pub fn offset(&self) -> usize {
        self.starts.trailing_zeros() as usize
    }

    #[inline(always)]
    pub fn first(&self) -> Option<TokenStart<'a>> {
        let offset = std::num::NonZero::new(self.starts)?.trailing_zeros();
        Some(TokenStart {
            bytes: self.window[offset as usize..].first_chunk()?,
            breaks: self.breaks >> offset,
        })
    }

    #[inline(always)]
    pub fn drop_first(&mut self) {
        self.starts &= self.starts - 1;
    }

    /// Drops the token starts within the first token, which is `len` bytes long.
    #[inline(always)]
    pub fn drop_bytes(&mut self, len: usize) {
        self.starts &= u64::MAX.unbounded_shl((self.offset() + len) as u32);
    }
}

impl TokenStart<'_> {
    #[inline(always)]
    pub fn word_follows(self) -> bool {
        self.breaks & 2 == 0
    }

    #[inline(always)]
    pub fn block(self, ahead: usize) -> Block {
        Block::new(self.bytes[ahead..].first_chunk().unwrap_or(&[0; BLOCK]))
    }

    /// The length of the word that the token starts with, up to a block.
    #[inline(always)]
    pub fn word_len(self) -> usize {
        (self.breaks | 1 << BLOCK).trailing_zeros() as usize
    }

    /// The length of the token, if it is one word in quotes and shorter than two blocks.
    #[inline(always)]
    pub fn quoted_len(self) -> Option<usize> {
        let len = (self.breaks >> 1).trailing_zeros() as usize + 2;
        (len < 2 * BLOCK && self.bytes[len - 1] == self.bytes[0]).then_some(len)
    }

    #[inline(always)]
    pub fn separates(self, ahead: usize) -> bool {
        SEPARATES[usize::from(self.bytes[ahead])]
    }
}
