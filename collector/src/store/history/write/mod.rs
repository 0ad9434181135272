//! The collector's side of the database.

mod archive;
mod database;
mod supervisor;
mod upkeep;

pub use archive::Archive;
pub use database::Database;
pub use supervisor::Supervisor;
