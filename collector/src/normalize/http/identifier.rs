//! Decides which text in a path is a fixed word of the route, and which is an identifier.

use super::spelling::randomness;
use crate::normalize::word_set::WordSet;

/// A longer text is treated as data, unless it is a name in camel case.
const LONGEST_SEGMENT: usize = 80;
/// A longer text is always treated as data.
const LONGEST_NAME: usize = 160;

/// Shorter texts have too few letter pairs to be judged by them.
const SHORTEST_TOKEN: usize = 8;
/// From this [`randomness`] on, a text is hidden even if nothing else suggests an identifier.
const TOKEN_BITS: i32 = 12;
/// [`TOKEN_BITS`] for a text in one case, where joined words have unusual pairs between them.
const ONE_CASE_TOKEN_BITS: i32 = 15;
/// How many more bits it takes to hide a text in a template.
const TEMPLATE_MARGIN: i32 = 12;
/// Up to this [`randomness`], a name in camel case stays even if its digits suggest one.
const WORDS_BITS: i32 = -3;
/// Up to this [`randomness`], a word with a short number stays in a template.
const NUMBERED_NAME_BITS: i32 = 6;

/// Technical terms that have digits and would otherwise be hidden as identifiers. They are
/// listed without any `-` or `_`.
static TERMS: WordSet<128> = WordSet::new(
    "aes128 aes192 aes256 base32 base64 curve25519 ed25519 ed448 es256 es384 es512 h264 h265 \
     hs256 hs384 hs512 http2 http3 i386 i686 iso8601 latin1 oauth2 office365 ps256 rs256 rs384 \
     rs512 s390x secp256k1 secp256r1 secp384r1 sha1 sha224 sha256 sha384 sha512 utf16 utf32 utf8 \
     utf8mb4 x25519 x264 x265 x509 x8664",
);

/// Numbers of three digits that are common in the names of products and algorithms.
static KNOWN_NUMBERS: WordSet<32> = WordSet::new("128 256 264 265 360 365 384 509 512 802");

/// Segments that stand for the caller or a default, and are not a user's handle.
static ALIASES: WordSet<16> =
    WordSet::new("@me @self @all @default @original @current @connections");

/// File extensions that the general rule misses, because they are long, have digits or look
/// like hex.
static EXTENSIONS: WordSet<64> = WordSet::new(
    "3gp 7z aac bz2 c cab cc db deb geojson graphql h5 jp2 lz4 m3u m3u8 m4a m4s m4v md5 mp3 mp4 \
     p12 parquet ps1 sha1 sha256 sha512 sqlite woff2",
);

/// Whether `text` comes from a user and not from a route: an address, encoded text, `key=value`
/// or anything very long.
pub fn is_data(text: &[u8]) -> bool {
    let is_sign = |byte: &u8| matches!(byte, b'@' | b'%' | b'=' | b'&' | b'+' | b'\'' | b'"');
    let is_long_name = || {
        let last = text.rsplit(|&byte| byte == b'.').next().unwrap_or(text);
        text.len() <= LONGEST_NAME
            && last.iter().all(u8::is_ascii_alphanumeric)
            && is_camel_case_name(last)
    };
    text.len() > LONGEST_SEGMENT && !is_long_name()
        || text.iter().any(is_sign) && !ALIASES.contains(text)
}

/// Whether `text` could be an API's version without a `v`, or a date: `2`, `1.1`, `2010-04-01`.
pub fn is_numeric_version(text: &[u8]) -> bool {
    const FORMS: [&[u8]; 6] = [
        b"0",
        b"0.0",
        b"0.0.0",
        b"0000-00",
        b"0000-00-00",
        b"v00000000",
    ];
    let form = text
        .iter()
        .map(|&byte| if byte.is_ascii_digit() { b'0' } else { byte });
    FORMS
        .iter()
        .any(|known| form.clone().eq(known.iter().copied()))
}

/// If `text`, which is not [data](is_data), is an identifier, returns the ending that stays.
/// `in_template` says that the text is known to be written by a programmer.
pub fn identifier_ending(text: &[u8], in_template: bool) -> Option<&[u8]> {
    let (stem, ending) = split_ending(text);
    let margin = if in_template { TEMPLATE_MARGIN } else { 0 };
    (is_identifier(stem, margin) && !(in_template && is_numbered_name(stem))).then_some(ending)
}

