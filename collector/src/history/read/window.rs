//! The statistics of a stretch of time.

use std::hash::Hash;

use cmdstat_protocol::snapshot::{Outage, Snapshot};

use super::{History, ROOM};
use crate::history::sample::{self, Wide};
use crate::history::schema::{self, Result, Stored};
use crate::history::{Span, Sums, Tally};

/// From `since_ns`, up to but not including `until_ns`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Range {
    pub since_ns: u64,
    pub until_ns: u64,
}

impl Range {
    /// Up to the last snapshot.
    pub fn since(since_ns: u64) -> Self {
        Self {
            since_ns,
            until_ns: u64::MAX,
        }
    }

    pub fn len_ns(&self) -> u64 {
        self.until_ns.saturating_sub(self.since_ns)
    }

    /// The part of it in `bounds`; if there is none, an empty range at the nearer end of those.
    pub fn within(self, bounds: Self) -> Self {
        let since_ns = self.since_ns.max(bounds.since_ns).min(bounds.until_ns);
        let until_ns = self.until_ns.min(bounds.until_ns).max(since_ns);
        Self { since_ns, until_ns }
    }

    fn contains(&self, ns: u64) -> bool {
        (self.since_ns..self.until_ns).contains(&ns)
    }

    fn touches(&self, span: &Span) -> bool {
        span.last_ns >= self.since_ns && span.first_ns < self.until_ns
    }

    /// As SQLite can compare it.
    fn params(&self) -> [i64; 2] {
        [self.since_ns, self.until_ns].map(|ns| ns.try_into().unwrap_or(i64::MAX))
    }
}

/// What happened in a stretch of time.
#[derive(Clone, Debug, Default)]
pub struct Window {
    /// `groups`, `other`, `other_nested` and `ledger.total` are the window's. So are
    /// `collector.since_ns`, `outages` and `down_ns`; the rest of `collector` is the latest
    /// snapshot's. There is no `health`, and there are no senders or backends.
    pub snapshot: Snapshot,
    /// The time that the figures are really of. Periods are never split, and history has a start
    /// and an end, so tell the user where this is not what they asked for. It can be empty.
    pub covered: Range,
    /// Events that the groups do not show.
    pub tally: Tally,
}

/// The periods that make up a range.
pub(super) struct Choice {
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
        let (mut sums, mut tally) = self.sum(&choice.stored)?;
        let mut recovered = 0_u64;
        for period in &choice.stored {
            recovered = recovered.saturating_add(schema::recovered(&self.db, period)?);
        }
        if let Some(open) = self.open.as_ref().filter(|_| choice.open) {
            (open.sums.groups.iter()).for_each(|group| sums.add_group(group.clone()));
            sums.add_other(&open.sums.other[0], false);
            sums.add_other(&open.sums.other[1], true);
            tally.add(open.tally());
            recovered = recovered.saturating_add(open.head.recovered);
        }
        if choice.covered.contains(self.collector.taken_ns) {
            tally.unrecorded = tally.unrecorded.saturating_add(self.behind.calls);
            tally.lost = tally.lost.saturating_add(self.behind.lost);
            recovered = recovered.saturating_add(self.behind.recovered);
        }
        tally.lost = tally.lost.saturating_sub(recovered);
        let mut snapshot = snapshot_of(sums, &mut tally);
        let collector = &mut snapshot.collector;
        collector.clone_from(&self.collector);
        collector.since_ns = choice.covered.since_ns;
        collector.outages = self.outages(choice.covered)?;
        collector.down_ns = (collector.outages.iter().map(|it| it.until_ns - it.from_ns)).sum();
        Ok(Window {
            snapshot,
            covered: choice.covered,
            tally,
        })
    }

    /// With `hours`, an hour that is wholly in the range stands for its minutes, which is faster.
    pub(super) fn choose(&self, range: Range, hours: bool) -> Result<Choice> {
        let rest = "last_ns >= ? AND first_ns < ? ORDER BY first_number, hourly DESC";
        let mut stored = schema::periods(&self.db, rest, range.params())?;
        let first_minute = schema::next(&self.db, false, 0)?.map_or(u64::MAX, |it| it.first_number);
        let mut taken = 0;
        stored.retain(|it| {
            let whole = range.contains(it.span.first_ns) && range.contains(it.span.last_ns);
            let wanted = match it.hourly {
                true => it.first_number < first_minute || (hours && whole),
                false => it.first_number > taken,
            };
            taken = if wanted { it.last_number } else { taken };
            wanted
        });
        let open = self.open.as_ref().map(|open| open.head.span);
        let open = open.filter(|span| range.touches(span));
        let touched: Vec<Span> = stored.iter().map(|it| it.span).chain(open).collect();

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
        stored.retain(|it| chosen(&it.span));
        Ok(Choice {
            stored,
            open: open.is_some_and(|span| chosen(&span)),
            covered: covered.within(self.bounds()?),
        })
    }

    /// The groups of some periods, with their texts.
    pub(super) fn sum(&self, periods: &[Stored]) -> Result<(Sums, Tally)> {
        let (mut by_id, mut tally) = (Sums::new(ROOM), Tally::default());
        sample::add_up(&self.db, periods.iter().map(|it| it.id), &mut by_id)?;
        periods.iter().for_each(|it| tally.add(it.tally));
        let mut select = self.db.prepare(
            "SELECT fingerprint, normalizer, cut, command, service, database, user, incomplete,
                    query_id
             FROM groups g JOIN commands c ON c.id = g.command_id WHERE g.id = ?",
        )?;
        let mut sums = Sums::new(ROOM);
        (sums.other, sums.folded) = (by_id.other, by_id.folded);
        for (id, mut group) in by_id.keys.into_iter().zip(by_id.groups) {
            select.query_row([id], |row| {
                let fingerprint = u64::from_str_radix(row.get_ref(0)?.as_str()?, 16);
                group.fingerprint = fingerprint.map_err(rusqlite::types::FromSqlError::other)?;
                (group.normalizer, group.cut) = (row.get(1)?, row.get(2)?);
                (group.command, group.service) = (row.get(3)?, row.get(4)?);
                (group.database, group.user) = (row.get(5)?, row.get(6)?);
                group.incomplete = row.get(7)?;
                group.query_id = row.get::<_, Option<i64>>(8)?.map(i64::cast_unsigned);
                Ok(())
            })?;
            sums.add_group(group);
        }
        Ok((sums, tally))
    }

    fn outages(&self, within: Range) -> Result<Vec<Outage>> {
        let mut select = self.db.prepare(
            "SELECT max(from_ns, ?1), min(until_ns, ?2), crashed FROM outages
             WHERE max(from_ns, ?1) < min(until_ns, ?2) ORDER BY from_ns",
        )?;
        let rows = select.query_map(within.params(), |row| {
            let mut outage = Outage::default();
            (outage.from_ns, outage.until_ns) = (Wide::at(row, 0)?, Wide::at(row, 1)?);
            outage.crashed = row.get(2)?;
            Ok(outage)
        })?;
        Ok(rows.collect::<rusqlite::Result<_>>()?)
    }
}

/// The groups, with a ledger that agrees with them.
pub fn snapshot_of<K: Copy + Eq + Hash>(sums: Sums<K>, tally: &mut Tally) -> Snapshot {
    tally.folded = tally.folded.saturating_add(sums.folded);
    let mut snapshot = sums.into_snapshot();
    let counted = snapshot.calls().saturating_add(tally.unrecorded);
    snapshot.ledger.total.counted = counted;
    snapshot.ledger.total.sent = counted.saturating_add(tally.lost);
    snapshot
}
