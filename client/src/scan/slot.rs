//! A backend's state, which the backend writes and the ticker reads. Neither waits for the other:
//! the times are atomics, and each text has a second buffer for when the ticker holds the first.

use std::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicI64, AtomicU64};

use cmdstat_protocol::State;
use cmdstat_protocol::datagram::{self, ActivityDetails, LASTING_NS, MAX_CODE, cut};

use super::SampleGrid;
use super::command_copy::CommandCopy;
use crate::event::End;
use crate::sync::DoubleBuffer;
use crate::sys::clock;
use crate::{Activity, Command, Event};

/// In place of a time: no command is running, no transaction is open, or there is no wait.
const NONE: i64 = i64::MIN;
/// In place of a command's start: its text is being replaced.
const CHANGING: i64 = i64::MAX;
/// How often the ticker tries to copy a slot whose backend keeps changing it.
const COPY_ATTEMPTS: usize = 16;

/// Times are on the monotonic clock. The fields that each command touches come first.
#[repr(C)]
pub(crate) struct Slot {
    running_since: AtomicI64,
    waiting_since: AtomicI64,
    /// The first instant of the grid that has not been sampled.
    next_sample: AtomicI64,
    /// Rises with each change that is not only one of state.
    serial: AtomicU64,
    command: DoubleBuffer<CommandCopy>,
    transaction_since: AtomicI64,
    wait: DoubleBuffer<Vec<u8>>,
    /// Whether `details` applies.
    has_details: AtomicBool,
    details: DoubleBuffer<ReportedDetails>,
    grid: Option<SampleGrid>,
}

/// What only `set_activity` tells of a backend.
#[derive(Default)]
struct ReportedDetails {
    aborted: bool,
    kind: Vec<u8>,
    client: Vec<u8>,
    blocked_by: Vec<[u8; 4]>,
}

impl ReportedDetails {
    fn set(&mut self, activity: &Activity<'_>) {
        self.aborted = activity.aborted;
        cut(activity.kind.as_bytes(), MAX_CODE).clone_into(&mut self.kind);
        cut(activity.client.as_bytes(), MAX_CODE).clone_into(&mut self.client);
        self.blocked_by.clear();
        (self.blocked_by).extend(activity.blocked_by.iter().map(|pid| pid.to_le_bytes()));
    }

    fn copy_from(&mut self, other: &Self) {
        self.aborted = other.aborted;
        self.kind.clone_from(&other.kind);
        self.client.clone_from(&other.client);
        self.blocked_by.clone_from(&other.blocked_by);
    }
}

impl Slot {
    pub fn new(grid: Option<SampleGrid>) -> Self {
        Self {
            running_since: AtomicI64::new(NONE),
            waiting_since: AtomicI64::new(NONE),
            next_sample: AtomicI64::new(if grid.is_some() { 0 } else { i64::MAX }),
            serial: AtomicU64::new(0),
            command: DoubleBuffer::new(CommandCopy::with_buffer()),
            transaction_since: AtomicI64::new(NONE),
            wait: DoubleBuffer::new(Vec::with_capacity(MAX_CODE)),
            has_details: AtomicBool::new(false),
            details: DoubleBuffer::default(),
            grid,
        }
    }

    /// Returns false, and changes nothing, if another command is running.
    #[inline]
    pub fn start(&self, command: Command<'_>, tags: &[(&str, &str)], now: i64) -> bool {
        let claimed = (self.running_since).compare_exchange(NONE, CHANGING, SeqCst, Relaxed);
        if claimed.is_ok() {
            self.show(command, tags, now);
        }
        claimed.is_ok()
    }

    /// Replaces the text and tags of the running command.
    pub fn relabel(&self, command: Command<'_>, tags: &[(&str, &str)]) {
        let since = self.running_since.load(Relaxed);
        let claim = || (self.running_since).compare_exchange(since, CHANGING, SeqCst, Relaxed);
        if since != NONE && since != CHANGING && claim().is_ok() {
            self.show(command, tags, since);
        }
    }

    #[inline(always)]
    fn show(&self, command: Command<'_>, tags: &[(&str, &str)], since: i64) {
        self.command.write(|copy| copy.set(command, tags));
        self.raise_serial();
        self.running_since.store(since, Release);
    }

    #[inline]
    pub fn finish(&self) {
        self.waiting_since.store(NONE, Release);
        self.running_since.store(NONE, Release);
    }

    pub fn set_in_transaction(&self, open: bool, now: i64) {
        if open != (self.transaction_since.load(Relaxed) != NONE) {
            (self.transaction_since).store(if open { now } else { NONE }, Release);
            self.raise_serial();
        }
    }

    /// Whether this is its wait already. An empty reason is no wait.
    pub fn waits_for(&self, reason: &str) -> bool {
        let reason = cut(reason.as_bytes(), MAX_CODE);
        match self.waiting_since.load(Relaxed) {
            NONE => reason.is_empty(),
            _ => self.wait.read().is_some_and(|wait| *wait == reason),
        }
    }

    pub fn set_wait(&self, reason: &str, since: i64) {
        let reason = cut(reason.as_bytes(), MAX_CODE);
        if !reason.is_empty() {
            self.wait.write(|wait| reason.clone_into(wait));
        }
        (self.waiting_since).store(if reason.is_empty() { NONE } else { since }, Release);
        self.raise_serial();
    }

