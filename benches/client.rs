//! What an event costs the backend, sends included. Parts: paced and flooded, which set the ORM mix
//! against a plain StatsD sender, and short, against cadence's buffered UDP sink.

use std::net::{SocketAddr, UdpSocket};
use std::process::ExitCode;
use std::sync::Barrier;
use std::thread;
use std::time::{Duration, Instant};

use cadence::{BufferedUdpMetricSink, StatsdClient, Timed};
use cmdstat_benches::{Collector, Targets, chart, interleave, scattered, statement, thread_cpu};
use cmdstat_benches::{Samples, StatsdSender, Workload, wanted};
use cmdstat_client::{Backend, Builder, Client, Event, Key, Labels, Prepared};

/// Few enough that a round fits in the collector's buffer, so that every event is counted.
const EVENTS: usize = 40_000;
const ROUNDS: usize = 101;
const KEY: &str = "0123456789abcdef0123456789abcdef0123456789abcdef0123456789abcdef";
/// The events in a millisecond, at the paced rate.
const SLICE: usize = 150;
const PACED_ROUNDS: usize = 15;
const ORM_CASES: [&str; 8] = [
    "plain StatsD, 1,400-byte datagrams",
    "cmdstat",
    "cmdstat, prepared",
    "cmdstat, 1,400-byte datagrams",
    "cmdstat, prepared, 1,400-byte datagrams",
    "cmdstat, with a key, 1,400-byte datagrams",
    "cmdstat, fresh literals",
    "cmdstat, fresh literals, 1,400-byte datagrams",
];
const CASES: [&str; 10] = [
    "cadence, 1,000 texts",
    "cmdstat, 1,000 texts",
    "cmdstat, 16 prepared commands",
    "cmdstat, the same from 2 threads",
    "cmdstat, 1,000 texts, its own clock",
    "cmdstat, 16 prepared, its own clock",
    "cmdstat, 1,400-byte datagrams",
    "cmdstat, with a key",
    "cmdstat, 16 prepared of 2 kB",
    "cmdstat, 1,000 texts of 760 bytes",
];

/// Empties the peers' socket without ever waiting on it, so that no send pays for a wake-up.
fn discard(socket: &UdpSocket) {
    socket.set_nonblocking(true).unwrap();
    loop {
        while socket.recv(&mut [0; 2048]).is_ok() {}
        thread::sleep(Duration::from_millis(1));
    }
}

/// A client with a collector of its own.
struct Pair(Client, Collector);

impl Pair {
    fn new(builder: Builder, flags: &[&str]) -> Self {
        let collector = Collector::start(flags);
        let client = builder.address(&collector.address).build();
        Self(client.unwrap(), collector)
    }

    fn backend(&self) -> Backend {
        (self.0).backend(Labels::new().service("shop").database("main").user("app"))
    }

    fn lost(&self) -> u64 {
        self.1.settle(self.0.stats().events).ledger.total.lost()
    }
}

/// This thread's CPU nanoseconds for each event.
fn cost(order: &[usize], report: impl Fn(usize), flush: impl Fn()) -> f64 {
    let started = thread_cpu();
    order.iter().copied().for_each(report);
    flush();
    (thread_cpu() - started).as_nanos() as f64 / order.len() as f64
}

/// A way to report the ORM mix. A client has no thread, so that its ticks are charged too.
enum Reporter {
    Statsd(StatsdSender, Vec<String>),
    Plain(Pair, Backend),
    Prepared(Pair, Backend, Vec<Prepared>),
}

impl Reporter {
    /// Reports a millisecond's events at the paced rate.
    fn report(&mut self, workload: &mut Workload) {
        match self {
            Self::Statsd(sender, names) => {
                workload.play(SLICE, |run| sender.time(&names[run.group], run.took));
            }
            Self::Plain(pair, backend) => {
                workload.play(SLICE, |run| {
                    backend.record(Event::new(run.text, run.took).rows(1))
                });
                pair.0.tick();
            }
            Self::Prepared(pair, backend, commands) => {
                workload.play(SLICE, |run| {
                    backend.record(Event::new(&commands[run.group], run.took).rows(1))
                });
                pair.0.tick();
            }
        }
    }

    /// This thread's CPU nanoseconds for each event of so many slices.
    fn cost(&mut self, workload: &mut Workload, slices: usize) -> f64 {
        let started = thread_cpu();
        (0..slices).for_each(|_| self.report(workload));
        (thread_cpu() - started).as_nanos() as f64 / (slices * SLICE) as f64
    }

