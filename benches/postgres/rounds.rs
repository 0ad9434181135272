//! Servers take turns at the same work.

use cmdstat_benches::{Samples, interleave};

use crate::pinned::Pinned;
use crate::server::Server;

/// A piece of work, of which each server does the same in turn.
pub trait Work {
    /// What a server needs for it, such as connections.
    type Ready;

    /// The turns that are left out, beyond the first, while a new backend touches its memory.
    const WARM_UP: usize = 0;

    fn prepare(&self, server: &Server) -> Self::Ready;

    /// Whether its one client shares a core with the backend. Waking another core for each
    /// message takes as long as a short statement, and varies more than any target.
    fn on_one_core(&self) -> bool {
        false
    }

    /// Does it once, and returns the nanoseconds that a statement took and how many there were.
    fn turn(&self, server: &Server, ready: &mut Self::Ready) -> (f64, u64);
}

/// How the servers take their turns.
pub struct Plan {
    /// Each series starts the servers anew. Where a process lies in memory moves its speed by
    /// about a percent, which no number of rounds would average out.
    pub series: usize,
    pub rounds: usize,
    /// A turn lasts until the server's collector and syslog daemon have caught up, and outside its
    /// turns they are stopped, so none of their work falls in a rival's turn. It suits turns of
    /// about half a second, the period of the snapshot.
    pub exclusive: bool,
}

/// `count` times `SCALE`, and at least one.
pub fn scaled(count: usize) -> usize {
    let share = std::env::var("SCALE").map_or(1.0, |share| {
        share.parse().expect("SCALE is a number, such as 0.25")
    });
    (count as f64 * share).ceil().max(1.0) as usize
}

impl Plan {
    /// Takes up to `N` running servers, and leaves them running. Returns each one's figures.
    pub fn run<const N: usize>(&self, servers: &mut [Server], work: &impl Work) -> [Samples; N] {
        let mut all = self.series(servers, work);
        for _ in 1..scaled(self.series) {
            servers.iter_mut().for_each(Server::stop);
            servers.iter_mut().for_each(Server::start);
            let more: [_; N] = self.series(servers, work);
            (all.iter_mut().zip(more)).for_each(|(all, more)| all.0.extend(more.0));
        }
        all
    }

    fn series<const N: usize, W: Work>(&self, servers: &mut [Server], work: &W) -> [Samples; N] {
        let _pinned = work.on_one_core().then(|| Pinned::to_one_core(servers));
        let mut ready: Vec<_> = servers.iter().map(|server| work.prepare(server)).collect();
        let cpu: Vec<_> = servers.iter().map(Server::assistants_cpu).collect();
        if self.exclusive {
            servers.iter().for_each(Server::freeze);
        }
        let mut take_turn = |at: usize| {
            let Some(server) = servers.get_mut(at) else {
                return f64::NAN;
            };
            if self.exclusive {
                server.thaw();
            }
            let (mut each, statements) = work.turn(server, &mut ready[at]);
            if self.exclusive {
                each += server.catch_up().as_nanos() as f64 / statements as f64;
                server.freeze();
            }
            server.statements += statements;
            each
        };
        if W::WARM_UP > 0 {
            interleave::<N>(W::WARM_UP, &mut take_turn);
        }
        let figures = interleave(self.rounds, take_turn);
        for (server, before) in servers.iter_mut().zip(cpu) {
            server.thaw();
            server.charge_cpu(&before);
        }
        figures
    }
}

/// The mean of each `count` figures in a row. Short turns cancel the machine's drift, and their
/// mean keeps the rare stalls that a median would hide.
pub fn joined(figures: &Samples, count: usize) -> Samples {
    let mean = |turns: &[f64]| turns.iter().sum::<f64>() / count as f64;
    Samples(figures.0.chunks_exact(count).map(mean).collect())
}

/// Each figure less the other's of the same round.
pub fn difference(figures: &Samples, base: &Samples) -> Samples {
    Samples(figures.0.iter().zip(&base.0).map(|(a, b)| a - b).collect())
}

/// Prints the time of a statement on a server without any extension.
pub fn print_base(what: &str, base: &Samples) {
    let micros = Samples(base.0.iter().map(|nanos| nanos / 1000.0).collect());
    println!("{what}, with nothing loaded: {micros:.1} µs a statement");
}

/// Prints a ratio that has no target.
pub fn print_ratio(what: &str, ratio: &Samples) {
    let (low, high) = ratio.median_range();
    println!("  {what}: {ratio:.3}, 95% interval {low:.3}–{high:.3}");
}
