//! Tells words from random characters by their spelling. A name such as `ListS3Buckets` is
//! made of letter pairs that are common in words, and a token of the same length is not.

/// The row and the column of [`PAIR_BITS`] for the start or the end of a word.
const BOUNDARY: usize = 26;

/// How unusual each letter (column) is after another (row), in bits, as a hex digit of at most
/// `C`. It is -log2 of the pair's frequency in the words of technical English, with a fifth of
/// the weight given to thirteen other languages in Latin script.
const PAIR_BITS: [&[u8; 27]; 27] = [
    //abcdefghijklmnopqrstuvwxyz
    b"7545A85858634395C3436688674", // a
    b"3767399C35A2884874574AAC5B4", // b
    b"3B6939B349549928B5635BBA784", // c
    b"4696297A37A67748C65859A9882", // d
    b"584466687984538673349775782", // e
    b"4B89347B2C74873AA4654B9A6C3", // f
    b"499829554BA6755BC4564ACC7A2", // g
    b"29992BCB39967739C5645BAC6C3", // h
    b"5645465998745236854395C7B65", // i
    b"2986288A4C78863A984649ACC83", // j
    b"377827883B757649C645485C5B2", // k
    b"387526893A849848C95557AC4B3", // l
    b"25882A9A3CA75643C85759CC6C3", // m
    b"4A44463849778648B93366AC692", // n
    b"6655776969644264A3554658984", // o
    b"3A8739764B74A834B3545ABC6B4", // p
    b"6CC8ACCCCCC287C9C9681CCCC93", // q
    b"3865276939765648C645578C583", // r
    b"5B5938964A6688556843598C672", // s
    b"3A6828943C978848C455598A592", // t
    b"5556476958734364B33379A9A75", // u
    b"2B8C1B8C3CC9A84CC7787BCA7B5", // v
    b"39773B943C77C438C4479A7C6C3", // w
    b"5C4839973CC86A73AA8298C86A2", // x
    b"6668577858955553C745887C881", // y
    b"36772A7839776548A8765A7C553", // z
    b"45344566476545547434566A88C", // start
];

/// What it costs in bits to continue a word with something other than a small letter.
const CAPITAL_AFTER_CAPITAL: i32 = 7;
const FIRST_DIGIT: i32 = 6;
const LATER_DIGIT: i32 = 4;
const SEPARATOR_IN_MIXED_CASE: i32 = 4;
/// The extra cost of a word that directly follows an acronym, as in `DBCluster`.
const WORD_AFTER_ACRONYM: i32 = 2;

fn pair_bits(first: usize, second: usize) -> i32 {
    let digit = PAIR_BITS[first][second];
    i32::from(if digit <= b'9' {
        digit - b'0'
    } else {
        digit - b'A' + 10
    })
}

/// How much likelier `text` is as random characters than as words, in bits: above zero for a
/// token, and below for words in any of the usual cases (`camelCase`, `snake_case`, `UPPER`).
pub fn randomness(text: &[u8]) -> i32 {
    let has = |test: fn(&u8) -> bool| text.iter().any(test);
    let is_mixed = has(u8::is_ascii_lowercase) && has(u8::is_ascii_uppercase);
    let (mut bits, mut previous, mut capitals) = (0, BOUNDARY, 0);
    let (mut after_digit, mut len) = (false, 0);
    for &byte in text {
        let word_end = match previous {
            BOUNDARY => 0,
            _ if capitals > 0 => 1,
            letter => pair_bits(letter, BOUNDARY),
        };
        let is_capital = is_mixed && byte.is_ascii_uppercase();
        let letter = match byte.is_ascii_alphabetic() {
            true => usize::from(byte.to_ascii_lowercase() - b'a'),
            false => BOUNDARY,
        };
        bits += match byte {
            b'0'..=b'9' if after_digit => LATER_DIGIT,
            b'0'..=b'9' => word_end + FIRST_DIGIT,
            b'-' | b'_' if is_mixed => word_end + SEPARATOR_IN_MIXED_CASE,
            _ if letter == BOUNDARY => word_end,
            _ if is_capital && capitals > 0 => CAPITAL_AFTER_CAPITAL,
            _ if is_capital => word_end + pair_bits(BOUNDARY, letter),
            _ if capitals > 1 => WORD_AFTER_ACRONYM + pair_bits(previous, letter),
            _ => pair_bits(previous, letter),
        };
        capitals = if is_capital { capitals + 1 } else { 0 };
        (previous, after_digit) = (letter, byte.is_ascii_digit());
        len += i32::from(byte.is_ascii_alphanumeric() || is_mixed && matches!(byte, b'-' | b'_'));
    }
    // In tenths of a bit: log2 of the size of the alphabet that a token would be drawn from.
    let per_character = match (is_mixed, has(u8::is_ascii_digit)) {
        (true, _) => 59,
        (false, true) => 52,
        (false, false) => 47,
    };
    bits - len * per_character / 10
}
