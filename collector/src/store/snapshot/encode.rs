//! Writes snapshots.

use std::fs::File;
use std::hash::Hasher;
use std::io;
use std::os::unix::fs::FileExt;

use cmdstat_protocol::snapshot::Envelope;
use cmdstat_protocol::snapshot::codec::{Field, put_framed, put_str};
use twox_hash::XxHash3_64;

use super::fields::{Scratch, Text, put_group, put_stats};
use crate::model::{Group, Groups, Outlines, Stats, Status};
use crate::sys::{prefetch, prefetch_whole};

/// So many neighbouring groups are encoded together, and again when one of them has changed.
const CHUNK: usize = 16;
/// So much is written, or read back, at a time: it stays in the processor's cache.
const BUFFER: usize = 256 << 10;
/// The room that a chunk keeps beyond its bytes.
const SPARE: usize = 256;
/// A text of this length is not copied into a chunk.
const LONG_TEXT: usize = 256;
/// The bytes of up to so many groups or parts are kept even if all have changed. That spares reading
/// the file back, and takes a few megabytes.
const ALWAYS_KEPT: usize = 20 << 10;
/// A smaller file costs too little to be worth writing over.
pub const MIN_REUSED: usize = 512 << 10;
/// Where the fields begin: after the envelope, and their own length.
const FIELDS_START: u64 = Envelope::LEN as u64 + 4;

/// Writes one table's snapshots, and keeps the encoded bytes of the groups that do not change.
#[derive(Default)]
pub struct Encoder {
    chunks: Vec<Chunk>,
    /// For each chunk, whether it has groups without a call.
    has_running: Vec<bool>,
    groups: usize,
    /// The number of updates so far.
    updates: u64,
}

/// Some groups' bytes. Their long texts are left out, since the groups have those.
#[derive(Clone, Default)]
struct Chunk {
    bytes: Vec<u8>,
    /// Where in `bytes` each such text belongs, and the position of its group.
    gaps: Vec<(u32, u8)>,
    /// With those texts.
    len: usize,
    /// The update that made it; `None` unless it is up to date.
    since: Option<u64>,
}

impl Chunk {
    /// Encodes it anew, in the memory that it has.
    fn fill(&mut self, groups: &[Group], since: u64, scratch: &mut Scratch) {
        let (bytes, mut texts_len) = (&mut self.bytes, 0);
        bytes.clear();
        self.gaps.clear();
        prefetch_whole(bytes.spare_capacity_mut());
        prefetch_all(groups);
        for (position, group) in (0..).zip(groups).filter(|(_, group)| !is_running(group)) {
            let len = group.command().text.len();
            let text = if len < LONG_TEXT {
                Text::Whole
            } else {
                Text::Gap
            };
            let text_at = put_group(group, text, bytes, scratch);
            if text == Text::Gap {
                self.gaps.push((text_at as u32, position));
                texts_len += len;
            }
        }
        // It grows by doubling, and the next bytes need only a little more room than these.
        if bytes.capacity() > bytes.len() + bytes.len() / 4 + SPARE {
            bytes.shrink_to(bytes.len() + SPARE);
        }
        (self.len, self.since) = (texts_len + bytes.len(), Some(since));
    }

    /// Shows `take` all its bytes, a piece at a time.
    #[inline]
    fn each_piece(&self, groups: &[Group], mut take: impl FnMut(&[u8])) {
        let text = |position: u8| groups[usize::from(position)].command().text.as_bytes();
        let mut start = 0;
        // The processor would fetch ahead only after it has waited for several lines of each text.
        let fetch = |gap: usize| {
            (self.gaps.get(gap)).inspect(|&&(_, position)| prefetch_whole(text(position)));
        };
        fetch(0);
        for (gap, &(at, position)) in self.gaps.iter().enumerate() {
            fetch(gap + 1);
            take(&self.bytes[start..at as usize]);
            take(text(position));
            start = at as usize;
        }
        take(&self.bytes[start..]);
    }
}

