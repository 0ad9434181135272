//! `pgbench -S` with every statement logged.

use std::time::Instant;

use cmdstat_benches::Targets;

use crate::rounds::{Plan, Work, print_base, print_ratio};
use crate::server::{Log, Server};
use crate::support::process::succeed;

/// As many clients as threads.
struct Selects {
    threads: u64,
    each: u64,
}

impl Work for Selects {
    type Ready = ();

    fn prepare(&self, _: &Server) {}

    fn on_one_core(&self) -> bool {
        self.threads == 1
    }

    fn turn(&self, server: &Server, (): &mut ()) -> (f64, u64) {
        let Self { threads, each } = self;
        let options = format!("-n -S -c {threads} -j {threads} -t {each}");
        // pgbench's own clock starts late, and would miss the work that was put off to this turn.
        let (began, count) = (Instant::now(), threads * each);
        server.cluster.pgbench(&options);
        (began.elapsed().as_nanos() as f64 / count as f64, count)
    }
}

pub fn run(targets: &mut Targets, threads: u64, each: u64) {
    let mut servers = [
        Server::plain("nothing", &[]),
        Server::own_file("PostgreSQL's log file"),
        Server::cmdstat_logging(
            "cmdstat logging to a file on the database's file system",
            Log::File,
        ),
        Server::cmdstat_logging("cmdstat logging to a file on a tmpfs", Log::Tmpfs),
        Server::cmdstat_logging("cmdstat logging to local syslog", Log::LocalSyslog),
        Server::cmdstat_logging("cmdstat logging to remote syslog", Log::RemoteSyslog),
    ];
    for server in &mut servers {
        server.start();
        let mut setup = server.cluster.program("pgbench");
        succeed(
            setup.arg("-i").env("PGOPTIONS", "-c cmdstat.track=none"),
            "",
        );
    }
    let plan = Plan {
        series: 2,
        rounds: 10,
        exclusive: true,
    };
    let what = format!("pgbench -S -j {threads}");
    let figures = plan.run::<6>(&mut servers, &Selects { threads, each });
    let [base, theirs, ours @ ..] = figures;
    print_base(&what, &base);
    print_ratio("throughput with PostgreSQL's log file", &base.over(&theirs));
    for (server, time) in servers[2..].iter_mut().zip(ours) {
        server.settle(targets);
        let row = format!("{what}, throughput with {}", server.name);
        targets.at_least(&row, &base.over(&time), 0.9);
    }
}
