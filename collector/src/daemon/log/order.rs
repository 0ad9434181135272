//! Puts records in order of time. It is told the time, and holds only keys.
//!
//! A key goes into the slot of its time, and a slot is sorted once, when it has left the window.

use std::collections::VecDeque;

use super::batch::flag;

/// A slot spans 2²⁵ ns, or 34 ms. Its records are written together.
const SLOT_BITS: u32 = 25;
const SLOT: u64 = 1 << SLOT_BITS;
/// Ten minutes: far longer than any key is held.
const JUMP: u64 = 600_000_000_000;

/// Names a record.
#[derive(Clone, Copy, Debug)]
pub struct Key {
    pub time: u64,
    pub batch: u32,
    pub index: u16,
    /// `LATE`, `EARLY` or neither, once it is released.
    pub mark: u16,
}

#[derive(Default)]
pub struct Order {
    window: u64,
    now: u64,
    /// The number of the first of `slots`.
    first: u64,
    slots: VecDeque<Vec<Key>>,
    /// Keys that have no slot, because theirs is gone or too far ahead.
    strays: Vec<Key>,
    /// The latest time that was released in order.
    latest: u64,
    spare: Vec<Vec<Key>>,
}

impl Order {
    pub fn new(window: u64) -> Self {
        Self {
            window,
            ..Self::default()
        }
    }

    pub fn latest(&self) -> u64 {
        self.latest
    }

    /// Whether the clock has jumped. All keys must then be released, and `restart` called: else
    /// they would wait until the clock had caught up, or every slot in between would be made.
    pub fn has_jumped(&self, now: u64) -> bool {
        let waited = now.saturating_sub(self.now);
        now + SLOT < self.now || (waited > JUMP && !self.slots.is_empty())
    }

    pub fn restart(&mut self) {
        (self.first, self.latest) = (0, 0);
    }

    pub fn set_time(&mut self, now: u64) {
        self.now = now;
        if self.slots.is_empty() {
            self.first = self.first.max(self.horizon());
        }
    }

    /// The first slot that is still within the window.
    fn horizon(&self) -> u64 {
        self.now.saturating_sub(self.window) >> SLOT_BITS
    }

    #[inline]
    pub fn insert(&mut self, key: Key) {
        let at = (key.time >> SLOT_BITS).wrapping_sub(self.first);
        match usize::try_from(at)
            .ok()
            .and_then(|at| self.slots.get_mut(at))
        {
            Some(slot) => slot.push(key),
            None => self.insert_outside(key),
        }
    }

    fn insert_outside(&mut self, mut key: Key) {
        let number = key.time >> SLOT_BITS;
        if key.time > self.now + self.window + SLOT {
            key.mark = flag::EARLY;
        }
        if key.mark != 0 || number < self.first {
            return self.strays.push(key);
        }
        let at = (number - self.first) as usize;
        let empty = || self.spare.pop().unwrap_or_default();
        self.slots.resize_with(at + 1, empty);
        self.slots[at].push(key);
    }

    /// When more keys are due, after `release` has given none.
    pub fn next_due(&self) -> Option<u64> {
        let waiting = self.slots.iter().position(|slot| !slot.is_empty())?;
        Some(((self.first + waiting as u64 + 1) << SLOT_BITS) + self.window)
    }

    /// The next keys that are due, in order. In a hurry, the oldest are due at once.
    pub fn release(&mut self, hurry: bool) -> Option<Vec<Key>> {
        let mut keys = if !self.strays.is_empty() {
            std::mem::replace(&mut self.strays, self.spare.pop().unwrap_or_default())
        } else if hurry || self.first < self.horizon() {
            let keys = self.slots.pop_front()?;
            self.first += 1;
            keys
        } else {
            return None;
        };
        // Stable, as a coarse clock gives a backend's consecutive commands the same time.
        keys.sort_by_key(|key| key.time);
        for key in keys.iter_mut().filter(|key| key.mark == 0) {
            match key.time < self.latest {
                true => key.mark = flag::LATE,
                false => self.latest = key.time,
            }
        }
        Some(keys)
    }

    /// Takes back what `release` gave.
    pub fn recycle(&mut self, mut keys: Vec<Key>) {
        // A few are enough for a steady flow, and all of a burst's would be kept for ever.
        if self.spare.len() < 8 {
            keys.clear();
            self.spare.push(keys);
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::{ProptestConfig, proptest};
    use proptest::test_runner::RngSeed;

    use super::{Key, Order, SLOT, flag};

    const MS: u64 = 1_000_000;
    const START: u64 = 1_900_000_000_000 * MS;
    const WINDOW: u64 = 750 * MS;

    fn insert(order: &mut Order, time: u64) {
        order.insert(Key {
            time,
            batch: 0,
            index: 0,
            mark: 0,
        });
    }

    fn due(order: &mut Order, now: u64) -> Vec<(u64, u16)> {
        order.set_time(now);
        let keys = std::iter::from_fn(|| order.release(false)).flatten();
        keys.map(|key| (key.time, key.mark)).collect()
    }

    fn started() -> Order {
        let mut order = Order::new(WINDOW);
        order.set_time(START);
        order
    }

    #[test]
    fn a_record_is_due_within_a_slot_of_the_windows_end() {
        let mut order = started();
        insert(&mut order, START);
        assert_eq!(due(&mut order, START + WINDOW), []);
        let next = order.next_due().unwrap();
        assert!(next <= START + WINDOW + SLOT);
        assert_eq!(due(&mut order, next), [(START, 0)]);
        assert_eq!(order.next_due(), None);
    }

    #[test]
    fn a_record_from_the_future_makes_no_other_late() {
        let mut order = started();
        insert(&mut order, u64::MAX);
        assert_eq!(due(&mut order, START), [(u64::MAX, flag::EARLY)]);
        insert(&mut order, START);
        assert_eq!(due(&mut order, START + 2 * WINDOW), [(START, 0)]);
    }

    #[test]
    fn order_resumes_at_once_when_the_clock_is_set() {
        for now in [START - 3_600_000 * MS, 2 * START] {
            let mut order = started();
            insert(&mut order, START);
            assert!(!order.has_jumped(START + WINDOW) && order.has_jumped(now));
            while order.release(true).is_some() {}
            order.restart();
            order.set_time(now);
            insert(&mut order, now);
            insert(&mut order, now - MS);
            assert_eq!(due(&mut order, now + 2 * WINDOW), [(now - MS, 0), (now, 0)]);
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            rng_seed: RngSeed::Fixed(5),
            ..ProptestConfig::default()
        })]

        #[test]
        fn only_what_arrives_outside_the_window_is_out_of_order_and_it_is_marked(
            arrivals in proptest::collection::vec((0..200u64, 0..1500u64), 1..200),
        ) {
            let (mut order, mut now) = (started(), START);
            let (mut out, mut beyond) = (vec![], vec![]);
            for &(pause, age) in &arrivals {
                now += pause * MS;
                out.extend(due(&mut order, now));
                insert(&mut order, now - age * MS);
                beyond.extend((age * MS > WINDOW).then_some(now - age * MS));
            }
            out.extend(due(&mut order, now + WINDOW + SLOT));
            assert_eq!(out.len(), arrivals.len());
            let mut latest = 0;
            for (time, mark) in out {
                assert_eq!(mark == flag::LATE, time < latest);
                assert!(mark == 0 || beyond.contains(&time));
                latest = latest.max(time);
            }
        }
    }
}
