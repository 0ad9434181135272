//! Copies a command without its strings' contents and its numbers, 64 bytes at a time.

use super::Buffer;
use crate::sys::simd::{Kernel, LANES, Simd, within_quotes};

/// Spans are copied [`LANES`] bytes at a time from anywhere in a window, so this many bytes
/// must be readable from a window's start, and writable from the end of the output.
pub const PADDING: usize = 2 * LANES;

/// Literals gather at the end of a statement, so its last bytes are not tried as plain windows.
const MIN_PLAIN: usize = 3 * LANES;

/// Appends the shape of `code` to the `len` bytes of `out`, and returns the new length.
pub struct Scan<'a> {
    pub code: &'a [u8],
    /// The bytes before this offset are left out. They must have no literal.
    pub start: usize,
    pub out: &'a mut [u8; size_of::<Buffer>()],
    pub len: usize,
}

/// What one window passes on to the next.
#[derive(Default)]
struct Carry {
    /// Each of these three is 1 if the window's last byte was in such a token, and otherwise 0.
    in_string: u64,
    in_name: u64,
    in_number: u64,
    /// Where the last number ends that stayed as a position.
    position_end: usize,
}

impl Kernel for Scan<'_> {
    type Output = usize;

    #[inline(always)]
    fn run(mut self, simd: impl Simd) -> usize {
        let code = self.code;
        // The last windows are copied from a padded buffer. It is filled first, so that the
        // stores have completed by the time it is read.
        let mut tail = [0; 2 * PADDING];
        match code.last_chunk::<PADDING>() {
            Some(last) => tail[..PADDING].copy_from_slice(last),
            None => tail[PADDING - code.len()..PADDING].copy_from_slice(code),
        }
        let in_name_at = |at: usize| {
            let before = code[..at].last();
            before.map_or(0, |&byte| IN_NAME[usize::from(byte)].into())
        };
        let (mut carry, mut base) = (Carry::default(), self.start);
        carry.in_name = in_name_at(base);
        while base < code.len() {
            if code.len() - base >= MIN_PLAIN && carry.in_string | carry.in_number == 0 {
                // The last byte is held back, so that the window below is never empty.
                base += self.copy_plain(simd, &code[base..code.len() - 1]);
                carry.in_name = in_name_at(base);
            }
            let rest = &code[base..];
            let window = rest.first_chunk();
            let Some(window) = window.or_else(|| tail[PADDING - rest.len()..].first_chunk()) else {
                unreachable!("the tail is padded");
            };
            self.window(simd, window, base, &mut carry);
            base += LANES;
        }
        self.len
    }
}

