//! The parts of a split group, and how the rarest of them are folded.
//!
//! Each group folds by itself, and first the detail that has the most values in it. So a tag with
//! endless values costs neither another command nor another detail its figures.

use std::cmp::Reverse;
use std::sync::Arc;

use ahash::{AHashMap, AHashSet};

use super::evict::Weight;
use super::{Dimension, DimensionSet, Dimensions, Group, Limits};

/// A group with more parts is folded to half as many, which leaves new values room to grow.
pub const MAX_PARTS: usize = 256;

#[derive(Clone, Debug, Default)]
pub(super) struct Parts {
    /// The id of each part's details, which are quicker to search here.
    ids: Vec<u64>,
    list: Vec<Group>,
    bytes: usize,
    last_folding: Option<Box<Folding>>,
}

/// What was folded in a group.
#[derive(Clone, Debug)]
struct Folding {
    set: DimensionSet,
    /// What these dimensions add to an id once they are folded.
    folded_id: u64,
    /// The most calls, and the most time, of any part that was folded.
    most: Weight,
}

impl PartialEq for Parts {
    fn eq(&self, other: &Self) -> bool {
        self.list == other.list
    }
}

fn size(part: &Group) -> usize {
    size_of::<Group>() + part.dimensions().size() + part.stats.heap_size()
}

impl Parts {
    pub fn list(&self) -> &[Group] {
        &self.list
    }

    pub fn into_list(self) -> Vec<Group> {
        self.list
    }

    pub fn size(&self) -> Limits {
        let (groups, bytes) = (self.list.len(), self.bytes);
        Limits { groups, bytes }
    }

    #[inline]
    pub fn prefetch_ids(&self) {
        crate::sys::prefetch(self.ids.as_ptr());
        (self.last_folding.as_deref()).inspect(|folding| crate::sys::prefetch(*folding));
    }

    /// The part that has the details of `group`.
    #[inline]
    pub fn find(&self, group: &Group) -> Option<&Group> {
        self.position(group).map(|at| &self.list[at])
    }

    #[inline]
    fn position(&self, group: &Group) -> Option<usize> {
        let id = group.dimensions().details_id();
        self.ids.iter().position(|&known| known == id)
    }

    /// If `later` would be a new part that is no greater than those that were last folded, the
    /// part that it would then be folded into.
    #[inline]
    pub fn likely_target(&self, later: &Group) -> Option<&Group> {
        let (folding, Weight(calls, ns)) = (self.last_folding.as_ref()?, Weight::of(&later.stats));
        if calls > folding.most.0 || ns > folding.most.1 || self.position(later).is_some() {
            return None;
        }
        let own = later.dimensions();
        let id = own.details_id() ^ own.id_within(&folding.set) ^ folding.folded_id;
        Some(&self.list[self.ids.iter().position(|&known| known == id)?])
    }

    /// Adds a part whose details no other has.
    pub fn push(&mut self, mut part: Group) {
        // Literals are kept only in the figures of the whole group.
        part.stats.drop_literals();
        part.query_id = None;
        self.bytes += size(&part);
        self.ids.push(part.dimensions().details_id());
        // Most groups have two or three parts, so doubling would waste much.
        if self.list.len() == self.list.capacity() {
            self.list.reserve_exact(1 + self.list.len() / 4);
        }
        self.list.push(part);
    }

    /// Adds later events. Returns how many parts that folded.
    #[inline]
    pub fn add(&mut self, later: &Group) -> usize {
        let Some(at) = self.position(later) else {
            self.push(later.clone());
            return match self.list.len() > MAX_PARTS {
                true => self.fold(MAX_PARTS / 2),
                false => 0,
            };
        };
        let stats = &mut self.list[at].stats;
        self.bytes -= stats.heap_size();
        stats.merge(&later.stats);
        stats.drop_literals();
        self.bytes += stats.heap_size();
        0
    }

