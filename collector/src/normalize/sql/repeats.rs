//! Parts of a statement that programs repeat once for each row or key: `WHEN` arms, `OR` terms
//! and the rows of a `UNION ALL`. A part is written like any other text. Once it ends, it is
//! removed if it repeats an earlier one, so the text does not depend on their number.

use memchr::memmem;

use super::block::is_name_byte;
use super::writer::Writer;
use crate::normalize::word_set::WordSet;

/// Constructs nested deeper than this are left as they are. With [`MAX_EARLIER`], this bounds
/// how often one byte of the text is compared.
const MAX_OPEN: usize = 64;
/// A part is compared with the one before it, and with this many from the construct's start.
const MAX_EARLIER: usize = 16;

/// Keywords that end an `OR` term when they follow a value.
static AFTER_TERM: WordSet<128> = WordSet::new(
    "as asc cross desc do else end except fetch for from full group having inner intersect into \
     join left limit lock natural offset on or order returning right set straight_join then union \
     when where window",
);

/// The text that an `OR` term can follow, unless it starts the command.
const BEFORE_TERM: [&str; 12] = [
    "(", ", ", " OR ", " WHERE ", " ON ", " HAVING ", " WHEN ", " THEN ", " ELSE ", " BY ",
    "SELECT ", "IF ",
];

/// Keywords that end a row of a `UNION`.
static AFTER_ROW: WordSet<32> = WordSet::new("except fetch limit offset on order returning union");

/// What an [`Open`] is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Construct {
    /// `CASE`, before its first `WHEN` or after its `ELSE`.
    Case,
    /// `CASE`, within a `WHEN` arm.
    Arm,
    Or,
    Union,
    /// The brackets of `CAST` or `CONVERT`.
    Cast,
}

/// A construct that has not ended. Offsets refer to the normalised text.
#[derive(Clone, Copy, Debug)]
struct Open {
    construct: Construct,
    /// The number of brackets around it.
    depth: usize,
    /// Where the current part starts, with its separator. The part before it ends here.
    start: usize,
    /// Where the last `SELECT` before `start` is.
    select: usize,
    /// The index in [`Constructs::earlier`] of this construct's first entry.
    first_earlier: usize,
    has_repeated: bool,
}

/// The constructs that are open, the innermost last.
#[derive(Debug, Default)]
pub struct Constructs {
    open: Vec<Open>,
    /// Where the earlier parts of the open constructs end.
    earlier: Vec<usize>,
}

impl Constructs {
    /// The innermost construct, if it is directly within `depth` brackets.
    #[inline(always)]
    fn at(&self, depth: usize) -> Option<Open> {
        self.open.last().copied().filter(|open| open.depth == depth)
    }

    fn pop(&mut self) {
        if let Some(open) = self.open.pop() {
            self.earlier.truncate(open.first_earlier);
        }
    }

    #[inline]
    pub fn clear(&mut self) {
        self.open.clear();
        self.earlier.clear();
    }
}

