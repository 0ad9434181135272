//! The bytes of one group. Every active group is written twice in each interval, for the snapshot
//! and for history, so this is as hot as counting is.

use ahash::AHashMap;
use cmdstat_protocol::snapshot::codec::{Field, put_framed, put_str};
use compact_str::CompactString;

use crate::model::{Dimension, Dimensions, Extras, Group, Stats, StoredCounts};

/// The most sets of dimensions whose bytes are remembered.
const MAX_KNOWN: usize = 1024;
/// More than any run of numbers takes, with what the last one writes beyond its end.
const ROOM: usize = 128;

/// Memory to work in, and the bytes of dimensions by their id: many groups share a few.
#[derive(Default)]
pub struct Scratch {
    counts: Vec<u64>,
    /// The id of each set, with its labels and its details.
    known: Vec<(u64, [Vec<u8>; 2])>,
    positions: AHashMap<u64, usize>,
    /// The position of the last one, which is often the next one too.
    last: usize,
}

impl Scratch {
    #[inline(always)]
    fn bytes_of(&mut self, dimensions: &Dimensions) -> &[Vec<u8>; 2] {
        if (self.known.get(self.last)).is_none_or(|(id, _)| *id != dimensions.id()) {
            self.last = self.position_of(dimensions);
        }
        &self.known[self.last].1
    }

    fn position_of(&mut self, dimensions: &Dimensions) -> usize {
        if self.known.len() > MAX_KNOWN {
            self.known.clear();
            self.positions.clear();
        }
        *self.positions.entry(dimensions.id()).or_insert_with(|| {
            self.known
                .push((dimensions.id(), encode_dimensions(dimensions)));
            self.known.len() - 1
        })
    }
}

#[cold]
fn encode_dimensions(dimensions: &Dimensions) -> [Vec<u8>; 2] {
    let (mut labels, mut details) = (Vec::new(), vec![0]);
    (Dimension::LABELS.iter()).for_each(|&label| put_str(dimensions.get(label), &mut labels));
    // There are far fewer than the 250 that a single byte counts.
    for (dimension, value) in dimensions.details().take(250) {
        put_str(dimension.name(), &mut details);
        put_str(value, &mut details);
        details[0] += 1;
    }
    [labels, details]
}

/// Writes numbers as [`Field`] does, with no branch on their size. Each is written as nine bytes, and
/// so may leave stray ones after its end.
struct Numbers<'a> {
    bytes: &'a mut [u8; ROOM],
    len: usize,
}

impl Numbers<'_> {
    #[inline(always)]
    fn append(out: &mut Vec<u8>, write: impl FnOnce(&mut Numbers<'_>)) {
        let start = out.len();
        out.extend_from_slice(&[0; ROOM]);
        let bytes = out.last_chunk_mut().expect("it has just been added");
        let mut numbers = Numbers { bytes, len: 0 };
        write(&mut numbers);
        let len = numbers.len;
        out.truncate(start + len);
    }

    #[inline(always)]
    fn put(&mut self, number: u64) {
        let size = [250, 0xffff, 0xffff_ffff].map(|most| u8::from(number > most));
        let size = size[0] + size[1] + size[2];
        self.bytes[self.len] = if size == 0 { number as u8 } else { 250 + size };
        self.bytes[self.len + 1..][..8].copy_from_slice(&number.to_le_bytes());
        self.len += 1 << size | 1;
    }

    #[inline(always)]
    fn put_wide(&mut self, number: u128) {
        if let Ok(number) = u64::try_from(number) {
            return self.put(number);
        }
        self.bytes[self.len] = 254;
        self.bytes[self.len + 1..][..16].copy_from_slice(&number.to_le_bytes());
        self.len += 17;
    }
}

/// What is written of a group's text.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Text {
    Whole,
    /// An empty one stands for it.
    Empty,
    /// It counts in the lengths, and the caller puts it in later.
    Gap,
}

impl Text {
    pub fn if_wanted(is_wanted: bool) -> Self {
        if is_wanted { Self::Whole } else { Self::Empty }
    }
}

