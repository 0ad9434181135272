//! The web page, the JSON API and `/metrics`.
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

use std::net::{SocketAddr, TcpListener};
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, bail};

pub use self::api::SAVED_COMMANDS;
pub use self::guard::parse_host;
pub use self::page::file as page_file;

use self::guard::{Guard, Token};
use self::metrics::Exporter;
use self::site::Site;
use crate::model::Usage;
use crate::query::CollectorState;
use crate::store::dir::Dir;
use crate::store::snapshot::Part;
use crate::sys::message::say;

/// What the operator chose. `docs/serve.md` describes each.
pub struct Config {
    /// `None` for the default directory.
    pub dir: Option<PathBuf>,
    pub listen: SocketAddr,
    pub token_file: Option<PathBuf>,
    pub allow_host: Vec<String>,
    pub timeout: Duration,
    pub metrics_commands: u16,
    pub metrics_state: Option<PathBuf>,
}

/// Serves until SIGINT or SIGTERM.
pub fn run(config: Config) -> anyhow::Result<()> {
    let token = Token::find(config.token_file.as_deref())?;
    let loopback = config.listen.ip().to_canonical().is_loopback();
    if !loopback && token.is_none() {
        let message = format!(
            "other hosts can reach {}, so it needs a token: \
             make one with `cmdstat keygen FILE`, and add --token-file FILE",
            config.listen
        );
        bail!(Usage(message));
    }
    let listener = TcpListener::bind(config.listen).with_context(|| {
        format!(
            "cannot listen on {} (--listen names another)",
            config.listen
        )
    })?;

    let dir = Dir::for_reader(config.dir.as_deref());
    let state = (config.metrics_state).or_else(|| metrics::default_state(&dir, config.listen));
    let exporter = Exporter::resume(config.metrics_commands.into(), state);
    let (address, path) = (listener.local_addr()?, dir.path().display());
    say!("serving on http://{address}/, from {path}");
    // `serve` may be started before the collector, so this is no reason to end.
    if let Err(error) = CollectorState::read(&dir, Part::Status) {
        say!("warning: {error:#}");
    }
    let guard = Guard::new(loopback, config.allow_host, token);
    let site = Site::new(config.dir, guard, exporter, config.timeout);
    server::run(listener, site, config.timeout)
}
