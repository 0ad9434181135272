//! What a snapshot says of the collector itself.

/// The collector that wrote a snapshot.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Collector {
    /// Its version of cmdstat.
    pub version: String,
    /// Its process.
    pub pid: u32,
    /// The address that it listens on.
    pub listen: String,
    /// Its drain mode.
    pub drain: String,
    /// It accepts sealed datagrams only.
    pub keyed: bool,
    /// It keeps raw text for the log and for each group's slowest run.
    pub keep_literals: bool,
    /// The receive buffer that it asked for, in bytes.
    pub recv_buffer_asked: u64,
    /// The receive buffer that the kernel granted, in bytes.
    pub recv_buffer: u64,
    /// The most groups that it keeps.
    pub max_commands: u64,
    /// The most bytes that the groups may take.
    pub max_bytes: u64,
    /// When this process started.
    pub started_ns: u64,
    /// When the statistics began: the first start, or the last reset.
    pub since_ns: u64,
    /// How often the statistics have been reset.
    pub resets: u64,
    /// Rises with every snapshot, over restarts and resets too.
    pub serial: u64,
    /// The instant that the snapshot shows. A quiet collector writes no new one.
    pub taken_ns: u64,
    /// The same instant on the host's `CLOCK_MONOTONIC`.
    pub taken_monotonic_ns: u64,
    /// The collector wrote this as it exited.
    pub stopped: bool,
    /// The time since `since_ns` during which no collector ran.
    pub down_ns: u64,
    /// The latest of those periods, oldest first.
    pub outages: Vec<Outage>,
    /// The destinations of the statement log.
    pub logs: Vec<LogDestination>,
    /// The keys of tags that it splits figures by, besides the usual four.
    pub tag_keys: Vec<String>,
    /// The figures were read from logs by `cmdstat import`, and have the logs' own times.
    pub imported: bool,
    /// What those logs lack, such as the statements below a threshold, in words.
    pub import_notes: Vec<String>,
}

/// A period in which no collector ran.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Outage {
    /// The last instant that is accounted for.
    pub from_ns: u64,
    /// When a collector started again.
    pub until_ns: u64,
    /// The collector had not exited in order.
    pub crashed: bool,
}

/// One destination of the statement log, since the collector started.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct LogDestination {
    /// As given to `--log`.
    pub name: String,
    /// Records chosen for the log: written, dropped or still on their way.
    pub due: u64,
    /// Records written.
    pub written: u64,
    /// Records given up.
    pub dropped: u64,
    /// What is wrong with it now; empty if nothing.
    pub error: String,
}

/// Counters of what came in, was refused or found no room, since the statistics began.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Health {
    /// Datagrams read from the socket. Heartbeats alone cause no new snapshot.
    pub datagrams: u64,
    /// Their bytes.
    pub bytes: u64,
    /// Datagrams that the kernel dropped, as a rule because the receive buffer was full.
    pub kernel_drops: u64,
    /// Datagrams that broke the format.
    pub malformed: u64,
    /// Datagrams in a format version that this collector does not read.
    pub unsupported: u64,
    /// Datagrams that were not sealed with one of the collector's keys, or were sealed
    /// although it has none.
    pub unauthenticated: u64,
    /// Datagrams heard before: duplicated on the way, or replayed.
    pub duplicates: u64,
    /// Datagrams too old, or dated too far ahead, to be told from a replay.
    pub stale: u64,
    /// Events whose text arrived only in part.
    pub incomplete: u64,
    /// Chunks, and pieces of definitions, that found no room or contradicted others.
    pub chunks_refused: u64,
    /// Groups folded into `other`.
    pub evicted: u64,
    /// Events that went straight to `other`, because the writer was behind.
    pub overflowed: u64,
    /// Senders dropped from the ledger early, because it was full.
    pub senders_evicted: u64,
    /// Reports of backends for which the activity view had no room.
    pub backends_refused: u64,
    /// Snapshots and checkpoints that could not be written.
    pub write_failures: u64,
    /// Those of `senders_evicted` that had said goodbye, so that their accounts were final.
    pub senders_evicted_closed: u64,
    /// Why datagrams were refused and texts were incomplete. What a collector of the first
    /// release counted has no cause.
    pub causes: Vec<Cause>,
    /// Groups folded within their command, into one whose rare labels are `(other)`.
    pub folded: u64,
    /// Events that went to `other`, because the text that they named by its digest did not come.
    pub unresolved: u64,
    /// Parts of groups whose rare applications, tags or plans were folded into `(other)`.
    pub parts_folded: u64,
    /// Episodes of blocking, and long commands or transactions, that there was no room to keep.
    pub incidents_dropped: u64,
}

/// The part of one of [`Health`]'s counters that has one cause.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Cause {
    /// The counter's name, such as `malformed`.
    pub counter: String,
    /// The cause's name, such as `foreign`.
    pub name: String,
    /// How much of the counter it accounts for.
    pub count: u64,
    /// Who sent the latest; empty if that is not known.
    pub last_from: String,
}

impl Health {
    /// The entry for a cause, which is added if need be.
    #[doc(hidden)]
    pub fn cause(&mut self, counter: &str, name: &str) -> &mut Cause {
        let is_it = |cause: &Cause| cause.counter == counter && cause.name == name;
        let position = self.causes.iter().position(is_it).unwrap_or_else(|| {
            self.causes.push(Cause {
                counter: counter.into(),
                name: name.into(),
                ..Cause::default()
            });
            self.causes.len() - 1
        });
        &mut self.causes[position]
    }
}
