//! A text that repeats is named by its digest, and defined often enough to survive loss.

mod support;

use cmdstat_client::{Backend, Client, Key, Labels, Prepared};
use support::{Spy, event};

fn text(number: usize, len: usize) -> String {
    format!("SELECT {number:0width$}", width = len - 7)
}

/// Reports a text in datagrams of its own until it has been defined three times.
fn establish(client: &Client, backend: &Backend, text: &str) {
    for _ in 0..6 {
        backend.record(event(text));
        client.flush();
    }
}

#[test]
fn a_text_that_repeats_is_defined_three_times_before_a_reference_travels_alone() {
    for (limit, len) in [
        (65_000, 32),
        (65_000, 65_535),
        (1400, 900),
        (1400, 3200),
        (512, 9000),
    ] {
        let mut spy = Spy::new();
        let client = spy
            .builder()
            .threadless()
            .max_datagram(limit)
            .build()
            .unwrap();
        let (backend, text) = (client.backend(Labels::new()), text(1, len));
        let prepared = Prepared::new(&text);
        for round in 0..10 {
            backend.start(&text).finish(1);
            client.flush();
            spy.read();
            backend.start(&prepared).finish(1);
            client.flush();
            let alone = spy.read().wire.last().unwrap().len() < 140;
            assert!(
                round < 3 || alone && spy.definitions.len() >= 3,
                "{len} bytes in {limit}"
            );
        }
        assert!(
            spy.events
                .iter()
                .all(|seen| spy.whole(seen).unwrap() == text.as_bytes())
        );
        assert!(spy.largest() <= limit);
        spy.assert_ledger_balances();
    }
}

#[test]
fn a_text_that_fits_no_datagram_is_named_from_its_second_use() {
    let mut spy = Spy::new();
    let builder = spy.builder().threadless().max_datagram(1400);
    let client = builder.build().unwrap();
    let backend = client.backend(Labels::new());
    for (len, second_is_named) in [(3000, true), (30_000, true), (900, false)] {
        let named = [(); 2].map(|()| {
            backend.record(event(&text(1, len)));
            client.flush();
            spy.read().events.last().unwrap().referenced
        });
        assert_eq!(named, [false, second_is_named], "{len} bytes");
    }
}

#[test]
fn a_text_that_is_short_or_cut_or_never_repeats_travels_whole() {
    let mut spy = Spy::new();
    let client = spy.threadless();
    let backend = client.backend(Labels::new());
    for number in 0..1000 {
        backend.record(event(&text(number, 500)));
        backend.record(event(&text(0, 31)));
        backend.record(event(&text(0, 100)).cut(true));
        client.flush();
        spy.read();
    }
    assert!(spy.definitions.is_empty() && spy.wire.iter().all(|datagram| datagram[4] == 1));

    // The client has nearly stopped looking for repeats by now, but still finds one.
    for _ in 0..30 {
        backend.record(event(&text(0, 200)));
        client.flush();
    }
    assert!(spy.read().events.last().unwrap().referenced);
}

#[test]
fn parameters_travel_beside_a_reference_unless_they_fill_a_datagram() {
    let mut spy = Spy::new();
    let client = spy
        .builder()
        .threadless()
        .max_datagram(1400)
        .build()
        .unwrap();
    let (backend, text) = (client.backend(Labels::new()), text(1, 2000));
    establish(&client, &backend, &text);
    for len in 1100..1400 {
        let parameters = "p".repeat(len);
        backend.record(event(&text).parameters(&parameters));
        client.flush();
        let seen = spy.read().events.len() - 1;
        let seen = &spy.events[seen];
        let all = [spy.whole(seen).unwrap(), seen.parameters.clone()].concat();
        assert_eq!(all, [text.as_bytes(), parameters.as_bytes()].concat());
        assert_eq!(
            seen.record.parameters_at,
            (!seen.referenced).then_some(2000)
        );
        assert!(seen.referenced || len > 1200);
    }
    assert!(spy.largest() <= 1400);
}

#[test]
fn a_statement_is_named_without_the_comment_that_has_its_trace_context() {
    for (limit, len, comment_len) in [(65_000, 40, 80), (1400, 3000, 900), (512, 100, 900)] {
        let mut spy = Spy::new();
        let builder = spy.builder().threadless().max_datagram(limit);
        let client = builder.build().unwrap();
        let (backend, statement) = (client.backend(Labels::new()), text(1, len));
        let traced = |number: usize| {
            let route = "r".repeat(comment_len - 80 + 1);
            format!("{statement}/*route='{route}',traceparent='{number:055}'*/")
        };
        // The bare statement must never be taken for one with a comment, nor the reverse.
        let texts = Vec::from_iter((0..20).map(|number| match number % 3 {
            1 => statement.clone(),
            _ => traced(number),
        }));
        for pair in texts.chunks(2) {
            pair.iter().for_each(|text| backend.record(event(text)));
            client.flush();
            spy.read();
        }
        let seen = spy.events.iter().map(|seen| spy.whole(seen).unwrap());
        assert!(seen.eq(texts.iter().map(String::as_bytes)));
        let named = spy.events[6..].iter().filter(|seen| seen.referenced);
        assert_eq!(named.count(), if comment_len < limit { 14 } else { 5 });
        assert!(
            spy.definitions
                .iter()
                .all(|(_, text)| *text == statement.as_bytes())
        );
        assert!(spy.largest() <= limit);
        spy.assert_ledger_balances();
    }
}

