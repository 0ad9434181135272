//! The writer's end of history, and the thread at the other end.
//!
//! While the thread is busy with one batch, the writer adds its intervals up for the next, within
//! the limits of a period: it never waits, and nothing is dropped.

use std::sync::mpsc::{self, Receiver, Sender, TryRecvError};
use std::time::Duration;
use std::{io, mem, thread};

use ahash::AHashSet;
use cmdstat_protocol::snapshot::Incidents;

use super::Recorder;
use crate::model::{Group, Groups, Limits, Status, Table};
use crate::store::history::Watermark;
use crate::sys::message::say;

/// How long an exiting collector waits for the last period to be stored.
const LAST_WRITE: Duration = Duration::from_secs(15);

/// Intervals with more groups and parts than this, and than a period has groups, take less memory merged.
pub(super) const MAX_JOINED: usize = 40_000;

/// The events that history has yet to take.
#[expect(clippy::large_enum_variant, reason = "there is one at a time")]
enum Backlog {
    /// Intervals as they came, while they are within the limits of a period.
    Joined(Groups),
    Merged(Box<Table>),
}

impl Default for Backlog {
    fn default() -> Self {
        Self::Joined(Groups::default())
    }
}

/// What the thread is given for a snapshot, beside its incidents.
#[expect(clippy::large_enum_variant, reason = "there is one at a time")]
enum Work {
    Record(Backlog, Watermark),
    /// Only to store the period that has ended by this time.
    EndPeriod(u64),
}

pub struct Feed {
    backlog: Backlog,
    limits: Limits,
    period_ns: u64,
    /// The time of the last snapshot for which the thread had work.
    given_ns: u64,
    /// The backlog was kept from the thread last time, while that stored a period.
    was_kept_back: bool,
    batches: Sender<(Work, Incidents)>,
    /// The thread gives a turn for each batch that it has taken in.
    turns: Receiver<()>,
}

impl Feed {
    pub fn start(recorder: Recorder) -> io::Result<Self> {
        let (limits, period_ns) = (recorder.settings.limits, recorder.settings.period_ns);
        let (batches, inbox) = mpsc::channel();
        let (give_turn, turns) = mpsc::channel();
        let _ = give_turn.send(());
        (thread::Builder::new().name("history".into()))
            .spawn(move || run(recorder, &inbox, &give_turn))?;
        Ok(Self {
            backlog: Backlog::default(),
            limits,
            period_ns,
            given_ns: 0,
            was_kept_back: false,
            batches,
            turns,
        })
    }

    /// Takes an interval's events.
    pub fn add(&mut self, groups: Groups) {
        let most = (self.limits.of_parts().groups.min(MAX_JOINED)).max(self.limits.groups);
        let fits = |both: [&Groups; 2]| {
            let mut commands = AHashSet::new();
            // The parts of a command share its text.
            let size = |group: &Group| match commands.insert(group.key().command()) {
                true => group.size(),
                false => group.size() - group.command().size(),
            };
            let all = both.iter().flat_map(|groups| &groups.list);
            all.clone().count() <= most
                && all.map(size).sum::<usize>() <= self.limits.bytes
                && commands.len() <= self.limits.groups
        };
        match &mut self.backlog {
            Backlog::Joined(waiting) if waiting.is_empty() => *waiting = groups,
            Backlog::Joined(waiting) if fits([waiting, &groups]) => waiting.append(groups),
            Backlog::Joined(waiting) => {
                let mut table = Box::new(Table::new(self.limits));
                table.absorb(mem::take(waiting));
                table.add_all(&groups);
                self.backlog = Backlog::Merged(table);
            }
            Backlog::Merged(table) => table.add_all(&groups),
        }
    }

    /// All that was added is in the snapshot with this status. An empty batch is handed over too:
    /// it tells the time.
    pub fn publish(&mut self, status: &Status) {
        if self.turns.try_recv().is_err() {
            return;
        }
        let mark = Watermark::of(status);
        let before_ns = mem::replace(&mut self.given_ns, mark.taken_ns);
        let is_new_period = mark.taken_ns / self.period_ns != before_ns / self.period_ns;
        // Storing a large period takes seconds. A large batch does not wait through those by itself,
        // but here, where it is merged with the next ones. A merged one has waited already.
        let is_large =
            matches!(&self.backlog, Backlog::Joined(groups) if groups.list.len() > MAX_JOINED);
        // Never twice in a row: with short periods, every turn may be in a new one.
        self.was_kept_back = is_large && is_new_period && !self.was_kept_back;
        let work = match self.was_kept_back {
            true => Work::EndPeriod(mark.taken_ns),
            false => Work::Record(mem::take(&mut self.backlog), mark),
        };
        let _ = self.batches.send((work, status.incidents.clone()));
    }

    /// Hands over the last snapshot's events. That ends the open period early, and waits until it is stored.
    pub fn finish(self, status: &Status) {
        let work = Work::Record(self.backlog, Watermark::of(status));
        let _ = self.batches.send((work, status.incidents.clone()));
        drop(self.batches);
        loop {
            match self.turns.recv_timeout(LAST_WRITE) {
                Ok(()) => {}
                Err(mpsc::RecvTimeoutError::Disconnected) => return,
                Err(_) => return say!("the last period of history could not be stored in time"),
            }
        }
    }
}

fn run(mut recorder: Recorder, inbox: &Receiver<(Work, Incidents)>, give_turn: &Sender<()>) {
    loop {
        let (work, incidents) = match inbox.try_recv() {
            Ok(next) => next,
            // In small steps, between which a batch can come in.
            Err(TryRecvError::Empty) if recorder.tidy() => continue,
            Err(_) => match inbox.recv() {
                Ok(next) => next,
                Err(_) => return recorder.finish(),
            },
        };
        recorder.watch();
        recorder.incidents = incidents;
        match work {
            Work::EndPeriod(now) => recorder.close_if_over(now),
            Work::Record(backlog, mark) => {
                let (evicted_calls, groups) = match backlog {
                    Backlog::Joined(groups) => (0, groups),
                    Backlog::Merged(table) => (table.evicted_calls, table.into_groups()),
                };
                recorder.record(&groups, evicted_calls, mark);
            }
        }
        let _ = give_turn.send(());
        recorder.share();
        // One step at least, or a thread that is always behind would never apply retention.
        recorder.tidy();
    }
}
