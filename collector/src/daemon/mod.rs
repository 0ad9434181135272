//! The collector: starts its threads, and ends them in order.
//!
//! ```text
//! socket ─▶ receiver ──intervals──▶ writer ─▶ snapshot ─▶ checkpoint thread ─▶ checkpoint
//!            ▲  ▲ ▼                   └─────▶ history thread ─▶ open period, history.db
//!      control  long-texts thread
//!
//!           receiver ──events─────▶ the statement log's threads
//! ```

pub mod aggregate;
pub mod control;
pub mod fuzz;
mod handover;
pub mod log;
mod receive;
pub mod record;
pub mod replay;
mod write;

use std::net::SocketAddr;
use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::{Arc, Mutex, mpsc};
use std::thread;
use std::time::Duration;

use anyhow::{Context, anyhow, bail};
use cmdstat_protocol::Key;
use cmdstat_protocol::snapshot::Collector;
use sd_notify::NotifyState;

pub use self::receive::DrainMode;

use self::log::Log;
use self::receive::{Channels, Intake, Receiver, Socket, Wakers};
use self::record::{Feed, Recorder};
use self::write::Writer;
use crate::model::{LiveTable, Registry};
use crate::store::dir::Dir;
use crate::store::snapshot::Snapshot;
use crate::store::{Lock, Store, history, literals};
use crate::sys::clock::Now;
use crate::sys::message::{self, say};

/// How long an exiting collector waits for its disk.
const LAST_WRITE: Duration = Duration::from_secs(30);

/// What the operator chose. `docs/reference/collector.md` describes each.
pub struct Config {
    pub listen: SocketAddr,
    pub recv_buffer: u64,
    pub drain: DrainMode,
    pub key_files: Vec<PathBuf>,
    /// Allow an address beyond loopback without a key.
    pub insecure: bool,
    /// `None` for the default directory, and for the snapshot's default place.
    pub dir: Option<PathBuf>,
    pub snapshot: Option<PathBuf>,
    pub file_mode: u32,
    pub checkpoint_interval: Duration,
    pub aggregation: aggregate::Settings,
    /// `None` if history is off.
    pub history: Option<history::Settings>,
    pub log: log::Settings,
}

/// Runs until a signal says to stop.
pub fn run(config: Config) -> anyhow::Result<ExitCode> {
    const NO_THREAD: &str = "cannot start a thread";
    let is_loopback = config.listen.ip().to_canonical().is_loopback();
    if config.key_files.is_empty() && !config.insecure && !is_loopback {
        bail!(
            "refusing to listen on {} without a key, since anyone on the network could read and forge commands; give --key-file (`cmdstat keygen` makes a key), or --insecure",
            config.listen
        );
    }
    let keys = read_keys(&config.key_files)?;
    let wakers = Wakers::new().context("cannot watch for signals")?;
    let (named, settings) = (config.dir.as_deref(), config.aggregation);
    let dir = Dir::for_collector(named);
    let lock = Lock::take(&dir, config.file_mode)?;
    // Taken before the port opens, so that no sender heard can have begun unseen in between.
    let started = Now::read();
    let socket = Socket::bind(config.listen, config.recv_buffer)?;
    let mut store = Store::for_collector(named, config.snapshot.as_deref(), config.file_mode)?;
    store.lock_id = Arc::new(Mutex::new(lock.id()));
    let mut log = Log::start(&config.log, settings.keep_literals, config.file_mode)?;

    let Snapshot {
        mut status,
        mut groups,
    } = write::resume(&store, &lock, started.wall)?;
    literals::at_start(
        &store,
        status.collector.keep_literals,
        settings.keep_literals,
    );
    if !settings.keep_literals {
        groups.drop_literals();
    }
    describe(&mut status.collector, &config, &socket, started.wall);
    status.collector.logs = log.as_mut().map(Log::destinations).unwrap_or_default();
    let registry = Arc::new(Registry::default());
    let aggregator = aggregate::Aggregator::new(settings, Arc::clone(&registry), started.monotonic);
    let intake = Intake::new(&status, settings, aggregator, keys, log, wakers.wake());
    let intake = intake.context(NO_THREAD)?;
    status.ledger = intake.ledger();

    let (to_writer, handovers) = mpsc::channel();
    let (give_turn, turns) = mpsc::channel();
    let (ask_reset, resets) = mpsc::channel();
    let (writer_ended, last_write) = mpsc::channel();
    give_turn.send(())?;
    let control = control::serve(&dir, ask_reset, wakers.wake())?;
    let recorder = (config.history).map(|history| Recorder::start(history, store.clone(), &status));
    let history = (recorder.transpose()?.map(Feed::start).transpose()).context(NO_THREAD)?;
    let table = LiveTable::resume(groups, settings.limits, registry);
    let checkpoint_every = config.checkpoint_interval.as_nanos() as u64;
    let writer = Writer::start(
        (status, table),
        (store, lock, control),
        checkpoint_every,
        history,
    )?;
    let write = move || drop(writer_ended.send(writer.run(handovers, give_turn)));
    (thread::Builder::new().name("writer".into()).spawn(write)).context(NO_THREAD)?;

    socket.shortfall().inspect(|warning| say!("{warning}"));
    say!(
        "listening on {}, directory {}",
        socket.address,
        dir.path().display()
    );
    let _ = sd_notify::notify(&[NotifyState::Ready]);

    let messages = message::Detached::start().context(NO_THREAD)?;
    let channels = Channels {
        to_writer,
        turns,
        resets,
    };
    let receiver = Receiver::new(
        socket,
        config.drain,
        intake,
        wakers,
        channels,
        config.key_files,
    );
    let received = receiver.run().context("cannot receive");

    let _ = sd_notify::notify(&[NotifyState::Stopping]);
    let written = (last_write.recv_timeout(LAST_WRITE))
        .unwrap_or_else(|_| Err(anyhow!("the last snapshot could not be written in time")));
    let outcome = received.and(written).inspect_err(|error| say!("{error:#}"));
    messages.finish();
    Ok(ExitCode::from(u8::from(outcome.is_err())))
}

fn read_keys(files: &[PathBuf]) -> anyhow::Result<Vec<Key>> {
    let mut keys = Vec::new();
    for file in files {
        keys.extend(Key::all_from_file(file)?);
    }
    Ok(keys)
}

fn describe(collector: &mut Collector, config: &Config, socket: &Socket, started_ns: u64) {
    collector.version = env!("CARGO_PKG_VERSION").into();
    collector.pid = std::process::id();
    collector.listen = socket.address.to_string();
    collector.drain = config.drain.name().into();
    collector.keyed = !config.key_files.is_empty();
    collector.keep_literals = config.aggregation.keep_literals;
    (collector.recv_buffer_asked, collector.recv_buffer) = (socket.asked, socket.granted);
    collector.max_commands = config.aggregation.limits.groups as u64;
    collector.max_bytes = config.aggregation.limits.bytes as u64;
    let named_keys = config.aggregation.tag_keys.named();
    collector.tag_keys = named_keys.map(|tag| tag.name().into()).collect();
    collector.started_ns = started_ns;
    collector.stopped = false;
}
