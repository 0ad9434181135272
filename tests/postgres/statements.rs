//! Every kind of statement is counted once, under its own text.

use super::{assert_groups, counter, find, finish, group, start};
use crate::support::hosts::succeed;

const TABLE: &str =
    "CREATE TABLE t (id int PRIMARY KEY); INSERT INTO t SELECT generate_series(1, 10)";

#[test]
#[ignore = "needs PostgreSQL"]
fn simple_queries_are_counted_statement_by_statement() {
    let (mut collector, mut cluster) = start(&[]);
    cluster.untracked().run(TABLE);
    let mut session = cluster.connect();
    session.run("SELECT ';' AS a; ; /* ; */ UPDATE t SET id = id WHERE id < 4; SHOW work_mem;");
    session.run("");
    session.run("PREPARE p (int) AS SELECT id FROM t WHERE id <= $1; EXECUTE p(2)");
    session.run("EXECUTE p(3)");
    session.run("BEGIN; DECLARE c CURSOR FOR TABLE t; FETCH 4 FROM c; FETCH 9 FROM c; COMMIT");
    session.run("COPY (TABLE t) TO STDOUT");
    session.run("CREATE MATERIALIZED VIEW v AS TABLE t; REFRESH MATERIALIZED VIEW v");
    session.run("DO $$ BEGIN PERFORM 1; END $$");

    assert_groups(
        &finish(&mut collector, &mut cluster),
        &[
            "SELECT ? AS a | 1 1",
            "UPDATE t SET id = id WHERE id < ? | 1 3",
            "SHOW work_mem | 1 1",
            "PREPARE ? (int) AS SELECT id FROM t WHERE id <= ? | 1 0",
            "SELECT id FROM t WHERE id <= ? | 2 5",
            "BEGIN | 1 0",
            "DECLARE ? CURSOR FOR TABLE t | 1 0",
            "FETCH ? FROM ? | 2 10",
            "COMMIT | 1 0",
            "COPY (TABLE t) TO STDOUT | 1 10",
            "CREATE MATERIALIZED VIEW v AS TABLE t | 1 10",
            "REFRESH MATERIALIZED VIEW v | 1 10",
            "DO $$ BEGIN PERFORM ?; END $$ | 1 0",
        ],
    );
}

#[test]
#[ignore = "needs PostgreSQL"]
fn portals_are_counted_once_however_they_are_run() {
    let (mut collector, mut cluster) = start(&[]);
    cluster.untracked().run(TABLE);
    let mut session = cluster.connect();
    session.extended("SELECT $1::int", &["1"]);
    session.extended("", &[]).extended("SHOW port", &[]);
    session.sync().unwrap();
    session.parse("never", "SELECT 1 AS never").sync().unwrap();

    // Two portals in turns, one to its end and one left half read.
    session.run("BEGIN");
    session.parse("a", "SELECT id AS whole FROM t");
    session.parse("b", "SELECT id AS half FROM t");
    session.bind("a", "a", &[]).bind("b", "b", &[]);
    for portal in ["a", "b", "a", "b", "a"] {
        session.execute(portal, 4).sync().unwrap();
    }
    // This one's last Execute calls no hook and sends no row.
    session.parse("", "UPDATE t SET id = id RETURNING id");
    session.bind("", "", &[]).execute("", 5).execute("", 5);
    session.execute("", 5).sync().unwrap();
    let snapshot = collector.wait_for_calls(5);
    assert!(find(&snapshot, "SELECT id AS whole FROM t").is_some());
    session.run("COMMIT");

    session.parse("", "SELECT id AS one FROM t");
    session.bind("", "", &[]).execute("", 1).sync().unwrap();
    // No Sync follows, and the connection stays open.
    session.extended("DELETE FROM t", &[]).flush(b'C').unwrap();
    assert_groups(
        &collector.wait_for_calls(9),
        &[
            "SELECT ? | 1 1",
            "SHOW port | 1 1",
            "BEGIN | 1 0",
            "SELECT id AS whole FROM t | 1 10",
            "SELECT id AS half FROM t | 1 8",
            "UPDATE t SET id = id RETURNING id | 1 10",
            "COMMIT | 1 0",
            "SELECT id AS one FROM t | 1 1",
            "DELETE FROM t | 1 10",
        ],
    );
    assert_eq!(finish(&mut collector, &mut cluster).calls(), 9);
}