    /// Folds the least parts until `goal` are left, and returns how many fewer there are. It stops
    /// at half as many again if only a coarser detail could give more.
    #[cold]
    pub fn fold(&mut self, goal: usize) -> usize {
        let before = self.list.len();
        let mut parts = std::mem::take(self).list;
        parts.iter().for_each(Group::prefetch);
        for part in &parts {
            crate::sys::prefetch(&**part.dimensions());
            part.stats.prefetch();
        }
        let by_values = details_by_values(&parts);
        for len in 1..=by_values.len() {
            if parts.len() <= goal + if len > 1 { goal / 2 } else { 0 } {
                break;
            }
            let set: DimensionSet = by_values[..len].iter().copied().collect();
            let most;
            (parts, most) = fold_least(parts, &set, goal);
            self.last_folding = Some(Box::new(Folding {
                folded_id: Dimensions::id_of(set.iter().map(|&one| (one, super::FOLDED))),
                set,
                most,
            }));
        }
        parts.shrink_to_fit();
        self.ids = Vec::from_iter(parts.iter().map(|part| part.dimensions().details_id()));
        (self.bytes, self.list) = (parts.iter().map(size).sum(), parts);
        before - self.list.len()
    }
}

/// The details in which the parts differ, the one with the most values first. The dialect is
/// never folded: it has few values, and keeps requests apart from statements.
fn details_by_values(parts: &[Group]) -> Vec<Dimension> {
    let mut values = AHashMap::<Dimension, (AHashSet<&str>, usize)>::new();
    for (dimension, value) in parts.iter().flat_map(|part| part.dimensions().details()) {
        let (distinct, parts_with_one) = values.entry(dimension).or_default();
        distinct.insert(value);
        *parts_with_one += 1;
    }
    let counted = values
        .into_iter()
        .map(|(dimension, (distinct, parts_with_one))| {
            (
                distinct.len() + usize::from(parts_with_one < parts.len()),
                dimension,
            )
        });
    let mut counted =
        Vec::from_iter(counted.filter(|&(values, one)| values > 1 && one != Dimension::Dialect));
    counted.sort_unstable_by_key(|&count| Reverse(count));
    counted
        .into_iter()
        .map(|(_, dimension)| dimension)
        .collect()
}

/// Folds the dimensions in `set`, from the least part up, until no more than `goal` are left.
/// Also returns the most calls and the most time of those that it took.
fn fold_least(mut parts: Vec<Group>, set: &DimensionSet, goal: usize) -> (Vec<Group>, Weight) {
    let mut most = Weight::default();
    let all = (parts.iter()).fold(Weight::default(), |sum, part| {
        sum.plus(Weight::of(&part.stats))
    });
    // The sort is stable, so of equal parts the newest goes first.
    parts.sort_by_cached_key(|part| Reverse(Weight::of(&part.stats).share_of(all).to_bits()));
    let is_folded = |part: &mut Group| {
        set.iter()
            .all(|&dimension| part.dimensions().get(dimension) == super::FOLDED)
    };
    let mut targets = Vec::from_iter(parts.extract_if(.., is_folded));
    let mut positions: AHashMap<_, _> = (targets
        .iter()
        .map(|target| target.key_without(set))
        .zip(0..))
    .collect();
    while parts.len() + targets.len() > goal
        && let Some(part) = parts.pop()
    {
        let Weight(calls, ns) = Weight::of(&part.stats);
        most = Weight(most.0.max(calls), most.1.max(ns));
        let at = *positions
            .entry(part.key_without(set))
            .or_insert(targets.len());
        match targets.get_mut(at) {
            Some(target) => {
                // A part that was alone so far has kept its values, since folding it freed nothing.
                if !is_folded(target) {
                    let dimensions: Arc<Dimensions> = Arc::new(part.dimensions().folded(set));
                    *target = target.clone().with_dimensions(dimensions);
                }
                target.stats.merge(&part.stats);
            }
            None => targets.push(part),
        }
    }
    parts.append(&mut targets);
    (parts, most)
}
