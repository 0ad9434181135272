//! Which groups matter least.
//!
//! A group's merit is its largest share of four sums: the table's calls and time, and the calls
//! and time of the last seconds. So a rare slow command stays for its time, a cheap frequent one
//! for its calls, and a newly hot one gets in past groups with a long history.

use super::GroupKey;
use crate::sys::clock::SECOND;

/// Recent figures halve in this time.
const HALF_LIFE: f64 = 5.0 * SECOND as f64;
/// Recent shares count for less, so that a trickle of one-off commands displaces few groups.
const RECENT_WEIGHT: f64 = 0.25;

/// Calls and nanoseconds.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Load(pub f64, pub f64);

impl Load {
    pub fn add(&mut self, other: Self) {
        *self = Self(self.0 + other.0, self.1 + other.1);
    }

    /// Lets `passed_ns` go by for a recent load.
    pub fn fade(passed_ns: u64) -> impl Fn(&mut Self) {
        let factor = (-(passed_ns as f64) / HALF_LIFE).exp2();
        move |load| *load = Self(load.0 * factor, load.1 * factor)
    }

    fn share_of(self, all: Self) -> f64 {
        (self.0 / all.0.max(1.0)).max(self.1 / all.1.max(1.0))
    }
}

/// What eviction needs to know of a group.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Standing {
    /// With what it had earned before an earlier eviction.
    pub earned: Load,
    pub recent: Load,
    pub bytes: usize,
}

/// The positions of the groups to evict, highest first, to shed so many groups and bytes.
pub(super) fn victims(
    standings: impl Iterator<Item = Standing> + Clone,
    all_recent: Load,
    (mut groups, mut bytes): (usize, usize),
) -> Vec<usize> {
    let mut all = Load::default();
    standings.clone().for_each(|it| all.add(it.earned));
    let by_size = bytes > 0;
    let rank = |(position, it): (usize, Standing)| {
        let merit = (it.earned.share_of(all)).max(RECENT_WEIGHT * it.recent.share_of(all_recent));
        let cost = if by_size { it.bytes as f64 } else { 1.0 };
        // Floats that are not negative are in the order of their bits.
        ((merit / cost).to_bits(), position, it.bytes)
    };
    let mut ranked: Vec<_> = standings.enumerate().map(rank).collect();
    if by_size {
        ranked.sort_unstable();
    } else if groups < ranked.len() {
        ranked.select_nth_unstable(groups);
    }
    let mut victims = Vec::new();
    for (_, position, size) in ranked {
        if groups == 0 && bytes == 0 {
            break;
        }
        (groups, bytes) = (groups.saturating_sub(1), bytes.saturating_sub(size));
        victims.push(position);
    }
    victims.sort_unstable_by(|a, b| b.cmp(a));
    victims
}

/// Remembers what evicted groups had earned, as long as their place here is not needed. Without
/// it, a command that comes once in each delta would never rise above those that come only once.
pub(super) struct Ghosts(Box<[(u32, f32, f32)]>);

impl Ghosts {
    pub fn new(max_commands: usize) -> Self {
        let len = (16 * max_commands).clamp(1 << 16, 1 << 21);
        Self(vec![(0, 0.0, 0.0); len].into())
    }

    fn place(&mut self, key: GroupKey) -> (u32, &mut (u32, f32, f32)) {
        let hash = key.fingerprint ^ key.scope;
        let len = self.0.len();
        ((hash >> 32) as u32, &mut self.0[hash as u32 as usize % len])
    }

    pub fn remember(&mut self, key: GroupKey, earned: Load) {
        let (tag, ghost) = self.place(key);
        *ghost = (tag, earned.0 as f32, earned.1 as f32);
    }

    pub fn recall(&mut self, key: GroupKey) -> Load {
        match self.place(key) {
            (tag, ghost) if ghost.0 == tag => Load(ghost.1.into(), ghost.2.into()),
            _ => Load::default(),
        }
    }
}
