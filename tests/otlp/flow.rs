//! How long events are held, and that none is lost on the way.

use std::io::{Read, Write};

use super::{JSON, Relay, body_of, request, statement};
use crate::serve::http::connect;
use crate::support::application::rows_by_route;
use crate::support::{Collector, signal, wait_for, wait_for_exit};

#[test]
fn a_statement_goes_without_its_route_when_its_wait_ends() {
    let collector = Collector::start(&[]);
    let mut relay = Relay::start(&collector.address, &["--wait", "200ms"]);
    relay.export(&[statement([1, 2, 1], "SELECT orphan")]);
    collector.wait_for_calls(1);
    relay.export(&[request([1, 1, 0], "/late")]);
    assert!(relay.stop().contains("in time (--wait): 1"));
    collector.wait_for_calls(2);
    assert_eq!(rows_by_route(&collector)[0], "- | SELECT orphan | 1 | 0");
}

#[test]
fn too_many_waiting_statements_go_early_and_the_rest_at_the_end() {
    let mut collector = Collector::start(&[]);
    let mut relay = Relay::start(&collector.address, &["--wait", "1h", "--max-held", "64KiB"]);
    relay.export(&Vec::from_iter(
        (1..=1000).map(|trace| statement([trace, 2, 1], "SELECT 1")),
    ));
    assert!(collector.wait_for_calls(900).calls() < 1000);
    assert!(relay.stop().contains("(--max-held): 9"));
    let snapshot = collector.stop();
    assert_eq!((snapshot.calls(), snapshot.ledger.total.lost()), (1000, 0));
    assert!(
        snapshot
            .ledger
            .senders
            .iter()
            .all(|sender| sender.state.name() == "closed")
    );
}

/// Exports until the relay answers 429, and returns how many events it took.
fn fill(relay: &Relay) -> u64 {
    let text = |number| format!("SELECT '{number:01000}'");
    for batch in 0..1000 {
        let spans = (0..100).map(|number| statement([1, 1, 0], &text(batch * 100 + number)));
        let answer = relay.post(&[JSON], &body_of(&Vec::from_iter(spans)));
        if answer.status != 200 {
            assert!(answer.status == 429 && answer.head.contains("retry-after: 1"));
            return batch * 100;
        }
    }
    panic!("it never refused");
}

#[cfg(target_os = "linux")]
#[test]
fn a_collector_that_stalls_or_restarts_causes_refusals_and_no_loss() {
    let mut collector = Collector::start(&[]);
    let mut relay = Relay::start(&collector.address, &["--max-held", "2MiB"]);
    signal(collector.pid(), "STOP");
    let mut accepted = fill(&relay);
    wait_for("the warning", || {
        relay.said().contains("events are held").then_some(())
    });
    accepted += fill(&relay);
    signal(collector.pid(), "CONT");
    collector.wait_for_calls(accepted);

    collector.stop();
    accepted += fill(&relay);
    collector.restart();
    relay.stop();
    let snapshot = collector.stop();
    assert_eq!(
        (snapshot.calls(), snapshot.ledger.total.lost()),
        (accepted, 0)
    );
}

#[test]
fn a_request_that_is_under_way_at_the_signal_is_answered_and_counted() {
    let mut collector = Collector::start(&[]);
    let mut relay = Relay::start(&collector.address, &[]);
    let (mut stream, body) = (
        connect(&relay.address),
        body_of(&[statement([1, 2, 1], "SELECT 1")]),
    );
    let head = "POST /v1/traces HTTP/1.1\r\nHost: localhost\r\nExpect: 100-continue";
    write!(
        stream,
        "{head}\r\n{JSON}\r\nContent-Length: {}\r\n\r\n",
        body.len()
    )
    .unwrap();
    stream
        .read_exact(&mut [0; "HTTP/1.1 100 Continue\r\n\r\n".len()])
        .unwrap();
    signal(relay.child.id(), "TERM");
    stream.write_all(&body).unwrap();
    assert!(
        std::io::read_to_string(stream)
            .unwrap()
            .starts_with("HTTP/1.1 200")
    );
    assert!(wait_for_exit(&mut relay.child).success());
    assert_eq!(collector.stop().calls(), 1);
}

#[test]
fn events_that_no_collector_ever_takes_fail_the_relay() {
    // The port stays taken, and refuses datagrams as if nothing listened.
    let port = std::net::UdpSocket::bind("127.0.0.1:0").unwrap();
    port.connect(port.local_addr().unwrap()).unwrap();
    let mut relay = Relay::start(&port.local_addr().unwrap().to_string(), &[]);
    relay.export(&[statement([1, 1, 0], "SELECT 1")]);
    assert_eq!(relay.end().code(), Some(1));
    assert!(
        relay.said().contains("could not send 1 of 1 event"),
        "{}",
        relay.said()
    );
}
