//! Reads the logs that servers write, as entries. It takes lines, and knows neither files nor clocks.
//!
//! ```text
//! lines ─▶ Parser ─┬─ json ───┐    envelopes: cloud exports, syslog
//!                  ├─ syslog ─┤
//!                  ├─ postgres::{text, csv} ─▶ messages ─▶ postgres::Sessions ─┐
//!                  ├─ mysql ───────────────────────────────────────────────────┼─▶ Sink
//!                  └─ event lines ─────────────────────────────────────────────┘
//! ```
//!
//! Each entry has the offset of the record that completed it. A file that has grown is read again
//! from its start, and the entries before the offset that was reached last time are left out.

mod decimal;
pub mod event_line;
pub mod input;
mod json;
pub mod marks;
mod mysql;
mod postgres;
mod redact;
mod summary;
mod syslog;
#[cfg(test)]
mod tests;
mod time;

use cmdstat_protocol::Syntax;
use cmdstat_protocol::snapshot::Episode;

pub use self::postgres::Template;
pub use self::summary::Summary;
pub use self::time::Calendar;

use self::event_line::SyntaxDefaults;
use self::postgres::{CsvLog, Sessions, TextLog};
use self::summary::Skip;
use crate::sys::simd::find_near;

/// So much of a statement is read. The rest is left out, and it counts as incomplete.
const MAX_TEXT: usize = cmdstat_protocol::datagram::MAX_TEXT;
/// A file whose first so many lines are of no known format is not read further.
const MAX_UNKNOWN_LINES: u64 = 50_000;

/// One finished statement, or one wait of a statement.
#[derive(Clone, Copy, Debug, Default)]
pub struct Entry<'a> {
    pub ended_ns: u64,
    pub duration_ns: u64,
    pub text: &'a [u8],
    /// `text` is only its start.
    pub cut: bool,
    pub labels: cmdstat_protocol::datagram::Labels<'a>,
    pub rows: u64,
    pub error: Option<&'a str>,
    pub nested: bool,
    pub query_id: Option<u64>,
    pub counters: &'a [(&'a str, u64)],
    pub tags: &'a [(&'a str, &'a str)],
    /// The outline of its plan, with no literal; empty if it is not known.
    pub plan: &'a str,
    /// If this is set, the entry is no call: the statement waited for this, for `duration_ns`.
    pub wait: Option<&'a str>,
}

pub trait Sink {
    fn entry(&mut self, entry: &Entry<'_>);
    fn episode(&mut self, episode: Episode);
}

/// What the user has said of the logs.
#[derive(Clone, Default)]
pub struct Options {
    pub calendar: Calendar,
    pub prefix: Option<Template>,
    pub syntax: SyntaxDefaults,
}

/// Where the formats put what they find.
struct Output<'a> {
    sink: &'a mut dyn Sink,
    summary: &'a mut Summary,
    calendar: &'a mut Calendar,
    /// The records before this offset have been counted before.
    counted_until: u64,
    /// Whether a backslash escapes in the server's strings, if the user has said.
    backslash_escapes: Option<bool>,
}

impl Output<'_> {
    #[inline]
    fn entry(&mut self, offset: u64, entry: &Entry<'_>) {
        if offset < self.counted_until {
            self.summary.known += u64::from(entry.wait.is_none());
        } else {
            self.summary.count(entry);
            self.sink.entry(entry);
        }
    }

    fn episode(&mut self, offset: u64, episode: Episode) {
        if offset >= self.counted_until {
            self.sink.episode(episode);
        }
    }
}

/// A line without its ending.
#[derive(Clone, Copy, Default)]
struct Line<'a> {
    text: &'a [u8],
    offset: u64,
    /// What the envelope around it says; each is 0 if there is none.
    time_ns: u64,
    pid: u32,
    /// Tells servers apart, where one file has several.
    server: u64,
}

/// A log of plain lines, which may have come out of an envelope.
#[derive(Default)]
enum Plain {
    #[default]
    Unknown,
    Postgres(Box<TextLog>),
    Mysql(Box<mysql::SlowLog>),
}

