//! sqlcommenter tags: `/*route='%2Fcart',traceparent='00-…'*/`.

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
    let mut found: [&[u8]; 3] = [b""; 3];
    let comments = Rules::of(syntax).map(|rules| sql::comments(raw, rules));
    for mut comment in comments.into_iter().flatten() {
        while let Some((key, value, rest)) = next_pair(comment) {
            match key {
                b"route" => found[0] = value,
                b"controller" => found[1] = value,
                b"traceparent" => found[2] = value,
                _ => {}
            }
            comment = rest;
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
    memchr::memchr2(b'=', b'\'', comment).is_some()
}

/// Returns the key and value of the first `key='value'`, and the rest of the comment.
fn next_pair(comment: &[u8]) -> Option<(&[u8], &[u8], &[u8])> {
    let mut signs = memchr::memchr_iter(b'=', comment);
    let equals = signs.find(|&at| comment.get(at + 1) == Some(&b'\''))?;
    let (before, value) = (&comment[..equals], &comment[equals + 2..]);
    let is_edge = |byte: &u8| byte.is_ascii_whitespace() || b",*#".contains(byte);
    let key = before.rsplit(is_edge).next()?;
    let mut quotes = memchr::memchr_iter(b'\'', value);
    let end = quotes.find(|&at| !value[..at].ends_with(b"\\"))?;
    let key = key.strip_prefix(b"--").unwrap_or(key);
    Some((key, &value[..end], &value[end + 1..]))
}

/// Undoes percent-encoding and `\'`. Control characters and invalid bytes become U+FFFD.
fn decode(mut value: &[u8]) -> String {
    let hex = |digit: u8| char::from(digit).to_digit(16);
    let mut bytes = Vec::new();
    // Decode a few bytes past the limit, so that the cut can fall on a character boundary.
    while bytes.len() < MAX_VALUE + 4 {
        let (byte, rest) = match value {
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