#[test]
#[ignore = "needs PostgreSQL"]
fn failures_are_counted_with_their_sqlstate_even_if_not_logged() {
    let (mut collector, mut cluster) = start(&["log_min_messages = log"]);
    let mut admin = cluster.untracked();
    admin.run(TABLE);
    admin.run("CREATE TABLE late (id int UNIQUE DEFERRABLE INITIALLY DEFERRED)");
    let mut session = cluster.connect();
    session.fail("SELECT $x$;$x$, E'\\';' FROM missing; SELECT 1 AS unreached");
    session.fail("SELECT 1 AS reached; SELECT wrong FROM t; SELECT 1 AS unreached");
    session.fail("SELECT 1 / 0");
    session.fail("INSERT INTO t VALUES (1)");
    session.fail("INSERT INTO late VALUES (1), (1)");
    session.fail("BEGIN; DROP TABLE missing");
    session.fail("VACUUM t");
    session.run("ROLLBACK");
    session.fail("SET statement_timeout = 100; SELECT pg_sleep(60)");
    session.fail("EXECUTE missing");

    let mut code = |sql, values| session.extended(sql, values).sync().unwrap_err().code;
    assert_eq!(code("TABLE absent", &[]), "42P01");
    assert_eq!(code("SELECT $1::int", &["x"]), "22P02");
    assert_eq!(code("SELECT 1 / (id - 3) FROM t", &[]), "22012");
    assert_eq!(code("INSERT INTO late SELECT 1 FROM t", &[]), "23505");
    session.bind("", "unknown", &[]).sync().unwrap_err();

    session.query("SELECT pg_sleep(60) AS ended").send();
    collector.wait_until("the sleep", |snapshot| {
        snapshot
            .backends
            .iter()
            .any(|backend| backend.command.contains("ended"))
    });
    admin.run(format!("SELECT pg_terminate_backend({})", session.pid));
    session.ready().unwrap_err();
    // Ended by the shutdown while idle, which fails no statement.
    let _idle = cluster.connect();

    assert_groups(
        &finish(&mut collector, &mut cluster),
        &[
            "SELECT ?, ? FROM missing | 1 0 42P01",
            "SELECT ? AS reached | 1 1",
            "SELECT wrong FROM t | 1 0 42703",
            "SELECT ? / ? | 1 0 22012",
            "INSERT INTO t VALUES (?) | 1 0 23505",
            "INSERT INTO late VALUES (?) | 1 0 23505",
            "BEGIN | 1 0",
            "DROP TABLE missing | 1 0 42P01",
            "VACUUM t | 1 0 25P02",
            "ROLLBACK | 1 0",
            "SET statement_timeout = ? | 1 0",
            "SELECT pg_sleep(?) | 1 0 57014",
            "EXECUTE ? | 1 0 26000",
            "TABLE absent | 1 0 42P01",
            "SELECT ? | 1 0 22P02",
            "SELECT ? / (id - ?) FROM t | 1 0 22012",
            "INSERT INTO late SELECT ? FROM t | 1 0 23505",
            "? | 1 0 26000",
            "SELECT pg_sleep(?) AS ended | 1 0 57P01",
        ],
    );
}

#[test]
#[ignore = "needs PostgreSQL"]
fn nested_statements_stand_apart_and_parallel_workers_add_no_calls() {
    let (mut collector, mut cluster) = start(&["cmdstat.track = all"]);
    let mut admin = cluster.untracked();
    admin.run(TABLE);
    admin.run(
        "CREATE PROCEDURE work() LANGUAGE plpgsql AS $$ DECLARE r record; BEGIN
           FOR i IN 1..3 LOOP PERFORM i; COMMIT; END LOOP;
           FOR r IN SELECT id FROM t, generate_series(1, 7) LOOP END LOOP;
           BEGIN INSERT INTO t VALUES (1); EXCEPTION WHEN OTHERS THEN END;
           BEGIN PERFORM 1 / 0; EXCEPTION WHEN OTHERS THEN END;
           BEGIN FOR r IN TABLE t LOOP RAISE 'out'; END LOOP; EXCEPTION WHEN OTHERS THEN END;
           EXECUTE 'CREATE TABLE u (id serial); DROP TABLE u';
           ROLLBACK;
         END $$;
         CREATE FUNCTION check_it() RETURNS trigger LANGUAGE plpgsql AS
           $$ BEGIN PERFORM 1 AS deferred; RETURN NULL; END $$;
         CREATE CONSTRAINT TRIGGER late AFTER DELETE ON t INITIALLY DEFERRED
           FOR EACH ROW EXECUTE FUNCTION check_it();
         CREATE TABLE wide WITH (parallel_workers = 2) AS SELECT generate_series(1, 50000) AS n",
    );
    let mut session = cluster.connect_with(&[
        ("parallel_setup_cost", "0"),
        ("parallel_tuple_cost", "0"),
        ("parallel_leader_participation", "off"),
    ]);
    session.run("CALL work()");
    session.run("DELETE FROM t WHERE id = 1");
    let delete = "DELETE FROM t WHERE id = $1";
    session.extended(delete, &["2"]).sync().unwrap();
    session.run("PREPARE p AS SELECT 1 AS once; EXECUTE p");
    session.run("SELECT 1; DECLARE c CURSOR WITH HOLD FOR SELECT id AS kept FROM t");
    let plan = session.run("EXPLAIN ANALYZE SELECT count(*) FROM wide");
    assert!(plan.concat().concat().contains("Workers Launched: 2"));
    session.run("SELECT count(*) FROM wide");

    let snapshot = finish(&mut collector, &mut cluster);
    let explain = format!(
        "EXPLAIN ANALYZE SELECT count(*) FROM wide | 1 {}",
        plan.len()
    );
    assert_groups(
        &snapshot,
        &[
            "CALL work() | 1 0",
            "SELECT i | 3 3 nested",
            "SELECT id FROM t, generate_series(?, ?) | 1 70 nested",
            "INSERT INTO t VALUES (?) | 1 0 nested 23505",
            "SELECT ? / ? | 1 0 nested 22012",
            "TABLE t | 1 1 nested",
            "CREATE TABLE u (id serial) | 1 0 nested",
            "DROP TABLE u | 1 0 nested",
            "DELETE FROM t WHERE id = ? | 2 2",
            "SELECT ? AS deferred | 2 2 nested",
            "PREPARE ? AS SELECT ? AS once | 1 0",
            "SELECT ? AS once | 1 1",
            "SELECT ? | 1 1",
            "DECLARE ? CURSOR WITH HOLD FOR SELECT id AS kept FROM t | 1 0",
            "DECLARE ? CURSOR WITH HOLD FOR SELECT id AS kept FROM t | 1 8 nested",
            &explain,
            "SELECT count(*) FROM wide | 1 1",
        ],
    );
    let read_by_workers = group(&snapshot, "SELECT count(*) FROM wide");
    assert!(counter(read_by_workers, "shared_blks_hit") > 200);
}

