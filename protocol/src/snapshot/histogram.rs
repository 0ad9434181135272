//! Durations in exponential buckets, 16 to a doubling and anchored at one second.

/// The bucket of 1 ns, which also takes 0.
const LOWEST: i32 = -478;
/// The bucket of `u64::MAX` ns.
const HIGHEST: i32 = 546;
const BUCKETS: usize = (HIGHEST - LOWEST + 1) as usize;
/// Counts are held for whole runs of this many buckets, so that they seldom move.
const RUN: usize = 16;

/// 2^(k/16) for k in 0..16, with 63 binary places.
#[rustfmt::skip]
const ROOTS: [u64; 16] = [
    0x8000000000000000, 0x85aac367cc487b14, 0x8b95c1e3ea8bd6e6, 0x91c3d373ab11c336,
    0x9837f0518db8a96f, 0x9ef5326091a111ad, 0xa5fed6a9b15138ea, 0xad583eea42a14ac6,
    0xb504f333f9de6484, 0xbd08a39f580c36be, 0xc5672a115506dadd, 0xce248c151f8480e3,
    0xd744fccad69d6af4, 0xe0ccdeec2a94e111, 0xeac0c6e7dd24392e, 0xf5257d152486cc2c,
];

/// The longest whole duration in each bucket. Integers, so that every host agrees.
static UPPER: [u64; BUCKETS] = {
    let mut upper = [u64::MAX; BUCKETS];
    let mut slot = 0;
    while slot < BUCKETS - 1 {
        let index = slot as i32 + LOWEST;
        let scaled = 1_000_000_000 * ROOTS[index.rem_euclid(16) as usize] as u128;
        upper[slot] = (scaled >> (63 - index.div_euclid(16))) as u64;
        slot += 1;
    }
    upper
};

/// The first bucket for each bit length and five leading bits of a duration. Such a cell is
/// narrower than a bucket, so the answer is that bucket or the next.
static FIRST: [u16; 64 * 32] = {
    let mut first = [0; 64 * 32];
    let (mut cell, mut slot) = (0, 0);
    while cell < first.len() {
        let least = ((32 + cell as u64 % 32) << 58) >> (63 - cell / 32);
        while UPPER[slot] < least {
            slot += 1;
        }
        first[cell] = slot as u16;
        cell += 1;
    }
    first
};

/// A mergeable histogram of durations. Its buckets are those of Prometheus' native histograms
/// at schema 4 and of OpenTelemetry's at scale 4, for values in seconds.
#[derive(Clone, Debug, Default)]
pub struct Histogram {
    /// Only the range that has been used is held: `counts[0]` belongs to this slot.
    first: usize,
    counts: Vec<u64>,
}

/// Durations over 2^((index - 1) / 16) seconds, up to and including 2^(index / 16).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Bucket {
    /// Prometheus' index; OpenTelemetry's is one less.
    pub index: i32,
    /// The events in it.
    pub count: u64,
}

impl Bucket {
    /// Its durations are longer than this.
    pub fn lower_ns(&self) -> f64 {
        1e9 * (f64::from(self.index - 1) / 16.0).exp2()
    }

    /// Its durations are at most this.
    pub fn upper_ns(&self) -> f64 {
        1e9 * (f64::from(self.index) / 16.0).exp2()
    }
}

impl Histogram {
    /// The index of the first bucket, and the number of buckets.
    #[doc(hidden)]
    pub const LOWEST: i32 = LOWEST;
    #[doc(hidden)]
    pub const BUCKETS: usize = BUCKETS;

    /// The buckets that hold anything, shortest durations first.
    pub fn buckets(&self) -> impl Iterator<Item = Bucket> + '_ {
        let all = (self.first as i32 + LOWEST..).zip(&self.counts);
        all.filter(|(_, count)| **count > 0)
            .map(|(index, &count)| Bucket { index, count })
    }

    /// Adds the counts of another histogram.
    pub fn merge(&mut self, other: &Self) {
        let (first, counts) = other.used();
        if counts.is_empty() {
            return;
        }
        self.cover(first, first + counts.len());
        for (sum, &count) in self.counts[first - self.first..].iter_mut().zip(counts) {
            *sum = sum.saturating_add(count);
        }
    }

    /// Counts one duration.
    #[doc(hidden)]
    pub fn record(&mut self, duration_ns: u64) {
        let slot = usize::from(Self::slot_of(duration_ns));
        self.cover(slot, slot + 1);
        self.counts[slot - self.first] += 1;
    }

    /// How far a duration's bucket is from the lowest.
    #[doc(hidden)]
    #[inline]
    pub fn slot_of(duration_ns: u64) -> u16 {
        let ns = duration_ns.max(1);
        let zeros = ns.leading_zeros() as usize;
        let slot = FIRST[(63 - zeros) * 32 + (ns << zeros >> 58) as usize % 32];
        slot + u16::from(ns > UPPER[usize::from(slot)])
    }

    /// The index of the first bucket used, and the counts from there to the last one used.
    #[doc(hidden)]
    pub fn to_counts(&self) -> (i32, &[u64]) {
        match self.used() {
            (_, []) => (0, &[]),
            (first, counts) => (first as i32 + LOWEST, counts),
        }
    }

    /// The reverse of `to_counts`; `None` if a bucket does not exist.
    #[doc(hidden)]
    pub fn from_counts(index: i32, counts: Vec<u64>) -> Option<Self> {
        let first = usize::try_from(index.checked_sub(LOWEST)?).ok()?;
        (first + counts.len() <= BUCKETS).then_some(Self { first, counts })
    }

    /// The middle of the bucket that holds the nearest-rank percentile, kept within the shortest
    /// and the longest duration.
    #[doc(hidden)]
    pub fn percentile_ns(&self, percent: f64, min_ns: u64, max_ns: u64) -> f64 {
        let total: u128 = self.counts.iter().map(|&count| u128::from(count)).sum();
        // The small deduction keeps 99.9% of 1,000, which is 999.0000000000001, at rank 999.
        let rank = (percent.clamp(0.0, 100.0) / 100.0 * total as f64 * (1.0 - 1e-12)).ceil();
        let mut seen = 0;
        let found = self.buckets().find(|bucket| {
            seen += u128::from(bucket.count);
            seen >= rank as u128
        });
        let middle = match found {
            Some(bucket) if bucket.index > LOWEST => (bucket.lower_ns() * bucket.upper_ns()).sqrt(),
            _ => 0.0,
        };
        middle.max(min_ns as f64).min(max_ns as f64)
    }

    fn used(&self) -> (usize, &[u64]) {
        let start = self.counts.iter().take_while(|&&count| count == 0).count();
        let rest = &self.counts[start..];
        let len = rest.iter().rposition(|&count| count > 0);
        (self.first + start, &rest[..len.map_or(0, |last| last + 1)])
    }

    fn cover(&mut self, start: usize, end: usize) {
        if self.counts.is_empty() {
            self.first = start;
        }
        let (old_start, old_end) = (self.first, self.first + self.counts.len());
        if old_start <= start && end <= old_end {
            return;
        }
        let start = start.min(old_start) / RUN * RUN;
        let end = end.max(old_end).next_multiple_of(RUN);
        let mut counts = vec![0; end - start];
        counts[old_start - start..old_end - start].copy_from_slice(&self.counts);
        *self = Self {
            first: start,
            counts,
        };
    }
}

impl PartialEq for Histogram {
    fn eq(&self, other: &Self) -> bool {
        self.to_counts() == other.to_counts()
    }
}
