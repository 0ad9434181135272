//! The account of each sender: what it says it sent, against what was counted.
//!
//! Every header carries its sender's running count of events, so the last datagram heard says
//! how many there were, whatever became of the others.

use std::sync::Arc;

use ahash::AHashMap;
use cmdstat_protocol::datagram::{Header, SenderId};
use cmdstat_protocol::snapshot::{self, Counts, Sender, SenderState, Stream};

use super::Time;
use super::tombstones::Tombstones;
use crate::sys::clock::SECOND;

/// A stream's first sequence number while that is not known: its account begins with the next datagram heard.
const NOT_BEGUN: u64 = u64::MAX;
/// A sender that was silent for longer has missed a heartbeat.
const HEARTBEAT: u64 = 5 * SECOND;
/// A datagram may come this many places late. A later one stays lost, since it may be a duplicate.
const WINDOW: u64 = 1024;
/// Three heartbeats have failed to come.
const VANISHED_AFTER: u64 = 12 * SECOND;
/// With a key, the send time must be this near the collector's clock.
const CLOCK_TOLERANCE: u64 = 300 * SECOND;
/// After this time, none of a closed sender's datagrams is within the tolerance.
const FORGET_CLOSED_AFTER: u64 = 2 * CLOCK_TOLERANCE;
const FORGET_VANISHED_AFTER: u64 = 86_400 * SECOND;

/// Why a well-formed datagram is ignored.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Refusal {
    #[error("it was heard before")]
    Duplicate,
    /// The datagram may be a replay, or belongs to the time before the statistics began.
    #[error("it is too late to be told from a replay")]
    Stale,
    #[error("it is dated more than five minutes ahead of this host's clock")]
    Ahead,
    #[error("it is dated more than five minutes behind this host's clock")]
    Behind,
    #[error("it is dated ahead of this host's clock, and the ledger is full of such senders")]
    CrowdedAhead,
    #[error("it may be a replay, since the full ledger has forgotten senders of its time")]
    Predated,
    #[error("this host's clock was set back, and new senders are refused until it has caught up")]
    ClockSetBack,
}

pub struct Account {
    pub sender: Sender,
    /// Events that have arrived and wait for their text or its rest. Until they are counted they
    /// are left out of `sent`; after a crash they are lost, like all that is not in a snapshot.
    waiting: u64,
    /// When it was last heard, on the awake clock; `None` if that was before a restart.
    heard: Option<u64>,
    /// The sender was heard more than once.
    proven: bool,
    /// The highest sequence number that had not come when a later one did.
    last_gap: u64,
}

pub struct Ledger {
    accounts: AHashMap<SenderId, Account>,
    /// Its total is that of the forgotten senders alone, and it lists no senders.
    rest: snapshot::Ledger,
    tombstones: Tombstones,
    since_ns: u64,
    keyed: bool,
    max_senders: usize,
    changed: bool,
    /// Senders forgotten early, since this was last taken.
    pub evicted: u64,
    /// The evicted senders that had said goodbye.
    pub evicted_closed: u64,
}

fn was_heard(stream: &Stream, sequence: u64) -> bool {
    stream.window[(sequence % WINDOW / 64) as usize] >> (sequence % 64) & 1 == 1
}

fn mark(stream: &mut Stream, sequence: u64, heard: bool) {
    let word = &mut stream.window[(sequence % WINDOW / 64) as usize];
    *word = *word & !(1 << (sequence % 64)) | u64::from(heard) << (sequence % 64);
}

/// Begins a stream's account with this datagram, which holds `events`.
fn begin_at(stream: &mut Stream, header: &Header, events: u64) {
    stream.first_sequence = header.sequence;
    stream.events_before = header.events.saturating_sub(events);
    stream.dropped_before = header.dropped;
}

impl Account {
    /// Derives `sent` and `dropped_by_client`. The limits keep a lying sender's account in balance.
    fn balance(&mut self) {
        let Sender { stream, counts, .. } = &mut self.sender;
        let sent = stream.events.saturating_sub(stream.events_before);
        counts.sent = sent.saturating_sub(self.waiting).max(counts.counted);
        let dropped = stream.dropped.saturating_sub(stream.dropped_before);
        counts.dropped_by_client = dropped.min(counts.lost());
    }
}

