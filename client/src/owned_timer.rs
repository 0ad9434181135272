//! A timer that borrows nothing.

use std::fmt;
use std::sync::Arc;

use crate::pool::Lease;
use crate::scan::CommandCopy;
use crate::timer::Stopwatch;
use crate::{Backend, Command, Event};

/// A running command that can be kept in a struct, a span or another task. It comes from
/// [`Backend::start_owned`] or [`BackendPool::start`](crate::BackendPool::start), and costs one
/// allocation, for its copy of the command and the tags.
///
/// If it is dropped unfinished, the command counts as failed, as with a [`Timer`](crate::Timer).
#[must_use = "a timer that is dropped counts its command as failed"]
pub struct OwnedTimer {
    owner: Owner,
    copy: CommandCopy,
    stopwatch: Stopwatch,
    is_stopped: bool,
}

enum Owner {
    Backend(Arc<Backend>),
    Pool(Lease),
}

impl Owner {
    fn backend(&self) -> &Backend {
        match self {
            Self::Backend(backend) => backend,
            Self::Pool(lease) => lease.backend(),
        }
    }
}

impl OwnedTimer {
    pub(crate) fn on_backend(
        backend: Arc<Backend>,
        command: Command<'_>,
        tags: &[(&str, &str)],
    ) -> Self {
        Self::start(Owner::Backend(backend), command, tags)
    }

    pub(crate) fn on_lease(lease: Lease, command: Command<'_>, tags: &[(&str, &str)]) -> Self {
        Self::start(Owner::Pool(lease), command, tags)
    }

    fn start(owner: Owner, command: Command<'_>, tags: &[(&str, &str)]) -> Self {
        Self {
            copy: CommandCopy::whole(command, tags),
            stopwatch: Stopwatch::start(owner.backend(), command, tags),
            owner,
            is_stopped: false,
        }
    }

    /// Replaces the command's text, as when a request's route becomes known. Its time goes on.
    pub fn set_command<'a>(&mut self, command: impl Into<Command<'a>>) {
        let (tags, len) = self.copy.tags();
        self.replace(CommandCopy::whole(command.into(), &tags[..len]));
    }

    /// Replaces the [tags](Event::tags) of the command's event and of its later samples.
    pub fn set_tags(&mut self, tags: &[(&str, &str)]) {
        self.replace(CommandCopy::whole(self.copy.command(), tags));
    }

    fn replace(&mut self, copy: CommandCopy) {
        let (tags, len) = copy.tags();
        (self.stopwatch).relabel(self.owner.backend(), copy.command(), &tags[..len]);
        self.copy = copy;
    }

    /// Says what the command waits for, as [`Backend::set_wait`] does.
    pub fn set_wait(&self, reason: &str) {
        if self.stopwatch.in_activity_view {
            self.owner.backend().set_wait(reason);
        }
    }

    /// The command succeeded, and returned or changed this many rows.
    pub fn finish(self, rows: u64) {
        self.stop_with(|backend, event| backend.record(event.rows(rows)));
    }

    /// The command failed, with a code as for [`Event::error`].
    pub fn fail(self, code: &str) {
        self.stop_with(|backend, event| backend.record(event.error(code)));
    }

    /// Ends the command, and gives `report` its backend and its event, to add to and record.
    /// An event that is not recorded is not counted.
    ///
    /// ```
    /// # use cmdstat_client::{Client, Labels};
    /// # let pool = Client::disabled().backend_pool(Labels::new());
    /// let timer = pool.start("SELECT * FROM orders");
    /// let counters = [("cache_misses", 1)];
    /// timer.stop_with(|backend, event| backend.record(event.rows(3).counters(&counters)));
    /// ```
    pub fn stop_with(mut self, report: impl FnOnce(&Backend, Event<'_>)) {
        self.stop(report);
    }

    fn stop(&mut self, report: impl FnOnce(&Backend, Event<'_>)) {
        self.is_stopped = true;
        let (backend, (tags, len)) = (self.owner.backend(), self.copy.tags());
        let event = (self.stopwatch).stop(backend, self.copy.command(), &tags[..len]);
        report(backend, event);
    }
}

impl Drop for OwnedTimer {
    fn drop(&mut self) {
        if !self.is_stopped
            && let Some(code) = self.stopwatch.code_when_dropped()
        {
            self.stop(|backend, event| backend.record(event.error(code)));
        }
    }
}

impl fmt::Debug for OwnedTimer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("OwnedTimer").finish_non_exhaustive()
    }
}
