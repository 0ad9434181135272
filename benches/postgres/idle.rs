//! A thousand idle connections.

use std::fs;
use std::thread::sleep;
use std::time::{Duration, Instant};

use cmdstat_benches::{Samples, Targets};
use rustix::process::{Resource, getrlimit, setrlimit};

use crate::added::{Prepared, compare, servers};
use crate::rounds::{Plan, difference, print_ratio, scaled};
use crate::server::Server;
use crate::support::session::Session;

const CONNECTIONS: u64 = 1000;

/// Each has run one statement.
pub fn connect(server: &mut Server) -> Vec<Session> {
    server.statements += CONNECTIONS;
    let connect = |_| {
        let mut session = server.cluster.connect();
        session.run("SELECT 1");
        session
    };
    (0..CONNECTIONS).map(connect).collect()
}

/// Each backend's proportional share of resident memory, in KiB.
fn memory(sessions: &[Session]) -> Samples {
    let share = |session: &Session| {
        let sums = fs::read_to_string(format!("/proc/{}/smaps_rollup", session.pid)).unwrap();
        let mut words = sums.split_once("\nPss:").unwrap().1.split_whitespace();
        words.next().unwrap().parse::<f64>().unwrap()
    };
    Samples(sessions.iter().map(share).collect())
}

fn print_idle_cpu(what: &str, server: &Server) {
    // For the last events to settle.
    sleep(Duration::from_secs(2));
    let (before, began) = (server.assistants_cpu(), Instant::now());
    sleep(Duration::from_secs(scaled(5) as u64));
    for ((role, now), (_, before)) in server.assistants_cpu().into_iter().zip(before) {
        let share = (now - before).div_duration_f64(began.elapsed());
        println!("{what}: the {role} takes {:.3}% of a core", 100.0 * share);
    }
}

pub fn allow_many_files() {
    let mut files = getrlimit(Resource::Nofile);
    files.current = files.maximum;
    setrlimit(Resource::Nofile, files).unwrap();
}

pub fn run(targets: &mut Targets) {
    allow_many_files();
    let mut servers = servers(&["max_connections = 1010"]);
    print_idle_cpu("no connection", &servers[2]);
    let sessions = servers.each_mut().map(connect);
    let what = "1,000 idle connections";
    print_idle_cpu(what, &servers[2]);
    let resident = servers[2].collector_memory().unwrap();
    println!("{what}: the collector takes {resident:.1} MiB");

    let [base, others @ ..] = sessions.each_ref().map(|sessions| memory(sessions));
    println!("{what}, with nothing loaded: {base:.0} KiB a backend");
    for (server, memory) in servers[1..].iter().zip(others) {
        println!(
            "  {} adds {:.0} KiB",
            server.name,
            difference(&memory, &base)
        );
    }

    // One series, since a restart would end the connections.
    let plan = Plan {
        series: 1,
        rounds: 600,
        exclusive: false,
    };
    let what = format!("prepared SELECT 1 beside {what}");
    let ratio = compare(&what, &mut servers, &plan, &Prepared("SELECT 1"));
    servers[2].settle(targets);
    print_ratio("time added, against pg_stat_statements", &ratio);
}
