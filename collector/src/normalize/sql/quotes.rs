//! The tokens that have a closing delimiter: strings, quoted names and comments. If the
//! delimiter is missing, the token extends to the end of the command.

use memchr::memmem;

use super::Engine;
use super::block::{self, is_name_byte};
use super::lexer::{Lexer, Token};

impl Lexer<'_> {
    /// The rest of a string, after its opening quote.
    #[inline(always)]
    pub fn string(&mut self, quote: u8, backslash_escapes: bool) -> Token {
        self.close_quote(quote, if backslash_escapes { b'\\' } else { quote });
        Token::String
    }

    /// The rest of a quoted name, after its opening quote.
    #[inline]
    pub fn quoted_name(&mut self, close: u8) -> Token {
        match self.close_quote(close, close) {
            true => Token::QuotedName,
            false => Token::Placeholder,
        }
    }

    /// Moves past the closing `quote`, and says whether there was one.
    #[inline(always)]
    fn close_quote(&mut self, quote: u8, escape: u8) -> bool {
        let mut at = self.at;
        while let Some(found) = block::find(self.input, at, quote, escape) {
            let doubled = self.byte(found + 1) == quote && quote != b']';
            if self.byte(found) == quote && !doubled {
                self.at = found + 1;
                return true;
            }
            at = found + 2;
        }
        self.at = self.input.len();
        false
    }

    /// The string or name that the word just read is a prefix of, as in `E'…'` or `U&"…"`.
    pub fn prefixed(&mut self) -> Option<Token> {
        use Engine::{Mysql, Postgres};
        let [prefix] = self.token() else { return None };
        let escapes = self.rules.backslash_escapes;
        match (prefix.to_ascii_lowercase(), self.rest(), self.rules.engine) {
            (b'e', [b'\'', ..], Postgres) => Some(self.escape_string()),
            (b'x', [b'\'', ..], _) | (b'b' | b'n', [b'\'', ..], Postgres | Mysql) => {
                self.at += 1;
                Some(self.string(b'\'', escapes))
            }
            (b'u', [b'&', b'\'', ..], Postgres) => {
                self.at += 2;
                self.string(b'\'', false);
                self.skip_uescape();
                Some(Token::String)
            }
            (b'u', [b'&', b'"', ..], Postgres) if !self.rules.double_quoted_strings => {
                self.at += 2;
                Some(self.quoted_name(b'"'))
            }
            _ => None,
        }
    }

    /// Reads `E'…'`, and any strings that continue it, in which backslashes escape too.
    fn escape_string(&mut self) -> Token {
        loop {
            self.at += 1;
            self.string(b'\'', true);
            let mut ahead = self.clone();
            ahead.skip_blank_lines();
            if ahead.byte(ahead.at) != b'\'' {
                return Token::String;
            }
            self.at = ahead.at;
        }
    }

    /// Drops the word of `UESCAPE '!'`, so that its string joins the one before.
    fn skip_uescape(&mut self) {
        let start = self.run_end(self.at, |byte| byte <= b' ');
        let end = self.run_end(start, is_name_byte);
        if self.input[start..end].eq_ignore_ascii_case(b"uescape") {
            self.at = end;
        }
    }

    fn skip_blank_lines(&mut self) {
        self.at = self.run_end(self.at, |byte| byte <= b' ');
        while self.rest().starts_with(b"--") {
            self.line_comment();
            self.at = self.run_end(self.at, |byte| byte <= b' ');
        }
    }

    /// `$tag$…$tag$`, after the first `$`.
    pub fn dollar_string(&mut self) -> Token {
        let tag_end = self.run_end(self.at, |byte| byte != b'$' && is_name_byte(byte));
        if self.byte(tag_end) != b'$' {
            // `$name`, a placeholder of some drivers.
            self.at = tag_end;
            return Token::Placeholder;
        }
        let (tag, body) = self.input[self.start..].split_at(tag_end + 1 - self.start);
        let len = memmem::find(body, tag).map_or(body.len(), |end| end + tag.len());
        self.at = tag_end + 1 + len;
        Token::String
    }

    /// Extends the word just read to the end of MySQL's `$tag$…$tag$`, if it starts one.
    pub fn routine_body(&mut self) -> bool {
        let opens = matches!(self.token(), [b'$', rest @ ..] if rest.contains(&b'$'));
        if opens {
            self.at = self.start + 1;
            self.dollar_string();
            if self.at > self.conditional_end {
                self.at = self.input.len();
            }
        }
        opens
    }

    pub fn line_comment(&mut self) -> Token {
        let end = match self.rules.engine {
            Engine::Postgres => memchr::memchr2(b'\n', b'\r', self.rest()),
            _ => memchr::memchr(b'\n', self.rest()),
        };
        self.at += end.unwrap_or(self.rest().len());
        Token::Comment
    }

    /// A block comment, after its `/`.
    pub fn block_comment(&mut self) -> Token {
        let body = self.at + 1;
        let Some(end) = self.block_comment_end(body) else {
            self.at = self.input.len();
            return Token::Ignored;
        };
        if self.rules.engine == Engine::Mysql && !self.in_conditional {
            // The server runs what is in `/*!50100 … */`, and MariaDB what is in `/*M! … */`.
            let mark = body + usize::from(self.byte(body) == b'M');
            if self.byte(mark) == b'!' {
                let digits = block::load(self.input, mark + 1).leading_digits();
                let version = if matches!(digits, 5 | 6) { digits } else { 0 };
                (self.at, self.in_conditional) = (mark + 1 + version, true);
                if version > 0 || mark > body {
                    self.conditional_end = end - 2;
                }
                return Token::Ignored;
            }
        }
        if end - 2 == self.conditional_end {
            // A server that skips conditional code also skips a comment within it.
            self.conditional_end = self
                .block_comment_end(end)
                .map_or(usize::MAX, |end| end - 2);
        }
        self.at = end;
        Token::Comment
    }

    fn block_comment_end(&self, mut at: usize) -> Option<usize> {
        let nests = self.rules.engine == Engine::Postgres;
        let mut depth = 1_usize;
        while depth > 0 {
            let star = block::find(self.input, at, b'*', b'*')?;
            if nests && star > at && self.byte(star - 1) == b'/' {
                (depth, at) = (depth + 1, star + 1);
            } else if self.byte(star + 1) == b'/' {
                (depth, at) = (depth - 1, star + 2);
            } else {
                at = star + 1;
            }
        }
        Some(at)
    }
}
