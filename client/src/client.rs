//! The handle that a program keeps.

use std::fmt;
use std::hash::RandomState;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use crate::builder::Config;
use crate::process::{self, Process, ProcessOwner};
use crate::scan::Listing;
use crate::sys::fork::PerProcess;
use crate::{Backend, BackendPool, Builder, Error, Labels, Recorder};

/// A client of one collector. Make one per process, and clone it freely.
///
/// It closes once all its clones and backends are dropped. Unlike [`close`](Self::close), that
/// does not wait: the client's thread sends what is left, and `exit` waits for it.
#[derive(Clone)]
pub struct Client(Sink);

/// Closes a client when it is dropped, and waits as [`Client::close`] does. It comes from
/// [`Client::close_on_drop`].
#[derive(Debug)]
#[must_use = "the client closes as soon as its guard is dropped"]
pub struct CloseGuard(Client);

impl Drop for CloseGuard {
    fn drop(&mut self) {
        self.0.close();
    }
}

/// Where a client's events go.
#[derive(Clone)]
pub(crate) enum Sink {
    Disabled,
    Memory(Recorder),
    Udp(Arc<ClientHandle>),
}

/// Held by clients alone, so that dropping the last one sends the batches even if backends remain.
pub(crate) struct ClientHandle(pub Arc<SharedClient>);

/// What clients and backends share. The client closes when the last of them drops it.
pub(crate) struct SharedClient {
    /// Gives each set of labels its key.
    pub hasher: RandomState,
    owner: PerProcess<ProcessOwner>,
    /// A copy of the process's flag, so that a child forked after `close` starts closed too.
    closed: AtomicBool,
}

/// What has become of a client's events in this process. Those that are neither sent nor
/// dropped are in a batch that has yet to leave.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Stats {
    /// Events reported.
    pub events: u64,
    /// Events that left, and are not known to have been refused. Only the collector's ledger
    /// knows whether they arrived.
    pub sent: u64,
    /// Events that could not be sent, or that were refused because no collector listened.
    pub dropped: u64,
    /// Events of which only the start of the text was sent.
    pub incomplete: u64,
    /// Datagrams that left.
    pub datagrams: u64,
}

impl SharedClient {
    pub fn process(&self) -> &Arc<Process> {
        let in_child = |parent: &ProcessOwner| parent.in_child(self.closed.load(Ordering::Relaxed));
        &self.owner.get(in_child).process
    }
}

impl Drop for ClientHandle {
    fn drop(&mut self) {
        self.try_flush();
    }
}

impl ClientHandle {
    fn try_flush(&self) {
        if let Some(owner) = self.0.owner.existing() {
            owner.process.senders.try_flush();
        }
    }
}

impl Client {
    /// The settings for a new client.
    pub fn builder() -> Builder {
        Builder::default()
    }

    /// A client that discards everything.
    pub fn disabled() -> Self {
        Self(Sink::Disabled)
    }

    /// A client that keeps its events in memory, for your tests.
    ///
    /// ```
    /// use cmdstat_client::{Client, Labels};
    ///
    /// let (client, recorder) = Client::in_memory();
    /// client.backend(Labels::new()).start("SELECT 1").fail("57014");
    /// assert_eq!(recorder.take()[0].error.as_deref(), Some("57014"));
    /// ```
    pub fn in_memory() -> (Self, Recorder) {
        let recorder = Recorder::new();
        (Self(Sink::Memory(recorder.clone())), recorder)
    }

    pub(crate) fn start(config: Config) -> Result<Self, Error> {
        let shared = SharedClient {
            hasher: RandomState::new(),
            owner: PerProcess::new(ProcessOwner::start(config)?),
            closed: AtomicBool::new(false),
        };
        Ok(Self(Sink::Udp(Arc::new(ClientHandle(Arc::new(shared))))))
    }

    fn process(&self) -> Option<&Arc<Process>> {
        match &self.0 {
            Sink::Udp(handle) => Some(handle.0.process()),
            _ => None,
        }
    }

    /// Opens a backend: one for each connection or worker.
    pub fn backend(&self, labels: Labels) -> Backend {
        let listing = match labels.unlisted {
            true => Listing::Never,
            false => Listing::Always,
        };
        Backend::new(&self.0, labels, listing)
    }

    /// Opens a pool of backends, for commands that have no connection or worker of their own.
    pub fn backend_pool(&self, labels: Labels) -> BackendPool {
        let is_listed = !labels.unlisted;
        BackendPool::new(Backend::new(&self.0, labels, Listing::Never), is_listed)
    }

    /// Sends what is due, and returns how soon to call again: within 250 ms. It does not block.
    /// Only a [threadless](Builder::threadless) client needs it.
    ///
    /// A host that has recorded and changed nothing since a call that returned 100 ms or more
    /// may sleep for up to a second instead.
    pub fn tick(&self) -> Duration {
        self.process()
            .map_or(process::TICK, |process| process.tick())
    }

    /// Sends every event so far. It waits while long commands are paced out or another thread
    /// holds a batch, and for ten seconds at most.
    pub fn flush(&self) {
        // A child that never used the client has nothing to send, and needs no thread.
        if let Sink::Udp(handle) = &self.0
            && let Some(owner) = handle.0.owner.existing()
        {
            owner.process.senders.flush();
        }
    }

    /// Sends the batches that no other thread holds at this instant, and waits for nothing.
    /// The next tick sends the rest.
    #[doc(hidden)]
    pub fn try_flush(&self) {
        if let Sink::Udp(handle) = &self.0 {
            handle.try_flush();
        }
    }

    /// Flushes, tells the collector that this client has ended, and stops its thread. Call it
    /// before the process exits if the client is never dropped. Later events are dropped.
    pub fn close(&self) {
        if let Sink::Udp(handle) = &self.0 {
            handle.0.closed.store(true, Ordering::Relaxed);
            handle
                .0
                .owner
                .existing()
                .inspect(|owner| owner.process.close());
        }
    }

    /// A guard that calls [`close`](Self::close) when it is dropped. Keep it in `main` if the
    /// client lives in a `static`, or in anything else that is never dropped.
    ///
    /// ```
    /// # use std::sync::LazyLock;
    /// # use cmdstat_client::Client;
    /// static CMDSTAT: LazyLock<Client> = LazyLock::new(Client::disabled);
    ///
    /// let _guard = CMDSTAT.close_on_drop();
    /// ```
    pub fn close_on_drop(&self) -> CloseGuard {
        CloseGuard(self.clone())
    }

    /// Looks up the collector's host name, and waits for the answer. If it fails, the last good
    /// address stays in use. A client with a thread does this by itself.
    pub fn resolve(&self) -> Result<(), Error> {
        self.process()
            .map_or(Ok(()), |process| process.endpoint.resolve())
    }

    /// Enters events in the ledger that the host had to drop before they reached the client.
    pub fn count_dropped(&self, events: u64) {
        if let Some(process) = self.process() {
            process.senders.count_dropped(events);
            process.senders.wakeup.schedule_tick();
        }
    }

    /// What has become of the events so far.
    pub fn stats(&self) -> Stats {
        match &self.0 {
            Sink::Disabled => Stats::default(),
            Sink::Memory(recorder) => {
                let total = recorder.total();
                Stats {
                    events: total,
                    sent: total,
                    ..Stats::default()
                }
            }
            Sink::Udp(handle) => handle.0.process().senders.stats(),
        }
    }
}

impl fmt::Debug for Client {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Client").finish_non_exhaustive()
    }
}
