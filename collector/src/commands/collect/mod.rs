//! `cmdstat collect`.

mod config;
mod flags;
mod history;
mod log;

pub(super) use self::flags::{limits, tag_keys};
pub(super) use self::history::period;

use std::process::ExitCode;

pub use flags::Args;
pub use log::Flags as LogFlags;

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    let args = match &args.config {
        Some(path) => config::with_file(path)?,
        None => args,
    };
    crate::daemon::run(args.try_into()?)
}
