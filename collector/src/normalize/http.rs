//! HTTP: the method and the path, without identifiers, query string, host or credentials.

mod identifier;
mod path;
mod spelling;
mod template;

use super::text::Text;
use crate::sys::simd::find_near;

const LONGEST_METHOD: usize = 20;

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
    text.push_spaced(text.len() > 0, b"");

    let (path, query) = split_query(without_origin(target));
    path::write(path, !whole && query.is_empty() && rest.is_empty(), text);
}

/// Splits `bytes` into the first word and the rest.
fn split_word(bytes: &[u8]) -> (&[u8], &[u8]) {
    let bytes = bytes.trim_ascii_start();
    let end = bytes.iter().position(|&byte| byte <= b' ');
    bytes.split_at(end.unwrap_or(bytes.len()))
}

fn is_method(word: &[u8]) -> bool {
    let allowed = |byte: &u8| byte.is_ascii_alphabetic() || *byte == b'-';
    word.len() <= LONGEST_METHOD && word.iter().all(allowed)
}

/// `target` without any `scheme://user:password@host`.
fn without_origin(target: &[u8]) -> &[u8] {
    let in_scheme = |byte: &&u8| byte.is_ascii_alphanumeric() || b"+-.".contains(byte);
    let scheme = target.iter().take_while(in_scheme);
    let Some(rest) = target[scheme.count()..].strip_prefix(b"://") else {
        return target;
    };
    match memchr::memchr3(b'/', b'?', b'#', rest) {
        Some(slash) if rest[slash] == b'/' => &rest[slash..],
        _ => b"/",
    }
}

/// A route without any query string, which may hold secrets.
#[inline]
pub fn without_query(route: &[u8]) -> &[u8] {
    split_query(route).0
}

/// Splits `target` at the first `?key=`. That starts a query string wherever it stands, whereas
/// any other `?` may be a part of a route template.
fn split_query(target: &[u8]) -> (&[u8], &[u8]) {
    let in_key = |byte: &&u8| byte.is_ascii_alphanumeric() || b"_-.%$[]&".contains(byte);
    let next_mark = |from: usize| Some(from + find_near(&target[from..], *b"?")?);
    let start = std::iter::successors(next_mark(0), |at| next_mark(at + 1)).find(|&at| {
        let key_len = target[at + 1..].iter().take_while(in_key).count();
        // `(?=` and `(?P=` are parts of a regular expression.
        target.get(at + 1 + key_len) == Some(&b'=')
            && !(target[..at].ends_with(b"(") && matches!(target[at + 1], b'=' | b'P'))
    });
    target.split_at(start.unwrap_or(target.len()))
}
