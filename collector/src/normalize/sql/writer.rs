//! Writes each token in its normal form, with a space before it if the previous token needs one.

use super::kind::Kind;
use super::lexer::{Lexer, Token};
use super::lists::Nesting;
use super::positions::MAX_BRACKETS;
use super::statement::Mode;
use super::{Engine, Rules, block};
use crate::normalize::Options;
use crate::normalize::tags::TagPlaces;
use crate::normalize::text::Text;

pub struct Writer<'a> {
    pub lexer: Lexer<'a>,
    pub text: &'a mut Text,
    pub nesting: &'a mut Nesting,
    pub fold_suffixes: bool,
    /// Whether the input is a whole command, and not just its start.
    pub whole: bool,
    pub mode: Mode,
    /// The kind of the last token written.
    pub prev: Kind,
    /// Where comments may hold tags.
    pub tagged: TagPlaces,
    /// Where in the text the last run of unary signs starts.
    pub signs_start: usize,
    /// The end, in the input, of a run of `+` and `-` that is known not to be one operator.
    pub signs_end: usize,
    /// Where in the input the brackets end that were read ahead for positions.
    pub bracket_ends: [usize; MAX_BRACKETS],
    /// The offset in the input before which no column list is looked for.
    pub next_column_list: usize,
    /// Where in the text this statement starts.
    statement_start: usize,
    /// Where in the text the last `SELECT` starts, or else this statement.
    pub last_select: usize,
    /// Whether this statement changes a setting.
    pub in_setting: bool,
    /// Whether the input is the body of a `DO`.
    pub in_plpgsql: bool,
}

/// Writes the normal form of `raw` to `text`. Returns where comments may hold tags.
pub fn normalize(
    raw: &[u8],
    whole: bool,
    rules: Rules,
    options: Options,
    text: &mut Text,
    nesting: &mut Nesting,
) -> TagPlaces {
    let mut writer = Writer::new(raw, whole, rules, options, text, nesting);
    writer.run();
    writer.finish();
    writer.tagged
}

/// Removes the last word of a command that was cut, and the symbols next to it. With the lost
/// bytes they might have been a different token, such as a literal.
fn without_last_token(raw: &[u8]) -> &[u8] {
    let last = raw
        .iter()
        .rposition(|&byte| !block::is_name_byte(byte) && !b"+-./:&".contains(&byte));
    &raw[..last.map_or(0, |last| last + 1)]
}

impl<'a> Writer<'a> {
    #[inline(always)]
    pub fn new(
        raw: &'a [u8],
        whole: bool,
        rules: Rules,
        options: Options,
        text: &'a mut Text,
        nesting: &'a mut Nesting,
    ) -> Self {
        Self {
            lexer: Lexer::new(if whole { raw } else { without_last_token(raw) }, rules),
            text,
            nesting,
            fold_suffixes: options.fold_suffixes,
            whole,
            mode: Mode::Start,
            prev: Kind::Start,
            tagged: TagPlaces::default(),
            signs_start: 0,
            signs_end: 0,
            bracket_ends: [0; MAX_BRACKETS],
            next_column_list: 0,
            statement_start: 0,
            last_select: 0,
            in_setting: false,
            in_plpgsql: false,
        }
    }

    /// Lexes one token and writes it.
    #[inline(never)]
    pub fn any_token(&mut self) {
        match self.lexer.next() {
            Token::End | Token::Ignored => {}
            Token::Comment => self
                .tagged
                .note(self.lexer.token(), self.lexer.input, self.whole),
            Token::Word => self.word(self.lexer.word),
            Token::LongWord
                if self.text.as_bytes().ends_with(b" AS") && self.lexer.routine_body() =>
            {
                self.value(Kind::Value)
            }
            Token::LongWord => self.long_word(),
            Token::QuotedName => self.quoted_name(),
            Token::Variable => self.variable(),
            Token::String if self.prev == Kind::String => self.next_string(),
            Token::String => self.value(Kind::String),
            Token::Number if self.nesting.level.takes_positions() => self.number_or_position(),
            Token::Number | Token::Placeholder => self.value(Kind::Value),
            Token::Open => self.open(),
            Token::Close => self.close(b')'),
            Token::OpenSquare => self.open_square(),
            Token::CloseSquare => self.close(b']'),
            Token::Comma => self.comma(),
            Token::Dot => {
                self.text.push(b".");
                self.prev = self.prev.of_dot();
            }
            Token::Semicolon => self.semicolon(),
            Token::Symbol => self.symbol(),
        }
    }

    /// Moves the lexer to offset `end` of the input without writing the tokens before it.
    pub fn skip_to(&mut self, end: usize) {
        while self.lexer.at < end {
            if self.lexer.next() == Token::Comment {
                self.tagged
                    .note(self.lexer.token(), self.lexer.input, self.whole);
            }
        }
    }

    /// Ends all that is still open at the end of the input.
    #[inline]
    pub fn finish(&mut self) {
        if self.prev == Kind::Start && self.text.as_bytes().ends_with(b"; ") {
            self.text.truncate(self.text.len() - 2);
        }
        if !self.whole {
            self.drop_cut_part();
        } else if self.nesting.is_outermost() && self.construct().is_some() {
            self.end_constructs();
        }
        self.nesting.constructs.clear();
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
        } else if matches!(self.prev, Kind::Name | Kind::Keyword) && self.drop_literal_type() {
            self.prev = kind;
            return;
        }
        self.text.push_spaced(self.prev.needs_space(), b"?");
        self.prev = kind;
    }

    /// Strings that follow one another are one literal, except in SQLite.
    fn next_string(&mut self) {
        if self.engine() == Engine::Sqlite {
            self.value(Kind::String);
        }
    }

    /// What has been written of this statement.
    pub fn statement(&self) -> &[u8] {
        self.text
            .as_bytes()
            .get(self.statement_start..)
            .unwrap_or_default()
    }

    fn semicolon(&mut self) {
        if self.nesting.is_outermost() {
            self.end_constructs();
        }
        if self.prev != Kind::Start {
            self.text.push(b"; ");
        }
        self.prev = Kind::Start;
        self.start_statement(self.text.len());
    }

    /// Notes that a statement starts at offset `start` of the text.
    pub fn start_statement(&mut self, start: usize) {
        (self.statement_start, self.last_select) = (start, start);
        (self.mode, self.in_setting) = (Mode::Start, false);
        self.nesting.level.end_clause();
        self.nesting.constructs.clear();
    }
}
