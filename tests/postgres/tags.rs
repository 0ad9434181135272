//! Who runs a statement: its application, and the tags in its comments.

use serde_json::Value;

use super::readers::{QUICK_HISTORY, next_period, row, rows, wait_for_calls_of};
use super::{finish, start};
use crate::support::Collector;
use crate::support::postgres::Cluster;

/// A sorted line for each row of a command: its values at these JSON pointers, and its calls.
fn split(report: &Value, start: &str, pointers: &[&str]) -> Vec<String> {
    let line = |row: &Value| {
        let value = |pointer: &&str| row.pointer(pointer).and_then(Value::as_str).unwrap_or("-");
        let values: Vec<_> = pointers.iter().map(value).collect();
        format!("{} {}", values.join(" "), row["calls"])
    };
    let mut lines: Vec<_> = rows(report, start).into_iter().map(line).collect();
    lines.sort();
    lines
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_statement_is_split_exactly_by_route_and_application_live_and_in_a_window() {
    let collector = Collector::start(&QUICK_HISTORY);
    let cluster = Cluster::start(&collector, &[]);
    let mut session = cluster.connect_with(&[("application_name", "shop")]);
    session.run("SELECT 0 AS item /*route='/cart'*/");
    wait_for_calls_of(&collector, "SELECT", 1);
    next_period();
    let since = next_period();

    for (route, calls) in [("/cart", 30), ("/home", 7)] {
        for id in 0..calls {
            session.run(format!("SELECT {id} AS item; /*route='{route}'*/"));
        }
    }
    session.run("SET application_name = 'admin'");
    for (route, calls) in [("/cart", 5), ("/home", 11)] {
        session.parse(route, &format!("SELECT $1 AS item; /*route='{route}'*/"));
        for _ in 0..calls {
            session.bind("", route, &["1"]).execute("", 0);
            session.sync().unwrap();
        }
    }
    wait_for_calls_of(&collector, "SELECT", 54);

    let by = ["report", "--by", "route,application"];
    let columns = ["/application", "/tags/route"];
    let window = collector.json(&[&by[..], &["--since", &since]].concat());
    let mut expected = [
        "admin /cart 5",
        "admin /home 11",
        "shop /cart 30",
        "shop /home 7",
    ];
    assert_eq!(split(&window, "SELECT", &columns), expected);
    expected[2] = "shop /cart 31";
    assert_eq!(split(&collector.json(&by), "SELECT", &columns), expected);
    assert_eq!(row(&collector.json(&["report"]), "SELECT")["calls"], 54);
}

#[test]
#[ignore = "needs PostgreSQL"]
fn the_comments_around_a_message_tag_each_statement_that_has_none() {
    let (mut collector, mut cluster) = start(&[]);
    let mut session = cluster.connect();
    session.run("SELECT 1 AS a; SELECT 1 AS b; /*route='/after'*/");
    session.run("/*route='/before'*/ SELECT 1 AS a; SELECT 1 AS b");
    session.run("SELECT 1 AS a; SELECT 1 AS b /*route='/within'*/;");
    session.run("/*route='/first'*/ SELECT 1 AS a; /*route='/second'*/ SELECT 1 AS b");
    session.run("SELECT '; /*route=''/string''*/' AS a; SELECT '*/' AS b; -- none");
    session.run("SELECT 1 AS rails; /*controller:carts,action:show*/");
    session.fail("SELECT 1 AS failed FROM missing; /*route='/missing'*/");
    session.fail("SELECT 1 AS failed FROM missing; SELECT 2; /*route='/missing'*/");
    session.run("PREPARE p AS SELECT $1 AS prepared");
    for _ in 0..3 {
        session.run("EXECUTE p(1); /*route='/execute'*/");
        session.run("EXECUTE p(1)");
    }
    finish(&mut collector, &mut cluster);

    let report = collector.json(&["report", "--by", "route"]);
    let routes = |start| split(&report, start, &["/tags/route"]).join(", ");
    let shared = |own| format!("- 1, /after 1, /before 1, {own} 1, /within 1");
    assert_eq!(routes("SELECT ? AS a"), shared("/first"));
    assert_eq!(routes("SELECT ? AS b"), shared("/second"));
    assert_eq!(routes("SELECT ? AS failed"), "/missing 2");
    assert_eq!(routes("SELECT ? AS prepared"), "- 3, /execute 3");
    let report = collector.json(&["report", "--by", "controller,action"]);
    let columns = ["/tags/controller", "/tags/action"];
    let rails = split(&report, "SELECT ? AS rails", &columns);
    assert_eq!(rails, ["carts show 1"]);
    let report = collector.json(&["report"]);
    assert_eq!(row(&report, "SELECT ? AS b")["command"], "SELECT ? AS b");
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_statement_has_the_application_under_which_it_began() {
    let (mut collector, mut cluster) = start(&["cmdstat.track = all"]);
    let mut session = cluster.connect_with(&[("application_name", "login")]);
    session.run("SET LOCAL application_name = 'simple'; SELECT 1 AS x");
    session.extended("SET LOCAL application_name = 'pipeline'", &[]);
    session.extended("SELECT 1 AS x", &[]).sync().unwrap();
    session.fail("SET application_name = 'undone'; SELECT 1 / 0");
    session.run("DO $$ BEGIN EXECUTE 'SELECT 1 AS x'; END $$");
    finish(&mut collector, &mut cluster);

    let report = collector.json(&["report", "--by", "application"]);
    let applications = |start| split(&report, start, &["/application"]).join(", ");
    assert_eq!(
        applications("SELECT ? AS x"),
        "login 1, pipeline 1, simple 1"
    );
    assert_eq!(applications("SELECT ? / ?"), "undone 1");
}
