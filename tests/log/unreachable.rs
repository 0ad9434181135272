//! A destination that cannot be reached at the start costs no statistics, and no record.

use std::fs::{self, OpenOptions};
use std::io::{BufRead, BufReader};
use std::net::{TcpListener, UdpSocket};
use std::os::unix::net::UnixDatagram;
use std::process::Command;

use super::{ALL_AT_ONCE, destination, parse, report_numbered, wait_for_log};
use crate::support::{Collector, wait_for};

#[test]
fn destinations_that_are_down_at_the_start_are_shown_and_get_their_records_later() {
    // An address of its own, so that no other test takes the ports in between.
    let host = ["127.0.0.1:0", "127.5.14.2:0"][usize::from(cfg!(target_os = "linux"))];
    let tcp = TcpListener::bind(host).unwrap().local_addr().unwrap();
    let udp = UdpSocket::bind(host).unwrap().local_addr().unwrap();
    let mut collector = Collector::stopped(&ALL_AT_ONCE);
    let [socket, pipe] = ["socket", "pipe"].map(|name| collector.temp.path().join(name));
    let made = Command::new("mkfifo").arg(&pipe).status();
    assert!(made.unwrap().success());
    collector.args.extend([
        format!("--log=syslog+tcp://{tcp}"),
        format!("--log=syslog+udp://{udp}"),
        format!("--log=syslog+unix:{}", socket.display()),
        format!("--log=file:{}", pipe.display()),
    ]);
    collector.restart();
    for (name, cause) in [
        ("+tcp", "cannot connect"),
        ("+unix", "no syslog daemon answers"),
        ("file:", "a pipe that nothing reads"),
    ] {
        wait_for_log(&collector, name, |log| log.error.contains(cause));
        assert!(collector.json(&["status"]).to_string().contains(cause));
        wait_for(cause, || collector.stderr().find(cause));
    }

    // It recovers with no record to prompt it.
    let _tcp = TcpListener::bind(tcp).unwrap();
    wait_for_log(&collector, "+tcp", |log| log.error.is_empty());

    report_numbered(&collector, "SELECT 1", 0..10);
    collector.wait_for_calls(10);
    let _udp = UdpSocket::bind(udp).unwrap();
    let _unix = UnixDatagram::bind(&socket).unwrap();
    // Open for writing too, so that opening it does not wait for the collector.
    let pipe = OpenOptions::new().read(true).write(true).open(pipe);
    for name in ["+tcp", "+udp", "+unix", "file:"] {
        wait_for_log(&collector, name, |log| {
            log.written == 10 && log.error.is_empty()
        });
    }
    let lines = BufReader::new(pipe.unwrap()).lines();
    for (number, line) in lines.take(10).enumerate() {
        assert_eq!(parse(&line.unwrap())[0]["rows"], number);
    }
}

#[test]
fn records_for_a_destination_that_never_comes_are_counted_as_dropped() {
    let mut collector = Collector::stopped(&ALL_AT_ONCE);
    let socket = collector.temp.path().join("socket");
    (collector.args).push(format!("--log=syslog+unix:{}", socket.display()));
    collector.restart();
    report_numbered(&collector, "SELECT 1", 0..10);
    let snapshot = collector.stop();
    let log = destination(&snapshot, "+unix");
    assert_eq!((snapshot.calls(), log.due, log.dropped), (10, 10, 10));
}

#[test]
#[ignore = "needs user namespaces and iproute2"]
fn a_name_that_does_not_resolve_yet_is_looked_up_again() {
    let mut collector = Collector::stopped(&["--log=syslog+udp://logs.invalid"]);
    let folder = collector.temp.path().to_owned();
    fs::write(folder.join("hosts"), "").unwrap();
    fs::write(folder.join("nsswitch.conf"), "hosts: files\n").unwrap();
    // With a network and a list of hosts of its own, so that no look-up leaves the test.
    let script = r#"ip link set lo up; mount --bind hosts /etc/hosts
        mount --bind nsswitch.conf /etc/nsswitch.conf; exec "$0" "$@""#;
    let (plain, mut apart) = (collector.command(), Command::new("unshare"));
    apart.args(["--map-root-user", "--net", "--mount", "sh", "-ec", script]);
    apart.arg(plain.get_program()).args(plain.get_args());
    apart.env_remove("CMDSTAT_KEY_FILE").current_dir(&folder);
    collector.restart_as(apart);

    wait_for_log(&collector, "+udp", |log| {
        log.error.contains("cannot find logs.invalid")
    });
    fs::write(folder.join("hosts"), "127.0.0.1 logs.invalid\n").unwrap();
    wait_for_log(&collector, "+udp", |log| log.error.is_empty());
}
