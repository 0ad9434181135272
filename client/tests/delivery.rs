//! When batches leave, where they go, and what is counted when they cannot.

mod support;

use std::net::UdpSocket;
use std::thread;

use cmdstat_client::{Client, Error, Key, Labels};
use support::{MS, Spy, event, refusing_port};

fn send_one(client: &Client, text: &str) {
    client.backend(Labels::new()).record(event(text));
    client.flush();
}

#[test]
fn a_batch_leaves_when_it_is_full_and_not_before() {
    let mut spy = Spy::new();
    let client = spy.threadless();
    let backend = client.backend(Labels::new());
    let mut recorded = 0;
    while spy.read().events.is_empty() {
        backend.record(event(&format!("SELECT {recorded}")));
        recorded += 1;
        assert!(recorded < 10_000);
    }
    assert_eq!((spy.wire.len(), spy.events.len()), (1, recorded - 1));
    let limit = if cfg!(target_os = "linux") {
        65_000
    } else {
        8192
    };
    assert!((limit - 200..=limit).contains(&spy.largest()));
}

#[test]
fn a_batch_leaves_by_itself_while_its_backend_is_stuck() {
    let mut spy = Spy::new();
    let client = spy.client();
    let backend = client.backend(Labels::new());
    backend.record(event("SELECT 1"));
    let _stuck = backend.start("SELECT pg_sleep(1000)");
    spy.wait_until(|spy| spy.texts() == ["SELECT 1"]);
}

#[test]
fn a_threadless_client_sends_at_the_tick_that_it_asked_for() {
    let mut spy = Spy::new();
    let client = spy.threadless();
    let backend = client.backend(Labels::new());
    backend.record(event("SELECT 1"));
    thread::sleep(400 * MS);
    assert!(spy.read().wire.is_empty(), "something else ticked");

    let wait = client.tick();
    assert_eq!(spy.read().texts(), ["SELECT 1"]);
    assert!(wait <= 250 * MS);
    backend.record(event("SELECT 2"));
    thread::sleep(wait);
    client.tick();
    assert_eq!(spy.read().texts(), ["SELECT 1", "SELECT 2"]);
}

#[test]
fn flush_sends_the_batch_and_nothing_when_there_is_none() {
    let mut spy = Spy::new();
    let client = spy.threadless();
    send_one(&client, "SELECT 1");
    client.flush();
    assert_eq!((spy.read().events.len(), spy.wire.len()), (1, 1));
}

#[test]
fn dropping_the_client_sends_the_batch_and_its_last_backend_says_goodbye() {
    let mut spy = Spy::new();
    let client = spy.client();
    let backend = client.backend(Labels::new());
    backend.record(event("SELECT 1"));
    drop(client);
    assert_eq!(spy.read().texts(), ["SELECT 1"]);
    assert!(!spy.headers.iter().any(|header| header.goodbye));

    backend.record(event("SELECT 2"));
    drop(backend);
    assert_eq!(spy.read().texts(), ["SELECT 1", "SELECT 2"]);
    assert!(spy.headers.last().unwrap().goodbye);
    spy.assert_ledger_balances();
}

#[test]
fn a_closed_client_says_goodbye_twice_and_drops_what_follows() {
    let mut spy = Spy::new();
    let client = spy.threadless();
    client.backend(Labels::new()).record(event("SELECT 1"));
    client.close();
    client.close();
    send_one(&client, "SELECT 2");
    send_one(&client, &"long".repeat(100_000));
    let ends: Vec<_> = (spy.read().headers.iter())
        .map(|header| (header.goodbye, header.events))
        .collect();
    assert_eq!(ends, [(true, 1); 2]);
    let stats = client.stats();
    assert_eq!((stats.events, stats.sent, stats.dropped), (3, 1, 2));
}

#[test]
fn a_quiet_sender_repeats_its_count_in_heartbeats() {
    let mut spy = Spy::new();
    let client = spy.client();
    client
        .backend(Labels::new().unlisted())
        .record(event("SELECT 1"));
    spy.wait_until(|spy| spy.headers.len() == 2);
    let [first, heartbeat] = spy.headers[..] else {
        panic!()
    };
    assert_eq!(
        (heartbeat.sender, heartbeat.events, heartbeat.goodbye),
        (first.sender, 1, false)
    );
    assert!((1..5).contains(&((heartbeat.sent_ns - first.sent_ns) / 1_000_000_000)));
}

