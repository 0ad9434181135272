//! A running statement has the text under which it will be counted.

use super::activity::wait_for_backend;
use super::readers::{list, number, row};
use super::secrets::assert_no_password;
use super::{finish, group, start};
use crate::support::session::Session;
use crate::support::wait_for;

/// Columns that make a statement longer than the server's own copy of it.
fn many_columns() -> String {
    let column = |number| format!("{number} AS column_{number}");
    (0..200).map(column).collect::<Vec<_>>().join(", ")
}

/// Each sends a statement in its own way, and leaves it running.
const WAYS: [fn(&mut Session, &str); 6] = [
    |session, sql| session.query(sql).send(),
    |session, sql| session.query(format!("{sql}; SELECT 2")).send(),
    |session, sql| session.query(format!("SELECT 1; {sql}; SELECT 2")).send(),
    |session, sql| session.extended(sql, &[]).end_pipeline().send(),
    |session, _| session.query("EXECUTE by_sql(1)").send(),
    |session, _| {
        session.bind("", "by_parse", &[]).execute("", 0);
        session.end_pipeline().send();
    },
];

/// Blocks a long statement in each of the ways, by a `lock` that shows as `wait`.
fn blocked_statements_lead_to_their_groups(lock: &str, wait: &str) {
    let (mut collector, mut cluster) = start(&[]);
    let mut holder = cluster.untracked();
    holder.run("CREATE TABLE t AS SELECT 1 AS id");
    let columns = many_columns();
    let prepare = |way: usize| {
        let sql = format!(
            "SELECT pg_advisory_xact_lock_shared(1) AS way_{way}, {columns}, id AS last FROM t"
        );
        let mut session = cluster.connect();
        session.run(format!("PREPARE by_sql (int) AS {sql}"));
        session.parse("by_parse", &sql).sync().unwrap();
        // From its second run a prepared statement's text is in the store.
        WAYS[way](&mut session, &sql);
        session.ready().unwrap();
        (session, sql)
    };
    let mut sessions: Vec<_> = (0..WAYS.len()).map(prepare).collect();
    holder.run(format!("BEGIN; {lock}"));
    for ((session, sql), send) in sessions.iter_mut().zip(WAYS) {
        send(session, sql);
    }

    let shown = |(session, _): &(Session, _)| {
        wait_for_backend(&collector, session.pid, |backend| {
            &*backend.wait == wait && backend.command.ends_with("id AS last FROM t")
        })
    };
    let shown: Vec<_> = sessions.iter().map(shown).collect();
    // The stall shows while it lasts.
    wait_for("a sample of each", || {
        let waits = collector.json(&["waits"]);
        let rows = list(&waits["commands"]).iter();
        let blocked = rows.filter(|row| number(&row["waits"][wait]) > 0.0);
        (blocked.count() >= WAYS.len()).then_some(())
    });
    holder.run("COMMIT");
    for (session, _) in &mut sessions {
        session.ready().unwrap();
    }

    let snapshot = finish(&mut collector, &mut cluster);
    let waits = collector.json(&["waits"]);
    for backend in shown {
        assert_eq!(group(&snapshot, &backend.command).stats.calls, 2);
        assert!(number(&row(&waits, &backend.command)["waits"][wait]) > 0.0);
    }
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_statement_that_is_blocked_in_the_executor_leads_to_its_group() {
    blocked_statements_lead_to_their_groups("SELECT pg_advisory_xact_lock(1)", "Lock:advisory");
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_statement_that_is_blocked_before_any_hook_leads_to_its_group() {
    blocked_statements_lead_to_their_groups("LOCK t", "Lock:relation");
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_text_that_is_not_known_whole_is_marked_as_cut() {
    for size in ["0", "1kB"] {
        let (collector, cluster) = start(&[&format!("cmdstat.running_text_size = {size}")]);
        let mut texts = vec![format!("SELECT pg_sleep(60), {}", many_columns())];
        if size == "0" {
            texts.extend(["SELECT 1; SELECT pg_sleep(60)".into(), "EXECUTE p".into()]);
        }
        for sql in texts {
            let mut session = cluster.connect();
            session.run("PREPARE p AS SELECT pg_sleep(60)");
            session.query(sql).send();
            let backend = wait_for_backend(&collector, session.pid, |backend| {
                &*backend.wait == "Timeout:PgSleep"
            });
            assert!(backend.command.ends_with('…'), "{}", backend.command);
        }
    }
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_transaction_keeps_its_last_statement_when_that_is_closed() {
    let (collector, cluster) = start(&[]);
    let mut session = cluster.connect();
    session.run("BEGIN");
    let sql = format!("SELECT {}, 0 AS last", many_columns());
    session.parse("s", &sql);
    for _ in 0..3 {
        session.bind("", "s", &[]).execute("", 0);
    }
    session.close_statement("s").sync().unwrap();
    wait_for_backend(&collector, session.pid, |backend| {
        backend.command.ends_with("AS last")
    });
}

#[test]
#[ignore = "needs PostgreSQL"]
fn samples_of_malformed_statements_show_no_password() {
    let (mut collector, mut cluster) = start(&["cmdstat.sample_period = 1ms"]);
    let mut session = cluster.connect();
    // The parser takes many periods to reach the mistake.
    let filler = "SELECT 1;".repeat(100_000);
    wait_for("a sample of the malformed text", || {
        session.fail(format!("ALTER ROLE app PASSWORD 'x'; {filler} hunter2"));
        let comment = "/* */ ".repeat(1_000_000);
        session.fail(format!("ALTER ROLE app PASSWORD {comment} hunter2"));
        session.fail(format!("ALTER ROLE app WITH hunter2 {comment} LOGIN"));
        let waits = collector.json(&["waits"]);
        let mut rows = list(&waits["commands"]).iter();
        rows.any(|row| row["command"] == "ALTER").then_some(())
    });
    finish(&mut collector, &mut cluster);
    assert_no_password(&collector);
}
