//! The times in logs, which may lack a zone or a year, or name their zone ambiguously.

use anyhow::bail;
use jiff::Timestamp;
use jiff::civil::DateTime;
use jiff::tz::{Offset, TimeZone};

use super::{number, scaled};
use crate::sys::clock::SECOND;

/// The abbreviations that mean one offset, with that in minutes. `CST` and `IST` each mean three.
const ZONES: [(&str, i32); 24] = [
    ("UTC GMT Z UCT WET", 0),
    ("CET MET WEST BST WAT", 60),
    ("CEST MEST EET SAST CAT", 120),
    ("EEST MSK EAT IDT", 180),
    ("PKT", 300),
    ("WIB", 420),
    ("HKT AWST WITA", 480),
    ("JST KST WIT", 540),
    ("AEST ChST", 600),
    ("AEDT", 660),
    ("ADT", -180),
    ("EDT AST", -240),
    ("EST CDT", -300),
    ("MDT", -360),
    ("MST PDT", -420),
    ("PST AKDT", -480),
    ("AKST HDT", -540),
    ("ACST", 570),
    ("ACDT", 630),
    ("NZST", 720),
    ("NZDT", 780),
    ("NDT", -150),
    ("NST", -210),
    ("HST", -600),
];
const MONTHS: [&[u8; 3]; 12] = [
    b"Jan", b"Feb", b"Mar", b"Apr", b"May", b"Jun", b"Jul", b"Aug", b"Sep", b"Oct", b"Nov", b"Dec",
];
/// A time without a year may be so much later than its file, by another zone.
const AHEAD: u64 = 2 * 86_400 * SECOND;

/// Turns the times of one log into nanoseconds since 1970.
#[derive(Clone, Default)]
pub struct Calendar {
    /// The server's zone and the year of its first record, if the user has named them.
    zone: Option<TimeZone>,
    year: Option<i16>,
    /// When the file was last written. It stands in for a year or a time that is missing.
    pub written_ns: u64,
    /// The last minute that was read, as it was written with its zone, and when it began.
    minute: ([u8; 16], Vec<u8>, u64),
    last_month: i8,
    /// The time of the last record that had one.
    last_ns: u64,
    /// An abbreviation that only the user can explain.
    unclear: Option<String>,
    guessed_zone: bool,
    guessed_year: Option<i16>,
    undated: bool,
}

#[inline]
pub(super) fn is_date_time(bytes: &[u8]) -> bool {
    matches!(
        bytes,
        [
            b'1' | b'2',
            _,
            _,
            _,
            b'-',
            _,
            _,
            b'-',
            _,
            _,
            b' ' | b'T',
            _,
            _,
            b':',
            _,
            _,
            b':',
            b'0'..=b'6',
            _,
            ..
        ]
    )
}

/// The month of a time as syslog writes it: `Feb  3 13:15:39`.
pub(super) fn syslog_month(bytes: &[u8]) -> Option<i8> {
    let is_time = matches!(
        bytes,
        [
            _,
            _,
            _,
            b' ',
            _,
            b'0'..=b'9',
            b' ',
            _,
            _,
            b':',
            _,
            _,
            b':',
            _,
            _,
            ..
        ]
    );
    let month = MONTHS
        .iter()
        .position(|name| is_time && bytes.starts_with(*name))?;
    Some(month as i8 + 1)
}

/// The zone that follows the seconds of a time, and what follows that.
#[inline]
fn split_zone(rest: &[u8], is_iso: bool) -> (&[u8], &[u8]) {
    let from = usize::from(!is_iso && rest.first() == Some(&b' '));
    let run = |at: usize, belongs: fn(&u8) -> bool| {
        at + rest[at..].iter().take_while(|byte| belongs(byte)).count()
    };
    let end = match &rest[from..] {
        [
            b'+' | b'-',
            b'0'..=b'9',
            b'0'..=b'9',
            b':',
            b'0'..=b'9',
            b'0',
            ..,
        ] if from == 0 => 6,
        [b'+' | b'-', b'0'..=b'9', b'0'..=b'9', b':', b'4', b'5', ..] if from == 0 => 6,
        [b'+' | b'-', b'0'..=b'9', b'0'..=b'9', ..] => {
            run(from + 1, u8::is_ascii_digit).min(from + 5)
        }
        [b'A'..=b'Z', ..] => run(from, u8::is_ascii_alphabetic),
        _ => return (&[], rest),
    };
    match rest[end..].starts_with(b":  ") || end - from > 6 {
        // That is a severity, such as `LOG`.
        true => (&[], rest),
        false => (&rest[from..end], &rest[end..]),
    }
}

impl Calendar {
    pub fn new(zone: Option<TimeZone>, year: Option<i16>) -> Self {
        Self {
            zone,
            year,
            ..Self::default()
        }
    }

