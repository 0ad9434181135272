//! psycopg, asyncpg and SQLAlchemy, each on its own.

use std::io::Write;
use std::process::Stdio;

use super::shop::Shop;
use super::{lines_by, row_of, wait_for_goodbyes};
use crate::support::{wait_for, wait_for_exit};

/// The lines of one job, without its name.
fn lines_of(shop: &Shop, job: &str) -> Vec<String> {
    let lines = lines_by(&shop.collector, "job", &["--tag", &format!("job={job}")]);
    let suffix = format!(" @ {job}");
    Vec::from_iter(lines.iter().map(|line| line.replace(&suffix, "")))
}

#[test]
#[ignore = "needs PostgreSQL and Python's packages"]
fn psycopg_reports_every_kind_of_statement_sync_and_async() {
    let mut shop = Shop::open();
    shop.run("psycopg_jobs");
    shop.assert_same_as_server();
    let expected = [
        "1 (UNREADABLE) TypeError×1",
        "1 BEGIN",
        "1 CLOSE ?",
        "3 COMMIT 23505×1",
        "1 COPY line (cart, product_id) FROM STDIN",
        "1 DECLARE ? CURSOR FOR SELECT generate_series(?, ?)",
        "1 FETCH FORWARD ? FROM ?",
        "1 FETCH FORWARD ALL FROM ?",
        "1 INSERT INTO coupon VALUES (?)",
        "1 INSERT INTO product VALUES (?) 23505×1",
        "1 RELEASE ?",
        "1 ROLLBACK",
        "1 ROLLBACK TO ?",
        "1 SAVEPOINT ?",
        "1 SELECT ? AS unread",
        "1 SELECT id FROM \"product\" WHERE name <> ?",
        "1 SELECT name FROM product",
        "6 SELECT price FROM product WHERE id = ?",
        "1 SELECT product_id FROM line WHERE cart = ?",
        "1 UPDATE product SET name = ?",
    ];
    for job in ["sync", "async"] {
        let mut lines = lines_of(&shop, job);
        // After a rollback, psycopg may drop the statements that it has prepared.
        lines.retain(|line| !line.contains("DEALLOCATE"));
        assert_eq!(lines, expected, "{job}");
    }
    for (command, rows) in [("FETCH FORWARD ALL", 6), ("INTO coupon", 4)] {
        assert_eq!(row_of(&shop.collector, command, &[])["rows"], rows);
    }
    shop.assert_no_secret_was_sent();
}

#[test]
#[ignore = "needs PostgreSQL and Python's packages"]
fn asyncpg_reports_every_kind_of_statement() {
    let mut shop = Shop::open();
    shop.run("asyncpg_jobs");
    shop.assert_same_as_server();
    let expected = [
        "2 BEGIN",
        "2 COMMIT 23505×1",
        "1 COPY \"line\" FROM STDIN (format binary)",
        "1 COPY \"product\" TO STDOUT",
        "1 COPY (SELECT id FROM product WHERE name = ?) TO stdout",
        "1 DELETE FROM line WHERE cart > ?",
        "1 FETCH FORWARD ? FROM ?",
        "1 INSERT INTO coupon VALUES (?)",
        "1 SELECT absent 42703×1",
        "1 SELECT generate_series(?, ?)",
        "1 SELECT pg_sleep(?) TimeoutError×1",
        "6 SELECT price FROM product WHERE id = ?",
        "1 SELECT product_id FROM line WHERE cart = ?",
        "1 SELECT quote_literal(?)",
        "1 UPDATE product SET name = ?",
    ];
    assert_eq!(lines_of(&shop, "import"), expected);
    let fetch = row_of(&shop.collector, "FETCH", &["--by", "application,user"]);
    assert_eq!(
        [&fetch["application"], &fetch["user"]],
        ["importer", "clerk"]
    );
    assert_eq!(fetch["rows"], 2);
    shop.assert_no_secret_was_sent();
}

#[test]
#[ignore = "needs PostgreSQL and Python's packages"]
fn sqlalchemy_reports_the_same_over_each_driver() {
    let mut shop = Shop::open();
    shop.run("sqlalchemy_jobs");
    shop.assert_same_as_server();
    let expected = [
        "2 COMMIT 23505×1",
        "1 INSERT INTO coupon VALUES (?)",
        "1 INSERT INTO product VALUES (?) 23505×1",
        "1 ROLLBACK TO SAVEPOINT ?",
        "1 SAVEPOINT ?",
        "6 SELECT price FROM product WHERE id = ?",
        "1 SELECT product_id FROM line WHERE cart = ?",
        "1 UPDATE product SET name = ?",
    ];
    for driver in ["psycopg", "psycopg2", "asyncpg", "psycopg_async"] {
        let mut lines = lines_of(&shop, driver);
        // What an engine asks of the server at first differs with the driver.
        let is_setup = |line: &String| line.ends_with("ROLLBACK") || line.contains("SHOW");
        lines.retain(|line| !is_setup(line) && !line.ends_with("()"));
        assert_eq!(lines, expected, "{driver}");
    }
    assert!(lines_by(&shop.collector, "job", &["--dialect", "sqlite"]).is_empty());
    shop.assert_no_secret_was_sent();
}

#[test]
#[ignore = "needs PostgreSQL and Python's packages"]
fn the_activity_view_follows_a_connection_and_bind_values_come_when_asked_for() {
    let mut shop = Shop::open();
    let mut blocker = shop.cluster.connect();
    for (done, library) in ["asyncpg", "psycopg", "sqlalchemy"].iter().enumerate() {
        blocker.run("BEGIN; LOCK product");
        let mut python = shop.python();
        python
            .args(["-m", "blocked", library])
            .stdin(Stdio::piped());
        let mut child = python.spawn().unwrap();
        let active = shop.wait_for_activity("active", "price");
        assert_eq!(active["pid"], child.id());
        assert_eq!(active["wait"], "Database");
        assert_eq!(
            [&active["application"], &active["user"]],
            [library, "clerk"]
        );
        blocker.run("COMMIT");
        shop.wait_for_activity("idle in transaction", "");
        writeln!(child.stdin.as_ref().unwrap()).unwrap();
        wait_for("the backend to close", || {
            let activity = shop.collector.json(&["activity"]);
            activity["backends"].as_array()?.is_empty().then_some(())
        });
        writeln!(child.stdin.as_ref().unwrap()).unwrap();
        assert!(wait_for_exit(&mut child).success());
        wait_for_goodbyes(&shop.collector, done + 1);

        // asyncpg waited while it prepared the statement, which is no call of its own.
        let row = row_of(&shop.collector, "price", &["--application", library]);
        assert_eq!(row["calls"], 1);
        let seen_waiting = active["running_ms"].as_f64().unwrap();
        assert!(
            row["total_ms"].as_f64() > Some(seen_waiting / 2.0),
            "{row:#}"
        );
    }
    let log = shop.statement_log();
    for values in ["$1 = 'asyncpg'", "$1 = 'psycopg'", "name = 'sqlalchemy'"] {
        assert!(log.contains(values), "{values}: {log}");
    }
}
