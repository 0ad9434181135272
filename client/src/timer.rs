//! Times a command while it runs.

use std::mem::ManuallyDrop;

use crate::event::End;
use crate::sys::{clock, fork};
use crate::{Backend, Command, Event};

/// A running command, from [`Backend::start`]. It can be held across `.await`.
///
/// If it is dropped unfinished, the command counts as failed: with the code `panic` during a
/// panic, and otherwise, as when a future is cancelled, with `abandoned`.
#[derive(Debug)]
#[must_use = "a timer that is dropped counts its command as failed"]
pub struct Timer<'a> {
    backend: &'a Backend,
    command: Command<'a>,
    tags: &'a [(&'a str, &'a str)],
    stopwatch: Stopwatch,
}

impl<'a> Timer<'a> {
    #[inline]
    pub(crate) fn start(
        backend: &'a Backend,
        command: Command<'a>,
        tags: &'a [(&'a str, &'a str)],
    ) -> Self {
        Self {
            backend,
            command,
            tags,
            stopwatch: Stopwatch::start(backend, command, tags),
        }
    }

    /// The command succeeded, and returned or changed this many rows.
    #[inline]
    pub fn finish(self, rows: u64) {
        self.backend.record(self.stop().rows(rows));
    }

    /// The command failed, with a code as for [`Event::error`].
    #[inline]
    pub fn fail(self, code: &str) {
        self.backend.record(self.stop().error(code));
    }

    /// Ends the command and returns its event, for you to add to and record.
    ///
    /// ```
    /// # use cmdstat_client::{Client, Labels};
    /// # let backend = Client::disabled().backend(Labels::new());
    /// let timer = backend.start("SELECT * FROM orders");
    /// backend.record(timer.stop().rows(3).counters(&[("cache_misses", 1)]));
    /// ```
    #[inline]
    pub fn stop(self) -> Event<'a> {
        ManuallyDrop::new(self).event()
    }

    #[inline]
    fn event(&self) -> Event<'a> {
        self.stopwatch.stop(self.backend, self.command, self.tags)
    }
}

impl Drop for Timer<'_> {
    fn drop(&mut self) {
        if let Some(code) = self.stopwatch.code_when_dropped() {
            self.backend.record(self.event().error(code));
        }
    }
}

/// What borrowed and owned timers have in common.
#[derive(Debug)]
pub(crate) struct Stopwatch {
    started: i64,
    /// This command, and not one around it, is what the activity view shows.
    pub in_activity_view: bool,
    generation: u64,
}

impl Stopwatch {
    #[inline(always)]
    pub fn start(backend: &Backend, command: Command<'_>, tags: &[(&str, &str)]) -> Self {
        let mut started = clock::monotonic();
        let shown = backend
            .slot()
            .filter(|(slot, _)| slot.start(command, tags, started));
        // A system call is no part of the command's time.
        if shown.is_some_and(|(_, wakeup)| wakeup.schedule_tick()) {
            started = clock::monotonic();
        }
        Self {
            started,
            in_activity_view: shown.is_some(),
            generation: fork::generation(),
        }
    }

    #[inline(always)]
    pub fn stop<'a>(
        &self,
        backend: &Backend,
        command: Command<'a>,
        tags: &'a [(&'a str, &'a str)],
    ) -> Event<'a> {
        let ended = clock::monotonic();
        if self.in_activity_view
            && let Some((slot, _)) = backend.slot()
        {
            backend.sample_before_change(slot, ended);
            slot.finish();
        }
        Event {
            end: End::Monotonic(ended),
            ..Event::new(command, clock::between(self.started, ended)).tags(tags)
        }
    }

    /// Shows the running command with another text or other tags.
    pub fn relabel(&self, backend: &Backend, command: Command<'_>, tags: &[(&str, &str)]) {
        if self.in_activity_view
            && self.generation == fork::generation()
            && let Some((slot, _)) = backend.slot()
        {
            backend.sample_before_change(slot, clock::monotonic());
            slot.relabel(command, tags);
        }
    }

    /// The error of a command whose timer is dropped. `None` for a forked child's copy of the
    /// timer, since the parent reports that command.
    pub fn code_when_dropped(&self) -> Option<&'static str> {
        (self.generation == fork::generation()).then(|| match std::thread::panicking() {
            true => "panic",
            false => "abandoned",
        })
    }
}
