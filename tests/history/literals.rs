//! What a run with `--keep-literals` leaves behind, and `cmdstat erase-literals`.

use std::fs;
use std::os::unix::fs::{MetadataExt, PermissionsExt, chown};
use std::path::Path;

use rusqlite::Connection;
use serde_json::Value;

use super::files::wait_until_stored;
use super::{ORDERS, QUICK_HISTORY, USERS, calls, run, warns};
use crate::support::{Collector, text, wait_for};

/// The names of the files under `folder` that have the literal of [`run`] in their bytes.
fn holders(folder: &Path) -> Vec<String> {
    let mut names = Vec::new();
    for entry in fs::read_dir(folder).unwrap().flatten() {
        let kind = entry.file_type().unwrap();
        if kind.is_dir() {
            names.extend(holders(&entry.path()));
        } else if kind.is_file()
            && fs::read(entry.path()).is_ok_and(|bytes| text(&bytes).contains("s3cret"))
        {
            names.push(entry.file_name().into_string().unwrap());
        }
    }
    names
}

/// A killed collector that has left the literal in every kind of file, and in free pages.
fn with_literals_everywhere() -> Collector {
    let mut collector = Collector::stopped(&[]);
    let snapshot = format!(
        "--snapshot={}",
        collector.temp.path().join("run/live").display()
    );
    let start = |collector: &mut Collector, period: &str| {
        let flags = [&snapshot, "--keep-literals", "--history-period", period];
        collector.args = flags.map(String::from).into();
        collector.restart();
    };
    start(&mut collector, "1s");
    run(&collector, &[(ORDERS, &[1000, 3000])]);
    collector.stop();
    let dir = collector.dir.clone();
    let db = Connection::open(dir.join("history.db")).unwrap();
    let free_pages =
        "CREATE TABLE gone AS SELECT replace(hex(zeroblob(9000)), '00', 's3cret'); DROP TABLE gone";
    db.execute_batch(free_pages).unwrap();
    drop(db);
    let [database, checkpoint] =
        ["history.db", "checkpoint"].map(|name| fs::read(dir.join(name)).unwrap());
    fs::write(dir.join("history.db.damaged-1"), &database[100..]).unwrap();
    fs::write(dir.join("history.db.damaged-1-wal"), &database).unwrap();
    fs::write(dir.join("history.db.damaged-2"), &database).unwrap();
    fs::write(dir.join("checkpoint.damaged-1"), &checkpoint[1..]).unwrap();

    start(&mut collector, "1h");
    run(&collector, &[(USERS, &[2000])]);
    calls(&collector);
    collector.end_with("KILL");
    // This start stores that period, in the log.
    start(&mut collector, "1h");
    run(&collector, &[(USERS, &[4000])]);
    calls(&collector);
    collector.end_with("KILL");
    fs::write(dir.join(".checkpoint.tmp-left"), &checkpoint).unwrap();
    let found = holders(collector.temp.path());
    for name in [
        "history.db",
        "history.db-wal",
        "checkpoint",
        "live",
        "live.period",
    ] {
        assert!(found.iter().any(|found| found == name), "{name}: {found:?}");
    }
    collector.args = vec![snapshot];
    collector
}

/// The commands of the whole statistics and of a window, without their raw texts.
fn figures(collector: &Collector) -> [Value; 2] {
    [&["report"][..], &["report", "--since", "1h"]].map(|args| {
        let mut commands = collector.json(args)["commands"].take();
        assert_eq!(commands.as_array().unwrap().len(), 2);
        for command in commands.as_array_mut().unwrap() {
            command["slowest"]["text"].take();
        }
        commands
    })
}

#[track_caller]
fn assert_erases(collector: &Collector) {
    let before = figures(collector);
    let output = collector.read(&["erase-literals"]);
    assert!(output.status.success(), "{output:?}");
    assert_eq!(holders(collector.temp.path()), [""; 0]);
    assert_eq!(figures(collector), before);
    assert!(!warns(&collector.json(&["status"]), "literals_on_disk"));
    // This one is sound, so it keeps its figures too.
    assert!(collector.dir.join("history.db.damaged-2").exists());
}