impl Ledger {
    pub fn resume(
        mut stored: snapshot::Ledger,
        since_ns: u64,
        keyed: bool,
        max_senders: usize,
    ) -> Self {
        let mut accounts = AHashMap::new();
        for sender in std::mem::take(&mut stored.senders) {
            let (rest, own) = (&mut stored.total, sender.counts);
            rest.sent = rest.sent.saturating_sub(own.sent);
            rest.counted = rest.counted.saturating_sub(own.counted);
            rest.dropped_by_client = rest.dropped_by_client.saturating_sub(own.dropped_by_client);
            let mut account = Account {
                sender,
                waiting: 0,
                heard: None,
                proven: true,
                last_gap: 0,
            };
            account.balance();
            accounts.insert(account.sender.id, account);
        }
        Self {
            accounts,
            tombstones: Tombstones::resume(std::mem::take(&mut stored.tombstones), max_senders),
            rest: stored,
            since_ns,
            keyed,
            max_senders,
            changed: false,
            evicted: 0,
            evicted_closed: 0,
        }
    }

    /// Enters a datagram that holds `events`, of which `waiting` cannot be counted yet.
    /// `events` must not exceed the header's running count.
    pub fn admit(
        &mut self,
        header: &Header,
        (events, waiting): (u64, u64),
        time: Time,
    ) -> Result<&mut Account, Refusal> {
        let now_ns = time.now.wall;
        if self.keyed && header.sent_ns.abs_diff(now_ns) > CLOCK_TOLERANCE {
            return Err([Refusal::Behind, Refusal::Ahead][usize::from(header.sent_ns > now_ns)]);
        }
        let forgotten_at = self.tombstones.sequence(&header.sender);
        if forgotten_at.is_some_and(|sequence| header.sequence <= sequence) {
            return Err(Refusal::Stale);
        }
        let maybe_forgotten =
            forgotten_at.is_some() || header.started_ns <= self.rest.forgotten_started_ns;
        let predated = self.keyed && header.sent_ns <= self.rest.forgotten_sent_ns;
        let known = self.accounts.contains_key(&header.sender);
        if !known {
            if predated && self.rest.forgotten_sent_ns > now_ns {
                return Err(Refusal::ClockSetBack);
            } else if predated {
                return Err(Refusal::Predated);
            } else if self.keyed && self.tombstones.is_crowded_for(header.sent_ns, now_ns) {
                return Err(Refusal::CrowdedAhead);
            }
            self.open(header, events, maybe_forgotten, time);
        }
        let account = self.accounts.get_mut(&header.sender).expect("just opened");
        let before = (account.sender.counts, account.sender.state);
        let stream = &mut account.sender.stream;
        let begun = stream.first_sequence != NOT_BEGUN;

        if header.sequence > stream.sequence || !known {
            if !begun {
                begin_at(stream, header, events + account.waiting);
            }
            let skipped = (header.sequence - stream.sequence).min(WINDOW);
            (0..skipped).for_each(|back| mark(stream, header.sequence - back, false));
            if skipped > 1 {
                account.last_gap = header.sequence - 1;
            }
            stream.sequence = header.sequence;
            (stream.events, stream.dropped) = (header.events, header.dropped);
        } else if stream.sequence - header.sequence >= WINDOW {
            return Err(Refusal::Stale);
        } else if was_heard(stream, header.sequence) {
            return Err(Refusal::Duplicate);
        } else if predated {
            // The datagram may have been counted under an earlier account of the same sender.
            return Err(Refusal::Stale);
        } else if header.sequence < stream.first_sequence {
            // This datagram was overtaken by the first one heard. The account can begin with it instead,
            // unless that would reach back over a reset or into a forgotten account.
            let mut between = header.sequence..stream.first_sequence.min(stream.sequence);
            let after_reset = stream.first_sequence > stream.sequence
                || between.any(|sequence| was_heard(stream, sequence));
            if after_reset || maybe_forgotten || header.sent_ns < self.since_ns {
                return Err(Refusal::Stale);
            }
            begin_at(stream, header, events);
        }
        mark(stream, header.sequence, true);
        stream.sent_ns = stream.sent_ns.max(header.sent_ns);

        let sender = &mut account.sender;
        if sender.state == SenderState::Vanished && begun {
            self.rest.vanished = self.rest.vanished.saturating_sub(1);
        }
        if sender.state != SenderState::Closed {
            sender.state = [SenderState::Live, SenderState::Closed][usize::from(header.goodbye)];
        }
        sender.counts.counted = sender.counts.counted.saturating_add(events - waiting);
        sender.heard_ns = time.now.wall;
        account.waiting += waiting;
        (account.heard, account.proven) = (Some(time.awake), known);
        account.balance();
        self.changed |= !known || before != (account.sender.counts, account.sender.state);
        Ok(account)
    }

