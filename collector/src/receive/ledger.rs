//! The account of each sender: what it says it sent, against what was counted.
//!
//! Every header carries its sender's running count of events, so the last datagram heard says
//! how many there were, whatever became of the others.

use std::sync::Arc;

use ahash::AHashMap;
use cmdstat_protocol::datagram::{Header, SenderId};
use cmdstat_protocol::snapshot::{self, Counts, Sender, SenderState, Stream};

use super::Time;
use crate::sys::clock::SECOND;

/// As a stream's first sequence number: its account begins with the next datagram heard.
const NOT_BEGUN: u64 = u64::MAX;
/// A sender that was silent for longer has missed a heartbeat.
const HEARTBEAT: u64 = 5 * SECOND;
/// A datagram may come this many places late. A later one stays lost, since it may be a duplicate.
const WINDOW: u64 = 1024;
/// Three heartbeats have failed to come.
const VANISHED_AFTER: u64 = 12 * SECOND;
/// With a key, the send time must be this near the collector's clock.
const CLOCK_TOLERANCE: u64 = 300 * SECOND;
/// By then none of a closed sender's datagrams is within the tolerance.
const FORGET_CLOSED_AFTER: u64 = 2 * CLOCK_TOLERANCE;
const FORGET_VANISHED_AFTER: u64 = 86_400 * SECOND;

/// Why a well-formed datagram is ignored.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Refusal {
    Duplicate,
    /// It may be a replay, or belongs to the time before the statistics began.
    Stale,
    /// Its send time is too far from the collector's clock.
    Skewed,
    /// Its sender is unknown, and it is no newer than a forgotten sender's last.
    Predated,
}

pub struct Account {
    pub sender: Sender,
    /// Events that have arrived and wait for the rest of their text. Until they are counted they
    /// are left out of `sent`; after a crash they are lost, like all that is not in a snapshot.
    waiting: u64,
    /// When it was last heard, on the awake clock; `None` if that was before a restart.
    heard: Option<u64>,
    /// It was heard more than once.
    proven: bool,
}

pub struct Ledger {
    accounts: AHashMap<SenderId, Account>,
    /// Its total is that of the forgotten senders alone, and it lists no senders.
    rest: snapshot::Ledger,
    since_ns: u64,
    keyed: bool,
    max_senders: usize,
    changed: bool,
    /// Senders forgotten early, since this was last taken.
    pub evicted: u64,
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
            };
            account.balance();
            accounts.insert(account.sender.id, account);
        }
        Self {
            accounts,
            rest: stored,
            since_ns,
            keyed,
            max_senders,
            changed: false,
            evicted: 0,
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
        if self.keyed && header.sent_ns.abs_diff(time.now.wall) > CLOCK_TOLERANCE {
            return Err(Refusal::Skewed);
        }
        let maybe_forgotten = header.started_ns <= self.rest.forgotten_started_ns;
        let known = self.accounts.contains_key(&header.sender);
        if !known {
            if self.keyed && header.sent_ns <= self.rest.forgotten_sent_ns {
                return Err(Refusal::Predated);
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
            (stream.sequence, stream.sent_ns) =
                (header.sequence, header.sent_ns.max(stream.sent_ns));
            (stream.events, stream.dropped) = (header.events, header.dropped);
        } else if stream.sequence - header.sequence >= WINDOW {
            return Err(Refusal::Stale);
        } else if was_heard(stream, header.sequence) {
            return Err(Refusal::Duplicate);
        } else if header.sequence < stream.first_sequence {
            // It was overtaken by the first one heard. The account can begin with it instead,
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
        };
        self.accounts.insert(header.sender, account);
    }

    /// Counts an event that was waiting for its text.
    pub fn settle(&mut self, sender: &SenderId) {
        self.changed = true;
        match self.accounts.get_mut(sender).filter(|it| it.waiting > 0) {
            Some(account) => {
                account.waiting -= 1;
                account.sender.counts.counted += 1;
                account.balance();
            }
            None => {
                let mut one = Counts::default();
                (one.sent, one.counted) = (1, 1);
                self.rest.total.merge(&one);
            }
        }
    }

    pub fn is_live(&self, sender: &SenderId) -> bool {
        (self.accounts.get(sender)).is_some_and(|it| it.sender.state == SenderState::Live)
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
    }

    /// Forgets an eighth of the senders. Invented ones, heard once, go before those at work.
    fn make_room(&mut self, time: Time) {
        let worth = |it: &Account| (it.sender.state == SenderState::Live, it.proven, it.heard);
        let mut all: Vec<_> = self
            .accounts
            .iter()
            .map(|(id, it)| (worth(it), *id))
            .collect();
        let (least, ..) = all.select_nth_unstable(self.accounts.len() / 8);
        for (_, id) in least {
            self.forget(id, true, time);
            self.evicted += 1;
        }
    }

    fn forget(&mut self, id: &SenderId, may_return: bool, time: Time) {
        let Some(Account { sender, .. }) = self.accounts.remove(id) else {
            return;
        };
        let rest = &mut self.rest;
        rest.total.merge(&sender.counts);
        if self.keyed {
            rest.forgotten_sent_ns = rest.forgotten_sent_ns.max(sender.stream.sent_ns);
        }
        if may_return {
            // An invented start far in the future must not excuse all later senders' losses.
            let latest = time.now.wall + if self.keyed { CLOCK_TOLERANCE } else { 0 };
            rest.forgotten_started_ns =
                rest.forgotten_started_ns.max(sender.started_ns.min(latest));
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
        ledger.senders = self.accounts.values().map(|it| it.sender.clone()).collect();
        for sender in &ledger.senders {
            ledger.total.merge(&sender.counts);
        }
        ledger
    }
}

impl Account {
    /// Fills in what the sender is known by, the first time that it can be told.
    pub fn name(&mut self, address: impl FnOnce() -> String, service: Option<&[u8]>) {
        if self.sender.address.is_empty() {
            self.sender.address = address().into();
        }
        if let Some(service) = service.filter(|it| !it.is_empty() && self.sender.service.is_empty())
        {
            self.sender.service = Arc::from(String::from_utf8_lossy(service));
        }
    }
}

#[cfg(test)]
mod tests;
