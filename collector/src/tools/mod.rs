//! Commands that are neither the collector nor its readers.

mod decimal;
pub mod demo;
pub mod keygen;
mod lines;
pub mod manual;
pub mod normalize;
mod record;
pub mod send;
