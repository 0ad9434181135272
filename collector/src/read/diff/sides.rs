//! The two things to compare.

use std::collections::HashMap;
use std::path::PathBuf;
use std::slice;

use anyhow::bail;
use cmdstat_protocol::snapshot::{Group, Histogram, Snapshot, Stats};

use super::Scale;
use crate::aggregate::GroupKey;
use crate::history::read::{History, Range};
use crate::read::fleet;
use crate::read::print::human;
use crate::read::reading::Reading;
use crate::read::scope::{Source, same_statistics, words};
use crate::read::when::{When, WindowFlags};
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
    #[arg(long, value_name = "TIME", value_parser = When::parse)]
    before_since: Option<When>,
    /// Its end [default: the start of the later period]
    #[arg(long, value_name = "TIME", value_parser = When::parse)]
    before_until: Option<When>,
    #[command(flatten)]
    fleet: fleet::Flags,
}

impl Flags {
    /// Before and after, and the scale that suits them.
    pub(super) fn read(&self) -> anyhow::Result<([Reading; 2], Scale)> {
        if let Some(fleet) = self.fleet.open()? {
            return Ok((self.windows(|it| fleet.window(it))?, Scale::Time));
        }
        let Some(path) = &self.before else {
            let reading = Reading::take(self.source.dir.for_reader())?;
            let history = History::open(&reading.dir, &reading.snapshot)?;
            return Ok((
                self.windows(|it| reading.window(&history, it))?,
                Scale::Time,
            ));
        };
        let before = Reading::of_files(slice::from_ref(path))?;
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
        subtract(&mut after.snapshot, &before.snapshot);
        Ok(([before, after], Scale::Time))
    }

    fn windows(
        &self,
        read: impl Fn(Range) -> anyhow::Result<Reading>,
    ) -> anyhow::Result<[Reading; 2]> {
        let now_ns = Now::read().wall;
        let mut range = self.source.window.range(now_ns)?.unwrap_or(Range::since(0));
        if self.source.window.since.is_none() {
            range.since_ns = range.until_ns.min(now_ns).saturating_sub(USUAL_LENGTH);
        }
        let after = read(range)?;
        let later = after.covered();
        if later.len_ns() == 0 {
            let edge = if range.until_ns <= later.since_ns {
                "begins"
            } else {
                "ends"
            };
            bail!(
                "history has nothing of that time: it {edge} at {}",
                human::time(later.since_ns)
            );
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
        let before = read(range)?;
        let earlier = before.covered();
        if earlier.len_ns() == 0 {
            bail!(
                "history has nothing to compare with before {}: choose a later --since, \
                 or another --before-since",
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
fn subtract(later: &mut Snapshot, earlier: &Snapshot) {
    let mut known: HashMap<GroupKey, &Group> =
        (earlier.groups.iter().map(|it| (GroupKey::of(it), it))).collect();
    for group in &mut later.groups {
        let key = GroupKey::of(group);
        // One that was evicted and came back has started again.
        let carries_on = |old: &&Group| {
            group.stats.first_seen_ns <= old.stats.first_seen_ns
                && group.stats.calls >= old.stats.calls
        };
        if let Some(old) = known.get(&key).copied().filter(carries_on) {
            take(&mut group.stats, &old.stats);
            known.remove(&key);
        }
    }
    later.groups.retain(|it| it.stats.calls > 0);
    take(&mut later.other, &earlier.other);
    take(&mut later.other_nested, &earlier.other_nested);
    for evicted in known.values() {
        match evicted.nested {
            true => take(&mut later.other_nested, &evicted.stats),
            false => take(&mut later.other, &evicted.stats),
        }
    }

    let (ledger, old) = (&mut later.ledger, &earlier.ledger);
    let (collector, was) = (&mut later.collector, &earlier.collector);
    for (figure, part) in [
        (&mut ledger.total.sent, old.total.sent),
        (&mut ledger.total.counted, old.total.counted),
        (
            &mut ledger.total.dropped_by_client,
            old.total.dropped_by_client,
        ),
        (&mut ledger.vanished, old.vanished),
        (&mut collector.down_ns, was.down_ns),
    ] {
        *figure = figure.saturating_sub(part);
    }
    (collector.since_ns, collector.resets) = (was.taken_ns, 0);
}

/// Subtracts the figures that a diff uses. The least and the most stay, as bounds.
fn take(stats: &mut Stats, part: &Stats) {
    stats.calls = stats.calls.saturating_sub(part.calls);
    stats.errors = stats.errors.saturating_sub(part.errors);
    stats.rows = stats.rows.saturating_sub(part.rows);
    stats.total_ns = stats.total_ns.saturating_sub(part.total_ns);
    let (first, counts) = stats.histogram.to_counts();
    let mut counts = counts.to_vec();
    for bucket in part.histogram.buckets() {
        let place = usize::try_from(bucket.index - first).ok();
        if let Some(count) = place.and_then(|at| counts.get_mut(at)) {
            *count = count.saturating_sub(bucket.count);
        }
    }
    stats.histogram = Histogram::from_counts(first, counts).unwrap_or_default();
}
