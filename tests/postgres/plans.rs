//! A statement's plans, and their outlines.

use super::readers::{list, row, rows};
use super::{contents, finish, start};
use crate::support::Collector;

/// The calls and the outline of each plan of the command that begins so, sorted.
#[track_caller]
fn plans(collector: &Collector, start: &str) -> Vec<(u64, String)> {
    let report = collector.json(&["report"]);
    let shown = collector.json(&["show", row(&report, start)["fingerprint"].as_str().unwrap()]);
    let each = list(&shown["plans"]).iter();
    let mut plans: Vec<_> = each
        .map(|plan| (&plan["calls"], &plan["outline"]))
        .map(|(calls, outline)| (calls.as_u64().unwrap(), outline.as_str().unwrap().into()))
        .collect();
    plans.sort();
    plans
}

#[track_caller]
fn assert_plan(collector: &Collector, start: &str, calls: u64, outline: &[&str]) {
    assert_eq!(plans(collector, start), [(calls, outline.join("\n"))]);
}

/// The calls in each row of `report --by plan` whose command begins so. A backend that is sampled
/// while it plans adds a row with no plan and no calls, which is left out.
fn calls_by_plan(collector: &Collector, start: &str) -> Vec<u64> {
    let report = collector.json(&["report", "--by", "plan"]);
    let rows = rows(&report, start).into_iter();
    rows.filter(|row| row["plan"] != "" || row["calls"] != 0)
        .map(|row| row["calls"].as_u64().unwrap())
        .collect()
}

const TABLES: &str = "
    CREATE TABLE users (id int PRIMARY KEY, name text);
    INSERT INTO users SELECT generate_series(1, 5000);
    CREATE TABLE orders AS SELECT generate_series(1, 100) AS user_id, '' AS note;
    ANALYZE users, orders";

