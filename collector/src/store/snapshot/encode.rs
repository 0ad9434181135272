//! Writes snapshots.

use std::fs::File;
use std::hash::Hasher;
use std::io::{self, Seek, SeekFrom, Write};
use std::os::unix::fs::FileExt;

use ahash::AHashMap;
use cmdstat_protocol::snapshot::Envelope;
use cmdstat_protocol::snapshot::codec::{Field, put_framed, put_str};
use compact_str::CompactString;
use twox_hash::XxHash3_64;

use crate::model::{Dimension, Dimensions, Group, Groups, Outlines, Stats, Status};
use crate::sys::prefetch;

/// So many neighbouring groups are encoded together, and again when one of them has changed.
const CHUNK: usize = 16;
/// So much is written, or read back, at a time: it stays in the processor's cache.
const BUFFER: usize = 256 << 10;
const MAX_DETAILS: usize = 1024;
/// Where the fields begin: after the envelope, and their own length.
const FIELDS_START: u64 = Envelope::LEN as u64 + 4;

/// Writes one table's snapshots, and keeps the encoded bytes of the groups that do not change.
#[derive(Default)]
pub struct Encoder {
    /// One is `None` unless it is up to date.
    chunks: Vec<Option<Box<[u8]>>>,
    /// For each chunk, whether it has groups without a call.
    has_running: Vec<bool>,
    groups: usize,
}

/// Memory to work in, and the encoded details by their id: many groups share a few.
#[derive(Default)]
struct Scratch {
    counts: Vec<u64>,
    details: AHashMap<u64, Vec<u8>>,
}

/// A group that only samples have seen. A reader of the first release expects a call in each
/// group, so these have a list of their own.
fn is_running(group: &Group) -> bool {
    group.stats.calls == 0
}

impl Encoder {
    /// Catches up with a table. `changed` says of each group whether it is not the one that stood
    /// at its position at the last call.
    pub fn update(&mut self, groups: &[Group], changed: &[bool]) {
        let shrank = groups.len() < std::mem::replace(&mut self.groups, groups.len());
        self.chunks.resize(groups.len().div_ceil(CHUNK), None);
        self.has_running.resize(self.chunks.len(), false);
        let mut stale = 0;
        for (at, (groups, changed)) in groups.chunks(CHUNK).zip(changed.chunks(CHUNK)).enumerate() {
            let lost_its_end = shrank && changed.len() < CHUNK;
            if lost_its_end || changed.contains(&true) {
                (self.chunks[at], stale) = (None, stale + 1);
                self.has_running[at] = groups.iter().any(is_running);
            }
        }
        // In a table that changes all over, the bytes would be out of date before their second use.
        if 2 * stale <= self.chunks.len() {
            let (mut bytes, mut scratch) = (Vec::new(), Scratch::default());
            let all = self.chunks.iter_mut().zip(groups.chunks(CHUNK));
            for (chunk, groups) in all.filter(|(chunk, _)| chunk.is_none()) {
                bytes.clear();
                put_chunk(groups, |_| true, &mut bytes, &mut scratch);
                *chunk = Some(bytes[..].into());
            }
        }
    }

    /// Writes the groups of the last update into an empty file, which must be open for reading too.
    pub fn write(&self, mut file: &File, status: &Status, groups: &Groups) -> io::Result<()> {
        let (mut head, mut tail) = (Vec::new(), Vec::new());
        let chunks = groups.list.chunks(CHUNK).zip(&self.has_running);
        let running = chunks.filter(|(_, has)| **has).flat_map(|(chunk, _)| chunk);
        let running = Vec::from_iter(running.filter(|group| is_running(group)));
        put_head(
            status,
            &groups.other,
            groups.list.len() - running.len(),
            &mut head,
        );
        put_tail(status, &running, &groups.outlines, |_| true, &mut tail);
        // The checksum begins with the length of what follows. If that is not known yet, the file
        // is read back for it.
        let lens = (self.chunks.iter()).map(|chunk| chunk.as_ref().map(|bytes| bytes.len()));
        let mut hasher =
            (lens.sum::<Option<usize>>()).map(|len| hasher(head.len() + len + tail.len()));

        let (mut buffer, mut scratch) = (head, Scratch::default());
        file.seek(SeekFrom::Start(FIELDS_START))?;
        let mut flush = |buffer: &mut Vec<u8>| {
            hasher.iter_mut().for_each(|hasher| hasher.write(buffer));
            file.write_all(buffer).map(|()| buffer.clear())
        };
        for (chunk, groups) in self.chunks.iter().zip(groups.list.chunks(CHUNK)) {
            match chunk {
                None => put_chunk(groups, |_| true, &mut buffer, &mut scratch),
                Some(bytes) => buffer.extend_from_slice(bytes),
            }
            if buffer.len() >= BUFFER {
                flush(&mut buffer)?;
            }
        }
        buffer.extend(tail);
        flush(&mut buffer)?;

        let len = (file.stream_position()? - FIELDS_START) as usize;
        let body_len = u32::try_from(len + 4).map_err(|_| io::ErrorKind::FileTooLarge)?;
        let checksum = hasher
            .map_or_else(|| read_back(file, len, buffer), Ok)?
            .finish();
        let envelope = Envelope { body_len, checksum }.to_bytes();
        file.write_all_at(&[&envelope[..], &(len as u32).to_le_bytes()].concat(), 0)
    }
}