/// What a file was given: the chunks of an update, at these offsets.
pub struct Layout {
    update: u64,
    offsets: Vec<u64>,
    /// The bytes that it had already.
    pub skipped: u64,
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
        self.updates += 1;
        let shrank = groups.len() < std::mem::replace(&mut self.groups, groups.len());
        self.chunks
            .resize(groups.len().div_ceil(CHUNK), Chunk::default());
        self.has_running.resize(self.chunks.len(), false);
        let mut stale = 0;
        for (at, (groups, changed)) in groups.chunks(CHUNK).zip(changed.chunks(CHUNK)).enumerate() {
            let lost_its_end = shrank && changed.len() < CHUNK;
            if lost_its_end || changed.contains(&true) {
                (self.chunks[at].since, stale) = (None, stale + 1);
                self.has_running[at] = groups.iter().any(is_running);
            }
        }
        // In a table that changes all over, the bytes would be out of date before their second use.
        let keeps_bytes = 2 * stale <= self.chunks.len()
            || groups.len() <= ALWAYS_KEPT
                && groups
                    .iter()
                    .map(|group| group.parts().len())
                    .sum::<usize>()
                    <= ALWAYS_KEPT;
        let (all, mut scratch) = (
            self.chunks.iter_mut().zip(groups.chunks(CHUNK)),
            Scratch::default(),
        );
        for (chunk, groups) in all.filter(|(chunk, _)| chunk.since.is_none()) {
            match keeps_bytes {
                true => chunk.fill(groups, self.updates, &mut scratch),
                false => *chunk = Chunk::default(),
            }
        }
    }

    /// Writes the groups of the last update into a file that is open for reading too. It is empty,
    /// or else has the `old` layout, and then the chunks that are in place already are left out.
    pub fn write(
        &self,
        file: &File,
        old: Option<&Layout>,
        status: &Status,
        groups: &Groups,
    ) -> io::Result<Layout> {
        let (mut head, mut tail) = (Vec::new(), Vec::new());
        let chunks = groups.list.chunks(CHUNK).zip(&self.has_running);
        let running = chunks.filter(|(_, has)| **has).flat_map(|(chunk, _)| chunk);
        let running = Vec::from_iter(running.filter(|group| is_running(group)));
        // The checksum begins with the length of what follows. If that is not known yet, the file
        // is read back for it.
        let lens = (self.chunks.iter()).map(|chunk| chunk.since.map(|_| chunk.len));
        let len = lens.sum::<Option<usize>>();
        let is_padded = len.is_some_and(|len| len >= MIN_REUSED);
        let called = groups.list.len() - running.len();
        put_head(status, (&groups.other, called), is_padded, &mut head);
        put_tail(status, &running, &groups.outlines, |_| true, &mut tail);
        let mut out = Output {
            file,
            hasher: len.map(|len| hasher(head.len() + len + tail.len())),
            offset: FIELDS_START,
            buffer: head,
        };
        let mut layout = Layout {
            update: self.updates,
            offsets: Vec::with_capacity(self.chunks.len()),
            skipped: 0,
        };
        let mut scratch = Scratch::default();
        for (chunk, groups) in self.chunks.iter().zip(groups.list.chunks(CHUNK)) {
            let offset = out.offset + out.buffer.len() as u64;
            let unmoved = old.filter(|old| old.offsets.get(layout.offsets.len()) == Some(&offset));
            layout.offsets.push(offset);
            match chunk.since {
                None => put_chunk(groups, |_| true, &mut out.buffer, &mut scratch),
                Some(since) if unmoved.is_some_and(|old| since <= old.update) => {
                    out.flush()?;
                    chunk.each_piece(groups, |piece| out.skip(piece));
                    layout.skipped += chunk.len as u64;
                }
                Some(_) => chunk.each_piece(groups, |piece| out.buffer.extend_from_slice(piece)),
            }
            if out.buffer.len() >= BUFFER {
                out.flush()?;
            }
        }
        out.buffer.extend(tail);
        out.finish().map(|()| layout)
    }
}

/// A snapshot's fields on their way to its file.
struct Output<'a> {
    file: &'a File,
    hasher: Option<XxHash3_64>,
    /// Where the buffer's bytes belong.
    offset: u64,
    buffer: Vec<u8>,
}

impl Output<'_> {
    fn flush(&mut self) -> io::Result<()> {
        self.file.write_all_at(&self.buffer, self.offset)?;
        (self.hasher.iter_mut()).for_each(|hasher| hasher.write(&self.buffer));
        self.offset += self.buffer.len() as u64;
        self.buffer.clear();
        Ok(())
    }

    /// Passes over bytes that the file has already. The buffer must be empty.
    fn skip(&mut self, bytes: &[u8]) {
        (self.hasher.iter_mut()).for_each(|hasher| hasher.write(bytes));
        self.offset += bytes.len() as u64;
    }

    /// Ends the file here, and gives it its envelope.
    fn finish(mut self) -> io::Result<()> {
        self.flush()?;
        let (file, len) = (self.file, (self.offset - FIELDS_START) as usize);
        if file.metadata()?.len() > self.offset {
            file.set_len(self.offset)?;
        }
        let body_len = u32::try_from(len + 4).map_err(|_| io::ErrorKind::FileTooLarge)?;
        let hasher = (self.hasher).map_or_else(|| read_back(file, len, self.buffer), Ok)?;
        let checksum = hasher.finish();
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
        put_group(group, Text::if_wanted(with_text(group)), out, scratch);
    }
}

