//! A file's life: creation, logrotate, rotation by size, and a disk that is full.

use std::fs::{self, File};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use super::{ALL_AT_ONCE, destination, logging_all, numbers, planned, records};
use super::{report_numbered, wait_for_lines, wait_for_log};
use crate::support::{Collector, signal, wait_for};

fn rotated(path: &Path, age: usize) -> PathBuf {
    path.with_extension(age.to_string())
}

#[test]
fn sighup_starts_a_new_file_and_loses_nothing() {
    let (mut collector, path) = logging_all(&["--file-mode=0660", "--log-fsync"]);
    report_numbered(&collector, "SELECT 1", 0..10);
    wait_for_lines(&path, 10);
    fs::rename(&path, rotated(&path, 1)).unwrap();
    report_numbered(&collector, "SELECT 1", 10..20);
    wait_for_lines(&rotated(&path, 1), 20);
    signal(collector.pid(), "HUP");
    wait_for("a new file", || path.exists().then_some(()));
    report_numbered(&collector, "SELECT 1", 20..30);
    collector.stop();
    for (path, expected) in [(rotated(&path, 1), 0..20), (path, 20..30)] {
        assert_eq!(numbers(&records(&path), "rows"), Vec::from_iter(expected));
        assert_eq!(path.metadata().unwrap().permissions().mode() & 0o777, 0o660);
    }
}

#[test]
fn a_file_that_cannot_be_reopened_is_reported_and_its_records_wait() {
    let (mut collector, path) = logging_all(&[]);
    fs::remove_file(&path).unwrap();
    fs::create_dir(&path).unwrap();
    signal(collector.pid(), "HUP");
    wait_for_log(&collector, "file:", |log| log.error.contains("cannot open"));
    report_numbered(&collector, "SELECT 1", 0..10);
    collector.wait_for_calls(10);
    fs::remove_dir(&path).unwrap();
    wait_for_log(&collector, "file:", |log| {
        log.written == 10 && log.error.is_empty()
    });
    collector.stop();
    assert_eq!(records(&path).len(), 10);
    assert!(collector.stderr().contains("it works again"));
}

#[test]
fn a_csv_file_has_one_header_after_a_restart_and_after_copytruncate() {
    let (mut collector, path) = logging_all(&["--log-format=csv"]);
    let headers = |lines| {
        let text = wait_for_lines(&path, lines);
        Vec::from_iter(text.lines().map(|line| line.starts_with("time,")))
    };
    report_numbered(&collector, "SELECT 1", 0..1);
    collector.stop();
    collector.restart();
    report_numbered(&collector, "SELECT 1", 1..2);
    assert_eq!(headers(3), [true, false, false]);
    File::create(&path).unwrap();
    report_numbered(&collector, "SELECT 1", 2..3);
    assert_eq!(headers(2), [true, false]);
}

