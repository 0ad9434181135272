//! Brackets and commas, and the lists that are written the same whatever their length.
//!
//! An item is written like any other text. Once it ends, it is removed if it repeats the
//! item before it. A list that turns out to hold only constants is then replaced by `...`.

use std::ops::Range;

use super::Engine;
use super::block::is_name_byte;
use super::constant::is_constant;
use super::kind::Kind;
use super::level::Level;
use super::repeats::{Construct, Constructs};
use super::rows::Rows;
use super::writer::Writer;
use crate::normalize::text::Text;

/// Lists nested deeper than this are not shortened, which bounds the memory for open lists.
const MAX_LISTS: usize = 1024;

/// The brackets that are open. It is kept between commands so that its buffers are reused.
#[derive(Debug)]
pub struct Nesting {
    pub level: Level,
    /// The levels around the innermost.
    outer: Vec<Level>,
    pub constructs: Constructs,
    lists: Vec<List>,
    rows: Rows,
    /// The last row of `VALUES` that was written, without its brackets.
    last_row: Range<usize>,
    /// The end of the last list that was not all constants. An item that contains this offset
    /// cannot be a constant and is not parsed again, which keeps nested lists linear.
    non_constant_end: usize,
}

/// `IN (…)`, `ARRAY[…]`, `FIELD(…)` or a row of `VALUES`. Offsets refer to the normalised text.
#[derive(Debug)]
struct List {
    start: usize,
    item_start: usize,
    /// The item before this one or, in a row, the row before it.
    previous: Range<usize>,
    is_row: bool,
    /// [`Rows::clauses`] when the list started.
    clauses: usize,
    all_constant: bool,
}

impl Default for Nesting {
    fn default() -> Self {
        Self {
            level: Level::Query,
            outer: Vec::new(),
            constructs: Constructs::default(),
            lists: Vec::new(),
            rows: Rows::default(),
            last_row: 0..0,
            non_constant_end: 0,
        }
    }
}

impl Nesting {
    pub fn is_outermost(&self) -> bool {
        self.outer.is_empty()
    }

    /// The number of brackets that are open.
    #[inline(always)]
    pub fn depth(&self) -> usize {
        self.outer.len()
    }

    /// Notes that a query starts in the innermost brackets, so they do not hold a list.
    #[inline]
    pub fn start_query(&mut self) {
        if self.level == Level::List {
            self.non_constant_end = self.lists.pop().map_or(0, |list| list.start);
        }
        self.level = Level::Query;
    }

    #[inline]
    fn enter(&mut self, level: Level) {
        self.outer.push(self.level);
        self.level = level;
    }

    fn enter_list(&mut self, start: usize, is_row: bool, previous: Range<usize>) {
        if self.lists.len() == MAX_LISTS {
            return self.enter(Level::Plain);
        }
        self.enter(Level::List);
        self.lists.push(List {
            start,
            item_start: start,
            previous,
            is_row,
            clauses: self.rows.clauses(),
            all_constant: true,
        });
    }

    /// Whether a bracket after `text` would open another row of the same `VALUES`.
    #[inline]
    fn follows_row(&self, text: &[u8]) -> bool {
        self.last_row.end > 0 && matches!(text.get(self.last_row.end..), Some(b")," | b"), ROW"))
    }

    #[inline(always)]
    fn end_item(&mut self, text: &mut Text) {
        let Some(list) = self.lists.last_mut() else {
            return;
        };
        let start = list.item_start.min(text.len());
        let item = &text.as_bytes()[start..];
        let constant = self.non_constant_end <= start && is_constant(item);
        if constant && item.len() > 1 {
            text.truncate(start);
            text.push(b"?");
        }
        if !list.is_row {
            list.all_constant &= constant;
            let (before, item) = text.as_bytes().split_at(start);
            let repeats = match (before.get(list.previous.clone()), item) {
                // The commonest case, without a call to compare.
                (Some(b"?"), b"?") => true,
                // Programs vary the number of items only where those have literals, so
                // `ARRAY[a, a]` stays.
                (previous, _) => {
                    previous == Some(item)
                        && (item.contains(&b'?') || item.windows(3).any(|dots| dots == b"..."))
                }
            };
            if repeats {
                text.truncate(list.previous.end);
                self.non_constant_end = self.non_constant_end.min(text.len());
            } else {
                list.previous = start..text.len();
            }
        }
        self.last_row = 0..0;
        list.item_start = text.len() + ", ".len();
    }

    /// Ends the innermost list. The caller writes the closing bracket.
    #[inline(never)]
    fn end_list(&mut self, text: &mut Text) {
        if self
            .lists
            .last()
            .is_some_and(|list| list.start < text.len())
        {
            self.end_item(text);
        }
        let Some(list) = self.lists.pop().filter(|list| list.start <= text.len()) else {
            return;
        };
        if list.is_row {
            self.last_row = self
                .rows
                .end_row(text, list.start, list.clauses, list.previous);
            text.truncate(self.last_row.end);
            self.non_constant_end = text.len();
        } else if list.all_constant {
            text.truncate(list.start);
            text.push(b"...");
        } else {
            self.non_constant_end = text.len();
        }
    }