/// Returns where in `out` the text begins.
pub fn put_group(group: &Group, form: Text, out: &mut Vec<u8>, scratch: &mut Scratch) -> usize {
    let (command, start, mut text_at) = (group.command(), out.len(), 0);
    let text = if form == Text::Empty {
        ""
    } else {
        &command.text
    };
    put_framed(out, |out| {
        Numbers::append(out, |numbers| {
            numbers.put(command.id.fingerprint);
            numbers.put(command.normalizer.into());
            numbers.put(text.len() as u64);
        });
        text_at = out.len();
        if form == Text::Whole {
            out.extend_from_slice(text.as_bytes());
        }
        out.extend([command.cut, command.id.nested, command.incomplete].map(u8::from));
        let mut counts = std::mem::take(&mut scratch.counts);
        let [labels, details] = scratch.bytes_of(group.dimensions());
        out.extend_from_slice(labels);
        out.push(group.query_id.is_some().into());
        group.query_id.inspect(|id| id.put(out));
        put_stats(&group.stats, out, &mut counts);
        if group.is_split() || group.dimensions().details_id() != 0 {
            out.extend_from_slice(details);
        }
        if group.is_split() {
            (group.parts().len() as u64).put(out);
            for part in group.parts() {
                put_framed(out, |out| {
                    out.extend_from_slice(&scratch.bytes_of(part.dimensions())[1]);
                    put_stats(&part.stats, out, &mut counts);
                });
            }
        }
        scratch.counts = counts;
    });
    if form == Text::Gap {
        let len = (out.len() - start - 4 + text.len()) as u32;
        out[start..start + 4].copy_from_slice(&len.to_le_bytes());
    }
    text_at
}

/// `counts` is only memory to work in.
pub fn put_stats(stats: &Stats, out: &mut Vec<u8>, counts: &mut Vec<u64>) {
    put_framed(out, |out| {
        Numbers::append(out, |numbers| {
            numbers.put(stats.calls);
            numbers.put(stats.errors());
            numbers.put(stats.rows);
            numbers.put_wide(stats.total_ns);
            numbers.put_wide(stats.squares);
            numbers.put(stats.min_ns);
            numbers.put(stats.max_ns);
            numbers.put(stats.first_seen_ns);
            numbers.put(stats.last_seen_ns);
        });
        put_histogram(stats, out, counts);
        match stats.any_extras() {
            Some(extras) => put_extras(stats, extras, out),
            None => Numbers::append(out, |numbers| {
                // Three empty fields, and the length of the slowest run's.
                numbers.len = 3 + 4;
                numbers.put(stats.slowest_ended_ns);
                numbers.put(stats.slowest_pid.into());
                // Its four texts are empty.
                numbers.bytes[numbers.len..][..4].fill(0);
                numbers.len += 4;
                numbers.bytes[3] = numbers.len as u8 - (3 + 4);
            }),
        }
    });
}

#[inline]
fn put_histogram(stats: &Stats, out: &mut Vec<u8>, counts: &mut Vec<u64>) {
    let put_range = |first_index: i32, len: usize, out: &mut Vec<u8>| {
        Numbers::append(out, |numbers| {
            // A signed number is stored with its sign in the lowest bit.
            numbers.put((first_index << 1 ^ first_index >> 31) as u64);
            numbers.put(len as u64);
        })
    };
    match stats.histogram.stored_counts() {
        StoredCounts::Few {
            first_index,
            len,
            offsets,
        } => {
            put_range(first_index, len, out);
            let start = out.len();
            out.resize(start + len, 0);
            offsets.for_each(|offset| out[start + offset] += 1);
        }
        StoredCounts::Small {
            first_index,
            counts,
            used,
        } => {
            put_range(first_index, used.len(), out);
            // As a rule every count is a single byte. Whole runs of them take few vector instructions.
            if counts.iter().fold(0, |all, count| all | count) > 250 {
                return counts[used].iter().for_each(|count| count.put(out));
            }
            let (start, (runs, rest)) = (out.len(), counts.as_chunks::<16>());
            (runs.iter()).for_each(|run| out.extend_from_slice(&run.map(|count| count as u8)));
            out.extend(rest.iter().map(|&count| count as u8));
            out.copy_within(start + used.start..start + used.end, start);
            out.truncate(start + used.len());
        }
        StoredCounts::Other => {
            put_range(stats.histogram.to_counts(counts), counts.len(), out);
            counts.iter().for_each(|count| count.put(out));
        }
    }
}

fn put_extras(stats: &Stats, extras: &Extras, out: &mut Vec<u8>) {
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
}

fn put_named(sums: &[(CompactString, u64)], out: &mut Vec<u8>) {
    (sums.len() as u64).put(out);
    for (name, sum) in sums {
        put_str(name, out);
        sum.put(out);
    }
}
