//! Finds or opens the slot of an event whose text is new, or was last seen with other labels.

use std::sync::Arc;

use cmdstat_protocol::datagram::Event;

use super::slab::{NO_SLOT, Newcomer};
use super::{Aggregator, Batch, Known, Lexed, Raw, key, lexer, values};
use crate::model::{Command, GroupKey};
use crate::sys::clock::MILLISECOND;

/// An event this slow gets a slot in a slab that is too full for other new groups.
pub(super) const SLOW: u64 = 100 * MILLISECOND;

impl Aggregator {
    /// `recalled` is what the recognizer knew of the text.
    #[inline(never)]
    pub(super) fn open(
        &mut self,
        batch: &impl Batch,
        event: Event<'_>,
        raw: Raw<'_>,
        recalled: Option<Known>,
    ) -> Known {
        let origin = self.origins[usize::from(event.labels)];
        let newcomer = |known: &Known| Newcomer {
            key: key(known, &event, origin),
            values: || values(batch.labels(event.labels)),
            is_slow: event.duration_ns >= SLOW,
        };
        let without_lexing = recalled.and_then(|known| {
            let slot = (self.slab).find_or_open(newcomer(&known), || None)?;
            Some(Known { slot, ..known })
        });
        let known = without_lexing.or_else(|| {
            let found = (self.lexer).normalize(raw.command, origin.rules.syntax, raw.whole)?;
            let known = Known {
                fingerprint: found.fingerprint,
                slot: NO_SLOT,
                tagged: found.tagged,
            };
            let command = || Some(Arc::new(lexer::command(found, event.nested, raw.whole)));
            let slot = self.slab.find_or_open(newcomer(&known), command)?;
            Some(Known { slot, ..known })
        });
        // There is none if the batch's budget for normalising is spent.
        let Some(known) = known else {
            self.over_budget += 1;
            return Known {
                slot: NO_SLOT,
                ..Known::default()
            };
        };
        let command = (raw.command, origin.rules.syntax);
        (self.recognizer).learn(event.text, command, known, &mut self.lexer);
        known
    }

    pub(super) fn open_lexed(
        &mut self,
        batch: &impl Batch,
        event: &Event<'_>,
        lexed: &Lexed,
    ) -> u32 {
        let command: &Arc<Command> = &lexed.command;
        let dimensions = self.origins[usize::from(event.labels)].dimensions;
        let newcomer = Newcomer {
            key: GroupKey::new(command.id, dimensions),
            values: || values(batch.labels(event.labels)),
            is_slow: event.duration_ns >= SLOW,
        };
        let slot = (self.slab).find_or_open(newcomer, || Some(Arc::clone(command)));
        slot.unwrap_or(NO_SLOT)
    }
}
