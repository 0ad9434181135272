//! What a row of `parts` has no column for, in as few bytes as is simple. A group may have many
//! parts, and in the form of `samples` each would take as much room as the group.
//!
//! Numbers are a snapshot's. Times count from those of the whole group, and a counter is named by
//! its place among the group's in the order of their names.

use cmdstat_protocol::snapshot::codec::{Field, put_str, take_str};

use crate::model::{Histogram, RunTexts, Stats};

fn counter_names(whole: &Stats) -> Vec<&str> {
    let mut names = Vec::from_iter(whole.extras().counters.iter().map(|(name, _)| &**name));
    names.sort_unstable();
    names
}

pub fn put(part: &Stats, whole: &Stats) -> Vec<u8> {
    let (mut counts, out) = (Vec::new(), &mut Vec::with_capacity(160));
    part.squares.put(out);
    let numbers = [
        part.rows,
        part.min_ns,
        part.max_ns,
        part.first_seen_ns.wrapping_sub(whole.first_seen_ns),
        whole.last_seen_ns.wrapping_sub(part.last_seen_ns),
        part.slowest_ended_ns.wrapping_sub(part.first_seen_ns),
        part.slowest_pid.into(),
    ];
    numbers.iter().for_each(|number| number.put(out));
    put_str(&part.extras().slowest.traceparent, out);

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

    part.histogram.to_counts(&mut counts).put(out);
    put_counts(&counts, out);
    std::mem::take(out)
}

/// Fills in `part`, which has what the columns hold. `None` if the bytes are damaged.
pub fn take(mut bytes: &[u8], part: &mut Stats, whole: &Stats) -> Option<()> {
    let fields = &mut bytes;
    (part.squares, part.rows) = (u128::take(fields)?, u64::take(fields)?);
    (part.min_ns, part.max_ns) = (u64::take(fields)?, u64::take(fields)?);
    part.first_seen_ns = whole.first_seen_ns.wrapping_add(u64::take(fields)?);
    part.last_seen_ns = whole.last_seen_ns.wrapping_sub(u64::take(fields)?);
    let ended_ns = part.first_seen_ns.wrapping_add(u64::take(fields)?);
    let (pid, traceparent) = (u32::take(fields)?, take_str(fields)?);
    let texts = (!traceparent.is_empty()).then(|| RunTexts {
        traceparent: traceparent.into(),
        ..RunTexts::default()
    });
    part.set_slowest(ended_ns, pid, texts);

    part.omit_counters(u64::take(fields)?);
    let names = counter_names(whole);
    for hint in 0..u64::take(fields)? {
        let name = names.get(usize::try_from(u64::take(fields)?).ok()?)?;
        part.add_counter(hint as usize, name.as_bytes(), u64::take(fields)?);
    }
    part.histogram = Histogram::from_counts(i32::take(fields)?, &take_counts(fields)?)?;
    Some(())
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
