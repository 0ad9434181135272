//! What the Python package costs: an event beside datadog's buffered `timing`, and a Django query
//! beside OpenTelemetry's instrumentation of psycopg. Parts: events, queries.

#[allow(dead_code)]
#[path = "../../tests/support"]
mod support {
    pub mod cluster;
    pub mod libraries;
    pub mod process;
    pub mod python;
    pub mod session;

    use process::text;
}

use std::io::{BufRead, BufReader, Write};
use std::process::{Command, ExitCode, Stdio};

use cmdstat_benches::{Collector, Samples, Targets, interleave, wanted};
use support::cluster::Cluster;
use support::process::succeed;

fn python() -> Command {
    support::python::python_in("benches/python")
}

/// Has a script measure its cases in turns, and notes how many of its events were lost.
fn measure<const N: usize>(
    targets: &mut Targets,
    script: &mut Command,
    cases: [&str; N],
) -> [Samples; N] {
    let collector = Collector::start(&[]);
    script.env("CMDSTAT_ADDRESS", &collector.address);
    script.stdin(Stdio::piped()).stdout(Stdio::piped());
    let mut child = script.spawn().unwrap();
    let mut input = child.stdin.take().unwrap();
    let answers = BufReader::new(child.stdout.take().unwrap()).lines();
    let mut answers = answers.map(|line| line.unwrap().parse::<f64>().unwrap());
    let samples = interleave(51, |case| {
        writeln!(input, "{}", cases[case]).unwrap();
        answers.next().unwrap() / 1000.0
    });
    drop(input);
    let events = answers.next().unwrap() as u64;
    assert!(child.wait().unwrap().success());
    targets.lost(collector.settle(events).ledger.total.lost());
    samples
}

fn events(targets: &mut Targets) {
    let cases = [
        "cmdstat",
        "cmdstat, tagged",
        "cmdstat, timed",
        "datadog",
        "datadog, tagged",
        "datadog, timed",
    ];
    let costs = measure(targets, python().arg("events.py"), cases);
    println!("Python: CPU microseconds an event");
    for (case, cost) in cases.iter().zip(&costs) {
        println!("  {case:<16} {cost:.2}");
    }
    let [record, tagged, timed, timing, peer_tagged, peer_timed] = &costs;
    let (over_timed, over_timing) = (timed.over(peer_timed), timed.over(timing));
    println!("A timed block: {over_timed:.2} of datadog's, {over_timing:.2} of its timing()");
    let what = "Python: record(), over datadog's timing()";
    targets.at_most(what, &record.over(timing), 0.2);
    targets.at_most(
        "  the same, both with a tag",
        &tagged.over(peer_tagged),
        0.2,
    );
}

fn queries(targets: &mut Targets) {
    let mut cluster = Cluster::create();
    cluster.restart();
    let mut script = python();
    script.arg("queries.py").envs(cluster.environment());
    let cases = ["default", "cmdstat", "opentelemetry"];
    let [plain, instrumented @ ..] = measure(targets, &mut script, cases);
    let [own, peer] = instrumented.map(|costs| {
        let rounds = costs.0.iter().zip(&plain.0);
        Samples(rounds.map(|(cost, plain)| cost - plain).collect())
    });
    println!("Django: CPU microseconds for a query {plain:.1}");
    println!("  added by cmdstat       {own:.1}\n  added by OpenTelemetry {peer:.1}");
    let what = "Django: time added to a query, over OpenTelemetry's";
    targets.at_most(what, &own.over(&peer), 1.0);
}

fn main() -> ExitCode {
    let mut pip = python();
    pip.args("-m pip install --quiet --force-reinstall ../../client/python".split(' '));
    succeed(&mut pip, "");
    let mut targets = Targets::default();
    if wanted("events") {
        events(&mut targets);
    }
    if wanted("queries") {
        queries(&mut targets);
    }
    targets.exit_code()
}
