//! The SQLite extension, in the `sqlite3` shell and in Python.

use std::fs;
use std::io::Write;
use std::process::Command;

use cmdstat_protocol::State;
use cmdstat_protocol::snapshot::Snapshot;

use crate::support::hosts::{counts, group, host, succeed, while_running};
use crate::support::libraries::sqlite_extension;
use crate::support::{Collector, run_with_input, text};

fn shell(collector: &Collector) -> Command {
    let mut shell = host("sqlite3", collector);
    let load = format!(".load '{}'", sqlite_extension().display());
    shell.args(["-init", "/dev/null", "-cmd", &load, "shop.db"]);
    shell
}

/// The script may have statements that fail.
fn after_shell(script: &str) -> Snapshot {
    let mut collector = Collector::start(&[]);
    let output = run_with_input(&mut shell(&collector), script.as_bytes());
    assert!(matches!(output.status.code(), Some(0 | 1)), "{output:?}");
    collector.stop()
}

const PRELUDE: &str = "
import os, sqlite3, sys, threading, time

def connect(path='shop.db', **options):
    db = sqlite3.connect(path, isolation_level=None, **options)
    db.enable_load_extension(True)
    db.load_extension(sys.argv[1])
    return db

def fails(db, sql):
    try:
        db.execute(sql).fetchall()
    except sqlite3.Error:
        return
    raise AssertionError(sql)
";

/// The system's Python, since others may be unable to load extensions.
fn python(collector: &Collector, script: &str) -> Command {
    let mut python = host("/usr/bin/python3", collector);
    python
        .args(["-c", &format!("{PRELUDE}{script}")])
        .arg(sqlite_extension());
    python
}

fn after_python(script: &str) -> Snapshot {
    let mut collector = Collector::start(&[]);
    succeed(&mut python(&collector, script), "");
    collector.stop()
}

fn codes<'a>(snapshot: &'a Snapshot, start: &str) -> Vec<(&'a str, u64)> {
    let codes = group(snapshot, start).stats.errors_by_code.iter();
    codes.map(|(code, count)| (&**code, *count)).collect()
}

#[test]
#[ignore = "needs sqlite3"]
fn statements_typed_into_the_shell_appear_in_the_report_without_their_literals() {
    let collector = Collector::start(&[]);
    let script = "SELECT length('secret');\nselect length('other secret');";
    assert_eq!(
        succeed(shell(&collector).env("CMDSTAT_SERVICE", "till"), script),
        "6\n12\n"
    );
    let snapshot = collector.wait_for_calls(2);
    let selected = group(&snapshot, "SELECT length");
    assert_eq!(
        (&*selected.service, &*selected.database),
        ("till", "shop.db")
    );
    // SQLite's own times are whole milliseconds.
    assert_ne!(selected.stats.total_ns % 1_000_000, 0);

    let report = collector.json(&["report"]);
    assert_eq!(report["commands"][0]["calls"], 2);
    assert!(!report.to_string().contains("secret"));
}

#[test]
#[ignore = "needs sqlite3"]
fn tags_come_from_the_comments_that_sqlite_keeps_with_a_statement() {
    let collector = Collector::start(&[]);
    let script = "SELECT 1 /*route='%2Fcart'*/;
        SELECT 1 /*controller:carts,route:/cart*/;
        SELECT 1; /*route='%2Fdiscarded'*/";
    succeed(&mut shell(&collector), script);
    collector.wait_for_calls(3);
    let report = collector.json(&["report", "--by", "route"]);
    let rows = report["commands"].as_array().unwrap().iter();
    let mut calls =
        Vec::from_iter(rows.map(|row| (row["tags"]["route"].as_str(), row["calls"].as_u64())));
    calls.sort_unstable();
    assert_eq!(calls, [(None, Some(1)), (Some("/cart"), Some(2))]);
}

#[test]
#[ignore = "needs sqlite3"]
fn rows_are_those_returned_or_changed() {
    let snapshot = after_shell(
        "CREATE TABLE t(x);
         BEGIN;
         INSERT INTO t VALUES (1), (2), (3);
         CREATE INDEX i ON t(x);
         COMMIT;
         UPDATE t SET x = 0 WHERE x > 9;
         SELECT x FROM t WHERE x > 1;
         DELETE FROM t WHERE x < 3 RETURNING x;
         EXPLAIN QUERY PLAN SELECT * FROM t;
         VACUUM;",
    );
    let rows = [
        ("INSERT", 3),
        ("CREATE INDEX", 0),
        ("COMMIT", 0),
        ("UPDATE", 0),
        ("SELECT x", 2),
        ("DELETE", 2),
        ("EXPLAIN", 0),
        ("VACUUM", 0),
    ];
    for (start, rows) in rows {
        assert_eq!(counts(&snapshot, start), (1, rows, 0), "{start}");
    }
    assert_eq!(snapshot.calls(), 10);
}

