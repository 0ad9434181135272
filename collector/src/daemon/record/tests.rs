//! History in virtual time.

mod faults;
mod feed;
mod keeping;
mod rows;
mod windows;

use std::fs;

use tempfile::TempDir;

use super::Recorder;
use crate::model::{self, Group, Groups, HOUR, Limits, Range, Status};
use crate::store::dir::Dir;
use crate::store::history::{History, Settings, Watermark, Window, files};
use crate::sys::clock::SECOND;

const MINUTE: u64 = 60 * SECOND;
/// 2020-01-01T00:00:00Z
const T0: u64 = 1_577_836_800 * SECOND;
const SETTINGS: Settings = Settings {
    period_ns: MINUTE,
    detail_ns: 48 * HOUR,
    max_age_ns: 1000 * HOUR,
    max_bytes: 1 << 30,
    limits: Limits {
        groups: 1000,
        bytes: 8 << 20,
    },
};

/// Events of command number `id`.
fn group(id: u64, durations_ns: &[u64]) -> Group {
    let mut group = model::tests::group(id, "", durations_ns);
    (group.stats.first_seen_ns, group.stats.last_seen_ns) = (T0, T0);
    group
}

/// A recorder, and the collector around it. Times are counted from `T0`.
struct Fixture {
    recorder: Option<Recorder>,
    settings: Settings,
    status: Status,
    dir: Dir,
    _temp: TempDir,
}

impl Fixture {
    fn new(settings: Settings) -> Self {
        let temp = TempDir::new().unwrap();
        // These mean something in a URI.
        let dir = Dir(temp.path().join("a?b#c%41 d"));
        fs::create_dir(dir.path()).unwrap();
        let mut fixture = Self {
            recorder: None,
            settings,
            status: Status::default(),
            dir,
            _temp: temp,
        };
        fixture.status.collector.since_ns = T0;
        fixture.status.collector.keep_literals = true;
        fixture.start(0);
        fixture
    }

    /// A recorder that is still running ends as in a crash.
    fn start(&mut self, at: u64) {
        self.recorder = None;
        self.status.collector.started_ns = T0 + at;
        self.recorder =
            Some(Recorder::in_folder(self.settings, self.dir.path(), &self.status).unwrap());
        self.status.collector.taken_ns = T0 + at;
    }

    fn stop(&mut self) {
        self.recorder.take().unwrap().finish();
    }

    /// Counts events that history does not get to see.
    fn count(&mut self, at: u64, calls: u64) {
        self.status.collector.taken_ns = T0 + at;
        self.status.ledger.total.counted += calls;
        self.status.ledger.total.sent += calls;
    }

    fn record(&mut self, at: u64, groups: impl IntoIterator<Item = Group>) {
        let list = groups.into_iter().collect();
        self.record_groups(
            at,
            Groups {
                list,
                ..Groups::default()
            },
        );
    }

    fn record_groups(&mut self, at: u64, batch: Groups) {
        self.count(at, batch.totals().calls);
        let recorder = self.recorder.as_mut().unwrap();
        recorder.record(&batch, 0, Watermark::of(&self.status));
        recorder.share();
        while recorder.tidy() {}
    }

    /// One call of command 1, ten seconds into each of these minutes.
    fn steady(&mut self, minutes: impl IntoIterator<Item = u64>) {
        for minute in minutes {
            self.record(minute * MINUTE + 10 * SECOND, [group(1, &[1000])]);
        }
    }

    fn history(&self) -> History {
        History::open(&self.dir, &self.status).unwrap()
    }

    fn window(&self, since: u64, until: u64) -> Window {
        self.history().window(range(since, until)).unwrap()
    }

    fn all(&self) -> Window {
        self.history().window(Range::since(0)).unwrap()
    }

    fn sql(&self, sql: &str) -> i64 {
        let db = rusqlite::Connection::open(&files(&self.dir)[0]).unwrap();
        db.query_row(sql, [], |row| row.get(0)).unwrap()
    }
}

fn range(since: u64, until: u64) -> Range {
    Range {
        since_ns: T0 + since,
        until_ns: T0 + until,
    }
}
