//! Puts back the files that are removed or changed under a running collector, and gives way if another
//! collector has taken the directory meanwhile.

use std::io;
use std::path::Path;
use std::sync::PoisonError;

use anyhow::anyhow;
use cmdstat_protocol::snapshot::Collector;
use signal_hook::consts::SIGTERM;

use crate::daemon::control::Listener;
use crate::store::snapshot::{Part, Snapshot};
use crate::store::{Lock, Stamp, Store, literals, notices};
use crate::sys::message::say;

pub struct Repair {
    store: Store,
    control: Listener,
    displaced: bool,
    /// Why the last repair failed, so that it is said once.
    error: Option<String>,
}

/// The files that only the writer can write.
#[derive(Clone, Copy, Default)]
pub struct Files<T> {
    pub snapshot: T,
    pub checkpoint: T,
}

impl Repair {
    pub fn new(store: Store, control: Listener) -> Self {
        Self {
            store,
            control,
            displaced: false,
            error: None,
        }
    }

    /// Puts back the directory, the lock and the control socket, and returns which of the files
    /// are no longer as they were `written`.
    ///
    /// `None` means that another collector has the directory. This process has then been told to
    /// stop, and must write nothing but its [`rescue`](Self::rescue).
    pub fn run(
        &mut self,
        lock: &mut Lock,
        collector: &Collector,
        written: Files<Option<Stamp>>,
    ) -> Option<Files<bool>> {
        if self.displaced {
            return None;
        }
        let dir = self.store.dir.clone();
        let differs =
            |written: Option<_>, path: &Path| written.is_some() && Stamp::of(path) != written;
        let missing = Files {
            snapshot: differs(written.snapshot, &dir.snapshot()),
            checkpoint: differs(written.checkpoint, &dir.checkpoint()),
        };
        let is_changed = (missing.snapshot && dir.snapshot().exists())
            || (missing.checkpoint && dir.checkpoint().exists());
        let lacks_lock = Stamp::id_of(&dir.lock()) != lock.id();
        let parts = [
            ("directory", lacks_lock && !dir.path().exists()),
            ("lock", lacks_lock),
            ("control socket", self.control.is_missing()),
            ("snapshot", missing.snapshot),
            ("checkpoint", missing.checkpoint),
        ];
        let names: Vec<_> = (parts.into_iter())
            .filter_map(|(name, lacking)| lacking.then_some(name))
            .collect();
        let outcome = self.put_back(lock, lacks_lock, collector);
        let (names, place) = (names.join(", "), dir.path().display());
        if self.displaced {
            say!("{place} was removed or unlocked, and another collector took it; this one stops");
            // The collector stops as on a signal, so that the socket is drained and every event is in the rescued totals.
            let _ = signal_hook::low_level::raise(SIGTERM);
            return None;
        }
        let error = outcome.err().map(|error| error.to_string());
        match &error {
            None if names.is_empty() => {}
            None if is_changed => notices::post(
                &self.store,
                &format!("changed by another program in {place}, and written again: {names}"),
            ),
            None => notices::post(
                &self.store,
                &format!("removed from {place}, and put back: {names}"),
            ),
            Some(_) if error == self.error => {}
            Some(error) => say!("cannot put back what was removed from {place} ({names}): {error}"),
        }
        self.error = error;
        Some(missing)
    }

    fn put_back(&mut self, lock: &mut Lock, lacks_lock: bool, ours: &Collector) -> io::Result<()> {
        let Store {
            dir, mode, lock_id, ..
        } = &self.store;
        if lacks_lock {
            // Other threads wait at the fence meanwhile, or they would take our new lock for another's.
            let mut lock_id = lock_id.lock().unwrap_or_else(PoisonError::into_inner);
            // A collector may also have come and gone while this one was suspended.
            let used_since = Snapshot::open(&dir.snapshot(), Part::Status)
                .is_ok_and(|found| found.status.collector.started_ns > ours.started_ns);
            let taken = if used_since {
                Ok(false)
            } else {
                lock.take_again(dir, *mode)
            };
            *lock_id = lock.id();
            self.displaced = !taken?;
            if self.displaced {
                return Ok(());
            }
        }
        if ours.keep_literals {
            literals::mark(&self.store);
        }
        match self.control.is_missing() {
            true => self.control.listen(),
            false => Ok(()),
        }
    }

    /// Saves the totals of a displaced collector, under a name that no other uses.
    /// It returns the error to exit with.
    pub fn rescue(&self, snapshot: &Snapshot) -> anyhow::Error {
        let store = Store::in_dir(self.store.dir.clone(), self.store.mode);
        let suffix = format!("displaced-{}", snapshot.status.collector.started_ns);
        let path = store.dir.snapshot().with_added_extension(suffix);
        if snapshot.status.collector.keep_literals {
            literals::mark(&store);
        }
        let place = path.display();
        match store.replace_synced(&path, &snapshot.to_bytes()) {
            Ok(()) => {
                let message = format!(
                    "a collector lost this directory to another; `cmdstat report {place}` shows its totals"
                );
                notices::post(&store, &message);
                anyhow!("another collector is using the directory")
            }
            Err(error) => anyhow!("the totals are lost: cannot write {place}: {error}"),
        }
    }
}
