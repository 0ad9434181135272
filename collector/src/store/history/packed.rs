//! What a row of `parts` has no column for, in as few bytes as is simple. A group may have many
//! parts, and in the form of `samples` each would take as much room as the group.
//!
//! Numbers are a snapshot's. Most parts have few calls, and so figures that follow from others. A
//! first byte has a bit for each figure that is not as [guessed](guesses), and only those are stored.
//! Times count from those of the whole group, and a counter is named by its place among the group's in
//! the order of their names.

use cmdstat_protocol::snapshot;
use cmdstat_protocol::snapshot::codec::{Field, put_str, take_str};

use crate::model::{Histogram, RunTexts, Stats};

const GUESSED: usize = 7;
/// The bit after those of the guessed figures: a trace context or counters follow.
const HAS_EXTRAS: u8 = 1 << GUESSED;
/// The buckets of up to so many calls are listed, and those of more are counted.
const MAX_LISTED: u64 = 16;

/// The figures that may be left out.
fn guessed(part: &Stats) -> [u128; GUESSED] {
    let since_first = |ns: u64| ns.wrapping_sub(part.first_seen_ns).into();
    [
        part.min_ns.into(),
        part.max_ns.into(),
        part.squares,
        part.rows.into(),
        since_first(part.last_seen_ns),
        since_first(part.slowest_ended_ns),
        part.slowest_pid.into(),
    ]
}

/// What each of those is as a rule in a part with one call or two. A guess uses only the figures
/// before its own.
fn guesses(part: &Stats, whole: &Stats, [min, max, ..]: [u128; GUESSED]) -> [u128; GUESSED] {
    [
        part.total_ns,
        part.total_ns.wrapping_sub(min * u128::from(part.calls > 1)),
        (min.wrapping_pow(2)).wrapping_add(max.wrapping_pow(2) * u128::from(part.calls > 1)),
        part.calls.into(),
        0,
        0,
        whole.slowest_pid.into(),
    ]
}

pub fn put(part: &Stats, whole: &Stats) -> Vec<u8> {
    let (figures, extras, mut out) = (guessed(part), part.extras(), Vec::with_capacity(160));
    out.push(0);
    (part.first_seen_ns.wrapping_sub(whole.first_seen_ns)).put(&mut out);
    for (bit, guess) in guesses(part, whole, figures).into_iter().enumerate() {
        if figures[bit] != guess {
            out[0] |= 1 << bit;
            figures[bit].put(&mut out);
        }
    }
    let has_counters = !extras.counters.is_empty() || extras.counters_omitted > 0;
    if has_counters || !extras.slowest.traceparent.is_empty() {
        out[0] |= HAS_EXTRAS;
        put_str(&extras.slowest.traceparent, &mut out);
        put_counters(part, whole, &mut out);
    }
    put_histogram(part, &mut out);
    out
}

/// Fills in `part`, which has what the columns hold. `None` if the bytes are damaged.
pub fn take(mut bytes: &[u8], part: &mut Stats, whole: &Stats) -> Option<()> {
    let (fields, mut figures) = (&mut bytes, [0; GUESSED]);
    let stored = *fields.split_off_first()?;
    part.first_seen_ns = whole.first_seen_ns.wrapping_add(u64::take(fields)?);
    for bit in 0..GUESSED {
        figures[bit] = match stored >> bit & 1 {
            0 => guesses(part, whole, figures)[bit],
            _ => u128::take(fields)?,
        };
    }
    let [min_ns, max_ns, _, rows, last, ended, pid] = figures.map(|figure| figure as u64);
    (part.min_ns, part.max_ns, part.squares, part.rows) = (min_ns, max_ns, figures[2], rows);
    part.last_seen_ns = part.first_seen_ns.wrapping_add(last);
    let mut texts = RunTexts::default();
    if stored & HAS_EXTRAS != 0 {
        texts.traceparent = take_str(fields)?.into();
        take_counters(fields, part, whole)?;
    }
    part.set_slowest(
        part.first_seen_ns.wrapping_add(ended),
        pid as u32,
        Some(texts),
    );
    part.histogram = take_histogram(fields, part)?;
    Some(())
}

fn counter_names(whole: &Stats) -> Vec<&str> {
    let mut names = Vec::from_iter(whole.extras().counters.iter().map(|(name, _)| &**name));
    names.sort_unstable();
    names
}

fn put_counters(part: &Stats, whole: &Stats, out: &mut Vec<u8>) {
    let (names, extras) = (counter_names(whole), part.extras());
    let placed = (extras.counters.iter())
        .filter_map(|(name, sum)| Some([names.binary_search(&&**name).ok()? as u64, *sum]));
    let placed = Vec::from_iter(placed);
    let unplaced = (extras.counters.len() - placed.len()) as u64;
    extras.counters_omitted.saturating_add(unplaced).put(out);
    (placed.len() as u64).put(out);
    placed
        .as_flattened()
        .iter()
        .for_each(|number| number.put(out));
}

fn take_counters(fields: &mut &[u8], part: &mut Stats, whole: &Stats) -> Option<()> {
    part.omit_counters(u64::take(fields)?);
    let names = counter_names(whole);
    for hint in 0..u64::take(fields)? {
        let name = names.get(usize::try_from(u64::take(fields)?).ok()?)?;
        part.add_counter(hint as usize, name.as_bytes(), u64::take(fields)?);
    }
    Some(())
}

/// The slots of the fastest and of the slowest call.
fn extreme_slots(part: &Stats) -> [u16; 2] {
    [part.min_ns, part.max_ns].map(snapshot::Histogram::slot_of)
}

