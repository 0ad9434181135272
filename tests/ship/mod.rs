//! `cmdstat ship`, and the readers of a fleet, against a real ClickHouse.

mod access;
pub mod clickhouse;
mod parts;
mod proxy;
mod replicated;

use std::fs::{self, File};
use std::path::PathBuf;
use std::process::Command;
use std::time::Duration;

use cmdstat_client::{Dialect, Event, Labels};
use serde_json::Value;

use crate::support::readers::QUICK_HISTORY;
use crate::support::{Collector, KillOnDrop, cmdstat, tenants, text, wait_for};
use clickhouse::ClickHouse;

const HOSTILE: &str = "x'); DROP TABLE cmdstat.periods; -- \\ \"\t\n\u{1b}[2J 表";

/// Reports 207 events, of every kind that a sample can hold, and waits until they are counted.
fn work(collector: &Collector, seed: u64, slowdown: u64) {
    let (client, before) = (collector.client(), collector.snapshot().calls());
    let shop = client.backend(Labels::new().service("shop").database("main").user("app"));
    let odd = client.backend(Labels::new().service(HOSTILE).dialect(Dialect::Raw));
    for at in 0..100 {
        let micros = 100 + (at * 7919 + seed * 104_729) % 5000;
        let counters = [("blocks", at), ("it's 0", 0)];
        let event = Event::new(
            "SELECT * FROM a WHERE id = 7",
            Duration::from_micros(micros),
        );
        shop.record(event.rows(at).counters(&counters).query_id(u64::MAX));
        let took = Duration::from_micros(micros * slowdown);
        shop.record(Event::new("UPDATE b SET c = 'secret'", took));
    }
    let took = Duration::from_millis(seed);
    for code in ["40001", "40001", "'\\"] {
        shop.record(Event::new("COMMIT", took).error(code));
    }
    shop.record(Event::new("COMMIT", took).nested(true));
    odd.record(Event::new(HOSTILE, took));
    // Its square needs more than 64 bits.
    odd.record(Event::new("long", Duration::from_secs(10 + seed)));
    odd.record(Event::new("", Duration::ZERO));
    client.close();
    collector.wait_for_calls(before + 207);
}

#[track_caller]
fn succeeds(command: &mut Command) -> (String, String) {
    let output = command.output().unwrap();
    assert!(output.status.success(), "{output:?}");
    (text(&output.stdout), text(&output.stderr))
}

#[track_caller]
fn json(command: &mut Command) -> Value {
    serde_json::from_str(&succeeds(command.args(["--format", "json"])).0).unwrap()
}

fn ship(server: &ClickHouse, collector: &Collector, host: &str) -> Command {
    let mut command = server.cmdstat(&["ship", "--host", host]);
    command.arg("--dir").arg(&collector.dir);
    command
}

/// Every figure of the fleet's report is that of the collectors' own snapshots, added up.
/// Only raw text is not shipped.
#[track_caller]
fn agrees(server: &ClickHouse, flags: &[&str], collectors: &[&Collector]) {
    let report = ["report", "--by", "service,database,user"];
    let dirs = collectors.iter().map(|collector| &collector.dir);
    let mut own = json(cmdstat().args(report).args(dirs));
    for command in own["commands"].as_array_mut().unwrap() {
        command["slowest"]["text"] = Value::Null;
    }
    let mut fleet = server.cmdstat(&report);
    let fleet = json(fleet.args(flags).env("CMDSTAT_CLICKHOUSE_USER", "reader"));
    assert!(own["totals"]["calls"].as_u64() > Some(0));
    for part in ["totals", "other", "commands"] {
        assert_eq!(fleet[part], own[part], "{part}");
    }
}

struct Shipper {
    _child: KillOnDrop,
    log: PathBuf,
}

impl Shipper {
    fn start(server: &ClickHouse, collector: &Collector, host: &str) -> Self {
        let log = collector.temp.path().join("ship.log");
        let mut command = ship(server, collector, host);
        let child = command.stderr(File::create(&log).unwrap()).spawn();
        Self {
            _child: KillOnDrop(child.unwrap()),
            log,
        }
    }

    fn says(&self, part: &str) {
        wait_for(part, || fs::read_to_string(&self.log).ok()?.find(part));
    }
}

fn wait_for_shipped(server: &ClickHouse, calls: u64) {
    wait_for(&format!("{calls} calls in ClickHouse"), || {
        std::thread::sleep(Duration::from_millis(100));
        let sum = server.try_sql("SELECT sum(calls) FROM cmdstat.periods FINAL");
        (sum.ok()?.parse::<u64>().unwrap() >= calls).then_some(())
    });
}

