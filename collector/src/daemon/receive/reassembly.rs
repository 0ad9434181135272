//! Puts long texts together from chunks that come in any order, within limits of bytes and age.

use std::collections::BTreeMap;

use cmdstat_protocol::datagram::{Chunk, MAX_TEXT, SenderId, Transfer};

use crate::sys::clock::SECOND;

/// The memory for partial texts, and those that wait for the normaliser: four of the longest, with
/// their overhead over an MTU of 1,500.
pub const MAX_BYTES: usize = 9 * MAX_TEXT / 2;
/// What a piece and a transfer take beyond their bytes.
const PIECE_OVERHEAD: usize = 96;
const TRANSFER_OVERHEAD: usize = 1024;
/// A transfer is given up when it has not moved for this long, or at the greater age.
const STALLED_AFTER: u64 = 2 * SECOND;
const MAX_AGE: u64 = 90 * SECOND;

type Key = (SenderId, u32);

/// Why a text was given up.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum AbandonReason {
    NoRoom,
    Contradicted,
    Stalled,
    TooSlow,
    Stopped,
}

struct Partial<E> {
    len: u32,
    /// The chunks, by offset. Memory follows the bytes that came, not the length that was claimed.
    pieces: BTreeMap<u32, Vec<u8>>,
    received: u32,
    event: Option<E>,
    /// The text can no longer be whole. It stays, so that its later chunks take no room.
    doomed: bool,
    /// A chunk was refused for its length or its offset.
    contradicted: bool,
    bytes: usize,
    began: u64,
    moved: u64,
}

/// An event that waits no longer.
pub struct Reassembled<E> {
    pub event: E,
    /// The whole text in order, or why it was given up.
    pub pieces: Result<Vec<Vec<u8>>, AbandonReason>,
    /// To be given to [`Reassembly::release`] when the pieces are freed.
    pub bytes: usize,
}

/// `E` is the event that a text belongs to. Times are on the awake clock.
pub struct Reassembly<E> {
    partials: BTreeMap<Key, Partial<E>>,
    bytes: usize,
    done: Vec<Reassembled<E>>,
    /// Chunks refused, since this was last taken.
    pub refused: u64,
}

impl<E> Reassembly<E> {
    pub fn new() -> Self {
        Self {
            partials: BTreeMap::new(),
            bytes: 0,
            done: Vec::new(),
            refused: 0,
        }
    }

    /// Enters an event of `size` bytes, with the start of its text.
    pub fn announce(
        &mut self,
        sender: SenderId,
        transfer: Transfer,
        head: &[u8],
        event: E,
        size: usize,
        now: u64,
    ) {
        let key = (sender, transfer.id);
        let room = self.bytes + size + head.len() + TRANSFER_OVERHEAD + PIECE_OVERHEAD <= MAX_BYTES;
        let known = self.partials.get(&key);
        if !room || known.is_some_and(|partial| partial.doomed) {
            return self.give_up(event, AbandonReason::NoRoom);
        }
        let fits = |partial: &Partial<E>| partial.event.is_none() && partial.len == transfer.len;
        if head.len() > transfer.len as usize || !known.is_none_or(fits) {
            return self.give_up(event, AbandonReason::Contradicted);
        }
        let partial = self.open(key, transfer.len, now);
        partial.event = Some(event);
        partial.bytes += size;
        self.bytes += size;
        self.add(key, 0, head, now);
    }

    pub fn chunk(&mut self, sender: SenderId, chunk: &Chunk<'_>, now: u64) {
        let key = (sender, chunk.transfer.id);
        let known = self.partials.get(&key).map(|partial| partial.doomed);
        let room = self.bytes + chunk.bytes.len() + TRANSFER_OVERHEAD + PIECE_OVERHEAD <= MAX_BYTES;
        if !room || known == Some(true) {
            self.refused += 1;
            if known.is_some() {
                // Its bytes may let another text finish.
                self.abandon(key, AbandonReason::NoRoom);
                self.open(key, chunk.transfer.len, now).doomed = true;
            }
        } else if self.open(key, chunk.transfer.len, now).len == chunk.transfer.len {
            self.add(key, chunk.offset, chunk.bytes, now);
        } else {
            self.refused += 1;
            self.open(key, chunk.transfer.len, now).contradicted = true;
        }
    }

