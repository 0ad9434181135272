//! Takes an event to its slot in one step, if one like it has been there before.

use super::comments::CommentFacts;
use super::slab::NO_SLOT;
use crate::sys::prefetch;

const FIRST_BUCKETS: usize = 1 << 6;

/// A secret hash of all that decides an event's group. The default stands for one that is not known.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
#[repr(C, packed(4))]
pub(super) struct EventKey(u64, u32);

impl EventKey {
    /// `text` tells the event's text from others. Both halves of `context` must be secret hashes.
    #[inline(always)]
    pub fn new(text: [u64; 2], context: [u64; 2]) -> Self {
        let (low, high) = (text[0] ^ context[0], text[1] ^ context[1]);
        let product = u128::from(low) * u128::from(high);
        let check = (low >> 32) as u32 ^ high as u32;
        Self(product as u64 ^ (product >> 64) as u64, check)
    }
}

/// Where an event is counted: a slot, and in the lowest bits what its text's comments hold.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Target(u32);

impl Target {
    /// Its slot does not exist.
    pub const NONE: Self = Self(u32::MAX);

    #[inline(always)]
    pub fn slot(self) -> u32 {
        self.0 >> CommentFacts::BITS
    }

    #[inline(always)]
    pub fn comments(self) -> CommentFacts {
        CommentFacts::from_bits(self.0.into())
    }
}

/// A key, and where it leads.
#[derive(Clone, Copy)]
#[repr(align(16))]
pub(super) struct Shortcut {
    pub key: EventKey,
    pub target: Target,
}

impl Shortcut {
    #[inline(always)]
    pub fn to_nowhere(key: EventKey) -> Self {
        let target = Target::NONE;
        Self { key, target }
    }
}

/// Open addressing with linear probing, at most half full. Many keys may lead to one slot, so it
/// has a limit of its own, at which it is emptied whole.
pub(super) struct Shortcuts {
    buckets: Box<[Shortcut]>,
    len: usize,
    limit: usize,
}

fn free_buckets(len: usize) -> Box<[Shortcut]> {
    vec![Shortcut::to_nowhere(EventKey::default()); len].into()
}

impl Shortcuts {
    /// With room for at least so many, in up to 64 bytes for each.
    pub fn new(limit: usize) -> Self {
        Self {
            buckets: free_buckets(FIRST_BUCKETS),
            len: 0,
            limit: limit.next_power_of_two(),
        }
    }

    #[inline(always)]
    fn home(&self, key: EventKey) -> usize {
        key.0 as usize & (self.buckets.len() - 1)
    }

    #[inline(always)]
    pub fn prefetch(&self, key: EventKey) {
        prefetch(self.buckets.as_ptr().wrapping_add(self.home(key)));
    }

    /// The bucket that has the key, or else the free one where it belongs.
    #[inline(always)]
    fn position(&self, key: EventKey) -> usize {
        let mut at = self.home(key);
        while self.buckets[at].key != key && self.buckets[at].target != Target::NONE {
            at = (at + 1) & (self.buckets.len() - 1);
        }
        at
    }

    #[inline(always)]
    pub fn get(&self, key: EventKey) -> Target {
        self.buckets[self.position(key)].target
    }

    /// Adds a key that it lacks, unless that is not known or there is no slot for it.
    pub fn add(&mut self, key: EventKey, slot: u32, comments: CommentFacts) {
        if key == EventKey::default() || slot >= NO_SLOT >> CommentFacts::BITS {
            return;
        }
        if self.len == self.limit {
            self.clear();
        } else if 2 * self.len == self.buckets.len() {
            let larger = free_buckets(2 * self.buckets.len());
            for shortcut in std::mem::replace(&mut self.buckets, larger) {
                if shortcut.target != Target::NONE {
                    self.buckets[self.position(shortcut.key)] = shortcut;
                }
            }
        }
        let target = Target(slot << CommentFacts::BITS | comments.bits() as u32);
        self.buckets[self.position(key)] = Shortcut { key, target };
        self.len += 1;
    }

    pub fn clear(&mut self) {
        self.buckets.fill(Shortcut::to_nowhere(EventKey::default()));
        self.len = 0;
    }
}

#[cfg(test)]
mod tests {
    use super::{CommentFacts, EventKey, NO_SLOT, Shortcuts, Target};

    fn key(number: u32) -> EventKey {
        let context = [0x9e37_79b9_7f4a_7c15, 0xd1b5_4a32_d192_ed03];
        EventKey::new([number.into(), 0], context)
    }

    #[test]
    fn each_key_leads_to_its_own_slot_until_the_limit_empties_the_table() {
        let mut shortcuts = Shortcuts::new(1000);
        let comments = |number: u32| CommentFacts::from_bits(number.into());
        for number in 0..1024 {
            assert!(shortcuts.get(key(number)) == Target::NONE);
            shortcuts.add(key(number), 3 * number, comments(number));
        }
        for number in 0..1024 {
            let target = shortcuts.get(key(number));
            assert!(target.slot() == 3 * number && target.comments() == comments(number));
        }
        shortcuts.add(key(1024), 0, comments(0));
        assert_eq!((shortcuts.len, shortcuts.buckets.len()), (1, 2048));
        assert!(shortcuts.get(key(0)) == Target::NONE);
    }

    #[test]
    fn an_unknown_key_and_an_event_in_other_get_no_shortcut() {
        let mut shortcuts = Shortcuts::new(1000);
        for (key, slot) in [(EventKey::default(), 1), (key(1), NO_SLOT)] {
            shortcuts.add(key, slot, CommentFacts::default());
            assert!(shortcuts.get(key) == Target::NONE);
        }
    }
}
