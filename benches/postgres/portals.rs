//! A statement's cost in a session that has many portals or cursors open.

use cmdstat_benches::{Samples, Targets};

use crate::added::{BATCH, Prepared};
use crate::rounds::{Plan, Work, print_ratio};
use crate::server::Server;
use crate::support::session::Session;

const OPEN: u64 = 20_000;

/// Opens one portal or cursor with this name.
type Opener = fn(&mut Session, &str);

fn suspend_portal(session: &mut Session, name: &str) {
    session.bind(name, "rows", &[]).execute(name, 1);
    session.sync().unwrap();
}

fn declare_cursor(session: &mut Session, name: &str) {
    session.run(format!("DECLARE {name} CURSOR FOR VALUES (1), (2)"));
}

/// A prepared `SELECT 1` in two open transactions, of which one has `OPEN` portals or cursors.
/// A turn's figure is the CPU time in that one, over the time in the other.
struct Crowded(Opener);

const STATEMENT: Prepared = Prepared("SELECT 1");

impl Work for Crowded {
    type Ready = [Session; 2];
    const WARM_UP: usize = 60;

    fn prepare(&self, server: &Server) -> Self::Ready {
        let [mut empty, mut crowded] = [(); 2].map(|()| STATEMENT.prepare(server));
        empty.run("BEGIN");
        crowded.run("BEGIN");
        crowded.parse("rows", "VALUES (1), (2)");
        // Its first run takes the cost of the Parse, which later Binds would look for.
        crowded.bind("", "rows", &[]).execute("", 0).sync().unwrap();
        (0..OPEN).for_each(|number| self.0(&mut crowded, &format!("c{number}")));
        [empty, crowded]
    }

    // Otherwise each of the two backends stays on a core of its own, and their speeds differ.
    fn on_one_core(&self) -> bool {
        true
    }

    fn turn(&self, server: &Server, sessions: &mut Self::Ready) -> (f64, u64) {
        let [empty, crowded] = sessions.each_mut().map(|each| STATEMENT.turn(server, each));
        (crowded.0 / empty.0, crowded.1 + empty.1)
    }
}

pub fn run(targets: &mut Targets) {
    let plan = Plan {
        series: 5,
        rounds: BATCH,
        exclusive: false,
    };
    let mut servers = [
        Server::plain("nothing", &[]),
        Server::cmdstat("cmdstat", &["cmdstat.track = all"], &[]),
    ];
    servers.iter_mut().for_each(Server::start);
    let openers: [(_, Opener); 2] = [("portals", suspend_portal), ("cursors", declare_cursor)];
    for (what, opener) in openers {
        let [base, ours]: [Samples; 2] = plan.run(&mut servers, &Crowded(opener));
        servers[1].settle(targets);
        let row = format!("prepared SELECT 1 with 20,000 open {what}, against none");
        targets.at_most(&row, &ours, 1.2);
        print_ratio("the same with nothing loaded", &base);
    }
}
