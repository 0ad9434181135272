//! Statements other than queries: their own keywords, and the names of savepoints, cursors and
//! prepared statements, which are hidden because programs generate them.

use super::Engine;
use super::kind::Kind;
use super::level::Level;
use super::lexer::Token;
use super::writer::Writer;
use crate::normalize::word_set::WordSet;

/// What kind of statement is being written, and what it expects next.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mode {
    /// No word of the statement has been read yet.
    Start,
    Query,
    /// Any statement that is not a query, such as `CREATE` or `SET`.
    Utility,
    /// `GRANT` or `REVOKE`, where `SELECT` is a privilege and does not start a query.
    Grant,
    /// `EXPLAIN`, before the statement that it explains.
    Explain,
    /// `ROLLBACK`, where a savepoint's name follows `TO`.
    Rollback,
    /// A name to hide comes next, or after words such as `SAVEPOINT` and `FORWARD`.
    GeneratedName,
    /// The name after `WHERE CURRENT OF` comes next.
    Cursor,
}

/// Words that are keywords in a utility statement, unless they are within brackets.
static UTILITY_WORDS: WordSet<512> = WordSet::new(
    "abort absolute access action add after algorithm alter always analyse analyze attach \
     authorization auto_increment autoincrement backward before begin buffers cache cascade chain \
     change character charset check cluster collation column columns comment commit committed \
     concurrently conflict connection constraints cost costs create createdb createrole csv \
     current cursor cycle database databases declare deferrable deferred definer delimiter detach \
     disable domain drop each enable encoding encrypted engine enum exclusive execute extension \
     format forward function generated global grant header hold identified identity immediate \
     immutable increment index inherit inherits insensitive isolation language level local lock \
     login maxvalue minvalue modify names no nologin off option owned owner password plan policy \
     prepare prepared prior privileges procedure publication query read relative rename \
     repeatable restart restrict return returns role savepoint schema scroll security sequence \
     sequences serializable server session snapshot stable start statement statistics stdin \
     stdout strict subscription superuser system tables tablespace temp temporary time \
     transaction trigger truncate type uncommitted unlogged until usage user valid validate \
     verbose view virtual volatile without work write zone",
);

/// The first words of PostgreSQL's utility statements that are not keywords of queries.
static UTILITY_VERBS: WordSet<64> = WordSet::new(
    "alter analyze call cluster comment commit copy create drop explain grant listen lock notify \
     refresh reindex reset revoke rollback truncate",
);

/// The utility keywords that a value may follow, so that a sign after them is unary.
static BEFORE_VALUE: WordSet<64> = WordSet::new(
    "absolute auto_increment backward cache cost forward increment \
    maxvalue minvalue password relative restart return start statistics zone",
);

/// What may come between a verb and the name that it takes.
static BEFORE_NAME: WordSet<32> = WordSet::new(
    "absolute all backward first forward from in last next prepare prior \
    relative savepoint",
);

