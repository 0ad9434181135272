//! The writer's end of history, and the thread at the other end.
//!
//! Two batches take turns. While the thread has not given one back, the writer goes on adding to
//! the other, within its room: it never waits, and nothing is dropped.

use std::sync::mpsc::{self, Receiver, Sender, TryRecvError};
use std::time::Duration;
use std::{io, thread};

use cmdstat_protocol::snapshot::{Group, Snapshot, Stats};

use super::Recorder;
use crate::aggregate::{GroupKey, Witness};
use crate::history::{Mark, Room, Sums};
use crate::message::say;
use crate::write::Follower;

/// How long an exiting collector waits for the last period to be stored.
const LAST_WRITE: Duration = Duration::from_secs(15);

pub struct Feed {
    batch: Sums,
    room: Room,
    batches: Sender<(Sums, Mark)>,
    spares: Receiver<Sums>,
}

impl Feed {
    pub fn start(recorder: Recorder) -> io::Result<Box<dyn Follower>> {
        let room = recorder.room();
        let (batches, inbox) = mpsc::channel();
        let (give_back, spares) = mpsc::channel();
        let _ = give_back.send(Sums::new(room));
        (thread::Builder::new().name("history".into()))
            .spawn(move || run(recorder, &inbox, &give_back))?;
        Ok(Box::new(Self {
            batch: Sums::new(room),
            room,
            batches,
            spares,
        }))
    }

    fn send(&mut self, spare: Sums, snapshot: &Snapshot) {
        let batch = std::mem::replace(&mut self.batch, spare);
        let _ = self.batches.send((batch, Mark::of(snapshot)));
    }
}

impl Follower for Feed {
    /// An empty batch is handed over too: it tells the time.
    fn publish(&mut self, snapshot: &Snapshot) {
        if let Ok(spare) = self.spares.try_recv() {
            self.send(spare, snapshot);
        }
    }

    /// Ends the open period early, and waits until it is stored.
    fn finish(mut self: Box<Self>, snapshot: &Snapshot) {
        self.send(Sums::new(self.room), snapshot);
        drop(self.batches);
        loop {
            match self.spares.recv_timeout(LAST_WRITE) {
                Ok(_) => {}
                Err(mpsc::RecvTimeoutError::Disconnected) => return,
                Err(_) => return say!("the last period of history could not be stored in time"),
            }
        }
    }
}

impl Witness for Feed {
    fn group(&mut self, key: GroupKey, group: Group) {
        self.batch.add(key, group);
    }

    fn other(&mut self, stats: &Stats, nested: bool) {
        self.batch.add_other(stats, nested);
    }
}

fn run(mut recorder: Recorder, inbox: &Receiver<(Sums, Mark)>, give_back: &Sender<Sums>) {
    loop {
        let (mut batch, mark) = match inbox.try_recv() {
            Ok(next) => next,
            // In small steps, between which a batch can come in.
            Err(TryRecvError::Empty) if recorder.tidy() => continue,
            Err(_) => match inbox.recv() {
                Ok(next) => next,
                Err(_) => return recorder.finish(),
            },
        };
        recorder.watch();
        recorder.record(&mut batch, mark);
        let _ = give_back.send(batch);
        recorder.share();
        // One step at least, or a thread that is always behind would never apply retention.
        recorder.tidy();
    }
}
