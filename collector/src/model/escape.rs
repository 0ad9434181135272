//! Keeps a backend's text from driving a terminal or a spreadsheet.

use std::borrow::Cow;
use std::fmt::Write;

/// Control characters, and those that reorder or break the text around them.
fn is_unsafe(character: char) -> bool {
    character.is_control()
        || matches!(
            character,
            '\u{61c}' | '\u{200e}' | '\u{200f}' | '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}'
        )
}

fn replace(text: &str, which: impl Fn(char) -> bool, with: fn(&mut String, char)) -> Cow<'_, str> {
    if !text.chars().any(&which) {
        return text.into();
    }
    let mut out = String::with_capacity(text.len() + 16);
    for character in text.chars() {
        match which(character) {
            true => with(&mut out, character),
            false => out.push(character),
        }
    }
    out.into()
}

/// One line, with `\n`, `\u{1b}` and the like spelt out.
pub fn for_terminal(text: &str) -> Cow<'_, str> {
    replace(text, is_unsafe, |out, character| {
        out.extend(character.escape_default())
    })
}

/// Escapes in a JSON document what JSON allows as it is. The document's value stays the same.
pub fn in_json(json: &str) -> Cow<'_, str> {
    replace(
        json,
        |character| character >= '\u{7f}' && is_unsafe(character),
        |out, character| {
            write!(out, "\\u{:04x}", u32::from(character)).expect("a string takes any text")
        },
    )
}

/// As for a terminal, and with an apostrophe before what a spreadsheet would run as a formula.
pub fn for_csv(text: &str) -> String {
    let text = for_terminal(text);
    let starts = ['=', '+', '-', '@', '＝', '＋', '－', '＠'];
    match text.trim_start().starts_with(starts) && text.parse::<i64>().is_err() {
        true => format!("'{text}"),
        false => text.into(),
    }
}

#[cfg(test)]
mod tests {
    use super::{for_csv, for_terminal, in_json};

    #[test]
    fn controls_are_spelt_out_and_other_text_is_kept() {
        let text = "é\u{1b}[2J\n\u{9b}\u{202e}表";
        assert_eq!(for_terminal(text), r"é\u{1b}[2J\n\u{9b}\u{202e}表");
        let json = serde_json::to_string(text).unwrap();
        assert_eq!(in_json(&json), r#""é\u001b[2J\n\u009b\u202e表""#);
    }

    #[test]
    fn no_cell_starts_a_formula() {
        for formula in ["=1+1", "+A1", "-1+1", "@SUM(A1)", "  =1"] {
            assert_eq!(for_csv(formula), format!("'{formula}"));
        }
        assert_eq!(for_csv("\t=1"), r"\t=1");
        assert_eq!(for_csv("-42"), "-42");
    }
}
