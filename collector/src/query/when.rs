//! Times as people type them, and the windows that two of them bound.

use jiff::civil::{Date, DateTime, Time, Weekday};
use jiff::tz::TimeZone;
use jiff::{Span, SpanRelativeTo, Timestamp};

use crate::model::{Range, Usage, human, units, value};
use crate::sys::clock::SECOND;

const HINT: &str = "write an age (15m, 2h ago), a local time (14:05, yesterday 14:05, \
    2030-01-02 14:05), RFC 3339, or @ and seconds since 1970";

#[derive(Clone, Debug)]
pub enum When {
    Ago(u64),
    Exact(Timestamp),
    /// What the reader's clock shows, or that of the zone that was named.
    Clock {
        day: Day,
        time: Time,
        utc: bool,
    },
}

#[derive(Clone, Copy, Debug)]
pub enum Day {
    Unsaid,
    Today,
    Yesterday,
    Latest(Weekday),
    On(Date),
}

impl When {
    /// The instant that it names by itself, in the reader's time zone.
    pub fn instant(&self, now_ns: u64) -> u64 {
        self.resolve(now_ns, None, &TimeZone::system())
    }

    pub fn parse(text: &str) -> Result<Self, String> {
        let text = text.trim();
        let lower = text.to_ascii_lowercase();
        let exact = || text.parse().ok().or_else(|| epoch(text)).map(Self::Exact);
        let found = age(&lower).map(Self::Ago).or_else(exact);
        found.or_else(|| clock(&lower)).ok_or(HINT.into())
    }

    /// A time of day alone is the first such after `after_ns`, though never tomorrow's, or else
    /// the latest that has passed.
    pub fn resolve(&self, now_ns: u64, after_ns: Option<u64>, zone: &TimeZone) -> u64 {
        let (day, time, zone) = match *self {
            Self::Ago(ns) => return now_ns.saturating_sub(ns),
            Self::Exact(instant) => return nanoseconds(instant),
            Self::Clock { day, time, utc } => (day, time, if utc { &TimeZone::UTC } else { zone }),
        };
        let date_of = |ns| (value::Time(ns).timestamp().to_zoned_datetime(zone.clone())).date();
        // Only the last days of the year 9999 are out of range.
        let on = |date: Date| {
            let zoned = date.to_datetime(time).to_zoned_datetime(zone.clone());
            zoned.map_or(u64::MAX, |zoned| nanoseconds(zoned.timestamp()))
        };
        let today = date_of(now_ns);
        match (day, after_ns.map(|ns| (ns, date_of(ns)))) {
            (Day::On(date), _) => on(date),
            (Day::Today, _) => on(today),
            (Day::Latest(day), _) if day == today.weekday() && on(today) <= now_ns => on(today),
            (Day::Latest(day), _) => on(today.nth_weekday(-1, day).unwrap_or(today)),
            (Day::Unsaid, Some((ns, date))) if on(date) >= ns || date >= today => on(date),
            (Day::Unsaid, Some((_, date))) => on(date.tomorrow().unwrap_or(date)),
            (Day::Unsaid, None) if on(today) <= now_ns => on(today),
            (Day::Unsaid | Day::Yesterday, _) => on(today.yesterday().unwrap_or(today)),
        }
    }
}

fn nanoseconds(instant: Timestamp) -> u64 {
    instant.as_nanosecond().clamp(0, u64::MAX.into()) as u64
}

fn age(text: &str) -> Option<u64> {
    if text == "now" {
        return Some(0);
    }
    let text = (text.strip_suffix("ago").or(text.strip_prefix('-'))).unwrap_or(text);
    let text = match text.split_once(' ') {
        Some(("a" | "an", unit)) => &format!("1 {unit}"),
        _ => text,
    };
    if let Ok(duration) = units::parse_duration(text) {
        return Some(duration.as_nanos() as u64);
    }
    // To jiff, 14:05:00 is a duration too.
    let span: Span = Some(text.trim())
        .filter(|rest| !rest.contains(':'))?
        .parse()
        .ok()?;
    let duration = span.to_duration(SpanRelativeTo::days_are_24_hours()).ok()?;
    duration.as_nanos().try_into().ok()
}

fn epoch(text: &str) -> Option<Timestamp> {
    let digits = text.strip_prefix('@').unwrap_or(text);
    let ns = units::parse_duration(&format!("{digits}s"))
        .ok()?
        .as_nanos();
    // A small number is more likely an age without its unit.
    let meant = digits != text || ns >= 1_000_000_000 * u128::from(SECOND);
    let plain = digits.ends_with(|letter: char| letter.is_ascii_digit());
    Timestamp::from_nanosecond(ns as i128)
        .ok()
        .filter(|_| meant && plain)
}

fn clock(text: &str) -> Option<When> {
    // Tables print the local zone's name after a time, which can then be pasted.
    let local = human::time(crate::sys::clock::Now::read().wall).to_ascii_lowercase();
    let (text, utc) = match text.rsplit_once(' ') {
        Some((rest, "utc" | "z")) => (rest, true),
        Some((rest, name)) if local.rsplit(' ').next() == Some(name) => (rest, false),
        _ => (text, false),
    };
    let (day, time) = match text.split_once(' ').unwrap_or((text, "00:00")) {
        ("today", time) => (Day::Today, time_of_day(time)?),
        ("yesterday", time) => (Day::Yesterday, time_of_day(time)?),
        (name, time) if let Some(day) = weekday(name) => (Day::Latest(day), time_of_day(time)?),
        (date, time) => match (Date::strptime("%Y-%m-%d", date), text.parse::<DateTime>()) {
            (Ok(date), _) => (Day::On(date), time_of_day(time)?),
            (_, Ok(both)) if text.contains('-') => (Day::On(both.date()), both.time()),
            _ => (Day::Unsaid, time_of_day(text)?),
        },
    };
    Some(When::Clock { day, time, utc })
}

