//! Events counted in a CPU-second, against collectd, and how that changes with the workload.
//! A flood is as much as one thread can send. That is more than collectd can take, so it never pays
//! for waking up; cmdstat still does.
//! Parts: orm, peer, paced, growth, writer.

use std::process::ExitCode;
use std::time::{Duration, Instant};

use cmdstat_benches::{Batch, Collectd, Collector, Samples, Targets, Workload};
use cmdstat_benches::{chart, interleave, statement, wanted};
use cmdstat_client::{Client, Event, Labels};

const ROUND: Duration = Duration::from_millis(1500);
const ROUNDS: usize = 9;

struct Case {
    workload: Workload,
    collector: Collector,
    senders: usize,
    datagram: usize,
    sent: u64,
    counted: u64,
}

impl Case {
    fn new(workload: Workload, flags: &[&str]) -> Self {
        Self {
            workload,
            collector: Collector::start(flags),
            senders: 1,
            datagram: 65_000,
            sent: 0,
            counted: 0,
        }
    }

    /// Sends for a round, at up to `rate` events a second. Returns those that were counted.
    fn send(&mut self, rate: f64) -> f64 {
        let builder = || self.collector.client().threadless();
        let client = |_| builder().max_datagram(self.datagram).build().unwrap();
        let clients: Vec<_> = (0..self.senders).map(client).collect();
        let backend = |client: &Client| client.backend(Labels::new().service("shop"));
        let backends: Vec<_> = clients.iter().map(backend).collect();
        let (started, mut sent) = (Instant::now(), 0);
        for backend in backends.iter().cycle() {
            (self.workload).play(100, |run| {
                backend.record(Event::new(run.text, run.took).rows(1))
            });
            sent += 100;
            while started.elapsed().as_secs_f64() * rate < sent as f64 {}
            if started.elapsed() >= ROUND {
                break;
            }
        }
        // Once the collector has room for their goodbyes.
        clients.iter().for_each(Client::flush);
        std::thread::sleep(Duration::from_millis(50));
        clients.iter().for_each(Client::close);
        self.sent += sent;
        let counted = self.collector.settle(self.sent).calls();
        (counted - std::mem::replace(&mut self.counted, counted)) as f64
    }

    /// Millions of events counted in a CPU-second of all the collector's threads.
    fn efficiency(&mut self, rate: f64) -> f64 {
        let before = self.collector.cpu();
        self.send(rate) / 1e6 / (self.collector.cpu() - before).as_secs_f64()
    }

    /// The same for a client that has been at work for a while, and so has sent its texts before.
    /// It is measured over one round in which the client repeats them all.
    fn sustained_efficiency(&mut self, rate: f64) -> f64 {
        let client = self
            .collector
            .client()
            .max_datagram(self.datagram)
            .build()
            .unwrap();
        let backend = client.backend(Labels::new().service("shop"));
        let mut send = |rate: f64, time: Duration| {
            let (started, mut sent) = (Instant::now(), 0);
            while started.elapsed() < time {
                (self.workload).play(100, |run| {
                    backend.record(Event::new(run.text, run.took).rows(1))
                });
                sent += 100;
                while started.elapsed().as_secs_f64() * rate < sent as f64 {}
            }
            sent
        };
        let warm_up = send(1e6, Duration::from_millis(500));
        let (cpu, sent) = (
            self.collector.cpu(),
            send(rate, Duration::from_millis(2500)),
        );
        let cpu = self.collector.cpu() - cpu;
        client.close();
        self.sent += warm_up + sent;
        let counted = self.collector.settle(self.sent).calls();
        // Any loss is charged to the measured part.
        let lost = warm_up + sent - (counted - std::mem::replace(&mut self.counted, counted));
        sent.saturating_sub(lost) as f64 / 1e6 / cpu.as_secs_f64()
    }

    fn flood(&mut self) -> f64 {
        self.efficiency(f64::MAX)
    }
}

