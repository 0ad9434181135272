//! A command's shape: its bytes with the likely literals left out. Plain strings are emptied,
//! a number becomes `0`, and a comment at either end of the command loses its text.
//!
//! Finding the shape takes a fraction of the time that lexing does, because it ignores the
//! dialect and the context. So it can be wrong, as for a quote in a name. [`is_sound`] tells,
//! once for all the commands of a shape, whether what was left out can matter.

pub mod comments;
mod scan;
mod soundness;

use cmdstat_protocol::Syntax;
use twox_hash::XxHash3_128;

use self::comments::Parts;
use self::scan::{PADDING, Scan};
pub use self::soundness::is_sound;
use super::Rules;
use crate::sys::simd;

/// A longer command is seldom seen twice in one shape.
const MAX_COMMAND: usize = 16 * 1024;

/// Aligned to a cache line, so that most vector loads and stores touch only one.
#[repr(align(64))]
struct Buffer([u8; MAX_COMMAND + PADDING]);

/// Finds the shapes of commands. It owns the buffer that they are written to.
pub struct Shaper(Box<Buffer>);

impl Default for Shaper {
    fn default() -> Self {
        Self(Box::new(Buffer([0; _])))
    }
}

impl Shaper {
    /// Whether commands in this syntax have shapes.
    pub fn knows(syntax: Syntax) -> bool {
        Rules::of(syntax).is_some()
    }

    /// The shape of `raw`, or `None` if the command is too long to have one.
    #[inline]
    pub fn shape(&mut self, raw: &[u8]) -> Option<&[u8]> {
        if raw.len() > MAX_COMMAND {
            return None;
        }
        let (parts, out) = (Parts::of(raw), &mut self.0.0);
        let mut len = 0;
        if let Some(comment) = parts.leading {
            len = append(out, len, comments::stand_in(comment));
        }
        let code = parts.code;
        len = simd::run(Scan { code, out, len });
        if let Some(comment) = parts.trailing {
            len = append(out, len, comments::stand_in(comment));
            len = append(out, len, parts.terminator);
        }
        Some(&out[..len])
    }

    /// XXH3-128, with `seed`, of the [`shape`](Self::shape) of `raw`.
    #[inline]
    pub fn hash(&mut self, raw: &[u8], seed: u64) -> Option<u128> {
        Some(XxHash3_128::oneshot_with_seed(seed, self.shape(raw)?))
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
