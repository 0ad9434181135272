//! The readers: commands that only read the collector's files.
//!
//! Each one takes a [`Reading`](reading::Reading) of the directory, says what is missing from it
//! ([`warnings`]), and prints it as a table, JSON or CSV ([`print`]).

pub mod activity;
mod causes;
pub mod diff;
pub mod fleet;
mod gain;
mod labels;
mod period;
pub mod print;
pub mod reading;
pub mod report;
mod rows;
mod scope;
pub mod serve;
pub mod show;
pub mod status;
pub mod top;
mod warnings;
mod when;

/// An error that ends the program with the status for wrong usage.
fn usage(message: impl std::fmt::Display) -> anyhow::Error {
    let kind = clap::error::ErrorKind::ValueValidation;
    clap::Error::raw(kind, format!("{message}\n")).into()
}