#[test]
#[ignore = "needs sqlite3"]
fn triggers_and_foreign_key_actions_belong_to_their_statement() {
    let snapshot = after_shell(
        "PRAGMA foreign_keys = ON;
         CREATE TABLE parent(id PRIMARY KEY);
         CREATE TABLE child(id REFERENCES parent ON DELETE CASCADE);
         CREATE TRIGGER twins AFTER INSERT ON parent
           BEGIN INSERT INTO child VALUES (new.id), (new.id); END;
         INSERT INTO parent VALUES (1), (2), (3);
         DELETE FROM parent WHERE id < 3;",
    );
    assert_eq!(counts(&snapshot, "INSERT"), (1, 3, 0));
    assert_eq!(counts(&snapshot, "DELETE"), (1, 2, 0));
    assert_eq!(snapshot.calls(), 6);
}

#[test]
#[ignore = "needs sqlite3"]
fn a_virtual_tables_own_statements_are_nested_and_add_no_rows() {
    let snapshot = after_shell(
        "/* migration */ -- 7
         CREATE VIRTUAL TABLE notes USING fts5(body);
         BEGIN;
         INSERT INTO notes VALUES ('one'), ('two');
         COMMIT;",
    );
    for (start, rows) in [
        ("CREATE VIRTUAL", 0),
        ("INSERT INTO notes", 2),
        ("COMMIT", 0),
    ] {
        assert_eq!(counts(&snapshot, start), (1, rows, 0), "{start}");
    }
    let top = snapshot.groups.iter().filter(|group| !group.nested).count();
    assert!(top == 4 && snapshot.groups.len() > top);
}

#[test]
#[ignore = "needs sqlite3"]
fn a_failure_in_the_shell_is_counted_by_its_code() {
    let snapshot = after_shell("CREATE TABLE t(x UNIQUE);\nINSERT INTO t VALUES (1), (1);");
    assert_eq!(counts(&snapshot, "CREATE"), (1, 0, 0));
    assert_eq!(codes(&snapshot, "INSERT"), [("SQLITE_CONSTRAINT", 1)]);
}

#[test]
#[ignore = "needs sqlite3"]
fn loading_twice_counts_once() {
    let path = sqlite_extension().display();
    let script = format!(".load '{path}'\nSELECT load_extension('{path}');\nSELECT 1 AS once;");
    assert_eq!(counts(&after_shell(&script), "SELECT ? AS once"), (1, 1, 0));
}

#[test]
#[ignore = "needs python3"]
fn a_load_within_a_statement_puts_back_a_tracer_that_was_removed() {
    let snapshot = after_python(
        "
db = connect()
def by_sql():
    db.execute('SELECT load_extension(?)', (sys.argv[1],)).fetchall()
def with_a_cursor_open():
    cursor = db.execute('VALUES (1), (2), (3)')
    db.load_extension(sys.argv[1])
    cursor.close()
for load in by_sql, with_a_cursor_open:
    # The extension sees this run begin, and not its end.
    cursor = db.execute(f'SELECT name AS {load.__name__} FROM pragma_function_list LIMIT 3')
    db.set_trace_callback(None)
    cursor.fetchall()
    load()
    db.execute(f'SELECT name AS {load.__name__} FROM pragma_function_list LIMIT 3').fetchall()

# With the tracer in place, a load does not disturb a statement that is running.
cursor = db.execute('SELECT name AS undisturbed FROM pragma_function_list LIMIT 3')
by_sql()
cursor.fetchall()

db.set_trace_callback(None)
cursor = db.execute('VALUES (1), (2), (3)')
db.set_authorizer(lambda *_: sqlite3.SQLITE_DENY)
try:
    db.load_extension(sys.argv[1])
    sys.exit('it loaded, and cannot report')
except sqlite3.OperationalError as error:
    assert 'close any cursors' in str(error), error
",
    );
    for name in ["by_sql", "with_a_cursor_open", "undisturbed"] {
        assert_eq!(
            counts(&snapshot, &format!("SELECT name AS {name}")),
            (1, 3, 0),
            "{name}"
        );
    }
    assert!(!(snapshot.groups.iter()).any(|group| group.command.contains("internal")));
}

