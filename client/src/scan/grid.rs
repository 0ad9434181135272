//! The instants at which backends are sampled.
//!
//! No thread wakes for them. A backend that is about to change takes the samples that it has
//! passed, and the ticker takes those of a backend that has not changed. Either way a sample shows
//! the state at its instant, however late it is taken.

use std::hash::{BuildHasher, RandomState};
use std::time::Duration;

use twox_hash::XxHash3_64;

use crate::sys::clock::{self, MILLISECOND, SECOND};

/// The most time that one sample stands for, unless the period is longer. A process that was
/// stopped for an hour must not put that hour in one step of a chart.
const MAX_SAMPLE: i64 = 5 * SECOND;

/// One instant in each period of the monotonic clock. Its place in the period is random, or a
/// command that runs once a second would be sampled always or never.
#[derive(Clone, Copy, Debug)]
pub(crate) struct SampleGrid {
    period: i64,
    seed: u64,
}

impl SampleGrid {
    /// `None` for a period of zero.
    pub fn new(period: Duration) -> Option<Self> {
        (!period.is_zero()).then(|| Self {
            period: clock::nanos(period).clamp(MILLISECOND, 60 * SECOND),
            seed: RandomState::new().hash_one(0),
        })
    }

    fn instant(self, number: i64) -> i64 {
        let random = XxHash3_64::oneshot_with_seed(self.seed, &number.to_le_bytes());
        number * self.period + (random % self.period as u64) as i64
    }

    /// The number of the first instant after `time`.
    fn number_after(self, time: i64) -> i64 {
        let number = time.div_euclid(self.period);
        number + i64::from(self.instant(number) <= time)
    }

    pub fn next_after(self, time: i64) -> i64 {
        self.instant(self.number_after(time))
    }

    /// The time that the instants from `first` to `last` stand for.
    pub fn time_sampled(self, first: i64, last: i64) -> Duration {
        let instants = self.number_after(last) - self.number_after(first - 1);
        let time = (instants * self.period).min(MAX_SAMPLE.max(self.period));
        clock::between(0, time)
    }
}

#[cfg(test)]
mod tests {
    use super::{Duration, MILLISECOND, SECOND, SampleGrid};

    fn grid() -> SampleGrid {
        SampleGrid::new(Duration::from_millis(100)).unwrap()
    }

    #[test]
    fn a_stretch_is_sampled_to_within_a_period_and_a_gap_only_up_to_a_bound() {
        for start in (0..1000).map(|step| step * 7 * MILLISECOND) {
            let sampled = grid().time_sampled(start, start + 4 * SECOND);
            assert!((3900..=4100).contains(&sampled.as_millis()), "{sampled:?}");
        }
        assert_eq!(grid().time_sampled(0, 3600 * SECOND).as_secs(), 5);
        assert_eq!(grid().time_sampled(SECOND, 0), Duration::ZERO);
    }

    #[test]
    fn a_short_command_in_step_with_the_period_gets_its_share() {
        let grid = grid();
        let run = |second| grid.time_sampled(second * SECOND, second * SECOND + 10 * MILLISECOND);
        let sampled: Duration = (0..100_000).map(run).sum();
        assert!((930..1070).contains(&sampled.as_secs()), "{sampled:?}");
    }
}
