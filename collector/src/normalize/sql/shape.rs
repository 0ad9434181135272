//! A command's shape: its bytes with the likely literals left out. Plain strings are emptied,
//! a number becomes `0`, and a comment at either end of the command loses its text.
//!
//! Finding the shape takes a fraction of the time that lexing does, because it ignores the
//! dialect and the context. So it can be wrong, as for a quote in a name. [`is_sound`] tells,
//! once for all the commands of a shape, whether what was left out can matter.

pub mod comments;
mod scan;
mod soundness;
mod starts;

use cmdstat_protocol::Syntax;

use self::comments::EndComments;
use self::scan::{PADDING, Scan};
pub use self::soundness::is_sound;
use self::starts::PlainStarts;
use super::Rules;
use crate::sys::simd;

/// A longer command is seldom seen twice in one shape.
const MAX_COMMAND: usize = 16 * 1024;

/// Aligned to a cache line, so that most vector loads and stores touch only one.
#[repr(align(64))]
struct Buffer([u8; MAX_COMMAND + PADDING]);

/// A command whose shape will soon be asked for.
#[derive(Clone, Copy)]
pub struct ExpectedCommand<'a> {
    pub raw: &'a [u8],
    /// Where the guess of its start is.
    guess: u16,
}

/// Finds the shapes of commands. It owns the buffer that they are written to.
pub struct Shaper {
    buffer: Box<Buffer>,
    starts: PlainStarts,
}

impl Default for Shaper {
    fn default() -> Self {
        Self {
            buffer: Box::new(Buffer([0; _])),
            starts: PlainStarts::default(),
        }
    }
}

impl Shaper {
    /// Whether commands in this syntax have shapes.
    pub fn knows(syntax: Syntax) -> bool {
        Rules::of(syntax).is_some()
    }

    /// The shape of `raw`, or `None` if the command is too long to have one.
    pub fn shape(&mut self, raw: &[u8]) -> Option<&[u8]> {
        (raw.len() <= MAX_COMMAND).then(|| self.shape_from(EndComments::of(raw), 0))
    }

    /// Begins to fetch what [`likely_shape`](Self::likely_shape) reads for a command.
    #[inline(always)]
    pub fn expect<'a>(&self, raw: &'a [u8]) -> ExpectedCommand<'a> {
        let guess = self.starts.locate(raw);
        ExpectedCommand { raw, guess }
    }

    /// The shape in two pieces, and the comments that it leaves out. The first piece is a start of
    /// `raw` that has not been read: it is only guessed to have no literal. The guess is right after
    /// [`learn_start`](Self::learn_start), and so for any command that gives the same pieces as then.
    #[inline(always)]
    pub fn likely_shape<'a: 'b, 'b>(
        &'b mut self,
        ExpectedCommand { raw, guess }: ExpectedCommand<'a>,
    ) -> Option<([&'b [u8]; 2], EndComments<'a>)> {
        let ends = (raw.len() <= MAX_COMMAND).then(|| EndComments::of(raw))?;
        let start = match ends.leading {
            None => self.starts.guess(guess, ends.code),
            Some(_) => 0,
        };
        Some(([&raw[..start], self.shape_from(ends, start)], ends))
    }

    /// Makes the guess right for `raw`. Returns false if it has always been, as for a short command.
    pub fn learn_start(&mut self, raw: &[u8]) -> bool {
        let ends = EndComments::of(raw);
        ends.leading.is_none() && self.starts.learn(self.starts.locate(raw), ends.code)
    }

    /// The shape without the first `start` bytes of the code, which must have no literal.
    #[inline(always)]
    fn shape_from(&mut self, ends: EndComments<'_>, start: usize) -> &[u8] {
        let (code, out) = (ends.code, &mut self.buffer.0);
        let mut len = 0;
        if let Some(comment) = ends.leading {
            len = append(out, len, comments::stand_in(comment));
        }
        len = simd::run(Scan {
            code,
            start,
            out,
            len,
        });
        if let Some(comment) = ends.trailing {
            len = append(out, len, comments::stand_in(comment));
            len = append(out, len, ends.terminator);
        }
        &out[..len]
    }
}

/// Writes `bytes` at offset `len` of `out`, and returns their end.
#[inline]
fn append(out: &mut [u8], len: usize, bytes: &[u8]) -> usize {
    out[len..][..bytes.len()].copy_from_slice(bytes);
    len + bytes.len()
}

#[cfg(test)]
mod tests;
