//! Tags in comments, in sqlcommenter's form, `/*route='%2Fcart',traceparent='00-…'*/`, and in
//! that of Rails, `/*controller:carts,action:show*/`.

use cmdstat_protocol::Syntax;

use super::sql::{self, Rules};

const MAX_VALUE: usize = 256;

/// Where a command came from. A tag that is absent is empty; each is at most 256 bytes.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Tags {
    /// The route that the application was serving.
    pub route: String,
    /// The application's controller.
    pub controller: String,
    /// The W3C trace context.
    pub traceparent: String,
}

/// Reads the tags in a command's comments. If a tag comes twice, the last counts.
pub fn tags(raw: &[u8], syntax: Syntax) -> Tags {
    let mut found = [Value::default(); 3];
    let comments = Rules::of(syntax).map(|rules| sql::comments(raw, rules));
    for comment in comments.into_iter().flatten() {
        let mut rest = match comment {
            [b'/', b'*', text @ .., b'*', b'/'] | [b'-', b'-', text @ ..] | [_, text @ ..] => text,
            [] => comment,
        };
        while let Some((key, value)) = next_pair(&mut rest) {
            match key {
                b"route" => found[0] = value,
                b"controller" => found[1] = value,
                b"traceparent" => found[2] = value,
                _ => {}
            }
        }
    }
    let [route, controller, traceparent] = found.map(decode);
    Tags {
        route,
        controller,
        traceparent,
    }
}

/// A quick test: if it fails, [`tags`] finds nothing in `comment`.
#[inline]
pub fn may_hold_tags(comment: &[u8]) -> bool {
    memchr::memchr3(b'=', b'\'', b':', comment).is_some()
}

/// A tag's value as it stands in the comment.
#[derive(Clone, Copy, Default)]
struct Value<'a> {
    bytes: &'a [u8],
    /// Whether it is in sqlcommenter's form, which has escapes.
    is_quoted: bool,
}

/// Consumes `rest` up to the end of its first `key='value'` or `key:value`, and returns that pair.
fn next_pair<'a>(rest: &mut &'a [u8]) -> Option<(&'a [u8], Value<'a>)> {
    let is_edge = |byte: &u8| byte.is_ascii_whitespace() || b",*#".contains(byte);
    let text = *rest;
    let mut word_start = 0;
    for sign in memchr::memchr2_iter(b'=', b':', text) {
        let edge = text[word_start..sign].iter().rposition(is_edge);
        let key_start = edge.map_or(word_start, |edge| word_start + edge + 1);
        word_start = sign + 1;
        let (bytes, is_quoted) = match &text[sign..] {
            [b'=', b'\'', value @ ..] => {
                let mut quotes = memchr::memchr_iter(b'\'', value);
                let end = quotes.find(|&at| !value[..at].ends_with(b"\\"))?;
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
        return Some((&text[key_start..sign], Value { bytes, is_quoted }));
    }
    None
}

/// Undoes percent-encoding and `\'` in a quoted value. Control characters and invalid bytes
/// become U+FFFD.
fn decode(
    Value {
        bytes: mut value,
        is_quoted,
    }: Value,
) -> String {
    let hex = |digit: u8| char::from(digit).to_digit(16);
    let mut bytes = Vec::new();
    // Decode a few bytes past the limit, so that the cut can fall on a character boundary.
    while bytes.len() < MAX_VALUE + 4 {
        let (byte, rest) = match value {
            [byte, rest @ ..] if !is_quoted => (*byte, rest),
            [b'%', high, low, rest @ ..]
                if let (Some(high), Some(low)) = (hex(*high), hex(*low)) =>
            {
                ((high * 16 + low) as u8, rest)
            }
            [b'\\', b'\'', rest @ ..] => (b'\'', rest),
            [byte, rest @ ..] => (*byte, rest),
            [] => break,
        };
        bytes.push(byte);
        value = rest;
    }
    let mut text = String::from_utf8_lossy(&bytes).replace(char::is_control, "\u{FFFD}");
    text.truncate(text.floor_char_boundary(MAX_VALUE));
    text
}