#[test]
#[ignore = "needs PostgreSQL"]
fn an_error_in_any_phase_leaves_the_next_statement_at_the_top_level() {
    let (mut collector, mut cluster) = start(&["cmdstat.track = all"]);
    let mut admin = cluster.untracked();
    admin.run(TABLE);
    admin.run("CREATE TABLE child (id int REFERENCES t)");
    let mut session = cluster.connect();
    // In the planner, in the executor's run, and in its triggers.
    let failing = [
        "SELECT 1 / 0",
        "SELECT 1 / (id - 1) FROM t",
        "INSERT INTO child VALUES (0)",
    ];
    for sql in failing {
        session.fail(sql);
        session.run("SELECT 1 AS next");
        session.extended(sql, &[]).sync().unwrap_err();
        session.extended("SELECT 1 AS next", &[]).sync().unwrap();
    }

    let mut snapshot = finish(&mut collector, &mut cluster);
    // The foreign key's check.
    snapshot
        .groups
        .retain(|group| !(group.nested && group.command.contains("SHARE OF")));
    assert_groups(
        &snapshot,
        &[
            "SELECT ? / ? | 2 0 22012",
            "SELECT ? / (id - ?) FROM t | 2 0 22012",
            "INSERT INTO child VALUES (?) | 2 0 23503",
            "SELECT ? AS next | 6 6",
        ],
    );
}

#[test]
#[ignore = "needs PostgreSQL"]
fn events_carry_labels_and_counters_in_any_encoding() {
    let (mut collector, mut cluster) = start(&["cluster_name = 'shop'", "work_mem = 64kB"]);
    let mut admin = cluster.untracked();
    admin.run("CREATE ROLE app LOGIN; CREATE ROLE clerk ROLE app");
    admin.run("CREATE DATABASE old ENCODING 'LATIN1' TEMPLATE template0");
    admin.run("CREATE DATABASE east ENCODING 'EUC_JP' TEMPLATE template0");
    let mut session = cluster.connect_with(&[("user", "app"), ("database", "old")]);
    session.run(b"SELECT '\xe9' AS caf\xe9");
    session.run("SET ROLE clerk");
    session.run("SELECT count(*) FROM (SELECT generate_series(1, 50000) ORDER BY 1) s");
    // The second byte of this character is a backslash.
    let mut other = cluster.connect_with(&[("database", "east"), ("client_encoding", "SJIS")]);
    other.run(b"SELECT E'\x95\x5c', 'hunter2' AS japanese");
    assert_eq!(cluster.connect().fail(b"SELECT '\xff'"), "22021");

    let snapshot = finish(&mut collector, &mut cluster);
    let latin = group(&snapshot, "SELECT ? AS caf\\xE9");
    let labels = [&*latin.service, &*latin.database, &*latin.user];
    assert_eq!(labels, ["shop", "old", "app"]);
    assert_eq!(latin.stats.slowest.pid, session.pid);
    assert_eq!(latin.query_id, None);
    let sort = "SELECT count(*) FROM (SELECT generate_series(?, ?) ORDER BY 1) s";
    let sort = group(&snapshot, sort);
    assert_eq!(&*sort.user, "clerk");
    assert!(counter(sort, "temp_blks_read") > 0 && counter(sort, "temp_blks_written") > 0);
    group(&snapshot, "SELECT ?, ? AS japanese");
    assert_eq!(group(&snapshot, "?").stats.errors, 1);
}

