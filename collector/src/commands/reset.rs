//! `cmdstat reset`.

use std::process::ExitCode;

use super::flags::DirFlag;
use crate::daemon::control;

/// Zero the statistics of a running collector; only its own user and root may
#[derive(Debug, clap::Args)]
#[command(after_help = "Example:\n  cmdstat reset --dir /var/lib/cmdstat")]
pub struct Args {
    #[command(flatten)]
    dir: DirFlag,
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    control::reset(&args.dir.for_reader())?;
    Ok(ExitCode::SUCCESS)
}
