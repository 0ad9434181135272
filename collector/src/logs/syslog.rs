//! PostgreSQL's log with a header before each line: syslog, journald, Heroku, Kubernetes, or just a time.
//!
//! The server sends a message to syslog in chunks, marked `[message-chunk]`: one for each line, and
//! for each 900 bytes of a longer one. The chunks of different processes may alternate.

use ahash::AHashMap;

use super::postgres::{Sessions, TextLog};
use super::time::{is_date_time, syslog_month};
use super::{Line, Output, number, split_once};
use crate::sys::clock::SECOND;

/// A message has all its chunks once the log is so much further.
const SETTLED: u64 = 2 * SECOND;
const MAX_PROCESSES: usize = 2000;
/// The most bytes of long lines that are held.
const MAX_HELD: usize = 32 << 20;

/// Skips the length and the priority that a line has on the wire.
fn without_priority(text: &[u8]) -> &[u8] {
    let framed = number(text).and_then(|(_, rest)| rest.strip_prefix(b" "));
    let priority = (framed.unwrap_or(text).strip_prefix(b"<"))
        .and_then(|rest| number(rest)?.1.strip_prefix(b">"));
    priority.map_or(text, |rest| rest.strip_prefix(b"1 ").unwrap_or(rest))
}

pub fn begins(text: &[u8]) -> bool {
    let text = without_priority(text);
    syslog_month(text).is_some() || (is_date_time(text) && text[10] == b'T')
}

/// Whether these words are those of Kubernetes' files: the stream, and `F` for a full line or `P`
/// for a part of one.
fn is_of_container(stream: &[u8], tag: &[u8]) -> bool {
    matches!((stream, tag), (b"stdout" | b"stderr", b"F" | b"P"))
}

/// What follows the time: the host, the process, and the text.
fn split_header(rest: &[u8]) -> (&[u8], u32, &[u8]) {
    let rest = rest.strip_prefix(b" ").unwrap_or(rest);
    let (mut words, mut after) = ([&b""[..]; 5], [rest; 5]);
    for at in 0..5 {
        let from = if at == 0 { rest } else { after[at - 1] };
        (words[at], after[at]) = split_once(from, b" ").unwrap_or((from, b""));
    }
    // As in `postgres[123]:` and `app[postgres.123]`.
    let pid_in = |word: &[u8]| {
        let (name, inside) = split_once(
            word.strip_suffix(b":").unwrap_or(word).strip_suffix(b"]")?,
            b"[",
        )?;
        let last = inside
            .rsplit(|&byte| byte == b'.')
            .next()
            .filter(|_| !name.is_empty())?;
        Some(number(last).map_or(0, |(pid, _)| pid as u32))
    };
    let is_bare = rest.starts_with(b"\t") || is_date_time(rest) || words[0].is_empty();
    match (pid_in(words[0]), pid_in(words[1])) {
        _ if is_bare => (b"", 0, rest),
        _ if is_of_container(words[0], words[1]) => (b"", 0, after[1]),
        (Some(pid), _) => (b"", pid, after[0]),
        (_, Some(pid)) => (words[0], pid, after[1]),
        _ if words[1].ends_with(b":") => (words[0], 0, after[1]),
        // RFC 5424: host, program, process, message id, and perhaps structured data.
        _ if words[3] == b"-" => {
            let last = words[2]
                .rsplit(|&byte| byte == b'.')
                .next()
                .and_then(number);
            (
                words[0],
                last.map_or(0, |(pid, _)| pid as u32),
                after[3 + usize::from(words[4] == b"-")],
            )
        }
        _ => (b"", 0, rest),
    }
}

/// The number of a chunk in its message, if the text has one, and the rest of the text.
fn split_chunk(text: &[u8]) -> (Option<u64>, &[u8]) {
    let numbers = |text| {
        let (_, rest) = number(<[u8]>::strip_prefix(text, b"[")?)?;
        let (chunk, rest) = number(rest.strip_prefix(b"-")?)?;
        let rest = rest.strip_prefix(b"]")?;
        Some((Some(chunk), rest.strip_prefix(b" ").unwrap_or(rest)))
    };
    let text = text.strip_prefix(b" [").map_or(text, |_| &text[1..]);
    // Heroku names the database first, as in `[GREEN] [15-1]`.
    let after_name = || {
        numbers(
            split_once(text.strip_prefix(b"[")?, b"] ")
                .filter(|(name, _)| name.len() < 64)?
                .1,
        )
    };
    numbers(text).or_else(after_name).unwrap_or((None, text))
}

#[derive(Default)]
pub struct Syslog {
    /// The message that each process of each host is at, and when it was last added to.
    processes: AHashMap<(u64, u32), (TextLog, u64)>,
    last: (u64, u32),
    swept_ns: u64,
    held: usize,
    unescaped: Vec<u8>,
    has_postgres: bool,
    /// The last line was a part of a container's line.
    is_within_line: bool,
}