#[test]
#[ignore = "needs python3"]
#[cfg(target_os = "linux")]
fn closing_does_not_wait_for_a_long_statement_and_the_exit_still_delivers_it() {
    let snapshot = after_python(
        "
import resource
def sleeps():
    return resource.getrusage(resource.RUSAGE_THREAD).ru_nvcsw
db = connect(':memory:')
db.execute(f\"SELECT length('{'x' * 2_000_000}') AS long\").fetchall()
before = sleeps()
db.close()
# Pacing this text takes a sleep for every 25 kB.
assert sleeps() - before < 5, sleeps() - before
",
    );
    assert_eq!(counts(&snapshot, "SELECT length(?) AS long"), (1, 1, 0));
    assert!(!snapshot.groups[0].incomplete);
}

#[test]
#[ignore = "needs sqlite3"]
fn the_second_entry_point_covers_later_connections() {
    let path = sqlite_extension().display();
    let script =
        format!(".load '{path}' sqlite3_cmdstat_all_init\n.open later.db\nPRAGMA user_version;");
    assert_eq!(
        &*group(&after_shell(&script), "PRAGMA").database,
        "later.db"
    );
}

#[test]
#[ignore = "needs sqlite3"]
fn a_bad_setting_fails_the_load_and_says_why() {
    let collector = Collector::start(&[]);
    for (name, reason) in [
        ("CMDSTAT_ADDRESS", "is not an address"),
        ("CMDSTAT_KEY_FILE", "key file"),
    ] {
        let said = text(&run_with_input(shell(&collector).env(name, "wrong"), b"").stderr);
        assert!(
            said.contains("cmdstat: ") && said.contains("\"wrong\"") && said.contains(reason),
            "{said}"
        );
    }
}

#[test]
#[ignore = "needs sqlite3"]
fn a_key_file_seals_the_statements() {
    let mut collector = Collector::stopped(&[]);
    let key = collector.temp.path().join("key");
    fs::write(&key, "cd".repeat(32)).unwrap();
    collector.args = vec!["--key-file".into(), key.display().to_string()];
    collector.restart();
    succeed(shell(&collector).env("CMDSTAT_KEY_FILE", key), "SELECT 1;");
    assert_eq!(collector.stop().calls(), 1);
}

#[test]
#[ignore = "needs python3"]
fn failures_are_counted_by_their_code() {
    let snapshot = after_python(
        "
db, other = connect(), connect(timeout=0.05)
db.execute('CREATE TABLE t(x UNIQUE)')
db.execute('INSERT INTO t VALUES (1)')
fails(db, 'INSERT INTO t VALUES (1)')
db.execute('INSERT INTO t VALUES (2)')
fails(db, 'SELECT abs(-9223372036854775807 - 1)')
other.execute('PRAGMA table_info(t)').fetchall()
db.execute('BEGIN IMMEDIATE')
fails(other, 'DELETE FROM t')
",
    );
    assert_eq!(counts(&snapshot, "INSERT"), (3, 2, 1));
    assert_eq!(codes(&snapshot, "INSERT"), [("SQLITE_CONSTRAINT", 1)]);
    assert_eq!(codes(&snapshot, "SELECT abs"), [("SQLITE_ERROR", 1)]);
    assert_eq!(codes(&snapshot, "DELETE"), [("SQLITE_BUSY", 1)]);
    assert!(group(&snapshot, "DELETE").stats.min_ns >= 50_000_000);
}

#[test]
#[ignore = "needs python3"]
fn interleaved_and_nested_statements_keep_their_own_rows_times_and_counters() {
    let snapshot = after_python(
        "
db = connect()
db.execute('CREATE TABLE t(x)')
db.executemany('INSERT INTO t VALUES (?)', [(x,) for x in range(10)])
for (x,) in db.execute('SELECT x FROM t ORDER BY x'):
    db.execute('SELECT rowid FROM t WHERE x < 2').fetchall()
    time.sleep(0.01)
db.create_function('size', 0, lambda: db.execute('SELECT count(*) FROM t').fetchall()[0][0])
db.execute('SELECT size() FROM t LIMIT 3').fetchall()
",
    );
    assert_eq!(counts(&snapshot, "INSERT"), (10, 10, 0));
    assert_eq!(counts(&snapshot, "SELECT x"), (1, 10, 0));
    assert_eq!(counts(&snapshot, "SELECT rowid"), (10, 20, 0));
    assert_eq!(counts(&snapshot, "SELECT count"), (3, 3, 0));
    let [outer, inner] = ["SELECT x", "SELECT rowid"].map(|start| &group(&snapshot, start).stats);
    assert!(outer.total_ns >= 90_000_000 && u128::from(inner.min_ns) * 5 < outer.total_ns);
    assert!(outer.counters.contains(&("sorts".into(), 1)));
    assert!(
        inner.counters.contains(&("fullscan_steps".into(), 90)),
        "{inner:?}"
    );

    let nested: Vec<_> = snapshot
        .groups
        .iter()
        .filter(|group| group.nested)
        .collect();
    assert_eq!(nested, [group(&snapshot, "SELECT count")]);
}

#[test]
#[ignore = "needs python3"]
fn a_statement_prepared_again_after_a_change_of_schema_counts_once() {
    let snapshot = after_python(
        "
db, other = connect(), sqlite3.connect('shop.db', isolation_level=None)
db.execute('CREATE TABLE t(x)')
for name in 'abc':
    other.execute(f'CREATE TABLE {name}(x)')
    db.execute('INSERT INTO t VALUES (1)')
    other.execute(f'DROP TABLE {name}')
    db.execute('SELECT x FROM t').fetchall()
other.execute('DROP TABLE t')
fails(db, 'SELECT x FROM t')
db.execute('CREATE TABLE t(x)')
db.execute('SELECT x FROM t').fetchall()
",
    );
    assert_eq!(counts(&snapshot, "INSERT"), (3, 3, 0));
    assert_eq!(counts(&snapshot, "SELECT x"), (4, 6, 0));
}

#[test]
#[ignore = "needs python3"]
fn connections_in_threads_are_counted_by_database_and_share_the_client() {
    let snapshot = after_python(
        "
def work(path):
    for _ in range(20):
        db = connect(path)
        for x in range(50):
            db.execute('SELECT ?', (x,)).fetchall()
        db.close()
threads = [threading.Thread(target=work, args=(path,)) for path in ['a.db', 'b.db', ':memory:']]
[thread.start() for thread in threads]
[thread.join() for thread in threads]
",
    );
    let mut calls: Vec<_> = snapshot
        .groups
        .iter()
        .map(|group| (&*group.database, group.stats.calls))
        .collect();
    calls.sort_unstable();
    assert_eq!(calls, [(":memory:", 1000), ("a.db", 1000), ("b.db", 1000)]);
    assert!(snapshot.ledger.senders.len() <= 4);
}

#[test]
#[ignore = "needs python3"]
fn the_last_statements_are_delivered_at_exit_and_after_a_fork() {
    let snapshot = after_python(
        "
import ctypes
def in_child(work):
    if os.fork() == 0:
        work()
        os._exit(0)
    assert os.wait()[1] == 0
db = connect(':memory:')
db.execute('VALUES (1)').fetchall()
def closes():
    own = connect(':memory:')
    own.execute('PRAGMA user_version').fetchall()
    own.close()
def flushes():
    db.execute('PRAGMA page_size').fetchall()
    db.execute('SELECT cmdstat_flush()').fetchall()
def exits():
    db.execute('PRAGMA encoding').fetchall()
    ctypes.CDLL(None).exit(0)
for work in closes, flushes, exits:
    in_child(work)
exits()
",
    );
    let calls = [
        ("VALUES", 1),
        ("PRAGMA user_version", 1),
        ("PRAGMA page_size", 1),
        ("PRAGMA encoding", 2),
    ];
    for (start, calls) in calls {
        assert_eq!(counts(&snapshot, start), (calls, calls, 0), "{start}");
    }
}

#[test]
#[ignore = "needs python3"]
fn the_activity_view_follows_a_connection() {
    let script = "
db = connect()
db.create_function('stall', 0, sys.stdin.readline)
db.execute('SELECT stall()').fetchall()
db.execute('BEGIN')
cursor = db.execute('SELECT name FROM pragma_function_list')
db.execute('CREATE TABLE t(x)')
sys.stdin.readline()
cursor.close()
sys.stdin.readline()
db.execute('COMMIT')
sys.stdin.readline()
db.close()
sys.stdin.readline()
";
    let collector = Collector::start(&[]);
    while_running(&mut python(&collector, script), |child| {
        let steps = [
            (State::Active, "SELECT stall", false),
            (State::Active, "SELECT name", true),
            (State::IdleInTransaction, "SELECT name", true),
            (State::Idle, "", false),
        ];
        for (state, start, in_transaction) in steps {
            let snapshot = collector.wait_until(&format!("{state:?} {start}"), |snapshot| {
                (snapshot.backends.iter())
                    .any(|backend| backend.state == state && backend.command.starts_with(start))
            });
            let backend = &snapshot.backends[0];
            assert_eq!(
                (backend.pid, backend.transaction_ns.is_some()),
                (child.id(), in_transaction)
            );
            assert!(backend.application.starts_with("python3") && &*backend.database == "shop.db");
            writeln!(child.stdin.as_ref().unwrap()).unwrap();
        }
        collector.wait_until("no backend", |snapshot| snapshot.backends.is_empty());
    });
}
