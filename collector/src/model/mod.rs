//! What cmdstat knows of commands, apart from where that is gathered, stored or shown.
//!
//! A [`Group`] is a [`Command`] with one set of [`Dimensions`], and its [`Stats`]. In a table it
//! has a part for each set of details, such as a route. [`Groups`] are
//! the figures of any stretch of time, and a [`Table`] adds them up within limits.
//! `docs/development/architecture.md` defines the words.

pub mod blocking;
pub mod counter;
mod difference;
mod dimension;
mod dimensions;
mod error_names;
pub mod escape;
mod event;
mod evict;
mod figure;
mod group;
mod groups;
mod histogram;
pub mod human;
mod incidents;
mod index;
mod interval;
mod live;
mod parts;
mod plans;
pub mod statement;
mod stats;
mod status;
mod table;
#[cfg(test)]
pub(crate) mod tests;
mod totals;
pub mod units;
pub mod value;

pub use dimension::{Dimension, DimensionSet, FOLDED};
pub use dimensions::Dimensions;
pub use error_names::{error_name, is_known_error};
pub use event::Event;
pub use figure::{Figure, Figures, Unit};
pub use group::{Command, CommandId, Group, GroupKey, Interner};
pub use groups::{GroupName, Groups, is_own_counter};
pub use histogram::{Histogram, StoredCounts};
pub use incidents::IncidentTracker;
pub use index::PositionIndex;
pub use interval::{Gaps, HOUR, Interval, Range, Steps};
pub use live::{LiveTable, Registry};
pub use plans::Outlines;
pub use stats::{CPU, Extras, NamedSums, RunTexts, Stats};
pub use status::{Status, age_backend};
pub use table::{Limits, Table};
pub use totals::{Requests, Totals};

/// A mistake in what the user asked for. It is exit status 2, and HTTP status 400.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Usage(pub String);
