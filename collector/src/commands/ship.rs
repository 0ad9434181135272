//! `cmdstat ship`: copies each finished period to ClickHouse.

use std::process::ExitCode;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use anyhow::Context;
use clap::builder::NonEmptyStringValueParser;
use signal_hook::consts::{SIGINT, SIGTERM};

use super::flags::{ClickhouseFlags, DirFlag};
use crate::print;
use crate::store::clickhouse::{self, Shipper, parse_name};
use crate::sys;
use crate::sys::message::say;

/// Send the history to ClickHouse, where a whole fleet's comes together
#[derive(Debug, clap::Args)]
#[command(after_help = "Examples:
  cmdstat ship --clickhouse http://localhost:8123
  cmdstat ship --clickhouse https://db.example:8443 --clickhouse-credentials /etc/cmdstat/login
  cmdstat report --clickhouse http://localhost:8123 --since 1h")]
pub struct Args {
    #[command(flatten)]
    dir: DirFlag,
    /// This host's name in the fleet [default: its hostname]
    #[arg(long, value_name = "NAME", value_parser = NonEmptyStringValueParser::new())]
    host: Option<String>,
    /// Send the periods that have ended, and exit; fail rather than wait for ClickHouse
    #[arg(long)]
    once: bool,
    /// Print the statements that create the tables, and send nothing
    #[arg(long)]
    print_schema: bool,
    /// With --print-schema: replicated and sharded tables, for this cluster
    #[arg(long, value_name = "NAME", requires = "print_schema", value_parser = parse_name)]
    cluster: Option<String>,
    #[command(flatten)]
    clickhouse: ClickhouseFlags,
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    let access = args.clickhouse.access();
    if args.print_schema {
        let statements = clickhouse::statements(&access.database, args.cluster.as_deref());
        print::emit(&(statements.join(";\n\n") + ";\n"))?;
        return Ok(ExitCode::SUCCESS);
    }
    let host = match args.host {
        Some(host) => host,
        None => sys::outlet::host_name().context("cannot tell the hostname: give --host")?,
    };
    let mut shipper = Shipper::new(&access, args.dir.for_reader(), host)?;
    if args.once {
        shipper.catch_up()?;
        say!("{}", shipper.account());
        return Ok(ExitCode::SUCCESS);
    }
    // There is nothing to finish: any instant is as safe as a crash.
    for signal in [SIGINT, SIGTERM] {
        let always = Arc::new(AtomicBool::new(true));
        signal_hook::flag::register_conditional_shutdown(signal, 0, always)?;
    }
    shipper.follow(&access).map(|()| ExitCode::SUCCESS)
}
