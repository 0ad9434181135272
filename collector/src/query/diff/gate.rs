//! The thresholds that make a diff fail.

use anyhow::bail;

use super::Diff;
use crate::model::human::duration;
use crate::model::value::Fingerprint;
use crate::query::Filter;

#[derive(Clone, Copy, Debug)]
pub struct Gate {
    /// The most time that a command may add.
    pub threshold: Option<Amount>,
    /// The most that its mean may be multiplied by.
    pub max_slowdown: Option<f64>,
}

#[derive(Clone, Copy, Debug)]
pub enum Amount {
    Nanoseconds(f64),
    /// Of all the time before.
    Percent(f64),
}

impl Gate {
    /// Marks the changes that are over a threshold, and adds a message for each.
    pub fn judge(self, diff: &mut Diff<'_>, filter: &Filter) -> anyhow::Result<()> {
        if self.threshold.is_none() && self.max_slowdown.is_none() {
            return Ok(());
        }
        // A gate must not open because the backends did not report.
        for (name, side) in ["before", "after"].into_iter().zip(diff.sides) {
            if side.totals.calls == 0 {
                bail!("there are no events {name}, so a threshold cannot be judged");
            }
        }
        if !(diff.sides[1].groups.list.iter()).any(|group| filter.admits_group(group)) {
            bail!("no command matches the filters after, so a threshold cannot be judged");
        }
        let most_ns = self.threshold.map(|amount| match amount {
            Amount::Nanoseconds(ns) => ns,
            Amount::Percent(percent) => diff.baseline.total_ns * percent / 100.0,
        });
        for change in &mut diff.changes {
            let what = match (most_ns, self.max_slowdown.zip(change.slowdown())) {
                (Some(most), _) if change.added_ns() > most => {
                    let (added, most) = (duration(change.added_ns()), duration(most));
                    format!("added {added}, over the --threshold of {most}")
                }
                (_, Some((most, slowdown))) if slowdown > most => {
                    format!("takes {slowdown:.2}× as long, over the --max-slowdown of {most}×")
                }
                _ => continue,
            };
            change.breach = true;
            let command = change.row().command();
            let start = &command.text[..command.text.floor_char_boundary(60)];
            let dots = if *start == *command.text { "" } else { "…" };
            let fingerprint = Fingerprint(command.id.fingerprint);
            (diff.breaches).push(format!("{fingerprint} {what}: {start}{dots}"));
        }
        Ok(())
    }
}
