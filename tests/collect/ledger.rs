//! Sent equals counted plus lost, whatever happens on the way.

use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;
use std::time::Duration;

use cmdstat_client::{Client, Event, Labels};
use cmdstat_protocol::snapshot::{SenderState, Snapshot};

use super::report;
use crate::support::wire::{Relay, SeededRng, Wire};
use crate::support::{Collector, signal, text, wait_for};

/// Keeps `clients` at work while `fault` runs.
fn under_load(clients: &[Client], fault: impl FnOnce()) {
    struct Done<'a>(&'a AtomicBool);
    impl Drop for Done<'_> {
        fn drop(&mut self) {
            self.0.store(true, Ordering::Relaxed);
        }
    }
    let done = &AtomicBool::new(false);
    thread::scope(|scope| {
        for client in clients {
            scope.spawn(move || {
                let backend = client.backend(Labels::new());
                while !done.load(Ordering::Relaxed) {
                    (0..100).for_each(|_| backend.start("SELECT 1").finish(1));
                    thread::sleep(Duration::from_millis(1));
                }
            });
        }
        let _done = Done(done);
        fault();
    });
}

fn sent(clients: &[Client]) -> u64 {
    clients.iter().map(|client| client.stats().events).sum()
}

/// Waits for the heartbeats of clients that have gone quiet, and checks the balance.
fn balanced(collector: &Collector, clients: &[Client]) -> Snapshot {
    let snapshot = collector.wait_until("the last count", |snapshot| {
        snapshot.ledger.total.sent >= sent(clients)
    });
    let lost = snapshot.ledger.total.lost();
    assert_eq!(snapshot.calls() + lost, sent(clients));
    assert!(lost > 0 && snapshot.calls() > 0);
    snapshot
}

#[test]
fn it_balances_through_a_relay_that_drops_duplicates_and_reorders() {
    let collector = Collector::start(&[]);
    let (mut rng, mut delayed) = (SeededRng(3), Vec::new());
    let relay = Relay::start(&collector.address, move |datagram| match rng.below(100) {
        0..10 => vec![],
        10..15 => vec![datagram.clone(), datagram],
        15..35 if datagram.len() > 1000 => {
            delayed.insert(0, datagram);
            vec![]
        }
        _ => [vec![datagram], std::mem::take(&mut delayed)].concat(),
    });
    let builder = Client::builder().address(&relay.address).max_datagram(1400);
    let clients = [(); 3].map(|()| builder.clone().build().unwrap());
    under_load(&clients, || drop(collector.wait_for_calls(100_000)));
    let snapshot = balanced(&collector, &clients);
    assert!(snapshot.health.duplicates > 0);
    assert_eq!(snapshot.ledger.total.dropped_by_client, 0);
    assert!(text(&collector.read(&["report"]).stderr).contains("lost"));
}

#[test]
fn it_balances_over_a_stop_under_load_and_shows_the_kernels_drops() {
    let collector = Collector::start(&["--recv-buffer", "208KiB"]);
    let clients = [(); 2].map(|()| collector.client());
    under_load(&clients, || {
        collector.wait_for_calls(1);
        signal(collector.pid(), "STOP");
        let overflowing = sent(&clients) + 100_000;
        wait_for("the buffer to overflow", || {
            (sent(&clients) > overflowing).then_some(())
        });
    });
    // The end of the burst is lost, so only a heartbeat can tell.
    clients.iter().for_each(Client::flush);
    signal(collector.pid(), "CONT");
    assert!(balanced(&collector, &clients).health.kernel_drops > 0);
}

