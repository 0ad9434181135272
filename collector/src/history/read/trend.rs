//! One command's whole figures, step by step, which gives percentiles over time.

use cmdstat_protocol::snapshot::Stats;

use super::{History, Line, Range, Series};
use crate::history::schema::Result;
use crate::history::{HOUR, sample};

impl History {
    /// The steps of [`series`](Self::series), and the line's figures in each.
    pub fn trend(
        &self,
        range: Range,
        step_ns: u64,
        line: Line,
        admits: impl Fn([&str; 3]) -> bool,
    ) -> anyhow::Result<(Series, Vec<Stats>)> {
        let series = self.series(range, step_ns, &[], |_| true)?;
        let mut steps = vec![Stats::default(); series.total.len()];
        let last = steps.len() - 1;
        let mut add = |ns: u64, stats: &Stats| {
            let step = ns.saturating_sub(series.start_ns) / series.step_ns;
            steps[last.min(step as usize)].merge(stats);
        };
        let mut read = || -> Result<()> {
            let choice = self.choose(range, step_ns > 0 && step_ns.is_multiple_of(HOUR))?;
            let ids = self.groups_of(&line, &admits)?;
            let query = "SELECT * FROM samples WHERE period_id = ? AND group_id = ?";
            let mut select = self.db.prepare(query)?;
            for period in &choice.stored {
                for id in &ids {
                    if let Some(row) = select.query((period.id, id))?.next()? {
                        add(period.span.first_ns, &sample::take(row)?);
                    }
                }
            }
            if let Some(open) = self.open.as_ref().filter(|_| choice.open) {
                let own = open.sums.groups.iter().filter(|it| Line::of(it) == line);
                for group in own.filter(|it| admits([&it.service, &it.database, &it.user])) {
                    add(open.head.span.first_ns, &group.stats);
                }
            }
            Ok(())
        };
        self.explain(read())?;
        Ok((series, steps))
    }
}