#[test]
fn the_tick_after_a_burst_tells_the_count_even_with_nothing_to_send() {
    let mut spy = Spy::new();
    let client = spy
        .builder()
        .threadless()
        .max_datagram(512)
        .build()
        .unwrap();
    let backend = client.backend(Labels::new().unlisted());
    (0..100).for_each(|_| backend.record(event("SELECT 1")));
    client.flush();
    let burst = spy.read().headers.len();
    thread::sleep(client.tick());
    client.tick();
    assert_eq!(spy.read().headers[burst].events, 100);
}

#[test]
fn what_the_host_dropped_enters_the_ledger() {
    let mut spy = Spy::new();
    let client = spy.threadless();
    client.count_dropped(5);
    spy.tick_until(&client, |spy| !spy.headers.is_empty());
    assert_eq!((spy.headers[0].events, spy.headers[0].dropped), (5, 5));

    client.count_dropped(u64::MAX);
    send_one(&client, "SELECT 1");
    spy.read().assert_ledger_balances();
}

#[test]
fn with_no_collector_every_event_is_counted_as_dropped() {
    let port = refusing_port();
    let client = Client::builder()
        .address(port.local_addr().unwrap())
        .build()
        .unwrap();
    let backend = client.backend(Labels::new());
    (0..100_000).for_each(|_| backend.start("SELECT 1").finish(1));
    client.close();
    let stats = client.stats();
    assert_eq!(
        (stats.events, stats.sent, stats.dropped),
        (100_000, 0, 100_000)
    );
}

#[test]
fn the_first_datagram_after_the_collector_returns_arrives() {
    let mut spy = Spy::new();
    let (client, address) = (spy.threadless(), spy.address());
    send_one(&client, "before");
    let sender = spy.read().headers[0].sender;
    drop(spy);
    send_one(&client, "while it is down");

    let mut spy = Spy::on(UdpSocket::bind(address).unwrap());
    send_one(&client, "after");
    assert_eq!(spy.read().texts(), ["after"]);
    assert_eq!((spy.headers[0].sender, spy.headers[0].events), (sender, 3));
    assert_eq!((client.stats().sent, client.stats().dropped), (2, 1));
}

#[test]
fn events_travel_over_ipv6() {
    let Ok(socket) = UdpSocket::bind("[::1]:0") else {
        return eprintln!("skipped: this machine has no IPv6 loopback");
    };
    let mut spy = Spy::on(socket);
    send_one(&spy.client(), "SELECT 6");
    assert_eq!(spy.read().texts(), ["SELECT 6"]);
}

#[test]
fn a_host_name_is_resolved_before_the_first_event() {
    let mut spy = Spy::new();
    let builder = Client::builder().address(format!("localhost:{}", spy.address().port()));
    for builder in [builder.clone(), builder.threadless()] {
        let client = builder.build().unwrap();
        send_one(&client, "first");
        client.resolve().unwrap();
        send_one(&client, "second");
    }
    assert_eq!(spy.read().texts(), ["first", "second", "first", "second"]);
}

#[test]
fn a_name_that_does_not_resolve_drops_events_and_says_why() {
    // An empty label is refused without asking any server.
    let client = Client::builder().address("no..such:5477").build().unwrap();
    send_one(&client, "SELECT 1");
    assert_eq!((client.stats().sent, client.stats().dropped), (0, 1));
    assert!(
        client
            .resolve()
            .unwrap_err()
            .to_string()
            .contains("no..such")
    );
}

#[test]
fn a_malformed_address_is_refused() {
    for address in [
        "",
        "localhost",
        ":5477",
        "::1:5477",
        "localhost:0",
        "a b:1",
        "udp://a:1",
        "a:65536",
    ] {
        let result = Client::builder().address(address).build();
        assert!(
            matches!(result, Err(Error::Address(given)) if given == address),
            "{address}"
        );
    }
}

#[test]
fn with_a_key_nothing_can_be_read_on_the_wire_and_no_nonce_repeats() {
    let mut spy = Spy::new();
    spy.keys.push(Key::from_bytes([7; 32]));
    for _ in 0..2 {
        let client = spy.builder().key(spy.keys[0].clone()).build().unwrap();
        client
            .backend(Labels::new().user("secret"))
            .record(event("SELECT 'secret'"));
    }
    assert_eq!(spy.read().texts(), ["SELECT 'secret'"; 2]);
    assert!(!spy.wire.concat().windows(6).any(|bytes| bytes == b"secret"));
    assert!(spy.senders().len() >= 2);
    spy.assert_ledger_balances();
}
