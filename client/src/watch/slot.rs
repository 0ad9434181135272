//! Where a backend leaves its state for the ticker.

use cmdstat_protocol::State;
use cmdstat_protocol::datagram::{self, LASTING_NS, MAX_CODE, Text, cut};

use crate::sys::clock;
use crate::{Activity, Command};

/// The activity view shows this much of a command.
const MAX_TEXT: usize = 8192;
/// The room for the text starts at this and grows by it, so ordinary commands never allocate.
const TEXT_STEP: usize = 1024;

/// Times are on the monotonic clock.
#[derive(Default)]
pub(crate) struct Slot {
    running_since: Option<i64>,
    transaction_since: Option<i64>,
    /// Rises with each change that is not only one of state.
    serial: u64,
    text: Vec<u8>,
    cut: bool,
    /// That of the prepared command in `text`, or 0.
    prepared: u64,
    wait: Vec<u8>,
}

/// If two summaries are equal, the second needs no report.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Summary {
    state: State,
    serial: u64,
    lasting: bool,
}

impl Summary {
    pub fn is_active(self) -> bool {
        self.state == State::Active
    }
}

impl Slot {
    pub fn new() -> Self {
        Self {
            text: Vec::with_capacity(TEXT_STEP),
            wait: Vec::with_capacity(MAX_CODE),
            ..Self::default()
        }
    }

    /// Returns false, and changes nothing, if another command is running.
    #[inline]
    pub fn start(&mut self, command: Command<'_>, now: i64) -> bool {
        if self.running_since.is_some() {
            return false;
        }
        self.running_since = Some(now);
        self.set_text(command);
        true
    }

    #[inline]
    pub fn finish(&mut self) {
        self.running_since = None;
        self.wait.clear();
    }

    pub fn set_in_transaction(&mut self, open: bool, now: i64) {
        if open != self.transaction_since.is_some() {
            self.transaction_since = open.then_some(now);
            self.serial += 1;
        }
    }

    pub fn set_wait(&mut self, reason: &str) {
        let reason = cut(reason.as_bytes(), MAX_CODE);
        if self.wait != reason {
            reason.clone_into(&mut self.wait);
            self.serial += 1;
        }
    }

    pub fn set(&mut self, activity: &Activity<'_>, now: i64) {
        let since = |age| now.saturating_sub(clock::nanos(age));
        let (active, idle) = (
            activity.state == State::Active,
            activity.state == State::Idle,
        );
        self.running_since = active.then(|| since(activity.running));
        self.transaction_since = activity.transaction.filter(|_| !idle).map(since);
        self.set_wait(activity.wait);
        self.set_text(activity.command);
        if activity.cut {
            (self.cut, self.prepared) = (true, 0);
        }
    }

    #[inline]
    fn set_text(&mut self, command: Command<'_>) {
        self.serial += 1;
        if command.id != 0 && command.id == self.prepared {
            return;
        }
        let text = cut(command.text, MAX_TEXT);
        self.text.clear();
        self.text
            .reserve_exact(text.len().next_multiple_of(TEXT_STEP));
        self.text.extend_from_slice(text);
        self.cut = text.len() < command.text.len();
        self.prepared = command.id;
    }

    fn state(&self) -> State {
        match (self.running_since, self.transaction_since) {
            (Some(_), _) => State::Active,
            (None, Some(_)) => State::IdleInTransaction,
            (None, None) => State::Idle,
        }
    }

    pub(super) fn summary(&self, now: i64) -> Summary {
        let state = self.state();
        let quiet = state == State::Idle && self.wait.is_empty();
        Summary {
            state,
            serial: if quiet { 0 } else { self.serial },
            lasting: (self.running_since).is_some_and(|since| age(since, now) >= LASTING_NS),
        }
    }
}

fn age(since: i64, now: i64) -> u64 {
    now.saturating_sub(since).max(0) as u64
}

/// The ticker's copy of a slot, so that the backend is not kept waiting while a report is sent.
#[derive(Default)]
pub(super) struct Look(Slot);

impl Look {
    pub fn copy(&mut self, slot: &Slot) {
        let Self(copy) = self;
        copy.running_since = slot.running_since;
        copy.transaction_since = slot.transaction_since;
        copy.wait.clone_from(&slot.wait);
        copy.text.clear();
        copy.cut = false;
        if slot.state() != State::Idle {
            copy.text.extend_from_slice(&slot.text);
            copy.cut = slot.cut;
        }
    }

    pub fn record(&self, now: i64) -> (datagram::Activity<'_>, Text<'_>) {
        let Self(slot) = self;
        let record = datagram::Activity {
            state: slot.state(),
            running_ns: slot.running_since.map_or(0, |since| age(since, now)),
            transaction_ns: slot.transaction_since.map(|since| age(since, now)),
            wait: &slot.wait,
            ..datagram::Activity::default()
        };
        let text = Text {
            bytes: &slot.text,
            cut: slot.cut,
        };
        (record, text)
    }
}
