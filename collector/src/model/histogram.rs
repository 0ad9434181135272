//! Durations in the snapshot's buckets, held in as little memory as their counts allow.

use std::ops::Range;

use cmdstat_protocol::snapshot::{self, Bucket};
use wide::{bytemuck, i8x16, i16x8};

/// The slot of a bucket is its distance from this index.
const LOWEST: i32 = snapshot::Histogram::LOWEST;
/// So many durations are held without an allocation. Most groups have no more in an interval.
const FEW: usize = 11;
/// Counts are held for whole runs of this many buckets, so that they seldom move.
const RUN: usize = 16;

/// A mergeable histogram of durations.
#[derive(Clone, Debug)]
pub struct Histogram(Form);

#[derive(Clone, Debug)]
enum Form {
    /// The number of durations, and the slot of each.
    Few(u8, [u16; FEW]),
    /// The first slot, and the counts from there on.
    Small(u16, Box<[u16]>),
    Large(u16, Box<[u64]>),
}

/// The buckets from the first in use to the last.
pub enum StoredCounts<'a, I> {
    /// There are `len` of them, and each duration is so far from the first.
    Few {
        first_index: i32,
        len: usize,
        offsets: I,
    },
    /// They are the `used` ones of `counts`, and the rest are 0.
    Small {
        first_index: i32,
        counts: &'a [u16],
        used: Range<usize>,
    },
    /// Only [`Histogram::to_counts`] gives them.
    Other,
}

impl Default for Histogram {
    fn default() -> Self {
        Self(Form::Few(0, [0; FEW]))
    }
}

impl Histogram {
    pub const FEW: usize = FEW;

    /// If it holds each duration by itself: their number, and their slots with room for more.
    #[inline(always)]
    pub fn few(&self) -> Option<(u8, [u16; FEW])> {
        match self.0 {
            Form::Few(len, slots) => Some((len, slots)),
            _ => None,
        }
    }

    /// From the slot of each duration; `None` if one does not exist.
    pub fn from_slots(slots: impl Iterator<Item = u16>) -> Option<Self> {
        let mut histogram = Self::default();
        for slot in slots {
            (usize::from(slot) < snapshot::Histogram::BUCKETS)
                .then(|| histogram.record_slot(slot))?;
        }
        Some(histogram)
    }

    /// From the counts of consecutive buckets; `None` if one of those does not exist.
    pub fn from_counts<T: Copy + Into<u64>>(first_index: i32, counts: &[T]) -> Option<Self> {
        let first = usize::try_from(first_index.checked_sub(LOWEST)?).ok()?;
        (first + counts.len() <= snapshot::Histogram::BUCKETS).then(|| Self::new(first, counts))
    }

    fn new<T: Copy + Into<u64>>(first: usize, counts: &[T]) -> Self {
        let counts = counts.iter().map(|&count| count.into());
        // If no count is over a limit that is a power of two less one, neither are these bits.
        let bits = counts.clone().fold(0, |all, count| all | count);
        Self(if bits > u16::MAX.into() {
            Form::Large(first as u16, counts.collect())
        } else if counts.clone().map(|count| count as u32).sum::<u32>() > FEW as u32 {
            Form::Small(first as u16, counts.map(|count| count as u16).collect())
        } else {
            let (mut len, mut slots) = (0, [0; FEW]);
            for (slot, count) in (first as u16..).zip(counts).filter(|(_, n)| *n > 0) {
                slots[len..][..count as usize].fill(slot);
                len += count as usize;
            }
            Form::Few(len as u8, slots)
        })
    }

    /// Counts one duration, and returns by how many bytes the histogram grew.
    #[inline(always)]
    pub fn record(&mut self, duration_ns: u64) -> usize {
        self.record_slot(snapshot::Histogram::slot_of(duration_ns))
    }

    #[inline(always)]
    fn record_slot(&mut self, slot: u16) -> usize {
        let counted = match &mut self.0 {
            Form::Small(first, counts) => (counts.get_mut(usize::from(slot.wrapping_sub(*first))))
                .and_then(|count| count.checked_add(1).map(|more| *count = more)),
            Form::Large(first, counts) => (counts.get_mut(usize::from(slot.wrapping_sub(*first))))
                .map(|count| *count = count.saturating_add(1)),
            Form::Few(len, slots) => {
                (slots.get_mut(usize::from(*len))).map(|free| (*free, *len) = (slot, *len + 1))
            }
        };
        counted.map_or_else(|| self.grow_and_add(slot.into(), &[1_u16]), |()| 0)
    }