    fn open(&mut self, header: &Header, events: u64, maybe_forgotten: bool, time: Time) {
        if self.accounts.len() >= self.max_senders {
            self.make_room(time);
        }
        let mut sender = Sender::default();
        (sender.id, sender.pid, sender.started_ns) = (header.sender, header.pid, header.started_ns);
        // What it sent before the statistics began, or under a forgotten account, is not lost.
        if header.sequence > 0 && (header.started_ns < self.since_ns || maybe_forgotten) {
            begin_at(&mut sender.stream, header, events);
        }
        let account = Account {
            sender,
            waiting: 0,
            heard: Some(time.awake),
            proven: false,
            last_gap: 0,
        };
        self.accounts.insert(header.sender, account);
    }

    /// Takes back events of the datagram just admitted, which turn out to wait for their text.
    pub fn defer(&mut self, sender: &SenderId, events: u64) {
        if let Some(account) = self.accounts.get_mut(sender) {
            account.waiting += events;
            account.sender.counts.counted -= events;
            account.balance();
        }
    }

    /// Counts events that were waiting for their text.
    pub fn settle(&mut self, sender: &SenderId, mut events: u64) {
        self.changed = true;
        if let Some(account) = self.accounts.get_mut(sender) {
            let own = events.min(account.waiting);
            account.waiting -= own;
            account.sender.counts.counted = account.sender.counts.counted.saturating_add(own);
            account.balance();
            events -= own;
        }
        // The account of any others has been forgotten meanwhile.
        let mut rest = Counts::default();
        (rest.sent, rest.counted) = (events, events);
        self.rest.total.merge(&rest);
    }

    pub fn account(&self, sender: &SenderId) -> Option<&Account> {
        self.accounts.get(sender)
    }

    pub fn is_live(&self, sender: &SenderId) -> bool {
        (self.accounts.get(sender)).is_some_and(|account| account.sender.state == SenderState::Live)
    }

    /// Marks the silent senders as vanished, and forgets those that ended long ago.
    pub fn sweep(&mut self, time: Time) {
        let mut old = Vec::new();
        for (id, account) in &mut self.accounts {
            let silent = time.awake - account.heard.unwrap_or(0);
            match account.sender.state {
                SenderState::Live if silent > VANISHED_AFTER => {
                    account.sender.state = SenderState::Vanished;
                    let begun = account.sender.stream.first_sequence != NOT_BEGUN;
                    self.rest.vanished = self.rest.vanished.saturating_add(begun.into());
                    self.changed = true;
                }
                SenderState::Closed if silent > FORGET_CLOSED_AFTER => old.push((*id, false)),
                SenderState::Vanished if silent > FORGET_VANISHED_AFTER => old.push((*id, true)),
                _ => {}
            }
        }
        for (id, may_return) in old {
            self.forget(&id, may_return, time);
        }
        let expired_ns = time.now.wall.saturating_sub(CLOCK_TOLERANCE);
        let watermark = self.tombstones.remove_until(expired_ns, time.now.wall);
        self.raise_watermarks(watermark, true);
    }

