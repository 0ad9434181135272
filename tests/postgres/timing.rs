//! A duration is what the client waited for in the server.

use std::thread::sleep;
use std::time::{Duration, Instant};

use super::{MILLISECOND, counter, finish, group, start};
use crate::support::session::{Failure, Rows, Session};
use crate::support::wait_for;

#[test]
#[ignore = "needs PostgreSQL"]
fn a_lock_wait_shows_in_activity_and_is_counted_in_full() {
    let (mut collector, mut cluster) = start(&[]);
    let mut holder = cluster.untracked();
    holder.run("CREATE TABLE t (id int)");
    let [mut simple, mut bound, mut parsed] = [(); 3].map(|()| cluster.connect());
    bound
        .parse("s", "SELECT id AS bound FROM t")
        .sync()
        .unwrap();
    holder.run("BEGIN; LOCK t");
    simple.query("SELECT id AS simple FROM t").send();
    bound.bind("", "s", &[]).execute("", 0).send();
    parsed.parse("s", "SELECT id AS parsed FROM t").send();

    let snapshot = collector.wait_until("three waits", |snapshot| {
        let waits = snapshot
            .backends
            .iter()
            .filter(|backend| &*backend.wait == "Lock:relation");
        waits.count() == 3
    });
    let waiting = snapshot
        .backends
        .iter()
        .find(|backend| backend.pid == simple.pid);
    assert_eq!(&*waiting.unwrap().command, "SELECT id AS simple FROM t");
    holder.run("SELECT pg_sleep(2); COMMIT");
    simple.ready().unwrap();
    bound.sync().unwrap();
    // Prepared in a round trip of its own, as many drivers do.
    parsed.sync().unwrap();
    parsed.extended("SELECT 1", &[]).sync().unwrap();
    parsed.bind("", "s", &[]).execute("", 0).sync().unwrap();

    let snapshot = finish(&mut collector, &mut cluster);
    for name in ["simple", "bound", "parsed"] {
        let stats = &group(&snapshot, &format!("SELECT id AS {name} FROM t")).stats;
        assert!(
            stats.calls == 1 && stats.max_ns >= 2000 * MILLISECOND,
            "{name}"
        );
    }
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_slow_commit_is_charged_to_the_statement_that_waited_for_it() {
    let (mut collector, mut cluster) = start(&[]);
    cluster.untracked().run(
        "CREATE TABLE t (a int, b int, c int, d int);
         CREATE FUNCTION slow() RETURNS trigger LANGUAGE plpgsql AS
           $$ BEGIN RAISE NOTICE 'flushed'; PERFORM pg_sleep(0.3); RETURN NULL; END $$;
         CREATE CONSTRAINT TRIGGER late AFTER INSERT ON t INITIALLY DEFERRED
           FOR EACH ROW EXECUTE FUNCTION slow()",
    );
    let mut session = cluster.connect();
    session.run("BEGIN; INSERT INTO t (a) VALUES (1)");
    session.run("COMMIT");
    session.run("BEGIN; INSERT INTO t (a) VALUES (1)");
    session.extended("END", &[]).sync().unwrap();
    session.run("INSERT INTO t (b) VALUES (1)");
    session.extended("INSERT INTO t (c) VALUES (1)", &[]);
    session.sync().unwrap();
    // A limit of one row leaves the portal suspended until the commit drops it.
    session.parse("", "INSERT INTO t (d) VALUES (1) RETURNING d");
    session.bind("", "", &[]).execute("", 1).sync().unwrap();

    let snapshot = finish(&mut collector, &mut cluster);
    for command in [
        "COMMIT",
        "END",
        "INSERT INTO t (b) VALUES (?)",
        "INSERT INTO t (c) VALUES (?)",
        "INSERT INTO t (d) VALUES (?) RETURNING d",
    ] {
        let stats = &group(&snapshot, command).stats;
        assert!(
            stats.calls == 1 && stats.max_ns >= 300 * MILLISECOND,
            "{command}"
        );
    }
    assert!(counter(group(&snapshot, "COMMIT"), "wal_bytes") > 0);
}

#[test]
#[ignore = "needs PostgreSQL"]
fn no_time_is_counted_twice_and_the_clients_pauses_not_at_all() {
    let (mut collector, mut cluster) = start(&["cmdstat.track_timing = on"]);
    let mut session = cluster.connect();
    let mut waited = Duration::ZERO;
    let mut round_trip = |send: &dyn Fn(&mut Session) -> Result<Rows, Failure>| {
        let began = Instant::now();
        send(&mut session).unwrap();
        waited += began.elapsed();
        // The pause is what is tested.
        sleep(Duration::from_millis(200));
    };
    let batch = "BEGIN; SELECT pg_sleep(0.1) AS a; SELECT pg_sleep(0.1) AS b";
    let slow_rows = "SELECT pg_sleep(0.1) FROM generate_series(1, 3)";
    round_trip(&|session| session.query(batch).ready());
    round_trip(&|session| session.parse("s", slow_rows).sync());
    round_trip(&|session| session.bind("p", "s", &[]).sync());
    round_trip(&|session| session.execute("p", 2).sync());
    round_trip(&|session| session.execute("p", 2).sync());
    round_trip(&|session| session.query("COMMIT").ready());
    round_trip(&|session| {
        session.extended("SELECT pg_sleep(0.1) AS c", &[]);
        session.extended("SELECT pg_sleep(0.1) AS d", &[]).sync()
    });
    // Outside a transaction block, the next Sync would end the portal.
    round_trip(&|session| {
        session
            .parse("", "VALUES (1), (2)")
            .bind("", "", &[])
            .execute("", 1)
            .flush(b's')
    });
    round_trip(&|session| session.sync());

    let snapshot = finish(&mut collector, &mut cluster);
    assert!(snapshot.total_ns() <= waited.as_nanos());
    for (command, least) in [
        ("SELECT pg_sleep(?) AS a", 100),
        ("SELECT pg_sleep(?) AS b", 100),
        ("SELECT pg_sleep(?) AS c", 100),
        ("SELECT pg_sleep(?) AS d", 100),
        ("SELECT pg_sleep(?) FROM generate_series(?, ?)", 300),
    ] {
        let group = group(&snapshot, command);
        let [planning, running] = ["plan_ns", "exec_ns"].map(|name| counter(group, name));
        assert!(planning > 0 && running >= least * MILLISECOND, "{group:?}");
        assert!(planning + running <= group.stats.max_ns, "{group:?}");
    }
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_pause_before_sync_is_left_out_and_the_commit_after_it_is_not() {
    let (mut collector, mut cluster) = start(&[]);
    cluster.untracked().run(
        "CREATE TABLE t (id int);
         CREATE TABLE late (id int UNIQUE INITIALLY DEFERRED);
         CREATE FUNCTION slow() RETURNS trigger LANGUAGE plpgsql AS
           $$ DECLARE v text; BEGIN v := pg_sleep(0.1); RETURN NULL; END $$;
         CREATE CONSTRAINT TRIGGER late AFTER INSERT ON t INITIALLY DEFERRED
           FOR EACH ROW EXECUTE FUNCTION slow()",
    );
    // A statement, its row limit, its command, and the milliseconds that its commit takes.
    let cases = [
        ("SELECT 1", 0, "SELECT ?", 0),
        ("SHOW ALL", 1, "SHOW ALL", 0),
        ("INSERT INTO t SELECT 1", 0, "INSERT INTO t SELECT ?", 100),
        (
            "INSERT INTO late VALUES (1), (1)",
            0,
            "INSERT INTO late VALUES (?)",
            0,
        ),
        (
            "DECLARE c CURSOR WITH HOLD FOR SELECT pg_sleep(0.1)::text",
            0,
            "DECLARE ? CURSOR WITH HOLD FOR SELECT pg_sleep(?)::text",
            100,
        ),
    ];
    let mut admin = cluster.untracked();
    let began = Instant::now();
    let mut sessions = cases.map(|(sql, limit, ..)| {
        let mut session = cluster.connect();
        session.parse("", sql).bind("", "", &[]);
        session.execute("", limit).send();
        session
    });
    let waiting = "SELECT count(*) FROM pg_stat_activity
                     WHERE state = 'active' AND wait_event = 'ClientRead'";
    wait_for("the statements to end", || {
        (admin.run(waiting) == [["5"]]).then_some(())
    });
    let before = began.elapsed();
    // The pause is what is tested.
    sleep(before + Duration::from_secs(1));
    let resumed = Instant::now();
    let failures = sessions.iter_mut().filter_map(|each| each.sync().err());
    assert_eq!(failures.count(), 1);
    let unpaused = before + resumed.elapsed();

    let snapshot = finish(&mut collector, &mut cluster);
    for (_, _, command, least) in cases {
        let took = group(&snapshot, command).stats.max_ns;
        let expected = least * MILLISECOND..unpaused.as_nanos() as u64;
        assert!(expected.contains(&took), "{command}: {took} ns");
    }
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_bind_counts_once_and_a_pause_before_its_execute_does_not() {
    let (mut collector, mut cluster) = start(&[]);
    let mut session = cluster.connect();
    session.run(
        "CREATE TABLE t (id int);
         CREATE DOMAIN slow AS int CHECK (pg_sleep(0.1) IS NOT NULL)",
    );
    // A command, whether it is described, and the reply after which the client pauses.
    let cases = [
        ("SELECT ? AS a", false, None),
        ("SELECT ? AS b", true, None),
        ("SELECT ? AS c", false, Some(b'2')),
        ("SELECT ? AS d", true, Some(b'T')),
        ("INSERT INTO t VALUES (?)", true, Some(b'n')),
    ];
    let waits = cases.map(|(command, describe, pause_after)| {
        let mut began = Instant::now();
        session.parse("", &command.replace('?', "$1::slow"));
        session.bind("", "", &["1"]);
        if describe {
            session.describe_portal("");
        }
        if let Some(reply) = pause_after {
            session.flush(reply).unwrap();
            let paused = Instant::now();
            // The pause is what is tested.
            sleep(Duration::from_millis(200));
            began += paused.elapsed();
        }
        session.execute("", 0).sync().unwrap();
        (command, began.elapsed())
    });

    let snapshot = finish(&mut collector, &mut cluster);
    for (command, waited) in waits {
        let took = group(&snapshot, command).stats.max_ns;
        let expected = 100 * MILLISECOND..waited.as_nanos() as u64;
        assert!(expected.contains(&took), "{command}: {took} ns");
    }
}
