//! When to read the socket next. The policy is a pure function of what the reads found.
//!
//! A sender whose datagram wakes the receiver pays for the wake-up, which nearly doubles the
//! cost of its send. So while traffic flows, the adaptive drain naps off the socket and finds
//! many datagrams at once; it waits on the socket only when idle.
//!
//! After a nap the processor's caches are cold, and fetching the table costs more than counting.
//! So what several reads find is held, and then counted together.

use crate::sys::clock::MILLISECOND;

/// The bounds of the longest nap. Within them it lasts a nanosecond for each byte of the buffer,
/// so that a burst of a gigabyte a second that starts with the nap still fits.
const LONGEST_NAP: [u64; 2] = [MILLISECOND, 8 * MILLISECOND];
/// The kernel's timers are no finer than this, so a wake-up by the socket is quicker.
const SHORTEST_NAP: u64 = 50_000;
/// Traffic has stopped when nothing came for so many of the longest naps.
const IDLE_AFTER: u64 = 2;
/// A read that finds this much shows a busy sender, whose next datagram may still be filling.
const BUSY_CHARGE: u64 = 32 << 10;
const IDLE_AFTER_BUSY: u64 = 8;
/// What wakes an idle receiver may be the start of a burst, so the first nap is this part of the longest.
const FIRST_NAP_DIVISOR: u64 = 8;
/// A nap may fill this part of the buffer; the rest is for a late wake-up or a rising rate.
const FILL_DIVISOR: u64 = 8;
/// The longest that datagrams are held. All are counted before each snapshot.
const LONGEST_HOLD: u64 = 250 * MILLISECOND;
/// They may take this part of the buffer, so that counting them is no longer a pause than a nap.
const HOLD_DIVISOR: u64 = 8;
/// What the kernel charges to the buffer for a datagram, beyond its bytes.
pub const DATAGRAM_OVERHEAD: u64 = 832;

/// How the socket is drained.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mode {
    Adaptive,
    OnOff,
    Blocking,
    Spin,
}

impl Mode {
    /// Each with its name, and what it does.
    pub const ALL: [(Self, &str, &str); 4] = [
        (
            Self::Adaptive,
            "adaptive",
            "Nap while traffic flows, and wait on the socket only when idle",
        ),
        (
            Self::OnOff,
            "on-off",
            "Read until the socket is empty, then wait on it",
        ),
        (Self::Blocking, "blocking", "Wait in every read"),
        (Self::Spin, "spin", "Never wait; takes a whole core"),
    ];

    pub fn name(self) -> &'static str {
        Self::ALL[self as usize].1
    }
}

/// What to do before the next read.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Step {
    Read,
    /// Sleep for these nanoseconds, out of the senders' reach.
    Nap(u64),
    /// Wait until the socket is readable.
    Wait,
    /// Wait in the read itself.
    BlockingRead,
}

/// What a read found.
#[derive(Clone, Copy, Debug)]
pub struct ReadResult {
    /// The buffer space that its datagrams took.
    pub charge: u64,
    /// The read got all that it asked for, so more may be waiting.
    pub more: bool,
    /// When it began, on the monotonic clock.
    pub at: u64,
}

/// What the policy remembers.
#[derive(Clone, Copy, Debug, Default)]
pub struct DrainState {
    /// When the socket was last emptied of traffic; `None` while idle.
    emptied_at: Option<u64>,
    /// Read since then.
    charge: u64,
    nap: u64,
    /// How many of the longest naps may pass with nothing to read.
    patience: u64,
}

/// The next step, for a socket whose buffer takes a charge of `buffer`.
pub fn next(mode: Mode, buffer: u64, state: DrainState, found: ReadResult) -> (DrainState, Step) {
    let charge = state.charge + found.charge;
    match mode {
        Mode::Spin => (state, Step::Read),
        Mode::Blocking => (state, Step::BlockingRead),
        Mode::OnOff if found.charge > 0 => (state, Step::Read),
        Mode::OnOff => (state, Step::Wait),
        Mode::Adaptive if found.more => (DrainState { charge, ..state }, Step::Read),
        Mode::Adaptive => adapt(buffer, DrainState { charge, ..state }, found.at),
    }
}

/// Whether datagrams with this charge, of which the first was read `age` ago, may be held over `step`.
pub fn may_hold(buffer: u64, step: Step, charge: u64, age: u64) -> bool {
    matches!(step, Step::Nap(nap) if charge < buffer / HOLD_DIVISOR && age + nap < LONGEST_HOLD)
}

fn adapt(buffer: u64, mut state: DrainState, now: u64) -> (DrainState, Step) {
    let longest = buffer.clamp(LONGEST_NAP[0], LONGEST_NAP[1]);
    let first = longest / FIRST_NAP_DIVISOR;
    let span = state.emptied_at.map(|then| now.saturating_sub(then));
    if state.charge == 0 && span.is_none_or(|span| span >= state.patience * longest) {
        return (DrainState::default(), Step::Wait);
    }
    // Naps shrink at once and grow by steps, since a lull may be the gap before a burst.
    let longer = span.map_or(first, |_| 2 * state.nap.max(SHORTEST_NAP / 2));
    let fill = span.unwrap_or(first).saturating_mul(buffer / FILL_DIVISOR);
    let time_to_fill = fill.checked_div(state.charge).unwrap_or(u64::MAX);
    state.nap = time_to_fill.min(longer).min(longest);
    if state.charge > 0 {
        state.patience = match state.charge {
            // In a smaller buffer, a burst that meets a nap may not fit.
            BUSY_CHARGE.. if buffer >= longest => IDLE_AFTER_BUSY,
            _ => IDLE_AFTER,
        };
        (state.emptied_at, state.charge) = (Some(now), 0);
    }
    match state.nap {
        ..SHORTEST_NAP => (state, Step::Wait),
        nap => (state, Step::Nap(nap)),
    }
}

