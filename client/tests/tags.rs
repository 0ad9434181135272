//! An event's tags and its plan reach the collector, however its text travels.

mod support;

use cmdstat_client::{Client, Labels, Plan, Prepared};
use cmdstat_protocol::datagram::Digest;
use support::{Spy, event, owned};

#[test]
fn each_set_of_tags_is_written_once_and_no_event_gets_anothers() {
    let mut spy = Spy::new();
    let client = spy.threadless();
    let backend = client.backend(Labels::new());
    let mut sets = vec![
        vec![("route", "ab")],
        vec![("job", "ab")],
        vec![("route", "ab"), ("job", "")],
        vec![("route", "")],
        vec![("route", "b"), ("job", "a")],
    ];
    let routes: Vec<_> = (0..10)
        .map(|number| format!("/orders/{number}/items"))
        .collect();
    sets.extend(routes.iter().map(|route| vec![("route", &**route)]));
    sets.push(Vec::new());
    let sent = || sets.iter().cycle().take(10 * sets.len());
    sent().for_each(|tags| backend.record(event("SELECT 1").tags(tags)));
    client.flush();
    let seen = spy.read().events.iter().map(|seen| seen.tags.clone());
    assert!(seen.eq(sent().map(|tags| owned(tags))));
    assert_eq!((spy.wire.len(), spy.tag_records), (1, sets.len() - 1));
}

#[test]
fn tags_that_differ_in_any_one_byte_stay_apart() {
    let mut spy = Spy::new();
    let client = spy.threadless();
    let backend = client.backend(Labels::new());
    let mut sent = Vec::new();
    for len in 1..=40 {
        let plain = "a".repeat(len);
        for at in 0..len {
            let mut other = plain.clone();
            other.replace_range(at..=at, "b");
            // Keys are not hashed, so only the comparison tells those apart.
            let keys = [&plain, &other].map(|key| (&key[..len.min(32)], "value"));
            for tag in keys.into_iter().chain([("key", &*plain), ("key", &*other)]) {
                backend.record(event("SELECT 1").tags(&[tag]));
                sent.push(owned(&[tag]));
            }
            client.flush();
            spy.read();
        }
    }
    assert!(spy.events.iter().map(|seen| &seen.tags).eq(&sent));
}

#[test]
fn endless_values_stay_exact_and_within_the_datagram_limit() {
    for limit in [512, 65_000] {
        let mut spy = Spy::new();
        let builder = spy.builder().threadless().max_datagram(limit);
        let client = builder.build().unwrap();
        let backend = client.backend(Labels::new());
        let route = |number: usize| format!("/{}", number % 1500);
        for number in 0..5000 {
            backend.record(event("SELECT 1").tags(&[("route", &route(number))]));
            spy.read();
        }
        client.flush();
        let seen = spy.read().events.iter().map(|seen| seen.tags[0].1.clone());
        assert!(seen.eq((0..5000).map(route)) && spy.largest() <= limit);
    }
}

#[test]
fn tags_are_cut_to_their_limits() {
    let mut spy = Spy::new();
    let client = spy.threadless();
    let (backend, long) = (client.backend(Labels::new()), "€".repeat(100));
    let tags = [(&*long, &*long); 9];
    backend.record(event("SELECT 1").tags(&tags));
    backend.start_tagged("SELECT 1", &tags).finish(1);
    client.flush();
    for seen in &spy.read().events {
        assert_eq!(seen.tags, owned(&[(&long[..30], &long[..198]); 8]));
    }
    assert_eq!((spy.events.len(), spy.tag_records), (2, 1));
}