impl Syslog {
    pub fn line(&mut self, mut line: Line<'_>, sessions: &mut Sessions, out: &mut Output<'_>) {
        let (text, mut chunk) = (without_priority(line.text), None);
        // A line with no header goes on with the one before it.
        if let Some((time_ns, rest)) = self.time(text, out) {
            let is_part = rest.starts_with(b" stderr P ") || rest.starts_with(b" stdout P ");
            let (host, pid, rest) = split_header(rest);
            (chunk, line.text) = match std::mem::replace(&mut self.is_within_line, is_part) {
                true => (Some(2), rest),
                false => split_chunk(rest),
            };
            self.last = (twox_hash::XxHash3_64::oneshot(host), pid);
            line.time_ns = time_ns;
            self.held += line.text.len().saturating_sub(256);
            if time_ns.abs_diff(self.swept_ns) >= SETTLED {
                self.swept_ns = time_ns;
                self.settle(
                    |last_ns| time_ns.abs_diff(last_ns) >= SETTLED,
                    sessions,
                    out,
                );
            }
            if chunk.is_none_or(|chunk| chunk == 1)
                && (self.processes.len() > MAX_PROCESSES || self.held > MAX_HELD)
            {
                self.held = 0;
                self.settle(|last_ns| last_ns <= time_ns, sessions, out);
            }
        }
        (line.server, line.pid) = self.last;
        let (log, last_ns) = self.processes.entry(self.last).or_default();
        *last_ns = line.time_ns.max(*last_ns);
        let text = unescape(line.text, &mut self.unescaped);
        for (number, text) in text.split(|&byte| byte == b'\n').enumerate() {
            let line = Line { text, ..line };
            match (chunk, number) {
                (Some(2..), 0) => log.chunk(line, sessions, out),
                _ => log.line(line, sessions, out),
            }
        }
        self.has_postgres |= log.has_message();
    }

    /// The header's time, and what follows it. Where the server gives its own time too, that counts,
    /// and nothing need be guessed.
    fn time<'a>(&self, text: &'a [u8], out: &mut Output<'_>) -> Option<(u64, &'a [u8])> {
        if syslog_month(text).is_none() {
            return out.calendar.date_time(text).filter(|_| text[10] == b'T');
        }
        let rest = &text[split_once(&text[15..], b" ")
            .map_or(text.len(), |(fraction, _)| 15 + fraction.len())..];
        let (chunk, payload) = split_chunk(split_header(rest).2);
        // The header's zone may not be the server's, so a further line takes its message's time.
        let goes_on = chunk.is_some_and(|chunk| chunk > 1)
            || [&b"\t"[..], b"#011", b"    "]
                .iter()
                .any(|indent| payload.starts_with(indent));
        match out
            .calendar
            .date_time(payload)
            .filter(|_| chunk.is_none_or(|chunk| chunk == 1))
        {
            Some((time_ns, _)) => Some((time_ns, rest)),
            None if goes_on && self.swept_ns > 0 => Some((self.swept_ns, rest)),
            None => out.calendar.syslog_time(text),
        }
    }

    /// Ends the messages whose last chunks' times are `settled`, in the order of the log.
    fn settle(
        &mut self,
        settled: impl Fn(u64) -> bool,
        sessions: &mut Sessions,
        out: &mut Output<'_>,
    ) {
        let ended = self
            .processes
            .extract_if(|_, (_, last_ns)| settled(*last_ns));
        let mut ended = Vec::from_iter(ended.map(|(_, (log, _))| log));
        ended.sort_unstable_by_key(TextLog::offset);
        for mut log in ended {
            log.end(None, sessions, out);
        }
    }

    pub fn end(
        &mut self,
        cut: Option<Line<'_>>,
        sessions: &mut Sessions,
        out: &mut Output<'_>,
    ) -> Option<u64> {
        self.settle(|_| true, sessions, out);
        cut.map(|line| line.offset)
    }

    pub fn name(&self) -> Option<String> {
        (self.has_postgres).then(|| "PostgreSQL's log through syslog".into())
    }
}

/// rsyslog writes a control character as `#` and three octal digits.
fn unescape<'a>(mut text: &'a [u8], buffer: &'a mut Vec<u8>) -> &'a [u8] {
    if memchr::memchr(b'#', text).is_none() {
        return text;
    }
    buffer.clear();
    while let Some((before, after)) = split_once(text, b"#01") {
        buffer.extend_from_slice(before);
        text = match after {
            [digit @ (b'1' | b'2' | b'5'), rest @ ..] => {
                buffer.push(8 + digit - b'0');
                rest
            }
            _ => {
                buffer.extend_from_slice(b"#01");
                after
            }
        };
    }
    buffer.extend_from_slice(text);
    buffer
}
