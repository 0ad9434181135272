//! A backend's state, which the backend writes and the ticker reads. Neither waits for the other:
//! the times are atomics, and each text has a second buffer for when the ticker holds the first.

use std::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicI64, AtomicU64};

use cmdstat_protocol::State;
use cmdstat_protocol::datagram::{self, LASTING_NS, MAX_CODE, Text, cut};

use crate::sync::DoubleBuffer;
use crate::sys::clock;
use crate::text_key::TextKey;
use crate::{Activity, Command};

/// The activity view shows this much of a command.
const MAX_TEXT: usize = 8192;
/// The text's capacity starts at this and grows by it, so ordinary commands never allocate.
const TEXT_STEP: usize = 1024;
/// In place of a time: no command is running, or no transaction is open.
const NONE: i64 = i64::MIN;
/// In place of a command's start: its text is being replaced.
const CHANGING: i64 = i64::MAX;
/// How often the ticker tries to copy a slot whose backend keeps changing it.
const COPY_ATTEMPTS: usize = 16;

/// Times are on the monotonic clock.
pub(crate) struct Slot {
    running_since: AtomicI64,
    transaction_since: AtomicI64,
    /// Rises with each change that is not only one of state.
    serial: AtomicU64,
    command: DoubleBuffer<CommandText>,
    /// Whether `wait` applies.
    waiting: AtomicBool,
    wait: DoubleBuffer<Vec<u8>>,
}

#[derive(Default)]
struct CommandText {
    bytes: Vec<u8>,
    cut: bool,
    /// The key of the command in `bytes`, if it is a prepared one.
    prepared: Option<TextKey>,
}

impl Slot {
    pub fn new() -> Self {
        Self {
            running_since: AtomicI64::new(NONE),
            transaction_since: AtomicI64::new(NONE),
            serial: AtomicU64::new(0),
            command: DoubleBuffer::new(CommandText {
                bytes: Vec::with_capacity(TEXT_STEP),
                ..CommandText::default()
            }),
            waiting: AtomicBool::new(false),
            wait: DoubleBuffer::new(Vec::with_capacity(MAX_CODE)),
        }
    }

    /// Returns false, and changes nothing, if another command is running.
    #[inline]
    pub fn start(&self, command: Command<'_>, now: i64) -> bool {
        let claimed = (self.running_since).compare_exchange(NONE, CHANGING, SeqCst, Relaxed);
        if claimed.is_ok() {
            self.set_command(command, false);
            self.running_since.store(now, Release);
        }
        claimed.is_ok()
    }

    #[inline]
    pub fn finish(&self) {
        self.waiting.store(false, Release);
        self.running_since.store(NONE, Release);
    }

    pub fn set_in_transaction(&self, open: bool, now: i64) {
        if open != (self.transaction_since.load(Relaxed) != NONE) {
            (self.transaction_since).store(if open { now } else { NONE }, Release);
            self.raise_serial();
        }
    }

    pub fn set_wait(&self, reason: &str) {
        let reason = cut(reason.as_bytes(), MAX_CODE);
        let unchanged = match self.waiting.load(Relaxed) {
            true => self.wait.read().is_some_and(|wait| *wait == reason),
            false => reason.is_empty(),
        };
        if !unchanged {
            if !reason.is_empty() {
                self.wait.write(|wait| reason.clone_into(wait));
            }
            self.waiting.store(!reason.is_empty(), Release);
            self.raise_serial();
        }
    }

    pub fn set(&self, activity: &Activity<'_>, now: i64) {
        // An age is at most `i64::MAX`, so this is never `NONE`.
        let since = |age| now - clock::nanos(age);
        let transaction = activity
            .transaction
            .filter(|_| activity.state != State::Idle);
        let running = (activity.state == State::Active).then_some(activity.running);
        self.running_since.store(CHANGING, Relaxed);
        (self.transaction_since).store(transaction.map_or(NONE, since), Release);
        self.set_wait(activity.wait);
        self.set_command(activity.command, activity.cut);
        self.running_since
            .store(running.map_or(NONE, since), Release);
    }

