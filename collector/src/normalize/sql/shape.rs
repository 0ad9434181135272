//! A command's shape: its bytes, with plain strings emptied and each number made a `0`.
//!
//! Finding it takes a fraction of the time that lexing does, since it knows no dialect and no
//! context. So it can be wrong, as for a quote in a name. [`is_sound`] tells, once for all the
//! commands of a shape, whether what was left out can matter.

use cmdstat_protocol::Syntax;

use super::Rules;
use super::block::{self, Block, is_name_byte};
use super::lexer::{Lexer, Token};
use crate::normalize::text::BLOCK;

/// A longer command is seldom seen twice in one shape.
const MAX_COMMAND: usize = 4096;
const WINDOW: usize = 64;

/// The buffer that shapes are written to.
pub struct Shaper(Box<[u8; MAX_COMMAND + 2 * WINDOW]>);

/// A bit for each byte of a window.
#[derive(Default)]
struct Classes {
    quotes: u64,
    digits: u64,
    /// A digit after one of these is part of a name.
    letters: u64,
    /// Backslashes and asterisks stay even within a string, because they can escape its closing
    /// quote or end a comment around it.
    always_kept: u64,
}

impl Classes {
    #[inline(always)]
    fn of(window: &[u8]) -> Self {
        let mut classes = Self::default();
        for (index, block) in window[..WINDOW].as_chunks().0.iter().enumerate() {
            let (block, place) = (Block::new(block), |bits| u64::from(bits) << (index * BLOCK));
            classes.quotes |= place(block.either(b'\'', b'\''));
            classes.digits |= place(block.digits());
            classes.letters |= place(block.letters());
            classes.always_kept |= place(block.either(b'\\', b'*'));
        }
        classes
    }
}

/// What the last byte of the window before was, each 0 or 1.
#[derive(Default)]
struct Carry {
    in_string: u64,
    in_word: u64,
    in_number: u64,
}

impl Carry {
    /// The bytes to leave out, and those of them that start a number.
    #[inline(always)]
    fn literals(&mut self, classes: &Classes) -> (u64, u64) {
        let quoted = [1, 2, 4, 8, 16, 32]
            .into_iter()
            .fold(classes.quotes ^ self.in_string, |bits, by| {
                bits ^ bits << by
            });
        let (digits, words) = (classes.digits & !quoted, classes.digits | classes.letters);
        let starts = digits & !(words << 1 | self.in_word);
        // The carry of an addition runs from a number's first digit through the others.
        let numbers = digits & !digits.wrapping_add(starts | (self.in_number & digits));
        (self.in_string, self.in_word, self.in_number) = (quoted >> 63, words >> 63, numbers >> 63);
        let contents = quoted & !classes.quotes & !classes.always_kept;
        (contents | numbers, starts)
    }
}

impl Default for Shaper {
    fn default() -> Self {
        Self(Box::new([0; _]))
    }
}

impl Shaper {
    /// Whether commands in this syntax have shapes.
    pub fn knows(syntax: Syntax) -> bool {
        Rules::of(syntax).is_some()
    }

    /// `None` if the command is too long.
    #[inline]
    pub fn shape(&mut self, raw: &[u8]) -> Option<&[u8]> {
        if raw.len() > MAX_COMMAND {
            return None;
        }
        // Bytes are copied a window at a time, from anywhere in a window.
        let tail_start = raw.len().saturating_sub(WINDOW) / WINDOW * WINDOW;
        let mut tail = [0; 3 * WINDOW];
        tail[..raw.len() - tail_start].copy_from_slice(&raw[tail_start..]);

        let (mut carry, mut len) = (Carry::default(), 0);
        for base in (0..raw.len()).step_by(WINDOW) {
            let window = match base.checked_sub(tail_start) {
                Some(offset) => &tail[offset..][..2 * WINDOW],
                None => &raw[base..][..2 * WINDOW],
            };
            let (literals, numbers) = carry.literals(&Classes::of(window));
            let within = u64::MAX >> WINDOW.saturating_sub(raw.len() - base);
            let kept = within & !literals;
            // A number's `0` is written with the bytes before it, or here if there are none.
            self.0[len] = b'0';
            len += (numbers & 1) as usize;
            let (mut starts, mut lasts) = (kept & !(kept << 1), kept & !(kept >> 1));
            while starts != 0 {
                let [start, last] =
                    [starts, lasts].map(|bits| bits.trailing_zeros() as usize % WINDOW);
                self.0[len..][..WINDOW].copy_from_slice(&window[start..][..WINDOW]);
                len += last + 1 - start;
                self.0[len] = b'0';
                len += (numbers >> last >> 1 & 1) as usize;
                (starts, lasts) = (starts & (starts - 1), lasts & (lasts - 1));
            }
        }
        Some(&self.0[..len])
    }
}

/// Where the numbers are in a shape, or in a part of one.
fn numbers(text: &[u8]) -> impl Iterator<Item = usize> {
    let in_name = |at: usize| {
        text.get(at)
            .is_some_and(|&byte| is_name_byte(byte) && byte != b'$')
    };
    (0..text.len()).filter(move |&at| text[at].is_ascii_digit() && !in_name(at.wrapping_sub(1)))
}

/// Whether every command of this shape has its normalised text, which is given.
pub fn is_sound(shape: &[u8], rules: Rules, normalized: &[u8]) -> bool {
    let starts_name = |at: usize| shape.get(at + 1).copied().is_some_and(block::is_name_byte);
    if shape.contains(&b'\\') || numbers(shape).any(starts_name) {
        return false;
    }
    // Such as a position in `ORDER BY`.
    if numbers(normalized).next().is_some() {
        return false;
    }
    let mut lexer = Lexer::new(shape, rules);
    loop {
        let (kind, token) = (lexer.next(), lexer.token());
        let sound = match (kind, token) {
            (Token::End, _) => return true,
            // MySQL's conditional code, or the body of a routine, may end within a string.
            (Token::Ignored, _) | (Token::LongWord, [b'$', ..]) => false,
            (Token::Comment, [b'/', ..]) => has_empty_strings(token),
            (Token::String, [b'\'', rest @ ..] | [_, b'\'', rest @ ..]) => {
                token[0] != b'"' && rest.len() % 2 == 1 && rest.iter().all(|&byte| byte == b'\'')
            }
            _ if token.contains(&b'\'') => false,
            (Token::Number | Token::Placeholder | Token::Comment, _) => true,
            _ => numbers(token).next().is_none(),
        };
        if !sound {
            return false;
        }
    }
}

/// Whether its quotes come in pairs with nothing between them.
fn has_empty_strings(text: &[u8]) -> bool {
    let pieces = || text.split(|&byte| byte == b'\'');
    pieces().count() % 2 == 1 && pieces().skip(1).step_by(2).all(<[u8]>::is_empty)
}

#[cfg(test)]
mod tests;
