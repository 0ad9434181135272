//! Writes snapshots.

use std::fs::File;
use std::hash::Hasher;
use std::io::{self, IoSlice, Write};
use std::os::unix::fs::FileExt;

use cmdstat_protocol::snapshot::Envelope;
use cmdstat_protocol::snapshot::codec::{Field, put_framed, put_str};
use compact_str::CompactString;
use twox_hash::XxHash3_64;

use crate::model::{Dimension, Group, Groups, Stats, Status};
use crate::sys::prefetch;

/// So many neighbouring groups are encoded together, and again when one of them has changed.
const CHUNK: usize = 16;
/// So much is hashed and then written at a time, while it is in the processor's cache.
const WRITE_AT_ONCE: usize = 256 << 10;

/// Writes one table's snapshots, and keeps the encoded bytes of the groups that do not change.
#[derive(Default)]
pub struct Encoder {
    chunks: Vec<Vec<u8>>,
    groups: usize,
}

impl Encoder {
    /// Catches up with a table. `changed` says of each group whether it is not the one that stood
    /// at its position at the last call.
    pub fn update(&mut self, groups: &[Group], changed: &[bool]) {
        let shrank = groups.len() < std::mem::replace(&mut self.groups, groups.len());
        self.chunks
            .resize_with(groups.len().div_ceil(CHUNK), Vec::new);
        let (mut bytes, mut counts) = (Vec::new(), Vec::new());
        let parts = groups.chunks(CHUNK).zip(changed.chunks(CHUNK));
        for (chunk, (groups, changed)) in self.chunks.iter_mut().zip(parts) {
            let lost_its_end = shrank && groups.len() < CHUNK;
            if !(lost_its_end || changed.contains(&true)) {
                continue;
            }
            prefetch_all(groups);
            bytes.clear();
            (groups.iter()).for_each(|group| put_group(group, true, &mut bytes, &mut counts));
            if !(bytes.len()..bytes.len() * 3 / 2).contains(&chunk.capacity()) {
                *chunk = Vec::with_capacity(bytes.len() + bytes.len() / 16);
            }
            chunk.clear();
            chunk.extend_from_slice(&bytes);
        }
    }

    /// Writes a snapshot with the groups of the last update into an empty file.
    pub fn write(&self, mut file: &File, status: &Status, other: &[Stats; 2]) -> io::Result<()> {
        let (mut head, mut tail) = (vec![0; Envelope::LEN + 4], Vec::new());
        put_head(status, other, self.groups, &mut head);
        status.backends.put(&mut tail);
        let of_groups: usize = self.chunks.iter().map(Vec::len).sum();
        let body_len = head.len() - Envelope::LEN + of_groups + tail.len();
        let body_len = u32::try_from(body_len).map_err(|_| io::ErrorKind::FileTooLarge)?;
        head[Envelope::LEN..][..4].copy_from_slice(&(body_len - 4).to_le_bytes());

        let mut hasher = XxHash3_64::new();
        hasher.write(&head[Envelope::LEN..]);
        let (mut slices, mut waiting) = (vec![IoSlice::new(&head)], 0);
        for (at, part) in self.chunks.iter().chain([&tail]).enumerate() {
            hasher.write(part);
            slices.push(IoSlice::new(part));
            waiting += part.len();
            if waiting >= WRITE_AT_ONCE || at == self.chunks.len() {
                let mut rest = &mut slices[..];
                while !rest.is_empty() {
                    match file.write_vectored(rest)? {
                        0 => return Err(io::ErrorKind::WriteZero.into()),
                        written => IoSlice::advance_slices(&mut rest, written),
                    }
                }
                slices.clear();
                waiting = 0;
            }
        }
        let checksum = hasher.finish();
        file.write_all_at(&Envelope { body_len, checksum }.to_bytes(), 0)
    }
}

/// Appends a whole snapshot to `out`. A group for which `with_text` is false gets an empty text,
/// and is only of use to a reader that has met its command before.
pub fn put_snapshot(
    status: &Status,
    (groups, other): (&[Group], &[Stats; 2]),
    mut with_text: impl FnMut(&Group) -> bool,
    out: &mut Vec<u8>,
) {
    let start = out.len();
    out.resize(start + Envelope::LEN, 0);
    put_framed(out, |out| {
        put_head(status, other, groups.len(), out);
        let mut counts = Vec::new();
        for groups in groups.chunks(CHUNK) {
            prefetch_all(groups);
            (groups.iter()).for_each(|group| put_group(group, with_text(group), out, &mut counts));
        }
        status.backends.put(out);
    });
    let (header, body) = out[start..].split_at_mut(Envelope::LEN);
    header.copy_from_slice(&Envelope::of(body).to_bytes());
}

impl super::Snapshot {
    /// The contents of its file.
    pub fn to_bytes(&self) -> Vec<u8> {
        let (Groups { list, other }, mut bytes) = (&self.groups, Vec::new());
        put_snapshot(&self.status, (list, other), |_| true, &mut bytes);
        bytes
    }
}

/// Fetches what these groups point to, so that the waits for memory overlap.
fn prefetch_all(groups: &[Group]) {
    for group in groups {
        prefetch(&**group.command());
        group.stats.histogram.prefetch();
    }
    (groups.iter()).for_each(|group| prefetch(group.command().text.as_ptr()));
}

/// All that comes before the first group.
fn put_head(status: &Status, other: &[Stats; 2], groups: usize, out: &mut Vec<u8>) {
    status.collector.put(out);
    status.health.put(out);
    status.ledger.put(out);
    (other.iter()).for_each(|stats| put_stats(stats, out, &mut Vec::new()));
    (groups as u64).put(out);
}

fn put_group(group: &Group, with_text: bool, out: &mut Vec<u8>, counts: &mut Vec<u64>) {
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
        put_stats(&group.stats, out, counts);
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
        stats.histogram.to_counts(counts).put(out);
        (counts.len() as u64).put(out);
        // As a rule every count is a single byte.
        match counts.iter().fold(0, |all, count| all | count) {
            ..=250 => out.extend(counts.iter().map(|&count| count as u8)),
            _ => counts.iter().for_each(|count| count.put(out)),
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
    });
}

fn put_named(sums: &[(CompactString, u64)], out: &mut Vec<u8>) {
    (sums.len() as u64).put(out);
    for (name, sum) in sums {
        put_str(name, out);
        sum.put(out);
    }
}
