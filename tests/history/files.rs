//! History's files: what is in them, who can read them, and what happens when they fail.

use std::collections::BTreeMap;
use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::process::Command;
use std::time::SystemTime;

use rusqlite::Connection;

use super::{ORDERS, QUICK_HISTORY, USERS, calls, next_period, run, spread, warns};
use crate::support::{Collector, cmdstat, text, wait_for};

/// The contents and the time of change of each of history's files.
fn files(dir: &Path) -> BTreeMap<String, (Vec<u8>, SystemTime)> {
    let names = [
        "history.db",
        "history.db-wal",
        "history.db-shm",
        "snapshot.period",
    ];
    let read = |name: &str| {
        let changed = dir.join(name).metadata().ok()?.modified().ok()?;
        Some((name.into(), (fs::read(dir.join(name)).ok()?, changed)))
    };
    names.into_iter().filter_map(read).collect()
}

pub fn wait_until_stored(collector: &Collector) {
    calls(collector);
    let open = collector.dir.join("snapshot.period");
    wait_for("the period to end", || (!open.exists()).then_some(()));
}

#[test]
fn files_follow_the_mode_and_hold_literals_only_if_asked() {
    for (flags, literals) in [(&[][..], false), (&["--keep-literals"], true)] {
        let usual = ["--file-mode", "0664", "--history-period", "1h"];
        let mut collector = Collector::start(&[&usual, flags].concat());
        run(&collector, &[(ORDERS, &[1000])]);
        calls(&collector);
        let holds = |bytes: &[u8]| text(bytes).contains("s3cret");
        for (name, (bytes, _)) in files(&collector.dir) {
            let mode = collector
                .dir
                .join(&name)
                .metadata()
                .unwrap()
                .permissions()
                .mode();
            assert_eq!(mode & 0o777, 0o664, "{name}");
            assert!(literals || !holds(&bytes), "{name}");
        }
        collector.stop();
        assert_eq!(holds(&files(&collector.dir)["history.db"].0), literals);
    }
}

#[test]
fn neither_a_quiet_collector_nor_a_reader_writes() {
    let mut collector = Collector::start(&QUICK_HISTORY);
    run(&collector, &[(ORDERS, &[1000])]);
    wait_until_stored(&collector);
    // The collector's next read moves a mark in the log's index to the last frame, once.
    // The offsets are those of SQLite's "WAL-mode File Format".
    wait_for("the collector to read what it stored", || {
        let index = fs::read(collector.dir.join("history.db-shm")).unwrap();
        let (last_frame, marks) = (&index[16..20], &index[100..120]);
        marks.chunks(4).any(|mark| mark == last_frame).then_some(())
    });
    let before = files(&collector.dir);
    for _ in 0..3 {
        next_period();
        assert_eq!(calls(&collector), 1);
    }
    // An hour that has just ended is rolled up.
    assert!(files(&collector.dir) == before || super::now().as_secs() % 3600 < 60);
    for signal in ["KILL", "TERM"] {
        collector.end_with(signal);
        let before = files(&collector.dir);
        assert_eq!(calls(&collector), 1);
        assert!(files(&collector.dir) == before, "after {signal}");
        collector.restart();
    }
}

#[test]
fn a_damaged_database_is_set_aside_and_a_newer_one_refused() {
    let mut collector = Collector::start(&QUICK_HISTORY);
    let path = collector.dir.join("history.db");
    collector.stop();
    let damaged = vec![b'x'; 8192];
    fs::write(&path, &damaged).unwrap();
    let said = text(&collector.read(&["report", "--since", "1h"]).stderr);
    assert!(
        said.contains("history.db: file is not a database"),
        "{said}"
    );
    collector.restart();
    let said = collector.stderr();
    let aside = said
        .split_once("kept as ")
        .unwrap()
        .1
        .split_once(',')
        .unwrap()
        .0;
    assert_eq!(fs::read(aside).unwrap(), damaged);
    run(&collector, &[(ORDERS, &[1000])]);
    assert_eq!(calls(&collector), 1);

    collector.stop();
    let db = Connection::open(&path).unwrap();
    db.pragma_update(None, "user_version", 2).unwrap();
    drop(db);
    let newer = fs::read(&path).unwrap();
    let reader = collector.read(&["report", "--since", "1h"]);
    for output in [reader, collector.command().output().unwrap()] {
        assert_eq!(output.status.code(), Some(1));
        assert!(
            text(&output.stderr).contains("schema version 2"),
            "{output:?}"
        );
    }
    collector.args = vec!["--no-history".into()];
    collector.restart();
    assert_eq!(fs::read(&path).unwrap(), newer);
}

#[test]
fn damaged_rows_cost_the_whole_statistics_only_their_trend() {
    let mut collector = Collector::start(&QUICK_HISTORY);
    run(&collector, &[(ORDERS, &[1000])]);
    collector.stop();
    let db = Connection::open(collector.dir.join("history.db")).unwrap();
    db.execute_batch("UPDATE samples SET buckets = 'x'")
        .unwrap();
    drop(db);
    let shown = collector.json(&["show"]);
    assert!(shown["calls"] == 1 && warns(&shown, "history_error"));
    let status = |args: &[&str]| collector.read(args).status.code();
    assert_eq!(status(&["report", "--format", "html"]), Some(0));
    assert_eq!(status(&["report", "--since", "1h"]), Some(1));
}

