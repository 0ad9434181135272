//! SQLite's C interface, the process's exit, and all of this crate's `unsafe`.
#![allow(unsafe_code)]

mod api;
mod client;
mod handles;
mod load;
mod outcome;

pub use handles::{Database, Statement, StatementId};
pub use outcome::Outcome;
