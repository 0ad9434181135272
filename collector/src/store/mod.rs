//! Where figures are kept: the collector's directory, its snapshots and history, and ClickHouse.

pub mod clickhouse;
pub mod dir;
mod files;
pub mod history;
pub mod literals;
mod lock;
pub mod notices;
pub mod snapshot;
mod stamp;

pub use files::{Store, set_aside};
pub use lock::Lock;
pub use stamp::Stamp;
