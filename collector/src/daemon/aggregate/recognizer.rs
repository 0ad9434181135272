//! Finds a command's fingerprint without normalising it: by an earlier event of its batch,
//! else by its digest or its text, else by its shape.
//!
//! A batch's texts are looked up together, a step at a time, so that the processor waits for
//! many cache lines at once and not for each in turn.

use std::ops::Range;

use cmdstat_protocol::Syntax;
use cmdstat_protocol::datagram::{Digest, Event};

use super::cache::{Cache, Hash};
use super::comments::{CommentFacts, CommentTags, TagSummary};
use super::{Batch, Lexer, Raw};
use crate::normalize::{ExpectedCommand, Shaper, TagPlaces};

/// Above this [`Recognizer::freshness`], texts are looked for by their shape first.
const FRESH: u32 = 256;
/// One text in so many is then still looked for by itself, to notice when texts repeat again.
const SAMPLE_ONE_IN: u32 = 64;
/// A text that is found by itself saves about as much as it costs to hash this many in vain.
const WORTH_OF_A_REPEAT: u32 = 3;

/// What is known of a raw text.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct KnownText {
    pub fingerprint: u64,
    pub tags: TagSummary,
}

impl KnownText {
    #[inline(always)]
    fn identity(self) -> Identity {
        [self.fingerprint, self.tags.0]
    }

