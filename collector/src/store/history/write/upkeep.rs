//! Roll-up and retention. A "minute" is a period as it was recorded, whatever its length.
//!
//! Minutes and hours each go oldest first, so an hour has all its minutes if it has its first.

use super::database::Database;
use crate::model::HOUR;
use crate::store::history::sample::Wide;
use crate::store::history::schema::{self, Result, Stored};
use crate::store::history::{Settings, Span, incidents, names, sums};

impl Database {
    /// Does one step, if any is due; else it writes nothing and returns false.
    /// No period that starts before `open_ns` is still to come.
    pub fn tidy(&self, settings: &Settings, now_ns: u64, open_ns: u64) -> Result<bool> {
        let rolled = schema::newest(self, true)?.map_or(0, |hour| hour.last_number);
        if let Some(first) = schema::next(self, false, rolled)?
            && first.span.start_ns / HOUR != open_ns / HOUR
        {
            self.roll_up(&first, settings, open_ns)?;
        } else if let Some(period) = self.next_to_expire(settings, now_ns, rolled)? {
            let aged = period.span.end_ns.saturating_add(settings.max_age_ns) <= now_ns;
            match period.last_number > rolled && !aged {
                // The running hour alone is too large, so what there is of it is rolled up now.
                true => self.roll_up(&period, settings, open_ns)?,
                false => self.remove(&period, rolled)?,
            }
        } else if self.bytes("page_count")? > settings.max_bytes
            && self.bytes("freelist_count")? > 0
        {
            let change = self.begin()?;
            let before = self.bytes("page_count")?;
            // An incremental vacuum frees one page for each row that is read from it.
            (self.prepare("PRAGMA incremental_vacuum(1024)")?.raw_query())
                .mapped(|_| Ok(()))
                .collect::<rusqlite::Result<()>>()?;
            change.commit()?;
            return Ok(self.bytes("page_count")? < before);
        } else {
            return Ok(false);
        }
        Ok(true)
    }

    pub(super) fn bytes(&self, pages: &str) -> Result<u64> {
        let value = |name| self.pragma_query_value(None, name, |row| Wide::<u64>::at(row, 0));
        Ok(value(pages)? * value("page_size")?)
    }

    /// Adds the hour that `first` and the minutes after it make up.
    fn roll_up(&self, first: &Stored, settings: &Settings, open_ns: u64) -> Result<()> {
        let change = self.begin()?;
        self.add_hour(first, settings, open_ns)?;
        Ok(change.commit()?)
    }

    /// Like [`roll_up`](Self::roll_up), within a transaction that has begun.
    pub(super) fn add_hour(&self, first: &Stored, settings: &Settings, open_ns: u64) -> Result<()> {
        let start_ns = first.span.start_ns / HOUR * HOUR;
        let earlier = schema::newest(self, true)?.map(|period| period.span.end_ns);
        let earlier = earlier.filter(|&end_ns| end_ns <= first.span.start_ns);
        let running = open_ns / HOUR == start_ns / HOUR;
        let mut hour = Stored {
            hourly: true,
            first_number: first.first_number,
            span: Span {
                start_ns: start_ns.max(earlier.unwrap_or(0)),
                end_ns: if running { 0 } else { start_ns + HOUR },
                ..first.span
            },
            ..Stored::default()
        };
        let (mut ids, mut next) = (Vec::new(), Some(*first));
        while let Some(minute) =
            next.filter(|period| period.span.start_ns / HOUR == start_ns / HOUR)
        {
            ids.push(minute.id);
            hour.last_number = minute.last_number;
            hour.gaps.add(minute.gaps);
            hour.span.end_ns = hour.span.end_ns.max(minute.span.end_ns);
            hour.span.first_ns = hour.span.first_ns.min(minute.span.first_ns);
            hour.span.last_ns = hour.span.last_ns.max(minute.span.last_ns);
            next = schema::next(self, false, minute.last_number)?;
        }
        let table = sums::add_up(self, ids, settings.limits)?;
        hour.gaps.folded = hour.gaps.folded.saturating_add(table.evicted_calls);
        self.insert(&hour, None, table.groups())
    }

    /// Minutes up to the number `rolled` are in an hour as well.
    fn next_to_expire(
        &self,
        settings: &Settings,
        now_ns: u64,
        rolled: u64,
    ) -> Result<Option<Stored>> {
        let (minute, hour) = (schema::next(self, false, 0)?, schema::next(self, true, 0)?);
        let older = |end_ns: u64, age_ns: u64| end_ns.saturating_add(age_ns) <= now_ns;
        let spare = minute.filter(|period| period.last_number <= rolled);
        let detail_ns = settings.detail_ns.min(settings.max_age_ns);
        let aged_minute = match spare {
            Some(period) => older(period.span.end_ns.next_multiple_of(HOUR), detail_ns),
            None => minute.is_some_and(|period| older(period.span.end_ns, settings.max_age_ns)),
        };
        if aged_minute {
            return Ok(minute);
        }
        // An hour never goes before its minutes, which would then be rolled up again.
        let hour_or_its_minute = match (hour, spare) {
            (Some(hour), Some(minute)) if minute.first_number <= hour.last_number => Some(minute),
            _ => hour,
        };
        if hour.is_some_and(|period| older(period.span.end_ns, settings.max_age_ns)) {
            return Ok(hour_or_its_minute);
        }
        if self.bytes("page_count")? - self.bytes("freelist_count")? <= settings.max_bytes {
            return Ok(None);
        }
        // Minutes and hours share the room, so that a flood of commands wipes out neither.
        let sql = "SELECT total(iif(hourly, -samples, samples)) >= 0 FROM periods";
        let mostly_minutes: bool = self.query_row(sql, [], |row| row.get(0))?;
        Ok(match (mostly_minutes, minute) {
            (true, Some(minute)) => Some(minute),
            _ => hour_or_its_minute,
        })
    }

    /// Removes a period, and the names that only it had.
    fn remove(&self, period: &Stored, rolled: u64) -> Result<()> {
        let change = self.begin()?;
        names::release(self, period.id)?;
        self.execute("DELETE FROM samples WHERE period_id = ?", [period.id])?;
        self.execute("DELETE FROM periods WHERE id = ?", [period.id])?;
        if period.hourly || period.last_number > rolled {
            let begins_ns = Wide(period.span.end_ns);
            self.execute("DELETE FROM outages WHERE until_ns < ?", [&begins_ns])?;
            schema::set(self, "begins_ns", begins_ns)?;
            incidents::forget_before(self, period.span.end_ns)?;
            schema::forget_recovered(self, period.last_number)?;
        }
        Ok(change.commit()?)
    }
}
