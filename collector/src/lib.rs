//! The insides of the `cmdstat` binary. Nothing here is a public API.

mod cli;
mod dir;
#[doc(hidden)]
pub mod group;
mod message;
mod read;
mod sys;
mod tools;
mod units;

#[doc(hidden)]
pub use cli::main;
