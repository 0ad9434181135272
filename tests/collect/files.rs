//! The collector's files, through crashes, damage and bad disks.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use cmdstat_client::Labels;
use cmdstat_protocol::snapshot::Snapshot;

use super::{group, refusal, report, under};
use crate::support::{Collector, released, signal, text, wait_for};

fn names(folder: &Path) -> Vec<String> {
    let entries = fs::read_dir(folder).unwrap();
    entries
        .map(|entry| entry.unwrap().file_name().into_string().unwrap())
        .collect()
}

#[test]
fn a_quiet_collector_rewrites_nothing_and_is_still_seen_to_be_live() {
    let mut collector = Collector::start(&[]);
    let client = collector.client();
    let backend = client.backend(Labels::new());
    backend.start("SELECT 1").finish(1);
    let settled = collector.wait_until("all of it", |snapshot| {
        snapshot.calls() == 1 && snapshot.backends.len() == 1
    });
    let datagrams = client.stats().datagrams;
    wait_for("two heartbeats", || {
        (client.stats().datagrams >= datagrams + 2).then_some(())
    });
    assert_eq!(
        collector.snapshot().collector.serial,
        settled.collector.serial
    );
    assert!(collector.read(&["status"]).status.success());
    collector.end_with("KILL");
    assert_eq!(collector.read(&["status"]).status.code(), Some(1));
}

#[test]
#[ignore = "builds the first release"]
fn a_large_snapshot_that_is_written_over_is_whole_and_no_copy_outlasts_a_reset_or_the_collector() {
    let mut collector = Collector::start(&[]);
    let (path, dir) = (collector.dir.join("snapshot"), collector.dir.clone());
    let spares = || {
        names(&dir)
            .into_iter()
            .filter(|name| name.starts_with(".snapshot.tmp-"))
    };
    let columns = "a, ".repeat(1000);
    let lines = String::from_iter((0..400).map(|table| {
        format!("{{\"command\":\"SELECT {columns}b FROM t{table}\",\"duration_ms\":1}}\n")
    }));
    let fill = || {
        assert!(collector.send(&[], &lines).status.success());
        // A file that has been read is not written over, so this looks only at its time.
        let modified = || path.metadata().unwrap().modified().unwrap();
        for _ in 0..4 {
            let before = modified();
            report(&collector, "SELECT 1", 1);
            wait_for("a snapshot", || (modified() != before).then_some(()));
        }
        let snapshot = collector.wait_for_calls(404);
        assert_eq!(
            (
                snapshot.groups.len(),
                group(&snapshot, "SELECT ?").stats.calls
            ),
            (401, 4)
        );
    };
    fill();
    let mut released = released::cmdstat();
    let report = released
        .args(["report", "--format", "json"])
        .arg(&path)
        .output()
        .unwrap();
    let report: serde_json::Value = serde_json::from_slice(&report.stdout).unwrap();
    assert_eq!(report["totals"]["calls"], 404);
    assert!(collector.read(&["reset"]).status.success());
    assert_eq!(spares().count(), 0);
    fill();
    assert_eq!(collector.stop().calls(), 404);
    assert_eq!(spares().count(), 0);
}

#[test]
fn a_damaged_snapshot_is_set_aside_and_the_checkpoint_serves() {
    let mut collector = Collector::start(&[]);
    report(&collector, "SELECT 1", 7);
    collector.stop();
    let good = fs::read(collector.dir.join("snapshot")).unwrap();
    fs::write(collector.dir.join(".snapshot.tmp-left"), "over").unwrap();
    let damages = [
        &good[..good.len() / 2],
        b"",
        b"something else altogether, and long",
    ];
    for damaged in damages {
        fs::write(collector.dir.join("snapshot"), damaged).unwrap();
        collector.restart();
        assert!(collector.stderr().contains("it is kept as"));
        assert_eq!(collector.stop().calls(), 7);
    }
    let mut names = names(&collector.dir);
    assert!(!names.iter().any(|name| name.contains(".tmp-")));
    names.retain(|name| name.starts_with("snapshot.damaged-"));
    names.sort();
    assert!(
        names
            .iter()
            .map(|name| fs::read(collector.dir.join(name)).unwrap())
            .eq(damages)
    );
}

