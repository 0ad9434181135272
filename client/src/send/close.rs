//! Flushing and closing: by a caller that may wait, and by a drop, which may not.
//!
//! A sender says goodbye twice: if its goodbye is lost, the collector cannot know what else was.

use std::sync::atomic::Ordering;
use std::thread;
use std::time::Duration;

use super::Senders;
use super::dictionary::REDUNDANCY;
use super::sender::Sender;
use crate::sys::clock::{self, SECOND};

/// The longest that a flush or a close waits.
const LONGEST_WAIT: i64 = 10 * SECOND;
/// A sleep, unlike a yield, lets a holder of lower priority run and release its shard.
const SHARD_POLL: Duration = Duration::from_micros(50);
/// After a burst, the collector gets this long to make room for the second goodbye.
const GOODBYE_GAP: Duration = Duration::from_millis(20);
/// The bytes of long texts that leave unpaced when nobody can wait: they fit a default buffer.
const LAST_BURST: usize = 128 << 10;

impl Senders {
    /// Works on each sender, and waits until the deadline for those that are in use.
    fn each(&self, deadline: i64, mut work: impl FnMut(&mut Sender)) {
        for shard in self.used_shards() {
            while !shard.try_with(&mut work) && clock::monotonic() < deadline {
                thread::sleep(SHARD_POLL);
            }
        }
    }

    /// Paces out chunks and definitions until there are none, or `is_enough`.
    fn finish_backlog(&self, deadline: i64, is_enough: impl Fn() -> bool) {
        while !is_enough()
            && let Some(due) = self.send_backlog().filter(|&due| due < deadline)
        {
            thread::sleep(clock::between(clock::monotonic(), due));
        }
    }

    pub fn flush(&self) {
        let deadline = clock::monotonic() + LONGEST_WAIT;
        self.each(deadline, Sender::send_batch);
        self.finish_backlog(deadline, || self.long.is_empty());
    }

    fn mark_closed(&self) {
        self.report_overflow();
        self.closed.store(true, Ordering::SeqCst);
    }

    pub fn close(&self) {
        let deadline = clock::monotonic() + LONGEST_WAIT;
        // Each round pays one of the definitions that are owed for a text, in datagrams of its own.
        for _ in 0..REDUNDANCY {
            self.each(deadline, |sender| {
                if sender.dictionary.schedule_owed_definitions() {
                    sender.send_batch();
                }
            });
            self.finish_backlog(deadline, || false);
        }
        self.mark_closed();
        let mut after_burst = false;
        self.each(deadline, |sender| {
            self.long.abandon(sender);
            after_burst |= sender.first_goodbye();
        });
        if after_burst {
            thread::sleep(GOODBYE_GAP);
        }
        self.each(deadline, Sender::last_goodbye);
    }

    /// Sends the batches, and closes if that takes no wait. Otherwise it returns false, and
    /// [`close`](Self::close) must follow.
    pub fn try_close(&self) -> bool {
        let mut owes = false;
        let all_seen =
            self.try_each(|sender| owes |= sender.dictionary.schedule_owed_definitions());
        if owes || !all_seen || !self.long.is_empty() {
            self.try_flush();
            return false;
        }
        self.mark_closed();
        let mut after_burst = false;
        self.try_each(|sender| after_burst |= sender.first_goodbye())
            && !after_burst
            && self.try_each(Sender::last_goodbye)
    }

    /// Closes when there is no thread to wait. Long texts that do not fit in one burst are cut
    /// short, and the collector counts their events as incomplete. Definitions that are owed get
    /// what is left of the burst.
    pub fn close_now(&self) {
        self.mark_closed();
        let mut budget = LAST_BURST;
        self.try_each(|sender| {
            while budget > 0 && !sender.long_texts.is_empty() {
                budget -= self.long.send_part(sender, budget);
            }
            self.long.abandon(sender);
            while budget > 0 && sender.dictionary.schedule_owed_definitions() {
                sender.send_batch();
                budget = budget.saturating_sub(sender.resend(budget));
            }
            sender.first_goodbye();
            sender.last_goodbye();
        });
    }
}
