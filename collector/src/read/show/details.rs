//! All that is said of one command, in any format.

use cmdstat_protocol::snapshot::Stats;

use crate::history::read::Line;
use crate::read::labels::{self, Label, Member};
use crate::read::period::{Heading, Period, Timeline};
use crate::read::reading::Reading;
use crate::read::rows::{self, Row, Sort, Subject};

pub struct Details<'a> {
    pub(super) reading: &'a Reading,
    pub(super) heading: Heading,
    /// `None` if it did not run.
    pub(super) row: Option<Row<'a>>,
    /// The same, apart by service, database and user.
    pub(super) groups: Vec<Row<'a>>,
    pub(super) timeline: Timeline,
    pub(super) steps: Vec<Stats>,
}

impl<'a> Details<'a> {
    /// Of `subject`, only the labels count. The trend has about `steps` steps, or fewer.
    pub fn new(period: &Period<'a>, line: Line, subject: &Subject, steps: u64) -> Self {
        let is_own = |it: &Member<'_>| {
            Line::of(it.group) == line && subject.admits_labels(labels::of_group(it.group))
        };
        let own: Vec<_> = period.reading.members().filter(is_own).collect();
        // Runs of which only the start arrived can share a fingerprint with whole ones.
        let row = rows::merge(own.clone(), &[]).into_iter().reduce(|a, b| {
            let (mut first, second) = if a.key < b.key { (a, b) } else { (b, a) };
            first.stats.to_mut().merge(&second.stats);
            first
        });
        let mut groups = rows::merge(own, &Label::OF_GROUP);
        rows::sort(&mut groups, Sort::Total);
        let (timeline, steps) = period.trend(line, subject, steps);
        Self {
            reading: period.reading,
            heading: period.heading(&timeline),
            row,
            groups,
            timeline,
            steps,
        }
    }
}
