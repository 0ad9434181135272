//! What the benchmarks share. Each compares its contenders in interleaved rounds, since the
//! speed of a shared machine drifts, and prints medians with their spread.

mod collector;
mod figures;

pub use collector::Collector;
pub use figures::{Samples, Targets, interleave, thread_cpu};

/// A statement of 76 bytes. `shape` decides its group, and `literal` only its text.
pub fn statement(shape: usize, literal: usize) -> String {
    let literal = literal % 10_000_000;
    format!(
        "SELECT id, total FROM orders_{shape:05} WHERE customer = {literal:07} AND kind = 'web'"
    )
}

/// A fixed sequence of numbers below `bound` that no branch predictor or prefetcher can follow.
pub fn scattered(bound: usize) -> impl Iterator<Item = usize> {
    let step = |state: &u64| {
        Some(
            state
                .wrapping_mul(6_364_136_223_846_793_005)
                .wrapping_add(1),
        )
    };
    std::iter::successors(Some(1), step).map(move |state| (state >> 33) as usize % bound)
}