/// The start of the checksum of a snapshot whose fields take `len` bytes.
fn hasher(len: usize) -> XxHash3_64 {
    let mut hasher = XxHash3_64::new();
    hasher.write(&(len as u32).to_le_bytes());
    hasher
}

/// Hashes the `len` bytes of fields in a file. `buffer` is only memory to work in.
fn read_back(file: &File, len: usize, mut buffer: Vec<u8>) -> io::Result<XxHash3_64> {
    let mut hasher = hasher(len);
    for start in (0..len).step_by(BUFFER) {
        buffer.resize(BUFFER.min(len - start), 0);
        file.read_exact_at(&mut buffer, FIELDS_START + start as u64)?;
        hasher.write(&buffer);
    }
    Ok(hasher)
}

fn put_chunk(
    groups: &[Group],
    mut with_text: impl FnMut(&Group) -> bool,
    out: &mut Vec<u8>,
    scratch: &mut Scratch,
) {
    prefetch_all(groups);
    for group in groups.iter().filter(|group| !is_running(group)) {
        put_group(group, with_text(group), out, scratch);
    }
}

/// Appends a whole snapshot to `out`. A group for which `with_text` is false gets an empty text,
/// and is only of use to a reader that has met its command before.
pub fn put_snapshot(
    status: &Status,
    (groups, other, outlines): (&[Group], &[Stats; 2], &Outlines),
    mut with_text: impl FnMut(&Group) -> bool,
    out: &mut Vec<u8>,
) {
    let start = out.len();
    out.resize(start + Envelope::LEN, 0);
    put_framed(out, |out| {
        let running = Vec::from_iter(groups.iter().filter(|group| is_running(group)));
        put_head(status, other, groups.len() - running.len(), out);
        let mut scratch = Scratch::default();
        (groups.chunks(CHUNK))
            .for_each(|groups| put_chunk(groups, &mut with_text, out, &mut scratch));
        put_tail(status, &running, outlines, with_text, out);
    });
    let (header, body) = out[start..].split_at_mut(Envelope::LEN);
    header.copy_from_slice(&Envelope::of(body).to_bytes());
}

impl super::Snapshot {
    /// The contents of its file.
    pub fn to_bytes(&self) -> Vec<u8> {
        let Groups {
            list,
            other,
            outlines,
        } = &self.groups;
        let mut bytes = Vec::new();
        put_snapshot(&self.status, (list, other, outlines), |_| true, &mut bytes);
        bytes
    }
}

/// Fetches what these groups point to, so that the waits for memory overlap.
fn prefetch_all(groups: &[Group]) {
    for group in groups {
        prefetch(&**group.command());
        group.stats.histogram.prefetch();
        prefetch(group.parts().as_ptr());
    }
    for group in groups {
        prefetch(group.command().text.as_ptr());
        for part in group.parts().iter().filter(|_| group.is_split()).take(8) {
            part.prefetch();
        }
    }
    for group in groups.iter().filter(|group| group.is_split()) {
        (group.parts().iter().take(8)).for_each(|part| part.stats.histogram.prefetch());
    }
}

/// All that comes before the first group.
fn put_head(status: &Status, other: &[Stats; 2], groups: usize, out: &mut Vec<u8>) {
    status.collector.put(out);
    status.health.put(out);
    status.ledger.put(out);
    (other.iter()).for_each(|stats| put_stats(stats, out, &mut Vec::new()));
    (groups as u64).put(out);
}

