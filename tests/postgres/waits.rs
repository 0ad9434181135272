//! Load by wait.

use std::collections::BTreeMap;
use std::path::Path;

use serde_json::Value;

use super::readers::{list, number, row, rows, wait_for_activity, wait_for_calls_of};
use super::{finish, start};
use crate::support::cluster::pg_config;
use crate::support::wait_for;

fn total_ms(waits: &Value) -> f64 {
    let each = list(&waits["waits"]).iter();
    each.map(|wait| number(&wait["ms"])).sum()
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_lock_wait_is_sampled_at_its_length_and_idle_time_is_not() {
    let (mut collector, mut cluster) = start(&[]);
    let mut holder = cluster.connect();
    holder.run("CREATE TABLE t ()");
    holder.run("BEGIN; LOCK t");
    let mut waiter = cluster.connect_with(&[("lock_timeout", "4s"), ("application_name", "shop")]);
    assert_eq!(waiter.fail("TABLE t; /*route='/cart'*/"), "55P03");
    finish(&mut collector, &mut cluster);

    let waits = collector.json(&["waits", "--application", "shop", "--tag", "route=/cart"]);
    let sampled = number(&row(&waits, "TABLE t")["waits"]["Lock:relation"]);
    let took = number(&row(&collector.json(&["report"]), "TABLE t")["total_ms"]);
    assert!((sampled / took - 1.0).abs() < 0.1, "{sampled} of {took} ms");
    let all = collector.json(&["waits"]);
    assert!(total_ms(&all) < 1.5 * took, "{all:#}");
}

#[test]
#[ignore = "needs PostgreSQL"]
fn sampling_can_be_turned_off_and_on() {
    let (collector, cluster) = start(&["cmdstat.sample_period = 0"]);
    let mut session = cluster.connect();
    session.run("SELECT pg_sleep(0.5) AS unsampled");
    wait_for_calls_of(&collector, "SELECT", 1);
    assert_eq!(total_ms(&collector.json(&["waits"])), 0.0);

    cluster.reload(&["cmdstat.sample_period = 20ms"]);
    let mut hidden = cluster.untracked();
    hidden.query("SELECT pg_sleep(60) AS hidden").send();
    cluster.wait_for_wait(hidden.pid, "PgSleep");
    session.query("SELECT generate_series(1, 1e12) OFFSET 1e12");
    session.send();
    let waits = wait_for("time on the CPU", || {
        let waits = collector.json(&["waits"]);
        let cpu = number(&rows(&waits, "SELECT generate_series").first()?["waits"]["CPU"]);
        (cpu > 200.0).then_some(waits)
    });
    assert!(rows(&waits, "SELECT pg_sleep").is_empty(), "{waits:#}");
}

#[test]
#[ignore = "needs PostgreSQL"]
fn parallel_workers_count_under_their_leaders_statement() {
    let (mut collector, mut cluster) = start(&[]);
    let mut session = cluster.connect();
    session.run("CREATE TABLE t AS SELECT 1 AS id; ANALYZE t");
    // The setting has the second name from PostgreSQL 16 on.
    session.run(
        "SELECT set_config(name, 'on', false) FROM pg_settings
         WHERE name IN ('force_parallel_mode', 'debug_parallel_query')",
    );
    session.run("SELECT count(*) FROM t WHERE pg_sleep(id)::text = ''");
    finish(&mut collector, &mut cluster);

    let waits = collector.json(&["waits"]);
    let waits = &row(&waits, "SELECT count")["waits"];
    assert!(number(&waits["Timeout:PgSleep"]) > 0.0, "{waits}");
    assert!(number(&waits["IPC:ExecuteGather"]) > 0.0, "{waits}");
}

#[test]
#[ignore = "needs PostgreSQL"]
fn autovacuum_is_listed_and_sampled_and_can_be_a_blocker() {
    let (collector, cluster) = start(&[
        "autovacuum = on",
        "autovacuum_naptime = 1s",
        // It would be cancelled for blocking another process that long.
        "deadlock_timeout = 10min",
    ]);
    let mut session = cluster.connect();
    session.run(
        "CREATE TABLE slow WITH (autovacuum_vacuum_cost_delay = 100, autovacuum_vacuum_cost_limit = 1)
         AS SELECT generate_series(1, 100000)",
    );
    // The server passes its counts on when a connection ends, at the latest.
    session = cluster.connect();
    let vacuum = wait_for_activity(&collector, |backend| {
        let command = backend["command"].as_str().unwrap_or("");
        backend["kind"] == "autovacuum worker" && command.ends_with("public.slow")
    });
    assert_eq!(vacuum["database"], "postgres");
    session.query("DROP TABLE slow").send();
    wait_for_activity(&collector, |backend| {
        backend["pid"] == session.pid && backend["blocked_by"][0] == vacuum["pid"]
    });
    wait_for("a sample of autovacuum", || {
        let waits = collector.json(&["waits"]);
        let row = *rows(&waits, vacuum["command"].as_str().unwrap()).first()?;
        (number(&row["waits"]["Timeout:VacuumDelay"]) > 0.0).then_some(())
    });
}

/// Sleeps, a lock that clients queue for, and work.
const MIXED_LOAD: &str = "SELECT pg_sleep(random() * 0.04);
SELECT pg_advisory_xact_lock(1), pg_sleep(random() * 0.012);
SELECT count(*) FROM (SELECT generate_series(1, 20000)) AS numbers;";

#[test]
#[ignore = "needs PostgreSQL"]
fn the_shares_of_waits_agree_with_pg_wait_sampling() {
    let library = Path::new(&pg_config("--pkglibdir")).join("pg_wait_sampling.so");
    assert!(library.exists(), "this server has no pg_wait_sampling");
    let (mut collector, mut cluster) = start(&[
        "shared_preload_libraries = 'pg_wait_sampling, cmdstat'",
        "cmdstat.sample_period = 10ms",
        "pg_wait_sampling.profile_period = 10",
    ]);
    let mut admin = cluster.untracked();
    admin.run("CREATE EXTENSION pg_wait_sampling");
    cluster.add_file("mixed.sql", MIXED_LOAD.as_bytes());
    cluster.pgbench("-n -f mixed.sql -c 12 -T 5");
    // That extension does not sample the CPU, and does sample idle processes.
    let main = ["Lock:advisory", "Timeout:PgSleep"];
    let profile = admin.run(
        "SELECT event_type || ':' || event, sum(count) FROM pg_wait_sampling_profile GROUP BY 1",
    );
    let theirs: BTreeMap<_, f64> = (profile.iter())
        .map(|row| (row[0].as_str(), row[1].parse().unwrap()))
        .collect();
    finish(&mut collector, &mut cluster);
    let waits = collector.json(&["waits"]);
    let ours: BTreeMap<_, f64> = (list(&waits["waits"]).iter())
        .map(|wait| (wait["wait"].as_str().unwrap(), number(&wait["ms"])))
        .collect();

    let share = |sums: &BTreeMap<&str, f64>| sums[main[0]] / (sums[main[0]] + sums[main[1]]);
    let difference = share(&ours) - share(&theirs);
    assert!(difference.abs() < 0.05, "{ours:?} against {theirs:?}");
}
