//! How far each log has been counted. A log is known by its first lines and not by its name, which
//! changes when it is rotated or packed.

use anyhow::ensure;
use serde::{Deserialize, Serialize};
use twox_hash::XxHash3_64;

/// So many lines tell logs apart, though all of one server may begin with the same banner.
const HEAD_LINES: usize = 32;
/// So much of each of those lines counts, and so much of the end of what was read.
const SAMPLED: usize = 1024;
/// The logs that were read longest ago are forgotten first.
const MAX_MARKS: usize = 20_000;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Mark {
    /// What the file was called, for messages.
    pub name: String,
    /// A hash of each of its first lines.
    head: Vec<u64>,
    /// The records before this offset are counted.
    pub counted_until: u64,
    /// How many bytes were read, and a hash of the last of them.
    read: (u64, u64),
    /// The times of its first and its last entry.
    pub times_ns: Option<[u64; 2]>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Marks(pub Vec<Mark>);

/// Follows the bytes of one log, to find its mark and to make its next one.
#[derive(Default)]
pub struct Tracker {
    head: Vec<u64>,
    /// The start of the line that is to join `head` next, and whether it has joined already.
    line: (Vec<u8>, bool),
    /// Its first bytes, by which a short log is known whose only line has grown.
    start: Vec<u8>,
    len: u64,
    tail: Vec<u8>,
    /// The position of its mark.
    known: Option<usize>,
}

fn hash(bytes: &[u8]) -> u64 {
    XxHash3_64::oneshot(bytes)
}

impl Tracker {
    /// Takes the next bytes before they are parsed. Returns the offset up to which the log has been
    /// counted before. It fails if the log begins as a known one did, and goes on otherwise.
    pub fn take(&mut self, bytes: &[u8], marks: &Marks) -> anyhow::Result<u64> {
        if self.head.len() < HEAD_LINES {
            self.add_to_head(bytes);
            self.find(marks);
        }
        let Some(mark) = self.known.map(|at| &marks.0[at]) else {
            self.add_to_tail(bytes);
            return Ok(0);
        };
        let (was_before, to_end) = (self.len < mark.read.0, mark.read.0.saturating_sub(self.len));
        let (before, after) = bytes.split_at(to_end.min(bytes.len() as u64) as usize);
        self.add_to_tail(before);
        let differs = was_before && self.len == mark.read.0 && hash(&self.tail) != mark.read.1;
        self.add_to_tail(after);
        ensure!(
            !differs,
            "it begins as {} did, which is counted already, but has been edited since",
            mark.name
        );
        Ok(mark.counted_until)
    }

    fn add_to_head(&mut self, bytes: &[u8]) {
        (self.start).extend(bytes.iter().take(SAMPLED - self.start.len()));
        for part in bytes.split_inclusive(|&byte| byte == b'\n') {
            let (line, has_joined) = &mut self.line;
            line.extend(part.iter().take(SAMPLED - line.len()));
            let ends = part.ends_with(b"\n");
            if (ends || line.len() == SAMPLED) && !std::mem::replace(has_joined, true) {
                self.head.push(hash(line.trim_ascii()));
            }
            if ends {
                self.line = Default::default();
            }
            if self.head.len() == HEAD_LINES {
                return;
            }
        }
    }

    fn add_to_tail(&mut self, bytes: &[u8]) {
        self.len += bytes.len() as u64;
        self.tail
            .extend_from_slice(&bytes[bytes.len().saturating_sub(SAMPLED)..]);
        self.tail.drain(..self.tail.len().saturating_sub(SAMPLED));
    }

    /// A log of one line that has no end is known by that.
    fn head(&self) -> Vec<u64> {
        match self.head.is_empty() {
            true => vec![hash(self.line.0.trim_ascii())],
            false => self.head.clone(),
        }
    }

    fn find(&mut self, marks: &Marks) {
        let head = self.head();
        let is_same = |at: &usize| {
            let mark = &marks.0[*at];
            let (len, end) = mark.read;
            (mark.head.iter().zip(&head)).all(|(known, own)| known == own)
                || (self.start.get(..len as usize)).is_some_and(|start| hash(start) == end)
        };
        self.known = (0..marks.0.len())
            .filter(is_same)
            .max_by_key(|&at| marks.0[at].counted_until);
    }

    /// Notes that the log is counted up to an offset, and that it has more entries of these times.
    pub fn mark(
        &mut self,
        marks: &mut Marks,
        name: &str,
        counted_until: u64,
        times_ns: Option<[u64; 2]>,
    ) {
        let old = self.known.map(|at| &marks.0[at]);
        if counted_until <= old.map_or(0, |old| old.counted_until) {
            return;
        }
        let times_ns = [old.and_then(|old| old.times_ns), times_ns]
            .into_iter()
            .flatten();
        let new = Mark {
            name: name.into(),
            head: self.head(),
            counted_until,
            read: (self.len, hash(&self.tail)),
            times_ns: times_ns.reduce(|a, b| [a[0].min(b[0]), a[1].max(b[1])]),
        };
        if let Some(at) = self.known {
            marks.0.remove(at);
        }
        marks
            .0
            .drain(..(marks.0.len() + 1).saturating_sub(MAX_MARKS));
        self.known = Some(marks.0.len());
        marks.0.push(new);
    }

    /// Another log that has entries within these times.
    pub fn overlap<'a>(&self, marks: &'a Marks, [first_ns, last_ns]: [u64; 2]) -> Option<&'a Mark> {
        let others = (marks.0.iter().enumerate()).filter(|(at, _)| Some(*at) != self.known);
        // Logs that follow each other may share a little time at their ends.
        let shares_half = |[first, last]: [u64; 2]| {
            let shared_ns = last.min(last_ns).saturating_sub(first.max(first_ns));
            shared_ns > (last - first).min(last_ns - first_ns) / 2
        };
        others
            .map(|(_, mark)| mark)
            .find(|mark| mark.times_ns.is_some_and(shares_half))
    }
}
