//! What backends are doing now.

use cmdstat_client::{Labels, State};

use crate::support::{Collector, wait_for};

#[test]
fn a_stuck_backend_shows_with_a_growing_time_through_each_state_until_it_closes() {
    let mut collector = Collector::start(&[]);
    let client = collector.client();
    let backend = client.backend(Labels::new().application("till").pid(77));
    let in_state = |collector: &Collector, state: State| {
        let check = |snapshot: &cmdstat_protocol::snapshot::Snapshot| {
            snapshot
                .backends
                .first()
                .is_some_and(|backend| backend.state == state)
        };
        collector.wait_until(state.name(), check).backends.remove(0)
    };
    assert_eq!(&*in_state(&collector, State::Idle).application, "till");

    backend.set_in_transaction(true);
    let timer = backend.start("update t set pin = 1234");
    backend.set_wait("Lock");
    let shown = collector
        .wait_until("the wait", |snapshot| &*snapshot.backends[0].wait == "Lock")
        .backends
        .remove(0);
    assert_eq!(
        (shown.pid, shown.state, &*shown.command),
        (77, State::Active, "UPDATE t SET pin = ?")
    );
    wait_for("two seconds of running time", || {
        let running_ms = collector.json(&["activity"])["backends"][0]["running_ms"].as_f64();
        running_ms.filter(|&ms| ms > 2000.0)
    });

    // A new collector learns of it too, and knows how long it has run.
    collector.end_with("KILL");
    collector.restart();
    assert!(in_state(&collector, State::Active).running_ns > 2_000_000_000);

    timer.finish(1);
    assert!(
        in_state(&collector, State::IdleInTransaction)
            .transaction_ns
            .unwrap()
            > 2_000_000_000
    );
    backend.set_in_transaction(false);
    assert_eq!(&*in_state(&collector, State::Idle).command, "");
    drop(backend);
    collector.wait_until("it to leave", |snapshot| snapshot.backends.is_empty());
}

#[test]
fn ten_thousand_backends_all_show_through_a_stock_buffer_and_leave_with_their_client() {
    let collector = Collector::start(&["--recv-buffer", "208KiB"]);
    let client = collector.client();
    let _open: Vec<_> = (0..10_000)
        .map(|_| client.backend(Labels::new().service("pool")))
        .collect();
    collector.wait_until("all of them", |snapshot| snapshot.backends.len() == 10_000);
    client.close();
    collector.wait_until("none of them", |snapshot| snapshot.backends.is_empty());
}
