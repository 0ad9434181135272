//! What backends did that is worth looking back on.

use std::sync::Arc;

use super::Backend;

/// The latest episodes and spells, oldest first.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Incidents {
    /// Who blocked whom.
    pub episodes: Vec<Episode>,
    /// Long commands and transactions, and the backends of those episodes.
    pub spells: Vec<Spell>,
}

/// A stretch of time in which one backend, itself not blocked, kept others waiting.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Episode {
    /// Tells it from the collector's other episodes.
    pub id: u64,
    /// When the first of them began to wait.
    pub since_ns: u64,
    /// When one was last seen to wait.
    pub until_ns: u64,
    /// It had not ended when the snapshot was taken.
    pub ongoing: bool,
    /// The root blocker as it was last seen in the transaction that blocked.
    pub blocker: Backend,
    /// How many backends waited for it, directly or behind others.
    pub blocked: u64,
    /// The sum of their waits.
    pub blocked_ns: u64,
    /// The first 16 of their commands.
    pub victims: Vec<Victim>,
}

/// The backends of one application that were blocked in one command.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Victim {
    /// The command's fingerprint, or 0.
    pub fingerprint: u64,
    /// The start of its normalised text.
    pub command: Arc<str>,
    /// The application label.
    pub application: Arc<str>,
    /// What the first of them waited for.
    pub wait: Arc<str>,
    /// They waited for the root blocker itself, and not only behind others.
    pub direct: bool,
    /// The first 16 of their processes.
    pub pids: Vec<u32>,
    /// The sum of their waits.
    pub blocked_ns: u64,
}

/// A stretch of time that one backend spent in one state.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Spell {
    /// Tells it from the collector's other spells.
    pub id: u64,
    /// When it began.
    pub since_ns: u64,
    /// When the backend was last seen so.
    pub until_ns: u64,
    /// It had not ended when the snapshot was taken.
    pub ongoing: bool,
    /// With its ages as of `until_ns`.
    pub backend: Backend,
}
