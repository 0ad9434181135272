//! Tells what a program generated (a number, a hash, a token) from what a person named.

/// Whether a run of letters and digits looks like a number, a hash or a random token.
/// Words that merely hold digits (`s3`, `oauth2`, `sha256`, `i18n`, `v1beta1`) do not.
pub fn is_generated(part: &[u8]) -> bool {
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
    let jumbled = upper * 3 >= len && changes(u8::is_ascii_uppercase) * 3 >= len;
    if digits == 0 {
        return (hex && len >= 8) || (jumbled && len >= 12);
    }
    let switches = changes(u8::is_ascii_digit);
    digits == len
        || digits >= 4
        || (hex && len >= 6)
        || (len >= 6 && switches >= 3 && !is_version(part))
        || (len >= 8 && jumbled)
        || (len >= 16 && digits >= 2 && switches >= 2)
        || len >= 24
}

/// `v2`, `v1beta1`.
pub fn is_version(part: &[u8]) -> bool {
    let [b'v' | b'V', b'0'..=b'9', rest @ ..] = part else {
        return false;
    };
    let mut words = rest.split(u8::is_ascii_digit);
    words.all(|word| matches!(word, b"" | b"alpha" | b"beta" | b"p" | b"rc"))
}
