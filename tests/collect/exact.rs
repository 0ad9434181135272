//! The figures are those of the events.

use std::collections::BTreeSet;
use std::fmt::Write;
use std::thread;
use std::time::Duration;

use cmdstat_client::{Dialect, Event, Labels, Prepared};

use super::{group, report};
use crate::support::Collector;
use crate::support::wire::{SeededRng, Wire};

#[derive(Clone, Default)]
struct Expected {
    durations_us: Vec<u64>,
    rows: u64,
    errors: u64,
}

#[test]
fn a_million_events_from_four_processes_are_exact_and_no_snapshot_is_torn() {
    let (mut rng, mut expected) = (SeededRng(1), vec![Expected::default(); 40]);
    let inputs = [(); 4].map(|()| {
        let mut lines = String::new();
        for _ in 0..250_000 {
            let (table, id, rows) = (rng.below(40), rng.below(1_000_000), rng.below(9));
            let (scale, failed) = (rng.below(33), rng.below(50) == 0);
            let us = 1 + rng.below(1 << scale);
            let (ms, error) = (
                us as f64 / 1e3,
                if failed { r#","error":"40001""# } else { "" },
            );
            let command = format!("select * from t{table} where id = {id}");
            writeln!(
                lines,
                r#"{{"command":"{command}","duration_ms":{ms},"rows":{rows}{error}}}"#
            )
            .unwrap();
            let it = &mut expected[table as usize];
            it.durations_us.push(us);
            (it.rows, it.errors) = (it.rows + rows, it.errors + u64::from(failed));
        }
        lines
    });

    let mut collector = Collector::start(&[]);
    let mut seen = BTreeSet::new();
    thread::scope(|scope| {
        let collector = &collector;
        let senders = inputs
            .each_ref()
            .map(|lines| scope.spawn(move || collector.send(&[], lines)));
        while !senders.iter().all(|sender| sender.is_finished()) {
            let snapshot = collector.snapshot();
            assert_eq!(snapshot.calls(), snapshot.ledger.total.counted);
            seen.insert(snapshot.collector.serial);
            thread::yield_now();
        }
        for output in senders.map(|sender| sender.join().unwrap()) {
            assert!(output.status.success(), "{output:?}");
        }
    });
    assert!(seen.len() > 1, "the reader saw no snapshot change");

    let snapshot = collector.stop();
    assert_eq!(
        (snapshot.calls(), snapshot.ledger.total.lost()),
        (1_000_000, 0)
    );
    for (table, mut it) in expected.into_iter().enumerate() {
        let stats = &group(&snapshot, &format!("SELECT * FROM t{table} WHERE id = ?")).stats;
        it.durations_us.sort_unstable();
        let ns: Vec<_> = it.durations_us.iter().map(|us| us * 1000).collect();
        assert_eq!(
            (stats.calls, stats.rows, stats.errors),
            (ns.len() as u64, it.rows, it.errors)
        );
        assert_eq!((stats.min_ns, stats.max_ns), (ns[0], ns[ns.len() - 1]));
        assert_eq!(
            stats.total_ns,
            ns.iter().map(|&ns| u128::from(ns)).sum::<u128>()
        );
        for percent in [50, 95, 99] {
            let exact = ns[(percent * ns.len()).div_ceil(100) - 1] as f64;
            assert!((stats.percentile_ns(percent as f64) / exact - 1.0).abs() < 0.025);
        }
    }
}

#[test]
fn labels_dialects_and_nesting_divide_groups_that_share_a_text() {
    let mut collector = Collector::start(&[]);
    let client = collector.client();
    let command = Prepared::new(r#"SELECT "a""#);
    let event = Event::new(&command, Duration::from_millis(2));
    let backends = [
        Labels::new().user("ann").application("one"),
        Labels::new().user("ann").application("two"),
        Labels::new().user(b"b\xffb"),
        Labels::new().user("ann").dialect(Dialect::Mysql),
    ];
    let backends = backends.map(|labels| client.backend(labels));
    for _ in 0..3 {
        backends.iter().for_each(|backend| backend.record(event));
        backends[0].record(
            event
                .nested(true)
                .query_id(9)
                .counters(&[("hits", 5)])
                .error("E"),
        );
    }
    client.close();

    let snapshot = collector.stop();
    let groups = snapshot.groups.iter();
    let found: BTreeSet<_> = groups
        .map(|group| {
            (
                group.command.contains('?'),
                &*group.user,
                group.nested,
                group.stats.calls,
            )
        })
        .collect();
    let expected = [
        (false, "ann", false, 6),
        (false, "ann", true, 3),
        (false, "b\u{fffd}b", false, 3),
        (true, "ann", false, 3),
    ];
    assert_eq!(found, expected.into());
    assert_eq!((snapshot.calls(), snapshot.total_ns()), (15, 24_000_000));
    let nested = snapshot.groups.iter().find(|group| group.nested).unwrap();
    assert_eq!(
        (nested.query_id, &nested.stats.counters),
        (Some(9), &vec![("hits".into(), 15)])
    );
    assert_eq!(nested.stats.errors_by_code, [("E".into(), 3)]);
}

#[test]
fn the_slowest_run_names_its_call_site_and_keeps_literals_only_when_asked() {
    for (flags, kept) in [(&[][..], false), (&["--keep-literals"], true)] {
        let mut collector = Collector::start(flags);
        let run =
            |n: u64| format!("SELECT 'secret{n}' /*route='%2Fcart{n}',traceparent='00-{n}'*/");
        let mut wire = Wire::to(&collector.address, 1);
        wire.send(&[(&run(1), 10), (&run(2), 30)]);
        collector.wait_for_calls(2);
        wire.send(&[(&run(3), 20)]);
        let snapshot = collector.stop();
        let slowest = &group(&snapshot, "SELECT ?").stats.slowest;
        assert_eq!((&*slowest.route, &*slowest.traceparent), ("/cart2", "00-2"));
        assert_eq!(*slowest.text, if kept { run(2) } else { String::new() });
        let files = std::fs::read_dir(&collector.dir).unwrap();
        let mut contents = files.map(|file| std::fs::read(file.unwrap().path()).unwrap());
        assert_eq!(
            contents.any(|bytes| bytes.windows(6).any(|window| window == b"secret")),
            kept
        );
    }
}

#[test]
fn a_malformed_datagram_is_counted_and_changes_nothing() {
    let mut collector = Collector::start(&[]);
    let mut wire = Wire::to(&collector.address, 1);
    let good = wire.datagram(&[("SELECT 1", 5), ("SELECT 2", 5)]);
    // Its first event is sound, and its second names a text that is not there.
    let (mut half_good, mut newer) = (good.clone(), good.clone());
    half_good[good.len() - 16] = 9;
    newer[4] = 3;
    for bad in [
        &b""[..],
        b"hits:1|c",
        &good[..good.len() - 1],
        &half_good,
        &newer,
    ] {
        wire.socket.send(bad).unwrap();
    }
    let snapshot = collector.wait_until("refusals", |snapshot| snapshot.health.unsupported == 1);
    assert_eq!(
        (
            snapshot.health.malformed,
            snapshot.calls(),
            snapshot.ledger.senders.len()
        ),
        (4, 0, 0)
    );
    wire.socket.send(&good).unwrap();
    assert_eq!(collector.stop().calls(), 2);
    assert_eq!(collector.stderr().matches("ignored a datagram").count(), 1);
}

#[test]
fn every_drain_mode_counts_everything_over_ipv4_and_ipv6() {
    let addresses = ["127.0.0.1:0", "[::1]:0"].into_iter().cycle();
    for (mode, address) in ["adaptive", "on-off", "blocking", "spin"]
        .into_iter()
        .zip(addresses)
    {
        let mut collector = Collector::stopped(&["--drain", mode]);
        collector.address = address.into();
        collector.restart();
        report(&collector, "SELECT 1", 5000);
        assert_eq!(collector.wait_for_calls(5000).collector.drain, mode);
        assert_eq!(collector.stop().calls(), 5000);
    }
}
