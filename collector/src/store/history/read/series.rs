//! Figures step by step.

use super::History;
use super::window::Choice;
use crate::model::{CommandId, Dimensions, HOUR, Interner, Range, Stats, Totals};
use crate::store::history::sample;
use crate::store::history::schema::{self, Result};

/// A step is lengthened until there are no more than this many, give or take one.
const MAX_STEPS: u64 = 10_000;

/// Says which of a command's groups count.
type Admits<'a> = &'a dyn Fn(&Dimensions) -> bool;

/// Every vector of figures has one entry for each step, quiet steps too.
#[derive(Clone, Debug, Default)]
pub struct Series {
    /// Step `i` starts at `start_ns + i * step_ns`. It is a multiple of `step_ns`.
    pub start_ns: u64,
    pub step_ns: u64,
    /// The time that is covered, as in a [`Window`](super::Window). The first and last steps may be only partly in it.
    pub covered: Range,
    /// All top-level events, `other` too. Take the top-level lines from it to get "the rest".
    pub total: Vec<Totals>,
    /// One for each command that was asked for, in that order.
    pub lines: Vec<Vec<Totals>>,
}

impl Series {
    fn step_of(&self, ns: u64) -> usize {
        ((ns.saturating_sub(self.start_ns) / self.step_ns) as usize).min(self.total.len() - 1)
    }
}

impl History {
    /// The totals in a range, in all and for some commands: take those from the top of the range's
    /// [`window`](Self::window), whose figures the steps add up to. `step_ns` is rounded up to
    /// whole periods, or to whole hours if the range reaches back to where only hours are kept.
    pub fn series(
        &self,
        range: Range,
        step_ns: u64,
        commands: &[CommandId],
        admits: Admits<'_>,
    ) -> anyhow::Result<Series> {
        let read = || {
            let (choice, mut series) = self.steps(range, step_ns)?;
            for &id in commands {
                let mut line = vec![Totals::default(); series.total.len()];
                self.each_sample(&choice, id, admits, &mut |ns, stats| {
                    line[series.step_of(ns)].add(Totals::of(stats, false));
                })?;
                series.lines.push(line);
            }
            Ok(series)
        };
        self.explain(read())
    }

    /// The steps of [`series`](Self::series), and one command's whole figures in each.
    pub fn trend(
        &self,
        range: Range,
        step_ns: u64,
        id: CommandId,
        admits: Admits<'_>,
    ) -> anyhow::Result<(Series, Vec<Stats>)> {
        let read = || {
            let (choice, series) = self.steps(range, step_ns)?;
            let mut steps = vec![Stats::default(); series.total.len()];
            self.each_sample(&choice, id, admits, &mut |ns, stats| {
                steps[series.step_of(ns)].merge(stats)
            })?;
            Ok((series, steps))
        };
        self.explain(read())
    }

    /// The periods of a range, and a series with only its totals.
    fn steps(&self, range: Range, step_ns: u64) -> Result<(Choice, Series)> {
        let choice = self.choose(range, step_ns > 0 && step_ns.is_multiple_of(HOUR))?;
        let covered = choice.covered;
        let unit = match choice.stored.iter().any(|period| period.hourly) {
            true => HOUR,
            false => schema::number(&self.db, "period_ns")?.max(1),
        };
        let least = (covered.len_ns() / MAX_STEPS).max(1);
        let step_ns = step_ns.clamp(least, u64::MAX / 4).next_multiple_of(unit);
        let start_ns = covered.since_ns / step_ns * step_ns;
        let len = (covered.until_ns - start_ns).div_ceil(step_ns).max(1) as usize;
        let mut series = Series {
            start_ns,
            step_ns,
            covered,
            total: vec![Totals::default(); len],
            lines: Vec::new(),
        };
        let stored = choice
            .stored
            .iter()
            .map(|period| (period.span, period.totals));
        let open = self.open.iter().filter(|_| choice.open);
        for (span, totals) in
            stored.chain(open.map(|open| (open.head.span, open.table.groups().top_level_totals())))
        {
            let step = series.step_of(span.first_ns);
            series.total[step].add(totals);
        }
        Ok((choice, series))
    }

    /// Shows `take` the figures of each of a command's groups in each period, with the period's time.
    fn each_sample(
        &self,
        choice: &Choice,
        id: CommandId,
        admits: Admits<'_>,
        take: &mut dyn FnMut(u64, &Stats),
    ) -> Result<()> {
        let mut groups = self.db.prepare(&format!(
            "SELECT g.id, {} FROM commands c JOIN groups g ON g.command_id = c.id
             WHERE fingerprint = ? AND nested = ?",
            schema::label_columns()
        ))?;
        let mut samples =
            (self.db).prepare("SELECT * FROM samples WHERE period_id = ? AND group_id = ?")?;
        let mut rows = groups.query((format!("{:016x}", id.fingerprint), id.nested))?;
        while let Some(group) = rows.next()? {
            if admits(&*schema::take_labels(group, 1, &mut Interner::default())?) {
                let group_id: i64 = group.get(0)?;
                for period in &choice.stored {
                    if let Some(row) = samples.query((period.id, group_id))?.next()? {
                        take(period.span.first_ns, &sample::take(row)?);
                    }
                }
            }
        }
        for open in self.open.iter().filter(|_| choice.open) {
            let own = open
                .table
                .groups()
                .list
                .iter()
                .filter(|group| group.key().command() == id);
            (own.filter(|group| admits(group.dimensions())))
                .for_each(|group| take(open.head.span.first_ns, &group.stats));
        }
        Ok(())
    }
}
