//! What a group gained between two snapshots of the same statistics.

use cmdstat_protocol::snapshot::{Histogram, Stats};

/// False if the group was evicted in between, so that all it holds is new.
pub fn carries_on(later: &Stats, earlier: &Stats) -> bool {
    later.first_seen_ns <= earlier.first_seen_ns && later.calls >= earlier.calls
}

/// The calls, errors, rows, durations and histogram of `whole` without those of `part`. The
/// shortest and the longest remain those of `whole`, and only bound the percentiles.
pub fn less(whole: &Stats, part: &Stats) -> Stats {
    let (first, counts) = whole.histogram.to_counts();
    let mut counts = counts.to_vec();
    for bucket in part.histogram.buckets() {
        let place = usize::try_from(bucket.index - first).ok();
        if let Some(count) = place.and_then(|at| counts.get_mut(at)) {
            *count = count.saturating_sub(bucket.count);
        }
    }
    let mut rest = Stats::default();
    // Merging leaves out the empty buckets at either end.
    (rest.histogram).merge(&Histogram::from_counts(first, counts).unwrap_or_default());
    rest.calls = whole.calls.saturating_sub(part.calls);
    // Under one code, because a merge counts errors by their codes.
    rest.add_errors(b"", whole.errors.saturating_sub(part.errors));
    rest.rows = whole.rows.saturating_sub(part.rows);
    rest.total_ns = whole.total_ns.saturating_sub(part.total_ns);
    rest.squares = whole.squares.wrapping_sub(part.squares);
    (rest.min_ns, rest.max_ns) = (whole.min_ns, whole.max_ns);
    rest
}
