//! Finds a command's fingerprint without normalising it: by an earlier event of its batch,
//! else by its digest or its text, else by its shape.
//!
//! A batch's texts are looked up together, a step at a time, so that the processor waits for
//! many cache lines at once and not for each in turn.

use cmdstat_protocol::Syntax;

use super::cache::{Cache, Hash, with_other_rules};
use super::{Batch, Lexer, Raw};
use crate::normalize::Shaper;

/// What is known of a raw text.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Known {
    pub fingerprint: u64,
    /// Where its group was last found in the slab. Only a hint: the slot's key decides.
    pub slot: u32,
    /// The text may hold sqlcommenter tags.
    pub tagged: bool,
}

/// What is known of a shape.
#[derive(Clone, Copy, Debug, Default)]
enum Shape {
    /// Most shapes that come once never come again, so it is judged only the second time.
    #[default]
    Seen,
    /// Its commands may be in different groups.
    Unsound,
    Sound(Known),
}

/// A syntax, in the form that each event needs.
#[derive(Clone, Copy)]
pub(super) struct Rules {
    pub syntax: Syntax,
    bits: u32,
    has_shapes: bool,
}

impl Rules {
    pub fn new(syntax: Syntax) -> Self {
        let [dialect, departures] = syntax.to_bytes();
        Self {
            syntax,
            bits: u32::from_le_bytes([0, 1, dialect, departures]),
            has_shapes: Shaper::knows(syntax),
        }
    }
}

/// How one of a batch's texts is read. No event reads one in the default way.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
struct Interpretation {
    rules: u32,
    /// The length of the command, without its parameters.
    len: u32,
}

impl Interpretation {
    #[inline(always)]
    fn new(raw: Raw<'_>, rules: Rules) -> Self {
        Self {
            rules: rules.bits | u32::from(raw.whole),
            len: raw.command.len() as u32,
        }
    }
}

/// What was found for one of the batch's texts.
#[derive(Clone, Copy, Default)]
struct Memo {
    interpretation: Interpretation,
    known: Option<Known>,
    text: Hash,
    /// That hash is of its digest.
    by_digest: bool,
    /// The hash of its shape, which is computed only if the text itself was not known.
    shape: Option<Hash>,
}

pub(super) struct Recognizer {
    /// Apart from `texts`, where those that never repeat would displace them.
    digests: Cache<Known>,
    texts: Cache<Known>,
    shapes: Cache<Shape>,
    shaper: Shaper,
    /// One for each of the batch's texts.
    memos: Vec<Memo>,
    /// The texts that are yet to be looked up, and whether each may have a shape.
    expected: Vec<(u16, bool)>,
}

impl Recognizer {
    pub fn new(groups: usize) -> Self {
        Self {
            digests: Cache::new(groups / 2),
            texts: Cache::new(groups),
            shapes: Cache::new(groups / 2),
            shaper: Shaper::default(),
            memos: Vec::new(),
            expected: Vec::new(),
        }
    }

    /// Gets ready for a batch with so many texts.
    pub fn begin(&mut self, texts: usize) {
        self.memos.clear();
        self.memos.resize(texts, Memo::default());
    }

    /// Says that an event will ask for the batch's text at `position`.
    #[inline(always)]
    pub fn expect(&mut self, batch: &impl Batch, position: u16, raw: Raw<'_>, rules: Rules) {
        let memo = &mut self.memos[usize::from(position)];
        if memo.interpretation == Interpretation::default() {
            memo.interpretation = Interpretation::new(raw, rules);
            let digest = batch.digest(position);
            memo.by_digest = digest.is_some();
            memo.text = match digest {
                Some(digest) => (self.digests).hash_of_digest(digest, memo.interpretation.rules),
                None => self.texts.hash(raw.command, memo.interpretation.rules),
            };
            let has_shape = raw.whole && rules.has_shapes && !memo.by_digest;
            self.expected.push((position, has_shape));
        }
    }

    /// Looks up all that is expected, and shows each find to `found`.
    #[inline]
    pub fn look_up(&mut self, batch: &impl Batch, mut found: impl FnMut(Known)) {
        self.expected.retain(|&(position, has_shape)| {
            let memo = &mut self.memos[usize::from(position)];
            let cache = if memo.by_digest {
                &self.digests
            } else {
                &self.texts
            };
            memo.known = cache.get(memo.text).inspect(|&known| found(known));
            if memo.known.is_none() && has_shape {
                let command = &batch.text(position).bytes[..memo.interpretation.len as usize];
                let shape = self.shaper.shape(command);
                memo.shape = shape.map(|shape| self.shapes.hash(shape, memo.interpretation.rules));
            }
            memo.shape.is_some()
        });
        for (position, _) in self.expected.drain(..) {
            let memo = &mut self.memos[usize::from(position)];
            if let Some(Shape::Sound(known)) = memo.shape.and_then(|hash| self.shapes.get(hash)) {
                found(known);
                memo.known = Some(known);
                self.texts.put(memo.text, known);
            }
        }
    }

    #[inline(always)]
    pub fn recall(&mut self, position: u16, raw: Raw<'_>, rules: Rules) -> Option<Known> {
        let (memo, interpretation) = (
            &self.memos[usize::from(position)],
            Interpretation::new(raw, rules),
        );
        match memo.interpretation == interpretation {
            true => memo.known,
            false => self.recall_unexpected(position, raw.command, interpretation),
        }
    }

    #[cold]
    fn recall_unexpected(
        &mut self,
        position: u16,
        command: &[u8],
        interpretation: Interpretation,
    ) -> Option<Known> {
        let memo = self.memos[usize::from(position)];
        let (text, known) = if memo.by_digest {
            let text = with_other_rules(memo.text, memo.interpretation.rules, interpretation.rules);
            (text, self.digests.get(text))
        } else {
            let text = self.texts.hash(command, interpretation.rules);
            (text, self.texts.get(text))
        };
        self.memos[usize::from(position)] = Memo {
            interpretation,
            known,
            text,
            shape: None,
            ..memo
        };
        known
    }

    /// Remembers the true answer to the last [`recall`](Self::recall) of this text.
    pub fn learn(
        &mut self,
        position: u16,
        (command, syntax): (&[u8], Syntax),
        known: Known,
        lexer: &mut Lexer,
    ) {
        let memo = &mut self.memos[usize::from(position)];
        memo.known = Some(known);
        match memo.by_digest {
            true => self.digests.put(memo.text, known),
            false => self.texts.put(memo.text, known),
        }
        let Some(hash) = memo.shape.take() else {
            return;
        };
        let shape = match self.shapes.get(hash) {
            None => Shape::Seen,
            Some(Shape::Unsound) => return,
            Some(Shape::Sound(_)) => Shape::Sound(known),
            Some(Shape::Seen) => {
                let shape = self.shaper.shape(command);
                match shape.and_then(|shape| lexer.shape_is_sound(shape, syntax)) {
                    Some(true) => Shape::Sound(known),
                    Some(false) => Shape::Unsound,
                    None => return,
                }
            }
        };
        self.shapes.put(hash, shape);
    }
}
