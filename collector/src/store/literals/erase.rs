//! Erases raw texts. It works on the files itself: a collector that runs without
//! `--keep-literals` holds no raw text, and so cannot write any back.

use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use anyhow::{Context, bail};

use super::files::{self, Kind, LiteralFile};
use crate::store::dir::Dir;
use crate::store::history::literals::{self as history, Erased};
use crate::store::snapshot::{Error, Part, Snapshot};
use crate::store::{Lock, Store};
use crate::sys::message::say;
use crate::sys::{self, clock};

/// Root becomes the owner of the directory for good.
pub fn erase(dir: &Dir) -> anyhow::Result<()> {
    let place = dir.path().display();
    let denied = || format!("cannot change the files in {place}");
    if files::list(dir).with_context(denied)?.is_empty() {
        bail!("no statistics in {place}: name the collector's directory with --dir");
    }
    if sys::is_root() {
        // So the new files stay the collector's, and no link in its directory leads root elsewhere.
        let owner = (dir.lock().symlink_metadata()).or_else(|_| dir.path().metadata())?;
        sys::become_user(owner.uid(), owner.gid()).with_context(denied)?;
    }
    // The lock is held to the end, so that no collector starts meanwhile.
    let lock = Lock::try_take(dir, 0o640, None).with_context(denied)?;
    let running_since_ns = match lock {
        Some(_) => u64::MAX,
        None => started_without_literals(dir)?,
    };

    let mut failed = false;
    for file in files::list(dir).with_context(denied)? {
        if let Err(error) = erase_file(dir, &file, running_since_ns) {
            say!("cannot erase {}: {error:#}", file.path.display());
            failed = true;
        }
    }
    if failed {
        bail!("raw texts may remain in {place}");
    }
    remove(&dir.literals()).with_context(denied)?;
    File::open(dir.path())?.sync_all()?;
    say!("the collector's files in {place} hold no raw text; statement logs are left as they are");
    Ok(())
}

/// When the running collector started. It fails unless that one is known to keep no literals.
fn started_without_literals(dir: &Dir) -> anyhow::Result<u64> {
    let place = dir.path().display();
    let collector =
        Snapshot::open(&dir.snapshot(), Part::Status).map(|found| found.status.collector);
    match collector {
        Ok(collector) if collector.keep_literals && !collector.stopped => bail!(
            "the collector on {place} runs with --keep-literals, and would write raw texts again: \
             stop it, or restart it without that flag"
        ),
        Ok(collector) if !collector.stopped => Ok(collector.started_ns),
        _ => bail!("the collector on {place} has no current snapshot: try again, or stop it"),
    }
}

fn erase_file(dir: &Dir, file: &LiteralFile, running_since_ns: u64) -> anyhow::Result<()> {
    let path = &file.path;
    let metadata = match path.metadata() {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(()),
        metadata => metadata?,
    };
    let store = Store::in_dir(dir.clone(), metadata.mode() & 0o777);
    let erased = match file.kind {
        Kind::Snapshot => erase_snapshot(&store, path)?,
        Kind::OpenPeriod => history::erase_open_period(&store, path)?,
        Kind::Database => history::erase_database(path)?,
        // The running collector is writing it.
        Kind::Temporary if clock::wall_of(metadata.modified()?) >= running_since_ns => Erased::Done,
        Kind::Temporary | Kind::OrphanLog => return Ok(remove(path)?),
    };
    let Erased::Damaged(why) = erased else {
        return Ok(());
    };
    if file.kind == Kind::Database {
        if !file.set_aside {
            bail!("{why}; start the collector, which sets it aside, and then try again");
        }
        for suffix in ["-wal", "-shm"] {
            let mut beside = path.clone().into_os_string();
            beside.push(suffix);
            remove(beside.as_ref())?;
        }
    }
    remove(path)?;
    say!("removed {}, which cannot be cleaned: {why}", path.display());
    Ok(())
}

fn erase_snapshot(store: &Store, path: &Path) -> anyhow::Result<Erased> {
    let mut snapshot = match Snapshot::open(path, Part::Everything) {
        Err(error @ (Error::Damaged(_) | Error::NotASnapshot)) => {
            return Ok(Erased::Damaged(error.to_string()));
        }
        snapshot => snapshot?,
    };
    let kept = std::mem::take(&mut snapshot.status.collector.keep_literals);
    if snapshot.groups.drop_literals() || kept {
        store.replace_synced(path, &snapshot.to_bytes())?;
    }
    Ok(Erased::Done)
}

fn remove(path: &Path) -> io::Result<()> {
    match fs::remove_file(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
        outcome => outcome,
    }
}
