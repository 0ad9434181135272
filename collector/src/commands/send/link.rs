//! The way to the collector: a client whose every send is paced.

use std::net::{SocketAddr, ToSocketAddrs};
use std::path::Path;
use std::sync::Mutex;
use std::time::{Duration, Instant};
use std::{io, thread};

use anyhow::Context;
use cmdstat_client::{Backend, Client, DEFAULT_ADDRESS, Error, Event, Key, Labels, Stats};
use signal_hook::consts::{SIGINT, SIGTERM};
use signal_hook::iterator::Signals;

use super::backlog::{self, Backlog};
use super::pace::RateLimiter;
use crate::model::Usage;
use crate::sys::message::say;

/// A stock receive buffer holds three of the client's usual datagrams, and a dozen of these.
const LOCAL_DATAGRAM: usize = 15_000;
/// The client queues the chunks of a text above 32 KiB.
const LONG: usize = 32 << 10;
/// While chunks are queued, the client asks for its next tick within a millisecond.
const CHUNK_TICK: Duration = Duration::from_millis(2);
/// The pace of chunks when nothing shows how the collector copes.
const BLIND_CHUNK_RATE: u64 = 12 << 20;
const LOOKUP_EVERY: Duration = Duration::from_secs(30);

/// Two threads that met in the client would become two senders in the ledger, so they take turns.
static CLIENT_LOCK: Mutex<()> = Mutex::new(());

fn with_client_lock<T>(work: impl FnOnce() -> T) -> T {
    let _guard = CLIENT_LOCK.lock();
    work()
}

pub struct Link {
    client: Client,
    /// The collector's address, if it is on this host and sends are paced.
    local: Option<SocketAddr>,
    pace: Option<RateLimiter>,
    /// Holds back ordinary events only at the default pace, and chunks at any but `--rate 0`.
    backlog: Option<Backlog>,
    follows_backlog: bool,
    /// Bytes recorded since the last look at the backlog.
    unchecked: usize,
}

impl Link {
    /// At SIGINT or SIGTERM it sends what it has been given, and ends the process.
    pub fn open(to: &str, key_file: Option<&Path>, rate: Option<u64>) -> anyhow::Result<Self> {
        let link = Self::open_without_signals(to, key_file, rate)?;
        close_at_signal(&link.client).context("cannot start a thread")?;
        Ok(link)
    }

    /// For a command that holds events of its own, and so handles the signals itself.
    pub fn open_without_signals(
        to: &str,
        key_file: Option<&Path>,
        rate: Option<u64>,
    ) -> anyhow::Result<Self> {
        let to = Some(to.trim()).filter(|to| !to.is_empty());
        let to = to.unwrap_or(DEFAULT_ADDRESS);
        let local = local_address(to)?;
        let paced = rate != Some(0);
        let backlog = local.filter(|_| paced).and_then(Backlog::of);

        // Without a thread of its own, the client sends chunks only when it is told to.
        let mut builder = Client::builder().address(to).threadless();
        if let Some(path) = key_file {
            builder = builder.key(Key::from_file(path)?);
        }
        if paced && local.is_some() && cfg!(target_os = "linux") {
            builder = builder.max_datagram(LOCAL_DATAGRAM);
        }
        if paced && backlog.is_none() {
            builder = builder.chunk_rate(BLIND_CHUNK_RATE);
        }
        let client = builder.build().map_err(|error| match error {
            Error::Address(_) => Usage(format!("--to: {error}")).into(),
            error => anyhow::Error::from(error),
        })?;
        spawn_ticker(&client, to).context("cannot start a thread")?;
        Ok(Self {
            client,
            local: local.filter(|_| paced),
            pace: match rate {
                None if backlog.is_some() => Some(RateLimiter::watched()),
                None => Some(RateLimiter::blind()),
                Some(0) => None,
                Some(rate) => Some(RateLimiter::fixed(rate)),
            },
            backlog,
            follows_backlog: rate.is_none(),
            unchecked: 0,
        })
    }

