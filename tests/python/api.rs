//! Timers, tags, settings and the end of a process, with no database.

use std::fs;

use super::{calls_of, lines_by, python, row_of, run_cleanly, wait_for_goodbyes};
use crate::support::{Collector, cmdstat, run_with_input, succeed, text};

/// Runs a module of `apps/`, in whose processes this many clients end.
fn collect(module: &str, senders: usize) -> Collector {
    let collector = Collector::start(&[]);
    run_cleanly(python(&collector).args(["-m", module]), "");
    wait_for_goodbyes(&collector, senders);
    collector
}

#[test]
#[ignore = "needs Python's packages"]
fn timers_and_tags_work_in_blocks_decorators_tasks_and_threads() {
    let collector = collect("timers", 1);
    let expected = [
        "2 (unreadable) @ -",
        "1 abandoned @ - abandoned×1",
        "1 by code @ - 57014×1",
        "1 by hand @ -",
        "2 bytes @ -",
        "1 failing @ - KeyError×1",
        "1 inner @ -",
        "1 inner @ inner",
        "1 inner @ outer",
        "2 nap @ first",
        "2 nap @ second",
        "1 recorded @ -",
        "1 surrogate \u{fffd}\u{fffd}\u{fffd} @ -",
        "8000 threaded @ threads",
        "2 untagged again @ -",
    ];
    assert_eq!(lines_by(&collector, "job", &[]), expected);
    let recorded = row_of(&collector, "recorded", &[]);
    assert_eq!(recorded["total_ms"], 1500.0);
    assert_eq!([&recorded["rows"], &recorded["counters"]["reads"]], [3, 7]);
    assert_eq!(row_of(&collector, "by hand", &[])["rows"], 2);
    assert_eq!(row_of(&collector, "bytes", &[])["rows"], 0);
    assert!(row_of(&collector, "nap", &[])["min_ms"].as_f64() >= Some(19.0));
}

#[test]
#[ignore = "needs Python's packages"]
fn every_process_says_goodbye_however_it_began() {
    // The parent has three clients in turn, and four children.
    let collector = collect("processes", 7);
    let expected = [
        "1 after close @ -",
        "1 at exit @ -",
        "1 before the forks @ -",
        "1 child @ fork",
        "1 child @ forkserver",
        "1 child @ os.fork",
        "1 child @ spawn",
    ];
    assert_eq!(lines_by(&collector, "job", &[]), expected);
}

#[test]
#[ignore = "needs Python's packages"]
fn a_pool_that_kills_its_workers_loses_nothing() {
    let collector = Collector::start(&[]);
    let script = "
import cmdstat, multiprocessing
@cmdstat.timed('work')
def work(number): pass
with multiprocessing.get_context('fork').Pool(4) as pool: pool.map(work, range(40))";
    run_cleanly(&mut python(&collector), script);
    collector.wait_for_calls(40);
}

/// gunicorn's master may signal a worker that is ending already.
#[test]
#[ignore = "needs Python's packages"]
fn a_signal_late_in_the_exit_loses_nothing() {
    let collector = Collector::start(&[]);
    let script = "
import atexit, signal
atexit.register(signal.raise_signal, signal.SIGTERM)
import cmdstat
for _ in range(3):
    with cmdstat.timed('work'): pass";
    let output = run_with_input(&mut python(&collector), script.as_bytes());
    assert_eq!(output.status.code(), None, "{output:?}");
    assert_eq!(wait_for_goodbyes(&collector, 1).calls(), 3);
}

#[test]
#[ignore = "needs Python's packages"]
fn settings_reach_backends_that_exist_and_bad_ones_change_nothing() {
    let plain = Collector::start(&[]);
    let key = plain.temp.path().join("key");
    succeed(cmdstat().arg("keygen").arg(&key), "");
    let sealed = Collector::start(&["--key-file", key.to_str().unwrap()]);
    let mut python = python(&plain);
    python.args(["-m", "settings_changes", &sealed.address]);
    run_cleanly(python.arg(&key).env("CMDSTAT_SERVICE", "shop"), "");
    for (collector, service, application, command) in [
        (&plain, "shop", "settings_changes.py", "first"),
        (&sealed, "till", "cashier", "second"),
    ] {
        wait_for_goodbyes(collector, 1);
        let labels = ["--service", service, "--application", application];
        assert_eq!(calls_of(collector, &labels), [(command.into(), 2)].into());
        assert_eq!(collector.snapshot().calls(), 2);
    }
}

#[test]
#[ignore = "needs Python's packages"]
fn a_bad_environment_or_an_absent_collector_raises_nothing() {
    let mut collector = Collector::start(&[]);
    let bad_key = collector.temp.path().join("key");
    fs::write(&bad_key, "no key").unwrap();
    let script = "import cmdstat\nfor _ in range(3):\n    with cmdstat.timed('work'): pass\n\
                  cmdstat.close()\nprint(cmdstat.stats())";
    for (name, value) in [
        ("CMDSTAT_ADDRESS", "nowhere"),
        ("CMDSTAT_KEY_FILE", bad_key.to_str().unwrap()),
    ] {
        let output = run_with_input(python(&collector).env(name, value), script.as_bytes());
        let log = text(&output.stderr);
        assert!(output.status.success(), "{log}");
        assert!(log.starts_with("cmdstat reports nothing") && log.contains(value));
        assert_eq!(log.lines().count(), 1, "{log}");
    }
    assert_eq!(collector.stop().calls(), 0);
    let stats = succeed(&mut python(&collector), script);
    assert_eq!(stats, "Stats(events=3, sent=0, dropped=3)\n");
}
