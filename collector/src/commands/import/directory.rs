//! The directory that an import fills: a history, and a snapshot that is its sum.

use anyhow::{Context, ensure};
use serde::{Deserialize, Serialize};

use crate::daemon::aggregate::Settings;
use crate::daemon::replay::Replay;
use crate::logs::Summary;
use crate::logs::marks::Marks;
use crate::model::{Range, Status};
use crate::store::dir::{Dir, Liveness};
use crate::store::history::write::Archive;
use crate::store::history::{self, Watermark};
use crate::store::snapshot::{Part, Snapshot};
use crate::store::{Lock, Store};

const FILE_MODE: u32 = 0o640;

/// What one import leaves for the next.
#[derive(Default, Serialize, Deserialize)]
pub struct State {
    pub marks: Marks,
    /// What the logs lack.
    pub notes: Vec<String>,
}

pub struct Directory {
    store: Store,
    _lock: Lock,
    settings: Settings,
    pub state: State,
    /// Of the entries of this import.
    range: Option<Range>,
    /// The status that the last import wrote.
    before: Status,
}

impl Directory {
    /// With no `period_ns`, it gets only a snapshot.
    pub fn open(
        dir: &Dir,
        settings: Settings,
        period_ns: Option<u64>,
    ) -> anyhow::Result<(Self, Option<Archive>)> {
        let path = dir.path().display();
        let is_live = dir
            .lock_state()
            .is_ok_and(|lock| lock.liveness != Liveness::Down);
        ensure!(
            !is_live,
            "a collector is live on {path}, and import never writes there: choose another --dir, or report to that collector with --follow"
        );
        let before = Snapshot::open(&dir.snapshot(), Part::Status).map(|snapshot| snapshot.status);
        let is_of_collector =
            format!("{path} holds a collector's statistics: choose another --dir");
        ensure!(
            before
                .as_ref()
                .map_or(!dir.checkpoint().exists(), |status| status
                    .collector
                    .imported),
            is_of_collector
        );
        let (lock, store) = (
            Lock::take(dir, FILE_MODE)?,
            Store::in_dir(dir.clone(), FILE_MODE),
        );
        store.sweep();
        let open = |period_ns| {
            let (detail_ns, max_age_ns, max_bytes, limits) =
                (u64::MAX, u64::MAX, u64::MAX, settings.limits);
            Archive::open(
                &store,
                history::Settings {
                    period_ns,
                    detail_ns,
                    max_age_ns,
                    max_bytes,
                    limits,
                },
            )
        };
        let (archive, state) = period_ns.map(open).transpose()?.unzip();
        let state = state.flatten();
        ensure!(
            state.is_some() || !archive.as_ref().is_some_and(Archive::has_periods),
            is_of_collector
        );
        let state = state.map(|json| serde_json::from_str(&json)).transpose();
        let directory = Self {
            state: state
                .with_context(|| format!("cannot tell what has been imported into {path}"))?
                .unwrap_or_default(),
            store,
            _lock: lock,
            settings,
            range: None,
            before: before.unwrap_or_default(),
        };
        Ok((directory, archive))
    }

    /// Takes note of a log that has been read.
    pub fn note(&mut self, summary: &Summary) {
        let ranges = self.range.into_iter().chain(summary.range);
        self.range = ranges.reduce(|a, b| Range {
            since_ns: a.since_ns.min(b.since_ns),
            until_ns: a.until_ns.max(b.until_ns),
        });
        for note in summary.limits().into_iter().filter(|_| summary.calls > 0) {
            // Notes of one kind differ only in a figure after their first comma.
            let is_known = |known: &String| known.split(',').next() == note.split(',').next();
            if !self.state.notes.iter().any(is_known) {
                self.state.notes.push(note);
            }
        }
    }

    /// Unless the directory `is_kept`, it does not wait for the disk.
    pub fn save(&self, replay: Replay, is_kept: bool) -> anyhow::Result<()> {
        let (mut archive, sum) = replay.finish()?;
        let summed = archive.as_mut().map(Archive::sum_up).transpose()?;
        let (table, range) = summed.unwrap_or((sum, self.range.unwrap_or_default()));
        let mut status = Status::default();
        let groups = table.into_groups();
        let (collector, ledger) = (&mut status.collector, &mut status.ledger.total);
        (ledger.sent, ledger.counted) = (groups.totals().calls, groups.totals().calls);
        (collector.imported, collector.stopped, collector.serial) =
            (true, true, self.before.collector.serial + 1);
        (collector.since_ns, collector.started_ns, collector.taken_ns) =
            (range.since_ns, range.since_ns, range.until_ns);
        (collector.max_commands, collector.max_bytes) = (
            self.settings.limits.groups as u64,
            self.settings.limits.bytes as u64,
        );
        collector.version = env!("CARGO_PKG_VERSION").into();
        collector.tag_keys = self
            .settings
            .tag_keys
            .named()
            .map(|tag| tag.name().into())
            .collect();
        collector.import_notes.clone_from(&self.state.notes);
        if let Some(archive) = archive {
            archive.commit(
                &Watermark::of(&status),
                &serde_json::to_string(&self.state)?,
            )?;
        }
        // If this is not reached, the next import writes it.
        let (path, snapshot) = (self.store.dir.snapshot(), Snapshot { status, groups });
        let written = self.store.replace(&path, |file| {
            snapshot.write_to(file)?;
            if is_kept { file.sync_all() } else { Ok(()) }
        });
        written.with_context(|| format!("cannot write {}", path.display()))
    }
}
