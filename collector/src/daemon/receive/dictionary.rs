//! The raw texts that senders have defined, by their digest. They hold literals, so they stay in
//! memory, and not for long. A digest is checked here, so all senders can share one entry.

use std::collections::hash_map::Entry;

use ahash::AHashMap;
use cmdstat_protocol::datagram::{Definition, Digest};

use crate::sys::clock::SECOND;

/// A text is forgotten when it has not been defined for this long. Senders define those in use every few seconds.
const KEEP_UNUSED: u64 = 60 * SECOND;
/// The pieces of a text may come from several of its definitions, within this time.
const KEEP_PARTIAL: u64 = 10 * SECOND;
const SWEEP_EVERY: u64 = 2 * SECOND;
/// What an entry takes beyond its text, in the map and in the allocator.
const OVERHEAD: usize = 128;

struct DefinedText {
    text: Box<[u8]>,
    /// When it was last defined: on the awake clock, as are all times here.
    used: u64,
}

/// A text of which some pieces have come.
struct PartialText {
    text: Box<[u8]>,
    has_byte: Box<[bool]>,
    missing: usize,
    since: u64,
}

impl PartialText {
    fn size(len: usize) -> usize {
        2 * len + OVERHEAD
    }
}

pub struct Dictionary {
    texts: AHashMap<Digest, DefinedText>,
    partials: AHashMap<Digest, PartialText>,
    bytes: usize,
    partial_bytes: usize,
    /// For whole texts. Partial ones may take half as much again.
    max_bytes: usize,
    next_sweep: u64,
    /// Pieces that found no room or did not make up their text, since this was last taken.
    pub refused: u64,
}

impl Dictionary {
    pub fn new(max_bytes: usize) -> Self {
        Self {
            texts: AHashMap::new(),
            partials: AHashMap::new(),
            bytes: 0,
            partial_bytes: 0,
            max_bytes,
            next_sweep: 0,
            refused: 0,
        }
    }

    #[inline]
    pub fn get(&self, digest: &Digest) -> Option<&[u8]> {
        self.texts.get(digest).map(|defined| &*defined.text)
    }

    /// Takes in a piece, and returns its text if that is new and whole now.
    pub fn define(&mut self, piece: &Definition<'_>, now: u64) -> Option<&[u8]> {
        if let Some(defined) = self.texts.get_mut(&piece.digest) {
            defined.used = now;
            return None;
        }
        let text = match piece.bytes.len() == usize::from(piece.len) {
            true => piece.bytes.into(),
            false => self.assemble(piece, now)?,
        };
        if Digest::of(&text) != piece.digest {
            self.refused += 1;
            return None;
        }
        if self.bytes + text.len() + OVERHEAD > self.max_bytes {
            self.make_room();
        }
        self.bytes += text.len() + OVERHEAD;
        let used = now;
        Some(
            &self
                .texts
                .entry(piece.digest)
                .or_insert(DefinedText { text, used })
                .text,
        )
    }

    fn assemble(&mut self, piece: &Definition<'_>, now: u64) -> Option<Box<[u8]>> {
        let len = usize::from(piece.len);
        let mut entry = match self.partials.entry(piece.digest) {
            Entry::Occupied(entry) if entry.get().text.len() == len => entry,
            Entry::Vacant(entry)
                if self.partial_bytes + PartialText::size(len) <= self.max_bytes / 2 =>
            {
                self.partial_bytes += PartialText::size(len);
                entry.insert_entry(PartialText {
                    text: vec![0; len].into(),
                    has_byte: vec![false; len].into(),
                    missing: len,
                    since: now,
                })
            }
            _ => {
                self.refused += 1;
                return None;
            }
        };
        let (partial, start) = (entry.get_mut(), usize::from(piece.offset));
        let range = start..start + piece.bytes.len();
        partial.text[range.clone()].copy_from_slice(piece.bytes);
        let has_byte = &mut partial.has_byte[range];
        partial.missing -= has_byte.iter().filter(|&&has| !has).count();
        has_byte.fill(true);
        (partial.missing == 0).then(|| {
            self.partial_bytes -= PartialText::size(len);
            entry.remove().text
        })
    }

