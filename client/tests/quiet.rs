//! The thread of a quiet process sleeps, and still misses nothing.
#![cfg(target_os = "linux")]

mod support;

use std::{fs, thread};

use cmdstat_client::{Backend, Client, Labels, State};
use support::{MS, Spy, event, in_child};

/// How often the client's thread has gone to sleep. The process must have only one client.
fn ticker_sleeps() -> u64 {
    let threads = fs::read_dir("/proc/self/task").unwrap();
    let mut statuses =
        threads.map(|task| fs::read_to_string(task.unwrap().path().join("status")).unwrap());
    let ticker = statuses
        .find(|status| status.starts_with("Name:\tcmdstat\n"))
        .unwrap();
    let count = ticker.split_once("\nvoluntary_ctxt_switches:").unwrap().1;
    count.split_whitespace().next().unwrap().parse().unwrap()
}

/// Runs `test` in a process of its own, once that has reported its one backend as idle.
fn when_quiet(test: impl FnOnce(&mut Spy, &Client, Backend)) {
    let child = || {
        let mut spy = Spy::new();
        let client = spy.client();
        let backend = client.backend(Labels::new());
        spy.wait_until(|spy| spy.shows(State::Idle));
        test(&mut spy, &client, backend);
    };
    assert_eq!(in_child(child), 0);
}

#[test]
fn an_idle_process_wakes_only_for_its_heartbeat() {
    when_quiet(|spy, _, _backend| {
        let before = ticker_sleeps();
        spy.wait_until(|spy| spy.activity.len() == 3);
        assert!(ticker_sleeps() - before <= 5);
    });
}

#[test]
fn a_lone_command_leaves_at_once_and_wakes_no_thread() {
    when_quiet(|spy, _, backend| {
        let (before, mut at_once) = (ticker_sleeps(), 0);
        for sent in 1..=8 {
            // Longer than a tick, which is what makes the process quiet.
            thread::sleep(300 * MS);
            backend.start("SELECT 1").finish(1);
            at_once += usize::from(spy.read().events.len() == sent);
        }
        // A heartbeat may have come just before one of them.
        assert!(at_once >= 5 && ticker_sleeps() - before <= 5, "{at_once}");
    });
}

#[test]
fn no_change_waits_for_the_heartbeat() {
    when_quiet(|spy, client, backend| {
        let mut last_ns = spy.headers[0].sent_ns;
        let mut comes_soon = |arrived: &dyn Fn(&Spy) -> bool| {
            spy.wait_until(arrived);
            let sent_ns = spy.headers.last().unwrap().sent_ns;
            assert!(sent_ns - std::mem::replace(&mut last_ns, sent_ns) < 3_000_000_000);
        };
        let last = |spy: &Spy| spy.activity.last().unwrap().record;
        let stuck = backend.start("SELECT pg_sleep(1000)");
        comes_soon(&|spy| spy.shows(State::Active));
        stuck.finish(0);
        comes_soon(&|spy| spy.shows(State::Idle));
        (0..2).for_each(|_| backend.record(event("SELECT 1")));
        comes_soon(&|spy| spy.events.len() == 3);
        backend.set_in_transaction(true);
        comes_soon(&|spy| spy.shows(State::IdleInTransaction));
        backend.set_wait("IO");
        comes_soon(&|spy| spy.activity.last().unwrap().wait == "IO");
        drop(backend);
        comes_soon(&|spy| last(spy).closed);
        let _second = client.backend(Labels::new());
        comes_soon(&|spy| !last(spy).closed);
        client.count_dropped(1);
        comes_soon(&|spy| spy.headers.last().unwrap().dropped == 1);
    });
}

#[test]
#[allow(unsafe_code)]
fn a_timer_that_took_the_alarms_descriptor_is_left_alone_and_the_ticker_goes_on() {
    when_quiet(|spy, _, backend| {
        let is_timer = |fd: &i32| {
            fs::read_link(format!("/proc/self/fd/{fd}"))
                .is_ok_and(|link| link.ends_with("anon_inode:[timerfd]"))
        };
        let alarm = (0..1024).find(is_timer).unwrap();
        // SAFETY: the calls take no pointer, and replace a descriptor as a daemon would.
        let replaced = unsafe { libc::dup2(libc::timerfd_create(libc::CLOCK_MONOTONIC, 0), alarm) };
        assert_eq!(replaced, alarm);
        let _stuck = backend.start("SELECT pg_sleep(1000)");
        spy.wait_until(|spy| spy.shows(State::Active));
        let setting = fs::read_to_string(format!("/proc/self/fdinfo/{alarm}")).unwrap();
        assert!(setting.contains("it_interval: (0, 0)"), "{setting}");
    });
}
