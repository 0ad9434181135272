//! The order of the fields in a snapshot, as docs/reference/snapshot.md specifies it.

use super::codec::{self, Field};
use super::{Backend, Group, Histogram, Run, Snapshot, Stats};
use super::{Cause, Collector, Health, LogDestination, Outage};
use super::{Counts, Ledger, Sender, SenderState, Stream, Tombstone};
use super::{Episode, Incidents, Spell, Victim};
use crate::State;

/// Gives each structure its encoding, from `Type { required, fields; appended, fields }`.
///
/// The fields after the semicolon came after the first release. One that a file lacks takes its
/// default, so the writer leaves out those at the end that have their default.
macro_rules! structures {
    ($($type:ident { $($field:ident),* $(,)? $(; $($appended:ident),* $(,)?)? })*) => {$(
        impl Field for $type {
            fn put(&self, out: &mut Vec<u8>) {
                codec::put_framed(out, |out| {
                    $(self.$field.put(out);)*
                    $(
                        fn is_default<T: Default + PartialEq>(value: &T) -> bool {
                            *value == T::default()
                        }
                        let mut end = out.len();
                        $(
                            self.$appended.put(out);
                            if !is_default(&self.$appended) {
                                end = out.len();
                            }
                        )*
                        out.truncate(end);
                    )?
                });
            }

            fn take(input: &mut &[u8]) -> Option<Self> {
                let mut fields = codec::take_framed(input)?;
                Some(Self {
                    $($field: Field::take(&mut fields)?,)*
                    $($($appended: match fields {
                        [] => Default::default(),
                        _ => Field::take(&mut fields)?,
                    },)*)?
                })
            }
        }
    )*};
}

structures! {
    Snapshot { collector, health, ledger, other, other_nested, groups, backends }
    Collector {
        version, pid, listen, drain, keyed, keep_literals, recv_buffer_asked, recv_buffer,
        max_commands, max_bytes, started_ns, since_ns, resets, serial, taken_ns,
        taken_monotonic_ns, stopped, down_ns, outages, logs; tag_keys, imported, import_notes,
    }
    Outage { from_ns, until_ns, crashed }
    LogDestination { name, due, written, dropped, error }
    Health {
        datagrams, bytes, kernel_drops, malformed, unsupported, unauthenticated, duplicates, stale,
        incomplete, chunks_refused, evicted, overflowed, senders_evicted, backends_refused,
        write_failures;
        senders_evicted_closed, causes, folded, unresolved, parts_folded, incidents_dropped,
    }
    Cause { counter, name, count, last_from }
    Ledger { total, vanished, forgotten_started_ns, forgotten_sent_ns, senders; tombstones }
    Tombstone { sender, sequence, sent_ns }
    Counts { sent, counted, dropped_by_client }
    Sender { id, pid, address, service, started_ns, heard_ns, state, counts, stream }
    Stream {
        sequence, window, sent_ns, events, dropped, events_before, dropped_before, first_sequence,
    }
    Group {
        fingerprint, normalizer, command, cut, nested, incomplete, service, database, user,
        query_id, stats,
    }
    Stats {
        calls, errors, rows, total_ns, squares, min_ns, max_ns, first_seen_ns, last_seen_ns,
        histogram, errors_by_code, counters, counters_omitted, slowest,
    }
    Run { ended_ns, pid, route, controller, traceparent, text }
    Backend {
        sender, id, pid, service, database, user, application, state, command, fingerprint,
        running_ns, lasting, transaction_ns, wait;
        cut, aborted, waiting_ns, kind, client, blocked_by,
    }
    Incidents { episodes, spells }
    Episode { id, since_ns, until_ns, ongoing, blocker, blocked, blocked_ns, victims }
    Victim { fingerprint, command, application, wait, direct, pids, blocked_ns }
    Spell { id, since_ns, until_ns, ongoing, backend }
}

impl Field for Histogram {
    fn put(&self, out: &mut Vec<u8>) {
        let (index, counts) = self.to_counts();
        codec::put((index, counts.len()), out);
        counts.iter().for_each(|count| count.put(out));
    }

    fn take(input: &mut &[u8]) -> Option<Self> {
        Self::from_counts(Field::take(input)?, Field::take(input)?)
    }
}

impl Field for State {
    fn put(&self, out: &mut Vec<u8>) {
        (*self as u8).put(out);
    }

    fn take(input: &mut &[u8]) -> Option<Self> {
        u8::take(input).map(Self::from_number)
    }
}

impl Field for SenderState {
    fn put(&self, out: &mut Vec<u8>) {
        (*self as u8).put(out);
    }

    fn take(input: &mut &[u8]) -> Option<Self> {
        let all = [Self::Live, Self::Closed, Self::Vanished];
        all.get(usize::from(u8::take(input)?)).copied()
    }
}

#[cfg(test)]
mod tests {
    use super::{Field, codec};

    #[derive(Debug, PartialEq)]
    struct Grown {
        id: u64,
        count: u64,
        name: String,
    }

    structures! { Grown { id; count, name } }

    #[test]
    fn appended_fields_are_optional_but_never_partial() {
        let framed = |fields: &[u8]| [&[fields.len() as u8, 0, 0, 0], fields].concat();
        for (fields, count, name) in [
            (&[7][..], 0, ""),
            (&[7, 3], 3, ""),
            (&[7, 0, 1, b'a'], 0, "a"),
        ] {
            let (id, name, mut written) = (7, name.into(), Vec::new());
            let grown = Grown { id, count, name };
            grown.put(&mut written);
            assert_eq!(written, framed(fields));
            assert_eq!(Grown::take(&mut &written[..]), Some(grown));
        }
        for damaged in [&[][..], &[7, 3, 2, b'a']] {
            assert_eq!(Grown::take(&mut &framed(damaged)[..]), None);
        }
    }
}
