//! Casts of constants, which are left out. A driver writes a value as `'…'::date`,
//! `CAST(… AS date)` or `DATE '…'` but a missing one as a bare `NULL`, and all must give `?`.

use super::Engine;
use super::kind::Kind;
use super::lexer::{Lexer, Token};
use super::statement::Mode;
use super::writer::Writer;
use crate::normalize::word_set::WordSet;

/// PostgreSQL's types that are written before a literal.
static LITERAL_TYPES: WordSet<64> = WordSet::new(
    "bigint bool boolean bytea char cidr date decimal inet int integer interval json jsonb \
     macaddr money numeric point real smallint text time timestamp timestamptz timetz uuid \
     varchar xml",
);

static INTERVAL_FIELDS: WordSet<16> = WordSet::new("year month day hour minute second");

impl Writer<'_> {
    /// Skips the type after the `::` just read, if a constant precedes it. Returns whether it did.
    pub fn drop_cast_operator(&mut self) -> bool {
        let written = self.text.as_bytes();
        let start = match self.prev {
            Kind::Value | Kind::String => written.strip_suffix(b"?").map(<[u8]>::len),
            Kind::Close => bracketed_constant_start(written),
            _ => None,
        };
        let Some((start, end)) = start.and_then(|start| Some((start, type_end(&self.lexer)?)))
        else {
            return false;
        };
        self.skip_to(end);
        self.replace_with_value(start);
        true
    }

    /// Replaces the `CAST(…` or `CONVERT(…` at offset `start` of the text, whose closing bracket
    /// was just read, if its operand is a constant. Returns whether it did.
    pub fn drop_cast_call(&mut self, start: usize) -> bool {
        let call = self.text.as_bytes().get(start..).unwrap_or_default();
        let arguments = call
            .strip_prefix(b"CAST(")
            .or(call.strip_prefix(b"CONVERT("));
        let rest = ["?", "(?)", "ARRAY[...]"]
            .into_iter()
            .find_map(|constant| arguments?.strip_prefix(constant.as_bytes()));
        let is_constant = [" AS ", ", ", " USING "]
            .into_iter()
            .any(|word| rest.is_some_and(|rest| rest.starts_with(word.as_bytes())));
        if is_constant {
            self.replace_with_value(start);
        }
        is_constant
    }

    /// Replaces the type that the text ends with, if the literal just read makes it a typed
    /// literal such as `DATE '…'`. Returns whether it did.
    #[inline(never)]
    pub fn drop_literal_type(&mut self) -> bool {
        let written = self.text.as_bytes();
        let written = [" WITH TIME ZONE", " WITHOUT TIME ZONE"]
            .into_iter()
            .find_map(|zone| written.strip_suffix(zone.as_bytes()))
            .unwrap_or(written);
        let letters = written.iter().rev().take("timestamptz".len() + 1);
        let len = letters
            .take_while(|byte| byte.is_ascii_alphabetic())
            .count();
        let (before, name) = written.split_at(written.len() - len);
        let is_type = match (self.engine(), name) {
            // In `now() - INTERVAL ?` the word helps the reader, and `NULL` would make no sense.
            (Engine::Postgres, b"INTERVAL") => {
                !matches!(before, [.., b'+' | b'-', b' '])
                    && !INTERVAL_FIELDS.contains(self.lexer.peek().0.token())
            }
            (Engine::Postgres, _) => LITERAL_TYPES.contains(name),
            (Engine::Mysql, _) => matches!(name, b"date" | b"time" | b"timestamp"),
            (Engine::Sqlite, _) => false,
        };
        let is_literal =
            is_type && self.mode == Mode::Query && matches!(before, [.., b' ' | b'(' | b'[']);
        if is_literal {
            self.replace_with_value(before.len());
        }
        is_literal
    }

    fn replace_with_value(&mut self, start: usize) {
        self.rewind(start);
        self.text.push(b"?");
        self.prev = Kind::Value;
    }
}

/// Where the constant starts that `text` ends with: `ARRAY[...]`, `(ARRAY[...])`, `(?)`,
/// `(?, ?)` or `ROW(?, ?)`.
fn bracketed_constant_start(text: &[u8]) -> Option<usize> {
    if let Some(before) = text.strip_suffix(b"ARRAY[...]") {
        return Some(before.len());
    }
    let inner = text.strip_suffix(b")")?;
    let before = inner.strip_suffix(b"ARRAY[...]").or_else(|| {
        let mut before = inner.strip_suffix(b"?")?;
        while let Some(shorter) = before.strip_suffix(b"?, ") {
            before = shorter;
        }
        Some(before)
    })?;
    let before = before.strip_suffix(b"(")?;
    let before = before.strip_suffix(b"ROW").unwrap_or(before);
    // After anything else, the brackets hold a function's arguments.
    matches!(before, [] | [.., b' ' | b'(' | b'[']).then_some(before.len())
}

/// Where the PostgreSQL type ends that follows the last token of `lexer`.
fn type_end(lexer: &Lexer) -> Option<usize> {
    let mut parser = TypeParser(lexer.clone());
    parser.name()?;
    // Most types are one word, and looking for what else may follow is slow.
    if matches!(parser.0.rest(), [b',' | b')', ..]) {
        return Some(parser.0.at);
    }
    while parser.token(Token::Dot) {
        parser.name()?;
    }
    let name = parser.0.token();
    let is = |word: &str| name.eq_ignore_ascii_case(word.as_bytes());
    if is("interval") {
        let field = |parser: &mut TypeParser| parser.word_if(|word| INTERVAL_FIELDS.contains(word));
        if field(&mut parser) && parser.words(&["to"]) {
            field(&mut parser);
        }
    } else if is("double") {
        parser.words(&["precision"]);
    } else {
        parser.words(&["varying"]);
    }
    if parser.token(Token::Open) {
        while parser.token(Token::Number) || parser.token(Token::Comma) || parser.name().is_some() {
        }
        parser.token(Token::Close).then_some(())?;
    }
    let _ = parser.words(&["with", "time", "zone"]) || parser.words(&["without", "time", "zone"]);
    parser.words(&["array"]);
    while parser.token(Token::OpenSquare) {
        parser.token(Token::Number);
        parser.token(Token::CloseSquare).then_some(())?;
    }
    Some(parser.0.at)
}

/// Each method consumes what it names if that comes next, and says whether it did.
struct TypeParser<'a>(Lexer<'a>);

impl TypeParser<'_> {
    fn next_if(&mut self, test: impl Fn(Token, &[u8]) -> bool) -> bool {
        let (ahead, token) = self.0.peek();
        let passes = test(token, ahead.token());
        if passes {
            self.0 = ahead;
        }
        passes
    }

    fn token(&mut self, expected: Token) -> bool {
        self.next_if(|token, _| token == expected)
    }

    fn name(&mut self) -> Option<()> {
        let is_name = |token| matches!(token, Token::Word | Token::LongWord | Token::QuotedName);
        self.next_if(|token, _| is_name(token)).then_some(())
    }

    fn word_if(&mut self, test: impl Fn(&[u8]) -> bool) -> bool {
        self.next_if(|token, word| token == Token::Word && test(word))
    }

    /// Consumes all of `words` or none.
    fn words(&mut self, words: &[&str]) -> bool {
        let mut ahead = Self(self.0.clone());
        let follows =
            |expected: &&str| ahead.word_if(|word| word.eq_ignore_ascii_case(expected.as_bytes()));
        let all_follow = words.iter().all(follows);
        if all_follow {
            *self = ahead;
        }
        all_follow
    }
}
