//! PostgreSQL's `DO`. A body in PL/pgSQL has SQL's tokens, so it is normalised like any other
//! statement. A body in another language has other rules for strings, and stays hidden.

use std::borrow::Cow;

use memchr::memmem;

use super::kind::Kind;
use super::lexer::{Lexer, Token};
use super::lists::Nesting;
use super::statement::Mode;
use super::writer::Writer;
use crate::normalize::Options;
use crate::normalize::word_set::WordSet;

/// Words that a statement follows directly.
static BEFORE_STATEMENT: WordSet<16> = WordSet::new("begin declare else exception loop then");

/// Words that start a statement of PL/pgSQL which is read like a query. In SQL, a generated
/// name would follow some of them.
static VERBS: WordSet<64> = WordSet::new(
    "assert close continue elseif elsif execute exit fetch for foreach get if move open perform \
     raise return when while",
);

impl Writer<'_> {
    /// Writes the body after the `DO` just written, if it is certain to be PL/pgSQL.
    #[cold]
    pub fn do_block(&mut self) {
        let Some((body, end)) = plpgsql_body(&self.lexer, self.whole) else {
            return;
        };
        self.text.push(b" $$ ");
        let (start, mut nesting) = (self.text.len(), Nesting::default());
        let options = Options {
            fold_suffixes: self.fold_suffixes,
        };
        let rules = self.lexer.rules;
        let mut writer = Writer::new(&body, true, rules, options, self.text, &mut nesting);
        writer.in_plpgsql = true;
        writer.start_statement(start);
        while !writer.lexer.rest().is_empty() {
            writer.any_token();
        }
        writer.finish();
        self.text.push_spaced(self.text.len() > start, b"$$");
        self.prev = Kind::Value;
        self.skip_to(end);
    }

    /// Writes the short word just read, if PL/pgSQL gives it a meaning that SQL does not.
    /// Returns whether it did.
    #[cold]
    pub fn plpgsql_word(&mut self, kind: Kind) -> bool {
        let word = self.lexer.token();
        if self.prev.expects_name() || !self.nesting.is_outermost() {
            return false;
        }
        let starts = self.mode == Mode::Start;
        let is = |keyword: &str| word.eq_ignore_ascii_case(keyword.as_bytes());
        if BEFORE_STATEMENT.contains(word) && (starts || is("then") || is("loop")) {
            self.end_parts_at_keyword();
            if self.is_within_case() {
                return false;
            }
            self.keyword(Kind::BeforeValue);
            self.start_statement(self.text.len() + " ".len());
        } else if starts && VERBS.contains(word) {
            self.keyword(Kind::BeforeValue);
            self.mode = Mode::Query;
        } else if starts && kind == Kind::Name && !self.is_utility_verb() {
            // A variable that is declared or assigned.
            self.short_name();
            self.mode = Mode::Query;
        } else {
            return false;
        }
        true
    }
}

/// The body of the `DO` that `lexer` has just read and the end of that statement, if the
/// language is PL/pgSQL. It is the default, and may be named before the body or after it.
fn plpgsql_body<'a>(lexer: &Lexer<'a>, whole: bool) -> Option<(Cow<'a, [u8]>, usize)> {
    let (mut lexer, mut body, mut is_named) = (lexer.clone(), None, false);
    loop {
        let (ahead, token) = lexer.peek();
        lexer = match token {
            Token::String if body.is_none() => {
                body = Some(unquote(ahead.token(), ahead.rules.backslash_escapes)?);
                ahead
            }
            Token::Word if ahead.token().eq_ignore_ascii_case(b"language") => {
                let (ahead, token) = ahead.peek();
                is_named = match (token, ahead.token()) {
                    (Token::Word, name) => name.eq_ignore_ascii_case(b"plpgsql"),
                    (_, name) => matches!(name, b"\"plpgsql\"" | b"'plpgsql'"),
                };
                is_named.then_some(ahead)?
            }
            // What was cut off may have named another language.
            Token::End if !whole && !is_named => return None,
            Token::End | Token::Semicolon => {
                // The server reads a body only when it runs, and an earlier statement of the
                // batch may by then have changed whether `\'` ends a string.
                let is_certain = |body: &Cow<[u8]>| memmem::find(body, br"\'").is_none();
                return Some((body.filter(is_certain)?, lexer.at));
            }
            _ => return None,
        };
    }
}

/// The contents of a closed string, unless it has backslash escapes.
fn unquote(string: &[u8], backslash_escapes: bool) -> Option<Cow<'_, [u8]>> {
    if string.starts_with(b"$") {
        let (tag, rest) = string.split_at(2 + memchr::memchr(b'$', &string[1..])?);
        return rest.strip_suffix(tag).map(Cow::Borrowed);
    }
    let mut bytes = string.strip_prefix(b"'")?.strip_suffix(b"'")?.iter();
    let mut contents = Vec::new();
    while let Some(&byte) = bytes.next() {
        match byte {
            b'\\' if backslash_escapes => return None,
            b'\'' if bytes.next() != Some(&b'\'') => return None,
            _ => contents.push(byte),
        }
    }
    Some(Cow::Owned(contents))
}
