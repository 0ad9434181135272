//! The thread that syncs a checkpoint, so that a slow disk delays no snapshot.

use std::fs::File;
use std::sync::mpsc::{self, Receiver, Sender};
use std::{io, thread};

use crate::store::{Stamp, Store};

/// A thread that syncs copies of the snapshot to disk, one at a time.
pub struct Checkpointer {
    snapshots: Sender<(File, Stamp)>,
    outcomes: Receiver<io::Result<Stamp>>,
    busy: bool,
}

impl Checkpointer {
    pub fn start(store: Store) -> io::Result<Self> {
        let (snapshots, inbox) = mpsc::channel();
        let (outbox, outcomes) = mpsc::channel();
        thread::Builder::new()
            .name("checkpoint".into())
            .spawn(move || {
                for (snapshot, stamp) in inbox {
                    let _ = outbox.send(store.write_checkpoint(snapshot, stamp));
                }
            })?;
        Ok(Self {
            snapshots,
            outcomes,
            busy: false,
        })
    }

    pub fn is_busy(&self) -> bool {
        self.busy
    }

    pub fn begin(&mut self, snapshot: File, stamp: Stamp) {
        self.busy = self.snapshots.send((snapshot, stamp)).is_ok();
    }

    /// How the checkpoint that was begun went, if it has ended; with `wait`, once it has.
    pub fn outcome(&mut self, wait: bool) -> Option<io::Result<Stamp>> {
        let outcome = match self.busy && wait {
            true => self.outcomes.recv().ok(),
            false => self.outcomes.try_recv().ok(),
        };
        outcome.inspect(|_| self.busy = false)
    }
}
