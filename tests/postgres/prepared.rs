//! A prepared statement's text is stored once, and no event is reported under another's text.

use std::fs;

use cmdstat_protocol::snapshot::Snapshot;

use super::faults::Stalled;
use super::secrets::{assert_no_password, logging};
use super::{assert_groups, find, finish, group, start};
use crate::support::postgres::Cluster;
use crate::support::session::Session;
use crate::support::wire::SeededRng;
use crate::support::{Collector, wait_for};

/// A pool of 256 kB, and so a text store of 64 kB.
const SMALL_BUFFER: &str = "cmdstat.buffer_size = 256kB";

fn padded(sql: &str, bytes: usize) -> String {
    format!("{sql} /*{}*/", "x".repeat(bytes))
}

/// Runs a prepared statement, each time in a transaction of its own.
#[track_caller]
fn run(session: &mut Session, name: &str, values: &[&str], times: usize) {
    for _ in 0..times {
        let bound = session.bind("", name, values);
        bound.execute("", 0).sync().unwrap();
    }
}

fn calls_of(snapshot: &Snapshot, word: &str) -> u64 {
    let groups = snapshot.groups.iter();
    let matching = groups.filter(|group| group.command.contains(word));
    matching.map(|group| group.stats.calls).sum()
}

/// Whether the store takes a new text of 9 kB. If not, its copies overflow the small pool, and
/// some are cut.
fn store_has_room(collector: &Collector, cluster: &Cluster) -> bool {
    let mut session = cluster.connect();
    let command = format!("SELECT probe_{}.* FROM (SELECT) probe_{0}", session.pid);
    let stalled = Stalled::worker(cluster);
    session.parse("s", &padded(&command, 9000));
    run(&mut session, "s", &[], 30);
    drop(stalled);
    let snapshot = collector.wait_until("the probe", |snapshot| calls_of(snapshot, &command) == 30);
    find(&snapshot, &command).is_some_and(|group| group.stats.calls == 30 && !group.incomplete)
}

