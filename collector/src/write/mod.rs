//! The writer thread: merges the receiver's deltas, and publishes a snapshot if anything changed.

mod checkpoint;
mod lock;
mod repair;
mod resume;
mod stamp;
mod store;

use std::fs::File;
use std::io::{self, ErrorKind};
use std::path::Path;
use std::sync::mpsc::{Receiver, Sender};

use anyhow::{Context, anyhow};
use cmdstat_protocol::snapshot::{Health, Snapshot};

use checkpoint::Checkpointer;
pub use lock::Lock;
use repair::{Files, Repair};
pub use resume::{resume, set_aside};
pub use stamp::Stamp;
pub use store::{Store, create_dir, temporary_prefix};

use crate::aggregate::{Delta, Handover, Interval, Occasion, Table, Witness, grow};
use crate::control::Listener;
use crate::message::say;
use crate::sys::clock::{self, Now, SECOND};

/// A checkpoint that failed is tried again after this long, at the latest.
const RETRY_AFTER: u64 = 2 * SECOND;

#[derive(Clone, Copy)]
enum Written {
    Snapshot,
    Checkpoint,
}

/// Follows the table from snapshot to snapshot, as history does. Only `finish` may wait.
pub trait Follower: Witness + Send {
    /// What it has witnessed so far is in this snapshot.
    fn publish(&mut self, snapshot: &Snapshot);
    /// The same for the last snapshot.
    fn finish(self: Box<Self>, snapshot: &Snapshot);
}

pub struct Writer {
    table: Table,
    store: Store,
    /// Before the lock, so that the control socket is removed while the directory is still ours.
    repair: Repair,
    lock: Lock,
    checkpointer: Checkpointer,
    history: Option<Box<dyn Follower>>,
    checkpoint_every: u64,
    /// On the monotonic clock.
    next_checkpoint: u64,
    /// The table has changed since the last snapshot, and that since the last checkpoint.
    unwritten: bool,
    unsynced: bool,
    /// Why each of the two could not be written last time.
    errors: [Option<String>; 2],
    buffer: Vec<u8>,
}

impl Writer {
    /// Writes the first snapshot, and marks the collector as live.
    pub fn start(
        table: Table,
        store: Store,
        lock: Lock,
        control: Listener,
        checkpoint_every: u64,
        history: Option<Box<dyn Follower>>,
    ) -> anyhow::Result<Self> {
        let mut writer = Self {
            table,
            checkpointer: Checkpointer::start(store.clone()).context("cannot start a thread")?,
            history,
            repair: Repair::new(store.clone(), control),
            store,
            lock,
            checkpoint_every,
            next_checkpoint: 0,
            unwritten: true,
            unsynced: false,
            errors: [None, None],
            buffer: Vec::new(),
        };
        writer.store.sweep();
        writer.stamp(Now::read());
        match writer.write_snapshot() {
            // A full disk heals; a wrong path does not.
            Err(error)
                if !matches!(
                    error.kind(),
                    ErrorKind::StorageFull | ErrorKind::QuotaExceeded
                ) =>
            {
                return Err(anyhow!(failure(&writer.store.snapshot(), &error)));
            }
            outcome => writer.report(Written::Snapshot, outcome),
        }
        writer.note();
        (writer.lock.mark_listening()).context("cannot lock the directory")?;
        Ok(writer)
    }

    /// Runs until the last handover. It fails if the last snapshot could not be saved.
    pub fn run(mut self, inbox: Receiver<Handover>, spares: Sender<Delta>) -> anyhow::Result<()> {
        for Handover { mut delta, publish } in inbox {
            if let Some((_, Occasion::Reset(since_ns, _))) = &publish {
                self.reset(*since_ns);
            }
            self.unwritten |= !delta.is_empty();
            let witness = self.history.as_deref_mut().map(|it| it as &mut dyn Witness);
            (self.table).merge(&mut delta, clock::monotonic(), witness);
            // Before the disk is touched, so that the receiver can hand over once more meanwhile.
            let _ = spares.send(delta);
            let Some((interval, occasion)) = publish else {
                continue;
            };
            self.enter(interval);
            let owns_directory = self.put_back();
            match occasion {
                Occasion::Last if !owns_directory => {
                    self.table.snapshot.collector.stopped = true;
                    return Err(self.repair.rescue(&self.table.snapshot));
                }
                _ if !owns_directory => {}
                Occasion::Regular => self.publish(false),
                Occasion::Reset(_, answer) => drop(answer.send(self.save())),
                Occasion::Last => {
                    self.table.snapshot.collector.stopped = true;
                    let saved = self.save();
                    if let Some(history) = self.history.take() {
                        history.finish(&self.table.snapshot);
                    }
                    return saved.or(Err(anyhow!("the latest statistics are not safely on disk")));
                }
            }
        }
        Ok(())
    }