impl Plain {
    #[inline]
    fn line(&mut self, line: Line<'_>, sessions: &mut Sessions, out: &mut Output<'_>) {
        if matches!(self, Self::Unknown) {
            if mysql::is_header(line.text) {
                *self = Self::Mysql(Box::default());
            } else if sessions.prefix.recognises(line.text, out.calendar) {
                *self = Self::Postgres(Box::default());
            }
        }
        match self {
            Self::Postgres(log) => log.line(line, sessions, out),
            Self::Mysql(log) => log.line(line, out),
            Self::Unknown => out.summary.skip_line(line.text),
        }
    }

    /// Ends the record at hand. With `cut`, the line that a log ends in, it returns the offset
    /// up to which records are whole.
    fn end(
        &mut self,
        cut: Option<Line<'_>>,
        sessions: &mut Sessions,
        out: &mut Output<'_>,
    ) -> Option<u64> {
        match self {
            Self::Postgres(log) => log.end(cut, sessions, out),
            Self::Mysql(log) => log.end(cut, out),
            Self::Unknown => cut.map(|line| line.offset),
        }
    }

    fn name(&self) -> Option<&'static str> {
        match self {
            Self::Postgres(_) => Some("PostgreSQL's log"),
            Self::Mysql(_) => Some("a MySQL slow log"),
            Self::Unknown => None,
        }
    }
}

enum Format {
    Plain(Plain),
    Csv(Box<CsvLog>),
    Json(Box<json::JsonLog>),
    Syslog(Box<syslog::Syslog>),
}

/// Reads one log, whose format it finds by itself.
pub struct Parser {
    format: Format,
    sessions: Sessions,
    options: Options,
    pub summary: Summary,
    /// The entries of records before this offset are left out.
    pub counted_until: u64,
    /// The offset after the last line that it was given.
    offset: u64,
    /// The start of a line that has not ended yet.
    unended: Vec<u8>,
    /// The bytes of that line, of which a very long one has lost some.
    unended_len: u64,
}

impl Parser {
    pub fn new(options: Options) -> Self {
        Self {
            format: Format::Plain(Plain::Unknown),
            sessions: Sessions::new(options.prefix.clone()),
            options,
            summary: Summary::default(),
            counted_until: 0,
            offset: 0,
            unended: Vec::new(),
            unended_len: 0,
        }
    }

    /// Takes the next bytes of the log, which may end anywhere.
    pub fn read(&mut self, bytes: &[u8], sink: &mut dyn Sink) -> anyhow::Result<()> {
        let mut start = 0;
        while let Some(end) = find_near(&bytes[start..], *b"\n").map(|len| start + len) {
            if self.unended_len == 0 {
                self.line(&bytes[start..end], end + 1 - start, sink);
            } else {
                self.hold(&bytes[start..end]);
                let (text, len) = self.take_unended();
                self.line(&text, len + 1, sink);
            }
            start = end + 1;
        }
        self.hold(&bytes[start..]);
        // JSON needs no lines, and an array may be all on one.
        if self.unended.len() > json::PIECE && self.is_json() {
            let (text, len) = self.take_unended();
            self.piece(&text, len, false, sink);
        }
        self.options.calendar.check()
    }

    fn is_json(&self) -> bool {
        match self.format {
            Format::Plain(Plain::Unknown) => json::begins(&self.unended),
            _ => matches!(self.format, Format::Json(_)),
        }
    }

    fn hold(&mut self, part: &[u8]) {
        let room = (MAX_TEXT + json::PIECE).saturating_sub(self.unended.len());
        self.unended
            .extend_from_slice(&part[..part.len().min(room)]);
        self.unended_len += part.len() as u64;
    }

    fn take_unended(&mut self) -> (Vec<u8>, usize) {
        let len = std::mem::take(&mut self.unended_len) as usize;
        (std::mem::take(&mut self.unended), len)
    }

    #[inline]
    fn line(&mut self, text: &[u8], len: usize, sink: &mut dyn Sink) {
        self.summary.lines += 1;
        let text = text.strip_suffix(b"\r").unwrap_or(text);
        // Any line may have a byte order mark, since files get joined with `cat`.
        let text = text.strip_prefix("\u{feff}".as_bytes()).unwrap_or(text);
        self.piece(without_service(text), len, true, sink);
    }

