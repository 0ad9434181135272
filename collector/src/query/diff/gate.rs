//! The thresholds that make a diff fail.

use anyhow::bail;

use super::change::{self, Baseline};
use super::reasons::Evidence;
use super::{Change, Diff, Scale};
use crate::model::human::{count, duration, percent};
use crate::model::statement;
use crate::model::value::Fingerprint;
use crate::query::Query;

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Gate {
    /// The most time that a command may add.
    pub threshold: Option<Amount>,
    /// The most that its mean may be multiplied by.
    pub max_slowdown: Option<f64>,
    /// The most that its calls may be multiplied by. A new command is taken to have had one.
    pub max_calls: Option<f64>,
    /// By how many points the percentage of its calls that fail may rise.
    pub max_errors: Option<f64>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Amount {
    Nanoseconds(f64),
    /// Of all the time before.
    Percent(f64),
}

impl Gate {
    pub fn is_open(self) -> bool {
        self == Self::default()
    }

    /// What is over a threshold in a change, if anything.
    fn breach(self, change: &Change<'_>, baseline: Baseline) -> Option<String> {
        let [before, after] = change.stats();
        let most_ns = self.threshold.map(|amount| match amount {
            Amount::Nanoseconds(ns) => ns,
            Amount::Percent(percent) => baseline.total_ns * percent / 100.0,
        });
        let [old, new] = [before, after].map(|stats| stats.map_or(0, |stats| stats.calls));
        let expected = if old == 0 {
            1.0
        } else {
            old as f64 * change.factor
        };
        let [old_errors, new_errors] =
            [before, after].map(|stats| stats.map_or(0, |stats| stats.errors()));
        let failing = |errors: u64, calls: u64| 100.0 * errors as f64 / calls.max(1) as f64;
        if let Some(most) = self.max_calls.filter(|most| new as f64 > most * expected) {
            let earlier = if old == 0 {
                "is new".into()
            } else {
                format!("ran {} before", count(old))
            };
            Some(format!(
                "ran {} times and {earlier}, over the --max-calls of {most}×",
                count(new)
            ))
        } else if let Some(most) = (self.max_errors)
            .filter(|most| failing(new_errors, new) - failing(old_errors, old) > *most)
        {
            let [old, new] = [(old_errors, old), (new_errors, new)]
                .map(|(errors, calls)| percent(errors.into(), calls.into()));
            Some(format!(
                "fails in {new} of its calls, up from {old}, over the --max-errors of {most}%"
            ))
        } else if let Some(most) = most_ns.filter(|most| change.added_ns() > *most) {
            Some(format!(
                "added {}, over the --threshold of {}",
                duration(change.added_ns()),
                duration(most)
            ))
        } else {
            let (most, slowdown) = self
                .max_slowdown
                .zip(change.slowdown())
                .filter(|(most, slowdown)| slowdown > most)?;
            Some(format!(
                "takes {slowdown:.2}× as long, over the --max-slowdown of {most}×"
            ))
        }
    }

    /// Marks the changes that are over a threshold, and adds a message for each.
    pub(super) fn judge<'a>(
        self,
        diff: &mut Diff<'a>,
        query: &Query,
        evidence: &Evidence<'a, '_>,
    ) -> anyhow::Result<()> {
        if self.is_open() {
            return Ok(());
        }
        // A gate must not open because the backends did not report.
        for (name, side) in ["before", "after"].into_iter().zip(diff.sides) {
            if side.totals.calls == 0 {
                bail!("there are no events {name}, so a threshold cannot be judged");
            }
        }
        if !(diff.sides[1].groups.list.iter()).any(|group| query.filter.admits_group(group)) {
            bail!("no command matches the filters after, so a threshold cannot be judged");
        }
        for change in &mut diff.changes {
            let Some(mut what) = self.breach(change, diff.baseline) else {
                continue;
            };
            change.breach = true;
            let (row, labels) = (change.row(), change.row().labels().words());
            match labels.is_empty() {
                true => what.extend(
                    evidence
                        .source_of_calls(change)
                        .map(|source| format!("; {source}")),
                ),
                false => what += &format!("; {labels}"),
            }
            let fingerprint = Fingerprint(row.command().id.fingerprint);
            (diff.breaches).push(format!(
                "{fingerprint} {what}: {}",
                statement::short(&row.command().text)
            ));
        }
        self.compare_unscaled(diff, query);
        Ok(())
    }

    /// Scaling can hide more calls of one command, and blame the others when it makes fewer.
    fn compare_unscaled(self, diff: &mut Diff<'_>, query: &Query) {
        if diff.scale == Scale::None {
            return;
        }
        let unscaled = Baseline::of(diff.sides, Scale::None);
        let groups = diff.sides.each_ref().map(|side| &side.groups.list[..]);
        let changes = change::between(groups, unscaled, &query.filter, &query.by);
        let over = changes
            .iter()
            .filter(|change| self.breach(change, unscaled).is_some());
        let verdict = match (over.count(), diff.breaches.is_empty()) {
            (0, false) => "no command would be over a threshold".into(),
            (over @ 1.., true) => format!(
                "{} would be over a threshold",
                crate::model::human::plural(over as u64, "command")
            ),
            _ => return,
        };
        let factor = diff.baseline.factor;
        let message = format!(
            "scaling the figures before by {factor:.2}× changes the verdict: with --scale none, {verdict}; \
             use that for two runs of the same work"
        );
        diff.warnings.add("scale", message);
    }
}
