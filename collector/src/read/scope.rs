//! Readings of something other than the whole statistics: a window of history, or saved snapshots.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, bail};
use cmdstat_protocol::snapshot::Snapshot;
use serde::Serialize;

use super::fleet::{Fleet, Host, Hosts};
use super::labels::Member;
use super::print::human::{self, plural};
use super::print::value::Time;
use super::reading::Reading;
use super::warnings::Warnings;
use super::when::{When, WindowFlags};
use crate::dir::{Dir, DirFlag};
use crate::history::Tally;
use crate::history::read::{History, Range, Window};
use crate::sys::clock::{Now, SECOND};
use crate::{literals, notices};

/// What the snapshot in a [`Reading`] is of.
#[derive(Clone, Debug, Default)]
pub enum Scope {
    /// The statistics since they began.
    #[default]
    Whole,
    Window {
        asked: Range,
        covered: Range,
        tally: Tally,
        /// Why the collector cannot store periods.
        error: Option<String>,
        /// Whose figures these are, if they are a fleet's.
        hosts: Option<Hosts>,
    },
    Files {
        merged: Vec<PathBuf>,
        /// Each holds nothing that one of the others does not.
        skipped: Vec<PathBuf>,
    },
}

/// The `window` object in JSON.
#[derive(Serialize)]
pub struct Bounds {
    since: Time,
    until: Time,
    asked_since: Option<Time>,
    asked_until: Option<Time>,
    unrecorded: u64,
    folded: u64,
    #[serde(skip_serializing_if = "Option::is_none")]
    hosts: Option<Vec<Host>>,
}

/// The flags that say which statistics to read.
#[derive(Debug, Default, clap::Args)]
pub struct Source {
    #[command(flatten)]
    pub dir: DirFlag,
    #[command(flatten)]
    pub window: WindowFlags,
}

impl Source {
    pub fn read(&self) -> anyhow::Result<Reading> {
        let range = self.window.range(Now::read().wall)?;
        let reading = Reading::take(self.dir.for_reader())?;
        match range {
            Some(range) => reading.window(&History::open(&reading.dir, &reading.snapshot)?, range),
            None => Ok(reading),
        }
    }

    /// The same, unless a fleet or saved snapshots are named instead.
    pub fn read_or(&self, fleet: Option<Fleet>, files: &[PathBuf]) -> anyhow::Result<Reading> {
        match fleet {
            Some(fleet) => {
                let range = self.window.range(Now::read().wall)?;
                fleet.window(range.unwrap_or(Range::since(0)))
            }
            None if files.is_empty() => self.read(),
            None => Reading::of_files(files),
        }
    }
}

impl Reading {
    /// A reading of one window of this collector's history.
    pub fn window(&self, history: &History, asked: Range) -> anyhow::Result<Self> {
        let Window {
            mut snapshot,
            covered,
            tally,
        } = history.window(asked)?;
        if !self.snapshot.collector.keep_literals {
            literals::strip_snapshot(&mut snapshot);
        }
        let scope = Scope::Window {
            asked,
            covered,
            tally,
            error: history.write_error().map(String::from),
            hosts: None,
        };
        let mut reading = self.with(snapshot, scope);
        reading.history_damage = history.damage().into();
        Ok(reading)
    }

    /// Saved snapshots, added up. A collector's directory stands for its snapshot.
    pub fn of_files(paths: &[PathBuf]) -> anyhow::Result<Self> {
        let (mut found, mut skipped) = (Vec::<(PathBuf, Snapshot)>::new(), Vec::new());
        for path in paths {
            let mut new = (path.clone(), open(path)?);
            let Some(known) = found.iter_mut().find(|it| same_statistics(&it.1, &new.1)) else {
                found.push(new);
                continue;
            };
            if new.1.collector.serial > known.1.collector.serial {
                std::mem::swap(known, &mut new);
            }
            skipped.push(new.0);
        }
        let (merged, snapshots): (Vec<_>, Vec<_>) = found.into_iter().unzip();
        let sum = snapshots.into_iter().reduce(add).unwrap_or_default();
        Ok(Self::saved(sum, Scope::Files { merged, skipped }))
    }