#[cfg(test)]
mod tests {
    use super::{
        DATAGRAM_OVERHEAD, DrainState, MILLISECOND, Mode, ReadResult, Step, may_hold, next,
    };

    /// What a stock Linux kernel grants.
    const BUFFER: u64 = 2 * 212_992;

    #[derive(Debug, Default)]
    struct Outcome {
        /// Wake-ups that a sender paid for.
        woken: u64,
        naps: u64,
        dropped: u64,
        longest_delay: u64,
    }

    /// Runs a receiver in virtual time. Naps overshoot and wake-ups lag, as they do on Linux.
    fn simulate(mode: Mode, bytes: u64, arrivals: impl Iterator<Item = u64>) -> Outcome {
        simulate_with(BUFFER, mode, bytes, arrivals)
    }

    fn simulate_with(
        buffer: u64,
        mode: Mode,
        bytes: u64,
        arrivals: impl Iterator<Item = u64>,
    ) -> Outcome {
        let (mut arrivals, mut queue) = (arrivals.peekable(), Vec::new());
        let (mut now, mut state, mut outcome) = (0, DrainState::default(), Outcome::default());
        let each = bytes + DATAGRAM_OVERHEAD;
        loop {
            while let Some(at) = arrivals.next_if(|&at| at <= now) {
                match queue.len() as u64 * each < buffer {
                    true => queue.push(at),
                    false => outcome.dropped += 1,
                }
            }
            let count = queue.len().min(32);
            for at in queue.drain(..count) {
                outcome.longest_delay = outcome.longest_delay.max(now - at);
            }
            let (charge, more, at) = (count as u64 * each, count == 32, now);
            now += 500 + count as u64 * (300 + bytes / 8);
            let step;
            (state, step) = next(mode, buffer, state, ReadResult { charge, more, at });
            match (step, arrivals.peek()) {
                (Step::Nap(time), _) => {
                    outcome.naps += 1;
                    now += time + 55_000;
                }
                _ if !queue.is_empty() => {}
                (_, None) => return outcome,
                (Step::Wait | Step::BlockingRead, Some(&at)) if at > now => {
                    outcome.woken += 1;
                    now = at + 10_000;
                }
                _ => {}
            }
        }
    }

    fn every(gap: u64, count: u64) -> impl Iterator<Item = u64> {
        (1..=count).map(move |n| n * gap)
    }

    #[test]
    fn steady_senders_wake_an_adaptive_receiver_once_and_a_waiting_one_every_time() {
        for gap in [20_000, 50_000, 100_000, 900_000] {
            let adaptive = simulate(Mode::Adaptive, 200, every(gap, 5000));
            assert_eq!((adaptive.woken, adaptive.dropped), (1, 0), "{gap}");
            assert!(adaptive.longest_delay < MILLISECOND * 6 / 5, "{adaptive:?}");
            for mode in [Mode::OnOff, Mode::Blocking] {
                assert_eq!(simulate(mode, 200, every(gap, 5000)).woken, 5000);
            }
        }
        assert_eq!(simulate(Mode::Spin, 200, every(20_000, 500)).woken, 0);
    }

    #[test]
    fn naps_shorten_so_that_fast_traffic_fits_a_stock_buffer() {
        for (bytes, gap) in [
            (65_000, 30_000),
            (65_000, 200_000),
            (1400, 3000),
            (200, 1500),
        ] {
            let outcome = simulate(Mode::Adaptive, bytes, every(gap, 20_000));
            assert_eq!(outcome.dropped, 0, "{bytes} bytes every {gap} ns");
        }
    }

    #[test]
    fn a_large_buffer_takes_few_long_naps_and_a_burst_in_the_middle_of_one() {
        let steady = every(1_600_000, 1000);
        let burst = every(80_000, 5000).map(|at| at + 1600 * MILLISECOND);
        let outcome = simulate_with(8 << 20, Mode::Adaptive, 65_000, steady.chain(burst));
        assert_eq!((outcome.woken, outcome.dropped), (1, 0));
        assert!(outcome.naps < 600, "{outcome:?}");
    }

    #[test]
    fn a_sender_that_fills_a_datagram_in_a_few_naps_wakes_the_receiver_once() {
        let outcome = simulate_with(
            8 << 20,
            Mode::Adaptive,
            65_000,
            every(40 * MILLISECOND, 100),
        );
        assert_eq!((outcome.woken, outcome.dropped), (1, 0));
    }

    #[test]
    fn datagrams_are_held_only_over_a_nap_and_within_bounds() {
        let (buffer, nap) = (8 << 20, Step::Nap(8 * MILLISECOND));
        assert!(may_hold(buffer, nap, 65_000, 50 * MILLISECOND));
        assert!(!may_hold(buffer, nap, 65_000, 245 * MILLISECOND));
        assert!(!may_hold(buffer, nap, 1 << 20, 0) && !may_hold(BUFFER, nap, 65_000, 0));
        for step in [Step::Read, Step::Wait, Step::BlockingRead] {
            assert!(!may_hold(buffer, step, 100, 0));
        }
    }

    #[test]
    fn a_lone_datagram_costs_a_few_naps_and_silence_costs_none() {
        let outcome = simulate(Mode::Adaptive, 80, every(1000 * MILLISECOND, 100));
        assert_eq!(outcome.woken, 100);
        assert!(outcome.naps <= 400, "{outcome:?}");
    }
}