    pub fn backend(&self, labels: Labels) -> Backend {
        self.client.backend(labels)
    }

    /// False if the collector is on this host, and is not listening or has too much left to read.
    /// [`send`](Self::send) waits for room only so long, and not at all for an absent collector.
    pub fn has_room(&self) -> bool {
        self.local.is_none_or(backlog::has_room)
    }

    /// Records an event of about this many bytes, when its turn has come.
    pub fn send(&mut self, backend: &Backend, event: Event<'_>, bytes: usize) {
        if let Some(pace) = &mut self.pace {
            thread::sleep(pace.admit(bytes.min(LONG), Instant::now()));
        }
        self.unchecked += bytes;
        if self.follows_backlog && self.unchecked >= LOCAL_DATAGRAM {
            self.wait_for_room();
        }
        with_client_lock(|| backend.record(event));
        if bytes > LONG {
            self.send_chunks();
        }
    }

    /// Records a sample. They are few, and need no pacing.
    pub fn send_sample(&self, backend: &Backend, sample: Event<'_>, wait: &str) {
        with_client_lock(|| backend.record_sample(sample, wait));
    }

    /// Sends all that has been recorded.
    pub fn flush(&mut self) {
        self.wait_for_room();
        with_client_lock(|| self.client.flush());
    }

    fn wait_for_room(&mut self) {
        self.unchecked = 0;
        self.backlog.iter_mut().for_each(Backlog::wait_for_room);
    }

    /// Sends all of a long command before the next is read, so the client's queue never fills.
    fn send_chunks(&mut self) {
        loop {
            self.wait_for_room();
            match with_client_lock(|| self.client.tick()) {
                soon if soon <= CHUNK_TICK => thread::sleep(soon),
                _ => return self.client.flush(),
            }
        }
    }

    pub fn close(mut self) -> Stats {
        self.wait_for_room();
        self.client.close();
        self.client.stats()
    }
}

/// However the input ends, what was read is delivered.
impl Drop for Link {
    fn drop(&mut self) {
        self.client.close();
    }
}

/// The collector's address, if it is on this host.
fn local_address(to: &str) -> anyhow::Result<Option<SocketAddr>> {
    let found = match to.to_socket_addrs() {
        // A malformed address is left to the client, whose error gives the right form.
        Err(error) if error.kind() == io::ErrorKind::InvalidInput => return Ok(None),
        found => found.with_context(|| format!("cannot resolve {to}, so nothing was sent"))?,
    };
    // Of a name's addresses, the client too prefers IPv4.
    Ok(found.min_by_key(SocketAddr::is_ipv6).filter(|address| {
        address.ip().to_canonical().is_loopback() || address.ip().is_unspecified()
    }))
}

fn close_at_signal(client: &Client) -> io::Result<()> {
    let (mut signals, closer) = (Signals::new([SIGINT, SIGTERM])?, client.clone());
    thread::Builder::new().spawn(move || {
        for signal in signals.forever() {
            with_client_lock(|| closer.close());
            let _ = signal_hook::low_level::emulate_default_handler(signal);
        }
    })?;
    Ok(())
}

/// Looks after the client while the main thread waits for input.
fn spawn_ticker(client: &Client, to: &str) -> io::Result<()> {
    let (client, to) = (client.clone(), to.to_owned());
    let (mut looked_up, mut warned) = (Instant::now(), false);
    thread::Builder::new().spawn(move || {
        loop {
            let (soon, stats) = with_client_lock(|| (client.tick(), client.stats()));
            if !warned && stats.dropped > 0 {
                say!("warning: events are being dropped: no collector answers at {to}");
                warned = true;
            }
            if looked_up.elapsed() >= LOOKUP_EVERY {
                // If it fails, the last good address stays in use.
                let _ = client.resolve();
                looked_up = Instant::now();
            }
            // The main thread sends the chunks of long texts, so no faster tick is needed here.
            thread::sleep(soon.max(Duration::from_millis(100)));
        }
    })?;
    Ok(())
}
