//! HTTP: the method and the path, without identifiers, query string, host or credentials.

use super::text::Text;
use super::word_set::WordSet;

const LONGEST_METHOD: usize = 20;
/// A path segment longer than this is treated as data and hidden.
const LONGEST_SEGMENT: usize = 80;

/// Technical terms that have digits and would otherwise be hidden as identifiers. They are
/// listed without any `-` or `_`.
static TERMS: WordSet<128> = WordSet::new(
    "aes128 aes192 aes256 base32 base64 curve25519 ed25519 ed448 es256 es384 es512 h264 h265 \
     hs256 hs384 hs512 http2 http3 i386 i686 iso8601 latin1 oauth2 office365 ps256 rs256 rs384 \
     rs512 s390x secp256k1 secp256r1 secp384r1 sha1 sha224 sha256 sha384 sha512 utf16 utf32 utf8 \
     utf8mb4 x25519 x264 x265 x509 x8664",
);

/// File extensions that the general rule misses, because they are long, have digits or look
/// like hex.
static EXTENSIONS: WordSet<64> = WordSet::new(
    "3gp 7z aac bz2 c cab cc db deb geojson graphql h5 jp2 lz4 m3u m3u8 m4a m4s m4v md5 mp3 mp4 \
     p12 parquet ps1 sha1 sha256 sha512 sqlite woff2",
);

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

    let end = memchr::memchr2(b'?', b'#', target);
    let mut path = path_of(&target[..end.unwrap_or(target.len())]);
    if !whole && end.is_none() && rest.is_empty() {
        // The last segment may be cut, and the start of an identifier can look like a word.
        path = &path[..memchr::memrchr(b'/', path).map_or(0, |slash| slash + 1)];
    }
    for (index, segment) in path.split(|&byte| byte == b'/').enumerate() {
        text.push_prefix(false, b"/", index.min(1));
        push_segment(segment, text);
    }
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
fn path_of(target: &[u8]) -> &[u8] {
    let in_scheme = |byte: &&u8| byte.is_ascii_alphanumeric() || b"+-.".contains(byte);
    let scheme = target.iter().take_while(in_scheme);
    match target[scheme.count()..].strip_prefix(b"://") {
        Some(rest) => memchr::memchr(b'/', rest).map_or(b"/", |slash| &rest[slash..]),
        None => target,
    }
}

fn push_segment(segment: &[u8], text: &mut Text) {
    // Matrix parameters such as `;jsessionid=…` are dropped, like a query string.
    let segment = &segment[..memchr::memchr(b';', segment).unwrap_or(segment.len())];
    if segment.len() > LONGEST_SEGMENT || is_placeholder(segment) || segment.iter().any(is_data) {
        return text.push(b"?");
    }
    let (stem, ending) = split_ending(segment);
    if is_identifier(stem) {
        text.push(b"?");
    } else {
        text.push_unvalidated(stem);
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
            b'.' if EXTENSIONS.contains(word) => return true,
            b'.' if word.iter().all(u8::is_ascii_uppercase) => word.len() <= 4,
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
    if dotted.next().is_some_and(is_version) && dotted.all(is_short_number) {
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
    let before = std::iter::once(&b""[..]).chain(parts());
    let mut pairs = before.zip(parts());
    pairs.any(|(before, part)| is_generated(part) && !is_term(before, part)) || is_token()
}

/// Whether `part` is a known term, alone or with the part before it, as in `utf-8`.
fn is_term(before: &[u8], part: &[u8]) -> bool {
    let mut joined = [0; LONGEST_SEGMENT];
    let len = before.len() + part.len();
    joined[..before.len()].copy_from_slice(before);
    joined[before.len()..len].copy_from_slice(part);
    TERMS.contains(part) || TERMS.contains(&joined[..len])
}

/// Whether a long run of small letters and digits has too few vowels to be words.
fn is_unpronounceable(part: &[u8]) -> bool {
    let is_vowel = |byte: &u8| b"aeiou".contains(byte);
    let mut consonants = part.split(|byte| is_vowel(byte) || byte.is_ascii_digit());
    part.len() >= 16
        && !part.iter().any(u8::is_ascii_uppercase)
        && part.iter().filter(|byte| is_vowel(byte)).count() * 4 < part.len()
        && consonants.any(|run| run.len() >= 5)
}

/// Whether a run of letters and digits looks like a number, a hash or a random token.
/// Words that merely hold digits (`s3`, `oauth2`, `base64`, `i18n`, `v1beta1`) do not.
fn is_generated(part: &[u8]) -> bool {
    let count = |test: fn(&u8) -> bool| part.iter().filter(|byte| test(byte)).count();
    let changes = |test: fn(&u8) -> bool| {
        let pairs = part.windows(2);
        pairs.filter(|two| test(&two[0]) != test(&two[1])).count()
    };
    let len = part.len();
    let digits = count(u8::is_ascii_digit);
    let hex = count(u8::is_ascii_hexdigit) == len;
    let upper = count(u8::is_ascii_uppercase);
    // camelCase has a capital to a word; base64 has one in every two or three characters.
    let random_case = upper * 3 >= len && changes(u8::is_ascii_uppercase) * 3 >= len;
    if digits == 0 {
        return (hex && len >= 8) || (random_case && len >= 14);
    }
    let switches = changes(u8::is_ascii_digit);
    digits == len
        || (digits >= 3 && !is_version(part))
        || (hex && len >= 6)
        || (len >= 6 && switches >= 3 && !is_version(part))
        // Not `ec2v2`.
        || (len == 5 && switches >= 3 && part[3] != b'v' && !is_version(part))
        || (len >= 8 && random_case)
        || (len >= 8 && upper + digits == len && switches >= 2)
        || is_unpronounceable(part)
        || (len >= 16 && digits >= 2 && switches >= 2)
        || len >= 24
}

/// `v2`, `v1beta1`.
fn is_version(part: &[u8]) -> bool {
    let [b'v' | b'V', b'0'..=b'9', rest @ ..] = part else {
        return false;
    };
    let mut words = rest.split(u8::is_ascii_digit);
    rest.iter().filter(|byte| byte.is_ascii_digit()).count() <= 2
        && words.all(|word| matches!(word, b"" | b"alpha" | b"beta" | b"p" | b"rc"))
}
