//! The statement log, as `docs/reference/log.md` describes it.
//!
//! ```text
//!                                            ┌─▶ queue ─▶ thread ─▶ file
//! receiver ─batches─▶ log thread ───blocks───┼─▶ queue ─▶ thread ─▶ stderr
//! chooses, copies     orders, formats once   └─▶ queue ─▶ thread ─▶ syslog
//! ```
//!
//! Nothing waits for what is to its right. A stage with no room drops records and counts them.

mod batch;
mod block;
mod choice;
mod destination;
mod format;
mod merge;
mod order;
mod queue;
mod settings;
mod sink;
mod target;

use std::mem;
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, SyncSender, TrySendError};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use anyhow::Context;
use cmdstat_protocol::snapshot::LogDestination;

use self::batch::{Budget, RecordBatch, Texts};
use self::block::Pool;
use self::choice::Choice;
pub use self::format::Format;
use self::merge::Merger;
use self::queue::{Progress, Queue};
pub use self::settings::Settings;
pub use self::target::Target;
use super::aggregate::EventSink;
use crate::model::Event;
use crate::sys::clock::{self, MILLISECOND};
use crate::sys::message::say;

/// A batch that is not full leaves at most this often, so that a trickle of records neither
/// wakes the log thread for each one nor ties up a buffer for each one.
const SEND_EVERY: u64 = 25 * MILLISECOND;
/// More batches than the budget allows for.
const IN_FLIGHT: usize = 1024;
/// The empty batches that lie ready for the receiver.
const SPARE: usize = 32;
/// The longest that `close` waits for destinations that are slow but moving.
const CLOSE_WITHIN: Duration = Duration::from_secs(5);

/// The receiver's end of the log. Only `start` and `close` wait.
pub struct Log {
    choice: Choice,
    keep_literals: bool,
    batch: RecordBatch,
    budget: Arc<Budget>,
    full: SyncSender<RecordBatch>,
    spare: Receiver<RecordBatch>,
    /// When `tick` may next hand a batch on.
    next_turn: u64,
    due: u64,
    /// Each destination, and what was last seen of it.
    queues: Vec<(Arc<Queue>, Progress)>,
    merger: JoinHandle<()>,
}

impl Log {
    /// Checks every destination and starts the threads, which keep trying those that cannot be
    /// reached for now. There is no log without a destination.
    pub fn start(
        settings: &Settings,
        keep_literals: bool,
        file_mode: u32,
    ) -> anyhow::Result<Option<Self>> {
        if settings.targets.is_empty() {
            if *settings != Settings::default() {
                say!("nothing is logged, since no --log names a destination");
            }
            return Ok(None);
        }
        settings.check()?;
        let open = |target| {
            sink::open(target, settings, file_mode)
                .with_context(|| format!("cannot log to {target}"))
        };
        let sinks: Vec<_> = settings
            .targets
            .iter()
            .map(open)
            .collect::<Result<_, _>>()?;
        // Again, now that the files exist and two names of one can be recognised.
        settings.check()?;

        // A file that reaches `ulimit -f` is then a failed write, not the collector's end.
        signal_hook::flag::register(signal_hook::consts::SIGXFSZ, Arc::default())?;
        let pool = Arc::new(Pool::default());
        let mut queues = Vec::new();
        for (target, sink) in settings.targets.iter().zip(sinks) {
            let queue = Arc::new(Queue::new(target, settings.queue));
            let (shared, pool, format) = (queue.clone(), pool.clone(), settings.format);
            spawn("log-write", move || {
                destination::run(sink, &shared, format, &pool);
            })?;
            queues.push(queue);
        }

        let budget = Arc::new(Budget::default());
        let (full, arrivals) = mpsc::sync_channel(IN_FLIGHT);
        let (used, spare) = mpsc::sync_channel(SPARE);
        let merger = Merger::new(settings, budget.clone(), used, pool, queues.clone());
        let unseen = |queue| (queue, Progress::default());
        Ok(Some(Self {
            choice: Choice::new(settings),
            keep_literals,
            batch: RecordBatch::default(),
            budget,
            full,
            spare,
            next_turn: 0,
            due: 0,
            queues: queues.into_iter().map(unseen).collect(),
            merger: spawn("log-order", move || merger.run(&arrivals))?,
        }))
    }

    /// Logs an event that the log wants, and takes the raw text over, with its parameters from `parameters_at` on.
    /// The event's own `raw` and `parameters` are not read.
    pub fn log_owned(&mut self, event: &Event<'_>, raw: Vec<u8>, parameters_at: usize) {
        let texts = match self.keep_literals {
            true => Texts::Owned(raw, parameters_at),
            false => Texts::Normalized,
        };
        self.add(event, texts);
    }

