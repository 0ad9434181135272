use cmdstat_protocol::datagram::Header;
use cmdstat_protocol::snapshot::SenderState;
use proptest::collection::vec;
use proptest::prelude::{Just, Strategy, any};
use proptest::test_runner::{Config, RngSeed, TestRunner};

use super::{Ledger, Refusal, Time};
use crate::sys::clock::{Now, SECOND};

const MAX_SENDERS: usize = 1024;
/// When the statistics begin.
const SINCE: u64 = 1_000_000 * SECOND;

fn at(seconds: u64) -> Time {
    let (wall, monotonic) = (SINCE + seconds * SECOND, seconds * SECOND);
    Time {
        now: Now { wall, monotonic },
        awake: monotonic,
    }
}

fn ledger(keyed: bool) -> Ledger {
    Ledger::resume(Default::default(), SINCE, keyed, MAX_SENDERS)
}

/// Of a sender that puts ten events in each datagram.
fn header(sender: u32, sequence: u64) -> Header {
    Header {
        sender: u128::from(sender).to_le_bytes(),
        sequence,
        started_ns: SINCE,
        sent_ns: SINCE + sequence,
        events: 10 * (sequence + 1),
        ..Header::default()
    }
}

fn hear(ledger: &mut Ledger, header: Header, seconds: u64) -> Result<(), Refusal> {
    ledger.admit(&header, (10, 0), at(seconds)).map(drop)
}

fn counted_and_lost(ledger: &Ledger) -> (u64, u64) {
    let total = ledger.view().total;
    (total.counted, total.lost())
}

#[test]
fn any_loss_duplication_and_order_balances_to_the_event() {
    // For each datagram: its events, those dropped before it, and how often it arrives.
    let arrivals = vec((0..50_u64, 0..3_u64, 0..3_usize), 1..200).prop_flat_map(|datagrams| {
        let (mut last, mut arrivals) = (header(1, 0), Vec::new());
        last.events = 0;
        for (events, dropped, copies) in datagrams {
            (last.events, last.dropped) = (last.events + events + dropped, last.dropped + dropped);
            arrivals.extend(vec![(last, events); copies]);
            last.sequence += 1;
        }
        (Just(arrivals).prop_shuffle(), any::<u8>())
    });
    let config = Config {
        rng_seed: RngSeed::Fixed(5477),
        failure_persistence: None,
        ..Config::default()
    };
    let outcome = TestRunner::new(config).run(&arrivals, |(arrivals, restart_at)| {
        let (mut ledger, mut heard) = (ledger(false), std::collections::BTreeMap::new());
        for (n, (header, events)) in arrivals.into_iter().enumerate() {
            if n == usize::from(restart_at) {
                ledger = Ledger::resume(ledger.view(), SINCE, false, MAX_SENDERS);
            }
            let is_new = heard.insert(header.sequence, (header, events)).is_none();
            assert_eq!(ledger.admit(&header, (events, 0), at(1)).is_ok(), is_new);
            let (latest, total) = (heard.last_key_value().unwrap().1.0, ledger.view().total);
            assert_eq!(
                (total.sent, total.dropped_by_client),
                (latest.events, latest.dropped)
            );
            assert_eq!(
                total.counted,
                heard.values().map(|counts| counts.1).sum::<u64>()
            );
        }
        Ok(())
    });
    outcome.unwrap();
}

#[test]
fn a_datagram_later_than_the_window_stays_lost() {
    let mut ledger = ledger(false);
    hear(&mut ledger, header(1, 0), 1).unwrap();
    hear(&mut ledger, header(1, 2000), 1).unwrap();
    assert_eq!(hear(&mut ledger, header(1, 976), 1), Err(Refusal::Stale));
    assert_eq!(hear(&mut ledger, header(1, 977), 1), Ok(()));
    // It has the place in the window that datagram 0 had.
    assert_eq!(hear(&mut ledger, header(1, 1024), 1), Ok(()));
    assert_eq!(counted_and_lost(&ledger), (40, 19_970));
}

