//! Raw texts that a run with `--keep-literals` has left in the directory.
//!
//! A marker file stands for them from that run until `cmdstat erase-literals`, since a search
//! could not tell what free pages and damaged files hold. It lists the places outside the directory
//! where the snapshot has lain meanwhile.

mod erase;
mod files;

use std::collections::BTreeSet;
use std::fs;
use std::io::Write;
use std::os::unix::ffi::OsStrExt;

pub use erase::erase;

use crate::store::Store;
use crate::store::dir::Dir;
use crate::sys::message::say;

/// Makes the marker, if it is not there.
pub fn mark(store: &Store) {
    if !store.dir.literals().exists() {
        write_marker(store);
    }
}

/// Adds where the snapshot lay until now, and where it will lie.
fn write_marker(store: &Store) {
    let linked = fs::read_link(store.dir.snapshot()).ok();
    let mut places = BTreeSet::from_iter(files::earlier_places(&store.dir));
    places.extend(linked.into_iter().chain(store.elsewhere.clone()));
    let names = Vec::from_iter(places.iter().map(|path| path.as_os_str().as_bytes()));
    // If this fails, the next start finds the texts in the snapshot or in history.
    let _ = store.replace(&store.dir.literals(), |file| {
        file.write_all(&names.join(&0))
    });
}

/// Says that raw texts remain, unless this collector `keeps` them too. With `found`, some are
/// known to be there whatever the marker says.
pub fn at_start(store: &Store, found: bool, keeps: bool) {
    if found || keeps || store.dir.literals().exists() {
        write_marker(store);
    }
    if keeps || !(found || store.dir.literals().exists()) {
        return;
    }
    // A starting collector replaces these two by itself.
    let replaced = [store.snapshot(), store.dir.checkpoint()];
    match files::list(&store.dir) {
        Ok(files) if files.iter().all(|file| replaced.contains(&file.path)) => {
            let _ = fs::remove_file(store.dir.literals());
        }
        _ => say!("{}", warning(&store.dir)),
    }
}

pub fn warning(dir: &Dir) -> String {
    format!(
        "raw texts from a run with --keep-literals remain on disk in {}: readers do not show \
         them, and `cmdstat erase-literals` erases them and keeps the figures",
        dir.path().display()
    )
}
