//! History: what each period added to the statistics, in SQLite. docs/reference/history.md is its
//! manual.
//!
//! The period that has not ended is in a file of its own. An event enters one period, and nothing
//! is ever subtracted. [`History`] is the readers' side and [`write`] the collector's; the other
//! modules are what they agree on.

pub mod incidents;
pub mod literals;
mod names;
pub mod open;
mod packed;
mod part;
mod period;
mod position;
mod read;
mod sample;
pub mod schema;
mod sums;
pub mod write;

pub use period::{Change, Span, Watermark};
pub use read::{
    Absent, Cursor, Finished, Gap, History, NextPeriod, READER_LIMITS, Series, Window, write_error,
};
pub use schema::files;

use crate::model::Limits;

/// What the operator chose.
#[derive(Clone, Copy, Debug)]
pub struct Settings {
    pub period_ns: u64,
    pub detail_ns: u64,
    pub max_age_ns: u64,
    pub max_bytes: u64,
    /// The limits of one period or hour.
    pub limits: Limits,
}
