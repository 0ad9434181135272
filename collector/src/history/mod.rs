//! History: what each period added to the statistics, in SQLite. docs/history.md is its manual.
//!
//! ```text
//! writer ─batch per snapshot─▶ history thread ─▶ open period's file, with each batch
//!        ◀──────spare────────                 ─▶ database, when the period ends
//! ```
//!
//! An event enters one batch, and so one period: nothing is ever subtracted. [`record`] is the
//! collector's side and [`read`] the readers'; the other modules are what they agree on.

pub(crate) mod literals;
mod open;
mod period;
mod position;
pub mod read;
pub mod record;
mod sample;
mod schema;
mod sums;
#[cfg(test)]
mod tests;

use period::Change;
pub use period::{HOUR, Mark, Span, Tally};
pub use schema::files;
pub use sums::{Room, Sums};
