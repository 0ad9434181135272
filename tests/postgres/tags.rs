//! Who runs a statement: its application, and the tags in its comments.

use serde_json::Value;

use super::readers::{number, row, rows, wait_for_calls_of};
use super::{finish, start};
use crate::ship::clickhouse::ClickHouse;
use crate::support::postgres::Cluster;
use crate::support::readers::{QUICK_HISTORY, next_period};
use crate::support::{Collector, wait_for};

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

const BY_CALLER: [&str; 3] = ["report", "--by", "route,application"];
const CALLERS: [&str; 4] = [
    "admin /cart 5",
    "admin /home 11",
    "shop /cart 30",
    "shop /home 7",
];
const CALLS: u64 = 53;

/// Makes the calls of `CALLERS`, half as simple queries and half as prepared statements.
fn call_from_each(cluster: &Cluster, mut between: impl FnMut()) {
    let mut session = cluster.connect_with(&[("application_name", "shop")]);
    for (route, calls) in [("/cart", 30), ("/home", 7)] {
        for id in 0..calls {
            session.run(format!("SELECT {id} AS item; /*route='{route}'*/"));
            between();
        }
    }
    session.run("SET application_name = 'admin'");
    for (route, calls) in [("/cart", 5), ("/home", 11)] {
        session.parse(route, &format!("SELECT $1 AS item; /*route='{route}'*/"));
        for _ in 0..calls {
            session.bind("", route, &["1"]).execute("", 0);
            session.sync().unwrap();
            between();
        }
    }
}

fn callers(report: &Value) -> Vec<String> {
    split(report, "SELECT ? AS item", &["/application", "/tags/route"])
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
    call_from_each(&cluster, || ());
    wait_for_calls_of(&collector, "SELECT", CALLS + 1);

    let window = wait_for_window(&collector, &since, CALLS + 1);
    assert_eq!(callers(&window), CALLERS);
    let mut expected = CALLERS;
    expected[2] = "shop /cart 31";
    assert_eq!(callers(&collector.json(&BY_CALLER)), expected);
    let whole = collector.json(&["report"]);
    assert_eq!(row(&whole, "SELECT")["calls"], CALLS + 1);
}

/// The report by caller since a time, once history has so many calls for it.
fn wait_for_window(collector: &Collector, since: &str, calls: u64) -> Value {
    wait_for("history to have the calls", || {
        let window = collector.json(&[&BY_CALLER[..], &["--since", since]].concat());
        (number(&window["totals"]["calls"]) >= calls as f64).then_some(window)
    })
}

#[test]
#[ignore = "needs PostgreSQL and clickhouse-server"]
fn a_flood_of_routes_folds_and_leaves_another_statement_exact_also_in_clickhouse() {
    const ROUTES_BETWEEN_CALLS: u64 = 400;
    let mut collector = Collector::start(&QUICK_HISTORY);
    let mut cluster = Cluster::start(&collector, &[]);
    let (mut flood, mut routes) = (cluster.connect(), 0..);
    call_from_each(&cluster, || {
        let tagged = |route| format!("/*route='/{route}'*/ SELECT 1 AS flood;");
        let some = routes.by_ref().take(ROUTES_BETWEEN_CALLS as usize);
        flood.run(some.map(tagged).collect::<String>());
    });
    cluster.stop();
    // One more is the SET.
    let (flooded, all) = (routes.start, routes.start + CALLS + 1);
    collector.wait_for_calls(all);
    let (live, window) = (
        collector.json(&BY_CALLER),
        wait_for_window(&collector, "1h", all),
    );
    collector.stop();
    let server = ClickHouse::start();
    let mut ship = server.cmdstat(&["ship", "--once"]);
    ship.arg("--dir").arg(&collector.dir);
    assert!(ship.status().unwrap().success());
    let mut fleet = server.cmdstat(&BY_CALLER);
    let fleet = fleet.args(["--format", "json"]).output().unwrap();

    for report in [live, window, serde_json::from_slice(&fleet.stdout).unwrap()] {
        assert_eq!(callers(&report), CALLERS);
        let parts = rows(&report, "SELECT ? AS flood");
        let calls = parts.iter().map(|part| part["calls"].as_u64().unwrap());
        assert_eq!(calls.sum::<u64>(), flooded);
        assert!(parts.iter().any(|part| part["tags"]["route"] == "(other)"));
        assert!(parts.len() < 1000, "{} parts", parts.len());
    }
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