impl Scan<'_> {
    /// Copies windows up to the first that may have a literal, and returns their length. In a
    /// long statement that is most of them, so this loop does as little as it can.
    #[inline(always)]
    fn copy_plain(&mut self, simd: impl Simd, code: &[u8]) -> usize {
        let windows = code.as_chunks::<LANES>().0.iter();
        let (mut copied, mut in_name) = (0, 0);
        for (bytes, out) in windows.zip(self.out[self.len..].as_chunks_mut().0) {
            let digits = simd.between(bytes, b'0', b'9');
            let names = digits | simd.between(bytes, b'_', 0xFF);
            // A digit after a capital ends the loop needlessly, but few names have one.
            if digits & !(names << 1 | in_name) | simd.equal(bytes, b'\'') != 0 {
                break;
            }
            *out = *bytes;
            in_name = names >> 63;
            copied += LANES;
        }
        self.len += copied;
        copied
    }

    /// Copies the first [`LANES`] bytes of `window`, which starts at offset `base` of the code.
    #[inline(always)]
    fn window(&mut self, simd: impl Simd, window: &[u8; PADDING], base: usize, carry: &mut Carry) {
        // A short command's padded copy is still being stored, and loading from it would stall.
        // So the last window is classified as the last 64 bytes of the code, shifted into place.
        let padding = LANES.saturating_sub(self.code.len() - base);
        let (bytes, shift) = match self.code[..base + LANES - padding].last_chunk() {
            Some(bytes) => (bytes, padding % LANES),
            None => (window.first_chunk().unwrap_or(&[0; LANES]), 0),
        };
        let quotes = simd.equal(bytes, b'\'') >> shift;
        let digits = simd.between(bytes, b'0', b'9') >> shift;
        let names = digits | letters(simd, bytes) >> shift;
        let mut quoted = carry.in_string.wrapping_neg();
        if quotes != 0 {
            quoted ^= within_quotes(quotes);
        }
        let digits = digits & !quoted;
        let mut starts = digits & !(names << 1 | carry.in_name);
        let mut short = starts & !(digits >> 1 & digits >> 2);
        while short != 0 {
            let offset = short.trailing_zeros();
            let at = base + offset as usize;
            if let Some(end) = likely_position(self.code, at, carry.position_end) {
                starts ^= 1 << offset;
                carry.position_end = end;
            }
            short &= short - 1;
        }
        // The carry of an addition runs from a number's first digit through the others.
        let numbers = digits & !digits.wrapping_add(starts | (carry.in_number & digits));
        (carry.in_string, carry.in_name) = (quoted >> 63, names >> 63);
        carry.in_number = numbers >> 63;
        // A backslash can escape a string's closing quote, and an asterisk can end a comment
        // around the string, so both stay for the soundness check to see.
        let mut stays = quotes;
        if quoted != 0 {
            stays |= (simd.equal(bytes, b'\\') | simd.equal(bytes, b'*')) >> shift;
        }
        let within = u64::MAX >> (padding % LANES);
        self.copy_spans(window, within & !(numbers | quoted & !stays), starts);
    }

    /// Copies the `kept` bytes of `window`, with a `0` for each bit of `numbers`.
    #[inline(always)]
    fn copy_spans(&mut self, window: &[u8; PADDING], kept: u64, numbers: u64) {
        // A number's `0` is written with the span before it, or here if there is none.
        self.spare()[0] = b'0';
        self.len += (numbers & 1) as usize;
        let (mut firsts, mut lasts) = (kept & !(kept << 1), kept & !(kept >> 1));
        while firsts != 0 {
            let first = firsts.trailing_zeros() as usize % LANES;
            let last = lasts.trailing_zeros() as usize % LANES;
            self.spare().copy_from_slice(&window[first..][..LANES]);
            self.len += last + 1 - first;
            self.spare()[0] = b'0';
            self.len += (numbers >> last >> 1 & 1) as usize;
            (firsts, lasts) = (firsts & (firsts - 1), lasts & (lasts - 1));
        }
    }

    #[inline(always)]
    fn spare(&mut self) -> &mut [u8] {
        &mut self.out[self.len..][..LANES]
    }
}

/// Selects the bytes of [`IN_NAME`] that are no digits.
#[inline(always)]
pub fn letters(simd: impl Simd, bytes: &[u8; LANES]) -> u64 {
    simd.between(bytes, b'A', b'Z') | simd.between(bytes, b'_', 0xFF) | simd.equal(bytes, b'$')
}

/// The bytes after which a digit is part of a name or of a placeholder such as `$1`, and stays.
/// The few symbols above `_` are included because that saves a comparison.
pub static IN_NAME: [bool; 256] = {
    let mut table = [false; 256];
    let mut byte = 0;
    while byte < 256 {
        table[byte] = matches!(byte as u8, b'$' | b'0'..=b'9' | b'A'..=b'Z' | b'_'..);
        byte += 1;
    }
    table
};

/// The end of the number at `at`, if it looks like a column's position, as in `GROUP BY 1, 2` or
/// `ORDER BY "a" DESC, 3`. Positions tell commands apart, so a shape without them is unsound.
/// `previous_end` is the end of the last such number, or zero.
///
/// A wrong guess is safe. A literal that stays only gives its command more shapes.
#[inline(always)]
pub fn likely_position(code: &[u8], at: usize, previous_end: usize) -> Option<usize> {
    let before = &code[..at];
    let follows_item = match before.strip_suffix(b" ").unwrap_or(before) {
        [.., b' ', b'B' | b'b', b'Y' | b'y'] | [.., b'"' | b'`', b','] => true,
        // `ASC`, `DESC`, `NULLS FIRST` or `NULLS LAST`.
        [.., b'S' | b's', b'C' | b'c' | b'T' | b't', b','] => true,
        [item @ .., b','] => previous_end > 0 && item.len() == previous_end,
        _ => false,
    };
    follows_item.then_some(())?;
    let digits = code[at..].iter().take(3);
    let len = digits.take_while(|byte| byte.is_ascii_digit()).count();
    (len < 3).then_some(at + len)
}
