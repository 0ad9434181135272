//! What the ledger keeps of the senders that it has forgotten, so that none is counted twice.
//!
//! Each has a tombstone with its last sequence number, which refuses its datagrams and nobody
//! else's. The oldest tombstones are folded into a watermark of time, which refuses every unknown
//! sender's. Those dated ahead of the clock are never the oldest, so a fast clock cannot push the
//! watermark past the datagrams of correct senders.

use ahash::AHashMap;
use cmdstat_protocol::datagram::SenderId;
use cmdstat_protocol::snapshot::Tombstone;

use crate::sys::clock::SECOND;

/// A clock that leads by less is taken to be right.
const CLOCK_TOLERANCE: u64 = SECOND;

pub struct Tombstones {
    /// The highest sequence number and the latest send time of each sender.
    last: AHashMap<SenderId, (u64, u64)>,
    capacity: usize,
    /// How many are dated ahead of the clock.
    ahead: usize,
}

impl Tombstones {
    pub fn resume(stored: Vec<Tombstone>, max_senders: usize) -> Self {
        let entry = |stone: Tombstone| (stone.sender, (stone.sequence, stone.sent_ns));
        Self {
            last: stored.into_iter().map(entry).collect(),
            // Seven eighths of a power of two fill a hash table.
            capacity: (max_senders * 7 / 2).max(28_672),
            ahead: 0,
        }
    }

    /// The highest sequence number that a forgotten sender was heard with.
    pub fn sequence(&self, sender: &SenderId) -> Option<u64> {
        self.last.get(sender).map(|&(sequence, _)| sequence)
    }

    /// Whether a new sender's datagram is dated ahead, and such senders have used up their half.
    pub fn is_crowded_for(&self, sent_ns: u64, now_ns: u64) -> bool {
        self.ahead >= self.capacity / 2 && sent_ns > now_ns + CLOCK_TOLERANCE
    }

    /// Adds a tombstone. Returns the latest send time of those that made way for it, or 0.
    pub fn insert(&mut self, sender: SenderId, sequence: u64, sent_ns: u64, now_ns: u64) -> u64 {
        let mut watermark = 0;
        if self.last.len() >= self.capacity {
            let mut times: Vec<_> = self.last.values().map(|&(_, sent_ns)| sent_ns).collect();
            let oldest_eighth = *times.select_nth_unstable(self.last.len() / 8).1;
            watermark = self.remove_until(oldest_eighth, now_ns);
        }
        let last = self.last.entry(sender).or_default();
        *last = (sequence, sent_ns.max(last.1));
        self.ahead += usize::from(sent_ns > now_ns + CLOCK_TOLERANCE);
        watermark
    }

    /// Removes those dated up to `until_ns`. Returns the latest of their send times, or 0.
    pub fn remove_until(&mut self, until_ns: u64, now_ns: u64) -> u64 {
        let mut watermark = 0;
        self.ahead = 0;
        self.last.retain(|_, &mut (_, sent_ns)| {
            self.ahead += usize::from(sent_ns > now_ns + CLOCK_TOLERANCE);
            if sent_ns <= until_ns {
                watermark = watermark.max(sent_ns);
            }
            sent_ns > until_ns
        });
        watermark
    }

    pub fn view(&self) -> Vec<Tombstone> {
        let stone = |(&sender, &(sequence, sent_ns))| Tombstone {
            sender,
            sequence,
            sent_ns,
        };
        self.last.iter().map(stone).collect()
    }
}
