//! A lock pile-up, a change of plan and a burst of errors, as any client can report them.

use std::time::Duration;

use cmdstat_client::{Activity, Client, Event, Labels, Plan, State};

use super::Collector;

pub const ALTER: &str = "ALTER TABLE orders ADD note text";
pub const QUEUED: &str = "SELECT * FROM orders WHERE id = ?";
pub const HOLDER: &str = "UPDATE orders SET paid = ?";
pub const BY_EMAIL: &str = "SELECT * FROM users WHERE email = ?";
pub const TRANSFER: &str = "UPDATE accounts SET balance = ?";
pub const PLANS: [&str; 2] = [
    "Limit\n  Index Scan using by_email on users",
    "Limit\n  Seq Scan on users",
];

/// It takes no samples of its own, so that the tests know them all.
pub fn client(collector: &Collector) -> Client {
    let builder = Client::builder().address(&collector.address);
    builder.sample_period(Duration::ZERO).build().unwrap()
}

/// Reports 100 calls each of three statements. With `trouble`, the first has lost its index, and
/// half the calls of the second fail.
pub fn work(collector: &Collector, trouble: bool) {
    let (client, before) = (client(collector), collector.snapshot().calls());
    let (backend, ms) = (
        client.backend(Labels::new().application("shop")),
        Duration::from_millis,
    );
    let (plan, blocks) = (
        Plan::new(PLANS[usize::from(trouble)]),
        if trouble { 900 } else { 3 },
    );
    let counters = [
        ("shared_blks_hit", blocks),
        ("shared_blks_read", blocks / 3),
        ("shared_blk_read_us", blocks),
    ];
    for number in 0..100 {
        let by_email = Event::new(BY_EMAIL, ms(blocks / 3)).query_id(-7_i64 as u64);
        backend.record(by_email.plan(&plan).counters(&counters));
        let transfer = Event::new(TRANSFER, ms(1));
        backend.record(if trouble && number % 2 == 0 {
            transfer.error("40P01")
        } else {
            transfer
        });
        backend.record(Event::new(QUEUED, ms(1)));
    }
    client.close();
    collector.wait_for_calls(before + 300);
}

/// Pid 11 holds a lock in an idle transaction, 13 waits for it, and 14 behind 13, each for 4 s.
/// Pid 12 is in an older transaction, and harmless. `meanwhile` runs while that lasts.
pub fn pile_up(collector: &Collector, meanwhile: impl FnOnce()) {
    let (client, before) = (client(collector), collector.snapshot().calls());
    let backend = |pid, name| client.backend(Labels::new().pid(pid).application(name));
    let seconds = Duration::from_secs;
    let idle = [(11, "psql", 30), (12, "report", 90)].map(|(pid, name, age)| {
        let (backend, activity) = (backend(pid, name), Activity::new(State::IdleInTransaction));
        backend.set_activity(
            activity
                .command(HOLDER)
                .in_transaction_for(seconds(age))
                .client("10.0.0.7"),
        );
        backend
    });
    let waiters = [(13, "migrate", ALTER, [11]), (14, "shop", QUEUED, [13])].map(
        |(pid, name, text, blockers)| {
            let (backend, activity) = (
                backend(pid, name),
                Activity::new(State::Active).command(text),
            );
            let activity = activity
                .running_for(seconds(4))
                .waiting_for("Lock:relation")
                .waiting(seconds(4));
            backend.set_activity(activity.blocked_by(&blockers));
            (0..40).for_each(|_| {
                backend.record_sample(Event::new(text, seconds(1) / 10), "Lock:relation")
            });
            (backend, text)
        },
    );
    collector.wait_until("the pile-up", |snapshot| {
        snapshot
            .backends
            .iter()
            .filter(|backend| backend.state != State::Idle)
            .count()
            == 4
    });
    super::wait_for("its samples", || {
        (collector.json(&["waits"])["sampled_ms"] == 8000.0).then_some(())
    });
    meanwhile();
    (waiters.iter()).for_each(|(backend, text)| backend.record(Event::new(*text, seconds(4))));
    drop((idle, waiters));
    client.close();
    collector.wait_until("its end", |snapshot| {
        snapshot.calls() == before + 2 && snapshot.backends.is_empty()
    });
}
