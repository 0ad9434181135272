//! The log thread: it holds records for the window, formats them in order, and gives the result
//! to every destination's queue.

use std::sync::Arc;
use std::sync::mpsc::{Receiver, RecvTimeoutError, SyncSender, TrySendError};
use std::time::{Duration, Instant, SystemTime};

use super::Settings;
use super::batch::{Budget, RecordBatch, flag};
use super::block::{Block, Pool};
use super::format::Formatter;
use super::order::{Key, Order};
use super::queue::{Gap, Queue};
use crate::sys::clock;

/// The buffers of a burst are kept this long for the next, which spares the receiver page faults.
const KEEP_SURPLUS: Duration = Duration::from_secs(10);
const MAX_SURPLUS: usize = (64 << 20) / RecordBatch::SIZE;

/// A batch, and how many of its records are still to be written.
struct PendingBatch {
    batch: RecordBatch,
    left: usize,
}

pub struct Merger {
    order: Order,
    held: Vec<PendingBatch>,
    /// The places in `held` that are free.
    vacant: Vec<u32>,
    /// Records that the receiver had no room for, and the queues do not yet know of.
    refused: u64,
    budget: Arc<Budget>,
    used: SyncSender<RecordBatch>,
    /// Empty batches for which `used` has no room, and when there last were none.
    surplus: Vec<RecordBatch>,
    surplus_needed: Instant,
    formatter: Formatter,
    block: Block,
    pool: Arc<Pool>,
    queues: Vec<Arc<Queue>>,
}

impl Merger {
    pub fn new(
        settings: &Settings,
        budget: Arc<Budget>,
        used: SyncSender<RecordBatch>,
        pool: Arc<Pool>,
        queues: Vec<Arc<Queue>>,
    ) -> Self {
        Self {
            order: Order::new(settings.window.as_nanos() as u64),
            held: Vec::new(),
            vacant: Vec::new(),
            refused: 0,
            budget,
            used,
            surplus: Vec::new(),
            surplus_needed: Instant::now(),
            formatter: Formatter::new(settings.format, settings.sample_rate.unwrap_or(1.0)),
            block: pool.take(),
            pool,
            queues,
        }
    }

    /// Runs until the receiver hangs up.
    pub fn run(mut self, arrivals: &Receiver<RecordBatch>) {
        let wall = || clock::wall_of(SystemTime::now());
        loop {
            let first = match self.order.next_due() {
                Some(due) => {
                    let wait = Duration::from_nanos(due.saturating_sub(wall()));
                    // Capped, in case the clock has just been set back.
                    arrivals.recv_timeout(wait.min(Duration::from_secs(1)))
                }
                None if !self.surplus.is_empty() => arrivals.recv_timeout(KEEP_SURPLUS),
                None => arrivals.recv().map_err(RecvTimeoutError::from),
            };
            if matches!(first, Err(RecvTimeoutError::Disconnected)) {
                return self.write_due(true);
            }
            self.step(wall(), first.into_iter().chain(arrivals.try_iter()));
        }
    }

    /// All arrivals are filed before anything is written, so a stall here makes nothing late.
    fn step(&mut self, now: u64, arrivals: impl Iterator<Item = RecordBatch>) {
        if self.order.has_jumped(now) {
            self.write_due(true);
            self.order.restart();
        }
        self.order.set_time(now);
        arrivals.for_each(|batch| self.hold(batch));
        self.write_due(false);
        self.hand_back();
    }

    fn hold(&mut self, mut batch: RecordBatch) {
        self.refused += batch.refused;
        let left = batch.records();
        if left == 0 {
            return self.recycle(batch);
        }
        if let Some(compact) = batch.compact() {
            self.recycle(std::mem::replace(&mut batch, compact));
        }
        let place = self.vacant.pop().unwrap_or(self.held.len() as u32);
        for (index, time) in batch.times().enumerate() {
            self.order.insert(Key {
                time,
                batch: place,
                index: index as u16,
                mark: 0,
            });
        }
        match self.held.get_mut(place as usize) {
            Some(held) => *held = PendingBatch { batch, left },
            None => self.held.push(PendingBatch { batch, left }),
        }
    }

    fn recycle(&mut self, mut batch: RecordBatch) {
        batch.clear(&self.budget);
        if batch.has_buffers() && self.surplus.len() < MAX_SURPLUS {
            self.surplus.push(batch);
        }
    }

    /// Gives the receiver as many empty batches as it has room for.
    fn hand_back(&mut self) {
        while let Some(batch) = self.surplus.pop() {
            if let Err(TrySendError::Full(batch)) = self.used.try_send(batch) {
                self.surplus.push(batch);
                if self.surplus_needed.elapsed() < KEEP_SURPLUS {
                    return;
                }
                self.surplus.clear();
            }
        }
        self.surplus_needed = Instant::now();
    }

    fn write_due(&mut self, all: bool) {
        while let Some(keys) = self.order.release(all || self.budget.is_tight()) {
            for key in &keys {
                self.write(key);
            }
            self.order.recycle(keys);
        }
        self.send_block();
        if self.refused > 0 {
            let gap = Gap {
                records: std::mem::take(&mut self.refused),
                time_ns: self.order.latest(),
            };
            self.queues.iter().for_each(|queue| queue.skip(gap));
        }
    }

    #[inline(always)]
    fn write(&mut self, key: &Key) {
        let held = &mut self.held[key.batch as usize];
        let mut record = held.batch.record(key.index.into());
        record.flags |= key.mark;
        self.formatter.record(&record, &mut self.block.bytes);
        (self.block).end_record(key.time, record.flags & flag::FAILED != 0);
        held.left -= 1;
        if held.left == 0 {
            let batch = std::mem::take(&mut held.batch);
            self.recycle(batch);
            self.vacant.push(key.batch);
        }
        if self.block.is_full() {
            self.send_block();
        }
    }

    fn send_block(&mut self) {
        if !self.block.lines.is_empty() {
            let block = self.pool.seal(&mut self.block);
            self.queues.iter().for_each(|queue| queue.push(&block));
            self.pool.give(block);
        }
    }
}

#[cfg(test)]
mod tests {
    use std::sync::{Arc, mpsc};

    use super::{Merger, RecordBatch, Settings};
    use crate::daemon::log::batch::Texts;
    use crate::model::Event;
    use crate::sys::clock::{MILLISECOND, SECOND};

    #[test]
    fn a_trickle_is_held_for_all_of_the_longest_window() {
        let settings = Settings {
            window: std::time::Duration::from_secs(60),
            ..Settings::default()
        };
        let (used, spare) = mpsc::sync_channel(1);
        let mut merger = Merger::new(&settings, Arc::default(), used, Arc::default(), vec![]);
        let start = 1_900_000_000 * SECOND;
        let times = (0..2400).map(|turn| start + turn * 25 * MILLISECOND);
        for end_ns in times.clone() {
            let mut batch = RecordBatch::default();
            assert!(batch.charge(&merger.budget, RecordBatch::SIZE));
            batch.take_buffers(spare.try_recv().ok());
            let event = Event {
                end_ns,
                ..Event::default()
            };
            batch.push(&event, Texts::Normalized, false);
            merger.step(end_ns, [batch].into_iter());
        }
        assert_eq!(merger.order.latest(), 0, "a record left before its time");

        merger.step(start + 121 * SECOND, [].into_iter());
        assert_eq!(Some(merger.order.latest()), times.max());
        let all_is_given_back = RecordBatch::default().charge(&merger.budget, 128 << 20);
        assert!(all_is_given_back);
    }
}
