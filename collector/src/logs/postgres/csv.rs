//! The server's csvlog, which has 23, 24 or 26 columns.

use csv_core::{ReadRecordResult, Reader};

use super::{Message, Sessions, Severity, is_sqlstate};
use crate::logs::time::is_date_time;
use crate::logs::{Line, MAX_TEXT, Output, Skip, number, set};

const COLUMNS: std::ops::RangeInclusive<usize> = 22..=32;
/// A record has its statement up to three times.
const MAX_RECORD: usize = 4 * MAX_TEXT;

mod column {
    pub const TIME: usize = 0;
    pub const USER: usize = 1;
    pub const DATABASE: usize = 2;
    pub const PID: usize = 3;
    pub const SEVERITY: usize = 11;
    pub const SQLSTATE: usize = 12;
    pub const MESSAGE: usize = 13;
    pub const DETAIL: usize = 14;
    pub const CONTEXT: usize = 18;
    pub const STATEMENT: usize = 19;
    pub const APPLICATION: usize = 22;
    pub const QUERY_ID: usize = 25;
}

pub struct CsvLog {
    reader: Reader,
    /// The cells of the record at hand, one after another, and where each ends.
    cells: Vec<u8>,
    len: usize,
    ends: [usize; 32],
    columns: usize,
    /// Where that record begins; `None` between records.
    offset: Option<u64>,
    message: Message,
}

fn begins_with_time(text: &[u8]) -> bool {
    is_date_time(text.strip_prefix(b"\"").unwrap_or(text))
}

impl CsvLog {
    pub fn new() -> Self {
        Self {
            reader: Reader::new(),
            cells: Vec::new(),
            len: 0,
            ends: [0; _],
            columns: 0,
            offset: None,
            message: Message::default(),
        }
    }

    /// Whether a line is the first of a record.
    pub fn begins(text: &[u8]) -> bool {
        begins_with_time(text)
            && memchr::memchr_iter(b',', text)
                .nth(column::SQLSTATE)
                .is_some()
            && {
                let mut log = Self::new();
                log.feed(text);
                is_sqlstate(log.cell(column::SQLSTATE)) && number(log.cell(column::PID)).is_some()
            }
    }

    pub fn is_within_record(&self) -> bool {
        self.offset.is_some()
    }

    fn cell(&self, column: usize) -> &[u8] {
        let start = column.checked_sub(1).map_or(0, |before| self.ends[before]);
        match column < self.columns {
            true => &self.cells[start..self.ends[column]],
            false => b"",
        }
    }

    /// Returns whether the record has ended, or has grown too large to go on with.
    fn feed(&mut self, input: &[u8]) -> bool {
        if input.is_empty() {
            // To the reader, that would be the end of the file.
            return false;
        }
        if self.cells.len() <= self.len + input.len() {
            self.cells.resize(self.len + input.len() + 1, 0);
        }
        let (cells, ends) = (&mut self.cells[self.len..], &mut self.ends[self.columns..]);
        let (result, _, len, columns) = self.reader.read_record(input, cells, ends);
        (self.len, self.columns) = (self.len + len, self.columns + columns);
        result != ReadRecordResult::InputEmpty || self.len > MAX_RECORD
    }

    pub fn line(&mut self, line: Line<'_>, sessions: &mut Sessions, out: &mut Output<'_>) {
        if self.offset.is_none() && !begins_with_time(line.text) {
            return out.summary.skip_line(line.text);
        }
        let offset = *self.offset.get_or_insert(line.offset);
        if !(self.feed(line.text) || self.feed(b"\n")) {
            return;
        }
        match COLUMNS.contains(&self.columns) && is_sqlstate(self.cell(column::SQLSTATE)) {
            true => self.pass_on(offset, sessions, out),
            false => out.summary.skip(Skip::Damaged, 1),
        }
        self.clear();
    }

    fn clear(&mut self) {
        self.reader.reset();
        (self.len, self.columns, self.offset) = (0, 0, None);
    }

    fn pass_on(&mut self, offset: u64, sessions: &mut Sessions, out: &mut Output<'_>) {
        let mut message = std::mem::take(&mut self.message);
        message.offset = offset;
        message.time_ns = (out.calendar.date_time(self.cell(column::TIME))).map_or(0, |(ns, _)| ns);
        message.pid = number(self.cell(column::PID)).map_or(0, |(pid, _)| pid as u32);
        message.severity = Severity::named(self.cell(column::SEVERITY));
        message.set_numbers(self.cell(column::SQLSTATE), self.cell(column::QUERY_ID));
        message.who.set(
            [column::USER, column::DATABASE, column::APPLICATION].map(|column| self.cell(column)),
        );
        set(&mut message.text, self.cell(column::MESSAGE));
        set(&mut message.detail, self.cell(column::DETAIL));
        set(&mut message.statement, self.cell(column::STATEMENT));
        message.has_context = !self.cell(column::CONTEXT).is_empty();
        sessions.take(&mut message, out);
        self.message = message;
    }

    /// A last record that lacks only its line feed is known by its number of columns.
    pub fn end(
        &mut self,
        cut: Option<Line<'_>>,
        sessions: &mut Sessions,
        out: &mut Output<'_>,
    ) -> Option<u64> {
        let Some(line) = cut else {
            return self.offset;
        };
        let offset = *self.offset.get_or_insert(line.offset);
        let has_ended = self.feed(line.text) || self.feed(b"\n");
        let is_whole = has_ended && self.columns > column::APPLICATION;
        if is_whole {
            self.pass_on(offset, sessions, out);
        }
        self.clear();
        (!is_whole).then_some(offset)
    }
}
