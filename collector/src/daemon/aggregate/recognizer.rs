//! Finds a command's fingerprint without normalising it: by an earlier event of its batch,
//! else by its digest or its text, else by its shape.
//!
//! A batch's texts are looked up together, a step at a time, so that the processor waits for
//! many cache lines at once and not for each in turn.

use cmdstat_protocol::Syntax;
use cmdstat_protocol::datagram::Event;

use super::cache::{Cache, Hash};
use super::{Batch, Lexer, Raw};
use crate::model::Dimensions;
use crate::normalize::{Shaper, TagPlaces};

/// Above this [`Recognizer::freshness`], texts are looked for by their shape first.
const FRESH: u32 = 256;
/// One text in so many is then still looked for by itself, to notice when texts repeat again.
const SAMPLE_ONE_IN: u32 = 16;
/// A text that is found by itself saves about as much as it costs to hash this many in vain.
const WORTH_OF_A_REPEAT: u32 = 3;

/// What is known of a raw text.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct KnownText {
    pub fingerprint: u64,
    /// The id of the tags in its comments, with their places in the spare bits.
    tags: u64,
}

impl KnownText {
    #[inline(always)]
    pub fn new(fingerprint: u64, tags_id: u64, places: TagPlaces) -> Self {
        let tags = tags_id | u64::from(places.0);
        Self { fingerprint, tags }
    }

    #[inline(always)]
    pub fn tags_id(self) -> u64 {
        self.tags & !Dimensions::SPARE_BITS
    }

    #[inline(always)]
    pub fn places(self) -> TagPlaces {
        TagPlaces((self.tags & Dimensions::SPARE_BITS) as u8)
    }
}

/// What is known of a shape.
#[derive(Clone, Copy, Debug)]
enum Shape {
    /// Most shapes that come once never come again, so it is judged only the second time.
    Seen,
    /// Its commands may be in different groups.
    Unsound,
    /// They all have this fingerprint, and their tags in these places.
    Sound(u64, TagPlaces),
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
pub(super) struct Interpretation {
    rules: u32,
    /// The length of the command, without its parameters; 0 for one that is named by its digest.
    len: u32,
}

impl Interpretation {
    #[inline(always)]
    pub fn of(raw: Raw<'_>, rules: Rules) -> Self {
        Self {
            rules: rules.bits | u32::from(raw.whole),
            len: raw.command.len() as u32,
        }
    }

    #[inline(always)]
    fn of_event(batch: &impl Batch, event: &Event<'_>, rules: Rules) -> Self {
        match batch.digest(event.text) {
            Some(_) => Self {
                rules: rules.bits | 1,
                len: 0,
            },
            None => Self::of(batch.raw(event), rules),
        }
    }