    /// Sees to files that were removed. False if another collector has taken the directory.
    fn put_back(&mut self) -> bool {
        self.end_checkpoint(false);
        let [snapshot, checkpoint] = self.errors.each_ref().map(Option::is_none);
        let written = Files {
            snapshot,
            checkpoint: checkpoint && self.next_checkpoint > 0 && !self.checkpointer.is_busy(),
        };
        let (lock_id, collector) = (self.lock.id(), &self.table.snapshot.collector);
        let Some(missing) = self.repair.run(&mut self.lock, collector, written) else {
            return false;
        };
        if self.lock.id() != lock_id {
            self.note();
        }
        self.unwritten |= missing.snapshot;
        if missing.checkpoint {
            (self.unsynced, self.next_checkpoint) = (true, 0);
        }
        true
    }

    fn reset(&mut self, since_ns: u64) {
        self.table.clear();
        let snapshot = &mut self.table.snapshot;
        snapshot.health = Health::default();
        let collector = &mut snapshot.collector;
        (collector.since_ns, collector.down_ns) = (since_ns, 0);
        collector.resets += 1;
        collector.outages.clear();
    }

    fn stamp(&mut self, now: Now) {
        let snapshot = &mut self.table.snapshot;
        let passed = now
            .monotonic
            .saturating_sub(snapshot.collector.taken_monotonic_ns);
        snapshot.backends.iter_mut().for_each(|it| grow(it, passed));
        (
            snapshot.collector.taken_ns,
            snapshot.collector.taken_monotonic_ns,
        ) = (now.wall, now.monotonic);
    }

    fn enter(&mut self, interval: Interval) {
        self.stamp(interval.now);
        let (snapshot, mut health) = (&mut self.table.snapshot, interval.health);
        let old = &mut snapshot.health;
        (health.evicted, health.write_failures) = (old.evicted, old.write_failures);
        // Heartbeats are not news.
        (old.datagrams, old.bytes) = (health.datagrams, health.bytes);
        self.unwritten |= *old != health
            || snapshot.collector.logs != interval.logs
            || interval.ledger.is_some()
            || interval.backends.is_some();
        (snapshot.health, snapshot.collector.logs) = (health, interval.logs);
        if let Some(ledger) = interval.ledger {
            snapshot.ledger = ledger;
        }
        if let Some(backends) = interval.backends {
            snapshot.backends = backends;
        }
    }

    fn write_snapshot(&mut self) -> io::Result<()> {
        self.table.snapshot.collector.serial += 1;
        self.table.snapshot.encode(&mut self.buffer);
        self.store.write_snapshot(&self.buffer)?;
        (self.unwritten, self.unsynced) = (false, true);
        Ok(())
    }

    /// With `sync`, it also waits until a checkpoint of this snapshot is on disk.
    fn publish(&mut self, sync: bool) {
        if self.unwritten {
            let outcome = self.write_snapshot();
            self.report(Written::Snapshot, outcome);
        }
        if let Some(history) = &mut self.history {
            history.publish(&self.table.snapshot);
        }
        self.end_checkpoint(sync);
        let now = clock::monotonic();
        if self.unsynced && !self.checkpointer.is_busy() && (sync || now >= self.next_checkpoint) {
            (self.unsynced, self.next_checkpoint) =
                (false, now.saturating_add(self.checkpoint_every));
            match File::open(self.store.snapshot()) {
                Ok(snapshot) => self.checkpointer.begin(snapshot),
                Err(error) => self.report(Written::Checkpoint, Err(error)),
            }
            self.end_checkpoint(sync);
        }
        self.lock.pulse();
    }

    fn save(&mut self) -> Result<(), String> {
        self.unwritten = true;
        self.publish(true);
        self.errors
            .iter()
            .flatten()
            .next()
            .cloned()
            .map_or(Ok(()), Err)
    }

    fn end_checkpoint(&mut self, wait: bool) {
        let Some(outcome) = self.checkpointer.outcome(wait) else {
            return;
        };
        if outcome.is_err() {
            self.unsynced = true;
            self.next_checkpoint = self.next_checkpoint.min(clock::monotonic() + RETRY_AFTER);
        }
        self.report(Written::Checkpoint, outcome);
    }

    /// Counts each failure, and speaks only when something changes.
    fn report(&mut self, what: Written, outcome: io::Result<()>) {
        let path = match what {
            Written::Snapshot => self.store.snapshot(),
            Written::Checkpoint => self.store.dir.checkpoint(),
        };
        let error = outcome.err().map(|error| failure(&path, &error));
        self.table.snapshot.health.write_failures += u64::from(error.is_some());
        if self.errors[what as usize] == error {
            return;
        }
        match &error {
            Some(error) => say!("{error}; the last good one stays, and counting goes on"),
            None => say!("{} is being written again", path.display()),
        }
        self.errors[what as usize] = error;
        self.note();
    }

    fn note(&self) {
        let _ = (self.lock).note(
            self.errors
                .iter()
                .flatten()
                .next()
                .map_or("", String::as_str),
        );
    }
}

fn failure(path: &Path, error: &io::Error) -> String {
    format!("cannot write {}: {error}", path.display())
}
