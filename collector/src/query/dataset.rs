//! The figures that a query reads, from whichever source.

use std::borrow::Cow;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use anyhow::{Context, bail};
use serde::Serialize;

use super::collector::Origin;
use super::{CollectorState, Condition, When};
use crate::model::value::Time;
use crate::model::{
    Dimension, DimensionSet, Gaps, Group, Groups, Range, Stats, Status, Totals, human,
};
use crate::store::clickhouse::{Fleet, Host, Hosts};
use crate::store::dir::Dir;
use crate::store::history::History;
use crate::store::snapshot::{Part, Snapshot};
use crate::sys::clock::Now;

/// What a dataset is of.
pub enum Scope {
    /// A collector's statistics since they began.
    Whole,
    /// A window of a collector's history.
    History {
        asked: Range,
        /// Why the collector cannot store periods.
        error: Option<String>,
        /// What is wrong with the files that could still be read.
        damage: Vec<String>,
    },
    Fleet {
        asked: Range,
        hosts: Hosts,
        fleet: Rc<Fleet>,
    },
    Files {
        merged: usize,
        /// Each holds nothing that one of the others does not.
        skipped: Vec<PathBuf>,
    },
}

pub struct Dataset {
    /// None is split: each part stands by itself.
    pub groups: Groups,
    /// Of `groups`.
    pub totals: Totals,
    /// The time that the figures are of.
    pub covered: Range,
    /// The part of that time in which no collector ran.
    pub down_ns: u64,
    pub gaps: Gaps,
    pub scope: Scope,
    /// A fleet has none.
    pub collector: Option<CollectorState>,
    /// When it was read, on the wall clock.
    pub now_ns: u64,
}

/// The `window` object in JSON.
#[derive(Serialize)]
pub(super) struct Bounds<'a> {
    since: Time,
    until: Time,
    asked_since: Option<Time>,
    asked_until: Option<Time>,
    unrecorded: u64,
    folded: u64,
    #[serde(skip_serializing_if = "Option::is_none")]
    hosts: Option<&'a [Host]>,
}

impl Dataset {
    pub fn whole(dir: &Dir) -> anyhow::Result<Self> {
        let (collector, groups) = CollectorState::read(dir, Part::Everything)?;
        Ok(Self::of_snapshot(collector, groups, Scope::Whole))
    }

    fn of_snapshot(state: CollectorState, mut groups: Groups, scope: Scope) -> Self {
        groups.flatten();
        let collector = &state.status.collector;
        let until_ns = match state.is_current() {
            true => state.now.wall,
            false => collector.taken_ns,
        };
        Self {
            totals: groups.totals(),
            groups,
            covered: Range {
                since_ns: collector.since_ns,
                until_ns,
            },
            down_ns: collector.down_ns,
            gaps: Gaps {
                lost: state.status.ledger.total.lost(),
                ..Gaps::default()
            },
            scope,
            now_ns: state.now.wall,
            collector: Some(state),
        }
    }

    pub(super) fn window(
        collector: CollectorState,
        history: &History,
        asked: Range,
    ) -> anyhow::Result<Self> {
        let mut window = history.window(asked)?;
        if !collector.status.collector.keep_literals {
            window.groups.drop_literals();
        }
        let scope = Scope::History {
            asked,
            error: history.write_error().map(String::from),
            damage: history.damage().into(),
        };
        Ok(Self {
            covered: window.covered,
            down_ns: window.down_ns,
            gaps: window.gaps,
            ..Self::of_snapshot(collector, window.groups, scope)
        })
    }

    pub(super) fn of_fleet(
        fleet: &Rc<Fleet>,
        asked: Range,
        by: &DimensionSet,
    ) -> anyhow::Result<Self> {
        let (window, hosts) = fleet.window(asked, by.contains(Dimension::Host))?;
        Ok(Self {
            totals: window.groups.totals(),
            groups: window.groups,
            covered: window.covered,
            down_ns: window.down_ns,
            gaps: window.gaps,
            scope: Scope::Fleet {
                asked,
                hosts,
                fleet: Rc::clone(fleet),
            },
            collector: None,
            now_ns: Now::read().wall,
        })
    }

    pub(super) fn of_files(paths: &[PathBuf]) -> anyhow::Result<Self> {
        let (mut found, mut skipped) = (Vec::<(PathBuf, Snapshot)>::new(), Vec::new());
        for path in paths {
            let mut new = (path.clone(), open(path)?);
            let is_same =
                |(_, known): &&mut (_, Snapshot)| known.status.has_same_statistics(&new.1.status);
            let Some(known) = found.iter_mut().find(is_same) else {
                found.push(new);
                continue;
            };
            if new.1.status.collector.serial > known.1.status.collector.serial {
                std::mem::swap(known, &mut new);
            }
            skipped.push(new.0);
        }
        let merged = found.len();
        let add = |mut sum: Snapshot, more: Snapshot| {
            sum.status.add(&more.status);
            sum.groups.append(more.groups);
            sum
        };
        let snapshots = found.into_iter().map(|(_, snapshot)| snapshot);
        let Snapshot { status, groups } = snapshots.reduce(add).unwrap_or_default();
        let scope = Scope::Files { merged, skipped };
        Ok(Self::of_snapshot(
            CollectorState::saved(status),
            groups,
            scope,
        ))
    }

