//! Readers over a day of history in which 1,000 commands run in every minute.

use std::fs;
use std::path::Path;
use std::process::ExitCode;
use std::sync::Arc;
use std::time::{Instant, SystemTime};

use cmdstat::internals::{
    Command, Group, Groups, HOUR, HistorySettings, Limits, Recorder, Snapshot, Watermark,
};
use cmdstat_benches::{Collector, Targets, interleave, scattered, statement};

const MINUTE: u64 = HOUR / 60;
const COMMANDS: usize = 1000;
const CALLS: usize = 50;

/// Records 25 hours that end at `end_ns`, in virtual time.
fn fill(dir: &Path, end_ns: u64) {
    let limits = Limits {
        groups: 10_000,
        bytes: 32 << 20,
    };
    let settings = HistorySettings {
        period_ns: MINUTE,
        detail_ns: 48 * HOUR,
        max_age_ns: 48 * HOUR,
        max_bytes: 1 << 30,
        limits,
    };
    let mut snapshot = Snapshot::default();
    snapshot.status.collector.started_ns = end_ns - 25 * HOUR;
    let mut recorder = Recorder::in_folder(settings, dir, &snapshot.status).unwrap();
    let mut random = scattered(1000);
    for at in (end_ns - 25 * HOUR..end_ns).step_by(MINUTE as usize) {
        let mut batch = Groups::default();
        for shape in 0..COMMANDS {
            let mut command = Command::default();
            (command.id.fingerprint, command.text) = (shape as u64, statement(shape, 0).into());
            let mut group = Group::new(Arc::new(command), Arc::default());
            for step in random.by_ref().take(CALLS) {
                // From 0.1 to 10 ms.
                let duration_ns = (1e5 * 100_f64.powf(step as f64 / 1e3)) as u64;
                group.stats.record(duration_ns, 1, at, 0);
                group.stats.histogram.record(duration_ns);
            }
            batch.list.push(group);
        }
        snapshot.status.collector.taken_ns = at + MINUTE / 2;
        recorder.record(&batch, 0, Watermark::of(&snapshot.status));
        while recorder.tidy() {}
    }
    recorder.finish();
    fs::write(dir.join("snapshot"), snapshot.to_bytes()).unwrap();
}

/// Returns the seconds taken, and what was printed.
fn read(dir: &Path, args: &[&str]) -> (f64, String) {
    let started = Instant::now();
    let mut command = Collector::binary();
    let output = command.args(args).arg("--dir").arg(dir).output().unwrap();
    assert!(output.status.success(), "{output:?}");
    let printed = String::from_utf8(output.stdout).unwrap();
    (started.elapsed().as_secs_f64(), printed)
}

fn main() -> ExitCode {
    let mut targets = Targets::default();
    let temp = tempfile::tempdir().unwrap();
    let now_ns = SystemTime::UNIX_EPOCH.elapsed().unwrap().as_nanos() as u64;
    // Half an hour of minutes lies at each end of the day, as it does on average.
    let end_ns = now_ns / HOUR * HOUR - HOUR / 2;
    fill(temp.path(), end_ns);
    let size = fs::metadata(temp.path().join("history.db")).unwrap().len();
    println!("25 hours of {COMMANDS} commands take {} MiB", size >> 20);

    let [day, half] = [24, 12].map(|hours| format!("@{}", (end_ns - hours * HOUR) / 1_000_000_000));
    let readers = [
        ["report", "--since", &day],
        ["show", "--since", &day],
        ["diff", "--since", &half],
    ];
    assert!(
        read(temp.path(), &readers[0])
            .1
            .starts_with("72,000,000 calls")
    );
    let [report, show, diff] = interleave(7, |which| read(temp.path(), &readers[which]).0);
    targets.at_most("  report over a day, seconds", &report, 1.0);
    println!("  show over a day: {show}; diff of its halves: {diff}");
    targets.exit_code()
}
