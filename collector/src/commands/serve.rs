//! `cmdstat serve`.

use std::net::{SocketAddr, ToSocketAddrs};
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use super::flags::DirFlag;
use crate::model::units::parse_duration;
use crate::web;

/// Serve a web page, a JSON API, and /metrics for Prometheus
#[derive(Debug, clap::Args)]
#[command(after_help = "Examples:
  cmdstat serve
  cmdstat keygen token && cmdstat serve --listen 0.0.0.0:5478 --token-file token")]
pub struct Args {
    #[command(flatten)]
    dir: DirFlag,
    /// The address to serve on; any but a loopback one needs a token
    #[arg(long, value_name = "ADDR", default_value = "127.0.0.1:5478", value_parser = parse_address)]
    listen: SocketAddr,
    /// A file with the token that every request must bring [default: $CMDSTAT_TOKEN, if set]
    #[arg(long, value_name = "PATH")]
    token_file: Option<PathBuf>,
    /// Answer under this host name too, as a reverse proxy needs (repeatable)
    #[arg(long, value_name = "NAME", value_parser = web::parse_host)]
    allow_host: Vec<String>,
    /// The most time that one answer may take
    #[arg(long, value_name = "DURATION", default_value = "30s", value_parser = parse_timeout)]
    timeout: Duration,
    /// The most commands with series of their own in /metrics; the rest are in `other`
    #[arg(long, value_name = "N", default_value_t = 100, value_parser = clap::value_parser!(u16).range(..=2000))]
    metrics_commands: u16,
    /// The file in which the counters of /metrics outlast a restart
    /// [default: one in ~/.local/state/cmdstat-serve]
    #[arg(long, value_name = "PATH")]
    metrics_state: Option<PathBuf>,
}

pub fn parse_address(text: &str) -> Result<SocketAddr, String> {
    let mend = "write a host and a port, as in 127.0.0.1:5478";
    let found = text.to_socket_addrs();
    let found = found.map_err(|error| format!("{error}: {mend}"))?;
    found.min().ok_or(mend.into())
}

fn parse_timeout(text: &str) -> Result<Duration, String> {
    let allowed = Duration::from_millis(100)..=Duration::from_secs(3600);
    let timeout = Some(parse_duration(text)?).filter(|timeout| allowed.contains(timeout));
    timeout.ok_or("write a time from 100ms to 1h".into())
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    web::run(web::Config {
        dir: args.dir.dir,
        listen: args.listen,
        token_file: args.token_file,
        allow_host: args.allow_host,
        timeout: args.timeout,
        metrics_commands: args.metrics_commands,
        metrics_state: args.metrics_state,
    })?;
    Ok(ExitCode::SUCCESS)
}
