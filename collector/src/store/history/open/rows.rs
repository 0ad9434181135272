//! What an interval added to groups that the open period's file has already.
//!
//! The rows follow a base time, of 8 bytes. Each begins with a group's number, of 4, and a byte:
//!
//! | byte | then |
//! | --- | --- |
//! | 0 | an optional new query id, and the figures, as a snapshot has both |
//! | the number of calls | [`Brief`], and each call's bucket in 2 bytes |
//!
//! Most rows are of a few calls with only durations and rows. The second form holds those in under
//! half the bytes, and a new file's pages are most of what history costs.

use cmdstat_protocol::snapshot::codec::Field;

use crate::model::{Group, Histogram, Stats};
use crate::store::snapshot::{put_stats, take_stats};

/// Little-endian: the total and the squares, and then the rows, the least and greatest duration,
/// the first, last and slowest call's end after the base time, and that call's pid.
type Brief = ([u64; 2], [u32; 7]);
const BRIEF_LEN: usize = 2 * 8 + 7 * 4;

pub struct RowWriter<'a> {
    out: &'a mut Vec<u8>,
    base_ns: u64,
    /// Only memory to work in.
    counts: Vec<u64>,
}

impl<'a> RowWriter<'a> {
    /// Adds to the rows in `out`. If there are none yet, the next are of about the time `near_ns`.
    pub fn new(out: &'a mut Vec<u8>, near_ns: u64) -> Self {
        if out.is_empty() {
            out.extend(near_ns.saturating_sub(1 << 31).to_le_bytes());
        }
        Self {
            base_ns: out
                .first_chunk()
                .map_or(0, |&base| u64::from_le_bytes(base)),
            out,
            counts: Vec::new(),
        }
    }

    #[inline(always)]
    fn brief(&self, stats: &Stats) -> Option<Brief> {
        let after_base = |ns: u64| ns.wrapping_sub(self.base_ns);
        let narrow = [
            stats.rows,
            stats.min_ns,
            stats.max_ns,
            after_base(stats.first_seen_ns),
            after_base(stats.last_seen_ns),
            after_base(stats.slowest_ended_ns),
            stats.slowest_pid.into(),
        ];
        let fits = narrow.iter().fold(0, |all, number| all | number) >> 32 == 0
            && (stats.total_ns | stats.squares) >> 64 == 0
            && stats.any_extras().is_none();
        let wide = [stats.total_ns as u64, stats.squares as u64];
        fits.then(|| (wide, narrow.map(|number| number as u32)))
    }

    #[inline(always)]
    pub fn put(&mut self, number: u32, query_id: Option<u64>, stats: &Stats) {
        let mut row = [0; 5 + BRIEF_LEN + 2 * Histogram::FEW];
        row[..4].copy_from_slice(&number.to_le_bytes());
        if let Some((calls @ 1.., slots)) = stats.histogram.few()
            && u64::from(calls) == stats.calls
            && query_id.is_none()
            && let Some((wide, narrow)) = self.brief(stats)
        {
            row[4] = calls;
            row[5..][..16].copy_from_slice(wide.map(u64::to_le_bytes).as_flattened());
            row[21..][..28].copy_from_slice(narrow.map(u32::to_le_bytes).as_flattened());
            row[5 + BRIEF_LEN..].copy_from_slice(slots.map(u16::to_le_bytes).as_flattened());
            // A copy of a fixed length takes no call.
            let end = self.out.len() + 5 + BRIEF_LEN + 2 * usize::from(calls);
            self.out.extend_from_slice(&row);
            return self.out.truncate(end);
        }
        self.out.extend_from_slice(&row[..5]);
        query_id.put(self.out);
        put_stats(stats, self.out, &mut self.counts);
    }
}

fn take_array<const N: usize>(rest: &mut &[u8]) -> Option<[u8; N]> {
    rest.split_off(..N)?.try_into().ok()
}

fn take_brief(rest: &mut &[u8], calls: u8, base_ns: u64) -> Option<Stats> {
    let (mut stats, time) = (Stats::default(), |after: u64| base_ns.wrapping_add(after));
    let mut wide = || take_array(rest).map(|bytes| u128::from(u64::from_le_bytes(bytes)));
    (stats.calls, stats.total_ns, stats.squares) = (calls.into(), wide()?, wide()?);
    let mut narrow = || take_array(rest).map(|bytes| u64::from(u32::from_le_bytes(bytes)));
    (stats.rows, stats.min_ns, stats.max_ns) = (narrow()?, narrow()?, narrow()?);
    (stats.first_seen_ns, stats.last_seen_ns) = (time(narrow()?), time(narrow()?));
    (stats.slowest_ended_ns, stats.slowest_pid) = (time(narrow()?), narrow()? as u32);
    let slots = rest.split_off(..2 * usize::from(calls))?.as_chunks().0;
    stats.histogram = Histogram::from_slots(slots.iter().map(|&slot| u16::from_le_bytes(slot)))?;
    Some(stats)
}

/// Adds rows to the groups that they number, after `amend` has seen each. `None` if they are damaged.
pub fn add(mut rows: &[u8], groups: &mut [Group], mut amend: impl FnMut(&mut Stats)) -> Option<()> {
    let (rest, mut counts) = (&mut rows, Vec::new());
    let base_ns = take_array(rest).map_or(0, u64::from_le_bytes);
    while !rest.is_empty() {
        let group = groups.get_mut(u32::from_le_bytes(take_array(rest)?) as usize)?;
        let mut stats = match take_array(rest)? {
            [0] => {
                group.query_id = <Option<u64> as Field>::take(rest)?.or(group.query_id);
                take_stats(rest, &mut counts)?
            }
            [calls] => take_brief(rest, calls, base_ns)?,
        };
        amend(&mut stats);
        group.stats.merge(&stats);
    }
    Some(())
}
