//! Numbers, and the MySQL names that start like them.

use super::Engine;
use super::block::{self, is_name_byte};
use super::keywords;
use super::kind::Kind;
use super::lexer::{Lexer, Token};

impl Lexer<'_> {
    /// A token that starts with a dot and a digit.
    pub fn fraction(&mut self) -> Token {
        // In MySQL's `db.2fa_codes` the dot joins two names.
        if self.rules.engine == Engine::Mysql && self.starts_mysql_name(self.at) {
            let before = self.byte(self.start.wrapping_sub(1));
            if is_name_byte(before) || matches!(before, b'`' | b'"') {
                return Token::Dot;
            }
        }
        self.at = self.exponent_end(self.digits_end(self.at));
        self.number_suffix()
    }

    /// A token that starts with a digit.
    pub fn number(&mut self) -> Token {
        if self.rules.engine == Engine::Mysql && self.starts_mysql_name(self.start) {
            return self.name(Token::LongWord);
        }
        self.at = self.digits_end(self.start);
        if self.byte(self.at) == b'.' {
            self.at = self.digits_end(self.at + 1);
        }
        self.at = self.exponent_end(self.at);
        self.number_suffix()
    }

    fn digits_end(&self, at: usize) -> usize {
        self.run_end(at, |byte| byte.is_ascii_digit() || byte == b'_')
    }

    /// The end of the exponent at `at`, or `at` if there is none.
    fn exponent_end(&self, at: usize) -> usize {
        let digits = at + 1 + usize::from(matches!(self.byte(at + 1), b'+' | b'-'));
        let has_digits = self.byte(digits).is_ascii_digit() || digits == self.input.len();
        match self.byte(at) | 0x20 == b'e' && has_digits {
            true => self.digits_end(digits),
            false => at,
        }
    }

    /// Letters next to a number belong to it (`0x1F`, an unquoted `7f3a`), unless they are
    /// a keyword (`1AND`).
    fn number_suffix(&mut self) -> Token {
        if is_name_byte(self.byte(self.at)) {
            let (_, word) = block::scan(self.input, self.at);
            if keywords::kind_of(word, self.rules.engine) == Kind::Name {
                // A `$` may open a string.
                self.at = self.run_end(self.at, |byte| byte != b'$' && is_name_byte(byte));
            }
        }
        Token::Number
    }

    fn starts_mysql_name(&self, start: usize) -> bool {
        let digits_end = self.run_end(start, |byte| byte.is_ascii_digit());
        if !is_name_byte(self.byte(digits_end)) || self.exponent_end(digits_end) > digits_end {
            return false;
        }
        match &self.input[start..self.run_end(digits_end, is_name_byte)] {
            [b'0', b'x' | b'X', digits @ ..] => !digits.iter().all(u8::is_ascii_hexdigit),
            [b'0', b'b' | b'B', digits @ ..] => !digits.iter().all(|bit| b"01".contains(bit)),
            _ => true,
        }
    }
}
