//! The writer thread: adds the receiver's intervals to the table, and publishes a snapshot if
//! anything changed.

mod checkpoint;
mod repair;
mod resume;

use std::fs::File;
use std::io::{self, ErrorKind};
use std::path::Path;
use std::sync::mpsc::{Receiver, Sender};

use anyhow::{Context, anyhow};
use cmdstat_protocol::snapshot::Health;

pub use self::resume::resume;

use self::checkpoint::Checkpointer;
use self::repair::{Files, Repair};
use super::control::Listener;
use super::handover::{FlushReason, Handover, ReceiverStatus};
use super::record::Feed;
use crate::model::{IncidentTracker, LiveTable, Status, age_backend};
use crate::store::snapshot::{Publisher, Snapshot};
use crate::store::{Lock, Stamp, Store};
use crate::sys::clock::{self, Now, SECOND};
use crate::sys::message::say;

/// A checkpoint that failed is tried again after this long, at the latest.
const RETRY_AFTER: u64 = 2 * SECOND;

#[derive(Clone, Copy)]
enum Written {
    Snapshot,
    Checkpoint,
}

pub struct Writer {
    status: Status,
    table: LiveTable,
    incidents: IncidentTracker,
    store: Store,
    /// Before the lock, so that the control socket is removed while the directory is still ours.
    repair: Repair,
    lock: Lock,
    checkpointer: Checkpointer,
    history: Option<Feed>,
    checkpoint_every: u64,
    /// On the monotonic clock.
    next_checkpoint: u64,
    /// The table has changed since the last snapshot, and that since the last checkpoint.
    unwritten: bool,
    unsynced: bool,
    /// The two files as they were last written.
    written: Files<Option<Stamp>>,
    /// Why each of the two could not be written last time.
    errors: [Option<String>; 2],
    publisher: Publisher,
}