    /// What this snapshot has added to `earlier`, an older one of the same statistics.
    pub(super) fn since(self, earlier: &Self) -> Self {
        let (Some(mut state), Some(before)) = (self.collector, &earlier.collector) else {
            unreachable!("a snapshot has its collector");
        };
        state.status.subtract(&before.status);
        Self::of_snapshot(state, self.groups.since(&earlier.groups), self.scope)
    }

    /// Whether the figures are of logs, whose only samples are long waits for locks.
    pub fn is_imported(&self) -> bool {
        (self.collector.as_ref()).is_some_and(|state| state.status.collector.imported)
    }

    /// Whether a command's time is better placed by its samples than by the ends of its runs.
    pub fn has_long_runs(&self, stats: &Stats) -> bool {
        stats.has_long_runs() && !self.is_imported()
    }

    /// The collector whose directory the figures are from.
    pub fn live_source(&self) -> Option<&CollectorState> {
        (self.collector.as_ref()).filter(|state| state.condition != Condition::Saved)
    }

    /// Its collector. For a fleet, which has none, one that knows only the period and its ledger.
    pub fn collector_or_summary(&self) -> Cow<'_, CollectorState> {
        self.collector
            .as_ref()
            .map(Cow::Borrowed)
            .unwrap_or_else(|| {
                let mut status = Status::default();
                let (collector, ledger) = (&mut status.collector, &mut status.ledger.total);
                (collector.since_ns, collector.taken_ns) =
                    (self.covered.since_ns, self.covered.until_ns);
                ledger.counted = self.totals.calls.saturating_add(self.gaps.unrecorded);
                ledger.sent = ledger.counted.saturating_add(self.gaps.lost);
                let keys = self.groups.list.iter().map(Group::labels_key);
                status.groups = ahash::AHashSet::from_iter(keys).len() as u64;
                Cow::Owned(CollectorState::saved(status))
            })
    }

    /// The time that the figures are of, in words, as in "since …".
    pub fn period(&self) -> String {
        let (since, range) = (
            human::time(self.covered.since_ns),
            human::range(self.covered),
        );
        let was_reset = |state: &CollectorState| state.status.collector.resets > 0;
        match &self.scope {
            Scope::History { asked, .. } | Scope::Fleet { asked, .. }
                if self.covered.len_ns() == 0 =>
            {
                match (asked.since_ns, asked.until_ns) {
                    (0, until_ns) => format!("before {}", human::time(until_ns.min(self.now_ns))),
                    (since_ns, u64::MAX) => format!("since {}", human::time(since_ns)),
                    _ => human::range(*asked),
                }
            }
            Scope::Whole if self.is_imported() => range,
            Scope::Whole if self.collector.as_ref().is_some_and(was_reset) => {
                format!("since the reset at {since}")
            }
            Scope::Whole => format!("since {since}"),
            Scope::Files { merged, .. } if *merged > 1 => format!("in {merged} snapshots {range}"),
            Scope::Fleet { hosts, .. } => match &hosts.list[..] {
                [only] => format!("on {} {range}", only.host),
                all => format!("on {} {range}", human::plural(all.len() as u64, "host")),
            },
            _ => range,
        }
    }

    pub(super) fn origin(&self) -> Origin {
        let mut origin = self.collector_or_summary().origin();
        origin.since = Time(self.covered.since_ns);
        match self.scope {
            Scope::History { .. } => origin.source = "history",
            Scope::Files { .. } => origin.source = "files",
            Scope::Fleet { .. } => origin.source = "clickhouse",
            Scope::Whole => {}
        }
        origin
    }

    pub(super) fn bounds(&self) -> Option<Bounds<'_>> {
        let (asked, hosts) = match &self.scope {
            Scope::History { asked, .. } => (asked, None),
            Scope::Fleet { asked, hosts, .. } => (asked, Some(&hosts.list[..])),
            Scope::Whole | Scope::Files { .. } => return None,
        };
        Some(Bounds {
            since: Time(self.covered.since_ns),
            until: Time(self.covered.until_ns),
            asked_since: (asked.since_ns > 0).then_some(Time(asked.since_ns)),
            asked_until: (asked.until_ns < u64::MAX).then_some(Time(asked.until_ns)),
            unrecorded: self.gaps.unrecorded,
            folded: self.gaps.folded,
            hosts,
        })
    }
}

fn open(path: &Path) -> anyhow::Result<Snapshot> {
    let is_time = |text: &&str| !path.exists() && When::parse(text).is_ok();
    if let Some(time) = path.to_str().filter(is_time) {
        bail!("there is no snapshot {time}: for a window of history, write --since '{time}'");
    }
    if path.is_dir() {
        let (state, groups) = CollectorState::read(&Dir(path.into()), Part::Everything)?;
        let status = state.status;
        return Ok(Snapshot { status, groups });
    }
    Snapshot::open(path, Part::Everything)
        .with_context(|| format!("cannot read {}", path.display()))
}
