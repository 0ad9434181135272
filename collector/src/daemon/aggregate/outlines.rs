//! The outlines of the plans that senders have defined.

use std::sync::Arc;

use ahash::AHashMap;
use cmdstat_protocol::Dialect;

use crate::model::{Group, Outlines};
use crate::normalize::hide_literals;

/// The most bytes of an outline that are kept.
const MAX_OUTLINE: usize = 16 << 10;
/// Beyond this, all are forgotten. Senders define those that are in use again within seconds.
const MAX_BYTES: usize = 4 << 20;

#[derive(Default)]
pub struct KnownOutlines {
    by_plan: AHashMap<u64, Arc<str>>,
    bytes: usize,
    /// Those that came in this interval. Their events may have come in an earlier one.
    new: Outlines,
}

impl KnownOutlines {
    pub fn has(&self, plan: u64) -> bool {
        self.by_plan.contains_key(&plan)
    }

    pub fn define(&mut self, plan: u64, outline: &[u8]) {
        if self.bytes > MAX_BYTES {
            self.by_plan.clear();
            self.bytes = 0;
        }
        // A definition has no dialect, so text in double quotes is taken for a name.
        let outline = hide_literals(&String::from_utf8_lossy(outline), Dialect::Postgres.into());
        let outline = Arc::<str>::from(&outline[..outline.floor_char_boundary(MAX_OUTLINE)]);
        self.bytes += outline.len() + 64;
        if self.new.size() < MAX_BYTES {
            self.new.add(plan, &outline);
        }
        self.by_plan.insert(plan, outline);
    }

    /// Those that go with an interval that has these groups.
    pub(super) fn of_interval(&mut self, groups: &[Group]) -> Outlines {
        let mut outlines = std::mem::take(&mut self.new);
        if !self.by_plan.is_empty() {
            let known =
                Outlines::used_by(groups).filter_map(|plan| Some((plan, self.by_plan.get(&plan)?)));
            known.for_each(|(plan, outline)| outlines.add(plan, outline));
        }
        outlines
    }
}
