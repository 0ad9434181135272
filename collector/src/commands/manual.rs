//! `cmdstat man` and `cmdstat completions`, made from the same definitions as `--help`.

use std::fs;
use std::io::{self, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Context;
use clap_complete::Shell;

/// Print the man page, or write one for each command
#[derive(Debug, clap::Args)]
#[command(
    after_help = "Examples:\n  cmdstat man | man -l -\n  cmdstat man /usr/local/share/man/man1"
)]
pub struct ManArgs {
    /// The folder to write them to
    folder: Option<PathBuf>,
}

/// Print the completion script for a shell
#[derive(Debug, clap::Args)]
#[command(after_help = "Example:\n  cmdstat completions bash > /etc/bash_completion.d/cmdstat")]
pub struct CompletionsArgs {
    /// The shell
    shell: Shell,
}

pub fn man(args: ManArgs, command: clap::Command) -> anyhow::Result<ExitCode> {
    match args.folder {
        None => clap_mangen::Man::new(command).render(&mut io::stdout())?,
        Some(folder) => fs::create_dir_all(&folder)
            .and_then(|()| clap_mangen::generate_to(command, &folder))
            .with_context(|| format!("cannot write man pages to {}", folder.display()))?,
    }
    Ok(ExitCode::SUCCESS)
}

pub fn completions(args: CompletionsArgs, mut command: clap::Command) -> anyhow::Result<ExitCode> {
    // Through a buffer, since the generator panics on a closed pipe.
    let mut script = Vec::new();
    clap_complete::generate(args.shell, &mut command, "cmdstat", &mut script);
    io::stdout().write_all(&script)?;
    Ok(ExitCode::SUCCESS)
}
