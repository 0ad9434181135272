//! The fast path for the long column lists that ORMs write, such as `"t"."a", "t"."b" AS b,` or
//! `t1_0.a,t1_0.b,`. Their items are already in normal form, so each is checked with bit masks
//! and copied whole. Like the fast writer, this has no rules of its own.

use super::block;
use super::keywords;
use super::kind::Kind;
use super::level::Level;
use super::statement::Mode;
use super::writer::Writer;
use super::{Engine, Rules};
use crate::normalize::text::{BLOCK, Text};
use crate::sys::simd::within_quotes;
use crate::sys::simd::{self, Kernel, LANES, Simd};

/// With less input than this left, or this soon after an attempt that copied nothing, the
/// fast writer is quicker than another attempt.
const MIN_LIST: usize = 96;

impl Writer<'_> {
    /// Whether to look for a column list after a comma near offset `at` of the input.
    #[inline(always)]
    pub fn expects_columns(&self, at: usize) -> bool {
        at >= self.next_column_list
            && at + MIN_LIST < self.lexer.input.len()
            && self.mode == Mode::Query
            && !self.fold_suffixes
            && !matches!(self.nesting.level, Level::List | Level::Tables)
    }

    /// Copies the columns that follow the comma just written, each with its own comma.
    /// Returns whether there were any.
    #[inline(never)]
    pub fn column_list(&mut self) -> bool {
        let copied = simd::run(ColumnList {
            input: self.lexer.rest(),
            rules: self.lexer.rules,
            text: self.text,
        });
        self.lexer.at += copied;
        if copied == 0 {
            self.next_column_list = self.lexer.at + MIN_LIST;
        }
        copied > 0
    }
}

/// Copies columns from the start of `input`, and returns how many bytes they took.
struct ColumnList<'a> {
    input: &'a [u8],
    rules: Rules,
    text: &'a mut Text,
}

/// A bit for each byte of a window that is in the class.
#[derive(Clone, Copy, Default)]
struct Classes {
    /// An opening quote and the name after it.
    quoted: u64,
    closing_quotes: u64,
    /// The bytes of unquoted words.
    unquoted: u64,
    dots: u64,
    commas: u64,
    spaces: u64,
}

impl Kernel for ColumnList<'_> {
    type Output = usize;

    #[inline(always)]
    fn run(mut self, simd: impl Simd) -> usize {
        let mut previous = Classes {
            commas: 1 << 63,
            ..Classes::default()
        };
        let mut copied = 0;
        for (index, bytes) in self.input.as_chunks().0.iter().enumerate() {
            let base = index * LANES;
            let (classes, errors) = self.check(simd, bytes, base, previous);
            let mut commas = classes.commas & !errors & errors.wrapping_sub(1);
            while commas != 0 {
                let end = base + commas.trailing_zeros() as usize + 1;
                self.copy(copied + usize::from(self.input[copied] == b' '), end);
                (copied, commas) = (end, commas & (commas - 1));
            }
            if errors != 0 {
                break;
            }
            previous = classes;
        }
        copied
    }
}

impl ColumnList<'_> {
    /// Classifies the window at `base`, and marks the bytes that a column list in normal form
    /// cannot have after the byte before them. Only the first mark is reliable.
    #[inline(always)]
    fn check(
        &self,
        simd: impl Simd,
        bytes: &[u8; LANES],
        base: usize,
        previous: Classes,
    ) -> (Classes, u64) {
        let quotes = match self.rules.engine {
            Engine::Mysql => simd.equal(bytes, b'`'),
            _ if self.rules.quotes_name(b'"') => simd.equal(bytes, b'"'),
            _ => 0,
        };
        let digits = simd.between(bytes, b'0', b'9');
        let capitals = simd.between(bytes, b'A', b'Z');
        let words = simd.between(bytes, b'a', b'z') | simd.equal(bytes, b'_') | digits | capitals;
        let quoted = within_quotes(quotes) ^ (previous.quoted >> 63).wrapping_neg();
        let classes = Classes {
            quoted,
            closing_quotes: quotes & !quoted,
            unquoted: words & !quoted,
            dots: simd.equal(bytes, b'.'),
            commas: simd.equal(bytes, b','),
            spaces: simd.equal(bytes, b' '),
        };
        let after = |class: fn(Classes) -> u64| class(classes) << 1 | class(previous) >> 63;
        let (after_word, after_dot) = (after(|all| all.unquoted), after(|all| all.dots));
        let word_starts = classes.unquoted & !after_word;
        let name_starts = word_starts & !digits | quotes & quoted;
        let name_ends = after(|all| all.closing_quotes) | after_word & !classes.unquoted;

        let mut errors = quoted & !quotes & !words
            | name_ends & !(classes.dots | classes.commas | classes.spaces)
            | (after_dot | after(|all| all.spaces)) & !name_starts
            | after(|all| all.commas) & !(name_starts | classes.spaces);
        // Only PostgreSQL's quoted names keep their capitals.
        let mut folded = match self.rules.engine {
            Engine::Postgres => capitals & !quoted,
            _ => capitals,
        };
        let has_digit = |offset: u32| {
            (digits >> offset).trailing_zeros() < (classes.unquoted >> offset).trailing_ones()
        };
        // A word after a dot or with a digit is a name, but any other may be a keyword.
        let mut unknown = word_starts & !after_dot & errors.wrapping_sub(1);
        while unknown != 0 {
            let offset = unknown.trailing_zeros();
            let at = base + offset as usize;
            if self.input[at..].starts_with(b"AS ") {
                folded &= !(0b11 << offset);
            } else if !has_digit(offset) && self.is_keyword(at) {
                errors |= 1 << offset;
                break;
            }
            unknown &= unknown - 1;
        }
        (classes, errors | folded)
    }

    #[inline(always)]
    fn is_keyword(&self, at: usize) -> bool {
        let (len, word) = block::scan(self.input, at);
        let kind = match len < BLOCK {
            true => keywords::kind_of(word, self.rules.engine),
            false => {
                let rest = &self.input[at..];
                let len = rest.iter().take_while(|&&byte| block::is_name_byte(byte));
                keywords::kind_of_long(&rest[..len.count()])
            }
        };
        kind != Kind::Name
    }

    /// Writes a space and the input from `start` to `end`.
    #[inline(always)]
    fn copy(&mut self, start: usize, end: usize) {
        let spare = self.text.spare_capacity::<{ 1 + LANES }>();
        spare[0] = b' ';
        match self.input[start..].first_chunk::<LANES>() {
            Some(bytes) if end - start <= LANES => {
                spare[1..].copy_from_slice(bytes);
                self.text.advance(1 + end - start);
            }
            _ => {
                self.text.advance(1);
                self.text.push(&self.input[start..end]);
            }
        }
    }
}