    /// Adds the counts of another histogram.
    #[inline]
    pub fn merge(&mut self, other: &Self) {
        match &other.0 {
            Form::Few(len, slots) => {
                for &slot in &slots[..usize::from(*len)] {
                    self.record_slot(slot);
                }
            }
            Form::Small(first, counts) => self.add(usize::from(*first), counts),
            Form::Large(first, counts) => self.add(usize::from(*first), counts),
        }
    }

    /// Adds counts from the slot `at` on.
    fn add<T: Copy + Into<u64>>(&mut self, at: usize, more: &[T]) {
        let within = |first: u16| {
            let start = at.wrapping_sub(first.into());
            start..start.wrapping_add(more.len())
        };
        let fits = |(&sum, &count): (&u16, &T)| count.into() <= u64::from(u16::MAX - sum);
        let added = match &mut self.0 {
            Form::Small(first, counts) => (counts.get_mut(within(*first)))
                .filter(|sums| sums.iter().zip(more).all(fits))
                .map(|sums| {
                    (sums.iter_mut().zip(more)).for_each(|(sum, &n)| *sum += n.into() as u16)
                }),
            Form::Large(first, counts) => {
                (counts.get_mut(within(*first))).map(|sums| add_to(sums, more))
            }
            Form::Few(..) => None,
        };
        if added.is_none() {
            self.grow_and_add(at, more);
        }
    }

    /// Takes the form that the sum needs, and returns by how many bytes that is larger.
    #[cold]
    fn grow_and_add<T: Copy + Into<u64>>(&mut self, at: usize, more: &[T]) -> usize {
        let (before, mut held) = (self.heap_size(), Vec::new());
        if let Some(wider) = self.widened(at, more) {
            self.0 = wider;
            return self.heap_size().saturating_sub(before);
        }
        let first = self.used(&mut held).unwrap_or(at);
        let start = first.min(at) / RUN * RUN;
        let end = (first + held.len()).max(at + more.len());
        let mut sums = vec![0; end.next_multiple_of(RUN) - start];
        sums[first - start..][..held.len()].copy_from_slice(&held);
        add_to(&mut sums[at - start..], more);
        *self = Self::new(start, &sums);
        self.heap_size().saturating_sub(before)
    }

    /// The sum, if it has the small form. That is the rule, and takes one allocation.
    fn widened<T: Copy + Into<u64>>(&self, at: usize, more: &[T]) -> Option<Form> {
        let (slots, (first, counts)): (&[u16], _) = match &self.0 {
            Form::Few(len, slots) => (&slots[..usize::from(*len)], (at, &[][..])),
            Form::Small(first, counts) => (&[], trim(*first, counts)?),
            Form::Large(..) => return None,
        };
        let held = slots.iter().map(|&slot| usize::from(slot));
        let start = held.clone().fold(first.min(at), usize::min) / RUN * RUN;
        let end = (first + counts.len()).max(at + more.len());
        let end = held.clone().fold(end, |end, slot| end.max(slot + 1));
        let mut sums = vec![0_u16; end.next_multiple_of(RUN) - start];
        sums[first - start..][..counts.len()].copy_from_slice(counts);
        held.for_each(|slot| sums[slot - start] += 1);
        for (sum, &count) in sums[at - start..].iter_mut().zip(more) {
            *sum = sum.checked_add(count.into().try_into().ok()?)?;
        }
        Some(Form::Small(start as u16, sums.into()))
    }

    /// Replaces `out` with the counts from the first slot in use to the last, and returns the first.
    fn used(&self, out: &mut Vec<u64>) -> Option<usize> {
        fn copy<T: Copy + Into<u64>>(first: u16, all: &[T], out: &mut Vec<u64>) -> Option<usize> {
            let (first, counts) = trim(first, all)?;
            out.extend(counts.iter().map(|&count| count.into()));
            Some(first)
        }
        out.clear();
        match &self.0 {
            Form::Few(len, slots) => {
                let slots = slots[..usize::from(*len)].iter().map(|&s| usize::from(s));
                let (first, last) = (slots.clone().min()?, slots.clone().max()?);
                out.resize(last - first + 1, 0);
                slots.for_each(|slot| out[slot - first] += 1);
                Some(first)
            }
            Form::Small(first, counts) => copy(*first, counts, out),
            Form::Large(first, counts) => copy(*first, counts, out),
        }
    }

    /// The reverse of [`from_counts`](Self::from_counts): fills `out`, and returns the index.
    pub fn to_counts(&self, out: &mut Vec<u64>) -> i32 {
        self.used(out).map_or(0, |first| first as i32 + LOWEST)
    }