#[test]
fn what_was_sent_before_the_statistics_began_is_not_lost() {
    let older = |sequence| Header {
        started_ns: SINCE - 1,
        ..header(1, sequence)
    };
    let mut ledger = ledger(false);
    hear(&mut ledger, older(500), 1).unwrap();
    assert_eq!(counted_and_lost(&ledger), (10, 0));
    hear(&mut ledger, older(498), 1).unwrap();
    assert_eq!(counted_and_lost(&ledger), (20, 10));
}

#[test]
fn a_reset_zeroes_the_accounts_and_still_refuses_replays() {
    let mut ledger = ledger(true);
    hear(&mut ledger, header(1, 0), 1).unwrap();
    hear(&mut ledger, header(1, 2), 1).unwrap();
    ledger.reset(at(1));
    assert_eq!(hear(&mut ledger, header(1, 2), 2), Err(Refusal::Duplicate));
    assert_eq!(hear(&mut ledger, header(1, 1), 2), Err(Refusal::Stale));
    assert_eq!(counted_and_lost(&ledger), (0, 0));
    hear(&mut ledger, header(1, 4), 2).unwrap();
    assert_eq!(counted_and_lost(&ledger), (10, 10));
}

#[test]
fn an_event_that_waits_for_its_text_is_lost_only_in_a_crash() {
    let mut ledger = ledger(false);
    ledger.admit(&header(1, 0), (10, 2), at(1)).unwrap();
    ledger.settle(&header(1, 0).sender, 1);
    assert_eq!(counted_and_lost(&ledger), (9, 0));
    assert_eq!(
        counted_and_lost(&Ledger::resume(ledger.view(), SINCE, false, MAX_SENDERS)),
        (9, 1)
    );
}

#[test]
fn a_silent_sender_vanishes_until_it_is_heard_and_a_heartbeat_is_no_change() {
    let mut ledger = ledger(false);
    hear(&mut ledger, header(1, 0), 1).unwrap();
    ledger.sweep(at(14));
    let view = ledger.take_change().unwrap();
    assert_eq!(
        (view.vanished, view.senders[0].state),
        (1, SenderState::Vanished)
    );
    for (sequence, changes) in [(1, true), (2, false)] {
        ledger
            .admit(
                &Header {
                    sequence,
                    ..header(1, 0)
                },
                (0, 0),
                at(15),
            )
            .unwrap();
        assert_eq!(ledger.take_change().is_some(), changes);
    }
    assert_eq!(ledger.view().vanished, 0);
}

#[test]
fn a_flood_of_invented_senders_is_bounded_keeps_the_total_and_spares_real_ones() {
    let mut ledger = ledger(false);
    hear(&mut ledger, header(0, 0), 1).unwrap();
    hear(&mut ledger, header(0, 1), 1).unwrap();
    let invented = 3 * MAX_SENDERS as u32;
    (1..=invented).for_each(|sender| hear(&mut ledger, header(sender, 0), 2).unwrap());
    assert!(ledger.view().senders.len() <= MAX_SENDERS && ledger.evicted > 0);
    hear(&mut ledger, header(0, 3), 3).unwrap();
    assert_eq!(
        counted_and_lost(&ledger),
        (10 * u64::from(invented) + 30, 10)
    );
}

#[test]
fn with_a_key_a_forgotten_sender_cannot_be_replayed() {
    let mut ledger = ledger(true);
    let goodbye = Header {
        goodbye: true,
        ..header(0, 0)
    };
    hear(&mut ledger, goodbye, 1).unwrap();
    for sender in 1..=MAX_SENDERS as u32 {
        let sent_ns = SINCE + u64::from(sender);
        hear(
            &mut ledger,
            Header {
                sent_ns,
                ..header(sender, 0)
            },
            2,
        )
        .unwrap();
    }
    assert!(!ledger.accounts.contains_key(&goodbye.sender));
    let mut restarted = Ledger::resume(ledger.view(), SINCE, true, MAX_SENDERS);
    assert_eq!(hear(&mut restarted, goodbye, 3), Err(Refusal::Stale));
    assert_eq!(hear(&mut restarted, goodbye, 301), Err(Refusal::Behind));
}