/// Splits off a file's extension or a custom method, as in `7.json` and `7:cancel`.
fn split_ending(segment: &[u8]) -> (&[u8], &[u8]) {
    let mark = memchr::memrchr2(b'.', b':', segment).filter(|&mark| {
        let word = &segment[mark + 1..];
        let fits = match segment[mark] {
            b'.' if EXTENSIONS.contains(word) => return true,
            b'.' if word.iter().all(u8::is_ascii_uppercase) => word.len() <= 4,
            b'.' => word.len() <= 5 && word.iter().all(u8::is_ascii_lowercase),
            _ if word == b"add" => return true,
            _ => {
                let is_name = word.iter().all(u8::is_ascii_alphabetic) || is_camel_case_name(word);
                word.len() >= 3 && is_name && !is_identifier(word, 0)
            }
        };
        fits && !word.iter().all(u8::is_ascii_hexdigit)
    });
    segment.split_at(mark.unwrap_or(segment.len()))
}

/// Whether `stem` is a number, a hash, a token or another value that varies between requests.
/// `margin` raises the [`randomness`] from which it is hidden.
fn is_identifier(stem: &[u8], margin: i32) -> bool {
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
            && randomness(stem) > WORDS_BITS
    };
    let before = std::iter::once(&b""[..]).chain(parts());
    let mut pairs = before.zip(parts());
    let is_random = |text: &[u8]| {
        let is_one_case =
            text.iter().all(u8::is_ascii_lowercase) || text.iter().all(u8::is_ascii_uppercase);
        let limit = if is_one_case {
            ONE_CASE_TOKEN_BITS
        } else {
            TOKEN_BITS
        };
        text.len() >= SHORTEST_TOKEN && text.is_ascii() && randomness(text) >= limit + margin
    };
    pairs.any(|(before, part)| {
        (is_generated(part) && !is_camel_case_name(part) || is_random(part))
            && !is_term(before, part)
    }) || is_token()
        || stem.iter().any(u8::is_ascii_uppercase) && is_random(stem)
}

/// Whether `part` is several words joined in camel case, such as the name of an RPC method. Its
/// digits may be a version or a part of a product's name: `StartS3ExportV2`, `getSha256Digest`.
fn is_camel_case_name(part: &[u8]) -> bool {
    let mut numbers = part.split(|byte| !byte.is_ascii_digit());
    let is_joined = |pair: &[u8]| !pair[0].is_ascii_uppercase() && pair[1].is_ascii_uppercase();
    part.len() >= "GetS3V2".len()
        && part.windows(2).any(is_joined)
        && part.iter().any(u8::is_ascii_lowercase)
        && !part.iter().all(u8::is_ascii_hexdigit)
        && numbers.all(|number| number.len() <= 2 || KNOWN_NUMBERS.contains(number))
        && randomness(part) <= WORDS_BITS
}

/// Whether `stem` is words with a short number, such as `top-10` or `route53`. In a URL that may
/// be an identifier, but a template has placeholders for those.
fn is_numbered_name(stem: &[u8]) -> bool {
    let count = |test: fn(&u8) -> bool| stem.iter().filter(|byte| test(byte)).count();
    let digits = count(u8::is_ascii_digit);
    let numbers = stem.chunk_by(|one, other| one.is_ascii_digit() == other.is_ascii_digit());
    let numbers = numbers.filter(|run| run[0].is_ascii_digit());
    // A dot first is the rest of a version, as in `v1\.0`.
    (count(u8::is_ascii_alphabetic) >= 3 || stem.starts_with(b"."))
        && digits > 0
        && (digits <= 3 || stem.len() >= 4 * digits)
        && numbers.map(<[u8]>::len).all(|len| len <= 3)
        && count(u8::is_ascii_hexdigit) < stem.len()
        && randomness(stem) <= NUMBERED_NAME_BITS
}

/// Whether `part` is a known term, alone or with the part before it, as in `utf-8`.
fn is_term(before: &[u8], part: &[u8]) -> bool {
    let mut joined = [0; LONGEST_NAME];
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
        && words.all(|word| matches!(word, b"" | b"alpha" | b"beta" | b"a" | b"p" | b"rc"))
}
