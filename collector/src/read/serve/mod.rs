//! `cmdstat serve`: the web page, the JSON API and `/metrics`.
//!
//! ```text
//! server ─▶ guard ─▶ site ─▶ page      assets in the binary; the same page as one file
//! (limits)  (Host,        ─▶ api       the readers' JSON, and series from the history
//!            token)       ─▶ metrics   counters that only rise
//! ```

mod api;
mod guard;
mod metrics;
mod page;
mod reply;
mod server;
mod site;

use std::net::{SocketAddr, TcpListener, ToSocketAddrs};
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::Context;

use self::guard::{Guard, Token};
use self::metrics::Exporter;
pub use self::page::file as html;
use self::site::Site;
use super::reading::Reading;
use super::usage;
use crate::dir::DirFlag;
use crate::message::say;
use crate::units::parse_duration;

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
    #[arg(long, value_name = "NAME", value_parser = guard::parse_host)]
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

fn parse_address(text: &str) -> Result<SocketAddr, String> {
    let mend = "write a host and a port, as in 127.0.0.1:5478";
    let found = text.to_socket_addrs();
    let found = found.map_err(|error| format!("{error}: {mend}"))?;
    found.min().ok_or(mend.into())
}

fn parse_timeout(text: &str) -> Result<Duration, String> {
    let allowed = Duration::from_millis(100)..=Duration::from_secs(3600);
    let timeout = Some(parse_duration(text)?).filter(|it| allowed.contains(it));
    timeout.ok_or("write a time from 100ms to 1h".into())
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    let token = Token::find(args.token_file.as_deref())?;
    let loopback = args.listen.ip().to_canonical().is_loopback();
    if !loopback && token.is_none() {
        let message = format!(
            "other hosts can reach {}, so it needs a token: \
             make one with `cmdstat keygen FILE`, and add --token-file FILE",
            args.listen
        );
        return Err(usage(message));
    }
    let listener = TcpListener::bind(args.listen)
        .with_context(|| format!("cannot listen on {} (--listen names another)", args.listen))?;

    let dir = args.dir.for_reader();
    let state = (args.metrics_state).or_else(|| metrics::default_state(&dir, args.listen));
    let exporter = Exporter::resume(args.metrics_commands.into(), state);
    let (address, path) = (listener.local_addr()?, dir.path().display());
    say!("serving on http://{address}/, from {path}");
    // It may be started before the collector, so this is no reason to end.
    if let Err(error) = Reading::take(dir) {
        say!("warning: {error:#}");
    }
    let guard = Guard::new(loopback, args.allow_host, token);
    let site = Site::new(args.dir, guard, exporter, args.timeout);
    server::run(listener, site, args.timeout)?;
    Ok(ExitCode::SUCCESS)
}
