//! Who blocks whom.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use super::readers::{list, number, wait_for_activity};
use super::start;
use crate::support::Collector;
use crate::support::postgres::Cluster;
use crate::support::session::Session;

/// A new session that is left waiting for a lock of this kind.
fn blocked(cluster: &Cluster, sql: &str, lock: &str) -> Session {
    let mut session = cluster.connect();
    session.query(sql).send();
    cluster.wait_for_wait(session.pid, lock);
    session
}

#[track_caller]
fn wait_for_blockers(collector: &Collector, session: &Session, pids: &[u32]) -> Value {
    wait_for_activity(collector, |backend| {
        backend["pid"] == session.pid && backend["blocked_by"] == json!(pids)
    })
}

#[test]
#[ignore = "needs PostgreSQL"]
fn blockers_are_those_of_pg_blocking_pids_with_holders_first() {
    let (collector, cluster) = start(&[]);
    let mut admin = cluster.untracked();
    admin.run("CREATE TABLE t ()");
    let [mut reader, mut writer] = [(); 2].map(|()| cluster.connect());
    reader.run("BEGIN; TABLE t");
    writer.run("BEGIN; DELETE FROM t");
    let index = blocked(&cluster, "BEGIN; LOCK t IN SHARE MODE", "relation");
    // It waits for a stronger mode of a lock that it holds.
    reader.query("LOCK t").send();
    cluster.wait_for_wait(reader.pid, "relation");
    let late = blocked(&cluster, "TABLE t", "relation");
    let insert = blocked(&cluster, "INSERT INTO t DEFAULT VALUES", "relation");

    let expected: [(&Session, &[u32]); 4] = [
        (&index, &[writer.pid]),
        (&reader, &[writer.pid, index.pid]),
        (&late, &[reader.pid]),
        (&insert, &[index.pid, reader.pid]),
    ];
    for (session, pids) in expected {
        let backend = wait_for_blockers(&collector, session, pids);
        assert!(number(&backend["waiting_ms"]) > 0.0);
        let theirs = admin.run(format!("SELECT unnest(pg_blocking_pids({}))", session.pid));
        let theirs = theirs.iter().map(|row| row[0].parse::<u32>().unwrap());
        assert_eq!(BTreeSet::from_iter(theirs), pids.iter().copied().collect());
    }
    writer.run("COMMIT");
    wait_for_blockers(&collector, &index, &[]);
    wait_for_blockers(&collector, &reader, &[index.pid]);
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_long_queue_names_its_holder_first_and_no_more_than_32() {
    let (collector, cluster) = start(&[]);
    let mut holder = cluster.connect();
    let sql = "SELECT pg_advisory_lock(1)";
    holder.run(sql);
    let queue = [(); 35].map(|()| blocked(&cluster, sql, "advisory"));
    let mut pids = vec![holder.pid];
    pids.extend(queue[..31].iter().map(|session| session.pid));
    wait_for_blockers(&collector, &queue[34], &pids);
    // It is idle, and yet its last command is worth showing.
    wait_for_activity(&collector, |backend| {
        backend["pid"] == holder.pid && backend["command"] == "SELECT pg_advisory_lock(?)"
    });
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_prepared_transaction_blocks_as_pid_0_and_a_failed_one_is_marked() {
    let (collector, cluster) = start(&["max_prepared_transactions = 1"]);
    let mut session = cluster.connect();
    session.run("CREATE TABLE t AS SELECT 1 AS id");
    session.run("BEGIN; UPDATE t SET id = 2; PREPARE TRANSACTION 'forgotten'");
    let waiter = blocked(&cluster, "DELETE FROM t", "transactionid");
    let waiting = wait_for_blockers(&collector, &waiter, &[0]);
    assert_eq!(waiting["client"], "[local]");
    assert_eq!(waiting["aborted"], false);

    session.fail("BEGIN; SELECT 1; TABLE missing; SELECT 2");
    let failed = wait_for_activity(&collector, |backend| backend["aborted"] == true);
    assert_eq!(failed["pid"], session.pid);
    assert_eq!(failed["command"], "TABLE missing");
}

#[test]
#[ignore = "needs PostgreSQL"]
fn replay_is_named_as_a_blocker_on_a_standby() {
    let (_of_primary, primary) = start(&[]);
    let mut writer = primary.untracked();
    writer.run("CREATE TABLE t ()");
    writer.run("BEGIN; LOCK t");
    let collector = Collector::start(&[]);
    let mut standby = primary.standby();
    standby.add_extension();
    standby.configure(&[&format!("cmdstat.address = '{}'", collector.address)]);
    standby.restart();

    let reader = blocked(&standby, "TABLE t", "relation");
    let startup = wait_for_activity(&collector, |backend| backend["kind"] == "startup");
    wait_for_activity(&collector, |backend| {
        backend["pid"] == reader.pid && list(&backend["blocked_by"]) == [startup["pid"].clone()]
    });
}
