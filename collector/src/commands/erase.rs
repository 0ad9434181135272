//! `cmdstat erase-literals`.

use std::process::ExitCode;

use super::flags::DirFlag;
use crate::store::literals;

/// Erase the raw texts that --keep-literals left in the collector's files, and keep the figures
///
/// Damaged files cannot be cleaned, and are removed. Statement logs, and copies that you made,
/// are left as they are.
#[derive(Debug, clap::Args)]
#[command(after_help = "Example:\n  cmdstat erase-literals --dir /var/lib/cmdstat")]
pub struct Args {
    #[command(flatten)]
    dir: DirFlag,
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    literals::erase(&args.dir.for_reader())?;
    Ok(ExitCode::SUCCESS)
}
