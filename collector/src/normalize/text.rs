//! The buffer that a normalised text is written to, and its last step: check, hash and cut.

use std::hash::Hasher as _;

use twox_hash::XxHash3_64;

use super::MAX_TEXT;

/// Ends the text of a command of which only the start is known.
const START_MARK: &str = " …";
/// Stands in for [`START_MARK`] where a whole command happens to end so.
const ESCAPED_MARK: &str = r" \xE2\x80\xA6";

/// The size of a piece that is copied whole, however little of it counts.
pub const BLOCK: usize = 16;

#[derive(Debug, Default)]
pub struct Text {
    /// Longer than the text, so that blocks can be written past its end.
    buffer: Vec<u8>,
    len: usize,
    /// Whether it may hold NUL or invalid UTF-8.
    unchecked: bool,
}

impl Text {
    pub fn clear(&mut self) {
        self.len = 0;
        self.unchecked = false;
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
            if let Some(room) = self.buffer.get_mut(self.len..self.len + bytes.len()) {
                room.copy_from_slice(bytes);
                return self.advance(bytes.len());
            }
            self.grow(bytes.len());
        }
    }

    /// Appends any bytes.
    pub fn push_unchecked(&mut self, bytes: &[u8]) {
        self.unchecked = true;
        self.push(bytes);
    }

    /// Appends a space if `gap`, then `bytes` as in [`push`](Self::push).
    #[inline(always)]
    pub fn push_after<const N: usize>(&mut self, gap: bool, bytes: &[u8; N]) {
        self.push_first(gap, bytes, N);
    }

    /// Appends a space if `gap`, then the first `len` of at most a block of `bytes`.
    /// Neither costs a branch.
    #[inline(always)]
    pub fn push_first<const N: usize>(&mut self, gap: bool, bytes: &[u8; N], len: usize) {
        let gap = usize::from(gap);
        let room = self.room::<{ BLOCK + 1 }>();
        room[0] = b' ';
        room[gap..][..N].copy_from_slice(bytes);
        self.advance(gap + len);
    }

    /// The bytes after the text. [`advance`](Self::advance) makes them a part of it.
    #[inline(always)]
    pub fn room<const N: usize>(&mut self) -> &mut [u8; N] {
        if self.buffer.len() < self.len + N {
            self.grow(N);
        }
        match self
            .buffer
            .get_mut(self.len..)
            .and_then(<[u8]>::first_chunk_mut)
        {
            Some(room) => room,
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

    /// Leaves the text that is stored. Returns the fingerprint, and whether the text was cut.
    #[inline]
    pub fn finish(&mut self, whole: bool) -> (u64, bool) {
        if !whole {
            self.push(START_MARK.as_bytes());
        } else if self.unchecked && self.as_bytes().ends_with(START_MARK.as_bytes()) {
            self.len -= START_MARK.len();
            self.push(ESCAPED_MARK.as_bytes());
        }
        let fingerprint = if self.unchecked && !is_clean(self.as_bytes()) {
            self.escape()
        } else {
            XxHash3_64::oneshot(self.as_bytes())
        };
        let cut = self.len > MAX_TEXT;
        if cut {
            self.cut(if whole { "" } else { START_MARK });
        }
        (fingerprint, cut)
    }

    #[cold]
    fn cut(&mut self, mark: &str) {
        self.len = MAX_TEXT - mark.len();
        while self.buffer[self.len] & 0xC0 == 0x80 {
            self.len -= 1;
        }
        self.push(mark.as_bytes());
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
