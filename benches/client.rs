//! What an event costs the backend, sends included, against cadence's buffered UDP sink.

use std::net::UdpSocket;
use std::process::ExitCode;
use std::sync::Barrier;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;
use std::time::Duration;

use cadence::{BufferedUdpMetricSink, StatsdClient, Timed};
use cmdstat_benches::{Collector, Targets, chart, interleave, scattered, statement, thread_cpu};
use cmdstat_client::{Backend, Builder, Client, Event, Key, Labels, Prepared};

/// Few enough that a round fits in the collector's buffer, so that every event is counted.
const EVENTS: usize = 40_000;
const ROUNDS: usize = 101;
const KEY: &str = "0123456789abcdef0123456789abcdef0123456789abcdef0123456789abcdef";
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

/// Empties cadence's socket without ever waiting on it, so that no send pays for a wake-up.
fn discard(socket: &UdpSocket, done: &AtomicBool) {
    socket.set_nonblocking(true).unwrap();
    while !done.load(Ordering::Relaxed) {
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

fn main() -> ExitCode {
    let texts: Vec<_> = (0..1000).map(|shape| statement(shape, shape)).collect();
    let times = |n: usize| texts.iter().map(move |text| format!("{text};").repeat(n));
    let longer: Vec<_> = times(10).collect();
    let prepared: Vec<_> = texts[..16].iter().map(Prepared::new).collect();
    let large: Vec<_> = times(26).take(16).map(Prepared::new).collect();
    let order: Vec<_> = scattered(texts.len()).take(EVENTS).collect();
    let took = |n: usize| Duration::from_micros(1000 + n as u64 * 7);

    let key_file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&key_file, KEY).unwrap();
    let key_flags = ["--key-file", key_file.path().to_str().unwrap()];
    let pairs = [
        Pair::new(Client::builder(), &[]),
        Pair::new(Client::builder().max_datagram(1400), &[]),
        Pair::new(
            Client::builder().key(KEY.parse::<Key>().unwrap()),
            &key_flags,
        ),
    ];
    let [backend, small, keyed] = pairs.each_ref().map(Pair::backend);
    let flush = || pairs.iter().for_each(|pair| pair.0.flush());
    let [sink, source] = [(); 2].map(|()| UdpSocket::bind("127.0.0.1:0").unwrap());
    source.set_nonblocking(true).unwrap();
    let buffered = BufferedUdpMetricSink::with_capacity(sink.local_addr().unwrap(), source, 1400);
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
    let done = AtomicBool::new(false);
    let costs: [_; CASES.len()] = thread::scope(|scope| {
        scope.spawn(|| discard(&sink, &done));
        let samples = interleave(ROUNDS, measure);
        done.store(true, Ordering::Relaxed);
        samples
    });

    println!("client: CPU nanoseconds an event, and that over cadence's");
    for (name, cost) in CASES.iter().zip(&costs) {
        println!("  {name:<37} {cost:.1}  {:.3}", cost.over(&costs[0]));
    }
    let bars = [0, 1, 2, 4].map(|case| (CASES[case], &costs[case]));
    chart("Client: nanoseconds an event, sends included", &bars);
    let (mut targets, lost) = (Targets::default(), pairs.each_ref().map(Pair::lost));
    println!("  events lost: {lost:?}");
    targets.lost(lost[0]);
    let [peer, plain, ready, together, ..] = &costs;
    targets.at_most("client over cadence, 1,000 texts", &plain.over(peer), 0.25);
    targets.at_most("client over cadence, 16 prepared", &ready.over(peer), 0.125);
    targets.at_most("client, 2 threads over 1", &together.over(ready), 1.0);
    targets.exit_code()
}
