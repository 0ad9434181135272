//! The collector's memory under a million distinct commands, and in a soak in which senders,
//! labels and commands come and go. `SOAK_MINUTES` sets the soak's length (default 10).

use std::process::ExitCode;
use std::thread::sleep;
use std::time::{Duration, Instant};

use cmdstat_benches::{Collector, Samples, Targets};
use cmdstat_client::{Event, Labels};

fn one_off(n: u64) -> String {
    format!("SELECT id, total, placed_at FROM orders_{n} WHERE customer = 7 AND kind = 'web'")
}

/// Pauses for a millisecond after each `burst` of commands. Returns the peak in MiB.
fn flood(burst: u64) -> f64 {
    let collector = Collector::start(&[]);
    let client = collector.client().build().unwrap();
    let backend = client.backend(Labels::new());
    let started = Instant::now();
    for n in 0..1_000_000 {
        backend.record(Event::new(&one_off(n), Duration::from_micros(50 + n % 900)));
        if n % 20 == 0 {
            let hot = format!("SELECT * FROM hot_{}", n / 20 % 50);
            backend.record(Event::new(&hot, Duration::from_micros(100)));
        }
        if n % 200_000 == 1000 {
            backend.record(Event::new(
                &format!("VACUUM slow_{n}"),
                Duration::from_secs(30),
            ));
        }
        if n % burst == 0 {
            sleep(Duration::from_millis(1));
        }
    }
    let rate = 1.0 / started.elapsed().as_secs_f64();
    client.close();
    let snapshot = collector.settle(client.stats().events);
    let names = snapshot.groups.iter().map(|group| &group.command);
    let kept = names
        .filter(|name| name.contains("hot_") || name.contains("slow_"))
        .count();
    let lost = snapshot.ledger.total.lost();
    println!(
        "a million distinct commands at {rate:.2}M a second: {kept} of 55 hot and slow ones kept, {lost} events lost"
    );
    collector.memory().1
}

/// Returns the resident MiB in each second.
fn soak(length: Duration) -> Vec<f64> {
    let collector = Collector::start(&[]);
    let (started, mut resident, mut events) = (Instant::now(), Vec::new(), 0);
    let long = "x".repeat(40_000);
    // A hundred senders a second fill the ledger within three minutes.
    for sender in 0.. {
        if started.elapsed() >= length {
            break;
        }
        let client = collector.client().threadless().build().unwrap();
        let backend = client.backend(Labels::new().user(format!("user_{sender}")));
        for n in events..events + 100 {
            let (text, code, counter) = (one_off(n), format!("E{n}"), format!("c{n}"));
            let event = Event::new(&text, Duration::from_micros(50 + n % 9000));
            backend.record(event.error(&code).counters(&[(&counter, 1)]));
        }
        backend.record(Event::new(
            &format!("SELECT {long}{sender}"),
            Duration::from_millis(3),
        ));
        events += 101;
        client.close();
        sleep((Duration::from_millis(10) * sender).saturating_sub(started.elapsed()));
        if started.elapsed().as_secs() >= resident.len() as u64 {
            resident.push(collector.memory().0);
        }
    }
    resident
}

fn main() -> ExitCode {
    let mut targets = Targets::default();
    for (burst, pace) in [(200, "steady"), (1000, "a flood")] {
        let peaks = Samples((0..3).map(|_| flood(burst)).collect());
        targets.at_most(
            &format!("  a million distinct commands, {pace}: peak MiB"),
            &peaks,
            100.0,
        );
    }

    let minutes = std::env::var("SOAK_MINUTES").map_or(10, |text| text.parse().unwrap());
    if minutes > 0 {
        let resident = soak(Duration::from_secs(60 * minutes));
        let tenths = resident.chunks_exact(resident.len() / 10);
        let tenths: Vec<_> = tenths.map(|part| Samples(part.to_vec()).median()).collect();
        println!("soak of {minutes} minutes, resident MiB in each tenth: {tenths:.1?}");
        targets.at_most(
            "  memory in a soak, last tenth over fifth",
            &Samples(vec![tenths[9] / tenths[4]]),
            1.05,
        );
    }
    targets.exit_code()
}
