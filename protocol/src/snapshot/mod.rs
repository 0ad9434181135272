//! Reads what a collector has gathered.
//!
//! ```no_run
//! use cmdstat_protocol::snapshot::Snapshot;
//!
//! let snapshot = Snapshot::open("/var/lib/cmdstat")?;
//! for group in &snapshot.groups {
//!     let p99_ms = group.stats.percentile_ns(99.0) / 1e6;
//!     println!("{} calls, p99 {p99_ms:.2} ms: {:?}", group.stats.calls, group.command);
//! }
//! println!("{} events lost", snapshot.ledger.total.lost());
//! # Ok::<(), cmdstat_protocol::snapshot::Error>(())
//! ```
//!
//! Fields that end in `_ns` are nanoseconds; points in time count from 1970, in UTC.
//! Every text came from a backend, so escape it for the place where you print it.

#[doc(hidden)]
pub mod codec;
mod collector;
mod file;
mod histogram;
mod incidents;
mod layout;
mod ledger;
mod stats;

use std::sync::Arc;

pub use collector::{Cause, Collector, Health, LogDestination, Outage};
#[doc(hidden)]
pub use file::Envelope;
pub use file::{Error, VERSION};
pub use histogram::{Bucket, Histogram};
#[doc(hidden)]
pub use incidents::{Episode, Incidents, Spell, Victim};
pub use ledger::{Counts, Ledger, Sender, SenderState};
#[doc(hidden)]
pub use ledger::{Stream, Tombstone};
pub use stats::{Run, Stats};
#[doc(hidden)]
pub use stats::{add_named, stddev_ns};

use crate::State;

/// Everything that a collector knew at one instant.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Snapshot {
    /// Who wrote it, and when.
    pub collector: Collector,
    /// What the collector refused or had no room for.
    pub health: Health,
    /// Events sent, counted and lost.
    pub ledger: Ledger,
    /// The groups, in no order.
    pub groups: Vec<Group>,
    /// Top-level events that no group holds any more.
    pub other: Stats,
    /// The same for nested events.
    pub other_nested: Stats,
    /// What each backend was doing.
    pub backends: Vec<Backend>,
}

impl Snapshot {
    /// All events counted, nested ones too.
    pub fn calls(&self) -> u64 {
        let groups = self.groups.iter().map(|group| &group.stats);
        let all = groups.chain([&self.other, &self.other_nested]);
        all.fold(0, |sum, stats| sum.saturating_add(stats.calls))
    }

    /// The time of all top-level events. That of nested ones is part of it already.
    pub fn total_ns(&self) -> u128 {
        let top_level = self.groups.iter().filter(|group| !group.nested);
        top_level.fold(self.other.total_ns, |sum, group| {
            sum.saturating_add(group.stats.total_ns)
        })
    }
}

/// All events with one normalised text, service, database and user.
///
/// A label is `(other)` in a group that holds those of the command's rare values of that label
/// for which the collector had no room.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Group {
    /// The figures, which cover the time since `stats.first_seen_ns`.
    pub stats: Stats,
    /// XXH3-64 of the whole normalised text.
    pub fingerprint: u64,
    /// The version of the normaliser that made the text.
    pub normalizer: u16,
    /// The normalised text.
    pub command: Arc<str>,
    /// `command` is the first 64 KiB of a longer text.
    pub cut: bool,
    /// These commands ran inside others.
    pub nested: bool,
    /// Only the start of these commands reached the collector.
    pub incomplete: bool,
    /// The service label.
    pub service: Arc<str>,
    /// The database label.
    pub database: Arc<str>,
    /// The user label.
    pub user: Arc<str>,
    /// The host's own id for the command, as last reported.
    pub query_id: Option<u64>,
}

/// A connection or worker, and what it was doing.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Backend {
    /// The [`Sender::id`] of the stream that reports it.
    pub sender: [u8; 16],
    /// Its number within that sender.
    pub id: u64,
    /// Its process.
    pub pid: u32,
    /// The service label.
    pub service: Arc<str>,
    /// The database label.
    pub database: Arc<str>,
    /// The user label.
    pub user: Arc<str>,
    /// The application label.
    pub application: Arc<str>,
    /// Its state.
    pub state: State,
    /// The normalised command that it runs, or ran last in its transaction; empty when idle.
    pub command: Arc<str>,
    /// The fingerprint of the group that `command` will be counted in; 0 if that is not known.
    pub fingerprint: u64,
    /// How long the command had run when the snapshot was taken; 0 unless active.
    pub running_ns: u64,
    /// The command was seen to last, so `running_ns` goes on growing until a snapshot says
    /// otherwise. If not, it was only caught in passing and has most likely ended.
    pub lasting: bool,
    /// How long its transaction had been open then.
    pub transaction_ns: Option<u64>,
    /// What it waits for; empty if nothing.
    pub wait: Arc<str>,
    /// Only the start of its command was reported.
    pub cut: bool,
    /// Its transaction has failed, and awaits a rollback.
    pub aborted: bool,
    /// How long it had waited when the snapshot was taken; 0 if that is not known.
    pub waiting_ns: u64,
    /// What it is, unless it serves a client, as in `autovacuum worker`.
    pub kind: Arc<str>,
    /// The address of its client; empty if that is not known.
    pub client: Arc<str>,
    /// The pids of the backends of the same sender that it waits for. 0 is a prepared transaction.
    pub blocked_by: Vec<u32>,
}
