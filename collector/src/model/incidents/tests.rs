use cmdstat_protocol::State;

use super::{Backend, IncidentTracker, Incidents, MAX_EPISODES, MAX_SPELLS, SECOND};
use crate::model::blocking::tests::backend;

fn idle_for(pid: u32, seconds: u64) -> Backend {
    let mut idle = backend(pid, &[]);
    (idle.state, idle.transaction_ns) = (State::IdleInTransaction, Some(seconds * SECOND));
    idle
}

fn waiting_for(pid: u32, blocker: u32, seconds: u64) -> Backend {
    let mut waiter = backend(pid, &[blocker]);
    (waiter.state, waiter.lasting, waiter.fingerprint) = (State::Active, true, pid.into());
    (waiter.running_ns, waiter.waiting_ns) = (seconds * SECOND, seconds * SECOND);
    waiter
}

#[test]
fn an_episode_has_its_root_and_each_wait_once() {
    let (mut tracker, mut incidents) = (IncidentTracker::default(), Incidents::default());
    for second in 0..12 {
        let mut backends = vec![idle_for(1, 50 + second), idle_for(2, 70 + second)];
        backends.extend(
            (3..=8)
                .contains(&second)
                .then(|| waiting_for(3, 1, second - 2)),
        );
        backends.extend(
            (6..=8)
                .contains(&second)
                .then(|| waiting_for(4, 3, second - 4)),
        );
        let is_news = tracker.observe(&mut incidents, &backends, (100 + second) * SECOND);
        assert_eq!(
            is_news,
            second == 0 || (3..=9).contains(&second),
            "{second}"
        );
    }
    let [episode] = &incidents.episodes[..] else {
        panic!("{incidents:?}");
    };
    assert_eq!(
        (episode.since_ns, episode.until_ns),
        (102 * SECOND, 108 * SECOND)
    );
    assert_eq!(
        (episode.blocker.pid, episode.blocker.transaction_ns),
        (1, Some(58 * SECOND))
    );
    assert_eq!(
        (episode.blocked, episode.blocked_ns, episode.ongoing),
        (2, 10 * SECOND, false)
    );
    let victims = episode
        .victims
        .iter()
        .map(|victim| (victim.pids[0], victim.direct, victim.blocked_ns / SECOND));
    assert_eq!(Vec::from_iter(victims), [(3, true, 6), (4, false, 4)]);
    let spells = incidents
        .spells
        .iter()
        .map(|spell| (spell.backend.pid, spell.since_ns / SECOND, spell.ongoing));
    assert_eq!(
        Vec::from_iter(spells),
        [
            (2, 99, true),
            (1, 99, true),
            (3, 102, false),
            (4, 104, false)
        ]
    );
}

#[test]
fn an_episode_follows_its_blocker_through_one_transaction() {
    let holder = |state, command: &str, seconds| {
        let mut holder = idle_for(1, seconds);
        (holder.state, holder.command) = (state, command.into());
        holder.lasting = command == "SELECT pg_sleep(?)";
        holder
    };
    let (active, idle) = (State::Active, State::IdleInTransaction);
    let looks = [
        (holder(active, "SELECT pg_sleep(?)", 1), 1),
        (holder(idle, "SELECT count(*)", 2), 2),
        (holder(active, "COMMIT", 3), 3),
        // The end of the wait is reported later than that of the transaction.
        (holder(idle, "BEGIN", 0), 4),
        (holder(idle, "UPDATE", 1), 1),
        (holder(idle, "DELETE", 1), 1),
    ];
    let (mut tracker, mut incidents) = (IncidentTracker::default(), Incidents::default());
    for ((holder, waited), second) in looks.into_iter().zip(100..) {
        tracker.observe(
            &mut incidents,
            &[holder, waiting_for(2, 1, waited)],
            second * SECOND,
        );
    }
    let told = incidents.episodes.iter().map(|episode| {
        let blocker = &episode.blocker;
        (
            blocker.state,
            &*blocker.command,
            blocker.transaction_ns,
            episode.ongoing,
        )
    });
    let expected = [
        (idle, "SELECT count(*)", Some(3 * SECOND), false),
        (idle, "UPDATE", Some(SECOND), false),
        (idle, "DELETE", Some(SECOND), true),
    ];
    assert_eq!(Vec::from_iter(told), expected);
}

#[test]
fn a_storm_stays_within_bounds_keeps_its_worst_episode_and_counts_the_rest() {
    let (mut tracker, mut incidents) = (IncidentTracker::default(), Incidents::default());
    for round in 0..100 {
        let pair = |pid: u32| {
            [
                idle_for(pid, 1),
                waiting_for(pid + 1, pid, if pid == 40 { 9 } else { 1 }),
            ]
        };
        let backends = Vec::from_iter((0..10).flat_map(|number| pair(2 + round * 20 + 2 * number)));
        tracker.observe(&mut incidents, &backends, u64::from(100 + round) * SECOND);
    }
    assert_eq!(
        (incidents.episodes.len(), incidents.spells.len()),
        (MAX_EPISODES, MAX_SPELLS)
    );
    assert!(
        incidents
            .episodes
            .iter()
            .any(|episode| episode.blocker.pid == 40)
    );
    assert_eq!(tracker.dropped as usize, 3000 - MAX_EPISODES - MAX_SPELLS);
}
