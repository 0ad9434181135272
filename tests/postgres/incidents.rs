//! An incident under a light load, after which one command names its cause.

use serde_json::Value;

use super::readers::{list, number, row, wait_for_activity, wait_for_calls_of};
use crate::support::KillOnDrop;
use crate::support::postgres::Cluster;
use crate::support::readers::{QUICK_HISTORY, next_period};
use crate::support::session::Session;
use crate::support::{Collector, wait_for};

struct Stage {
    load: KillOnDrop,
    cluster: Cluster,
    collector: Collector,
    admin: Session,
}

impl Stage {
    fn new(settings: &[&str]) -> Self {
        let collector = Collector::start(&QUICK_HISTORY);
        let cluster = Cluster::start(&collector, settings);
        cluster.pgbench("-i -q");
        let load = cluster.pgbench_in_background("-c 2 -R 30");
        let admin = cluster.untracked();
        wait_for_calls_of(&collector, "UPDATE pgbench_accounts", 1);
        Self {
            load,
            cluster,
            collector,
            admin,
        }
    }

    /// Runs `work` before and during the incident, and compares the two. It is told which of the
    /// two it is, and makes `calls` calls of the command that begins with `start`.
    fn diff(&mut self, start: &str, calls: u64, mut work: impl FnMut(&mut Self, bool)) -> Value {
        let before = next_period();
        work(self, false);
        wait_for_calls_of(&self.collector, start, calls);
        let since = next_period();
        work(self, true);
        wait_for_calls_of(&self.collector, start, 2 * calls);
        assert!(self.load.is_running());
        wait_for("history to have the incident", || {
            let diff = ["diff", "--since", &since, "--before-since", &before];
            let diff = self.collector.json(&diff);
            (row(&diff, start)["after"]["calls"] == calls).then_some(diff)
        })
    }
}

#[track_caller]
fn reason<'a>(row: &'a Value, kind: &str) -> &'a str {
    let mut reasons = list(&row["reasons"]).iter();
    let found = reasons.find(|reason| reason["kind"] == kind);
    let found = found.unwrap_or_else(|| panic!("no reason of the kind {kind}: {row:#}"));
    found["text"].as_str().unwrap()
}

#[test]
#[ignore = "needs PostgreSQL"]
fn waits_names_the_idle_transaction_that_an_alter_table_queued_behind() {
    let mut stage = Stage::new(&[]);
    let (collector, cluster) = (&stage.collector, &stage.cluster);
    stage.admin.run("CREATE TABLE unrelated ()");
    let mut innocent = cluster.connect_with(&[("application_name", "innocent")]);
    innocent.run("BEGIN; TABLE unrelated");
    let mut guilty = cluster.connect_with(&[("application_name", "guilty")]);
    guilty.run("BEGIN; SELECT count(*) FROM pgbench_tellers");
    let mut migration = cluster.connect();
    migration.query("ALTER TABLE pgbench_tellers ADD note text");
    migration.send();
    wait_for_activity(collector, |backend| {
        backend["blocked_by"][0] == migration.pid && number(&backend["waiting_ms"]) > 1500.0
    });
    guilty.run("COMMIT");
    migration.ready().unwrap();
    wait_for_calls_of(collector, "ALTER TABLE pgbench_tellers ADD note", 1);

    let waits = collector.json(&["waits", "--since", "1h"]);
    assert_eq!(waits["waits"][0]["wait"], "Lock:relation");
    for start in ["ALTER TABLE pgbench_tellers ADD note", "UPDATE pgbench_tel"] {
        assert!(number(&row(&waits, start)["waits"]["Lock:relation"]) > 1000.0);
    }
    let episodes = list(&waits["blocking"]);
    let cost = |episode: &&Value| number(&episode["blocked_ms"]) as u64;
    let worst = episodes.iter().max_by_key(cost).unwrap();
    assert_eq!(worst["pid"], guilty.pid);
    assert_eq!(worst["application"], "guilty");
    assert_eq!(worst["command"], "SELECT count(*) FROM pgbench_tellers");
    assert!(worst["state"].as_str().unwrap().starts_with("idle"));
    assert!(number(&worst["blocked"]) >= 2.0, "{worst:#}");
    assert!(episodes.iter().all(|other| other["pid"] != innocent.pid));
}

#[test]
#[ignore = "needs PostgreSQL"]
fn diff_names_the_plan_that_a_dropped_index_changed() {
    let mut stage = Stage::new(&[]);
    stage.admin.run(
        "CREATE TABLE items AS SELECT generate_series(1, 100000) AS id;
         CREATE INDEX by_id ON items (id); ANALYZE items",
    );
    let mut session = stage.cluster.connect();
    let start = "SELECT * FROM items";
    let diff = stage.diff(start, 40, |stage, is_incident| {
        if is_incident {
            stage.admin.run("DROP INDEX by_id");
        }
        for id in 0..40 {
            session.run(format!("{start} WHERE id = {id}"));
        }
    });
    assert!(reason(row(&diff, start), "plan").contains("plan changed"));
}

#[test]
#[ignore = "needs PostgreSQL"]
fn diff_and_report_name_a_sort_that_has_outgrown_its_memory() {
    let mut stage = Stage::new(&["work_mem = 1MB"]);
    let create = "CREATE TABLE items AS SELECT random() AS id FROM generate_series(1, 100)";
    stage.admin.run(create);
    let mut session = stage.cluster.connect();
    let start = "SELECT id FROM items ORDER BY";
    let diff = stage.diff(start, 10, |stage, is_incident| {
        if is_incident {
            let grow = "INSERT INTO items SELECT random() FROM generate_series(1, 100000)";
            stage.admin.run(grow);
        }
        for _ in 0..10 {
            session.run(format!("{start} id OFFSET 1000000"));
        }
    });
    assert!(reason(row(&diff, start), "counter").contains("temp"));
    let sorted = ["report", "--since", "1h", "--sort", "temp_blks_written"];
    let report = stage.collector.json(&sorted);
    assert_eq!(&report["commands"][0], row(&report, start));
}

#[test]
#[ignore = "needs PostgreSQL"]
fn diff_and_report_name_a_burst_of_deadlocks() {
    let mut stage = Stage::new(&["deadlock_timeout = 10ms"]);
    let create = "CREATE TABLE stock AS SELECT generate_series(0, 1) AS id, 0 AS held";
    stage.admin.run(create);
    let mut sessions = [(); 2].map(|()| stage.cluster.connect());
    let start = "UPDATE stock";
    let update = |id| format!("{start} SET held = held + 1 WHERE id = {id}");
    let diff = stage.diff(start, 40, |_, is_incident| {
        for _ in 0..10 {
            for (id, session) in sessions.iter_mut().enumerate() {
                session.run(format!("BEGIN; {}", update(id)));
            }
            for (id, session) in sessions.iter_mut().enumerate() {
                let second = if is_incident { 1 - id } else { id };
                session.query(update(second)).send();
            }
            let failed = sessions.each_mut().map(|session| session.ready().is_err());
            assert_eq!(failed[0] != failed[1], is_incident);
            for session in &mut sessions {
                session.run("ROLLBACK");
            }
        }
    });
    assert!(reason(row(&diff, start), "errors").contains("40P01 deadlock_detected"));
    let failed = ["report", "--since", "1h", "--error", "40P01"];
    let report = stage.collector.json(&failed);
    assert_eq!(list(&report["commands"]).len(), 1);
    assert_eq!(row(&report, start)["errors_by_code"]["40P01"], 10);
}
