//! Spreads events evenly over time.

use std::time::{Duration, Instant};

/// A shorter wait is not worth a sleep; it adds up with the next ones.
const SHORTEST_SLEEP: Duration = Duration::from_micros(500);

pub struct RateLimiter {
    per_event: Duration,
    ns_per_byte: u64,
    /// How much lost time may be made up for, which bounds the burst after a pause.
    slack: Duration,
    /// When the next event may go.
    due: Instant,
}

impl RateLimiter {
    fn new(events_per_second: u64, ns_per_byte: u64, slack_ms: u64) -> Self {
        Self {
            per_event: Duration::from_nanos(1_000_000_000u64.div_ceil(events_per_second)),
            ns_per_byte,
            slack: Duration::from_millis(slack_ms),
            due: Instant::now(),
        }
    }

    /// The limiter for `--rate`. Its slack keeps the rate true on a busy machine.
    pub fn fixed(events_per_second: u64) -> Self {
        Self::new(events_per_second, 0, 10)
    }

    /// The limiter for a collector whose backlog can be seen. This leaves its other threads time to work.
    pub fn watched() -> Self {
        Self::new(250_000, 0, 10)
    }

    /// The limiter for any other collector: at 8 MB/s, a stock receive buffer bridges a pause of about 15 ms.
    pub fn blind() -> Self {
        Self::new(100_000, 125, 2)
    }

    /// How long to wait before sending an event of this size.
    pub fn admit(&mut self, bytes: usize, now: Instant) -> Duration {
        let turn = self.due.max(now.checked_sub(self.slack).unwrap_or(now));
        let for_bytes = Duration::from_nanos(bytes as u64 * self.ns_per_byte);
        self.due = turn + self.per_event.max(for_bytes);
        match turn.saturating_duration_since(now) {
            wait if wait >= SHORTEST_SLEEP => wait,
            _ => Duration::ZERO,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::{Duration, RateLimiter};

    /// The virtual time that it takes to send events after a pause, in milliseconds.
    fn time_for(mut pace: RateLimiter, events: u32, bytes: usize, pause: Duration) -> u128 {
        let start = pace.due + pause;
        let end = (0..events).fold(start, |now, _| now + pace.admit(bytes, now));
        (end - start).as_millis()
    }

    #[test]
    fn the_stricter_of_events_and_bytes_sets_the_pace() {
        assert_eq!(
            time_for(RateLimiter::fixed(1000), 2001, 9999, Duration::ZERO),
            2000
        );
        assert_eq!(
            time_for(RateLimiter::blind(), 100_001, 10, Duration::ZERO),
            1000
        );
        assert_eq!(
            time_for(RateLimiter::blind(), 1001, 8000, Duration::ZERO),
            1000
        );
    }

    #[test]
    fn a_pause_in_the_input_earns_no_burst() {
        let hour = Duration::from_secs(3600);
        assert_eq!(time_for(RateLimiter::fixed(1000), 1001, 0, hour), 990);
    }
}