    /// Like [`to_counts`](Self::to_counts) without a copy, for the usual forms.
    #[inline]
    pub fn stored_counts(&self) -> StoredCounts<'_, impl Iterator<Item = usize>> {
        match &self.0 {
            Form::Few(len @ 1.., slots) => {
                let slots = &slots[..usize::from(*len)];
                let widen = |(low, high): (u16, u16), &slot| (low.min(slot), high.max(slot));
                let (first, last) = slots.iter().fold((u16::MAX, 0), widen);
                StoredCounts::Few {
                    first_index: i32::from(first) + LOWEST,
                    len: usize::from(last - first) + 1,
                    offsets: slots.iter().map(move |slot| usize::from(slot - first)),
                }
            }
            Form::Small(first, counts) if let Some(used) = used_range(counts) => {
                let first_index = i32::from(*first) + used.start as i32 + LOWEST;
                StoredCounts::Small {
                    first_index,
                    counts,
                    used,
                }
            }
            _ => StoredCounts::Other,
        }
    }

    /// The durations that an `earlier` state of this histogram lacks.
    pub fn since(&self, earlier: &Self) -> Self {
        let (mut counts, mut old) = (Vec::new(), Vec::new());
        let first = self.used(&mut counts).unwrap_or(0);
        for (slot, &part) in (earlier.used(&mut old).unwrap_or(0)..).zip(&old) {
            if let Some(count) = counts.get_mut(slot.wrapping_sub(first)) {
                *count = count.saturating_sub(part);
            }
        }
        Self::new(first, &counts)
    }

    /// In the form that knows the buckets' bounds.
    pub(super) fn expand(&self) -> snapshot::Histogram {
        let mut counts = Vec::new();
        snapshot::Histogram::from_counts(self.to_counts(&mut counts), counts).unwrap_or_default()
    }

    /// The buckets that hold anything, shortest durations first.
    pub fn buckets(&self) -> Vec<Bucket> {
        self.expand().buckets().collect()
    }

    #[inline]
    pub(super) fn heap_size(&self) -> usize {
        match &self.0 {
            Form::Few(..) => 0,
            Form::Small(_, counts) => size_of_val(&**counts),
            Form::Large(_, counts) => size_of_val(&**counts),
        }
    }

    /// Begins to fetch the counts into the processor's cache.
    #[inline]
    pub fn prefetch(&self) {
        let counts: &[u16] = match &self.0 {
            Form::Small(_, counts) => counts,
            _ => &[0],
        };
        // The start, middle and end are all of most histograms, and a loop's end would be mispredicted.
        for at in [0, counts.len() / 2, counts.len().wrapping_sub(1)] {
            crate::sys::prefetch(counts.as_ptr().wrapping_add(at));
        }
    }
}

/// The slot of the first count that is not zero, and the counts from there to the last such one.
fn trim<T: Copy + Into<u64>>(first: u16, all: &[T]) -> Option<(usize, &[T])> {
    let start = all.iter().position(|&count| count.into() > 0)?;
    let last = all.iter().rposition(|&count| count.into() > 0)?;
    Some((usize::from(first) + start, &all[start..=last]))
}

/// From the first count that is not zero to the last. Those are as a rule in the first and in the
/// last run, and are then found with no loop whose end could be mispredicted.
#[inline]
fn used_range(counts: &[u16]) -> Option<Range<usize>> {
    // Two bits for each count of a run.
    let in_use = |run: &[u16; RUN]| {
        let zeros = bytemuck::cast::<_, [i16x8; 2]>(*run).map(|half| half.simd_eq(i16x8::ZERO));
        let [low, high] = zeros.map(|half| bytemuck::cast::<_, i8x16>(half).to_bitmask());
        !(low | high << 16)
    };
    match [counts.first_chunk(), counts.last_chunk()].map(|run| run.map_or(0, in_use)) {
        [first, last] if first != 0 && last != 0 => Some(
            first.trailing_zeros() as usize / 2..counts.len() - last.leading_zeros() as usize / 2,
        ),
        _ => trim(0, counts).map(|(start, used)| start..start + used.len()),
    }
}

fn add_to<T: Copy + Into<u64>>(sums: &mut [u64], more: &[T]) {
    (sums.iter_mut().zip(more)).for_each(|(sum, &count)| *sum = sum.saturating_add(count.into()));
}

impl PartialEq for Histogram {
    fn eq(&self, other: &Self) -> bool {
        self.expand() == other.expand()
    }
}
