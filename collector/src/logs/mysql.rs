//! The slow log of MySQL, MariaDB and Percona Server.
//!
//! A record is some lines of `# Name: value`, then perhaps `use db;` and `SET timestamp=…;`, and
//! then the statement as it ran, with a semicolon. Nothing in it is escaped, so a header is one only
//! after that semicolon, and outside quotes.

use cmdstat_protocol::Dialect;
use jiff::civil::DateTime;

use super::{Entry, Line, Output, Skip, append, number, redact, scaled, set, split_once};
use crate::sys::clock::SECOND;
use crate::sys::simd::{self, Kernel, LANES, Simd, find_near, within_quotes};

const PARSE_ERRORS: [u64; 2] = [1064, 1149];
const ADMIN: &[u8] = b"# administrator command: ";
/// How the lines begin that follow the server's version, each time that it opens the log.
const BANNER: [&[u8]; 3] = [b"Tcp port:", b"Time  ", b"Time\t"];
/// A quote that is still open this far after a header is taken for a mistake in its statement.
const MAX_DOUBT: usize = 1 << 20;

/// Whether a line can begin a record, or is the banner of a server that has started.
#[inline]
pub fn is_header(text: &[u8]) -> bool {
    let starts: [&[u8]; 3] = [b"# Time:", b"# User@Host:", b"# Query_time:"];
    starts.iter().any(|start| text.starts_with(start))
        || (text.ends_with(b"started with:") && split_once(text, b", Version: ").is_some())
}

#[derive(Clone, Copy, Default, PartialEq)]
enum Stage {
    #[default]
    Between,
    Header,
    /// `use` has been read.
    Used,
    /// `SET timestamp` has been read.
    Dated,
    Statement,
}

#[derive(Default)]
struct Header {
    offset: u64,
    /// The three ways to date it: when it was logged, in UTC and by the server's clock, and `SET timestamp`.
    logged_ns: u64,
    local: Option<DateTime>,
    timestamp_ns: u64,
    duration_ns: Option<u64>,
    thread: u32,
    rows: u64,
    errno: u64,
    lock_us: u64,
    rows_examined: u64,
    tmp_disk_tables: u64,
}

/// Headers have been seen within quotes. Either they are a part of a string, or the statement has
/// a quote too many, and what follows will show which.
#[derive(Default)]
struct Doubt {
    /// The length of the statement before the first of them.
    len: usize,
    /// The lines from that one on, with their offsets and their envelopes' times.
    lines: Vec<(Vec<u8>, u64, u64)>,
    bytes: usize,
    has_closed: bool,
}

#[derive(Default)]
pub struct SlowLog {
    stage: Stage,
    header: Header,
    user: Vec<u8>,
    /// The server names a database with `use` only when it differs from the last record's.
    database: Vec<u8>,
    text: Vec<u8>,
    /// The quote that is open, `*` in a comment, or 0.
    open: u8,
    /// The statement's last line ended with a semicolon.
    may_end: bool,
    doubt: Option<Doubt>,
    /// Older servers give the end of a statement as its timestamp, and newer ones its start.
    timestamp_is_end: bool,
}

/// Passes over names in backticks to the first byte that may open a string or a comment. An ORM
/// quotes every name, and to follow those one by one would take a fifth of the time.
struct FindOpening<'a>(&'a [u8]);

impl Kernel for FindOpening<'_> {
    /// The byte's position, and the number of backticks before it.
    type Output = (Option<usize>, u32);

    #[inline(always)]
    fn run(self, simd: impl Simd) -> Self::Output {
        let ((blocks, rest), mut last) = (self.0.as_chunks(), [b' '; LANES]);
        last[..rest.len()].copy_from_slice(rest);
        let mut backticks = 0_u32;
        for (number, block) in blocks.iter().chain([&last]).enumerate() {
            let ticks = simd.equal(block, b'`');
            let quoted = within_quotes(ticks) ^ u64::from(backticks % 2).wrapping_neg();
            let openings = simd.between(block, b'"', b'#')
                | simd.equal(block, b'\'')
                | simd.equal(block, b'-')
                | simd.equal(block, b'/');
            if let openings @ 1.. = openings & !quoted {
                let at = openings.trailing_zeros();
                backticks += (ticks & !(u64::MAX << at)).count_ones();
                return (Some(number * LANES + at as usize), backticks);
            }
            backticks += ticks.count_ones();
        }
        (None, backticks)
    }
}

