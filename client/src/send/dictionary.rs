//! The texts that a sender names by their digest, and when each must be defined again.
//!
//! The collector never answers, so a sender cannot know what it has. Three rules make it nearly
//! certain that a reference is resolved, and none costs more than sending the text each time:
//!
//! - The first three datagrams that name a text carry its definition too, against loss.
//! - So does the first one after nearly three seconds, against a restart of the collector.
//! - After references that had no definition beside them, up to three more definitions follow,
//!   whether or not the text is used again.

use std::hint::select_unpredictable;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use cmdstat_protocol::datagram::{Digest, MAX_DEFINED};

use super::text_table::{CAPACITY, Guess, TextTable};
use crate::sys::clock::{MILLISECOND, SECOND};
use crate::text_key::{Secret, TextKey};
use crate::{Command, Plan};

/// A shorter text always travels whole: a reference takes 16 bytes itself.
const MIN_DEFINED: usize = 32;
/// A text is kept once it has come in this many datagrams.
const SIGHTINGS_TO_KEEP: u16 = 3;
/// The texts whose sightings can be counted at a time.
const SIGHTING_SLOTS: usize = 1 << 14;
/// A sender starts with this many, until it has had as many sightings: most processes have few texts.
const FIRST_SIGHTING_SLOTS: usize = 256;
/// After so many new texts in a row, only one text in [`SAMPLE_ONE_IN`] is hashed, until one
/// repeats. A stream of texts that never repeat then pays almost nothing for the attempt.
const SAMPLE_AFTER: u32 = 512;
const SAMPLE_ONE_IN: u32 = 16;
/// At 10% loss, one text in a thousand loses this many definitions.
pub(super) const REDUNDANCY: u8 = 3;
/// A text in use is defined again after this long, and up to [`REFRESH_JITTER`] later, so that
/// texts that began together do not come as one burst. The sum is under three seconds, so that a
/// command that runs once a second brings its definition before the ticker must wake for it.
const REFRESH: i64 = 2550 * MILLISECOND;
const REFRESH_JITTER: i64 = 400 * MILLISECOND;
/// If no use has brought that definition by this time, the ticker sends it.
const RESEND: i64 = 3500 * MILLISECOND;
/// The time between the ticker's definitions of one text. The collector waits ten seconds for all.
const RESEND_AGAIN: i64 = SECOND;
/// An unused text is kept this long, while there is room. The collector keeps it longer.
const KEEP_UNUSED: i64 = 30 * SECOND;
/// The most texts that one sender keeps.
const MAX_TEXTS: usize = 14_336;
/// The most bytes of text that one sender keeps, and that all senders of a process keep.
const MAX_BYTES: usize = 8 << 20;
const MAX_PROCESS_BYTES: usize = 32 << 20;

/// Outlines and the long texts of running commands have no other way to travel, so they may pass
/// each limit by an eighth.
const fn with_reserve(limit: usize) -> usize {
    limit + limit / 8
}

const _: () = assert!(with_reserve(MAX_TEXTS) <= CAPACITY && size_of::<KeptText>() == 64);

/// A text that is kept, without its bytes. It fills one cache line.
#[repr(align(64))]
pub(super) struct KeptText {
    pub key: TextKey,
    pub digest: Digest,
    pub is_outline: bool,
    /// The last batch that named it, and its position among that batch's texts.
    batch: u64,
    position: u16,
    /// That batch also holds its whole definition.
    defined_in_batch: bool,
    /// The events since its last definition that depend on another datagram.
    dependents: u8,
    /// The definitions that are still owed for earlier such events.
    owed: u8,
    /// How often it has been defined, up to [`REDUNDANCY`].
    definitions: u8,
    /// From when a use must bring a definition.
    refresh_at: i64,
    /// When the ticker sends a definition, if one is owed.
    resend_at: i64,
}

impl KeptText {
    fn new(key: TextKey, digest: Digest, is_outline: bool) -> Self {
        Self {
            key,
            digest,
            is_outline,
            batch: u64::MAX,
            position: 0,
            defined_in_batch: false,
            dependents: 0,
            owed: 0,
            definitions: 0,
            refresh_at: i64::MIN,
            resend_at: 0,
        }
    }