#[test]
fn a_traced_statement_that_repeats_only_within_a_batch_or_fails_travels_whole() {
    let mut spy = Spy::new();
    let client = spy.threadless();
    let backend = client.backend(Labels::new());
    let traced = |id, run: usize| format!("{}/*traceparent='{run:055}'*/", text(id, 100));
    for batch in 0..10 {
        (0..5).for_each(|run| backend.record(event(&traced(batch, run))));
        backend.record(event(&traced(99, batch)).error("42601"));
        client.flush();
    }
    assert_eq!((spy.read().events.len(), spy.definitions.len()), (60, 0));
}

/// How many datagrams after the last event hold a definition.
fn definitions_after_last_use(spy: &Spy) -> usize {
    let last = spy
        .events
        .last()
        .map_or(u64::MAX, |seen| seen.header.sequence);
    let mut later = Vec::from_iter(spy.definitions.iter().map(|(header, _)| header.sequence));
    later.dedup();
    later.iter().filter(|&&sequence| sequence > last).count()
}

#[test]
fn a_text_is_defined_again_after_its_last_use_and_at_the_end_of_a_client() {
    type End = fn(&mut Spy, Client);
    let ends: [(bool, End); 4] = [
        (true, |spy, _client| {
            spy.wait_until(|spy| definitions_after_last_use(spy) == 3)
        }),
        (true, |spy, client| {
            drop(client);
            spy.wait_until(|spy| spy.headers.last().unwrap().goodbye);
        }),
        (false, |_, client| client.close()),
        (false, |_, client| drop(client)),
    ];
    for (has_thread, end) in ends {
        let mut spy = Spy::new();
        let client = if has_thread {
            spy.client()
        } else {
            spy.threadless()
        };
        let (backend, text) = (client.backend(Labels::new()), text(1, 300));
        establish(&client, &backend, &text);
        (0..100).for_each(|_| backend.record(event(&text)));
        drop(backend);
        client.flush();
        end(spy.read(), client);
        assert_eq!(definitions_after_last_use(spy.read()), 3);
        let (last_use, last) = (
            spy.events.last().unwrap().header,
            spy.definitions.last().unwrap().0,
        );
        assert!(last.sent_ns - last_use.sent_ns < 10_000_000_000);
    }
}

#[test]
fn a_text_in_use_is_defined_again_and_again() {
    let mut spy = Spy::new();
    let client = spy.threadless();
    let (backend, text) = (client.backend(Labels::new()), text(1, 300));
    establish(&client, &backend, &text);
    let before = spy.read().definitions.len();
    spy.wait_until(|spy| {
        backend.record(event(&text));
        client.flush();
        spy.definitions.len() > before
    });
    assert!(spy.events.len() > 100, "it was not defined with each use");
}

#[cfg(target_os = "linux")]
mod trains {
    use super::support::{filter_system_calls, in_child};
    use super::{Key, Labels, Spy, event, text};

    /// Sends 3,000 events in datagrams of 1,400 bytes while `call` fails with `error`.
    fn send_while_refused(call: libc::c_long, error: i32, key: Option<Key>) -> Spy {
        let mut spy = Spy::new();
        let mut builder = spy.builder().threadless().max_datagram(1400);
        if let Some(key) = key {
            spy.keys.push(key.clone());
            builder = builder.key(key);
        }
        let child = || {
            let client = builder.build().unwrap();
            let refusal = libc::SECCOMP_RET_ERRNO | error as u32;
            filter_system_calls(&[call], refusal, libc::SECCOMP_RET_ALLOW);
            let backend = client.backend(Labels::new().unlisted());
            (0..3000).for_each(|number| backend.record(event(&text(number % 7, 60))));
            client.flush();
            assert_eq!((client.stats().sent, client.stats().dropped), (3000, 0));
            std::mem::forget((client, backend));
        };
        assert_eq!(in_child(child), 0);
        assert!(
            spy.read()
                .texts()
                .into_iter()
                .eq((0..3000).map(|number| text(number % 7, 60)))
        );
        assert!(spy.largest() <= 1400 && spy.wire.len() > 46);
        spy.assert_ledger_balances();
        spy
    }

    #[test]
    fn small_datagrams_leave_together_and_arrive_apart_sealed_or_not() {
        for key in [None, Some(Key::from_bytes([3; 32]))] {
            // A datagram that leaves alone takes this call.
            send_while_refused(libc::SYS_sendto, libc::EPERM, key);
        }
    }

    #[test]
    fn after_an_error_that_may_pass_datagrams_still_wait_for_each_other() {
        let spy = send_while_refused(libc::SYS_sendmsg, libc::ENOBUFS, None);
        assert!(spy.wire[46..].iter().any(|datagram| datagram.len() == 1400));
    }

    #[test]
    fn where_segments_are_refused_datagrams_leave_singly_and_unpadded() {
        let refusals = [
            (libc::SYS_sendmsg, libc::EIO),
            (libc::SYS_getsockopt, libc::ENOPROTOOPT),
        ];
        for (call, error) in refusals {
            let spy = send_while_refused(call, error, None);
            assert!(spy.wire[46..].iter().all(|datagram| datagram.len() < 1400));
        }
    }
}
