//! The insides of the `cmdstat` binary. Nothing here is a public API.
//!
//! A folder imports only from the rows below its own; `docs/development/architecture.md` says what
//! each holds.
//!
//! ```text
//! commands
//! web, print
//! daemon, query
//! store, logs
//! model, normalize
//! sys
//! ```

#[doc(hidden)]
mod commands;
#[doc(hidden)]
mod daemon;
mod logs;
#[doc(hidden)]
mod model;
#[doc(hidden)]
pub mod normalize;
mod print;
mod query;
#[doc(hidden)]
mod store;
mod sys;
mod web;

#[doc(hidden)]
pub use {commands::main, sys::memory::Allocator};

/// What must hold for any input at all.
#[doc(hidden)]
pub mod fuzz {
    pub use crate::commands::otlp::fuzz::otlp;
    pub use crate::daemon::fuzz::{datagrams, log, normalizer, snapshot};
}

/// What the benchmarks and the tests drive directly.
#[doc(hidden)]
pub mod internals {
    pub use crate::commands::collect::LogFlags;
    pub use crate::daemon::aggregate::EventSink;
    pub use crate::daemon::log::Log;
    pub use crate::daemon::record::Recorder;
    pub use crate::model::{Command, Event, Group, Groups, HOUR, Limits};
    pub use crate::store::history::{Settings as HistorySettings, Watermark};
    pub use crate::store::snapshot::Snapshot;
}
