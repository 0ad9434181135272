//! A fleet's history in ClickHouse: [`ship`] writes it, and [`window`] reads windows from it.
//!
//! A period is inserted as texts, then samples, then one row in `periods`. Readers count only the
//! samples of periods that have that row, and the tables keep one of any rows that are sent
//! twice. So a period counts whole and once, or not yet, wherever a crash falls.

mod access;
mod batch;
mod hosts;
mod progress;
mod proxy;
mod schema;
mod server;
pub mod ship;
mod sums;
mod window;

pub use hosts::{Host, Hosts};
pub use window::{Flags, Fleet};