#[test]
fn tags_and_plan_travel_with_every_kind_of_event() {
    let (tags, plan) = (
        [("route", "/cart"), ("job", "mail")],
        Plan::new("Seq Scan on t"),
    );
    let mut spy = Spy::new();
    let builder = spy.builder().threadless().max_datagram(1400);
    let client = builder.build().unwrap();
    let backend = client.backend(Labels::new());
    let mut sent = 0;
    for len in [10, 100, 5000, 66_000].into_iter().chain(1100..1300) {
        let text = "x".repeat(len);
        let prepared = Prepared::new(&text);
        let kinds = [
            event(&text),
            event(&text).cut(true),
            event(&text).parameters("$1 = '7'"),
            event(&text)
                .error("57014")
                .counters(&[("reads", 1)])
                .query_id(1),
            event(&text).rows(u64::MAX),
            event(&text).parameters("$1 = '8'"),
            backend.start(&prepared).stop(),
        ];
        for kind in kinds {
            backend.record(kind.tags(&tags).plan(&plan));
            sent += 1;
            let is_whole = |spy: &Spy| {
                let last = spy.events.last().unwrap();
                last.record.transfer.is_none() || spy.whole(last).is_some()
            };
            client.try_flush();
            spy.tick_until(&client, |spy| spy.events.len() == sent && is_whole(spy));
        }
    }
    let id = Digest::of(b"Seq Scan on t").plan_id();
    for seen in &spy.events {
        assert_eq!((&seen.tags, seen.record.plan), (&owned(&tags), Some(id)));
    }
    assert!(
        spy.events
            .iter()
            .any(|seen| seen.referenced && !seen.parameters.is_empty())
    );
    assert!(spy.events.iter().any(|seen| seen.record.transfer.is_some()));
    assert!(spy.largest() <= 1400);
}

#[test]
fn the_outline_of_a_plan_that_ran_once_is_defined_in_three_datagrams() {
    let mut spy = Spy::new();
    let client = spy.threadless();
    let backend = client.backend(Labels::new());
    backend.record(event("SELECT 1").plan(&Plan::new("Result")));
    backend.record(event("SELECT 1").plan(&Plan::new("")));
    client.close();
    let outlines = spy.read().outlines.iter();
    let mut sequences = Vec::from_iter(outlines.map(|(header, _)| header.sequence));
    sequences.dedup();
    assert_eq!((sequences.len(), &*spy.outlines[0].1), (3, &b"Result"[..]));
    assert_eq!(sequences[0], spy.events[0].header.sequence);
    assert_eq!(spy.events[1].record.plan, None);
}

#[test]
fn an_outline_in_use_is_defined_again_but_not_with_each_use() {
    let mut spy = Spy::new();
    let client = spy.threadless();
    let (backend, plan) = (client.backend(Labels::new()), Plan::new("Result"));
    spy.wait_until(|spy| {
        backend.record(event("SELECT 1").plan(&plan));
        client.flush();
        spy.outlines.len() >= 4
    });
    assert!(spy.events.len() > 20);
}

#[test]
fn a_long_outline_is_cut_at_the_end_of_a_line() {
    let mut spy = Spy::new();
    let builder = spy.builder().threadless().max_datagram(1400);
    let client = builder.build().unwrap();
    let outline = "  Seq Scan on t\n".repeat(2000);
    let backend = client.backend(Labels::new());
    backend.record(event("SELECT 1").plan(&Plan::new(&outline)));
    client.flush();
    let kept = &outline.as_bytes()[..(16 << 10) - 1];
    assert_eq!(spy.read().outlines[0].1, kept);
    assert_eq!(spy.events[0].record.plan, Some(Digest::of(kept).plan_id()));
}

#[test]
fn a_recorder_shows_tags_and_plan_and_no_samples() {
    let (client, recorder) = Client::in_memory();
    let (backend, tags) = (client.backend(Labels::new()), [("route", "/cart")]);
    drop(backend.start_tagged("SELECT 1", &tags));
    backend.record(event("SELECT 1").plan(&Plan::new("Result")));
    backend.record_sample(event("SELECT 1"), "IO");
    let recorded = recorder.take().into_iter();
    assert_eq!(
        Vec::from_iter(recorded.map(|event| (event.tags, event.plan))),
        [(owned(&tags), None), (Vec::new(), Some("Result".into()))]
    );
}
