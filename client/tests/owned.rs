//! Owned timers, pools of backends, and the guard that closes a client.

mod support;

use std::collections::HashSet;
use std::sync::Arc;
use std::thread;

use cmdstat_client::{Client, Labels, Prepared, State};
use support::{MS, Spy, event, in_child, owned};

#[test]
fn an_owned_timer_outlives_its_text_its_backend_and_its_thread() {
    let mut spy = Spy::new();
    let client = spy.client();
    let timer = {
        let backend = Arc::new(client.backend(Labels::new().service("shop")));
        let (text, route) = (String::from("LOCK TABLE t"), String::from("/cart"));
        backend.start_owned(&text, &[("route", &route)])
    };
    timer.set_wait("Lock:relation");
    spy.wait_until(|spy| {
        spy.shows(State::Active) && spy.samples.iter().any(|(wait, _)| wait == "Lock:relation")
    });
    assert_eq!(spy.activity[0].text, "LOCK TABLE t");
    assert_eq!(spy.samples[0].1.tags, owned(&[("route", "/cart")]));

    thread::spawn(|| timer.finish(3)).join().unwrap();
    spy.wait_until(|spy| spy.activity.last().unwrap().record.closed && !spy.events.is_empty());
    let seen = &spy.events[0];
    assert_eq!(spy.texts(), ["LOCK TABLE t"]);
    assert_eq!((seen.record.rows, &*seen.labels[0]), (3, "shop"));
    assert_eq!(seen.tags, owned(&[("route", "/cart")]));
}

#[test]
fn each_way_to_end_an_owned_timer_counts_once_or_not_at_all() {
    let (client, recorder) = Client::in_memory();
    let pool = client.backend_pool(Labels::new().database("main"));
    let long = "x".repeat(100_000);
    pool.start(&Prepared::new("finished")).finish(2);
    pool.start(&long).fail("57014");
    drop(pool.start("dropped"));
    pool.start("discarded").stop_with(|_, _| {});
    let counters = [("reads", 7)];
    (pool.start("counted")).stop_with(|backend, event| backend.record(event.counters(&counters)));
    pool.record(event("recorded"));

    let events = recorder.take();
    let ends = events
        .iter()
        .map(|end| (&*end.command, end.error.as_deref()));
    let expected = [
        ("finished", None),
        (&*long, Some("57014")),
        ("dropped", Some("abandoned")),
        ("counted", None),
        ("recorded", None),
    ];
    assert!(ends.eq(expected));
    assert_eq!((events[0].rows, events[3].counters[0].1), (2, 7));
    assert_eq!(events[0].labels, Labels::new().database("main"));
}

#[test]
fn a_running_command_takes_a_new_text_and_new_tags_and_keeps_its_time() {
    let mut spy = Spy::new();
    let client = spy.client();
    let mut timer = client.backend_pool(Labels::new()).start("GET /cart/7");
    spy.wait_until(|spy| spy.shows(State::Active));
    let ran = spy.activity[0].record.running_ns;
    timer.set_tags(&[("route", "/cart/{id}")]);
    timer.set_command("GET /cart/{id}");
    let tags = owned(&[("route", "/cart/{id}")]);
    spy.wait_until(|spy| {
        spy.activity.last().unwrap().text == "GET /cart/{id}"
            && spy.samples.iter().any(|(_, sample)| sample.tags == tags)
    });
    assert!(spy.activity.last().unwrap().record.running_ns > ran);
    timer.finish(0);
    client.flush();
    assert_eq!(spy.read().texts(), ["GET /cart/{id}"]);
    assert_eq!(spy.events[0].tags, tags);
    assert!(spy.events[0].record.duration_ns > ran);
}

/// The commands that the collector would show now.
fn shown(spy: &Spy) -> HashSet<&str> {
    let mut backends = HashSet::new();
    let latest =
        (spy.activity.iter().rev()).filter(|report| backends.insert(report.record.backend));
    let open = latest.filter(|report| !report.record.closed);
    open.map(|report| &*report.text).collect()
}

#[test]
fn a_pool_shows_each_running_command_and_no_idle_backend() {
    let mut spy = Spy::new();
    let client = spy.client();
    let pool = client.backend_pool(Labels::new());
    let [first, second, third] = ["a", "b", "c"].map(|text| pool.start(text));
    spy.wait_until(|spy| shown(spy) == ["a", "b", "c"].into());
    second.finish(0);
    spy.wait_until(|spy| shown(spy) == ["a", "c"].into());
    let fourth = pool.start("d");
    spy.wait_until(|spy| shown(spy) == ["a", "c", "d"].into());
    drop((first, third, fourth));
    spy.wait_until(|spy| shown(spy).is_empty());

    let records = || spy.activity.iter().map(|report| report.record);
    assert!(records().all(|record| record.closed || record.state == State::Active));
    let backends: HashSet<_> = records().map(|record| record.backend).collect();
    assert_eq!(backends.len(), 3);
}

#[test]
fn commands_beyond_a_pools_size_are_counted() {
    let (client, recorder) = Client::in_memory();
    let pool = client.backend_pool(Labels::new());
    for round in 1..=2 {
        let timers: Vec<_> = (0..1030).map(|_| pool.start("SELECT 1")).collect();
        timers.into_iter().for_each(|timer| timer.finish(1));
        assert_eq!((recorder.take().len(), pool.overflow()), (1030, 6 * round));
    }
}

#[test]
fn threads_that_share_a_pool_give_every_backend_back() {
    let spy = Spy::new();
    let client = spy.builder().sample_period(MS).build().unwrap();
    let pool = client.backend_pool(Labels::new());
    thread::scope(|scope| {
        for _ in 0..4 {
            scope.spawn(|| (0..20_000).for_each(|_| pool.start("SELECT 1").finish(1)));
        }
    });
    assert_eq!(client.stats().events, 80_000);
    let _all: Vec<_> = (0..1024).map(|_| pool.start("SELECT 1")).collect();
    assert_eq!(pool.overflow(), 0);
}

#[test]
fn a_forked_child_uses_the_pool_and_leaves_its_parents_commands_alone() {
    let mut spy = Spy::new();
    let client = spy.threadless();
    let pool = client.backend_pool(Labels::new());
    let mut timer = Some(pool.start("parent"));
    let child = || {
        let _guard = client.close_on_drop();
        drop(timer.take());
        pool.start("child").finish(1);
    };
    assert_eq!(in_child(child), 0);
    timer.unwrap().finish(1);
    client.flush();
    assert_eq!(spy.read().texts(), ["child", "parent"]);
}

#[test]
fn a_guard_closes_a_client_that_is_never_dropped() {
    let mut spy = Spy::new();
    let client: &Client = Box::leak(Box::new(spy.threadless()));
    let backend = client.backend(Labels::new());
    let guard = client.close_on_drop();
    backend.record(event("before"));
    drop(guard);
    assert_eq!(spy.read().texts(), ["before"]);
    backend.record(event("after"));
    assert_eq!(client.stats().dropped, 1);
}