/// Appends a whole snapshot to `out`. A group for which `with_text` is false gets an empty text,
/// and is only of use to a reader that has met its command before.
pub fn put_snapshot(
    status: &Status,
    (groups, other, outlines): (&[Group], &[Stats; 2], &Outlines),
    mut with_text: impl FnMut(&Group) -> bool,
    out: &mut Vec<u8>,
    scratch: &mut Scratch,
) {
    let start = out.len();
    out.resize(start + Envelope::LEN, 0);
    put_framed(out, |out| {
        let running = Vec::from_iter(groups.iter().filter(|group| is_running(group)));
        put_head(status, (other, groups.len() - running.len()), false, out);
        (groups.chunks(CHUNK)).for_each(|groups| put_chunk(groups, &mut with_text, out, scratch));
        put_tail(status, &running, outlines, with_text, out);
    });
    let (header, body) = out[start..].split_at_mut(Envelope::LEN);
    header.copy_from_slice(&Envelope::of(body).to_bytes());
}

impl super::Snapshot {
    /// Writes it into an empty file that is open for reading too, a little at a time.
    pub fn write_to(&self, file: &File) -> io::Result<()> {
        let (mut encoder, list) = (Encoder::default(), &self.groups.list);
        encoder.update(list, &vec![true; list.len()]);
        (encoder.write(file, None, &self.status, &self.groups)).map(drop)
    }

    /// The contents of its file.
    pub fn to_bytes(&self) -> Vec<u8> {
        let Groups {
            list,
            other,
            outlines,
        } = &self.groups;
        let (mut bytes, scratch) = (Vec::new(), &mut Scratch::default());
        put_snapshot(
            &self.status,
            (list, other, outlines),
            |_| true,
            &mut bytes,
            scratch,
        );
        bytes
    }
}

/// Fetches what these groups point to, so that the waits for memory overlap.
fn prefetch_all(groups: &[Group]) {
    for group in groups {
        prefetch(&**group.command());
        group.prefetch_contents();
    }
    let split = || groups.iter().filter(|group| group.is_split());
    let parts = || split().flat_map(|group| group.parts().iter().take(8));
    for group in groups {
        prefetch(group.command().text.as_ptr());
        group.stats.prefetch_extras();
    }
    parts().for_each(Group::prefetch);
    parts().for_each(|part| part.stats.prefetch());
}

/// All that comes before the first group. If it `is_padded`, its length seldom changes, and so
/// the groups stay in their places in a file that is written over.
fn put_head(
    status: &Status,
    (other, groups): (&[Stats; 2], usize),
    is_padded: bool,
    out: &mut Vec<u8>,
) {
    let (start, mut end) = (out.len(), Vec::new());
    (other.iter()).for_each(|stats| put_stats(stats, &mut end, &mut Vec::new()));
    (groups as u64).put(&mut end);
    status.collector.put(out);
    status.health.put(out);
    let ledger_at = out.len();
    status.ledger.put(out);
    if is_padded {
        // The ledger's last field, which is left out if it is empty, and then `padding`.
        out.extend(status.ledger.tombstones.is_empty().then_some(0));
        // The length of a text of 251 bytes to 64 KiB takes three bytes.
        let len = out.len() - start + end.len() + 3;
        let step = (len / 4).next_power_of_two().clamp(1 << 10, 1 << 15);
        put_str(&" ".repeat((len + 251).next_multiple_of(step) - len), out);
        let ledger_len = (out.len() - ledger_at - 4) as u32;
        out[ledger_at..][..4].copy_from_slice(&ledger_len.to_le_bytes());
    }
    out.append(&mut end);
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
    for group in running {
        put_group(group, Text::if_wanted(with_text(group)), out, &mut scratch);
    }
    (outlines.iter().len() as u64).put(out);
    for (plan, outline) in outlines.iter() {
        put_framed(out, |out| {
            plan.put(out);
            put_str(outline, out);
        });
    }
}
