//! What a real rsyslog makes of the log.

use std::path::Path;
use std::process::Command;

use cmdstat_client::{Event, Labels};

use super::{ALL_AT_ONCE, MS, long_statement, parse, report, report_numbered, wait_for_lines};
use crate::support::rsyslog::Rsyslog;
use crate::support::{Collector, run_with_input, text, wait_for};

impl Rsyslog {
    fn collector(&self, format: &str, with_udp: bool) -> Collector {
        let targets = [
            format!("--log=syslog+unix:{}", self.path("socket").display()),
            format!("--log=syslog+tcp://127.0.0.1:{}", self.tcp_port),
            format!("--log=syslog+udp://127.0.0.1:{}", self.udp_port),
        ];
        let mut args = vec!["--keep-literals", "--syslog-facility=local3"];
        args.extend(ALL_AT_ONCE.into_iter().chain(["--log-format", format]));
        args.extend(
            targets
                .iter()
                .map(String::as_str)
                .take(2 + usize::from(with_udp)),
        );
        Collector::start(&args)
    }
}

/// Runs a script of the manual: the first that follows these words.
fn as_documented(words: &str, input: &[u8]) -> Vec<u8> {
    let manual = include_str!("../../docs/reference/log.md")
        .split_once(words)
        .unwrap()
        .1;
    let script = manual.split_once("```python\n").unwrap().1;
    let script = script.split_once("```").unwrap().0;
    let output = run_with_input(Command::new("python3").args(["-c", script]), input);
    assert!(output.status.success(), "{}", text(&output.stderr));
    output.stdout
}

/// The records in a daemon's file, once there are this many.
pub fn joined(path: &Path, count: usize) -> String {
    wait_for("the daemon to write every chunk", || {
        let lines = wait_for_lines(path, count);
        let records = text(&as_documented("### Long records", lines.as_bytes()));
        (records.lines().count() == count).then_some(records)
    })
}

#[test]
#[ignore = "needs rsyslog and python3"]
fn rsyslog_receives_records_by_unix_socket_udp_and_tcp() {
    let rsyslog = Rsyslog::start();
    let collector = rsyslog.collector("jsonl", true);
    let long = long_statement(20_000);
    report_numbered(&collector, "SELECT 'é'", 0..50);
    report_numbered(&collector, &long, 50..51);
    for path in ["unix", "udp", "tcp"].map(|name| rsyslog.path(name)) {
        for (number, record) in parse(&joined(&path, 51)).iter().enumerate() {
            assert_eq!(record["rows"], number);
            assert!(record["command"] == if number < 50 { "SELECT 'é'" } else { &long });
        }
        let tag = format!(" cmdstat[{}]", collector.pid());
        assert!(
            wait_for_lines(&path, 51)
                .lines()
                .all(|line| line.contains(&tag))
        );
    }
}

#[test]
#[ignore = "needs rsyslog and python3"]
fn a_statement_of_10_mb_is_rebuilt_byte_for_byte_from_what_rsyslog_wrote() {
    let statement = long_statement(10_000_000);
    for format in ["jsonl", "text"] {
        let rsyslog = Rsyslog::start();
        let collector = rsyslog.collector(format, false);
        report(&collector, Labels::new(), [Event::new(&statement, MS)]);
        for name in ["unix", "tcp"] {
            let record = joined(&rsyslog.path(name), 1);
            if format == "jsonl" {
                assert!(parse(&record)[0]["command"] == statement, "{name}");
            } else {
                let escaped = record.split_once("statement: ").unwrap().1.trim_end();
                let rebuilt = text(&as_documented("### Escapes", escaped.as_bytes()));
                assert!(rebuilt.replace("\n\t", "\n") == statement, "{name}");
            }
        }
    }
}
