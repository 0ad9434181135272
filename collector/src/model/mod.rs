//! What cmdstat knows of commands, apart from where that is gathered, stored or shown.
//!
//! A [`Group`] is a [`Command`] with one set of [`Dimensions`], and its [`Stats`]. [`Groups`] are
//! the figures of any stretch of time, and a [`Table`] adds them up within limits.
//! `docs/architecture.md` defines the words.

mod difference;
mod dimension;
pub mod escape;
mod event;
mod evict;
mod figure;
mod group;
mod histogram;
pub mod human;
mod interval;
mod live;
mod stats;
mod status;
mod table;
#[cfg(test)]
pub(crate) mod tests;
mod totals;
pub mod units;
pub mod value;

pub use dimension::{Dimension, DimensionSet, Dimensions, FOLDED};
pub use event::Event;
pub use figure::{Figure, Figures, OnPage, Unit};
pub use group::{Command, CommandId, Group, GroupKey, Groups, Interner};
pub use histogram::Histogram;
pub use interval::{Gaps, HOUR, Interval, Range};
pub use live::{LiveTable, Registry};
pub use stats::{Extras, RunTexts, Stats};
pub use status::{Status, age_backend};
pub use table::{Limits, Table};
pub use totals::Totals;

/// A mistake in what the user asked for. It is exit status 2, and HTTP status 400.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Usage(pub String);
