//! A backend's state, for hosts that track it themselves.

use std::time::Duration;

use cmdstat_protocol::State;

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
        }
    }

    /// The command that it runs, or ran last in its transaction.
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
}
