//! The collector's side of history.

mod database;
mod feed;
mod flags;
mod recorder;
mod supervisor;
mod upkeep;

pub use feed::Feed;
pub use flags::{Flags, Settings};
pub use recorder::Recorder;
