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

/// The numbers of the steps in which something happened. With only one, there is no trend.
pub fn steps(edges: &[Time], has_figures: impl Fn(usize) -> bool) -> Vec<usize> {
    let all = 0..edges.len().saturating_sub(1);
    Vec::from_iter(
        all.clone()
            .filter(|&step| all.len() > 1 && has_figures(step)),
    )
}