#[test]
fn a_file_of_a_newer_version_is_refused_and_left_alone() {
    let mut collector = Collector::start(&[]);
    collector.stop();
    let path = collector.dir.join("snapshot");
    let mut newer = fs::read(&path).unwrap();
    newer[8] = 99;
    fs::write(&path, &newer).unwrap();
    assert!(refusal(&mut collector.command()).contains("format version 99"));
    assert_eq!(fs::read(&path).unwrap(), newer);
}

#[test]
fn the_golden_snapshot_is_resumed() {
    let mut collector = Collector::stopped(&["--keep-literals"]);
    fs::create_dir(&collector.dir).unwrap();
    let golden = include_bytes!("../../protocol/tests/golden/snapshot-v1");
    fs::write(collector.dir.join("snapshot"), golden).unwrap();
    collector.restart();
    assert_eq!(
        collector.stop().groups,
        Snapshot::from_bytes(golden).unwrap().groups
    );
}

#[test]
fn after_a_power_cut_empties_the_tmpfs_the_checkpoint_serves() {
    let mut collector = Collector::stopped(&["--checkpoint-interval", "1s", "--snapshot"]);
    let volatile = collector.temp.path().join("run/snapshot");
    collector.args.push(volatile.to_str().unwrap().into());
    collector.restart();
    assert_eq!(
        fs::read_link(collector.dir.join("snapshot")).unwrap(),
        volatile
    );
    report(&collector, "SELECT 1", 7);
    let checkpoint = collector.dir.join("checkpoint");
    wait_for("a checkpoint", || {
        Snapshot::open(&checkpoint)
            .ok()
            .filter(|snapshot| snapshot.calls() == 7)
    });
    collector.end_with("KILL");
    fs::remove_dir_all(volatile.parent().unwrap()).unwrap();
    assert_eq!(collector.json(&["report"])["totals"]["calls"], 7);
    collector.restart();
    assert_eq!(collector.snapshot().calls(), 7);
}

#[test]
fn files_are_not_for_the_world_unless_the_mode_says_so() {
    for (flags, file, folder) in [
        (&[][..], 0o640, 0o750),
        (&["--file-mode", "644"], 0o644, 0o755),
    ] {
        let mut collector = Collector::start(flags);
        let dir = collector.dir.clone();
        let mode = |name: &str| dir.join(name).metadata().unwrap().mode() & 0o777;
        assert_eq!(mode("control"), 0o600);
        collector.stop();
        assert_eq!(mode("."), folder);
        names(&dir)
            .iter()
            .for_each(|name| assert_eq!(mode(name), file, "{name}"));
    }
}

#[test]
#[ignore = "needs a mount namespace"]
fn a_full_disk_keeps_the_last_snapshot_is_reported_and_heals() {
    let mut collector = Collector::stopped(&[]);
    let disk = collector.dir.clone();
    fs::create_dir(&disk).unwrap();
    let mount = r#"mount -t tmpfs -o size=1m tmpfs "$0" && exec "$@""#;
    let wrapper = [
        "unshare",
        "--map-root-user",
        "--mount",
        "sh",
        "-c",
        mount,
        disk.to_str().unwrap(),
    ];
    collector.restart_as(under(&wrapper, &collector.command()));
    collector.dir = format!("/proc/{}/root{}", collector.pid(), disk.display()).into();
    report(&collector, "SELECT 1", 3);
    collector.wait_until("its goodbye", |snapshot| snapshot.calls() == 3);

    assert!(fs::write(collector.dir.join("filler"), vec![1; 2 << 20]).is_err());
    // The new snapshot is larger than any room that the old one may give up.
    report(&collector, &format!("SELECT {}b", "a, ".repeat(10_000)), 4);
    let complaint = || text(&collector.read(&["report"]).stderr);
    wait_for("readers to warn", || {
        complaint().contains("No space left").then_some(())
    });
    assert_eq!(collector.snapshot().calls(), 3);

    fs::remove_file(collector.dir.join("filler")).unwrap();
    assert!(collector.wait_for_calls(7).health.write_failures > 0);
    wait_for("the warning to end", || {
        (!complaint().contains("No space left")).then_some(())
    });
    assert_eq!(
        collector
            .stderr()
            .matches("snapshot: No space left")
            .count(),
        1
    );
}

