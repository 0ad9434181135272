//! The highest rate that is held for 30 s with under 0.1% loss, against collectd. Contenders take
//! turns, each stepping down from a rate that it cannot hold. Parts: orm, and short, which is
//! 1,000 repeated texts of 76 bytes.

use std::process::ExitCode;
use std::time::{Duration, Instant};

use cmdstat_benches::{Batch, Collectd, Collector, Samples, Targets, Workload};
use cmdstat_benches::{chart, kernel_drops, wanted};
use cmdstat_client::{Builder, Client, Event, Key, Labels};

const HOLD: f64 = 30.0;
const MAX_LOSS: f64 = 0.001;
const STEP: f64 = 0.8;
const KEY: &str = "0123456789abcdef0123456789abcdef0123456789abcdef0123456789abcdef";
/// With the rate that each starts from.
const CONTENDERS: [(&str, f64); 4] = [
    ("collectd, 208 KiB buffer", 4e6),
    ("cmdstat, 208 KiB buffer", 40e6),
    ("cmdstat, 4 MiB buffer", 40e6),
    ("cmdstat, 4 MiB, with a key", 40e6),
];

/// Calls `send`, which returns its events, at `rate`. Returns all events, or `None` as soon as
/// the sender falls behind or the kernel has dropped too many datagrams of `batch` events.
fn hold(rate: f64, address: &str, batch: f64, mut send: impl FnMut() -> u64) -> Option<u64> {
    let (started, mut sent, mut next_look) = (Instant::now(), 0, Duration::ZERO);
    while (sent as f64) < rate * HOLD {
        sent += send();
        while started.elapsed().as_secs_f64() * rate < sent as f64 {}
        if started.elapsed() >= next_look {
            next_look += Duration::from_millis(200);
            let behind = started.elapsed().as_secs_f64() - sent as f64 / rate;
            let lost = kernel_drops(address)? as f64 * batch;
            (behind < 0.1 && lost < 1.2 * MAX_LOSS * rate * HOLD).then_some(())?;
        }
    }
    Some(sent)
}

/// The events sent, and those in the report.
fn peer(rate: f64, batches: &[Batch]) -> Option<(u64, u64)> {
    let (peer, mut each) = (Collectd::start(10), batches.iter().cycle());
    let batch = Workload::LEN as f64 / batches.len() as f64;
    let sent = hold(rate, &peer.address, batch, || {
        let batch = each.next().unwrap();
        peer.send(batch);
        batch.events
    })?;
    Some((sent, peer.settle()))
}

fn ours(
    rate: f64,
    workload: &mut Workload,
    builder: Builder,
    flags: &[&str],
) -> Option<(u64, u64)> {
    let collector = Collector::start(flags);
    let client = builder.address(&collector.address).build().unwrap();
    let backend = client.backend(Labels::new());
    // On average, a datagram holds more events than this.
    let sent = hold(rate, &collector.address, 1000.0, || {
        workload.play(100, |run| {
            backend.record(Event::new(run.text, run.took).rows(1))
        });
        100
    })?;
    client.close();
    Some((sent, collector.settle(sent).calls()))
}

/// Among so many of the [`CONTENDERS`].
fn compare(targets: &mut Targets, name: &str, mut workload: Workload, contenders: usize) {
    let batches = Batch::all(&workload);
    let key_file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&key_file, KEY).unwrap();
    let key_flags = ["--key-file", key_file.path().to_str().unwrap()];
    let keyed = || Client::builder().key(KEY.parse::<Key>().unwrap());

    let (mut rates, mut lost) = (
        CONTENDERS.map(|contender| contender.1),
        vec![None; contenders],
    );
    while lost.contains(&None) {
        for (turn, (rate, lost)) in rates.iter_mut().zip(&mut lost).enumerate() {
            let outcome = match turn {
                _ if lost.is_some() => continue,
                0 => peer(*rate, &batches),
                1 => ours(
                    *rate,
                    &mut workload,
                    Client::builder(),
                    &["--recv-buffer", "208KiB"],
                ),
                2 => ours(*rate, &mut workload, Client::builder(), &[]),
                _ => ours(*rate, &mut workload, keyed(), &key_flags),
            };
            match outcome.map(|(sent, counted)| (sent as f64, sent - counted)) {
                Some((sent, missing)) if (missing as f64) < MAX_LOSS * sent => {
                    *lost = Some(missing)
                }
                _ => *rate *= STEP,
            }
            assert!(*rate > 1000.0, "{} holds no rate", CONTENDERS[turn].0);
        }
    }

    let title =
        format!("Highest rate held for 30 s with under 0.1% loss, {name}: million events a second");
    let rates = rates.map(|rate| Samples(vec![rate / 1e6]));
    let bars: Vec<_> = CONTENDERS
        .iter()
        .map(|contender| contender.0)
        .zip(&rates)
        .take(contenders)
        .collect();
    println!("{title}, and events lost");
    for ((name, rate), lost) in bars.iter().zip(lost.iter().flatten()) {
        println!("  {name:<26} {:.2}  {lost}", rate.median());
    }
    chart(&title, &bars);
    let judged = ["both 208 KiB", "4 MiB against 208 KiB"];
    for (contender, buffers) in (1..contenders).zip(judged) {
        targets.lost(lost[contender].unwrap_or(0));
        let what = format!("highest rate over collectd's, {name}, {buffers}");
        targets.at_least(&what, &rates[contender].over(&rates[0]), 10.0);
    }
}

fn main() -> ExitCode {
    let mut targets = Targets::default();
    if wanted("orm") {
        compare(&mut targets, "ORM mix", Workload::orm(false), 2);
    }
    if wanted("short") {
        compare(&mut targets, "76-byte texts", Workload::repeated(1000), 4);
    }
    targets.exit_code()
}