    fn close(&self) -> u64 {
        let (Self::Plain(pair, _) | Self::Prepared(pair, ..)) = self else {
            return 0;
        };
        pair.0.close();
        pair.lost()
    }
}

/// What an event costs each of them at the paced rate, in rounds that are as long as a client takes
/// to repeat all its texts. They take turns within each millisecond and never pause: after a pause
/// a client would repeat its texts all at once, and a round could miss some of that.
fn paced_costs<const N: usize>(contenders: &mut [(Reporter, Workload); N]) -> [Samples; N] {
    const MILLISECONDS: u32 = 2750;
    /// A new client sends each text several times.
    const WARM_UP_ROUNDS: usize = 2;
    let (started, mut turns) = (Instant::now(), 0);
    let mut costs: [_; N] = std::array::from_fn(|_| Samples::default());
    for round in 0..WARM_UP_ROUNDS + PACED_ROUNDS {
        let mut sums = [0.0; N];
        for first in 0..MILLISECONDS as usize {
            // In a fixed order, the kernel's tick would always interrupt the same contender.
            for turn in (first..first + N).map(|turn| turn % N) {
                while started.elapsed() < turns * Duration::from_millis(1) / N as u32 {}
                let (reporter, workload) = &mut contenders[turn];
                sums[turn] += reporter.cost(workload, 1);
                turns += 1;
            }
        }
        for (cost, sum) in costs
            .iter_mut()
            .zip(sums)
            .filter(|_| round >= WARM_UP_ROUNDS)
        {
            cost.0.push(sum / f64::from(MILLISECONDS));
        }
    }
    costs
}

fn orm(targets: &mut Targets, sink: SocketAddr, key_flags: &[&str]) {
    let mix = Workload::orm(false);
    let pair = |builder: Builder, flags| {
        let pair = Pair::new(builder.threadless(), flags);
        (pair.backend(), pair)
    };
    let plain = |(backend, pair)| Reporter::Plain(pair, backend);
    let prepared = |(backend, pair)| {
        Reporter::Prepared(pair, backend, mix.texts().map(Prepared::new).collect())
    };
    let small = || Client::builder().max_datagram(1400);
    let judged = || {
        let reporters = [
            Reporter::Statsd(StatsdSender::new(sink), mix.names().into()),
            plain(pair(Client::builder(), &[])),
            prepared(pair(Client::builder(), &[])),
            plain(pair(small(), &[])),
            prepared(pair(small(), &[])),
        ];
        reporters.map(|reporter| (reporter, mix.clone()))
    };
    let mut judge = |pace: &str, costs: &[Samples], contenders: &[(Reporter, Workload)]| {
        println!("client, ORM mix, {pace}: CPU nanoseconds an event, and that over StatsD's");
        for (name, cost) in ORM_CASES.iter().zip(costs) {
            println!("  {name:<46} {cost:.1}  {:.3}", cost.over(&costs[0]));
        }
        let bars: Vec<_> = ORM_CASES.into_iter().zip(costs).take(5).collect();
        chart(
            &format!("Client, ORM mix, {pace}: nanoseconds an event, sends included"),
            &bars,
        );
        targets.lost(
            contenders
                .iter()
                .map(|(reporter, _)| reporter.close())
                .sum(),
        );
        let goals = [
            ("", 0.7),
            (", prepared", 0.4),
            (", 1,400-byte datagrams", 0.9),
        ];
        for (cost, (what, goal)) in costs[1..].iter().zip(goals) {
            let what = format!("client over StatsD, ORM mix, {pace}{what}");
            targets.at_most(&what, &cost.over(&costs[0]), goal);
        }
    };

    if wanted("paced") {
        let mut contenders = judged();
        let costs = paced_costs(&mut contenders);
        judge("paced", &costs, &contenders);
    }
    if !wanted("flooded") {
        return;
    }

    let mut contenders = Vec::from(judged());
    contenders.extend([
        (
            plain(pair(small().key(KEY.parse().unwrap()), key_flags)),
            mix.clone(),
        ),
        (plain(pair(Client::builder(), &[])), Workload::orm(true)),
        (plain(pair(small(), &[])), Workload::orm(true)),
    ]);
    let costs: [_; ORM_CASES.len()] = interleave(ROUNDS, |turn| {
        // The collectors catch up.
        thread::sleep(Duration::from_millis(5));
        let (reporter, workload) = &mut contenders[turn];
        reporter.cost(workload, if turn < 6 { EVENTS / SLICE } else { 20 })
    });
    judge("flooded", &costs, &contenders);
}