impl Writer<'_> {
    /// The innermost construct, unless a bracket has been opened within it.
    #[inline(always)]
    pub fn construct(&self) -> Option<Construct> {
        self.innermost().map(|open| open.construct)
    }

    #[inline(always)]
    fn innermost(&self) -> Option<Open> {
        self.nesting.constructs.at(self.nesting.depth())
    }

    /// Whether a `CASE` is open, within any brackets.
    pub fn is_within_case(&self) -> bool {
        let mut open = self.nesting.constructs.open.iter();
        open.any(|open| matches!(open.construct, Construct::Case | Construct::Arm))
    }

    /// Opens a construct whose first part starts at offset `start` of the text.
    #[inline(never)]
    pub fn open_construct(&mut self, construct: Construct, start: usize) {
        let depth = self.nesting.depth();
        let constructs = &mut self.nesting.constructs;
        if constructs.open.len() < MAX_OPEN {
            constructs.open.push(Open {
                construct,
                depth,
                start,
                select: self.last_select,
                first_earlier: constructs.earlier.len(),
                has_repeated: false,
            });
        }
    }

    /// Opens an `OR` or a `UNION` at its keyword, unless that continues the innermost one.
    #[inline]
    pub fn continue_construct(&mut self, construct: Construct) {
        if self.construct() != Some(construct) {
            self.open_construct(construct, self.text.len());
        }
    }

    /// Ends the parts and constructs that the keyword just read ends, before it is written.
    #[inline(never)]
    pub fn end_parts_at_keyword(&mut self) {
        let folded = self.lexer.word.bytes();
        let word = &folded[..self.word_len()];
        while let Some(construct) = self.construct() {
            match (construct, word) {
                (Construct::Case, b"when") => return self.next_part(Construct::Arm),
                _ if !self.prev.ends_value() => return,
                (Construct::Arm, b"when")
                | (Construct::Or, b"or")
                | (Construct::Union, b"union") => {
                    self.end_part();
                    return self.next_part(construct);
                }
                (Construct::Arm, b"else") => {
                    self.end_part();
                    return self.next_part(Construct::Case);
                }
                (Construct::Arm | Construct::Case, b"end") => return self.end_construct(),
                (Construct::Or, _) if AFTER_TERM.contains(word) => self.end_construct(),
                (Construct::Union, _) if AFTER_ROW.contains(word) => self.end_construct(),
                _ => return,
            }
        }
    }

    /// Ends the constructs within the innermost brackets, or within the statement if none are
    /// open. Returns whether the brackets were a constant's cast, which is now written as `?`.
    #[inline(never)]
    pub fn end_constructs(&mut self) -> bool {
        while let Some(open) = self.innermost() {
            self.end_construct();
            if open.construct == Construct::Cast {
                return self.drop_cast_call(open.start);
            }
        }
        false
    }

    /// Removes the unfinished part of a repeating construct from a command that was cut, so
    /// that its text does not depend on where that was.
    #[cold]
    pub fn drop_cut_part(&mut self) {
        let mut open = self.nesting.constructs.open.iter();
        if let Some(open) = open.find(|open| open.has_repeated && open.construct != Construct::Case)
        {
            self.rewind(open.start);
        }
    }

    #[inline(never)]
    pub fn end_construct(&mut self) {
        self.end_part();
        self.nesting.constructs.pop();
    }

    fn next_part(&mut self, construct: Construct) {
        if let Some(open) = self.nesting.constructs.open.last_mut() {
            (open.construct, open.start) = (construct, self.text.len());
            open.select = self.last_select;
        }
    }

    /// Removes the part that the text ends with, if it is a repeat.
    fn end_part(&mut self) {
        let constructs = &mut self.nesting.constructs;
        let Some(open) = constructs.open.last_mut() else {
            return;
        };
        let Some((before, part)) = self.text.as_bytes().split_at_checked(open.start) else {
            return;
        };
        let earlier = &constructs.earlier[open.first_earlier..];
        let earlier_texts = earlier.iter().filter_map(|&end| before.get(..end));
        let mut texts = std::iter::once(before).chain(earlier_texts);
        let mut end = open.start;
        let repeats = match (open.construct, part.strip_prefix(b" OR ")) {
            (Construct::Arm, _) => texts.any(|text| text.ends_with(part)),
            (Construct::Union, _) => repeats_row(before, open.select, part),
            // Some builders put brackets around all the earlier terms: `((a OR a) OR a)`.
            (Construct::Or, Some(term)) if ends_with_bracketed_term(before, term) => {
                let len = term.len();
                self.text.since(end - len - 2).copy_within(1..=len, 0);
                end -= 2;
                true
            }
            (Construct::Or, Some(term)) => {
                let inner = unbracketed(term).unwrap_or(term);
                texts.any(|text| ends_with_term(text, term) || ends_with_term(text, inner))
            }
            _ => return,
        };
        if repeats {
            open.has_repeated = true;
            self.last_select = open.select;
            self.rewind(end);
        } else if earlier.len() < MAX_EARLIER {
            constructs.earlier.push(open.start);
        }
    }
}