#[test]
fn what_a_sender_out_of_touch_lost_before_a_reset_is_not_lost_after_it() {
    let restarted = |ledger: &Ledger| Ledger::resume(ledger.view(), SINCE, false, MAX_SENDERS);
    let mut silent = ledger(false);
    hear(&mut silent, header(1, 0), 1).unwrap();
    let just_restarted = restarted(&silent);
    silent.sweep(at(20));
    for (mut ledger, seconds) in [(silent, 20), (just_restarted, 1)] {
        ledger.reset(at(seconds));
        let mut ledger = restarted(&ledger);
        hear(&mut ledger, header(2, 0), 21).unwrap();
        ledger.sweep(at(40));
        hear(&mut ledger, header(1, 100), 41).unwrap();
        assert_eq!(
            (counted_and_lost(&ledger), ledger.view().vanished),
            ((20, 0), 1)
        );
    }
}

/// The only datagram of a sender that comes and goes at `ms` by its own clock.
fn short_lived(sender: u32, ms: u64) -> Header {
    let sent_ns = SINCE + ms * 1_000_000;
    Header {
        started_ns: sent_ns,
        sent_ns,
        goodbye: true,
        ..header(sender, 0)
    }
}

#[test]
fn wrong_clocks_never_cost_a_correct_sender_and_no_replay_counts() {
    // A new sender each millisecond: far more than the ledger and its tombstones hold.
    for (offsets_ms, expected) in [
        ([120_000, 0, 280_000], Refusal::CrowdedAhead),
        ([-120_000, 0, 0], Refusal::Predated),
    ] {
        let (mut ledger, mut counted, mut refused) = (ledger(true), Vec::new(), 0);
        for sender in 0..90_000 {
            let (ms, offset) = (200_000 + u64::from(sender), offsets_ms[sender as usize % 3]);
            let header = short_lived(sender, ms.strict_add_signed(offset));
            match hear(&mut ledger, header, ms / 1000) {
                Ok(()) => counted.push(header),
                Err(why) => {
                    assert_eq!((why, offset != 0, sender > 20_000), (expected, true, true));
                    refused += 1;
                }
            }
        }
        let view = ledger.view();
        assert!(refused > 0 && view.tombstones.len() <= 28_672);
        let mut restarted = Ledger::resume(view, SINCE, true, MAX_SENDERS);
        for seconds in [290, 500, 700] {
            restarted.sweep(at(seconds));
            assert!(
                counted
                    .iter()
                    .all(|&replay| hear(&mut restarted, replay, seconds).is_err())
            );
            let newcomer = short_lived(seconds as u32 * 1000, seconds * 1000);
            assert_eq!(hear(&mut restarted, newcomer, seconds), Ok(()));
        }
    }
}

#[test]
fn an_evicted_sender_with_a_fast_clock_neither_hides_loss_nor_invents_it() {
    for keyed in [true, false] {
        let mut ledger = ledger(keyed);
        let fast = |sequence| Header {
            sequence,
            events: 10 * (sequence + 1),
            ..short_lived(0, 121_000)
        };
        hear(&mut ledger, fast(0), 1).unwrap();
        for sender in 1..=MAX_SENDERS as u32 {
            hear(&mut ledger, short_lived(sender, 2000), 2).unwrap();
        }
        hear(&mut ledger, fast(1), 3).unwrap();
        assert_eq!(hear(&mut ledger, fast(0), 3), Err(Refusal::Stale));
        assert_eq!(counted_and_lost(&ledger).1, 0);
        let first_was_lost = Header {
            sequence: 1,
            events: 20,
            ..short_lived(5000, 3000)
        };
        hear(&mut ledger, first_was_lost, 3).unwrap();
        assert_eq!(counted_and_lost(&ledger).1, 10);
    }
}

#[test]
fn a_collector_whose_clock_was_set_back_says_so() {
    let mut ledger = ledger(true);
    hear(&mut ledger, short_lived(0, 1_000_000), 1000).unwrap();
    ledger.sweep(at(1700));
    assert_eq!(
        hear(&mut ledger, short_lived(1, 900_000), 900),
        Err(Refusal::ClockSetBack)
    );
}
