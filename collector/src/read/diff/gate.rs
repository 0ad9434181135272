//! The thresholds that make a diff fail.

use anyhow::bail;

use super::Diff;
use crate::read::labels::Member;
use crate::read::print::human::duration;
use crate::read::print::value::Fingerprint;
use crate::read::rows::Filter;
use crate::units;

#[derive(Debug, clap::Args)]
#[group(id = "gate")]
pub struct Flags {
    /// Exit 1 if a command added more time than this: 500ms, or 10% of all the time before
    #[arg(long, value_name = "AMOUNT", value_parser = amount)]
    threshold: Option<Amount>,
    /// Exit 1 if a command's mean grew to more than this multiple, as in 2x; see --min-calls
    #[arg(long, value_name = "FACTOR", value_parser = factor)]
    max_slowdown: Option<f64>,
}

#[derive(Clone, Copy, Debug)]
enum Amount {
    Nanoseconds(f64),
    Percent(f64),
}

fn number(text: &str, least: f64) -> Option<f64> {
    (text.trim().parse().ok()).filter(|it: &f64| it.is_finite() && *it >= least)
}

fn amount(text: &str) -> Result<Amount, &'static str> {
    let amount = match text.strip_suffix('%') {
        Some(percent) => number(percent, 0.0).map(Amount::Percent),
        None => {
            (units::parse_duration(text).ok()).map(|it| Amount::Nanoseconds(it.as_nanos() as f64))
        }
    };
    amount.ok_or("write a duration or a share, as in 500ms or 10%")
}

fn factor(text: &str) -> Result<f64, &'static str> {
    number(text.trim_end_matches(['x', '×']), 1.0).ok_or("write a factor from 1 up, as in 1.5x")
}

impl Flags {
    /// Marks the changes that are over a threshold, and returns a message for each.
    pub(super) fn judge(
        &self,
        diff: &mut Diff<'_>,
        filter: &Filter,
    ) -> anyhow::Result<Vec<String>> {
        let gated = self.threshold.is_some() || self.max_slowdown.is_some();
        for (side, total) in ["before", "after"].into_iter().zip(diff.totals) {
            // A gate must not open because the backends did not report.
            if gated && total.calls == 0 {
                bail!("there are no events {side}, so a threshold cannot be judged");
            }
        }
        let admitted = |it: Member<'_>| filter.admits_group(it.group);
        if gated && !diff.sides[1].members().any(admitted) {
            bail!("no command matches the filters after, so a threshold cannot be judged");
        }
        let most_ns = self.threshold.map(|amount| match amount {
            Amount::Nanoseconds(ns) => ns,
            Amount::Percent(percent) => diff.baseline.total_ns * percent / 100.0,
        });
        let mut messages = Vec::new();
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
            let row = change.row();
            let start = &row.command[..row.command.floor_char_boundary(60)];
            let dots = if start == row.command { "" } else { "…" };
            messages.push(format!(
                "{} {what}: {start}{dots}",
                Fingerprint(row.key.fingerprint)
            ));
        }
        Ok(messages)
    }
}
