//! Writes each token in its normal form, with the spacing that its neighbour calls for.

use super::kind::Kind;
use super::lexer::{Lexer, Token};
use super::lists::Nesting;
use super::statement::Mode;
use super::{Engine, Rules, keywords, word};
use crate::group::Options;
use crate::group::text::Text;

/// No engine allows a query 10,000 columns, so a longer number is no position.
const POSITION_DIGITS: usize = 4;

pub struct Writer<'a> {
    pub lexer: Lexer<'a>,
    pub text: &'a mut Text,
    pub nesting: &'a mut Nesting,
    pub fold_suffixes: bool,
    /// Whether every unquoted name is simply written in lower case.
    pub plain_names: bool,
    /// Whether the input is a whole command, and not just its start.
    pub whole: bool,
    pub mode: Mode,
    /// The last token written.
    pub prev: Kind,
    /// The token before the last dot.
    pub qualifier: Kind,
    /// Where in the text the last run of unary signs starts.
    pub signs_start: usize,
    /// Up to where the input is known to hold only signs.
    pub signs_end: usize,
}

/// Writes the normal form of `raw` to `text`. Returns whether a comment may hold tags.
pub fn normalize(
    raw: &[u8],
    whole: bool,
    rules: Rules,
    options: Options,
    text: &mut Text,
    nesting: &mut Nesting,
) -> bool {
    let mut writer = Writer {
        lexer: Lexer::new(if whole { raw } else { settled(raw) }, rules),
        text,
        nesting,
        fold_suffixes: options.fold_suffixes,
        plain_names: !options.fold_suffixes && rules.engine != Engine::Mysql,
        whole,
        mode: Mode::Start,
        prev: Kind::Start,
        qualifier: Kind::Name,
        signs_start: 0,
        signs_end: 0,
    };
    let tagged = writer.run();
    writer.finish();
    tagged
}

/// The start of a command without its last word and the symbols next to it, which the bytes
/// that were lost might have turned into something else.
fn settled(raw: &[u8]) -> &[u8] {
    let last = raw
        .iter()
        .rposition(|&byte| !word::is_name_byte(byte) && !b"+-./:&".contains(&byte));
    &raw[..last.map_or(0, |last| last + 1)]
}