    #[inline]
    fn add(&mut self, event: &Event<'_>, texts: Texts) {
        self.due += 1;
        let (copied, apart) = texts.sizes(event);
        let has_room = self.batch.has_room(copied) || self.renew(copied);
        if has_room && (apart == 0 || self.batch.charge(&self.budget, apart)) {
            let sampled = !self.choice.always(event.duration_ns, event.error.is_some());
            self.batch.push(event, texts, sampled);
        } else {
            self.batch.refused += 1;
        }
    }

    /// Swaps the batch for an empty one, and returns whether that has room.
    #[cold]
    fn renew(&mut self, bytes: usize) -> bool {
        if self.batch.records() > 0 {
            self.send_batch();
        }
        if !self.batch.has_buffers() && self.batch.charge(&self.budget, RecordBatch::SIZE) {
            self.batch.take_buffers(self.spare.try_recv().ok());
        }
        self.batch.has_room(bytes)
    }

    fn send_batch(&mut self) {
        if let Err(TrySendError::Full(batch) | TrySendError::Disconnected(batch)) =
            self.full.try_send(mem::take(&mut self.batch))
        {
            self.batch = batch;
        }
    }

    /// Hands on what it was given, given the monotonic time in nanoseconds. If it holds some
    /// back, it returns when to call again.
    #[inline]
    pub fn tick(&mut self, now: u64) -> Option<u64> {
        if !self.batch.is_empty() && now >= self.next_turn {
            self.next_turn = now + SEND_EVERY;
            self.send_batch();
        }
        (!self.batch.is_empty()).then_some(self.next_turn)
    }

    /// Has every file opened again by its name.
    pub fn reopen(&self) {
        self.queues.iter().for_each(|(queue, _)| queue.reopen());
    }

    /// The counts for a snapshot. A destination that is busy with its queue at this instant
    /// is shown as it was the last time.
    pub fn destinations(&mut self) -> Vec<LogDestination> {
        let now = clock::monotonic();
        let describe = |(queue, seen): &mut (Arc<Queue>, Progress)| {
            queue.peek(seen);
            seen.describe(queue.name(), self.due, now)
        };
        self.queues.iter_mut().map(describe).collect()
    }

    /// Writes what is held, for a bounded time. What is not written by then counts as dropped.
    pub fn close(self) -> Vec<LogDestination> {
        let deadline = Instant::now() + CLOSE_WITHIN;
        // The log thread waits for no destination, so these waits are short.
        let _ = self.full.send(self.batch);
        drop(self.full);
        let _ = self.merger.join();
        self.queues.iter().for_each(|(queue, _)| queue.close());
        let finish = |(queue, _): &(Arc<Queue>, Progress)| {
            let progress = queue.finish(self.due, deadline);
            progress.describe(queue.name(), self.due, clock::monotonic())
        };
        self.queues.iter().map(finish).collect()
    }
}

impl EventSink for Log {
    /// Each call is one draw for `--log-sample`.
    #[inline]
    fn wants(&mut self, duration_ns: u64, failed: bool) -> bool {
        self.choice.always(duration_ns, failed) || self.choice.draw()
    }

    fn take(&mut self, event: &Event<'_>) {
        let texts = match self.keep_literals {
            true => Texts::Raw,
            false => Texts::Normalized,
        };
        self.add(event, texts);
    }
}

fn spawn(name: &str, work: impl FnOnce() + Send + 'static) -> anyhow::Result<JoinHandle<()>> {
    let builder = thread::Builder::new().name(name.into());
    builder
        .spawn(work)
        .context("cannot start the log's threads")
}

#[cfg(test)]
mod tests {
    use super::{Event, Log, Settings};

    #[test]
    fn records_beyond_the_memory_budget_are_counted_and_the_log_says_so() {
        let file = tempfile::NamedTempFile::new().unwrap();
        let settings = Settings {
            targets: vec![format!("file:{}", file.path().display()).parse().unwrap()],
            ..Settings::default()
        };
        let mut log = Log::start(&settings, true, 0o600).unwrap().unwrap();
        // Without a tick the log thread sees none of them, as if it were stalled.
        for _ in 0..10 {
            log.log_owned(&Event::default(), Vec::with_capacity(16 << 20), 0);
        }
        let counts = log.close().remove(0);
        assert_eq!((counts.due, counts.written, counts.dropped), (10, 7, 3));
        let text = std::fs::read_to_string(file).unwrap();
        assert!(text.lines().nth(7).unwrap().contains(r#""missing":3"#));
    }
}
