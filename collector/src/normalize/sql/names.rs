//! Names: their case, and their quotes.

use super::kind::Kind;
use super::level::Level;
use super::lexer::{Lexer, Token};
use super::statement::Mode;
use super::suffixes::push_folded;
use super::writer::Writer;
use super::{Engine, keywords};
use crate::normalize::word_set::WordSet;

/// MySQL's character sets, each of which may introduce a literal, as in `_utf8mb4'…'`.
static CHARACTER_SETS: WordSet<128> = WordSet::new(
    "armscii8 ascii big5 binary cp1250 cp1251 cp1256 cp1257 cp850 \
    cp852 cp866 cp932 dec8 eucjpms euckr gb18030 gb2312 gbk geostd8 greek hebrew hp8 keybcs2 \
    koi8r koi8u latin1 latin2 latin5 latin7 macce macroman sjis swe7 tis620 ucs2 ujis utf16 \
    utf16le utf32 utf8 utf8mb3 utf8mb4",
);

impl Writer<'_> {
    /// Writes the last [`Token::Word`] as a name.
    #[inline(always)]
    pub fn short_name(&mut self) {
        if self.fold_suffixes || self.engine() == Engine::Mysql {
            return self.unquoted_name();
        }
        let (word, len) = (self.lexer.word.bytes(), self.word_len());
        self.text.push_prefix(self.prev.needs_space(), &word, len);
        self.prev = self.prev.of_next_name();
    }

    #[inline(never)]
    pub fn long_word(&mut self) {
        if self.hide_name() {
            return;
        }
        match keywords::kind_of_long(self.lexer.token()) {
            kind if kind == Kind::Name || self.prev.expects_name() => self.unquoted_name(),
            kind => {
                let start = self.push_token();
                self.text.since(start).make_ascii_uppercase();
                self.prev = kind;
            }
        }
    }

    #[inline(never)]
    fn unquoted_name(&mut self) {
        if self.engine() == Engine::Mysql && is_introducer(&self.lexer) {
            return;
        }
        let kind = self.prev.of_next_name();
        self.name(kind, 0, !self.is_case_sensitive(kind));
    }

    #[inline(never)]
    pub fn quoted_name(&mut self) {
        if !self.hide_name() {
            let kind = self.prev.of_next_name();
            let folds = self.engine() != Engine::Postgres && !self.is_case_sensitive(kind);
            self.name(kind, 1, folds);
        }
    }

    /// Writes MySQL's `@name`, which after a user's name is the host of an account.
    #[inline(never)]
    pub fn variable(&mut self) {
        // .NET programs write a list's parameters as `@ids1, @ids2`.
        if self.nesting.level == Level::List
            && matches!(self.lexer.token(), [_, first, .., b'0'..=b'9'] if *first != b'@')
        {
            return self.value(Kind::Value);
        }
        if self.prev >= Kind::Name && self.mode != Mode::Query {
            self.prev = Kind::UnspacedOperator;
        }
        self.name(Kind::Name, 0, true);
    }

    fn name(&mut self, kind: Kind, quotes: usize, folds_case: bool) {
        // `md5(…)` and `::int8` keep their digits: functions and types are not partitions.
        let folds_suffix = self.fold_suffixes
            && self.prev != Kind::Cast
            && (kind == Kind::IntoTable || self.lexer.next_byte() != b'(');
        let start = if folds_suffix {
            self.text.push_spaced(self.prev.needs_space(), b"");
            let (start, token) = (self.text.len(), self.lexer.token());
            let (open, rest) = token.split_at(quotes);
            let (name, close) = rest.split_at(rest.len() - quotes);
            self.text.push_unvalidated(open);
            push_folded(name, self.text);
            self.text.push(close);
            start
        } else {
            self.push_token()
        };
        if folds_case {
            self.text.since(start).make_ascii_lowercase();
        }
        self.prev = kind;
    }

    /// Copies the last token, and returns where it starts in the text.
    fn push_token(&mut self) -> usize {
        self.text.push_spaced(self.prev.needs_space(), b"");
        let start = self.text.len();
        self.text.push_unvalidated(self.lexer.token());
        start
    }

    /// Whether the last token is a case-sensitive MySQL name that has capitals.
    #[inline]
    fn is_case_sensitive(&self, kind: Kind) -> bool {
        self.engine() == Engine::Mysql
            && self.lexer.token().iter().any(u8::is_ascii_uppercase)
            && self.keeps_case(kind)
    }
}

/// Whether the last token names the character set of a literal that follows.
fn is_introducer(lexer: &Lexer) -> bool {
    let [b'_', name @ ..] = lexer.token() else {
        return false;
    };
    CHARACTER_SETS.contains(name)
        && match lexer.peek() {
            (ahead, Token::Symbol) => matches!(ahead.token(), b"%" | b":"),
            (_, token) => matches!(token, Token::String | Token::Number | Token::Placeholder),
        }
}