impl Writer<'_> {
    /// Handles a [`Token::Word`] outside a query. Returns whether it was written.
    #[inline(never)]
    pub fn utility_word(&mut self, kind: Kind) -> bool {
        let folded = self.lexer.word.bytes();
        let word = &folded[..self.word_len()];
        if self.is_setting_value() {
            self.value(Kind::Value);
            return true;
        }
        self.note_setting(word);
        match self.mode {
            Mode::Start => return self.verb(word, kind),
            Mode::GeneratedName | Mode::Cursor => return self.word_before_name(word),
            Mode::Rollback if word == b"to" => self.mode = Mode::GeneratedName,
            Mode::Explain if matches!(word, b"execute" | b"declare" | b"create" | b"with") => {
                return self.verb(word, kind);
            }
            Mode::Utility if word == b"execute" && self.prev == Kind::As => {
                return self.verb(word, kind);
            }
            Mode::Utility if word == b"prepare" && self.text.as_bytes().ends_with(b"DROP") => {
                return self.verb(word, kind);
            }
            Mode::Grant => {}
            mode if kind == Kind::Select
                || ((mode == Mode::Explain || self.prev == Kind::As)
                    && (Kind::Verb..=Kind::Values).contains(&kind)) =>
            {
                self.mode = Mode::Query;
                if kind == Kind::Update {
                    let kind = self.start_tables();
                    self.keyword(kind);
                    return true;
                }
            }
            _ => {}
        }
        self.utility_keyword(word, kind)
    }

    /// Writes the first word of a statement, and sets the mode from it.
    fn verb(&mut self, word: &[u8], kind: Kind) -> bool {
        self.mode = match word {
            b"with" | b"replace" | b"table" | b"call" => Mode::Query,
            b"grant" | b"revoke" => Mode::Grant,
            b"explain" => Mode::Explain,
            b"rollback" => Mode::Rollback,
            b"savepoint" | b"release" | b"declare" | b"open" | b"fetch" | b"move" | b"close"
            | b"prepare" | b"execute" | b"deallocate" => Mode::GeneratedName,
            _ => Mode::Utility,
        };
        // A `DO` within a body stays hidden, so that the time stays linear.
        let has_body = word == b"do"
            && self.prev == Kind::Start
            && self.engine() == Engine::Postgres
            && !self.in_plpgsql;
        self.keyword(match (word, kind) {
            (b"copy" | b"truncate" | b"describe", _) => Kind::Into,
            (b"use" | b"desc" | b"handler", _) if self.engine() == Engine::Mysql => Kind::Into,
            (_, Kind::Into) => kind,
            (_, Kind::Set | Kind::MysqlSet) => Kind::Set,
            _ => Kind::BeforeValue,
        });
        if has_body {
            self.do_block();
        }
        true
    }

    /// Whether the word just read starts a statement of SQL, and is not a variable's name.
    pub fn is_utility_verb(&self) -> bool {
        UTILITY_VERBS.contains(self.lexer.token()) && !matches!(self.lexer.next_byte(), b':' | b'=')
    }

    fn word_before_name(&mut self, word: &[u8]) -> bool {
        let next = self.lexer.peek().1;
        let is_last = matches!(next, Token::End | Token::Semicolon);
        let written = self.text.as_bytes();
        let is_keyword = match word {
            _ if self.mode == Mode::Cursor => false,
            b"all" => true,
            b"transaction" => next == Token::String || next == Token::Placeholder,
            b"immediate" => self.engine() == Engine::Mysql && !is_last,
            // In `DECLARE next CURSOR`, the word is the name.
            _ if written.ends_with(b"DECLARE") || written.ends_with(b"EXECUTE") => false,
            _ if written.ends_with(b"PREPARE") => false,
            _ => !is_last && BEFORE_NAME.contains(word),
        };
        if !is_keyword {
            return self.hide_name();
        }
        if matches!(word, b"transaction" | b"immediate") {
            self.mode = Mode::Utility;
        }
        self.keyword(Kind::BeforeValue);
        true
    }

    /// Writes `?` if the name just read is that of a savepoint, cursor or prepared statement, or
    /// is the value of a setting. Returns whether it did.
    #[inline]
    pub fn hide_name(&mut self) -> bool {
        self.mode = match self.mode {
            Mode::GeneratedName => Mode::Utility,
            Mode::Cursor => Mode::Query,
            Mode::Utility if self.is_setting_value() => Mode::Utility,
            _ => return false,
        };
        self.value(Kind::Value);
        true
    }

    fn utility_keyword(&mut self, word: &[u8], kind: Kind) -> bool {
        // In `TABLE IF NOT EXISTS t`, the table's name is still to come.
        if self.prev == Kind::Into && matches!(word, b"if" | b"not" | b"exists" | b"only") {
            self.keyword(Kind::Into);
            return true;
        }
        let outermost = self.nesting.is_outermost();
        if self.engine() == Engine::Mysql
            && outermost
            && !self.prev.expects_name()
            && self.table_keyword(word)
        {
            return true;
        }
        let is_keyword = matches!(kind, Kind::Name | Kind::Contextual | Kind::Zone)
            && !matches!(self.prev, Kind::Into | Kind::Operator)
            && !self.prev.expects_name()
            && (self.prev != Kind::From || self.nesting.level != Level::Tables)
            && (outermost || self.mode == Mode::Explain)
            && UTILITY_WORDS.contains(word);
        if is_keyword {
            // In `USING cost - 1`, the word is a column.
            let before_value =
                BEFORE_VALUE.contains(word) && !self.statement().ends_with(b" USING");
            self.keyword(if before_value {
                Kind::BeforeValue
            } else {
                Kind::Keyword
            });
        }
        is_keyword
    }
}
