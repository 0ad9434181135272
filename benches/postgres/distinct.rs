//! More distinct statements than there is room for.

use std::collections::HashSet;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread;
use std::time::{Duration, Instant};

use cmdstat_benches::{Samples, Targets, scattered};

use crate::rounds::{Plan, Work, joined, print_base, print_ratio};
use crate::server::Server;
use crate::support::session::Session;

/// A collector writes a snapshot as its turn begins, and would write another after 500 ms.
const TURN: Duration = Duration::from_millis(450);

/// `SELECT 1` and 50 random terms. The operators tell the statements apart.
fn statements() -> Vec<String> {
    let mut terms = scattered(4 * 9).map(|number| (b"+-*/"[number % 4] as char, number / 4 + 1));
    let mut shapes = HashSet::new();
    let mut all = Vec::new();
    while all.len() < 10_000 {
        let terms: Vec<_> = terms.by_ref().take(50).collect();
        let shape: String = terms.iter().map(|term| term.0).collect();
        // A longer product could overflow.
        if !shape.replace('/', "").contains("********") && shapes.insert(shape) {
            let terms = terms.iter().map(|(sign, digit)| format!(" {sign} {digit}"));
            all.push(format!("SELECT 1{}", terms.collect::<String>()));
        }
    }
    all
}

/// One client makes pass after pass through the statements, a few in each turn.
struct Alone<'a>(&'a [String]);

impl Work for Alone<'_> {
    type Ready = Session;

    fn prepare(&self, server: &Server) -> Session {
        server.cluster.connect()
    }

    fn turn(&self, server: &Server, session: &mut Session) -> (f64, u64) {
        const COUNT: usize = 25;
        let first = server.statements as usize % self.0.len();
        let began = Instant::now();
        (self.0[first..][..COUNT].iter()).for_each(|sql| _ = session.run(sql));
        (
            began.elapsed().as_nanos() as f64 / COUNT as f64,
            COUNT as u64,
        )
    }
}

/// 64 clients share the passes.
struct Together<'a>(&'a [String]);

impl Work for Together<'_> {
    type Ready = Vec<Session>;

    fn prepare(&self, server: &Server) -> Vec<Session> {
        (0..64).map(|_| server.cluster.connect()).collect()
    }

    fn turn(&self, server: &Server, sessions: &mut Vec<Session>) -> (f64, u64) {
        let next = AtomicUsize::new(server.statements as usize);
        let began = Instant::now();
        thread::scope(|scope| {
            for session in sessions {
                scope.spawn(|| {
                    while began.elapsed() < TURN {
                        let at = next.fetch_add(1, Ordering::Relaxed);
                        session.run(&self.0[at % self.0.len()]);
                    }
                });
            }
        });
        let count = next.into_inner() as u64 - server.statements;
        (began.elapsed().as_nanos() as f64 / count as f64, count)
    }
}

fn print_calls_kept(server: &Server) {
    let kept = server.cluster.connect().run(
        "CREATE EXTENSION pg_stat_statements;
         SELECT coalesce(sum(calls), 0) FROM pg_stat_statements WHERE query LIKE 'SELECT $1 %'",
    );
    let kept: f64 = kept[0][0].parse().unwrap();
    let (name, all) = (&server.name, server.statements);
    println!(
        "  {name}: {kept} of {all} calls kept, {:.1}%",
        100.0 * kept / all as f64
    );
}

/// The most that a server may be slowed.
const MAX_RATIO: f64 = 1.03;

fn ours(room: u32) -> Server {
    let name = format!("cmdstat with room for {room}");
    Server::cmdstat(&name, &[], &[&format!("--max-commands={room}")])
}

/// `collector_target` is the most CPU time for an event, in microseconds, with room for 5,000.
fn compare(
    targets: &mut Targets,
    clients: &str,
    collector_target: Option<f64>,
    measure: impl Fn(&mut [Server]) -> [Samples; 6],
) {
    let theirs = |room| {
        let name = format!("pg_stat_statements with room for {room}");
        Server::pg_stat_statements(&name, &[&format!("pg_stat_statements.max = {room}")])
    };
    let plain = Server::plain("nothing", &[]);
    let mut servers = vec![plain, ours(5000), ours(1000), theirs(5000), theirs(1000)];
    if collector_target.is_some() {
        let name = "the first release with room for 5000";
        servers.extend(Server::first_release(name, &["--max-commands=5000"]));
    }
    servers.iter_mut().for_each(Server::start);
    let what = format!("10,000 distinct statements, {clients}");
    let [base, others @ ..] = measure(&mut servers);
    print_base(&what, &base);
    let collector_cpu = Samples(vec![servers[1].collector_micros()]);
    for (at, (server, time)) in servers[1..].iter_mut().zip(others).enumerate() {
        let (name, ratio) = (server.name.clone(), time.over(&base));
        if at < 2 {
            server.settle(targets);
            targets.at_most(&format!("{what}, time under {name}"), &ratio, MAX_RATIO);
        } else {
            server.print_account();
            print_ratio(&format!("time under {name}"), &ratio);
        }
        if let (0, Some(target)) = (at, collector_target) {
            let row = format!("{what}, µs of the collector's CPU for an event, {name}");
            targets.at_most(&row, &collector_cpu, target);
        }
    }
    servers[3..5].iter().for_each(print_calls_kept);
}

pub fn alone(targets: &mut Targets) {
    let plan = Plan {
        series: 8,
        rounds: 400,
        exclusive: false,
    };
    compare(targets, "1 client", None, |servers| {
        let figures = plan.run(servers, &Alone(&statements()));
        figures.map(|turns| joined(&turns, 200))
    });
}

pub fn together(targets: &mut Targets) {
    let plan = Plan {
        series: 2,
        rounds: 12,
        exclusive: true,
    };
    compare(targets, "64 clients", Some(3.0), |servers| {
        plan.run(servers, &Together(&statements()))
    });
}

/// The same for two servers only. One turn differs from the next by a tenth, so it takes this many
/// rounds to tell three percent. Two starts of one server differ by that much too, hence the series.
pub fn together_closely(targets: &mut Targets) {
    let plan = Plan {
        series: 12,
        rounds: 20,
        exclusive: true,
    };
    let mut servers = [Server::plain("nothing", &[]), ours(5000)];
    servers.iter_mut().for_each(Server::start);
    let [base, time] = plan.run(&mut servers, &Together(&statements()));
    let (what, ratio) = (
        "10,000 distinct statements, 64 clients, two servers",
        time.over(&base),
    );
    print_base(what, &base);
    servers[1].settle(targets);
    print_ratio(&servers[1].name, &ratio);
    targets.at_most(
        &format!("{what}, time under {}", servers[1].name),
        &ratio,
        MAX_RATIO,
    );
}
