//! The collector's side of the database.

mod database;
mod supervisor;
mod upkeep;

pub use database::Database;
pub use supervisor::Supervisor;
