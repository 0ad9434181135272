//! What an event costs the backend, sends included, against cadence's buffered UDP sink.

use std::net::UdpSocket;
use std::process::ExitCode;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;
use std::time::{Duration, Instant};

use cadence::{BufferedUdpMetricSink, StatsdClient, Timed};
use cmdstat_benches::{Collector, Targets, interleave, scattered, statement};
use cmdstat_client::{Client, Event, Labels, Prepared};

/// Few enough that a round fits in the collector's buffer, so that every event is counted.
const EVENTS: usize = 50_000;
const ROUNDS: usize = 61;

/// Empties cadence's socket without ever waiting on it, so that no send pays for a wake-up.
fn discard(socket: &UdpSocket, done: &AtomicBool) {
    socket.set_nonblocking(true).unwrap();
    while !done.load(Ordering::Relaxed) {
        while socket.recv(&mut [0; 2048]).is_ok() {}
        thread::sleep(Duration::from_millis(1));
    }
}

fn main() -> ExitCode {
    let texts: Vec<_> = (0..1000).map(|shape| statement(shape, shape)).collect();
    assert!(texts.iter().all(|text| text.len() == 76));
    let prepared: Vec<_> = texts[..16].iter().map(Prepared::new).collect();
    let order: Vec<_> = scattered(texts.len()).take(EVENTS).collect();
    let took = |n: usize| Duration::from_micros(1000 + n as u64 * 7);

    let collector = Collector::start(&[]);
    let client = Client::builder()
        .address(&collector.address)
        .build()
        .unwrap();
    let backend = client.backend(Labels::new().service("shop").database("main").user("app"));
    let [sink, source] = [(); 2].map(|()| UdpSocket::bind("127.0.0.1:0").unwrap());
    source.set_nonblocking(true).unwrap();
    let buffered = BufferedUdpMetricSink::with_capacity(sink.local_addr().unwrap(), source, 1400);
    let cadence = StatsdClient::from_sink("", buffered.unwrap());

    let done = AtomicBool::new(false);
    let measure = |contender: usize| {
        thread::sleep(Duration::from_millis(20));
        let (each, started) = (order.iter().copied(), Instant::now());
        match contender {
            0 => each.for_each(|n| drop(cadence.time(&texts[n], took(n)).unwrap())),
            1 => each.for_each(|n| backend.record(Event::new(&texts[n], took(n)).rows(1))),
            2 => each.for_each(|n| backend.record(Event::new(&prepared[n % 16], took(n)).rows(1))),
            _ => each.for_each(|n| backend.start(&texts[n]).finish(1)),
        }
        match contender {
            0 => cadence.flush().unwrap(),
            _ => client.flush(),
        }
        started.elapsed().as_nanos() as f64 / EVENTS as f64
    };
    let [peer, plain, ready, timed] = thread::scope(|scope| {
        scope.spawn(|| discard(&sink, &done));
        let samples = interleave(ROUNDS, measure);
        done.store(true, Ordering::Relaxed);
        samples
    });

    println!("nanoseconds an event");
    println!("  cadence, 1,000 texts               {peer:.1}");
    println!("  cmdstat, 1,000 texts               {plain:.1}");
    println!(
        "  cmdstat, 16 prepared commands      {ready:.1}, {:.3} of cadence",
        ready.over(&peer)
    );
    println!("  cmdstat, 1,000 texts, its own clock {timed:.1}");
    let total = collector.settle(client.stats().events).ledger.total;
    println!(
        "  {} of cmdstat's {} events were lost",
        total.lost(),
        total.sent
    );
    let mut targets = Targets::default();
    targets.at_most("client over cadence, 1,000 texts", &plain.over(&peer), 0.35);
    targets.exit_code()
}
