//! The rows of a `VALUES` clause. Each distinct row is written once, in sorted order, so the
//! text depends neither on how many rows a batch has nor on their order.

use std::ops::Range;

use crate::normalize::text::Text;

/// Sorting moves text, so a limit keeps the time linear. Past it, a row is compared only with
/// the one before.
const MAX_DISTINCT: usize = 64;

/// The rows of the last `VALUES` clause. A range is a row's place in the normalised text,
/// without its brackets.
#[derive(Debug, Default)]
pub struct Rows {
    sorted: Vec<Range<usize>>,
    /// How many clauses have started. A row in which this changes holds another clause.
    clauses: usize,
}

impl Rows {
    pub fn start_clause(&mut self) {
        self.sorted.clear();
        self.clauses = self.clauses.wrapping_add(1);
    }

    pub fn clauses(&self) -> usize {
        self.clauses
    }

    /// Removes the row that `text` ends with if it is a repeat, and otherwise sorts it in. It
    /// starts at `start`, when there were so many `clauses`, and follows the row `previous`,
    /// which is `0..0` for a first row. Returns the row that is now last.
    pub fn end_row(
        &mut self,
        text: &mut Text,
        start: usize,
        clauses: usize,
        previous: Range<usize>,
    ) -> Range<usize> {
        let (before, row) = text.as_bytes().split_at(start);
        let (is_first, len) = (previous.end == 0, row.len());
        if clauses != self.clauses || self.sorted.len() == MAX_DISTINCT {
            self.sorted.clear();
        } else if is_first {
            self.sorted.push(start..start + len);
        }
        let Some(previous_row) = before.get(previous.clone()).filter(|_| !is_first) else {
            return start..start + len;
        };
        if previous_row == row {
            return previous;
        }
        if self.sorted.last() != Some(&previous) {
            return start..start + len;
        }
        let compare = |earlier: &Range<usize>| before[earlier.clone()].cmp(row);
        let Err(index) = self.sorted.binary_search_by(compare) else {
            return previous;
        };
        let separator = start - previous.end;
        let place = self.sorted.get(index).map_or(start, |later| later.start);
        if place < start {
            // From `later, new` to `new, later`.
            let moved = text.since(place);
            moved.rotate_right(len);
            moved[len..].rotate_right(separator);
        }
        for later in &mut self.sorted[index..] {
            *later = later.start + len + separator..later.end + len + separator;
        }
        self.sorted.insert(index, place..place + len);
        self.sorted[self.sorted.len() - 1].clone()
    }
}
