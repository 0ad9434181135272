//! The formats of cmdstat. This crate has no sockets and no clocks.
//!
//! To report commands, use `cmdstat-client`. To read what a collector has gathered, turn on
//! the `snapshot` feature and start at `snapshot::Snapshot::open`.

// The bytes are stable and specified in docs/reference/datagram.md; these Rust items are not.
#[doc(hidden)]
pub mod datagram;
mod key;
#[doc(hidden)]
pub mod redis;
#[doc(hidden)]
pub mod semconv;
#[cfg(feature = "snapshot")]
pub mod snapshot;
mod state;
mod syntax;

pub use key::{Key, KeyError};
pub use state::State;
pub use syntax::{Dialect, Syntax, UnknownDialect};
