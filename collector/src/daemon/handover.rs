//! What the receiver gives the writer.

use std::sync::mpsc::Sender;

use cmdstat_protocol::snapshot::{Backend, Health, Ledger, LogDestination};

use crate::model::Interval;
use crate::sys::clock::Now;

pub struct Handover {
    /// The events since the last handover.
    pub interval: Interval,
    /// `None` if the interval ended early, only because the aggregator was full.
    pub flush: Option<(ReceiverStatus, FlushReason)>,
}

/// The rest of the receiver's state, at the instant that an interval ended.
pub struct ReceiverStatus {
    pub now: Now,
    /// Without the writer's own counters.
    pub health: Health,
    /// Groups whose labels, and whose details, the aggregator has folded since the last status.
    pub folded: [u64; 2],
    /// `None` if unchanged.
    pub ledger: Option<Ledger>,
    /// `None` if unchanged.
    pub backends: Option<Vec<Backend>>,
    /// The destinations of the statement log.
    pub logs: Vec<LogDestination>,
}

/// Why a snapshot is due.
pub enum FlushReason {
    /// Half a second has passed.
    Regular,
    /// The statistics began anew at this time, before the interval. Answer once that is on disk.
    Reset(u64, Sender<Result<(), String>>),
    /// The collector is exiting.
    Last,
}
