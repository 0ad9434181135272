//! No password reaches the collector's files.

use cmdstat_protocol::State;

use super::activity::wait_for_backend;
use super::{contents, finish, group, start};
use crate::support::postgres::Cluster;
use crate::support::{Collector, wait_for};

const MALFORMED: [&str; 9] = [
    "ALTER ROLE app PASSWORD hunter2",
    "ALTER ROLE app PASSWORD \"hunter2\"",
    "ALTER ROLE app PASSWORD 'it's hunter2'",
    "ALTER ROLE app PASSWORD 'hunter2",
    "ALTER ROLE app WITH hunter2",
    // The parser gives up before the mistake, with codes other than a syntax error's.
    "ALTER ROLE none PASSWORD hunter2",
    "ALTER ROLE app UNENCRYPTED PASSWORD 'x' hunter2",
    "SELECT 1; ALTER ROLE app PASSWORD hunter2",
    "hunter2",
];

#[track_caller]
pub fn assert_no_password(collector: &Collector) {
    let files = contents(collector.temp.path());
    assert!(
        files.contains("ALTER"),
        "the files are not readable as text"
    );
    assert!(!files.contains("hunter2"));
}

/// A collector that logs every statement to a file beside its directory.
pub fn logging(more: &[&str]) -> Collector {
    let mut collector = Collector::stopped(&[&["--log-min-duration", "0"], more].concat());
    let log = collector.temp.path().join("statements");
    collector.args.push(format!("--log=file:{}", log.display()));
    collector.restart();
    collector
}

#[test]
#[ignore = "needs PostgreSQL"]
fn statements_leave_no_password_whether_well_formed_or_not() {
    let mut collector = logging(&[]);
    let settings = ["cmdstat.track = all", "cmdstat.track_parameters = on"];
    let mut cluster = Cluster::start(&collector, &settings);
    let mut session = cluster.connect();
    session.run("CREATE ROLE app PASSWORD 'hunter2'");
    session.run("SELECT 'é;'; ALTER ROLE app PASSWORD $é$;hunter2$é$; SELECT 'hunter2'");
    session.fail("ALTER ROLE nobody PASSWORD 'hunter2'");
    session.fail("SELECT E'a'\n'\\';hunter2' FROM missing; SELECT 'hunter2'");
    session.run("DO $$ BEGIN EXECUTE 'ALTER ROLE app PASSWORD ''hunter2'''; END $$");
    session.extended("SELECT $1", &["hunter2"]).sync().unwrap();
    for sql in MALFORMED {
        session.fail(sql);
        session.extended(sql, &[]).sync().unwrap_err();
        session.fail(format!("DO $$ BEGIN EXECUTE $x${sql}$x$; END $$"));
        session.fail("BEGIN; SELECT 1 / 0");
        session.fail(sql);
        session.run("ROLLBACK");
    }

    let snapshot = finish(&mut collector, &mut cluster);
    assert_eq!(group(&snapshot, "ALTER").stats.errors, 7 * 3);
    assert_eq!(group(&snapshot, "?").stats.errors, 3);
    assert_no_password(&collector);
}

#[test]
#[ignore = "needs PostgreSQL"]
fn strings_are_read_by_the_rule_that_the_server_parsed_them_with() {
    let (mut collector, mut cluster) = start(&[]);
    let mut session = cluster.connect();
    session.run("CREATE ROLE app; PREPARE old AS SELECT 'a\\', 'hunter2' AS prepared");
    session.parse("named", "SELECT 'a\\', 'hunter2' AS named");
    session.sync().unwrap();
    session.run("SET standard_conforming_strings = off; SELECT 'a\\', 'hunter2' AS batch");
    session.run("ALTER ROLE app PASSWORD 'a\\' hunter2 '");
    session.run("EXECUTE old");
    session
        .bind("", "named", &[])
        .execute("", 0)
        .sync()
        .unwrap();
    session.run("SET standard_conforming_strings = on; SELECT 'a\\' hunter2 ' AS back");
    let mut legacy = cluster.connect_with(&[("standard_conforming_strings", "off")]);
    legacy.extended("SELECT 'a\\' hunter2 ' AS legacy", &[]);
    legacy.sync().unwrap();

    let snapshot = finish(&mut collector, &mut cluster);
    group(&snapshot, "SELECT ?, ? AS batch");
    group(&snapshot, "ALTER ROLE app PASSWORD ?");
    group(&snapshot, "SELECT ? AS back");
    group(&snapshot, "SELECT ? AS legacy");
    let doubtful = snapshot.groups.iter().filter(|group| group.incomplete);
    assert_eq!(doubtful.map(|group| group.stats.calls).sum::<u64>(), 2);
    assert_no_password(&collector);
}

#[test]
#[ignore = "needs PostgreSQL"]
fn the_activity_view_shows_no_password() {
    let (collector, cluster) = start(&[]);
    let padding = " ".repeat(2000);
    let cut = MALFORMED.map(|sql| format!("{sql} LOGIN{padding}"));
    let valid = "ALTER ROLE nobody PASSWORD 'a\\' hunter2 '";
    let texts = cut.iter().map(String::as_str).chain(MALFORMED);
    // A failed transaction keeps its last text in the status array.
    let leave = |sql| {
        let mut session = cluster.connect_with(&[("standard_conforming_strings", "off")]);
        session.run("BEGIN");
        session.fail(sql);
        session
    };
    let sessions: Vec<_> = texts.chain([valid]).map(leave).collect();
    for session in &sessions {
        wait_for_backend(&collector, session.pid, |backend| {
            backend.state == State::IdleInTransaction && &*backend.command != "BEGIN"
        });
    }
    assert_no_password(&collector);
}

#[test]
#[ignore = "needs PostgreSQL"]
fn parameters_and_long_texts_reach_a_log_that_keeps_literals() {
    let collector = logging(&["--keep-literals"]);
    let cluster = Cluster::start(&collector, &["cmdstat.chunk_rate = 12MB"]);
    let mut session = cluster.connect();
    session.extended("SELECT $1", &["unasked"]).sync().unwrap();
    session.run("SET cmdstat.track_parameters = on");
    session.extended("SELECT $1, $2", &["it's", "2"]);
    session.sync().unwrap();
    session.run("PREPARE p AS SELECT $1::int; EXECUTE p(77)");
    let long = format!("SELECT length('{}') AS long", "0123456789".repeat(100_000));
    session.run(&long);

    let log = wait_for("the long statement", || {
        Some(contents(collector.temp.path())).filter(|files| files.contains(&long))
    });
    assert!(log.contains("$1 = 'it''s', $2 = '2'") && log.contains("$1 = '77'"));
    assert!(!log.contains("unasked"));
}
