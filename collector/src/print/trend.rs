//! The column of times that every table of steps begins with.

use super::table::{ALWAYS, TextTable};
use crate::model::human;
use crate::model::value::Time;
use crate::sys::clock::SECOND;

/// A table whose rows are the numbers of some steps between `edges`, with the time that each begins.
pub fn table<'a>(edges: &[Time], steps: &'a [usize]) -> TextTable<'a, usize> {
    let len_ns = edges.last().map_or(0, |last| last.0 - edges[0].0);
    // Where the month or the hour begins in a time.
    let from = if len_ns > 12 * 3600 * SECOND { 5 } else { 11 };
    let mut table = TextTable::new(steps);
    table.figure("FROM", ALWAYS, |&step| {
        human::time(edges[step].0)[from..19].into()
    });
    table
}

/// The numbers of all those steps.
pub fn steps(edges: &[Time]) -> Vec<usize> {
    (0..edges.len().saturating_sub(1)).collect()
}
