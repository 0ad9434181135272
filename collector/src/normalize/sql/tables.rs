//! Where MySQL expects the name of a database or a table, which keeps its case.

use super::kind::Kind;
use super::level::Level;
use super::lexer::Token;
use super::statement::Mode;
use super::writer::Writer;
use crate::normalize::word_set::WordSet;

/// What may come before the table of a statement that has no `INTO` or `FROM`.
static BEFORE_TABLE: WordSet<16> =
    WordSet::new("insert replace update ignore delayed low_priority high_priority");
/// The length of the longest statement prefix that consists of [`BEFORE_TABLE`] words.
const LONGEST_START: usize = "REPLACE HIGH_PRIORITY IGNORE".len();

/// The statements in which a list of tables follows `TABLE`, `TABLES` or `VIEW`.
static LISTING_VERBS: WordSet<32> =
    WordSet::new("analyze check checksum drop flush lock optimize rename repair");

/// Words after `ON` or `RENAME` that are not a table's name.
static NO_TABLES: WordSet<32> =
    WordSet::new("column completion delete function key replica schedule slave update");

impl Writer<'_> {
    /// MySQL tells databases, tables and their aliases apart by case, but no other names.
    pub fn keeps_case(&self, kind: Kind) -> bool {
        let (level, in_query) = (self.nesting.level, self.mode == Mode::Query);
        match (kind, self.lexer.next_byte()) {
            (Kind::IntoTable, _) | (_, b'.') => true,
            // Not the column in `EXTRACT(YEAR FROM born)`, nor a function.
            (Kind::FromTable, next) if in_query => next != b'(' && level.is_query(),
            // Not the option in `CHECK TABLE t, u QUICK`.
            (Kind::FromTable, _) => level == Level::Tables && self.prev != Kind::FromTable,
            (_, next) if self.prev == Kind::Open => level == Level::Tables && next != b'(',
            _ => {
                let statement = self.statement();
                let mut words = statement.split(|&byte| byte == b' ');
                statement.len() <= LONGEST_START && words.all(|word| BEFORE_TABLE.contains(word))
            }
        }
    }

    /// Writes a keyword of a utility statement, if it decides whether a table
    /// follows. Returns whether it was written.
    pub fn table_keyword(&mut self, word: &[u8]) -> bool {
        if word == b"status" && self.statement() == b"SHOW TABLE" {
            self.keyword(Kind::Keyword);
            return true;
        }
        if !self.table_follows(word) {
            return false;
        }
        if matches!(word, b"table" | b"tables" | b"view") && self.lists_tables() {
            self.nesting.level = Level::Tables;
        }
        self.keyword(Kind::Into);
        true
    }

    fn table_follows(&self, word: &[u8]) -> bool {
        let starts = |words: &str| self.statement().starts_with(words.as_bytes());
        let names_table = || match self.lexer.peek() {
            (ahead, Token::Word) => !NO_TABLES.contains(ahead.token()),
            (_, token) => matches!(token, Token::LongWord | Token::QuotedName),
        };
        match word {
            b"table" => true,
            b"to" | b"as" => starts("RENAME TABLE") || self.statement().ends_with(b" RENAME"),
            // The database's name is optional in `ALTER DATABASE CHARACTER SET`.
            b"character" => self.prev == Kind::Into,
            _ if matches!(self.prev, Kind::Into | Kind::From) => false,
            b"tables" => self.lists_tables(),
            b"database" | b"schema" | b"view" => {
                ["CREATE", "DROP", "ALTER", "SHOW CREATE"]
                    .into_iter()
                    .any(starts)
                    && !starts("ALTER TABLE")
                    && !self.statement().ends_with(b" INDEX")
            }
            b"from" | b"in" => starts("SHOW") && self.lexer.next_byte() != b'(',
            b"like" => starts("CREATE") && self.prev == Kind::IntoTable,
            b"on" | b"rename" => names_table(),
            _ => false,
        }
    }

    fn lists_tables(&self) -> bool {
        let mut verb = self.statement().iter().take("CHECKSUM ".len());
        let len = verb.position(|&byte| byte == b' ');
        LISTING_VERBS.contains(&self.statement()[..len.unwrap_or(self.statement().len())])
    }
}