#[test]
#[ignore = "needs PostgreSQL"]
fn runs_take_no_room_for_their_text_and_connections_share_it() {
    let (mut collector, mut cluster) = start(&[SMALL_BUFFER]);
    cluster.untracked().run("CREATE TABLE t (id int)");
    let stalled = Stalled::worker(&cluster);
    // Copies would take 4 MB of the pool, and a text for each connection 90 kB of the store.
    let sessions = [(); 5].map(|()| {
        let mut session = cluster.connect_with(&[("plan_cache_mode", "force_custom_plan")]);
        session.parse("generic", &padded(" ; SELECT 1 AS generic", 6000));
        session.parse("custom", &padded("INSERT INTO t VALUES ($1)", 6000));
        session.sync().unwrap();
        session.run(padded("PREPARE named AS SELECT 1 AS executed", 6000));
        run(&mut session, "generic", &[], 50);
        run(&mut session, "custom", &["7"], 50);
        session.run("EXECUTE named;".repeat(50));
        session
    });
    // The texts must outlast the statements and their connections.
    drop(sessions);
    drop(stalled);

    assert_groups(
        &finish(&mut collector, &mut cluster),
        &[
            "SELECT ? AS generic | 250 250",
            "INSERT INTO t VALUES (?) | 250 250",
            "PREPARE ? AS SELECT ? AS executed | 5 0",
            "SELECT ? AS executed | 250 250",
        ],
    );
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_full_store_loses_nothing_and_is_freed_with_its_statements() {
    for disconnect in [false, true] {
        let (mut collector, mut cluster) = start(&[SMALL_BUFFER]);
        let mut session = cluster.connect();
        for number in 0..12 {
            let name = format!("filler_{number}");
            session.parse(&name, &padded(&format!("SELECT 1 AS {name}"), 6000));
            run(&mut session, &name, &[], 2);
        }
        collector.wait_until("the fillers", |snapshot| calls_of(snapshot, "filler") == 24);
        assert!(!store_has_room(&collector, &cluster));
        if disconnect {
            drop(session);
        } else {
            session.run("DEALLOCATE ALL");
        }
        wait_for("room in the store", || {
            store_has_room(&collector, &cluster).then_some(())
        });
        let snapshot = finish(&mut collector, &mut cluster);
        let groups = snapshot.groups.iter();
        let fillers =
            groups.filter(|group| group.command.contains("filler") && group.stats.calls == 2);
        assert_eq!((fillers.count(), snapshot.ledger.total.lost()), (12, 0));
    }
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_new_worker_and_a_new_client_know_the_stored_texts() {
    let (mut collector, mut cluster) = start(&[]);
    let (mut admin, mut session) = (cluster.untracked(), cluster.connect());
    for name in ["kept", "freed"] {
        session.parse(name, &padded(&format!("SELECT 1 AS {name}"), 100));
        run(&mut session, name, &[], 5);
    }
    collector.wait_for_calls(10);
    let worker = cluster.worker();
    admin.run(format!("SELECT pg_terminate_backend({worker}, 30000)"));
    // These wait for the next worker, which finds a text that no statement has any more.
    run(&mut session, "freed", &[], 5);
    session.close_statement("freed");
    session.parse("freed", &padded("SELECT 1 AS later", 100));
    run(&mut session, "freed", &[], 3);
    run(&mut session, "kept", &[], 5);
    collector.wait_for_calls(23);

    cluster.reload(&["cmdstat.service = renamed"]);
    let mut runs = 10;
    wait_for("the new service", || {
        run(&mut session, "kept", &[], 1);
        runs += 1;
        let groups = collector.snapshot().groups;
        let is_renamed = groups.iter().any(|group| &*group.service == "renamed");
        is_renamed.then_some(())
    });
    let snapshot = finish(&mut collector, &mut cluster);
    let calls = ["kept", "freed", "later"].map(|word| calls_of(&snapshot, word));
    assert_eq!((calls, snapshot.calls()), ([runs, 10, 3], runs + 13));
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_statement_that_is_freed_before_its_event_is_written_keeps_its_text() {
    let (mut collector, mut cluster) = start(&["cmdstat.track = all"]);
    cluster.untracked().run(
        "CREATE FUNCTION replace_if(now bool) RETURNS bool LANGUAGE plpgsql AS $$ BEGIN
           IF now THEN DEALLOCATE s; EXECUTE 'PREPARE s AS SELECT 1 AS usurper'; END IF;
           RETURN now;
         END $$",
    );
    let mut session = cluster.connect();
    // It is closed while its event waits for the commit.
    session.parse("s", "SELECT 1 AS closed");
    run(&mut session, "s", &[], 3);
    session.bind("", "s", &[]).execute("", 0);
    session.close_statement("s").sync().unwrap();
    // It frees itself.
    session.parse("s", "SELECT replace_if($1) AS bound");
    run(&mut session, "s", &["f"], 3);
    run(&mut session, "s", &["t"], 1);
    session.close_statement("s").sync().unwrap();
    session.run("PREPARE s AS SELECT replace_if($1) AS executed");
    session.run("EXECUTE s(false); EXECUTE s(false); EXECUTE s(true); EXECUTE s; EXECUTE s");
    // It fails, and its portal is suspended.
    session.parse("divide", "SELECT 1 / g FROM generate_series($1::int, 2) g");
    run(&mut session, "divide", &["1"], 3);
    let failure = session.bind("", "divide", &["0"]).execute("", 0).sync();
    assert_eq!(failure.unwrap_err().code, "22012");
    session.bind("", "divide", &["1"]).execute("", 1);
    session.close_statement("divide").execute("", 0);
    session.sync().unwrap();

    assert_groups(
        &finish(&mut collector, &mut cluster),
        &[
            "SELECT ? AS closed | 4 4",
            "SELECT replace_if(?) AS bound | 4 4",
            "PREPARE ? AS SELECT replace_if(?) AS executed | 1 0",
            "SELECT replace_if(?) AS executed | 3 3",
            "DEALLOCATE ? | 2 0 nested",
            "PREPARE ? AS SELECT ? AS usurper | 2 0 nested",
            "SELECT ? AS usurper | 2 2",
            "SELECT ? / g FROM generate_series(?, ?) g | 5 8 22012",
        ],
    );
}

/// Statements whose texts tell how many rows they return.
struct Numbered {
    rng: SeededRng,
    runs: u64,
}

impl Numbered {
    /// Replaces the statement of this name.
    fn prepare(&mut self, session: &mut Session, name: &str) {
        let rows = 1 + self.rng.below(60);
        let sql = format!("SELECT $1::int AS rows_{rows} FROM t LIMIT {rows}");
        // All are of one size, so that the server reuses their addresses.
        let sql = padded(&sql, 2000 - sql.len());
        session.close_statement(name).parse(name, &sql);
    }

    fn run(&mut self, session: &mut Session, name: &str, times: u64) {
        for _ in 0..times {
            session.bind("", name, &["1"]).execute("", 0);
        }
        self.runs += times;
    }

    /// A few messages, chosen at random.
    fn step(&mut self, session: &mut Session) {
        let name = ["", "a", "b", "c"][self.rng.below(4) as usize];
        match self.rng.below(6) {
            0 => self.prepare(session, name),
            // A portal outlives its statement, whose name another takes.
            1 => {
                session.bind("old", name, &["1"]);
                self.prepare(session, name);
                self.run(session, name, 3);
                session.execute("old", 0);
                self.runs += 1;
            }
            // Portals run in another order than they were bound in.
            2 => {
                session.bind("first", name, &["1"]);
                session.bind("second", "a", &["1"]);
                session.execute("first", 0).execute("second", 0);
                self.runs += 2;
            }
            3 => {
                session.parse("discard", "DISCARD PLANS");
                session.bind("", "discard", &[]).execute("", 0);
                session.close_statement("discard");
                self.runs += 1;
            }
            _ => self.run(session, name, 7),
        }
        session.sync().unwrap();
    }
}

#[test]
#[ignore = "needs PostgreSQL"]
fn no_order_of_messages_and_no_overflow_puts_an_event_under_another_text() {
    let (mut collector, mut cluster) = start(&[SMALL_BUFFER]);
    let mut admin = cluster.untracked();
    admin.run("CREATE TABLE t AS SELECT generate_series(1, 60)");
    let mut numbered = Numbered {
        rng: SeededRng(13),
        runs: 0,
    };
    for round in 0..6 {
        let mode = ["auto", "force_generic_plan", "force_custom_plan"][round % 3];
        let mut session = cluster.connect_with(&[("plan_cache_mode", mode)]);
        for name in ["", "a", "b", "c"] {
            numbered.prepare(&mut session, name);
        }
        let stalled = (round % 2 == 1).then(|| Stalled::worker(&cluster));
        for step in 0..200 {
            numbered.step(&mut session);
            if step % 50 == 0 {
                // This invalidates the plans.
                admin.run(format!("ALTER TABLE t ADD c_{round}_{step} int"));
            }
        }
        drop((session, stalled));
        collector.wait_until("the round", |snapshot| {
            snapshot.ledger.total.sent == numbered.runs
        });
    }

    let snapshot = finish(&mut collector, &mut cluster);
    let total = snapshot.ledger.total;
    assert!(total.lost() > 0 && total.counted > 1000, "{total:?}");
    for group in &snapshot.groups {
        let rows = match group.command.split_once("rows_") {
            Some((_, rest)) => rest.split(' ').next().unwrap().parse().unwrap(),
            None => 0,
        };
        assert_eq!(group.stats.rows, rows * group.stats.calls, "{group:?}");
    }
}

#[test]
#[ignore = "needs PostgreSQL"]
fn the_log_has_each_run_with_its_text_and_its_own_parameters() {
    let mut collector = logging(&["--keep-literals", "--log-format=jsonl"]);
    let mut cluster = Cluster::start(&collector, &["cmdstat.track_parameters = on"]);
    let mut session = cluster.connect();
    let sql = padded("SELECT $1::text, 'literal'", 2000);
    session.parse("s", &sql);
    // The last is too long for one datagram.
    let values = [1, 2, 3, 4, 10_000, 100_000].map(|len| "v".repeat(len));
    for value in &values {
        run(&mut session, "s", &[value], 1);
    }
    collector.wait_for_calls(6);
    finish(&mut collector, &mut cluster);

    let log = fs::read_to_string(collector.temp.path().join("statements")).unwrap();
    let records = log.lines().map(|line| serde_json::from_str(line).unwrap());
    let records: Vec<serde_json::Value> = records.collect();
    assert_eq!(records.len(), values.len());
    for (record, value) in records.iter().zip(values) {
        assert_eq!(record["command"], sql);
        assert_eq!(record["parameters"], format!("$1 = '{value}'"));
    }
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_stored_text_follows_the_settings_and_shows_no_password() {
    let mut collector = logging(&[]);
    let mut cluster = Cluster::start(&collector, &[]);
    let mut session = cluster.connect();
    session.run("CREATE ROLE app");
    session.parse("alter", "ALTER ROLE app PASSWORD 'hunter2'");
    run(&mut session, "alter", &[], 4);
    session.parse("s", "SELECT 'a\\', 'hunter2' AS stored");
    run(&mut session, "s", &[], 3);
    session.run("SET cmdstat.track = none");
    run(&mut session, "s", &[], 10);
    session.run("RESET cmdstat.track");
    run(&mut session, "s", &[], 1);
    // By this setting the password would lie outside the strings, so the text must be cut.
    session.run("SET standard_conforming_strings = off");
    run(&mut session, "s", &[], 2);

    let snapshot = finish(&mut collector, &mut cluster);
    assert_eq!(group(&snapshot, "ALTER ROLE app PASSWORD ?").stats.calls, 4);
    assert_eq!(group(&snapshot, "SELECT ?, ? AS stored").stats.calls, 4);
    let cut = snapshot.groups.iter().filter(|group| group.incomplete);
    assert_eq!(cut.map(|group| group.stats.calls).sum::<u64>(), 2);
    assert_no_password(&collector);
}
