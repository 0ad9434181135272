//! The outline of a plan, which comes from a client and should have no literals.

/// The outline with `?` for each string in single quotes, and for each number that is no part of
/// a name. Names in double quotes stay. The number of a `SubPlan 1` or an `InitPlan 1` stays too.
pub fn hide_literals(outline: &str) -> String {
    let (mut hidden, mut rest) = (String::with_capacity(outline.len()), outline);
    let is_in_word = |character: char| character.is_alphanumeric() || "_$".contains(character);
    while let Some(first) = rest.chars().next() {
        let until =
            |from: usize, ends: &dyn Fn(char) -> bool| rest[from..].find(ends).map(|at| from + at);
        let (len, is_literal) = match first {
            '\'' => (string_len(rest), true),
            '"' => (
                until(1, &|next| next == '"').map_or(1, |end| end + 1),
                false,
            ),
            '0'..='9' => {
                let end = until(0, &|next| !is_in_word(next) && next != '.');
                (end.unwrap_or(rest.len()), !hidden.ends_with("Plan "))
            }
            _ if is_in_word(first) => (
                until(0, &|next| !is_in_word(next)).unwrap_or(rest.len()),
                false,
            ),
            _ => (first.len_utf8(), false),
        };
        hidden += if is_literal { "?" } else { &rest[..len] };
        rest = &rest[len..];
    }
    hidden
}

/// Where the string that `text` begins with ends. One that is never closed takes all the rest.
fn string_len(text: &str) -> usize {
    let (bytes, mut at) = (text.as_bytes(), 1);
    loop {
        at += match bytes.get(at..).unwrap_or_default() {
            [] => return bytes.len(),
            [b'\'', b'\'', ..] | [b'\\', ..] => 2,
            [b'\'', ..] => return at + 1,
            _ => 1,
        };
    }
}

#[test]
fn literals_go_and_names_stay() {
    let outline =
        "Limit 10\n  SubPlan 2\n  Scan on t_2024 \"it's 1\" (a = 'x''y\\'é', b > 1.5e3, $1, 'open";
    let hidden = "Limit ?\n  SubPlan 2\n  Scan on t_2024 \"it's 1\" (a = ?, b > ?, $1, ?";
    assert_eq!(hide_literals(outline), hidden);
}
