//! The outlines of plans. A group has only its plan's id, as a dimension.

use std::collections::BTreeMap;
use std::sync::Arc;

use ahash::AHashSet;

use super::Group;

/// What an entry takes beyond its text.
const OVERHEAD: usize = 64;

/// Outlines by the id of their plan.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Outlines {
    by_plan: BTreeMap<u64, Arc<str>>,
    bytes: usize,
}

impl Outlines {
    pub fn is_empty(&self) -> bool {
        self.by_plan.is_empty()
    }

    /// The bytes that they take.
    pub fn size(&self) -> usize {
        self.bytes
    }

    pub fn get(&self, plan: u64) -> Option<&Arc<str>> {
        self.by_plan.get(&plan)
    }

    pub fn iter(&self) -> impl ExactSizeIterator<Item = (u64, &Arc<str>)> {
        self.by_plan.iter().map(|(&plan, outline)| (plan, outline))
    }

    pub fn add(&mut self, plan: u64, outline: &Arc<str>) {
        self.by_plan.entry(plan).or_insert_with(|| {
            self.bytes += outline.len() + OVERHEAD;
            Arc::clone(outline)
        });
    }

    pub fn add_all(&mut self, more: &Self) {
        (more.iter()).for_each(|(plan, outline)| self.add(plan, outline));
    }

    /// Keeps those that these groups need, as far as they fit in `max_bytes`.
    pub fn keep_used(&mut self, groups: &[Group], max_bytes: usize) {
        let plans = AHashSet::from_iter(Self::used_by(groups));
        self.bytes = 0;
        self.by_plan.retain(|plan, outline| {
            let bytes = self.bytes + outline.len() + OVERHEAD;
            let stays = plans.contains(plan) && bytes <= max_bytes;
            self.bytes = if stays { bytes } else { self.bytes };
            stays
        });
    }

    /// The plans of these groups, with repeats.
    pub fn used_by(groups: &[Group]) -> impl Iterator<Item = u64> {
        // Neighbours often have the same details, and comparing those is faster than parsing a plan.
        let mut last = 0;
        let all = groups.iter().flat_map(Group::parts).map(Group::dimensions);
        all.filter(move |one| std::mem::replace(&mut last, one.details_id()) != one.details_id())
            .filter_map(|dimensions| dimensions.plan())
    }
}
