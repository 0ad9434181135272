//! Texts of every length, and the size of datagrams.

mod support;

use std::time::Instant;

use cmdstat_client::{Client, Key, Labels, Prepared};
use cmdstat_protocol::datagram::MAX_TEXT;
use support::{MS, Spy, event};

/// No two stretches of it are alike, so a chunk in the wrong place shows.
fn text_of(len: usize) -> Vec<u8> {
    let mix = |at: usize| (at as u64).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 56;
    (len..2 * len).map(|at| mix(at) as u8).collect()
}

/// Drives the client until the last event is whole, and returns its text.
fn delivered(spy: &mut Spy, client: &Client) -> Vec<u8> {
    let last = |spy: &Spy| spy.whole(spy.events.last()?);
    spy.tick_until(client, |spy| last(spy).is_some());
    last(spy).unwrap()
}

fn sealed_client(spy: &mut Spy, limit: usize) -> Client {
    spy.keys = vec![Key::from_bytes([1; 32])];
    let builder = spy.builder().threadless().key(spy.keys[0].clone());
    builder.max_datagram(limit).build().unwrap()
}

#[test]
fn every_length_around_a_boundary_arrives_whole_within_the_datagram_limit() {
    let around_chunks = || (0..3000).chain(32_760..32_776);
    let cases: [(_, Vec<_>); 4] = [
        (512, around_chunks().collect()),
        (1400, around_chunks().collect()),
        (65_000, (64_780..64_920).chain(65_530..65_540).collect()),
        (65_507, (65_300..65_420).collect()),
    ];
    for (limit, lengths) in cases {
        let mut spy = Spy::new();
        let client = sealed_client(&mut spy, limit);
        let backend = client.backend(Labels::new().service("shop"));
        for len in lengths {
            let text = text_of(len);
            // So that it meets batches of every fullness.
            backend.record(event(&text[..len % 300]));
            backend.record(event(&text));
            client.flush();
            spy.read();
            let whole = spy.whole(spy.events.last().unwrap());
            assert!(whole == Some(text), "{len} bytes in datagrams of {limit}");
        }
        assert!(
            (limit - 50..=limit).contains(&spy.largest()),
            "{}",
            spy.largest()
        );
        spy.assert_ledger_balances();
    }
}

#[test]
fn the_longest_labels_and_code_with_eight_long_counters_keep_within_an_mtu() {
    let mut spy = Spy::new();
    let client = sealed_client(&mut spy, 1400);
    let long = "x".repeat(200);
    let labels = Labels::new()
        .service(&long)
        .database(&long)
        .user(&long)
        .application(&long);
    let backend = client.backend(labels);
    let names: Vec<_> = (0..8).map(|number| format!("{number}{long}")).collect();
    let counters: Vec<_> = names.iter().map(|name| (&**name, 1)).collect();
    backend.set_wait(&long);
    let _running = backend.start(&long);
    for len in (0..3000).step_by(7) {
        let text = text_of(len);
        let event = event(&text).error(&long).counters(&counters).rows(u64::MAX);
        backend.record(event.query_id(1).parameters("$1 = 2"));
        client.flush();
        assert!(delivered(&mut spy, &client) == [&text[..], b"$1 = 2"].concat());
        assert_eq!(
            spy.events.last().unwrap().record.parameters_at,
            Some(len as u32)
        );
    }
    spy.tick_until(&client, |spy| !spy.activity.is_empty());
    assert!(spy.largest() <= 1400, "{}", spy.largest());
}

#[test]
fn counters_that_no_datagram_of_the_limit_could_hold_are_not_lost() {
    let mut spy = Spy::new();
    let client = sealed_client(&mut spy, 512);
    let names: Vec<_> = (0..16).map(|number| format!("{number:48}")).collect();
    let counters: Vec<_> = names.iter().map(|name| (&**name, 1)).collect();
    let text = text_of(5000);
    client
        .backend(Labels::new())
        .record(event(&text).counters(&counters));
    assert!(delivered(&mut spy, &client) == text);
    assert_eq!(spy.events[0].counters.len(), 16);
}

