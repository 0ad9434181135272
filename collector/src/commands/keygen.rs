//! `cmdstat keygen`.

use std::fs::File;
use std::io::{self, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, anyhow};

/// Make a key for a collector and its clients to share
#[derive(Debug, clap::Args)]
#[command(after_help = "Example:\n  cmdstat keygen /etc/cmdstat/key")]
pub struct Args {
    /// A new file, which only its owner can read [default: standard output]
    file: Option<PathBuf>,
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    let mut key = [0_u8; 32];
    getrandom::fill(&mut key).map_err(|error| anyhow!("cannot get random bytes: {error}"))?;
    let line = key.map(|byte| format!("{byte:02x}")).concat() + "\n";
    let Some(path) = args.file else {
        io::stdout().write_all(line.as_bytes())?;
        return Ok(ExitCode::SUCCESS);
    };
    let write = || {
        let mut file = File::options()
            .write(true)
            .create_new(true)
            .mode(0o600)
            .open(&path)?;
        file.write_all(line.as_bytes())?;
        file.sync_all()
    };
    write().with_context(|| format!("cannot write a new key to {}", path.display()))?;
    Ok(ExitCode::SUCCESS)
}