#[test]
fn it_balances_over_fifty_crashes() {
    let (mut collector, mut rng) = (Collector::start(&[]), SeededRng(4));
    let builder = Client::builder()
        .address(&collector.address)
        .max_datagram(4000);
    let clients = [(); 2].map(|()| builder.clone().build().unwrap());
    under_load(&clients, || {
        for round in 0..50 {
            let resumed = collector.snapshot().calls();
            if round % 5 == 0 {
                collector.wait_for_calls(resumed + 1);
            }
            // Not a wait for anything: it picks the moment of the crash.
            thread::sleep(Duration::from_millis(rng.below(60)));
            collector.end_with("KILL");
            collector.restart();
            assert!(collector.snapshot().calls() >= resumed);
        }
    });
    let before = balanced(&collector, &clients).collector;
    assert!(before.down_ns > 0 && before.outages.iter().all(|outage| outage.crashed));
}

#[test]
fn a_late_datagram_takes_back_its_loss_and_client_drops_stand_apart() {
    let collector = Collector::start(&[]);
    let mut wire = Wire::to(&collector.address, 1);
    let late = wire.datagram(&[("SELECT 1", 1); 5]);
    (wire.header.events, wire.header.dropped) = (7, 2);
    wire.send(&[("SELECT 1", 1)]);
    let total = collector.wait_for_calls(1).ledger.total;
    assert_eq!(
        (total.sent, total.lost_on_the_way(), total.dropped_by_client),
        (8, 5, 2)
    );
    wire.socket.send(&late).unwrap();
    let total = collector.wait_for_calls(6).ledger.total;
    assert_eq!(
        (total.sent, total.lost_on_the_way(), total.dropped_by_client),
        (8, 0, 2)
    );
}

#[test]
fn a_client_from_before_the_statistics_is_heard_unaided_and_has_lost_nothing() {
    let mut collector = Collector::start(&[]);
    collector.stop();
    std::fs::remove_dir_all(&collector.dir).unwrap();
    let client = collector.client();
    let backend = client.backend(Labels::new());
    backend.start("SELECT 1").finish(1);
    client.flush();
    collector.restart();
    backend.start("SELECT 2").finish(1);
    let total = collector.wait_for_calls(1).ledger.total;
    assert_eq!((total.sent, total.counted), (1, 1));
}

#[test]
fn a_sender_without_a_goodbye_is_shown_as_vanished_and_its_backends_leave() {
    let collector = Collector::start(&[]);
    report(&collector, "SELECT 1", 1);
    let silent = Client::builder()
        .address(&collector.address)
        .threadless()
        .build()
        .unwrap();
    let _backend = silent.backend(Labels::new());
    wait_for("its backend", || {
        silent.tick();
        collector.snapshot().backends.pop()
    });
    let snapshot = collector.wait_until("it to vanish", |snapshot| snapshot.ledger.vanished == 1);
    let mut states: Vec<_> = snapshot
        .ledger
        .senders
        .iter()
        .map(|sender| sender.state)
        .collect();
    states.sort_by_key(|state| state.name());
    assert_eq!(states, [SenderState::Closed, SenderState::Vanished]);
    assert!(snapshot.backends.is_empty());
}

#[test]
fn a_reset_zeroes_everything_for_good_and_calls_nothing_lost() {
    let mut collector = Collector::stopped(&[]);
    // Deeper than a socket's path may be.
    collector.dir = collector.dir.join("deep".repeat(30));
    collector.restart();
    let client = collector.client();
    let backend = client.backend(Labels::new());
    backend.record(Event::new("SELECT old", Duration::from_secs(1)));
    let before = collector.wait_for_calls(1).collector;

    assert!(collector.read(&["reset"]).status.success());
    for file in ["snapshot", "checkpoint"] {
        let after = Snapshot::open(collector.dir.join(file)).unwrap();
        assert_eq!(
            (
                after.calls(),
                after.ledger.total.sent,
                after.collector.resets
            ),
            (0, 0, 1)
        );
        assert!(after.collector.since_ns > before.since_ns);
    }
    backend.record(Event::new("SELECT old", Duration::from_secs(2)));
    client.close();
    let snapshot = collector.stop();
    assert_eq!(
        (snapshot.total_ns(), snapshot.ledger.total.sent),
        (2_000_000_000, 1)
    );

    let refused = collector.read(&["reset"]);
    assert!(!refused.status.success() && text(&refused.stderr).contains("no collector is running"));
}
