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
            // It went to `other`, which has no text. Read anew for each of its events, a text
            // could use up the datagram's budget.
            None => {
                if !self.unplaced.contains_key(&known.fingerprint)
                    && let Some(it) =
                        (self.lexer).normalize(raw.command, entry.labels.syntax, raw.whole)
                {
                    (self.unplaced).insert(it.fingerprint, (it.text().into(), it.cut));
                }
                let found = self.unplaced.get(&known.fingerprint);
                let (text, cut) = found.map_or((UNREAD, false), |(text, cut)| (text, *cut));
                (known.fingerprint, text, cut)
            }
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

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use clap::Parser;
    use cmdstat_protocol::datagram::{Decoder, Encoder, Event, HEADER_LEN, Header, Labels, Text};

    use super::{Aggregator, Raw};
    use crate::aggregate::Settings;
    use crate::log::{Args, Log};

    #[test]
    fn events_that_overflow_to_other_are_logged_with_their_own_text() {
        const EVENTS: usize = 1000;
        let settings = Settings {
            max_commands: 1,
            max_bytes: 0,
            keep_literals: false,
            grouping: Default::default(),
        };
        let mut aggregator = Aggregator::new(settings, Arc::default());
        aggregator.limits.bytes = 0;
        let file = tempfile::NamedTempFile::new().unwrap();
        let destination = format!("--log=file:{}", file.path().display());
        let args = Args::parse_from(["", &destination, "--log-min-duration=0"]);
        aggregator.log = Log::start(&args, false, 0o600).unwrap();

        let command = format!("SELECT 'secret' /* {} */ FROM t", "x".repeat(4000));
        let text = Text {
            bytes: command.as_bytes(),
            cut: false,
        };
        let mut encoder = Encoder::new(65_000);
        let event = Event {
            labels: encoder.labels(&Labels::default()),
            text: encoder.text(text),
            ..Event::default()
        };
        (0..EVENTS).for_each(|_| encoder.event(&event));
        let mut decoder = Decoder::default();
        let records = decoder.decode(&encoder.bytes()[HEADER_LEN..]).unwrap();
        aggregator.begin(&Header::default(), records);
        for event in records.events() {
            aggregator.count(records, &event, Raw::new(text, &event), None);
        }

        assert_eq!(aggregator.delta.overflowed, EVENTS as u64);
        aggregator.log.unwrap().close();
        let log = std::fs::read_to_string(file).unwrap();
        assert_eq!(log.matches(r#""SELECT ? FROM t""#).count(), EVENTS);
    }
}
