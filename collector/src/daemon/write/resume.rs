//! What a starting collector carries on from.

use std::io::ErrorKind;
use std::path::PathBuf;

use anyhow::{Context, bail};
use cmdstat_protocol::snapshot::Outage;

use crate::store::snapshot::{Error, Part, Snapshot};
use crate::store::{Lock, Store, set_aside};
use crate::sys::message::say;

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

    let (mut newest, mut damaged) = (None::<(Snapshot, &PathBuf)>, Vec::<(&PathBuf, _)>::new());
    for path in &paths {
        match Snapshot::open(path, Part::Everything) {
            Ok(found) if found.status.collector.imported => bail!(
                "{} holds imported logs, which a collector's retention would remove: choose another with --dir",
                store.dir.path().display()
            ),
            Ok(found) => {
                let serial = found.status.collector.serial;
                if (newest.as_ref()).is_none_or(|(best, _)| serial > best.status.collector.serial) {
                    newest = Some((found, path));
                }
            }
            Err(Error::Io(error)) if error.kind() == ErrorKind::NotFound => {}
            Err(error @ (Error::Damaged(_) | Error::NotASnapshot)) => damaged.push((path, error)),
            Err(error) => bail!("cannot resume from {}: {error}", path.display()),
        }
    }
    // A snapshot is never synced, so a power cut may leave it empty. That is no damage.
    if (newest.as_ref()).is_some_and(|(found, _)| !found.status.collector.stopped) {
        let is_empty = |path: &PathBuf| path.metadata().is_ok_and(|file| file.len() == 0);
        damaged.retain(|(path, _)| **path == checkpoint || !is_empty(path));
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
        fresh.status.collector.since_ns = now_ns;
        return Ok(fresh);
    };
    let before = &mut snapshot.status.collector;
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
    snapshot.status.backends.clear();
    let incidents = &mut snapshot.status.incidents;
    (incidents.episodes.iter_mut()).for_each(|episode| episode.ongoing = false);
    (incidents.spells.iter_mut()).for_each(|spell| spell.ongoing = false);
    Ok(snapshot)
}
