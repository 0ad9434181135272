//! The collector's address. A host name is never looked up on a backend's thread.

use std::io;
use std::net::{SocketAddr, ToSocketAddrs};
use std::sync::atomic::{AtomicBool, AtomicI64, AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, PoisonError, RwLock, mpsc};
use std::time::Duration;

use crate::Error;
use crate::builder::Config;
use crate::sys::clock::{self, SECOND};
use crate::sys::thread;

/// How long start-up waits for the first look-up.
const FIRST_LOOKUP_TIMEOUT: Duration = Duration::from_secs(2);
/// How often a host name is looked up again.
const LOOKUP_EVERY: i64 = 30 * SECOND;
/// How often it is looked up while datagrams are not getting through.
const RETRY_EVERY: i64 = 2 * SECOND;
/// The default size of a datagram to loopback. Systems other than Linux allow less by default:
/// macOS allows 9,216 bytes.
const LOOPBACK_DATAGRAM: usize = if cfg!(target_os = "linux") {
    65_000
} else {
    8192
};
/// The default size to any other address. It leaves room for IPv6 and a tunnel in an MTU of 1,500.
const NETWORK_DATAGRAM: usize = 1400;

#[derive(Debug)]
pub(crate) enum Target {
    Address(SocketAddr),
    Name(String, u16),
}

impl Target {
    pub fn parse(text: &str) -> Option<Self> {
        let text = text.trim();
        if let Ok(address) = text.parse::<SocketAddr>() {
            return (address.port() != 0).then_some(Self::Address(address));
        }
        let (host, port) = text.rsplit_once(':')?;
        let port = port.parse().ok().filter(|&port| port != 0)?;
        let in_name = |c: char| c.is_ascii_alphanumeric() || "-._".contains(c);
        (!host.is_empty() && host.chars().all(in_name)).then(|| Self::Name(host.into(), port))
    }
}

/// An address that any thread can read without waiting, also in a child that was forked in the
/// middle of a write: a write goes to the copy that is not current, and then makes it current.
struct SharedAddress {
    copies: [RwLock<Option<SocketAddr>>; 2],
    current: AtomicUsize,
    /// Lets one look-up write at a time.
    writing: Mutex<()>,
}

impl SharedAddress {
    fn new(address: Option<SocketAddr>) -> Self {
        Self {
            copies: [RwLock::new(address), RwLock::new(None)],
            current: AtomicUsize::new(0),
            writing: Mutex::new(()),
        }
    }

    fn get(&self) -> Option<SocketAddr> {
        loop {
            // This fails only if a whole write has come between the load and the read.
            if let Ok(address) = self.copies[self.current.load(Ordering::Acquire)].try_read() {
                return *address;
            }
        }
    }

    fn set(&self, address: SocketAddr) {
        let _writing = self.writing.lock().unwrap_or_else(PoisonError::into_inner);
        let spare = self.current.load(Ordering::Relaxed) ^ 1;
        *(self.copies[spare].write()).unwrap_or_else(PoisonError::into_inner) = Some(address);
        self.current.store(spare, Ordering::Release);
    }
}

pub(crate) struct Endpoint {
    pub config: Arc<Config>,
    pub pid: u32,
    /// The last good address.
    address: SharedAddress,
    /// When the last look-up ended; `i64::MAX` while one runs.
    looked_up: AtomicI64,
    /// A send has failed since the last look-up began.
    failing: AtomicBool,
}

impl Endpoint {
    fn new(config: Arc<Config>, known: Option<SocketAddr>) -> Arc<Self> {
        let address = match config.target {
            Target::Address(address) => Some(address),
            Target::Name(..) => known,
        };
        Arc::new(Self {
            config,
            pid: std::process::id(),
            address: SharedAddress::new(address),
            looked_up: AtomicI64::new(address.map_or(i64::MIN, |_| clock::monotonic())),
            failing: AtomicBool::new(false),
        })
    }

    pub fn start(config: Config) -> Arc<Self> {
        let endpoint = Self::new(Arc::new(config), None);
        if endpoint.config.threadless {
            // Its failure shows in the client's stats, and again when the host calls `resolve`.
            let _ = endpoint.resolve();
        } else if let Some(done) = endpoint.refresh() {
            let _ = done.recv_timeout(FIRST_LOOKUP_TIMEOUT);
        }
        endpoint
    }

    pub fn in_child(&self) -> Arc<Self> {
        Self::new(Arc::clone(&self.config), self.address())
    }

    pub fn address(&self) -> Option<SocketAddr> {
        self.address.get()
    }

    pub fn max_datagram(&self) -> usize {
        let local =
            |to: SocketAddr| to.ip().to_canonical().is_loopback() || to.ip().is_unspecified();
        let default = match self.address().is_some_and(local) {
            true => LOOPBACK_DATAGRAM,
            false => NETWORK_DATAGRAM,
        };
        self.config.max_datagram.unwrap_or(default)
    }

    /// Notes that a send failed, so that the host name is looked up again sooner.
    pub fn note_failure(&self) {
        self.failing.store(true, Ordering::Relaxed);
    }

    pub fn resolve(&self) -> Result<(), Error> {
        let Target::Name(host, port) = &self.config.target else {
            return Ok(());
        };
        let failed = |error| Error::Resolve(host.clone(), error);
        let found = (host.as_str(), *port).to_socket_addrs().map_err(failed)?;
        // Stay with the address in use while it is listed, so that one collector gets all of a
        // client's events. Otherwise prefer IPv4: `localhost` must find a default collector.
        let current = self.address();
        let best = found.min_by_key(|&address| (Some(address) != current, address.is_ipv6()));
        let best = best.ok_or_else(|| failed(io::ErrorKind::NotFound.into()))?;
        self.address.set(best);
        Ok(())
    }

    /// When the host name is next to be looked up.
    pub fn next_lookup(&self) -> i64 {
        if matches!(self.config.target, Target::Address(_)) {
            return i64::MAX;
        }
        let failing = self.failing.load(Ordering::Relaxed) || self.address().is_none();
        let every = if failing { RETRY_EVERY } else { LOOKUP_EVERY };
        self.looked_up.load(Ordering::Relaxed).saturating_add(every)
    }

    /// Starts a look-up if one is due, on a thread of its own, since it may hang for longer than
    /// a batch can wait. Returns a channel that disconnects when it ends.
    pub fn refresh(self: &Arc<Self>) -> Option<mpsc::Receiver<()>> {
        if clock::monotonic() < self.next_lookup() {
            return None;
        }
        self.looked_up.store(i64::MAX, Ordering::Relaxed);
        self.failing.store(false, Ordering::Relaxed);
        let (running, done) = mpsc::channel();
        let endpoint = Arc::clone(self);
        let started = thread::spawn(c"cmdstat-lookup", move || {
            let _ = endpoint.resolve();
            endpoint
                .looked_up
                .store(clock::monotonic(), Ordering::Relaxed);
            drop(running);
        });
        if started.is_err() {
            self.looked_up.store(clock::monotonic(), Ordering::Relaxed);
        }
        started.ok().map(|()| done)
    }
}