#[test]
#[ignore = "needs strace"]
fn a_stalled_disk_loses_nothing_and_keeps_known_and_slow_groups() {
    let mut collector = Collector::start(&["--recv-buffer", "208KiB"]);
    report(&collector, "SELECT * FROM known", 1);
    collector.wait_for_calls(1);

    // Holds the writer in its next rename, until strace ends.
    let tasks = fs::read_dir(format!("/proc/{}/task", collector.pid())).unwrap();
    let is_writer =
        |task: &fs::DirEntry| fs::read_to_string(task.path().join("comm")).unwrap() == "writer\n";
    let writer = tasks.flatten().find(is_writer).unwrap().file_name();
    let log = collector.temp.path().join("strace");
    let mut strace = std::process::Command::new("strace");
    strace
        .args([
            "-e",
            "trace=/^rename",
            "-e",
            "inject=/^rename:delay_enter=600s",
            "-p",
        ])
        .arg(writer);
    let mut strace = strace
        .stderr(fs::File::create(&log).unwrap())
        .spawn()
        .unwrap();
    let traced = |word: &str| {
        fs::read_to_string(&log)
            .unwrap()
            .contains(word)
            .then_some(())
    };
    wait_for("strace", || traced("attached"));
    report(&collector, "SELECT * FROM known", 1);
    wait_for("the writer to be held", || traced("rename"));

    let line = |table: &str, ms: u32| {
        format!("{{\"command\":\"SELECT * FROM {table}\",\"duration_ms\":{ms}}}\n")
    };
    let flood: String = (0..100_000)
        .map(|n| line(&format!("once_{n}"), 1))
        .collect();
    let sent = collector.send(&[], &(flood + &line("known", 1) + &line("slow", 30_000)));
    assert_eq!(collector.snapshot().calls(), 1);
    strace.kill().and_then(|()| strace.wait()).unwrap();
    assert!(sent.status.success());

    let snapshot = collector.stop();
    assert_eq!(
        (snapshot.calls(), snapshot.ledger.total.lost()),
        (100_004, 0)
    );
    assert!(snapshot.health.overflowed > 50_000);
    assert_eq!(group(&snapshot, "SELECT * FROM known").stats.calls, 3);
    assert_eq!(group(&snapshot, "SELECT * FROM slow").stats.calls, 1);
}

#[test]
fn a_start_without_keep_literals_drops_those_that_were_kept() {
    let mut collector = Collector::start(&["--keep-literals"]);
    report(&collector, "SELECT 'secret'", 1);
    assert_eq!(
        &*collector.stop().groups[0].stats.slowest.text,
        "SELECT 'secret'"
    );
    collector.args.clear();
    collector.restart();
    assert_eq!(&*collector.stop().groups[0].stats.slowest.text, "");
}

#[test]
fn a_start_that_fails_does_not_shorten_the_outage() {
    let mut collector = Collector::start(&[]);
    collector.end_with("KILL");
    let crashed = std::time::UNIX_EPOCH.elapsed().unwrap().as_nanos() as u64;
    // A socket of this process could live on in a child that another test is starting.
    let mut rival = Collector::stopped(&[]);
    rival.address.clone_from(&collector.address);
    rival.restart();
    refusal(&mut collector.command());
    rival.stop();
    collector.restart();
    assert!(collector.snapshot().collector.outages[0].from_ns <= crashed);
}

/// Runs `change` while the collector is suspended, so that it finds all of it done.
fn while_suspended(collector: &Collector, change: impl FnOnce()) {
    signal(collector.pid(), "STOP");
    change();
    signal(collector.pid(), "CONT");
}

fn calls_in_history(collector: &Collector) -> serde_json::Value {
    collector.json(&["report", "--since", "1h"])["totals"]["calls"].take()
}

#[test]
fn removed_files_are_put_back_and_keep_a_second_collector_out_meanwhile() {
    let collector = Collector::start(&["--history-period", "1s"]);
    report(&collector, "SELECT 1", 7);
    collector.wait_for_calls(7);
    assert_eq!(calls_in_history(&collector), 7);
    let mut second = Collector::stopped(&[]);
    second.dir.clone_from(&collector.dir);
    while_suspended(&collector, || {
        for name in names(&collector.dir) {
            fs::remove_file(collector.dir.join(name)).unwrap();
        }
        let mut rival = under(&["timeout", "30"], &second.command());
        assert!(refusal(&mut rival).contains("another collector"));
    });
    wait_for("the files", || {
        let all = [
            "lock",
            "control",
            "snapshot",
            "checkpoint",
            "history.db",
            "history.position",
        ];
        all.iter()
            .all(|name| collector.dir.join(name).exists())
            .then_some(())
    });
    let status = collector.read(&["status"]);
    assert!(status.status.success());
    for said in [collector.stderr(), text(&status.stderr)] {
        assert!(
            said.contains("put back: lock, control socket, snapshot"),
            "{said}"
        );
    }
    assert_eq!(calls_in_history(&collector), 7);
    assert!(refusal(&mut second.command()).contains(&format!("pid {}", collector.pid())));

    for name in ["control", "checkpoint"] {
        let path = collector.dir.join(name);
        fs::remove_file(&path).unwrap();
        wait_for(name, || path.exists().then_some(()));
    }
    assert_eq!(
        Snapshot::open(collector.dir.join("checkpoint"))
            .unwrap()
            .calls(),
        7
    );
    assert!(collector.read(&["reset"]).status.success());
}

