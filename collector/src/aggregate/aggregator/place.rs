//! Finds or opens the slot of an event whose text is new, or new to this delta.

use cmdstat_protocol::datagram::{Event, Records};
use cmdstat_protocol::snapshot::Group;

use super::{Aggregator, Backend, Known, Raw};
use crate::aggregate::delta::{Claim, Limits};
use crate::aggregate::texts::Text;
use crate::aggregate::{Delta, GroupKey, Lexed, Lexer, Texts, lossy};
use crate::normalize;
use crate::sys::clock::MILLISECOND;

/// An event this slow gets a slot in a delta that is too full for other new groups.
const SLOW: u64 = 100 * MILLISECOND;
/// The slot of an event that goes to `other`.
const OTHER: u32 = u32::MAX;

impl Aggregator {
    #[inline(never)]
    pub(super) fn find_slowly(
        &mut self,
        records: Records<'_>,
        event: Event<'_>,
        raw: Raw<'_>,
        backend: Backend,
        known: Option<Known>,
    ) -> Known {
        let (mut opening, lexer) = self.opening(records, &event, backend, raw.whole);
        let Some(known) = opening.place(lexer, raw.command, known) else {
            return Known {
                slot: OTHER,
                ..Known::default()
            };
        };
        let command = (raw.command, backend.rules.syntax);
        (self.recognizer).learn(event.text, command, known, &mut self.lexer);
        known
    }

    #[cold]
    pub(super) fn find_lexed(
        &mut self,
        records: Records<'_>,
        event: &Event<'_>,
        backend: Backend,
        lexed: &Lexed,
    ) -> Known {
        let (mut opening, _) = self.opening(records, event, backend, true);
        let slot = opening.slot(lexed.fingerprint, Some(|| lexed.text.clone()));
        Known {
            fingerprint: lexed.fingerprint,
            slot: slot.unwrap_or(OTHER),
            tagged: false,
        }
    }

    fn opening<'a>(
        &'a mut self,
        records: Records<'a>,
        event: &'a Event<'a>,
        backend: Backend,
        whole: bool,
    ) -> (Opening<'a>, &'a mut Lexer) {
        let opening = Opening {
            delta: &mut self.delta,
            limits: &self.limits,
            texts: &self.texts,
            records,
            event,
            backend,
            whole,
        };
        (opening, &mut self.lexer)
    }
}

/// An event in search of a slot.
struct Opening<'a> {
    delta: &'a mut Delta,
    limits: &'a Limits,
    texts: &'a Texts,
    records: Records<'a>,
    event: &'a Event<'a>,
    backend: Backend,
    whole: bool,
}

impl Opening<'_> {
    /// `None` if the command must be normalised, and the datagram's budget for that is spent.
    fn place(&mut self, lexer: &mut Lexer, command: &[u8], known: Option<Known>) -> Option<Known> {
        if let Some(known) = known
            && let Some(slot) = self.slot(known.fingerprint, None::<fn() -> Text>)
        {
            return Some(Known { slot, ..known });
        }
        let normalized = lexer.normalize(command, self.backend.rules.syntax, self.whole)?;
        let text = || (normalized.text().into(), normalized.cut);
        Some(Known {
            fingerprint: normalized.fingerprint,
            slot: self.slot(normalized.fingerprint, Some(text))?,
            tagged: normalized.tagged,
        })
    }

    /// Its group's slot, which may be [`OTHER`]; `None` if that takes a text and none is given.
    #[inline]
    fn slot(&mut self, fingerprint: u64, text: Option<impl FnOnce() -> Text>) -> Option<u32> {
        let scope = self.backend.scope | u64::from(self.event.nested);
        let key = GroupKey { fingerprint, scope };
        if let Some(&slot) = self.delta.index.get(&key) {
            return Some(slot);
        }
        let in_table = self.texts.get(fingerprint);
        let claim = match (self.event.duration_ns >= SLOW, &in_table) {
            (true, _) => Claim::Slow,
            (false, Some(_)) => Claim::Known,
            (false, None) => Claim::New,
        };
        if !self.delta.has_room(self.limits, claim) {
            return Some(OTHER);
        }
        let held = in_table.or_else(|| self.delta.new_texts.get(&fingerprint).cloned());
        let is_new = held.is_none();
        let mut group = Group::default();
        (group.command, group.cut) = held.or_else(|| text.map(|make| make()))?;
        (group.fingerprint, group.normalizer) = (fingerprint, normalize::VERSION);
        (group.nested, group.incomplete) = (self.event.nested, !self.whole);
        let shared = self.delta.labels.entry(self.backend.scope);
        let shared = shared.or_insert_with(|| {
            let labels = self.records.labels(self.event.labels);
            [labels.service, labels.database, labels.user].map(lossy)
        });
        [group.service, group.database, group.user] = shared.clone();
        Some(self.delta.open(key, group, is_new))
    }
}
