//! The block comments at the two ends of a command. Frameworks put request and trace ids there,
//! not always in quotes, so these comments must not be part of the shape.

use crate::normalize::tags::may_hold_tags;

/// A command, split around its first and last comment.
#[derive(Clone, Copy)]
pub struct EndComments<'a> {
    pub leading: Option<&'a [u8]>,
    pub code: &'a [u8],
    pub trailing: Option<&'a [u8]>,
    /// The semicolons and spaces after the trailing comment.
    pub terminator: &'a [u8],
}

impl<'a> EndComments<'a> {
    /// Finds only comments without an asterisk in their text, because those end at the same
    /// place in every dialect.
    #[inline(always)]
    pub fn of(raw: &'a [u8]) -> Self {
        match raw {
            [b'/', ..] | [.., b'/' | b';' | b' ' | b'\n'] => Self::find(raw),
            code => Self {
                leading: None,
                code,
                trailing: None,
                terminator: &[],
            },
        }
    }

    #[inline]
    fn find(raw: &'a [u8]) -> Self {
        let leading = leading_comment(raw);
        let code = &raw[leading.map_or(0, <[u8]>::len)..];
        let is_terminator = |byte: &&u8| matches!(byte, b';' | b' ' | b'\n');
        let end = code.len() - code.iter().rev().take_while(is_terminator).count();
        let trailing = trailing_comment(&code[..end]);
        let (code, terminator) = match trailing {
            Some(comment) => (&code[..end - comment.len()], &code[end..]),
            None => (code, &[][..]),
        };
        Self {
            leading,
            code,
            trailing,
            terminator,
        }
    }
}

/// What replaces `comment` in a shape. It keeps only whether the comment may hold tags.
#[inline]
pub fn stand_in(comment: &[u8]) -> &'static [u8] {
    match may_hold_tags(comment) {
        true => b"/*=*/",
        false => b"/**/",
    }
}

#[inline]
fn leading_comment(raw: &[u8]) -> Option<&[u8]> {
    let star = 2 + memchr::memchr(b'*', raw.strip_prefix(b"/*")?)?;
    raw.get(..star + 2).filter(|comment| is_plain(comment))
}

#[inline]
fn trailing_comment(raw: &[u8]) -> Option<&[u8]> {
    let star = memchr::memrchr(b'*', raw.strip_suffix(b"*/")?)?;
    Some(&raw[star.checked_sub(1)?..]).filter(|comment| is_plain(comment))
}

/// Whether `comment` has both delimiters, is not MySQL's conditional code, and does not open
/// a nested comment of PostgreSQL with its last asterisk.
#[inline]
fn is_plain(comment: &[u8]) -> bool {
    match comment {
        [b'/', b'*', text @ .., b'*', b'/'] => {
            !matches!(text, [b'!', ..] | [b'M', b'!', ..] | [.., b'/'])
        }
        _ => false,
    }
}
