//! Loading, installing and configuring.

use std::fs;
use std::net::UdpSocket;
use std::time::Duration;

use super::{assert_groups, contents, find, finish, start};
use crate::support::postgres::{Cluster, extension, make};
use crate::support::{Collector, wait_for};

#[test]
#[ignore = "needs PostgreSQL"]
fn make_install_installs_the_library() {
    extension();
    let root = tempfile::tempdir().unwrap();
    let destination = format!("DESTDIR={}", root.path().display());
    let output = make().args(["install", &destination]).output().unwrap();
    assert!(output.status.success(), "{output:?}");
    assert!(contents(root.path()).contains("cmdstat_worker_main"));
}

#[test]
#[ignore = "needs PostgreSQL"]
fn loaded_the_wrong_way_it_says_how_to_load_it() {
    let (_collector, cluster) = start(&["shared_preload_libraries = ''"]);
    let advice = "shared_preload_libraries = 'cmdstat'";
    let failure = cluster.connect().query("LOAD 'cmdstat'").ready();
    assert!(failure.unwrap_err().text.contains(advice));

    let mut session = cluster.connect_with(&[("session_preload_libraries", "cmdstat")]);
    assert_eq!(session.run("SELECT 1"), [["1"]]);
    assert!(cluster.log().contains("WARNING:  cmdstat must be loaded"));
}

#[test]
#[ignore = "needs PostgreSQL"]
fn it_can_be_preloaded_by_its_path_without_being_installed() {
    let (mut collector, mut cluster) = start(&[]);
    let path = cluster.add_file("elsewhere.so", &fs::read(extension()).unwrap());
    let preload = format!("shared_preload_libraries = '{}'", path.display());
    cluster.reload(&[&preload, "dynamic_library_path = '$libdir'"]);
    cluster.stop();
    cluster.restart();
    cluster.connect().run("SELECT 1");
    assert_groups(&finish(&mut collector, &mut cluster), &["SELECT ? | 1 1"]);
}

#[test]
#[ignore = "needs PostgreSQL"]
fn only_a_superuser_changes_the_settings() {
    let (mut collector, mut cluster) = start(&[]);
    cluster.untracked().run("CREATE ROLE app LOGIN");
    let mut session = cluster.connect_with(&[("user", "app")]);
    for name in ["track = none", "track_timing = on", "track_parameters = on"] {
        assert_eq!(session.fail(format!("SET cmdstat.{name}")), "42501");
    }
    assert_eq!(session.fail("SHOW cmdstat.key_file"), "42501");
    let mut admin = cluster.connect();
    admin.run("SELECT 1 AS a; SET cmdstat.track = none; SELECT 1 AS b; RESET ALL; SELECT 1 AS c");
    assert_groups(
        &finish(&mut collector, &mut cluster),
        &[
            "SET cmdstat.track = none | 1 0 42501",
            "SET cmdstat.track_timing = ON | 1 0 42501",
            "SET cmdstat.track_parameters = ON | 1 0 42501",
            "SHOW cmdstat.key_file | 1 0 42501",
            "SELECT ? AS a | 1 1",
            "RESET ALL | 1 0",
            "SELECT ? AS c | 1 1",
        ],
    );
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_reload_moves_to_another_collector_and_a_bad_address_only_loses_events() {
    let (mut first, mut cluster) = start(&[]);
    let mut second = Collector::start(&[]);
    let mut session = cluster.connect();
    session.run("SELECT 1 AS first");
    first.wait_for_calls(1);

    cluster.reload(&["cmdstat.address = 'no port'"]);
    cluster.wait_for_log("is not an address");
    // Enough to wake the worker, which has nowhere to send them.
    session.run("SELECT 1;".repeat(10_000));

    let port = second.address.rsplit(':').next().unwrap();
    let by_name = format!("cmdstat.address = 'localhost:{port}'");
    cluster.reload(&[&by_name, "cmdstat.service = 'moved'"]);
    second.wait_until("the connection", |snapshot| snapshot.backends.len() == 1);
    session.run("SELECT 1 AS second");

    let snapshot = finish(&mut second, &mut cluster);
    assert_eq!(snapshot.ledger.total.sent, 10_001);
    assert_eq!(
        &*find(&snapshot, "SELECT ? AS second").unwrap().service,
        "moved"
    );
    assert_groups(&first.stop(), &["SELECT ? AS first | 1 1"]);
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_bad_key_file_stops_all_sending_until_it_is_mended() {
    let key = "5a".repeat(32) + "\n";
    let mut collector = Collector::stopped(&[]);
    let key_file = collector.temp.path().join("key");
    fs::write(&key_file, &key).unwrap();
    collector
        .args
        .push(format!("--key-file={}", key_file.display()));
    collector.restart();

    // At first the server sends in the clear, to a socket of the test's.
    let spy = UdpSocket::bind("127.0.0.1:0").unwrap();
    let to_spy = format!("cmdstat.address = '{}'", spy.local_addr().unwrap());
    let mut cluster = Cluster::start(&collector, &[&to_spy]);
    spy.set_read_timeout(Some(Duration::from_millis(10)))
        .unwrap();
    let heard = |words: &str| {
        let mut datagram = vec![0; 1 << 16];
        let mut all = std::iter::from_fn(|| {
            let len = spy.recv(&mut datagram).ok()?;
            Some(crate::support::text(&datagram[..len]))
        });
        all.any(|line| line.contains(words))
    };
    let mut session = cluster.connect();
    session.run("SELECT 1 AS in_the_clear");
    wait_for("a datagram", || heard("in_the_clear").then_some(()));

    let path = cluster.add_file("key", b"not a key");
    cluster.reload(&[&format!("cmdstat.key_file = '{}'", path.display())]);
    cluster.wait_for_log("Nothing is sent");
    session.run("SELECT 1 AS private");
    // A shutdown would send all that is left.
    cluster.stop();
    assert!(!heard("private"));

    cluster.restart();
    cluster.reload(&[&format!("cmdstat.address = '{}'", collector.address)]);
    cluster.wait_for_log("Nothing is sent");
    cluster.add_file("key", key.as_bytes());
    cluster.wait_for_log("sending again");
    cluster.connect().run("SELECT 1 AS sealed");
    let snapshot = finish(&mut collector, &mut cluster);
    assert!(find(&snapshot, "SELECT ? AS sealed").is_some());
}
