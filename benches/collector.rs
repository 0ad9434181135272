//! Events that the whole collector counts in a CPU-second, at four million a second.

use std::time::{Duration, Instant};

use cmdstat_benches::{Collector, interleave, scattered, statement};
use cmdstat_client::{Client, Event, Labels};

const EVENTS: usize = 4_000_000;
const GAP: Duration = Duration::from_nanos(250);
/// Far more texts than the collector's cache holds, so that each is normalised.
const FRESH: usize = 1_000_000;

fn main() {
    let cases = [
        (1000, 1000),
        (1000, FRESH),
        (10_000, 10_000),
        (10_000, FRESH),
    ];
    let workloads = cases.map(|(groups, texts)| {
        let shapes = scattered(groups).take(FRESH).enumerate();
        let literal = |n: usize, shape: usize| if texts == FRESH { n } else { shape };
        let all: String = shapes
            .map(|(n, shape)| statement(shape, literal(n, shape)))
            .collect();
        (all, Collector::start(&[]))
    });
    let mut totals = [Default::default(); 4];
    let rates: [_; 4] = interleave(5, |case| {
        let (texts, collector) = &workloads[case];
        let client = Client::builder()
            .address(&collector.address)
            .build()
            .unwrap();
        let backend = client.backend(Labels::new().service("shop"));
        let before: cmdstat_protocol::snapshot::Counts = totals[case];
        let (cpu_before, started) = (collector.cpu(), Instant::now());
        let events = texts.as_bytes().chunks(76).cycle().zip(scattered(4000));
        for (n, (text, spread)) in events.take(EVENTS).enumerate() {
            backend.record(Event::new(
                text,
                Duration::from_micros(1000 + spread as u64),
            ));
            while n % 256 == 0 && started.elapsed() < GAP * n as u32 {}
        }
        client.close();
        totals[case] = collector.settle(before.sent + EVENTS as u64).ledger.total;
        let counted = totals[case].counted - before.counted;
        counted as f64 / 1e6 / (collector.cpu() - cpu_before).as_secs_f64()
    });
    println!("million events counted in a CPU-second");
    for (((groups, texts), rate), total) in cases.iter().zip(rates).zip(totals) {
        let kind = if *texts == FRESH {
            "fresh literals"
        } else {
            "repeated texts"
        };
        println!(
            "  {groups:>6} groups, {kind}  {rate:.1}, {} of {} lost",
            total.lost(),
            total.sent
        );
    }
}