    /// Forgets an eighth of the senders. Invented ones, heard once, go before those at work.
    fn make_room(&mut self, time: Time) {
        let worth = |account: &Account| {
            (
                account.sender.state == SenderState::Live,
                account.proven,
                account.heard,
            )
        };
        let mut all: Vec<_> = self
            .accounts
            .iter()
            .map(|(id, account)| (worth(account), *id))
            .collect();
        let (least, ..) = all.select_nth_unstable(self.accounts.len() / 8);
        for (_, id) in least {
            let closed = self.accounts[id].sender.state == SenderState::Closed;
            self.evicted_closed += u64::from(closed);
            self.forget(id, true, time);
            self.evicted += 1;
        }
    }

    fn forget(&mut self, id: &SenderId, may_return: bool, time: Time) {
        let Some(Account { sender, .. }) = self.accounts.remove(id) else {
            return;
        };
        self.rest.total.merge(&sender.counts);
        let (sequence, mut sent_ns) = (sender.stream.sequence, sender.stream.sent_ns);
        if !self.keyed {
            // An invented time far in the future must not excuse all later senders' losses.
            sent_ns = sender.heard_ns;
        }
        if may_return || sent_ns > time.now.wall {
            let watermark = self
                .tombstones
                .insert(*id, sequence, sent_ns, time.now.wall);
            self.raise_watermarks(watermark, true);
        } else {
            self.raise_watermarks(sent_ns, false);
        }
    }

    /// Notes that senders heard up to `sent_ns` are no longer known by their identity.
    fn raise_watermarks(&mut self, sent_ns: u64, may_return: bool) {
        let rest = &mut self.rest;
        if self.keyed {
            rest.forgotten_sent_ns = rest.forgotten_sent_ns.max(sent_ns);
        }
        if may_return {
            rest.forgotten_started_ns = rest.forgotten_started_ns.max(sent_ns);
        }
    }

    /// Zeroes every account. What was heard stays known, so a replay is still refused.
    pub fn reset(&mut self, time: Time) {
        (self.since_ns, self.changed) = (time.now.wall, true);
        (self.rest.total, self.rest.vanished) = (Counts::default(), 0);
        for account in self.accounts.values_mut() {
            let Sender { stream, counts, .. } = &mut account.sender;
            // What a sender out of touch turns out to have lost may be from before the reset.
            stream.first_sequence = match account.heard {
                Some(heard) if time.awake - heard <= HEARTBEAT => stream.sequence + 1,
                _ => NOT_BEGUN,
            };
            stream.events_before = stream.events.saturating_sub(account.waiting);
            stream.dropped_before = stream.dropped;
            *counts = Counts::default();
        }
    }

    /// The ledger as it is published, if it has changed since the last call.
    pub fn take_change(&mut self) -> Option<snapshot::Ledger> {
        std::mem::take(&mut self.changed).then(|| self.view())
    }

    pub fn view(&self) -> snapshot::Ledger {
        let mut ledger = self.rest.clone();
        ledger.tombstones = self.tombstones.view();
        ledger.senders = self
            .accounts
            .values()
            .map(|account| account.sender.clone())
            .collect();
        for sender in &ledger.senders {
            ledger.total.merge(&sender.counts);
        }
        ledger
    }
}

impl Account {
    /// Whether a datagram after the one with this sequence number has gone missing.
    pub fn has_gap_after(&self, sequence: u64) -> bool {
        self.last_gap > sequence
    }

    /// Fills in what the sender is known by, the first time that it can be told.
    pub fn name(&mut self, address: impl FnOnce() -> String, service: Option<&[u8]>) {
        if self.sender.address.is_empty() {
            self.sender.address = address().into();
        }
        if let Some(service) =
            service.filter(|name| !name.is_empty() && self.sender.service.is_empty())
        {
            self.sender.service = Arc::from(String::from_utf8_lossy(service));
        }
    }
}

#[cfg(test)]
mod tests;
