//! What a full table gives up: first the rare values of a label, within their command, and
//! then whole commands.
//!
//! Merit is the largest share of four sums: the table's calls and time, and the calls and time of
//! the last seconds. So a rare slow command stays for its time, a cheap frequent one for its calls,
//! and a newly hot one gets in past those with a long history.

use std::cmp::Reverse;

use ahash::{AHashMap, AHashSet};

use super::{Dimension, DimensionSet, Group, GroupKey, Limits, Stats};

/// Recent shares count for less, so that a trickle of one-off commands displaces few groups.
const RECENT_WEIGHT: f32 = 0.25;
/// So does what a group earned before an eviction, or equal groups would displace each other.
const INHERITED_WEIGHT: f32 = 0.5;
/// Detail is every group of a command but one, and all of it goes before any command. But once the
/// commands alone are too many, this part of the table is kept for it: else one-off commands would
/// wipe out the labels of the busiest ones.
const DETAIL_RESERVE: usize = 8;
/// Within that part, a group outlasts only commands that have less than this share of its merit.
const DETAIL_WEIGHT: f32 = 0.125;

/// Calls and nanoseconds.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Weight(pub f32, pub f32);

impl Weight {
    #[inline]
    pub fn of(stats: &Stats) -> Self {
        let total_ns = u64::try_from(stats.total_ns).unwrap_or(u64::MAX);
        // A command that has not finished yet has earned the time that it was seen to run.
        let ns = if stats.calls > 0 {
            total_ns
        } else {
            stats.sampled_ns()
        };
        Self(stats.calls as f32, ns as f32)
    }

    #[inline]
    pub fn plus(self, other: Self) -> Self {
        Self(self.0 + other.0, self.1 + other.1)
    }

    #[inline]
    pub fn times(self, factor: f32) -> Self {
        Self(self.0 * factor, self.1 * factor)
    }

    #[inline]
    pub fn share_of(self, all: Self) -> f32 {
        (self.0 / all.0.max(1.0)).max(self.1 / all.1.max(1.0))
    }
}

/// What eviction knows of a group beyond its figures.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Credit {
    /// What it had earned when it was last evicted.
    pub inherited: Weight,
    /// What it earned in the last seconds.
    pub recent: Weight,
    /// 1 when parts of it are folded. It fades as `recent` does.
    pub folding: f32,
}

/// What some groups have earned.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct EvictionScore {
    earned: Weight,
    recent: Weight,
}

impl EvictionScore {
    #[inline]
    pub fn of(stats: &Stats, credit: Credit) -> Self {
        Self {
            earned: Weight::of(stats).plus(credit.inherited.times(INHERITED_WEIGHT)),
            recent: credit.recent,
        }
    }

    #[inline]
    pub fn plus(self, other: Self) -> Self {
        Self {
            earned: self.earned.plus(other.earned),
            recent: self.recent.plus(other.recent),
        }
    }

    #[inline]
    pub fn merit(self, all: Self) -> f32 {
        (self.earned.share_of(all.earned)).max(RECENT_WEIGHT * self.recent.share_of(all.recent))
    }
}

/// A table as eviction sees it.
pub(super) struct Candidates<'a> {
    pub groups: &'a [Group],
    pub credits: &'a [Credit],
    /// The number of different commands among the groups.
    pub commands: usize,
    /// The recent weight of all events, those in `other` too.
    pub recent: Weight,
    pub limits: Limits,
    /// Commands have been evicted before.
    pub has_overflowed: bool,
}

/// Where a group's events go.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum EvictionOutcome {
    Stays,
    /// To the group of its command in which these dimensions are folded.
    Folded(DimensionSet),
    Other,
}

/// A command's groups, by their positions, and what is left of them in a plan.
struct Siblings<'a> {
    positions: &'a [usize],
    left: Limits,
    finest: Option<DimensionSet>,
}

