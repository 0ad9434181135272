//! A backend's state, for hosts that track it themselves.

use std::time::Duration;

use cmdstat_protocol::State;
use cmdstat_protocol::datagram::MAX_BLOCKERS;

use crate::Command;

/// What a backend is doing, for [`Backend::set_activity`](crate::Backend::set_activity).
///
/// ```
/// # use std::time::Duration;
/// # use cmdstat_client::{Activity, Client, Labels, State};
/// # let backend = Client::disabled().backend(Labels::new());
/// backend.set_activity(
///     Activity::new(State::Active)
///         .command("LOCK TABLE orders")
///         .running_for(Duration::from_secs(2))
///         .waiting_for("Lock:relation"),
/// );
/// ```
#[derive(Clone, Copy, Debug)]
#[must_use = "pass it to `Backend::set_activity`"]
pub struct Activity<'a> {
    pub(crate) state: State,
    pub(crate) command: Command<'a>,
    pub(crate) cut: bool,
    pub(crate) running: Duration,
    pub(crate) transaction: Option<Duration>,
    pub(crate) wait: &'a str,
    pub(crate) waiting: Option<Duration>,
    pub(crate) aborted: bool,
    pub(crate) kind: &'a str,
    pub(crate) client: &'a str,
    pub(crate) blocked_by: &'a [u32],
}

impl<'a> Activity<'a> {
    /// A state that began just now.
    pub fn new(state: State) -> Self {
        Self {
            state,
            command: Command::default(),
            cut: false,
            running: Duration::ZERO,
            transaction: (state == State::IdleInTransaction).then_some(Duration::ZERO),
            wait: "",
            waiting: None,
            aborted: false,
            kind: "",
            client: "",
            blocked_by: &[],
        }
    }

    /// The command that it runs, or ran last. Give one for an idle backend only if that is worth
    /// showing, as when it blocks others.
    pub fn command(self, command: impl Into<Command<'a>>) -> Self {
        let command = command.into();
        Self { command, ..self }
    }

    /// Whether the host has only the start of the command.
    pub fn cut(self, cut: bool) -> Self {
        Self { cut, ..self }
    }

    /// How long the command has run so far.
    pub fn running_for(self, running: Duration) -> Self {
        Self { running, ..self }
    }

    /// How long its transaction has been open so far.
    pub fn in_transaction_for(mut self, age: Duration) -> Self {
        self.transaction = Some(age);
        self
    }

    /// What it waits for, in up to 64 bytes.
    pub fn waiting_for(self, wait: &'a str) -> Self {
        Self { wait, ..self }
    }

    /// How long it has waited so far. Without this, a wait counts from when it was first reported.
    pub fn waiting(mut self, age: Duration) -> Self {
        self.waiting = Some(age);
        self
    }

    /// The pids of the backends of this client that it waits for. The first 32 count.
    pub fn blocked_by(self, pids: &'a [u32]) -> Self {
        let blocked_by = &pids[..pids.len().min(MAX_BLOCKERS)];
        Self { blocked_by, ..self }
    }

    /// Whether its transaction has failed, and awaits a rollback.
    pub fn aborted(self, aborted: bool) -> Self {
        Self { aborted, ..self }
    }

    /// What it is, unless it serves a client, as in `autovacuum worker`; up to 64 bytes.
    pub fn kind(self, kind: &'a str) -> Self {
        Self { kind, ..self }
    }

    /// The address of its client, in up to 64 bytes.
    pub fn client(self, client: &'a str) -> Self {
        Self { client, ..self }
    }
}
