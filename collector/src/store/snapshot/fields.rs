//! The bytes of one group. Every active group is written in each interval, with all its parts, so this
//! is as hot as counting is.

use std::hint::select_unpredictable;
use std::ops::Range;

use ahash::AHashMap;
use cmdstat_protocol::snapshot::codec::{Field, put_framed, put_str};
use compact_str::CompactString;

use crate::model::{Dimension, Dimensions, Extras, Group, Stats, StoredCounts};

/// The most sets of dimensions whose bytes are remembered.
const MAX_KNOWN: usize = 1024;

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

/// For each number of leading zeros, the first byte and the length of a number that takes more than one.
static WIDE_FORMS: [[u8; 2]; 64] = {
    let (mut forms, mut zeros) = ([[251, 3]; 64], 0);
    while zeros < 48 {
        forms[zeros] = if zeros < 32 { [253, 9] } else { [252, 5] };
        zeros += 1;
    }
    forms
};

/// Writes numbers as [`Field`] does, with no branch on their size. Each is written as nine bytes, and
/// so may leave stray ones after its end. `ROOM` must hold those too.
struct Numbers<'a, const ROOM: usize> {
    bytes: &'a mut [u8; ROOM],
    len: usize,
}

impl<const ROOM: usize> Numbers<'_, ROOM> {
    #[inline(always)]
    fn append(out: &mut Vec<u8>, write: impl FnOnce(&mut Numbers<'_, ROOM>)) {
        let start = out.len();
        out.extend_from_slice(&[0; ROOM]);
        let bytes = out.last_chunk_mut().expect("it has just been added");
        let mut numbers = Numbers { bytes, len: 0 };
        write(&mut numbers);
        let len = numbers.len;
        out.truncate(start + len);
    }

    #[inline(always)]
    fn write(&mut self, first: u8, number: u64, len: u8) {
        let bytes = &mut self.bytes[self.len..self.len + 9];
        bytes[0] = first;
        bytes[1..].copy_from_slice(&number.to_le_bytes());
        self.len += usize::from(len);
    }

    #[inline(always)]
    fn put(&mut self, number: u64) {
        let [first, len] = WIDE_FORMS[(number | 1).leading_zeros() as usize];
        let (first, len) = select_unpredictable(number <= 250, (number as u8, 1), (first, len));
        self.write(first, number, len);
    }

    /// For a number that as a rule takes one byte.
    #[inline(always)]
    fn put_small(&mut self, number: u64) {
        match number {
            ..=250 => self.write(number as u8, 0, 1),
            _ => self.put(number),
        }
    }

    /// For one that as a rule takes nine, as a point in time does.
    #[inline(always)]
    fn put_large(&mut self, number: u64) {
        match number >> 32 {
            0 => self.put(number),
            _ => self.write(253, number, 9),
        }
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
        Numbers::<32>::append(out, |numbers| {
            numbers.put_large(command.id.fingerprint);
            numbers.put_small(command.normalizer.into());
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
            put_number(group.parts().len() as u64, out);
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
    let stored = stats.histogram.stored_counts();
    let (first_index, len) = match &stored {
        StoredCounts::Few {
            first_index, len, ..
        } => (*first_index, *len),
        StoredCounts::Small {
            first_index, used, ..
        } => (*first_index, used.len()),
        StoredCounts::Other => (stats.histogram.to_counts(counts), counts.len()),
    };
    let start = out.len();
    Numbers::<128>::append(out, |numbers| {
        // The structure's length goes here.
        numbers.len = 4;
        numbers.put(stats.calls);
        numbers.put_small(stats.errors());
        numbers.put(stats.rows);
        numbers.put_wide(stats.total_ns);
        numbers.put_wide(stats.squares);
        numbers.put(stats.min_ns);
        numbers.put(stats.max_ns);
        numbers.put_large(stats.first_seen_ns);
        numbers.put_large(stats.last_seen_ns);
        // A signed number is stored with its sign in the lowest bit.
        numbers.put((first_index << 1 ^ first_index >> 31) as u64);
        numbers.put_small(len as u64);
    });
    match stored {
        StoredCounts::Few { offsets, .. } => {
            let start = out.len();
            out.resize(start + len, 0);
            offsets.for_each(|offset| out[start + offset] += 1);
        }
        StoredCounts::Small { counts, used, .. } => put_small_counts(counts, used, out),
        StoredCounts::Other => counts.iter().for_each(|count| count.put(out)),
    }
    match stats.any_extras() {
        Some(extras) => put_extras(stats, extras, out),
        None => Numbers::<32>::append(out, |numbers| {
            // Three empty fields, and the length of the slowest run's.
            numbers.len = 3 + 4;
            numbers.put_large(stats.slowest_ended_ns);
            numbers.put(stats.slowest_pid.into());
            // Its four texts are empty.
            numbers.bytes[numbers.len..][..4].fill(0);
            numbers.len += 4;
            numbers.bytes[3] = numbers.len as u8 - (3 + 4);
        }),
    }
    let len = (out.len() - start - 4) as u32;
    out[start..start + 4].copy_from_slice(&len.to_le_bytes());
}

/// As a rule every count is a single byte. Whole runs of them take few vector instructions.
#[inline(always)]
fn put_small_counts(counts: &[u16], used: Range<usize>, out: &mut Vec<u8>) {
    let (start, (runs, rest), mut bits) = (out.len(), counts.as_chunks::<16>(), [0; 16]);
    for run in runs {
        out.extend_from_slice(&run.map(|count| count as u8));
        bits = std::array::from_fn(|at| bits[at] | run[at]);
    }
    out.extend(rest.iter().map(|&count| count as u8));
    if bits.iter().chain(rest).fold(0, |all, count| all | count) > 250 {
        out.truncate(start);
        return counts[used].iter().for_each(|count| count.put(out));
    }
    out.copy_within(start + used.start..start + used.end, start);
    out.truncate(start + used.len());
}

fn put_extras(stats: &Stats, extras: &Extras, out: &mut Vec<u8>) {
    put_named(&extras.errors_by_code, out);
    put_named(&extras.counters, out);
    put_number(extras.counters_omitted, out);
    put_framed(out, |out| {
        Numbers::<32>::append(out, |numbers| {
            numbers.put_large(stats.slowest_ended_ns);
            numbers.put(stats.slowest_pid.into());
        });
        for text in extras.slowest.all() {
            put_text(text, out);
        }
    });
    if !extras.waits.is_empty() {
        put_named(&extras.waits, out);
    }
}

#[inline(always)]
fn put_number(number: u64, out: &mut Vec<u8>) {
    match number {
        ..=250 => out.push(number as u8),
        _ => Numbers::<16>::append(out, |numbers| numbers.put(number)),
    }
}

#[inline(always)]
fn put_text(text: &str, out: &mut Vec<u8>) {
    put_number(text.len() as u64, out);
    if !text.is_empty() {
        out.extend_from_slice(text.as_bytes());
    }
}

#[inline(always)]
fn put_named(sums: &[(CompactString, u64)], out: &mut Vec<u8>) {
    put_number(sums.len() as u64, out);
    for (name, sum) in sums {
        put_text(name, out);
        put_number(*sum, out);
    }
}
