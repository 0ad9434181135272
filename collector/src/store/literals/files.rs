//! Finds the collector's files that can hold raw texts.

use std::ffi::OsStr;
use std::fs;
use std::io::{self, ErrorKind};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use crate::store::dir::Dir;
use crate::store::history;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Snapshot,
    OpenPeriod,
    Database,
    /// A write-ahead log whose database is gone.
    OrphanLog,
    Temporary,
}

pub struct LiteralFile {
    pub path: PathBuf,
    pub kind: Kind,
    pub set_aside: bool,
}

/// The places of the snapshot that the marker lists.
pub fn earlier_places(dir: &Dir) -> Vec<PathBuf> {
    let marker = fs::read(dir.literals()).unwrap_or_default();
    let names = marker
        .split(|&byte| byte == 0)
        .filter(|name| !name.is_empty());
    names.map(|name| OsStr::from_bytes(name).into()).collect()
}

/// The files that may hold raw texts: those in the directory, those beside what its files link to,
/// and those in the snapshot's earlier places.
pub fn list(dir: &Dir) -> io::Result<Vec<LiteralFile>> {
    let [database, ..] = history::files(dir);
    let mut found = Vec::new();
    for (path, kind) in [
        (dir.snapshot(), Kind::Snapshot),
        (dir.checkpoint(), Kind::Snapshot),
        (database, Kind::Database),
    ] {
        add_family(&path, kind, &mut found)?;
        if let Ok(target) = fs::read_link(&path) {
            add_family(&dir.path().join(target), kind, &mut found)?;
        }
    }
    for place in earlier_places(dir) {
        if fs::read_link(dir.snapshot()).ok().as_ref() != Some(&place) {
            add_family(&dir.path().join(place), Kind::Snapshot, &mut found)?;
        }
    }
    Ok(found)
}

/// Adds the file `base`, and those that the collector names after it.
fn add_family(base: &Path, kind: Kind, found: &mut Vec<LiteralFile>) -> io::Result<()> {
    let (Some(folder), Some(base_name)) = (base.parent(), base.file_name()) else {
        return Ok(());
    };
    let entries = match fs::read_dir(folder) {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(()),
        entries => entries?,
    };
    for entry in entries {
        let entry = entry?;
        let (path, name) = (entry.path(), entry.file_name());
        if let Some((kind, set_aside)) = classify(name.as_bytes(), base_name.as_bytes(), kind)
            && entry.file_type()?.is_file()
            && !(kind == Kind::OrphanLog && has_database(&path))
        {
            found.push(LiteralFile {
                path,
                kind,
                set_aside,
            });
        }
    }
    Ok(())
}

fn has_database(log: &Path) -> bool {
    let database = log.as_os_str().as_bytes().strip_suffix(b"-wal");
    database.is_some_and(|path| Path::new(OsStr::from_bytes(path)).exists())
}

/// The kind of the file `name` and whether it was set aside, if it is named after `base`.
fn classify(name: &[u8], base: &[u8], kind: Kind) -> Option<(Kind, bool)> {
    let after = |name: &[u8]| Some(String::from_utf8_lossy(name.strip_prefix(base)?).into_owned());
    if let Some(rest) = name.strip_prefix(b".").and_then(after) {
        let rest = rest.strip_prefix(".period").unwrap_or(&rest);
        return rest
            .starts_with(".tmp-")
            .then_some((Kind::Temporary, false));
    }
    let rest = after(name)?;
    let (kind, rest) = match (rest.strip_prefix(".period"), rest.strip_suffix("-wal")) {
        (Some(rest), _) => (Kind::OpenPeriod, rest),
        (_, Some(rest)) => (Kind::OrphanLog, rest),
        _ => (kind, &*rest),
    };
    let time = rest
        .strip_prefix(".damaged-")
        .or(rest.strip_prefix(".displaced-"));
    let set_aside = time.is_some_and(|time| time.parse::<u64>().is_ok());
    (set_aside || rest.is_empty()).then_some((kind, set_aside))
}
