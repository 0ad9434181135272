//! Other extensions change the texts and offsets that the server passes around.

use super::secrets::{assert_no_password, logging};
use super::{assert_groups, finish, group, start, summary};
use crate::support::Collector;
use crate::support::postgres::Cluster;

/// pglogical points `debug_query_string` at the SQL that `replicate_ddl_command` runs, and leaves
/// it there if that fails.
fn start_with_pglogical(collector: &Collector, track: &str) -> Cluster {
    let track = format!("cmdstat.track = {track}");
    // The server's own log would read that pointer too.
    let quiet = "log_min_error_statement = panic";
    let cluster = Cluster::start(collector, &["wal_level = logical", quiet, &track]);
    cluster.untracked().run(
        "CREATE EXTENSION pglogical; CREATE ROLE app;
         SELECT pglogical.create_node('here', 'host=/nonexistent');
         CREATE FUNCTION attempt(command text) RETURNS bool LANGUAGE plpgsql AS $$ BEGIN
           RETURN pglogical.replicate_ddl_command(command);
         EXCEPTION WHEN OTHERS THEN
           RETURN true;
         END $$",
    );
    cluster
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_statement_that_fails_in_pglogical_is_counted_under_its_own_text() {
    let mut collector = Collector::start(&[]);
    let mut cluster = start_with_pglogical(&collector, "top");
    let mut session = cluster.connect();
    let failing = "SELECT pglogical.replicate_ddl_command('DROP TABLE public.nope')";
    for len in [100, 300_000] {
        let batch = format!("SELECT length('{}'); {failing}", "x".repeat(len));
        assert_eq!(session.fail(batch), "42P01");
    }
    session.extended(failing, &[]).sync().unwrap_err();
    session.run("SELECT pglogical.replicate_ddl_command('CREATE TABLE public.t ()') AS done");
    // The command is long, so that freeing it returns its memory to the system.
    session.run(
        "DO $$ BEGIN
           PERFORM pglogical.replicate_ddl_command('DROP TABLE public.nope' || repeat(' ', 300000));
         EXCEPTION WHEN OTHERS THEN END $$; SELECT 1 AS after",
    );

    assert_groups(
        &finish(&mut collector, &mut cluster),
        &[
            "SELECT length(?) | 2 2",
            "SELECT pglogical.replicate_ddl_command(?) | 3 0 42P01",
            "SELECT pglogical.replicate_ddl_command(?) AS done | 1 1",
            "DO $$ BEGIN PERFORM pglogical.replicate_ddl_command(? || repeat(?, ?)); \
             EXCEPTION WHEN others THEN END $$ | 1 0",
            "SELECT ? AS after | 1 1",
        ],
    );
}

#[test]
#[ignore = "needs PostgreSQL"]
fn pglogical_leaks_no_password_wherever_it_is_called_from() {
    let mut collector = logging(&[]);
    let mut cluster = start_with_pglogical(&collector, "all");
    let mut admin = cluster.untracked();
    admin.run(
        "CREATE DOMAIN ddl AS text CHECK (pglogical.replicate_ddl_command(VALUE));
         CREATE TABLE queue (command text);
         CREATE FUNCTION apply() RETURNS trigger LANGUAGE plpgsql AS $$ DECLARE done bool; BEGIN
           done := pglogical.replicate_ddl_command(NEW.command);
           RETURN NULL;
         END $$;
         CREATE CONSTRAINT TRIGGER late AFTER INSERT ON queue INITIALLY DEFERRED
           FOR EACH ROW EXECUTE FUNCTION apply()",
    );
    let attempt = admin.function_oid("attempt");
    let malformed = "ALTER ROLE app PASSWORD hunter2";
    let mut session = cluster.connect();
    session.run("ALTER ROLE app NOLOGIN");
    session.fail(format!(
        "SELECT pglogical.replicate_ddl_command('{malformed}')"
    ));
    session.run(format!("SELECT attempt('{malformed}')"));
    // The rest call it before any hook of the planner or the executor: in parse analysis, in a
    // Bind, in the commit at a Sync, and by the fast path.
    session.fail(format!("SELECT '{{{malformed}}}'::ddl[] AS literal"));
    for sql in ["SELECT $1::ddl AS bound", "INSERT INTO queue VALUES ($1)"] {
        session.extended(sql, &[malformed]).sync().unwrap_err();
    }
    session.call(attempt, &[malformed]).unwrap();
    session.bind("", "unknown", &[]).sync().unwrap_err();

    let mut snapshot = finish(&mut collector, &mut cluster);
    assert_no_password(&collector);
    snapshot.groups.retain(|group| !group.nested);
    assert_groups(
        &snapshot,
        &[
            "ALTER ROLE app NOLOGIN | 1 0",
            "SELECT pglogical.replicate_ddl_command(?) | 1 0 42601",
            "SELECT attempt(?) | 1 1",
            "SELECT ? AS literal | 1 0 42601",
            "SELECT ? AS bound | 1 0 42601",
            "INSERT INTO queue VALUES (?) | 1 0 42601",
            "? | 1 0 26000",
        ],
    );
}

#[test]
#[ignore = "needs PostgreSQL"]
fn offsets_are_not_applied_to_a_source_text_that_they_do_not_belong_to() {
    let (mut collector, mut cluster) = start(&["cmdstat.track = all"]);
    cluster.add_test_library("foreign_source");
    let mut session = cluster.connect_with(&[("session_preload_libraries", "foreign_source")]);
    let foreign = format!("SELECT ''{}''", "hunter2 ".repeat(20));
    // The plan's offsets lie within the foreign text's string, just past its end, and far past it.
    for padding in (0..8).chain([200, 50_000_000]) {
        session.run(format!(
            "DO $do$ BEGIN
               EXECUTE $$SET LOCAL foreign_source.text = '{foreign}'$$;
               EXECUTE 'RESET work_mem' || repeat(' ', {padding}) || '; SELECT 1 AS own';
             END $do$"
        ));
    }

    let snapshot = finish(&mut collector, &mut cluster);
    let lines = summary(&snapshot).join("\n");
    assert!(!lines.contains("hunter2"), "{lines}");
    let unknown = group(&snapshot, "SELECT …");
    assert!(unknown.incomplete && unknown.stats.calls == 10, "{lines}");
}

#[test]
#[ignore = "needs PostgreSQL"]
fn every_statement_of_a_long_nested_script_is_found() {
    let (mut collector, mut cluster) = start(&["cmdstat.track = all"]);
    cluster.connect().run(
        "DO $$ BEGIN
           EXECUTE repeat('SELECT 1 AS a; /* note */RESET work_mem;\nSELECT 1 AS b;', 1000);
         END $$",
    );
    assert_groups(
        &finish(&mut collector, &mut cluster),
        &[
            "DO $$ BEGIN EXECUTE repeat(?, ?); END $$ | 1 0",
            "SELECT ? AS a | 1000 1000 nested",
            "RESET work_mem | 1000 0 nested",
            "SELECT ? AS b | 1000 1000 nested",
        ],
    );
}