    /// The groups, with their hosts.
    pub fn members(&self) -> impl Iterator<Item = Member<'_>> {
        let hosts = match &self.scope {
            Scope::Window {
                hosts: Some(hosts), ..
            } => &hosts.of_groups[..],
            _ => &[],
        };
        let member = move |(at, group)| Member {
            group,
            host: hosts.get(at).map_or("", |host: &Arc<str>| host),
        };
        self.snapshot.groups.iter().enumerate().map(member)
    }

    /// The time that the figures are of.
    pub fn covered(&self) -> Range {
        let collector = &self.snapshot.collector;
        let until_ns = match self.scope {
            Scope::Window { covered, .. } => return covered,
            Scope::Whole if self.is_current() => self.now.wall,
            _ => collector.taken_ns,
        };
        Range {
            since_ns: collector.since_ns,
            until_ns,
        }
    }

    /// The same in words, as in "since …".
    pub fn period(&self) -> String {
        let since = human::time(self.snapshot.collector.since_ns);
        match &self.scope {
            Scope::Whole if self.snapshot.collector.resets > 0 => {
                format!("since the reset at {since}")
            }
            Scope::Whole => format!("since {since}"),
            Scope::Files { merged, .. } if merged.len() > 1 => {
                format!("in {} snapshots {}", merged.len(), words(self.covered()))
            }
            Scope::Window {
                hosts: Some(hosts), ..
            } => format!("{} {}", hosts.words(), words(self.covered())),
            _ => words(self.covered()),
        }
    }

    pub fn bounds(&self) -> Option<Bounds> {
        let Scope::Window {
            asked,
            covered,
            tally,
            ref hosts,
            ..
        } = self.scope
        else {
            return None;
        };
        Some(Bounds {
            since: Time(covered.since_ns),
            until: Time(covered.until_ns),
            asked_since: (asked.since_ns > 0).then_some(Time(asked.since_ns)),
            asked_until: (asked.until_ns < u64::MAX).then_some(Time(asked.until_ns)),
            unrecorded: tally.unrecorded,
            folded: tally.folded,
            hosts: hosts.as_ref().map(|it| it.list.clone()),
        })
    }
}

/// As in "from 2030-01-02 14:05:00 to 14:20:00 UTC (15m 00s)".
pub fn words(range: Range) -> String {
    let (start, end) = (human::time(range.since_ns), human::time(range.until_ns));
    let length = human::age(range.len_ns());
    let parts = |time: &'_ str| time.splitn(3, ' ').map(String::from).collect::<Vec<_>>();
    match (&parts(&start)[..], &parts(&end)[..]) {
        ([day, from, zone], [end_day, to, end_zone]) if (day, zone) == (end_day, end_zone) => {
            format!("from {day} {from} to {to} {zone} ({length})")
        }
        _ => format!("from {start} to {end} ({length})"),
    }
}

/// Whether one of the two carries on from the other.
pub fn same_statistics(one: &Snapshot, other: &Snapshot) -> bool {
    one.collector.since_ns == other.collector.since_ns
}

fn open(path: &Path) -> anyhow::Result<Snapshot> {
    let is_time = |text: &str| When::parse(text).is_ok();
    if let Some(time) = path.to_str().filter(|it| !path.exists() && is_time(it)) {
        bail!("there is no snapshot {time}: for a window of history, write --since '{time}'");
    }
    match path.is_dir() {
        true => Ok(Reading::take(Dir(path.into()))?.snapshot),
        false => Snapshot::open(path).with_context(|| format!("cannot read {}", path.display())),
    }
}

/// The counts that the warnings of a snapshot are made from.
pub fn mishaps(snapshot: &mut Snapshot) -> [&mut u64; 16] {
    let (ledger, health) = (&mut snapshot.ledger, &mut snapshot.health);
    [
        &mut ledger.total.sent,
        &mut ledger.total.counted,
        &mut ledger.total.dropped_by_client,
        &mut ledger.vanished,
        &mut snapshot.collector.down_ns,
        &mut health.kernel_drops,
        &mut health.malformed,
        &mut health.unsupported,
        &mut health.unauthenticated,
        &mut health.stale,
        &mut health.incomplete,
        &mut health.evicted,
        &mut health.overflowed,
        &mut health.senders_evicted,
        &mut health.senders_evicted_closed,
        &mut health.backends_refused,
    ]
}