/// The first word of `text`, and what follows it.
#[inline(always)]
fn first_word(mut text: &[u8]) -> (&[u8], &[u8]) {
    while let [b' ', rest @ ..] = text {
        text = rest;
    }
    text.split_at(find_near(text, *b" ").unwrap_or(text.len()))
}

impl SlowLog {
    pub fn is_within_record(&self) -> bool {
        self.stage != Stage::Between
            && !(self.stage == Stage::Statement && self.may_end && self.open == 0)
    }

    pub fn line(&mut self, line: Line<'_>, out: &mut Output<'_>) {
        let text = line.text;
        let is_header = is_header(text);
        if self.stage == Stage::Statement {
            let is_header = is_header && (self.may_end || !text.starts_with(b"#"));
            if !is_header || self.open != 0 {
                return self.statement_line(line, is_header, out);
            }
            self.end_record(out);
        }
        let starts = |start: &[u8]| {
            text.get(..start.len())
                .is_some_and(|own| own.eq_ignore_ascii_case(start))
        };
        let is_admin = || matches!(text, [_, _, b'a' | b'A', ..]) && starts(ADMIN);
        if is_header && (self.stage != Stage::Header || self.header.duration_ns.is_some()) {
            self.end_record(out);
            (self.header.offset, self.header.logged_ns) = (line.offset, line.time_ns);
            self.stage = if text.starts_with(b"#") {
                Stage::Header
            } else {
                Stage::Between
            };
        }
        match self.stage {
            Stage::Between if is_header || BANNER.into_iter().any(starts) => {}
            Stage::Between => out.summary.skip_line(text),
            Stage::Header if matches!(text, b"#" | [b'#', b' ', ..]) && !is_admin() => {
                self.header_line(text, out)
            }
            Stage::Header if starts(b"use ") && text.ends_with(b";") => {
                let name = text[4..text.len() - 1].trim_ascii();
                let unquoted = name
                    .strip_prefix(b"`")
                    .and_then(|name| name.strip_suffix(b"`"));
                set(&mut self.database, unquoted.unwrap_or(name));
                self.stage = Stage::Used;
            }
            Stage::Header | Stage::Used if is_preamble(text) => {
                if let Some((_, timestamp)) = split_once(text, b"timestamp=") {
                    self.header.timestamp_ns = scaled(timestamp, SECOND).map_or(0, |(ns, _)| ns);
                    self.stage = Stage::Dated;
                }
            }
            _ => {
                self.stage = Stage::Statement;
                self.statement_line(line, false, out);
            }
        }
    }

    fn statement_line(&mut self, line: Line<'_>, is_header: bool, out: &mut Output<'_>) {
        let len = self.text.len();
        if is_header || self.doubt.is_some() {
            let doubt = self.doubt.get_or_insert_with(|| Doubt {
                len,
                ..Doubt::default()
            });
            doubt
                .lines
                .push((line.text.into(), line.offset, line.time_ns));
            doubt.bytes += line.text.len() + 64;
            // Forged headers lie in one string. Between true ones, other statements' quotes come and go.
            if (is_header && doubt.has_closed) || doubt.bytes > MAX_DOUBT {
                return self.read_again(out);
            }
        }
        append(&mut self.text, line.text);
        append(&mut self.text, b"\n");
        self.may_end =
            line.text.trim_ascii_end().ends_with(b";") || (self.may_end && line.text.is_empty());
        if self.follow_quotes(line.text)
            && let Some(doubt) = &mut self.doubt
        {
            doubt.has_closed = true;
        }
    }

    /// Ends the statement before the first header within its quotes, and reads on from there.
    fn read_again(&mut self, out: &mut Output<'_>) {
        let Some(doubt) = self.doubt.take() else {
            return;
        };
        self.text.truncate(doubt.len);
        self.end_record(out);
        for (text, offset, time_ns) in doubt.lines {
            self.line(
                Line {
                    text: &text,
                    offset,
                    time_ns,
                    ..Line::default()
                },
                out,
            );
        }
    }

