//! Calls, errors and time, step by step.

use cmdstat_protocol::snapshot::Group;

use super::{History, Load, Range};
use crate::history::HOUR;
use crate::history::schema::{self, Result};

/// A step is lengthened until there are no more than this many, give or take one.
const MAX_STEPS: u64 = 10_000;

/// The groups that make up one line of a series: those of a fingerprint, as a report merges them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Line {
    pub fingerprint: u64,
    /// Its runs inside other commands, instead of its top-level ones.
    pub nested: bool,
}

/// Every vector of figures has one entry for each step, quiet steps too.
#[derive(Clone, Debug, Default)]
pub struct Series {
    /// Step `i` starts at `start_ns + i * step_ns`. It is a multiple of `step_ns`.
    pub start_ns: u64,
    pub step_ns: u64,
    /// As in a [`Window`](super::Window). The first and last steps may be only partly in it.
    pub covered: Range,
    /// All top-level events, `other` too. Take the top-level lines from it to get "the rest".
    pub total: Vec<Load>,
    /// One for each line that was asked for, in that order.
    pub lines: Vec<Vec<Load>>,
}

impl History {
    /// The load in a range, in all and for some commands: take those from the top of the range's
    /// [`window`](Self::window), whose figures the steps add up to. `step_ns` is rounded up to
    /// whole periods, or to whole hours if the range reaches back to where only hours are kept.
    /// Lines are made only of groups whose service, database and user are admitted.
    pub fn series(
        &self,
        range: Range,
        step_ns: u64,
        lines: &[Line],
        admits: impl Fn([&str; 3]) -> bool,
    ) -> anyhow::Result<Series> {
        self.explain(self.steps(range, step_ns, lines, &admits))
    }

    fn steps(
        &self,
        range: Range,
        step_ns: u64,
        lines: &[Line],
        admits: &dyn Fn([&str; 3]) -> bool,
    ) -> Result<Series> {
        let choice = self.choose(range, step_ns > 0 && step_ns.is_multiple_of(HOUR))?;
        let covered = choice.covered;
        let unit = match choice.stored.iter().any(|it| it.hourly) {
            true => HOUR,
            false => schema::number(&self.db, "period_ns")?.max(1),
        };
        let least = (covered.len_ns() / MAX_STEPS).max(1);
        let step_ns = step_ns.clamp(least, u64::MAX / 4).next_multiple_of(unit);
        let start_ns = covered.since_ns / step_ns * step_ns;
        let len = (covered.until_ns - start_ns).div_ceil(step_ns).max(1) as usize;
        let step_of = |ns: u64| ((ns.saturating_sub(start_ns) / step_ns) as usize).min(len - 1);
        let mut series = Series {
            start_ns,
            step_ns,
            covered,
            total: vec![Load::default(); len],
            lines: vec![vec![Load::default(); len]; lines.len()],
        };

        let ids = lines.iter().map(|line| self.groups_of(line, admits));
        let ids = ids.collect::<Result<Vec<_>>>()?;
        let mut select = self.db.prepare(
            "SELECT calls, errors, total_ns FROM samples WHERE period_id = ? AND group_id = ?",
        )?;
        for period in &choice.stored {
            let step = step_of(period.span.first_ns);
            series.total[step].add(period.load);
            for (line, ids) in series.lines.iter_mut().zip(&ids) {
                for id in ids {
                    if let Some(row) = select.query((period.id, id))?.next()? {
                        line[step].add(Load::take(row, 0)?);
                    }
                }
            }
        }

        if let Some(open) = self.open.as_ref().filter(|_| choice.open) {
            let step = step_of(open.head.span.first_ns);
            series.total[step].add(Load::of(&open.sums.other[0]));
            for group in &open.sums.groups {
                if !group.nested {
                    series.total[step].add(Load::of(&group.stats));
                }
                for (line, wanted) in series.lines.iter_mut().zip(lines) {
                    if *wanted == Line::of(group)
                        && admits([&group.service, &group.database, &group.user])
                    {
                        line[step].add(Load::of(&group.stats));
                    }
                }
            }
        }
        Ok(series)
    }

    pub(super) fn groups_of(
        &self,
        line: &Line,
        admits: &dyn Fn([&str; 3]) -> bool,
    ) -> Result<Vec<i64>> {
        let mut select = self.db.prepare(
            "SELECT g.id, service, database, user
             FROM commands c JOIN groups g ON g.command_id = c.id
             WHERE fingerprint = ? AND nested = ?",
        )?;
        let mut rows = select.query((format!("{:016x}", line.fingerprint), line.nested))?;
        let mut ids = Vec::new();
        while let Some(row) = rows.next()? {
            let labels: [String; 3] = [row.get(1)?, row.get(2)?, row.get(3)?];
            if admits(labels.each_ref().map(String::as_str)) {
                ids.push(row.get(0)?);
            }
        }
        Ok(ids)
    }
}

impl Line {
    pub fn of(group: &Group) -> Self {
        Self {
            fingerprint: group.fingerprint,
            nested: group.nested,
        }
    }
}
