//! Records history: cuts what each snapshot added into periods. It has no clock: the time is that
//! of the latest snapshot.

mod feed;
#[cfg(test)]
mod tests;

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::bail;
use cmdstat_protocol::snapshot::Incidents;

pub(super) use self::feed::Feed;

use crate::model::{Groups, Status};
use crate::store::dir::Dir;
use crate::store::history::open::{self, Head, Open};
use crate::store::history::schema::{self, Error, Result};
use crate::store::history::write::{Database, Supervisor};
use crate::store::history::{Settings, Span, Watermark};
use crate::store::{self, Stamp, Store, notices};
use crate::sys::clock::SECOND;
use crate::sys::memory::Allocator;
use crate::sys::message::say;

const RETRY_AFTER: u64 = 2 * SECOND;
/// The senders that outlived a restart have all been heard from by then.
const SENDERS_HEARD: u64 = 30 * SECOND;
/// A clock that goes back by less is taken to stand still.
const CLOCK_SLACK: u64 = 5 * SECOND;

pub struct Recorder {
    settings: Settings,
    store: Store,
    supervisor: Supervisor,
    open: Option<Open>,
    /// The open period's file is out of date.
    unshared: bool,
    /// The stamp of the open period's file as it was written, to notice a change by another program.
    shared: Option<Stamp>,
    mark: Watermark,
    /// As of the latest snapshot. They are stored with each period.
    pub incidents: Incidents,
    /// Where the last period ended.
    ended_ns: u64,
    /// Roll-up or retention may be due.
    is_upkeep_due: bool,
    retry_ns: u64,
    /// Why the database, and the open period's file, could not be written last time.
    errors: [Option<String>; 2],
}

impl Recorder {
    /// `resumed` is what the collector starts from. Only a newer schema is an error: whatever
    /// else is wrong may heal.
    pub fn start(settings: Settings, store: Store, resumed: &Status) -> anyhow::Result<Self> {
        let (now, left) = (resumed.collector.started_ns, open::path(&store.dir));
        let mut recorder = Self {
            settings,
            supervisor: Supervisor::new(store.clone(), settings, &resumed.collector),
            store,
            shared: None,
            open: None,
            unshared: true,
            mark: Watermark::of(resumed),
            incidents: resumed.incidents.clone(),
            ended_ns: 0,
            is_upkeep_due: true,
            retry_ns: 0,
            errors: [None, None],
        };
        let stopped_ns = std::mem::replace(&mut recorder.mark.taken_ns, now);
        recorder.open = Open::read(&left, settings.limits, resumed.collector.keep_literals)
            .unwrap_or_else(|error| {
                let aside = store::set_aside(&left, now)
                    .map(|path| format!("; it is kept as {}", path.display()));
                let (path, aside) = (left.display(), aside.unwrap_or_default());
                let message = format!(
                    "{path} cannot be used: {error}{aside}, and its events count as unrecorded"
                );
                notices::post(&recorder.store, &message);
                None
            });
        let token = recorder.open.as_ref().map(|open| open.head.token);
        let found = recorder.attempt(|db| {
            let stored = token.map_or(Ok(false), |token| schema::holds(db, token))?;
            Ok((stored, schema::mark(db)?, schema::newest(db, false)?))
        });
        let (stored, mark, newest) = match found {
            Err(error @ Error::Newer(_)) => {
                let path = recorder.database_path();
                bail!(
                    "cannot use {}: {error}, or give --no-history",
                    path.display()
                )
            }
            found => found.unwrap_or_default(),
        };
        recorder.ended_ns = newest.map_or(0, |period| period.span.end_ns);
        recorder.open.take_if(|_| stored);
        if let Some(before) = recorder.open.as_ref().map(|open| open.head.mark).or(mark) {
            recorder.reconcile(&before, stopped_ns);
        }
        recorder.close(now);
        let mark = recorder.mark;
        if recorder.open.is_none() {
            let _ = recorder.attempt(|db| schema::set_mark(db, &mark));
        }
        recorder.store.sweep_for(&recorder.open_path());
        recorder.share();
        if left != recorder.open_path() {
            let _ = fs::remove_file(left);
        }
        Ok(recorder)
    }

