//! A destination that takes nothing costs only its own records, and they are counted.

use std::fs::{File, OpenOptions};
use std::io::{BufRead, BufReader, Read};
use std::net::TcpListener;
use std::os::unix::fs::OpenOptionsExt;
use std::process::{Command, Stdio};
use std::thread;

use super::{ALL_AT_ONCE, destination, numbers, parse, planned, records};
use super::{report_numbered, wait_for_log};
use crate::support::{Collector, KillOnDrop, signal, text, wait_for, wait_for_exit};

/// With `command`, these are over ten times what a queue, a pipe and a socket's buffers hold.
const EVENTS: u64 = 10_000;

fn command() -> String {
    format!("SELECT {}", "a_column, ".repeat(200))
}

/// Has a collector log to a file with room, and with a small queue to another destination.
fn planned_with(other: impl FnOnce(&Collector) -> String) -> (Collector, std::path::PathBuf) {
    let (mut collector, path) = planned(&[&ALL_AT_ONCE[..], &["--log-queue=4MiB"]].concat());
    let other = format!("--log={}", other(&collector));
    collector.args.push(other);
    (collector, path)
}

/// Sends the events in steps that fit a queue, so that only a blocked destination drops any.
fn flood(collector: &Collector, path: &std::path::Path) {
    let mut file = BufReader::new(File::open(path).unwrap());
    let mut lines = 0;
    for first in (0..EVENTS).step_by(1000) {
        report_numbered(collector, &command(), first..first + 1000);
        wait_for("the healthy file to keep up", || {
            lines += (&mut file)
                .bytes()
                .flatten()
                .filter(|&byte| byte == b'\n')
                .count() as u64;
            (lines == first + 1000).then_some(())
        });
    }
    assert_eq!(collector.wait_for_calls(EVENTS).calls(), EVENTS);
}

#[test]
fn a_stalled_pipe_is_reported_and_once_it_recovers_the_log_says_what_is_missing() {
    let (mut collector, path) =
        planned_with(|collector| format!("file:{}/fifo.log", collector.temp.path().display()));
    let fifo = collector.temp.path().join("fifo.log");
    let made = Command::new("mkfifo").arg(&fifo).status().unwrap();
    assert!(made.success());
    let mut idle = OpenOptions::new();
    let _idle = idle.read(true).custom_flags(libc::O_NONBLOCK).open(&fifo);
    collector.restart();

    flood(&collector, &path);
    let log = wait_for_log(&collector, "fifo.log", |log| log.error.contains("stalled"));
    assert!(log.due == EVENTS && log.dropped > EVENTS / 2, "{log:?}");
    let status = collector.json(&["status"]).to_string();
    assert!(status.contains(&format!(r#""dropped":{}"#, log.dropped)));

    let pipe = File::open(&fifo).unwrap();
    let reader = thread::spawn(|| std::io::read_to_string(pipe).unwrap());
    wait_for_log(&collector, "fifo.log", |log| {
        log.written + log.dropped == EVENTS && log.error.is_empty()
    });
    report_numbered(&collector, "SELECT 1", EVENTS..EVENTS + 1);
    let log = destination(&collector.stop(), "fifo.log");

    // Each record is there, or is counted by a notice that stands in its place.
    let piped = parse(&reader.join().unwrap());
    let mut next = 0;
    for record in &piped {
        assert!(record["rows"].is_null() || record["rows"] == next);
        next += record["missing"].as_u64().unwrap_or(1);
    }
    assert_eq!(next, EVENTS + 1);
    assert_eq!(numbers(&piped, "rows").len() as u64, log.written);
    assert_eq!(log.written + log.dropped, log.due);
    assert_eq!(numbers(&records(&path), "rows"), Vec::from_iter(0..=EVENTS));
}

#[test]
fn a_stalled_standard_error_delays_no_exit_and_the_counts_match_what_it_took() {
    let (mut collector, path) = planned_with(|_| "stderr".into());
    let mut child = KillOnDrop(collector.command().stderr(Stdio::piped()).spawn().unwrap());
    let mut stderr = BufReader::new(child.stderr.take().unwrap());
    collector.address = (stderr.by_ref().lines().map(Result::unwrap))
        .find_map(|line| {
            Some(
                line.split_once("listening on ")?
                    .1
                    .split(',')
                    .next()?
                    .into(),
            )
        })
        .unwrap();

    flood(&collector, &path);
    signal(child.id(), "TERM");
    assert!(wait_for_exit(&mut child).success());

    let mut said = Vec::new();
    stderr.read_to_end(&mut said).unwrap();
    let said = text(&said);
    let lines = said.lines().filter(|line| !line.starts_with("cmdstat: "));
    let taken = lines.flat_map(parse).count() as u64;
    let log = destination(&collector.snapshot(), "stderr");
    assert!(taken > 0);
    assert_eq!((log.written, log.dropped), (taken, EVENTS - taken));
}

#[test]
fn a_server_that_reads_nothing_and_a_full_device_leave_the_books_exact() {
    let server = TcpListener::bind("127.0.0.1:0").unwrap();
    let (mut collector, path) =
        planned_with(|_| format!("syslog+tcp://{}", server.local_addr().unwrap()));
    let mut names = vec!["syslog+tcp"];
    if cfg!(target_os = "linux") {
        collector.args.push("--log=file:/dev/full".into());
        names.push("/dev/full");
    }
    collector.restart();
    flood(&collector, &path);
    let snapshot = collector.stop();
    assert_eq!(snapshot.calls(), EVENTS);
    for log in names.into_iter().map(|name| destination(&snapshot, name)) {
        assert!(log.dropped > 0 && !log.error.is_empty(), "{log:?}");
        assert_eq!((log.due, log.written + log.dropped), (EVENTS, EVENTS));
        let farewell = format!("{}: {} of {EVENTS} records", log.name, log.dropped);
        assert!(collector.stderr().contains(&farewell));
    }
}
