//! What a client tells the activity view.

mod support;

use std::collections::HashSet;
use std::thread;
use std::time::Duration;

use cmdstat_client::{Activity, Client, Labels, Prepared, State};
use support::{MS, Spy};

/// Lets a threadless client look at its backends once more.
fn round(client: &Client, spy: &mut Spy) {
    thread::sleep(client.tick());
    client.tick();
    spy.read();
}

#[test]
fn a_backend_is_followed_from_stuck_to_idle_to_closed() {
    let mut spy = Spy::new();
    let client = spy.client();
    let backend = client.backend(Labels::new());
    let timer = backend.start("LOCK TABLE t");
    backend.set_wait("Lock:relation");
    spy.wait_until(|spy| {
        (spy.activity.last()).is_some_and(|report| report.record.running_ns > 500_000_000)
    });
    let stuck = spy.activity.last().unwrap();
    assert_eq!(
        (stuck.record.state, &*stuck.text, &*stuck.wait),
        (State::Active, "LOCK TABLE t", "Lock:relation")
    );
    let (id, version) = (stuck.record.backend, stuck.record.version);

    timer.finish(0);
    spy.wait_until(|spy| spy.shows(State::Idle));
    let idle = spy.activity.last().unwrap();
    assert_eq!(
        (idle.record.backend, &*idle.text, &*idle.wait),
        (id, "", "")
    );
    assert!(idle.record.version > version);

    drop(backend);
    spy.wait_until(|spy| spy.activity.last().unwrap().record.closed);
}

#[test]
fn an_open_transaction_shows_its_age_and_last_command() {
    let mut spy = Spy::new();
    let client = spy.threadless();
    let backend = client.backend(Labels::new());
    backend.set_in_transaction(true);
    backend
        .start(&Prepared::new("UPDATE t SET x = 1"))
        .finish(1);
    thread::sleep(50 * MS);
    spy.tick_until(&client, |spy| spy.shows(State::IdleInTransaction));
    assert_eq!(spy.activity[0].text, "UPDATE t SET x = 1");
    assert!(spy.activity[0].record.transaction_ns >= Some(50_000_000));

    backend.set_in_transaction(false);
    spy.tick_until(&client, |spy| spy.shows(State::Idle));
    assert_eq!(spy.activity.last().unwrap().record.transaction_ns, None);
}

#[test]
fn short_commands_cause_no_change_of_activity() {
    let mut spy = Spy::new();
    let client = spy.threadless();
    let backend = client.backend(Labels::new());
    spy.tick_until(&client, |spy| spy.shows(State::Idle));
    (0..100).for_each(|_| backend.start("SELECT 1").finish(1));
    round(&client, &mut spy);
    assert_eq!(spy.events.len(), 100);
    assert!(spy.activity.iter().all(|report| report.record.version == 1));
}

#[test]
fn an_unchanged_backend_is_reported_again_for_a_restarted_collector() {
    let mut spy = Spy::new();
    let client = spy.client();
    let _backend = client.backend(Labels::new());
    spy.wait_until(|spy| spy.activity.len() >= 2);
    assert_eq!(spy.activity[0].record, spy.activity[1].record);
}

#[test]
fn unlisted_and_fleeting_backends_are_never_reported() {
    let mut spy = Spy::new();
    let client = spy.threadless();
    let relay = client.backend(Labels::new().unlisted());
    let _running = relay.start("SELECT 1");
    client.backend(Labels::new()).start("SELECT 2").finish(1);
    round(&client, &mut spy);
    assert_eq!((spy.events.len(), spy.activity.len()), (1, 0));
}

#[test]
fn of_overlapping_commands_the_first_is_shown_and_all_are_counted() {
    let mut spy = Spy::new();
    let client = spy.threadless();
    let backend = client.backend(Labels::new());
    let outer = backend.start("outer");
    backend.start("inner").finish(1);
    spy.tick_until(&client, |spy| spy.shows(State::Active));
    assert_eq!(spy.activity[0].text, "outer");
    outer.finish(1);
    client.flush();
    assert_eq!(spy.read().texts(), ["inner", "outer"]);
}