    #[inline(always)]
    pub fn comments(self) -> CommentFacts {
        CommentFacts::from_bits(self.tags.0)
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

/// A syntax, in the form that each event needs. No syntax has the default.
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
pub(super) struct Rules(u32);

impl Rules {
    pub fn new(syntax: Syntax) -> Self {
        let ([dialect, departures], has_shapes) = (syntax.to_bytes(), Shaper::knows(syntax));
        Self(u32::from_le_bytes([
            dialect,
            departures,
            has_shapes.into(),
            1,
        ]))
    }

    #[inline(always)]
    pub fn syntax(self) -> Syntax {
        Syntax::from_bytes((self.0 as u16).to_le_bytes())
    }

    #[inline(always)]
    fn has_shapes(self) -> bool {
        self.0.to_le_bytes()[2] == 1
    }

    /// Stands for all but its bytes that decides the fingerprint of a command.
    #[inline(always)]
    fn salt(self, is_whole: bool) -> u32 {
        self.0 << 1 | u32::from(is_whole)
    }
}

/// How one of a batch's texts is read: by which rules, and where its parameters begin. No event
/// reads one in the default way.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(super) struct Interpretation(u64);

impl Interpretation {
    #[inline(always)]
    pub fn of(event: &Event<'_>, rules: Rules) -> Self {
        // No text is so long that parameters could begin at the greatest offset.
        let parameters_at = event.parameters_at.unwrap_or(u32::MAX);
        Self(u64::from(!parameters_at) << 32 | u64::from(rules.0))
    }

    #[inline(always)]
    fn rules(self) -> Rules {
        Rules(self.0 as u32)
    }

    #[inline(always)]
    fn raw(self, batch: &impl Batch, position: u16) -> Raw<'_> {
        let event = Event {
            parameters_at: Some(!(self.0 >> 32) as u32),
            ..Event::default()
        };
        Raw::new(batch.text(position), &event)
    }
}

/// Tells a text from those that are counted in other groups.
pub(super) type Identity = [u64; 2];

/// What was found for one of the batch's texts.
#[derive(Clone, Copy, Default)]
struct TextMemo {
    interpretation: Interpretation,
    known: Option<KnownText>,
    /// Its position in [`Recognizer::searches`], if the batch has its bytes and they were looked up.
    search: Option<u16>,
}

/// How a text was looked for by its bytes.
#[derive(Default)]
struct Search {
    position: u16,
    /// The text's own hash. It is left out for one that is likely to be fresh.
    text: Option<Hash>,
    /// The hash of its shape, which is computed only if the text itself was not known.
    shape: Option<Hash>,
    /// With a shape: the tags in the comments that this leaves out.
    tags: TagSummary,
    /// Where their trace context is, if that was found without reading them.
    trace: Option<Range<u16>>,
    /// The shape and those tags are known to decide its group.
    is_sound: bool,
}

impl Search {
    #[inline(always)]
    fn identity(&self) -> Option<Identity> {
        self.shape.map(|[low, high]| [low, high ^ self.tags.0])
    }
}

pub(super) struct Recognizer {
    /// Apart from `texts`, where those that never repeat would displace them.
    digests: Cache<KnownText>,
    texts: Cache<KnownText>,
    shapes: Cache<Shape>,
    shaper: Shaper,
    /// One for each of the batch's texts.
    memos: Vec<TextMemo>,
    searches: Vec<Search>,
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
            searches: Vec::new(),
            freshness: 0,
            texts_seen: 0,
        }
    }

    /// Gets ready for a batch with so many texts.
    pub fn begin(&mut self, texts: usize) {
        self.memos.clear();
        self.memos.resize(texts, TextMemo::default());
        self.searches.clear();
    }

    /// Says that an event will ask for a text. Of several ways to read one, the last is looked up.
    #[inline(always)]
    pub fn expect(&mut self, position: u16, interpretation: Interpretation) {
        self.memos[usize::from(position)].interpretation = interpretation;
    }

    /// Hashes all that is expected and has come whole. The shape of a text that is likely to be fresh is
    /// not looked up, since a shortcut as a rule leads on from its hash.
    #[inline(never)]
    pub fn look_up(&mut self, batch: &impl Batch, comments: &mut CommentTags, lexer: &mut Lexer) {
        let mut shaped = Vec::with_capacity(batch.texts_len() - batch.references_len());
        for (position, memo) in (0..).zip(&mut self.memos) {
            let (interpretation, rules) = (memo.interpretation, memo.interpretation.rules());
            if batch.digest(position).is_some() || interpretation == Interpretation::default() {
                continue;
            }
            self.texts_seen = self.texts_seen.wrapping_add(1);
            let is_fresh = self.freshness > FRESH && !self.texts_seen.is_multiple_of(SAMPLE_ONE_IN);
            let raw = interpretation.raw(batch, position);
            shaped.push((raw.whole && rules.has_shapes()).then(|| self.shaper.expect(raw.command)));
            memo.search = Some(self.searches.len() as u16);
            self.searches.push(Search {
                position,
                text: (!is_fresh).then(|| self.texts.hash(raw.command, rules.salt(raw.whole))),
                ..Search::default()
            });
        }
        for hash in self.searches.iter().filter_map(|search| search.text) {
            self.texts.prefetch(hash);
        }
        self.search_by_text_or_shape(&shaped, comments, lexer);
        let hashed_twice = |search: &Search| search.text.and(search.shape);
        for hash in self.searches.iter().filter_map(hashed_twice) {
            self.shapes.prefetch(hash);
        }
        for at in 0..self.searches.len() {
            if hashed_twice(&self.searches[at]).is_some() {
                self.recall_by_shape(batch, at, comments, lexer);
            }
        }
    }

    /// Looks texts up by their own hashes, and hashes the shapes of those that are not found.
    /// `shaped` has the command of each search, if that can have a shape.
    #[inline(never)]
    fn search_by_text_or_shape(
        &mut self,
        shaped: &[Option<ExpectedCommand<'_>>],
        comments: &mut CommentTags,
        lexer: &mut Lexer,
    ) {
        for (search, &command) in self.searches.iter_mut().zip(shaped) {
            let memo = &mut self.memos[usize::from(search.position)];
            let rules = memo.interpretation.rules();
            if let Some(known) = search.text.and_then(|hash| self.texts.get(hash)) {
                memo.known = Some(known);
                self.freshness = self.freshness.saturating_sub(WORTH_OF_A_REPEAT);
            } else if let Some(command) = command
                && let Some((pieces, ends)) = self.shaper.likely_shape(command)
            {
                let hash = self.shapes.hash_of_pair(pieces, rules.salt(true));
                let places = TagPlaces::of_ends(ends);
                if !places.is_empty() {
                    let text = (Raw::whole(command.raw), rules, places);
                    let Some(found) = comments.recognize(search.position, text, ends, lexer) else {
                        continue;
                    };
                    (search.tags, search.trace) = found;
                }
                search.text.inspect(|_| self.shapes.expect(hash));
                search.shape = Some(hash);
            }
        }
    }

    /// Notes what the shape of a search tells of its text, if anything.
    fn recall_by_shape(
        &mut self,
        batch: &impl Batch,
        at: usize,
        comments: &mut CommentTags,
        lexer: &mut Lexer,
    ) -> Option<KnownText> {
        let search = &mut self.searches[at];
        let Shape::Sound(fingerprint, places) = self.shapes.get(search.shape?)? else {
            return None;
        };
        let (memo, mut tags) = (&mut self.memos[usize::from(search.position)], search.tags);
        search.is_sound = places == CommentFacts::from_bits(tags.0).places();
        if !search.is_sound {
            let raw = memo.interpretation.raw(batch, search.position);
            let text = (raw, memo.interpretation.rules(), places);
            let range = comments.read(search.position, text, lexer)?;
            (tags, search.trace) = (comments.summary(range, places), None);
        }
        let known = *memo.known.insert(KnownText { fingerprint, tags });
        if let Some(hash) = search.text {
            match self.freshness > FRESH {
                true => self.texts.put_sample(hash, known),
                false => self.texts.put(hash, known),
            }
            self.freshness = (self.freshness + 1).min(2 * FRESH);
        }
        Some(known)
    }

    /// The identity of a text that has been looked up. One that is only a shape's has a shortcut
    /// only if that shape is sound.
    #[inline(always)]
    pub fn identity(&self, position: u16, interpretation: Interpretation) -> Option<Identity> {
        let memo = &self.memos[usize::from(position)];
        let by_shape = || self.searches[usize::from(memo.search?)].identity();
        (memo.interpretation == interpretation).then_some(())?;
        memo.known.map(KnownText::identity).or_else(by_shape)
    }

    /// The identity by which a shortcut may be made for the text that was just recalled or learnt.
    pub fn sound_identity(&self, position: u16) -> Option<Identity> {
        let memo = &self.memos[usize::from(position)];
        match memo.search.map(|at| &self.searches[usize::from(at)]) {
            Some(search) if search.is_sound && search.text.is_none() => search.identity(),
            _ => memo.known.map(KnownText::identity),
        }
    }

    /// Where the trace context of a text is, as it was found last, if that took no reading of its tags.
    #[inline]
    pub fn trace(&self, position: u16) -> Option<Range<u16>> {
        let search = self.memos[usize::from(position)].search?;
        self.searches[usize::from(search)].trace.clone()
    }

    #[inline]
    pub fn recall_digest(&self, digest: Digest, rules: Rules) -> Option<KnownText> {
        (self.digests).get(self.digests.hash_of_digest(digest, rules.salt(true)))
    }

    /// What is known of any event's text, `raw`, whether it was expected or not.
    pub fn recall(
        &mut self,
        batch: &impl Batch,
        event: &Event<'_>,
        (raw, rules): (Raw<'_>, Rules),
        comments: &mut CommentTags,
        lexer: &mut Lexer,
    ) -> Option<KnownText> {
        let (position, interpretation) =
            (usize::from(event.text), Interpretation::of(event, rules));
        let memo = &mut self.memos[position];
        if memo.interpretation != interpretation {
            (memo.interpretation, memo.known) = (interpretation, None);
            (memo.search).inspect(|&at| self.searches[usize::from(at)] = Search::default());
        }
        if memo.known.is_some() {
            return memo.known;
        }
        if let Some(digest) = batch.digest(event.text) {
            return self.recall_digest(digest, rules);
        }
        let at = usize::from(*memo.search.get_or_insert_with(|| {
            self.searches.push(Search::default());
            self.searches.len() as u16 - 1
        }));
        self.recall_by_shape(batch, at, comments, lexer)
            .or_else(|| {
                let hash = (self.searches[at].text)
                    .get_or_insert_with(|| self.texts.hash(raw.command, rules.salt(raw.whole)));
                let known = self.texts.get(*hash)?;
                self.searches[at].trace = None;
                self.freshness = self.freshness.saturating_sub(WORTH_OF_A_REPEAT);
                Some(*self.memos[position].known.insert(known))
            })
    }

    /// Remembers the true answer to the last [`recall`](Self::recall) of this text.
    pub fn learn(
        &mut self,
        batch: &impl Batch,
        (position, command): (u16, &[u8]),
        known: KnownText,
        lexer: &mut Lexer,
    ) {
        let memo = &mut self.memos[usize::from(position)];
        let rules = memo.interpretation.rules();
        memo.known = Some(known);
        if let Some(digest) = batch.digest(position) {
            let hash = self.digests.hash_of_digest(digest, rules.salt(true));
            return self.digests.put(hash, known);
        }
        let Some(search) = memo.search.map(|at| &mut self.searches[usize::from(at)]) else {
            return;
        };
        search.text.inspect(|&hash| self.texts.put(hash, known));
        // The text may have no comment where it seemed to.
        (search.trace, search.is_sound) = (None, false);
        let Some(mut hash) = search.shape.take() else {
            return;
        };
        // A shape's first piece is only guessed to have no literal. The cache takes a shape only after
        // that guess has been put right, so every shape that is found there is a true one.
        if self.shapes.get(hash).is_none() && self.shaper.learn_start(command) {
            let pieces = self.shaper.likely_shape(self.shaper.expect(command));
            hash = pieces.map_or(hash, |(pieces, _)| {
                self.shapes.hash_of_pair(pieces, rules.salt(true))
            });
        }
        let sound = Shape::Sound(known.fingerprint, known.comments().places());
        let shape = match self.shapes.get(hash) {
            None => Shape::Seen,
            Some(Shape::Unsound | Shape::Sound(..)) => return,
            Some(Shape::Seen) => {
                let shape = self.shaper.shape(command);
                match shape.and_then(|shape| lexer.shape_is_sound(shape, rules.syntax())) {
                    Some(true) => sound,
                    Some(false) => Shape::Unsound,
                    None => return,
                }
            }
        };
        self.shapes.put(hash, shape);
    }
}
