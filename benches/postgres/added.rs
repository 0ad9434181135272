//! The time that is added to a statement, beside pg_stat_statements.

use std::thread::sleep;
use std::time::{Duration, Instant};

use cmdstat_benches::{Samples, Targets, process_cpu};

use crate::rounds::{Plan, Work, difference, print_base};
use crate::server::{Server, is_running};
use crate::support::session::Session;

pub const BATCH: usize = 60;

/// A PL/pgSQL loop, by the client's clock.
struct Nested;

impl Work for Nested {
    type Ready = Session;
    const WARM_UP: usize = 5;

    fn prepare(&self, server: &Server) -> Session {
        server.cluster.connect()
    }

    fn turn(&self, _: &Server, session: &mut Session) -> (f64, u64) {
        let began = Instant::now();
        session.run("DO $$ BEGIN FOR i IN 1..2000 LOOP PERFORM 1; END LOOP; END $$");
        (began.elapsed().as_nanos() as f64 / 2000.0, 2001)
    }
}

/// The CPU time of a session's backend, which is exact only while that sleeps.
fn backend_cpu(session: &Session) -> Duration {
    while is_running(session.pid) {
        sleep(Duration::from_micros(200));
    }
    process_cpu(session.pid)
}

/// Sends many requests at once, and returns the backend's CPU time for each, and their number.
fn at_once(session: &mut Session, request: impl Fn(&mut Session) -> &mut Session) -> (f64, u64) {
    // So few that the socket holds all the replies.
    const COUNT: u64 = 100;
    let before = backend_cpu(session);
    (0..COUNT).for_each(|_| _ = request(session));
    session.send();
    // If the client waited on the socket, the backend would pay for waking it.
    let used = backend_cpu(session) - before;
    (0..COUNT).for_each(|_| _ = session.ready().unwrap());
    (used.as_nanos() as f64 / COUNT as f64, COUNT)
}

/// `SELECT 1` as a simple query.
struct Simple;

impl Work for Simple {
    type Ready = Session;
    const WARM_UP: usize = 60;

    fn prepare(&self, server: &Server) -> Session {
        server.cluster.connect()
    }

    fn turn(&self, _: &Server, session: &mut Session) -> (f64, u64) {
        at_once(session, |session| session.query("SELECT 1"))
    }
}

/// Bind, Execute and Sync for one statement.
pub struct Prepared<'a>(pub &'a str);

impl Work for Prepared<'_> {
    type Ready = Session;
    const WARM_UP: usize = 60;

    fn prepare(&self, server: &Server) -> Session {
        let mut session = server.cluster.connect();
        session.parse("s", self.0).sync().unwrap();
        session
    }

    fn turn(&self, _: &Server, session: &mut Session) -> (f64, u64) {
        at_once(session, |session| {
            session.bind("", "s", &[]).execute("", 0).end_pipeline()
        })
    }
}

/// The servers that `compare` takes, running.
pub fn servers(settings: &[&str]) -> [Server; 3] {
    let with = |line| [settings, &[line]].concat();
    let mut servers = [
        Server::plain("nothing", settings),
        Server::pg_stat_statements(
            "pg_stat_statements",
            &with("pg_stat_statements.track = all"),
        ),
        Server::cmdstat("cmdstat", &with("cmdstat.track = all"), &[]),
    ];
    servers.iter_mut().for_each(Server::start);
    servers
}

/// Prints what each extension adds: the median of the paired differences in each `BATCH` rounds. Returns
/// cmdstat's over that of pg_stat_statements.
pub fn compare(what: &str, servers: &mut [Server; 3], plan: &Plan, work: &impl Work) -> Samples {
    let figures: [_; 3] = plan.run(servers, work);
    print_base(what, &figures[0]);
    let [theirs, ours] = [1, 2].map(|at| {
        let each = difference(&figures[at], &figures[0]).0;
        let added = each
            .chunks(BATCH)
            .map(|batch| Samples(batch.into()).median());
        let added = Samples(added.collect());
        println!("  {} adds {added:.0} ns", servers[at].name);
        added
    });
    ours.over(&theirs)
}

/// Compares each kind of statement, on servers that have these further settings.
fn run_with(targets: &mut Targets, settings: &[&str], condition: &str, target: f64) {
    let plan = Plan {
        series: 15,
        rounds: BATCH,
        exclusive: false,
    };
    let servers = &mut servers(settings);
    let mut judge = |what: &str, servers: &mut [Server; 3], ratio| {
        servers[2].settle(targets);
        let row = format!("time added to {what} {condition}, against pg_stat_statements");
        targets.at_most(&row, &ratio, target);
    };
    let ratio = compare("PERFORM 1 in a loop", servers, &plan, &Nested);
    judge("a nested statement", servers, ratio);
    let ratio = compare("SELECT 1", servers, &plan, &Simple);
    judge("a simple query", servers, ratio);
    let ratio = compare("prepared SELECT 1", servers, &plan, &Prepared("SELECT 1"));
    judge("a prepared statement", servers, ratio);

    let long = long_statement();
    let what = "a prepared statement of 2 kB";
    let ratio = compare(what, servers, &plan, &Prepared(&long));
    judge(what, servers, ratio);
}

/// A `SELECT` of 2 kB, with no `FROM`.
pub fn long_statement() -> String {
    let column = |number| format!("{number} AS column_{number:02}_{}", "of_table_".repeat(5));
    let columns: Vec<_> = (0..32).map(column).collect();
    format!("SELECT {}", columns.join(", "))
}

pub fn run(targets: &mut Targets) {
    run_with(targets, &[], "with samples and plans", 0.75);
}

pub fn run_with_features_off(targets: &mut Targets) {
    let settings = [
        "cmdstat.sample_period = 0",
        "cmdstat.track_plans = off",
        "cmdstat.running_text_size = 0",
    ];
    run_with(targets, &settings, "without samples and plans", 0.6);
}