    /// Returns whether a quote or a comment has ended in the line.
    fn follow_quotes(&mut self, mut rest: &[u8]) -> bool {
        let mut has_closed = false;
        loop {
            let found = match self.open {
                0 => {
                    let (found, backticks) = simd::run(FindOpening(rest));
                    self.open = if backticks % 2 == 1 { b'`' } else { 0 };
                    has_closed |= backticks > 1;
                    found
                }
                open => memchr::memchr2(open, b'\\', rest),
            };
            let Some(at) = found else {
                return has_closed;
            };
            let was_open = self.open != 0;
            let len;
            (self.open, len) = match (self.open, &rest[at..]) {
                (0, [b'#', ..] | [b'-', b'-', b' ' | b'\t', ..]) => return has_closed,
                (0, [b'/', b'*', ..]) => (b'*', 2),
                (0, [quote @ (b'\'' | b'"'), ..]) => (*quote, 1),
                (b'*', [b'*', b'/', ..]) => (0, 2),
                (open @ (b'\'' | b'"'), [b'\\', _, ..]) => (open, 2),
                (open @ (0 | b'*'), _) | (open, [b'\\', ..]) => (open, 1),
                _ => (0, 1),
            };
            has_closed |= was_open && self.open == 0;
            rest = &rest[at + len..];
        }
    }

    fn header_line(&mut self, mut text: &[u8], out: &mut Output<'_>) {
        let header = &mut self.header;
        if let Some(time) = text.strip_prefix(b"# Time:") {
            match out.calendar.date_time(time.trim_ascii_start()) {
                Some((ns, _)) => header.logged_ns = ns,
                None => header.local = local_time(time),
            }
            text =
                split_once(time, b"# User@Host:").map_or(b"", |(before, _)| &time[before.len()..]);
        }
        if let Some(who) = text.strip_prefix(b"# User@Host:") {
            let (outer, rest) = split_once(who, b"[").unwrap_or_default();
            let (inner, rest) = split_once(rest, b"]").unwrap_or_default();
            set(
                &mut self.user,
                Some(outer.trim_ascii())
                    .filter(|name| !name.is_empty())
                    .unwrap_or(inner),
            );
            text = rest;
        }
        // MariaDB's plan may quote the statement.
        if text.starts_with(b"# explain") {
            return;
        }
        while !text.is_empty() {
            let name;
            (name, text) = first_word(text);
            let Some(name) = name.strip_suffix(b":") else {
                continue;
            };
            let value;
            (value, text) = match first_word(text) {
                ([.., b':'], _) => (&[][..], text),
                found => found,
            };
            let whole = || number(value).map_or(0, |(number, _)| number);
            match name {
                b"Query_time" => header.duration_ns = scaled(value, SECOND).map(|(ns, _)| ns),
                b"Lock_time" => header.lock_us = scaled(value, 1_000_000).map_or(0, |(us, _)| us),
                b"Rows_sent" | b"Rows_affected" => header.rows = header.rows.max(whole()),
                b"Rows_examined" => header.rows_examined = whole(),
                b"Id" | b"Thread_id" => header.thread = whole() as u32,
                b"Schema" => set(&mut self.database, value),
                b"Errno" | b"Last_errno" => header.errno = whole(),
                b"Tmp_disk_tables" | b"Created_tmp_disk_tables" => header.tmp_disk_tables = whole(),
                b"Log_slow_rate_limit" => out.summary.is_sampled |= whole() > 1,
                _ => {}
            }
        }
    }

    /// When the statement ended, or 0.
    fn ended_ns(&mut self, duration_ns: u64, out: &mut Output<'_>) -> u64 {
        let Header {
            logged_ns,
            local,
            timestamp_ns,
            ..
        } = self.header;
        if let Some(local) =
            local.filter(|_| timestamp_ns > 0 && (2..800).contains(&(duration_ns / SECOND)))
        {
            // Zones differ by whole quarters of an hour.
            let local_seconds = 60 * local.minute() as u64 + local.second() as u64;
            self.timestamp_is_end = local_seconds % 900 == timestamp_ns / SECOND % 900;
        }
        match (logged_ns, timestamp_ns) {
            (0, 0) => local
                .and_then(|local| out.calendar.local(local))
                .unwrap_or(0),
            (0, _) if self.timestamp_is_end => timestamp_ns,
            (0, _) => timestamp_ns.saturating_add(duration_ns),
            _ => logged_ns,
        }
    }

