//! The commands and their flags, and the exit status. Flags are resolved here into plain values,
//! and nothing below knows the parser.

mod activity;
pub mod collect;
mod demo;
mod diff;
mod erase;
mod flags;
mod gate;
mod import;
mod keygen;
mod lines;
mod manual;
mod normalize;
pub mod otlp;
mod process;
mod report;
mod reset;
mod run;
mod send;
mod serve;
mod ship;
mod show;
mod status;
mod top;
mod waits;

use std::io;
use std::process::ExitCode;

use clap::error::ErrorKind;
use clap::{CommandFactory, Parser, Subcommand};

use crate::model::Usage;
use crate::sys::message::say;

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
    Demo(demo::Args),
    #[command(hide = true)]
    DemoBackend(demo::workload::Args),
    Import(Box<import::Args>),
    Report(report::Args),
    Show(show::Args),
    Diff(diff::Args),
    Run(run::Args),
    Waits(waits::WaitsArgs),
    Errors(waits::ErrorsArgs),
    Activity(activity::Args),
    Top(top::Args),
    Status(status::Args),
    Serve(serve::Args),
    Ship(ship::Args),
    Send(send::Args),
    Otlp(otlp::Args),
    Normalize(normalize::Args),
    Reset(reset::Args),
    EraseLiterals(erase::Args),
    Keygen(keygen::Args),
    Man(manual::ManArgs),
    Completions(manual::CompletionsArgs),
}

/// Runs the command that the arguments name.
pub fn main() -> ExitCode {
    let result = match Cli::parse().command {
        Command::Collect(args) => collect::run(*args),
        Command::Demo(args) => demo::run(args),
        Command::DemoBackend(args) => demo::workload::run(args),
        Command::Import(args) => import::run(*args),
        Command::Report(args) => report::run(args),
        Command::Show(args) => show::run(args),
        Command::Diff(args) => diff::run(args),
        Command::Run(args) => run::run(args),
        Command::Waits(args) => waits::waits(args),
        Command::Errors(args) => waits::errors(args),
        Command::Activity(args) => activity::run(args),
        Command::Top(args) => top::run(args),
        Command::Status(args) => status::run(args),
        Command::Serve(args) => serve::run(args),
        Command::Ship(args) => ship::run(args),
        Command::Send(args) => send::run(args),
        Command::Otlp(args) => otlp::run(args),
        Command::Normalize(args) => normalize::run(args),
        Command::Reset(args) => reset::run(args),
        Command::EraseLiterals(args) => erase::run(args),
        Command::Keygen(args) => keygen::run(args),
        Command::Man(args) => manual::man(args, Cli::command()),
        Command::Completions(args) => manual::completions(args, Cli::command()),
    };
    result.unwrap_or_else(|error| {
        let mut causes = error
            .chain()
            .filter_map(|cause| cause.downcast_ref::<io::Error>());
        if causes.any(|cause| cause.kind() == io::ErrorKind::BrokenPipe) {
            return ExitCode::SUCCESS;
        }
        match error.downcast() {
            Ok(Usage(message)) => {
                clap::Error::raw(ErrorKind::ValueValidation, message + "\n").exit()
            }
            Err(error) => say!("{error:#}"),
        }
        ExitCode::FAILURE
    })
}