    fn open(&mut self, key: Key, len: u32, now: u64) -> &mut Partial<E> {
        self.partials.entry(key).or_insert_with(|| {
            self.bytes += TRANSFER_OVERHEAD;
            Partial {
                len,
                pieces: BTreeMap::new(),
                received: 0,
                event: None,
                doomed: false,
                contradicted: false,
                bytes: TRANSFER_OVERHEAD,
                began: now,
                moved: now,
            }
        })
    }

    fn add(&mut self, key: Key, offset: u32, bytes: &[u8], now: u64) {
        let Some(partial) = self.partials.get_mut(&key) else {
            return;
        };
        let end = offset + bytes.len() as u32;
        let before = partial.pieces.range(..end).next_back();
        if before.is_some_and(|(start, piece)| start + piece.len() as u32 > offset) {
            self.refused += 1;
            partial.contradicted = true;
            return;
        }
        if !bytes.is_empty() {
            partial.pieces.insert(offset, bytes.to_vec());
            partial.received += bytes.len() as u32;
            partial.bytes += bytes.len() + PIECE_OVERHEAD;
            self.bytes += bytes.len() + PIECE_OVERHEAD;
        }
        partial.moved = now;
        if partial.received == partial.len
            && let Some(event) = partial.event.take()
            && let Some(whole) = self.partials.remove(&key)
        {
            self.done.push(Reassembled {
                event,
                pieces: Ok(whole.pieces.into_values().collect()),
                bytes: whole.bytes,
            });
            // The sender has moved on to its next transfer, so that one's time starts now.
            if let Some((_, next)) = self.partials.range_mut(key..=(key.0, u32::MAX)).next() {
                next.moved = now;
            }
        }
    }

    fn give_up(&mut self, event: E, why: AbandonReason) {
        self.done.push(Reassembled {
            event,
            pieces: Err(why),
            bytes: 0,
        });
    }

    fn abandon(&mut self, key: Key, why: AbandonReason) {
        if let Some(partial) = self.partials.remove(&key) {
            self.bytes -= partial.bytes;
            partial
                .event
                .into_iter()
                .for_each(|event| self.give_up(event, why));
        }
    }

    /// Gives up the transfers that have stalled.
    pub fn sweep(&mut self, now: u64) {
        // A sender sends its texts in order, so one that waits behind a moving one has not stalled.
        let mut ahead = (SenderId::default(), 0);
        let mut stalled = Vec::new();
        for (&key, partial) in &mut self.partials {
            if ahead.0 == key.0 {
                partial.moved = partial.moved.max(ahead.1);
            }
            ahead = (key.0, partial.moved);
            if now - partial.moved > STALLED_AFTER {
                let why = [AbandonReason::Stalled, AbandonReason::Contradicted];
                stalled.push((key, why[usize::from(partial.contradicted)]));
            } else if now - partial.began > MAX_AGE {
                stalled.push((key, AbandonReason::TooSlow));
            }
        }
        stalled
            .into_iter()
            .for_each(|(key, why)| self.abandon(key, why));
    }

    pub fn abandon_all(&mut self) {
        while let Some((&key, _)) = self.partials.first_key_value() {
            self.abandon(key, AbandonReason::Stopped);
        }
    }

    pub fn next_done(&mut self) -> Option<Reassembled<E>> {
        self.done.pop()
    }

    pub fn release(&mut self, bytes: usize) {
        self.bytes -= bytes;
    }
}

#[cfg(test)]
mod tests;
