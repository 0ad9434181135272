//! Splits a command into tokens. Where a string or a comment ends depends on the dialect
//! alone, never on the grammar, so no confusion of the writer's can expose a literal.

use super::word::{self, Folded, is_name_byte};
use super::{Engine, Rules};
use crate::group::text::BLOCK;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Token {
    End,
    Comment,
    /// Has no meaning: the markers around MySQL's conditional code, an unclosed comment.
    Nothing,
    /// An ASCII word that is shorter than a block.
    Word,
    /// Any other unquoted word.
    LongWord,
    QuotedName,
    /// MySQL's `@name` or `@@name`.
    Variable,
    String,
    Number,
    /// A placeholder that can be nothing else, or a quoted name that is never closed.
    Hidden,
    Open,
    Close,
    OpenSquare,
    CloseSquare,
    Comma,
    Dot,
    Semicolon,
    /// `=` with no other operator next to it.
    Equals,
    /// One byte of an operator, or of a placeholder such as `:name`. The writer knows which.
    Symbol,
}

#[derive(Clone, Copy)]
enum Class {
    Space,
    Letter,
    Digit,
    Quote,
    Dollar,
    Open,
    Close,
    Comma,
    Equals,
    Other,
}

static CLASSES: [Class; 256] = {
    let mut classes = [Class::Other; 256];
    let mut byte = 0;
    while byte < 256 {
        classes[byte] = match byte as u8 {
            0..=b' ' | 0x7F => Class::Space,
            b'a'..=b'z' | b'A'..=b'Z' | b'_' | 0x80.. => Class::Letter,
            b'0'..=b'9' => Class::Digit,
            b'\'' => Class::Quote,
            b'$' => Class::Dollar,
            b'(' => Class::Open,
            b')' => Class::Close,
            b',' => Class::Comma,
            b'=' => Class::Equals,
            _ => Class::Other,
        };
        byte += 1;
    }
    classes
};

#[derive(Clone)]
pub struct Lexer<'a> {
    pub input: &'a [u8],
    pub rules: Rules,
    /// Where the last token starts.
    pub start: usize,
    /// Where the last token ends. Never past the input's end.
    pub at: usize,
    /// The last [`Token::Word`].
    pub word: Folded,
    /// Within MySQL's `/*! … */`.
    pub in_conditional: bool,
}

impl<'a> Lexer<'a> {
    #[inline]
    pub fn new(input: &'a [u8], rules: Rules) -> Self {
        Self {
            input: input.strip_prefix("\u{FEFF}".as_bytes()).unwrap_or(input),
            rules,
            start: 0,
            at: 0,
            word: [0; BLOCK],
            in_conditional: false,
        }
    }

