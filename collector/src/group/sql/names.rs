//! Names: their case, and their quotes.

use super::kind::Kind;
use super::statement::Mode;
use super::suffixes::push_folded;
use super::writer::Writer;
use super::{Engine, keywords};

/// MySQL's character sets, each of which may introduce a literal, as in `_utf8mb4'…'`.
const CHARACTER_SETS: &str = "armscii8 ascii big5 binary cp1250 cp1251 cp1256 cp1257 cp850 \
    cp852 cp866 cp932 dec8 eucjpms euckr gb18030 gb2312 gbk geostd8 greek hebrew hp8 keybcs2 \
    koi8r koi8u latin1 latin2 latin5 latin7 macce macroman sjis swe7 tis620 ucs2 ujis utf16 \
    utf16le utf32 utf8 utf8mb3 utf8mb4";

impl Writer<'_> {
    /// Writes the last [`Token::Word`](super::lexer::Token::Word) as a name.
    #[inline(always)]
    pub fn short_name(&mut self) {
        let kind = self.name_kind();
        if !self.plain_names && !self.is_plain(kind) {
            return self.unquoted_name();
        }
        let len = self.word_len();
        self.text
            .push_first(self.prev.wants_gap(), &self.lexer.word, len);
        self.prev = kind;
    }

    /// Whether this name is simply written in lower case, though not every name is.
    #[inline]
    fn is_plain(&self, kind: Kind) -> bool {
        let as_written = || self.lexer.token().iter().all(|b| !b.is_ascii_uppercase());
        !self.fold_suffixes
            && self.lexer.word[0] != b'_'
            && (as_written() || !self.keeps_case(kind))
    }

    #[inline(never)]
    pub fn long_word(&mut self) {
        if self.hide_name() {
            return;
        }
        match keywords::kind_of_long(self.lexer.token()) {
            kind if kind == Kind::Name || self.prev == Kind::Dot => self.unquoted_name(),
            kind => {
                let start = self.push_token();
                self.text.since(start).make_ascii_uppercase();
                self.prev = kind;
            }
        }
    }

    #[inline(never)]
    fn unquoted_name(&mut self) {
        if self.engine() == Engine::Mysql && is_introducer(self.lexer.token()) {
            return;
        }
        let kind = self.name_kind();
        self.name(kind, 0, !self.keeps_case(kind));
    }

    #[inline(never)]
    pub fn quoted_name(&mut self) {
        if !self.hide_name() {
            let kind = self.name_kind();
            let folds = self.engine() != Engine::Postgres && !self.keeps_case(kind);
            self.name(kind, 1, folds);
        }
    }

    /// Writes MySQL's `@name`, which after a user's name is the host of an account.
    #[inline(never)]
    pub fn variable(&mut self) {
        if self.prev >= Kind::Name && self.mode != Mode::Query {
            self.prev = Kind::Joiner;
        }
        self.name(Kind::Name, 0, true);
    }

    fn name(&mut self, kind: Kind, quotes: usize, folds_case: bool) {
        // `md5(…)` and `::int8` are not numbered copies of anything.
        let folds_suffix = self.fold_suffixes
            && self.prev != Kind::Cast
            && (kind == Kind::Target || self.lexer.next_byte() != b'(');
        let start = if folds_suffix {
            self.text.push_after(self.prev.wants_gap(), b"");
            let (start, token) = (self.text.len(), self.lexer.token());
            let (open, rest) = token.split_at(quotes);
            let (name, close) = rest.split_at(rest.len() - quotes);
            self.text.push_unchecked(open);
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
        self.text.push_after(self.prev.wants_gap(), b"");
        let start = self.text.len();
        self.text.push_unchecked(self.lexer.token());
        start
    }

    /// What a name is in this place: a table, a table's alias, or something else.
    #[inline(always)]
    fn name_kind(&self) -> Kind {
        let (before, alias) = match self.prev {
            Kind::Dot => (self.qualifier, true),
            prev => (prev, false),
        };
        match before {
            Kind::From => Kind::Source,
            Kind::Source if alias || self.mode == Mode::Query => Kind::Source,
            Kind::Into => Kind::Target,
            Kind::Target if alias => Kind::Target,
            _ => Kind::Name,
        }
    }

    /// MySQL tells databases, tables and their aliases apart by case, but no other names.
    #[inline]
    fn keeps_case(&self, kind: Kind) -> bool {
        self.engine() == Engine::Mysql
            && match (kind, self.lexer.next_byte()) {
                (Kind::Target, _) | (_, b'.') => true,
                // Not the column in `EXTRACT(YEAR FROM born)`, nor a function.
                (Kind::Source, next) => next != b'(' && self.nesting.in_query(),
                _ => false,
            }
    }
}

fn is_introducer(word: &[u8]) -> bool {
    word.strip_prefix(b"_").is_some_and(|name| {
        let mut sets = CHARACTER_SETS.split(' ');
        sets.any(|set| name.eq_ignore_ascii_case(set.as_bytes()))
    })
}
