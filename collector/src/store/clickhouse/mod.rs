//! A fleet's history in ClickHouse: a [`Shipper`] writes it, and a [`Fleet`] reads windows from it.
//!
//! A period is inserted as texts, then samples and their parts, then one row in `periods`. Readers count only the
//! samples of periods that have that row, and the tables keep one of any rows that are sent
//! twice. So a period counts whole and once, or not yet, wherever a crash falls.

mod access;
mod batch;
mod progress;
mod proxy;
mod read;
mod schema;
mod server;
mod ship;
mod sums;
mod window;

pub use access::{Access, parse_name};
pub use read::SeriesOf;
pub use schema::statements;
pub use ship::Shipper;
pub use window::{Fleet, Host, Hosts};
