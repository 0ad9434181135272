//! Numbers that are a column's position, in `ORDER BY`, `GROUP BY` and `DISTINCT ON`.

use super::keywords;
use super::kind::Kind;
use super::level::Level;
use super::lexer::{Lexer, Token};
use super::writer::Writer;
use crate::normalize::word_set::WordSet;

/// No engine allows a query 10,000 columns, so a longer number is not a position.
const POSITION_DIGITS: usize = 4;

/// To recognise a position in brackets, the lexer reads ahead to the closing bracket. At most
/// this many nested brackets are read ahead, which keeps the time linear.
pub const MAX_BRACKETS: usize = 3;

static AFTER_ITEM: WordSet<8> = WordSet::new("using with collate");

impl Writer<'_> {
    /// Writes a number as it is if it is a whole item, and so a position, and otherwise as `?`.
    #[inline(never)]
    pub fn number_or_position(&mut self) {
        let digits = self.lexer.token();
        if self.item_starts()
            && digits.len() <= POSITION_DIGITS
            && digits.iter().all(u8::is_ascii_digit)
            && self.item_ends(&self.lexer)
        {
            self.text.push_spaced(self.prev.needs_space(), b"");
            self.text.push(digits);
            self.prev = Kind::Value;
        } else {
            self.value(Kind::Value);
        }
    }

    /// The level within the bracket just read, at a level that takes positions. `(1)` is a
    /// position only if it is a whole item, as it is not in `(1) * a`.
    #[inline(never)]
    pub fn level_among_positions(&mut self) -> Level {
        let groups = matches!(self.nesting.level, Level::GroupBy | Level::Positions);
        if groups && self.prev == Kind::Grouping {
            return Level::Positions;
        }
        let at = self.lexer.at;
        let free = self.bracket_ends.iter().position(|&end| end < at);
        let Some(free) = free.filter(|_| self.item_starts()) else {
            return Level::Plain;
        };
        let (ahead, is_row) = past_bracket(self.lexer.clone());
        self.bracket_ends[free] = ahead.at;
        match (self.item_ends(&ahead), groups, is_row) {
            (true, true, _) => Level::Positions,
            (true, false, false) => Level::Position,
            _ => Level::Plain,
        }
    }

    fn item_starts(&self) -> bool {
        let written = self.text.as_bytes();
        match self.prev {
            Kind::By | Kind::Comma | Kind::Open => true,
            Kind::BeforeValue => {
                written.ends_with(b" BY DISTINCT") || written.ends_with(b" BY ALL")
            }
            _ => false,
        }
    }

    /// Whether an item ends with the last token of `lexer`.
    fn item_ends(&self, lexer: &Lexer) -> bool {
        if matches!(lexer.byte(lexer.at), b',' | b')') {
            return true;
        }
        match lexer.peek() {
            (_, Token::End) => self.whole,
            (_, Token::Comma | Token::Close | Token::Semicolon) => true,
            (ahead, Token::Word) => match keywords::kind_of(ahead.word, self.engine()) {
                Kind::Direction | Kind::Clause | Kind::Offset | Kind::KeywordClause => true,
                Kind::Order | Kind::Into | Kind::On => true,
                _ => AFTER_ITEM.contains(ahead.token()),
            },
            _ => false,
        }
    }
}

/// Reads past the end of the bracket just opened, and says whether it holds several items.
fn past_bracket(mut lexer: Lexer<'_>) -> (Lexer<'_>, bool) {
    let (mut depth, mut is_row) = (1_usize, false);
    while depth > 0 {
        match lexer.next() {
            Token::End => break,
            Token::Open => depth += 1,
            Token::Close => depth -= 1,
            Token::Comma => is_row |= depth == 1,
            _ => {}
        }
    }
    (lexer, is_row)
}