#[test]
fn a_host_can_set_the_whole_state_and_a_long_text_is_marked_cut() {
    for (limit, shown) in [(65_000, 8100..8193), (1400, 1100..1400)] {
        let mut spy = Spy::new();
        let client = spy.builder().max_datagram(limit).build().unwrap();
        let (backend, text) = (client.backend(Labels::new()), "€".repeat(30_000));
        let activity = Activity::new(State::Active)
            .command(&text)
            .waiting_for("IO");
        let hour = Duration::from_secs(3600);
        backend.set_activity(activity.running_for(hour).in_transaction_for(2 * hour));
        spy.wait_until(|spy| spy.shows(State::Active));
        let seen = spy.activity.last().unwrap();
        assert!(seen.cut && shown.contains(&seen.text.len()) && spy.largest() <= limit);
        let hours = |nanos| nanos / hour.as_nanos() as u64;
        assert_eq!(
            (
                hours(seen.record.running_ns),
                seen.record.transaction_ns.map(hours)
            ),
            (1, Some(2))
        );
        assert_eq!(seen.wait, "IO");
    }
}

#[test]
fn ten_thousand_backends_share_one_sender_and_a_few_datagrams() {
    let mut spy = Spy::new();
    let client = spy
        .builder()
        .threadless()
        .max_datagram(65_000)
        .build()
        .unwrap();
    let backends: Vec<_> = (0..10_000)
        .map(|_| client.backend(Labels::new().service("shop")))
        .collect();
    for backends in backends.chunks(1000) {
        backends
            .iter()
            .for_each(|backend| backend.start("SELECT 1").finish(1));
        spy.read();
    }
    spy.tick_until(&client, |spy| spy.activity.len() >= 10_000);
    let listed: HashSet<_> = spy
        .activity
        .iter()
        .map(|report| report.record.backend)
        .collect();
    assert_eq!(
        (listed.len(), spy.events.len(), spy.senders().len()),
        (10_000, 10_000, 1)
    );
    assert!(spy.wire.len() <= 20, "{} datagrams", spy.wire.len());
}

#[test]
fn a_running_command_is_reported_and_sampled_whole_in_small_datagrams() {
    for len in [2000, 65_535] {
        let mut spy = Spy::new();
        let builder = spy.builder().threadless().max_datagram(1400);
        let client = builder.build().unwrap();
        let (backend, text) = (client.backend(Labels::new()), "x".repeat(len));
        let _running = backend.start(&text);
        spy.tick_until(&client, |spy| {
            spy.shows(State::Active) && !spy.samples.is_empty()
        });
        let (report, sample) = (&spy.activity[0], &spy.samples[0].1);
        assert!(report.text == text && sample.text == text.as_bytes());
        assert!(!report.cut && !sample.cut && spy.largest() <= 1400);
    }
}

#[test]
fn a_wait_shows_how_long_it_has_lasted() {
    let mut spy = Spy::new();
    let client = spy.threadless();
    let backend = client.backend(Labels::new());
    let _running = backend.start("LOCK TABLE t");
    backend.set_wait("IO");
    thread::sleep(50 * MS);
    backend.set_wait("Lock");
    thread::sleep(50 * MS);
    backend.set_wait("Lock");
    spy.tick_until(&client, |spy| spy.shows(State::Active));
    let report = spy.activity[0].record;
    let waiting = report.details.waiting_ns;
    assert!((50_000_000..=report.running_ns - 50_000_000).contains(&waiting));
}

#[test]
fn a_host_can_report_blockers_and_an_idle_blockers_last_command() {
    let mut spy = Spy::new();
    let client = spy.threadless();
    let backend = client.backend(Labels::new());
    let (pids, hour) = (Vec::from_iter(0..40), Duration::from_secs(3600));
    let blocked = Activity::new(State::Active)
        .waiting_for("Lock")
        .waiting(hour);
    backend.set_activity(blocked.blocked_by(&pids).kind("worker").client("::1"));
    spy.tick_until(&client, |spy| spy.shows(State::Active));
    let seen = &spy.activity[0];
    assert_eq!(
        (&*seen.kind, &*seen.client, &*seen.blocked_by),
        ("worker", "::1", &pids[..32])
    );
    assert!(seen.record.details.waiting_ns >= hour.as_nanos() as u64 && !seen.record.aborted);

    backend.set_activity(Activity::new(State::IdleInTransaction).aborted(true));
    spy.tick_until(&client, |spy| spy.shows(State::IdleInTransaction));
    let seen = spy.activity.last().unwrap();
    assert!(seen.record.aborted && seen.kind.is_empty() && seen.blocked_by.is_empty());

    for last in ["", "SELECT pg_advisory_lock(1)", ""] {
        backend.set_activity(Activity::new(State::Idle).command(last));
        spy.tick_until(&client, |spy| {
            spy.shows(State::Idle) && spy.activity.last().unwrap().text == last
        });
    }
    assert!(!spy.activity.last().unwrap().record.aborted);
}
