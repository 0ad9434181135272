//! A hot standby reports like any server.

use super::activity::wait_for_backend;
use super::{assert_groups, finish, start};
use crate::support::{Collector, wait_for};

#[test]
#[ignore = "needs PostgreSQL"]
fn a_standby_reports_reads_and_recovery_conflicts_and_goes_on_once_promoted() {
    let (_of_primary, primary) = start(&[]);
    let mut writer = primary.untracked();
    writer.run("CREATE TABLE t AS SELECT 1 AS id; CREATE TABLE old ()");

    let mut collector = Collector::start(&[]);
    let mut standby = primary.standby();
    standby.add_extension();
    standby.configure(&[
        &format!("cmdstat.address = '{}'", collector.address),
        "cluster_name = replica",
        "max_standby_streaming_delay = 0",
    ]);
    standby.restart();
    let worker = standby.worker();

    let mut session = standby.connect();
    session.run("SELECT id FROM t");
    assert_eq!(session.fail("DELETE FROM t"), "25006");

    // Replay cancels the reader of a dropped table, and ends a connection that only holds it.
    let mut holder = standby.connect();
    holder.run("BEGIN; TABLE old");
    session.query("SELECT pg_sleep(60), count(*) FROM old");
    session.send();
    let reader = wait_for_backend(&collector, session.pid, |backend| {
        &*backend.wait == "Timeout:PgSleep"
    });
    assert_eq!(&*reader.service, "replica");
    writer.run("DROP TABLE old");
    assert_eq!(session.ready().unwrap_err().code, "40001");
    wait_for("the holder to leave the view", || {
        (collector.snapshot().backends.len() == 1).then_some(())
    });

    session.run("SELECT pg_promote()");
    session.run("INSERT INTO t VALUES (2)");
    assert_eq!(standby.worker(), worker);
    assert_groups(
        &finish(&mut collector, &mut standby),
        &[
            "SELECT id FROM t | 1 1",
            "DELETE FROM t | 1 0 25006",
            "BEGIN | 1 0",
            "TABLE old | 1 0",
            "SELECT pg_sleep(?), count(*) FROM old | 1 0 40001",
            "SELECT pg_promote() | 1 1",
            "INSERT INTO t VALUES (?) | 1 1",
        ],
    );
}