/// The same for collectd's receiving thread, and the share of the round that it was busy.
fn peer_efficiency(batches: &[Batch], rate: f64) -> (f64, f64) {
    // A new one each time, or its reports would disturb the other rounds.
    let peer = Collectd::start(2);
    let (before, started, mut sent) = (peer.cpu(), Instant::now(), 0);
    for batches in batches.chunks(16).cycle() {
        for batch in batches {
            peer.send(batch);
            sent += batch.events;
            while rate < f64::MAX && started.elapsed().as_secs_f64() * rate < sent as f64 {}
        }
        if started.elapsed() >= ROUND {
            break;
        }
    }
    let (counted, cpu) = (peer.settle() as f64, peer.cpu() - before);
    (
        counted / 1e6 / cpu.as_secs_f64(),
        cpu.div_duration_f64(ROUND),
    )
}

/// The ORM mix, flooded and paced. collectd gets a name of about 45 bytes for each statement.
fn orm(targets: &mut Targets) {
    const PACE: f64 = 150_000.0;
    let mix = Workload::orm(false);
    let batches = Batch::all(&mix);
    for (pace, rate) in [("flooded", f64::MAX), ("paced", PACE)] {
        let case = |workload: &Workload, datagram| Case {
            datagram,
            ..Case::new(workload.clone(), &[])
        };
        let mut cases = [
            case(&mix, 65_000),
            case(&mix, 1400),
            case(&Workload::orm(true), 65_000),
        ];
        let [usual, small, fresh, peer] = interleave(ROUNDS, |turn| match cases.get_mut(turn) {
            Some(case) => case.sustained_efficiency(rate),
            None => peer_efficiency(&batches, rate).0,
        });
        let title = format!("Collector, ORM mix, {pace}: million events a CPU-second");
        let bars = [
            ("collectd", &peer),
            ("cmdstat", &usual),
            ("cmdstat, 1,400-byte datagrams", &small),
            ("cmdstat, fresh literals", &fresh),
        ];
        println!("{title}");
        (bars.iter()).for_each(|(name, rate)| println!("  {name:<30} {rate}"));
        chart(&title, &bars);
        let goals = [
            ("", 5.0),
            (", 1,400-byte datagrams", 4.0),
            (", fresh literals", 1.5),
        ];
        for (((_, ours), (what, goal)), case) in bars[1..].iter().zip(goals).zip(&cases) {
            targets.lost(case.sent - case.counted);
            let what = format!("collector over collectd, ORM mix, {pace}{what}");
            targets.at_least(&what, &ours.over(&peer), goal);
        }
    }
}

fn against_peer(targets: &mut Targets, groups: usize, name: &str, goals: [f64; 2]) {
    let workloads = [Workload::repeated(groups), Workload::fresh(groups)];
    let batches = Batch::all(&workloads[0]);
    let (mut cases, mut busy) = (
        workloads.map(|workload| Case::new(workload, &[])),
        Samples::default(),
    );
    let [repeated, fresh, peer] = interleave(ROUNDS, |turn| match cases.get_mut(turn) {
        Some(case) => case.flood(),
        None => {
            let (rate, share) = peer_efficiency(&batches, f64::MAX);
            busy.0.push(share);
            rate
        }
    });
    let title = format!("Collector, {name} groups: million events a CPU-second");
    let bars = [
        ("collectd", &peer),
        ("cmdstat, repeated texts", &repeated),
        ("cmdstat, fresh literals", &fresh),
    ];
    println!("{title}; collectd was busy for {busy} of a round");
    (bars.iter()).for_each(|(name, rate)| println!("  {name:<24} {rate}"));
    chart(&title, &bars);
    let what = |texts| format!("collector over collectd, {name} groups, {texts}");
    let judged = [("repeated texts", repeated), ("fresh literals", fresh)];
    for (((texts, ours), goal), case) in judged.into_iter().zip(goals).zip(&cases) {
        targets.lost(case.sent - case.counted);
        targets.at_least(&what(texts), &ours.over(&peer), goal);
    }
}