impl Candidates<'_> {
    fn score(&self, position: usize) -> EvictionScore {
        EvictionScore::of(&self.groups[position].stats, self.credits[position])
    }

    /// The score of the whole table, which merit is a share of.
    pub fn all(&self) -> EvictionScore {
        let scores = (0..self.groups.len()).map(|position| self.score(position));
        EvictionScore {
            recent: self.recent,
            ..scores.fold(EvictionScore::default(), EvictionScore::plus)
        }
    }

    /// A new command with no more merit than this would be the first to go again.
    pub fn admission_threshold(&self, all: EvictionScore) -> f32 {
        let weight = match self.groups.len() - self.commands {
            0 => 1.0,
            detail if self.has_overflowed && detail <= self.limits.groups / DETAIL_RESERVE => {
                DETAIL_WEIGHT
            }
            _ => 0.0,
        };
        let merits = (0..self.groups.len()).map(|position| self.score(position).merit(all));
        weight * merits.fold(f32::MAX, f32::min)
    }

    /// The fate of each group, to shed `excess`. One plan at best halves a command's groups, so
    /// the table plans again while it is over its limits.
    pub fn plan(&self, mut excess: Limits) -> Vec<EvictionOutcome> {
        let (groups, all) = (self.groups, self.all());
        let command_at = |position: usize| groups[position].key().command();
        let mut positions: Vec<usize> = (0..groups.len()).collect();
        if self.commands < groups.len() {
            positions.sort_unstable_by_key(|&position| command_at(position));
        }

        // When bytes are the limit, merit is divided by size.
        let by_size = excess.bytes > 0;
        let rank = |score: EvictionScore, bytes: usize| {
            score.merit(all) / if by_size { bytes as f32 } else { 1.0 }
        };
        let (mut commands, mut wholes, mut details) = (Vec::new(), Vec::new(), Vec::new());
        let mut detail = Limits::default();
        for positions in positions.chunk_by(|&a, &b| command_at(a) == command_at(b)) {
            let (mut score, mut left) = (EvictionScore::default(), Limits::default());
            for &position in positions {
                let bytes = if by_size { groups[position].size() } else { 0 };
                (score, left) = (score.plus(self.score(position)), left.plus(1, bytes));
                if positions.len() > 1 {
                    details.push((rank(self.score(position), bytes), commands.len(), position));
                }
            }
            detail = detail.plus(left.groups - 1, left.bytes - left.bytes / left.groups);
            wholes.push((rank(score, left.bytes), commands.len()));
            let finest = None;
            commands.push(Siblings {
                positions,
                left,
                finest,
            });
        }
        // The least last, to be popped. Floats that are not negative are in the order of their bits.
        details.sort_unstable_by_key(|&(rank, ..)| Reverse(rank.to_bits()));
        wholes.sort_unstable_by_key(|&(rank, command)| (Reverse(rank.to_bits()), command));

        let commands_fit = excess.minus(detail.groups, detail.bytes) == Limits::default();
        let mut reserve = Limits::default();
        if self.has_overflowed || !commands_fit {
            let Limits { groups, bytes } = self.limits;
            reserve = reserve.plus(groups / DETAIL_RESERVE, bytes / DETAIL_RESERVE);
        }

        let mut outcomes = vec![EvictionOutcome::Stays; groups.len()];
        // By the values that stay, the first group to be folded; `None` once a second has joined it.
        let mut targets = AHashMap::<GroupKey, Option<usize>>::new();
        while excess != Limits::default() {
            let is_crowded = detail.groups > reserve.groups || detail.bytes > reserve.bytes;
            let is_first = |&mut (rank, ..): &mut (f32, usize, usize)| {
                is_crowded || (wholes.last()).is_none_or(|whole| rank * DETAIL_WEIGHT <= whole.0)
            };
            if let Some((_, command, position)) = details.pop_if(is_first) {
                let (siblings, group) = (&mut commands[command], &groups[position]);
                let set = &*siblings.finest.get_or_insert_with(|| {
                    let set = finest(groups, siblings.positions);
                    for &position in siblings.positions {
                        let dimensions = groups[position].dimensions();
                        if set
                            .iter()
                            .all(|&dimension| dimensions.get(dimension) == super::FOLDED)
                        {
                            targets.insert(groups[position].labels_key_without(&set), None);
                        }
                    }
                    set
                });
                let is_target = set
                    .iter()
                    .all(|&dimension| group.dimensions().get(dimension) == super::FOLDED);
                if is_target || outcomes[position] != EvictionOutcome::Stays {
                    continue;
                }
                // A group that is folded alone frees nothing, so it waits for a second.
                let waiting = targets
                    .entry(group.labels_key_without(set))
                    .or_insert(Some(position));
                if *waiting != Some(position) {
                    let folded = waiting.take().into_iter().chain([position]);
                    folded.for_each(|position| {
                        outcomes[position] = EvictionOutcome::Folded(set.clone())
                    });
                    let bytes = if by_size { group.size() } else { 0 };
                    for total in [&mut excess, &mut detail, &mut siblings.left] {
                        *total = total.minus(1, bytes);
                    }
                }
            } else if let Some((_, command)) = wholes.pop_if(|_| !is_crowded) {
                let Siblings {
                    positions, left, ..
                } = commands[command];
                (positions.iter())
                    .for_each(|&position| outcomes[position] = EvictionOutcome::Other);
                excess = excess.minus(left.groups, left.bytes);
                detail = detail.minus(left.groups - 1, 0);
            } else {
                break;
            }
        }
        outcomes
    }
}

/// The labels to fold in one command: those with the most values, until no more than half
/// as many groups would be left.
fn finest(groups: &[Group], positions: &[usize]) -> DimensionSet {
    let siblings = || positions.iter().map(|&position| &groups[position]);
    let mut by_values = Vec::from_iter(
        Dimension::FIXED
            .into_iter()
            .filter(|dimension| !dimension.is_detail()),
    );
    by_values.sort_by_cached_key(|&dimension| {
        let set = DimensionSet::from_iter([dimension]);
        let values = siblings().map(|group| group.dimensions().id_within(&set));
        Reverse((AHashSet::from_iter(values).len(), dimension))
    });
    let mut sets = (1..=by_values.len()).map(|len| by_values[..len].iter().copied().collect());
    let halves = |set: &DimensionSet| {
        AHashSet::from_iter(siblings().map(|group| group.labels_key_without(set))).len()
            <= positions.len() / 2
    };
    (sets.find(halves)).expect("with every label folded, one group is left of two or more")
}
