//! The buffer that a normalised text is written to. It also validates, hashes and truncates
//! the finished text.

use std::hash::Hasher as _;

use twox_hash::XxHash3_64;

use super::MAX_TEXT;

/// Ends the text of a command that arrived incomplete.
const INCOMPLETE_SUFFIX: &str = " …";
/// Replaces [`INCOMPLETE_SUFFIX`] in a whole command that happens to end with those characters.
const ESCAPED_SUFFIX: &str = r" \xE2\x80\xA6";

/// The size of a vector register. A short token is written by copying a whole block and then
/// advancing by the token's length, which avoids a call to `memcpy`.
pub const BLOCK: usize = 16;

#[derive(Debug, Default)]
pub struct Text {
    /// Longer than the text, so that blocks can be written past its end.
    buffer: Vec<u8>,
    len: usize,
    /// Whether the text may hold NUL or invalid UTF-8.
    unvalidated: bool,
}

impl Text {
    pub fn clear(&mut self) {
        self.len = 0;
        self.unvalidated = false;
    }

    pub fn len(&self) -> usize {
        self.len
    }

    pub fn as_bytes(&self) -> &[u8] {
        &self.buffer[..self.len]
    }

    /// What was written from `start` on.
    pub fn since(&mut self, start: usize) -> &mut [u8] {
        &mut self.buffer[start..self.len]
    }

    pub fn truncate(&mut self, len: usize) {
        self.len = self.len.min(len);
    }

    /// Appends valid UTF-8 that has no NUL.
    #[inline(always)]
    pub fn push(&mut self, bytes: &[u8]) {
        loop {
            if let Some(spare) = self.buffer.get_mut(self.len..self.len + bytes.len()) {
                spare.copy_from_slice(bytes);
                return self.advance(bytes.len());
            }
            self.grow(bytes.len());
        }
    }

    /// Appends arbitrary bytes, which [`finish`](Self::finish) will validate.
    pub fn push_unvalidated(&mut self, bytes: &[u8]) {
        self.unvalidated = true;
        self.push(bytes);
    }

    /// Appends a space if `space`, then `bytes` as in [`push`](Self::push).
    #[inline(always)]
    pub fn push_spaced<const N: usize>(&mut self, space: bool, bytes: &[u8; N]) {
        self.push_prefix(space, bytes, N);
    }

    /// Appends a space if `space`, then the first `len` of `bytes`, without branching on either.
    /// `N` is at most [`BLOCK`].
    #[inline(always)]
    pub fn push_prefix<const N: usize>(&mut self, space: bool, bytes: &[u8; N], len: usize) {
        let space = usize::from(space);
        let spare = self.spare_capacity::<{ BLOCK + 1 }>();
        spare[0] = b' ';
        spare[space..][..N].copy_from_slice(bytes);
        self.advance(space + len);
    }

    /// The next `N` bytes of the buffer. [`advance`](Self::advance) adds them to the text.
    #[inline(always)]
    pub fn spare_capacity<const N: usize>(&mut self) -> &mut [u8; N] {
        if self.buffer.len() < self.len + N {
            self.grow(N);
        }
        match self
            .buffer
            .get_mut(self.len..)
            .and_then(<[u8]>::first_chunk_mut)
        {
            Some(spare) => spare,
            None => unreachable!("the buffer has just grown"),
        }
    }

    #[inline(always)]
    pub fn advance(&mut self, len: usize) {
        self.len += len;
    }

    #[cold]
    #[inline(never)]
    fn grow(&mut self, len: usize) {
        self.buffer.resize(self.len + len + 4096, 0);
    }

    /// Turns the text into the form that is stored. Returns its fingerprint, and whether it
    /// was cut to [`MAX_TEXT`].
    #[inline]
    pub fn finish(&mut self, whole: bool) -> (u64, bool) {
        if !whole {
            self.push(INCOMPLETE_SUFFIX.as_bytes());
        } else if self.unvalidated && self.as_bytes().ends_with(INCOMPLETE_SUFFIX.as_bytes()) {
            self.len -= INCOMPLETE_SUFFIX.len();
            self.push(ESCAPED_SUFFIX.as_bytes());
        }
        let fingerprint = if self.unvalidated && !is_clean(self.as_bytes()) {
            self.escape()
        } else {
            XxHash3_64::oneshot(self.as_bytes())
        };
        let cut = self.len > MAX_TEXT;
        if cut {
            self.cut(if whole { "" } else { INCOMPLETE_SUFFIX });
        }
        (fingerprint, cut)
    }

    #[cold]
    fn cut(&mut self, suffix: &str) {
        self.len = MAX_TEXT - suffix.len();
        while self.buffer[self.len] & 0xC0 == 0x80 {
            self.len -= 1;
        }
        self.push(suffix.as_bytes());
    }

    /// Writes NUL and invalid bytes as `\xNN`, and returns the hash of the result. That may be
    /// four times as long, so no more of it is kept than [`cut`](Self::cut) needs.
    #[cold]
    fn escape(&mut self) -> u64 {
        let mut hasher = XxHash3_64::new();
        let mut kept = Vec::new();
        let mut write = |bytes: &[u8]| {
            hasher.write(bytes);
            kept.extend_from_slice(&bytes[..bytes.len().min(MAX_TEXT + 1 - kept.len())]);
        };
        for chunk in self.as_bytes().utf8_chunks() {
            for (index, piece) in chunk.valid().split('\0').enumerate() {
                if index > 0 {
                    write(&escaped(0));
                }
                write(piece.as_bytes());
            }
            for &byte in chunk.invalid() {
                write(&escaped(byte));
            }
        }
        self.len = 0;
        self.push(&kept);
        hasher.finish()
    }
}

/// Whether `bytes` are valid UTF-8 without NUL.
fn is_clean(bytes: &[u8]) -> bool {
    memchr::memchr(0, bytes).is_none() && str::from_utf8(bytes).is_ok()
}

fn escaped(byte: u8) -> [u8; 4] {
    let digit = |value: u8| b"0123456789ABCDEF"[usize::from(value)];
    [b'\\', b'x', digit(byte >> 4), digit(byte & 15)]
}
