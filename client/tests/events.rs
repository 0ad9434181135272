//! What an event carries, however it was made.

mod support;

use std::future::{Future, pending};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, Mutex};
use std::task::{Context, Waker};
use std::thread;
use std::time::{Duration, Instant, SystemTime};

use cmdstat_client::{Backend, Client, Dialect, Event, Labels, Prepared, Stats, Syntax, Timer};
use support::{MS, SeenEvent, Spy, event};

/// The events that `work` reports.
fn reported(labels: Labels, work: impl FnOnce(&Backend)) -> Vec<SeenEvent> {
    let mut spy = Spy::new();
    work(&spy.threadless().backend(labels));
    spy.read().assert_ledger_balances();
    spy.events
}

fn end_of(event: &SeenEvent) -> SystemTime {
    let nanos = event.header.base_ns as i64 + event.record.end_us * 1000;
    SystemTime::UNIX_EPOCH + Duration::from_nanos(nanos as u64)
}

#[test]
fn a_timed_command_has_its_duration_end_and_outcome() {
    let (began, began_wall) = (Instant::now(), SystemTime::now());
    let events = reported(Labels::new(), |backend| {
        let timer = backend.start("SELECT 1");
        thread::sleep(20 * MS);
        timer.finish(7);
        backend.start("SELECT x").fail("42703");
    });
    let [done, failed] = &events[..] else {
        panic!("{events:?}")
    };
    assert_eq!(
        (&done.text[..], done.record.rows, &done.error),
        (&b"SELECT 1"[..], 7, &None)
    );
    assert!((20 * MS..began.elapsed()).contains(&Duration::from_nanos(done.record.duration_ns)));
    assert!((began_wall + 19 * MS..SystemTime::now() + MS).contains(&end_of(done)));
    assert_eq!(failed.error.as_deref(), Some("42703"));
}

#[test]
fn a_recorded_event_arrives_with_every_field() {
    let syntax = Syntax::from(Dialect::Mysql).with_backslash_escapes(false);
    let labels = Labels::new()
        .service("s")
        .database("d")
        .user("u")
        .application("a");
    let ended = SystemTime::UNIX_EPOCH + Duration::from_secs(1_000_000_000);
    let events = reported(labels.pid(42).dialect(syntax), |backend| {
        let event = Event::new("SELECT ?", Duration::from_secs(7200)).rows(u64::MAX);
        let event = event
            .error("1205")
            .counters(&[("reads", 3), ("writes", u64::MAX)]);
        backend.record(
            event
                .ended_at(ended)
                .nested(true)
                .query_id(9)
                .parameters("1 = 'x'"),
        );
    });
    let [seen] = &events[..] else {
        panic!("{events:?}")
    };
    assert_eq!(seen.text, b"SELECT ?1 = 'x'");
    assert_eq!(seen.record.parameters_at, Some(8));
    assert_eq!(
        (seen.record.duration_ns, seen.record.rows),
        (7_200_000_000_000, u64::MAX)
    );
    assert_eq!((seen.record.nested, seen.record.query_id), (true, Some(9)));
    assert_eq!(seen.error.as_deref(), Some("1205"));
    assert_eq!(
        seen.counters,
        [("reads".into(), 3), ("writes".into(), u64::MAX)]
    );
    assert_eq!(
        (&seen.labels, seen.pid, seen.syntax),
        (&["s", "d", "u", "a"].map(String::from), 42, syntax)
    );
    assert!((ended - MS..ended + MS).contains(&end_of(seen)));
}

#[test]
fn labels_codes_and_counters_are_cut_between_characters() {
    let long = "€".repeat(100);
    let events = reported(Labels::new().user(&long), |backend| {
        backend.record(event("x").error(&long).counters(&[(long.as_str(), 1); 20]));
    });
    assert_eq!(events[0].labels[2], "€".repeat(128 / 3));
    assert_eq!(events[0].error, Some("€".repeat(64 / 3)));
    assert_eq!(events[0].counters, vec![("€".repeat(48 / 3), 1); 16]);
}

#[test]
fn a_repeated_text_travels_once_in_each_datagram() {
    let mut spy = Spy::new();
    let client = spy.threadless();
    let backend = client.backend(Labels::new());
    let (prepared, plain) = (Prepared::new("p".repeat(500)), "q".repeat(500));
    for _ in 0..2 {
        for _ in 0..10 {
            backend.start(&prepared).finish(1);
            backend.start(&plain).finish(1);
        }
        client.flush();
    }
    assert_eq!(
        spy.read().texts(),
        [["p", "q"]; 20]
            .concat()
            .iter()
            .map(|text| text.repeat(500))
            .collect::<Vec<_>>()
    );
    assert!(spy.largest() < 2000, "{}", spy.largest());
}

