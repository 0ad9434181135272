//! Counters as people read them. A counter's unit is told by its name.

use super::{Stats, human, units};

/// PostgreSQL's block, unless it was compiled with another size.
const BLOCK_BYTES: f64 = 8192.0;

enum CounterUnit {
    /// The nanoseconds in one unit.
    Time(f64),
    /// The bytes in one unit.
    Size(f64),
    Count,
}

fn unit(name: &str) -> CounterUnit {
    match name.rsplit('_').next() {
        Some("ns") => CounterUnit::Time(1.0),
        Some("us") => CounterUnit::Time(1e3),
        Some("ms") => CounterUnit::Time(1e6),
        Some("bytes") => CounterUnit::Size(1.0),
        _ if name.contains("_blks_") => CounterUnit::Size(BLOCK_BYTES),
        _ => CounterUnit::Count,
    }
}

/// Whether a name says its unit. PostgreSQL leaves out a counter that is 0, so such a name may be
/// right although no command has it.
pub fn has_unit(name: &str) -> bool {
    !matches!(unit(name), CounterUnit::Count)
}

/// The least rise for each call that could explain why a call takes `slower_ns` longer: a tenth of
/// that time, 1 KiB, or else one of what is counted.
pub fn least_rise(name: &str, slower_ns: f64) -> f64 {
    let units = match unit(name) {
        CounterUnit::Time(ns) => slower_ns / 10.0 / ns,
        CounterUnit::Size(bytes) => 1024.0 / bytes,
        CounterUnit::Count => 1.0,
    };
    units.max(1.0)
}

/// A counter's sum, or its value for each call, with its unit.
pub fn text(name: &str, value: f64) -> String {
    match unit(name) {
        _ if value == 0.0 => "0".into(),
        CounterUnit::Time(ns) => human::duration(value * ns),
        CounterUnit::Size(bytes) => units::size((value * bytes).ceil() as u64),
        CounterUnit::Count if value.fract() == 0.0 || value >= 100.0 => {
            human::count(value.round() as u64)
        }
        CounterUnit::Count => format!("{value:.1}"),
    }
}

/// The shared blocks that were found in the cache, and all that were asked for; `None` if none was.
pub fn hits(stats: &Stats) -> Option<(u64, u64)> {
    let [hit, read] = ["shared_blks_hit", "shared_blks_read"].map(|name| stats.counter(name));
    Some((hit, hit.saturating_add(read))).filter(|&(_, all)| all > 0)
}
