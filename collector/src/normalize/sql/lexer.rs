//! Splits a command into tokens. Where a string or a comment ends depends on the dialect
//! alone, so a mistake of the writer cannot expose a literal. The one exception is the body
//! of a MySQL routine, which is a string only after `AS`.

use super::block::{self, Block, is_name_byte};
use super::{Engine, Rules};
use crate::normalize::text::BLOCK;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Token {
    End,
    Comment,
    /// Writes nothing: the markers around MySQL's conditional code, an unclosed comment.
    Ignored,
    /// An ASCII word that is shorter than a block.
    Word,
    /// Any other unquoted word.
    LongWord,
    QuotedName,
    /// MySQL's `@name` or `@@name`.
    Variable,
    String,
    Number,
    /// Written as `?`: an unambiguous placeholder, or a quoted name that is never closed.
    Placeholder,
    Open,
    Close,
    OpenSquare,
    CloseSquare,
    Comma,
    Dot,
    Semicolon,
    /// The first byte of an operator, or of a placeholder such as `:name`. The writer reads the
    /// rest, because the meaning depends on the previous token.
    Symbol,
}

#[derive(Clone)]
pub struct Lexer<'a> {
    pub input: &'a [u8],
    pub rules: Rules,
    /// Where the last token starts.
    pub start: usize,
    /// Where the last token ends. Never past the input's end.
    pub at: usize,
    /// The last [`Token::Word`], in lower case.
    pub word: Block,
    /// Whether the lexer is within MySQL's conditional code, `/*! … */`.
    pub in_conditional: bool,
    /// The offset of the `*/` at which a server that skips the conditional code resumes.
    pub conditional_end: usize,
}

impl<'a> Lexer<'a> {
    #[inline]
    pub fn new(input: &'a [u8], rules: Rules) -> Self {
        Self {
            input: input.strip_prefix("\u{FEFF}".as_bytes()).unwrap_or(input),
            rules,
            start: 0,
            at: 0,
            word: Block::default(),
            in_conditional: false,
            conditional_end: usize::MAX,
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

    #[inline(never)]
    pub fn next(&mut self) -> Token {
        let token = self.scan();
        if self.at <= self.conditional_end {
            return token;
        }
        // The token crosses the `*/`. A server that runs the conditional code and one that skips
        // it disagree about which of the following bytes are strings, so all are hidden.
        (self.at, self.conditional_end) = (self.input.len(), usize::MAX);
        match token {
            Token::String => token,
            _ => Token::Placeholder,
        }
    }

    #[inline(always)]
    fn scan(&mut self) -> Token {
        self.start = self.run_end(self.at, |byte| byte <= b' ' || byte == 0x7F);
        self.at = self.input.len().min(self.start + 1);
        match self.input.get(self.start) {
            None => Token::End,
            Some(b'a'..=b'z' | b'A'..=b'Z' | b'_' | 0x80..) => self.word(),
            Some(b'0'..=b'9') => self.number(),
            Some(b'\'') => self.string(b'\'', self.rules.backslash_escapes),
            Some(b'$') => self.dollar(),
            Some(b'(') => Token::Open,
            Some(b')') => Token::Close,
            Some(b',') => Token::Comma,
            Some(&byte) => self.other(byte),
        }
    }

    /// Reads the next token other than a comment with a copy of the lexer, and returns both.
    pub fn peek(&self) -> (Self, Token) {
        let mut ahead = self.clone();
        loop {
            match ahead.next() {
                Token::Comment | Token::Ignored => {}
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

    fn word(&mut self) -> Token {
        let (len, folded) = block::scan(self.input, self.start);
        (self.at, self.word) = (self.start + len, folded);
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

    /// Extends the current token over any name bytes, and returns `token`.
    pub fn name(&mut self, token: Token) -> Token {
        self.at = self.run_end(self.at, is_name_byte);
        token
    }

    fn dollar(&mut self) -> Token {
        match self.rules.engine {
            Engine::Postgres if self.byte(self.at).is_ascii_digit() => {
                self.at = self.run_end(self.at + 1, |byte| byte.is_ascii_digit());
                Token::Placeholder
            }
            Engine::Postgres => self.dollar_string(),
            Engine::Mysql => {
                self.name(Token::LongWord);
                // MySQL would read `$1` as a name, but in practice it is a driver's placeholder.
                match self.token() {
                    [_, digits @ ..]
                        if !digits.is_empty() && digits.iter().all(u8::is_ascii_digit) =>
                    {
                        Token::Placeholder
                    }
                    _ => Token::LongWord,
                }
            }
            Engine::Sqlite => self.sqlite_parameter(),
        }
    }

    fn other(&mut self, byte: u8) -> Token {
        use Engine::{Mysql, Postgres, Sqlite};
        let next = self.byte(self.at);
        match (byte, self.rules.engine) {
            (b'.', _) if next.is_ascii_digit() => self.fraction(),
            (b'.', _) => Token::Dot,
            (b';', _) => Token::Semicolon,
            (b'"' | b'`', _) if self.rules.quotes_name(byte) => self.quoted_name(byte),
            (b'"', _) => self.string(b'"', self.rules.backslash_escapes),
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
                self.conditional_end = usize::MAX;
                Token::Ignored
            }
            (b'?', Mysql | Sqlite) => {
                self.at = self.run_end(self.at, |byte| byte.is_ascii_digit());
                Token::Placeholder
            }
            (b':' | b'@' | b'#', Sqlite) if is_name_byte(next) => self.sqlite_parameter(),
            (b'@', Mysql) if is_name_byte(next) || next == b'@' => {
                self.at = self.run_end(self.at + 1, |byte| is_name_byte(byte) || byte == b'.');
                Token::Variable
            }
            (b'\\', Mysql) if next == b'N' => {
                self.at += 1;
                Token::Placeholder
            }
            _ => Token::Symbol,
        }
    }

    /// The rest of `:name`, `@name` or `$name`, with the `::part` and `(index)` that Tcl adds.
    fn sqlite_parameter(&mut self) -> Token {
        self.name(Token::Placeholder);
        while self.rest().starts_with(b"::") {
            self.at = self.run_end(self.at + 2, is_name_byte);
        }
        if self.byte(self.at) == b'(' {
            // Stop at a quote: if this is not a parameter after all, a string must stay whole.
            self.at = self.run_end(self.at, |byte| byte > b' ' && !b")'\"".contains(&byte));
            self.at += usize::from(self.byte(self.at) == b')');
        }
        Token::Placeholder
    }
}