/// All that comes after the last group. Appended fields are left out if all are empty.
fn put_tail(
    status: &Status,
    running: &[&Group],
    outlines: &Outlines,
    mut with_text: impl FnMut(&Group) -> bool,
    out: &mut Vec<u8>,
) {
    status.backends.put(out);
    if running.is_empty() && outlines.is_empty() && status.incidents == Default::default() {
        return;
    }
    status.incidents.put(out);
    (running.len() as u64).put(out);
    let mut scratch = Scratch::default();
    (running.iter()).for_each(|group| put_group(group, with_text(group), out, &mut scratch));
    (outlines.iter().len() as u64).put(out);
    for (plan, outline) in outlines.iter() {
        put_framed(out, |out| {
            plan.put(out);
            put_str(outline, out);
        });
    }
}

fn put_details(dimensions: &Dimensions, out: &mut Vec<u8>, scratch: &mut Scratch) {
    if scratch.details.len() > MAX_DETAILS {
        scratch.details.clear();
    }
    let details = (scratch.details.entry(dimensions.details_id())).or_insert_with(|| {
        // There are far fewer than the 250 that a single byte counts.
        let mut details = vec![0];
        for (dimension, value) in dimensions.details().take(250) {
            put_str(dimension.name(), &mut details);
            put_str(value, &mut details);
            details[0] += 1;
        }
        details
    });
    out.extend_from_slice(details);
}

fn put_group(group: &Group, with_text: bool, out: &mut Vec<u8>, scratch: &mut Scratch) {
    let command = group.command();
    put_framed(out, |out| {
        command.id.fingerprint.put(out);
        command.normalizer.put(out);
        put_str(if with_text { &command.text } else { "" }, out);
        out.extend([command.cut, command.id.nested, command.incomplete].map(u8::from));
        for label in Dimension::LABELS {
            put_str(group.dimensions().get(label), out);
        }
        group.query_id.put(out);
        put_stats(&group.stats, out, &mut scratch.counts);
        if group.is_split() || group.dimensions().details_id() != 0 {
            put_details(group.dimensions(), out, scratch);
        }
        if group.is_split() {
            (group.parts().len() as u64).put(out);
            for part in group.parts() {
                put_framed(out, |out| {
                    put_details(part.dimensions(), out, scratch);
                    put_stats(&part.stats, out, &mut scratch.counts);
                });
            }
        }
    });
}

/// `counts` is only memory to work in.
fn put_stats(stats: &Stats, out: &mut Vec<u8>, counts: &mut Vec<u64>) {
    let extras = stats.extras();
    put_framed(out, |out| {
        [stats.calls, extras.errors, stats.rows]
            .iter()
            .for_each(|count| count.put(out));
        [stats.total_ns, stats.squares]
            .iter()
            .for_each(|sum| sum.put(out));
        let bounds = [
            stats.min_ns,
            stats.max_ns,
            stats.first_seen_ns,
            stats.last_seen_ns,
        ];
        bounds.iter().for_each(|ns| ns.put(out));
        match stats.histogram.small_counts() {
            Some((first_index, counts)) => put_counts(first_index, counts, out),
            None => put_counts(stats.histogram.to_counts(counts), counts, out),
        }
        put_named(&extras.errors_by_code, out);
        put_named(&extras.counters, out);
        extras.counters_omitted.put(out);
        put_framed(out, |out| {
            stats.slowest_ended_ns.put(out);
            stats.slowest_pid.put(out);
            let run = &extras.slowest;
            for text in [&run.route, &run.controller, &run.traceparent, &run.text] {
                put_str(text, out);
            }
        });
        if !extras.waits.is_empty() {
            put_named(&extras.waits, out);
        }
    });
}

fn put_counts<T: Copy + Into<u64>>(first_index: i32, counts: &[T], out: &mut Vec<u8>) {
    first_index.put(out);
    (counts.len() as u64).put(out);
    let counts = counts.iter().map(|&count| count.into());
    // As a rule every count is a single byte.
    match counts.clone().fold(0, |all, count| all | count) {
        ..=250 => out.extend(counts.map(|count| count as u8)),
        _ => counts.for_each(|count| count.put(out)),
    }
}

fn put_named(sums: &[(CompactString, u64)], out: &mut Vec<u8>) {
    (sums.len() as u64).put(out);
    for (name, sum) in sums {
        put_str(name, out);
        sum.put(out);
    }
}
