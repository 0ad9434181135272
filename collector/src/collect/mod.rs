//! `cmdstat collect`: starts the threads, and ends them in order.
//!
//! ```text
//! socket ─▶ receiver ──deltas──▶ writer ─▶ snapshot ─▶ checkpoint thread ─▶ checkpoint
//!            ▲  ▲ ▼   ◀─spares──   └───▶ history thread ─▶ history.db
//!      control  long-texts thread
//!
//!           receiver ──batches─▶ the statement log's threads
//! ```

mod config;
mod flags;

use std::process::ExitCode;
use std::sync::{Arc, Mutex, mpsc};
use std::thread;
use std::time::Duration;

use anyhow::{Context, anyhow};
use clap::ValueEnum;
use cmdstat_protocol::snapshot::Collector;
use sd_notify::NotifyState;

pub use flags::Args;

use crate::aggregate::{Delta, Table, Texts};
use crate::history::record::{Feed, Recorder};
use crate::log::Log;
use crate::message::{self, say};
use crate::receive::{Channels, Intake, Receiver, Socket, Wakers};
use crate::sys::clock::Now;
use crate::write::{self, Lock, Writer};
use crate::{control, literals};

/// How long an exiting collector waits for its disk.
const LAST_WRITE: Duration = Duration::from_secs(30);

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    let args = match &args.config {
        Some(path) => config::with_file(path)?,
        None => args,
    };
    let keys = args.keys()?;
    let wakers = Wakers::new().context("cannot watch for signals")?;
    let dir = args.dir.for_collector();
    let lock = Lock::take(&dir, args.file_mode)?;
    // Taken before the port opens, so that no sender heard can have begun unseen in between.
    let started_ns = Now::read().wall;
    let socket = Socket::bind(args.listen, args.recv_buffer)?;
    let mut store = args.store()?;
    store.lock_id = Arc::new(Mutex::new(lock.id()));
    let mut log = Log::start(&args.log, args.keep_literals, args.file_mode)?;
    let mut stored = write::resume(&store, &lock, started_ns)?;
    literals::at_start(&store, stored.collector.keep_literals, args.keep_literals);
    describe(&mut stored.collector, &args, &socket, started_ns);
    stored.collector.logs = log.as_mut().map(Log::destinations).unwrap_or_default();

    let (settings, texts) = (args.settings(), Arc::new(Texts::default()));
    let mut intake = Intake::new(&stored, settings, Arc::clone(&texts), keys, wakers.wake())
        .context("cannot start a thread")?;
    *intake.log() = log;
    stored.ledger = intake.ledger();
    let (to_writer, inbox) = mpsc::channel();
    let (give_back, spares) = mpsc::channel();
    let (ask_reset, resets) = mpsc::channel();
    let (writer_ended, last_write) = mpsc::channel();
    give_back.send(Delta::default())?;
    let control = control::serve(&dir, ask_reset, wakers.wake())?;
    let recorder = (args.history.settings(&settings))
        .map(|history| Recorder::start(history, store.clone(), &stored))
        .transpose()?;
    let history = (recorder.map(Feed::start).transpose()).context("cannot start a thread")?;
    let table = Table::resume(stored, settings, texts);
    let writer = Writer::start(
        table,
        store,
        lock,
        control,
        args.checkpoint_interval.as_nanos() as u64,
        history,
    )?;
    let write = move || drop(writer_ended.send(writer.run(inbox, give_back)));
    (thread::Builder::new().name("writer".into()).spawn(write)).context("cannot start a thread")?;

    socket.shortfall().inspect(|warning| say!("{warning}"));
    say!(
        "listening on {}, directory {}",
        socket.address,
        dir.path().display()
    );
    let _ = sd_notify::notify(&[NotifyState::Ready]);

    let messages = message::Detached::start().context("cannot start a thread")?;
    let key_files = args.key_file.clone();
    let reload = move |intake: &mut Intake| match flags::read_keys(&key_files) {
        Ok(keys) if keys.is_empty() => {}
        Ok(keys) => {
            say!("keys in use: {}", keys.len());
            intake.keys = keys;
        }
        Err(error) => say!("{error}; the keys stay as they were"),
    };
    let receiver = Receiver {
        socket,
        mode: args.drain,
        intake,
        wakers,
        channels: Channels {
            to_writer,
            spares,
            resets,
        },
        reload: Box::new(reload),
    };
    let received = receiver.run().context("cannot receive");

    let _ = sd_notify::notify(&[NotifyState::Stopping]);
    let written = (last_write.recv_timeout(LAST_WRITE))
        .unwrap_or_else(|_| Err(anyhow!("the last snapshot could not be written in time")));
    let code = received.and(written).map_or_else(
        |error| {
            say!("{error:#}");
            ExitCode::FAILURE
        },
        |()| ExitCode::SUCCESS,
    );
    messages.finish();
    Ok(code)
}

fn describe(collector: &mut Collector, args: &Args, socket: &Socket, started_ns: u64) {
    let drain = args.drain.to_possible_value();
    collector.version = env!("CARGO_PKG_VERSION").into();
    collector.pid = std::process::id();
    collector.listen = socket.address.to_string();
    collector.drain = drain.map(|it| it.get_name().into()).unwrap_or_default();
    collector.keyed = !args.key_file.is_empty();
    collector.keep_literals = args.keep_literals;
    (collector.recv_buffer_asked, collector.recv_buffer) = (socket.asked, socket.granted);
    collector.max_commands = args.max_commands.into();
    collector.max_bytes = args.settings().max_bytes as u64;
    collector.started_ns = started_ns;
    collector.stopped = false;
}
