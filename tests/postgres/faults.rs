//! Whatever dies or stalls, the server goes on, and every event is counted or counted as lost.

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::thread;

use super::activity::wait_for_backend;
use super::{finish, group, start};
use crate::support::postgres::Cluster;
use crate::support::{signal, wait_for};

/// Keeps the worker stopped until it is dropped.
pub struct Stalled(u32);

impl Stalled {
    pub fn worker(cluster: &Cluster) -> Self {
        let pid = cluster.worker();
        signal(pid, "STOP");
        Self(pid)
    }
}

impl Drop for Stalled {
    fn drop(&mut self) {
        signal(self.0, "CONT");
    }
}

fn wait_for_recovery(cluster: &Cluster, crashes: usize) {
    wait_for("the server to recover", || {
        (cluster.log().matches("ready to accept").count() > crashes).then_some(())
    });
    cluster.worker();
}

fn long_statement(bytes: usize) -> String {
    format!("SELECT length('{}') AS long", "x".repeat(bytes))
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_stalled_worker_holds_up_no_backend_and_the_overflow_is_counted() {
    let (mut collector, mut cluster) = start(&["cmdstat.buffer_size = 128kB"]);
    let mut session = cluster.connect();
    let stalled = Stalled::worker(&cluster);
    session.run(long_statement(200_000));
    session.run("SELECT 1;".repeat(10_000));
    drop(stalled);

    let snapshot = finish(&mut collector, &mut cluster);
    let total = snapshot.ledger.total;
    assert_eq!(total.sent, 10_001);
    assert!(total.counted > 1000 && total.lost() > 0);
    assert_eq!(total.dropped_by_client, total.lost());
    assert!(group(&snapshot, "SELECT length(? …").incomplete);
}

#[test]
#[ignore = "needs PostgreSQL"]
fn sixteen_mebibytes_travel_whole_and_more_is_counted_by_its_start() {
    let (mut collector, mut cluster) = start(&["cmdstat.chunk_rate = 12MB"]);
    let mut session = cluster.connect();
    session.run(long_statement((16 << 20) - long_statement(0).len()));
    session.run(long_statement(16 << 20));
    let snapshot = finish(&mut collector, &mut cluster);
    assert!(!group(&snapshot, "SELECT length(?) AS long").incomplete);
    assert_eq!(snapshot.calls(), 2);
    assert_eq!(snapshot.groups.len(), 2);
}

#[test]
#[ignore = "needs PostgreSQL"]
fn ending_backends_and_the_worker_under_load_loses_and_leaks_nothing() {
    let (mut collector, mut cluster) = start(&["cmdstat.buffer_size = 1MB"]);
    let (done, answered, cut_off) = (AtomicBool::new(false), AtomicU64::new(0), AtomicU64::new(0));
    let load = || {
        // Across blocks, so that the pool is in constant use.
        let sql = long_statement(3000);
        while !done.load(Ordering::Relaxed) {
            let Ok(mut session) = cluster.try_connect(&[("application_name", "load")]) else {
                continue;
            };
            while !done.load(Ordering::Relaxed) && session.query(&sql).ready().is_ok() {
                answered.fetch_add(1, Ordering::Relaxed);
            }
            cut_off.fetch_add(1, Ordering::Relaxed);
        }
    };
    let end_others = || {
        let mut admin = cluster.untracked();
        for _ in 0..2 {
            let worker = cluster.worker();
            admin.run(format!("SELECT pg_terminate_backend({worker})"));
            let next = format!(
                "SELECT pg_terminate_backend(pid) FROM pg_stat_activity
                   WHERE application_name = 'load' AND state IS NOT NULL;
                 SELECT 'next' FROM pg_stat_activity
                   WHERE backend_type = 'cmdstat worker' AND pid <> {worker}"
            );
            wait_for("the next worker", || {
                admin
                    .run(&next)
                    .concat()
                    .contains(&"next".into())
                    .then_some(())
            });
        }
    };
    thread::scope(|scope| {
        scope.spawn(load);
        scope.spawn(load);
        let ended = scope.spawn(end_others).join();
        done.store(true, Ordering::Relaxed);
        ended.unwrap();
    });
    let (answered, cut_off) = (answered.into_inner(), cut_off.into_inner());
    assert!(cut_off > 10);
    collector.wait_until("the load", |snapshot| {
        snapshot.ledger.total.sent >= answered
    });

    // A long text may take three quarters of the pool, so this fits only if no block has leaked.
    let whole_pool = format!("SELECT 1 AS fits /*{}*/", "x".repeat(95 * 8192));
    let mut session = cluster.connect();
    let mut tries = 0;
    wait_for("the pool to be whole", || {
        session.run(&whole_pool);
        tries += 1;
        let snapshot = collector.wait_until("that text", |snapshot| {
            let tried = snapshot
                .groups
                .iter()
                .filter(|group| group.command.contains("fits"));
            tried.map(|group| group.stats.calls).sum::<u64>() == tries
        });
        super::find(&snapshot, "SELECT ? AS fits").map(|_| ())
    });

    let snapshot = finish(&mut collector, &mut cluster);
    let sent = snapshot.ledger.total.sent - tries;
    assert!(
        (answered..=answered + 2 * cut_off).contains(&sent),
        "{sent} of {answered}"
    );
    assert_eq!(snapshot.ledger.vanished, 0);
    assert!(!cluster.log().contains("reinitializing"));
}

#[test]
#[ignore = "needs PostgreSQL"]
fn events_that_a_crash_destroys_are_counted_as_lost() {
    let (mut collector, mut cluster) = start(&[]);
    let mut session = cluster.connect();
    session.run("SELECT 1 AS sent");
    collector.wait_for_calls(1);
    let worker = cluster.worker();
    signal(worker, "STOP");
    session.run("SELECT 1;".repeat(100));
    // PostgreSQL answers this by ending every process and making its shared memory anew.
    signal(worker, "KILL");
    wait_for_recovery(&cluster, 1);
    cluster.connect().run("SELECT 1 AS later");

    let total = finish(&mut collector, &mut cluster).ledger.total;
    assert_eq!((total.counted, total.lost()), (2, 100));
}

#[test]
#[ignore = "needs PostgreSQL"]
fn the_ledger_balances_over_killed_backends_and_the_view_forgets_their_connections() {
    let (mut collector, mut cluster) = start(&[]);
    for crash in 1..=3 {
        let [mut victim, mut other] = [(); 2].map(|()| cluster.connect());
        victim.query("SELECT pg_sleep(60)").send();
        wait_for_backend(&collector, victim.pid, |backend| {
            &*backend.wait == "Timeout:PgSleep"
        });
        // Too few to fill a datagram: they wait in the stream or in the worker, or have left.
        other.run("SELECT 1;".repeat(100));
        signal(victim.pid, "KILL");
        wait_for_recovery(&cluster, crash);
    }
    let mut session = cluster.connect();
    session.run("SELECT 1 AS later");
    collector.wait_until("a view of the living", |snapshot| {
        snapshot
            .backends
            .iter()
            .map(|backend| backend.pid)
            .eq([session.pid])
    });

    let snapshot = finish(&mut collector, &mut cluster);
    assert_eq!(group(&snapshot, "SELECT ? AS later").stats.calls, 1);
    assert_eq!(snapshot.ledger.total.sent, 301);
}

#[test]
#[ignore = "needs PostgreSQL"]
fn queries_run_while_the_collector_is_down_and_are_reported_once_it_is_back() {
    let (mut collector, mut cluster) = start(&[]);
    let mut session = cluster.connect();
    session.run("SELECT 1 AS before");
    collector.wait_for_calls(1);
    collector.stop();
    assert_eq!(session.run("SELECT 1;".repeat(10_000)).len(), 10_000);
    collector.restart();
    collector.wait_until("the ledger", |snapshot| {
        snapshot.ledger.total.sent == 10_001
    });
    session.run("SELECT 1 AS after");
    group(&finish(&mut collector, &mut cluster), "SELECT ? AS after");
}
