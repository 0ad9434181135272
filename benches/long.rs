//! What a 10 MB statement costs against a 1 MB one, in the backend and in the collector.

use std::process::ExitCode;
use std::time::Duration;

use cmdstat_benches::{Collector, Samples, Targets, interleave, thread_cpu};
use cmdstat_client::{Event, Labels};

const SHAPES: [&str; 3] = ["a long string", "a long list", "deep brackets"];
const SIZES: [usize; 2] = [1_000_000, 10_000_000];

fn statement(shape: usize, size: usize) -> String {
    match shape {
        0 => format!("INSERT INTO files VALUES ('{}')", "x".repeat(size)),
        1 => format!(
            "SELECT * FROM t WHERE id IN ({}1)",
            "12345678, ".repeat(size / 10)
        ),
        _ => format!("SELECT {}1{}", "(".repeat(size / 2), ")".repeat(size / 2)),
    }
}

fn main() -> ExitCode {
    let mut targets = Targets::default();
    for (shape, name) in SHAPES.iter().enumerate() {
        let texts = SIZES.map(|size| statement(shape, size));
        let collector = Collector::start(&["--recv-buffer", "208KiB"]);
        // Threadless, so that this thread's CPU time covers the sends too.
        let client = collector.client().threadless().build().unwrap();
        let backend = client.backend(Labels::new().unlisted());
        let (mut in_client, mut events) = (<[Samples; 2]>::default(), 0);
        let in_collector: [Samples; 2] = interleave(7, |size| {
            let (client_before, collector_before) = (thread_cpu(), collector.cpu());
            // Equal bytes for both sizes, so that the snapshots weigh on neither more.
            let count = SIZES[1] / SIZES[size];
            for _ in 0..count {
                backend.record(Event::new(&texts[size], Duration::from_millis(1)));
                client.flush();
            }
            let each_ms = |time: Duration| time.as_secs_f64() * 1e3 / count as f64;
            in_client[size]
                .0
                .push(each_ms(thread_cpu() - client_before));
            events += count as u64;
            collector.settle(events);
            each_ms(collector.cpu() - collector_before)
        });
        let incomplete = collector.settle(events).health.incomplete;
        println!("{name}: CPU ms for 1 MB and for 10 MB; {incomplete} of {events} incomplete");
        for (end, [small, large]) in [("client", in_client), ("collector", in_collector)] {
            let what = format!(
                "  {name}, {end}: 10 MB over 1 MB ({:.1} ms, {:.1} ms)",
                large.median(),
                small.median()
            );
            targets.at_most(&what, &large.over(&small), 12.0);
        }
    }
    targets.exit_code()
}
