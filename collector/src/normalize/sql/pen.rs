//! Writes the commonest tokens in their plainest forms, with all its state in registers, and
//! stops at anything else. It adds no rule: the lexer and the writer would give the same text.

use super::kind::Kind;
use super::level::Level;
use super::marks::{Mark, Marks};
use super::statement::Mode;
use super::word::{self, Block};
use super::writer::Writer;
use super::{Engine, Rules, keywords};
use crate::normalize::text::BLOCK;

/// Room for a round's text, in which a `u8` is always a valid place for a block.
const ROOM: usize = 256 + 2 * BLOCK;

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

/// Writes plain tokens into room that is already there.
struct Pen<'a> {
    room: &'a mut [u8; ROOM],
    len: u8,
    prev: Kind,
    rules: Rules,
    mode: Mode,
    fold_suffixes: bool,
    level: Level,
    /// Where the last token that covered several marks ends in the window.
    end: usize,
}

/// Why a [`Pen`] stopped.
pub enum Stop {
    Done,
    /// A whole word of this length, which needs more than the pen knows.
    Word(usize),
    Other,
}

impl Pen<'_> {
    #[inline(always)]
    fn write_all(&mut self, marks: &mut Marks) -> Stop {
        while let Some(mark) = marks.first() {
            let class = CLASSES[usize::from(mark.bytes[0])];
            if class == Class::Letter {
                let len = mark.word_len(0);
                if len >= BLOCK || word::may_continue(mark.bytes[len]) {
                    return Stop::Other;
                }
                if !self.word(mark.block(0), len) {
                    return Stop::Word(len);
                }
                marks.drop_first();
            } else {
                match self.other(class, mark) {
                    None => return Stop::Other,
                    Some(1) => marks.drop_first(),
                    Some(len) => {
                        self.end = marks.offset() + len;
                        marks.drop_bytes(len);
                    }
                }
            }
        }
        Stop::Done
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
        } else if self.mode == Mode::Query && !kind.needs_action() && !self.prev.wants_name() {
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

    /// Writes a token that is no word. Returns its length, or 1 if it covers one mark.
    #[inline(always)]
    fn other(&mut self, class: Class, mark: Mark) -> Option<usize> {
        let [byte, next, ..] = *mark.bytes;
        let engine = self.rules.engine;
        let is_alone = || mark.separates(1) || mark.word_follows();
        match class {
            Class::Digit if !self.level.takes_positions() => {
                let len = mark.block(0).leading_digits();
                if mark.separates(len) {
                    self.value(Kind::Value).then_some(1)
                } else {
                    self.number(mark, 0)
                }
            }
            Class::Dollar if engine == Engine::Postgres => {
                let len = 1 + mark.block(1).leading_digits();
                (len > 1 && mark.separates(len)).then_some(())?;
                self.value(Kind::Value).then_some(1)
            }
            Class::Question if mark.separates(1) => self.value(Kind::Value).then_some(1),
            Class::Quote if self.prev != Kind::String => {
                let len = mark.block(1).find(b'\'', b'\\')? + 2;
                let closed = len <= BLOCK && mark.bytes[len - 1] == byte && mark.separates(len);
                (closed && self.value(Kind::String)).then_some(len)
            }
            Class::NameQuote if self.keeps_names() && self.rules.quotes_name(byte) => {
                let (block, len) = (mark.block(0), mark.word_len(1) + 2);
                let closed = len <= BLOCK && mark.bytes[len - 1] == byte;
                let folded = engine == Engine::Postgres || block.is_lower(len);
                (closed && folded && (mark.separates(len) || mark.bytes[len] == b'.')).then(|| {
                    self.put(block, len, self.prev.of_next_name());
                    len
                })
            }
            Class::Comma if self.level != Level::List => {
                self.put_byte(false, b',', self.level.comma())
            }
            Class::Dot if !next.is_ascii_digit() => self.put_byte(false, b'.', self.prev.of_dot()),
            Class::Operator if is_alone() && self.prev != Kind::Sign => {
                self.put_byte(self.prev.wants_gap(), byte, Kind::Operator)
            }
            Class::Sign if is_alone() && self.prev.ends_value() => {
                self.put_byte(true, byte, Kind::Operator)
            }
            Class::Sign if next.is_ascii_digit() => self.number(mark, 1),
            Class::Operator
                if matches!(&[byte, next], b"<=" | b">=" | b"<>")
                    && mark.separates(2)
                    && self.prev != Kind::Sign =>
            {
                self.put(mark.block(0), 2, Kind::Operator);
                Some(2)
            }
            _ => None,
        }
    }

    /// Writes a short number that has a fraction, or a sign of `sign_len` bytes.
    #[inline(always)]
    fn number(&mut self, mark: Mark, sign_len: usize) -> Option<usize> {
        let mut len = sign_len + mark.block(sign_len).leading_digits();
        if len < BLOCK && mark.bytes[len] == b'.' {
            len += 1 + mark.block(len + 1).leading_digits();
        }
        (len <= BLOCK && mark.separates(len) && self.value(Kind::Value)).then_some(len)
    }

    /// Whether a name is written as it is, but for its case.
    #[inline(always)]
    fn keeps_names(&self) -> bool {
        self.mode == Mode::Query && !self.fold_suffixes
    }

    #[inline(always)]
    fn value(&mut self, kind: Kind) -> bool {
        self.prev != Kind::Sign && self.put_byte(self.prev.wants_gap(), b'?', kind).is_some()
    }

    #[inline(always)]
    fn put(&mut self, block: Block, len: usize, kind: Kind) {
        let start = self.gap(self.prev.wants_gap());
        self.room[usize::from(start)..][..BLOCK].copy_from_slice(&block.bytes());
        (self.len, self.prev) = (start + len as u8, kind);
    }

    #[inline(always)]
    fn put_byte(&mut self, gap: bool, byte: u8, kind: Kind) -> Option<usize> {
        let start = self.gap(gap);
        self.room[usize::from(start)] = byte;
        (self.len, self.prev) = (start + 1, kind);
        Some(1)
    }

    #[inline(always)]
    fn gap(&mut self, gap: bool) -> u8 {
        self.room[usize::from(self.len)] = b' ';
        self.len + u8::from(gap)
    }
}

impl Writer<'_> {
    /// Writes marked tokens up to the first that is not plain. The window starts at `base`.
    #[inline(always)]
    pub fn plain_tokens(&mut self, marks: &mut Marks, base: usize) -> Stop {
        let mut pen = Pen {
            room: self.text.room(),
            len: 0,
            prev: self.prev,
            rules: self.lexer.rules,
            mode: self.mode,
            fold_suffixes: self.fold_suffixes,
            level: self.nesting.level,
            end: 0,
        };
        let stop = pen.write_all(marks);
        let Pen {
            len,
            prev,
            mode,
            end,
            ..
        } = pen;
        self.text.advance(usize::from(len));
        (self.prev, self.mode) = (prev, mode);
        self.lexer.at = self.lexer.at.max(base + end);
        stop
    }
}
