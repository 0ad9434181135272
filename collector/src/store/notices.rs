//! What the collector has done about damaged or missing files, kept for `cmdstat status`.
//!
//! Each line of the file is a time in nanoseconds since 1970, a space, and a message.

use std::fs;
use std::io::Write;
use std::sync::Mutex;

use crate::store::Store;
use crate::store::dir::Dir;
use crate::sys::clock::{Now, SECOND};
use crate::sys::message::say;

const SHOWN_FOR: u64 = 86_400 * SECOND;
const MAX_NOTICES: usize = 8;

/// Says `message` on standard error, and adds it to the file.
pub fn post(store: &Store, message: &str) {
    static POSTING: Mutex<()> = Mutex::new(());
    let _turn = POSTING.lock();
    let mut notices = recent(&store.dir);
    notices.push((Now::read().wall, message.replace('\n', " ")));
    let newest = &notices[notices.len().saturating_sub(MAX_NOTICES)..];
    // On a full disk, standard error alone has it.
    let _ = store.replace(&store.dir.notices(), |file| {
        (newest.iter()).try_for_each(|(time_ns, message)| writeln!(file, "{time_ns} {message}"))
    });
    say!("{message}");
}

/// The time and the message of each notice of the last day, the oldest first.
pub fn recent(dir: &Dir) -> Vec<(u64, String)> {
    let since_ns = Now::read().wall.saturating_sub(SHOWN_FOR);
    let parse = |line: &str| {
        let (time_ns, message) = line.split_once(' ')?;
        Some((time_ns.parse().ok()?, message.to_owned()))
    };
    let text = fs::read_to_string(dir.notices()).unwrap_or_default();
    let notices = text.lines().filter_map(parse);
    notices.filter(|(time_ns, _)| *time_ns > since_ns).collect()
}
