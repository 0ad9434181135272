//! The snapshot format. A golden file is never changed: every later version must read it whole.

mod seeded;

use cmdstat_protocol::State;
use cmdstat_protocol::snapshot::{Backend, Error, Group, LogDestination, Outage};
use cmdstat_protocol::snapshot::{Sender, SenderState, Snapshot};
use proptest::collection::vec;
use proptest::prelude::any;
use proptest::proptest;
use twox_hash::XxHash3_64;

const GOLDEN: &[u8] = include_bytes!("golden/snapshot-v1");
const NOW: u64 = 1_893_553_445_000_000_000;

fn group(command: &str, runs: &[(u64, u64)]) -> Group {
    let mut group = Group::default();
    group.fingerprint = XxHash3_64::oneshot(command.as_bytes());
    (group.command, group.normalizer) = (command.into(), 1);
    for (&(duration, rows), ended) in runs.iter().zip(NOW..) {
        group.stats.record(duration, rows, ended);
        group.stats.histogram.record(duration);
    }
    group
}

/// No two neighbouring fields are alike, so that a change of order shows.
fn sample() -> Snapshot {
    let mut snapshot = Snapshot::default();
    let it = &mut snapshot.collector;
    (it.version, it.pid, it.listen) = ("0.1.0".into(), 4242, "127.0.0.1:5477".into());
    (it.drain, it.keyed, it.stopped) = ("adaptive".into(), true, true);
    (it.recv_buffer_asked, it.recv_buffer) = (4 << 20, 212_992);
    (it.max_commands, it.max_bytes, it.resets, it.serial) = (10_000, 32 << 20, 1, 12);
    (it.started_ns, it.since_ns, it.taken_ns) = (NOW - 1, NOW - 2, NOW + 3);
    (it.taken_monotonic_ns, it.down_ns) = (555, 8);
    let (mut outage, mut log) = (Outage::default(), LogDestination::default());
    (outage.from_ns, outage.until_ns, outage.crashed) = (NOW - 9, NOW - 1, true);
    (log.name, log.error) = ("stderr".into(), "stalled".into());
    (log.due, log.written, log.dropped) = (5, 3, 2);
    (it.outages, it.logs) = (vec![outage], vec![log]);

    let it = &mut snapshot.health;
    (
        it.datagrams,
        it.bytes,
        it.kernel_drops,
        it.malformed,
        it.unsupported,
    ) = (1, 2, 3, 4, 5);
    (it.unauthenticated, it.duplicates, it.stale, it.incomplete) = (6, 7, 8, 9);
    (
        it.chunks_refused,
        it.evicted,
        it.overflowed,
        it.senders_evicted,
    ) = (10, 11, 12, 13);
    (it.backends_refused, it.write_failures) = (14, 15);

    let mut sender = Sender::default();
    (sender.id, sender.pid, sender.state) = (*b"0123456789abcdef", 77, SenderState::Vanished);
    (sender.address, sender.service) = ("::1".into(), "shop".into());
    (sender.started_ns, sender.heard_ns) = (NOW - 5, NOW + 2);
    let it = &mut sender.counts;
    (it.sent, it.counted, it.dropped_by_client) = (10, 7, 1);
    let it = &mut sender.stream;
    (it.sequence, it.window[0], it.sent_ns, it.events, it.dropped) = (5, 0b101100, NOW, 14, 4);
    (it.events_before, it.dropped_before, it.first_sequence) = (4, 3, 2);
    let it = &mut snapshot.ledger;
    (it.total, it.vanished, it.senders) = (sender.counts, 1, vec![sender]);
    (it.forgotten_started_ns, it.forgotten_sent_ns) = (NOW - 7, NOW - 6);

    snapshot.other = group("", &[(1000, 1)]).stats;
    snapshot.other_nested = group("", &[(2000, 2)]).stats;
    let runs = [(1_000_000, 1), (1_100_000, 0), (30_000_000_000, 300)];
    let mut orders = group("SELECT * FROM orders WHERE id = ?", &runs);
    (orders.service, orders.database, orders.user) = ("shop".into(), "main".into(), "åsa".into());
    (orders.query_id, orders.stats.counters_omitted) = (Some(u64::MAX - 1), 6);
    orders.stats.add_errors(b"57014", 1);
    orders.stats.add_counter(0, b"wal_bytes", 8192);
    let it = &mut orders.stats.slowest;
    (it.ended_ns, it.pid, it.route, it.controller) = (NOW + 2, 77, "/cart".into(), "carts".into());
    (it.traceparent, it.text) = ("00-5be1-77aa-01".into(), "SELECT 7".into());
    let (mut nested, mut partial) = (group("SELECT ?", &[(5, 1)]), group("COPY …", &[(0, 0)]));
    (nested.nested, partial.cut, partial.incomplete) = (true, true, true);
    snapshot.groups = vec![orders, nested, partial];

    let mut it = Backend::default();
    (it.sender, it.id, it.pid, it.state) = (*b"0123456789abcdef", 3, 77, State::Active);
    (it.service, it.database, it.user) = ("shop".into(), "main".into(), "app".into());
    (it.application, it.command, it.wait) = ("psql".into(), "LOCK t".into(), "Lock".into());
    (it.fingerprint, it.running_ns, it.lasting) = (99, 2_000_000_000, true);
    it.transaction_ns = Some(3_000_000_000);
    snapshot.backends = vec![it];
    snapshot
}

