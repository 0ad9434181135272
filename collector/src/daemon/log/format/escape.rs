//! Makes a backend's bytes safe to write: valid UTF-8 that ends no record and drives no terminal.

use wide::{bytemuck, i8x16};

use super::numbers::hex;

/// A JSON string, without its quotes.
#[inline]
pub fn json(text: &[u8], out: &mut Vec<u8>) {
    copy(text, out, |odd, _, out| match odd {
        b"\"" => out.extend_from_slice(br#"\""#),
        b"\\" => out.extend_from_slice(br"\\"),
        b"\n" => out.extend_from_slice(br"\n"),
        b"\r" => out.extend_from_slice(br"\r"),
        b"\t" => out.extend_from_slice(br"\t"),
        _ => {
            let character = first_character(odd).unwrap_or(char::REPLACEMENT_CHARACTER);
            out.extend_from_slice(br"\u");
            out.extend_from_slice(&hex(character.into())[12..]);
        }
    });
}

/// Text in which the odd bytes are `\x{1b}`, and quotes and newlines are as given.
#[inline]
pub fn plain(text: &[u8], quote: &[u8], newline: &[u8], out: &mut Vec<u8>) {
    copy(text, out, |odd, rest, out| match odd {
        b"\"" => out.extend_from_slice(quote),
        b"\n" => out.extend_from_slice(newline),
        b"\t" => out.push(b'\t'),
        // Only a backslash that would be read as an escape needs one.
        b"\\" if !rest.starts_with(b"x{") => out.push(b'\\'),
        _ => odd.iter().for_each(|&odd_byte| byte(odd_byte, out)),
    });
}

pub fn byte(byte: u8, out: &mut Vec<u8>) {
    let [.., high, low] = hex(byte.into());
    out.extend_from_slice(&[b'\\', b'x', b'{', high, low, b'}']);
}

/// Escapes the newlines and tabs that `plain` leaves, which a syslog daemon would garble.
pub fn flatten(text: &[u8], out: &mut Vec<u8>) {
    let mut copied = 0;
    for at in memchr::memchr2_iter(b'\n', b'\t', text) {
        out.extend_from_slice(&text[copied..at]);
        byte(text[at], out);
        copied = at + 1;
    }
    out.extend_from_slice(&text[copied..]);
}

/// Copies the text, except for each quote, backslash, harmful character and invalid byte:
/// `replace` gets that, and what follows it.
#[inline(always)]
fn copy(text: &[u8], out: &mut Vec<u8>, replace: impl Fn(&[u8], &[u8], &mut Vec<u8>)) {
    let (mut copied, mut at) = (0, 0);
    while let Some(found) = next_suspect(text, at) {
        let character = first_character(&text[found..]);
        at = found + character.map_or(1, char::len_utf8);
        if character.is_none_or(|character| character.is_ascii() || is_harmful(character)) {
            out.extend_from_slice(&text[copied..found]);
            replace(&text[found..at], &text[at..], out);
            copied = at;
        }
    }
    out.extend_from_slice(&text[copied..]);
}

/// Controls, and the characters that break a line or reorder it on the screen.
fn is_harmful(character: char) -> bool {
    character.is_control() || matches!(character, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

#[inline]
fn first_character(bytes: &[u8]) -> Option<char> {
    match *bytes.first()? {
        ascii @ ..0x80 => Some(ascii.into()),
        lead => {
            let encoded = bytes.get(..lead.leading_ones() as usize)?;
            str::from_utf8(encoded).ok()?.chars().next()
        }
    }
}

fn is_suspect(byte: u8) -> bool {
    !matches!(byte, b' '..=b'~') || matches!(byte, b'"' | b'\\')
}

/// A bit for each byte that `is_suspect`.
#[inline(always)]
fn suspects(block: &[u8; 16]) -> u32 {
    let block: i8x16 = bytemuck::cast(*block);
    let splat = |byte: u8| i8x16::splat(byte.cast_signed());
    // Adding one makes DEL and all above it negative, and 0xff zero.
    let unprintable = (block + splat(1)).simd_lt(splat(b' ' + 1));
    (unprintable | block.simd_eq(splat(b'"')) | block.simd_eq(splat(b'\\'))).to_bitmask()
}

#[inline(always)]
fn next_suspect(text: &[u8], mut at: usize) -> Option<usize> {
    while let Some(block) = text[at..].first_chunk() {
        match suspects(block) {
            0 => at += 16,
            found => return Some(at + found.trailing_zeros() as usize),
        }
    }
    let Some(last) = text.last_chunk() else {
        return (at..text.len()).find(|&at| is_suspect(text[at]));
    };
    // The last block overlaps what has been searched.
    let found = suspects(last) >> (16 - (text.len() - at));
    (found != 0).then(|| at + found.trailing_zeros() as usize)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::{ProptestConfig, Strategy, any, prop_oneof, proptest};
    use proptest::test_runner::RngSeed;
    use proptest::{collection, sample};

    use super::{flatten, is_harmful, is_suspect, json, plain, suspects};

    fn texts() -> impl Strategy<Value = Vec<u8>> {
        let tricky =
            "\\,x{,\\x{41},\",\n,\t,\x1b[2J,\u{9b},\u{202e},\u{2028},é,語,🦀,SELECT a FROM b";
        let piece = prop_oneof![
            any::<u8>().prop_map(|byte| vec![byte]),
            sample::select(tricky.split(',').map(Vec::from).collect::<Vec<_>>()),
        ];
        collection::vec(piece, 0..30).prop_map(|pieces| pieces.concat())
    }

    fn unescape(text: &str) -> Vec<u8> {
        let mut parts = text.split("\\x{");
        let mut bytes = Vec::from(parts.next().unwrap());
        for part in parts {
            bytes.push(u8::from_str_radix(&part[..2], 16).unwrap());
            bytes.extend(part[3..].bytes());
        }
        bytes
    }

    #[test]
    fn the_vector_search_finds_the_same_bytes_as_the_plain_one() {
        for byte in 0..=255 {
            assert_eq!(suspects(&[byte; 16]) != 0, is_suspect(byte), "{byte}");
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            cases: 3000,
            rng_seed: RngSeed::Fixed(5),
            ..ProptestConfig::default()
        })]

        #[test]
        fn json_is_harmless_and_keeps_every_character(text in texts()) {
            let mut out = Vec::new();
            json(&text, &mut out);
            let out = String::from_utf8(out).unwrap();
            assert!(!out.contains(is_harmful));
            let expected: String = (text.utf8_chunks())
                .map(|chunk| chunk.valid().to_owned() + &"\u{fffd}".repeat(chunk.invalid().len()))
                .collect();
            assert_eq!(serde_json::from_str::<String>(&format!("\"{out}\"")).unwrap(), expected);
        }

        #[test]
        fn plain_text_is_harmless_and_keeps_every_byte(text in texts()) {
            let (mut out, mut flat) = (Vec::new(), Vec::new());
            plain(&text, b"\"", b"\n", &mut out);
            flatten(&out, &mut flat);
            let (out, flat) = (String::from_utf8(out).unwrap(), String::from_utf8(flat).unwrap());
            assert!(!flat.contains(is_harmful));
            assert_eq!(unescape(&out), text);
            assert_eq!(unescape(&flat), text);
        }
    }
}
