//! Tags, plans, waits and episodes in a fleet, and a fleet that the first release began.

use serde_json::{Value, json};

use super::clickhouse::ClickHouse;
use super::{QUICK_HISTORY, json, ship, succeeds};
use crate::support::incident::{self, PLANS};
use crate::support::{Collector, cmdstat, released, shop};

fn serve_shop(collector: &Collector, products: u64) {
    let (client, before) = (collector.client(), collector.snapshot().calls());
    let events = shop::serve(&client, "web", products) + shop::serve(&client, "it's\t\\", 1);
    client.close();
    collector.wait_for_calls(before + events);
}

fn read(server: &ClickHouse, args: &[&str]) -> Value {
    json(
        server
            .cmdstat(args)
            .env("CMDSTAT_CLICKHOUSE_USER", "reader"),
    )
}

#[test]
#[ignore = "needs clickhouse-server"]
fn a_fleet_has_every_dimension_and_the_waits_blockers_plans_and_errors() {
    let server = ClickHouse::start();
    let flags = [&QUICK_HISTORY[..], &["--tag-key", "tenant"]].concat();
    let mut hosts = [Collector::start(&flags), Collector::start(&flags)];
    serve_shop(&hosts[0], 20);
    serve_shop(&hosts[1], 2);
    incident::work(&hosts[0], false);
    incident::work(&hosts[1], true);
    incident::pile_up(&hosts[1], || ());
    for (collector, host) in hosts.iter_mut().zip(["one", "two"]) {
        collector.stop();
        succeeds(ship(&server, collector, host).arg("--once"));
    }
    let split = ["report", "--by", "application,dialect,route,tenant,plan"];
    let own = json(
        cmdstat()
            .args(split)
            .args(hosts.iter().map(|host| &host.dir)),
    );
    let fleet = read(&server, &split);
    for part in ["totals", "commands", "errors", "n_plus_ones"] {
        assert_eq!(fleet[part], own[part], "{part}");
    }
    let per_host = read(
        &server,
        &[
            "report",
            "--by",
            "host",
            "--tag",
            "route=/cart",
            "--match",
            "product",
        ],
    );
    let each = [0, 1].map(|row| &per_host["commands"][row]["calls_per_request"]);
    assert_eq!(json!(each), json!([10.5, 1.5]));

    let sum = |values: &Value| {
        values
            .as_array()
            .unwrap()
            .iter()
            .map(|value| value.as_f64().unwrap())
            .sum::<f64>()
    };
    let waits = read(&server, &["waits"]);
    let episode = &waits["blocking"][0];
    assert_eq!(
        json!([
            episode["host"],
            episode["pid"],
            episode["blocked"],
            waits["blocking"][1]
        ]),
        json!(["two", 11, 2, null])
    );
    assert_eq!(
        (
            &waits["sampled_ms"],
            sum(&waits["trend"]["lines"][0]["values"])
        ),
        (&json!(8000.0), 8000.0)
    );
    assert_eq!(
        read(&server, &["waits", "--host", "one"])["blocking"],
        json!([])
    );
    assert_eq!(
        sum(&read(&server, &["errors"])["trend"]["lines"][0]["values"]),
        50.0
    );
    let shown = read(&server, &["show", "users"]);
    assert_eq!(
        (&shown["plans"][0]["outline"], sum(&shown["trend"]["calls"])),
        (&json!(PLANS[1]), 200.0)
    );
    // As in the first release, a group has one row in each period.
    let rows = "SELECT count() - uniqExact(source, first_number, fingerprint, service, database), min(calls) > 0 \
                FROM cmdstat.samples FINAL";
    assert_eq!(server.sql(rows), "0\t1");
}

#[test]
#[ignore = "needs clickhouse-server"]
fn a_fleet_that_the_release_began_gains_its_tables_and_both_readers_count_all_of_it() {
    let (server, mut collector) = (ClickHouse::start(), Collector::start(&QUICK_HISTORY));
    let released = |args: &[&str]| {
        let mut command = released::cmdstat();
        command.args(server.cmdstat(args).get_args());
        command
    };
    serve_shop(&collector, 3);
    collector.stop();
    succeeds(
        released(&["ship", "--once", "--host", "one"])
            .arg("--dir")
            .arg(&collector.dir),
    );
    assert_eq!(read(&server, &["report"])["totals"]["calls"], 140);

    collector.restart();
    serve_shop(&collector, 7);
    collector.stop();
    let mut without_rights = ship(&server, &collector, "one");
    let refused = without_rights
        .arg("--once")
        .env("CMDSTAT_CLICKHOUSE_USER", "reader")
        .output()
        .unwrap();
    assert!(
        crate::support::text(&refused.stderr).contains("tags, plans and waits are not shipped")
    );
    succeeds(ship(&server, &collector, "one").arg("--once"));
    let routes = read(&server, &["report", "--by", "route", "--match", "product"]);
    let rows = routes["commands"]
        .as_array()
        .unwrap()
        .iter()
        .map(|row| json!([row["tags"], row["calls"]]));
    assert_eq!(
        Value::from_iter(rows),
        json!([[{"route": "/cart"}, 80], [{}, 60], [{"route": "/home"}, 20]])
    );
    assert_eq!(json(&mut released(&["report"]))["totals"]["calls"], 320);

    // With some of its parts lost, a period is read from its samples.
    server.sql("CREATE TABLE cmdstat.kept AS cmdstat.parts");
    server.sql("INSERT INTO cmdstat.kept SELECT * FROM cmdstat.parts WHERE application = 'web'");
    server.sql("RENAME TABLE cmdstat.parts TO cmdstat.gone, cmdstat.kept TO cmdstat.parts");
    assert_eq!(read(&server, &["report"])["totals"]["calls"], 320);
}
