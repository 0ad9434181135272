//! Decides whether all the commands of a shape have the same normalised text.

use super::comments::EndComments;
use super::scan::IN_NAME;
use crate::normalize::sql::Rules;
use crate::normalize::sql::block::is_name_byte;
use crate::normalize::sql::lexer::{Lexer, Token};

/// Whether every command of this shape has the text `normalized`, which is the shape's own.
///
/// That is so if the lexer finds a literal or a comment wherever something was left out, and
/// no number of the shape reaches the text, as a position in `ORDER BY` would.
pub fn is_sound(shape: &[u8], rules: Rules, normalized: &[u8]) -> bool {
    let starts_name = |at: usize| shape.get(at + 1).copied().is_some_and(is_name_byte);
    if numbers(shape).any(starts_name) || numbers(normalized).next().is_some() {
        return false;
    }
    let parts = EndComments::of(shape);
    // A leading comment is one in every dialect, but a trailing one may be within another token.
    let mut trailing = parts.trailing.map(<[u8]>::as_ptr_range);
    let mut lexer = Lexer::new(shape, rules);
    // Only tokens with one of these bytes need a closer look.
    let mut suspects = memchr::memchr3_iter(b'\'', b'0', b'\\', lexer.input).peekable();
    let mut starts_statement = true;
    loop {
        let (kind, token) = (lexer.next(), lexer.token());
        match (kind, token) {
            (Token::End, _) => return trailing.is_none(),
            // MySQL's conditional code, or the body of a routine, may end within a string.
            (Token::Ignored, _) | (Token::LongWord, [b'$', ..]) => return false,
            (Token::Comment, _) if trailing == Some(token.as_ptr_range()) => trailing = None,
            // The strings after `DO` are code and the name of its language.
            (Token::Word, _) if starts_statement && token.eq_ignore_ascii_case(b"do") => {
                return false;
            }
            _ => {}
        }
        starts_statement = kind == Token::Semicolon || starts_statement && kind == Token::Comment;
        if suspects.peek().is_some_and(|&at| at < lexer.at) {
            while suspects.next_if(|&at| at < lexer.at).is_some() {}
            if !token_is_sound(kind, token, rules) {
                return false;
            }
        }
    }
}

fn token_is_sound(kind: Token, token: &[u8], rules: Rules) -> bool {
    match (kind, token) {
        (Token::String, [b'\'', ..]) => is_emptied_string(token, rules.backslash_escapes),
        (Token::String, [b'"', ..]) => false,
        (Token::String, [_, string @ ..]) if string.starts_with(b"'") => {
            is_emptied_string(string, true)
        }
        _ if token.contains(&b'\\') => false,
        (Token::Comment, [b'/', ..]) => has_empty_strings(token),
        _ if token.contains(&b'\'') => false,
        (Token::Number | Token::Placeholder | Token::Comment, _) => true,
        _ => numbers(token).next().is_none(),
    }
}

/// Whether `string` is closed, and holds only bytes that cannot move its end.
fn is_emptied_string(string: &[u8], backslash_escapes: bool) -> bool {
    let is_inert = |byte: &u8| matches!(byte, b'\'' | b'*') || *byte == b'\\' && !backslash_escapes;
    let quotes = string.iter().filter(|&&byte| byte == b'\'').count();
    quotes % 2 == 0 && string.iter().all(is_inert)
}

/// Whether the quotes in `text` come in pairs with nothing between them.
fn has_empty_strings(text: &[u8]) -> bool {
    let pieces = || text.split(|&byte| byte == b'\'');
    pieces().count() % 2 == 1 && pieces().skip(1).step_by(2).all(<[u8]>::is_empty)
}

/// The offsets in `text` of each `0` that may stand for a number that was left out.
fn numbers(text: &[u8]) -> impl Iterator<Item = usize> {
    memchr::memchr_iter(b'0', text).filter(|&at| at == 0 || !IN_NAME[usize::from(text[at - 1])])
}
