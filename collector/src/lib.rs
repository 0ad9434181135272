//! The insides of the `cmdstat` binary. Nothing here is a public API.

mod cli;
mod dir;
#[doc(hidden)]
pub mod group;
mod message;
mod sys;
mod units;

#[doc(hidden)]
pub use cli::main;