fn bytes_of(snapshot: &Snapshot) -> Vec<u8> {
    let mut bytes = vec![1, 2, 3];
    snapshot.encode(&mut bytes);
    bytes
}

#[test]
fn the_golden_file_of_version_1_opens_whole() {
    let path = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/golden/snapshot-v1");
    let snapshot = Snapshot::open(path).unwrap();
    assert_eq!(snapshot, sample());
    assert_eq!((snapshot.calls(), snapshot.total_ns()), (7, 30_002_101_000));
    assert_eq!(snapshot.ledger.total.lost_on_the_way(), 2);
}

#[test]
fn a_directory_gives_its_snapshot_or_else_its_checkpoint() {
    let dir = tempfile::tempdir().unwrap();
    let write = |name, bytes: &[u8]| std::fs::write(dir.path().join(name), bytes).unwrap();
    let open = || Snapshot::open(dir.path());
    assert!(matches!(open(), Err(Error::Io(_))));
    write("checkpoint", &GOLDEN[..30]);
    assert!(matches!(open(), Err(Error::Damaged(_))));
    write("checkpoint", GOLDEN);
    assert_eq!(open().unwrap(), sample());
    write("snapshot", b"");
    assert_eq!(open().unwrap(), sample());
    write("snapshot", &bytes_of(&Snapshot::default()));
    assert_eq!(open().unwrap().calls(), 0);
    write("snapshot", &[&GOLDEN[..8], &[2], &GOLDEN[9..]].concat());
    assert!(matches!(open(), Err(Error::NewerVersion(2))));
}

#[test]
fn the_writer_gives_the_golden_bytes() {
    assert_eq!(bytes_of(&sample()), GOLDEN);
}

/// `UPDATE_GOLDEN=1` writes the file, which is for new fields only.
#[test]
fn appended_fields_match_their_golden_bytes() {
    let mut snapshot = sample();
    snapshot.collector.tag_keys = vec!["tenant".into(), "shard".into()];
    let health = &mut snapshot.health;
    (health.senders_evicted_closed, health.folded) = (16, 17);
    (health.unresolved, health.parts_folded) = (18, 19);
    health.incidents_dropped = 20;
    health.cause("malformed", "foreign").count = 4;
    let backend = &mut snapshot.backends[0];
    (backend.cut, backend.waiting_ns, backend.blocked_by) = (true, 1_500_000_000, vec![4242, 0]);
    (backend.kind, backend.client) = ("autovacuum worker".into(), "::1".into());
    let mut failed = Backend::default();
    (failed.state, failed.aborted) = (State::IdleInTransaction, true);
    snapshot.backends.push(failed);

    let path = concat!(
        env!("CARGO_MANIFEST_DIR"),
        "/tests/golden/snapshot-v1-appended"
    );
    if std::env::var_os("UPDATE_GOLDEN").is_some() {
        std::fs::write(path, bytes_of(&snapshot)).unwrap();
    }
    assert_eq!(bytes_of(&snapshot), std::fs::read(path).unwrap());
    assert_eq!(Snapshot::open(path).unwrap(), snapshot);
}

#[test]
fn a_file_cut_anywhere_or_changed_in_any_byte_is_refused() {
    for at in 0..GOLDEN.len() {
        assert!(
            matches!(Snapshot::from_bytes(&GOLDEN[..at]), Err(Error::Damaged(_))),
            "{at}"
        );
        let mut changed = GOLDEN.to_vec();
        changed[at] ^= 0x10;
        assert!(Snapshot::from_bytes(&changed).is_err(), "{at}");
    }
}

#[test]
fn a_newer_version_and_a_foreign_file_are_told_from_damage() {
    let mut newer = GOLDEN.to_vec();
    newer[8] = 2;
    assert!(matches!(
        Snapshot::from_bytes(&newer),
        Err(Error::NewerVersion(2))
    ));
    assert!(matches!(
        Snapshot::open("/dev/zero"),
        Err(Error::NotASnapshot)
    ));
}

#[test]
fn fields_that_a_later_release_appends_are_skipped() {
    let mut body = [&GOLDEN[24..], b"new"].concat();
    let fields_len = body.len() as u32 - 4;
    body[..4].copy_from_slice(&fields_len.to_le_bytes());
    let (len, checksum) = (body.len() as u32, XxHash3_64::oneshot(&body));
    let file = [
        &GOLDEN[..12],
        &len.to_le_bytes(),
        &checksum.to_le_bytes(),
        &body,
    ]
    .concat();
    assert_eq!(Snapshot::from_bytes(&file).unwrap(), sample());
}

proptest! {
    #![proptest_config(seeded::config())]

    #[test]
    fn any_groups_come_back_as_they_were_written(
        groups in vec((any::<String>(), vec(any::<(u64, u8, u64)>(), 0..20), any::<Option<u64>>()), 0..8),
    ) {
        let mut snapshot = sample();
        for (command, runs, query_id) in groups {
            let runs: Vec<_> = runs.iter().map(|&(ns, shift, rows)| (ns >> (shift % 64), rows)).collect();
            let mut group = group(&command, &runs);
            group.query_id = query_id;
            snapshot.groups.push(group);
        }
        assert_eq!(Snapshot::from_bytes(&bytes_of(&snapshot)).unwrap(), snapshot);
    }
}