    #[inline(always)]
    pub fn is_in(&self, batch: u64) -> bool {
        self.batch == batch
    }

    #[inline(always)]
    pub fn needs_definition(&self, now: i64) -> bool {
        now >= self.refresh_at
    }

    /// Notes that a batch has a reference to it at `position`.
    #[inline(always)]
    pub fn place(&mut self, batch: u64, position: u16, with_definition: bool) {
        (self.batch, self.position, self.defined_in_batch) = (batch, position, with_definition);
    }

    /// Notes, if `is_new`, a reference with no definition beside it. It takes no branch.
    #[inline(always)]
    pub fn place_if(&mut self, is_new: bool, batch: u64, position: u16) {
        let position = select_unpredictable(is_new, position, self.position);
        self.place(batch, position, self.defined_in_batch & !is_new);
    }

    /// Notes an event in the batch where it was placed, and returns its position there.
    #[inline(always)]
    pub fn count_event(&mut self) -> u16 {
        self.dependents = (self.dependents).saturating_add(u8::from(!self.defined_in_batch));
        self.position
    }

    fn is_owed(&self) -> bool {
        self.owed > 0 || self.dependents > 0
    }

    /// Notes a definition that a use has brought.
    pub fn refreshed(&mut self, now: i64) {
        self.count_definition();
        if self.definitions == REDUNDANCY {
            let [low, high, ..] = self.digest.0;
            let jitter = (REFRESH_JITTER * i64::from(u16::from_le_bytes([low, high]))) >> 16;
            self.refresh_at = now + REFRESH + jitter;
        } else {
            self.refresh_at = now - SECOND;
        }
        self.resend_at = now + RESEND;
    }

    /// Whether the ticker is to define it. A use may have done that since it was listed.
    pub fn is_due(&self, now: i64) -> bool {
        self.is_owed() && self.resend_at <= now
    }

    /// Notes a definition that the ticker has sent.
    pub fn resent(&mut self, now: i64) {
        self.count_definition();
        self.resend_at = now + RESEND_AGAIN;
    }

    fn count_definition(&mut self) {
        // The more events depend on a text, the more definitions they have saved and deserve.
        let deserved = match std::mem::take(&mut self.dependents) {
            0 => 0,
            1 => 1.max(REDUNDANCY - self.definitions),
            2..6 => 2,
            _ => REDUNDANCY,
        };
        self.owed = self.owed.max(deserved).saturating_sub(1);
        self.definitions = REDUNDANCY.min(self.definitions + 1);
    }
}

pub(super) struct Dictionary {
    secret: Secret,
    texts: TextTable,
    /// For texts that are not kept: 14 bits of the key, and in the low two how often it came.
    sightings: Box<[u16]>,
    sightings_so_far: usize,
    /// The texts since the last that had been seen before.
    new_in_a_row: u32,
    bytes: usize,
    process_bytes: Arc<AtomicUsize>,
    /// A text has found no room since the last sweep.
    crowded: bool,
    /// The texts that the ticker is to define now.
    pub due: Vec<TextKey>,
    /// When the next of the others is due, as of the last sweep.
    pub next_due: i64,
}

impl Dictionary {
    pub fn new(process_bytes: Arc<AtomicUsize>) -> Self {
        Self {
            secret: Secret::new(),
            texts: TextTable::new(),
            sightings: vec![0; FIRST_SIGHTING_SLOTS].into(),
            sightings_so_far: 0,
            new_in_a_row: 0,
            bytes: 0,
            process_bytes,
            crowded: false,
            due: Vec::new(),
            next_due: i64::MAX,
        }
    }

    /// Guesses which text a command is from its place in memory, and begins to fetch that.
    #[inline(always)]
    pub fn guess(&mut self, command: Command<'_>) -> Guess {
        self.texts.guess(command.address())
    }

