//! The commands, and the exit status.

use std::io;
use std::process::ExitCode;

use clap::{CommandFactory, Parser, Subcommand};

use crate::message::say;
use crate::{collect, control, literals, read, tools};

/// Which commands cost your backends the most, what runs now, and which runs were slow.
#[derive(Parser)]
#[command(name = "cmdstat", version, after_help = "Example:\n  cmdstat demo")]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    Collect(Box<collect::Args>),
    Demo(tools::demo::Args),
    #[command(hide = true)]
    DemoBackend(tools::demo::workload::Args),
    Report(read::report::Args),
    Show(read::show::Args),
    Diff(read::diff::Args),
    Activity(read::activity::Args),
    Top(read::top::Args),
    Status(read::status::Args),
    Serve(read::serve::Args),
    Ship(read::fleet::ship::Args),
    Send(tools::send::Args),
    Normalize(tools::normalize::Args),
    Reset(control::Args),
    EraseLiterals(literals::erase::Args),
    Keygen(tools::keygen::Args),
    Man(tools::manual::ManArgs),
    Completions(tools::manual::CompletionsArgs),
}

/// Runs the command that the arguments name.
pub fn main() -> ExitCode {
    let result = match Cli::parse().command {
        Command::Collect(args) => collect::run(*args),
        Command::Demo(args) => tools::demo::run(args),
        Command::DemoBackend(args) => tools::demo::workload::run(args),
        Command::Report(args) => read::report::run(args),
        Command::Show(args) => read::show::run(args),
        Command::Diff(args) => read::diff::run(args),
        Command::Activity(args) => read::activity::run(args),
        Command::Top(args) => read::top::run(args),
        Command::Status(args) => read::status::run(args),
        Command::Serve(args) => read::serve::run(args),
        Command::Ship(args) => read::fleet::ship::run(args),
        Command::Send(args) => tools::send::run(args),
        Command::Normalize(args) => tools::normalize::run(args),
        Command::Reset(args) => control::reset(args),
        Command::EraseLiterals(args) => literals::erase::run(args),
        Command::Keygen(args) => tools::keygen::run(args),
        Command::Man(args) => tools::manual::man(args, Cli::command()),
        Command::Completions(args) => tools::manual::completions(args, Cli::command()),
    };
    result.unwrap_or_else(|error| {
        let mut causes = error
            .chain()
            .filter_map(|it| it.downcast_ref::<io::Error>());
        if causes.any(|cause| cause.kind() == io::ErrorKind::BrokenPipe) {
            return ExitCode::SUCCESS;
        }
        match error.downcast::<clap::Error>() {
            Ok(usage) => usage.exit(),
            Err(error) => say!("{error:#}"),
        }
        ExitCode::FAILURE
    })
}
