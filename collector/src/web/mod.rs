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
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, bail};

pub use self::api::SAVED_COMMANDS;
pub use self::guard::{Guard, parse_host};
pub use self::page::file as page_file;
pub use self::reply::Reply;
pub use self::server::{Deadlines, run as serve};

use self::guard::Token;
use self::metrics::Exporter;
use self::site::Site;
use crate::model::Usage;
use crate::query::CollectorState;
use crate::store::dir::Dir;
use crate::store::snapshot::Part;
use crate::sys::message::say;

/// What the operator chose. `docs/reference/serve.md` describes each.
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

/// Opens a port, with the guard of its requests. One that other hosts can reach needs a token.
pub fn listen(
    address: SocketAddr,
    token_file: Option<&Path>,
    allow_host: Vec<String>,
) -> anyhow::Result<(TcpListener, Guard)> {
    let token = Token::find(token_file)?;
    let loopback = address.ip().to_canonical().is_loopback();
    if !loopback && token.is_none() {
        let message = format!(
            "other hosts can reach {address}, so it needs a token: \
             make one with `cmdstat keygen FILE`, and add --token-file FILE"
        );
        bail!(Usage(message));
    }
    let listener = TcpListener::bind(address)
        .with_context(|| format!("cannot listen on {address} (--listen names another)"))?;
    Ok((listener, Guard::new(loopback, allow_host, token)))
}

/// Serves until SIGINT or SIGTERM.
pub fn run(config: Config) -> anyhow::Result<()> {
    let token_file = config.token_file.as_deref();
    let (listener, guard) = listen(config.listen, token_file, config.allow_host)?;
    let dir = Dir::for_reader(config.dir.as_deref());
    let state = (config.metrics_state).or_else(|| metrics::default_state(&dir, config.listen));
    let exporter = Exporter::resume(config.metrics_commands.into(), state);
    let (address, path) = (listener.local_addr()?, dir.path().display());
    say!("serving on http://{address}/, from {path}");
    // `serve` may be started before the collector, so this is no reason to end.
    if let Err(error) = CollectorState::read(&dir, Part::Status) {
        say!("warning: {error:#}");
    }
    let site = Arc::new(Site::new(config.dir, guard, exporter, config.timeout));
    let deadlines = Deadlines {
        answer: config.timeout,
        shutdown: Duration::ZERO,
    };
    serve(listener, deadlines, move |request| {
        let (site, (head, _body)) = (Arc::clone(&site), request.into_parts());
        async move { site.answer(head).await }
    })
}