#[test]
fn a_line_that_a_crash_left_unfinished_does_not_spoil_the_next() {
    let (mut collector, path) = planned(&ALL_AT_ONCE);
    fs::write(&path, r#"{"time":"20"#).unwrap();
    collector.restart();
    report_numbered(&collector, "SELECT 1", 0..1);
    assert!(wait_for_lines(&path, 2).starts_with("{\"time\":\"20\n{\"time\":"));
}

#[test]
fn rotation_keeps_the_newest_records_whole_and_within_both_sizes() {
    let (mut collector, path) = logging_all(&["--log-rotate-size=10kB", "--log-total-size=45kB"]);
    fs::write(rotated(&path, 2030), "the operator's").unwrap();
    report_numbered(&collector, "SELECT 1", 0..2000);
    assert_eq!(destination(&collector.stop(), "file:").written, 2000);

    let mut kept = Vec::new();
    for old in (1..=3).rev().map(|age| rotated(&path, age)) {
        assert!((9800..=10_000).contains(&old.metadata().unwrap().len()));
        kept.extend(records(&old));
    }
    kept.extend(records(&path));
    let newest = 2000 - kept.len() as u64..2000;
    assert_eq!(numbers(&kept, "rows"), Vec::from_iter(newest));
    assert!(path.metadata().unwrap().len() <= 10_000);
    assert!(!rotated(&path, 4).exists() && rotated(&path, 2030).exists());
}

#[test]
fn a_record_larger_than_the_rotation_size_has_a_file_to_itself() {
    let (mut collector, path) = logging_all(&["--log-rotate-size=1KiB", "--keep-literals"]);
    for (number, command) in (0..).zip(["a", &"b".repeat(3000), "c"]) {
        report_numbered(&collector, command, number..number + 1);
    }
    collector.stop();
    for (number, path) in (0..).zip([rotated(&path, 2), rotated(&path, 1), path]) {
        assert_eq!(numbers(&records(&path), "rows"), [number]);
    }
}

/// A limit on the size of files stands in for the disk: a write is cut short, and the next fails.
const FULL_AT_64_KIB: &str = r#"ulimit -f 128 && exec "$0" "$@""#;

/// Starts the collector from a shell script, to which it is `"$0" "$@"`.
fn start_within(collector: &mut Collector, script: &str) {
    let (plain, mut shell) = (collector.command(), Command::new("sh"));
    shell.args(["-c", script]).arg(plain.get_program());
    shell.args(plain.get_args()).env_remove("CMDSTAT_KEY_FILE");
    shell.current_dir(collector.temp.path());
    collector.restart_as(shell);
}

#[test]
fn a_full_disk_leaves_no_torn_record_and_the_rest_follows_once_there_is_room() {
    let (mut collector, path) = planned(&ALL_AT_ONCE);
    start_within(&mut collector, FULL_AT_64_KIB);

    report_numbered(&collector, "SELECT 1", 0..1500);
    let log = wait_for_log(&collector, "file:", |log| log.error.contains("too large"));
    assert!(log.written > 0 && log.written < 1500 && log.dropped == 0);
    let mut all = Vec::new();
    while all.len() < 1500 {
        // As logrotate would, which makes room for some more.
        fs::rename(&path, rotated(&path, 1)).unwrap();
        signal(collector.pid(), "HUP");
        wait_for("a new file", || path.exists().then_some(()));
        all.extend(records(&rotated(&path, 1)));
    }
    assert_eq!(numbers(&all, "rows"), Vec::from_iter(0..1500));
    assert_eq!(collector.stop().calls(), 1500);
}

#[test]
#[ignore = "needs strace"]
fn fsync_covers_the_files_name_and_every_write_even_once_the_disk_is_full() {
    let (mut collector, path) = planned(&[&ALL_AT_ONCE[..], &["--log-fsync"]].concat());
    // As logrotate's `create` leaves it.
    File::create(&path).unwrap();
    let path = path.canonicalize().unwrap();
    let folder = path.parent().unwrap();
    let strace = r#"exec strace -D -f -o calls -e write,fsync,fdatasync -P log -P . sh -c"#;
    let script = format!(r#"{strace} '{FULL_AT_64_KIB}' "$0" "$@""#);
    start_within(&mut collector, &script);
    let wait_for_sync = |after: &str| {
        wait_for(&format!("a sync after {after}"), || {
            let calls = fs::read_to_string(folder.join("calls")).ok()?;
            let rest = calls.rsplit_once(after)?.1;
            (calls.contains(" fsync(") && rest.contains(" fdatasync(")).then_some(())
        });
    };
    report_numbered(&collector, "SELECT 1", 0..1);
    wait_for_sync(" write(");
    report_numbered(&collector, "SELECT 1", 1..1500);
    wait_for_sync("EFBIG");
}

#[test]
fn a_file_that_is_removed_begins_anew() {
    let (mut collector, path) = logging_all(&[]);
    report_numbered(&collector, "SELECT 1", 0..5);
    wait_for_lines(&path, 5);
    fs::remove_file(&path).unwrap();
    report_numbered(&collector, "SELECT 1", 5..10);
    collector.stop();
    assert_eq!(numbers(&records(&path), "rows"), [5, 6, 7, 8, 9]);
    assert!(collector.stderr().contains("was removed, and begins anew"));
}