    /// The command's key, unless it is to travel whole in any case.
    #[inline(always)]
    pub fn key(&mut self, command: Command<'_>) -> Option<TextKey> {
        if command.key().is_some() || !(MIN_DEFINED..=MAX_DEFINED).contains(&command.text().len()) {
            return command.key().copied();
        }
        self.new_in_a_row = self.new_in_a_row.wrapping_add(1);
        if self.new_in_a_row >= SAMPLE_AFTER && !self.new_in_a_row.is_multiple_of(SAMPLE_ONE_IN) {
            return None;
        }
        Some(self.secret.key(command.text()))
    }

    /// Like [`get`](Self::get), and faster if the guess is right.
    #[inline(always)]
    pub fn get_guessed(&mut self, key: TextKey, guess: Guess) -> Option<&mut KeptText> {
        (self.texts.get_guessed(key, guess)).inspect(|_| self.new_in_a_row = 0)
    }

    #[inline(always)]
    pub fn get(&mut self, key: TextKey) -> Option<&mut KeptText> {
        self.texts.get(key).inspect(|_| self.new_in_a_row = 0)
    }

    /// Counts a sighting of a text that is not kept. Returns whether it is kept now.
    #[inline]
    pub fn sight(&mut self, key: TextKey, text: &[u8]) -> bool {
        if !(MIN_DEFINED..=MAX_DEFINED).contains(&text.len()) {
            return false;
        }
        self.sightings_so_far = self.sightings_so_far.saturating_add(1);
        if self.sightings_so_far == FIRST_SIGHTING_SLOTS {
            // Copies, so that each count so far is found at its new index too.
            self.sightings = self
                .sightings
                .repeat(SIGHTING_SLOTS / FIRST_SIGHTING_SLOTS)
                .into();
        }
        let (slot, tag) = self.sighting_slot(key);
        let sightings = if *slot & !3 == tag { *slot & 3 } else { 0 } + 1;
        *slot = tag | (sightings % SIGHTINGS_TO_KEEP);
        if sightings > 1 {
            self.new_in_a_row = 0;
        }
        sightings == SIGHTINGS_TO_KEEP && self.keep_repeated(key, text)
    }

    /// Where a text's sightings are counted, and the bits of its key that mark the count as its own.
    #[inline(always)]
    fn sighting_slot(&mut self, key: TextKey) -> (&mut u16, u16) {
        // Slots come in pairs, with the one that was used last in front. With one slot between them,
        // two texts that take turns would wipe out each other's count for ever.
        let pairs = self.sightings.as_chunks_mut::<2>().0;
        let pair = &mut pairs[key.0[1] as usize & (pairs.len() - 1)];
        let tag = (key.0[1] >> 32) as u16 & !3;
        if pair[0] & !3 != tag {
            pair.swap(0, 1);
        }
        (&mut pair[0], tag)
    }

    /// Keeps a text that fits no datagram from its second sighting: unlike its chunks, its
    /// definition is repeated. Returns whether it is newly kept.
    pub fn keep_early(&mut self, key: TextKey, text: &[u8]) -> bool {
        let (slot, tag) = self.sighting_slot(key);
        *slot == tag | 2
            && text.len() <= MAX_DEFINED
            && self.texts.get(key).is_none()
            && self.keep_repeated(key, text)
    }

    /// The command's key, whatever its length.
    pub fn exact_key(&self, command: Command<'_>) -> TextKey {
        (command.key().copied()).unwrap_or_else(|| self.secret.key(command.text()))
    }

    /// Like [`get`](Self::get), but no sign that commands repeat.
    #[inline(always)]
    pub fn outline(&mut self, key: TextKey) -> Option<&mut KeptText> {
        self.texts.get(key)
    }

    pub fn bytes(&mut self, key: TextKey) -> Option<&mut Box<[u8]>> {
        self.texts.bytes(key)
    }

    #[cold]
    fn keep_repeated(&mut self, key: TextKey, text: &[u8]) -> bool {
        self.has_room(text, |limit| limit)
            && self.keep(KeptText::new(key, Digest::of(text), false), text)
    }

