//! The outline of a plan, which comes from a client and should have no literals.

use cmdstat_protocol::{Dialect, Syntax};

/// The outline with `?` for each string, and for each number that is no part of a name. Quoted
/// names stay. The number of a `SubPlan 1` or an `InitPlan 1` stays too.
pub fn hide_literals(outline: &str, syntax: Syntax) -> String {
    let (mut hidden, mut rest) = (String::with_capacity(outline.len()), outline);
    let is_in_word = |character: char| character.is_alphanumeric() || "_$".contains(character);
    let is_mysql = syntax.dialect() == Some(Dialect::Mysql);
    while let Some(first) = rest.chars().next() {
        let until =
            |from: usize, ends: &dyn Fn(char) -> bool| rest[from..].find(ends).map(|at| from + at);
        let name = || {
            (
                until(1, &|next| next == first).map_or(1, |end| end + 1),
                false,
            )
        };
        let word = || {
            (
                until(0, &|next| !is_in_word(next)).unwrap_or(rest.len()),
                false,
            )
        };
        let (len, is_literal) = match first {
            '\'' => (string_len(rest, syntax), true),
            '"' if syntax.double_quoted_strings() => (string_len(rest, syntax), true),
            '"' => name(),
            '`' if is_mysql => name(),
            '$' => dollar_string_len(rest).map_or_else(word, |len| (len, true)),
            '0'..='9' => {
                let end = until(0, &|next| !is_in_word(next) && next != '.');
                (end.unwrap_or(rest.len()), !hidden.ends_with("Plan "))
            }
            _ if is_in_word(first) => word(),
            _ => (first.len_utf8(), false),
        };
        hidden += if is_literal { "?" } else { &rest[..len] };
        rest = &rest[len..];
    }
    hidden
}

/// Where the string that `text` begins with ends. One that is never closed takes all the rest.
/// So does one with a backslash before a quote, unless that is known to be an escape.
fn string_len(text: &str, syntax: Syntax) -> usize {
    let (bytes, mut at) = (text.as_bytes(), 1);
    let quote = bytes[0];
    loop {
        at += match *bytes.get(at..).unwrap_or_default() {
            [] => return bytes.len(),
            [b'\\', _, ..] if syntax.backslash_escapes() => 2,
            [b'\\', next, ..] if next == quote => return bytes.len(),
            [one, next, ..] if one == quote && next == quote => 2,
            [one, ..] if one == quote => return at + 1,
            _ => 1,
        };
    }
}

/// The length of `$$text$$` or `$tag$text$tag$`; `None` if `text` begins with neither.
fn dollar_string_len(text: &str) -> Option<usize> {
    let is_in_tag = |next: char| next.is_ascii_alphanumeric() || next == '_' || !next.is_ascii();
    let tag_len = text[1..].find(|next| !is_in_tag(next))?;
    let (quote, body) = text.split_at_checked(tag_len + 2)?;
    if !quote.ends_with('$') || quote.as_bytes()[1].is_ascii_digit() {
        return None;
    }
    Some(
        body.find(quote)
            .map_or(text.len(), |at| at + 2 * quote.len()),
    )
}

#[test]
fn literals_go_and_names_stay() {
    let postgres = [
        (
            "Limit 10\n  SubPlan 2\n  Scan on t_2024 \"it's 1\" (a = 'x''yé', b > 1.5e3, $1, 'open",
            "Limit ?\n  SubPlan 2\n  Scan on t_2024 \"it's 1\" (a = ?, b > ?, $1, ?",
        ),
        (
            "(a = $$it's$$, b = $é$x$$\ny$é$, c$$ = $1$2)",
            "(a = ?, b = ?, c$$ = $1$2)",
        ),
        ("$ $a $b$open", "$ $a ?"),
        (r"a = 'x\' AND b = 'secret'", "a = ?"),
        (r"a = E'x\' secret'", "a = E?"),
    ];
    for (outline, hidden) in postgres {
        assert_eq!(hide_literals(outline, Dialect::Postgres.into()), hidden);
    }
    assert_eq!(
        hide_literals(
            r#"(`a"1`.pw = "x\"y""z", b = 'it\'s')"#,
            Dialect::Mysql.into()
        ),
        r#"(`a"1`.pw = ?, b = ?)"#
    );
}
