//! What a starting collector carries on from.

use std::fs;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use anyhow::{Context, bail};
use cmdstat_protocol::snapshot::{Error, Outage, Snapshot};

use super::{Lock, Store};
use crate::message::say;
use crate::sys::clock::SECOND;

/// The outages that are listed; all count towards the time down.
const MAX_OUTAGES: usize = 16;

/// The newest good snapshot, with the outage since then entered; or an empty one.
pub fn resume(store: &Store, lock: &Lock, now_ns: u64) -> anyhow::Result<Snapshot> {
    let checkpoint = store.dir.checkpoint();
    let mut paths = vec![store.dir.snapshot(), checkpoint.clone()];
    // A directory that was emptied means a fresh start, whatever is left in a runtime folder.
    if lock.current_until_ns.is_some() || store.named_by_operator {
        paths.extend(store.elsewhere.clone());
    }

    let (mut newest, mut damaged) = (None::<(Snapshot, &PathBuf)>, Vec::new());
    for path in &paths {
        match Snapshot::open(path) {
            Ok(found) => {
                let serial = found.collector.serial;
                if (newest.as_ref()).is_none_or(|(best, _)| serial > best.collector.serial) {
                    newest = Some((found, path));
                }
            }
            Err(Error::Io(error)) if error.kind() == ErrorKind::NotFound => {}
            Err(error @ (Error::Damaged(_) | Error::NotASnapshot)) => damaged.push((path, error)),
            Err(error) => bail!("cannot resume from {}: {error}", path.display()),
        }
    }
    for (path, error) in damaged.iter().filter(|(path, _)| path.exists()) {
        let aside = set_aside(path, now_ns)
            .with_context(|| format!("cannot set aside {} ({error})", path.display()))?;
        say!(
            "cannot use {}: {error}; it is kept as {}",
            path.display(),
            aside.display()
        );
    }

    let Some((mut snapshot, path)) = newest else {
        if !damaged.is_empty() {
            say!("no good snapshot is left, so the statistics begin anew");
        }
        let mut fresh = Snapshot::default();
        fresh.collector.since_ns = now_ns;
        return Ok(fresh);
    };
    let before = &mut snapshot.collector;
    let mut outage = Outage::default();
    (outage.from_ns, outage.until_ns) = (before.taken_ns, now_ns);
    outage.crashed = !before.stopped;
    if *path == checkpoint {
        say!("resuming from the checkpoint {}", path.display());
    } else if outage.crashed {
        // A quiet collector writes no snapshots, so its last one may be far older than the crash.
        outage.from_ns = outage.from_ns.max(lock.current_until_ns.unwrap_or(0));
    }
    outage.from_ns = outage.from_ns.min(now_ns);
    before.down_ns = before.down_ns.saturating_add(now_ns - outage.from_ns);
    before.outages.push(outage);
    before
        .outages
        .drain(..before.outages.len().saturating_sub(MAX_OUTAGES));
    // Their senders report them again within seconds.
    snapshot.backends.clear();
    Ok(snapshot)
}

/// Renames a file, or the one that it links to, to a name that nothing has yet.
pub fn set_aside(path: &Path, now_ns: u64) -> io::Result<PathBuf> {
    let path = fs::canonicalize(path)?;
    if !path.is_file() {
        return Err(io::Error::other("it is not a regular file"));
    }
    let mut names =
        (now_ns / SECOND..).map(|time| path.with_added_extension(format!("damaged-{time}")));
    let aside = names.find(|name| name.symlink_metadata().is_err());
    let aside = aside.ok_or(ErrorKind::AlreadyExists)?;
    fs::rename(&path, &aside)?;
    Ok(aside)
}
