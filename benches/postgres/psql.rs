//! 10,000 times `SELECT 1` through psql, with the activity view on.

use std::io::{BufRead, BufReader, Write};
use std::process::{ChildStdout, Stdio};
use std::time::Instant;

use cmdstat_benches::{Process, Targets};

use crate::rounds::{Plan, Work, joined, print_base, print_ratio};
use crate::server::Server;

/// The 10,000 run in so many turns.
const TURNS: usize = 200;
const EACH: usize = 10_000 / TURNS;

struct Script {
    on_one_core: bool,
}

impl Work for Script {
    type Ready = (Process, BufReader<ChildStdout>);
    const WARM_UP: usize = TURNS / 2;

    fn prepare(&self, server: &Server) -> Self::Ready {
        let mut psql = server.cluster.program("psql");
        psql.args(["-X", "-v", "ON_ERROR_STOP=1", "-o", "/dev/null"]);
        psql.stdin(Stdio::piped()).stdout(Stdio::piped());
        let mut psql = Process(psql.spawn().unwrap());
        let echo = BufReader::new(psql.0.stdout.take().unwrap());
        (psql, echo)
    }

    fn on_one_core(&self) -> bool {
        self.on_one_core
    }

    fn turn(&self, _: &Server, (psql, echo): &mut Self::Ready) -> (f64, u64) {
        let script = "SELECT 1;\n".repeat(EACH) + "\\echo\n";
        let (input, began) = (psql.0.stdin.as_mut().unwrap(), Instant::now());
        input.write_all(script.as_bytes()).unwrap();
        assert_eq!(echo.skip_until(b'\n').unwrap(), 1, "psql has ended");
        (began.elapsed().as_nanos() as f64 / EACH as f64, EACH as u64)
    }
}

pub fn run(targets: &mut Targets) {
    let mut servers = [
        Server::plain("nothing", &[]),
        Server::cmdstat("cmdstat", &[], &[]),
        Server::pg_stat_statements("pg_stat_statements", &[]),
    ];
    servers.iter_mut().for_each(Server::start);
    let plan = Plan {
        series: 16,
        rounds: TURNS,
        exclusive: false,
    };
    for (on_one_core, place) in [(false, ""), (true, " on its backend's core")] {
        let figures = plan.run(&mut servers, &Script { on_one_core });
        let [base, ours, theirs] = figures.map(|turns| joined(&turns, TURNS));
        let what = format!("10,000 × SELECT 1 through psql{place}");
        print_base(&what, &base);
        servers[1].settle(targets);
        targets.at_most(
            &format!("{what}, time under cmdstat"),
            &ours.over(&base),
            1.02,
        );
        print_ratio("time under pg_stat_statements", &theirs.over(&base));
    }
}
