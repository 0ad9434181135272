//! The statistics of a stretch of time.

use super::{History, READER_LIMITS};
use crate::model::{Gaps, Groups, Range};
use crate::store::history::sample::Wide;
use crate::store::history::schema::{self, Result, Stored};
use crate::store::history::{Span, sums};

/// What happened in a stretch of time.
#[derive(Clone, Debug, Default)]
pub struct Window {
    pub groups: Groups,
    /// The time that the figures are really of. Periods are never split, and history has a start
    /// and an end, so tell the user where this is not what they asked for. It can be empty.
    pub covered: Range,
    /// The part of that time in which no collector ran.
    pub down_ns: u64,
    pub gaps: Gaps,
}

/// A range as SQLite can compare it.
fn bounds(range: Range) -> [i64; 2] {
    [range.since_ns, range.until_ns].map(|ns| ns.try_into().unwrap_or(i64::MAX))
}

/// The periods that make up a range.
#[derive(Default)]
pub(super) struct PeriodSelection {
    pub stored: Vec<Stored>,
    pub open: bool,
    pub covered: Range,
}

impl History {
    /// The statistics of a range. A period that lies across a bound goes to the side that has
    /// the middle of its activity, so ranges that adjoin share no event and miss none. The one
    /// exception is a range too short to get any period so: it gets those that it touches.
    pub fn window(&self, range: Range) -> anyhow::Result<Window> {
        self.explain(self.add_up(range))
    }

    fn add_up(&self, range: Range) -> Result<Window> {
        let choice = self.choose(range, true)?;
        let ids = choice.stored.iter().map(|period| period.id);
        let mut table = sums::add_up(&self.db, ids, READER_LIMITS)?;
        let (mut gaps, mut recovered) = (Gaps::default(), 0_u64);
        for period in &choice.stored {
            gaps.add(period.gaps);
            recovered = recovered.saturating_add(schema::recovered(&self.db, period)?);
        }
        if let Some(open) = self.open.as_ref().filter(|_| choice.open) {
            table.add_all(open.table.groups());
            gaps.add(open.gaps());
            recovered = recovered.saturating_add(open.head.recovered);
        }
        if choice.covered.contains(self.taken_ns) {
            gaps.unrecorded = gaps.unrecorded.saturating_add(self.behind.calls);
            gaps.lost = gaps.lost.saturating_add(self.behind.lost);
            recovered = recovered.saturating_add(self.behind.recovered);
        }
        gaps.lost = gaps.lost.saturating_sub(recovered);
        gaps.folded = gaps.folded.saturating_add(table.evicted_calls);
        let outages =
            "SELECT coalesce(sum(max(0, min(until_ns, ?2) - max(from_ns, ?1))), 0) FROM outages";
        Ok(Window {
            groups: table.into_groups(),
            covered: choice.covered,
            down_ns: (self.db)
                .query_row(outages, bounds(choice.covered), |row| Wide::at(row, 0))?,
            gaps,
        })
    }

    /// With `hours`, an hour that is wholly in the range stands for its minutes, which is faster.
    pub(super) fn choose(&self, range: Range, hours: bool) -> Result<PeriodSelection> {
        let rest = "last_ns >= ? AND first_ns < ? ORDER BY first_number, hourly DESC";
        let mut stored = schema::periods(&self.db, rest, bounds(range))?;
        let first_minute =
            schema::next(&self.db, false, 0)?.map_or(u64::MAX, |period| period.first_number);
        let mut taken = 0;
        stored.retain(|period| {
            let whole = range.contains(period.span.first_ns) && range.contains(period.span.last_ns);
            let wanted = match period.hourly {
                true => period.first_number < first_minute || (hours && whole),
                false => period.first_number > taken,
            };
            taken = if wanted { period.last_number } else { taken };
            wanted
        });
        let open = self.open.as_ref().map(|open| open.head.span);
        let open =
            open.filter(|span| span.last_ns >= range.since_ns && span.first_ns < range.until_ns);
        let touched: Vec<Span> = stored
            .iter()
            .map(|period| period.span)
            .chain(open)
            .collect();

        let mostly = |span: &Span| range.contains(span.first_ns.midpoint(span.last_ns));
        let none_mostly = !touched.iter().any(mostly);
        let chosen = |span: &Span| range.len_ns() > 0 && (none_mostly || mostly(span));
        let mut covered = range;
        for span in &touched {
            if span.first_ns < range.since_ns {
                covered.since_ns = if chosen(span) {
                    span.start_ns
                } else {
                    span.end_ns
                };
            }
            if span.last_ns >= range.until_ns {
                covered.until_ns = if chosen(span) {
                    span.end_ns
                } else {
                    span.start_ns
                };
            }
        }
        stored.retain(|period| chosen(&period.span));
        Ok(PeriodSelection {
            stored,
            open: open.is_some_and(|span| chosen(&span)),
            covered: covered.within(self.bounds()?),
        })
    }
}