/// Rows are merged later, so the groups only need to be in one list.
fn add(mut sum: Snapshot, mut more: Snapshot) -> Snapshot {
    for (total, part) in mishaps(&mut sum).into_iter().zip(mishaps(&mut more)) {
        *total = total.saturating_add(*part);
    }
    for part in more.health.causes {
        let total = sum.health.cause(&part.counter, &part.name);
        (total.count, total.last_from) = (total.count.saturating_add(part.count), part.last_from);
    }
    sum.groups.extend(more.groups);
    sum.other.merge(&more.other);
    sum.other_nested.merge(&more.other_nested);
    let (ours, theirs) = (&mut sum.collector, more.collector);
    ours.since_ns = ours.since_ns.min(theirs.since_ns);
    ours.taken_ns = ours.taken_ns.max(theirs.taken_ns);
    sum
}

/// Why a window covers no time.
pub fn outside(asked: Range, covered: Range) -> String {
    let edge = match asked.until_ns <= covered.since_ns {
        true => "begins",
        false => "ends",
    };
    let time = human::time(covered.since_ns);
    format!("history has nothing of that time: it {edge} at {time}")
}

impl Warnings {
    /// Adds what only concerns a window, or saved snapshots.
    pub(super) fn of_scope(&mut self, reading: &Reading) {
        match &reading.scope {
            Scope::Whole => {}
            Scope::Window {
                asked,
                covered,
                tally,
                error,
                hosts,
            } => {
                self.of_bounds(*asked, *covered);
                self.of_tally(tally);
                if let Some(hosts) = hosts {
                    hosts.warn(self, asked.until_ns.min(reading.now.wall));
                }
                self.of_history_error(error.as_deref());
                for damage in &reading.history_damage {
                    self.add("history_damaged", damage.clone());
                }
                let lost = reading.snapshot.ledger.total.lost();
                let rest = "found lost in this period: `cmdstat status` shows where";
                self.count("lost", lost, "event", rest);
            }
            Scope::Files { skipped, .. } => {
                for path in skipped.iter().map(|it| it.display()) {
                    let why = "another file has the same collector's statistics, and all its \
                               events; `cmdstat diff` compares the two";
                    self.add("same_statistics", format!("{path} is left out: {why}"));
                }
            }
        }
        self.of_normalizers([&reading.snapshot]);
    }

    pub(super) fn of_normalizers<'a>(&mut self, snapshots: impl IntoIterator<Item = &'a Snapshot>) {
        let groups = snapshots.into_iter().flat_map(|it| &it.groups);
        let versions: BTreeSet<u16> = groups.map(|group| group.normalizer).collect();
        if versions.len() > 1 {
            let versions = plural(versions.len() as u64, "version");
            let rest = "of the grouping rules made these groups, so one command may show as two";
            self.add("normalizers", format!("{versions} {rest}"));
        }
    }

    fn of_bounds(&mut self, asked: Range, covered: Range) {
        let moved = |asked: u64, covered: u64| asked.abs_diff(covered) >= SECOND;
        let message = if covered.len_ns() == 0 {
            outside(asked, covered)
        } else if (asked.since_ns > 0 && moved(asked.since_ns, covered.since_ns))
            || (asked.until_ns < u64::MAX && moved(asked.until_ns, covered.until_ns))
        {
            let why = "the nearest to what was asked that history has in whole periods";
            format!("the figures are {}, {why}", words(covered))
        } else {
            return;
        };
        self.add("window", message);
    }

    fn of_tally(&mut self, tally: &Tally) {
        let rest = "counted but missing from history: \
                    the collector crashed, was behind or did not record, or a file was damaged";
        self.count("unrecorded", tally.unrecorded, "event", rest);
        let rest = "moved to `other` by history, for lack of room in a period: \
                    raise --max-commands or --max-memory, or try --fold-suffixes";
        self.count("folded", tally.folded, "event", rest);
    }

    fn of_history_error(&mut self, error: Option<&str>) {
        if let Some(error) = error {
            let rest = "its open period grows longer until that is mended";
            self.add(
                "history_error",
                format!("history is failing ({error}); {rest}"),
            );
        }
    }

    /// Adds what `status` tells of history and the other files, without reading them.
    pub fn of_history(&mut self, reading: &Reading) {
        let error = crate::history::read::write_error(&reading.dir);
        self.of_history_error(error.filter(|_| reading.is_current()).as_deref());
        for (time_ns, message) in notices::recent(&reading.dir) {
            self.add(
                "repaired",
                format!("at {}, {message}", human::time(time_ns)),
            );
        }
        if !reading.snapshot.collector.keep_literals && reading.dir.literals().exists() {
            self.add("literals_on_disk", literals::warning(&reading.dir));
        }
    }
}
