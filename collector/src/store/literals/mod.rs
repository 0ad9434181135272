//! Raw texts that a run with `--keep-literals` has left in the directory.
//!
//! A marker file stands for them from that run until `cmdstat erase-literals`, since a search
//! could not tell what free pages and damaged files hold.

mod erase;
mod files;

use std::fs;

pub use erase::erase;

use crate::store::Store;
use crate::store::dir::Dir;
use crate::sys::message::say;

/// Makes the marker, if it is not there.
pub fn mark(store: &Store) {
    if !store.dir.literals().exists() {
        // If this fails, the next start finds the texts in the snapshot or in history.
        let _ = store.replace(&store.dir.literals(), |_| Ok(()));
    }
}

/// Says that raw texts remain, unless this collector `keeps` them too. With `found`, some are
/// known to be there whatever the marker says.
pub fn at_start(store: &Store, found: bool, keeps: bool) {
    if found || keeps {
        mark(store);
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
