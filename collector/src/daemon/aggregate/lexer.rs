//! The normaliser as aggregation uses it: with a limit on the work that one batch can cause.

use std::sync::Arc;

use cmdstat_protocol::Syntax;

use crate::model::{Command, CommandId};
use crate::normalize::{self, Normalized, Normalizer, Tags};

/// Sixteen times the largest datagram. Only one that is built to have its texts read again and
/// again comes near it.
const BUDGET: usize = 1 << 20;
/// The most that is added to the budget for the texts that a batch refers to.
const MAX_FOR_REFERENCES: usize = 7 << 20;

/// A normaliser with a budget.
pub struct Lexer {
    normalizer: Normalizer,
    budget: usize,
}

impl Lexer {
    pub(super) fn new(options: normalize::Options) -> Self {
        Self {
            normalizer: Normalizer::new(options),
            budget: BUDGET,
        }
    }

    pub(super) fn renew(&mut self, referenced_bytes: usize) {
        // A text may be read once for its group, and once for its tags.
        self.budget = BUDGET + (2 * referenced_bytes).min(MAX_FOR_REFERENCES);
    }

    fn spend(&mut self, raw: &[u8]) -> Option<()> {
        self.budget = self.budget.checked_sub(raw.len())?;
        Some(())
    }

    /// `None` if the budget is spent.
    #[inline]
    pub fn normalize(&mut self, raw: &[u8], syntax: Syntax, whole: bool) -> Option<Normalized<'_>> {
        self.spend(raw)?;
        Some(match whole {
            true => self.normalizer.normalize(raw, syntax),
            false => self.normalizer.normalize_start(raw, syntax),
        })
    }

    pub(super) fn shape_is_sound(&mut self, shape: &[u8], syntax: Syntax) -> Option<bool> {
        self.spend(shape)?;
        Some(self.normalizer.shape_is_sound(shape, syntax))
    }

    pub(super) fn lexed(&mut self, raw: &[u8], syntax: Syntax, nested: bool) -> Option<Lexed> {
        self.spend(raw)
            .map(|()| Lexed::new(&mut self.normalizer, raw, syntax, nested))
    }

    pub(super) fn tags(&mut self, raw: &[u8], syntax: Syntax) -> Option<Tags> {
        self.spend(raw).map(|()| normalize::tags(raw, syntax))
    }
}

/// `whole` says that all of its raw text was normalised.
pub(super) fn command(found: Normalized<'_>, nested: bool, whole: bool) -> Command {
    let fingerprint = found.fingerprint;
    Command {
        id: CommandId {
            fingerprint,
            nested,
        },
        normalizer: normalize::VERSION,
        cut: found.cut,
        incomplete: !whole,
        text: found.text().into(),
    }
}

/// All that is wanted of a whole command, worked out ahead on another thread.
pub struct Lexed {
    pub command: Arc<Command>,
    pub(super) tags: Option<Tags>,
}

impl Lexed {
    pub fn new(normalizer: &mut Normalizer, raw: &[u8], syntax: Syntax, nested: bool) -> Self {
        let found = normalizer.normalize(raw, syntax);
        Self {
            command: Arc::new(command(found, nested, true)),
            tags: found.tagged.then(|| normalize::tags(raw, syntax)),
        }
    }
}