#[test]
fn a_directory_that_is_removed_just_before_the_exit_costs_nothing() {
    let mut collector = Collector::start(&[]);
    report(&collector, "SELECT 1", 3);
    collector.stop();
    collector.restart();
    report(&collector, "SELECT 1", 4);
    signal(collector.pid(), "STOP");
    fs::remove_dir_all(&collector.dir).unwrap();
    signal(collector.pid(), "TERM");
    assert!(
        collector.end_with("CONT").success(),
        "{}",
        collector.stderr()
    );
    assert!(collector.stderr().contains("put back: directory, lock"));
    assert_eq!(
        Snapshot::open(collector.dir.join("checkpoint"))
            .unwrap()
            .calls(),
        7
    );
    assert_eq!(calls_in_history(&collector), 7);
}

#[test]
fn a_collector_whose_directory_another_has_taken_saves_its_totals_and_stops() {
    for second_still_runs in [true, false] {
        let mut first = Collector::start(&[]);
        report(&first, "SELECT 1", 7);
        first.wait_for_calls(7);
        signal(first.pid(), "STOP");
        fs::remove_dir_all(&first.dir).unwrap();
        let mut second = Collector::stopped(&[]);
        second.dir.clone_from(&first.dir);
        second.restart();
        report(&second, "SELECT 1", 2);
        if !second_still_runs {
            second.stop();
        }
        assert_eq!(first.end_with("CONT").code(), Some(1));
        let said = first.stderr();
        let saved = said.split_once("`cmdstat report ").unwrap().1;
        let saved = Snapshot::open(saved.split_once('`').unwrap().0).unwrap();
        assert_eq!(saved.calls(), 7);
        if second_still_runs {
            assert!(second.dir.join("control").exists());
            second.stop();
        }
        assert_eq!(
            second
                .stderr()
                .lines()
                .filter(|line| line.contains("removed"))
                .count(),
            0
        );
        assert_eq!(second.snapshot().calls(), 2);
        assert_eq!(calls_in_history(&second), 2);
    }
}

#[test]
fn files_that_are_cut_under_an_idle_collector_are_written_again() {
    let mut collector = Collector::start(&["--checkpoint-interval", "1s"]);
    report(&collector, "SELECT 1", 7);
    let paths = ["snapshot", "checkpoint"].map(|name| collector.dir.join(name));
    let both_are_whole = || {
        let calls = |path| Some(Snapshot::open(path).ok()?.calls());
        (paths.each_ref().map(calls) == [Some(7); 2]).then_some(())
    };
    for path in &paths {
        wait_for("both files", both_are_whole);
        let file = fs::File::options().write(true).open(path).unwrap();
        file.set_len(100).unwrap();
    }
    wait_for("both files", both_are_whole);
    collector.end_with("KILL");
    assert!(collector.stderr().contains("changed by another program"));
    collector.restart();
    assert_eq!(collector.stop().calls(), 7);
}

#[test]
fn files_that_a_power_cut_left_empty_are_no_damage() {
    let mut collector = Collector::start(&["--checkpoint-interval", "1s"]);
    report(&collector, "SELECT 1", 7);
    let checkpoint = collector.dir.join("checkpoint");
    wait_for("a checkpoint", || {
        (Snapshot::open(&checkpoint).ok()?.calls() == 7).then_some(())
    });
    collector.end_with("KILL");
    for name in ["snapshot", "snapshot.period"] {
        fs::write(collector.dir.join(name), "").unwrap();
    }
    collector.restart();
    assert_eq!(collector.stop().calls(), 7);
    let names = names(&collector.dir);
    assert!(
        !names.iter().any(|name| name.contains("damaged")),
        "{names:?}"
    );
}