fn short(targets: &mut Targets, sink: SocketAddr, key_flags: &[&str]) {
    let texts: Vec<_> = (0..1000).map(|shape| statement(shape, shape)).collect();
    let times = |n: usize| texts.iter().map(move |text| format!("{text};").repeat(n));
    let longer: Vec<_> = times(10).collect();
    let prepared: Vec<_> = texts[..16].iter().map(Prepared::new).collect();
    let large: Vec<_> = times(26).take(16).map(Prepared::new).collect();
    let order: Vec<_> = scattered(texts.len()).take(EVENTS).collect();
    let took = |n: usize| Duration::from_micros(1000 + n as u64 * 7);

    let pairs = [
        Pair::new(Client::builder(), &[]),
        Pair::new(Client::builder().max_datagram(1400), &[]),
        Pair::new(
            Client::builder().key(KEY.parse::<Key>().unwrap()),
            key_flags,
        ),
    ];
    let [backend, small, keyed] = pairs.each_ref().map(Pair::backend);
    let flush = || pairs.iter().for_each(|pair| pair.0.flush());
    let source = UdpSocket::bind("127.0.0.1:0").unwrap();
    source.set_nonblocking(true).unwrap();
    let buffered = BufferedUdpMetricSink::with_capacity(sink, source, 1400);
    let cadence = StatsdClient::from_sink("", buffered.unwrap());

    let plain = |backend: &Backend, texts: &[String], order| {
        let report = |n: usize| backend.record(Event::new(&texts[n], took(n)).rows(1));
        cost(order, report, flush)
    };
    let ready = |backend: &Backend, commands: &[Prepared]| {
        let report = |n: usize| backend.record(Event::new(&commands[n % 16], took(n)).rows(1));
        cost(&order, report, flush)
    };
    let together = || {
        let gate = Barrier::new(2);
        let work = || {
            let backend = pairs[0].backend();
            gate.wait();
            ready(&backend, &prepared)
        };
        thread::scope(|scope| {
            let other = scope.spawn(work);
            (work() + other.join().unwrap()) / 2.0
        })
    };
    let peer = |n: usize| drop(cadence.time(&texts[n], took(n)).unwrap());
    let measure = |case: usize| {
        // The collectors catch up.
        thread::sleep(Duration::from_millis(10));
        match case {
            0 => cost(&order, peer, || cadence.flush().unwrap()),
            1 => plain(&backend, &texts, &order[..]),
            2 => ready(&backend, &prepared),
            3 => together(),
            4 => cost(&order, |n| backend.start(&texts[n]).finish(1), flush),
            5 => cost(
                &order,
                |n| backend.start(&prepared[n % 16]).finish(1),
                flush,
            ),
            6 => plain(&small, &texts, &order),
            7 => plain(&keyed, &texts, &order),
            8 => ready(&backend, &large),
            _ => plain(&backend, &longer, &order[..EVENTS / 10]),
        }
    };
    let costs: [_; CASES.len()] = interleave(ROUNDS, measure);

    println!("client, 76-byte texts: CPU nanoseconds an event, and that over cadence's");
    for (name, cost) in CASES.iter().zip(&costs) {
        println!("  {name:<37} {cost:.1}  {:.3}", cost.over(&costs[0]));
    }
    let bars = [0, 1, 2, 4].map(|case| (CASES[case], &costs[case]));
    chart(
        "Client, 76-byte texts: nanoseconds an event, sends included",
        &bars,
    );
    let lost = pairs.each_ref().map(Pair::lost);
    println!("  events lost: {lost:?}");
    targets.lost(lost[0]);
    let [peer, plain, ready, together, ..] = &costs;
    targets.at_most("client over cadence, 1,000 texts", &plain.over(peer), 0.25);
    targets.at_most("client over cadence, 16 prepared", &ready.over(peer), 0.125);
    targets.at_most("client, 2 threads over 1", &together.over(ready), 1.0);
    targets.lost(lost[1]);
    targets.at_most(
        "client over cadence, 1,000 texts, 1,400-byte datagrams",
        &costs[6].over(peer),
        0.5,
    );
}

fn main() -> ExitCode {
    let key_file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&key_file, KEY).unwrap();
    let key_flags = ["--key-file", key_file.path().to_str().unwrap()];
    let sink = UdpSocket::bind("127.0.0.1:0").unwrap();
    let (address, mut targets) = (sink.local_addr().unwrap(), Targets::default());
    // It ends with the process.
    thread::spawn(move || discard(&sink));
    if wanted("paced") || wanted("flooded") {
        orm(&mut targets, address, &key_flags);
    }
    if wanted("short") {
        short(&mut targets, address, &key_flags);
    }
    targets.exit_code()
}