/// The slot of each call, if the calls are few and the first and the last are the extremes'.
fn listed_slots(part: &Stats, first_index: i32, counts: &[u64]) -> Option<Vec<u16>> {
    let calls = (counts.iter()).fold(0_u64, |sum, &count| sum.saturating_add(count));
    (calls == part.calls && calls <= MAX_LISTED).then_some(())?;
    let counted = ((first_index - snapshot::Histogram::LOWEST) as u16..).zip(counts);
    let slots = Vec::from_iter(counted.flat_map(|(slot, &count)| vec![slot; count as usize]));
    ([*slots.first()?, *slots.last()?] == extreme_slots(part)).then_some(slots)
}

/// Whether it is listed. Then come the distances of the calls between the extremes from the fastest
/// one's slot; otherwise the first bucket's index, and the counts.
fn put_histogram(part: &Stats, out: &mut Vec<u8>) {
    let mut counts = Vec::new();
    let first_index = part.histogram.to_counts(&mut counts);
    let listed = listed_slots(part, first_index, &counts);
    listed.is_some().put(out);
    match listed.as_deref() {
        Some([first, between @ .., _]) => between.iter().for_each(|slot| (slot - first).put(out)),
        Some(_) => {}
        None => {
            first_index.put(out);
            put_counts(&counts, out);
        }
    }
}

fn take_histogram(fields: &mut &[u8], part: &Stats) -> Option<Histogram> {
    if !bool::take(fields)? {
        return Histogram::from_counts(i32::take(fields)?, &take_counts(fields)?);
    }
    let mut slots = Vec::from(extreme_slots(part));
    slots.truncate(part.calls.min(2) as usize);
    for _ in 2..part.calls {
        slots.push(slots[0].checked_add(u16::take(fields)?)?);
    }
    Histogram::from_slots(slots.into_iter())
}

/// Each count takes half-bytes of three bits, lowest first; the fourth bit says that more follow.
/// A part's counts are mostly below eight.
fn put_counts(counts: &[u64], out: &mut Vec<u8>) {
    let mut halves = Vec::with_capacity(2 * counts.len());
    for &(mut count) in counts {
        while count > 7 {
            halves.push(count as u8 & 7 | 8);
            count >>= 3;
        }
        halves.push(count as u8);
    }
    // A last half that says "more" is padding.
    out.extend(
        halves
            .chunks(2)
            .map(|pair| pair[0] | pair.get(1).unwrap_or(&8) << 4),
    );
}

fn take_counts(bytes: &[u8]) -> Option<Vec<u64>> {
    let (mut counts, mut count, mut shift) = (Vec::with_capacity(2 * bytes.len()), 0, 0);
    for half in bytes.iter().flat_map(|byte| [byte & 15, byte >> 4]) {
        count |= u64::from(half & 7).checked_shl(shift)?;
        shift += 3;
        if half < 8 {
            counts.push(std::mem::take(&mut count));
            shift = 0;
        }
    }
    Some(counts)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::{ProptestConfig, any};
    use proptest::test_runner::RngSeed;
    use proptest::{collection, proptest};

    use super::{RunTexts, Stats, put, take};

    fn read_back(part: &Stats, whole: &Stats) -> Option<Stats> {
        let mut read = Stats::default();
        (read.calls, read.total_ns) = (part.calls, part.total_ns);
        take(&put(part, whole), &mut read, whole).map(|()| read)
    }

    #[test]
    fn a_single_call_takes_only_its_time() {
        let mut part = Stats::default();
        part.record(1_500_000, 1, 70, 4242);
        part.histogram.record(1_500_000);
        let mut whole = part.clone();
        whole.first_seen_ns = 30;
        assert_eq!(put(&part, &whole), [0, 40, 1]);
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            rng_seed: RngSeed::Fixed(104),
            failure_persistence: None,
            ..ProptestConfig::default()
        })]

        #[test]
        fn damaged_figures_are_refused_or_give_the_calls_a_histogram(
            bytes in collection::vec(0..4_u8, 0..30),
            (stored, calls) in (any::<u8>(), 1..20_u64),
        ) {
            let mut part = Stats::default();
            (part.calls, part.total_ns) = (calls, u128::MAX);
            let is_listed = bytes.get(1 + (stored & 127).count_ones() as usize) == Some(&1) && stored < 128;
            let read = take(&[&[stored], &bytes[..]].concat(), &mut part, &Stats::default());
            let counted = part.histogram.buckets().iter().map(|bucket| bucket.count).sum::<u64>();
            assert!(read.is_none() || !is_listed || counted == calls);
        }

        #[test]
        fn any_part_comes_back_as_it_was(
            calls in collection::vec((any::<(u64, u64)>(), 0..64_u32, 0..3_u32), 1..20),
            (has_trace, has_counter, is_consistent) in any::<(bool, bool, bool)>(),
        ) {
            let mut part = Stats::default();
            for ((duration_ns, ended_ns), shift, small) in calls {
                part.record(duration_ns >> shift, small.into(), ended_ns, small);
                part.histogram.record(duration_ns >> shift >> u32::from(!is_consistent));
            }
            part.set_slowest_texts(RunTexts {
                traceparent: if has_trace { "00-1" } else { "" }.into(),
                ..RunTexts::default()
            });
            if has_counter {
                part.add_counter(0, b"blocks", 7);
            }
            let mut whole = part.clone();
            whole.record(1 << 40, 0, 5, 1);
            assert_eq!(read_back(&part, &whole), Some(part));
        }
    }
}