#[test]
#[ignore = "needs clickhouse-server"]
fn two_hosts_add_up_exactly_though_the_server_a_shipper_and_a_collector_are_restarted() {
    let mut server = ClickHouse::start();
    let (mut one, mut two) = (
        Collector::start(&QUICK_HISTORY),
        Collector::start(&QUICK_HISTORY),
    );
    let first = Shipper::start(&server, &one, "one");
    let mut second = Shipper::start(&server, &two, HOSTILE);
    work(&one, 1, 1);
    work(&two, 2, 1);
    wait_for_shipped(&server, 2 * 207);

    server.kill();
    work(&one, 3, 1);
    work(&two, 4, 1);
    first.says("cannot reach ClickHouse");
    drop(second);
    two.stop();
    two.restart();
    server.restart();
    second = Shipper::start(&server, &two, HOSTILE);
    work(&one, 5, 1);
    work(&two, 6, 1);
    wait_for_shipped(&server, 6 * 207);
    second.says("up to date");

    agrees(&server, &[], &[&one, &two]);
    agrees(&server, &["--host", "one"], &[&one]);
    agrees(&server, &["--host", HOSTILE], &[&two]);
    let fleet = json(&mut server.cmdstat(&["report", "--since", "1h"]));
    assert_eq!(fleet["totals"]["calls"], 6 * 207);
    assert_eq!(fleet["window"]["hosts"][1]["host"], HOSTILE);
    assert_eq!(fleet["window"]["hosts"][1]["calls"], 3 * 207);

    let by_host = json(&mut server.cmdstat(&["report", "--by", "host"]));
    for (host, collector) in [("one", &one), (HOSTILE, &two)] {
        let mut rows = by_host["commands"].as_array().unwrap().clone();
        rows.retain_mut(|row| row.as_object_mut().unwrap().remove("host").unwrap() == host);
        assert_eq!(Value::from(rows), collector.json(&["report"])["commands"]);
    }
    let shown = json(&mut server.cmdstat(&["show", "update b", "--host", "one"]));
    assert_eq!(
        shown["histogram"],
        one.json(&["show", "update b"])["histogram"]
    );
    one.stop();
}

#[test]
#[ignore = "needs clickhouse-server"]
fn a_period_counts_whole_and_once_whichever_of_its_rows_were_lost() {
    let server = ClickHouse::start();
    let mut collector = Collector::start(&["--keep-literals"]);
    work(&collector, 1, 1);
    collector.stop();
    let once = || succeeds(ship(&server, &collector, "one").arg("--once")).1;
    let empty = |table: &str| server.sql(&format!("TRUNCATE TABLE cmdstat.{table}"));
    let rows = |table: &str| server.sql(&format!("SELECT count() FROM cmdstat.{table}"));
    assert!(once().contains("with 207 calls"));
    assert!(once().contains("shipped 0 periods"));
    let everything = ["samples", "commands"].map(|table| format!("SELECT * FROM cmdstat.{table}"));
    assert!(
        !everything
            .map(|query| server.sql(&query))
            .concat()
            .contains("secret")
    );

    // As after a crash between the samples and their period: they are sent twice.
    server.sql("SYSTEM STOP MERGES");
    let samples: u64 = rows("samples").parse().unwrap();
    empty("periods");
    assert!(once().contains("with 207 calls"));
    assert_eq!(rows("samples"), (2 * samples).to_string());
    agrees(&server, &[], &[&collector]);

    // Samples whose period never came count for nothing.
    server.sql(
        "INSERT INTO cmdstat.samples (start, source, first_number, last_number, other, calls)
         SELECT start, source, 99, 99, 1, 5 FROM cmdstat.periods LIMIT 1",
    );
    agrees(&server, &[], &[&collector]);

    // As after a power cut on the server, which kept the period and lost the rest.
    for table in ["samples", "parts", "commands"] {
        empty(table);
    }
    let (_, warned) = succeeds(&mut server.cmdstat(&["report"]));
    assert!(warned.contains("207 events shipped but not"), "{warned}");
    assert!(once().contains("sent again"));
    agrees(&server, &[], &[&collector]);
}

#[test]
#[ignore = "needs clickhouse-server"]
fn evicted_commands_and_lost_events_stay_in_the_totals() {
    let server = ClickHouse::start();
    let mut collector = Collector::start(&["--max-commands", "100"]);
    let client = collector.client();
    let backend = client.backend(Labels::new().dialect(Dialect::Raw));
    client.count_dropped(7);
    for at in 0..1000 {
        backend.record(Event::new(&at.to_string(), Duration::from_micros(at)));
    }
    client.close();
    collector.wait_for_calls(1000);
    collector.stop();
    succeeds(ship(&server, &collector, "one").arg("--once"));
    let fleet = json(&mut server.cmdstat(&["report"]));
    assert_eq!(fleet["totals"], collector.json(&["report"])["totals"]);
    assert_eq!(fleet["totals"]["lost"], 7);
    assert!(fleet["other"]["calls"].as_u64() > Some(0));
}