#[test]
fn a_database_that_cannot_be_written_delays_no_snapshot_and_shows_in_status() {
    let collector = Collector::start(&QUICK_HISTORY);
    let db = Connection::open(collector.dir.join("history.db")).unwrap();
    db.execute_batch("BEGIN IMMEDIATE").unwrap();
    run(&collector, &[(ORDERS, &[1000])]);
    let failing = || warns(&collector.json(&["status"]), "history_error");
    wait_for("status to tell", || failing().then_some(()));
    run(&collector, &[(ORDERS, &[1000])]);
    assert_eq!(calls(&collector), 2);
    db.execute_batch("ROLLBACK").unwrap();
    wait_until_stored(&collector);
    assert!(!failing());
    assert_eq!(calls(&collector), 2);
}

#[test]
#[ignore = "needs sqlite3"]
fn the_manual_s_queries_give_what_the_report_gives() {
    let mut collector = Collector::start(&QUICK_HISTORY);
    run(&collector, &[(ORDERS, &spread(5)), (USERS, &spread(1))]);
    let failed = r#"{"command": "COMMIT", "duration_ms": 1, "error": "40001"}"#;
    collector.send(&[], failed);
    collector.wait_for_calls(801);
    collector.stop();
    let top = &collector.json(&["report"])["commands"][0];
    let blocks = include_str!("../../docs/reference/history.md")
        .split("```sql\n")
        .skip(1);
    let last_of_first_row = |block: &str| {
        let mut shell = Command::new("sqlite3");
        shell.arg("-readonly").arg(collector.dir.join("history.db"));
        let output = shell
            .arg(block.split_once("```").unwrap().0)
            .output()
            .unwrap();
        let said = text(&output.stdout);
        let last = said.lines().next().and_then(|row| row.rsplit('|').next());
        last.and_then(|cell| cell.parse::<f64>().ok())
            .unwrap_or_else(|| panic!("{output:?}"))
    };
    let answers: Vec<_> = blocks.map(last_of_first_row).collect();
    let expected =
        [&top["total_ms"], &1.into(), &top["p95_ms"]].map(|figure| figure.as_f64().unwrap());
    assert_eq!(answers.len(), expected.len());
    for (answer, expected) in answers.into_iter().zip(expected) {
        assert!(
            (answer / expected - 1.0).abs() < 1e-6,
            "{answer} {expected}"
        );
    }
}

/// `command` in a mount namespace of its own, after a script that has the directory as `$0`.
fn after_mounting(script: &str, dir: &Path, command: &Command) -> Command {
    let mut outer = Command::new("unshare");
    outer.args(["--map-root-user", "--mount", "sh", "-c"]);
    outer.arg(format!(r#"{script} && exec "$@""#)).arg(dir);
    outer.arg(command.get_program()).args(command.get_args());
    outer
}

#[test]
#[ignore = "needs a mount namespace"]
fn a_read_only_directory_can_be_read_however_the_collector_ended() {
    let mut collector = Collector::start(&QUICK_HISTORY);
    for (round, signal) in (1..).zip([None, Some("KILL"), Some("TERM")]) {
        run(&collector, &[(ORDERS, &[1000])]);
        wait_until_stored(&collector);
        signal.map(|name| collector.end_with(name));
        let mut report = cmdstat();
        report
            .args(["report", "--since", "1h", "--dir"])
            .arg(&collector.dir);
        let script = r#"mount --bind -o ro "$0" "$0""#;
        let output = after_mounting(script, &collector.dir, &report)
            .output()
            .unwrap();
        assert!(
            text(&output.stdout).starts_with(&format!("{round} call")),
            "{output:?}"
        );
        signal.inspect(|_| collector.restart());
    }
}

#[test]
#[ignore = "needs a mount namespace"]
fn history_outlasts_a_full_disk_and_loses_nothing() {
    let mut collector = Collector::stopped(&QUICK_HISTORY);
    let snapshot = collector.temp.path().join("snapshot");
    collector
        .args
        .push(format!("--snapshot={}", snapshot.display()));
    fs::create_dir(&collector.dir).unwrap();
    let script = r#"mount -t tmpfs -o size=1m tmpfs "$0""#;
    collector.restart_as(after_mounting(script, &collector.dir, &collector.command()));
    collector.dir = format!("/proc/{}/root{}", collector.pid(), collector.dir.display()).into();
    let filler = collector.dir.join("filler");
    assert!(fs::write(&filler, vec![0; 2 << 20]).is_err());

    // More than the room that the log has taken already.
    let commands: Vec<_> = (0..1000).map(|n| format!("SELECT * FROM t{n}")).collect();
    let load: Vec<_> = commands
        .iter()
        .map(|command| (&**command, &[1000][..]))
        .collect();
    run(&collector, &load);
    let said = |words: &str| collector.stderr().contains(words).then_some(());
    wait_for("the complaint", || {
        said("history.db: database or disk is full")
    });
    run(&collector, &load[..200]);
    fs::remove_file(filler).unwrap();
    wait_for("the mend", || said("history.db is being written again"));
    let open = snapshot.with_extension("period");
    wait_for("the period to end", || (!open.exists()).then_some(()));
    // SQLite would resolve the path through /proc to the folder under the mount.
    let copy = collector.temp.path().join("copy");
    fs::create_dir(&copy).unwrap();
    for (name, (bytes, _)) in files(&collector.dir) {
        fs::write(copy.join(name), bytes).unwrap();
    }
    fs::copy(snapshot, copy.join("snapshot")).unwrap();
    collector.dir = copy;
    assert_eq!(calls(&collector), 1200);
}