/// At a pace that both can keep up with, so that each pays for its waiting too.
fn paced(targets: &mut Targets) {
    const RATE: f64 = 500_000.0;
    let mut case = Case::new(Workload::repeated(1000), &[]);
    let batches = Batch::all(&case.workload);
    let [ours, peer] = interleave(2 * ROUNDS, |turn| match turn {
        0 => case.efficiency(RATE),
        _ => peer_efficiency(&batches, RATE).0,
    });
    println!("500,000 events a second: million a CPU-second; collectd {peer}, cmdstat {ours}");
    targets.lost(case.sent - case.counted);
    let what = "collector over collectd, 1,000 repeated texts at 500,000 a second";
    targets.at_least(what, &ours.over(&peer), 5.0);
}

fn growth() {
    let longer = |shape, literal| {
        let parts = (0..10).map(|part| statement(shape + part, literal + part));
        parts.collect::<Vec<_>>().join(";")
    };
    // A backslash keeps a text from being known by its shape.
    let commented = |shape, literal| format!(r"/*\*/{}", statement(shape, literal));
    let room = ["--max-commands", "100000", "--max-memory", "256MiB"];
    let usual = || Case::new(Workload::repeated(1000), &[]);
    let mut cases = [
        ("1,000 groups, 1 sender", usual()),
        (
            "10 senders",
            Case {
                senders: 10,
                ..usual()
            },
        ),
        (
            "100 senders",
            Case {
                senders: 100,
                ..usual()
            },
        ),
        (
            "100,000 groups",
            Case::new(Workload::repeated(100_000), &room),
        ),
        (
            "1,400-byte datagrams",
            Case {
                datagram: 1400,
                ..usual()
            },
        ),
        (
            "texts of 760 bytes",
            Case::new(Workload::of(1000, false, longer), &[]),
        ),
        (
            "the same, fresh literals",
            Case::new(Workload::of(1000, true, longer), &[]),
        ),
        (
            "76 bytes, each lexed in full",
            Case::new(Workload::of(1000, true, commented), &[]),
        ),
    ];
    let rates: [_; 8] = interleave(3, |case| cases[case].1.flood());
    println!("Collector: million events a CPU-second, and its peak MiB");
    for ((name, case), rate) in cases.iter().zip(rates) {
        println!("  {name:<29} {rate}  {:.0}", case.collector.memory().1);
    }
}

/// Every one of 10,000 groups has new events in every snapshot.
fn writer(targets: &mut Targets) {
    let mut case = Case::new(Workload::repeated(10_000), &[]);
    let [mut writer, mut history, mut written] = <[Samples; 3]>::default();
    let read = |collector: &Collector| {
        let cpu = |name| 100.0 * collector.cpu_of(name).as_secs_f64();
        [cpu("writer"), cpu("history"), collector.written() / 1e6]
    };
    let serial = |case: &Case| case.collector.settle(case.sent).collector.serial as f64;
    for _ in 0..ROUNDS {
        let (before, first) = (read(&case.collector), serial(&case));
        case.send(1e6);
        let (after, seconds) = (read(&case.collector), (serial(&case) - first) / 2.0);
        for (at, samples) in [&mut writer, &mut history, &mut written]
            .into_iter()
            .enumerate()
        {
            samples.0.push((after[at] - before[at]) / seconds);
        }
    }
    println!(
        "10,000 active groups: history thread {history}% of a core, {written} MB written a second"
    );
    targets.lost(case.sent - case.counted);
    targets.at_most("writer thread, % of a core", &writer, 5.0);
}

fn main() -> ExitCode {
    let mut targets = Targets::default();
    if wanted("orm") {
        orm(&mut targets);
    }
    if wanted("peer") {
        against_peer(&mut targets, 1000, "1,000", [5.0, 1.5]);
        against_peer(&mut targets, 10_000, "10,000", [6.0, 2.0]);
    }
    if wanted("paced") {
        paced(&mut targets);
    }
    if wanted("growth") {
        growth();
    }
    if wanted("writer") {
        writer(&mut targets);
    }
    targets.exit_code()
}