#[test]
fn texts_that_differ_in_any_one_byte_stay_apart() {
    let texts: Vec<_> = (0..100)
        .map(|at| format!("{}b{}", "a".repeat(at), "a".repeat(99 - at)))
        .collect();
    let events = reported(Labels::new(), |backend| {
        texts.iter().for_each(|text| backend.record(event(text)));
    });
    assert!(
        events
            .iter()
            .map(|event| &event.text[..])
            .eq(texts.iter().map(String::as_bytes))
    );
}

#[test]
fn a_command_ended_by_a_panic_counts_as_failed() {
    let events = reported(Labels::new(), |backend| {
        let _ = catch_unwind(AssertUnwindSafe(|| {
            let _timer = backend.start("SELECT 1");
            panic!("in the middle of a command");
        }));
    });
    assert_eq!(events[0].error.as_deref(), Some("panic"));
}

async fn query(backend: &Backend, answer: impl Future<Output = u64>) {
    let timer = backend.start("SELECT 1");
    timer.finish(answer.await);
}

fn poll(future: std::pin::Pin<&mut impl Future>) -> bool {
    future
        .poll(&mut Context::from_waker(Waker::noop()))
        .is_ready()
}

#[test]
fn a_cancelled_future_counts_as_failed() {
    let events = reported(Labels::new(), |backend| {
        assert!(!poll(std::pin::pin!(query(backend, pending()))));
    });
    assert_eq!(events[0].error.as_deref(), Some("abandoned"));
}

#[test]
fn a_command_can_start_on_one_thread_and_finish_on_another() {
    fn shareable<T: Send + Sync>() {}
    shareable::<(Client, Backend, Prepared, Timer<'_>, Event<'_>, Labels)>();

    let events = reported(Labels::new(), |backend| {
        let mut answers = [std::task::Poll::Pending, std::task::Poll::Ready(5)].into_iter();
        let answer = std::future::poll_fn(move |_| answers.next().unwrap());
        let mut future = Box::pin(query(backend, answer));
        assert!(!poll(future.as_mut()));
        thread::scope(|scope| drop(scope.spawn(move || assert!(poll(future.as_mut())))));
    });
    assert_eq!(
        (events.len(), events[0].record.rows, &events[0].error),
        (1, 5, &None)
    );
}

#[test]
fn many_threads_lose_and_repeat_nothing() {
    const EACH: u64 = 10_000;
    let spy = Spy::new();
    let client = spy.builder().max_datagram(1400).build().unwrap();
    let (spy, shared) = (Mutex::new(spy), Arc::new(client.backend(Labels::new())));
    thread::scope(|scope| {
        for number in 0..8 {
            let own = Arc::new(client.backend(Labels::new().user(number.to_string())));
            let (backend, spy) = ([&own, &shared][number as usize % 2].clone(), &spy);
            scope.spawn(move || {
                for rows in number * EACH..(number + 1) * EACH {
                    backend.start(&format!("SELECT {}", rows % 7)).finish(rows);
                    if rows % 100 == 0 {
                        spy.lock().unwrap().read();
                    }
                }
            });
        }
    });
    client.close();

    let mut spy = spy.into_inner().unwrap();
    spy.read().assert_ledger_balances();
    spy.events.sort_by_key(|event| event.record.rows);
    assert!(
        spy.events
            .iter()
            .map(|event| event.record.rows)
            .eq(0..8 * EACH)
    );
    assert!(
        spy.texts()
            .into_iter()
            .eq((0..8 * EACH).map(|rows| format!("SELECT {}", rows % 7)))
    );
    assert_eq!((client.stats().sent, client.stats().dropped), (8 * EACH, 0));
}

#[test]
fn a_disabled_client_takes_everything_and_keeps_nothing() {
    let client = Client::disabled();
    client.backend(Labels::new()).start("SELECT 1").finish(1);
    client.count_dropped(1);
    client.close();
    assert_eq!(client.stats(), Stats::default());
}

#[test]
fn an_in_memory_client_hands_each_event_over_once() {
    let (client, recorder) = Client::in_memory();
    let labels = Labels::new().service("shop");
    let backend = client.backend(labels.clone());
    backend.record(
        event("SELECT 1")
            .rows(2)
            .counters(&[("reads", 3)])
            .cut(true),
    );
    drop(backend.start("SELECT 2"));

    let [first, second] = &recorder.take()[..] else {
        panic!()
    };
    assert_eq!(
        (&*first.command, first.duration, first.rows),
        ("SELECT 1", MS, 2)
    );
    assert_eq!(
        (&first.labels, &first.counters[..]),
        (&labels, &[("reads".into(), 3)][..])
    );
    assert_eq!((first.cut, second.cut), (true, false));
    assert_eq!(second.error.as_deref(), Some("abandoned"));
    assert_eq!((recorder.take().len(), client.stats().events), (0, 2));
}