    #[inline]
    fn set_command(&self, command: Command<'_>, cut_by_host: bool) {
        self.command.write(|shown| {
            if command.key.is_none() || command.key != shown.prepared.as_ref() {
                let text = cut(command.text, MAX_TEXT);
                shown.bytes.clear();
                (shown.bytes).reserve_exact(text.len().next_multiple_of(TEXT_STEP));
                shown.bytes.extend_from_slice(text);
                shown.prepared = command.key.copied();
            }
            shown.cut = cut_by_host || shown.bytes.len() < command.text.len();
        });
        self.raise_serial();
    }

    /// Not an atomic add, which costs more. If two threads change one backend at the same
    /// instant, one change may show only when the backend's report is repeated.
    #[inline]
    fn raise_serial(&self) {
        self.serial.store(self.serial.load(Relaxed) + 1, Release);
    }

    /// `None` while the command's text is being replaced.
    pub(super) fn status(&self) -> Option<Status> {
        let time = |field: &AtomicI64| Some(field.load(Acquire)).filter(|&time| time != NONE);
        let status = Status {
            running_since: time(&self.running_since),
            transaction_since: time(&self.transaction_since),
            serial: self.serial.load(Acquire),
            waiting: self.waiting.load(Acquire),
        };
        (status.running_since != Some(CHANGING)).then_some(status)
    }
}

/// A slot at one instant, without its texts.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(super) struct Status {
    running_since: Option<i64>,
    transaction_since: Option<i64>,
    serial: u64,
    waiting: bool,
}

impl Status {
    fn state(self) -> State {
        match (self.running_since, self.transaction_since) {
            (Some(_), _) => State::Active,
            (None, Some(_)) => State::IdleInTransaction,
            (None, None) => State::Idle,
        }
    }

    pub fn summary(self, now: i64) -> Summary {
        let state = self.state();
        let quiet = state == State::Idle && !self.waiting;
        Summary {
            state,
            serial: if quiet { 0 } else { self.serial },
            lasting: (self.running_since).is_some_and(|since| age(since, now) >= LASTING_NS),
        }
    }
}

/// If two summaries are equal, the second needs no report.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Summary {
    state: State,
    serial: u64,
    /// The command has run long enough for the collector to show it until the next report.
    lasting: bool,
}

impl Summary {
    pub fn is_active(self) -> bool {
        self.state == State::Active
    }
}

fn age(since: i64, now: i64) -> u64 {
    now.saturating_sub(since).max(0) as u64
}

/// The ticker's copy of a slot, from which it writes a report.
#[derive(Default)]
pub(super) struct SlotCopy {
    status: Status,
    command: Vec<u8>,
    cut: bool,
    wait: Vec<u8>,
}

impl SlotCopy {
    /// Copies the slot. Returns `None` if each attempt met a change that was under way.
    pub fn fill(&mut self, slot: &Slot) -> Option<Status> {
        (0..COPY_ATTEMPTS).find_map(|_| self.try_fill(slot))
    }

    fn try_fill(&mut self, slot: &Slot) -> Option<Status> {
        self.status = slot.status()?;
        self.command.clear();
        self.cut = false;
        self.wait.clear();
        if self.status.state() != State::Idle {
            let command = slot.command.read()?;
            // Or one command's text could be shown with the age of the one before it.
            slot.status().filter(|&status| status == self.status)?;
            self.command.extend_from_slice(&command.bytes);
            self.cut = command.cut;
        }
        if self.status.waiting {
            self.wait.extend_from_slice(&slot.wait.read()?);
        }
        Some(self.status)
    }

    pub fn record(&self, now: i64) -> (datagram::Activity<'_>, Text<'_>) {
        let status = self.status;
        let record = datagram::Activity {
            state: status.state(),
            running_ns: status.running_since.map_or(0, |since| age(since, now)),
            transaction_ns: status.transaction_since.map(|since| age(since, now)),
            wait: &self.wait,
            ..datagram::Activity::default()
        };
        let text = Text {
            bytes: &self.command,
            cut: self.cut,
        };
        (record, text)
    }
}