impl Writer {
    /// Writes the first snapshot, and marks the collector as live.
    pub fn start(
        (status, table): (Status, LiveTable),
        (store, lock, control): (Store, Lock, Listener),
        checkpoint_every: u64,
        history: Option<Feed>,
    ) -> anyhow::Result<Self> {
        let mut writer = Self {
            status,
            table,
            incidents: IncidentTracker::default(),
            checkpointer: Checkpointer::start(store.clone()).context("cannot start a thread")?,
            history,
            repair: Repair::new(store.clone(), control),
            store,
            lock,
            checkpoint_every,
            next_checkpoint: 0,
            unwritten: true,
            unsynced: false,
            written: Files::default(),
            errors: [None, None],
            publisher: Publisher::default(),
        };
        writer.store.sweep();
        writer.stamp(Now::read());
        match writer.write_snapshot() {
            // A full disk may get room later, so start anyway. Other errors are fatal.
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
    pub fn run(mut self, handovers: Receiver<Handover>, turns: Sender<()>) -> anyhow::Result<()> {
        for Handover { interval, flush } in handovers {
            if let Some((_, FlushReason::Reset(since_ns, _))) = &flush {
                self.reset(*since_ns);
            }
            self.unwritten |= !interval.groups.is_empty();
            let admitted = self.table.add(interval);
            if let Some(history) = &mut self.history {
                history.add(admitted);
            }
            // Before the disk is touched, so that the receiver can hand over once more meanwhile.
            let _ = turns.send(());
            let Some((status, reason)) = flush else {
                continue;
            };
            self.enter(status);
            let owns_directory = self.put_back();
            match reason {
                FlushReason::Last if !owns_directory => {
                    self.status.collector.stopped = true;
                    let (status, groups) = (self.status, self.table.groups().clone());
                    return Err(self.repair.rescue(&Snapshot { status, groups }));
                }
                _ if !owns_directory => {}
                FlushReason::Regular => self.publish(false),
                FlushReason::Reset(_, answer) => drop(answer.send(self.save())),
                FlushReason::Last => {
                    self.status.collector.stopped = true;
                    let saved = self.save();
                    if let Some(history) = self.history.take() {
                        history.finish(&self.status);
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
        let mut written = self.written;
        written.checkpoint.take_if(|_| self.checkpointer.is_busy());
        let (lock_id, collector) = (self.lock.id(), &self.status.collector);
        let Some(missing) = self.repair.run(&mut self.lock, collector, written) else {
            return false;
        };
        if self.lock.id() != lock_id {
            self.note();
        }
        if missing.snapshot {
            (self.unwritten, self.written.snapshot) = (true, None);
        }
        if missing.checkpoint {
            self.written.checkpoint = None;
            (self.unsynced, self.next_checkpoint) = (true, 0);
        }
        true
    }

    fn reset(&mut self, since_ns: u64) {
        self.table.clear();
        self.status.health = Health::default();
        let collector = &mut self.status.collector;
        (collector.since_ns, collector.down_ns) = (since_ns, 0);
        collector.resets += 1;
        collector.outages.clear();
    }

    /// Moves the status on to this instant.
    fn stamp(&mut self, now: Now) {
        let collector = &mut self.status.collector;
        let passed_ns = now.monotonic.saturating_sub(collector.taken_monotonic_ns);
        (self.status.backends.iter_mut()).for_each(|backend| age_backend(backend, passed_ns));
        (collector.taken_ns, collector.taken_monotonic_ns) = (now.wall, now.monotonic);
    }

    fn enter(&mut self, received: ReceiverStatus) {
        self.stamp(received.now);
        let (status, mut health) = (&mut self.status, received.health);
        let old = &mut status.health;
        (health.evicted, health.write_failures) = (old.evicted, old.write_failures);
        health.folded = old.folded.saturating_add(received.folded[0]);
        health.parts_folded = old.parts_folded.saturating_add(received.folded[1]);
        health.incidents_dropped = old.incidents_dropped;
        // Heartbeats move these two counts, and must not cause a new snapshot.
        (old.datagrams, old.bytes) = (health.datagrams, health.bytes);
        self.unwritten |= *old != health
            || status.collector.logs != received.logs
            || received.ledger.is_some()
            || received.backends.is_some();
        (status.health, status.collector.logs) = (health, received.logs);
        if let Some(ledger) = received.ledger {
            status.ledger = ledger;
        }
        if let Some(backends) = received.backends {
            status.backends = backends;
        }
        self.unwritten |=
            (self.incidents).observe(&mut status.incidents, &status.backends, received.now.wall);
        status.health.incidents_dropped += std::mem::take(&mut self.incidents.dropped);
    }

    fn write_snapshot(&mut self) -> io::Result<()> {
        let (health, table) = (&mut self.status.health, &mut self.table);
        health.evicted = health
            .evicted
            .saturating_add(std::mem::take(&mut table.evicted));
        health.folded = health
            .folded
            .saturating_add(std::mem::take(&mut table.folded));
        health.parts_folded = health
            .parts_folded
            .saturating_add(table.take_folded_parts());
        self.status.collector.serial += 1;
        let (changed, groups) = (table.take_changes(), table.groups());
        let stamp = (self.publisher).publish(&self.store, (&self.status, groups), &changed)?;
        self.written.snapshot = Some(stamp);
        (self.unwritten, self.unsynced) = (false, true);
        Ok(())
    }

    /// With `sync`, it also waits until a checkpoint of this snapshot is on disk.
    fn publish(&mut self, sync: bool) {
        if self.unwritten {
            let outcome = self.write_snapshot();
            self.report(Written::Snapshot, outcome);
        } else {
            self.publisher.expire_spare();
        }
        // After a reset or at the end, no earlier figures may stay behind.
        if sync {
            self.publisher.remove_spare();
        }
        if let Some(history) = &mut self.history {
            history.publish(&self.status);
        }
        self.end_checkpoint(sync);
        let now = clock::monotonic();
        let is_due = self.unsynced && (sync || now >= self.next_checkpoint);
        if let Some(stamp) = self
            .written
            .snapshot
            .filter(|_| is_due && !self.checkpointer.is_busy())
        {
            (self.unsynced, self.next_checkpoint) =
                (false, now.saturating_add(self.checkpoint_every));
            match File::open(self.store.snapshot()) {
                Ok(snapshot) => self.checkpointer.begin(snapshot, stamp),
                Err(error) => self.report(Written::Checkpoint, Err(error)),
            }
            self.end_checkpoint(sync);
        }
        self.lock.heartbeat();
    }

    fn save(&mut self) -> Result<(), String> {
        self.unwritten = true;
        self.publish(true);
        self.error().map_or(Ok(()), |error| Err(error.into()))
    }

    /// Why the snapshot or the checkpoint cannot be written.
    fn error(&self) -> Option<&str> {
        self.errors.iter().flatten().next().map(String::as_str)
    }

    fn end_checkpoint(&mut self, wait: bool) {
        let Some(outcome) = self.checkpointer.outcome(wait) else {
            return;
        };
        let outcome = outcome.map(|stamp| self.written.checkpoint = Some(stamp));
        if outcome.is_err() {
            self.unsynced = true;
            self.next_checkpoint = self.next_checkpoint.min(clock::monotonic() + RETRY_AFTER);
        }
        self.report(Written::Checkpoint, outcome);
    }

    /// Counts each failure, and prints a message only when the error begins, changes or ends.
    fn report(&mut self, what: Written, outcome: io::Result<()>) {
        let path = match what {
            Written::Snapshot => self.store.snapshot(),
            Written::Checkpoint => self.store.dir.checkpoint(),
        };
        let error = outcome.err().map(|error| failure(&path, &error));
        self.status.health.write_failures += u64::from(error.is_some());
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
        let _ = self.lock.note(self.error().unwrap_or_default());
    }
}

fn failure(path: &Path, error: &io::Error) -> String {
    format!("cannot write {}: {error}", path.display())
}
