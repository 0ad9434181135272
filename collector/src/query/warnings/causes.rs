//! The words for each cause that a collector records: what happened, and what to change.

use cmdstat_protocol::snapshot::Cause;

use crate::model::Status;

/// A cause that only a later collector records is given by its name.
pub fn explain<'a>(cause: &'a Cause, status: &Status) -> &'a str {
    match (&*cause.counter, &*cause.name) {
        ("unauthenticated", "unsealed") => "the sender has no key; give it one from --key-file",
        ("unauthenticated", "unknown_key") => {
            "the sender's key is not in --key-file; add it, and send the collector SIGHUP"
        }
        ("unauthenticated", "no_key") => {
            "the sender has a key and the collector has none; give it that key with --key-file"
        }
        ("unauthenticated", "forged") => "the seal is broken, by damage on the way or by forgery",
        ("unsupported", "version") => "upgrade the collector",
        ("malformed", "foreign") => "not cmdstat's format; another program sends to this port",
        ("malformed", "length") => {
            "shorter or longer than declared; cut on the way, or a fault of the sender"
        }
        ("malformed", "reference") => {
            "a record refers to a text or labels that are not there; a fault of the sender"
        }
        ("malformed", "range") => "a number is out of range; a fault of the sender",
        ("stale", "ahead") => {
            "dated over five minutes ahead of the collector's clock; set the clock that is wrong"
        }
        ("stale", "behind") => {
            "dated over five minutes behind the collector's clock; \
             set the clock that is wrong, unless this is a replay"
        }
        ("stale", "late") => {
            "replayed, or delayed until after a reset, 1,024 later datagrams, \
             or the sender's removal from the ledger"
        }
        ("stale", "crowded_ahead") => {
            "the ledger is full of senders whose clocks are ahead of the collector's; \
             set the clock that is wrong, or raise --max-memory"
        }
        ("stale", "predated") => {
            "the ledger has forgotten senders of that time, and cannot rule out a replay; \
             raise --max-memory, or set the sender's clock if it is behind"
        }
        ("stale", "clock_set_back") => {
            "the collector's clock was set back, so a replay cannot be ruled out; \
             new senders are refused until it has caught up"
        }
        ("incomplete", "host_cut") => {
            "the host gave its client only the start; PostgreSQL does so within a BEGIN ATOMIC \
             body, at an ambiguous \\', and beyond 16 MiB or the room in cmdstat.buffer_size"
        }
        ("incomplete", "too_long") => "the text is over the limit of 16 MiB",
        ("incomplete", "client_full") => {
            "long texts came faster than the client sends them; raise its chunk_rate"
        }
        ("incomplete", "sender_cut") => {
            "the sender sent only the start, and did not say why; a newer client does"
        }
        ("incomplete", "chunks_lost") if status.health.kernel_drops > 0 => {
            "chunks were lost while the kernel dropped datagrams; \
             enlarge the receive buffer, or lower the client's chunk_rate"
        }
        ("incomplete", "chunks_lost") => {
            "chunks were lost on the way; check the network, or lower the client's chunk_rate"
        }
        ("incomplete", "client_closed") => {
            "the client closed before it had sent the rest; raise its chunk_rate"
        }
        ("incomplete", "stalled") => "the sender fell silent before it had sent the rest",
        ("incomplete", "too_slow") => "the rest took over 90 s; raise the client's chunk_rate",
        ("incomplete", "no_room") => {
            "more than 72 MiB of long texts were on their way into the collector at once"
        }
        ("incomplete", "contradicted") => "the chunks contradict each other; a fault of the sender",
        ("incomplete", "stopped") => "the collector stopped before the rest had come",
        ("unresolved", "timed_out") => {
            "it was named by its digest, and no definition came within 10 s; \
             datagrams were lost, or the sender ended without closing its client"
        }
        ("unresolved", "no_room") => {
            "too many events were waiting for their texts; raise --max-memory"
        }
        ("unresolved", "stopped") => "the collector stopped before the text had come",
        (_, name) => name,
    }
}
