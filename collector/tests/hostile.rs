//! The fuzz targets' checks, on seeded changes to good inputs.

use cmdstat::fuzz;
use cmdstat_protocol::datagram::{Definition, Digest, Encoder, Event, HEADER_LEN, Labels};
use proptest::collection::vec;
use proptest::prelude::{Strategy, any};
use proptest::sample::{Index, select};
use proptest::test_runner::{Config, RngSeed, TestRunner};

fn golden(name: &str) -> Vec<u8> {
    let folder = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/golden");
    std::fs::read(format!("{folder}/{name}")).unwrap()
}

fn check(inputs: impl Strategy<Value = Vec<u8>>, target: fn(&[u8])) {
    let config = Config {
        cases: 1500,
        rng_seed: RngSeed::Fixed(5477),
        failure_persistence: None,
        ..Config::default()
    };
    let outcome = TestRunner::new(config).run(&inputs, |input| {
        target(&input);
        Ok(())
    });
    outcome.unwrap();
}

fn damaged(good: Vec<u8>) -> impl Strategy<Value = Vec<u8>> {
    vec((any::<Index>(), any::<u8>()), 0..4).prop_map(move |changes| {
        let mut bytes = good.clone();
        for (at, byte) in changes {
            *at.get_mut(&mut bytes) = byte;
        }
        bytes
    })
}

#[test]
fn damaged_datagrams_leave_the_statistics_equal_to_the_ledger() {
    check_series(damaged(golden("datagram-v1")[80..].to_vec()));
}

#[test]
fn references_and_definitions_in_any_order_or_state_do_so_too() {
    // Two pieces of a definition, and then an event with its reference. The padding is left out.
    let records = &golden("datagram-v2")[80..];
    let [first, second, event] = [0..54, 54..99, 99..187].map(|range| records[range].to_vec());
    let parts = vec(select(vec![first, second, event]), 1..4);
    check_series(parts.prop_flat_map(|parts| damaged(parts.concat())));
}

#[test]
fn comments_beside_references_do_so_too() {
    let text = b"SELECT total FROM carts /*job='a'*/ ";
    let (digest, mut encoder) = (Digest::of(text), Encoder::new(1400));
    encoder.definition(&Definition {
        digest,
        len: text.len() as u16,
        bytes: text,
        ..Definition::default()
    });
    let defined = encoder.bytes().len();
    let (labels, text) = (
        encoder.labels(&Labels::default()),
        encoder.reference(&digest),
    );
    for number in 0..3 {
        let comment = format!("/*route='%2F{}',traceparent='{number:055}'*/;", number / 2);
        encoder.event(&Event {
            labels,
            text,
            duration_ns: number,
            comment: comment.as_bytes(),
            ..Event::default()
        });
    }
    let parts = [HEADER_LEN..defined, defined..encoder.bytes().len()];
    let parts = vec(
        select(parts.map(|part| encoder.bytes()[part].to_vec()).to_vec()),
        1..3,
    );
    check_series(parts.prop_flat_map(|parts| damaged(parts.concat())));
}

/// Checks series of datagrams with these records.
fn check_series(records: impl Strategy<Value = Vec<u8>>) {
    let one =
        (any::<u8>(), 0..3_u8, 0..6_u8, records).prop_map(|(action, sender, sequence, bytes)| {
            let [low, high] = (bytes.len() as u16).to_le_bytes();
            [&[action & !1, sender, sequence, low, high][..], &bytes].concat()
        });
    check(vec(one, 1..8).prop_map(|all| all.concat()), fuzz::datagrams);
}

#[test]
fn a_damaged_header_is_survived() {
    let sent_as_it_is = |bytes: Vec<u8>| [&[5, 0, 0, 255, 255][..], &bytes].concat();
    check(
        damaged(golden("datagram-v1")).prop_map(sent_as_it_is),
        fuzz::datagrams,
    );
}

#[test]
fn a_forged_snapshot_is_refused_or_resumed_with_all_its_calls() {
    check(damaged(golden("snapshot-v1")), fuzz::snapshot);
}

#[test]
fn any_command_normalises_to_bounded_text() {
    let command =
        b"\0\0SELECT E'a\\'', $q$b$q$, \"c\" /* route='/x' */ FROM t WHERE d IN (1, -2.5e3)";
    check(damaged(command.to_vec()), fuzz::normalizer);
}

#[test]
fn each_span_of_a_damaged_export_is_sent_or_skipped() {
    // Both are the same four spans, as OpenTelemetry's JavaScript SDK encodes them.
    let protobuf = include_bytes!("data/otlp-request.pb").to_vec();
    let json = include_bytes!("data/otlp-request.json").to_vec();
    let mut gzip = flate2::write::GzEncoder::new(Vec::new(), Default::default());
    std::io::Write::write_all(&mut gzip, &protobuf).unwrap();
    for good in [protobuf, json, gzip.finish().unwrap()] {
        assert_eq!(fuzz::otlp(&good), 3);
        check(damaged(good), |input| _ = fuzz::otlp(input));
    }
}

#[test]
fn a_damaged_log_of_any_format_gives_the_same_however_it_comes_in_pieces() {
    let files = std::fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/data/logs")).unwrap();
    let mut logs = Vec::from_iter(files.map(|file| std::fs::read(file.unwrap().path()).unwrap()));
    logs.sort();
    // Whole lines of any of them may be lost or be put in too.
    let lines = Vec::from_iter(
        logs.iter()
            .flat_map(|log| log.split_inclusive(|&byte| byte == b'\n'))
            .map(Vec::from),
    );
    let changes = vec((any::<Index>(), select(lines), 0..40_usize), 0..3);
    let inputs =
        (any::<[u8; 2]>(), select(logs), changes).prop_flat_map(|(start, mut log, changes)| {
            for (at, line, lost) in changes {
                let at = at.index(log.len());
                log.splice(at..log.len().min(at + lost), line);
            }
            damaged([&start[..], &log].concat())
        });
    check(inputs, fuzz::log);
}
