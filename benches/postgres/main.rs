//! What the extension costs PostgreSQL, beside pg_stat_statements and the server's own log.
//!
//! Each configuration has a server of its own, and all of a comparison are up at once. `PARTS`
//! chooses among the parts, and `SCALE=0.25` runs a quarter of the series.

mod added;
mod busy;
mod distinct;
mod idle;
mod logged;
mod long;
mod pinned;
mod portals;
mod psql;
mod rounds;
mod server;

#[allow(dead_code)]
#[path = "../../tests/support"]
mod support {
    pub mod cluster;
    pub mod process;
    pub mod rsyslog;
    pub mod session;
}

use std::process::ExitCode;
use std::time::Instant;

use cmdstat_benches::{Targets, wanted};

fn main() -> ExitCode {
    println!("{}", support::cluster::pg_config("--version"));
    let mut targets = Targets::default();
    for (name, run) in [
        ("added", added::run as fn(&mut Targets)),
        ("added-off", added::run_with_features_off),
        ("distinct-1", distinct::alone),
        ("distinct-64", distinct::together),
        ("distinct-64-closely", distinct::together_closely),
        ("portals", portals::run),
        ("psql", psql::run),
        ("logged-1", |targets| logged::run(targets, 1, 6000)),
        ("logged-12", |targets| logged::run(targets, 12, 800)),
        ("long", long::run),
        ("idle", idle::run),
        ("active", busy::active),
        ("queued", busy::queued),
    ] {
        if wanted(name) {
            let began = Instant::now();
            run(&mut targets);
            println!("The part `{name}` took {:.0?}.\n", began.elapsed());
        }
    }
    targets.exit_code()
}
