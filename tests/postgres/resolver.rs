//! The collector's name is looked up without holding up the server.

use std::fs;

use super::{assert_groups, finish, group};
use crate::support::postgres::Cluster;
use crate::support::{Collector, wait_for};

fn port(collector: &Collector) -> &str {
    collector.address.rsplit(':').next().unwrap()
}

/// A server whose look-up of the collector has begun, and lasts until `answer` is called.
fn start_with_stalled_resolver(collector: &Collector) -> Cluster {
    let address = format!("cmdstat.address = 'collector.test:{}'", port(collector));
    // The supervisor of pglogical 2.4.2 holds up DROP DATABASE by itself.
    let alone = "shared_preload_libraries = 'cmdstat'";
    let mut cluster = Cluster::with_extension(collector, &[&address, alone]);
    let resolver = cluster.add_test_library("slow_resolver");
    cluster.preload.push(resolver);
    cluster.restart();
    wait_for_lookup(&cluster);
    cluster
}

fn wait_for_lookup(cluster: &Cluster) {
    let asked = cluster.folder().join("asked");
    wait_for("a look-up", || fs::remove_file(&asked).ok());
}

fn answer(cluster: &Cluster, address: &str) {
    fs::write(cluster.folder().join("answer"), address).unwrap();
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_stalled_resolver_holds_up_neither_drop_database_nor_a_shutdown() {
    let collector = Collector::start(&[]);
    let mut cluster = start_with_stalled_resolver(&collector);
    let mut session = cluster.connect();
    session.run("CREATE DATABASE brief TEMPLATE template0");
    session.run("SET statement_timeout = '30s'");
    session.run("DROP DATABASE brief");
    cluster.stop();
}

#[test]
#[ignore = "needs PostgreSQL"]
fn events_wait_for_the_first_lookup() {
    let mut collector = Collector::start(&[]);
    let mut cluster = start_with_stalled_resolver(&collector);
    // Enough to wake the worker.
    cluster.connect().run("SELECT 1;".repeat(10_000));
    answer(&cluster, "127.0.0.1");
    collector.wait_for_calls(10_000);
    let snapshot = finish(&mut collector, &mut cluster);
    assert_groups(&snapshot, &["SELECT ? | 10000 10000"]);
}

#[test]
#[ignore = "needs PostgreSQL"]
fn the_worker_follows_a_name_and_goes_on_sending_during_a_lookup() {
    let mut collector = Collector::start(&[]);
    let mut cluster = start_with_stalled_resolver(&collector);
    let mut session = cluster.connect();
    answer(&cluster, "unknown");
    cluster.wait_for_log("cannot resolve \"collector.test\"");
    // Nothing listens there, and refused datagrams bring the next look-up forward.
    answer(&cluster, "127.0.0.2");
    cluster.wait_for_log("sending again");
    answer(&cluster, "127.0.0.1");
    wait_for("the worker to move", || {
        session.run("SELECT 1 AS moved");
        (collector.snapshot().calls() > 0).then_some(())
    });

    collector.stop();
    answer(&cluster, "");
    let asked = cluster.folder().join("asked");
    fs::remove_file(&asked).unwrap();
    wait_for("a look-up", || {
        session.run("SELECT 1 AS refused");
        asked.exists().then_some(())
    });
    collector.restart();
    session.run("SELECT 1 AS meanwhile");
    group(
        &finish(&mut collector, &mut cluster),
        "SELECT ? AS meanwhile",
    );
}
