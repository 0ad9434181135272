//! The insides of the `cmdstat` binary. Nothing here is a public API.

mod aggregate;
mod cli;
mod collect;
mod control;
mod dir;
#[doc(hidden)]
pub mod fuzz;
#[doc(hidden)]
pub mod history;
mod literals;
#[doc(hidden)]
pub mod log;
mod message;
#[doc(hidden)]
pub mod normalize;
mod notices;
mod read;
mod receive;
mod sys;
mod tools;
mod units;
mod write;

#[doc(hidden)]
pub use cli::main;
