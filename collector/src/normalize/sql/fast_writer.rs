//! The fast path for common, simple tokens. It keeps all its state in registers and stops at
//! any other token. It has no rules of its own: the lexer and the writer give the same text.

use super::block::{self, Block};
use super::kind::Kind;
use super::level::Level;
use super::repeats::Construct;
use super::statement::Mode;
use super::token_starts::{TokenStart, TokenStarts};
use super::writer::Writer;
use super::{Engine, Rules, keywords};
use crate::normalize::text::BLOCK;

/// The buffer for one window's text. Two blocks fit at any `u8` offset, so writes need no
/// bounds check.
const CAPACITY: usize = 256 + 2 * BLOCK;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Class {
    Letter,
    Digit,
    Comma,
    Dot,
    Quote,
    NameQuote,
    Dollar,
    Question,
    Operator,
    Sign,
    Other,
}

static CLASSES: [Class; 256] = {
    let mut classes = [Class::Other; 256];
    let mut byte = 0;
    while byte < 256 {
        classes[byte] = match byte as u8 {
            // Not `_`, which in MySQL may introduce a literal.
            b'a'..=b'z' | b'A'..=b'Z' => Class::Letter,
            b'0'..=b'9' => Class::Digit,
            b',' => Class::Comma,
            b'.' => Class::Dot,
            b'\'' => Class::Quote,
            b'"' | b'`' => Class::NameQuote,
            b'$' => Class::Dollar,
            b'?' => Class::Question,
            b'=' | b'<' | b'>' | b'*' | b'/' => Class::Operator,
            b'+' | b'-' => Class::Sign,
            _ => Class::Other,
        };
        byte += 1;
    }
    classes
};

/// Writes simple tokens into the spare capacity of the text.
struct FastWriter<'a> {
    spare: &'a mut [u8; CAPACITY],
    len: u8,
    prev: Kind,
    rules: Rules,
    mode: Mode,
    fold_suffixes: bool,
    level: Level,
    /// Whether commas are left to the writer, which may have a list to end or to copy.
    stops_at_commas: bool,
    /// Whether all keywords are left to the writer, because they may end a repeated part.
    stops_at_keywords: bool,
    /// The offset in the window of the end of the last token that covered several token starts.
    end: usize,
}

/// Why a [`FastWriter`] stopped.
pub enum StopReason {
    /// At the end of the window.
    Done,
    /// At a whole word of this length, whose meaning depends on its context.
    Word(usize),
    /// At any other token.
    Other,
}

