//! From events to groups. The receiver adds events to a private [`Delta`], and the writer merges
//! each delta into the [`Table`]. They share only the registry of [`Texts`].

mod aggregator;
mod cache;
mod delta;
mod evict;
mod lexer;
mod pending;
mod recognizer;
mod table;
#[cfg(test)]
mod tests;
mod texts;

use std::sync::{Arc, LazyLock, mpsc};

use cmdstat_protocol::snapshot::{Backend, Group, Health, Ledger, LogDestination};

pub use aggregator::{Aggregator, Raw};
pub use delta::Delta;
pub use lexer::{Lexed, Lexer};
pub use table::{Table, Witness};
pub use texts::Texts;

use crate::normalize;
use crate::sys::clock::Now;

/// What the operator chose.
#[derive(Clone, Copy, Debug)]
pub struct Settings {
    /// The most groups in the table.
    pub max_commands: usize,
    /// The most bytes that they take.
    pub max_bytes: usize,
    /// Keep the raw text of each group's slowest run.
    pub keep_literals: bool,
    /// For the normaliser.
    pub grouping: normalize::Options,
}

/// What the receiver gives the writer.
pub struct Handover {
    /// The events since the last handover.
    pub delta: Delta,
    /// `None` if the delta was merely full.
    pub publish: Option<(Interval, Occasion)>,
}

/// The rest of the receiver's state, at the instant that a delta ended.
pub struct Interval {
    /// That instant.
    pub now: Now,
    /// Its counters, without the writer's.
    pub health: Health,
    /// `None` if unchanged.
    pub ledger: Option<Ledger>,
    /// `None` if unchanged.
    pub backends: Option<Vec<Backend>>,
    /// The destinations of the statement log.
    pub logs: Vec<LogDestination>,
}

/// Why a snapshot is due.
pub enum Occasion {
    /// Half a second has passed.
    Regular,
    /// The statistics began anew at this time, before the delta. Answer once that is on disk.
    Reset(u64, mpsc::Sender<Result<(), String>>),
    /// The collector is exiting.
    Last,
}

/// Tells groups apart in memory.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct GroupKey {
    fingerprint: u64,
    /// A [`scope`], with `nested` in its lowest bit.
    scope: u64,
}

impl GroupKey {
    /// The key of a group.
    pub fn of(group: &Group) -> Self {
        Self {
            fingerprint: group.fingerprint,
            scope: scope(&group.service, &group.database, &group.user) | u64::from(group.nested),
        }
    }
}

/// Stands for a service, database and user. The seed is secret, so none can be made to collide.
fn scope(service: &str, database: &str, user: &str) -> u64 {
    static HASHER: LazyLock<ahash::RandomState> = LazyLock::new(ahash::RandomState::new);
    HASHER.hash_one((service, database, user)) & !1
}

/// A label as it is stored.
pub fn lossy(bytes: &[u8]) -> Arc<str> {
    match bytes {
        [] => Arc::default(),
        _ => String::from_utf8_lossy(bytes).into(),
    }
}

/// Lets time pass for a backend that nothing new was heard of.
pub fn grow(backend: &mut Backend, passed_ns: u64) {
    if backend.lasting {
        backend.running_ns = backend.running_ns.saturating_add(passed_ns);
    }
    backend.transaction_ns = backend
        .transaction_ns
        .map(|age| age.saturating_add(passed_ns));
}

/// The bytes that a group takes beside its text, with its entries in an index.
pub fn size_without_text(group: &Group) -> usize {
    let labels = group.service.len() + group.database.len() + group.user.len();
    size_of::<Group>() + 128 + labels + group.stats.heap_size()
}