#[test]
#[ignore = "needs PostgreSQL"]
fn a_thousand_literals_give_one_plan_and_none_reaches_a_file() {
    let (mut collector, mut cluster) = start(&[]);
    cluster.untracked().run(TABLES);
    let mut sessions = [(); 2].map(|()| cluster.connect_with(&[("enable_nestloop", "off")]));
    for id in 1..=1000 {
        sessions[id % 2].run(format!(
            "SELECT note, name FROM orders LEFT JOIN users ON name = note AND id = {id}
             WHERE note <> 'hunter{id}'"
        ));
    }
    finish(&mut collector, &mut cluster);

    let outline = [
        "Hash Join (Left)",
        "  Seq Scan on orders",
        "  Hash",
        "    Index Scan using users_pkey on users",
    ];
    assert_plan(&collector, "SELECT note", 1000, &outline);
    let files = contents(collector.temp.path());
    assert!(files.contains("users_pkey") && !files.contains("hunter"));
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_cached_plan_is_told_from_the_one_that_replaces_it_however_it_is_run() {
    let (mut collector, mut cluster) = start(&["cmdstat.track = all"]);
    let mut admin = cluster.untracked();
    admin.run(TABLES);
    let mut session = cluster.connect();
    session.parse("s", "SELECT name AS bound FROM users WHERE id = $1");
    session.sync().unwrap();
    session.run("PREPARE p AS SELECT name AS executed FROM users WHERE id = $1");
    admin.run(
        "CREATE FUNCTION f(wanted int) RETURNS text LANGUAGE plpgsql AS $$ DECLARE found text;
         BEGIN SELECT name AS nested FROM users WHERE id = wanted INTO found; RETURN found; END $$",
    );
    for runs in [10, 20] {
        for _ in 0..runs {
            session.bind("", "s", &["1"]).execute("", 0).sync().unwrap();
            session.run("EXECUTE p(1); SELECT f(1)");
        }
        admin.run("ALTER TABLE users DROP CONSTRAINT IF EXISTS users_pkey");
    }
    session.run("SET cmdstat.track_plans = off; SELECT 1 AS unplanned");
    finish(&mut collector, &mut cluster);

    let expected = [
        (10, "Index Scan using users_pkey on users".into()),
        (20, "Seq Scan on users".into()),
    ];
    for way in ["bound", "executed", "nested"] {
        let start = format!("SELECT name AS {way}");
        assert_eq!(plans(&collector, &start), expected, "{way}");
        assert_eq!(calls_by_plan(&collector, &start).len(), 2);
    }
    assert_eq!(plans(&collector, "SELECT ? AS unplanned"), []);
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_prepared_utility_statement_has_the_plan_of_each_run() {
    let (mut collector, mut cluster) = start(&[]);
    cluster.untracked().run(TABLES);
    let mut session = cluster.connect();
    let create = "CREATE TEMP TABLE copy ON COMMIT DROP AS SELECT name FROM users WHERE id = 1";
    session.parse("s", create).sync().unwrap();
    for runs in [4, 5] {
        for _ in 0..runs {
            session.bind("", "s", &[]).execute("", 0).sync().unwrap();
        }
        session.run("SET enable_indexscan = off; SET enable_bitmapscan = off");
    }
    finish(&mut collector, &mut cluster);

    let expected = [
        (4, "Index Scan using users_pkey on users".into()),
        (5, "Seq Scan on users".into()),
    ];
    assert_eq!(plans(&collector, "CREATE TEMP"), expected);
}

#[test]
#[ignore = "needs PostgreSQL"]
fn partitions_temporary_tables_and_lists_of_rows_do_not_multiply_plans() {
    let (mut collector, mut cluster) = start(&["enable_seqscan = off", "enable_bitmapscan = off"]);
    let mut admin = cluster.untracked();
    admin.run("CREATE TABLE events (day int PRIMARY KEY, kind int) PARTITION BY RANGE (day)");
    for day in 0..8 {
        let bounds = format!("FROM ({day}) TO ({})", day + 1);
        admin.run(format!(
            "CREATE TABLE day_{day} PARTITION OF events FOR VALUES {bounds}"
        ));
    }
    let mut session = cluster.connect();
    for first in 0..8 {
        for last in first..8 {
            session.run(format!(
                "SELECT kind FROM events WHERE day BETWEEN {first} AND {last}"
            ));
        }
    }
    for count in 1..=5 {
        let values = vec!["(1)"; count].join(", ");
        session.run(format!(
            "CREATE TEMP TABLE scratch (id int) ON COMMIT DROP;
             INSERT INTO scratch VALUES {values}"
        ));
    }
    finish(&mut collector, &mut cluster);

    let scan = ["Index Scan using events_pkey on events"];
    assert_plan(&collector, "SELECT kind", 36, &scan);
    assert_plan(&collector, "INSERT", 5, &["Insert on scratch"]);
}

#[test]
#[ignore = "needs PostgreSQL"]
fn subplans_are_outlined_and_huge_plans_are_cut() {
    let (mut collector, mut cluster) = start(&[]);
    cluster.untracked().run(TABLES);
    let mut session = cluster.connect();
    session.run(
        "SELECT note AS sub, (SELECT name FROM users WHERE id = user_id)
         FROM orders WHERE user_id < (SELECT count(*) FROM orders)",
    );
    let nest = |inner, _| format!("SELECT * FROM ({inner}) AS s ORDER BY random() LIMIT 1");
    let deep = (0..100).fold("TABLE orders".to_owned(), nest);
    session.run(format!("SELECT 1 AS deep FROM ({deep}) AS s"));
    let tables = (0..150).map(|number| format!("t{number:060}"));
    let tables: Vec<_> = tables.collect();
    for table in &tables {
        session.run(format!("CREATE TABLE {table} ()"));
    }
    let wide = tables.join(" UNION ALL TABLE ");
    session.run(format!("SELECT 1 AS wide FROM (TABLE {wide}) AS s"));
    finish(&mut collector, &mut cluster);

    let outline = [
        "Seq Scan on orders",
        "  InitPlan",
        "    Aggregate",
        "      Seq Scan on orders",
        "  SubPlan",
        "    Index Scan using users_pkey on users",
    ];
    assert_plan(&collector, "SELECT note AS sub", 1, &outline);
    for start in ["SELECT ? AS deep", "SELECT ? AS wide"] {
        let (_, outline) = &plans(&collector, start)[0];
        assert!(
            outline.ends_with("...") && outline.len() <= 8200,
            "{outline}"
        );
    }
}

#[test]
#[ignore = "needs PostgreSQL"]
fn plans_are_right_when_the_store_is_full_and_a_backend_forgets_shapes() {
    // The store has room for 63 short texts.
    let (mut collector, mut cluster) = start(&["cmdstat.buffer_size = 64kB"]);
    let mut admin = cluster.untracked();
    admin.run("CREATE TABLE first ()");
    let mut session = cluster.connect();
    session.run("TABLE first");
    // Each new table is a new shape.
    for round in 0..4 {
        for number in 0..200 {
            admin.run(format!("CREATE TABLE t{number} ()"));
            session.run(format!("TABLE t{number}"));
            admin.run(format!("DROP TABLE t{number}"));
        }
        collector.wait_for_calls(1 + 200 * (round + 1));
    }
    session.run("TABLE first");
    finish(&mut collector, &mut cluster);

    assert_plan(&collector, "TABLE first", 2, &["Seq Scan on first"]);
    assert_plan(&collector, "TABLE t199", 4, &["Seq Scan on t199"]);
    assert_eq!(calls_by_plan(&collector, "TABLE t"), [4; 200]);
}
