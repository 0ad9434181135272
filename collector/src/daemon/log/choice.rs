//! Which commands are logged.

use super::Settings;

pub struct Choice {
    min_duration_ns: u64,
    failures: bool,
    /// The sample rate, in units of 2⁻⁶³.
    share: u64,
    random: u64,
}

impl Choice {
    pub fn new(settings: &Settings) -> Self {
        Self {
            min_duration_ns: settings.min_duration.as_nanos() as u64,
            failures: settings.failures,
            share: (settings.sample_rate.unwrap_or(0.0) * 2f64.powi(63)) as u64,
            random: ahash::RandomState::new().hash_one(0),
        }
    }

    /// Whether such a command is logged without being sampled.
    #[inline]
    pub fn always(&self, duration_ns: u64, failed: bool) -> bool {
        duration_ns >= self.min_duration_ns || (failed && self.failures)
    }

    /// Whether the next command is in the sample. Taking every nth would keep in step with a
    /// backend that runs the same few commands in turn, and never see the others.
    #[inline]
    pub fn draw(&mut self) -> bool {
        if self.share == 0 {
            return false;
        }
        // A linear congruential generator with Knuth's multiplier; its high bits decide.
        let product = self.random.wrapping_mul(6_364_136_223_846_793_005);
        self.random = product.wrapping_add(1);
        self.random >> 1 < self.share
    }
}
