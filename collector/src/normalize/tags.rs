//! Tags in comments, in sqlcommenter's form, `/*route='%2Fcart',traceparent='00-…'*/`, and in
//! that of Rails, `/*controller:carts,action:show*/`.

use std::sync::LazyLock;

use cmdstat_protocol::Syntax;
use memchr::memmem::Finder;

use super::sql::shape::comments::EndComments;
use super::sql::{self, Rules};
use crate::sys::simd::find_near;

/// The key of the trace context.
pub const TRACEPARENT: &str = "traceparent";
/// The length of its value, in version 0 of the W3C's format.
const TRACEPARENT_LEN: usize = 55;

/// Where a command has comments that may hold tags. Those at its ends are found without lexing.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct TagPlaces(pub u8);

impl TagPlaces {
    const LEADING: u8 = 1;
    const TRAILING: u8 = 2;
    const ELSEWHERE: u8 = 4;

    /// Those of a command that has no other comments than these, if they are comments at all.
    #[inline(always)]
    pub fn of_ends(ends: EndComments<'_>) -> Self {
        let place =
            |comment: Option<&[u8]>, place| place * u8::from(comment.is_some_and(may_hold_tags));
        Self(place(ends.leading, Self::LEADING) | place(ends.trailing, Self::TRAILING))
    }

    /// Whether the command has no such comment.
    #[inline]
    pub fn is_empty(self) -> bool {
        self.0 == 0
    }

    /// Whether [`each_tag`] has to lex the command.
    #[inline]
    pub fn needs_lexing(self) -> bool {
        self.0 & Self::ELSEWHERE != 0
    }

    /// Notes a comment that the lexer has found in `input`, which may be only a command's start.
    #[inline]
    pub(super) fn note(&mut self, comment: &[u8], input: &[u8], whole: bool) {
        if self.needs_lexing() || !may_hold_tags(comment) {
            return;
        }
        let is_it = |end: Option<&[u8]>| end.is_some_and(|end| std::ptr::eq(end, comment));
        self.0 |= match EndComments::of(input) {
            parts if is_it(parts.leading) => Self::LEADING,
            parts if whole && is_it(parts.trailing) => Self::TRAILING,
            _ => Self::ELSEWHERE,
        };
    }
}

/// Shows `take` the key and the value of each tag in a command's comments, in their order.
/// `places` is what the normaliser has found in this command, or in one of its shape.
#[inline]
pub fn each_tag<'a>(
    raw: &'a [u8],
    syntax: Syntax,
    places: TagPlaces,
    mut take: impl FnMut(&'a [u8], TagValue<'a>),
) {
    let mut read = |comment: &'a [u8]| {
        let mut rest = match comment {
            [b'/', b'*', text @ .., b'*', b'/'] | [b'-', b'-', text @ ..] | [_, text @ ..] => text,
            [] => comment,
        };
        while let Some((key, value)) = next_pair(&mut rest) {
            take(key, value);
        }
    };
    if places.needs_lexing() {
        let comments = Rules::of(syntax).map(|rules| sql::comments(raw, rules));
        return comments.into_iter().flatten().for_each(read);
    }
    let parts = EndComments::of(raw);
    for (comment, place) in [
        (parts.leading, TagPlaces::LEADING),
        (parts.trailing, TagPlaces::TRAILING),
    ] {
        comment
            .filter(|_| places.0 & place != 0)
            .into_iter()
            .for_each(&mut read);
    }
}

/// The one comment that has a command's tags, cut around what is new in each request.
#[derive(Clone, Copy)]
pub struct TracedComment<'a> {
    pub before: &'a [u8],
    /// Hexadecimal digits and dashes, after `traceparent='`. It is empty if there are none such.
    pub trace: &'a [u8],
    pub after: &'a [u8],
}

impl<'a> TracedComment<'a> {
    /// `None` unless the tags are all in the comment at one end of the command.
    #[inline]
    pub fn of(ends: EndComments<'a>, places: TagPlaces) -> Option<Self> {
        match places.0 {
            TagPlaces::LEADING => ends.leading.map(Self::new),
            TagPlaces::TRAILING => ends.trailing.map(Self::new),
            _ => None,
        }
    }