#[test]
fn after_a_start_without_the_flag_they_are_hidden_and_said_to_remain_until_erased() {
    let mut collector = with_literals_everywhere();
    let shows = |collector: &Collector, args: &[&str]| {
        let document = collector.json(&[args, &["--since", "1h"]].concat());
        document.to_string().contains("s3cret")
    };
    assert!(shows(&collector, &["report"]));
    collector.args.extend(QUICK_HISTORY.map(String::from));
    for _ in 0..2 {
        collector.restart();
        assert!(!shows(&collector, &["report"]) && !shows(&collector, &["show", "orders"]));
        assert_eq!(collector.stderr().matches("remain on disk").count(), 1);
        assert!(warns(&collector.json(&["status"]), "literals_on_disk"));
        collector.end_with("KILL");
    }
    // As in a directory that an earlier version wrote.
    fs::remove_file(collector.dir.join("literals")).unwrap();
    collector.restart();
    assert!(collector.stderr().contains("remain on disk"));

    assert_erases(&collector);
    run(&collector, &[(ORDERS, &[1000])]);
    wait_until_stored(&collector);
    collector.stop();
    assert_eq!(
        (calls(&collector), holders(collector.temp.path()).len()),
        (5, 0)
    );
    collector.restart();
    assert!(!collector.stderr().contains("remain on disk"));
    assert!(!warns(&collector.json(&["status"]), "repaired"));
}

#[test]
fn they_are_erased_with_no_collector_and_the_files_keep_their_owner() {
    let mut collector = with_literals_everywhere();
    let temp = collector.temp.path().to_owned();
    fs::set_permissions(&temp, fs::Permissions::from_mode(0o755)).unwrap();
    for folder in [collector.dir.clone(), temp.join("run")] {
        let files = fs::read_dir(&folder)
            .unwrap()
            .flatten()
            .map(|entry| entry.path());
        for path in files.chain([folder]) {
            // Only root can give them away; for other users the owner stays as it is.
            let _ = chown(path, Some(54321), Some(54321));
        }
    }
    let access = || {
        let checkpoint = collector.dir.join("checkpoint").metadata().unwrap();
        (checkpoint.uid(), checkpoint.gid(), checkpoint.mode())
    };
    let before = access();
    assert_erases(&collector);
    assert_eq!(access(), before);
    collector.restart();
    assert!(!collector.stderr().contains("remain on disk"));
    assert_eq!(calls(&collector), 4);
}

#[test]
fn erasing_is_refused_while_the_collector_keeps_literals() {
    let mut collector = Collector::start(&["--keep-literals", "--no-history"]);
    run(&collector, &[(ORDERS, &[1000])]);
    let output = collector.read(&["erase-literals"]);
    assert_eq!(output.status.code(), Some(1));
    assert!(text(&output.stderr).contains("runs with --keep-literals"));

    // Without history, a start leaves none behind, and so has nothing to say.
    collector.stop();
    collector.args.remove(0);
    collector.restart();
    wait_for("the checkpoint", || {
        holders(&collector.dir).is_empty().then_some(())
    });
    assert!(!collector.stderr().contains("remain on disk"));
}

#[test]
fn a_snapshot_that_lay_elsewhere_is_erased_too() {
    let mut collector = Collector::stopped(&[]);
    let elsewhere = collector.temp.path().join("run/live");
    let flag = format!("--snapshot={}", elsewhere.display());
    collector.args = vec![flag, "--keep-literals".into()];
    collector.restart();
    run(&collector, &[(ORDERS, &[1000])]);
    collector.stop();
    collector.args.clear();
    collector.restart();
    collector.stop();
    assert!(holders(collector.temp.path()).contains(&"live".into()));
    assert!(collector.read(&["erase-literals"]).status.success());
    assert_eq!(holders(collector.temp.path()), [""; 0]);
}
