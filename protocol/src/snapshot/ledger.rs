//! Events sent, counted and lost.

use std::sync::Arc;

/// The account of every event, up to the last datagram heard from each sender.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Ledger {
    /// All senders together, the forgotten ones too.
    pub total: Counts,
    /// Senders that fell silent without a goodbye, the forgotten ones too.
    /// What they held or sent after their last datagram cannot be known.
    pub vanished: u64,
    /// The senders that are live, or ended not long ago.
    pub senders: Vec<Sender>,
    /// An unknown sender that started by then may be one that was forgotten.
    #[doc(hidden)]
    pub forgotten_started_ns: u64,
    /// A datagram sent by then may have been counted for a sender that was forgotten.
    #[doc(hidden)]
    pub forgotten_sent_ns: u64,
    /// The forgotten senders that the two times above do not cover yet.
    #[doc(hidden)]
    pub tombstones: Vec<Tombstone>,
}

/// What a collector needs to refuse the replays of a sender that has left the ledger.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Tombstone {
    /// The sender's identity.
    pub sender: [u8; 16],
    /// The highest sequence number heard.
    pub sequence: u64,
    /// The latest send time heard.
    pub sent_ns: u64,
}

/// `sent = counted + lost`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Counts {
    /// Events that backends reported to their client.
    pub sent: u64,
    /// Those that are in the statistics.
    pub counted: u64,
    /// Those of the lost that the client could not hold or send.
    pub dropped_by_client: u64,
}

impl Counts {
    /// Events that are not in the statistics. It falls when a late datagram arrives.
    pub fn lost(&self) -> u64 {
        self.sent.saturating_sub(self.counted)
    }

    /// Events that left their client and were not counted: the network or the kernel dropped
    /// them, or the collector was down or crashed.
    pub fn lost_on_the_way(&self) -> u64 {
        self.lost().saturating_sub(self.dropped_by_client)
    }

    /// Adds another account to this one.
    pub fn merge(&mut self, other: &Self) {
        self.sent = self.sent.saturating_add(other.sent);
        self.counted = self.counted.saturating_add(other.counted);
        self.dropped_by_client = self
            .dropped_by_client
            .saturating_add(other.dropped_by_client);
    }
}

/// Whether a sender is still heard.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum SenderState {
    /// Its heartbeats arrive.
    #[default]
    Live = 0,
    /// It said goodbye, so its account is final.
    Closed = 1,
    /// It fell silent without a goodbye.
    Vanished = 2,
}

impl SenderState {
    /// The name that readers print.
    pub const fn name(self) -> &'static str {
        match self {
            Self::Live => "live",
            Self::Closed => "closed",
            Self::Vanished => "vanished",
        }
    }
}

/// One numbered stream of datagrams from a client.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Sender {
    /// Its random identity.
    pub id: [u8; 16],
    /// Its process.
    pub pid: u32,
    /// The address that it was first heard from.
    pub address: Arc<str>,
    /// The first service label that it used.
    pub service: Arc<str>,
    /// When it started, by its own clock.
    pub started_ns: u64,
    /// When it was last heard, by the collector's clock.
    pub heard_ns: u64,
    /// Whether it is still heard.
    pub state: SenderState,
    /// Its account.
    pub counts: Counts,
    #[doc(hidden)]
    pub stream: Stream,
}

/// What a restarted collector needs to carry on a sender's account.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Stream {
    /// The highest sequence number heard.
    pub sequence: u64,
    /// Bit `n % 1024` says that datagram `n`, among the last 1,024, was heard.
    pub window: [u64; 16],
    /// The latest send time heard.
    pub sent_ns: u64,
    /// Its running count of events.
    pub events: u64,
    /// Its running count of dropped events.
    pub dropped: u64,
    /// `events` before the statistics began.
    pub events_before: u64,
    /// `dropped` before the statistics began.
    pub dropped_before: u64,
    /// Datagrams below this number do not belong to these statistics.
    pub first_sequence: u64,
}
