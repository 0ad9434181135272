//! The statistics of a stretch of time.

use cmdstat_protocol::Dialect;

use super::{Command, Dimension, Dimensions, Group, Outlines, Requests, Stats, Totals};

/// `other` counts the calls, errors and time of the requests among its events under these names, so
/// that every store and every subtraction carries them along.
const REQUEST_COUNTERS: [&str; 3] = ["(requests)", "(failed requests)", "(request ns)"];

/// Whether a counter is the collector's own, and none that a backend has reported.
pub fn is_own_counter(name: &str) -> bool {
    REQUEST_COUNTERS.contains(&name)
}

/// The statistics of a stretch of time.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Groups {
    /// In no order. Two may have one key, and then stand for their sum.
    pub list: Vec<Group>,
    /// The top-level events, then the nested ones, of commands that found no room.
    pub other: [Stats; 2],
    /// Those of the groups' plans, as far as they are known.
    pub outlines: Outlines,
}

/// Identifies what some figures belong to: a group, a part, or `other`.
#[derive(Clone, Copy)]
pub struct GroupName<'a> {
    /// `None` for `other`.
    pub command: Option<&'a Command>,
    pub nested: bool,
    pub dimensions: &'a Dimensions,
}

impl Group {
    pub fn name(&self) -> GroupName<'_> {
        GroupName {
            command: Some(self.command()),
            nested: self.key().command().nested,
            dimensions: self.dimensions(),
        }
    }
}

impl Stats {
    /// Says of figures in `other` that these of their events are requests.
    pub fn mark_requests(&mut self, requests: Requests) {
        if !requests.is_empty() {
            let total_ns = requests.total_ns.try_into().unwrap_or(u64::MAX);
            let sums = [requests.calls, requests.errors, total_ns];
            (REQUEST_COUNTERS.iter().zip(sums))
                .for_each(|(name, sum)| self.add_own_counter(name, sum));
        }
    }

    /// The totals of one half of `other`.
    pub fn totals_of_other(&self, nested: bool) -> Totals {
        let [calls, errors, total_ns] = REQUEST_COUNTERS.map(|name| self.counter(name));
        let requests = Requests {
            calls,
            errors,
            total_ns: total_ns.into(),
        };
        Totals {
            requests,
            ..Totals::of(self, nested)
        }
    }
}

impl Groups {
    pub fn is_empty(&self) -> bool {
        self.list.is_empty() && self.other.iter().all(Stats::is_empty) && self.outlines.is_empty()
    }

    pub fn other_totals(&self) -> Totals {
        let halves = self.other.iter().zip([false, true]);
        (halves.map(|(stats, nested)| stats.totals_of_other(nested))).sum()
    }

    /// Shows `take` the figures of each part, and then [those of `other`](Self::each_of_other).
    pub fn each_named(&self, mut take: impl FnMut(GroupName<'_>, &Stats)) {
        (self.list.iter().flat_map(Group::parts)).for_each(|part| take(part.name(), &part.stats));
        self.each_of_other(take);
    }

    /// Shows `take` the requests in `other` apart from its statements. Of their figures, only the
    /// calls, time, errors and waits are right.
    pub fn each_of_other(&self, mut take: impl FnMut(GroupName<'_>, &Stats)) {
        for (other, nested) in self.other.iter().zip([false, true]) {
            let totals = other.totals_of_other(nested).requests;
            let (mut statements, mut requests) = (other.clone(), Stats::default());
            (requests.calls, requests.total_ns) = (totals.calls, totals.total_ns);
            statements.calls = statements.calls.saturating_sub(totals.calls);
            statements.total_ns = statements.total_ns.saturating_sub(totals.total_ns);
            for (stats, dialect) in [(statements, ""), (requests, Dialect::Http.name())] {
                let (command, dimensions) =
                    (None, &Dimensions::new([(Dimension::Dialect, dialect)]));
                if !stats.is_empty() {
                    take(
                        GroupName {
                            command,
                            nested,
                            dimensions,
                        },
                        &stats,
                    );
                }
            }
        }
    }

    /// Of all events, `other` too.
    pub fn totals(&self) -> Totals {
        let of_groups = self.list.iter().map(Group::totals);
        of_groups.chain([self.other_totals()]).sum()
    }

    /// The totals without the nested events.
    pub fn top_level_totals(&self) -> Totals {
        let top_level = self
            .list
            .iter()
            .filter(|group| !group.key().command().nested);
        let other = self.other[0].totals_of_other(false);
        top_level.map(Group::totals).chain([other]).sum()
    }

    /// Adds figures that were in another `other`.
    pub fn add_other(&mut self, stats: &Stats, nested: bool) {
        self.other[usize::from(nested)].merge(stats);
    }

    /// Adds a group's figures to `other`.
    pub fn add_to_other(&mut self, group: &Group) {
        let other = &mut self.other[usize::from(group.key().command().nested)];
        other.merge(&group.stats);
        other.mark_requests(group.totals().requests);
    }

    /// Adds the events of `more`, without looking for equal keys.
    pub fn append(&mut self, mut more: Self) {
        self.list.append(&mut more.list);
        (self.other.iter_mut().zip(&more.other)).for_each(|(sum, part)| sum.merge(part));
        self.outlines.add_all(&more.outlines);
    }

    /// Puts its parts in place of each split group.
    pub fn flatten(&mut self) {
        for at in 0..self.list.len() {
            if self.list[at].is_split() {
                let mut parts = self.list[at].take_parts().into_iter();
                self.list[at] = parts.next().expect("a split group has parts");
                self.list.extend(parts);
            }
        }
    }

    /// Forgets the raw texts of the slowest events, and returns whether there were any.
    pub fn drop_literals(&mut self) -> bool {
        let of_groups = self.list.iter_mut().map(|group| &mut group.stats);
        (of_groups.chain(&mut self.other)).fold(false, |found, stats| found | stats.drop_literals())
    }
}
