//! Decides from its context whether a word is a keyword, a name or a literal, and tracks the
//! clause that it starts.

use super::block::{Block, is_name_byte};
use super::kind::Kind;
use super::level::Level;
use super::repeats::Construct;
use super::statement::Mode;
use super::writer::Writer;
use super::{Engine, keywords};
use crate::normalize::text::BLOCK;
use crate::normalize::word_set::WordSet;

static BEFORE_CONDITION: WordSet<32> = WordSet::new("and or xor not where when then else return");

impl Writer<'_> {
    /// Writes the last token, a short word.
    #[inline(always)]
    pub fn word(&mut self, word: Block) {
        let kind = keywords::kind_of(word, self.engine());
        self.lexer.word = word;
        if self.in_plpgsql && self.plpgsql_word(kind) {
            return;
        }
        if self.mode != Mode::Query {
            if self.mode == Mode::Start && (Kind::Select..=Kind::Values).contains(&kind) {
                self.mode = Mode::Query;
            } else if self.utility_word(kind) {
                return;
            }
        }
        if kind == Kind::Name || self.prev.expects_name() {
            self.short_name();
        } else {
            self.keyword_in_context(kind);
        }
    }

    /// Writes the last short word in upper case.
    #[inline(always)]
    pub fn keyword(&mut self, kind: Kind) {
        let (word, len) = (self.lexer.word.upper().bytes(), self.word_len());
        self.text.push_prefix(self.prev.needs_space(), &word, len);
        self.prev = kind;
    }

    #[inline(always)]
    pub fn word_len(&self) -> usize {
        self.lexer.at - self.lexer.start
    }

    #[inline(always)]
    fn keyword_in_context(&mut self, kind: Kind) {
        if self.construct().is_some() {
            self.end_parts_at_keyword();
        }
        let prev = self.prev;
        let kind = match kind {
            Kind::Select => {
                self.nesting.start_query();
                self.last_select = self.text.len() + usize::from(prev.needs_space());
                kind
            }
            Kind::Case => {
                self.open_construct(Construct::Case, self.text.len());
                Kind::BeforeValue
            }
            Kind::Or => {
                if prev.ends_value() {
                    self.continue_construct(Construct::Or);
                }
                Kind::BeforeValue
            }
            Kind::KeywordClause => {
                self.nesting.start_query();
                if prev.ends_value() && self.lexer.token().eq_ignore_ascii_case(b"union") {
                    self.continue_construct(Construct::Union);
                }
                Kind::Keyword
            }
            Kind::Offset if !prev.ends_value() => return self.short_name(),
            Kind::By => {
                if prev == Kind::Order {
                    self.nesting.level.start_clause(
                        match self.text.as_bytes().ends_with(b"GROUP") {
                            true => Level::GroupBy,
                            false => Level::OrderBy,
                        },
                    );
                }
                kind
            }
            Kind::Update if matches!(prev, Kind::Start | Kind::Close) => self.start_tables(),
            Kind::Update => {
                self.nesting.level.end_clause();
                kind
            }
            // `SELECT STRAIGHT_JOIN a`.
            Kind::MysqlFrom if matches!(prev, Kind::Select | Kind::BeforeValue) => {
                Kind::BeforeValue
            }
            Kind::MysqlFrom => self.start_tables(),
            Kind::MysqlSet => {
                self.nesting.level.end_clause();
                Kind::Set
            }
            // MySQL's function, as in `ON DUPLICATE KEY UPDATE a = VALUES(a)`.
            Kind::Values if prev == Kind::Operator => Kind::Function,
            Kind::Values => {
                self.nesting.start_query();
                kind
            }
            Kind::Not if prev == Kind::Is => Kind::Is,
            Kind::Not if self.expects_value() => Kind::BeforeValue,
            Kind::As if prev == Kind::FromTable && self.mode == Mode::Query => Kind::From,
            Kind::On if self.text.as_bytes().ends_with(b"DISTINCT") => Kind::Grouping,
            Kind::On if self.nesting.level == Level::Tables => kind,
            Kind::On | Kind::Clause | Kind::Offset => {
                self.nesting.level.end_clause();
                kind
            }
            Kind::Null | Kind::Boolean => {
                // `IS TRUE`, `NOT NULL`, `SET NULL` and a column's `int NULL` are structure.
                let constraint = matches!(prev, Kind::Not | Kind::Set) || prev.ends_value();
                let tests = prev == Kind::Is && !self.is_comment_statement();
                if !(tests || (kind == Kind::Null && constraint)) {
                    return self.value(Kind::Value);
                }
                Kind::Keyword
            }
            Kind::Of | Kind::Contextual | Kind::Zone | Kind::ValueWord => return self.phrase(kind),
            _ => kind,
        };
        self.keyword(kind);
    }

    /// Notes that tables follow the keyword just read, and returns its kind.
    #[inline]
    pub fn start_tables(&mut self) -> Kind {
        if self.engine() == Engine::Mysql && self.mode == Mode::Query {
            self.nesting.level.start_clause(Level::Tables);
        }
        Kind::From
    }

    /// Whether a value is expected here, so that a `NOT` negates it and is not a constraint.
    fn expects_value(&self) -> bool {
        match self.prev {
            prev if self.mode == Mode::Query => !prev.ends_value(),
            // A column's type may end in a keyword: `char(9) BINARY NOT NULL`.
            Kind::BeforeValue => BEFORE_CONDITION.contains(self.last_word()),
            prev => matches!(prev, Kind::Open | Kind::Operator),
        }
    }

    /// Whether this is `COMMENT ON` or `SECURITY LABEL`, where `IS` is followed by a value.
    fn is_comment_statement(&self) -> bool {
        self.mode == Mode::Utility
            && (self.statement().starts_with(b"COMMENT ON")
                || self.statement().starts_with(b"SECURITY"))
    }

    /// The last word of the text, or its last [`BLOCK`] bytes if it is longer.
    pub fn last_word(&self) -> &[u8] {
        let written = self.text.as_bytes();
        let bytes = written.iter().rev().take(BLOCK);
        &written[written.len() - bytes.take_while(|&&byte| is_name_byte(byte)).count()..]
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
                self.keyword(Kind::BeforeValue);
            }
            Kind::Contextual if written.ends_with(b"GROUPING") => self.keyword(Kind::Grouping),
            Kind::Contextual if written.ends_with(b" FETCH") => self.keyword(Kind::BeforeValue),
            Kind::Contextual if let Some(start) = self.row_lock_start() => {
                self.text.since(start).make_ascii_uppercase();
                self.keyword(Kind::Keyword);
            }
            Kind::Contextual if matches!(self.prev, Kind::Keyword | Kind::Direction) => {
                self.keyword(Kind::Keyword);
            }
            Kind::Zone if let Some((start, kind)) = zone_phrase(written) => {
                self.text.since(start).make_ascii_uppercase();
                self.keyword(kind);
            }
            Kind::ValueWord
                if matches!(self.prev, Kind::Close | Kind::IntoTable | Kind::Name)
                    && self.lexer.next_byte() == b'(' =>
            {
                self.text.push(b" VALUES");
                self.prev = Kind::Values;
            }
            _ => self.short_name(),
        }
    }

    /// Where `FOR KEY SHARE` or `FOR NO KEY UPDATE` starts, if its `KEY` was just read.
    fn row_lock_start(&self) -> Option<usize> {
        let written = self.text.as_bytes();
        let before = written.strip_suffix(b" no").unwrap_or(written);
        let start = before.strip_suffix(b" FOR")?.len();
        self.lexer
            .next_byte()
            .is_ascii_alphabetic()
            .then_some(start)
    }
}

/// If `ZONE` completes a phrase such as `AT TIME ZONE`, the start and the kind of that phrase.
fn zone_phrase(written: &[u8]) -> Option<(usize, Kind)> {
    let before = written.strip_suffix(b" time")?;
    [
        (" at", Kind::BeforeValue),
        (" WITH", Kind::Keyword),
        (" without", Kind::Keyword),
    ]
    .into_iter()
    .find_map(|(word, kind)| Some((before.strip_suffix(word.as_bytes())?.len(), kind)))
}