    #[inline(always)]
    pub fn is_whole(self) -> bool {
        self.rules & 1 == 1
    }
}

/// What was found for one of the batch's texts.
#[derive(Clone, Copy, Default)]
struct TextMemo {
    interpretation: Interpretation,
    known: Option<KnownText>,
    /// The hash of its digest, or of itself. It is left out for a text that is likely to be fresh.
    text: Option<Hash>,
    by_digest: bool,
    /// The hash of its shape, which is computed only if the text itself was not known.
    shape: Option<Hash>,
}

pub(super) struct Recognizer {
    /// Apart from `texts`, where those that never repeat would displace them.
    digests: Cache<KnownText>,
    texts: Cache<KnownText>,
    shapes: Cache<Shape>,
    shaper: Shaper,
    /// One for each of the batch's texts.
    memos: Vec<TextMemo>,
    /// The texts that are yet to be looked up.
    expected: Vec<(u16, Rules)>,
    /// Those of them that are to be looked up by their shape.
    shaped: Vec<(u16, Rules, Hash)>,
    /// Rises with each text that only its shape tells, and falls with each that has come before.
    freshness: u32,
    texts_seen: u32,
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
            shaped: Vec::new(),
            freshness: 0,
            texts_seen: 0,
        }
    }

    /// Gets ready for a batch with so many texts.
    pub fn begin(&mut self, texts: usize) {
        self.memos.clear();
        self.memos.resize(texts, TextMemo::default());
    }

    /// Says that an event will ask for its text, and returns how it reads that.
    #[inline(always)]
    pub fn expect(
        &mut self,
        batch: &impl Batch,
        event: &Event<'_>,
        rules: Rules,
    ) -> Interpretation {
        let interpretation = Interpretation::of_event(batch, event, rules);
        let memo = &mut self.memos[usize::from(event.text)];
        if memo.interpretation == Interpretation::default() {
            memo.interpretation = interpretation;
            self.texts_seen = self.texts_seen.wrapping_add(1);
            let is_fresh = self.freshness > FRESH && !self.texts_seen.is_multiple_of(SAMPLE_ONE_IN);
            let digest = batch.digest(event.text);
            memo.by_digest = digest.is_some();
            memo.text = match digest {
                Some(digest) => Some(self.digests.hash_of_digest(digest, interpretation.rules)),
                None if is_fresh => None,
                None => Some(
                    self.texts
                        .hash(batch.raw(event).command, interpretation.rules),
                ),
            };
            self.expected.push((event.text, rules));
        }
        interpretation
    }

    /// Looks up all that is expected. `tags_id` reads the tags of a text that its shape has told.
    #[inline]
    pub fn look_up(
        &mut self,
        batch: &impl Batch,
        mut tags_id: impl FnMut(u16, (Raw<'_>, Rules, TagPlaces)) -> Option<u64>,
    ) {
        let command = |position: u16, memo: &TextMemo| {
            &batch.text(position).bytes[..memo.interpretation.len as usize]
        };
        for &(position, _) in &self.expected {
            let memo = &self.memos[usize::from(position)];
            let cache = if memo.by_digest {
                &self.digests
            } else {
                &self.texts
            };
            memo.text.inspect(|&hash| cache.prefetch(hash));
        }
        for &(position, rules) in &self.expected {
            let memo = &mut self.memos[usize::from(position)];
            if memo.by_digest {
                memo.known = memo.text.and_then(|hash| self.digests.get(hash));
                continue;
            }
            memo.known = memo.text.and_then(|hash| self.texts.get(hash));
            if memo.known.is_some() {
                self.freshness = self.freshness.saturating_sub(WORTH_OF_A_REPEAT);
            } else if rules.has_shapes && memo.interpretation.is_whole() {
                let shape = self.shaper.shape(command(position, memo));
                memo.shape = shape.map(|shape| self.shapes.hash(shape, memo.interpretation.rules));
                (self.shaped).extend(memo.shape.map(|hash| (position, rules, hash)));
            }
        }
        self.expected.clear();
        (self.shaped.iter()).for_each(|&(.., hash)| self.shapes.prefetch(hash));
        for (position, rules, hash) in self.shaped.drain(..) {
            let memo = &mut self.memos[usize::from(position)];
            let Some(Shape::Sound(fingerprint, places)) = self.shapes.get(hash) else {
                continue;
            };
            let id = match places.is_empty() {
                true => Some(0),
                false => tags_id(
                    position,
                    (Raw::whole(command(position, memo)), rules, places),
                ),
            };
            memo.known = id.map(|id| KnownText::new(fingerprint, id, places));
            if let Some((hash, known)) = memo.text.zip(memo.known) {
                match self.freshness > FRESH {
                    true => self.texts.put_sample(hash, known),
                    false => self.texts.put(hash, known),
                }
                self.freshness = (self.freshness + 1).min(2 * FRESH);
            }
        }
    }

    /// What [`look_up`](Self::look_up) or [`learn`](Self::learn) has found for a text.
    #[inline(always)]
    pub fn found(&self, position: u16, interpretation: Interpretation) -> Option<KnownText> {
        let memo = &self.memos[usize::from(position)];
        memo.known.filter(|_| memo.interpretation == interpretation)
    }

    /// What is known of any event's text, `raw`, whether it was expected or not.
    pub fn recall(
        &mut self,
        batch: &impl Batch,
        event: &Event<'_>,
        raw: Raw<'_>,
        rules: Rules,
    ) -> Option<KnownText> {
        let digest = batch.digest(event.text);
        let interpretation = match digest {
            Some(_) => Interpretation::of_event(batch, event, rules),
            None => Interpretation::of(raw, rules),
        };
        let memo = &mut self.memos[usize::from(event.text)];
        if memo.interpretation != interpretation {
            *memo = TextMemo {
                interpretation,
                by_digest: digest.is_some(),
                ..TextMemo::default()
            };
        }
        if memo.known.is_none() && memo.text.is_none() {
            let (cache, hash) = match digest {
                Some(digest) => (
                    &self.digests,
                    self.digests.hash_of_digest(digest, interpretation.rules),
                ),
                None => (
                    &self.texts,
                    self.texts.hash(raw.command, interpretation.rules),
                ),
            };
            (memo.text, memo.known) = (Some(hash), cache.get(hash));
            if memo.known.is_some() {
                self.freshness = self.freshness.saturating_sub(WORTH_OF_A_REPEAT);
            }
        }
        memo.known
    }

    /// Remembers the true answer to the last [`recall`](Self::recall) of this text.
    pub fn learn(
        &mut self,
        position: u16,
        (command, syntax): (&[u8], Syntax),
        known: KnownText,
        lexer: &mut Lexer,
    ) {
        let memo = &mut self.memos[usize::from(position)];
        memo.known = Some(known);
        match memo.text {
            Some(hash) if memo.by_digest => self.digests.put(hash, known),
            Some(hash) => self.texts.put(hash, known),
            None => {}
        }
        let Some(hash) = memo.shape.take() else {
            return;
        };
        let sound = Shape::Sound(known.fingerprint, known.places());
        let shape = match self.shapes.get(hash) {
            None => Shape::Seen,
            Some(Shape::Unsound | Shape::Sound(..)) => return,
            Some(Shape::Seen) => {
                let shape = self.shaper.shape(command);
                match shape.and_then(|shape| lexer.shape_is_sound(shape, syntax)) {
                    Some(true) => sound,
                    Some(false) => Shape::Unsound,
                    None => return,
                }
            }
        };
        self.shapes.put(hash, shape);
    }
}