    /// Forgets the texts that have been unused the longest, until a quarter of the room is free.
    #[cold]
    fn make_room(&mut self) {
        let texts = self.texts.iter();
        let mut by_age = Vec::from_iter(texts.map(|(&digest, defined)| (defined.used, digest)));
        by_age.sort_unstable_by_key(|&(used, _)| used);
        for (_, digest) in by_age {
            if self.bytes <= self.max_bytes / 4 * 3 {
                break;
            }
            self.bytes -= self
                .texts
                .remove(&digest)
                .map_or(0, |defined| defined.text.len() + OVERHEAD);
        }
    }

    /// Forgets what has been kept long enough.
    pub fn sweep(&mut self, now: u64) {
        if now < self.next_sweep {
            return;
        }
        self.next_sweep = now + SWEEP_EVERY;
        for (_, defined) in self
            .texts
            .extract_if(|_, defined| now - defined.used > KEEP_UNUSED)
        {
            self.bytes -= defined.text.len() + OVERHEAD;
        }
        for (_, partial) in self
            .partials
            .extract_if(|_, partial| now - partial.since > KEEP_PARTIAL)
        {
            self.partial_bytes -= PartialText::size(partial.text.len());
        }
    }
}

#[cfg(test)]
mod tests {
    use std::ops::Range;

    use super::{Definition, Dictionary, Digest, KEEP_UNUSED};

    fn piece(text: &[u8], range: Range<usize>) -> Definition<'_> {
        Definition {
            digest: Digest::of(text),
            len: text.len() as u16,
            offset: range.start as u16,
            bytes: &text[range],
            is_outline: false,
        }
    }

    #[test]
    fn pieces_of_different_definitions_make_up_a_text_in_any_order() {
        let (mut dictionary, text) = (Dictionary::new(1 << 20), b"SELECT 1 FROM orders");
        for range in [12..20, 0..5, 0..5, 2..11] {
            assert_eq!(dictionary.define(&piece(text, range), 0), None);
        }
        assert_eq!(dictionary.define(&piece(text, 9..14), 0), Some(&text[..]));
        assert_eq!((dictionary.refused, dictionary.partial_bytes), (0, 0));
    }

    #[test]
    fn a_text_is_never_taken_under_the_digest_of_another() {
        let (mut dictionary, digest) = (Dictionary::new(1 << 20), Digest::of(b"SELECT a"));
        for range in [0..8, 0..4, 4..8] {
            let false_piece = Definition {
                digest,
                ..piece(b"SELECT b", range)
            };
            assert_eq!(dictionary.define(&false_piece, 0), None);
        }
        assert_eq!((dictionary.get(&digest), dictionary.refused), (None, 2));
    }

    #[test]
    fn a_flood_stays_within_the_limit_spares_a_text_in_use_and_is_forgotten() {
        let (mut dictionary, used) = (Dictionary::new(1 << 20), b"SELECT 1");
        dictionary.define(&piece(used, 0..8), 0);
        for now in 0..5000 {
            let (whole, begun) = (format!("{now:1000}"), format!("{now:2000}"));
            dictionary.define(&piece(whole.as_bytes(), 0..1000), now);
            dictionary.define(&piece(begun.as_bytes(), 0..1), now);
            assert_eq!(dictionary.define(&piece(used, 0..8), now), None);
            assert!(dictionary.texts.len() <= 1024 && dictionary.partials.len() <= 128);
        }
        dictionary.sweep(2 * KEEP_UNUSED);
        assert!(dictionary.texts.is_empty() && dictionary.partials.is_empty());
        assert_eq!((dictionary.bytes, dictionary.partial_bytes), (0, 0));
    }
}