    #[inline]
    fn piece(&mut self, text: &[u8], len: usize, ends_line: bool, sink: &mut dyn Sink) {
        let line = Line {
            text,
            offset: self.offset,
            ..Line::default()
        };
        self.offset += len as u64;
        if let Format::Plain(Plain::Unknown) = self.format {
            if json::begins(text) {
                self.format = Format::Json(Box::new(json::JsonLog::new(self.options.syntax)));
            } else if CsvLog::begins(text) {
                self.format = Format::Csv(Box::new(CsvLog::new()));
            } else if syslog::begins(text) {
                self.format = Format::Syslog(Box::default());
            }
        }
        let (format, sessions, mut out) = self.parts(sink);
        match format {
            Format::Plain(log) => log.line(line, sessions, &mut out),
            Format::Csv(log) => log.line(line, sessions, &mut out),
            Format::Json(log) => log.piece(line, ends_line, sessions, &mut out),
            Format::Syslog(log) => log.line(line, sessions, &mut out),
        }
    }

    #[inline]
    fn parts<'a>(
        &'a mut self,
        sink: &'a mut dyn Sink,
    ) -> (&'a mut Format, &'a mut Sessions, Output<'a>) {
        let out = Output {
            sink,
            summary: &mut self.summary,
            calendar: &mut self.options.calendar,
            counted_until: self.counted_until,
            backslash_escapes: self.options.syntax.backslash_escapes,
        };
        (&mut self.format, &mut self.sessions, out)
    }

    /// Whether so much of it has been of no known format that it is no use to read on.
    pub fn is_hopeless(&self) -> bool {
        let is_unknown = matches!(self.format, Format::Plain(Plain::Unknown));
        is_unknown
            && (self.summary.lines >= MAX_UNKNOWN_LINES
                || self.offset + self.unended_len > 4 * MAX_TEXT as u64)
    }

    /// Gives the sink all that is held back, for a log that may go on. Returns the offset up to
    /// which all is counted; `None` in the middle of a record.
    pub fn pause(&mut self, sink: &mut dyn Sink) -> Option<u64> {
        let is_within = match &self.format {
            Format::Csv(log) => log.is_within_record(),
            Format::Json(log) => log.is_within_record(),
            Format::Plain(Plain::Mysql(log)) => log.is_within_record(),
            Format::Plain(Plain::Postgres(log)) => log.may_go_on_with(&self.unended),
            _ => self.unended_len > 0,
        };
        if is_within {
            return None;
        }
        self.end_records(None, sink);
        let (_, sessions, mut out) = self.parts(sink);
        sessions.release(&mut out);
        Some(self.offset)
    }

    fn end_records(&mut self, cut: Option<Line<'_>>, sink: &mut dyn Sink) -> Option<u64> {
        let (format, sessions, mut out) = self.parts(sink);
        match format {
            Format::Plain(log) => log.end(cut, sessions, &mut out),
            Format::Csv(log) => log.end(cut, sessions, &mut out),
            Format::Json(log) => log.end(sessions, &mut out),
            Format::Syslog(log) => log.end(cut, sessions, &mut out),
        }
    }

    /// Ends the log. Returns the offset up to which it is counted: a last record that is cut is not.
    pub fn finish(&mut self, sink: &mut dyn Sink) -> anyhow::Result<u64> {
        // Without its line feed, a record is whole only if it shows that itself.
        let is_whole = self.is_json() || self.unended.trim_ascii_end().ends_with(b";");
        let (text, len) = self.take_unended();
        let mut cut = None;
        if CsvLog::begins(&text) && matches!(self.format, Format::Plain(Plain::Unknown)) {
            self.format = Format::Csv(Box::new(CsvLog::new()));
        }
        if is_whole && !matches!(self.format, Format::Csv(_)) {
            self.line(&text, len, sink);
        } else if !text.trim_ascii().is_empty() {
            cut = Some(Line {
                text: &text,
                offset: self.offset,
                ..Line::default()
            });
            self.offset += len as u64;
        }
        let whole_until = self.end_records(cut, sink);
        let (format, sessions, mut out) = self.parts(sink);
        sessions.finish(&mut out);
        out.summary.format = match format {
            Format::Plain(log) => log.name().map(String::from),
            Format::Csv(_) => Some("PostgreSQL's csvlog".into()),
            Format::Json(log) => log.name(),
            Format::Syslog(log) => log.name(),
        };
        out.summary
            .skip(Skip::CutEnd, u64::from(whole_until.is_some()));
        self.summary.has_template = self.options.prefix.is_some();
        self.summary.guesses = self.options.calendar.guesses();
        self.options.calendar.check()?;
        Ok(whole_until.unwrap_or(self.offset))
    }
}

