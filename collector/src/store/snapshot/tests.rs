//! This reader and writer against the public ones.

use std::io::{Read, Seek};
use std::sync::Arc;

use cmdstat_protocol::snapshot as public;

use super::encode::Encoder;
use super::{Error, Part, Snapshot, read};
use crate::model::tests::{full_group, group};
use crate::model::{
    Command, Group, Groups, IncidentTracker, Interner, Interval, Limits, LiveTable,
};

fn decode(bytes: &[u8], part: Part) -> Result<Snapshot, Error> {
    read(bytes, part, &mut Interner::default())
}

/// A snapshot's bytes as they would be without padding.
pub fn unpadded(bytes: &[u8]) -> Vec<u8> {
    decode(bytes, Part::Everything).unwrap().to_bytes()
}

/// The golden file is the first release's, so it lacks every appended field.
#[test]
fn a_snapshot_of_the_first_release_is_read_whole_and_written_back_byte_for_byte() {
    let path = concat!(
        env!("CARGO_MANIFEST_DIR"),
        "/../protocol/tests/golden/snapshot-v1"
    );
    let golden = std::fs::read(path).unwrap();
    let snapshot = decode(&golden, Part::Everything).unwrap();
    assert_eq!(
        snapshot.groups.totals().calls,
        public::Snapshot::from_bytes(&golden).unwrap().calls()
    );
    assert!(snapshot.to_bytes() == golden);
    assert_eq!(
        decode(&golden, Part::Status).unwrap().status,
        snapshot.status
    );
}

#[test]
fn any_cut_or_changed_byte_is_noticed_even_among_groups_that_are_skipped() {
    let mut snapshot = Snapshot::default();
    snapshot.groups.list = vec![full_group(5), group(1, "a/b/c", &[7; 300])];
    let bytes = snapshot.to_bytes();
    assert_eq!(
        decode(&bytes, Part::Everything).unwrap().groups,
        snapshot.groups
    );
    for at in 0..bytes.len() {
        let mut changed = bytes.clone();
        changed[at] ^= 0x81;
        for part in [Part::Status, Part::Everything] {
            assert!(
                decode(&changed, part).is_err() && decode(&bytes[..at], part).is_err(),
                "{at}"
            );
        }
    }
}

/// `UPDATE_GOLDEN=1` writes the file, which is for a new format's only.
#[test]
fn appended_fields_are_read_back_and_the_public_reader_has_each_called_group_once() {
    let mut interval = Interval::default();
    let details = [
        "s///route=a/plan=00000000000000ff",
        "s///tenant=7/application=x",
    ];
    interval.groups.list = details.map(|details| group(1, details, &[7, 900])).into();
    interval
        .groups
        .list
        .extend([group(2, "///dialect=http", &[5]), group(3, "///job=j", &[])]);
    (interval.groups.list.iter_mut()).for_each(|group| group.stats.add_wait(b"IO:Read", 3));
    interval
        .groups
        .outlines
        .add(0xff, &"Limit\n  Seq Scan on t".into());
    let (groups, bytes) = (100, 1 << 20);
    let mut table = LiveTable::resume(Groups::default(), Limits { groups, bytes }, Arc::default());
    table.add(interval);
    let mut snapshot = Snapshot::default();
    let (mut blocker, mut waiter) = (public::Backend::default(), public::Backend::default());
    (blocker.pid, blocker.aborted, blocker.kind, blocker.client) =
        (1, true, "k".into(), "c".into());
    (waiter.id, waiter.pid, waiter.blocked_by, waiter.cut) = (2, 2, vec![1], true);
    (waiter.lasting, waiter.waiting_ns) = (true, 1 << 31);
    let Snapshot { status, groups } = &mut snapshot;
    (status.backends, status.groups, *groups) = (vec![blocker, waiter], 2, table.groups().clone());
    IncidentTracker::default().observe(&mut status.incidents, &status.backends, 1 << 40);
    assert_eq!(status.incidents.episodes.len(), 1);

    let path = concat!(
        env!("CARGO_MANIFEST_DIR"),
        "/tests/data/snapshot-with-parts"
    );
    if std::env::var_os("UPDATE_GOLDEN").is_some() {
        std::fs::write(path, snapshot.to_bytes()).unwrap();
    }
    let golden = std::fs::read(path).unwrap();
    assert!(snapshot.to_bytes() == golden);
    assert_eq!(decode(&golden, Part::Everything).unwrap(), snapshot);
    let public = public::Snapshot::from_bytes(&golden).unwrap();
    assert_eq!(
        Vec::from_iter(public.groups.iter().map(|group| group.stats.calls)),
        [4, 1]
    );
}