    /// Shortens the outermost list that is still open at the end of the input, judging by its
    /// complete items.
    #[cold]
    fn end_cut_list(&mut self, text: &mut Text) {
        let has_begun = |list: &List| {
            list.item_start > list.start
                || matches!(text.as_bytes().get(list.start..), Some(b"" | b"?"))
        };
        match self.lists.first() {
            Some(row) if row.is_row && row.previous.end > 0 => text.truncate(row.previous.end + 1),
            Some(list) if !list.is_row && list.all_constant && has_begun(list) => {
                text.truncate(list.start);
                text.push(b"...");
            }
            None if self.follows_row(text.as_bytes()) => text.truncate(self.last_row.end + 1),
            _ => {}
        }
        self.outer.clear();
        self.lists.clear();
    }
}

impl Writer<'_> {
    #[inline(always)]
    pub fn open(&mut self) {
        let level = match (self.nesting.level, self.prev) {
            (_, Kind::Grouping) if self.text.as_bytes().ends_with(b" ON") => Level::DistinctOn,
            (Level::Tables, Kind::From | Kind::Open) => Level::Tables,
            (level, _) if level.takes_positions() => self.level_among_positions(),
            _ => Level::Plain,
        };
        let (prev, nesting) = (self.prev, &mut *self.nesting);
        let is_call = matches!(
            prev,
            Kind::Name | Kind::FromTable | Kind::Function | Kind::Array
        );
        let written = self.text.as_bytes();
        let next_row = nesting.follows_row(written);
        let first_row =
            prev == Kind::Values || (prev == Kind::Function && written.ends_with(b"VALUES ROW"));
        let is_field =
            prev == Kind::Name && self.lexer.rules.engine == Engine::Mysql && is_field(written);
        let cast = ["CAST", "CONVERT"]
            .into_iter()
            .filter(|_| prev == Kind::Function);
        let cast_start = cast
            .filter_map(|word| written.strip_suffix(word.as_bytes()))
            .map(<[u8]>::len)
            .next();
        self.text.push_spaced(prev.needs_space() && !is_call, b"(");
        self.prev = Kind::Open;

        if next_row {
            nesting.enter_list(self.text.len(), true, nesting.last_row.clone());
        } else if first_row {
            nesting.rows.start_clause();
            nesting.enter_list(self.text.len(), true, 0..0);
        } else if prev == Kind::In || is_field {
            nesting.enter_list(self.text.len(), false, 0..0);
        } else {
            nesting.enter(level);
            if let Some(start) = cast_start {
                self.open_construct(Construct::Cast, start);
            }
        }
    }

    #[inline(never)]
    pub fn open_square(&mut self) {
        let prev = self.prev;
        let is_list = prev == Kind::Array || !prev.ends_value();
        self.text
            .push_spaced(prev.needs_space() && is_list && prev != Kind::Array, b"[");
        self.prev = Kind::Open;
        match is_list {
            true => self.nesting.enter_list(self.text.len(), false, 0..0),
            false => self.nesting.enter(Level::Subscript),
        }
    }

    #[inline(always)]
    pub fn close(&mut self, bracket: u8) {
        if self.construct().is_some() && self.end_constructs() {
            self.nesting.level = self.nesting.outer.pop().unwrap_or(Level::Query);
            return;
        }
        if self.nesting.level == Level::List {
            self.nesting.end_list(self.text);
        }
        // The first column follows `DISTINCT ON (…)`.
        self.prev = match self.nesting.level {
            Level::DistinctOn => Kind::BeforeValue,
            _ => Kind::Close,
        };
        self.nesting.level = self.nesting.outer.pop().unwrap_or(Level::Query);
        self.text.push(&[bracket]);
    }

    #[inline(always)]
    pub fn comma(&mut self) {
        if self.construct() == Some(Construct::Or) {
            self.end_construct();
        }
        if self.nesting.level == Level::List {
            self.nesting.end_item(self.text);
        }
        self.text.push(b",");
        self.prev = self.nesting.level.comma();
    }

    /// Shortens the text to `len` bytes, and forgets the lists and rows in what was removed.
    pub fn rewind(&mut self, len: usize) {
        self.text.truncate(len);
        let nesting = &mut *self.nesting;
        nesting.non_constant_end = nesting.non_constant_end.min(len);
        nesting.last_row = 0..0;
        while nesting.lists.pop_if(|list| list.start > len).is_some() {}
    }

    /// Ends any list that is still open, so that the text does not depend on where the command
    /// was cut. Resets [`Nesting`] for the next command.
    #[inline]
    pub fn close_lists(&mut self) {
        let nesting = &mut *self.nesting;
        if !nesting.outer.is_empty() || self.prev == Kind::Comma || !self.whole {
            nesting.end_cut_list(self.text);
        }
        (nesting.level, nesting.last_row, nesting.non_constant_end) = (Level::Query, 0..0, 0);
    }
}

/// Whether `text` ends with the name of MySQL's `FIELD`, which programs call with the items of
/// an `IN` list in order to sort by it.
fn is_field(text: &[u8]) -> bool {
    let before = text.strip_suffix(b"field").and_then(<[u8]>::last);
    before.is_some_and(|&byte| !is_name_byte(byte) && byte != b'.')
}