    /// Keeps the text of a running command at once. Returns whether there was room.
    pub fn keep_running(&mut self, key: TextKey, text: &[u8]) -> bool {
        self.has_room(text, with_reserve)
            && self.keep(KeptText::new(key, Digest::of(text), false), text)
    }

    /// Returns whether there was room.
    pub fn keep_outline(&mut self, plan: &Plan) -> bool {
        self.has_room(&plan.outline, with_reserve)
            && self.keep(KeptText::new(plan.key, plan.digest, true), &plan.outline)
    }

    fn has_room(&mut self, text: &[u8], limit: fn(usize) -> usize) -> bool {
        let has_room = self.texts.len() < limit(MAX_TEXTS)
            && self.bytes + text.len() <= limit(MAX_BYTES)
            && self.process_bytes.load(Relaxed) + text.len() <= limit(MAX_PROCESS_BYTES);
        self.crowded |= !has_room;
        has_room
    }

    fn keep(&mut self, kept: KeptText, text: &[u8]) -> bool {
        let is_kept = self.texts.insert(kept, text).is_some();
        if is_kept {
            self.bytes += text.len();
            self.process_bytes.fetch_add(text.len(), Relaxed);
        }
        is_kept
    }

    /// Lists the texts that are due, unless the last list is unfinished, and forgets unused ones.
    pub fn sweep(&mut self, now: i64) {
        if !self.due.is_empty() {
            return;
        }
        let crowded = std::mem::take(&mut self.crowded);
        let unused_before = now - if crowded { REFRESH } else { KEEP_UNUSED };
        self.next_due = i64::MAX;
        let freed = self.texts.retain(|text| {
            match text.is_owed() {
                true if text.resend_at <= now => self.due.push(text.key),
                true => self.next_due = self.next_due.min(text.resend_at),
                false => return text.refresh_at >= unused_before,
            }
            true
        });
        if !self.due.is_empty() {
            self.next_due = self.next_due.min(now + RESEND_AGAIN);
        }
        if freed > 0 {
            self.bytes -= freed;
            self.process_bytes.fetch_sub(freed, Relaxed);
        }
    }

    /// Has the next use of each text bring its definition.
    pub fn define_at_next_use(&mut self, now: i64) {
        for text in self.texts.iter_mut() {
            // A use may go by the time of the last send, which is a little earlier.
            text.refresh_at = text.refresh_at.min(now - SECOND);
        }
    }

