//! The four drain modes under a trickle of small datagrams, and the cost of an idle collector.

use std::net::UdpSocket;
use std::process::ExitCode;
use std::thread::sleep;
use std::time::{Duration, Instant};

use cmdstat_benches::{Collector, Samples, Targets, interleave, statement};
use cmdstat_client::Labels;
use cmdstat_protocol::datagram::{self, Encoder, Event, Header, Text};

const MODES: [&str; 4] = ["adaptive", "on-off", "blocking", "spin"];
const ROUND: Duration = Duration::from_millis(500);
const ROUNDS: usize = 7;

/// Sends one event a datagram at this pace. Returns the microseconds that a send took, the
/// collector's percentage of a core, and the events lost.
fn trickle(mode: &str, gap: Duration) -> (f64, f64, u64) {
    // One at a time, since a spinning collector would disturb the others.
    let collector = Collector::start(&["--drain", mode]);
    let socket = UdpSocket::bind("127.0.0.1:0").unwrap();
    socket.connect(&collector.address).unwrap();
    let (text, mut encoder, mut header) = (statement(1, 1), Encoder::new(1400), Header::default());
    let (cpu_before, started, mut sending) = (collector.cpu(), Instant::now(), Duration::ZERO);
    while started.elapsed() < ROUND {
        encoder.restart(1400);
        let bytes = text.as_bytes();
        let event = Event {
            labels: encoder.labels(&datagram::Labels::default()),
            text: encoder.text(Text { bytes, cut: false }),
            duration_ns: 50_000,
            ..Event::default()
        };
        encoder.event(&event);
        (header.sequence, header.events) = (header.events, header.events + 1);
        let datagram = encoder.finish(&header, None);
        let before = Instant::now();
        socket.send(datagram).unwrap();
        sending += before.elapsed();
        // A backend is at work between its sends.
        while before.elapsed() < gap {}
    }
    let share = (collector.cpu() - cpu_before).as_secs_f64() / started.elapsed().as_secs_f64();
    let lost = collector.settle(header.events).ledger.total.lost();
    (
        sending.as_secs_f64() * 1e6 / header.events as f64,
        share * 100.0,
        lost,
    )
}

/// With a client that is connected, and so sends heartbeats.
fn idle() -> Samples {
    let collector = Collector::start(&[]);
    let client = collector.client().build().unwrap();
    let backend = client.backend(Labels::new());
    backend.start("SELECT 1").finish(1);
    collector.settle(1);
    let [share] = interleave(3, |_| {
        let (before, started) = (collector.cpu(), Instant::now());
        sleep(Duration::from_secs(4));
        100.0 * (collector.cpu() - before).as_secs_f64() / started.elapsed().as_secs_f64()
    });
    share
}

fn main() -> ExitCode {
    let mut targets = Targets::default();
    for gap in [20, 50, 100].map(Duration::from_micros) {
        let (mut cpu, mut lost) = (<[Samples; 4]>::default(), [0; 4]);
        let send: [Samples; 4] = interleave(ROUNDS, |mode| {
            let (send, share, missing) = trickle(MODES[mode], gap);
            cpu[mode].0.push(share);
            lost[mode] += missing;
            send
        });
        println!("a datagram every {gap:?}: µs a send, collector's % of a core, events lost");
        for (mode, name) in MODES.iter().enumerate() {
            let _warm_up = cpu[mode].0.remove(0);
            println!(
                "  {name:<9} {}  {:.1}  {}",
                send[mode], cpu[mode], lost[mode]
            );
        }
        targets.at_most(
            &format!("  adaptive over blocking every {gap:?}, send"),
            &send[0].over(&send[2]),
            0.75,
        );
        targets.at_most(
            &format!("  adaptive over blocking every {gap:?}, CPU"),
            &cpu[0].over(&cpu[2]),
            0.5,
        );
    }
    targets.at_most("idle collector, % of a core", &idle(), 0.5);
    targets.exit_code()
}
