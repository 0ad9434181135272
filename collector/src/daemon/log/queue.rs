//! One destination's bounded queue, and the count of what became of its records. The lock is
//! never held during input or output.

use std::collections::VecDeque;
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};
use std::{io, mem};

use cmdstat_protocol::snapshot::LogDestination;

use super::block::Block;
use super::target::Target;
use crate::sys::clock::{self, SECOND};
use crate::sys::message::say;

/// A destination that accepts nothing for this long is reported, and at exit given up.
const STALLED_AFTER: u64 = 2 * SECOND;
const STALLED: &str = "stalled: it accepts nothing";
const COMPLAIN_EVERY: u64 = 60 * SECOND;

/// Records that were dropped in one place, and the time that the place has in the log.
#[derive(Clone, Copy, Default)]
pub struct Gap {
    pub records: u64,
    pub time_ns: u64,
}

/// What a destination's thread is to do next.
pub enum Task {
    Write(Arc<Block>),
    Report(Gap),
    Reopen,
    End,
}

#[derive(Clone, Default)]
pub struct Progress {
    written: u64,
    dropped: u64,
    error: String,
    /// When the thread last got anywhere, if it has work.
    moved: Option<u64>,
}

impl Progress {
    fn is_stalled(&self, now: u64) -> bool {
        self.moved.is_some_and(|moved| now > moved + STALLED_AFTER)
    }

    pub fn describe(&self, name: &str, due: u64, now: u64) -> LogDestination {
        let mut destination = LogDestination::default();
        (destination.name, destination.error) = (name.into(), self.error.clone());
        (destination.due, destination.written, destination.dropped) =
            (due, self.written, self.dropped);
        if destination.error.is_empty() && self.is_stalled(now) {
            destination.error = STALLED.into();
        }
        destination
    }
}

#[derive(Default)]
struct State {
    tasks: VecDeque<Task>,
    /// The size of the blocks in `tasks`.
    bytes: usize,
    reopen: bool,
    closing: bool,
    /// The thread has finished, or has been given up.
    ended: bool,
    progress: Progress,
    /// When it may next complain of an error, and of drops.
    quiet_until: [u64; 2],
    /// The present error was announced, so its end will be.
    announced: bool,
}

pub struct Queue {
    name: String,
    limit: usize,
    state: Mutex<State>,
    changed: Condvar,
}

impl Queue {
    pub fn new(target: &Target, limit: u64) -> Self {
        Self {
            name: target.to_string(),
            limit: limit.try_into().unwrap_or(usize::MAX),
            state: Mutex::default(),
            changed: Condvar::new(),
        }
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    fn lock(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn change(&self, change: impl FnOnce(&mut State)) {
        change(&mut self.lock());
        self.changed.notify_all();
    }

    /// This does not wait, even if standard error is the stalled destination.
    fn say(&self, what: &str) {
        say!("log {}: {what}", self.name);
    }

    /// Adds a block, or counts it as dropped. The last may pass the limit, so any record can fit.
    pub fn push(&self, block: &Arc<Block>) {
        let mut state = self.lock();
        if state.bytes < self.limit {
            state.bytes += block.size();
            state.tasks.push_back(Task::Write(block.clone()));
            drop(state);
            return self.changed.notify_all();
        }
        drop(state);
        self.skip(Gap {
            records: block.lines.len() as u64,
            time_ns: block.lines[0].time_ns,
        });
    }

    /// Counts records as dropped, and has the log say so in their place.
    pub fn skip(&self, gap: Gap) {
        self.change(|state| {
            state.progress.dropped += gap.records;
            match state.tasks.back_mut() {
                Some(Task::Report(last)) => last.records += gap.records,
                _ => state.tasks.push_back(Task::Report(gap)),
            }
            if may_complain(&mut state.quiet_until[1]) {
                self.say("it is not keeping up, so records are being dropped");
            }
        });
    }

    pub fn reopen(&self) {
        self.change(|state| state.reopen = true);
    }

    pub fn close(&self) {
        self.change(|state| state.closing = true);
    }

    /// Copies the progress, unless that would mean waiting.
    pub fn peek(&self, seen: &mut Progress) {
        if let Ok(state) = self.state.try_lock() {
            seen.clone_from(&state.progress);
        }
    }

    /// Waits for the thread while it gets anywhere, then counts the rest as dropped.
    pub fn finish(&self, due: u64, deadline: Instant) -> Progress {
        let mut state = self.lock();
        while !state.ended
            && Instant::now() < deadline
            && !state.progress.is_stalled(clock::monotonic())
        {
            let waited = self.changed.wait_timeout(state, Duration::from_millis(20));
            state = waited.unwrap_or_else(PoisonError::into_inner).0;
        }
        state.ended = true;
        let dropped = due - state.progress.written;
        state.progress.dropped = dropped;
        if dropped > 0 {
            self.say(&format!("{dropped} of {due} records were dropped"));
        }
        state.progress.clone()
    }
}

/// The methods that the destination's thread calls.
impl Queue {
    pub fn next(&self) -> Task {
        let mut state = self.lock();
        loop {
            state.progress.moved = Some(clock::monotonic());
            if state.ended {
                return Task::End;
            } else if mem::take(&mut state.reopen) {
                return Task::Reopen;
            } else if let Some(task) = state.tasks.pop_front() {
                if let Task::Write(block) = &task {
                    state.bytes -= block.size();
                }
                return task;
            } else if state.closing {
                return Task::End;
            }
            state.progress.moved = None;
            state = (self.changed.wait(state)).unwrap_or_else(PoisonError::into_inner);
        }
    }

    pub fn is_empty(&self) -> bool {
        self.lock().tasks.is_empty()
    }

    /// What the thread should know before its next write.
    pub fn status(&self) -> QueueStatus {
        let mut state = self.lock();
        QueueStatus {
            reopen: mem::take(&mut state.reopen),
            behind: state.bytes > self.limit / 2,
            closing: state.closing,
            ended: state.ended,
        }
    }

    /// Notes that the destination accepted something, and how many records that completed.
    pub fn moved(&self, written: usize, works: bool) {
        let mut state = self.lock();
        state.progress.moved = Some(clock::monotonic());
        state.progress.written += written as u64;
        if works {
            state.progress.error.clear();
            if mem::take(&mut state.announced) {
                self.say("it works again");
            }
        }
    }

    pub fn failed(&self, error: &io::Error) {
        let mut state = self.lock();
        state.progress.error = error.to_string();
        if !state.announced && may_complain(&mut state.quiet_until[0]) {
            state.announced = true;
            self.say(&format!("{error}; trying again"));
        }
    }

    /// Waits before another try, unless there is a reason to try at once.
    pub fn back_off(&self, time: Duration) {
        let mut state = self.lock();
        // The destination is not stuck, and at exit it has one more try.
        state.progress.moved = None;
        let calm = |state: &mut State| !state.reopen && !state.closing;
        let waited = self.changed.wait_timeout_while(state, time, calm);
        let mut state = waited.unwrap_or_else(PoisonError::into_inner).0;
        state.progress.moved = Some(clock::monotonic());
    }

    pub fn end(&self) {
        self.change(|state| (state.ended, state.progress.moved) = (true, None));
    }
}

pub struct QueueStatus {
    pub reopen: bool,
    /// The queue is more than half full.
    pub behind: bool,
    pub closing: bool,
    /// The counts are final, so nothing more may be written.
    pub ended: bool,
}

fn may_complain(quiet_until: &mut u64) -> bool {
    let now = clock::monotonic();
    let may = now >= *quiet_until;
    if may {
        *quiet_until = now + COMPLAIN_EVERY;
    }
    may
}