fn weekday(name: &str) -> Option<Weekday> {
    let parse = |format| jiff::fmt::strtime::parse(format, name).ok()?.weekday();
    parse("%A").or_else(|| parse("%a"))
}

fn time_of_day(text: &str) -> Option<Time> {
    let text = text.replace(' ', "");
    let formats = ["%H:%M", "%H:%M:%S%.f", "%I%p", "%I:%M%p"];
    (formats.iter()).find_map(|format| Time::strptime(format, &text).ok())
}

/// A stretch of history, as it was asked for.
#[derive(Clone, Debug, Default)]
pub struct Window {
    pub since: Option<When>,
    pub until: Option<When>,
}

impl Window {
    pub fn is_given(&self) -> bool {
        self.since.is_some() || self.until.is_some()
    }

    /// `None` if neither is given. A bound that is not given is 0, or `u64::MAX`.
    pub fn range(&self, now_ns: u64) -> anyhow::Result<Option<Range>> {
        self.range_in(now_ns, &TimeZone::system())
    }

    fn range_in(&self, now_ns: u64, zone: &TimeZone) -> anyhow::Result<Option<Range>> {
        let since = self.since.as_ref();
        let since_ns = since.map(|when| when.resolve(now_ns, None, zone));
        let after_ns = since_ns.filter(|_| matches!(since, Some(When::Clock { .. })));
        let until_ns = self.until.as_ref().map(|when| match when {
            When::Ago(0) => u64::MAX,
            _ => when.resolve(now_ns, after_ns, zone),
        });
        let range = Range {
            since_ns: since_ns.unwrap_or(0),
            until_ns: until_ns.unwrap_or(u64::MAX),
        };
        let start = || human::time(range.since_ns);
        if range.since_ns > now_ns {
            anyhow::bail!(Usage(format!(
                "the window starts in the future, at {}",
                start()
            )));
        }
        if range.len_ns() == 0 {
            let (start, end) = (start(), human::time(range.until_ns));
            anyhow::bail!(Usage(format!(
                "the window must end ({end}) after it starts ({start})"
            )));
        }
        Ok(since_ns.or(until_ns).map(|_| range))
    }
}

#[cfg(test)]
mod tests {
    use super::{TimeZone, Timestamp, When, Window, nanoseconds};

    /// In Berlin, at 14:10 on the day on which summer time begins.
    fn range(since: &str, until: &str) -> anyhow::Result<[u64; 2]> {
        let [since, until] = [since, until].map(|text| Some(When::parse(text).expect(text)));
        let zone = TimeZone::posix("CET-1CEST,M3.5.0,M10.5.0/3").unwrap();
        let range = Window { since, until }.range_in(utc("03-31T12:10"), &zone)?;
        Ok(range.map(|range| [range.since_ns, range.until_ns]).unwrap())
    }

    fn utc(text: &str) -> u64 {
        nanoseconds(format!("2030-{text}Z").parse::<Timestamp>().unwrap())
    }

    #[test]
    fn times_are_read_as_people_type_them() {
        for (typed, meant) in [
            ("15m", "03-31T11:55"),
            ("-1.5h", "03-31T10:40"),
            ("1h30m", "03-31T10:40"),
            ("2 Hours ago", "03-31T10:10"),
            ("an hour ago", "03-31T11:10"),
            ("Friday 14:05", "03-29T13:05"),
            ("sun", "03-30T23:00"),
            ("sunday 3pm", "03-24T14:00"),
            ("1w", "03-24T12:10"),
            ("14:05", "03-31T12:05"),
            ("9:05:30", "03-31T07:05:30"),
            ("2pm", "03-31T12:00"),
            ("2:05 PM", "03-31T12:05"),
            ("14:15", "03-30T13:15"),
            ("11:00 UTC", "03-31T11:00"),
            ("today", "03-30T23:00"),
            ("yesterday 14:05", "03-30T13:05"),
            ("2030-03-01", "02-28T23:00"),
            ("2030-03-01 14:05", "03-01T13:05"),
            ("2030-03-01T14:05:07.5", "03-01T13:05:07.5"),
            ("2030-03-01T14:05:00-05:00", "03-01T19:05"),
            ("2030-03-01 14:05:00Z", "03-01T14:05"),
            ("@1893456000", "01-01T00:00"),
            ("1893456060", "01-01T00:01"),
        ] {
            assert_eq!(
                range(typed, "now").unwrap(),
                [utc(meant), u64::MAX],
                "{typed}"
            );
        }
        for bad in [
            "",
            "15",
            "soon",
            "25:00",
            "2030-02-30",
            "1 month",
            "@",
            "@1m",
            "14:05 XYZ",
        ] {
            assert!(When::parse(bad).is_err(), "{bad}");
        }
    }

    #[test]
    fn an_end_without_a_day_follows_the_start() {
        for (typed, meant) in [
            (["14:00", "14:30"], ["03-31T12:00", "03-31T12:30"]),
            (["23:50", "00:10"], ["03-30T22:50", "03-30T23:10"]),
            (["2030-03-01 9:00", "10:00"], ["03-01T08:00", "03-01T09:00"]),
            (["3d", "14:00"], ["03-28T12:10", "03-31T12:00"]),
        ] {
            assert_eq!(range(typed[0], typed[1]).unwrap(), meant.map(utc));
        }
        assert!(range("5m", "15m").is_err());
        assert!(range("14:05", "14:00").is_err());
        assert!(range("9999-12-31 23:59", "now").is_err());
    }
}