    /// A recorder with no collector around it, for tests and benchmarks.
    pub fn in_folder(settings: Settings, dir: &Path, resumed: &Status) -> anyhow::Result<Self> {
        Self::start(settings, Store::in_dir(Dir(dir.into()), 0o640), resumed)
    }

    /// Accounts for the difference between history and the snapshot that was resumed from.
    fn reconcile(&mut self, before: &Watermark, stopped_ns: u64) {
        let resumed = Watermark {
            taken_ns: stopped_ns,
            ..self.mark
        };
        let change = before.change_to(&resumed);
        self.mark.ahead = change.ahead;
        if (change.calls, change.lost, change.recovered) != (0, 0, 0) {
            let head = &mut self.touch(stopped_ns).head;
            head.gaps.unrecorded = head.gaps.unrecorded.saturating_add(change.calls);
            head.add_loss(change);
        }
        if let Some(open) = &mut self.open {
            open.head.mark = self.mark;
        }
    }

    /// Notices what other programs have done to history's files, and mends it.
    pub fn watch(&mut self) {
        if self.may_try() && self.supervisor.is_due() {
            let (now, mark) = (self.begins_ns(), self.mark);
            // Without a mark, readers would take every event for one that a new database missed.
            let outcome = self.supervisor.inspect(now, |db| match schema::mark(db)? {
                Some(_) => Ok(()),
                None => schema::set_mark(db, &mark),
            });
            self.note_outcome(&outcome);
        }
        let path = self.open_path();
        if self
            .shared
            .take_if(|shared| Stamp::of(&path) != Some(*shared))
            .is_some()
        {
            self.unshared = true;
            let path = path.display();
            notices::post(
                &self.store,
                &format!("{path} was removed or changed, and is written again"),
            );
        }
    }

    /// Takes the events up to the snapshot that `mark` is of. `folded` of them were put in `other`
    /// on their way here.
    pub fn record(&mut self, batch: &Groups, folded: u64, mark: Watermark) {
        let (now, period) = (mark.taken_ns, self.settings.period_ns);
        let before = std::mem::replace(&mut self.mark, mark);
        self.is_upkeep_due |= now / period != before.taken_ns / period;
        self.close_if_over(now);

        let change = before.change_to(&mark);
        if now <= mark.started_ns + SENDERS_HEARD {
            self.mark.ahead = change.ahead;
        }
        if batch.is_empty()
            && (mark.lost, self.mark.ahead) == (before.within(&mark).1, before.ahead)
        {
            return;
        }
        let open = self.touch(now);
        open.add(batch);
        open.head.gaps.folded = open.head.gaps.folded.saturating_add(folded);
        open.head.add_loss(change);
    }

    /// Stores the open period if it has ended by `now`, or if the clock has been set back.
    fn close_if_over(&mut self, now: u64) {
        let over = |open: &Open| {
            now >= open.head.span.end_ns || now + CLOCK_SLACK < open.head.span.last_ns
        };
        if self.open.as_ref().is_some_and(over) && self.may_try() {
            self.close(u64::MAX);
        }
    }

    /// The open period, which now reaches to `now`: one that cannot be stored grows longer.
    fn touch(&mut self, now: u64) -> &mut Open {
        let Settings {
            period_ns, limits, ..
        } = self.settings;
        let ended_ns = Some(self.ended_ns).filter(|&end| end <= now + CLOCK_SLACK);
        let now = now.max(ended_ns.unwrap_or(0));
        let start_ns = now - now % period_ns;
        let open = self.open.get_or_insert_with(|| {
            let head = Head {
                token: getrandom::u64().unwrap_or(now) as i64,
                span: Span {
                    start_ns: start_ns.max(ended_ns.unwrap_or(0)),
                    first_ns: now,
                    ..Span::default()
                },
                ..Head::default()
            };
            Open::new(head, limits)
        });
        let span = &mut open.head.span;
        span.end_ns = span.end_ns.max(start_ns + period_ns);
        span.last_ns = span.last_ns.max(now);
        open.head.mark = self.mark;
        self.unshared = true;
        open
    }

