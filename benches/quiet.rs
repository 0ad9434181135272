//! The client's worst case: 200 processes that each run a command a second, so that every command
//! gets a datagram of its own. cadence's unbuffered sink, which needs no thread, is the peer.

use std::net::UdpSocket;
use std::process::{Command, ExitCode, Stdio};
use std::thread::sleep;
use std::time::Duration;

use cadence::{StatsdClient, Timed, UdpMetricSink};
use cmdstat_benches::{Collector, Process, Samples, Targets, interleave, statement};
use cmdstat_client::{Client, Event, Labels};

const PROCESSES: u32 = 200;
const GAP: Duration = Duration::from_secs(1);
/// A round lasts so many gaps, after two in which the processes start.
const COMMANDS: u32 = 5;
const ROUNDS: usize = 9;
/// The last times its commands itself, so that a stuck one would show.
const KINDS: [&str; 4] = ["nothing", "cadence", "cmdstat", "cmdstat, its own clock"];

fn backend(kind: &str, address: &str, number: u32) {
    let (text, took) = (statement(number as usize, 1), Duration::from_millis(1));
    let run = |report: &dyn Fn()| {
        sleep(GAP * number / PROCESSES);
        for _ in 0..COMMANDS + 5 {
            report();
            sleep(GAP);
        }
    };
    match kind {
        "cadence" => {
            let sink = UdpMetricSink::from(address, UdpSocket::bind("127.0.0.1:0").unwrap());
            let client = StatsdClient::from_sink("", sink.unwrap());
            run(&|| drop(client.time(&text, took)));
        }
        "nothing" => run(&|| ()),
        _ => {
            let client = Client::builder().address(address).build().unwrap();
            let backend = client.backend(Labels::new());
            match kind {
                "cmdstat" => run(&|| backend.record(Event::new(&text, took))),
                _ => run(&|| backend.start(&text).finish(0)),
            }
        }
    }
}

/// The backends' CPU µs for a command, the KiB of their own that each takes, the collector's
/// percentage of a core, and the events lost.
fn round(kind: &str) -> [f64; 4] {
    let (collector, sink) = (
        Collector::start(&[]),
        UdpSocket::bind("127.0.0.1:0").unwrap(),
    );
    let address = match kind.starts_with("cmdstat") {
        true => collector.address.clone(),
        false => sink.local_addr().unwrap().to_string(),
    };
    let start = |number: u32| {
        let mut command = Command::new(std::env::current_exe().unwrap());
        command.args([kind, &address, &number.to_string()]);
        Process(command.stdin(Stdio::null()).spawn().unwrap())
    };
    let backends: Vec<_> = (0..PROCESSES).map(start).collect();
    let cpu = || {
        (
            backends.iter().map(Process::cpu).sum::<Duration>(),
            collector.cpu(),
        )
    };
    sleep(2 * GAP);
    let before = cpu();
    sleep(COMMANDS * GAP);
    let after = cpu();
    [
        (after.0 - before.0).as_secs_f64() * 1e6 / f64::from(PROCESSES * COMMANDS),
        backends.iter().map(Process::private_kib).sum::<f64>() / f64::from(PROCESSES),
        100.0 * (after.1 - before.1).div_duration_f64(COMMANDS * GAP),
        collector.settle(0).ledger.total.lost() as f64,
    ]
}

fn main() -> ExitCode {
    if let [_, kind, address, number] = &std::env::args().collect::<Vec<_>>()[..] {
        backend(kind, address, number.parse().unwrap());
        return ExitCode::SUCCESS;
    }
    let mut rest = <[[Samples; 3]; 4]>::default();
    let cpu: [Samples; 4] = interleave(ROUNDS, |kind| {
        let [cpu, others @ ..] = round(KINDS[kind]);
        (rest[kind].iter_mut().zip(others)).for_each(|(samples, it)| samples.0.push(it));
        cpu
    });
    println!("{PROCESSES} quiet processes: CPU µs for each command, and KiB in each process");
    for ((kind, cpu), [memory, ..]) in KINDS.iter().zip(&cpu).zip(&rest) {
        println!("  reporting to {kind:<22} {cpu:.0}  {memory:.0}");
    }
    let [_, collector, lost] = &rest[2];
    let lost: f64 = lost.0.iter().sum();
    println!("  the collector took {collector}% of a core; {lost} events lost");
    let added = |kind: usize| {
        Samples(
            (cpu[kind].0.iter().zip(&cpu[0].0))
                .map(|(with, without)| with - without)
                .collect(),
        )
    };
    let mut targets = Targets::default();
    targets.lost(lost as u64);
    targets.at_most("quiet process over cadence", &added(2).over(&added(1)), 1.5);
    targets.at_most("the same, by its own clock", &added(3).over(&added(1)), 1.5);
    targets.exit_code()
}
