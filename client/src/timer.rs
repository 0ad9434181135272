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
    started: i64,
    /// This command, and not one around it, is what the activity view shows.
    in_activity_view: bool,
    generation: u64,
}

impl<'a> Timer<'a> {
    #[inline]
    pub(crate) fn start(
        backend: &'a Backend,
        command: Command<'a>,
        tags: &'a [(&'a str, &'a str)],
    ) -> Self {
        let mut started = clock::monotonic();
        let shown = backend
            .slot()
            .filter(|(slot, _)| slot.start(command, tags, started));
        // A system call is no part of the command's time.
        if shown.is_some_and(|(_, wakeup)| wakeup.stir()) {
            started = clock::monotonic();
        }
        Self {
            backend,
            command,
            tags,
            started,
            in_activity_view: shown.is_some(),
            generation: fork::generation(),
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
        let ended = clock::monotonic();
        if self.in_activity_view
            && let Some((slot, _)) = self.backend.slot()
        {
            self.backend.sample_before_change(slot, ended);
            slot.finish();
        }
        Event {
            end: End::Monotonic(ended),
            ..Event::new(self.command, clock::between(self.started, ended)).tags(self.tags)
        }
    }
}

impl Drop for Timer<'_> {
    fn drop(&mut self) {
        // In a forked child this is a copy of the parent's timer, and the parent reports it.
        if self.generation == fork::generation() {
            let code = match std::thread::panicking() {
                true => "panic",
                false => "abandoned",
            };
            self.backend.record(self.event().error(code));
        }
    }
}