impl FastWriter<'_> {
    #[inline(always)]
    fn write_all(&mut self, starts: &mut TokenStarts) -> StopReason {
        while let Some(token) = starts.first() {
            let class = CLASSES[usize::from(token.bytes[0])];
            if class == Class::Letter {
                let len = token.word_len();
                if len >= BLOCK || block::may_continue(token.bytes[len]) {
                    return StopReason::Other;
                }
                if !self.word(token.block(0), len) {
                    return StopReason::Word(len);
                }
                starts.drop_first();
            } else {
                match self.other(class, token) {
                    None => return StopReason::Other,
                    Some(1) => starts.drop_first(),
                    Some(len) => {
                        self.end = starts.offset() + len;
                        starts.drop_bytes(len);
                    }
                }
            }
        }
        StopReason::Done
    }

    #[inline(always)]
    fn word(&mut self, block: Block, len: usize) -> bool {
        let word = block.lower().first(len);
        let kind = keywords::kind_of(word, self.rules.engine);
        if kind == Kind::Name {
            let folds = self.rules.engine != Engine::Mysql || block.is_lower(len);
            if !(self.keeps_names() && folds) {
                return false;
            }
            self.put(word, len, self.prev.of_next_name());
        } else if self.stops_at_keywords {
            return false;
        } else if self.mode == Mode::Query
            && !kind.depends_on_context()
            && !self.prev.expects_name()
        {
            self.put(word.upper(), len, kind);
        } else if self.mode == Mode::Start
            && self.level == Level::Query
            && matches!(kind, Kind::Select | Kind::Verb)
            && self.prev == Kind::Start
        {
            self.mode = Mode::Query;
            self.put(word.upper(), len, kind);
        } else {
            return false;
        }
        true
    }

    /// Writes a token other than a word. Returns its length, or 1 if it covers only one token
    /// start. Returns `None` if the token is left to the lexer.
    #[inline(always)]
    fn other(&mut self, class: Class, token: TokenStart) -> Option<usize> {
        let [byte, next, ..] = *token.bytes;
        let engine = self.rules.engine;
        let is_alone = || token.separates(1) || token.word_follows();
        match class {
            Class::Digit if !self.level.takes_positions() => {
                let len = token.block(0).leading_digits();
                if token.separates(len) {
                    self.value(Kind::Value).then_some(1)
                } else {
                    self.number(token, 0)
                }
            }
            Class::Dollar if engine == Engine::Postgres => {
                let len = 1 + token.block(1).leading_digits();
                (len > 1 && token.separates(len)).then_some(())?;
                self.value(Kind::Value).then_some(1)
            }
            Class::Question if token.separates(1) => self.value(Kind::Value).then_some(1),
            Class::Quote if self.prev != Kind::String => {
                let len = token.block(1).find(b'\'', b'\\')? + 2;
                let closed = len <= BLOCK && token.bytes[len - 1] == byte && token.separates(len);
                (closed && self.value(Kind::String)).then_some(len)
            }
            Class::NameQuote if self.keeps_names() && self.rules.quotes_name(byte) => {
                self.quoted_name(token)
            }
            Class::Comma if !self.stops_at_commas => self.put_byte(false, b',', self.level.comma()),
            Class::Dot if !next.is_ascii_digit() => self.put_byte(false, b'.', self.prev.of_dot()),
            Class::Operator if is_alone() && self.prev != Kind::Sign => {
                self.put_byte(self.prev.needs_space(), byte, Kind::Operator)
            }
            Class::Sign if is_alone() && self.prev.ends_value() => {
                self.put_byte(true, byte, Kind::Operator)
            }
            Class::Sign if next.is_ascii_digit() => self.number(token, 1),
            Class::Operator
                if matches!(&[byte, next], b"<=" | b">=" | b"<>")
                    && token.separates(2)
                    && self.prev != Kind::Sign =>
            {
                self.put(token.block(0), 2, Kind::Operator);
                Some(2)
            }
            _ => None,
        }
    }

    /// Writes a quoted ASCII word that fits in two blocks, and returns its length.
    #[inline(always)]
    fn quoted_name(&mut self, token: TokenStart) -> Option<usize> {
        let len = token.quoted_len()?;
        let (first, second) = (token.block(0), token.block(BLOCK));
        let is_folded = self.rules.engine == Engine::Postgres
            || first.is_lower(len.min(BLOCK)) && second.is_lower(len.saturating_sub(BLOCK));
        (is_folded && (token.separates(len) || token.bytes[len] == b'.')).then_some(())?;
        let start = self.space(self.prev.needs_space());
        self.spare[usize::from(start)..][..2 * BLOCK].copy_from_slice(token.bytes);
        (self.len, self.prev) = (start + len as u8, self.prev.of_next_name());
        Some(len)
    }

    /// Writes a short number that has a fraction, or a sign of `sign_len` bytes.
    #[inline(always)]
    fn number(&mut self, token: TokenStart, sign_len: usize) -> Option<usize> {
        let mut len = sign_len + token.block(sign_len).leading_digits();
        if len < BLOCK && token.bytes[len] == b'.' {
            len += 1 + token.block(len + 1).leading_digits();
        }
        (len <= BLOCK && token.separates(len) && self.value(Kind::Value)).then_some(len)
    }

    /// Whether names are written unchanged, apart from their case.
    #[inline(always)]
    fn keeps_names(&self) -> bool {
        self.mode == Mode::Query && !self.fold_suffixes
    }

    #[inline(always)]
    fn value(&mut self, kind: Kind) -> bool {
        // After a name, a literal may have a type, and `?` may be an operator.
        self.prev != Kind::Sign
            && !self.prev.ends_value()
            && self.put_byte(self.prev.needs_space(), b'?', kind).is_some()
    }

    #[inline(always)]
    fn put(&mut self, block: Block, len: usize, kind: Kind) {
        let start = self.space(self.prev.needs_space());
        self.spare[usize::from(start)..][..BLOCK].copy_from_slice(&block.bytes());
        (self.len, self.prev) = (start + len as u8, kind);
    }

    #[inline(always)]
    fn put_byte(&mut self, space: bool, byte: u8, kind: Kind) -> Option<usize> {
        let start = self.space(space);
        self.spare[usize::from(start)] = byte;
        (self.len, self.prev) = (start + 1, kind);
        Some(1)
    }

    #[inline(always)]
    fn space(&mut self, space: bool) -> u8 {
        self.spare[usize::from(self.len)] = b' ';
        self.len + u8::from(space)
    }
}

impl Writer<'_> {
    /// Writes the window's tokens up to the first that the fast writer cannot handle. The window
    /// starts at offset `base` of the input.
    #[inline(always)]
    pub fn simple_tokens(&mut self, starts: &mut TokenStarts, base: usize) -> StopReason {
        let construct = self.construct();
        let stops_at_commas = self.nesting.level == Level::List
            || construct == Some(Construct::Or)
            || self.expects_columns(base);
        let mut writer = FastWriter {
            stops_at_commas,
            stops_at_keywords: construct.is_some(),
            spare: self.text.spare_capacity(),
            len: 0,
            prev: self.prev,
            rules: self.lexer.rules,
            mode: self.mode,
            fold_suffixes: self.fold_suffixes,
            level: self.nesting.level,
            end: 0,
        };
        let stop = writer.write_all(starts);
        let FastWriter {
            len,
            prev,
            mode,
            end,
            ..
        } = writer;
        self.text.advance(usize::from(len));
        (self.prev, self.mode) = (prev, mode);
        self.lexer.at = self.lexer.at.max(base + end);
        stop
    }
}
