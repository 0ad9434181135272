//! What sampling and looking for blockers cost the worker.

use std::thread::sleep;
use std::time::{Duration, Instant};

use cmdstat_benches::{Samples, Targets};

use crate::added::long_statement;
use crate::idle::{allow_many_files, connect};
use crate::rounds::scaled;
use crate::server::Server;
use crate::support::session::Session;

/// A server with 1,000 idle connections, and room for more.
fn crowded_server() -> (Server, Vec<Session>) {
    allow_many_files();
    let mut server = Server::cmdstat("cmdstat", &["max_connections = 1210"], &[]);
    server.start();
    let idle = connect(&mut server);
    (server, idle)
}

/// Sessions that each stay in a statement of 2 kB of their own, which ends with `tail`.
fn stuck(server: &Server, count: usize, tail: &str, wait: &str) -> Vec<Session> {
    let start = |number| {
        let mut session = server.cluster.connect();
        let sql = format!("{}, 0 AS session_{number} {tail}", long_statement());
        session.query(sql).send();
        server.cluster.wait_for_wait(session.pid, wait);
        session
    };
    (0..count).map(start).collect()
}

/// The worker's percentage of a core, in each of several seconds.
fn worker_share(server: &Server) -> Samples {
    // For the last events to settle.
    sleep(Duration::from_secs(2));
    let worker_cpu = || server.assistants_cpu()[0].1;
    let share = |_| {
        let (before, began) = (worker_cpu(), Instant::now());
        sleep(Duration::from_secs(1));
        100.0 * (worker_cpu() - before).div_duration_f64(began.elapsed())
    };
    Samples((0..scaled(15)).map(share).collect())
}

pub fn active(targets: &mut Targets) {
    let (server, _idle) = crowded_server();
    let _active = stuck(&server, 100, "FROM pg_sleep(600)", "PgSleep");
    let row = "the worker with 100 active and 1,000 idle connections, % of a core";
    targets.at_most(row, &worker_share(&server), 1.0);
}

pub fn queued(targets: &mut Targets) {
    let (server, _idle) = crowded_server();
    let mut holder = server.cluster.connect();
    holder.run("CREATE TABLE t ()");
    holder.run("BEGIN; LOCK t");
    let _queued = stuck(&server, 200, "FROM t", "relation");
    let row = "the worker with 200 queued on one lock and 1,000 idle, % of a core";
    targets.at_most(row, &worker_share(&server), 5.0);
}
