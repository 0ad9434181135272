//! Flags and destinations that are wrong at the start.

use std::fs;
use std::os::unix::net::UnixDatagram;

use super::{report_numbered, wait_for_lines};
use crate::support::{Collector, text};

#[track_caller]
fn refuses(args: &str, code: i32, cause: &str) {
    let collector = Collector::stopped(&args.split(' ').collect::<Vec<_>>());
    let folder = collector.temp.path();
    let _socket = UnixDatagram::bind(folder.join("socket")).unwrap();
    let output = collector.command().current_dir(folder).output().unwrap();
    let said = text(&output.stderr);
    assert!(said.contains(cause), "{args}: {said}");
    assert_eq!(output.status.code(), Some(code), "{args}: {said}");
}

#[test]
fn a_destination_that_is_a_mistake_stops_the_start_and_is_named() {
    let too_long = format!("syslog+unix:{}", "s".repeat(200));
    for (target, cause) in [
        ("file:no/such/log", "its directory does not exist"),
        ("file:.", "Is a directory"),
        ("file:socket", "it is a socket"),
        ("syslog+unix:.", "it is not a socket"),
        (&too_long, "path must be shorter"),
    ] {
        let cause = format!("cannot log to {target}: {cause}");
        refuses(&format!("--log {target}"), 1, &cause);
    }
}

#[test]
fn a_link_is_not_rotated() {
    let target = tempfile::NamedTempFile::new().unwrap();
    let folder = tempfile::tempdir().unwrap();
    let link = folder.path().join("link");
    std::os::unix::fs::symlink(&target, &link).unwrap();
    let flags = format!("--log file:{} --log-rotate-size 1MB", link.display());
    refuses(&flags, 1, "it is a link");
}

#[test]
fn flags_that_make_no_sense_are_wrong_usage() {
    refuses("--log slow.log", 2, "file:PATH");
    for (flags, cause) in [
        ("--log stderr", "twice"),
        ("--log syslog+tcp://127.0.0.1/logs", "//HOST:PORT"),
        ("--log file:a --log file:./a", "file:a and --log file:./a"),
        ("--log-min-duration 250", "unit"),
        ("--log-sample-rate 10", "from 0 to 1"),
        ("--log-sample-rate NaN", "from 0 to 1"),
        ("--log-sample-rate 0.1 --log-min-duration 0", "raise"),
        ("--log-total-size 1GB", "--log-rotate-size"),
        ("--log-total-size 1GB --log-rotate-size 1GB", "2 to 1000"),
        ("--log-window 1h", "at most 1m"),
        ("--syslog-facility kern", "local7"),
        ("--syslog-tag a:b", "letters"),
        ("--syslog-chunk-size 10", "at least 128 B"),
        ("--syslog-chunk-size 1MB --log syslog+unix:s", "60 KiB"),
    ] {
        refuses(&format!("--log stderr {flags}"), 2, cause);
    }
}

#[test]
fn settings_for_a_log_that_has_no_destination_draw_a_warning() {
    let warns = |args: &[&str]| {
        Collector::start(args)
            .stderr()
            .contains("nothing is logged")
    };
    assert!(warns(&["--log-min-duration=0"]) && !warns(&[]));
}

#[test]
fn the_configuration_file_sets_the_log_and_flags_add_to_it() {
    let mut collector = Collector::stopped(&["--log-min-duration=0"]);
    let [config, one, two] = ["toml", "one", "two"].map(|name| collector.temp.path().join(name));
    let [first, second] = [&one, &two].map(|path| path.display());
    let settings = format!("log = ['file:{first}', 'file:{second}']\nlog-format = 'text'");
    fs::write(&config, settings).unwrap();
    collector
        .args
        .push(format!("--config={}", config.display()));
    collector.restart();
    report_numbered(&collector, "SELECT 1", 0..1);
    assert!(wait_for_lines(&one, 1).ends_with("statement: SELECT ?\n"));
    assert_eq!(wait_for_lines(&one, 1), wait_for_lines(&two, 1));
}
