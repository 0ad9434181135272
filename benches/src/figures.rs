//! Rounds and medians.

use std::fmt;
use std::time::Duration;

use rustix::time::{ClockId, clock_gettime};

/// The CPU time that this thread has used, in the kernel too.
pub fn thread_cpu() -> Duration {
    let time = clock_gettime(ClockId::ThreadCPUTime);
    Duration::new(time.tv_sec as u64, time.tv_nsec as u32)
}

/// One figure from each round. It prints as the median, with the quartiles.
#[derive(Clone, Debug, Default)]
pub struct Samples(pub Vec<f64>);

impl Samples {
    fn quantile(&self, part: f64) -> f64 {
        let mut sorted = self.0.clone();
        sorted.sort_by(f64::total_cmp);
        sorted[((sorted.len() - 1) as f64 * part).round() as usize]
    }

    /// The middle figure.
    pub fn median(&self) -> f64 {
        self.quantile(0.5)
    }

    /// The range that holds the true median, with a confidence of about 95%.
    pub fn median_range(&self) -> (f64, f64) {
        let reach = (0.98 / (self.0.len() as f64).sqrt()).min(0.5);
        (self.quantile(0.5 - reach), self.quantile(0.5 + reach))
    }

    /// Each round's figure divided by the other's in the same round.
    pub fn over(&self, other: &Self) -> Self {
        Self(self.0.iter().zip(&other.0).map(|(a, b)| a / b).collect())
    }
}

impl fmt::Display for Samples {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let [low, median, high] = [0.25, 0.5, 0.75].map(|part| self.quantile(part));
        let digits = f.precision().unwrap_or(2);
        write!(f, "{median:.digits$} ({low:.digits$}–{high:.digits$})")
    }
}

/// Measures each of `N` contenders once a round, after a round to warm up, starting each round
/// with another. `ROUNDS` lowers their number, for a quick look.
pub fn interleave<const N: usize>(
    rounds: usize,
    mut measure: impl FnMut(usize) -> f64,
) -> [Samples; N] {
    let asked = std::env::var("ROUNDS").map(|rounds| rounds.parse().expect("ROUNDS is a number"));
    let rounds = rounds.min(asked.unwrap_or(rounds));
    let mut samples = std::array::from_fn(|_| Samples::default());
    for round in 0..=rounds {
        for contender in (0..N).map(|turn| (round + turn) % N) {
            let figure = measure(contender);
            samples[contender].0.extend((round > 0).then_some(figure));
        }
    }
    samples
}