    pub fn set(&self, activity: &Activity<'_>, now: i64) {
        // An age is at most `i64::MAX`, so this is never `NONE`.
        let since = |age| now - clock::nanos(age);
        let is_idle = activity.state == State::Idle;
        let transaction = activity.transaction.filter(|_| !is_idle);
        let running = (activity.state == State::Active).then_some(activity.running);
        let running_since = running.map_or(NONE, since);
        let waiting_since = match activity.waiting {
            Some(age) => since(age),
            None if self.waits_for(activity.wait) => {
                self.waiting_since.load(Relaxed).max(running_since)
            }
            None => now,
        };
        let shows_when_idle = is_idle && !activity.command.text().is_empty();
        let has_details = shows_when_idle
            || activity.aborted
            || !(activity.kind.is_empty() && activity.client.is_empty())
            || !activity.blocked_by.is_empty();

        self.running_since.store(CHANGING, Relaxed);
        (self.transaction_since).store(transaction.map_or(NONE, since), Release);
        self.set_wait(activity.wait, waiting_since);
        if has_details {
            self.details.write(|details| details.set(activity));
        }
        self.has_details.store(has_details, Release);
        self.command.write(|copy| {
            copy.set(activity.command, &[]);
            copy.cut |= activity.cut;
            copy.shows_when_idle = shows_when_idle;
        });
        self.raise_serial();
        self.running_since.store(running_since, Release);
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
            waiting_since: time(&self.waiting_since),
            has_details: self.has_details.load(Acquire),
        };
        (status.running_since != Some(CHANGING)).then_some(status)
    }

    /// Whether an instant of the grid has passed since the last [`sample`](Self::sample).
    #[inline(always)]
    pub fn is_sample_due(&self, now: i64) -> bool {
        now >= self.next_sample.load(Relaxed)
    }

    /// Gives `report` the running command and its wait, with the time that its instants up to `now`
    /// stand for, if it has any. No other call gets those instants.
    pub fn sample(&self, now: i64, report: impl FnOnce(&Event<'_>, &[u8])) -> Option<()> {
        let (grid, due) = (self.grid?, self.next_sample.load(Acquire));
        let status = self.status().filter(|_| due <= now)?;
        let claim = || {
            let next = grid.next_after(now);
            (self
                .next_sample
                .compare_exchange(due, next, SeqCst, Relaxed))
            .ok()
        };
        let sampled = (status.running_since).map(|since| grid.time_sampled(since.max(due), now));
        let Some(sampled) = sampled.filter(|sampled| !sampled.is_zero()) else {
            return claim().map(drop);
        };
        let command = self.command.read()?;
        // A copy, so that the backend can still read its wait while `report` sends.
        let (mut wait, mut wait_len) = ([0; MAX_CODE], 0);
        if status.waiting_since.is_some() {
            let reason = self.wait.read()?;
            wait_len = reason.len();
            wait[..wait_len].copy_from_slice(&reason);
        }
        self.status().filter(|&latest| latest == status)?;
        claim()?;
        let (tags, tags_len) = command.tags();
        let sample = Event {
            end: End::Monotonic(now),
            ..Event::new(command.command(), sampled)
        };
        let sample = sample.cut(command.cut).tags(&tags[..tags_len]);
        report(&sample, &wait[..wait_len]);
        Some(())
    }

    /// Frees the room that a long command took, if the backend is idle.
    pub(super) fn shrink(&self) {
        self.command.try_each(|copy| {
            // Read under the copy's lock, so that no command that starts now loses its text.
            if (self.status()).is_some_and(|status| status.state() == State::Idle) {
                copy.shrink();
            }
        });
    }
}

/// A slot at one instant, without its texts.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(super) struct Status {
    running_since: Option<i64>,
    transaction_since: Option<i64>,
    waiting_since: Option<i64>,
    serial: u64,
    has_details: bool,
}

impl Status {
    pub fn state(self) -> State {
        match (self.running_since, self.transaction_since) {
            (Some(_), _) => State::Active,
            (None, Some(_)) => State::IdleInTransaction,
            (None, None) => State::Idle,
        }
    }

    pub fn summary(self, now: i64) -> Summary {
        let state = self.state();
        let quiet = state == State::Idle && self.waiting_since.is_none() && !self.has_details;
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
    pub command: CommandCopy,
    wait: Vec<u8>,
    details: ReportedDetails,
}

impl SlotCopy {
    /// Copies the slot. Returns `None` if each attempt met a change that was under way.
    pub fn fill(&mut self, slot: &Slot) -> Option<Status> {
        (0..COPY_ATTEMPTS).find_map(|_| self.try_fill(slot))
    }

    fn try_fill(&mut self, slot: &Slot) -> Option<Status> {
        self.status = slot.status()?;
        self.command.set(Command::default(), &[]);
        self.wait.clear();
        let is_idle = self.status.state() == State::Idle;
        if !is_idle || self.status.has_details {
            let command = slot.command.read()?;
            // Or one command's text could be shown with the age of the one before it.
            slot.status().filter(|&status| status == self.status)?;
            if !is_idle || command.shows_when_idle {
                self.command.set(command.command(), &[]);
                self.command.cut = command.cut;
            }
        }
        if self.status.waiting_since.is_some() {
            self.wait.extend_from_slice(&slot.wait.read()?);
        }
        match self.status.has_details {
            true => self.details.copy_from(&*slot.details.read()?),
            false => self.details.copy_from(&ReportedDetails::default()),
        }
        Some(self.status)
    }

    pub fn record(&self, now: i64) -> datagram::Activity<'_> {
        let status = self.status;
        datagram::Activity {
            state: status.state(),
            running_ns: status.running_since.map_or(0, |since| age(since, now)),
            transaction_ns: status.transaction_since.map(|since| age(since, now)),
            wait: &self.wait,
            aborted: self.details.aborted,
            details: ActivityDetails {
                waiting_ns: status.waiting_since.map_or(0, |since| age(since, now)),
                kind: &self.details.kind,
                client: &self.details.client,
                blocked_by: &self.details.blocked_by,
            },
            ..datagram::Activity::default()
        }
    }
}
