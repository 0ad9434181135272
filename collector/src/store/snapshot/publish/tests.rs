//! Which files are written over, and which never are.

use std::fs::{self, File, Permissions};
use std::io::Read;
use std::os::unix::fs::{OpenOptionsExt, PermissionsExt};
use std::path::Path;

use tempfile::TempDir;

use super::{MAX_AGE, Publisher};
use crate::model::tests::group;
use crate::store::Store;
use crate::store::dir::Dir;
use crate::store::snapshot::tests::unpadded;
use crate::store::snapshot::{Part, Snapshot};
use crate::sys::file::{has_reached_disk, shows_all_readers, take_lease};

struct Fixture {
    temp: TempDir,
    store: Store,
    publisher: Publisher,
    snapshot: Snapshot,
}

impl Fixture {
    /// It has published twice. `None` on a file system where no file can be used again.
    fn new() -> Option<Self> {
        let temp = tempfile::tempdir().unwrap();
        let probe = tempfile::tempfile_in(&temp).unwrap();
        (shows_all_readers(&probe) && take_lease(&probe)).then_some(())?;
        let mut fixture = Self {
            store: Store::in_dir(Dir(temp.path().into()), 0o600),
            temp,
            publisher: Publisher::default(),
            snapshot: Snapshot::default(),
        };
        let (list, labels) = (&mut fixture.snapshot.groups.list, "x".repeat(100));
        list.extend((0..5000).map(|id| group(id, &labels, &[1000])));
        (0..2).for_each(|_| _ = fixture.publish());
        Some(fixture)
    }

    /// Adds a call to one group. Returns whether the spare has taken that snapshot.
    fn publish(&mut self) -> bool {
        let Snapshot { status, groups } = &mut self.snapshot;
        let mut changed = vec![status.collector.serial == 0; groups.list.len()];
        status.collector.serial += 1;
        groups.list[7].stats.merge(&group(7, "", &[1000]).stats);
        changed[7] = true;
        // A new file may get the inode of one that was removed, but not its name.
        let spare = |publisher: &Publisher| Some(publisher.spare.as_ref()?.0.to_path_buf());
        let before = spare(&self.publisher);
        (self
            .publisher
            .publish(&self.store, (status, groups), &changed))
        .unwrap();
        before.is_some() && before == spare(&self.publisher)
    }

    fn check(&self) {
        assert!(unpadded(&fs::read(self.store.snapshot()).unwrap()) == self.snapshot.to_bytes());
    }

    fn files(&self) -> usize {
        fs::read_dir(&self.temp).unwrap().count()
    }

    fn age_spare(&mut self) {
        self.publisher.spare.as_mut().unwrap().1.age.since -= MAX_AGE;
    }
}

#[test]
fn two_files_take_turns_and_a_shorter_snapshot_leaves_nothing_of_a_longer_one() {
    let Some(mut fixture) = Fixture::new() else {
        return;
    };
    assert!((0..5).all(|_| fixture.publish()));
    fixture.snapshot.groups.list.truncate(4001);
    assert!(fixture.publish());
    fixture.check();
    assert_eq!(fixture.files(), 2);
    fixture.publisher.remove_spare();
    assert_eq!(fixture.files(), 1);
}

#[test]
fn a_ledger_that_grows_a_little_moves_no_group_and_the_public_reader_skips_its_padding() {
    for tombstones in 0..2 {
        let Some(mut fixture) = Fixture::new() else {
            return;
        };
        for sent in [1, 1 << 8, 1 << 16, 1 << 32] {
            let ledger = &mut fixture.snapshot.status.ledger;
            (ledger.total.sent, ledger.tombstones) = (sent, vec![Default::default(); tombstones]);
            assert!(fixture.publish());
            assert!(
                fixture
                    .publisher
                    .live
                    .as_ref()
                    .unwrap()
                    .age
                    .has_only_patches
            );
        }
        let public = cmdstat_protocol::snapshot::Snapshot::open(fixture.store.snapshot()).unwrap();
        assert_eq!(
            (public.ledger, public.groups.len()),
            (fixture.snapshot.status.ledger, 5000)
        );
    }
}

#[test]
fn a_file_that_another_program_has_opened_read_linked_or_changed_is_not_written_over() {
    let uses: [fn(&Path) -> Option<File>; 5] = [
        |path| File::open(path).ok(),
        |path| fs::read(path).map(|_| None).unwrap(),
        |path| {
            fs::hard_link(path, path.with_extension("saved"))
                .map(|()| None)
                .unwrap()
        },
        |path| {
            fs::set_permissions(path, Permissions::from_mode(0o666))
                .map(|()| None)
                .unwrap()
        },
        |path| fs::write(path, "something else").map(|()| None).unwrap(),
    ];
    for use_it in uses {
        let Some(mut fixture) = Fixture::new() else {
            return;
        };
        let (held, before) = (
            use_it(&fixture.store.snapshot()),
            fixture.snapshot.to_bytes(),
        );
        assert_eq!(
            [(); 4].map(|()| fixture.publish()),
            [true, false, true, true]
        );
        fixture.check();
        if let Some(mut held) = held {
            let mut bytes = Vec::new();
            held.read_to_end(&mut bytes).unwrap();
            assert!(unpadded(&bytes) == before);
        }
    }
}

#[test]
fn a_reader_that_opens_the_spare_while_it_is_written_waits_and_ends_no_process() {
    let Some(mut fixture) = Fixture::new() else {
        return;
    };
    let (path, spare) = fixture.publisher.spare.as_mut().unwrap();
    let file = spare.reopen(path).unwrap();
    let mut impatient = File::options();
    let refusal = impatient
        .read(true)
        .custom_flags(libc::O_NONBLOCK)
        .open(&path)
        .unwrap_err();
    assert_eq!(refusal.kind(), std::io::ErrorKind::WouldBlock);
    drop(file);
    assert!(Snapshot::open(path, Part::Everything).is_ok());
}

#[test]
fn an_old_file_is_given_up_unless_it_is_on_the_disk_already() {
    for is_synced in [false, true] {
        let Some(mut fixture) = Fixture::new() else {
            return;
        };
        let spare = File::open(&fixture.publisher.spare.as_ref().unwrap().0).unwrap();
        if is_synced {
            spare.sync_all().unwrap();
        }
        // A tmpfs has no disk, and any program may sync all files.
        let is_on_disk = has_reached_disk(&spare);
        drop(spare);
        fixture.age_spare();
        let is_reused = fixture.publish();
        let has_got_there = has_reached_disk(&File::open(fixture.store.snapshot()).unwrap());
        assert!(if is_reused {
            has_got_there
        } else {
            !is_on_disk
        });
        fixture.age_spare();
        fixture.publisher.expire_spare();
        assert_eq!(fixture.files(), 1);
    }
}