impl Writer<'_> {
    #[inline(always)]
    fn run(&mut self) -> bool {
        let mut tagged = false;
        loop {
            match self.lexer.next() {
                Token::End => return tagged,
                Token::Comment => tagged |= memchr::memchr(b'=', self.lexer.token()).is_some(),
                Token::Nothing => {}
                Token::Word => self.word(),
                Token::LongWord => self.long_word(),
                Token::QuotedName => self.quoted_name(),
                Token::Variable => self.variable(),
                Token::String if self.prev == Kind::String => self.next_string(),
                Token::String => self.value(Kind::String),
                Token::Number if self.nesting.takes_positions() => self.number_or_position(),
                Token::Number | Token::Hidden => self.value(Kind::Value),
                Token::Open => self.open(),
                Token::Close => self.close(b')'),
                Token::OpenSquare => self.open_square(),
                Token::CloseSquare => self.close(b']'),
                Token::Comma => self.comma(),
                Token::Dot => {
                    self.text.push(b".");
                    (self.qualifier, self.prev) = (self.prev, Kind::Dot);
                }
                Token::Semicolon => self.semicolon(),
                Token::Equals => {
                    self.text.push_after(self.prev.wants_gap(), b"=");
                    self.prev = Kind::Operator;
                }
                Token::Symbol => self.symbol(),
            }
        }
    }

    fn finish(&mut self) {
        if self.prev == Kind::Start {
            self.text.truncate(self.text.len().saturating_sub(2));
        }
        self.close_lists();
    }

    #[inline]
    pub fn engine(&self) -> Engine {
        self.lexer.rules.engine
    }

    /// Writes a literal or a placeholder, in place of any signs before it.
    #[inline(always)]
    pub fn value(&mut self, kind: Kind) {
        if self.prev == Kind::Sign {
            self.text.truncate(self.signs_start);
        }
        self.text.push_after(self.prev.wants_gap(), b"?");
        self.prev = kind;
    }

    /// Strings that follow one another are one literal, except in SQLite.
    fn next_string(&mut self) {
        if self.engine() == Engine::Sqlite {
            self.value(Kind::String);
        }
    }

    /// Keeps a number that is a whole item of `ORDER BY` or `GROUP BY`.
    #[inline(never)]
    fn number_or_position(&mut self) {
        let digits = self.lexer.token();
        if matches!(self.prev, Kind::By | Kind::Comma | Kind::Open)
            && digits.len() <= POSITION_DIGITS
            && digits.iter().all(u8::is_ascii_digit)
            && self.item_ends()
        {
            self.text.push_after(self.prev.wants_gap(), b"");
            self.text.push(digits);
            self.prev = Kind::Value;
        } else {
            self.value(Kind::Value);
        }
    }

    fn item_ends(&self) -> bool {
        match self.lexer.peek() {
            (_, Token::End) => self.whole,
            (_, Token::Comma | Token::Close | Token::Semicolon) => true,
            (ahead, Token::Word) => match keywords::kind_of(ahead.word, self.engine()) {
                Kind::Direction | Kind::Clause | Kind::Offset | Kind::Tail => true,
                Kind::Order | Kind::Into | Kind::On => true,
                _ => [b"using".as_slice(), b"with", b"collate"]
                    .iter()
                    .any(|word| ahead.token().eq_ignore_ascii_case(word)),
            },
            _ => false,
        }
    }

    fn semicolon(&mut self) {
        if self.prev != Kind::Start {
            self.text.push(b"; ");
        }
        self.nesting.end_clause();
        (self.prev, self.mode) = (Kind::Start, Mode::Start);
    }

    #[inline(always)]
    fn word(&mut self) {
        let kind = keywords::kind_of(self.lexer.word, self.engine());
        if self.mode != Mode::Query {
            if self.mode == Mode::Start && (Kind::Select..=Kind::Values).contains(&kind) {
                self.mode = Mode::Query;
            } else if self.utility_word(kind) {
                return;
            }
        }
        if kind == Kind::Name || self.prev.wants_name() {
            self.short_name();
        } else if kind.needs_action() {
            self.acting_keyword(kind);
        } else {
            self.keyword(kind);
        }
    }

    /// Writes the last [`Token::Word`] in upper case.
    #[inline(always)]
    pub fn keyword(&mut self, kind: Kind) {
        let (word, len) = (word::upper(self.lexer.word), self.word_len());
        self.text.push_first(self.prev.wants_gap(), &word, len);
        self.prev = kind;
    }

    #[inline(always)]
    pub fn word_len(&self) -> usize {
        self.lexer.at - self.lexer.start
    }

    #[inline(always)]
    fn acting_keyword(&mut self, kind: Kind) {
        let prev = self.prev;
        let kind = match kind {
            Kind::Select => {
                self.nesting.start_query();
                kind
            }
            Kind::Tail => {
                self.nesting.start_query();
                Kind::Keyword
            }
            Kind::Offset if !prev.ends_value() => return self.short_name(),
            Kind::By => {
                if prev == Kind::Order {
                    let grouping = self.text.as_bytes().last() == Some(&b'P');
                    self.nesting.start_positions(grouping);
                }
                kind
            }
            Kind::Update if prev == Kind::Start => Kind::From,
            // MySQL's function, as in `ON DUPLICATE KEY UPDATE a = VALUES(a)`.
            Kind::Values if prev == Kind::Operator => Kind::Function,
            Kind::Values => {
                self.nesting.start_query();
                kind
            }
            Kind::Not if prev == Kind::Is => Kind::Is,
            Kind::As if prev == Kind::Source && self.mode == Mode::Query => Kind::From,
            Kind::On if self.text.as_bytes().ends_with(b"DISTINCT") => Kind::Grouping,
            Kind::On | Kind::Clause | Kind::Offset => {
                self.nesting.end_clause();
                kind
            }
            Kind::Null | Kind::Boolean => {
                // `IS TRUE`, `NOT NULL`, `SET NULL` and a column's `int NULL` are structure.
                let constraint = matches!(prev, Kind::Not | Kind::Set) || prev.ends_value();
                if prev != Kind::Is && !(kind == Kind::Null && constraint) {
                    return self.value(Kind::Value);
                }
                Kind::Keyword
            }
            Kind::Of | Kind::Second | Kind::Zone | Kind::ValueWord => return self.phrase(kind),
            _ => kind,
        };
        self.keyword(kind);
    }

    /// Writes a word whose meaning depends on the words around it.
    #[inline(never)]
    fn phrase(&mut self, kind: Kind) {
        let written = self.text.as_bytes();
        match kind {
            Kind::Of => {
                if written.ends_with(b" CURRENT") {
                    self.mode = Mode::Cursor;
                }
                self.keyword(Kind::Lead);
            }
            Kind::Second if written.ends_with(b"GROUPING") => self.keyword(Kind::Grouping),
            Kind::Second if matches!(self.prev, Kind::Keyword | Kind::Direction) => {
                self.keyword(Kind::Keyword);
            }
            Kind::Zone if written.ends_with(b" at time") => {
                let start = written.len() - "at time".len();
                self.text.since(start).make_ascii_uppercase();
                self.keyword(Kind::Lead);
            }
            Kind::ValueWord
                if matches!(self.prev, Kind::Close | Kind::Target)
                    && self.lexer.next_byte() == b'(' =>
            {
                self.text.push(b" VALUES");
                self.prev = Kind::Values;
            }
            _ => self.short_name(),
        }
    }
}
