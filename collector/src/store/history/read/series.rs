//! Figures step by step.

use ahash::AHashMap;

use super::window::PeriodSelection;
use super::{History, READER_LIMITS};
use crate::model::value::Fingerprint;
use crate::model::{CommandId, Group, GroupName, HOUR, Range, Stats, Steps};
use crate::store::history::names::NameReader;
use crate::store::history::part;
use crate::store::history::sample::OTHER;
use crate::store::history::schema::{self, Result};
use crate::store::history::sums::{Sample, SampleReader};

/// The periods of a range, and the steps that they fall into.
pub struct Series {
    pub steps: Steps,
    choice: PeriodSelection,
}

impl History {
    /// The steps add up to the range's [`window`](Self::window). `step_ns` is rounded up to whole
    /// periods, or to whole hours if the range reaches back to where only hours are kept.
    pub fn series(&self, range: Range, step_ns: u64) -> anyhow::Result<Series> {
        let read = || {
            let mut choice = self.choose(range, step_ns > 0 && step_ns.is_multiple_of(HOUR))?;
            let mut unit_ns = schema::number(&self.db, "period_ns")?;
            if choice.stored.iter().any(|period| period.hourly) {
                (choice, unit_ns) = (self.choose(range, true)?, HOUR);
            }
            let steps = Steps::new(choice.covered, step_ns, unit_ns);
            Ok(Series { steps, choice })
        };
        self.explain(read())
    }

    /// Shows `take` the step and the sums of each part in each period: only its calls, time, errors
    /// and waits. `classify` says what `take` is told of the part, or leaves it out.
    pub fn each_sum<Class: Copy>(
        &self,
        series: &Series,
        mut classify: impl FnMut(GroupName<'_>) -> Option<Class>,
        mut take: impl FnMut(usize, Class, &Stats),
    ) -> anyhow::Result<()> {
        self.explain(self.each_stored_sum(series, &mut classify, &mut take))?;
        for open in self.open.iter().filter(|_| series.choice.open) {
            let step = series.steps.at(open.head.span.first_ns);
            (open.table.groups()).each_named(|name, stats| {
                classify(name)
                    .into_iter()
                    .for_each(|class| take(step, class, stats))
            });
        }
        Ok(())
    }

    fn each_stored_sum<Class: Copy>(
        &self,
        series: &Series,
        classify: &mut impl FnMut(GroupName<'_>) -> Option<Class>,
        take: &mut impl FnMut(usize, Class, &Stats),
    ) -> Result<()> {
        let select = |scope: &str, table: &str| {
            let sql = format!(
                "SELECT group_id, {scope}, {} FROM {table} WHERE period_id = ?",
                part::SUMS
            );
            self.db.prepare(&sql)
        };
        let mut tables = [select("scope_id", "parts")?, select("0", "samples")?];
        let (mut names, mut classes) = (NameReader::new(&self.db, READER_LIMITS)?, AHashMap::new());
        for period in &series.choice.stored {
            // A period that the first release recorded has no parts.
            let is_released = !tables[0].exists([period.id])?;
            let mut rows = tables[usize::from(is_released)].query([period.id])?;
            if classes.len() > READER_LIMITS.groups {
                classes.clear();
            }
            let step = series.steps.at(period.span.first_ns);
            while let Some(row) = rows.next()? {
                let ids @ [group_id, _]: [i64; 2] = [row.get(0)?, row.get(1)?];
                let class = match classes.get(&ids) {
                    Some(&class) => class,
                    None => {
                        let mut name = names.get(ids)?.name();
                        if OTHER.contains(&group_id) {
                            (name.command, name.nested) = (None, group_id == OTHER[1]);
                        }
                        *classes.entry(ids).or_insert(classify(name))
                    }
                };
                if let Some(class) = class {
                    take(step, class, &part::take(row)?);
                }
            }
        }
        Ok(())
    }

    /// Shows `take` each part of one command in each period, with its step and all its figures.
    pub fn each_part(
        &self,
        series: &Series,
        id: CommandId,
        mut take: impl FnMut(usize, &Group),
    ) -> anyhow::Result<()> {
        let mut read = || {
            let mut groups = self.db.prepare(
                "SELECT g.id FROM commands c JOIN groups g ON g.command_id = c.id
                 WHERE fingerprint = ? AND nested = ?",
            )?;
            let mut reader = SampleReader::new(&self.db, READER_LIMITS)?;
            let mut rows = groups.query((Fingerprint(id.fingerprint).to_string(), id.nested))?;
            while let Some(group) = rows.next()? {
                for period in &series.choice.stored {
                    reader.read(period.id, Some(group.get(0)?), |sample| {
                        if let Sample::Part(part) = sample {
                            take(series.steps.at(period.span.first_ns), part);
                        }
                    })?;
                }
            }
            Ok(())
        };
        self.explain(read())?;
        for open in self.open.iter().filter(|_| series.choice.open) {
            let own = open
                .table
                .groups()
                .list
                .iter()
                .filter(|group| group.key().command() == id);
            (own.flat_map(Group::parts))
                .for_each(|part| take(series.steps.at(open.head.span.first_ns), part));
        }
        Ok(())
    }
}