    /// Reads `2030-01-02 03:04:05.678 CET` or the same in RFC 3339, and returns what follows.
    #[inline]
    pub(super) fn date_time<'a>(&mut self, bytes: &'a [u8]) -> Option<(u64, &'a [u8])> {
        let minute: &[u8; 16] = bytes.first_chunk().filter(|_| is_date_time(bytes))?;
        let (seconds_ns, rest) = scaled(&bytes[17..], SECOND)?;
        let (zone, rest) = split_zone(rest, bytes[10] == b'T');
        if self.minute.0 != *minute || self.minute.1 != zone {
            let field = |at: usize| number(&minute[at..]).map(|(value, _)| value);
            let [month, day, hour, minutes] =
                [5, 8, 11, 14].map(|at| field(at).unwrap_or(99) as i8);
            let civil = DateTime::new(field(0)? as i16, month, day, hour, minutes, 0, 0).ok()?;
            self.minute = (*minute, zone.into(), self.instant(civil, zone)?);
        }
        Some((self.minute.2.checked_add(seconds_ns)?, rest))
    }

    /// Reads `Feb  3 13:15:39`, and returns what follows.
    pub(super) fn syslog_time<'a>(&mut self, bytes: &'a [u8]) -> Option<(u64, &'a [u8])> {
        let month = syslog_month(bytes)?;
        let (seconds_ns, rest) = scaled(&bytes[13..], SECOND)?;
        let mut minute = [0; 16];
        minute[..12].copy_from_slice(&bytes[..12]);
        if self.minute.0 != minute {
            let field = |at: usize| {
                number(bytes[at..].trim_ascii_start()).map_or(99, |(value, _)| value as i8)
            };
            let civil = |year| DateTime::new(year, month, field(4), field(7), field(10), 0, 0).ok();
            let is_new_year = std::mem::replace(&mut self.last_month, month) > month + 6;
            self.year = self.year.map(|year| year + i16::from(is_new_year));
            let latest_ns = self.written_ns.saturating_add(AHEAD);
            let latest =
                TimeZone::UTC.to_datetime(Timestamp::from_nanosecond(latest_ns.into()).ok()?);
            let mut earlier = (0..9).filter_map(|back| civil(latest.year() - back));
            let civil = match self.year {
                Some(year) => civil(year)?,
                None => earlier.find(|civil| *civil <= latest)?,
            };
            self.guessed_year = self
                .guessed_year
                .or(self.year.is_none().then_some(civil.year()));
            self.minute = (minute, Vec::new(), self.instant(civil, b"")?);
        }
        Some((self.minute.2.checked_add(seconds_ns)?, rest))
    }

    /// A time of the server's own zone.
    pub(super) fn local(&mut self, civil: DateTime) -> Option<u64> {
        self.instant(civil, b"")
    }

    fn instant(&mut self, civil: DateTime, zone: &[u8]) -> Option<u64> {
        let name = str::from_utf8(zone).ok()?;
        // In the hour that comes twice, the abbreviation tells which is meant.
        let in_own_zone = self.zone.iter().flat_map(|own| {
            let both = own.to_ambiguous_timestamp(civil);
            let both = [both.earlier(), both.later()].into_iter().flatten();
            both.filter(|&instant| own.to_offset_info(instant).abbreviation() == name)
        });
        let known = ZONES
            .iter()
            .find(|(names, _)| names.split(' ').any(|one| one == name));
        let minutes = known
            .map(|(_, minutes)| *minutes)
            .or_else(|| offset_minutes(name));
        let instant = match ({ in_own_zone }.next(), minutes, &self.zone) {
            (Some(instant), ..) => instant,
            (_, Some(minutes), _) => Offset::from_seconds(60 * minutes)
                .ok()?
                .to_timestamp(civil)
                .ok()?,
            (_, _, Some(own)) => own.to_timestamp(civil).ok()?,
            (_, _, None) => {
                self.guessed_zone |= name.is_empty();
                self.unclear = self
                    .unclear
                    .take()
                    .or((!name.is_empty()).then(|| name.into()));
                TimeZone::system().to_timestamp(civil).ok()?
            }
        };
        i64::try_from(instant.as_nanosecond()).ok()?.try_into().ok()
    }

    /// A record's time; for one that has none (0), that of the record before it, or of the file.
    #[inline]
    pub(super) fn or_last(&mut self, time_ns: u64) -> u64 {
        // Later times do not fit in the database.
        if (1..1 << 62).contains(&time_ns) {
            self.last_ns = time_ns;
        } else if self.last_ns == 0 {
            (self.last_ns, self.undated) = (self.written_ns, true);
        }
        self.last_ns
    }

    /// Fails once a time has been read that could be several.
    pub(super) fn check(&self) -> anyhow::Result<()> {
        let Some(name) = &self.unclear else {
            return Ok(());
        };
        let (why, examples) = match &**name {
            "CST" => ("is ambiguous", "America/Chicago or Asia/Shanghai"),
            "IST" => (
                "is ambiguous",
                "Asia/Kolkata, Asia/Jerusalem or Europe/Dublin",
            ),
            _ => ("is not known", "Europe/Paris"),
        };
        bail!(
            "its time zone {name} {why}: name the server's zone with --timezone, as in {examples}"
        )
    }

    /// What had to be guessed, in words.
    pub(super) fn guesses(&self) -> Vec<String> {
        let guesses = [
            (self.guessed_year).map(|year| {
                format!(
                    "its times have no year, and are taken to begin in {year}: --year names another"
                )
            }),
            (self.guessed_zone).then(|| {
                "its times have no zone, and are taken as this host's: --timezone names another"
                    .into()
            }),
            (self.undated).then(|| {
                "it has records with no time, which are dated by when the file was last written"
                    .into()
            }),
        ];
        guesses.into_iter().flatten().collect()
    }
}

/// Reads `+03`, `-0330` or `+05:30`.
fn offset_minutes(name: &str) -> Option<i32> {
    let digits = name.strip_prefix(['+', '-'])?.replace(':', "");
    let (hours, minutes) = digits.split_at_checked(2)?;
    let minutes = 60 * hours.parse::<i32>().ok()? + minutes.parse().unwrap_or(0);
    Some(if name.starts_with('-') {
        -minutes
    } else {
        minutes
    })
}
