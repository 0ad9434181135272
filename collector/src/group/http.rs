//! HTTP: the method and the path, without identifiers, query string, host or credentials.

use super::generated::{is_generated, is_version};
use super::text::Text;

const LONGEST_METHOD: usize = 20;
/// A longer segment is taken for data, whatever it looks like.
const LONGEST_SEGMENT: usize = 80;

pub fn normalize(raw: &[u8], whole: bool, text: &mut Text) {
    let (first, rest) = split_word(raw);
    let (target, rest) = if is_method(first) && (whole || !rest.is_empty()) {
        text.push(first);
        text.since(0).make_ascii_uppercase();
        split_word(rest)
    } else {
        (first, rest)
    };
    if target.is_empty() {
        return;
    }
    text.push_after(text.len() > 0, b"");

    let end = memchr::memchr2(b'?', b'#', target);
    let Some(mut path) = path_of(&target[..end.unwrap_or(target.len())]) else {
        return text.push(if target == b"*" { b"*" } else { b"?" });
    };
    if !whole && end.is_none() && rest.is_empty() {
        // The start of an identifier may look like a word.
        path = &path[..memchr::memrchr(b'/', path).map_or(0, |slash| slash + 1)];
    }
    for segment in path.split(|&byte| byte == b'/').skip(1) {
        text.push(b"/");
        push_segment(segment, text);
    }
}

/// The first word, and all that follows it.
fn split_word(bytes: &[u8]) -> (&[u8], &[u8]) {
    let bytes = bytes.trim_ascii_start();
    let end = bytes.iter().position(|&byte| byte <= b' ');
    bytes.split_at(end.unwrap_or(bytes.len()))
}

fn is_method(word: &[u8]) -> bool {
    let allowed = |byte: &u8| byte.is_ascii_alphabetic() || *byte == b'-';
    word.len() <= LONGEST_METHOD && word.iter().all(allowed)
}

/// The path of `/path` or of `scheme://user:password@host/path`.
fn path_of(target: &[u8]) -> Option<&[u8]> {
    if target.starts_with(b"/") {
        return Some(target);
    }
    let rest = target[memchr::memchr(b':', target)?..].strip_prefix(b"://")?;
    Some(memchr::memchr(b'/', rest).map_or(b"/", |slash| &rest[slash..]))
}

fn push_segment(segment: &[u8], text: &mut Text) {
    // Parameters such as `;jsessionid=…` are like a query string.
    let segment = &segment[..memchr::memchr(b';', segment).unwrap_or(segment.len())];
    if segment.len() > LONGEST_SEGMENT || is_placeholder(segment) || segment.iter().any(is_data) {
        return text.push(b"?");
    }
    let (stem, ending) = split_ending(segment);
    if is_identifier(stem) {
        text.push(b"?");
    } else {
        text.push_unchecked(stem);
    }
    text.push(ending);
}

/// A router's own notation: `{id}`, `:id`, `<int:id>`, `[id]`.
fn is_placeholder(segment: &[u8]) -> bool {
    matches!(segment, [b'{' | b':' | b'<' | b'[', _, ..])
}

/// Addresses, encoded text and `key=value` come from users, not from routes.
fn is_data(byte: &u8) -> bool {
    matches!(byte, b'@' | b'%' | b'=' | b'&' | b'+' | b'\'' | b'"')
}

/// Splits off a file's extension or a custom method, as in `7.json` and `7:cancel`.
fn split_ending(segment: &[u8]) -> (&[u8], &[u8]) {
    let mark = memchr::memrchr2(b'.', b':', segment).filter(|&mark| {
        let word = &segment[mark + 1..];
        let fits = match segment[mark] {
            b'.' => word.len() <= 5 && word.iter().all(u8::is_ascii_lowercase),
            _ => word.len() >= 3 && word.iter().all(u8::is_ascii_alphabetic),
        };
        fits && !word.iter().all(u8::is_ascii_hexdigit)
    });
    segment.split_at(mark.unwrap_or(segment.len()))
}

fn is_identifier(stem: &[u8]) -> bool {
    let is_short_number = |part: &[u8]| part.len() <= 2 && part.iter().all(u8::is_ascii_digit);
    let mut dotted = stem.split(|&byte| byte == b'.');
    if dotted
        .next()
        .is_some_and(|v| v.len() <= 10 && is_version(v))
        && dotted.all(is_short_number)
    {
        return false;
    }
    let parts = || stem.split(|byte| byte.is_ascii_punctuation());
    // URL-safe base64 has dashes anywhere, which may leave no part long enough to tell.
    let is_token = || {
        let has = |test: fn(&u8) -> bool| stem.iter().any(test);
        let capitals = stem.iter().filter(|byte| byte.is_ascii_uppercase()).count();
        stem.len() >= 11
            && capitals * 4 >= stem.len()
            && has(u8::is_ascii_lowercase)
            && has(u8::is_ascii_digit)
    };
    parts().any(is_generated) || is_token()
}