#[test]
fn the_longest_text_is_paced_after_its_event_and_arrives_whole() {
    for limit in [1400, 65_000] {
        let mut spy = Spy::new();
        let client = spy
            .builder()
            .threadless()
            .max_datagram(limit)
            .build()
            .unwrap();
        let (text, began) = (text_of(MAX_TEXT), Instant::now());
        client.backend(Labels::new()).record(event(&text));
        assert!(client.tick() <= MS);
        assert!(spy.read().events[0].text.starts_with(&text[..1000]));
        assert!(spy.wire.concat().len() < 32 << 10);

        assert!(delivered(&mut spy, &client) == text);
        assert!(began.elapsed() > 600 * MS, "faster than 24 MiB a second");
        assert_eq!(
            (client.stats().incomplete, spy.largest() <= limit),
            (0, true)
        );
    }
}

#[test]
fn short_events_do_not_wait_behind_a_long_text() {
    let mut spy = Spy::new();
    let client = spy.threadless();
    let backend = client.backend(Labels::new());
    backend.record(event(&text_of(1 << 20)));
    backend.record(event("SELECT 1"));
    client.tick();
    assert_eq!(spy.read().events[1].text, b"SELECT 1");
    assert_eq!(spy.whole(&spy.events[0]), None);
}

#[test]
fn the_clients_thread_and_closing_both_finish_a_delivery() {
    let (mut spy, text) = (Spy::new(), text_of(100_000));
    let client = spy.client();
    client
        .backend(Labels::new())
        .start(&Prepared::new(&text))
        .finish(1);
    assert!(delivered(&mut spy, &Client::disabled()) == text);

    let mut spy = Spy::new();
    spy.threadless().backend(Labels::new()).record(event(&text));
    spy.read();
    assert!(spy.whole(&spy.events[0]) == Some(text));
    assert!(spy.headers.last().unwrap().goodbye);
}

#[test]
fn a_text_over_the_limit_or_cut_by_its_host_is_counted_and_marked() {
    let mut spy = Spy::new();
    let client = spy.threadless();
    let backend = client.backend(Labels::new());
    backend.record(event(&"€".repeat(MAX_TEXT / 3 + 1)).rows(3));
    for cut in [false, true, false] {
        backend.record(event("SELECT 1").cut(cut));
    }
    backend.record(event(&"x".repeat(100_000)).cut(true));
    client.flush();

    let marks: Vec<_> = (spy.read().events.iter())
        .map(|event| (event.cut, event.record.transfer))
        .collect();
    assert_eq!(
        marks,
        [true, false, true, false, true].map(|cut| (cut, None))
    );
    assert_eq!(
        (&spy.texts()[0], spy.events[0].record.rows),
        (&"€".repeat(341), 3)
    );
    assert_eq!(client.stats().incomplete, 3);
}

#[test]
fn a_full_queue_cuts_the_next_text_and_takes_more_once_it_has_emptied() {
    let mut spy = Spy::new();
    let client = spy
        .builder()
        .threadless()
        .chunk_rate(1 << 30)
        .build()
        .unwrap();
    let (backend, text) = (client.backend(Labels::new()), vec![b'x'; MAX_TEXT]);
    (0..5).for_each(|_| backend.record(event(&text)));
    // At this rate the socket overflows, but the events come first.
    client.flush();
    let chunked: Vec<_> = (spy.read().events.iter())
        .map(|event| (event.cut, event.record.transfer.is_some()))
        .collect();
    assert_eq!(
        chunked,
        [true, true, true, true, false].map(|chunked| (true, chunked))
    );

    backend.record(event(&text));
    assert_eq!((client.stats().events, client.stats().incomplete), (6, 1));
}