#[test]
#[ignore = "needs clickhouse-server"]
fn diff_over_a_sharded_fleet_names_the_statement_that_slowed_on_one_host() {
    let server = ClickHouse::start();
    for shard in ["left", "right"] {
        let print = ["ship", "--print-schema", "--clickhouse-database", shard];
        for sql in succeeds(cmdstat().args(print)).0.split_terminator(";\n") {
            server.sql(sql);
        }
    }
    // The printed Distributed tables, with databases for shards and without replication.
    server.sql("CREATE DATABASE cmdstat");
    let (printed, _) = succeeds(cmdstat().args(["ship", "--print-schema", "--cluster", "pair"]));
    for sql in printed
        .split(';')
        .filter(|statement| statement.contains("Distributed"))
    {
        let sql = sql.replace("ON CLUSTER `pair` AS `cmdstat_local`", "AS `left`");
        server.sql(&sql.replace("'cmdstat_local'", "''"));
    }

    let mut hosts = [(); 2].map(|()| Collector::start(&QUICK_HISTORY));
    hosts.iter().for_each(|collector| work(collector, 1, 1));
    let now = || jiff::Timestamp::now().as_second();
    let middle = now() + 2;
    wait_for("a later period", || (now() >= middle).then_some(()));
    for (at, (collector, shard)) in hosts.iter_mut().zip(["left", "cmdstat"]).enumerate() {
        work(collector, 1, [1, 5][at]);
        collector.stop();
        let mut command = ship(&server, collector, ["calm", "slow"][at]);
        succeeds(command.args(["--once", "--clickhouse-database", shard]));
    }
    agrees(&server, &[], &[&hosts[0], &hosts[1]]);

    let middle = jiff::Timestamp::from_second(middle).unwrap().to_string();
    let windows = ["--since", &middle, "--before-since", "1h"];
    let diff = |flags: &[&str]| {
        let mut command = server.cmdstat(&["diff", "--scale", "none"]);
        json(command.args(windows).args(flags))["commands"][0].clone()
    };
    let own = hosts[1].json(&[&["diff", "--scale", "none"][..], &windows].concat());
    for first in [diff(&[]), diff(&["--host", "slow"])] {
        assert_eq!(first["command"], "UPDATE b SET c = ?");
        assert_eq!(first["added_ms"], own["commands"][0]["added_ms"]);
        assert!(first["added_ms"].as_f64() > Some(900.0));
    }
    assert_eq!(diff(&["--by", "host"])["host"], "slow");
    assert_eq!(diff(&["--host", "calm"])["added_ms"], 0.0);
}

/// A tuple is an array in the JSON of some servers, and an object in that of others.
/// `current_engine.py` meets those; this server can tell whether any query returns one.
#[test]
#[ignore = "needs clickhouse-server"]
fn no_query_of_a_reader_returns_a_tuple() {
    let server = ClickHouse::start();
    let mut collector = Collector::start(&[]);
    work(&collector, 1, 1);
    collector.stop();
    succeeds(ship(&server, &collector, "one").arg("--once"));
    agrees(&server, &[], &[&collector]);
    let queries = wait_for("the server to log the reader's last query", || {
        server.sql("SYSTEM FLUSH LOGS");
        let logged = "SELECT DISTINCT query FROM system.query_log WHERE user = 'reader'";
        let queries = server.try_sql(&format!("{logged} FORMAT TSVRaw")).ok()?;
        queries.contains(".commands FINAL").then_some(queries)
    });
    assert!(queries.contains("sumMap"), "{queries}");
    for query in queries.lines() {
        let query = query.trim_end_matches("FORMAT JSONEachRow");
        let columns = server.sql(&format!("DESCRIBE ({query})"));
        assert!(!columns.contains("Tuple"), "{columns}");
    }
}

#[test]
#[ignore = "needs clickhouse-server"]
fn a_host_ships_a_period_only_after_its_own_delay() {
    let server = ClickHouse::start();
    let collector = Collector::start(&["--history-period", "6s"]);
    // This name gives over nine tenths of the longest delay, which is half a period.
    let shipper = Shipper::start(&server, &collector, "web2");
    shipper.says("up to date");
    work(&collector, 1, 1);
    wait_for_shipped(&server, 1);
    let now_ns = jiff::Timestamp::now().as_nanosecond();
    let end_ns = server.sql("SELECT min(end_ns) FROM cmdstat.periods");
    let waited_ns = now_ns - end_ns.parse::<i128>().unwrap();
    assert!(waited_ns > 2_700_000_000, "{waited_ns}");
}

#[test]
#[ignore = "needs clickhouse-server"]
fn statements_are_exact_in_a_fleet_whose_hosts_fold_their_databases() {
    let server = ClickHouse::start();
    for host in ["one", "two"] {
        let mut collector = Collector::start(&QUICK_HISTORY);
        tenants::report(&collector);
        collector.stop();
        succeeds(ship(&server, &collector, host).arg("--once"));
    }
    let report = |flags: &[&str]| json(server.cmdstat(&["report"]).args(flags));
    tenants::assert_exact(&report(&[]), 2);
    let folded = tenants::assert_split_adds_up(&report(&["--by", "database"]), 2);
    let filtered = report(&["--database", "tenant_999"]);
    assert_eq!(filtered["unattributed"]["calls"], folded);
}