fn unbracketed(text: &[u8]) -> Option<&[u8]> {
    text.strip_prefix(b"(")?.strip_suffix(b")")
}

fn ends_with_any(text: &[u8], endings: &[&str]) -> bool {
    endings.iter().any(|end| text.ends_with(end.as_bytes()))
}

/// Whether `term` is the whole of the last term of `text`, as it is not of `x AND term`.
fn ends_with_term(text: &[u8], term: &[u8]) -> bool {
    let before = text.strip_suffix(term);
    before.is_some_and(|before| ends_with_any(before, &BEFORE_TERM))
}

fn ends_with_bracketed_term(text: &[u8], term: &[u8]) -> bool {
    let before = text.strip_suffix(b")");
    let before = before.and_then(|text| text.strip_suffix(term)?.strip_suffix(b"("));
    before.is_some_and(|before| ends_with_any(before, &BEFORE_TERM))
}

/// Whether `part`, which is `UNION` and a query, adds another row like the one that `text` ends
/// with. The last `SELECT` of `text` is at offset `select`.
fn repeats_row(text: &[u8], select: usize, part: &[u8]) -> bool {
    /// A first row may have long aliases that the others lack. A limit keeps the time linear.
    const MAX_LENGTH_RATIO: usize = 32;

    let keeps_duplicates = part.starts_with(b" UNION ALL ");
    let operator = if keeps_duplicates {
        " UNION ALL "
    } else {
        " UNION "
    };
    let Some(row) = part.strip_prefix(operator.as_bytes()) else {
        return false;
    };
    let is_bracketed = row.starts_with(b"(");
    let start = select.saturating_sub(usize::from(is_bracketed));
    let Some((before, previous)) = text.split_at_checked(start) else {
        return false;
    };
    let starts_union = match is_bracketed {
        true => before.is_empty() || ends_with_any(before, &["(", ") ", "; "]),
        false => !ends_with_any(
            before,
            &[" UNION ", " EXCEPT ", " INTERSECT ", " ALL ", " DISTINCT "],
        ),
    };
    // A plain `UNION` keeps two rows, so that it stays apart from `UNION ALL`.
    if !(before.ends_with(operator.as_bytes()) || starts_union && keeps_duplicates)
        || previous.len() > MAX_LENGTH_RATIO * row.len()
    {
        return false;
    }
    let (Some(previous), Some(row)) = (select_list(previous), select_list(row)) else {
        return false;
    };
    let has = |word: &str| memmem::find(row, word.as_bytes()).is_some();
    match previous == row {
        true => has("?") && !has(" FROM ") && !has(" WHERE "),
        false => constants(row).is_some_and(|width| constants(previous) == Some(width)),
    }
}

/// What follows `SELECT` in `query`, without any `FROM DUAL`.
fn select_list(query: &[u8]) -> Option<&[u8]> {
    let list = unbracketed(query)
        .unwrap_or(query)
        .strip_prefix(b"SELECT ")?;
    let without_dual = list.strip_suffix(b" FROM DUAL");
    Some(
        without_dual
            .or(list.strip_suffix(b" FROM dual"))
            .unwrap_or(list),
    )
}

/// The number of items in a select list, if each is `?` with or without an alias.
fn constants(list: &[u8]) -> Option<usize> {
    let is_alias = |name: &[u8]| match name {
        [b'"', name @ .., b'"'] | [b'`', name @ .., b'`'] | [b'[', name @ .., b']'] => {
            !name.iter().any(|byte| b"\"`]".contains(byte))
        }
        // An alias that is written as a string is a `?` too.
        _ => name == b"?" || name.iter().all(|&byte| is_name_byte(byte)),
    };
    let mut items = list.split(|&byte| byte == b',');
    items.try_fold(0, |count, item| {
        let alias = item.trim_ascii_start().strip_prefix(b"?")?;
        let alias = alias
            .strip_prefix(b" AS ")
            .unwrap_or(alias.trim_ascii_start());
        is_alias(alias).then_some(count + 1)
    })
}