    /// Stores the open period, which ends by `end_ns`. If that fails, it stays open.
    fn close(&mut self, end_ns: u64) {
        let Some(mut open) = self.open.take() else {
            return;
        };
        let span = &mut open.head.span;
        span.end_ns = span.end_ns.min(end_ns).max(span.last_ns + 1);
        open.settle();
        // Intervals add up while a large period is stored, which is when the collector takes most memory.
        if open.table.groups().list.len() > feed::MAX_JOINED {
            Allocator::trim();
        }
        let incidents = self.incidents.clone();
        match self.attempt(|db| db.store(&open, &incidents)) {
            Ok(()) => {
                self.ended_ns = open.head.span.end_ns;
                (self.unshared, self.is_upkeep_due) = (true, true);
            }
            Err(_) => self.open = Some(open),
        }
    }

    /// Lets readers see the open period, if it has changed.
    pub fn share(&mut self) {
        if !self.unshared {
            return;
        }
        let path = self.open_path();
        let outcome = match &mut self.open {
            Some(open) => {
                // `status` looks for an error only in the first segment.
                let anew = self.shared.is_none() || open.head.error != self.errors[0];
                open.head.error.clone_from(&self.errors[0]);
                open.save(&self.store, &path, anew)
            }
            None => {
                // A file that cannot be removed does no harm: its token is in the database.
                let _ = self.store.fence().and_then(|()| fs::remove_file(&path));
                Ok(())
            }
        };
        self.unshared = outcome.is_err();
        self.shared = Stamp::of(&path);
        self.report(1, path, outcome.err().map(|error| error.to_string()));
    }

    /// Does one step of roll-up or retention, and returns whether there may be more to do.
    pub fn tidy(&mut self) -> bool {
        if !self.is_upkeep_due || !self.may_try() {
            return false;
        }
        let (now, settings) = (self.mark.taken_ns, self.settings);
        let open_ns = self
            .open
            .as_ref()
            .map_or(now, |open| open.head.span.start_ns);
        // Success here does not show that a period can be stored again.
        let waiting = self.open.as_ref().and(self.errors[0].as_ref()).is_some();
        let step = |db: &mut Database| db.tidy(&settings, now, open_ns);
        let outcome = match waiting {
            true => self.supervisor.run(self.begins_ns(), step),
            false => self.attempt(step),
        };
        self.is_upkeep_due = outcome.unwrap_or(false);
        self.is_upkeep_due
    }

    /// Ends the open period early.
    pub fn finish(mut self) {
        self.close(self.mark.taken_ns);
        self.share();
    }

    fn may_try(&self) -> bool {
        let wait = self.retry_ns.saturating_sub(self.mark.taken_ns);
        wait == 0 || wait > RETRY_AFTER
    }

    /// Where a new database would begin.
    fn begins_ns(&self) -> u64 {
        (self.open.as_ref()).map_or(self.mark.taken_ns, |open| open.head.span.start_ns)
    }

    /// Runs `work` on the database, and reports a failure.
    fn attempt<T>(&mut self, work: impl Fn(&mut Database) -> Result<T>) -> Result<T> {
        let outcome = self.supervisor.run(self.begins_ns(), work);
        self.note_outcome(&outcome);
        outcome
    }

    fn note_outcome<T>(&mut self, outcome: &Result<T>) {
        if outcome.is_err() {
            self.retry_ns = self.mark.taken_ns + RETRY_AFTER;
        }
        let starting = self.mark.taken_ns == self.mark.started_ns;
        if !(starting && matches!(outcome, Err(Error::Newer(_)))) {
            let error = outcome.as_ref().err().map(Error::to_string);
            self.report(0, self.database_path(), error);
        }
    }

    /// Prints a message only when the error begins, changes or ends.
    fn report(&mut self, which: usize, path: PathBuf, error: Option<String>) {
        let error = error.map(|error| format!("cannot write {}: {error}", path.display()));
        if self.errors[which] == error {
            return;
        }
        match &error {
            Some(error) => say!("{error}; history keeps its open period in memory meanwhile"),
            None => say!("{} is being written again", path.display()),
        }
        self.errors[which] = error;
        self.unshared |= which == 0;
    }

    fn open_path(&self) -> PathBuf {
        open::beside(&self.store.snapshot())
    }

    fn database_path(&self) -> PathBuf {
        let [path, ..] = schema::files(&self.store.dir);
        path
    }
}
