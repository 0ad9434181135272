//! What tags cost on the ORM mix with 50 routes: at each end, in history, and in a flood of routes.
//! Parts: paced, fast, history, flood.

use std::fs;
use std::process::ExitCode;
use std::thread::sleep;
use std::time::{Duration, Instant};

use cmdstat_benches::{Collector, Samples, Targets, Workload, interleave, thread_cpu, wanted};
use cmdstat_client::{Backend, Client, Event, Labels};

const PACE: f64 = 150_000.0;
const CASES: [&str; 6] = [
    "no tags",
    "event tags, 3 routes a statement",
    "event tags, all 50 routes a statement",
    "no tags, fresh literals",
    "comments with a fresh trace id",
    "event tags, 1 route a statement",
];

struct Case {
    workload: Workload,
    /// Empty if the events have no tags of their own.
    routes: Vec<String>,
    collector: Collector,
    /// It has no thread, so that its ticks are charged too.
    client: Client,
    backend: Backend,
}

impl Case {
    fn new(number: usize, flags: &[&str]) -> Self {
        let (workload, routes) = match number {
            0 => (Workload::orm(false), Vec::new()),
            1 => (Workload::orm(false), Workload::routes()),
            2 => (
                Workload::orm(false).with_routes_each(Workload::ROUTES),
                Workload::routes(),
            ),
            3 => (Workload::orm(true), Vec::new()),
            4 => (Workload::orm_with_comments(), Vec::new()),
            _ => (Workload::orm(false).with_routes_each(1), Workload::routes()),
        };
        let collector = Collector::start(flags);
        let client = collector.client().threadless().build().unwrap();
        Self {
            workload,
            routes,
            backend: client.backend(Labels::new().service("shop")),
            collector,
            client,
        }
    }

    /// Sends at a pace. Returns the number of events, and this thread's CPU time for them.
    fn send(&mut self, pace: f64, time: Duration) -> (f64, Duration) {
        let (started, mut sent, mut cpu) = (Instant::now(), 0.0, Duration::ZERO);
        while started.elapsed() < time {
            let before = thread_cpu();
            self.workload.play(150, |run| {
                let event = Event::new(run.text, run.took).rows(1);
                match self.routes.get(run.route) {
                    Some(route) => self.backend.record(event.tags(&[("route", route)])),
                    None => self.backend.record(event),
                }
            });
            self.client.tick();
            (sent, cpu) = (sent + 150.0, cpu + (thread_cpu() - before));
            while started.elapsed().as_secs_f64() * pace < sent {}
        }
        (sent, cpu)
    }

    /// The CPU nanoseconds for an event of the client and of the collector, over the time in
    /// which a client repeats all its texts.
    fn costs(&mut self, pace: f64) -> [f64; 2] {
        // First the client does what has become due since its last turn.
        self.send(PACE, Duration::from_millis(600));
        let before = self.collector.cpu();
        let (events, client) = self.send(pace, Duration::from_millis(2500));
        [client, self.collector.cpu() - before].map(|cpu| cpu.as_nanos() as f64 / events)
    }

    fn close(&self) -> u64 {
        self.client.close();
        let snapshot = self.collector.settle(self.client.stats().events);
        snapshot.ledger.total.lost()
    }
}

fn cpu(targets: &mut Targets, pace: f64) {
    let mut cases: [_; CASES.len()] = std::array::from_fn(|number| Case::new(number, &[]));
    let mut of_collector = <[Samples; CASES.len()]>::default();
    let of_client: [_; CASES.len()] = interleave(5, |turn| {
        let [client, collector] = cases[turn].costs(pace);
        of_collector[turn].0.push(collector);
        client
    });
    // The round that warms up.
    of_collector
        .iter_mut()
        .for_each(|samples| samples.0 = samples.0.split_off(1));
    println!(
        "ORM mix, {pace} events a second: CPU nanoseconds an event, of the client and of the collector"
    );
    for (at, name) in CASES.iter().enumerate() {
        println!("  {name:<38} {:.0}  {:.0}", of_client[at], of_collector[at]);
    }
    targets.lost(cases.iter().map(Case::close).sum());
    for (end, costs) in [("client", &of_client), ("collector", &of_collector)] {
        for (case, base) in [(5, 0), (1, 0), (2, 0), (4, 3)] {
            let what = format!(
                "{end} at {pace} a second: {}, over {}",
                CASES[case], CASES[base]
            );
            targets.at_most(&what, &costs[case].over(&costs[base]), 1.3);
        }
    }
}

/// Periods of five seconds, in which nearly every statement runs, as it would in a minute.
fn history(targets: &mut Targets) {
    let sizes = [0, 1, 2].map(|number| {
        let mut case = Case::new(number, &["--history-period", "5s"]);
        case.send(PACE, Duration::from_secs(40));
        targets.lost(case.close());
        case.collector.stop();
        let len =
            |name: &str| fs::metadata(case.collector.dir().join(name)).map_or(0, |file| file.len());
        (len("history.db") + len("history.db-wal")) as f64
    });
    println!(
        "history of 40 s in MB: {:.1?}",
        sizes.map(|size| size / 1e6)
    );
    for case in [1, 2] {
        let what = format!("history's size: {}, over no tags", CASES[case]);
        targets.at_most(&what, &Samples(vec![sizes[case] / sizes[0]]), 2.0);
    }
}

/// Returns the collector's peak in MiB.
fn flood() -> f64 {
    let mut case = Case::new(0, &[]);
    for burst in 0..5000 {
        let mut number = burst * 200;
        case.workload.play(200, |run| {
            number += 1;
            let route = format!("/orders/{number}");
            (case.backend).record(Event::new(run.text, run.took).tags(&[("route", &route)]));
        });
        case.client.tick();
        sleep(Duration::from_millis(1));
    }
    println!("a million distinct routes: {} events lost", case.close());
    case.collector.memory().1
}

fn main() -> ExitCode {
    let mut targets = Targets::default();
    for (part, pace) in [("paced", PACE), ("fast", 1e6)] {
        if wanted(part) {
            cpu(&mut targets, pace);
        }
    }
    if wanted("history") {
        history(&mut targets);
    }
    if wanted("flood") {
        let peaks = Samples((0..3).map(|_| flood()).collect());
        targets.at_most(
            "a million distinct routes on the ORM mix: peak MiB",
            &peaks,
            100.0,
        );
    }
    targets.exit_code()
}
