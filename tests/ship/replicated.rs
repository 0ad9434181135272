//! The replicated tables of `--print-schema --cluster`, with a real ZooKeeper.

use std::fs;
use std::net::TcpStream;
use std::process::{Command, Stdio};

use tempfile::TempDir;

use super::clickhouse::ClickHouse;
use super::{agrees, ship, succeeds, work};
use crate::support::{Collector, KillOnDrop, cmdstat, free_tcp_port, wait_for};

struct ZooKeeper {
    _child: KillOnDrop,
    port: u16,
    _home: TempDir,
}

impl ZooKeeper {
    fn start() -> Self {
        let home = TempDir::new().unwrap();
        let port = free_tcp_port();
        let config = format!(
            "dataDir=data\nclientPortAddress=127.0.0.1\nclientPort={port}\n\
             admin.enableServer=false\nforceSync=no\npreAllocSize=64\n"
        );
        fs::write(home.path().join("zoo.cfg"), config).unwrap();
        let mut java = Command::new("java");
        java.args([
            "-XX:TieredStopAtLevel=1",
            "-cp",
            "/usr/share/java/zookeeper.jar",
        ]);
        java.args([
            "org.apache.zookeeper.server.ZooKeeperServerMain",
            "./zoo.cfg",
        ]);
        java.current_dir(&home)
            .stdout(Stdio::null())
            .stderr(Stdio::null());
        let keeper = Self {
            _child: KillOnDrop(java.spawn().unwrap()),
            port,
            _home: home,
        };
        wait_for("ZooKeeper to listen", || {
            TcpStream::connect(("127.0.0.1", port)).ok()
        });
        keeper
    }
}

#[test]
#[ignore = "needs clickhouse-server and ZooKeeper"]
fn a_replicated_table_takes_a_repair_that_repeats_an_earlier_insert() {
    let keeper = ZooKeeper::start();
    let server = ClickHouse::start_with(&format!(
        "<zookeeper><node><host>127.0.0.1</host><port>{}</port></node></zookeeper>
         <macros><shard>1</shard><replica>a</replica></macros>
         <interserver_http_host>127.0.0.1</interserver_http_host>
         <interserver_http_port>{}</interserver_http_port>",
        keeper.port,
        free_tcp_port()
    ));
    server.sql("CREATE DATABASE cmdstat");
    let (printed, _) = succeeds(cmdstat().args(["ship", "--print-schema", "--cluster", "pair"]));
    for sql in printed.split(';').filter(|sql| sql.contains("Replicated")) {
        let sql = sql
            .replace("ON CLUSTER `pair`", "")
            .replace("`cmdstat_local`", "cmdstat");
        wait_for("ZooKeeper to answer", || server.try_sql(&sql).ok());
    }
    let mut collector = Collector::start(&[]);
    work(&collector, 1, 1);
    collector.stop();
    let once = || succeeds(ship(&server, &collector, "one").arg("--once")).1;
    once();

    // Unlike TRUNCATE, this leaves the hashes of the inserted blocks in ZooKeeper.
    for table in ["cmdstat.samples", "cmdstat.commands"] {
        server.sql(&format!("ALTER TABLE {table} DELETE WHERE 1"));
        wait_for("the rows to go", || {
            (server.sql(&format!("SELECT count() FROM {table}")) == "0").then_some(())
        });
    }
    assert!(once().contains("sent again"));
    agrees(&server, &[], &[&collector]);
}