    /// The bytes of the last token.
    #[inline]
    pub fn token(&self) -> &'a [u8] {
        &self.input[self.start..self.at]
    }

    /// All that follows the last token.
    #[inline]
    pub fn rest(&self) -> &'a [u8] {
        &self.input[self.at..]
    }

    /// The byte at `at`, or zero past the end.
    #[inline(always)]
    pub fn byte(&self, at: usize) -> u8 {
        self.input.get(at).copied().unwrap_or(0)
    }

    /// The end of the run of bytes from `at` on that pass `test`.
    #[inline]
    pub fn run_end(&self, at: usize, test: impl Fn(u8) -> bool) -> usize {
        let rest = self.input.get(at..).unwrap_or_default();
        at + rest.iter().take_while(|&&byte| test(byte)).count()
    }

    #[inline(always)]
    pub fn next(&mut self) -> Token {
        loop {
            // One space or none comes before nearly every token, and which is hard to predict.
            let start = self.at + usize::from(self.byte(self.at) == b' ');
            let Some(&byte) = self.input.get(start) else {
                (self.start, self.at) = (self.input.len(), self.input.len());
                return Token::End;
            };
            (self.start, self.at) = (start, start + 1);
            return match CLASSES[usize::from(byte)] {
                Class::Space => continue,
                Class::Letter => self.word(start),
                Class::Digit => self.number(start),
                Class::Quote => self.string(b'\'', self.rules.backslash_escapes),
                Class::Dollar => self.dollar(),
                Class::Open => Token::Open,
                Class::Close => Token::Close,
                Class::Comma => Token::Comma,
                Class::Equals if self.byte(start + 1) == b' ' => Token::Equals,
                Class::Equals => Token::Symbol,
                Class::Other => self.other(byte),
            };
        }
    }

    /// [`next`](Self::next), for callers that are not worth a copy of it.
    #[inline(never)]
    pub fn next_outlined(&mut self) -> Token {
        self.next()
    }

    /// A lexer that has read the next token that is no comment, and that token.
    pub fn peek(&self) -> (Self, Token) {
        let mut ahead = self.clone();
        loop {
            match ahead.next_outlined() {
                Token::Comment | Token::Nothing => {}
                token => return (ahead, token),
            }
        }
    }

    /// The first byte of the next token, or zero if there is none.
    #[inline]
    pub fn next_byte(&self) -> u8 {
        match self.byte(self.at + usize::from(self.byte(self.at) == b' ')) {
            0..=b' ' | 0x7F | b'/' | b'-' | b'#' | b'*' => self.byte(self.peek().0.start),
            byte => byte,
        }
    }

    #[inline(always)]
    fn word(&mut self, start: usize) -> Token {
        let (len, folded) = word::scan(self.input, start);
        (self.at, self.word) = (start + len, folded);
        let after = self.byte(start + len);
        // `'` and `&` differ in one bit, and either may make a string's prefix of the word.
        if len == BLOCK || after >= 0x80 || after | 1 == b'\'' {
            return self.unusual_word();
        }
        Token::Word
    }

    #[inline(never)]
    fn unusual_word(&mut self) -> Token {
        if let Some(token) = self.prefixed() {
            return token;
        }
        let ascii_end = self.at;
        self.at = self.run_end(self.at, is_name_byte);
        match self.at == ascii_end && self.at - self.start < BLOCK {
            true => Token::Word,
            false => Token::LongWord,
        }
    }

    /// Ends the token where its name does.
    pub fn name(&mut self, token: Token) -> Token {
        self.at = self.run_end(self.at, is_name_byte);
        token
    }

    #[inline(always)]
    fn dollar(&mut self) -> Token {
        match self.rules.engine {
            Engine::Postgres if self.byte(self.at).is_ascii_digit() => {
                self.at = self.run_end(self.at + 1, |byte| byte.is_ascii_digit());
                Token::Hidden
            }
            Engine::Postgres => self.dollar_string(),
            Engine::Mysql => self.name(Token::LongWord),
            Engine::Sqlite => self.sqlite_parameter(),
        }
    }

    #[inline(always)]
    fn other(&mut self, byte: u8) -> Token {
        use Engine::{Mysql, Postgres, Sqlite};
        let next = self.byte(self.at);
        match (byte, self.rules.engine) {
            (b'.', _) if next.is_ascii_digit() => self.fraction(),
            (b'.', _) => Token::Dot,
            (b';', _) => Token::Semicolon,
            (b'"', _) if self.rules.double_quoted_strings => {
                self.string(b'"', self.rules.backslash_escapes)
            }
            (b'"', _) | (b'`', Mysql | Sqlite) => self.quoted_name(byte),
            (b'[', Sqlite) => self.quoted_name(b']'),
            (b'[', _) => Token::OpenSquare,
            (b']', _) => Token::CloseSquare,
            (b'-', Postgres | Sqlite) if next == b'-' => self.line_comment(),
            (b'-', Mysql) if next == b'-' && matches!(self.byte(self.at + 1), 0..=b' ' | 0x7F) => {
                self.line_comment()
            }
            (b'#', Mysql) => self.line_comment(),
            (b'/', _) if next == b'*' => self.block_comment(),
            (b'*', Mysql) if next == b'/' && self.in_conditional => {
                (self.at, self.in_conditional) = (self.at + 1, false);
                Token::Nothing
            }
            (b'?', Mysql | Sqlite) => {
                self.at = self.run_end(self.at, |byte| byte.is_ascii_digit());
                Token::Hidden
            }
            (b':' | b'@' | b'#', Sqlite) if is_name_byte(next) => self.sqlite_parameter(),
            (b'@', Mysql) if is_name_byte(next) || next == b'@' => {
                self.at = self.run_end(self.at + 1, |byte| is_name_byte(byte) || byte == b'.');
                Token::Variable
            }
            (b'\\', Mysql) if next == b'N' => {
                self.at += 1;
                Token::Hidden
            }
            _ => Token::Symbol,
        }
    }

    /// The rest of `:name`, `@name` or `$name`, with the `::part` and `(index)` that Tcl adds.
    fn sqlite_parameter(&mut self) -> Token {
        self.name(Token::Hidden);
        while self.rest().starts_with(b"::") {
            self.at = self.run_end(self.at + 2, is_name_byte);
        }
        if self.byte(self.at) == b'(' {
            // Stopping at a quote keeps a string whole, should this be no parameter at all.
            self.at = self.run_end(self.at, |byte| byte > b' ' && !b")'\"".contains(&byte));
            self.at += usize::from(self.byte(self.at) == b')');
        }
        Token::Hidden
    }
}
