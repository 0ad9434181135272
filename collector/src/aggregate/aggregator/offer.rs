//! Offers counted events to the statement log.

use cmdstat_protocol::datagram::{Event, Labels, Records};

use super::{Aggregator, Known, Lexed, Raw};
use crate::log::Entry;

/// Stands for the text of an event whose datagram has used up its budget for normalising.
const UNREAD: &str = "(not normalised)";

impl Aggregator {
    #[inline(always)]
    pub(super) fn log_wants(&mut self, event: &Event<'_>) -> bool {
        (self.log.as_mut()).is_some_and(|log| log.wants(event.duration_ns, event.error.is_some()))
    }

    /// All of an entry but its texts and fingerprint.
    #[inline]
    fn entry<'a>(&self, records: Records<'a>, event: &Event<'a>) -> Entry<'a> {
        Entry {
            end_ns: self.ended_ns(event),
            duration_ns: event.duration_ns,
            rows: event.rows,
            error: event.error,
            nested: event.nested,
            query_id: event.query_id,
            labels: Labels {
                pid: self.backends[usize::from(event.labels)].pid,
                ..records.labels(event.labels)
            },
            ..Entry::default()
        }
    }

    #[inline(never)]
    pub(super) fn offer(
        &mut self,
        records: Records<'_>,
        event: Event<'_>,
        raw: Raw<'_>,
        known: Known,
    ) {
        let entry = self.entry(records, &event);
        let (fingerprint, text, cut) = match self.delta.slots.get(known.slot as usize) {
            Some(slot) => (known.fingerprint, &*slot.group.command, slot.group.cut),
            // It went to `other`, which has no text.
            None => (self.lexer)
                .normalize(raw.command, entry.labels.syntax, raw.whole)
                .map_or((0, UNREAD, false), |it| (it.fingerprint, it.text(), it.cut)),
        };
        if let Some(log) = &mut self.log {
            log.offer(&Entry {
                incomplete: !raw.whole,
                fingerprint,
                text,
                cut,
                raw: raw.command,
                parameters: raw.parameters,
                ..entry
            });
        }
    }

    /// Follows `count` for an event that was lexed ahead, whose text is too long to copy.
    pub(crate) fn offer_long(
        &mut self,
        records: Records<'_>,
        event: &Event<'_>,
        text: Vec<u8>,
        lexed: &Lexed,
    ) {
        let entry = Entry {
            fingerprint: lexed.fingerprint,
            text: &lexed.text.0,
            cut: lexed.text.1,
            ..self.entry(records, event)
        };
        let parameters_at = event.parameters_at.map_or(text.len(), |at| at as usize);
        if self.log_wants(event)
            && let Some(log) = &mut self.log
        {
            log.offer_owned(&entry, text, parameters_at);
        }
    }
}