/// A line without the `db-1  | ` that `docker compose logs` puts before it.
#[inline]
fn without_service(line: &[u8]) -> &[u8] {
    if !line.first().is_some_and(u8::is_ascii_lowercase) {
        return line;
    }
    let is_service = |name: &[u8]| {
        let mut name = name.trim_ascii_end().iter();
        name.all(|byte| byte.is_ascii_alphanumeric() || b"-_.".contains(byte))
    };
    match split_once(&line[..line.len().min(128)], b" | ") {
        Some((name, rest))
            if is_service(name) && (rest.starts_with(b"\t") || time::is_date_time(rest)) =>
        {
            &line[name.len() + 3..]
        }
        _ => line,
    }
}

/// The digits that `bytes` begin with, as a number, and what follows them.
#[inline]
fn number(bytes: &[u8]) -> Option<(u64, &[u8])> {
    let (mut value, mut len) = (0_u64, 0);
    while let Some(digit @ b'0'..=b'9') = bytes.get(len).filter(|_| len < 20) {
        (value, len) = (
            value.wrapping_mul(10).wrapping_add(u64::from(digit - b'0')),
            len + 1,
        );
    }
    (1..20).contains(&len).then(|| (value, &bytes[len..]))
}

/// A decimal number such as `1.25` that `bytes` begin with, times `unit`, and what follows it.
#[inline]
fn scaled(bytes: &[u8], mut unit: u64) -> Option<(u64, &[u8])> {
    let (whole, mut rest) = number(bytes)?;
    let mut value = whole.checked_mul(unit)?;
    if let [b'.', b'0'..=b'9', ..] = rest {
        rest = &rest[1..];
        while let [digit @ b'0'..=b'9', after @ ..] = rest {
            unit /= 10;
            (value, rest) = (value.checked_add(unit * u64::from(digit - b'0'))?, after);
        }
    }
    Some((value, rest))
}

/// What stands before and after the first `separator`.
#[inline(always)]
fn split_once<'a>(bytes: &'a [u8], separator: &[u8]) -> Option<(&'a [u8], &'a [u8])> {
    let mut at = 0;
    loop {
        at += find_near(&bytes[at..], [*separator.first()?])?;
        if let Some(after) = bytes[at..].strip_prefix(separator) {
            return Some((&bytes[..at], after));
        }
        at += 1;
    }
}

/// Replaces what a buffer holds.
#[inline]
fn set(buffer: &mut Vec<u8>, bytes: &[u8]) {
    buffer.clear();
    append(buffer, bytes);
}

/// Adds to a text, which stops growing once it is over [`MAX_TEXT`].
#[inline]
fn append(buffer: &mut Vec<u8>, bytes: &[u8]) {
    let room = (MAX_TEXT + 4096).saturating_sub(buffer.len());
    buffer.extend_from_slice(&bytes[..bytes.len().min(room)]);
}

impl<'a> Entry<'a> {
    /// One with this text, of which a very long one is cut.
    #[inline]
    fn of(text: &'a [u8], syntax: Syntax) -> Self {
        let mut entry = Self {
            text,
            cut: text.len() > MAX_TEXT,
            ..Self::default()
        };
        entry.labels.syntax = syntax;
        if entry.cut {
            entry.text = &text[..1024];
        }
        entry
    }
}
