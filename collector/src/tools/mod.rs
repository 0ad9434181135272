//! Commands that are neither the collector nor its readers.

mod decimal;
mod lines;
pub mod normalize;
mod record;
pub mod send;
