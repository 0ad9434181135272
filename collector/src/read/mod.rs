//! The readers: commands that only read the collector's files.
//!
//! Each one takes a [`Reading`](reading::Reading) of the directory, says what is missing from it
//! ([`warnings`]), and prints it as a table, JSON or CSV ([`print`]).

pub mod activity;
pub mod diff;
pub mod fleet;
pub mod print;
pub mod reading;
pub mod report;
pub mod rows;
pub mod scope;
pub mod serve;
pub mod show;
pub mod status;
pub mod top;
pub mod warnings;
pub mod when;
