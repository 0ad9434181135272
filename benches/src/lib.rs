//! What the benchmarks share. Each compares its contenders in interleaved rounds, since the
//! speed of a shared machine drifts, and prints medians with their spread.

mod collectd;
mod collector;
mod figures;
mod orm;
mod process;
mod results;
mod statsd;
mod workload;

pub use collectd::{Batch, Collectd};
pub use collector::Collector;
pub use figures::{Samples, interleave, thread_cpu};
pub use process::{Process, kernel_drops, process_cpu};
pub use results::{Targets, chart};
pub use statsd::StatsdSender;
pub use workload::{Run, Workload, scattered, statement};

/// Whether a part of a benchmark should run: `PARTS` names some, or all do.
pub fn wanted(part: &str) -> bool {
    std::env::var("PARTS").map_or(true, |parts| parts.split(',').any(|named| named == part))
}
