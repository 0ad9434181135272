//! Backends that are lent to commands which have none of their own.

use std::fmt;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::{Arc, OnceLock};

use crate::scan::Listing;
use crate::{Backend, Command, Event, OwnedTimer};

/// The most commands of one pool that are in the activity view at once.
const MAX_MEMBERS: usize = 1024;
const WORD_BITS: usize = u64::BITS as usize;

/// Times any number of commands at once, from any thread or task, where there is no connection
/// to open a [`Backend`] for. It comes from [`Client::backend_pool`](crate::Client::backend_pool).
/// Keep one for each set of labels, and clone it freely.
///
/// ```
/// # use cmdstat_client::{Client, Labels};
/// # let client = Client::disabled();
/// let pool = client.backend_pool(Labels::new().service("shop"));
/// let (first, second) = (pool.start("SELECT 1"), pool.start("SELECT 2"));
/// second.finish(1);
/// first.fail("57014");
/// ```
///
/// Each running command borrows a backend, which is in the activity view only for that time.
#[derive(Clone)]
pub struct BackendPool(Arc<Members>);

struct Members {
    /// Reports the commands that have no member, and is never in the activity view.
    unlisted: Backend,
    /// A bit for each member, set while it is lent.
    lent: [AtomicU64; MAX_MEMBERS / WORD_BITS],
    /// Only the thread that has just set a member's bit opens it, so none waits on these locks.
    backends: Box<[OnceLock<Box<Backend>>]>,
    overflow: AtomicU64,
}

/// The use of a member, or of the unlisted backend, until this is dropped.
pub(crate) struct Lease {
    members: Arc<Members>,
    index: Option<usize>,
}

impl BackendPool {
    pub(crate) fn new(unlisted: Backend, is_listed: bool) -> Self {
        let len = if is_listed { MAX_MEMBERS } else { 0 };
        Self(Arc::new(Members {
            unlisted,
            lent: Default::default(),
            backends: (0..len).map(|_| OnceLock::new()).collect(),
            overflow: AtomicU64::new(0),
        }))
    }

    /// Starts to time a command, which shows in the activity view while it runs.
    pub fn start<'a>(&self, command: impl Into<Command<'a>>) -> OwnedTimer {
        self.start_tagged(command, &[])
    }

    /// Like [`start`](Self::start), with [tags](Event::tags) for the command's event and samples.
    pub fn start_tagged<'a>(
        &self,
        command: impl Into<Command<'a>>,
        tags: &[(&str, &str)],
    ) -> OwnedTimer {
        let lease = Lease {
            index: self.0.lend(),
            members: Arc::clone(&self.0),
        };
        OwnedTimer::on_lease(lease, command.into(), tags)
    }

    /// Reports a command that has been timed already.
    #[inline]
    pub fn record(&self, event: Event<'_>) {
        self.0.unlisted.record(event);
    }

    /// How many commands have started while 1,024 others ran. They are counted like the rest,
    /// but are neither in the activity view nor sampled.
    pub fn overflow(&self) -> u64 {
        self.0.overflow.load(Relaxed)
    }
}

impl Members {
    /// Takes the first free member, so that no more are opened than ever ran at once.
    fn lend(&self) -> Option<usize> {
        if self.backends.is_empty() {
            return None;
        }
        let claim = |(position, word): (usize, &AtomicU64)| {
            // The bits that were seen set add up, so a word takes a bounded number of tries.
            let mut taken = word.load(Relaxed);
            while taken != u64::MAX {
                let bit = taken.trailing_ones() as usize;
                let before = word.fetch_or(1 << bit, Acquire);
                if before & (1 << bit) == 0 {
                    return Some(position * WORD_BITS + bit);
                }
                taken |= before;
            }
            None
        };
        let Some(index) = self.lent.iter().enumerate().find_map(claim) else {
            self.overflow.fetch_add(1, Relaxed);
            return None;
        };
        self.backends[index].get_or_init(|| Box::new(self.unlisted.sibling(Listing::WhileActive)));
        Some(index)
    }
}

impl Lease {
    pub fn backend(&self) -> &Backend {
        let member = (self.index).and_then(|index| self.members.backends[index].get());
        member.map_or(&self.members.unlisted, Box::as_ref)
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        if let Some(index) = self.index {
            self.members.lent[index / WORD_BITS].fetch_and(!(1 << (index % WORD_BITS)), Release);
        }
    }
}

impl fmt::Debug for BackendPool {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("BackendPool").finish_non_exhaustive()
    }
}
