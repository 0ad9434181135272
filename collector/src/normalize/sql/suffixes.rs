//! Folds the numbers and random letters that programs add to the names of partitions and
//! temporary tables. No rule here depends on case.

use crate::normalize::text::Text;

/// Writes `name` with one `?` for each run of numbered or random parts, and for the generated
/// end of any other part. A name's first part is never folded whole.
pub fn push_folded(name: &[u8], text: &mut Text) {
    let is_separator = |byte: &u8| matches!(byte, b'_' | b'-' | b'$');
    let (mut has_stem, mut in_run) = (false, false);
    let mut separator: &[u8] = b"";
    for piece in name.split_inclusive(is_separator) {
        let part_len = piece.len() - usize::from(piece.last().is_some_and(is_separator));
        let (part, next_separator) = piece.split_at(part_len);
        if has_stem && is_generated(part, in_run) {
            if !in_run {
                text.push(separator);
                text.push(b"?");
            }
            in_run = true;
        } else {
            let stem = stem_of(part);
            text.push(separator);
            text.push_unvalidated(stem);
            in_run = stem.len() < part.len();
            if in_run {
                text.push(b"?");
            }
            has_stem |= !part.is_empty();
        }
        separator = next_separator;
    }
    text.push(separator);
}

/// Whether `part` is a number (`7`, `p7`), a date (`y2031m01`), a hash or random letters.
fn is_generated(part: &[u8], in_run: bool) -> bool {
    let has_digit = part.iter().any(u8::is_ascii_digit);
    let numbered = has_digit && part[1..].iter().all(u8::is_ascii_digit);
    // A UUID's short groups may be all letters.
    let hex = part.iter().all(u8::is_ascii_hexdigit)
        && (part.len() >= 8 || (part.len() >= 4 && (has_digit || in_run)));
    let mixed = part.len() >= 6 && without_digits(part).iter().any(u8::is_ascii_digit);
    let is_consonant =
        |byte: &u8| byte.is_ascii_alphabetic() && !b"aeiouy".contains(&byte.to_ascii_lowercase());
    let unpronounceable = part.windows(6).any(|run| run.iter().all(is_consonant));
    numbered || hex || mixed || unpronounceable
}

/// `part` without the number or the hash at its end, as in `shard7` and `tmp8f3a2c`.
fn stem_of(part: &[u8]) -> &[u8] {
    let last = part.iter().rposition(|byte| !byte.is_ascii_hexdigit());
    let (stem, hash) = part.split_at(last.map_or(0, |last| last + 1));
    let is_hash = hash.len() >= 6 && without_digits(hash).iter().any(u8::is_ascii_digit);
    match is_hash && !stem.is_empty() {
        true => stem,
        false => without_digits(part),
    }
}

/// `part` without the digits at its end, unless that is all of it.
fn without_digits(part: &[u8]) -> &[u8] {
    let last = part.iter().rposition(|byte| !byte.is_ascii_digit());
    last.map_or(part, |last| &part[..=last])
}
