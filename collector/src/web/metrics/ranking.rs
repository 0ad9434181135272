//! When a command takes another's place in `/metrics`. Every change starts new series, so
//! changes are few, and only for a command that has been costly for a while.

use std::cmp::Reverse;

use ahash::AHashMap;

use super::commands::Key;
use crate::sys::clock::SECOND;

pub const PERIOD: u64 = 120 * SECOND;
/// In both of the last periods, a challenger must have taken this many times what the member
/// took in either.
const LEAD: u128 = 2;
/// At most one member in so many is replaced after a period.
const ONE_IN: usize = 10;

#[derive(Default)]
pub struct Ranking {
    period_began: Option<u64>,
    spendings: AHashMap<Key, RecentTime>,
}

#[derive(Clone, Copy, Default)]
struct RecentTime {
    total_ns: u128,
    /// The time that it took in each of the last two periods.
    spent: [u128; 2],
}

impl Ranking {
    /// Pairs of a member that leaves and the command that enters. `now` is monotonic.
    pub fn review(
        &mut self,
        totals: impl Iterator<Item = (Key, u128)>,
        members: &[Key],
        now: u64,
    ) -> Vec<(Key, Key)> {
        let first = match self.period_began {
            Some(began) if now.saturating_sub(began) < PERIOD => return Vec::new(),
            began => began.is_none(),
        };
        self.period_began = Some(now);
        let spending = |(key, total_ns): (Key, u128)| {
            let before = self.spendings.get(&key).copied().unwrap_or_default();
            // A total that fell began anew, after an eviction or a reset.
            let spent = total_ns.checked_sub(before.total_ns).unwrap_or(total_ns);
            let spent = [if first { 0 } else { spent }, before.spent[0]];
            (key, RecentTime { total_ns, spent })
        };
        self.spendings = totals.map(spending).collect();

        let spent = |key: &Key| {
            self.spendings
                .get(key)
                .map_or([0; 2], |spending| spending.spent)
        };
        let at_best = |key: &Key| (spent(key)[0].max(spent(key)[1]), *key);
        let at_worst = |key: &Key| Reverse((spent(key)[0].min(spent(key)[1]), *key));
        let mut weakest: Vec<_> = members.iter().map(at_best).collect();
        let outside = self.spendings.keys().filter(|key| !members.contains(key));
        let mut strongest: Vec<_> = outside.map(at_worst).collect();
        weakest.sort_unstable();
        strongest.sort_unstable();
        let duels = weakest.into_iter().zip(strongest);
        (duels.take(members.len().div_ceil(ONE_IN)))
            .filter(|(member, Reverse(challenger))| challenger.0 > member.0.saturating_mul(LEAD))
            .map(|(member, Reverse(challenger))| (member.1, challenger.1))
            .collect()
    }
}
