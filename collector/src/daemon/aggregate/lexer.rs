//! The normaliser as aggregation uses it: with a limit on the work that one batch can cause.

use std::sync::Arc;

use cmdstat_protocol::Syntax;
use cmdstat_protocol::datagram::MAX_DEFINED;

use super::TagKeys;
use crate::model::{Command, CommandId};
use crate::normalize::{self, Normalized, Normalizer};

/// Sixteen times the largest datagram. Only one that is built to have its texts read again and
/// again comes near it.
const BUDGET: usize = 1 << 20;
/// The most that is added to the budget for the texts that a batch refers to.
const MAX_FOR_REFERENCES: usize = 7 << 20;

/// A normaliser with a budget.
pub struct Lexer {
    normalizer: Normalizer,
    budget: usize,
    /// What the budget is renewed to.
    allowance: usize,
}

impl Lexer {
    pub(super) fn new(options: normalize::Options) -> Self {
        Self {
            normalizer: Normalizer::new(options),
            budget: BUDGET,
            allowance: BUDGET,
        }
    }

    /// Removes the limit on normalising, for a source that can wait, such as a file.
    pub fn lift_budget(&mut self) {
        self.allowance = usize::MAX / 2;
    }

    pub(super) fn renew(&mut self, references: usize) {
        // A text may be read once for its group, and once for its tags.
        self.budget = self.allowance + (2 * references * MAX_DEFINED).min(MAX_FOR_REFERENCES);
    }

    pub(super) fn spend(&mut self, raw: &[u8]) -> Option<()> {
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

    /// What it normalised last.
    pub(super) fn last(&self) -> Option<Normalized<'_>> {
        self.normalizer.last()
    }

    pub(super) fn shape_is_sound(&mut self, shape: &[u8], syntax: Syntax) -> Option<bool> {
        self.spend(shape)?;
        Some(self.normalizer.shape_is_sound(shape, syntax))
    }

    pub(super) fn lexed(
        &mut self,
        raw: &[u8],
        how: (Syntax, bool),
        keys: &TagKeys,
    ) -> Option<Lexed> {
        (self.spend(raw)).map(|()| Lexed::new(&mut self.normalizer, raw, how, keys))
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
    /// Those in its comments, as a datagram would have them.
    pub(super) tags: Vec<u8>,
}

impl Lexed {
    pub fn new(
        normalizer: &mut Normalizer,
        raw: &[u8],
        (syntax, nested): (Syntax, bool),
        keys: &TagKeys,
    ) -> Self {
        let (found, mut tags) = (normalizer.normalize(raw, syntax), Vec::new());
        keys.write_comments(raw, syntax, found.tagged, &mut tags);
        let command = Arc::new(command(found, nested, true));
        Self { command, tags }
    }
}
