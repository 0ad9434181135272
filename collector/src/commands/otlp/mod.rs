//! `cmdstat otlp`: receives OpenTelemetry's spans, and reports them to a collector as events.
//!
//! ```text
//! http ─▶ protobuf, json ─▶ span ─▶ join ─────────▶ relay ─▶ link
//! (limits,  (a span at      (event   (a statement     (queue, and
//!  answers)  a time)         or not)  finds its route) its thread)
//! ```

mod decode;
pub mod fuzz;
mod http;
mod join;
mod json;
mod protobuf;
mod recent;
mod relay;
mod span;

use std::net::SocketAddr;
use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::Arc;
use std::thread;
use std::time::Duration;

use cmdstat_client::{DEFAULT_ADDRESS, Dialect};

use self::http::Endpoint;
use self::relay::Relay;
use super::send::link::Link;
use super::serve::parse_address;
use crate::model::human::{count, plural};
use crate::model::units::{parse_duration, parse_size};
use crate::sys::message::{Detached, say};
use crate::web;

/// Receive OpenTelemetry's spans, and report their statements and requests to a collector
#[derive(Debug, clap::Args)]
#[command(
    after_help = "It takes OTLP/HTTP on /v1/traces, as protobuf or JSON. Sampled traces give sampled counts.

Examples:
  cmdstat otlp &
  OTEL_EXPORTER_OTLP_ENDPOINT=http://127.0.0.1:4318 OTEL_EXPORTER_OTLP_PROTOCOL=http/protobuf ./app
  cmdstat keygen token && cmdstat otlp --listen 0.0.0.0:4318 --token-file token"
)]
pub struct Args {
    /// The address to receive on; any but a loopback one needs a token
    #[arg(long, value_name = "ADDR", default_value = "127.0.0.1:4318", value_parser = parse_address)]
    listen: SocketAddr,
    /// The collector, as HOST:PORT
    #[arg(long, env = "CMDSTAT_ADDRESS", value_name = "ADDR", default_value = DEFAULT_ADDRESS)]
    to: String,
    /// Encrypt and authenticate with the first key in this file [default: $CMDSTAT_KEY_FILE]
    #[arg(long, value_name = "PATH")]
    key_file: Option<PathBuf>,
    /// A file with the token that every request must bring [default: $CMDSTAT_TOKEN, if set]
    #[arg(long, value_name = "PATH")]
    token_file: Option<PathBuf>,
    /// Answer under this host name too, as a reverse proxy needs (repeatable)
    #[arg(long, value_name = "NAME", value_parser = web::parse_host)]
    allow_host: Vec<String>,
    /// The dialect of statements whose span names no database system
    #[arg(long, value_name = "NAME", default_value = "postgres")]
    dialect: Dialect,
    /// How long a statement waits for the span that has its route
    #[arg(long, value_name = "DURATION", default_value = "15s", value_parser = parse_wait)]
    wait: Duration,
    /// The largest request, also after decompression
    #[arg(long, value_name = "SIZE", default_value = "20MiB", value_parser = parse_limit)]
    max_request: usize,
    /// The memory for events that wait, half for their routes and half for the collector
    #[arg(long, value_name = "SIZE", default_value = "64MiB", value_parser = parse_limit)]
    max_held: usize,
    /// Events a second; 0 is unpaced [default: what the collector keeps up with]
    #[arg(long, value_name = "N")]
    rate: Option<u64>,
}

fn parse_wait(text: &str) -> Result<Duration, String> {
    let wait = Some(parse_duration(text)?).filter(|wait| wait.as_secs() <= 3600);
    wait.ok_or("write a time of up to 1h".into())
}

fn parse_limit(text: &str) -> Result<usize, String> {
    let bytes = Some(parse_size(text)?).filter(|bytes| (1 << 10..=1 << 30).contains(bytes));
    (bytes.map(|bytes| bytes as usize)).ok_or("write a size from 1KiB to 1GiB".into())
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    let (listener, guard) = web::listen(args.listen, args.token_file.as_deref(), args.allow_host)?;
    let link = Link::open_without_signals(&args.to, args.key_file.as_deref(), args.rate)?;
    let (address, to) = (listener.local_addr()?, &args.to);
    say!(
        "receiving on http://{address}{}, for the collector at {to}",
        http::PATH
    );

    let messages = Detached::start()?;
    let relay = Arc::new(Relay::new(args.wait, args.max_held));
    let forwarder = {
        let (relay, to) = (Arc::clone(&relay), to.clone());
        let builder = thread::Builder::new().name("forwarder".into());
        builder.spawn(move || relay.forward(link, args.dialect, &to))?
    };
    let endpoint = Arc::new(Endpoint::new(guard, Arc::clone(&relay), args.max_request));
    let served = web::serve(listener, http::DEADLINES, move |request| {
        Arc::clone(&endpoint).answer(request)
    });
    relay.close();
    let stats = (forwarder.join()).unwrap_or_else(|panic| std::panic::resume_unwind(panic));

    say!("{}", relay.summary());
    if let Err(error) = &served {
        say!("{error:#}");
    }
    if stats.dropped > 0 {
        let (dropped, events) = (count(stats.dropped), plural(stats.events, "event"));
        say!("could not send {dropped} of {events} to {to}: is `cmdstat collect` listening there?");
    }
    messages.finish();
    Ok(ExitCode::from(u8::from(
        served.is_err() || stats.dropped > 0,
    )))
}