    #[inline]
    pub fn new(comment: &'a [u8]) -> Self {
        const KEY: &[u8] = b"traceparent='";
        static FINDER: LazyLock<Finder<'_>> = LazyLock::new(|| Finder::new(KEY));
        let around_trace = || {
            // sqlcommenter sorts its keys, so as a rule this one is the last.
            let last = comment.len().checked_sub(TRACEPARENT_LEN + b"'*/".len())?;
            let (before, rest) = match comment[..last].ends_with(KEY) {
                true => comment.split_at(last),
                false => comment.split_at(FINDER.find(comment)? + KEY.len()),
            };
            let (trace, after) = rest.split_first_chunk::<TRACEPARENT_LEN>()?;
            // With `|` and `&`, the compiler tests many bytes at once.
            let is_inert =
                |byte: u8| byte.is_ascii_digit() | (byte.wrapping_sub(b'a') < 6) | (byte == b'-');
            let are_inert =
                |bytes: &[u8]| bytes.iter().fold(true, |all, &byte| all & is_inert(byte));
            // Two runs of whole vectors, which overlap.
            let is_trace = are_inert(&trace[..32]) & are_inert(&trace[TRACEPARENT_LEN - 32..]);
            is_trace.then_some((before, &trace[..], after))
        };
        let (before, trace, after) = around_trace().unwrap_or((comment, &[], &[]));
        Self {
            before,
            trace,
            after,
        }
    }

    /// Whether `trace` is the command's trace context and no more. Then that holds for every
    /// comment with the same `before` and `after`, and they all have the same other tags.
    pub fn is_sound(&self, raw: &[u8], syntax: Syntax, places: TagPlaces) -> bool {
        let mut last = None;
        each_tag(raw, syntax, places, |key, value| {
            if key == TRACEPARENT.as_bytes() && !value.is_empty() {
                last = Some(value.bytes);
            }
        });
        last.map_or(self.trace.is_empty(), |value| {
            std::ptr::eq(value, self.trace)
        })
    }
}

/// A quick test: if it fails, [`each_tag`] finds nothing in `comment`.
#[inline]
pub fn may_hold_tags(comment: &[u8]) -> bool {
    find_near(comment, *b"=':").is_some()
}

/// A tag's value as it stands in the comment.
#[derive(Clone, Copy, Debug)]
pub struct TagValue<'a> {
    bytes: &'a [u8],
    /// Whether it is in sqlcommenter's form, which has escapes.
    is_quoted: bool,
}

/// Consumes `rest` up to the end of its first `key='value'` or `key:value`, and returns that pair.
#[inline(always)]
fn next_pair<'a>(rest: &mut &'a [u8]) -> Option<(&'a [u8], TagValue<'a>)> {
    let is_edge = |byte: &u8| byte.is_ascii_whitespace() || matches!(byte, b',' | b'*' | b'#');
    let text = *rest;
    let mut word_start = 0;
    while let Some(distance) = find_near(&text[word_start..], *b"=:") {
        let sign = word_start + distance;
        let edge = text[word_start..sign].iter().rposition(is_edge);
        let key_start = edge.map_or(word_start, |edge| word_start + edge + 1);
        word_start = sign + 1;
        let (bytes, is_quoted) = match &text[sign..] {
            [b'=', b'\'', value @ ..] => {
                let mut end = find_near(value, *b"'")?;
                while value[..end].ends_with(b"\\") {
                    end += 1 + find_near(&value[end + 1..], *b"'")?;
                }
                *rest = &value[end + 1..];
                (&value[..end], true)
            }
            // Only an item of a list counts, so that prose such as `see controller:x` does not.
            [b':', value @ ..] if matches!(text[..key_start].trim_ascii_end(), [] | [.., b',']) => {
                let ends = |byte: &u8| *byte == b',' || byte.is_ascii_whitespace();
                let end = value.iter().position(ends).unwrap_or(value.len());
                if end == 0 {
                    continue;
                }
                *rest = &value[end..];
                (&value[..end], false)
            }
            _ => continue,
        };
        return Some((&text[key_start..sign], TagValue { bytes, is_quoted }));
    }
    None
}

impl TagValue<'_> {
    #[inline]
    pub fn is_empty(self) -> bool {
        self.bytes.is_empty()
    }

    /// Appends up to `most` bytes of it, with percent-encoding and `\'` undone if it is quoted.
    #[inline]
    pub fn decode(self, most: usize, out: &mut Vec<u8>) {
        let (mut value, end) = (self.bytes, out.len() + most);
        let hex = |digit: u8| char::from(digit).to_digit(16);
        while !value.is_empty() && out.len() < end {
            let escape = find_near(value, *b"%\\").filter(|_| self.is_quoted);
            let (plain, rest) = value.split_at(escape.unwrap_or(value.len()).min(most));
            if !plain.is_empty() {
                out.extend_from_slice(plain);
            }
            let byte;
            (byte, value) = match rest {
                [b'%', high, low, rest @ ..]
                    if let (Some(high), Some(low)) = (hex(*high), hex(*low)) =>
                {
                    ((high * 16 + low) as u8, rest)
                }
                [b'\\', b'\'', rest @ ..] => (b'\'', rest),
                [byte, rest @ ..] => (*byte, rest),
                [] => break,
            };
            out.push(byte);
        }
        out.truncate(end);
    }
}
