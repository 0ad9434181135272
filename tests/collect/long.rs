//! Commands longer than a datagram.

use std::time::Duration;

use cmdstat_client::{Client, Event, Labels};

use super::group;
use crate::support::wire::Relay;
use crate::support::{Collector, text};

fn ending_in(word: &str, len: usize) -> String {
    let (start, end) = ("SELECT * FROM t WHERE a = '", format!("' AND {word}"));
    format!("{start}{}{end}", "x".repeat(len - start.len() - end.len()))
}

fn deliver(client: &Client, commands: &[String]) {
    let backend = client.backend(Labels::new());
    for command in commands {
        let event = Event::new(command, Duration::from_secs(1));
        backend.record(event.rows(3).counters(&[("hits", 2)]).error("57014"));
    }
    client.close();
}

#[test]
fn long_statements_that_differ_in_their_last_word_are_two_groups() {
    for (max_datagram, len) in [(65_000, 16 << 20), (1400, 10_000_000), (1400, 5000)] {
        let mut collector = Collector::start(&[]);
        let builder = Client::builder().address(&collector.address);
        let commands = [ending_in("left_side", len), ending_in("right_side", len)];
        deliver(
            &builder.max_datagram(max_datagram).build().unwrap(),
            &commands,
        );
        let snapshot = collector.stop();
        for word in ["left_side", "right_side"] {
            let stats = &group(
                &snapshot,
                &format!("SELECT * FROM t WHERE a = ? AND {word}"),
            )
            .stats;
            assert_eq!(
                (stats.calls, stats.rows, stats.errors, stats.counters[0].1),
                (1, 3, 1, 2)
            );
        }
        assert_eq!(
            (snapshot.ledger.total.counted, snapshot.ledger.total.sent),
            (2, 2)
        );
    }
}

#[test]
fn a_long_normalised_text_is_cut_and_its_fingerprint_covers_the_rest() {
    let mut collector = Collector::start(&[]);
    let commands =
        ["a", "b"].map(|table| format!("SELECT {}1 FROM {table}", "größe, ".repeat(20_000)));
    deliver(&collector.client(), &commands);
    let [first, second] = collector.stop().groups.try_into().unwrap();
    assert!(first.cut && !first.incomplete && first.command.len() <= 64 << 10);
    assert!(first.command == second.command && first.fingerprint != second.fingerprint);
}

#[test]
fn chunks_may_come_in_reverse() {
    let collector = Collector::start(&[]);
    let mut held = Vec::new();
    let relay = Relay::start(&collector.address, move |datagram| {
        let goodbye = datagram[5] & 2 != 0;
        held.insert(0, datagram);
        if goodbye {
            std::mem::take(&mut held)
        } else {
            Vec::new()
        }
    });
    let builder = Client::builder().address(&relay.address).max_datagram(1400);
    deliver(&builder.build().unwrap(), &[ending_in("whole", 80_000)]);
    group(
        &collector.wait_for_calls(1),
        "SELECT * FROM t WHERE a = ? AND whole",
    );
}

#[test]
fn a_lost_chunk_or_too_long_a_text_is_counted_apart_as_incomplete() {
    let collector = Collector::start(&[]);
    let mut full_ones = 0;
    let relay = Relay::start(&collector.address, move |datagram| {
        full_ones += usize::from(datagram.len() > 10_000);
        Vec::from_iter((full_ones != 3).then_some(datagram))
    });
    // Both begin with the whole of the third.
    let padded = |len: usize| format!("DELETE FROM t{}WHERE a", " ".repeat(len));
    let commands = [padded(200_000), padded(16 << 20), "DELETE FROM t".into()];
    deliver(
        &Client::builder().address(&relay.address).build().unwrap(),
        &commands,
    );

    let snapshot = collector.wait_for_calls(3);
    let (partial, whole) = (
        group(&snapshot, "DELETE FROM t …"),
        group(&snapshot, "DELETE FROM t"),
    );
    assert_eq!((partial.incomplete, partial.stats.calls), (true, 2));
    assert_eq!((whole.incomplete, whole.stats.calls), (false, 1));
    assert_eq!(
        (snapshot.health.incomplete, snapshot.ledger.total.lost()),
        (2, 0)
    );
    assert_causes(
        &collector,
        &["chunks were lost", "the text is over the limit"],
    );
}

/// Checks that the warnings of incomplete texts give these causes, and no other.
fn assert_causes(collector: &Collector, causes: &[&str]) {
    let said = text(&collector.read(&["report"]).stderr);
    let from = format!(
        "incomplete text (last from pid {} at 127.0.0.1)",
        std::process::id()
    );
    for cause in causes {
        assert!(
            said.contains(&format!("{from}: {cause}")),
            "{cause}: {said}"
        );
    }
    assert_eq!(
        said.matches("incomplete text").count(),
        causes.len(),
        "{said}"
    );
}

#[test]
fn a_text_that_the_host_cut_is_blamed_on_no_limit_of_the_collector() {
    let collector = Collector::start(&[]);
    let client = collector.client();
    let event = Event::new("SELECT a FROM", Duration::from_secs(1));
    client.backend(Labels::new()).record(event.cut(true));
    client.close();
    collector.wait_for_calls(1);
    assert_causes(&collector, &["the host gave its client only the start"]);
}

#[test]
fn texts_that_the_chunk_rate_held_back_are_blamed_on_it() {
    let mut collector = Collector::start(&[]);
    let builder = Client::builder().address(&collector.address);
    // Four fill the client's queue, and closing does not wait for the first.
    let commands = vec![ending_in("a", 16 << 20); 5];
    deliver(&builder.chunk_rate(1 << 20).build().unwrap(), &commands);
    assert_eq!(collector.stop().health.incomplete, 5);
    assert_causes(
        &collector,
        &["long texts came faster", "the client closed before"],
    );
}
