//! The two things to compare.

use std::collections::HashMap;
use std::path::PathBuf;
use std::slice;

use anyhow::bail;
use cmdstat_protocol::snapshot::{Group, Snapshot};

use super::Scale;
use crate::aggregate::GroupKey;
use crate::history::read::{History, Range};
use crate::read::fleet::Fleet;
use crate::read::print::human;
use crate::read::reading::Reading;
use crate::read::scope::{Source, mishaps, outside, same_statistics, words};
use crate::read::when::{When, WindowFlags};
use crate::read::{gain, usage};
use crate::sys::clock::{Now, SECOND};

const USUAL_LENGTH: u64 = 15 * 60 * SECOND;

#[derive(Debug, clap::Args)]
#[group(id = "sides")]
pub struct Flags {
    /// A saved snapshot, such as a copy of DIR/snapshot
    #[arg(conflicts_with_all = ["since", "until", "before_since", "before_until", "clickhouse"])]
    before: Option<PathBuf>,
    /// A later one [default: the collector's]
    after: Option<PathBuf>,
    #[command(flatten)]
    source: Source,
    /// The start of the period to compare with
    #[arg(long, value_name = "TIME", value_parser = When::parse, allow_hyphen_values = true)]
    before_since: Option<When>,
    /// Its end [default: the start of the later period]
    #[arg(long, value_name = "TIME", value_parser = When::parse, allow_hyphen_values = true)]
    before_until: Option<When>,
}

impl Flags {
    /// Whether any time was typed.
    pub(super) fn has_bounds(&self) -> bool {
        let WindowFlags { since, until } = &self.source.window;
        [since, until, &self.before_since, &self.before_until]
            .iter()
            .any(|it| it.is_some())
    }

    /// Before and after, and the scale that suits them.
    pub(super) fn read(&self, fleet: Option<Fleet>) -> anyhow::Result<([Reading; 2], Scale)> {
        if let Some(fleet) = fleet {
            let windows = self.windows(fleet.extent(), |it| fleet.window(it))?;
            return Ok((windows, Scale::Time));
        }
        let Some(path) = &self.before else {
            let reading = Reading::take(self.source.dir.for_reader())?;
            let history = History::open(&reading.dir, &reading.snapshot)?;
            let windows = self.windows(history.extent()?, |it| reading.window(&history, it))?;
            return Ok((windows, Scale::Time));
        };
        let mut before = Reading::of_files(slice::from_ref(path))?;
        let mut after = match &self.after {
            Some(path) => Reading::of_files(slice::from_ref(path))?,
            None => self.source.read()?,
        };
        if !same_statistics(&before.snapshot, &after.snapshot) {
            return Ok(([before, after], Scale::Calls));
        }
        if after.snapshot.collector.serial < before.snapshot.collector.serial {
            bail!(
                "{} is the later of two snapshots of one collector: name it last",
                path.display()
            );
        }
        subtract(&mut after.snapshot, &mut before.snapshot);
        if after.covered().len_ns() == 0 {
            bail!(
                "{} is compared with itself: name a later snapshot too",
                path.display()
            );
        }
        Ok(([before, after], Scale::Time))
    }

    /// `known` is the time that history reaches over.
    fn windows(
        &self,
        known: Range,
        read: impl Fn(Range) -> anyhow::Result<Reading>,
    ) -> anyhow::Result<[Reading; 2]> {
        let now_ns = Now::read().wall;
        let mut range = self.source.window.range(now_ns)?.unwrap_or(Range::since(0));
        if self.source.window.since.is_none() {
            let until_ns = range.until_ns.min(now_ns);
            let middle_ns = known.since_ns.midpoint(until_ns.min(known.until_ns));
            range.since_ns = until_ns.saturating_sub(USUAL_LENGTH).max(middle_ns);
        }
        let after = read(range)?;
        let later = after.covered();
        if later.len_ns() == 0 {
            bail!(outside(range, later));
        }

        let flags = WindowFlags {
            since: self.before_since.clone(),
            until: self.before_until.clone(),
        };
        let mut range = flags.range(now_ns)?.unwrap_or_default();
        if flags.until.is_none() {
            range.until_ns = later.since_ns;
        }
        if flags.since.is_none() {
            range.since_ns = range.until_ns.min(now_ns).saturating_sub(later.len_ns());
        }
        if range.len_ns() == 0 && flags.since.is_some() {
            let start = human::time(later.since_ns);
            bail!(usage(format!(
                "--before-since must be earlier than the later period, which starts at {start}"
            )));
        }
        let before = read(range)?;
        let earlier = before.covered();
        if earlier.len_ns() == 0 && flags.until.is_some() {
            bail!(outside(range, earlier));
        }
        if earlier.len_ns() == 0 {
            bail!(
                "history has nothing to compare with before {}: each side needs a period of its \
                 own, which is a minute by default; choose a later --since, or wait",
                human::time(range.until_ns.min(now_ns))
            );
        }
        if earlier.until_ns > later.since_ns && later.until_ns > earlier.since_ns {
            bail!(
                "the two windows overlap: in whole periods of history, they are {} and {}",
                words(earlier),
                words(later)
            );
        }
        Ok([before, after])
    }
}

/// Leaves what `later` has added to `earlier`, an older snapshot of the same statistics.
fn subtract(later: &mut Snapshot, earlier: &mut Snapshot) {
    for (figure, part) in mishaps(later).into_iter().zip(mishaps(earlier)) {
        *figure = figure.saturating_sub(*part);
    }
    for part in &earlier.health.causes {
        let cause = later.health.cause(&part.counter, &part.name);
        cause.count = cause.count.saturating_sub(part.count);
    }
    let mut known: HashMap<GroupKey, &Group> =
        (earlier.groups.iter().map(|it| (GroupKey::of(it), it))).collect();
    for group in &mut later.groups {
        let key = GroupKey::of(group);
        let carries_on = |old: &&&Group| gain::carries_on(&group.stats, &old.stats);
        if let Some(old) = known.get(&key).filter(carries_on) {
            group.stats = gain::less(&group.stats, &old.stats);
            known.remove(&key);
        }
    }
    later.groups.retain(|it| it.stats.calls > 0);
    // The groups that are left have been evicted since.
    let mut other = [earlier.other.clone(), earlier.other_nested.clone()];
    for evicted in known.values() {
        other[usize::from(evicted.nested)].merge(&evicted.stats);
    }
    later.other = gain::less(&later.other, &other[0]);
    later.other_nested = gain::less(&later.other_nested, &other[1]);
    (later.collector.since_ns, later.collector.resets) = (earlier.collector.taken_ns, 0);
}