#[test]
#[ignore = "needs PostgreSQL"]
fn processes_without_an_ordinary_client_are_reported_from_the_hooks() {
    let (mut collector, mut cluster) = start(&[]);
    // A WAL sender takes the same path as a background worker that runs SQL.
    let mut session = cluster.connect_with(&[("replication", "database")]);
    session.run("IDENTIFY_SYSTEM");
    session.run("SELECT 1; DO $$ BEGIN PERFORM 1 AS nested; END $$");
    session.fail("SELECT 1 / 0");
    drop(session);

    let snapshot = finish(&mut collector, &mut cluster);
    let expected = [
        "SELECT ? | 1 1",
        "DO $$ BEGIN PERFORM ? AS nested; END $$ | 1 0",
        "SELECT ? / ? | 1 0 22012",
    ];
    assert_groups(&snapshot, &expected);
    let group = group(&snapshot, "SELECT ?");
    assert_eq!([&*group.database, &*group.user], ["postgres", "admin"]);
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_fast_path_call_is_no_statement_even_if_it_fails() {
    let (mut collector, mut cluster) = start(&[]);
    let divide = cluster.untracked().function_oid("int4div");
    for track_activities in ["on", "off"] {
        let mut session = cluster.connect_with(&[("track_activities", track_activities)]);
        session.call(divide, &["4", "2"]).unwrap();
        session.run("BEGIN");
        for code in ["22012", "25P02"] {
            assert_eq!(session.call(divide, &["4", "0"]).unwrap_err().code, code);
        }
        session.run("ROLLBACK");
        session.bind("", "unknown", &[]).sync().unwrap_err();
    }
    assert_groups(
        &finish(&mut collector, &mut cluster),
        &["BEGIN | 2 0", "ROLLBACK | 2 0", "? | 2 0 26000"],
    );
}

#[test]
#[ignore = "needs PostgreSQL"]
fn many_open_portals_and_cursors_are_each_counted_once() {
    let (mut collector, mut cluster) = start(&["cmdstat.track = all"]);
    cluster.untracked().run(TABLE);
    let mut session = cluster.connect();
    session.run("BEGIN");
    session.parse("read", "SELECT id FROM t");
    // Its rows are stored, so its last Execute is known only by its text.
    session.parse("stored", "SHOW port");
    for number in 0..300 {
        for statement in ["read", "stored"] {
            let portal = format!("{statement}{number}");
            session.bind(&portal, statement, &[]).execute(&portal, 1);
        }
        session.sync().unwrap();
        session.run(format!("DECLARE c{number} CURSOR FOR TABLE t"));
    }
    for number in (0..300).step_by(2) {
        session.execute(&format!("read{number}"), 0);
        session.execute(&format!("stored{number}"), 0);
        session.sync().unwrap();
        session.run(format!("MOVE 3 FROM c{number}"));
    }
    session.run("COMMIT");

    assert_groups(
        &finish(&mut collector, &mut cluster),
        &[
            "BEGIN | 1 0",
            "SELECT id FROM t | 300 1650",
            "SHOW port | 300 300",
            "DECLARE ? CURSOR FOR TABLE t | 300 0",
            "DECLARE ? CURSOR FOR TABLE t | 300 450 nested",
            "MOVE ? FROM ? | 150 450",
            "COMMIT | 1 0",
        ],
    );
}

#[test]
#[ignore = "needs PostgreSQL"]
fn only_a_function_body_that_the_server_keeps_no_text_of_is_incomplete() {
    let (mut collector, mut cluster) = start(&["cmdstat.track = all"]);
    cluster.untracked().run(TABLE);
    // It calls obj_description, which has a BEGIN ATOMIC body.
    let describe = ["-X", "-c", "\\dt+"];
    succeed(cluster.program("psql").args(describe), "");

    let snapshot = finish(&mut collector, &mut cluster);
    let cut: Vec<_> = snapshot
        .groups
        .iter()
        .filter(|group| group.incomplete)
        .collect();
    assert!(cut.len() == 1 && cut[0].nested, "{cut:#?}");
    assert_eq!(&*cut[0].command, "SELECT …");
}
