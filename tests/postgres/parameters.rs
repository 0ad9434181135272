//! Sending parameters costs what the limit allows, and fails no statement.

use std::fs;

use super::secrets::logging;
use super::{finish, group};
use crate::support::postgres::Cluster;
use crate::support::session::Session;

/// Runs `work` under a limit, and returns the statement log.
fn log_of(limit: i32, work: impl FnOnce(&mut Session)) -> String {
    let mut collector = logging(&["--keep-literals"]);
    let limit = format!("log_parameter_max_length = {limit}");
    // auto_explain prints parameters too, and does so whole.
    let unexplained = "auto_explain.log_min_duration = -1";
    let settings = ["cmdstat.track_parameters = on", &limit, unexplained];
    let mut cluster = Cluster::start(&collector, &settings);
    work(&mut cluster.connect());
    finish(&mut collector, &mut cluster);
    fs::read_to_string(collector.temp.path().join("statements")).unwrap()
}

#[track_caller]
fn assert_logged(log: &str, parameters: &str) {
    assert!(log.contains(parameters), "no {parameters} in {log:.5000}");
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_value_too_large_to_print_is_cut_before_it_is_printed() {
    let log = log_of(10, |session| {
        session.run(
            "CREATE FUNCTION huge() RETURNS bytea LANGUAGE sql AS
               $$ SELECT repeat(repeat('x', 1 << 20), 540)::bytea $$;
             PREPARE p (bytea) AS SELECT length($1); SET plan_cache_mode = force_generic_plan",
        );
        assert_eq!(session.run("EXECUTE p(huge())"), [["566231040"]]);
        // This one takes 100 kB, and its text over 1 GB.
        session.run("PREPARE q (numeric[], int) AS SELECT cardinality($1)");
        session.run("EXECUTE q(array_fill(1e131071, '{9000}'), 7)");
    });
    assert_logged(&log, "x78787878...'");
    assert_logged(&log, "$1 = '...', $2 = '7'");
}

#[test]
#[ignore = "needs PostgreSQL"]
fn values_of_any_type_and_storage_are_cut_as_the_server_cuts_them() {
    let mut has_lz4 = false;
    let log = log_of(9, |session| {
        let sql = "SELECT $1::text, $2::int[], $3::jsonb, $4::point, $5::varchar, $6::bool";
        let values = ["éééééééé", "{1,2,3,4,5,6}", "[1]", "1,2", "nine long", "on"];
        session.extended(sql, &values).sync().unwrap();
        session.run("CREATE DOMAIN note AS text");
        session.run("CREATE TABLE t (plain text, packed note, lz4 text, json jsonb)");
        // Not every build of the server has it.
        let compress = "ALTER TABLE t ALTER lz4 SET COMPRESSION lz4";
        has_lz4 = session.query(compress).ready().is_ok();
        session.run(
            "ALTER TABLE t ALTER plain SET STORAGE EXTERNAL;
             INSERT INTO t SELECT v, v, v, to_jsonb(v) FROM repeat('0123456789', 200000) v;
             CREATE FUNCTION plain() RETURNS text RETURN (SELECT plain FROM t);
             CREATE FUNCTION packed() RETURNS note RETURN (SELECT packed FROM t);
             CREATE FUNCTION lz4() RETURNS text RETURN (SELECT lz4 FROM t);
             CREATE FUNCTION document() RETURNS jsonb RETURN (SELECT t.json FROM t);
             PREPARE p (text, note, text, jsonb, int) AS SELECT 1;
             EXECUTE p(plain(), packed(), lz4(), document(), NULL)",
        );
    });
    assert_logged(
        &log,
        "$1 = 'éééé...', $2 = '{1,2,3,4,...', $3 = '[1]', $4 = '(1,2)', $5 = 'nine long', $6 = 't'",
    );
    let cut = "'012345678...'";
    let lz4 = if has_lz4 { "'...'" } else { cut };
    let toasted = format!("$1 = {cut}, $2 = {cut}, $3 = {lz4}, $4 = '...', $5 = NULL");
    assert_logged(&log, &toasted);
}

#[test]
#[ignore = "needs PostgreSQL"]
fn without_a_limit_only_a_value_that_no_event_could_carry_is_left_out() {
    let long = "0123456789".repeat(5000);
    let log = log_of(-1, |session| {
        session.run("PREPARE p (text, text) AS SELECT 1");
        session.run("EXECUTE p(repeat('x', 17 << 20), repeat('0123456789', 5000))");
    });
    assert_logged(&log, &format!("$1 = '...', $2 = '{long}'"));
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_value_that_cannot_be_printed_fails_no_statement() {
    let mut collector = logging(&["--keep-literals"]);
    let mut cluster = Cluster::start(&collector, &["cmdstat.track_parameters = on"]);
    cluster.untracked().run(
        "CREATE TYPE mute;
         CREATE FUNCTION mute_in(cstring) RETURNS mute STRICT LANGUAGE internal AS 'int4in';
         CREATE FUNCTION mute_out(mute) RETURNS cstring STRICT LANGUAGE internal AS 'shell_out';
         CREATE TYPE mute (INPUT = mute_in, OUTPUT = mute_out, LIKE = int);
         CREATE TABLE t (value mute, place point)",
    );
    let mut session = cluster.connect_with(&[("exit_on_error", "on")]);
    session.run("BEGIN");
    session.extended("INSERT INTO t (value) VALUES ($1)", &["1"]);
    session.extended("INSERT INTO t (place) VALUES ($1)", &["1,2"]);
    let count = session.extended("SELECT count(*) FROM t", &[]).sync();
    assert_eq!(count.unwrap(), [["2"]]);
    session.run("COMMIT");

    let snapshot = finish(&mut collector, &mut cluster);
    let stats = &group(&snapshot, "INSERT INTO t (value) VALUES (?)").stats;
    assert_eq!((stats.rows, stats.errors), (1, 0));
}