    fn end_record(&mut self, out: &mut Output<'_>) {
        if let Some(duration_ns) = self
            .header
            .duration_ns
            .filter(|_| self.stage != Stage::Header)
        {
            let ended_ns = self.ended_ns(duration_ns, out);
            let (header, statement) = (&self.header, self.text.trim_ascii_end());
            let (text, dialect) = match statement
                .strip_suffix(b";")
                .filter(|text| text.starts_with(ADMIN))
            {
                Some(command) if is_admin_name(&command[ADMIN.len()..]) => {
                    (&command[2..], Dialect::Raw)
                }
                _ if self.open != 0 || PARSE_ERRORS.contains(&header.errno) => {
                    (redact::verb(statement), Dialect::Mysql)
                }
                // Nothing followed what seemed to stand before the statement.
                _ if self.stage == Stage::Used => (&b"USE ?"[..], Dialect::Mysql),
                _ => (statement, Dialect::Mysql),
            };
            let counters = [
                ("lock_time_us", header.lock_us),
                ("rows_examined", header.rows_examined),
                ("tmp_disk_tables", header.tmp_disk_tables),
            ];
            let mut digits = itoa::Buffer::new();
            let mut entry = Entry {
                ended_ns: out.calendar.or_last(ended_ns),
                duration_ns,
                rows: header.rows,
                error: (header.errno > 0).then(|| digits.format(header.errno)),
                counters: &counters[..2 + usize::from(header.tmp_disk_tables > 0)],
                ..Entry::of(text, dialect.into())
            };
            let labels = &mut entry.labels;
            (labels.pid, labels.user, labels.database) =
                (header.thread, &self.user, &self.database);
            out.summary.note_duration(duration_ns);
            out.entry(header.offset, &entry);
        } else {
            out.summary
                .skip(Skip::Damaged, u64::from(self.stage != Stage::Between));
        }
        (self.stage, self.header, self.open, self.may_end) =
            (Stage::Between, Header::default(), 0, false);
        self.doubt = None;
        self.text.clear();
        self.user.clear();
    }

    pub fn end(&mut self, cut: Option<Line<'_>>, out: &mut Output<'_>) -> Option<u64> {
        while self.doubt.is_some() && self.open != 0 {
            self.read_again(out);
        }
        let begins_next = cut.is_some_and(|line| self.may_end && line.text.starts_with(b"#"));
        let is_whole = self.stage == Stage::Between
            || (self.stage == Stage::Statement && (cut.is_none() || begins_next));
        let whole_until = if is_whole {
            cut.map(|line| line.offset)
        } else {
            Some(self.header.offset)
        };
        if !is_whole {
            (self.stage, self.header.duration_ns) = (Stage::Between, None);
        }
        self.end_record(out);
        whole_until
    }
}

/// Such a name is kept as it stands, so it must be no text of a client's.
fn is_admin_name(name: &[u8]) -> bool {
    name.len() < 20
        && name
            .iter()
            .all(|byte| byte.is_ascii_alphabetic() || *byte == b' ')
}

/// Whether it is the `SET` that the server puts before a statement.
fn is_preamble(text: &[u8]) -> bool {
    let starts: [&[u8]; 3] = [b"SET timestamp=", b"SET insert_id=", b"SET last_insert_id="];
    starts.iter().any(|start| text.starts_with(start))
}

/// Reads `071015 21:43:52`, in which an hour may have one digit.
fn local_time(text: &[u8]) -> Option<DateTime> {
    let (date, rest) = number(text.trim_ascii_start()).filter(|(date, _)| *date < 1_000_000)?;
    let mut clock = (rest.trim_ascii_start().split(|&byte| byte == b':'))
        .map(|part| i8::try_from(number(part)?.0).ok());
    let (year, month, day) = (
        2000 + (date / 10_000) as i16,
        (date / 100 % 100) as i8,
        (date % 100) as i8,
    );
    DateTime::new(
        year,
        month,
        day,
        clock.next()??,
        clock.next()??,
        clock.next()??,
        0,
    )
    .ok()
}
