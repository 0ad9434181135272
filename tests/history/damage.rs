//! Other programs cut, overwrite and remove history's files.

use std::fs::{self, File};
use std::path::Path;

use rusqlite::Connection;

use super::files::wait_until_stored;
use super::{ORDERS, QUICK_HISTORY, calls, run, warns};
use crate::support::{Collector, text, wait_for};

const COMMANDS: u64 = 300;

fn cut_to_half(path: &Path) {
    let file = File::options().write(true).open(path).unwrap();
    file.set_len(file.metadata().unwrap().len() / 2).unwrap();
}

fn cut_to_nothing(path: &Path) {
    File::create(path).unwrap();
}

/// All but the first page, so that the file still opens.
fn overwrite(path: &Path) {
    let mut bytes = fs::read(path).unwrap();
    bytes.iter_mut().skip(4096).for_each(|byte| *byte = b'x');
    fs::write(path, bytes).unwrap();
}

fn remove(path: &Path) {
    fs::remove_file(path).unwrap();
}

/// An idle collector whose `COMMANDS` calls are in history.db itself, and not in its log.
fn with_history(flags: &[&str]) -> Collector {
    let mut collector = Collector::start(flags);
    let commands = Vec::from_iter((0..COMMANDS).map(|n| format!("SELECT * FROM t{n}")));
    let load = Vec::from_iter(commands.iter().map(|command| (&**command, &[1000][..])));
    run(&collector, &load);
    collector.stop();
    collector.restart();
    collector
}

/// Waits until standard error has `words`, and checks that `status` has them too.
#[track_caller]
fn assert_tells(collector: &Collector, words: &str) {
    wait_for(words, || collector.stderr().contains(words).then_some(()));
    let status = text(&collector.read(&["status"]).stderr);
    assert!(status.contains(words), "{status}");
}

#[track_caller]
fn assert_goes_on(collector: &mut Collector, kept: u64) {
    run(collector, &[(ORDERS, &[1000])]);
    collector.stop();
    assert_eq!(calls(collector), kept + 1);
}

fn has_file(collector: &Collector, prefix: &str) -> bool {
    let mut entries = fs::read_dir(&collector.dir).unwrap().flatten();
    entries.any(|entry| entry.file_name().to_str().unwrap().starts_with(prefix))
}

#[test]
fn an_idle_collector_sets_a_damaged_database_aside() {
    for damage in [cut_to_half, cut_to_nothing, overwrite] {
        let mut collector = with_history(&[]);
        damage(&collector.dir.join("history.db"));
        assert_tells(&collector, "history begins anew");
        assert!(has_file(&collector, "history.db.damaged-"));
        assert_goes_on(&mut collector, 0);
    }
}

#[test]
fn readers_name_the_damage_and_a_starting_collector_mends_it() {
    for (damage, cause) in [
        (cut_to_half as fn(&Path), "a damaged file"),
        (cut_to_nothing, "it is empty"),
        (overwrite, "a damaged file"),
        (remove, "history.db has been removed"),
    ] {
        let mut collector = with_history(&[]);
        collector.end_with("KILL");
        damage(&collector.dir.join("history.db"));
        let said = text(&collector.read(&["report", "--since", "1h"]).stderr);
        assert!(
            said.contains(cause) && !said.contains("--no-history"),
            "{said}"
        );
        collector.restart();
        assert_tells(&collector, "history begins anew");
        assert_eq!(
            has_file(&collector, "history.db.damaged-"),
            !cause.contains("removed")
        );
        assert_goes_on(&mut collector, 0);
    }
}

#[test]
fn a_database_or_a_log_that_is_removed_under_the_collector_loses_nothing() {
    let mut collector = with_history(&QUICK_HISTORY);
    for (round, name) in (1..).zip(["history.db-wal", "history.db-shm", "history.db"]) {
        run(&collector, &[(ORDERS, &[1000])]);
        wait_until_stored(&collector);
        remove(&collector.dir.join(name));
        wait_for("the collector to tell", || {
            (collector.stderr().matches("history.db").count() as u64 == round).then_some(())
        });
        wait_for(name, || collector.dir.join(name).exists().then_some(()));
        assert_eq!(calls(&collector), COMMANDS + round);
    }
    assert_tells(&collector, "has been put back whole");
    assert_goes_on(&mut collector, COMMANDS + 3);
}

#[test]
fn periods_that_a_damaged_log_took_are_unrecorded_and_keep_their_numbers() {
    for (damage, running) in [(cut_to_nothing as fn(&Path), true), (overwrite, false)] {
        let mut collector = with_history(&QUICK_HISTORY);
        run(&collector, &[(ORDERS, &[1000; 5])]);
        wait_until_stored(&collector);
        let path = collector.dir.join("history.db");
        if running {
            damage(&path.with_extension("db-wal"));
        } else {
            collector.end_with("KILL");
            damage(&path.with_extension("db-wal"));
            assert!(warns(
                &collector.json(&["report", "--since", "1h"]),
                "history_damaged"
            ));
            collector.restart();
        }
        assert_tells(&collector, "its write-ahead log was damaged");
        assert_goes_on(&mut collector, COMMANDS);
        let report = collector.json(&["report", "--since", "1h"]);
        assert_eq!(report["window"]["unrecorded"], 5);
        let sql = "SELECT first_number - (SELECT first_number FROM periods WHERE unrecorded AND NOT hourly)
                   FROM periods WHERE calls = 1 AND NOT hourly ORDER BY first_number DESC";
        let db = Connection::open(&path).unwrap();
        assert_eq!(db.query_row(sql, [], |row| row.get(0)), Ok(1));
    }
}

#[test]
fn a_damaged_open_period_is_written_again_or_set_aside() {
    let mut collector = Collector::start(&["--history-period", "1h"]);
    let path = collector.dir.join("snapshot.period");
    run(&collector, &[(ORDERS, &[1000; 5])]);
    calls(&collector);
    let whole = fs::read(&path).unwrap();
    // Later snapshots would rewrite the file by themselves, but an idle collector has none.
    cut_to_half(&path);
    assert_tells(&collector, "snapshot.period was removed or changed");
    wait_for("the file", || {
        (fs::read(&path).unwrap() == whole).then_some(())
    });

    collector.end_with("KILL");
    cut_to_half(&path);
    assert!(warns(
        &collector.json(&["report", "--since", "1h"]),
        "history_damaged"
    ));
    collector.restart();
    assert_tells(&collector, "snapshot.period cannot be used: it is");
    assert!(has_file(&collector, "snapshot.period.damaged-"));
    let report = collector.json(&["report", "--since", "1h"]);
    assert_eq!(report["window"]["unrecorded"], 5);
}
