//! Long statements, logged whole.

use std::thread::sleep;
use std::time::{Duration, Instant};

use cmdstat_benches::Targets;

use crate::rounds::{Plan, Work, print_base, print_ratio};
use crate::server::{Log, Server};
use crate::support::session::Session;

/// Statements follow each other at this many bytes a second, over all servers. A server's share
/// is then below the default `cmdstat.chunk_rate`, which is the most that travels whole.
const PACE: f64 = 50e6;

/// One long string: the kind of text that costs the server least, so its logging shows most.
struct Statement(String);

impl Statement {
    fn of(bytes: usize) -> Self {
        let words = "lorem ipsum dolor sit amet, ".chars().cycle().take(bytes);
        Self(format!("SELECT length('{}')", words.collect::<String>()))
    }
}

impl Work for Statement {
    type Ready = Session;
    const WARM_UP: usize = 1;

    fn prepare(&self, server: &Server) -> Session {
        server.cluster.connect()
    }

    fn turn(&self, _: &Server, session: &mut Session) -> (f64, u64) {
        session.query(&self.0);
        let began = Instant::now();
        session.ready().unwrap();
        let took = began.elapsed();
        sleep(Duration::from_secs_f64(self.0.len() as f64 / PACE).saturating_sub(took));
        (took.as_nanos() as f64, 1)
    }
}

pub fn run(targets: &mut Targets) {
    let mut servers = vec![
        Server::plain("nothing", &[]),
        Server::cmdstat_logging("cmdstat logging to a file", Log::File),
        Server::cmdstat_logging("cmdstat logging to syslog", Log::LocalSyslog),
        Server::own_file("PostgreSQL's log file"),
    ];
    match Server::own_syslog("PostgreSQL's syslog") {
        Some(server) => servers.push(server),
        None => println!("PostgreSQL's syslog is left out: it needs a mount namespace"),
    }
    servers.iter_mut().for_each(Server::start);
    for (size, bytes, rounds) in [
        ("120 kB", 120_000, 100),
        ("1 MB", 1_000_000, 20),
        ("10 MB", 10_000_000, 8),
    ] {
        let plan = Plan {
            series: 3,
            rounds,
            exclusive: false,
        };
        let what = format!("a statement of {size}");
        let [base, others @ ..] = plan.run::<5>(&mut servers, &Statement::of(bytes));
        print_base(&what, &base);
        for (at, (server, time)) in servers[1..].iter_mut().zip(others).enumerate() {
            server.settle(targets);
            let (name, ratio) = (&server.name, time.over(&base));
            match at {
                0 | 1 => targets.at_most(&format!("{what}, time with {name}"), &ratio, 1.15),
                _ => print_ratio(&format!("time with {name}"), &ratio),
            }
        }
    }
}