    /// Makes every text due for which a definition is owed. Returns whether there is any.
    pub fn schedule_owed_definitions(&mut self) -> bool {
        self.due.clear();
        for text in self.texts.iter_mut().filter(|text| text.is_owed()) {
            text.resend_at = i64::MIN;
            self.due.push(text.key);
        }
        !self.due.is_empty()
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;
    use std::sync::atomic::Ordering::Relaxed;

    use super::{Dictionary, KEEP_UNUSED, MAX_BYTES, MAX_PROCESS_BYTES, MAX_TEXTS, SECOND};
    use crate::text_key::TextKey;

    /// Uses a text three times at `now`, and returns whether it is kept.
    fn use_until_kept(dictionary: &mut Dictionary, number: usize, len: usize, now: i64) -> bool {
        let text = format!("{number:len$}");
        let key = dictionary.secret.key(text.as_bytes());
        let kept = (0..3).any(|_| dictionary.sight(key, text.as_bytes()));
        (dictionary.get(key).into_iter()).for_each(|text| text.refreshed(now));
        kept
    }

    fn fill(dictionary: &mut Dictionary, len: usize) -> usize {
        (0..)
            .take_while(|&n| use_until_kept(dictionary, n, len, 0))
            .count()
    }

    #[test]
    fn two_texts_that_take_turns_in_one_place_are_both_kept_at_their_third_sighting() {
        let mut dictionary = Dictionary::new(Arc::default());
        let keys = [1, 2].map(|number| TextKey([number, number << 40 | 7]));
        let rounds = [(); 3].map(|()| keys.map(|key| dictionary.sight(key, &[b'x'; 40])));
        assert_eq!(rounds, [[false; 2], [false; 2], [true; 2]]);
    }

    #[test]
    fn texts_are_bounded_in_number_and_in_bytes_for_a_sender_and_for_a_process() {
        assert_eq!(fill(&mut Dictionary::new(Arc::default()), 32), MAX_TEXTS);
        let shared = Arc::default();
        let kept = [(); 5].map(|()| fill(&mut Dictionary::new(Arc::clone(&shared)), 1 << 15) << 15);
        assert_eq!(kept, [MAX_BYTES, MAX_BYTES, MAX_BYTES, MAX_BYTES, 0]);
        assert_eq!(shared.load(Relaxed), MAX_PROCESS_BYTES);
    }

    #[test]
    fn an_outline_finds_room_in_a_full_dictionary_up_to_a_bound() {
        let mut dictionary = Dictionary::new(Arc::default());
        fill(&mut dictionary, 32);
        let plans = (0..).map(|number| crate::Plan::new(format!("Scan on t{number}")));
        let kept = plans.take_while(|plan| dictionary.keep_outline(plan));
        assert_eq!(kept.count(), MAX_TEXTS / 8);
    }

    #[test]
    fn texts_keep_their_own_bytes_when_others_are_forgotten() {
        let mut dictionary = Dictionary::new(Arc::default());
        let used_at = |number: usize| (number % 3) as i64 * KEEP_UNUSED;
        assert!((0..1000).all(|number| use_until_kept(
            &mut dictionary,
            number,
            40,
            used_at(number)
        )));
        dictionary.sweep(3 * KEEP_UNUSED / 2);
        for number in 0..1000 {
            let text = format!("{number:40}").into_bytes();
            let kept = dictionary.bytes(dictionary.secret.key(&text));
            assert_eq!(
                kept.map(|bytes| bytes.to_vec()),
                (number % 3 > 0).then_some(text)
            );
        }
    }

    #[test]
    fn a_text_that_a_use_has_defined_is_no_longer_due() {
        let mut dictionary = Dictionary::new(Arc::default());
        use_until_kept(&mut dictionary, 0, 100, 0);
        let key = dictionary.texts.iter_mut().next().unwrap().key;
        dictionary.get(key).unwrap().count_event();
        dictionary.sweep(4 * SECOND);
        assert_eq!(dictionary.due, [key]);
        let text = dictionary.get(key).unwrap();
        assert!(text.is_due(4 * SECOND));
        text.refreshed(4 * SECOND);
        assert!(!text.is_due(4 * SECOND));
    }

    #[test]
    fn a_text_that_was_just_defined_can_be_made_to_need_another_definition() {
        let mut dictionary = Dictionary::new(Arc::default());
        use_until_kept(&mut dictionary, 0, 100, 0);
        let key = dictionary.texts.iter_mut().next().unwrap().key;
        (0..2).for_each(|_| dictionary.get(key).unwrap().refreshed(0));
        assert!(!dictionary.get(key).unwrap().needs_definition(SECOND));
        dictionary.define_at_next_use(SECOND);
        dictionary.sweep(SECOND);
        let text = dictionary.get(key).unwrap();
        assert!(text.needs_definition(SECOND));
        text.refreshed(SECOND);
        assert!(!text.needs_definition(2 * SECOND));
    }

    #[test]
    fn unused_texts_make_room_soon_when_it_is_wanted_and_otherwise_late() {
        let mut dictionary = Dictionary::new(Arc::default());
        fill(&mut dictionary, 1 << 15);
        dictionary.sweep(5 * SECOND);
        assert!(use_until_kept(&mut dictionary, 0, 100, 5 * SECOND));
        dictionary.sweep(KEEP_UNUSED);
        assert_eq!(dictionary.process_bytes.load(Relaxed), 100);
        dictionary.sweep(2 * KEEP_UNUSED);
        assert_eq!(dictionary.process_bytes.load(Relaxed), 0);
    }
}