#[test]
fn the_bytes_that_are_kept_follow_a_table_that_grows_evicts_and_is_cleared() {
    let limits = Limits {
        groups: 3000,
        bytes: 1 << 20,
    };
    let mut table = LiveTable::resume(Groups::default(), limits, Arc::default());
    let mut encoder = Encoder::default();
    // They take turns, and each is written over.
    let mut files = [(); 2].map(|()| (tempfile::tempfile().unwrap(), None));
    for round in 1..80_u64 {
        let mut interval = Interval::default();
        let labels = "x".repeat(round as usize * 3);
        let ids = (0..round * 37 % 400).map(|n| n * round % 2500);
        match table.groups().list.get(round as usize * 97 % 200) {
            // One group changes, which may or may not move those after it.
            Some(known) if round > 40 => {
                let stats = group(0, "", &[known.stats.max_ns + round % 5 / 4 * 9999]).stats;
                interval.groups.list.push(known.with_stats(stats));
            }
            _ => (interval.groups.list).extend(ids.map(|id| group(id, &labels, &[id * round]))),
        }
        for group in &mut interval.groups.list {
            let mut command = Command::clone(group.command());
            command.text = format!(
                "{:1$}",
                command.text,
                command.id.fingerprint as usize % 4 * 128
            )
            .into();
            let stats = std::mem::take(&mut group.stats);
            *group =
                Group::new(Arc::new(command), Arc::clone(group.dimensions())).with_stats(stats);
        }
        table.add(interval);
        if round == 30 {
            table.clear();
        }
        let (changed, groups) = (table.take_changes(), table.groups().clone());
        let ((file, layout), mut written) = (&mut files[round as usize % 2], Vec::new());
        let expected = Snapshot {
            groups,
            ..Snapshot::default()
        };
        encoder.update(&expected.groups.list, &changed);
        let new = encoder.write(file, layout.as_ref(), &expected.status, &expected.groups);
        *layout = Some(new.unwrap());
        file.rewind()
            .and_then(|()| file.read_to_end(&mut written))
            .unwrap();
        assert!(unpadded(&written) == expected.to_bytes(), "{round}");
        assert!(
            decode(&written, Part::Everything).unwrap().groups == expected.groups,
            "{round}"
        );
    }
}

#[test]
fn numbers_of_every_size_are_written_as_the_public_reader_takes_them() {
    let mut snapshot = Snapshot::default();
    let edges = [0, 250, 0xffff, 0xffff_ffff, u64::MAX - 1].map(|most| [most, most + 1]);
    for (id, &number) in (0..).zip(edges.as_flattened()) {
        let mut group = group(id, "", &[number; 2]);
        let stats = &mut group.stats;
        (stats.rows, stats.first_seen_ns, stats.last_seen_ns) = (number, number, number);
        stats.set_slowest(number, number as u32, None);
        snapshot.groups.list.push(group);
    }
    let bytes = snapshot.to_bytes();
    let (public, mut again) = (public::Snapshot::from_bytes(&bytes).unwrap(), Vec::new());
    let rows = Vec::from_iter(public.groups.iter().map(|group| group.stats.rows));
    assert_eq!(rows, edges.as_flattened());
    public.encode(&mut again);
    assert!(again == bytes);
    assert_eq!(
        decode(&bytes, Part::Everything).unwrap().groups,
        snapshot.groups
    );
}

#[test]
fn a_table_too_large_for_its_bytes_to_be_kept_is_written_alike() {
    let (mut snapshot, mut written) = (Snapshot::default(), Vec::new());
    snapshot.groups.list = (0..25_000).map(|id| group(id, "", &[id])).collect();
    let mut file = tempfile::tempfile().unwrap();
    snapshot.write_to(&file).unwrap();
    file.read_to_end(&mut written).unwrap();
    assert!(written == snapshot.to_bytes());
}

#[test]
fn a_histogram_is_written_whole_wherever_its_counts_begin_and_end() {
    let mut snapshot = Snapshot::default();
    let duration = |bucket: u64| (1e6 * (bucket as f64 / 16.0).exp2()) as u64;
    for id in 0..20 * 50 {
        let (first, width) = (id % 20, id / 20);
        let mut durations = vec![duration(first + width); if id % 7 == 0 { 300 } else { 12 }];
        durations.push(duration(first));
        snapshot.groups.list.push(group(id, "", &durations));
    }
    let read = decode(&snapshot.to_bytes(), Part::Everything).unwrap();
    assert!(read.groups == snapshot.groups);
    // Those that were read are held without their empty buckets.
    assert!(read.to_bytes() == snapshot.to_bytes());
}
