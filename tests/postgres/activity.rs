//! What each connection is doing.

use cmdstat_protocol::State;
use cmdstat_protocol::snapshot::Backend;

use super::readers::wait_for_activity;
use super::{group, start};
use crate::support::{Collector, free_tcp_port};

/// Leaves the worker with the server's own copies of running commands, which it must parse.
const ONLY_STATUS_TEXTS: &str = "cmdstat.running_text_size = 0";

/// The backend with this pid, once `check` holds for it.
#[track_caller]
pub fn wait_for_backend(
    collector: &Collector,
    pid: u32,
    check: impl Fn(&Backend) -> bool,
) -> Backend {
    crate::support::wait_for("a backend's state", || {
        let mut all = collector.snapshot().backends.into_iter();
        all.find(|backend| backend.pid == pid && check(backend))
    })
}

#[test]
#[ignore = "needs PostgreSQL"]
fn every_connection_is_listed_with_its_state_until_it_ends() {
    let (collector, cluster) = start(&[]);
    let mut admin = cluster.untracked();
    let mut session = cluster.connect_with(&[("application_name", "till")]);
    let pid = session.pid;
    let idle = wait_for_backend(&collector, pid, |backend| backend.state == State::Idle);
    let labels = [idle.service, idle.database, idle.user, idle.application];
    assert_eq!(labels.join(" "), "postgres postgres admin till");

    session.run("SET application_name = 'audit'; BEGIN");
    session.run("SELECT pg_sleep(0.2)");
    let open = wait_for_backend(&collector, pid, |backend| {
        backend.state == State::IdleInTransaction && &*backend.command == "SELECT pg_sleep(?)"
    });
    assert_eq!(&*open.application, "audit");
    assert!(open.transaction_ns.unwrap() >= 200_000_000);
    // It arrives although the connection says no more.
    group(&collector.wait_for_calls(3), "SELECT pg_sleep(?)");

    // Longer than the 1 kB that the server keeps.
    let long = format!("SELECT pg_sleep(60), '{}'", "é".repeat(2000));
    session.query(long).send();
    let active = wait_for_backend(&collector, pid, |backend| {
        &*backend.wait == "Timeout:PgSleep"
    });
    assert_eq!(active.state, State::Active);
    assert_eq!(&*active.command, "SELECT pg_sleep(?), ?");
    assert!(active.transaction_ns.unwrap() > active.running_ns);
    assert_eq!(collector.json(&["activity"])["backends"][0]["pid"], pid);

    admin.run(format!("SELECT pg_terminate_backend({pid})"));
    collector.wait_until("an empty view", |snapshot| snapshot.backends.is_empty());
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_text_that_does_not_parse_does_not_end_the_worker_under_exit_on_error() {
    let (collector, cluster) = start(&["exit_on_error = on", ONLY_STATUS_TEXTS]);
    let worker = cluster.worker();
    let mut session = cluster.connect();
    let long = format!("SELECT pg_sleep(60), '{}'", "x".repeat(2000));
    session.query(long).send();
    wait_for_backend(&collector, session.pid, |backend| {
        &*backend.command == "SELECT pg_sleep(?), …"
    });
    assert_eq!(cluster.worker(), worker);
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_running_command_is_shown_whatever_its_escapes_and_encoding() {
    let (collector, cluster) = start(&[ONLY_STATUS_TEXTS]);
    let create = "CREATE DATABASE old ENCODING 'LATIN1' TEMPLATE template0";
    cluster.untracked().run(create);
    let long = format!("E'\\u00e9' /* éé */, '{}'", "é".repeat(2000));
    let cases: [(&str, &[u8], &str); 5] = [
        ("postgres", b"E'caf\\u00e9'", "?"),
        ("postgres", b"U&'caf\\00e9'", "?"),
        ("postgres", long.as_bytes(), "?, …"),
        ("old", b"E'caf\\xe9'", "?"),
        ("old", b"E'\xe9\\u00e9'", "?"),
    ];
    let sessions = cases.map(|(database, columns, shown)| {
        let mut session = cluster.connect_with(&[("database", database)]);
        let sql = [b"SELECT pg_sleep(60), ", columns].concat();
        session.query(sql).send();
        (session, shown)
    });
    for (session, shown) in sessions {
        let active = wait_for_backend(&collector, session.pid, |backend| {
            &*backend.wait == "Timeout:PgSleep"
        });
        assert_eq!(*active.command, format!("SELECT pg_sleep(?), {shown}"));
    }
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_connection_by_tcp_shows_its_clients_address() {
    let (collector, mut cluster) = start(&[]);
    cluster.untracked().run("CREATE ROLE guest LOGIN");
    cluster.stop();
    let port = free_tcp_port();
    cluster.configure(&["listen_addresses = '127.0.0.1'", &format!("port = {port}")]);
    cluster.add_file("data/pg_hba.conf", b"host all guest 127.0.0.1/32 trust\n");
    cluster.add_file("sleep.sql", b"SELECT pg_sleep(60)");
    cluster.restart();
    let options = format!("-f sleep.sql -h 127.0.0.1 -p {port} -U guest");
    let _client = cluster.pgbench_in_background(&options);

    let backend = wait_for_activity(&collector, |backend| backend["user"] == "guest");
    assert_eq!(backend["client"], "127.0.0.1");
}
